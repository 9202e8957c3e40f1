#include "batch/batch.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/sized.h"
#include "rules/dtype.h"
#include "sequence/step.h"

#define FIRST_BATCH_SIZE (offsetof(tokdraw_batch, results) + sizeof(void *))
#define FIRST_REQUEST_SIZE TKD_END_OF(tokdraw_request, trace_data)
#define FIRST_RESULT_SIZE TKD_END_OF(tokdraw_result, adaptive)

static tokdraw_status check_layout(tokdraw_batch *batch, tokdraw_error *error) {
    if (!batch->requests) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the batch has no requests");
    if (!batch->logits) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the batch has no logits");
    if ((unsigned)batch->dtype > TOKDRAW_BF16) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "dtype is %d, but must be TOKDRAW_F32, TOKDRAW_F16 or TOKDRAW_BF16",
                        (int)batch->dtype);
    }
    size_t packed;
    if (__builtin_mul_overflow(batch->columns, tkd_dtype_size(batch->dtype), &packed)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "%zu columns cannot exist", batch->columns);
    }
    if (batch->row_stride == 0) batch->row_stride = packed;
    if (batch->row_stride < packed) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "row_stride is %zu, but it counts bytes and a row has %zu",
                        batch->row_stride, packed);
    }
    return TOKDRAW_OK;
}

tokdraw_status tkd_batch_read(tokdraw_batch *batch, const tokdraw_batch *given,
                              tokdraw_error *error) {
    if (!given) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the batch is NULL");
    if (given->size < FIRST_BATCH_SIZE || given->request_stride < FIRST_REQUEST_SIZE ||
        given->result_stride < FIRST_RESULT_SIZE) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the batch's size or strides are too small: start from TOKDRAW_BATCH_INIT");
    }
    tkd_read_sized(batch, sizeof *batch, given, given->size);
    if (batch->count > TKD_MAX_BATCH) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "the batch has %zu requests, past the limit of %d",
                        batch->count, TKD_MAX_BATCH);
    }
    if (batch->count == 0) return TOKDRAW_OK;
    if (!batch->results) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the batch has no results");

    tokdraw_status status = check_layout(batch, error);
    if (status) tkd_batch_fail_all(batch, status);
    return status;
}

tokdraw_request tkd_batch_request(const tokdraw_batch *batch, size_t index) {
    tokdraw_request request;
    tkd_read_sized(&request, sizeof request,
                   (const char *)batch->requests + index * batch->request_stride,
                   batch->request_stride);
    return request;
}

tokdraw_status tkd_batch_check_request(const tokdraw_batch *batch, const tokdraw_request *request,
                                       size_t index, tokdraw_error *error) {
    if (!request->sequence) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "request %zu has no sequence", index);
    }
    if (request->row >= batch->rows) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "request %zu wants row %zu, but rows is %zu",
                        index, request->row, batch->rows);
    }
    size_t vocab_size = (size_t)tkd_sequence_plan(request->sequence)->vocab_size;
    if (batch->columns < vocab_size) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "row %zu has %zu logits, but the vocabulary has %zu tokens", request->row,
                        batch->columns, vocab_size);
    }
    if ((request->mask_words && !request->mask) || (request->query_count && !request->queries) ||
        (request->edit_count && !request->edits) || (request->kept_capacity && !request->kept)) {
        return TKD_FAIL(
            error, TOKDRAW_BAD_INPUT,
            "request %zu has a count for a mask, queries, edits or kept set that is NULL", index);
    }
    const char *awaited = tkd_awaited_call(request->sequence, !request->no_draw);
    if (awaited) return TKD_FAIL(error, TOKDRAW_CALLER_MUST_ACT, "%s", awaited);
    for (size_t i = 0; i < request->edit_count; i++) {
        tokdraw_edit edit = request->edits[i];
        if ((size_t)edit.token < vocab_size && edit.bias < INFINITY) continue;
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "edit %zu of request %zu %s", i, index,
                        edit.bias < INFINITY ? "is for a token outside the vocabulary"
                                             : "has a bias of NaN or +inf");
    }
    for (size_t i = 0; i < request->query_count; i++) {
        if ((size_t)request->queries[i].token < vocab_size) continue;
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "request %zu queries a token outside the vocabulary", index);
    }
    return TOKDRAW_OK;
}

const void *tkd_batch_row(const tokdraw_batch *batch, const tokdraw_request *request) {
    return (const char *)batch->logits + request->row * batch->row_stride;
}

tokdraw_result tkd_blank_result(tokdraw_status status) {
    return (tokdraw_result){.size = sizeof(tokdraw_result),
                            .status = status,
                            .token = -1,
                            .logprob = NAN,
                            .entropy = NAN};
}

void tkd_batch_write(const tokdraw_batch *batch, size_t index, const tokdraw_result *result) {
    /* A newer caller tells from `size` which of its fields were written. */
    size_t size = batch->result_stride < sizeof *result ? batch->result_stride : sizeof *result;
    tkd_write_sized((char *)batch->results + index * batch->result_stride, size, result, size);
}

void tkd_batch_fail_all(const tokdraw_batch *batch, tokdraw_status status) {
    tokdraw_result failed = tkd_blank_result(status);
    for (size_t i = 0; i < batch->count; i++) tkd_batch_write(batch, i, &failed);
}

tokdraw_status tkd_batch_status(const tokdraw_batch *batch, size_t index) {
    tokdraw_status status;
    const char *result = (const char *)batch->results + index * batch->result_stride;
    memcpy(&status, result + offsetof(tokdraw_result, status), sizeof status);
    return status;
}

tokdraw_status tkd_batch_explain(const tokdraw_batch *batch, const tokdraw_request *request,
                                 size_t index, tokdraw_status status, tokdraw_error *error) {
    if (tkd_batch_check_request(batch, request, index, error)) return status;
    return tkd_batch_explain_status(request->row, index, status, error);
}

tokdraw_status tkd_batch_explain_status(size_t row, size_t index, tokdraw_status status,
                                        tokdraw_error *error) {
    switch (status) {
    case TOKDRAW_NAN_LOGITS:
        return TKD_FAIL(error, status,
                        "row %zu holds a NaN; set nan to \"ban\" to treat such tokens as banned",
                        row);
    case TOKDRAW_NO_TOKEN_ALLOWED:
        return TKD_FAIL(error, status,
                        "every token of row %zu is -inf, masked or banned by a parameter", row);
    case TOKDRAW_FINISHED:
        return TKD_FAIL(error, status, "the sequence of request %zu has finished", index);
    case TOKDRAW_BAD_INPUT:
        return TKD_FAIL(error, status, "row %zu changed while it was being sampled", row);
    case TOKDRAW_NO_MEMORY: return TKD_FAIL_MEMORY(error);
    default: return TKD_FAIL(error, status, "request %zu failed", index);
    }
}
