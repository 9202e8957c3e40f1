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

/* A llama_sampler that goes wherever dist does. It draws from the candidates and logits that
 * earlier samplers left. It leaves the tokens that it could have drawn, each with its p. All but
 * the selected one have a logit of -inf, so later samplers, such as dist, keep that token.
 *
 * It works on a copy of `start`, to which llama_sampler_reset returns; with a new seed, if `start`
 * was given none. Tokens given to llama_sampler_accept before a reply's first draw are prompt.
 * A reply lasts until an end token is accepted, and then the next turn begins.
 *
 * `vocab` must outlive the sampler. Free it with llama_sampler_free, or hand it to a chain. */
struct llama_sampler *tokdraw_llama_sampler_new(const struct llama_vocab *vocab,
                                                const tokdraw_sequence *start,
                                                tokdraw_error *error);

/* The next four calls take such a sampler, or a chain that holds one. */

/* Stands for llama_sampler_sample, and gives the same token. If no sampler comes before this one,
 * it reads the row in place: to fill the candidate array is most of a chain's time. */
llama_token tokdraw_llama_sample(struct llama_sampler *sampler, struct llama_context *llama,
                                 int32_t index);

/* The sequence of the latest reply, for its text and finish reason. A finished one holds until the
 * next reply's first draw, a reset or the free. NULL if the sampler is not one of these. */
const tokdraw_sequence *tokdraw_llama_sampler_sequence(const struct llama_sampler *sampler);

/* Stands for llama_sampler_get_seed, which knows only libllama's own samplers. LLAMA_DEFAULT_SEED
 * if the seed has more than 32 bits; the sequence has it whole. */
uint32_t tokdraw_llama_sampler_seed(const struct llama_sampler *sampler);

/* A llama_sampler cannot fail or finish: llama.cpp aborts unless an allowed token is selected. So
 * after a failure or a stop rule this one selects an end token as soon as one is allowed. Until
 * then, as inside a grammar, it goes on drawing. This returns the last failure since a reset. */
tokdraw_status tokdraw_llama_sampler_status(const struct llama_sampler *sampler,
                                            tokdraw_error *error);

/* What the preload library needs besides. These may change in any release. */
#ifdef TOKDRAW_LLAMA_INTERNAL

bool tkd_llama_is_sampler(const struct llama_sampler *sampler);

/* As llama_sampler_apply, but it reads a whole row in place and gives only the token. */
llama_token tkd_llama_select(struct llama_sampler *sampler, tokdraw_context *context,
                             const float *row);

/* Writes what llama_sampler_apply would have left for the last tkd_llama_select, also if a token
 * has been accepted since. `kept` has room for the vocabulary. False if that was no draw. */
bool tkd_llama_list_kept(struct llama_sampler *sampler, tokdraw_context *context, const float *row,
                         llama_token_data_array *kept);

size_t tkd_llama_columns(const struct llama_sampler *sampler);

/* A flag of the caller's, false at first, that clones keep. */
bool *tkd_llama_is_alone(struct llama_sampler *sampler);

/* Each choice index has noise of its own. */
void tkd_llama_set_choice(struct llama_sampler *sampler, uint32_t choice_index);

#endif

#ifdef __cplusplus
}
#endif
#endif
