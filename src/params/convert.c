#include "params/convert.h"

#include "base/limits.h"
#include "params/names.h"
#include "rules/watermark.h"
#include "text/json.h"

#include <math.h>

#define ALLOCATE(c, arena, array, count)                                                           \
    (((array) = tkd_arena_array((c)->arena, count, sizeof *(array)))                               \
         ? TOKDRAW_OK                                                                              \
         : TKD_FAIL_MEMORY((c)->error))

/* Succeeds if the value was what is wanted. */
static tokdraw_status require(const tkd_conversion *c, bool was_right, const char *wanted,
                              const tkd_value *value) {
    if (was_right) return TOKDRAW_OK;
    if (tkd_may_hold_keys(tkd_span_of(tkd_param_name(c->param))))
        return TKD_REFUSE(c->error, "%s takes %s", c->subject, wanted);
    return TKD_REFUSE(c->error, "%s takes %s, not %s", c->subject, wanted,
                      tkd_show_value(value).text);
}

static tokdraw_status count_bytes(tkd_conversion *c, size_t bytes) {
    if ((c->list_bytes += bytes) <= TKD_MAX_LIST_BYTES) return TOKDRAW_OK;
    return TKD_FAIL(c->error, TOKDRAW_LIMIT, "%s is larger than the limit of %d MiB in all",
                    c->subject, TKD_MAX_LIST_BYTES >> 20);
}

/* Makes a list of a string's words, or of one scalar. A list stays as it is. */
static tokdraw_status split_list(const tkd_conversion *c, const tkd_value *value,
                                 const char *separators, tkd_value *list) {
    *list = value->kind == TKD_LIST ? *value : tkd_list_value(value, 1);
    if (value->kind != TKD_STRING) return TOKDRAW_OK;
    size_t count = 0;
    tkd_value *words;
    tkd_span rest = tkd_text_of(value), word;
    while (tkd_next_word(&rest, separators, &word)) count++;
    TKD_TRY(ALLOCATE(c, scratch, words, count));
    *list = tkd_list_value(words, count);
    for (rest = tkd_text_of(value); tkd_next_word(&rest, separators, &word);) {
        *words++ = tkd_string_value(word);
    }
    return TOKDRAW_OK;
}

/* Token ids: lists, lists of lists, and biases */

static const char ids_not_text[] = "token ids (text needs a tokenizer)";

static tokdraw_status convert_id(tkd_conversion *c, const tkd_value *value, int32_t *id) {
    int64_t whole = 0;
    bool is_id = tkd_as_whole(value, &whole) && whole >= INT32_MIN && whole <= INT32_MAX;
    *id = (int32_t)whole;
    c->needs_tokenizer = !is_id && tkd_unquoted(value).kind == TKD_STRING;
    return require(c, is_id, c->needs_tokenizer ? ids_not_text : "token ids", value);
}

static tokdraw_status convert_ids(tkd_conversion *c, const tkd_value *value, tkd_id_list *ids) {
    tkd_value list;
    TKD_TRY(split_list(c, value, ",()[]" TKD_SPACE, &list));
    TKD_TRY(ALLOCATE(c, arena, ids->ids, ids->count = list.count));
    for (size_t i = 0; i < list.count; i++) TKD_TRY(convert_id(c, &list.items[i], &ids->ids[i]));
    return TOKDRAW_OK;
}

static tokdraw_status convert_id_lists(tkd_conversion *c, const tkd_value *value) {
    tkd_id_lists *sequences = &c->lists.sequences;
    tkd_value list;
    TKD_TRY(split_list(c, value, ";", &list));
    TKD_TRY(ALLOCATE(c, arena, sequences->lists, list.count));
    for (const tkd_value *item = list.items; item < list.items + list.count; item++) {
        /* [1, 2] might mean one sequence or two. */
        bool is_clear = list.count == 1 || item->kind == TKD_LIST || item->kind == TKD_STRING;
        TKD_TRY(require(c, is_clear, "lists of token ids, such as [[1, 2], [3]]", value));
        tkd_id_list *ids = &sequences->lists[sequences->count];
        TKD_TRY(convert_ids(c, item, ids));
        TKD_TRY(count_bytes(c, ids->count * sizeof *ids->ids));
        sequences->count += ids->count > 0;
    }
    return TOKDRAW_OK;
}

