/* tokdraw on an NVIDIA GPU: the results of tokdraw_sample, from logits that stay on the device.
 *
 * Parameters, samplers and sequences are those of tokdraw.h, whose rules hold here too. There are
 * two ways to sample:
 *
 *   Slots    A sequence is copied to the device once. tokdraw_cuda_step then draws and accepts its
 *            tokens there, in one launch with no copy and no wait. This is the way for an engine.
 *   Batches  Sequences stay on the host. A step is tokdraw_cuda_enqueue, tokdraw_cuda_collect and
 *            tokdraw_accept. It costs two copies and a wait, and serves every rule.
 *
 * This back end has never run on a real GPU. docs/cuda.md says how it is tested. */
#ifndef TOKDRAW_CUDA_H
#define TOKDRAW_CUDA_H

#include "tokdraw.h"

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st; /* what cudaStream_t and CUstream point to */

/* Memory in one device's primary context. The work that is put on streams through it must run in
 * order, so use one stream, or events. No call changes the thread's current device or context. */
typedef struct tokdraw_cuda tokdraw_cuda;

/* `device` is a CUDA device number, or -1 for the current one. This samples a few rows there and on
 * the CPU, and waits for them. TOKDRAW_UNAVAILABLE means no driver, no such device, or that the two
 * disagreed. */
TOKDRAW_API tokdraw_cuda *tokdraw_cuda_new(int device, tokdraw_error *error);

/* Waits for its work in flight, and drops the results. Graphs that hold its steps become invalid.
 */
TOKDRAW_API void tokdraw_cuda_free(tokdraw_cuda *cuda);

/* ---- Slots ---------------------------------------------------------------------------------- */

typedef struct tokdraw_cuda_capacity {
    size_t size;
    const tokdraw_vocab *vocab; /* of the sequences to come; the context keeps it alive */
    size_t slots;
    size_t rows;    /* the most in one step, drafts included; 0 means `slots` */
    size_t history; /* the most tokens, prompt and output, of a sequence whose rules read them */
    /* Each slot's room for lists such as logit_bias and bad_words_ids, at 32 bytes an entry and 4 a
     * token before its last. 0 means 64 KiB.  */
    size_t list_bytes;
} tokdraw_cuda_capacity;
/* clang-format off */
#define TOKDRAW_CUDA_CAPACITY_INIT {sizeof(tokdraw_cuda_capacity), NULL, 0, 0, 0, 0}
/* clang-format on */

/* Takes all the memory that slots will need, and waits. They start empty. Call it once. */
TOKDRAW_API tokdraw_status tokdraw_cuda_reserve(tokdraw_cuda *cuda,
                                                const tokdraw_cuda_capacity *capacity,
                                                tokdraw_error *error);

/* Copies a sequence, at any point of its generation, into a slot in place of what was there. NULL
 * empties the slot. The copy is put on `stream`, which must not be capturing. This does not wait,
 * unless the stream has yet to reach the last sequence that was admitted to this same slot.
 *
 * TOKDRAW_BAD_PARAMETER names a rule that cannot run in a slot, such as `choices`; use a batch for
 * that sequence. TOKDRAW_LIMIT means that it does not fit. */
TOKDRAW_API tokdraw_status tokdraw_cuda_admit(tokdraw_cuda *cuda, size_t slot,
                                              const tokdraw_sequence *sequence,
                                              struct CUstream_st *stream, tokdraw_error *error);

/* One step. Every pointer is to memory that the device can reach, which includes pinned host
 * memory, and has one entry for each row. Only `logits`, `slots` and one kind of tokens are
 * required. */
