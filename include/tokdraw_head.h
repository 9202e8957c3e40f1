/* tokdraw's head: a model's last hidden state in, its next token out.
 *
 * A head stands for the model's last matrix product. It keeps a small copy of the weights that
 * bounds every logit, and works out only the logits that can matter. The token is exactly the one
 * that tokdraw_sample draws from the row that tokdraw_head_logits writes.
 *
 * The rules at the top of tokdraw.h hold here too. */
#ifndef TOKDRAW_HEAD_H
#define TOKDRAW_HEAD_H

#include "tokdraw.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable. It may be used with any context. */
typedef struct tokdraw_head tokdraw_head;

typedef struct tokdraw_head_spec {
    size_t size;
    /* One row of `width` values for each token, at any alignment. The weights and the bias are
     * borrowed: they must outlive the head, and never change. */
    const void *weights;
    const void *bias;    /* one value for each token, or NULL */
    tokdraw_dtype dtype; /* of both */
    size_t token_count;  /* rows past a vocabulary's size are padding */
    size_t width;        /* of the hidden state; at most 65,536 */
    size_t row_stride;   /* in bytes; 0 for packed rows */
} tokdraw_head_spec;
/* clang-format off */
#define TOKDRAW_HEAD_SPEC_INIT {sizeof(tokdraw_head_spec), NULL, NULL, TOKDRAW_F32, 0, 0, 0}
/* clang-format on */

/* Builds the copy, of at most 6 bits a weight, on the context's threads. */
TOKDRAW_API tokdraw_head *tokdraw_head_new(tokdraw_context *context, const tokdraw_head_spec *spec,
                                           tokdraw_error *error);
TOKDRAW_API void tokdraw_head_free(tokdraw_head *head);

/* tokdraw_sample, for a batch whose `logits` are hidden states, so that `columns` is the head's
 * width. Requests are served in turn, each on all of the context's threads. One that asks for more
 * than its token, or has a stage other than temperature, top-k, top-p and min-p, takes the full
 * product. Unless `worked_out` is NULL it gets the number of logits that the call worked out. */
TOKDRAW_API tokdraw_status tokdraw_head_sample(tokdraw_context *context, const tokdraw_head *head,
                                               const tokdraw_batch *batch, size_t *worked_out,
                                               tokdraw_error *error);

/* The full product, for the calls that need a row: writes `token_count` logits for a state of
 * `width` values. They are the same to the bit on every machine, but for a NaN's payload. */
TOKDRAW_API tokdraw_status tokdraw_head_logits(tokdraw_context *context, const tokdraw_head *head,
                                               const void *state, tokdraw_dtype dtype,
                                               float *logits, tokdraw_error *error);

#ifdef __cplusplus
}
#endif
#endif
