#include "server/request.h"

#include "server/prompts.h"

#include <stdio.h>

enum { COMPLETION_DEFAULT_TOKENS = 16 }; /* OpenAI's */

/* For the estimate of a request's memory. tests/engine/test_limits.py holds it to the truth. */
enum {
    BYTES_A_REQUEST = 64 << 10,
    BYTES_A_GRAMMAR = 1 << 20,  /* as translated. A running one has a limit of its own */
    BYTES_A_SETTINGS_BYTE = 32, /* for the tries of stop strings, choices and banned words */
    BYTES_A_TOKEN = 256,        /* of history, and of the states that a rollback needs */
    BYTES_A_BACKTRACK = 48,
    BYTES_A_CANDIDATE = 32, /* for the next beams */
    BYTES_AN_EVENT = 320,
    BYTES_A_SCORE = 160 /* kept, and written as JSON */
};

static bool take_stream(fields *from, request *out) {
    const tkd_value *options = fields_take(from, "stream_options");
    const tkd_value *usage = tkd_get(options, "include_usage");
    if (options->kind != TKD_NULL && options->kind != TKD_OBJECT)
        return fields_refuse(from, "stream_options", "must be an object");
    if (usage->kind != TKD_NULL && !tkd_as_boolean(usage, &out->stream_usage))
        return fields_refuse(from, "stream_options", "needs include_usage to be true or false");
    for (size_t i = 0; options->kind == TKD_OBJECT && i < options->count; i++) {
        tkd_span key = tkd_key_at(options, i);
        if (tkd_member_at(options, i) == usage || fields_is_idle(tkd_member_at(options, i)))
            continue;
        if (!tkd_is_among(key, "include_obfuscation continuous_usage_stats"))
            return fields_refuse(from, "stream_options", "does not support %s",
                                 tkd_show_label(key).text);
        fields_ignore(from, key);
    }
    return fields_take_boolean(from, "stream", &out->stream);
}

static bool take_response_format(fields *from, grammar_spec *spec) {
    const tkd_value *format = fields_take(from, "response_format");
    const tkd_value *type = tkd_get(format, "type");
    tkd_span name = type->kind == TKD_STRING ? tkd_text_of(type) : tkd_span_of("");
    if (format->kind == TKD_NULL || (tkd_spells(name, "text") && format->count == 1)) return true;
    /* llama-server also takes a schema beside "json_object". */
    bool is_object = tkd_spells(name, "json_object");
    const tkd_value *schema =
        tkd_get(is_object ? format : tkd_get(format, "json_schema"), "schema");
    bool has_schema = schema->kind != TKD_NULL;
    *spec = (grammar_spec){has_schema ? GRAMMAR_JSON_SCHEMA : GRAMMAR_JSON_OBJECT,
                           "response_format", *schema};
    return ((is_object || (tkd_spells(name, "json_schema") && has_schema)) &&
            format->count == 1U + has_schema) ||
           fields_refuse(from, spec->name,
                         "must be {\"type\": \"text\"}, {\"type\": \"json_object\"} or "
                         "{\"type\": \"json_schema\", \"json_schema\": {\"schema\": ...}}");
}

static bool take_grammar(fields *from, grammar_spec *spec) {
    static const struct {
        const char *name;
        grammar_kind kind;
    } ways[] = {{"grammar", GRAMMAR_GBNF},
                {"grammar_string", GRAMMAR_GBNF},
                {"guided_grammar", GRAMMAR_GBNF},
                {"regex", GRAMMAR_REGEX},
                {"regex_pattern", GRAMMAR_REGEX},
                {"guided_regex", GRAMMAR_REGEX},
                {"json_schema", GRAMMAR_JSON_SCHEMA},
                {"guided_json", GRAMMAR_JSON_SCHEMA}};
    if (!take_response_format(from, spec)) return false;
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        const tkd_value *given = fields_take(from, ways[i].name);
        bool is_any_json = given->kind == TKD_OBJECT && !strcmp(ways[i].name, "json_schema");
        if (fields_is_idle(given) && !is_any_json) continue;
        /* SillyTavern sends one grammar under two names. */
        if (spec->kind == ways[i].kind && given->kind == TKD_STRING &&
            spec->source.kind == TKD_STRING && given->count == spec->source.count &&
            !memcmp(given->bytes, spec->source.bytes, given->count))
            continue;
        if (spec->name) return fields_refuse(from, spec->name, "does not go with %s", ways[i].name);
        *spec = (grammar_spec){ways[i].kind, ways[i].name, *given};
    }
    return true;
}

