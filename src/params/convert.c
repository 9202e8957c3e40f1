#include "params/convert.h"

#include "base/limits.h"
#include "text/json.h"

tokdraw_status tkd_wrong_type(const tkd_conversion *c, const char *wanted, const tkd_value *value) {
    return TKD_REFUSE(c->error, "%s takes %s, not %s", c->subject, wanted,
                      tkd_show_value(value).text);
}

tokdraw_status tkd_check_list_bytes(const tkd_conversion *c, size_t bytes) {
    if (bytes <= TKD_MAX_LIST_BYTES) return TOKDRAW_OK;
    return TKD_FAIL(c->error, TOKDRAW_LIMIT, "%s is larger than the limit of %d MiB in all",
                    c->subject, TKD_MAX_LIST_BYTES >> 20);
}

tokdraw_status tkd_split(const tkd_conversion *c, const tkd_value *value, const char *separators,
                         tkd_value *list) {
    if (value->kind != TKD_STRING) {
        *list = value->kind == TKD_LIST ? *value : tkd_list_value(value, 1);
        return TOKDRAW_OK;
    }
    size_t count = 0;
    tkd_span rest = tkd_text_of(value), word;
    while (tkd_next_word(&rest, separators, &word)) count++;
    tkd_value *words = tkd_arena_array(c->scratch, count, sizeof *words);
    if (!words) return TKD_FAIL_MEMORY(c->error);
    *list = tkd_list_value(words, count);
    for (rest = tkd_text_of(value); tkd_next_word(&rest, separators, &word);) {
        *words++ = tkd_string_value(word);
    }
    return TOKDRAW_OK;
}

static tokdraw_status convert_number(tkd_conversion *c, const tkd_value *value) {
    if (!tkd_as_number(value, &c->datum.number)) return tkd_wrong_type(c, "a number", value);
    if (c->datum.number == 0) c->datum.number = 0; /* -0 */
    return TOKDRAW_OK;
}

static tokdraw_status convert_integer(tkd_conversion *c, const tkd_value *value) {
    if (c->param == TKD_LOGPROBS && value->kind == TKD_BOOLEAN) {
        c->is_unset = !value->integer;
        return TOKDRAW_OK;
    }
    if (tkd_as_whole(value, &c->datum.integer)) return TOKDRAW_OK;
    return tkd_wrong_type(c, "a whole number", value);
}

static tokdraw_status convert_seed(tkd_conversion *c, const tkd_value *value) {
    c->datum.is_unsigned = value->kind == TKD_UNSIGNED;
    c->datum.integer = value->integer;
    if (c->datum.is_unsigned || tkd_as_whole(value, &c->datum.integer)) return TOKDRAW_OK;
    return tkd_wrong_type(c, "an exact 64-bit integer", value);
}

static tokdraw_status convert_boolean(tkd_conversion *c, const tkd_value *value) {
    bool truth;
    if (!tkd_as_boolean(value, &truth)) return tkd_wrong_type(c, "true or false", value);
    c->datum.integer = truth;
    return TOKDRAW_OK;
}

static tokdraw_status convert_keyword(tkd_conversion *c, const tkd_value *value) {
    const tkd_row *row = &tkd_table[c->param];
    for (int i = 0; i < 2 && value->kind == TKD_STRING; i++) {
        c->datum.integer = i;
        if (tkd_is_among(tkd_trim(tkd_text_of(value)), row->keywords[i])) return TOKDRAW_OK;
    }
    return tkd_wrong_type(c, row->info.range, value);
}

static tokdraw_status convert_pair(tkd_conversion *c, const tkd_value *value) {
    tkd_value pair;
    TKD_TRY(tkd_split(c, value, ",()" TKD_SPACE, &pair));
    if (pair.count == 2 && tkd_as_whole(&pair.items[0], &c->datum.integer) &&
        tkd_as_number(&pair.items[1], &c->datum.number)) {
        return TOKDRAW_OK;
    }
    return tkd_wrong_type(c, "a whole number and a factor, such as [20, 1.05]", value);
}

