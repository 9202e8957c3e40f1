#include "engine/job.h"

#include "engine/search.h"
#include "formats/fail.h"
#include "params/settings.h"

#include <math.h>

tokdraw_params *job_new_params(const char *dialect, tokdraw_error *error) {
    tokdraw_params *params = tokdraw_params_new(dialect, error);
    if (params) tokdraw_params_declare(params, JOB_ABILITIES);
    return params;
}

bool job_add_defaults(tokdraw_params *params, unsigned which, tokdraw_error *error) {
    static const char greedy[] =
        "{\"temperature\": 0, \"dynatemp_range\": 0, \"xtc_probability\": 0}";
    bool fresh = !(which & JOB_EXACT);
    if (tokdraw_params_begin_source(params, "the kind of request", error) != TOKDRAW_OK ||
        (which & (JOB_FRESH | JOB_EXACT) &&
         (tokdraw_params_set_integer(params, "fresh_text", fresh, error) ||
          tokdraw_params_set_integer(params, "token_healing", false, error))))
        return false;
    return !(which & JOB_GREEDY) ||
           tokdraw_params_set_json(params, NULL, greedy, sizeof greedy - 1, error) == TOKDRAW_OK;
}

void job_set_suffix(job *work, tkd_span suffix) {
    tkd_span words = tkd_trim(suffix);
    if (words.length) work->options.code.suffix_start = words.bytes[0];
}

#define REFUSE(work, name, ...) ((work)->culprit = tkd_span_of(name), FAIL(__VA_ARGS__))

static bool check_beams(job *work, tokdraw_error *error) {
    const job_options *options = &work->options;
    const char *rival = options->grammar.kind         ? options->grammar.name
                        : work->top_logprobs >= 0     ? "logprobs"
                        : options->regenerate         ? "regenerate"
                        : options->code.brackets      ? "stop_brackets"
                        : options->code.indent        ? "stop_indent"
                        : options->min_confidence > 0 ? "min_confidence"
                                                      : NULL;
    if (rival)
        return REFUSE(work, rival, error, TOKDRAW_BAD_PARAMETER, "%s does not go with num_beams",
                      rival);
    if (work->beam_count > JOB_MOST_CHOICES)
        return REFUSE(work, "num_beams", error, TOKDRAW_LIMIT,
                      "num_beams of %zu is past the limit of %d", work->beam_count,
                      JOB_MOST_CHOICES);
    return options->n <= work->beam_count ||
           REFUSE(work, "n", error, TOKDRAW_BAD_PARAMETER, "n of %zu is above num_beams of %zu",
                  options->n, work->beam_count);
}

static bool check_options(job *work, tokdraw_error *error) {
    const job_options *options = &work->options;
    if (options->n > JOB_MOST_CHOICES / work->prompt_count)
        return REFUSE(work, "n", error, TOKDRAW_LIMIT,
                      "n of %zu for %zu prompts is past the limit of %d choices", options->n,
                      work->prompt_count, JOB_MOST_CHOICES);
    if (work->top_logprobs > JOB_MOST_TOP_LOGPROBS)
        return REFUSE(work, "top_logprobs", error, TOKDRAW_LIMIT,
                      "top_logprobs of %d is past the limit of %d", work->top_logprobs,
                      JOB_MOST_TOP_LOGPROBS);
    if (work->beam_count > 1) return check_beams(work, error);
    if (!options->regenerate) return true;
    if (options->first_retry + options->n - 1 > RETRIES_MOST)
        return REFUSE(work, "regenerate", error, TOKDRAW_LIMIT,
                      "regenerate would reach retry %zu, past the limit of %d",
                      options->first_retry + options->n - 1, RETRIES_MOST);
    if (!tokdraw_sampler_is_greedy(work->sampler))
        return REFUSE(work, "regenerate", error, TOKDRAW_BAD_INPUT,
                      "regenerate is greedy, so leave out the temperature and XTC");
    return true;
}

/* Without a `seed`, each sequence would take its own from the system. The choices share one. */
static bool choose_seed(job *work, tokdraw_error *error) {
    const token_list *tokens = &work->prompts[0].tokens;
    tokdraw_sequence *first =
        tokdraw_sequence_new(work->sampler, tokens->ids, tokens->count, error);
    if (!first) return false;
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(first, &info);
    work->seed = info.seed;
    work->first_choice_index = info.choice_index;
    tokdraw_sequence_free(first);
    return true;
}