/* Adds one bias, whose `parts` are its tokens and its amount. */
static tokdraw_status add_bias(tkd_conversion *c, const tkd_value parts[2]) {
    tkd_lists *lists = &c->lists;
    tkd_id_list ids;
    TKD_TRY(convert_ids(c, &parts[0], &ids));
    if (!ids.count || (ids.count > 1 && lists->ids.ids)) {
        c->needs_tokenizer = parts[0].kind == TKD_STRING;
        return require(c, false, ids.count ? "single ids (see sequence_bias)" : "token ids", parts);
    }
    double *bias = &lists->biases[lists->ids.count + lists->sequences.count];
    if (lists->ids.ids) lists->ids.ids[lists->ids.count++] = ids.ids[0];
    if (lists->sequences.lists) lists->sequences.lists[lists->sequences.count++] = ids;

    tkd_value amount = tkd_unquoted(&parts[1]);
    *bias = -INFINITY;
    if (amount.kind == TKD_BOOLEAN && !amount.integer) return TOKDRAW_OK;
    return require(c, tkd_as_number(&amount, bias) && *bias < INFINITY,
                   "a finite bias, or -inf or false for a ban", &parts[1]);
}

/* An item is [tokens, bias], "tokens=bias" or SillyTavern's {text, value}. */
static tokdraw_status add_bias_item(tkd_conversion *c, const tkd_value *item) {
    const tkd_value *text = tkd_member(item, "text"), *bias = tkd_member(item, "value");
    if (text && bias) {
        /* There, digits are text unless they stand in brackets. */
        c->needs_tokenizer = text->kind == TKD_STRING && !tkd_starts_with(tkd_text_of(text), "[");
        TKD_TRY(require(c, !c->needs_tokenizer, ids_not_text, text));
        return add_bias(c, (tkd_value[]){*text, *bias});
    }
    tkd_value pair;
    TKD_TRY(split_list(c, item, "=:", &pair));
    const char *wanted = c->lists.ids.ids
                             ? "ids with biases, such as {\"5\": -1.5} or 5=-1.5,9=2"
                             : "sequences with biases, such as [[[1, 2], -3]] or 1,2=-3;9=2";
    return pair.count == 2 ? add_bias(c, pair.items) : require(c, false, wanted, item);
}

static tokdraw_status convert_biases(tkd_conversion *c, const tkd_value *value, bool of_ids) {
    tkd_value list = *value;
    if (value->kind != TKD_OBJECT) TKD_TRY(split_list(c, value, of_ids ? ",;" : ";", &list));
    TKD_TRY(ALLOCATE(c, arena, c->lists.biases, list.count));
    TKD_TRY(of_ids ? ALLOCATE(c, arena, c->lists.ids.ids, list.count)
                   : ALLOCATE(c, arena, c->lists.sequences.lists, list.count));
    for (size_t i = 0; i < list.count; i++) {
        TKD_TRY(list.kind == TKD_OBJECT ? add_bias(c, &list.items[2 * i])
                                        : add_bias_item(c, &list.items[i]));
    }
    return TOKDRAW_OK;
}

/* Strings: stop strings, choices and DRY's breakers */

/* Front ends keep a list inside a string, and text-generation-webui leaves out the brackets of its
 * breakers. A string that does not read as such a list stays one string. */
