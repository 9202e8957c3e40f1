/* Speculative decoding, built on accept and rollback. */
#include "base/error.h"
#include "base/float_mode.h"
#include "base/sized.h"
#include "batch/batch.h"
#include "cpu/context.h"
#include "cpu/draw.h"

#include <inttypes.h>

static tokdraw_sequence_info info_of(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return info;
}

static tokdraw_status check_draft(const tkd_kernels *kernels, tkd_draft draft, size_t index,
                                  size_t vocab_size, tokdraw_error *error) {
    if (draft.token < 0 || (size_t)draft.token >= vocab_size) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "draft %zu is token %" PRId32 ", but the vocabulary has %zu tokens", index,
                        draft.token, vocab_size);
    }
    if (!draft.probs) return TOKDRAW_OK;
    if (!(draft.probs[draft.token] > 0)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "draft %zu is token %" PRId32 ", to which the drafter gave no probability",
                        index, draft.token);
    }
    if (kernels->count(draft.probs, vocab_size, (tkd_window){0, 1.001f}) != vocab_size) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the probabilities of draft %zu must all lie between 0 and 1", index);
    }
    return TOKDRAW_OK;
}

static tkd_draft draft_at(const tokdraw_drafts *drafts, size_t index, size_t vocab_size) {
    return (tkd_draft){drafts->tokens[index],
                       drafts->probs ? drafts->probs + index * vocab_size : NULL};
}

static tokdraw_status check_drafts(const tkd_kernels *kernels, const tokdraw_sequence *sequence,
                                   const tokdraw_batch *batch, const tokdraw_drafts *drafts,
                                   tokdraw_error *error) {
    if (drafts->count && !drafts->tokens) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the drafts have a count but no tokens");
    }
    if (batch->count == 0 || batch->count - 1 != drafts->count) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "%zu drafts need one request more than that, but the batch has %zu",
                        drafts->count, batch->count);
    }
    uint64_t position = info_of(sequence).position;
    if (drafts->probs && drafts->position != position) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the drafts start at position %" PRIu64 ", but the sequence is at %" PRIu64
                        "; a drafter with a shorter prompt can set position_offset",
                        drafts->position, position);
    }
    size_t vocab_size = (size_t)tkd_sequence_plan(sequence)->vocab_size;
    tokdraw_status status = TOKDRAW_OK;
    for (size_t i = 0; !status && i < drafts->count; i++) {
        status = check_draft(kernels, draft_at(drafts, i, vocab_size), i, vocab_size, error);
    }
    return status;
}

/* Counts in `*accepted` the tokens that it accepts, also when it then fails. */
static tokdraw_status verify(tkd_workspace *workspace, tokdraw_sequence *sequence,
                             const tokdraw_batch *batch, const tokdraw_drafts *drafts,
                             size_t *accepted, tokdraw_error *error) {
    size_t vocab_size = (size_t)tkd_sequence_plan(sequence)->vocab_size;
    for (size_t i = 0; i < batch->count; i++) {
        tokdraw_request request = tkd_batch_request(batch, i);
        request.sequence = sequence;
        tokdraw_status status = tkd_batch_check_request(batch, &request, i, error);
        if (status) return status;
        if (request.no_draw)
            return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                            "request %zu has no_draw, but verifying draws", i);

        tkd_draft draft =
            i < drafts->count ? draft_at(drafts, i, vocab_size) : (tkd_draft){-1, NULL};
        tokdraw_result result =
            tkd_draw_request(workspace, batch, &request, draft.probs ? &draft : NULL);
        if (result.status) return tkd_batch_explain(batch, &request, i, result.status, error);
        status = tokdraw_accept(sequence, result.token, &result, error);
        if (status) return status;
        tkd_batch_write(batch, (*accepted)++, &result);
        tokdraw_sequence_info info = info_of(sequence);
        if (result.token != draft.token || info.finish_reason || info.must_backtrack) break;
    }
    return TOKDRAW_OK;
}

static tokdraw_status check_and_verify(tokdraw_context *context, tokdraw_sequence *sequence,
                                       const tokdraw_batch *batch, const tokdraw_drafts *given,
                                       size_t *accepted, tokdraw_error *error) {
    if (!context || !sequence || !given || !accepted) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the context, sequence, drafts and accepted count must not be NULL");
    }
    if (given->size < TKD_END_OF(tokdraw_drafts, position)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the drafts' size is too small: start from TOKDRAW_DRAFTS_INIT");
    }
    tokdraw_drafts drafts;
    tkd_read_sized(&drafts, sizeof drafts, given, given->size);
    tkd_workspace *workspace = &context->workspaces[0];
    tokdraw_status status = check_drafts(workspace->row.kernels, sequence, batch, &drafts, error);
    if (!status) status = verify(workspace, sequence, batch, &drafts, accepted, error);
    if (status && *accepted) {
        (void)tokdraw_rollback(sequence, *accepted, NULL);
        *accepted = 0;
    }
    return status;
}

tokdraw_status tokdraw_verify(tokdraw_context *context, tokdraw_sequence *sequence,
                              const tokdraw_batch *batch, const tokdraw_drafts *drafts,
                              size_t *accepted, tokdraw_error *error) {
    if (accepted) *accepted = 0;
    tokdraw_batch own;
    tokdraw_status status = tkd_batch_read(&own, batch, error);
    if (status) return status;

    tkd_float_mode host = tkd_float_mode_enter();
    status = check_and_verify(context, sequence, &own, drafts, accepted, error);
    tkd_float_mode_leave(host);
    if (status) tkd_batch_fail_all(&own, status);
    return status;
}