typedef struct tokdraw_cuda_rows {
    size_t size;
    size_t count;
    const void *logits; /* as in a tokdraw_batch */
    tokdraw_dtype dtype;
    size_t columns;
    size_t row_stride;

    /* Nothing is read or written for a row whose slot is negative, past the last, or empty. A slot
     * may have several adjacent rows, to verify drafts. */
    const int32_t *slots;
    /* The token that the model was fed for the row. It is read only for a slot's later rows, where
     * it is the draft. Such a row counts only if the row before it drew that very token. */
    const int32_t *drafts;
    /* That token's index in its sequence, from 0 at the prompt's start. It is read only for a
     * slot's first row, and the slot sits the step out unless it is the index of its last token, as
     * in the early chunks of a prompt. With NULL every slot is due. */
    const int64_t *positions;
    const uint32_t *masks; /* `mask_words` for each row, as in a tokdraw_request */
    size_t mask_words;

    /* The token that was drawn and accepted, or -1. */
    int32_t *tokens;
    int64_t *tokens64;
    /* A tokdraw_status. Besides a draw's own, it may be:
     *   TOKDRAW_STALE_RESULT  the row was not due, or follows a row that did not draw its draft
     *   TOKDRAW_FINISHED      the slot has had an end token or a stop id, or reached max_tokens
     *   TOKDRAW_LIMIT         its history is full
     *   TOKDRAW_BAD_INPUT     its rows are not adjacent, or are several with no `drafts` */
    int32_t *statuses;
    /* These mean something only where there is a token. */
    float *logprobs; /* the token's, if the sampler has `top_logprobs` on; else NaN */
    /* `top_count` for each row, best first. Those past what the sampler asks for, or past the
     * survivors, are {-1, -inf}. */
    tokdraw_logprob *top_logprobs;
    size_t top_count;
    double *adaptive; /* two for each row: the state after its token */
} tokdraw_cuda_rows;
/* clang-format off */
#define TOKDRAW_CUDA_ROWS_INIT \
    {sizeof(tokdraw_cuda_rows), 0, NULL, TOKDRAW_F32, 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, \
     NULL, NULL, NULL, 0, NULL}
/* clang-format on */

/* Puts one launch on `stream`, which may be capturing a graph. It draws what tokdraw_sample would,
 * or with drafts tokdraw_verify, and advances the slots. A row that fails adds nothing to its slot.
 *
 * Text and stop strings stay on the host, which catches up when it likes: pass each token to
 * tokdraw_accept with no result and, under mirostat or adaptive-p, then pass `adaptive` to
 * tokdraw_sequence_set_adaptive. Drop what was drawn past a stop string. To go back, or to change a
 * token or the sampler, do so on the host and admit the sequence again. */
TOKDRAW_API tokdraw_status tokdraw_cuda_step(tokdraw_cuda *cuda, const tokdraw_cuda_rows *rows,
                                             struct CUstream_st *stream, tokdraw_error *error);

/* ---- Batches -------------------------------------------------------------------------------- */

/* Puts a batch on `stream` and returns without waiting. Later work on that stream finds each
 * request's token, or -1 if it failed, in `tokens`, which may be NULL. The context grows to the
 * largest batch that it has seen, and then this does not allocate.
 *
 *   Device memory  `tokens`, the batch's logits, and a request's mask, probs and logprobs. They
 *                  are in use until the stream has passed the batch.
 *   Host memory    The batch's results, and a request's top_logprobs and queries, must last until
 *                  tokdraw_cuda_collect writes them. All else, sequences too, is read at once.
 *
 * A row that fails is reported by tokdraw_cuda_collect; one with a `trace` does. If this call
 * fails, there is nothing new to collect. It is refused while the last batch is still to be
 * collected, and on a stream that is capturing a graph. */
TOKDRAW_API tokdraw_status tokdraw_cuda_enqueue(tokdraw_cuda *cuda, const tokdraw_batch *batch,
                                                int32_t *tokens, struct CUstream_st *stream,
                                                tokdraw_error *error);

/* True if tokdraw_cuda_collect would not wait. */
TOKDRAW_API bool tokdraw_cuda_ready(const tokdraw_cuda *cuda);

/* Waits for the batch, not for later work on its stream, and writes its results. It returns what
 * tokdraw_sample would, or TOKDRAW_UNAVAILABLE if the device failed. */
TOKDRAW_API tokdraw_status tokdraw_cuda_collect(tokdraw_cuda *cuda, tokdraw_error *error);

#ifdef __cplusplus
}
#endif
#endif