static tokdraw_status find_inner_list(const tkd_conversion *c, bool of_breakers, tkd_value *value) {
    tkd_span text = tkd_trim(tkd_text_of(value));
    bool has_brackets = tkd_starts_with(text, "[");
    if (!has_brackets) {
        char *bracketed;
        if (!of_breakers || !text.length) return TOKDRAW_OK;
        TKD_TRY(ALLOCATE(c, scratch, bracketed, text.length + 2));
        bracketed[0] = '[';
        memcpy(bracketed + 1, text.bytes, text.length);
        bracketed[text.length + 1] = ']';
        text = (tkd_span){bracketed, text.length + 2};
    }
    tkd_value list;
    tokdraw_status status = tkd_parse_json(text, c->subject, c->scratch, &list, NULL, NULL);
    if (status) return status == TOKDRAW_NO_MEMORY ? TKD_FAIL_MEMORY(c->error) : TOKDRAW_OK;
    for (const tkd_value *item = list.items; item < list.items + list.count; item++) {
        if (item->kind != TKD_STRING && !(item->kind == TKD_INTEGER && of_breakers))
            return TOKDRAW_OK;
    }
    if (list.count || has_brackets) *value = list;
    return TOKDRAW_OK;
}

/* JSON has no string for bytes that are not UTF-8, so those are written {"bytes": [226, 130]}. */
static tokdraw_status convert_bytes(const tkd_conversion *c, const tkd_value *item,
                                    tkd_span *text) {
    const tkd_value *list = tkd_member(item, "bytes");
    char *bytes;
    if (!list || list->kind != TKD_LIST) {
        return require(c, false, c->mixes_ids ? "strings or token ids" : "strings", item);
    }
    TKD_TRY(ALLOCATE(c, scratch, bytes, list->count));
    for (size_t i = 0; i < list->count; i++) {
        int64_t byte = -1;
        bool is_byte = tkd_as_whole(&list->items[i], &byte) && byte >= 0 && byte <= 255;
        TKD_TRY(require(c, is_byte, "bytes from 0 to 255", list));
        bytes[i] = (char)byte;
    }
    *text = (tkd_span){bytes, list->count};
    return TOKDRAW_OK;
}

static tokdraw_status add_string(tkd_conversion *c, const tkd_value *item) {
    tkd_lists *lists = &c->lists;
    if (c->mixes_ids && (item->kind == TKD_INTEGER || item->kind == TKD_NUMBER)) {
        TKD_TRY(convert_id(c, item, &lists->ids.ids[lists->ids.count++]));
        return count_bytes(c, sizeof *lists->ids.ids);
    }
    tkd_span text = tkd_text_of(item);
    if (item->kind != TKD_STRING) TKD_TRY(convert_bytes(c, item, &text));
    if (!text.length) return require(c, c->param != TKD_CHOICES, "non-empty strings", item);
    TKD_TRY(count_bytes(c, text.length));
    if (c->param == TKD_BANNED_STRINGS && text.length > TKD_MAX_PHRASE_BYTES) {
        return TKD_FAIL(c->error, TOKDRAW_LIMIT, "%s: a string is limited to %d bytes", c->subject,
                        TKD_MAX_PHRASE_BYTES);
    }
    text.bytes = tkd_arena_string(c->arena, text.bytes, text.length);
    lists->strings.strings[lists->strings.count++] = text;
    return text.bytes ? TOKDRAW_OK : TKD_FAIL_MEMORY(c->error);
}

static tokdraw_status convert_strings(tkd_conversion *c, const tkd_value *value, bool of_breakers) {
    tkd_value list = *value;
    c->mixes_ids |= of_breakers;
    if (list.kind == TKD_STRING && (c->in_preset || of_breakers)) {
        TKD_TRY(find_inner_list(c, of_breakers, &list));
    }
    if (list.kind != TKD_LIST) list = tkd_list_value(value, 1);
    c->is_unset = !list.count;
    TKD_TRY(ALLOCATE(c, arena, c->lists.strings.strings, list.count));
    if (c->mixes_ids) TKD_TRY(ALLOCATE(c, arena, c->lists.ids.ids, list.count));
    for (size_t i = 0; i < list.count; i++) TKD_TRY(add_string(c, &list.items[i]));
    return TOKDRAW_OK;
}

/* An order of stages, in tokdraw's names or in another engine's names, letters or numbers */

enum { LEFT_OUT = TKD_FEATURE_COUNT, NO_FEATURE, LONGEST_ORDER = 64 };

