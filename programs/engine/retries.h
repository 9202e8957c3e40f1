/* `regenerate`: a series of greedy completions of one prompt, each under stronger XTC than the
 * last.
 *
 * While an attempt runs, this notes the most likely token that XTC's threshold kept out of reach.
 * The next attempt lowers the threshold just enough to take that token, so it must depart from all
 * the earlier ones, and by the least unlikely step. */
#ifndef TOKDRAW_ENGINE_RETRIES_H
#define TOKDRAW_ENGINE_RETRIES_H

#include "text/buffer.h"

enum { RETRIES_MOST = 16 };

/* Starts zeroed, but for `vocab_size`. */
typedef struct retries {
    size_t vocab_size;
    size_t attempts;
    double threshold; /* of the attempt that is running; 0 for the first, which has no XTC */
    double next_best; /* the greatest probability below it, over the steps before the last, */
    double step_best; /* and at the last */
    tkd_buffer texts[RETRIES_MOST + 1]; /* the different completions so far */
    size_t count;
} retries;

/* The next attempt's sampler. It leaves its XTC settings in `params`. NULL on failure, which
 * includes having nothing left to try. */
tokdraw_sampler *retries_next(retries *series, tokdraw_params *params, const tokdraw_vocab *vocab,
                              tokdraw_error *error);

/* Call with the request of each step of an attempt. */
void retries_watch(retries *series, tokdraw_request *request);

/* Counts an attempt's text, unless an earlier one spelled the same with other tokens. */
bool retries_record(retries *series, const char *text, size_t length, tokdraw_error *error);

void retries_free(retries *series);

#endif