/* `beams` is the width that vLLM's use_beam_search asks for, or 0. */
static bool take_options(fields *from, job_options *options, size_t *beams) {
    size_t best_of = 1;
    size_t retry = SIZE_MAX;
    bool use_cache = true;
    bool use_beams = false;
    options->n = 1;
    if (!fields_take_count(from, "n", 1, JOB_MOST_CHOICES, &options->n) ||
        !fields_take_count(from, "best_of", 1, JOB_MOST_CHOICES, &best_of) ||
        !fields_take_count(from, "regenerate", 0, RETRIES_MOST, &retry) ||
        !fields_take_boolean(from, "stop_brackets", &options->code.brackets) ||
        !fields_take_boolean(from, "stop_indent", &options->code.indent) ||
        !fields_take_probability(from, "min_confidence", &options->min_confidence) ||
        !fields_take_boolean(from, "cache_prompt", &use_cache) ||
        !fields_take_boolean(from, "use_beam_search", &use_beams) ||
        !take_grammar(from, &options->grammar))
        return false;
    options->regenerate = retry != SIZE_MAX;
    options->first_retry = options->regenerate ? retry : 0;
    options->no_cache = !use_cache;
    if (use_beams) *beams = best_of > options->n ? best_of : options->n;
    return use_beams || best_of <= options->n ||
           fields_refuse(from, "best_of", "above n needs use_beam_search");
}

/* vLLM's search never samples, whatever the temperature. */
static bool use_beam_search(tokdraw_params *params, size_t beams, tokdraw_error *error) {
    return tokdraw_params_set_integer(params, "num_beams", (int64_t)beams, error) == TOKDRAW_OK &&
           tokdraw_params_set_integer(params, "do_sample", false, error) == TOKDRAW_OK;
}

/* Both endpoints' ways to ask for log-probabilities become tokdraw's `top_logprobs`. */
static bool take_logprobs(fields *from, bool chat, tokdraw_params *params) {
    size_t top = SIZE_MAX;
    if (!fields_take_count(from, "top_logprobs", 0, JOB_MOST_TOP_LOGPROBS, &top)) return false;
    if (chat || tkd_get(&from->body, "logprobs")->kind == TKD_BOOLEAN) {
        bool on = top != SIZE_MAX;
        if (!fields_take_boolean(from, "logprobs", &on)) return false;
        if (!on && top != SIZE_MAX && top > 0)
            return fields_refuse(from, "top_logprobs", "needs logprobs to be true");
        top = !on ? SIZE_MAX : top == SIZE_MAX ? 0 : top;
    } else {
        size_t count = top;
        if (!fields_take_count(from, "logprobs", 0, JOB_MOST_TOP_LOGPROBS, &count)) return false;
        if (top != SIZE_MAX && top != count)
            return fields_refuse(from, "top_logprobs", "disagrees with logprobs");
        top = count;
    }
    return top == SIZE_MAX || tokdraw_params_set_integer(params, "top_logprobs", (int64_t)top,
                                                         &from->fault->error) == TOKDRAW_OK;
}

static bool take_prompts(const server *owner, fields *from, request *out, bool *is_infill) {
    tkd_span suffix = {0};
    if (!fields_take_string(from, "suffix", &suffix) ||
        !fields_take_boolean(from, "echo", &out->echo))
        return false;
    if (out->chat && (suffix.bytes || out->echo))
        return fields_refuse(from, suffix.bytes ? "suffix" : "echo",
                             "works only on /v1/completions");
    if (out->chat) return prompts_take_chat(from, owner->chat_template, &out->work);
    if (suffix.bytes && out->echo) return fields_refuse(from, "echo", "does not go with suffix");
    /* Editors send an empty suffix at the end of a file, whatever the model. */
    if (suffix.length == 0 && !prompt_can_fill_gap(owner->model)) suffix.bytes = NULL;
    job_set_suffix(&out->work, suffix);
    *is_infill = suffix.bytes != NULL;
    out->work.options.score_prompt = out->echo;
    out->work.options.score_end = true; /* lm-eval drops the last score, whatever it is */
    return prompts_take_text(from, suffix, &out->work);
}

