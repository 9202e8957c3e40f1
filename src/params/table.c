#include "params/table.h"

#include "base/limits.h"

#include <float.h>

static const tkd_lists no_lists;
static tkd_span usual_breakers[] = {{"\n", 1}, {":", 1}, {"\"", 1}, {"*", 1}};
static const tkd_lists breaker_lists = {.strings = {usual_breakers, 4}};

static bool off_below_zero(double amount) { return amount < 0; }
static bool off_to_zero(double amount) { return amount <= 0; }
static bool off_at_zero(double amount) { return amount == 0; }
static bool off_below_one(double amount) { return amount < 1; }
static bool off_to_one(double amount) { return amount == 0 || amount == 1; }
static bool off_at_one(double amount) { return amount == 1; }

/* clang-format off */
#define HELP(text) .info.help = (text)
#define JOINS(id) .role = TKD_JOINS, .leader = TKD_##id
#define TUNES(id) .role = TKD_TUNES, .leader = TKD_##id
#define OFF(test) .is_off = off_##test

/* Types, each with its default. OFF_AT lists that as the off value. */
#define TYPED(type_, name, default_, off) \
    .type = TKD_TYPE_##type_, .info.type = (name), .info.default_value = (default_), \
    .info.off_value = (off)
#define NUMBER(value) TYPED(NUMBER, "number", #value, ""), .initial.number = (value)
#define NUMBER_OFF_AT(value) TYPED(NUMBER, "number", #value, #value), .initial.number = (value)
#define INTEGER(value) TYPED(INTEGER, "integer", #value, ""), .initial.integer = (value)
#define INTEGER_OFF_AT(value) TYPED(INTEGER, "integer", #value, #value), .initial.integer = (value)
#define COUNT_OR_OFF INTEGER_OFF_AT(-1), WITHIN(-1, FLT_MAX, "0 or more; -1 is off")
#define WINDOW \
    TYPED(INTEGER, "integer", "-1", "0"), .initial.integer = -1, OFF(at_zero), \
    WITHIN(-1, FLT_MAX, "-1 for everything, 0 for off, or more")
#define SWITCH TYPED(BOOLEAN, "boolean", "false", "false"), ANY
#define UNSET_SWITCH TYPED(BOOLEAN, "boolean", "null", ""), .initial.integer = TKD_UNSET, ANY
#define KEYWORD(default_, index, words, ...) \
    TYPED(KEYWORD, "keyword", "\"" default_ "\"", ""), .initial.integer = (index), \
    .info.range = (words), .keywords = (const char *const[]){__VA_ARGS__, NULL}
#define UNSET_KEYWORD(words, ...) \
    TYPED(KEYWORD, "keyword", "null", ""), .info.range = (words), \
    .keywords = (const char *const[]){__VA_ARGS__, NULL}
#define EITHER(first, second) KEYWORD(first, 0, first " or " second, first, second)
#define SCOPE(default_, index) KEYWORD(default_, index, "all or output", "all", "output")
#define LIST(...) TYPED(__VA_ARGS__), .initial.lists = &no_lists, ANY
#define ID_LIST LIST(IDS, "ids", "[]", "[]")
#define UNSET_IDS LIST(IDS, "ids", "null", "")
#define STRING_LIST LIST(STRINGS, "strings", "[]", "[]")
#define MEMBERS(prefix) TYPED(OBJECT, "object", "null", "null"), .member_prefix = (prefix), ANY
#define KEY_LIST(name, words) TYPED(KEYS, name, "null", ""), .initial.lists = &no_lists, .info.range = (words)
#define KEY KEY_LIST("key", "0 to 2^64 - 1")
#define KEYS KEY_LIST("keys", "up to 64 integers")
#define STAGE_LIST LIST(ORDER, "order", "null", "")

/* Ranges. Edits are f32, so "more" ends at the largest float. */
#define WITHIN(low_, high_, words) .low = (low_), .high = (high_), .info.range = (words)
#define BETWEEN(low_, high_) WITHIN(low_, high_, #low_ " to " #high_)
#define FROM(low_) WITHIN(low_, FLT_MAX, #low_ " or more")
#define POSITIVE WITHIN(FLT_MIN, FLT_MAX, "above 0")
#define FINITE WITHIN(-FLT_MAX, FLT_MAX, "any finite number")
#define FRACTION_OR_OFF WITHIN(0, 1, "0 to 1; negative is off")
#define ANY .info.range = ""

