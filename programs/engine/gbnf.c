/* llguidance's lexer takes the longest match and never goes back, which GBNF has no notion of. So
 * each character is a lexeme of its own, and the two grammars match exactly the same texts. Rules
 * are numbered, as Lark's names cannot differ by case, and each group becomes a rule, as Lark
 * nests only 30 deep. */
#include "engine/gbnf.h"

#include "formats/fail.h"
#include "text/message.h"
#include "text/utf8.h"

#include <stdarg.h>
#include <stdio.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-" DIGITS

enum { MOST_DEPTH = 256, MOST_RULES = 4000, MOST_REPETITIONS = 100000 };

typedef struct rule {
    tkd_span name;   /* empty for a group */
    tkd_buffer body; /* empty until it is defined */
} rule;

typedef struct reader {
    const char *text, *at;
    rule rules[MOST_RULES];
    size_t count, depth;
    tokdraw_error *error;
} reader;

PRINTF_LIKE(2, 3) static void put(tkd_buffer *out, const char *format, ...) {
    char text[48];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tkd_put(out, text);
}

static bool expected(const reader *in, const char *what) {
    size_t line = 1;
    for (const char *c = in->text; c < in->at; c++) line += *c == '\n';
    return FAIL_INPUT(in->error, "line %zu: expected %s at %s", line, what,
                      *in->at ? tkd_show_text(tkd_span_of(in->at)).text : "the end of input");
}

static bool take(reader *in, const char *word) {
    bool found = strncmp(in->at, word, strlen(word)) == 0;
    if (found) in->at += strlen(word);
    return found;
}

static void skip_blanks(reader *in, bool newlines) {
    const char *blanks = newlines ? TKD_SPACE : " \t";
    for (in->at += strspn(in->at, blanks); *in->at == '#'; in->at += strspn(in->at, blanks))
        in->at += strcspn(in->at, "\r\n");
}

/* Reads a name and finds its rule, or with `named` false makes one. NULL on failure. */
static rule *take_rule(reader *in, bool named) {
    tkd_span name = {in->at, named ? strspn(in->at, NAME_CHARACTERS) : 0};
    in->at += name.length;
    for (rule *old = in->rules; named && old < in->rules + in->count; old++)
        if (old->name.length == name.length && !memcmp(old->name.bytes, name.bytes, name.length))
            return old;
    if (in->count == MOST_RULES) {
        error_set(in->error, TOKDRAW_LIMIT, "past the limit of %d rules and groups", MOST_RULES);
        return NULL;
    }
    in->rules[in->count].name = name;
    return &in->rules[in->count++];
}

static bool read_character(reader *in, uint32_t *code_point) {
    static const char written[] = "\"\\[]nrt";
    size_t digits = take(in, "\\x") ? 2 : take(in, "\\u") ? 4 : take(in, "\\U") ? 8 : 0;
    if (digits) {
        char hex[9] = {0};
        if (strspn(in->at, DIGITS "abcdefABCDEF") < digits) return expected(in, "hex digits");
        *code_point = (uint32_t)strtoul(memcpy(hex, in->at, digits), NULL, 16);
        in->at += digits;
    } else if (take(in, "\\")) {
        if (!tkd_is_one_of(*in->at, written)) return expected(in, "an escape");
        *code_point = (uint32_t) "\"\\[]\n\r\t"[strchr(written, *in->at++) - written];
    } else {
        if (!*in->at) return expected(in, "a closing quote or bracket");
        tkd_character next = tkd_read_character((tkd_span){in->at, strnlen(in->at, 4)});
        if (next.kind != TKD_UTF8_WHOLE) return expected(in, "UTF-8");
        *code_point = next.code_point;
        in->at += next.length;
    }
    return true;
}

static bool read_literal(reader *in, tkd_buffer *out) {
    tkd_put(out, *in->at == '"' ? "(\"\"" : "(");
    for (uint32_t character = 0; !take(in, "\""); put(out, "/\\x{%x}/ ", character))
        if (!read_character(in, &character)) return false;
    tkd_put(out, ")");
    return true;
}

static bool read_class(reader *in, tkd_buffer *out) {
    bool negated = take(in, "^");
    if (take(in, "]")) return put(out, "\"\""), true; /* as in libllama */
    tkd_put(out, negated ? "/[^[a&&b]" : "/[[a&&b]"); /* an empty set, in case no range is left */
    while (!take(in, "]")) {
        uint32_t low = 0;
        if (!read_character(in, &low)) return false;
        uint32_t high = low;
        if (in->at[0] == '-' && in->at[1] != ']' && take(in, "-") && !read_character(in, &high))
            return false;
        /* No text holds a surrogate, and a regular expression may not name one. */
        if (low >= 0xd800 && low < 0xe000) low = 0xe000;
        if (high >= 0xd800 && high < 0xe000) high = 0xd7ff;
        if (high > 0x10ffff) high = 0x10ffff;
        if (low <= high) put(out, "\\x{%x}-\\x{%x}", low, high);
    }
    tkd_put(out, "]/");
    return true;
}

