/* Short ways to the public API. They fail the test on any error. */
#ifndef TESTS_SUPPORT_SAMPLING_H
#define TESTS_SUPPORT_SAMPLING_H

#include "tokdraw.h"

enum { MOST_TIERS = 5 };

/* The instruction sets that this CPU has, scalar first. Returns how many. */
size_t available_tiers(const char *names[MOST_TIERS]);

tokdraw_context *context_on(const char *isa, uint32_t threads, bool shortcuts);

/* Over a vocabulary with no texts or end tokens. */
tokdraw_sequence *sequence_with(const char *json, size_t vocab_size, const int32_t *prompt,
                                size_t prompt_count);

tokdraw_sequence_info sequence_state(const tokdraw_sequence *sequence);

/* A batch over packed rows. */
tokdraw_batch batch_of(const void *logits, tokdraw_dtype dtype, size_t rows, size_t columns,
                       const tokdraw_request *requests, tokdraw_result *results, size_t count);

/* One request on one f32 row. The result holds its status. */
tokdraw_result sample_row(tokdraw_context *context, tokdraw_request request, const float *logits,
                          size_t size);

void *allocate_or_abort(size_t count, size_t size);

#endif
