#include "base/float_mode.h"
#include "base/limits.h"
#include "params/builder.h"
#include "params/preset.h"
#include "params/report.h"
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

static tokdraw_status need(const void *argument, const char *name, tokdraw_error *error) {
    return argument ? TOKDRAW_OK : TKD_FAIL(error, TOKDRAW_BAD_INPUT, "%s is NULL", name);
}

static tokdraw_status begin(change *c, tokdraw_params *params, tokdraw_error *error) {
    TKD_TRY(need(params, "params", error));
    c->params = params;
    c->error = error;
    c->before = params->given;
    c->host_mode = tkd_float_mode_enter();
    tkd_arena_init(&c->scratch);
    return TOKDRAW_OK;
}

static tokdraw_status finish(change *c, tokdraw_status status) {
    if (!status && c->params->given.warnings.out_of_memory) status = TKD_FAIL_MEMORY(c->error);
    if (status) c->params->given = c->before;
    tkd_arena_release(&c->scratch);
    tkd_float_mode_leave(c->host_mode);
    return status;
}

static tokdraw_status set(change *c, const char *name, tkd_value value) {
    TKD_TRY(need(name, "name", c->error));
    return tkd_set_by_name(c->params, tkd_span_of(name), &value, &c->scratch, c->error);
}

static const char *subject(const char *name, tkd_shown *shown) {
    *shown = tkd_show_label(tkd_span_of(name ? name : "params"));
    return shown->text;
}

static tokdraw_status check_size(const change *c, const char *name, size_t size, size_t limit,
                                 const char *unit) {
    tkd_shown shown;
    if (size <= limit) return TOKDRAW_OK;
    return TKD_FAIL(c->error, TOKDRAW_LIMIT, "%s holds %zu %s; the limit is %zu",
                    subject(name, &shown), size, unit, limit);
}

tokdraw_params *tokdraw_params_new(const char *dialect, tokdraw_error *error) {
    static const tkd_source first_source = {.label = TKD_DIRECT_LABEL,
                                            .short_label = TKD_DIRECT_LABEL};
    const tkd_dialect *named = NULL;
    if (dialect && *dialect && tkd_find_dialect(tkd_span_of(dialect), &named, error)) return NULL;
    tokdraw_params *params = malloc(sizeof *params);
    if (!params) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    params->given = (tkd_given){.source = &first_source,
                                .dialect = named,
                                .warnings = {.arena = &params->arena, .most = SIZE_MAX}};
    params->dialect_is_named = named != NULL;
    params->report = NULL;
    tkd_arena_init(&params->arena);
    return params;
}

void tokdraw_params_free(tokdraw_params *params) {
    if (!params) return;
    tkd_arena_release(&params->arena);
    free(params->report);
    free(params);
}

tokdraw_status tokdraw_params_set_number(tokdraw_params *params, const char *name, double value,
                                         tokdraw_error *error) {
    change c;
    TKD_TRY(begin(&c, params, error));
    return finish(&c, set(&c, name, (tkd_value){.kind = TKD_NUMBER, .number = value}));
}

tokdraw_status tokdraw_params_set_integer(tokdraw_params *params, const char *name, int64_t value,
                                          tokdraw_error *error) {
    change c;
    TKD_TRY(begin(&c, params, error));
    return finish(&c, set(&c, name, (tkd_value){.kind = TKD_INTEGER, .integer = value}));
}

static tokdraw_status new_list(change *c, const char *name, const void *array, size_t count,
                               tkd_value **items) {
    if (count) TKD_TRY(need(array, "the array", c->error));
    TKD_TRY(check_size(c, name, count, TKD_MAX_HISTORY, "items"));
    *items = tkd_arena_array(&c->scratch, count, sizeof **items);
    return *items ? TOKDRAW_OK : TKD_FAIL_MEMORY(c->error);
}

static tokdraw_status set_ids(change *c, const char *name, const int32_t *ids, size_t count) {
    tkd_value *items;
    TKD_TRY(new_list(c, name, ids, count, &items));
    for (size_t i = 0; i < count; i++)
        items[i] = (tkd_value){.kind = TKD_INTEGER, .integer = ids[i]};
    return set(c, name, tkd_list_value(items, count));
}