#define PARAM_ROW(name_, synonyms_, ...) \
    {.info.size = sizeof(tokdraw_param_info), .info.group = TKD_GROUP, .info.name = (name_), \
     .info.synonyms = (synonyms_), __VA_ARGS__},
#define SETTING(id, name, c_type, ...) PARAM_ROW(#name, __VA_ARGS__, .is_plain = true)
#define PLANNED(id, name, field, ...) PARAM_ROW(#name, __VA_ARGS__, .is_plain = true)
#define FORM(id, name, ...) PARAM_ROW(#name, __VA_ARGS__)
const tkd_param_row tkd_table[TKD_PARAM_COUNT] = {
#include "params/parameters.def"
};

#define FEATURE_ROW(id, name, leader, synonyms, letter) {name, TKD_##leader, synonyms, letter},
const tkd_feature tkd_features[] = {TKD_STAGES(FEATURE_ROW) TKD_OTHER_FEATURES(FEATURE_ROW)};
/* clang-format on */

const tokdraw_param_info *tokdraw_param_at(size_t index) {
    return index < TKD_PARAM_COUNT ? &tkd_table[index].info : NULL;
}

double tkd_amount_of(tkd_param param, const tkd_datum *datum) {
    tkd_type type = tkd_table[param].type;
    if (type == TKD_TYPE_NUMBER || type == TKD_TYPE_PAIR) return datum->number;
    return (double)datum->integer;
}

bool tkd_is_off(tkd_param param, const tkd_datum *datum) {
    const tkd_param_row *row = &tkd_table[param];
    if (row->is_off) return row->is_off(tkd_amount_of(param, datum));
    return tkd_same_datum(datum, &row->initial);
}

static bool same_items(const void *a, size_t a_count, const void *b, size_t b_count, size_t size) {
    return a_count == b_count && (!a_count || memcmp(a, b, a_count * size) == 0);
}

static bool same_ids(tkd_id_list a, tkd_id_list b) {
    return same_items(a.ids, a.count, b.ids, b.count, sizeof *a.ids);
}

static bool same_lists(const tkd_lists *a, const tkd_lists *b) {
    bool same =
        same_ids(a->ids, b->ids) && a->sequences.count == b->sequences.count &&
        a->strings.count == b->strings.count &&
        same_items(a->keys.values, a->keys.count, b->keys.values, b->keys.count, sizeof(uint64_t));
    for (size_t i = 0; same && i < a->sequences.count; i++) {
        same = same_ids(a->sequences.lists[i], b->sequences.lists[i]);
    }
    for (size_t i = 0; same && i < a->strings.count; i++) {
        tkd_span x = a->strings.strings[i], y = b->strings.strings[i];
        same = same_items(x.bytes, x.length, y.bytes, y.length, 1);
    }
    for (size_t i = 0; same && a->biases && i < a->ids.count + a->sequences.count; i++) {
        same = a->biases[i] == b->biases[i];
    }
    return same;
}

bool tkd_same_datum(const tkd_datum *a, const tkd_datum *b) {
    return a->number == b->number && a->integer == b->integer && a->is_unsigned == b->is_unsigned &&
           (a->lists == b->lists || same_lists(a->lists, b->lists));
}

tkd_value tkd_plain_value(tkd_param param, const tkd_datum *datum, tkd_value parts[2]) {
    parts[0] = (tkd_value){datum->is_unsigned ? TKD_UNSIGNED : TKD_INTEGER, 0, {datum->integer}};
    parts[1] = (tkd_value){TKD_NUMBER, .number = datum->number};
    switch (tkd_table[param].type) {
    case TKD_TYPE_NUMBER: return parts[1];
    case TKD_TYPE_PAIR: return tkd_list_value(parts, 2);
    case TKD_TYPE_BOOLEAN: return (tkd_value){TKD_BOOLEAN, .integer = datum->integer};
    case TKD_TYPE_KEYWORD: {
        const char *words = tkd_table[param].keywords[datum->integer];
        return tkd_string_value((tkd_span){words, strcspn(words, " ")});
    }
    default: return parts[0];
    }
}

tkd_shown tkd_show_datum(tkd_param param, const tkd_datum *datum) {
    tkd_value parts[2], value = tkd_plain_value(param, datum, parts);
    return datum->lists ? (tkd_shown){"[...]"} : tkd_show_value(&value);
}