static tokdraw_status fill_lists(tkd_conversion *c, const tkd_value *value, tkd_lists *lists) {
    switch (tkd_table[c->param].type) {
    case TKD_TYPE_IDS: return tkd_convert_ids(c, value, &lists->ids);
    case TKD_TYPE_ID_LISTS: return tkd_convert_id_lists(c, value, lists);
    case TKD_TYPE_BIAS:
    case TKD_TYPE_SEQUENCE_BIAS: return tkd_convert_biases(c, value, lists);
    case TKD_TYPE_ORDER: return tkd_convert_order(c, value, &lists->ids);
    default: return tkd_convert_strings(c, value, lists);
    }
}

static tokdraw_status convert_lists(tkd_conversion *c, const tkd_value *value) {
    tkd_lists lists = {0};
    TKD_TRY(fill_lists(c, value, &lists));
    /* Having no breakers, or no known stage, is not the same as having the default ones. */
    if (tkd_table[c->param].type < TKD_TYPE_BREAKERS) {
        c->is_unset = !lists.ids.count && !lists.sequences.count && !lists.strings.count;
    }
    c->datum.lists = tkd_arena_copy(c->arena, &lists, 1, sizeof lists);
    return c->datum.lists ? TOKDRAW_OK : TKD_FAIL_MEMORY(c->error);
}

/* Reads a string as what it spells, where the parameter's type leaves no doubt. */
static tokdraw_status look_inside(const tkd_conversion *c, tkd_value *value) {
    tkd_type type = tkd_table[c->param].type;
    if (value->kind != TKD_STRING || type == TKD_TYPE_STRINGS || type == TKD_TYPE_BREAKERS) {
        return TOKDRAW_OK;
    }
    tkd_span text = tkd_trim(tkd_text_of(value));
    bool is_json = tkd_starts_with(text, "[") || tkd_starts_with(text, "{");
    /* Ids are split at brackets too, as SillyTavern gives several lists in one string. */
    if (is_json && type >= TKD_TYPE_PAIR && type != TKD_TYPE_IDS) {
        return tkd_parse_json(text, c->subject, c->scratch, value, NULL, c->error);
    }
    *value = tkd_unquoted(value);
    return TOKDRAW_OK;
}

tokdraw_status tkd_convert(tkd_conversion *c, const tkd_value *value) {
    tkd_value plain = *value;
    TKD_TRY(look_inside(c, &plain));
    c->is_unset = tkd_is_empty(&plain);
    if (c->is_unset) return TOKDRAW_OK;
    switch (tkd_table[c->param].type) {
    case TKD_TYPE_NUMBER: return convert_number(c, &plain);
    case TKD_TYPE_INTEGER: return convert_integer(c, &plain);
    case TKD_TYPE_SEED: return convert_seed(c, &plain);
    case TKD_TYPE_BOOLEAN: return convert_boolean(c, &plain);
    case TKD_TYPE_KEYWORD: return convert_keyword(c, value);
    case TKD_TYPE_PAIR: return convert_pair(c, &plain);
    default: return convert_lists(c, &plain);
    }
}

static bool same_bytes(const void *a, size_t a_count, const void *b, size_t b_count, size_t size) {
    return a_count == b_count && (!a_count || memcmp(a, b, a_count * size) == 0);
}

static bool same_ids(tkd_id_list a, tkd_id_list b) {
    return same_bytes(a.ids, a.count, b.ids, b.count, sizeof *a.ids);
}

static bool same_lists(const tkd_lists *a, const tkd_lists *b) {
    if (!same_ids(a->ids, b->ids) || a->sequences.count != b->sequences.count ||
        a->strings.count != b->strings.count) {
        return false;
    }
    for (size_t i = 0; i < a->sequences.count; i++) {
        if (!same_ids(a->sequences.lists[i], b->sequences.lists[i])) return false;
    }
    for (size_t i = 0; i < a->strings.count; i++) {
        tkd_span x = a->strings.strings[i], y = b->strings.strings[i];
        if (!same_bytes(x.bytes, x.length, y.bytes, y.length, 1)) return false;
    }
    for (size_t i = 0; a->biases && i < a->ids.count + a->sequences.count; i++) {
        if (a->biases[i] != b->biases[i]) return false;
    }
    return true;
}

bool tkd_same_datum(const tkd_datum *a, const tkd_datum *b) {
    return a->number == b->number && a->integer == b->integer && a->is_unsigned == b->is_unsigned &&
           (!a->lists || same_lists(a->lists, b->lists));
}
