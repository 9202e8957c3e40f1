#include "server/request.h"

#include "server/prompts.h"

enum { COMPLETION_DEFAULT_TOKENS = 16 }; /* OpenAI's */

static bool take_stream(fields *from, request *out) {
    const tkd_value *options = fields_take(from, "stream_options");
    const tkd_value *usage = tkd_get(options, "include_usage");
    if (options->kind != TKD_NULL && options->kind != TKD_OBJECT)
        return fields_refuse(from, "stream_options", "must be an object");
    if (usage->kind != TKD_NULL && !tkd_as_boolean(usage, &out->stream_usage))
        return fields_refuse(from, "stream_options", "needs include_usage to be true or false");
    for (size_t i = 0; options->kind == TKD_OBJECT && i < options->count; i++)
        if (tkd_member_at(options, i) != usage && !fields_is_idle(tkd_member_at(options, i)))
            return fields_refuse(from, "stream_options", "does not support %s",
                                 tkd_show_label(tkd_key_at(options, i)).text);
    return fields_take_boolean(from, "stream", &out->stream);
}

static bool take_grammar(fields *from, job_options *options) {
    if (!value_name(fields_take(from, "grammar"), &from->arena, &options->grammar,
                    &from->fault->error))
        return fields_refuse(from, "grammar", "must be a string with no NUL");
    if (options->grammar && !*options->grammar) options->grammar = NULL;
    const tkd_value *format = fields_take(from, "response_format");
    const tkd_value *type = tkd_get(format, "type");
    if (format->kind == TKD_NULL) return true;
    if (type->kind != TKD_STRING || format->count != 1 ||
        !tkd_is_among(tkd_text_of(type), "text json_object"))
        return fields_refuse(from, "response_format",
                             "must be {\"type\": \"text\"} or {\"type\": \"json_object\"}: a JSON "
                             "schema is not supported, but a GBNF grammar is");
    if (tkd_is_among(tkd_text_of(type), "text")) return true;
    if (options->grammar)
        return fields_refuse(from, "response_format", "json_object does not go with a grammar");
    options->grammar = grammar_json_object;
    return true;
}

static bool take_options(fields *from, job_options *options) {
    size_t best_of = 1;
    size_t retry = SIZE_MAX;
    bool use_cache = true;
    options->n = 1;
    if (!fields_take_count(from, "n", 1, JOB_MOST_CHOICES, &options->n) ||
        !fields_take_count(from, "best_of", 1, JOB_MOST_CHOICES, &best_of) ||
        !fields_take_count(from, "regenerate", 0, RETRIES_MOST, &retry) ||
        !fields_take_boolean(from, "stop_brackets", &options->code.brackets) ||
        !fields_take_boolean(from, "stop_indent", &options->code.indent) ||
        !fields_take_probability(from, "min_confidence", &options->min_confidence) ||
        !fields_take_boolean(from, "cache_prompt", &use_cache) || !take_grammar(from, options))
        return false;
    options->regenerate = retry != SIZE_MAX;
    options->first_retry = options->regenerate ? retry : 0;
    options->no_cache = !use_cache;
    return best_of <= options->n || fields_refuse(from, "best_of", "above n is not supported");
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
    return prompts_take_text(from, suffix, &out->work);
}

static bool check_room(fields *from, const char *name, const job *work) {
    double wanted = 0;
    if (!tkd_as_number(tkd_get(&from->body, name), &wanted)) return true;
    for (size_t i = 0; i < work->prompt_count; i++) {
        size_t count = work->prompts[i].tokens.count;
        if ((double)count + wanted <= (double)work->model->context) continue;
        from->fault->code = "context_length_exceeded";
        return fields_refuse(from, name,
                             "of %.15g after a prompt of %zu tokens is past the context of %zu",
                             wanted, count, work->model->context);
    }
    return true;
}

static bool set_defaults(const server *owner, request *out, bool greedy, tokdraw_error *error) {
    tokdraw_params *params = out->work.params = tokdraw_params_new("openai", error);
    if (!params) return false;
    if (!out->chat && tokdraw_params_set_integer(params, "max_tokens", COMPLETION_DEFAULT_TOKENS,
                                                 error) != TOKDRAW_OK)
        return false;
    bool fresh = out->chat && !out->work.options.grammar;
    return tokdraw_params_begin_source(params, "the server", error) == TOKDRAW_OK &&
           tokdraw_params_set_json(params, NULL, owner->defaults.bytes, owner->defaults.length,
                                   error) == TOKDRAW_OK &&
           job_add_defaults(params, (greedy ? JOB_GREEDY : 0) | (fresh ? JOB_FRESH : 0), error) &&
           tokdraw_params_begin_source(params, "the request", error) == TOKDRAW_OK;
}

static bool take_all(const server *owner, fields *from, request *out) {
    job *work = &out->work;
    tokdraw_error *error = &from->fault->error;
    tkd_span model; /* any name gets the one model, and the reply says which that is */
    bool is_infill = false;
    return fields_take_string(from, "model", &model) && fields_take_unsupported(from) &&
           take_stream(from, out) && take_options(from, &work->options) &&
           take_prompts(owner, from, out, &is_infill) && check_room(from, "max_tokens", work) &&
           check_room(from, "max_completion_tokens", work) &&
           set_defaults(owner, out, is_infill || work->options.regenerate, error) &&
           take_logprobs(from, out->chat, work->params) &&
           fields_take_parameters(from, work->params) &&
           (job_prepare(work, error) || fields_blame(from, work->culprit));
}

bool request_read(const server *owner, tkd_span body, request *out, problem *fault) {
    out->work.model = owner->model;
    fields from = {.fault = fault, .warnings = &out->warnings};
    bool ok = fields_read(&from, body) && take_all(owner, &from, out);
    const char *warning = NULL;
    for (size_t i = 0; ok && (warning = tokdraw_sampler_warning(out->work.sampler, i)); i++)
        tkd_json_name(&out->warnings, NULL, warning);
    tkd_arena_release(&from.arena);
    return ok && (!out->warnings.out_of_memory || FAIL_MEMORY(&fault->error));
}

void request_clear(request *cleared) {
    job_clear(&cleared->work);
    tkd_buffer_free(&cleared->warnings);
}