static bool make_scorer(job *work, tokdraw_error *error) {
    if (!work->options.score_prompt && work->options.min_confidence == 0) return true;
    int32_t top = work->top_logprobs > 1 ? work->top_logprobs : 1;
    tokdraw_params *params = tokdraw_params_new(NULL, error);
    tokdraw_sampler *sampler = NULL;
    if (params && tokdraw_params_set_integer(params, "top_logprobs", top, error) == TOKDRAW_OK)
        sampler = tokdraw_sampler_new(params, work->model->vocab, error);
    if (sampler) work->scorer = tokdraw_sequence_new(sampler, NULL, 0, error);
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    return work->scorer != NULL;
}

static bool make_choices(job *work, tokdraw_error *error) {
    size_t n = work->options.n;
    work->choices = calloc(work->prompt_count * n, sizeof *work->choices);
    if (work->options.regenerate) work->retries = calloc(work->prompt_count, sizeof *work->retries);
    if (!work->choices || (work->options.regenerate && !work->retries)) return FAIL_MEMORY(error);
    for (size_t p = 0; p < work->prompt_count; p++) {
        retries *series = work->retries ? &work->retries[p] : NULL;
        if (series) series->vocab_size = work->model->vocab_size;
        for (size_t i = 0; i < n; i++)
            work->choices[work->choice_count++] = (choice){
                .text = "", .job = work, .prompt = &work->prompts[p], .rank = i, .retries = series};
    }
    return true;
}

bool job_blame_params(job *work) {
    tkd_settings settings;
    if (!tkd_settings_compile(&settings, work->params, work->model->vocab, NULL))
        tkd_settings_release(&settings);
    work->culprit = settings.culprit;
    return false;
}

/* The engine can end a choice at the end of the context, but only max_tokens ends a beam. */
static bool fit_beams(job *work, const tkd_settings *settings, tokdraw_error *error) {
    int64_t context = (int64_t)work->model->context;
    int64_t room = context;
    for (size_t i = 0; i < work->prompt_count; i++)
        if (context - (int64_t)work->prompts[i].tokens.count < room)
            room = context - (int64_t)work->prompts[i].tokens.count;
    if (settings->max_tokens >= 0 ? settings->max_tokens <= room
                                  : settings->max_length >= 0 && settings->max_length <= context)
        return true;
    return tokdraw_params_begin_source(work->params, "the context", error) == TOKDRAW_OK &&
           tokdraw_params_set_integer(work->params, "max_tokens", room, error) == TOKDRAW_OK;
}

static bool heed_settings(job *work, tokdraw_error *error) {
    tkd_settings settings;
    if (tkd_settings_compile(&settings, work->params, work->model->vocab, error)) {
        work->culprit = settings.culprit;
        return false;
    }
    const grammar_spec *spec = &work->options.grammar;
    work->beam_count = (size_t)settings.num_beams;
    work->may_take_back = tkd_is_on(&settings, TKD_BANNED_STRINGS);
    bool ok = work->beam_count == 1 || fit_beams(work, &settings, error);
    /* The grammar would be held against the healed bytes, which are the prompt's. */
    if (ok && settings.token_healing && spec->kind)
        ok = REFUSE(work, "token_healing", error, TOKDRAW_BAD_PARAMETER,
                    "token_healing does not go with %s", spec->name);
    tkd_settings_release(&settings);
    return ok;
}

bool job_prepare(job *work, tokdraw_error *error) {
    job_options *options = &work->options;
    if (!heed_settings(work, error)) return false;
    work->sampler = tokdraw_sampler_new(work->params, work->model->vocab, error);
    if (!work->sampler) return job_blame_params(work);
    work->top_logprobs = tokdraw_sampler_top_logprobs(work->sampler);
    if (options->n == 0) options->n = 1;
    if (work->top_logprobs < 0) options->score_prompt = false;
    if (options->score_prompt) options->no_cache = true; /* the cache holds no logits */
    if (!check_options(work, error)) return false;
    if (options->grammar.kind && !grammar_translate(&options->grammar, &work->grammar, error)) {
        work->culprit = tkd_span_of(options->grammar.name);
        return false;
    }
    return choose_seed(work, error) && make_scorer(work, error) && make_choices(work, error) &&
           (work->beam_count == 1 || search_start(work, error));
}

static void choice_clear(choice *one) {
    tokdraw_sequence_free(one->sequence);
    grammar_free(one->grammar);
    free(one->scores);
    *one = (choice){.text = "",
                    .job = one->job,
                    .prompt = one->prompt,
                    .rank = one->rank,
                    .retries = one->retries};
}

