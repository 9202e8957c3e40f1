#include "text/json.h"

#include "base/limits.h"
#include "text/buffer.h"
#include "text/message.h"
#include "text/utf8.h"

#include <assert.h>

typedef struct parser {
    tkd_span text, rest;
    const char *subject;
    tkd_arena *arena;
    tokdraw_error *error;
    /* Items wait here until their list or object closes. */
    tkd_buffer pending;
    bool is_shallow;
} parser;

static char peek(const parser *p) { return (char)(p->rest.length ? p->rest.bytes[0] : '\0'); }
static void advance(parser *p, size_t count) { p->rest = tkd_span_after(p->rest, count); }

static tkd_span after_comment(tkd_span text) {
    const char *end = tkd_starts_with(text, "/*") ? "*/" : "\n";
    text = tkd_span_after(text, 2);
    while (text.length && !tkd_starts_with(text, end)) text = tkd_span_after(text, 1);
    return text.length ? tkd_span_after(text, strlen(end)) : text;
}

static tkd_span skip_space(tkd_span text) {
    while (text.length) {
        if (tkd_is_one_of(text.bytes[0], TKD_SPACE)) {
            text = tkd_span_after(text, 1);
        } else if (text.length > 1 && text.bytes[0] == '/' && tkd_is_one_of(text.bytes[1], "/*")) {
            text = after_comment(text);
        } else {
            break;
        }
    }
    return text;
}

tkd_span tkd_json_start(tkd_span text) {
    return skip_space(tkd_starts_with(text, "\xEF\xBB\xBF") ? tkd_span_after(text, 3) : text);
}

static bool take(parser *p, char c) {
    p->rest = skip_space(p->rest);
    if (peek(p) != c) return false;
    advance(p, 1);
    return true;
}

static tokdraw_status expected(const parser *p, const char *what) {
    size_t line = 1, column = 1;
    for (const char *c = p->text.bytes; c < p->rest.bytes; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + ((*c & 0xC0) != 0x80);
    }
    tkd_span found = {p->rest.bytes, p->rest.length ? 1 : 0};
    while (found.length < p->rest.length && !tkd_is_one_of(found.bytes[found.length], ",\r\n")) {
        found.length++;
    }
    tkd_shown shown = found.length ? tkd_show_text(found) : (tkd_shown){"the end"};
    if (found.length && (tkd_may_hold_keys(p->text) || tkd_may_hold_keys(tkd_span_of(p->subject))))
        shown = (tkd_shown){"something else"};
    return TKD_REFUSE(p->error, "%s%sbad JSON at line %zu, column %zu: expected %s, found %s",
                      p->subject, *p->subject ? ": " : "", line, column, what, shown.text);
}

/* Reads \uXXXX. */
static bool read_code_unit(tkd_span text, uint32_t *unit) {
    static const char hex[] = "0123456789abcdef";
    if (text.length < 6 || text.bytes[0] != '\\' || text.bytes[1] != 'u') return false;
    *unit = 0;
    for (size_t i = 2; i < 6; i++) {
        char digit = tkd_fold(text.bytes[i]);
        if (!tkd_is_one_of(digit, hex)) return false;
        *unit = *unit * 16 + (uint32_t)(strchr(hex, digit) - hex);
    }
    return true;
}

/* Returns the number of bytes written, or 0 for a bad escape. */
static size_t read_escape(parser *p, char *out) {
    static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
    uint32_t unit, low;
    if (tkd_is_one_of(p->rest.bytes[1], written)) {
        *out = meant[strchr(written, p->rest.bytes[1]) - written];
        advance(p, 2);
        return 1;
    }
    if (!read_code_unit(p->rest, &unit)) return 0;
    advance(p, 6);
    if (unit >> 10 == 0xD800 >> 10 && read_code_unit(p->rest, &low) && low >> 10 == 0xDC00 >> 10) {
        unit = 0x10000 + ((unit & 0x3FF) << 10 | (low & 0x3FF));
        advance(p, 6);
    }
    return tkd_put_character(out, unit);
}

static tokdraw_status unescape(parser *p, tkd_span *text) {
    const char *end = text->bytes + text->length;
    char *bytes = tkd_arena_array(p->arena, text->length, 1);
    if (!bytes) return TKD_FAIL_MEMORY(p->error);
    *text = (tkd_span){bytes, 0};
    while (p->rest.bytes < end) {
        if (peek(p) == '\\') {
            size_t count = read_escape(p, bytes + text->length);
            if (!count) return expected(p, "an escape such as \\n or \\u00e9");
            text->length += count;
        } else {
            bytes[text->length++] = peek(p);
            advance(p, 1);
        }
    }
    return TOKDRAW_OK;
}

