#include "engine/gbnf.h"

#include "formats/fail.h"
#include "text/buffer.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

typedef enum rule_state { UNVISITED, VISITING, NEEDS_TEXT, MAY_BE_EMPTY } rule_state;

typedef struct checker {
    const char *text;
    struct rule {
        tkd_span name;
        rule_state state;
    } * rules;
    size_t count, capacity;
    size_t depth;
    tokdraw_error *error;
} checker;

static const char *skip_blanks(const char *at) {
    for (at += strspn(at, " \t\r\n"); *at == '#'; at += strspn(at, " \t\r\n"))
        at += strcspn(at, "\r\n");
    return at;
}

/* A word is a name, a literal, a class, a token, a count in braces, or any other one character. */
static const char *word_end(const char *at) {
    static const char openers[] = "\"[<{";
    static const char closers[] = "\"]>}";
    if (!*at || strchr(NAME_CHARACTERS, *at)) return at + strspn(at, NAME_CHARACTERS);
    const char *opener = strchr(openers, *at++);
    if (!opener) return at;
    for (; *at && *at != closers[opener - openers]; at++)
        if (*at == '\\' && at[1] && strchr("\"[", *opener)) at++;
    return *at ? at + 1 : at;
}

static const char *next_word(const char *at) { return skip_blanks(word_end(at)); }

static bool starts_rule(const char *at) { return strncmp(next_word(at), "::=", 3) == 0; }

/* Reads {m}, {m,} or {m,n}. */
static void read_count(const char *at, unsigned long *least, unsigned long *most) {
    char *end = NULL;
    *least = *most = strtoul(skip_blanks(at + 1), &end, 10);
    const char *comma = skip_blanks(end);
    if (*comma == ',' && *skip_blanks(comma + 1) != '}')
        *most = strtoul(skip_blanks(comma + 1), NULL, 10);
}

static bool scan(checker *check) {
    for (const char *at = skip_blanks(check->text); *at; at = next_word(at)) {
        unsigned long least = 0;
        unsigned long most = 0;
        if (*at == '{') read_count(at, &least, &most);
        if (most < least)
            return FAIL_INPUT(check->error, "grammar has the count {%lu,%lu}, which is backwards",
                              least, most);
        /* libllama throws if a token's characters run up to one of these. */
        if (*at == '<')
            return FAIL_INPUT(check->error,
                              "grammar has the token item %.*s, which is not supported",
                              (int)(word_end(at) - at), at);
        if (!starts_rule(at)) continue;
        if (!TKD_RESERVE(check->rules, check->capacity, check->count + 1))
            return FAIL_MEMORY(check->error);
        check->rules[check->count++] = (struct rule){{at, (size_t)(word_end(at) - at)}, UNVISITED};
    }
    return true;
}

static bool walk(checker *check, const char **at, bool leftmost, bool *empty);

/* The rule is wanted before any text has been matched. `*empty` says whether it can match none. */
static bool visit(checker *check, const char *name, size_t length, bool *empty) {
    struct rule *rule = NULL;
    for (struct rule *at = check->rules; at < check->rules + check->count; at++)
        if (at->name.length == length && !memcmp(at->name.bytes, name, length)) rule = at;
    if (!rule) return true;
    rule_state *state = &rule->state;
    if (*state == VISITING)
        return FAIL_INPUT(check->error,
                          "grammar has left recursion: %.*s can start with itself, which libllama "
                          "cannot run",
                          (int)length, name);
    if (*state == UNVISITED) {
        *state = VISITING;
        const char *body = skip_blanks(next_word(rule->name.bytes) + 3);
        if (!walk(check, &body, true, empty)) return false;
        *state = *empty ? MAY_BE_EMPTY : NEEDS_TEXT;
    }
    *empty = *state == MAY_BE_EMPTY;
    return true;
}

/* One item, with the marks that repeat it. */
static bool walk_item(checker *check, const char **at, bool leftmost, bool *empty) {
    const char *word = *at;
    size_t length = (size_t)(word_end(word) - word);
    *at = next_word(word);
    *empty = !strncmp(word, "\"\"", 2) || !strncmp(word, "[]", 2) || !strncmp(word, "[^]", 3);
    if (*word == '(') {
        if (!walk(check, at, leftmost, empty)) return false;
        if (**at == ')') *at = next_word(*at);
    } else if (leftmost && strchr(NAME_CHARACTERS, *word) && !visit(check, word, length, empty)) {
        return false;
    }
    for (; **at && strchr("*+?{", **at); *at = next_word(*at))
        *empty |= **at == '{' ? strtoul(skip_blanks(*at + 1), NULL, 10) == 0 : **at != '+';
    return true;
}

/* Alternatives, up to a closing parenthesis or the next rule. */
static bool walk(checker *check, const char **at, bool leftmost, bool *empty) {
    if (++check->depth > GBNF_MOST_DEPTH)
        return FAIL(check->error, TOKDRAW_LIMIT, "grammar nests past the limit of %d",
                    GBNF_MOST_DEPTH);
    bool any_empty = false;
    bool empty_so_far = true;
    while (**at && **at != ')' && !starts_rule(*at)) {
        if (**at == '|') {
            any_empty |= empty_so_far;
            empty_so_far = true;
            *at = next_word(*at);
            continue;
        }
        bool item_empty = false;
        if (!walk_item(check, at, leftmost && empty_so_far, &item_empty)) return false;
        empty_so_far &= item_empty;
    }
    check->depth--;
    *empty = any_empty || empty_so_far;
    return true;
}

static bool visit_all(checker *check) {
    for (const char *at = skip_blanks(check->text); *at; at = next_word(at)) {
        if (!starts_rule(at)) continue;
        bool empty = false;
        const char *body = skip_blanks(next_word(at) + 3); /* a later one may have replaced it */
        if (!visit(check, at, (size_t)(word_end(at) - at), &empty) ||
            !walk(check, &body, false, &empty))
            return false;
    }
    return true;
}

bool gbnf_check(const char *text, tokdraw_error *error) {
    size_t length = strlen(text);
    if (length == 0) return FAIL_INPUT(error, "grammar is empty");
    if (length > GBNF_MOST_BYTES)
        return FAIL(error, TOKDRAW_LIMIT, "grammar is past the limit of %d bytes", GBNF_MOST_BYTES);
    checker check = {.text = text, .error = error};
    bool ok = scan(&check) && visit_all(&check);
    free(check.rules);
    return ok;
}
