#include "server/fields.h"

#include "engine/model.h"
#include "params/builder.h"
#include "params/names.h"
#include "text/utf8.h"

#include <stdarg.h>
#include <stdio.h>

/* These label a request or tune OpenAI's own service, and could not change the reply. */
static const char labels[] = "user metadata safety_identifier prompt_cache_key "
                             "prompt_cache_options prompt_cache_retention parallel_tool_calls";

static const struct {
    const char *name;
    const char *harmless; /* the words that ask for nothing, beside the idle values */
    enum { IGNORED, REFUSED, ELSEWHERE } outcome;
    const char *disabler; /* the field that turns this one off with "none" */
} unsupported[] = {
    {"tools", "", ELSEWHERE, "tool_choice"},
    {"tool_choice", "none auto", ELSEWHERE, NULL},
    {"functions", "", ELSEWHERE, "function_call"},
    {"function_call", "none auto", ELSEWHERE, NULL},
    {"images", "", ELSEWHERE, NULL},
    {"chat_template", "", ELSEWHERE, NULL},
    {"audio", "", REFUSED, NULL},
    {"modalities", "text", REFUSED, NULL},
    {"moderation", "", REFUSED, NULL},
    {"prediction", "", IGNORED, NULL},
    {"reasoning_effort", "none", IGNORED, NULL},
    {"verbosity", "medium", IGNORED, NULL},
    {"service_tier", "auto default", IGNORED, NULL},
    {"store", "", IGNORED, NULL},
};

bool fields_read(fields *from, tkd_span body) {
    tokdraw_error *error = &from->fault->error;
    tkd_arena_init(&from->arena);
    size_t whole = tkd_utf8_length(body);
    if (whole < body.length) return FAIL_INPUT(error, "the body is not UTF-8, at byte %zu", whole);
    if (!value_parse(body, &from->arena, &from->body, error) ||
        !value_expect(&from->body, TKD_OBJECT, error))
        return FAIL_IN(error, "the body");
    return from->body.count <= FIELDS_MOST ||
           FAIL(error, TOKDRAW_LIMIT, "the body is past the limit of %d fields", FIELDS_MOST);
}

bool fields_blame(fields *from, tkd_span name) {
    problem_set_param(from->fault, name);
    return false;
}

bool fields_refuse(fields *from, const char *name, const char *format, ...) {
    char reason[sizeof from->fault->error.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    error_set(&from->fault->error, TOKDRAW_BAD_PARAMETER, "%s %s", name, reason);
    return fields_blame(from, tkd_span_of(name));
}

void fields_ignore(fields *from, tkd_span name) {
    char warning[200];
    snprintf(warning, sizeof warning, "%s has no effect on this server", tkd_show_label(name).text);
    if (!strstr(tkd_contents(from->warnings).bytes, warning))
        tkd_json_name(from->warnings, NULL, warning);
}

const tkd_value *fields_take(fields *from, const char *name) {
    for (size_t i = 0; i < from->body.count; i++)
        from->taken[i] |= tkd_spells(tkd_key_at(&from->body, i), name);
    return tkd_get(&from->body, name);
}

bool fields_take_boolean(fields *from, const char *name, bool *value) {
    const tkd_value *given = fields_take(from, name);
    if (given->kind == TKD_NULL) return true;
    if (given->kind != TKD_BOOLEAN) return fields_refuse(from, name, "must be true or false");
    *value = given->integer;
    return true;
}

bool fields_take_string(fields *from, const char *name, tkd_span *value) {
    const tkd_value *given = fields_take(from, name);
    if (given->kind == TKD_NULL) return true;
    if (given->kind != TKD_STRING) return fields_refuse(from, name, "must be a string");
    *value = tkd_text_of(given);
    return true;
}

bool fields_take_probability(fields *from, const char *name, double *value) {
    const tkd_value *given = fields_take(from, name);
    return given->kind == TKD_NULL || (tkd_as_number(given, value) && *value >= 0 && *value <= 1) ||
           fields_refuse(from, name, "must be a number from 0 to 1");
}

bool fields_take_count(fields *from, const char *name, size_t least, size_t most, size_t *value) {
    const tkd_value *given = fields_take(from, name);
    return given->kind == TKD_NULL || value_size(given, least, most, value, &from->fault->error) ||
           fields_refuse(from, name, "must be a whole number from %zu to %zu", least, most);
}

bool fields_is_idle(const tkd_value *value) {
    return tkd_is_empty(value) || (value->kind == TKD_BOOLEAN && !value->integer);
}

static bool is_among(const tkd_value *value, const char *words) {
    const tkd_value *word = value->kind == TKD_LIST && value->count == 1 ? value->items : value;
    return word->kind == TKD_STRING && tkd_is_among(tkd_text_of(word), words);
}

bool fields_take_unsupported(fields *from) {
    for (size_t i = 0; i < sizeof unsupported / sizeof *unsupported; i++) {
        const char *name = unsupported[i].name;
        const char *disabler = unsupported[i].disabler;
        const tkd_value *value = fields_take(from, name);
        if (fields_is_idle(value) || is_among(value, unsupported[i].harmless)) continue;
        if (unsupported[i].outcome != IGNORED &&
            !(disabler && is_among(tkd_get(&from->body, disabler), "none")))
            return fields_refuse(from, name, "is not supported%s",
                                 unsupported[i].outcome == ELSEWHERE ? ": " USE_LLAMA_SERVER : "");
        fields_ignore(from, tkd_span_of(name));
    }
    return fields_take(from, "web_search_options")->kind == TKD_NULL || /* even {} asks for it */
           fields_refuse(from, "web_search_options", "is not supported");
}

bool fields_take_parameters(fields *from, tokdraw_params *params) {
    for (size_t i = 0; i < from->body.count; i++) {
        tkd_span key = tkd_key_at(&from->body, i);
        const tkd_value *value = tkd_member_at(&from->body, i);
        const char *name = tkd_arena_string(&from->arena, key.bytes, key.length);
        if (!name) return FAIL_MEMORY(&from->fault->error);
        if (from->taken[i] && tkd_get(&from->body, name) != value)
            return fields_refuse(from, name, "is given twice");
        if (from->taken[i] || value->kind == TKD_NULL || tkd_is_among(key, labels)) continue;
        const tkd_name *known = tkd_find_name(key);
        if (known && known->kind == TKD_NAME_UNRELATED) {
            if (!tkd_is_empty(value)) fields_ignore(from, key);
        } else if (tkd_params_set_value(params, key, value, &from->fault->error) != TOKDRAW_OK) {
            return fields_blame(from, key);
        }
    }
    return true;
}

/* A client that could tune the operator's watermark could make it show which tokens it favours. As
 * in vLLM, it may only do without. */
bool fields_spare_watermark(fields *from) {
    for (size_t i = 0; i < from->body.count; i++) {
        const tkd_name *known = tkd_find_name(tkd_key_at(&from->body, i));
        if (!known || tkd_member_at(&from->body, i)->kind == TKD_NULL ||
            !(tkd_starts_with(known->spelling, "watermark_") ||
              tkd_starts_with(known->spelling, "watermarking_")))
            continue;
        error_set(&from->fault->error, TOKDRAW_BAD_PARAMETER,
                  "%s cannot be set, as this server has a watermark of its own",
                  tkd_show_label(known->spelling).text);
        return fields_blame(from, known->spelling);
    }
    return true;
}
