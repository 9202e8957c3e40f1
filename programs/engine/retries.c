#include "engine/retries.h"

#include "formats/fail.h"

#include <math.h>

enum { MOST_REPEATS = 16 };

/* The model's logits vary a little from one attempt to the next. */
static const double threshold_margin = 0.99;

static bool lower_threshold(retries *series, tokdraw_params *params, tokdraw_error *error) {
    double best = fmax(series->next_best, series->step_best);
    if (best == 0 || series->attempts > series->count + MOST_REPEATS)
        return FAIL_INPUT(error, "regenerate found no more than %zu different completions",
                          series->count);
    series->threshold = best * threshold_margin;
    return tokdraw_params_begin_source(params, "regenerate", error) == TOKDRAW_OK &&
           tokdraw_params_set_number(params, "xtc_probability", 1, error) == TOKDRAW_OK &&
           tokdraw_params_set_number(params, "xtc_threshold", series->threshold, error) ==
               TOKDRAW_OK;
}

tokdraw_sampler *retries_next(retries *series, tokdraw_params *params, const tokdraw_vocab *vocab,
                              tokdraw_error *error) {
    if (series->attempts > 0 && !lower_threshold(series, params, error)) return NULL;
    series->attempts++;
    series->next_best = series->step_best = 0;
    return tokdraw_sampler_new(params, vocab, error);
}

/* Of one step's calls, the last that gets past the first line holds the row that XTC is given. */
static void note_step(const tokdraw_trace_step *step, void *data) {
    if (step->kind == TOKDRAW_TRACE_STAGE) return;
    retries *series = data;
    size_t favourite = 0;
    for (size_t i = 1; i < series->vocab_size; i++)
        if (step->logprobs[i] > step->logprobs[favourite]) favourite = i;
    double ceiling = series->threshold > 0 ? log(series->threshold) : INFINITY;
    double best = -INFINITY;
    for (size_t i = 0; i < series->vocab_size; i++)
        if (i != favourite && step->logprobs[i] < ceiling && step->logprobs[i] > best)
            best = step->logprobs[i];
    series->step_best = exp(best);
}

void retries_watch(retries *series, tokdraw_request *request) {
    series->next_best = fmax(series->next_best, series->step_best);
    request->trace = note_step;
    request->trace_data = series;
}

bool retries_record(retries *series, const char *text, size_t length, tokdraw_error *error) {
    for (size_t i = 0; i < series->count; i++)
        if (series->texts[i].length == length && memcmp(series->texts[i].bytes, text, length) == 0)
            return true;
    return tkd_put_bytes(&series->texts[series->count++], text, length) || FAIL_MEMORY(error);
}

void retries_free(retries *series) {
    for (size_t i = 0; i < series->count; i++) tkd_buffer_free(&series->texts[i]);
}
