/* The public calls that make and change a tokdraw_params. */
#include "base/float_mode.h"
#include "base/limits.h"
#include "params/preset.h"
#include "text/json.h"

#include <stdlib.h>

/* One call that changes a tokdraw_params. If it fails, all that it did is taken back. */
typedef struct change {
    tokdraw_params *params;
    tokdraw_error *error;
    tkd_given before;
    tkd_float_mode host_mode;
    tkd_arena scratch;
} change;

static tokdraw_status begin_change(change *c, tokdraw_params *params, tokdraw_error *error) {
    TKD_TRY(tkd_need(params, "params", error));
    params->change_count++;
    c->params = params;
    c->error = error;
    c->before = params->given;
    c->host_mode = tkd_float_mode_enter();
    tkd_arena_init(&c->scratch);
    return TOKDRAW_OK;
}

static tokdraw_status end_change(change *c, tokdraw_status status) {
    if (!status && c->params->given.warnings.out_of_memory) status = TKD_FAIL_MEMORY(c->error);
    if (status) c->params->given = c->before;
    tkd_arena_release(&c->scratch);
    tkd_float_mode_leave(c->host_mode);
    return status;
}

tokdraw_params *tokdraw_params_new(const char *dialect, tokdraw_error *error) {
    static const tkd_source first_source = {.label = TKD_DIRECT_LABEL};
    const tkd_dialect *named = NULL;
    if (dialect && *dialect && tkd_find_dialect(tkd_span_of(dialect), &named, error)) return NULL;
    tokdraw_params *params = malloc(sizeof *params);
    if (!params) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    *params = (tokdraw_params){.given = {.source = &first_source, .dialect = named},
                               .dialect_is_named = named != NULL};
    params->given.warnings = (tkd_warnings){.arena = &params->arena, .most = SIZE_MAX};
    tkd_arena_init(&params->arena);
    return params;
}

void tokdraw_params_free(tokdraw_params *params) {
    if (!params) return;
    tkd_arena_release(&params->arena);
    free(params->report);
    free(params);
}

tokdraw_status tkd_params_set_value(tokdraw_params *params, tkd_span name, const tkd_value *value,
                                    tokdraw_error *error) {
    change c;
    TKD_TRY(begin_change(&c, params, error));
    params->change_count--;
    return end_change(&c, tkd_set_by_name(params, name, value, &c.scratch, error));
}

static tokdraw_status set_named(tokdraw_params *params, const char *name, tkd_value value,
                                tokdraw_error *error) {
    TKD_TRY(tkd_need(name, "name", error));
    if (params) params->change_count++;
    return tkd_params_set_value(params, tkd_span_of(name), &value, error);
}

tokdraw_status tokdraw_params_set_number(tokdraw_params *params, const char *name, double value,
                                         tokdraw_error *error) {
    return set_named(params, name, (tkd_value){TKD_NUMBER, .number = value}, error);
}

tokdraw_status tokdraw_params_set_integer(tokdraw_params *params, const char *name, int64_t value,
                                          tokdraw_error *error) {
    return set_named(params, name, (tkd_value){TKD_INTEGER, .integer = value}, error);
}

static tokdraw_status check_input(const char *name, const void *input, size_t size, size_t limit,
                                  const char *unit, tokdraw_error *error) {
    if (size) TKD_TRY(tkd_need(input, "the value", error));
    if (size <= limit) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_LIMIT, "%s holds %zu %s; the limit is %zu",
                    tkd_show_label(tkd_span_of(name ? name : "params")).text, size, unit, limit);
}

static tokdraw_status take_text(const char *name, const char *text, tkd_value *value,
                                tokdraw_error *error) {
    TKD_TRY(tkd_need(text, "a string", error));
    tkd_span span = tkd_span_of(text);
    *value = tkd_string_value(span);
    return check_input(name, text, span.length, TKD_MAX_VALUE_BYTES, "bytes", error);
}

tokdraw_status tokdraw_params_set_text(tokdraw_params *params, const char *name, const char *text,
                                       tokdraw_error *error) {
    tkd_value value;
    TKD_TRY(take_text(name, text, &value, error));
    return set_named(params, name, value, error);
}