static int feature_named(tkd_span name) {
    for (int feature = 0; feature < TKD_FEATURE_COUNT; feature++) {
        const tkd_feature *known = &tkd_features[feature];
        if (tkd_is_called(name, known->name, known->synonyms)) return feature;
    }
    const char *others = "tfs_z tail_free infill skew encoder_repetition_penalty no_repeat_ngram";
    return tkd_is_called(name, "tfs", others) ? LEFT_OUT : NO_FEATURE;
}

/* Spells out a string of llama.cpp's letters, such as "kpmt". Leaves any other list alone. */
static void expand_letters(tkd_value *list, tkd_value names[LONGEST_ORDER]) {
    if (list->count != 1 || list->items[0].kind != TKD_STRING) return;
    tkd_span word = tkd_text_of(&list->items[0]);
    if (word.length > LONGEST_ORDER || feature_named(word) != NO_FEATURE) return;
    for (size_t i = 0; i < word.length; i++) {
        const char *name = tkd_is_one_of(word.bytes[i], "fi") ? "tfs" : NULL; /* or infill */
        for (int feature = 0; word.bytes[i] && feature < TKD_FEATURE_COUNT; feature++) {
            if (tkd_features[feature].letter == word.bytes[i]) name = tkd_features[feature].name;
        }
        if (!name) return;
        names[i] = tkd_string_value(tkd_span_of(name));
    }
    *list = tkd_list_value(names, word.length);
}

static tokdraw_status convert_feature(const tkd_conversion *c, const tkd_value *item,
                                      int *feature) {
    static const int kobold[] = {
        TKD_STAGE_TOP_K,     TKD_STAGE_TOP_A,       TKD_STAGE_TOP_P,      LEFT_OUT,
        TKD_STAGE_TYPICAL_P, TKD_STAGE_TEMPERATURE, TKD_FEATURE_PENALTIES};
    if (c->param == TKD_SAMPLER_ORDER) {
        int64_t number;
        bool is_known = tkd_as_whole(item, &number) && (uint64_t)number < TKD_COUNT_OF(kobold);
        if (is_known) *feature = kobold[number];
        return require(c, is_known, "KoboldAI's sampler numbers, 0 to 6", item);
    }
    if (item->kind != TKD_STRING || tkd_unquoted(item).kind == TKD_INTEGER) {
        return TKD_REFUSE(c->error,
                          "%s takes names of stages, not %s; NovelAI's numbered order cannot be "
                          "read, and KoboldAI's belongs in sampler_order",
                          c->subject, tkd_show_value(item).text);
    }
    *feature = feature_named(tkd_text_of(item));
    if (*feature == NO_FEATURE && c->param == TKD_ORDER) {
        return TKD_REFUSE(c->error, "%s: %s is not a stage; the nearest is %s", c->subject,
                          tkd_show_value(item).text, tkd_nearest_stage(tkd_text_of(item)));
    }
    TKD_TRY(require(c, *feature < TKD_STAGE_COUNT || c->param != TKD_ORDER,
                    "stages (edits always come before them, and mirostat and adaptive-p after)",
                    item));
    if (*feature == NO_FEATURE) {
        tkd_warn(c->warnings, "%s: %s is not a known sampler and is skipped", c->subject,
                 tkd_show_value(item).text);
    }
    return TOKDRAW_OK;
}