void job_clear(job *work) {
    for (size_t i = 0; i < work->choice_count; i++) choice_clear(&work->choices[i]);
    for (size_t i = 0; i < work->prompt_count; i++) {
        prompt_free(&work->prompts[i]);
        if (work->retries) retries_free(&work->retries[i]);
    }
    search_free(work->search);
    free(work->choices);
    free(work->retries);
    tkd_buffer_free(&work->grammar);
    tokdraw_sequence_free(work->scorer);
    tokdraw_sampler_free(work->sampler);
    tokdraw_params_free(work->params);
    *work = (job){0};
}

tokdraw_sequence_info choice_info(const choice *one) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(one->sequence, &info);
    return info;
}

static size_t score_width(const choice *one) { return (size_t)one->job->top_logprobs + 1; }

const tokdraw_logprob *choice_score(const choice *one, size_t index) {
    return &one->scores[index * score_width(one)];
}

bool choice_add_score(choice *one, tokdraw_logprob scored, const tokdraw_logprob *best,
                      size_t best_count, tokdraw_error *error) {
    size_t width = score_width(one);
    if (!TKD_RESERVE(one->scores, one->scores_room, (one->scores_kept + 1) * width))
        return FAIL_MEMORY(error);
    tokdraw_logprob *entries = &one->scores[one->scores_kept++ * width];
    entries[0] = scored;
    for (size_t i = 1; i < width; i++)
        entries[i] = i <= best_count ? best[i - 1] : (tokdraw_logprob){-1, 0};
    return true;
}

bool choice_is_ready(const choice *one) {
    if (one->state != CHOICE_WAITING) return one->state == CHOICE_PAUSED;
    if (one->rank == 0) return true;
    if (one->retries) return one[-1].state == CHOICE_FINISHED;
    /* Once the first has a token, the cache holds the prompt for the rest. */
    const choice *first = one - one->rank;
    return one->job->options.no_cache || first->token_count > 0 || first->state == CHOICE_FINISHED;
}

static tokdraw_sequence *new_sequence(const choice *one, tokdraw_error *error) {
    job *work = one->job;
    const token_list *tokens = &one->prompt->tokens;
    if (!one->retries)
        return tokdraw_sequence_new(work->sampler, tokens->ids, tokens->count, error);
    tokdraw_sampler *sampler = retries_next(one->retries, work->params, work->model->vocab, error);
    if (!sampler) return NULL;
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, tokens->ids, tokens->count, error);
    tokdraw_sampler_free(sampler);
    return sequence;
}

bool choice_start(choice *one, tokdraw_error *error) {
    const job *work = one->job;
    choice_clear(one);
    one->sequence = new_sequence(one, error);
    size_t healed = 0;
    if (!one->sequence || tokdraw_sequence_heal(one->sequence, &healed, error) != TOKDRAW_OK)
        return false;
    one->prompt_count = one->prompt->tokens.count - healed;
    tokdraw_sequence_set_seed(one->sequence, work->seed,
                              work->first_choice_index + (uint32_t)one->rank);
    one->code = code_stop_new(work->options.code, tkd_contents(&one->prompt->text));
    one->state = CHOICE_RUNNING;
    if (work->grammar.length) {
        one->grammar = grammar_new(work->grammar_host, tkd_contents(&work->grammar), error);
        if (!one->grammar) return false;
    }
    if (work->options.score_prompt)
        return choice_add_score(one, (tokdraw_logprob){one->prompt->tokens.ids[0], NAN}, NULL, 0,
                                error);
    return choice_wants_token(one) || choice_end(one, error);
}

bool choice_wants_score(const choice *one, size_t position) {
    return one->job->options.score_prompt && position >= one->scores_kept &&
           position < one->prompt_count;
}

bool choice_wants_token(const choice *one) {
    return choice_info(one).finish_reason == TOKDRAW_FINISH_NONE;
}

bool choice_fill_request(choice *one, tokdraw_request *request, tokdraw_error *error) {
    request->sequence = one->sequence;
    if (one->retries) retries_watch(one->retries, request);
    if (!one->grammar || grammar_mask(one->grammar, request, error)) return true;
    one->job->culprit = tkd_span_of(one->job->options.grammar.name);
    return FAIL_IN(error, "%s", one->job->options.grammar.name);
}