static bool read_count(reader *in, bool newlines, unsigned long *count) {
    skip_blanks(in, newlines);
    if (!tkd_is_digit(*in->at)) return expected(in, "a count");
    *count = strtoul(in->at, NULL, 10);
    if (*count > MOST_REPETITIONS) return expected(in, "at most 100000 repetitions");
    in->at += strspn(in->at, DIGITS);
    skip_blanks(in, newlines);
    return true;
}

/* One of * + ? {m} {m,} {m,n}. */
static bool read_repetition(reader *in, bool newlines, tkd_buffer *out) {
    unsigned long least = 0;
    unsigned long most = 0;
    if (!take(in, "{")) return put(out, "%c", *in->at++), true;
    if (!read_count(in, newlines, &least)) return false;
    bool is_range = take(in, ",");
    put(out, is_range ? "{%lu," : "{%lu", least);
    skip_blanks(in, newlines);
    if (is_range && *in->at != '}') {
        if (!read_count(in, newlines, &most)) return false;
        if (most < least) return expected(in, "a count that is not backwards");
        put(out, "%lu", most);
    }
    tkd_put(out, "}");
    return take(in, "}") || expected(in, "}");
}

static bool read_alternatives(reader *in, tkd_buffer *out);

static bool read_item(reader *in, tkd_buffer *out) {
    if (take(in, "\"")) return read_literal(in, out);
    if (take(in, "[")) return read_class(in, out);
    if (take(in, ".")) return put(out, "/(?s:.)/"), true;
    bool is_group = take(in, "(");
    if (!is_group && !tkd_is_one_of(*in->at, NAME_CHARACTERS))
        return expected(in, "text, a class, a group or a rule (token items are not supported)");
    rule *used = take_rule(in, !is_group);
    if (!used) return false;
    put(out, "r%td", used - in->rules);
    if (!is_group) return true;
    if (++in->depth > MOST_DEPTH)
        return FAIL(in->error, TOKDRAW_LIMIT, "nested past the limit of %d", MOST_DEPTH);
    if (!read_alternatives(in, &used->body)) return false;
    in->depth--;
    return take(in, ")") || expected(in, ")");
}

/* An item with the marks that repeat it. Lark takes one mark, so any more need parentheses. */
static bool read_repeated(reader *in, tkd_buffer *out) {
    tkd_buffer item = {0};
    bool ok = read_item(in, &item);
    for (size_t marks = 0; ok; marks++) {
        skip_blanks(in, in->depth > 0);
        if (!tkd_is_one_of(*in->at, "*+?{")) break;
        tkd_put(out, marks ? "(" : "");
        tkd_put(&item, marks ? ")" : "");
        ok = read_repetition(in, in->depth > 0, &item);
    }
    tkd_put(out, tkd_contents(&item).bytes);
    tkd_put(out, " ");
    out->out_of_memory |= item.out_of_memory;
    tkd_buffer_free(&item);
    return ok;
}

/* Outside a group, a line end that follows an item ends the rule. */
static bool read_alternatives(reader *in, tkd_buffer *out) {
    do {
        tkd_put(out, out->length ? "| " : "");
        size_t start = out->length;
        for (skip_blanks(in, true); *in->at && !tkd_is_one_of(*in->at, "|)\r\n");)
            if (!read_repeated(in, out)) return false;
        if (out->length == start) tkd_put(out, "\"\" ");
    } while (take(in, "|"));
    return !out->out_of_memory || FAIL_MEMORY(in->error);
}

static bool read_rules(reader *in) {
    for (skip_blanks(in, true); *in->at; skip_blanks(in, true)) {
        if (!tkd_is_one_of(*in->at, NAME_CHARACTERS)) return expected(in, "a rule's name");
        rule *defined = take_rule(in, true);
        if (!defined) return false;
        skip_blanks(in, false);
        if (!take(in, "::=")) return expected(in, "::=");
        tkd_buffer_free(&defined->body); /* the last definition counts */
        if (!read_alternatives(in, &defined->body)) return false;
    }
    return true;
}

bool gbnf_to_lark(const char *text, tkd_buffer *lark, tokdraw_error *error) {
    reader in = {text, text, {{.name = tkd_span_of("root")}}, 1, 0, error};
    bool ok = read_rules(&in);
    tkd_put(lark, "start: r0");
    for (rule *one = in.rules; one < in.rules + in.count; one++) {
        if (ok && one->body.length == 0)
            ok = FAIL_INPUT(error, "no rule is named %s", tkd_show_text(one->name).text);
        put(lark, "\nr%td: ", one - in.rules);
        tkd_put(lark, tkd_contents(&one->body).bytes);
        tkd_buffer_free(&one->body);
    }
    return ok;
}