static bool set_defaults(const server *owner, request *out, bool greedy, size_t beams,
                         tokdraw_error *error) {
    job *work = &out->work;
    const char *dialect = owner->args ? cli_value(owner->args, "dialect") : NULL;
    tokdraw_params *params = work->params = job_new_params(dialect ? dialect : "openai", error);
    if (!params ||
        (!out->chat && tokdraw_params_set_integer(params, "max_tokens", COMPLETION_DEFAULT_TOKENS,
                                                  error) != TOKDRAW_OK) ||
        tokdraw_params_begin_source(params, "the server", error) != TOKDRAW_OK)
        return false;
    /* The flags are in the requests' dialect if one is named. Else they have been translated. */
    bool ok = dialect ? options_apply(owner->args, &owner->model_preset, 0, params, error)
                      : tokdraw_params_set_json(params, NULL, owner->defaults.bytes,
                                                owner->defaults.length, error) == TOKDRAW_OK;
    bool fresh = out->chat && work->prompts[0].text.length == 0;
    return ok &&
           job_add_defaults(params,
                            (greedy ? JOB_GREEDY : 0) | (fresh ? JOB_FRESH : 0) |
                                (work->options.grammar.kind ? JOB_EXACT : 0),
                            error) &&
           tokdraw_params_begin_source(params, "the request", error) == TOKDRAW_OK &&
           (!beams || use_beam_search(params, beams, error));
}

static bool has_word(const tkd_value *params, const char *name, const char *start) {
    const tkd_value *value = tkd_get(params, name);
    return value->kind == TKD_STRING && tkd_starts_with(tkd_text_of(value), start);
}

bool request_is_marked(const tkd_value *params) {
    return tkd_member(params, "watermark_algorithm") &&
           !has_word(params, "watermark_algorithm", "none");
}

static int64_t whole_or(const tkd_value *params, const char *name, int64_t otherwise) {
    tkd_as_whole(tkd_get(params, name), &otherwise);
    return otherwise;
}

/* A row for each beam, and candidates enough for every way in which it can end. */
static size_t estimate_search(const job *work, const tkd_value *params, size_t beams) {
    enum { MODEL_END_TOKENS = 16 };
    size_t ends = MODEL_END_TOKENS + tkd_get(params, "stop_token_ids")->count +
                  tkd_get(params, "eos_token_id")->count;
    return beams *
           (work->model->vocab_size * sizeof(float) + (beams + 2) * ends * BYTES_A_CANDIDATE);
}

/* `settings` is the length of their report, and `params` is from it. */
static size_t estimate_memory(const request *out, size_t settings, const tkd_value *params) {
    const job *work = &out->work;
    size_t max_tokens = (size_t)whole_or(params, "max_tokens", -1);
    int64_t top = whole_or(params, "top_logprobs", -1);
    size_t beams = (size_t)whole_or(params, "num_beams", 1);
    bool may_take_back = tkd_get(params, "banned_strings")->count > 0;
    size_t longest = 0;
    size_t scores = top < 0 || top > JOB_MOST_TOP_LOGPROBS ? 0 : (size_t)top + 1;
    size_t total = BYTES_A_REQUEST + BYTES_A_SETTINGS_BYTE * settings;
    if (work->options.grammar.kind) total += BYTES_A_GRAMMAR;
    for (size_t i = 0; i < work->prompt_count; i++) {
        size_t read = work->prompts[i].tokens.count;
        size_t room = work->model->context - read;
        size_t written = max_tokens < room ? max_tokens : room;
        total += work->options.n *
                 ((read + written) * BYTES_A_TOKEN + (out->stream ? written * BYTES_AN_EVENT : 0) +
                  (written + (out->echo ? read : 0)) * scores * BYTES_A_SCORE);
        if (may_take_back)
            total += work->options.n * (JOB_TAKE_BACK + JOB_TAKE_BACK_A_TOKEN * written) *
                     BYTES_A_BACKTRACK;
        if (read + written > longest) longest = read + written;
    }
    /* During a step there are the live beams and the finished, and the next of both. */
    if (beams > 1)
        total += estimate_search(work, params, beams) + 4 * beams * longest * BYTES_A_TOKEN;
    return total;
}

