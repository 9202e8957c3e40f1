/* Short ways to set up a sequence and look at it. */
#ifndef TESTS_SUPPORT_GENERATION_H
#define TESTS_SUPPORT_GENERATION_H

#include "reference/text.h"

/* Two arguments: an array of tokens and their count. */
#define TOKENS(...) (const int32_t[]){__VA_ARGS__}, sizeof(int32_t[]){__VA_ARGS__} / sizeof(int32_t)
#define NO_TOKENS NULL, 0

/* From texts separated by "|". One that begins with "<" is special, and "</s>" is an end token.
 * A "^" before them all says that the decoder drops the first space. */
tokdraw_vocab *vocab_of_texts(const char *texts);

/* A vocabulary without texts, whose last token is its end token. */
tokdraw_vocab *vocab_of_size(size_t size);

/* These take over the vocabulary. Single quotes in `json` stand for double ones. The first returns
 * NULL if the settings are refused. */
tokdraw_sampler *sampler_of(tokdraw_vocab *vocab, const char *json, tokdraw_error *error);
tokdraw_sequence *begin_generation(tokdraw_vocab *vocab, const char *json, const int32_t *prompt,
                                   size_t count);

void accept_tokens(tokdraw_sequence *sequence, const int32_t *tokens, size_t count);
size_t heal_prompt(tokdraw_sequence *sequence); /* returns how many tokens that removed */
tokdraw_sequence_info info_of(const tokdraw_sequence *sequence);
reference_history history_of(const tokdraw_sequence *sequence);

/* Through tokdraw_sequence_save. NULL if the bytes are refused. */
tokdraw_sequence *restored_copy(const tokdraw_sequence *sequence, const tokdraw_sampler *sampler,
                                tokdraw_error *error);

tokdraw_result sample_request(tokdraw_context *context, tokdraw_request request,
                              const float *logits, size_t columns);

/* Applies the next step's records, masks and forced tokens as a back end must. Returns its top_p.
 */
double edit_row(const tokdraw_sequence *sequence, const float *input, float *edited);

#endif