static tokdraw_status convert_order(tkd_conversion *c, const tkd_value *value) {
    tkd_id_list *order = &c->lists.ids;
    tkd_value list, names[LONGEST_ORDER];
    TKD_TRY(split_list(c, value, ",;" TKD_SPACE, &list));
    if (c->param == TKD_SAMPLERS && value->kind == TKD_STRING) expand_letters(&list, names);
    TKD_TRY(require(c, list.count <= LONGEST_ORDER, "each stage once", &list));
    TKD_TRY(ALLOCATE(c, arena, order->ids, TKD_FEATURE_COUNT));

    tkd_feature_set seen = 0;
    for (size_t i = 0; i < list.count; i++) {
        int feature = NO_FEATURE;
        TKD_TRY(convert_feature(c, &list.items[i], &feature));
        if (feature >= LEFT_OUT) continue;
        const char *name = tkd_features[feature].name;
        if (!(seen & TKD_FEATURE_BIT(feature))) {
            order->ids[order->count++] = feature;
        } else if (c->param == TKD_ORDER) {
            return TKD_REFUSE(c->error, "%s names %s twice", c->subject, name);
        } else if (feature < TKD_STAGE_COUNT) {
            tkd_warn(c->warnings, "%s names %s twice; it runs once, at its first place", c->subject,
                     name);
        }
        seen |= TKD_FEATURE_BIT(feature);
    }
    return TOKDRAW_OK;
}

/* A watermark's keys. What is wrong with one is told without showing it. */
static tokdraw_status convert_keys(tkd_conversion *c, const tkd_value *value) {
    tkd_keys *keys = &c->lists.keys;
    tkd_value list;
    if (value->kind == TKD_STRING && tkd_is_among(tkd_text_of(value), TKD_HIDDEN))
        return TOKDRAW_OK;
    TKD_TRY(split_list(c, value, ",()[]" TKD_SPACE, &list));
    TKD_TRY(ALLOCATE(c, arena, keys->values, keys->count = list.count));
    bool are_many = c->param == TKD_WATERMARK_KEYS;
    bool is_right = list.count > 0 && list.count <= (are_many ? TKD_MAX_LAYERS : 1);
    for (size_t i = 0; is_right && i < list.count; i++) {
        tkd_value key = tkd_unquoted(&list.items[i]);
        int64_t bits = key.integer;
        is_right =
            key.kind == TKD_UNSIGNED || (tkd_as_whole(&key, &bits) && (are_many || bits >= 0));
        keys->values[i] = (uint64_t)bits;
    }
    if (is_right) return TOKDRAW_OK;
    return TKD_REFUSE(c->error, "%s takes %s%s, in decimal digits", c->subject,
                      are_many ? "" : "an integer from ", tkd_table[c->param].info.range);
}

/* Any type */

/* A keyword may look like a boolean or a number. */
static bool is_keyword(const tkd_value *value, const char *words) {
    tkd_shown shown = tkd_show_value(value);
    return tkd_is_among(
        value->kind == TKD_STRING ? tkd_trim(tkd_text_of(value)) : tkd_span_of(shown.text), words);
}

tokdraw_status tkd_convert_members(const tkd_conversion *c, const tkd_value *value,
                                   tkd_value *object) {
    *object = tkd_unquoted(value);
    if (object->kind == TKD_STRING && object->count) {
        TKD_TRY(tkd_parse_json(tkd_text_of(value), c->subject, c->scratch, object, NULL, c->error));
    }
    bool is_on = true;
    if (tkd_is_empty(object) || (tkd_as_boolean(object, &is_on) && !is_on))
        *object = (tkd_value){.kind = TKD_OBJECT};
    if (object->kind == TKD_OBJECT) return TOKDRAW_OK;
    return TKD_REFUSE(c->error, "%s takes a JSON object", c->subject);
}

