/* The types that are made of strings: stop strings, choices and DRY's breakers. */
#include "params/convert.h"

#include "text/json.h"

static bool takes_ids(const tkd_conversion *c) { return c->param == TKD_DRY_SEQUENCE_BREAKERS; }

static bool is_list_for(const tkd_conversion *c, const tkd_value *list) {
    for (size_t i = 0; i < list->count; i++) {
        tkd_kind kind = list->items[i].kind;
        if (kind != TKD_STRING && !(kind == TKD_INTEGER && takes_ids(c))) return false;
    }
    return list->kind == TKD_LIST;
}

/* Front ends keep a list inside a string, and text-generation-webui leaves out its brackets. A
 * string that does not read as such a list stays one string. */
static tokdraw_status find_inner_list(const tkd_conversion *c, tkd_value *value) {
    tkd_span text = tkd_trim(tkd_text_of(value));
    bool has_brackets = tkd_starts_with(text, "[");
    if (!has_brackets) {
        if (!takes_ids(c) || !text.length) return TOKDRAW_OK;
        char *bracketed = tkd_arena_array(c->scratch, text.length + 2, 1);
        if (!bracketed) return TKD_FAIL_MEMORY(c->error);
        bracketed[0] = '[';
        memcpy(bracketed + 1, text.bytes, text.length);
        bracketed[text.length + 1] = ']';
        text = (tkd_span){bracketed, text.length + 2};
    }
    tkd_value list;
    tokdraw_status status = tkd_parse_json(text, c->subject, c->scratch, &list, NULL, NULL);
    if (status == TOKDRAW_NO_MEMORY) return TKD_FAIL_MEMORY(c->error);
    if (!status && is_list_for(c, &list) && (list.count || has_brackets)) *value = list;
    return TOKDRAW_OK;
}

/* JSON has no string for bytes that are not UTF-8, so those are written {"bytes": [226, 130]}. */
static tokdraw_status read_bytes(const tkd_conversion *c, const tkd_value *item, tkd_span *text) {
    const tkd_value *list = tkd_member(item, "bytes");
    if (!list || list->kind != TKD_LIST) {
        return tkd_wrong_type(c, takes_ids(c) ? "strings or token ids" : "strings", item);
    }
    char *bytes = tkd_arena_array(c->scratch, list->count, 1);
    if (!bytes) return TKD_FAIL_MEMORY(c->error);
    for (size_t i = 0; i < list->count; i++) {
        int64_t byte;
        if (!tkd_as_whole(&list->items[i], &byte) || byte < 0 || byte > 255) {
            return tkd_wrong_type(c, "bytes from 0 to 255", list);
        }
        bytes[i] = (char)byte;
    }
    *text = (tkd_span){bytes, list->count};
    return TOKDRAW_OK;
}

static tokdraw_status add_item(tkd_conversion *c, const tkd_value *item, tkd_lists *lists,
                               size_t *bytes) {
    if (takes_ids(c) && (item->kind == TKD_INTEGER || item->kind == TKD_NUMBER)) {
        tkd_id_list id;
        TKD_TRY(tkd_convert_ids(c, item, &id));
        lists->ids.ids[lists->ids.count++] = id.ids[0];
        return tkd_check_list_bytes(c, *bytes += sizeof *id.ids);
    }
    tkd_span text = tkd_text_of(item);
    if (item->kind != TKD_STRING) TKD_TRY(read_bytes(c, item, &text));
    if (!text.length) {
        return c->param == TKD_CHOICES ? tkd_wrong_type(c, "non-empty strings", item) : TOKDRAW_OK;
    }
    TKD_TRY(tkd_check_list_bytes(c, *bytes += text.length));
    char *copy = tkd_arena_string(c->arena, text.bytes, text.length);
    if (!copy) return TKD_FAIL_MEMORY(c->error);
    lists->strings.strings[lists->strings.count++] = (tkd_span){copy, text.length};
    return TOKDRAW_OK;
}

tokdraw_status tkd_convert_strings(tkd_conversion *c, const tkd_value *value, tkd_lists *lists) {
    tkd_value list = *value;
    if (list.kind == TKD_STRING && (c->in_preset || takes_ids(c))) {
        TKD_TRY(find_inner_list(c, &list));
    }
    if (list.kind != TKD_LIST) list = tkd_list_value(value, 1);
    c->is_unset = !list.count;

    lists->strings.strings = tkd_arena_array(c->arena, list.count, sizeof(tkd_span));
    lists->ids.ids = tkd_arena_array(c->arena, takes_ids(c) ? list.count : 0, sizeof(int32_t));
    if (!lists->strings.strings || !lists->ids.ids) return TKD_FAIL_MEMORY(c->error);
    size_t bytes = 0;
    for (size_t i = 0; i < list.count; i++) TKD_TRY(add_item(c, &list.items[i], lists, &bytes));
    return TOKDRAW_OK;
}