static void publish(choice *one, const tokdraw_sequence_info *info, size_t length) {
    one->text = info->text;
    one->text_length = length;
    one->token_count = info->output_count;
    one->score_count = one->scores_kept;
}

/* The tokens of a banned string at which the choice gave up are no more to be shown than its text.
 */
static void drop_scores_past_text(choice *one, const tokdraw_sequence_info *info) {
    size_t first = one->job->options.score_prompt ? one->prompt_count : 0;
    while (one->scores_kept > first &&
           tokdraw_sequence_text_offset(one->sequence, one->scores_kept - 1 - first) >=
               info->text_length)
        one->scores_kept--;
}

static bool end_attempt(choice *one, bool out_of_tokens, tokdraw_error *error) {
    bool in_phrase = choice_info(one).must_backtrack > 0;
    tokdraw_finish(one->sequence);
    tokdraw_sequence_info info = choice_info(one);
    if (in_phrase || (one->job->may_take_back && info.stop_string))
        drop_scores_past_text(one, &info);
    bool cut = code_stop_scan(&one->code, info.text, info.text_length);
    size_t length = cut ? one->code.visible : info.text_length;
    grammar_free(one->grammar);
    one->grammar = NULL;
    if (one->retries) {
        if (!retries_record(one->retries, info.text, length, error)) return false;
        one->state = CHOICE_WAITING;
        if (one->retries->count <= one->job->options.first_retry + one->rank) return true;
    }
    publish(one, &info, length);
    one->finish_reason = "stop";
    if (!cut && (out_of_tokens || info.finish_reason == TOKDRAW_FINISH_LENGTH))
        one->finish_reason = "length";
    if (!cut && info.finish_reason == TOKDRAW_FINISH_REPETITION) one->finish_reason = "repetition";
    one->state = CHOICE_FINISHED;
    return true;
}

bool choice_end(choice *one, tokdraw_error *error) { return end_attempt(one, false, error); }

bool choice_become(choice *one, const tokdraw_sequence *finished, tokdraw_error *error) {
    one->state = CHOICE_FINISHED;
    if (!finished) return true;
    tokdraw_sequence *copy = tokdraw_sequence_clone(finished, one->job->first_choice_index, error);
    if (!copy) return false;
    tokdraw_sequence_free(one->sequence);
    one->sequence = copy;
    one->prompt_count = choice_info(one).prompt_count;
    return choice_end(one, error);
}

/* The code stop has nothing to take back: it reads only the text that is safe to show. */
static bool take_back(choice *one, const tokdraw_sequence_info *info, tokdraw_error *error) {
    size_t count = info->must_backtrack;
    size_t kept = info->output_count - count;
    one->taken_back += count;
    if (one->taken_back > JOB_TAKE_BACK + JOB_TAKE_BACK_A_TOKEN * kept)
        return end_attempt(one, true, error);
    /* The grammar has not had the last token. */
    if (one->grammar && count > 1) grammar_rollback(one->grammar, info->output + kept, count - 1);
    if (one->job->top_logprobs >= 0) one->scores_kept -= count;
    if (tokdraw_backtrack(one->sequence, count, error) != TOKDRAW_OK) return false;
    tokdraw_sequence_info now = choice_info(one);
    if (!one->retries) publish(one, &now, one->code.visible);
    return true;
}

bool choice_accept(choice *one, const tokdraw_result *result, const tokdraw_logprob *best,
                   tokdraw_error *error) {
    const job *work = one->job;
    if (tokdraw_accept(one->sequence, result->token, result, error) != TOKDRAW_OK) return false;
    tokdraw_sequence_info info = choice_info(one);
    bool is_end = info.finish_reason == TOKDRAW_FINISH_STOP &&
                  (info.stop_token >= 0 || model_is_end(work->model, result->token));
    if (work->top_logprobs >= 0 && (!is_end || work->options.score_end) &&
        !choice_add_score(one, (tokdraw_logprob){result->token, result->logprob}, best,
                          result->top_count, error))
        return false;

    if (info.must_backtrack) return take_back(one, &info, error);
    if (info.finish_reason != TOKDRAW_FINISH_NONE ||
        code_stop_scan(&one->code, info.text, info.text_length))
        return end_attempt(one, false, error);
    if (info.prompt_count + info.output_count >= work->model->context)
        return end_attempt(one, true, error);
    if (!one->retries) publish(one, &info, one->code.visible);
    if (one->grammar) grammar_accept(one->grammar, result->token);
    return true;
}
