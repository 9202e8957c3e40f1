#include "params/preset.h"

#include "base/limits.h"
#include "params/modelfile.h"
#include "text/json.h"
#include "text/utf8.h"

enum { MOST_WARNINGS = 1000 };

static const char gguf_prefix[] = "general.sampling.";

/* Members that hold settings, when they are objects. */
static const char containers[] = "options parameters body inference_params params extra_body "
                                 "sampling_params generation_config generationConfig preset "
                                 "default_generation_settings operation";

/* Keys that give a front end away. SillyTavern writes the other two's as well. */
static const char sillytavern_keys[] = "temp rep_pen rep_pen_range rep_pen_slope freq_pen "
                                       "presence_pen encoder_rep_pen sampler_order dynatemp genamt";
static const char tabbyapi_keys[] = "penalty_range repetition_range dry_range";
static const char webui_keys[] = "repetition_penalty_range sampler_priority dynamic_temperature";
static const char front_end_keys[] =
    "typical tfs temperature_last min_temp max_temp dynatemp_low "
    "dynatemp_high smoothing_curve mirostat_mode ban_eos_token banned_tokens custom_token_bans";

typedef struct loader {
    tokdraw_params *params;
    tkd_span file_name;
    const char *label;
    tkd_buffer text; /* decoded; the values point into it */
    tkd_arena *scratch;
    tokdraw_error *error;
    bool is_gguf;
    size_t recognised;
    const tkd_value *first_unknown;
} loader;

static const tkd_value *object_at(const tkd_value *object, const char *names) {
    const tkd_value *member = tkd_member(object, names);
    return member && member->kind == TKD_OBJECT ? member : NULL;
}

static bool has_gguf_keys(const tkd_value *object) {
    for (size_t i = 0; i < object->count; i++) {
        if (tkd_starts_with(tkd_key_at(object, i), gguf_prefix)) return true;
    }
    return false;
}

static bool has_overrides(const tkd_value *object) {
    for (size_t i = 0; i < object->count; i++) {
        if (tkd_member(tkd_member_at(object, i), "override")) return true;
    }
    return false;
}

/* The more telling signs come first: SillyTavern writes do_sample too. */
static const tkd_dialect *guess_dialect(const loader *l, const tkd_value *top) {
    const tkd_value *inner = object_at(top, "body preset");
    if (inner) top = inner;
    if (l->is_gguf || object_at(top, "default_generation_settings"))
        return &tkd_dialects[TKD_LLAMA_CPP];
    if (tkd_ends_with(l->file_name, "generation_config.json") ||
        tkd_member(top, "transformers_version")) {
        return &tkd_dialects[TKD_TRANSFORMERS];
    }
    if (object_at(top, "options")) return &tkd_dialects[TKD_OLLAMA];
    if (object_at(top, "parameters")) return &tkd_dialects[TKD_TGI];
    if (tkd_member(top, sillytavern_keys)) return &tkd_dialects[TKD_SILLYTAVERN];
    if (tkd_member(top, tabbyapi_keys) || has_overrides(top)) return &tkd_dialects[TKD_TABBYAPI];
    /* Its presets hold only what was changed, so the suffix may be the only sign. Without these
     * keys the two dialects differ just in ties, and a file keeps its tokens. */
    bool is_yaml = tkd_ends_with(l->file_name, ".yaml") || tkd_ends_with(l->file_name, ".yml");
    const char *differing =
        "typical_p top_n_sigma top_a epsilon_cutoff eta_cutoff dynatemp_low dynatemp_high";
    if (tkd_member(top, webui_keys) || (is_yaml && tkd_member(top, differing)))
        return &tkd_dialects[TKD_WEBUI];
    if (tkd_member(top, front_end_keys) || is_yaml) return &tkd_dialects[TKD_SILLYTAVERN];
    return tkd_member(top, "do_sample") ? &tkd_dialects[TKD_TRANSFORMERS] : NULL;
}

static tokdraw_status find_dialect(const loader *l, const tkd_value *top,
                                   const tkd_dialect **dialect) {
    const tkd_value *named = tkd_member(top, "dialect");
    if (!named || tkd_is_empty(named)) {
        *dialect = guess_dialect(l, top);
        return TOKDRAW_OK;
    }
    if (named->kind != TKD_STRING) {
        return TKD_REFUSE(l->error, "%s: dialect takes a name, not %s", l->label,
                          tkd_show_value(named).text);
    }
    tokdraw_error problem;
    if (!tkd_find_dialect(tkd_trim(tkd_text_of(named)), dialect, &problem)) return TOKDRAW_OK;
    return TKD_REFUSE(l->error, "%s: %s", l->label, problem.message);
}