/* Starts after the opening quote. */
static tokdraw_status parse_string(parser *p, tkd_value *value) {
    tkd_span text = {p->rest.bytes, 0};
    bool has_escape = false;
    while (text.length < p->rest.length && !tkd_is_one_of(text.bytes[text.length], "\"\n")) {
        has_escape |= text.bytes[text.length] == '\\';
        text.length += text.bytes[text.length] == '\\' ? 2 : 1;
    }
    if (text.length >= p->rest.length || text.bytes[text.length] != '"') {
        return expected(p, "a string that closes on its line");
    }
    tkd_span after = tkd_span_after(p->rest, text.length + 1);
    if (has_escape) TKD_TRY(unescape(p, &text));
    p->rest = after;
    *value = tkd_string_value(text);
    return TOKDRAW_OK;
}

static tokdraw_status parse_word(parser *p, tkd_value *value) {
    tkd_span word = {p->rest.bytes, 0};
    while (word.length < p->rest.length &&
           !tkd_is_one_of(word.bytes[word.length], ",:]}/" TKD_SPACE)) {
        word.length++;
    }
    if (p->is_shallow && word.length && tkd_is_one_of(*word.bytes, "-0123456789")) {
        *value = (tkd_value){.kind = TKD_NUMBER}; /* whoever reads the item checks it */
    } else if (!tkd_parse_number(word, value)) {
        if (!tkd_is_among(word, "true false null none")) return expected(p, "a value");
        tkd_value literal = tkd_string_value(word);
        *value = tkd_unquoted(&literal);
    }
    advance(p, word.length);
    return TOKDRAW_OK;
}

static tokdraw_status push(parser *p, tkd_value item) {
    return tkd_put_bytes(&p->pending, &item, sizeof item) ? TOKDRAW_OK : TKD_FAIL_MEMORY(p->error);
}

static tokdraw_status parse_key(parser *p) {
    tkd_value key;
    if (!take(p, '"')) return expected(p, "a name in double quotes");
    TKD_TRY(parse_string(p, &key));
    return take(p, ':') ? push(p, key) : expected(p, "':'");
}

static tokdraw_status parse_value(parser *p, int depth, tkd_value *value);

static tokdraw_status parse_items(parser *p, tkd_kind kind, int depth, tkd_value *value) {
    if (depth > TKD_MAX_NESTING) {
        return TKD_FAIL(p->error, TOKDRAW_LIMIT, "%s is nested deeper than the limit of %d",
                        *p->subject ? p->subject : "the JSON", TKD_MAX_NESTING);
    }
    char close = kind == TKD_LIST ? ']' : '}';
    size_t first = p->pending.length, count = 0;
    for (bool may_go_on = true; !take(p, close); may_go_on = take(p, ','), count++) {
        tkd_value item;
        if (!may_go_on) return expected(p, kind == TKD_LIST ? "',' or ']'" : "',' or '}'");
        if (kind == TKD_OBJECT) TKD_TRY(parse_key(p));
        const char *start = skip_space(p->rest).bytes;
        TKD_TRY(parse_value(p, depth, &item));
        if (p->is_shallow)
            item = tkd_string_value((tkd_span){start, (size_t)(p->rest.bytes - start)});
        TKD_TRY(push(p, item));
        if (p->is_shallow && depth > 1) p->pending.length = first;
    }
    *value = (tkd_value){.kind = kind, .count = (uint32_t)count};
    if (p->pending.length == first) return TOKDRAW_OK;
    value->items = tkd_arena_copy(p->arena, p->pending.bytes + first, p->pending.length - first, 1);
    p->pending.length = first;
    return value->items ? TOKDRAW_OK : TKD_FAIL_MEMORY(p->error);
}

static tokdraw_status parse_value(parser *p, int depth, tkd_value *value) {
    if (take(p, '"')) return parse_string(p, value);
    if (take(p, '[')) return parse_items(p, TKD_LIST, depth + 1, value);
    if (take(p, '{')) return parse_items(p, TKD_OBJECT, depth + 1, value);
    return parse_word(p, value);
}

static tokdraw_status parse_text(parser *p, tkd_value *value, tkd_span *rest) {
    assert(p->text.length <= UINT32_MAX); /* so that every count fits */
    tokdraw_status status = parse_value(p, 0, value);
    tkd_buffer_free(&p->pending);
    if (status) return status;
    p->rest = skip_space(p->rest);
    if (rest) *rest = p->rest;
    return rest || !p->rest.length ? TOKDRAW_OK : expected(p, "nothing more");
}

tokdraw_status tkd_parse_json(tkd_span text, const char *subject, tkd_arena *arena,
                              tkd_value *value, tkd_span *rest, tokdraw_error *error) {
    parser p = {text, tkd_json_start(text), subject, arena, error, .is_shallow = false};
    return parse_text(&p, value, rest);
}

tokdraw_status tkd_split_json(tkd_span text, tkd_arena *arena, tkd_value *value,
                              tokdraw_error *error) {
    parser p = {text, tkd_json_start(text), "", arena, error, .is_shallow = true};
    return parse_text(&p, value, NULL);
}