/* `given` is `value` before its quotes were seen through. */
static tokdraw_status convert_by_type(tkd_conversion *c, const tkd_value *value,
                                      const tkd_value *given) {
    const tkd_param_row *row = &tkd_table[c->param];
    tkd_datum *datum = &c->datum;
    tkd_value pair;
    bool is_right, truth = false;
    switch (row->type) {
    case TKD_TYPE_NUMBER:
        is_right = tkd_as_number(value, &datum->number);
        if (datum->number == 0) datum->number = 0; /* -0 */
        return require(c, is_right, "a number", value);
    case TKD_TYPE_INTEGER:
        if (c->param == TKD_LOGPROBS && value->kind == TKD_BOOLEAN) {
            c->is_unset = !value->integer;
            return TOKDRAW_OK;
        }
        return require(c, tkd_as_whole(value, &datum->integer), "a whole number", value);
    case TKD_TYPE_SEED:
        *datum = (tkd_datum){.integer = value->integer, .is_unsigned = value->kind == TKD_UNSIGNED};
        is_right = datum->is_unsigned || tkd_as_whole(value, &datum->integer);
        return require(c, is_right, "an exact 64-bit integer", value);
    case TKD_TYPE_BOOLEAN:
        is_right = tkd_as_boolean(value, &truth);
        datum->integer = truth;
        return require(c, is_right, "true or false", value);
    case TKD_TYPE_KEYWORD:
        for (; row->keywords[datum->integer]; datum->integer++) {
            if (is_keyword(given, row->keywords[datum->integer])) return TOKDRAW_OK;
        }
        return require(c, false, row->info.range, given);
    case TKD_TYPE_PAIR:
        TKD_TRY(split_list(c, value, ",()" TKD_SPACE, &pair));
        is_right = pair.count == 2 && tkd_as_whole(&pair.items[0], &datum->integer) &&
                   tkd_as_number(&pair.items[1], &datum->number);
        return require(c, is_right, "a whole number and a factor, such as [20, 1.05]", value);
    case TKD_TYPE_IDS: return convert_ids(c, value, &c->lists.ids);
    case TKD_TYPE_ID_LISTS: return convert_id_lists(c, value);
    case TKD_TYPE_BIAS: return convert_biases(c, value, true);
    case TKD_TYPE_SEQUENCE_BIAS: return convert_biases(c, value, false);
    case TKD_TYPE_STRINGS: return convert_strings(c, value, false);
    case TKD_TYPE_BREAKERS: return convert_strings(c, value, true);
    case TKD_TYPE_ORDER: return convert_order(c, value);
    case TKD_TYPE_KEYS: return convert_keys(c, value);
    case TKD_TYPE_OBJECT: break;
    }
    return TOKDRAW_OK;
}

tokdraw_status tkd_convert(tkd_conversion *c, const tkd_value *value) {
    tkd_type type = tkd_table[c->param].type;
    bool is_list = tkd_table[c->param].initial.lists != NULL;
    tkd_value plain = *value;
    /* A string is read as what it spells, where the type leaves no doubt. Ids are split at brackets
     * instead, as SillyTavern gives several lists in one string. */
    if (value->kind == TKD_STRING && type != TKD_TYPE_STRINGS && type != TKD_TYPE_BREAKERS) {
        tkd_span text = tkd_trim(tkd_text_of(value));
        plain = tkd_unquoted(value);
        if (text.length && tkd_is_one_of(text.bytes[0], "[{") &&
            (type == TKD_TYPE_PAIR || (is_list && type != TKD_TYPE_IDS && type != TKD_TYPE_KEYS))) {
            TKD_TRY(tkd_parse_json(text, c->subject, c->scratch, &plain, NULL, c->error));
        }
    }
    c->is_unset = tkd_is_empty(&plain);
    /* "none" spells null, unless it is a keyword. */
    if (type == TKD_TYPE_KEYWORD && is_keyword(value, tkd_table[c->param].keywords[0]))
        c->is_unset = false;
    /* An empty key is likelier a variable that was not set than a wish for no watermark. */
    if (type == TKD_TYPE_KEYS) c->is_unset = value->kind == TKD_NULL;
    if (!c->is_unset) TKD_TRY(convert_by_type(c, &plain, value));
    if (c->is_unset || !is_list) return TOKDRAW_OK;
    /* Having no breakers, or no known stage, is not the same as having the default ones. */
    if (type != TKD_TYPE_BREAKERS && type != TKD_TYPE_ORDER && type != TKD_TYPE_KEYS) {
        c->is_unset = !c->lists.ids.count && !c->lists.sequences.count && !c->lists.strings.count;
    }
    c->datum.lists = tkd_arena_copy(c->arena, &c->lists, 1, sizeof c->lists);
    return c->datum.lists ? TOKDRAW_OK : TKD_FAIL_MEMORY(c->error);
}