static tokdraw_status refuse_several(const loader *l) {
    return TKD_REFUSE(l->error, "%s holds several requests; a preset is one, so keep only that",
                      l->label);
}

static tokdraw_status read_json(loader *l, tkd_span text, tkd_value *top,
                                const tkd_dialect **dialect) {
    tkd_span rest;
    TKD_TRY(tkd_parse_json(text, l->label, l->scratch, top, &rest, l->error));
    if (tkd_starts_with(rest, "{")) return refuse_several(l);
    if (rest.length) return tkd_parse_json(text, l->label, l->scratch, top, NULL, l->error);

    if (top->kind == TKD_LIST && top->count && top->items[0].kind == TKD_OBJECT) {
        if (top->count > 1) return refuse_several(l);
        *top = top->items[0];
    }
    if (top->kind != TKD_OBJECT) {
        return TKD_REFUSE(l->error, "%s holds the list %s, not an object of settings", l->label,
                          tkd_show_value(top).text);
    }
    /* A whole report names its dialect, but its params are already plain. */
    const tkd_value *plain = object_at(top, "params");
    if (plain && tkd_member(top, "settings")) {
        *top = *plain;
        *dialect = &tkd_dialects[TKD_OWN_DIALECT];
        return TOKDRAW_OK;
    }
    l->is_gguf = has_gguf_keys(top);
    return find_dialect(l, top, dialect);
}

static tokdraw_status read_file(loader *l, tkd_span text, tkd_value *top,
                                const tkd_dialect **dialect) {
    tkd_warnings *warnings = &l->params->given.warnings;
    if (text.length >= 4 && memcmp(text.bytes, "GGUF", 4) == 0) {
        return TKD_REFUSE(l->error, "%s is a GGUF model; pass its %s* metadata as a JSON object",
                          l->label, gguf_prefix);
    }
    tokdraw_error problem;
    tkd_put_bytes(&l->text, text.bytes, text.length);
    tokdraw_status status = tkd_decode_text(&l->text, &problem);
    if (status == TOKDRAW_NO_MEMORY) return TKD_FAIL_MEMORY(l->error);
    if (status) return TKD_REFUSE(l->error, "%s: %s", l->label, problem.message);
    tkd_unify_line_ends(&l->text);
    text = tkd_without_fence(tkd_contents(&l->text));
    tkd_span start = tkd_json_start(text);
    if (!start.length) return TKD_REFUSE(l->error, "%s is empty", l->label);
    if (tkd_is_one_of(start.bytes[0], "{[")) return read_json(l, text, top, dialect);
    if (!tkd_is_modelfile(text)) {
        if (tkd_may_hold_keys(text)) start.length = 1;
        return TKD_REFUSE(l->error,
                          "%s is neither a JSON object nor a Modelfile, as it starts with %s; YAML "
                          "must be converted to JSON first",
                          l->label, tkd_show_text(start).text);
    }
    *dialect = &tkd_dialects[TKD_OLLAMA];
    return tkd_parse_modelfile(text, l->label, l->scratch, top, warnings, l->error);
}

static void warn_of_unknown(loader *l, const tkd_value *key) {
    tkd_warnings *warnings = &l->params->given.warnings;
    if (!l->first_unknown) l->first_unknown = key;
    if (warnings->count >= warnings->most) {
        warnings->left_out++;
        return;
    }
    bool is_close;
    const char *nearest = tkd_param_name(tkd_nearest_param(tkd_text_of(key), &is_close));
    tkd_warn(warnings, "%s: unknown key %s is skipped%s%s%s", l->label, tkd_show_value(key).text,
             is_close ? "; did you mean " : "", is_close ? nearest : "", is_close ? "?" : "");
}

/* The part of a key that names the setting. NULL for a GGUF file's other metadata. */
static tkd_span bare_name(const loader *l, tkd_span key) {
    if (tkd_starts_with(key, gguf_prefix)) {
        key = tkd_span_after(key, strlen(gguf_prefix));
        return tkd_is_among(key, "sequence") ? tkd_span_of(tkd_param_name(TKD_SAMPLERS)) : key;
    }
    tkd_span last_part = key;
    for (tkd_span rest = key, part; tkd_next_word(&rest, ".", &part);) last_part = part;
    if (tkd_starts_with(key, "llm.prediction.")) {
        if (tkd_ends_with(last_part, "Sampling")) last_part.length -= strlen("Sampling");
        return last_part;
    }
    return l->is_gguf && last_part.length < key.length ? (tkd_span){0} : key;
}

/* Unwraps tabbyAPI's {override, force} and LM Studio's {checked, value}. */
static tkd_value bare_value(const tkd_value *value) {
    const tkd_value *checked = tkd_member(value, "checked");
    const tkd_value *inner = tkd_member(value, checked ? "value" : "override");
    bool is_checked;
    if (checked && tkd_as_boolean(checked, &is_checked) && !is_checked) return (tkd_value){0};
    return inner ? *inner : *value;
}

