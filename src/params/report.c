/* The report is strict JSON, which any library reads: an infinity, or a seed too large for a signed
 * integer, is written as a string, and that loads back as the same number. */
#include "base/float_mode.h"
#include "params/resolve.h"
#include "text/utf8.h"
#include "text/writer.h"

#include <stdio.h>

static void report_ids(tkd_buffer *out, tkd_id_list ids) {
    tkd_json_raw(out, NULL, "[");
    for (size_t i = 0; i < ids.count; i++) tkd_json_integer(out, NULL, ids.ids[i]);
    tkd_put(out, "]");
}

static void report_string(tkd_buffer *out, tkd_span text) {
    if (tkd_is_utf8(text)) {
        tkd_json_text(out, NULL, text);
        return;
    }
    tkd_json_raw(out, NULL, "{\"bytes\": [");
    for (size_t i = 0; i < text.length; i++) tkd_json_integer(out, NULL, (uint8_t)text.bytes[i]);
    tkd_put(out, "]}");
}

/* A bias is written as a pair, since an id may have two and an object would lose one. */
static void report_lists(tkd_buffer *out, const char *key, tkd_type type, const tkd_lists *lists) {
    tkd_json_raw(out, key, "[");
    for (size_t i = 0; i < lists->ids.count + lists->sequences.count; i++) {
        if (lists->biases) tkd_json_raw(out, NULL, "[");
        if (type == TKD_TYPE_ORDER) {
            tkd_json_name(out, NULL, tkd_features[lists->ids.ids[i]].name);
        } else if (lists->ids.count) {
            tkd_json_integer(out, NULL, lists->ids.ids[i]);
        } else {
            report_ids(out, lists->sequences.lists[i]);
        }
        if (!lists->biases) continue;
        tkd_json_number(out, NULL, lists->biases[i]);
        tkd_put(out, "]");
    }
    for (size_t i = 0; i < lists->strings.count; i++) report_string(out, lists->strings.strings[i]);
    /* An empty list would load back as the default breakers. */
    if (type == TKD_TYPE_BREAKERS && !lists->ids.count && !lists->strings.count)
        tkd_put(out, "\"\"");
    tkd_put(out, "]");
}

static void report_value(tkd_buffer *out, const char *key, const tkd_resolved *r, tkd_param param) {
    const tkd_datum *datum = &r->values[param];
    tkd_value parts[2], value = tkd_plain_value(param, datum, parts);
    if (tkd_table[param].type == TKD_TYPE_KEYS) {
        tkd_json_name(out, key, TKD_HIDDEN);
    } else if (datum->lists) {
        report_lists(out, key, tkd_table[param].type, datum->lists);
    } else if (datum->is_unsigned) {
        tkd_json_name(out, key, tkd_show_value(&value).text);
    } else {
        tkd_json_value(out, key, &value);
    }
}

static void report_stages(tkd_buffer *out, const uint8_t *stages, size_t count) {
    tkd_json_raw(out, "order", "[");
    for (size_t i = 0; i < count; i++) tkd_json_name(out, NULL, tkd_features[stages[i]].name);
    tkd_put(out, "]");
}

static bool is_reported(const tkd_resolved *r, tkd_param param) {
    return tkd_table[param].is_plain && !tkd_is_idle(r, param) &&
           !tkd_same_datum(&r->values[param], &tkd_table[param].initial);
}

static void report_settings(tkd_buffer *out, const tkd_resolved *r) {
    char by_dialect[64];
    snprintf(by_dialect, sizeof by_dialect, "the %s dialect", r->dialect->name);
    tkd_json_raw(out, "settings", "[");
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        const tkd_origin *origin = r->origins[param];
        const char *name = tkd_param_name(param);
        if (!origin && !is_reported(r, param)) continue;
        tkd_json_raw(out, NULL, "{");
        tkd_json_name(out, "name", name);
        report_value(out, "value", r, param);
        tkd_json_name(out, "source", origin ? origin->source->label : by_dialect);
        tkd_json_text(out, "given_as", origin ? origin->name->spelling : tkd_span_of(name));
        tkd_put(out, "}");
    }
    tkd_put(out, "]");
}

/* As one string, which no reader of JSON will round. */
static void report_keys(tkd_buffer *out, const char *name, tkd_keys keys) {
    tkd_json_raw(out, name, "\"");
    for (size_t i = 0; i < keys.count; i++) {
        tkd_put(out, i ? "," : "");
        tkd_put(out, tkd_show_value(&(tkd_value){TKD_UNSIGNED, 0, {(int64_t)keys.values[i]}}).text);
    }
    tkd_put(out, "\"");
}

/* The temperature is always there, so that the object is recognised as a preset. The order is
 * whole, so that a later source can turn on any stage. */
static void report_plain_params(tkd_buffer *out, const tkd_resolved *r, bool with_keys) {
    tkd_json_raw(out, "params", "{");
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        if (param != TKD_TEMPERATURE && !is_reported(r, param)) continue;
        if (with_keys && tkd_table[param].type == TKD_TYPE_KEYS) {
            report_keys(out, tkd_param_name(param), r->values[param].lists->keys);
        } else {
            report_value(out, tkd_param_name(param), r, param);
        }
    }
    size_t in_place = 0;
    while (in_place < TKD_STAGE_COUNT && r->order[in_place] == in_place) in_place++;
    if (in_place < TKD_STAGE_COUNT) report_stages(out, r->order, TKD_STAGE_COUNT);
    tkd_put(out, "}");
}

static tokdraw_status write_report(tkd_buffer *out, const tkd_resolved *r, bool with_keys) {
    tkd_lists warnings = {.strings = tkd_list_warnings(&r->warnings)};
    bool has_dialect = r->dialect != &tkd_dialects[TKD_OWN_DIALECT];
    tkd_put(out, "{");
    tkd_json_name(out, "dialect", has_dialect ? r->dialect->name : NULL);
    report_settings(out, r);
    report_stages(out, r->stages, r->stage_count);
    report_lists(out, "warnings", TKD_TYPE_STRINGS, &warnings);
    report_plain_params(out, r, with_keys);
    return tkd_put(out, "}") && warnings.strings.strings ? TOKDRAW_OK : TKD_FAIL_MEMORY(r->error);
}

const char *tokdraw_params_report(tokdraw_params *params, tokdraw_error *error) {
    if (tkd_need(params, "params", error)) return NULL;
    tkd_arena scratch;
    tkd_resolved r = {0};
    tkd_buffer out = {0};
    tkd_arena_init(&scratch);
    tkd_float_mode host = tkd_float_mode_enter();
    bool failed = tkd_resolve(&r, params, TKD_NO_VOCAB, &scratch, error) ||
                  write_report(&out, &r, params->abilities & TOKDRAW_CAN_GUARD_KEYS);
    tkd_float_mode_leave(host);
    tkd_arena_release(&scratch);
    free(failed ? out.bytes : params->report);
    return failed ? NULL : (params->report = out.bytes);
}
