/* The head's public calls. */
#include "head/head.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "base/limits.h"
#include "base/sized.h"
#include "batch/batch.h"
#include "cpu/draw.h"

#include <stdlib.h>

enum { MOST_WIDTH = 1 << 16 }; /* so that a sum of codes times factors fits in 31 bits */

static tokdraw_status check_dtype(tokdraw_dtype dtype, tokdraw_error *error) {
    if ((unsigned)dtype <= TOKDRAW_BF16) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                    "dtype is %d, but must be TOKDRAW_F32, TOKDRAW_F16 or TOKDRAW_BF16",
                    (int)dtype);
}

static tokdraw_status read_head_spec(tokdraw_head_spec *spec, const tokdraw_head_spec *given,
                                     tokdraw_error *error) {
    if (given->size < TKD_END_OF(tokdraw_head_spec, row_stride)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the spec's size is too small: start from TOKDRAW_HEAD_SPEC_INIT");
    }
    tkd_read_sized(spec, sizeof *spec, given, given->size);
    if (!spec->weights || !spec->token_count || !spec->width) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "a head needs weights, a token_count and a width");
    }
    if (spec->token_count > TKD_MAX_VOCAB || spec->width > MOST_WIDTH) {
        return TKD_FAIL(error, TOKDRAW_LIMIT,
                        "the head has %zu tokens of width %zu, past the limit of %d of width %d",
                        spec->token_count, spec->width, TKD_MAX_VOCAB, MOST_WIDTH);
    }
    if (check_dtype(spec->dtype, error)) return TOKDRAW_BAD_INPUT;
    size_t packed = spec->width * tkd_dtype_size(spec->dtype);
    if (spec->row_stride == 0) spec->row_stride = packed;
    if (spec->row_stride < packed) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "row_stride is %zu, but it counts bytes and a row has %zu",
                        spec->row_stride, packed);
    }
    if (spec->row_stride > SIZE_MAX / spec->token_count) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "%zu rows of %zu bytes cannot exist",
                        spec->token_count, spec->row_stride);
    }
    return TOKDRAW_OK;
}

tokdraw_head *tokdraw_head_new(tokdraw_context *context, const tokdraw_head_spec *spec,
                               tokdraw_error *error) {
    if (!context || !spec) {
        (void)TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the context or the spec is NULL");
        return NULL;
    }
    tokdraw_head_spec own;
    if (read_head_spec(&own, spec, error)) return NULL;
    tokdraw_head *head = malloc(sizeof *head);
    if (head) {
        head->matrix = (tkd_matrix){own.weights, own.bias, own.dtype, own.width, own.row_stride};
        head->token_count = own.token_count;
        tkd_float_mode host = tkd_float_mode_enter();
        bool made = tkd_weight_copy_make(&head->copy, context, &head->matrix, head->token_count);
        tkd_float_mode_leave(host);
        if (made) return head;
    }
    tokdraw_head_free(head);
    (void)TKD_FAIL_MEMORY(error);
    return NULL;
}

void tokdraw_head_free(tokdraw_head *head) {
    if (head) tkd_weight_copy_release(&head->copy);
    free(head);
}

static tokdraw_result draw_from_state(tokdraw_context *context, const tokdraw_head *head,
                                      const tokdraw_batch *states, const tokdraw_request *request,
                                      size_t *worked_out) {
    tkd_workspace *workspace = &context->workspaces[0];
    size_t size = (size_t)tkd_sequence_plan(request->sequence)->vocab_size;
    tkd_product product;
    if (!tkd_workspace_reserve(workspace, size) ||
        !tkd_product_start(&product, context, head, tkd_batch_row(states, request), states->dtype,
                           size)) {
        return tkd_blank_result(TOKDRAW_NO_MEMORY);
    }
    tkd_cpu_job job = {.workspace = workspace, .dtype = TOKDRAW_F32, .request = request};
    tokdraw_status status = tkd_request_step(request, &workspace->step_scratch, &job.step);
    tokdraw_result result = tkd_blank_result(status);
    if (status != TOKDRAW_NO_MEMORY && !tkd_wants_only_token(&job)) {
        tkd_product_complete(&product);
        tokdraw_batch row = {.logits = product.lower}; /* a stride of 0 makes it every row */
        result = tkd_draw_request(workspace, &row, request, NULL);
    } else if (!status) {
        result = tkd_draw_pruned(&product, job);
    }
    *worked_out += product.known_count;
    return result;
}

static tokdraw_status check_states(const tokdraw_context *context, const tokdraw_head *head,
                                   const tokdraw_batch *states, tokdraw_error *error) {
    if (!context || !head)
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the context or the head is NULL");
    if (states->count && states->columns != head->matrix.width) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the states have %zu columns, but the head's width is %zu", states->columns,
                        head->matrix.width);
    }
    return TOKDRAW_OK;
}

tokdraw_status tokdraw_head_sample(tokdraw_context *context, const tokdraw_head *head,
                                   const tokdraw_batch *batch, size_t *worked_out,
                                   tokdraw_error *error) {
    tokdraw_batch states;
    tokdraw_status status = tkd_batch_read(&states, batch, error);
    if (status) return status;
    status = check_states(context, head, &states, error);
    if (status) {
        tkd_batch_fail_all(&states, status);
        return status;
    }
    tokdraw_batch rows = states; /* as the requests see it */
    rows.columns = head->token_count;
    size_t count = 0;
    tkd_float_mode host = tkd_float_mode_enter();
    for (size_t i = 0; i < states.count; i++) {
        tokdraw_request request = tkd_batch_request(&rows, i);
        tokdraw_status refusal = tkd_batch_check_request(&rows, &request, i, NULL);
        tokdraw_result result = refusal ? tkd_blank_result(refusal)
                                        : draw_from_state(context, head, &states, &request, &count);
        tkd_batch_write(&rows, i, &result);
        if (result.status && !status)
            status = tkd_batch_explain(&rows, &request, i, result.status, error);
    }
    tkd_float_mode_leave(host);
    if (worked_out) *worked_out = count;
    return status;
}

tokdraw_status tokdraw_head_logits(tokdraw_context *context, const tokdraw_head *head,
                                   const void *state, tokdraw_dtype dtype, float *logits,
                                   tokdraw_error *error) {
    if (!context || !head || !state || !logits) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the context, head, state or logits is NULL");
    }
    if (check_dtype(dtype, error)) return TOKDRAW_BAD_INPUT;
    tkd_float_mode host = tkd_float_mode_enter();
    tkd_product product;
    bool started = tkd_product_start(&product, context, head, state, dtype, head->token_count);
    if (started) {
        tkd_product_complete(&product);
        memcpy(logits, product.lower, head->token_count * sizeof *logits);
    }
    tkd_float_mode_leave(host);
    return started ? TOKDRAW_OK : TKD_FAIL_MEMORY(error);
}