tokdraw_status tokdraw_params_set_ids(tokdraw_params *params, const char *name, const int32_t *ids,
                                      size_t count, tokdraw_error *error) {
    change c;
    TKD_TRY(begin(&c, params, error));
    return finish(&c, set_ids(&c, name, ids, count));
}

static tokdraw_status read_text(const change *c, const char *name, const char *text,
                                tkd_value *value) {
    TKD_TRY(need(text, "a string", c->error));
    tkd_span span = tkd_span_of(text);
    *value = tkd_string_value(span);
    return check_size(c, name, span.length, TKD_MAX_VALUE_BYTES, "bytes");
}

static tokdraw_status set_strings(change *c, const char *name, const char *const *strings,
                                  size_t count) {
    tkd_value *items;
    TKD_TRY(new_list(c, name, strings, count, &items));
    for (size_t i = 0; i < count; i++) TKD_TRY(read_text(c, name, strings[i], &items[i]));
    return set(c, name, tkd_list_value(items, count));
}

tokdraw_status tokdraw_params_set_strings(tokdraw_params *params, const char *name,
                                          const char *const *strings, size_t count,
                                          tokdraw_error *error) {
    change c;
    TKD_TRY(begin(&c, params, error));
    return finish(&c, set_strings(&c, name, strings, count));
}

tokdraw_status tokdraw_params_set_text(tokdraw_params *params, const char *name, const char *text,
                                       tokdraw_error *error) {
    change c;
    tkd_value value;
    TKD_TRY(begin(&c, params, error));
    tokdraw_status status = read_text(&c, name, text, &value);
    return finish(&c, status ? status : set(&c, name, value));
}

static tokdraw_status set_members(change *c, const tkd_value *object) {
    if (object->kind == TKD_NULL) return TOKDRAW_OK;
    if (object->kind != TKD_OBJECT) {
        return TKD_REFUSE(c->error, "params must be a JSON object, not %s",
                          tkd_show_value(object).text);
    }
    for (size_t i = 0; i < object->count; i++) {
        TKD_TRY(tkd_set_by_name(c->params, tkd_key_at(object, i), tkd_member_at(object, i),
                                &c->scratch, c->error));
    }
    return TOKDRAW_OK;
}

static tokdraw_status set_json(change *c, const char *name, const char *json, size_t length) {
    tkd_value value;
    tkd_shown shown;
    if (length) TKD_TRY(need(json, "json", c->error));
    TKD_TRY(check_size(c, name, length, TKD_MAX_VALUE_BYTES, "bytes"));
    TKD_TRY(tkd_parse_json((tkd_span){length ? json : "", length}, subject(name, &shown),
                           &c->scratch, &value, NULL, c->error));
    return name ? set(c, name, value) : set_members(c, &value);
}

tokdraw_status tokdraw_params_set_json(tokdraw_params *params, const char *name, const char *json,
                                       size_t length, tokdraw_error *error) {
    change c;
    TKD_TRY(begin(&c, params, error));
    return finish(&c, set_json(&c, name, json, length));
}

tokdraw_status tokdraw_params_begin_source(tokdraw_params *params, const char *label,
                                           tokdraw_error *error) {
    TKD_TRY(need(params, "params", error));
    return tkd_begin_source(params, (tkd_source){.label = label ? label : TKD_DIRECT_LABEL}, error);
}

tokdraw_status tokdraw_params_load_preset(tokdraw_params *params, const char *file_name,
                                          const char *text, size_t length, tokdraw_error *error) {
    change c;
    if (length) TKD_TRY(need(text, "text", error));
    TKD_TRY(begin(&c, params, error));
    tkd_span span = {length ? text : "", length};
    return finish(&c, tkd_load_preset(params, file_name, span, &c.scratch, error));
}

const char *tokdraw_params_report(tokdraw_params *params, tokdraw_error *error) {
    if (need(params, "params", error)) return NULL;
    tkd_float_mode host_mode = tkd_float_mode_enter();
    char *report = tkd_write_report(params, error);
    tkd_float_mode_leave(host_mode);
    if (!report) return NULL;
    free(params->report);
    params->report = report;
    return report;
}

const tokdraw_param_info *tokdraw_param_at(size_t index) {
    return index < TKD_PARAM_COUNT ? &tkd_table[index].info : NULL;
}

const char *tokdraw_dialect_at(size_t index) {
    return index < TKD_OWN_DIALECT ? tkd_dialects[index].name : NULL;
}