/* Sets a list of `ids`, or else of `strings`. */
static tokdraw_status set_list(change *c, const char *name, const int32_t *ids,
                               const char *const *strings, size_t count) {
    TKD_TRY(tkd_need(name, "name", c->error));
    TKD_TRY(check_input(name, ids ? (const void *)ids : strings, count, TKD_MAX_HISTORY, "items",
                        c->error));
    tkd_value *items = tkd_arena_array(&c->scratch, count, sizeof *items);
    if (!items) return TKD_FAIL_MEMORY(c->error);
    for (size_t i = 0; i < count; i++) {
        if (ids) items[i] = (tkd_value){TKD_INTEGER, .integer = ids[i]};
        if (strings) TKD_TRY(take_text(name, strings[i], &items[i], c->error));
    }
    tkd_value list = tkd_list_value(items, count);
    return tkd_set_by_name(c->params, tkd_span_of(name), &list, &c->scratch, c->error);
}

tokdraw_status tokdraw_params_set_ids(tokdraw_params *params, const char *name, const int32_t *ids,
                                      size_t count, tokdraw_error *error) {
    change c;
    TKD_TRY(begin_change(&c, params, error));
    return end_change(&c, set_list(&c, name, ids, NULL, count));
}

tokdraw_status tokdraw_params_set_strings(tokdraw_params *params, const char *name,
                                          const char *const *strings, size_t count,
                                          tokdraw_error *error) {
    change c;
    TKD_TRY(begin_change(&c, params, error));
    return end_change(&c, set_list(&c, name, NULL, strings, count));
}

static tokdraw_status set_from_json(change *c, const char *name, const char *json, size_t length) {
    tkd_value value;
    tkd_span label = tkd_span_of(name ? name : "params");
    TKD_TRY(check_input(name, json, length, TKD_MAX_VALUE_BYTES, "bytes", c->error));
    TKD_TRY(tkd_parse_json((tkd_span){length ? json : "", length}, tkd_show_label(label).text,
                           &c->scratch, &value, NULL, c->error));
    if (name) return tkd_set_by_name(c->params, label, &value, &c->scratch, c->error);
    if (value.kind != TKD_OBJECT && value.kind != TKD_NULL) {
        return TKD_REFUSE(c->error, "params must be a JSON object, not %s",
                          tkd_show_value(&value).text);
    }
    for (size_t i = 0; i < value.count; i++) {
        TKD_TRY(tkd_set_by_name(c->params, tkd_key_at(&value, i), tkd_member_at(&value, i),
                                &c->scratch, c->error));
    }
    return TOKDRAW_OK;
}

tokdraw_status tokdraw_params_set_json(tokdraw_params *params, const char *name, const char *json,
                                       size_t length, tokdraw_error *error) {
    change c;
    TKD_TRY(begin_change(&c, params, error));
    return end_change(&c, set_from_json(&c, name, json, length));
}

void tokdraw_params_declare(tokdraw_params *params, uint32_t abilities) {
    params->abilities = abilities;
}

tokdraw_status tokdraw_params_begin_source(tokdraw_params *params, const char *label,
                                           tokdraw_error *error) {
    TKD_TRY(tkd_need(params, "params", error));
    return tkd_begin_source(params, (tkd_source){.label = label ? label : TKD_DIRECT_LABEL}, error);
}

tokdraw_status tokdraw_params_load_preset(tokdraw_params *params, const char *file_name,
                                          const char *text, size_t length, tokdraw_error *error) {
#ifdef TOKDRAW_NO_PRESETS
    (void)params, (void)file_name, (void)text, (void)length;
    return TKD_FAIL(error, TOKDRAW_UNAVAILABLE, "this build of tokdraw reads no presets");
#else
    change c;
    if (length) TKD_TRY(tkd_need(text, "text", error));
    TKD_TRY(begin_change(&c, params, error));
    tkd_span span = {length ? text : "", length};
    return end_change(&c, tkd_load_preset(params, file_name, span, &c.scratch, error));
#endif
}
