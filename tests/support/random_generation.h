/* Random generations over a small vocabulary, dense in repeats, stop strings and broken UTF-8. */
#ifndef TESTS_SUPPORT_RANDOM_GENERATION_H
#define TESTS_SUPPORT_RANDOM_GENERATION_H

#include "support/generation.h"
#include "support/random.h"

enum { RANDOM_VOCAB_SIZE = 12, RANDOM_HISTORY = 400 };

/* A sequence with a random vocabulary, prompt and choice of edits and stop rules. `settings` gets
 * their JSON, for a failure's message. */
tokdraw_sequence *begin_random_generation(rng *random, char *settings, size_t capacity);

/* A token that often continues a repeat or a choice, and seldom stops. */
int32_t random_next_token(rng *random, const tokdraw_sequence *sequence);

/* Whether the edits of a random row, the text and the finish are all the reference's. */
bool agrees_with_reference(rng *random, const tokdraw_sequence *sequence, bool abandoned,
                           size_t judged_from);

/* For a vocabulary, or with NULL for a random one. */
tokdraw_sampler *random_sampler(rng *random, const tokdraw_vocab *vocab, char *settings,
                                size_t capacity);

#endif
