/* tokdraw inside llama.cpp. Compile tokdraw_llama.c with your program, against your own llama.h.
 * The conventions are those of tokdraw.h. */
#ifndef TOKDRAW_LLAMA_H
#define TOKDRAW_LLAMA_H

#include <llama.h>

#include "tokdraw.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The model's token bytes, end tokens and special tokens, and whether it drops a first space. */
tokdraw_vocab *tokdraw_llama_vocab_new(const struct llama_vocab *vocab, tokdraw_error *error);

/* Samples output `index` of the last llama_decode (-1 is the last) and accepts the token. It reads
 * the row in place, with no candidate array. Returns LLAMA_TOKEN_NULL on failure. */
llama_token tokdraw_llama_next(tokdraw_context *context, tokdraw_sequence *sequence,
                               struct llama_context *llama, int32_t index, tokdraw_error *error);

/* A llama_sampler that draws from the candidates and logits that earlier samplers left. It selects
 * its token and cuts all the others, so later samplers, such as dist, keep that token.
 *
 * It works on a copy of `start`, to which llama_sampler_reset returns, seed included. Each token
 * given to llama_sampler_accept counts as output, so put the prompt in `start`. `vocab` must
 * outlive the sampler. Free it with llama_sampler_free, or hand it to a chain. */
struct llama_sampler *tokdraw_llama_sampler_new(const struct llama_vocab *vocab,
                                                const tokdraw_sequence *start,
                                                tokdraw_error *error);

/* The sampler's sequence, for its text and finish reason. It holds until the sampler is reset or
 * freed. NULL if the sampler is not one of these. */
const tokdraw_sequence *tokdraw_llama_sampler_sequence(const struct llama_sampler *sampler);

/* A llama_sampler cannot fail: llama.cpp aborts unless a token is selected. So after a failure or
 * a finish this one selects an end token if one is a candidate, or else the first candidate. This
 * returns the failure, which lasts until a reset. */
tokdraw_status tokdraw_llama_sampler_status(const struct llama_sampler *sampler,
                                            tokdraw_error *error);

#ifdef __cplusplus
}
#endif
#endif