/* Before the settings are compiled. Their report has max_tokens, however it was spelled. */
static bool check_settings(const server *owner, fields *from, request *out) {
    job *work = &out->work;
    tokdraw_error *error = &from->fault->error;
    const char *text = tokdraw_params_report(work->params, error);
    tkd_value report;
    if (!text) return job_blame_params(work) || fields_blame(from, work->culprit);
    if (!value_parse(tkd_span_of(text), &from->arena, &report, error)) return false;
    const tkd_value *params = tkd_get(&report, "params");
    int64_t max_tokens = whole_or(params, "max_tokens", -1);
    size_t beams = (size_t)whole_or(params, "num_beams", 1);
    if (beams > work->model->slots)
        return fields_refuse(
            from,
            tkd_get(&from->body, "use_beam_search")->integer ? "use_beam_search" : "num_beams",
            "asks for %zu beams, but the server has --slots %zu", beams, work->model->slots);
    if (owner->is_marked && request_is_marked(params) &&
        whole_or(params, "top_logprobs", -1) >= 0 && has_word(params, "logprobs_mode", "processed"))
        return fields_refuse(from, "logprobs_mode", "would give away this server's watermark");
    size_t room = SIZE_MAX;
    for (size_t i = 0; i < work->prompt_count; i++)
        if (work->model->context - work->prompts[i].tokens.count < room)
            room = work->model->context - work->prompts[i].tokens.count;
    if (max_tokens > (int64_t)room) {
        char warning[128];
        snprintf(warning, sizeof warning, "max_tokens is capped at %zu by the context of %zu", room,
                 work->model->context);
        tkd_json_name(from->warnings, NULL, warning);
    }

    out->memory = estimate_memory(out, strlen(text), params);
    if (out->memory > owner->memory / 2) {
        from->fault->code = "request_too_large";
        return FAIL(error, TOKDRAW_LIMIT,
                    "the request may take %zu MiB, past the limit of %zu: lower n, max_tokens or "
                    "top_logprobs, or send shorter lists",
                    (out->memory >> 20) + 1, owner->memory >> 21);
    }
    if (owner->memory_held + out->memory <= owner->memory) return true;
    *from->fault = (problem){.status = 429, .code = "memory_full"};
    return FAIL(error, TOKDRAW_LIMIT, "the requests in progress leave too little of the %zu MiB",
                owner->memory >> 20);
}

static bool take_all(const server *owner, fields *from, request *out) {
    job *work = &out->work;
    tokdraw_error *error = &from->fault->error;
    tkd_span model; /* any name gets the one model, and the reply says which that is */
    bool is_infill = false;
    size_t beams = 0;
    return fields_take_string(from, "model", &model) && fields_take_unsupported(from) &&
           (!owner->is_marked || fields_spare_watermark(from)) && take_stream(from, out) &&
           take_options(from, &work->options, &beams) &&
           take_prompts(owner, from, out, &is_infill) &&
           set_defaults(owner, out, is_infill || work->options.regenerate, beams, error) &&
           take_logprobs(from, out->chat, work->params) &&
           fields_take_parameters(from, work->params) && check_settings(owner, from, out) &&
           (job_prepare(work, error) || fields_blame(from, work->culprit));
}

/* Whether the server said this of its own settings when it started. */
static bool is_old_news(const server *owner, const char *warning) {
    const char *said = NULL;
    for (size_t i = 0; owner->sampler && (said = tokdraw_sampler_warning(owner->sampler, i)); i++)
        if (strcmp(said, warning) == 0) return true;
    return false;
}

bool request_read(const server *owner, tkd_span body, request *out, problem *fault) {
    out->work.model = owner->model;
    out->work.grammar_host = owner->grammar_host;
    fields from = {.fault = fault, .warnings = &out->warnings};
    bool ok = fields_read(&from, body) && take_all(owner, &from, out);
    const char *warning = NULL;
    for (size_t i = 0; ok && (warning = tokdraw_sampler_warning(out->work.sampler, i)); i++)
        if (!is_old_news(owner, warning)) tkd_json_name(&out->warnings, NULL, warning);
    tkd_arena_release(&from.arena);
    return ok && (!out->warnings.out_of_memory || FAIL_MEMORY(&fault->error));
}

void request_clear(request *cleared) {
    job_clear(&cleared->work);
    tkd_buffer_free(&cleared->warnings);
}