static tokdraw_status read_setting(loader *l, const tkd_value *key, const tkd_value *value) {
    tkd_span text = bare_name(l, tkd_trim(tkd_text_of(key)));
    if (!text.bytes) return TOKDRAW_OK;
    const tkd_name *name = tkd_find_similar_name(text);
    if (!name) warn_of_unknown(l, key);
    if (!name || name->kind == TKD_NAME_UNRELATED) return TOKDRAW_OK;

    l->recognised++;
    tkd_value bare = bare_value(value);
    return tkd_set_known(l->params, name, &bare, l->scratch, l->error);
}

/* LM Studio's list of {key, value}. */
static tokdraw_status read_fields(loader *l, const tkd_value *fields) {
    for (size_t i = 0; i < fields->count; i++) {
        const tkd_value *key = tkd_member(&fields->items[i], "key");
        const tkd_value *value = tkd_member(&fields->items[i], "value");
        if (!key || key->kind != TKD_STRING) {
            return TKD_REFUSE(l->error, "%s: item %zu of fields has no key", l->label, i + 1);
        }
        if (value) TKD_TRY(read_setting(l, key, value));
    }
    return TOKDRAW_OK;
}

static tokdraw_status read_settings(loader *l, const tkd_value *object) {
    for (size_t i = 0; i < object->count; i++) {
        const tkd_value *value = tkd_member_at(object, i);
        bool is_container = tkd_is_among(tkd_key_at(object, i), containers);
        if (is_container && value->kind == TKD_OBJECT) {
            TKD_TRY(read_settings(l, value));
        } else if (value->kind == TKD_LIST && tkd_is_among(tkd_key_at(object, i), "fields")) {
            TKD_TRY(read_fields(l, value));
        } else if (!is_container || !tkd_is_empty(value)) {
            TKD_TRY(read_setting(l, &object->items[2 * i], value));
        }
    }
    return TOKDRAW_OK;
}

static tokdraw_status refuse_unrecognised(const loader *l) {
    if (!l->first_unknown) return TKD_REFUSE(l->error, "%s holds no sampling settings", l->label);
    return TKD_REFUSE(
        l->error,
        "%s holds no sampling settings that tokdraw recognises; the first unknown key "
        "is %s",
        l->label, tkd_show_value(l->first_unknown).text);
}

static void adopt_dialect(const loader *l, const tkd_dialect *implied) {
    tkd_given *given = &l->params->given;
    if (!given->dialect) given->dialect = implied;
    if (!implied || implied == given->dialect) return;
    tkd_warn(&given->warnings,
             "%s: its values are read in the %s dialect, but the defaults stay those of %s",
             l->label, implied->name, given->dialect->name);
}

static tokdraw_status load(loader *l, tkd_span text) {
    tkd_value top;
    const tkd_dialect *implied = NULL;
    TKD_TRY(read_file(l, text, &top, &implied));
    if (l->params->dialect_is_named) implied = NULL;
    adopt_dialect(l, implied);

    tkd_source source = {.label = l->file_name.bytes, .is_preset = true, .dialect = implied};
    TKD_TRY(tkd_begin_source(l->params, source, l->error));
    TKD_TRY(read_settings(l, &top));
    /* A generation_config.json with no settings still says something: take the best token. */
    if (!l->recognised && !tkd_member(&top, "transformers_version")) return refuse_unrecognised(l);
    return tkd_begin_source(l->params, (tkd_source){.label = TKD_DIRECT_LABEL}, l->error);
}

tokdraw_status tkd_load_preset(tokdraw_params *params, const char *file_name, tkd_span text,
                               tkd_arena *scratch, tokdraw_error *error) {
    tkd_span name = tkd_span_of(file_name && *file_name ? file_name : "preset");
    tkd_shown label = tkd_show_label(name);
    if (text.length > TKD_MAX_PRESET_BYTES) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "%s is larger than a preset's limit of %d MiB",
                        label.text, TKD_MAX_PRESET_BYTES >> 20);
    }
    loader l = {.params = params,
                .file_name = name,
                .label = label.text,
                .scratch = scratch,
                .error = error};
    tkd_warnings *warnings = &params->given.warnings;
    warnings->most = warnings->count + MOST_WARNINGS;
    warnings->left_out = 0;
    tokdraw_status status = load(&l, text);
    tkd_buffer_free(&l.text);
    if (status) return status;
    warnings->most = SIZE_MAX;
    if (warnings->left_out) {
        tkd_warn(warnings, "%s: %zu more warnings are left out", l.label, warnings->left_out);
    }
    return TOKDRAW_OK;
}
