#include "extras.h"

#include "defaults.h"
#include "formats/preset.h"
#include "host.h"
#include "text/json.h"
#include "text/writer.h"

#include <stdlib.h>

/* These last as long as the process. */
static tokdraw_params *given;
static tkd_arena arena;
static tkd_value report;
static tkd_buffer json, added_names;

static void read_environment(void) {
    const char *path = getenv("TOKDRAW_PRESET"), *text = getenv("TOKDRAW_PARAMS");
    tokdraw_error error;
    given = tokdraw_params_new(NULL, &error);
    if (!given) refuse("%s", error.message);
    tokdraw_params_declare(given, TOKDRAW_CAN_GUARD_KEYS); /* the log has only names */
    if (path && *path && !preset_load(path, given, &error))
        refuse("TOKDRAW_PRESET: %s", error.message);
    if (text && *text &&
        (tokdraw_params_begin_source(given, "TOKDRAW_PARAMS", &error) != TOKDRAW_OK ||
         tokdraw_params_set_json(given, NULL, text, strlen(text), &error) != TOKDRAW_OK))
        refuse("TOKDRAW_PARAMS: %s", error.message);
    tkd_arena_init(&arena);
    text = tokdraw_params_report(given, &error);
    if (!text || tkd_parse_json(tkd_span_of(text), "", &arena, &report, NULL, &error) != TOKDRAW_OK)
        refuse("TOKDRAW_PARAMS or TOKDRAW_PRESET: %s", error.message);
}

static void add(tkd_span name, const tkd_value *value) {
    const char *key = tkd_arena_string(&arena, name.bytes, name.length);
    if (!key) refuse("out of memory");
    tkd_json_value(&json, key, value);
    tkd_put(&added_names, added_names.length ? " " : "");
    tkd_put(&added_names, key);
}

/* These bear on rules that a request may turn on. The plain parameters leave them out as idle,
 * and the report warns of that. */
static const char modifiers[] = "top_k_ties xtc_protect_ids xtc_protect_eos xtc_protect_newline "
                                "repetition_scope frequency_scope penalty_exempt_ids";

/* A preset's dialect must not give a request's values another meaning, so only its plain
 * parameters are kept. */
void extras_load(void) {
    read_environment();
    const tkd_value *plain = tkd_get(&report, "params"), *settings = tkd_get(&report, "settings");
    tkd_put(&json, "{");
    for (size_t i = 0; i < plain->count; i++) {
        tkd_span name = tkd_key_at(plain, i);
        if (!is_llamas_own(name) && !tkd_is_among(name, modifiers))
            add(name, tkd_member_at(plain, i));
    }
    for (size_t i = 0; i < settings->count; i++) {
        tkd_span name = tkd_text_of(tkd_get(&settings->items[i], "name"));
        if (tkd_is_among(name, modifiers)) add(name, tkd_get(&settings->items[i], "value"));
    }
    if (!tkd_put(&json, "}")) refuse("out of memory");
    defaults_load(&report);
}

void extras_log(void) {
    if (added_names.length)
        log_once(GGML_LOG_LEVEL_INFO, "every request also has: %s", added_names.bytes);
    defaults_log();
    const tkd_value *warnings = tkd_get(&report, "warnings");
    for (size_t i = 0; i < warnings->count; i++) {
        tkd_span warning = tkd_text_of(&warnings->items[i]);
        tkd_span rest = warning, subject;
        if (tkd_next_word(&rest, " ", &subject) && tkd_is_among(subject, modifiers)) continue;
        log_once(GGML_LOG_LEVEL_WARN, "%.*s", (int)warning.length, warning.bytes);
    }
}

tokdraw_params *extras_params(tokdraw_error *error) {
    tokdraw_params *params = tokdraw_params_new(NULL, error);
    if (params &&
        /* llama.cpp's penalties count the prompt. */
        tokdraw_params_set_text(params, "frequency_scope", "all", error) == TOKDRAW_OK &&
        tokdraw_params_begin_source(params, "the environment", error) == TOKDRAW_OK &&
        tokdraw_params_set_json(params, NULL, json.bytes, json.length, error) == TOKDRAW_OK &&
        tokdraw_params_begin_source(params, "the request", error) == TOKDRAW_OK)
        return params;
    tokdraw_params_free(params);
    return NULL;
}

static void add_extra_stages(tkd_buffer *out, const tkd_value *order, size_t *next, size_t end) {
    for (; *next < end; ++*next)
        if (!is_llamas_own(tkd_text_of(&order->items[*next])))
            tkd_json_value(out, NULL, &order->items[*next]);
}

tokdraw_status extras_set_order(tokdraw_params *params, const char *const *stages, size_t count,
                                tokdraw_error *error) {
    const tkd_value *order = tkd_get(tkd_get(&report, "params"), "order");
    bool has_order = order->kind == TKD_LIST;
    if (!has_order) order = tkd_get(&report, "order");
    tkd_buffer merged = {0};
    tkd_put(&merged, "[");
    size_t next = 0;
    bool has_top_p = false;
    for (size_t i = 0; i < count; i++) {
        size_t place = index_in(order, tkd_span_of(stages[i]));
        if (has_order && place < order->count) add_extra_stages(&merged, order, &next, place);
        tkd_json_name(&merged, NULL, stages[i]);
        has_top_p |= !strcmp(stages[i], "top_p");
    }
    if (!has_top_p) tkd_json_name(&merged, NULL, "top_p"); /* top_p_decay turns it on */
    add_extra_stages(&merged, order, &next, order->count);
    tokdraw_status status = TOKDRAW_NO_MEMORY;
    if (tkd_put(&merged, "]"))
        status = tokdraw_params_set_json(params, "order", merged.bytes, merged.length, error);
    tkd_buffer_free(&merged);
    return status;
}
