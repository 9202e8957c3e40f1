/* Puts a batch on a stream: one copy in, one launch, one copy out, and an event. */
#include "base/array.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "batch/batch.h"
#include "cuda/context.h"

#include <stdio.h>

static tokdraw_status check_request_array(const tokdraw_cuda *cuda, const void *address,
                                          const char *field, size_t index, tokdraw_error *error) {
    if (!tkd_device_check(&cuda->device, address, 4, field, NULL)) return TOKDRAW_OK;
    char name[64];
    (void)snprintf(name, sizeof name, "%s of request %zu", field, index);
    return tkd_device_check(&cuda->device, address, 4, name, error);
}

static tokdraw_status check_request(const tokdraw_cuda *cuda, const tokdraw_request *request,
                                    size_t index, tokdraw_error *error) {
    tokdraw_status status = tkd_batch_check_request(&cuda->batch, request, index, error);
    if (status) return status;
    const char *objection = tkd_plan_objection(tkd_sequence_plan(request->sequence));
    if (objection) {
        return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER,
                        "request %zu has %s, which only tokdraw_sample can apply", index,
                        objection);
    }
    if (request->trace) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "request %zu has a trace, which only tokdraw_sample can give", index);
    }
    if (request->mask_words)
        status = check_request_array(cuda, request->mask, "mask", index, error);
    if (!status) status = check_request_array(cuda, request->probs, "probs", index, error);
    if (!status) status = check_request_array(cuda, request->logprobs, "logprobs", index, error);
    return status;
}

static cudaError_t add_job(tokdraw_cuda *cuda, size_t index, const tokdraw_request *request,
                           const tkd_step *step) {
    const tkd_plan *plan = step->plan;
    if (!tkd_chain_ends_reserve(&cuda->chain_ends, plan->vocab_size)) {
        return cudaErrorMemoryAllocation;
    }
    tkd_packer packer = {NULL, cuda->input.used, cuda->chain_ends.places};
    tkd_pack_request(&packer, request, step);
    packer.used = tkd_area_claim(&cuda->input, packer.used - cuda->input.used);
    cudaError_t result = tkd_area_fit(&cuda->input);
    if (result) return result;
    packer.bytes = cuda->input.host;

    tkd_batch_job job = {.job = tkd_pack_request(&packer, request, step),
                         .no_draw = request->no_draw,
                         .mask_words =
                             (uint32_t)tkd_smaller(request->mask_words, tkd_mask_words(plan)),
                         .logits = tkd_batch_row(&cuda->batch, request),
                         .mask = request->mask,
                         .probs = request->probs,
                         .logprobs = request->logprobs};
    bool has_values = job.job.has_edits || plan->draw == TKD_DRAW_ADAPTIVE_P;
    job.scratch = tkd_area_claim(
        &cuda->scratch,
        tkd_scratch_before(has_values ? TKD_PART_END : TKD_PART_EDITED, plan->vocab_size));
    if (request->top_logprobs && plan->top_logprobs > 0) {
        job.top =
            tkd_area_claim(&cuda->output, (size_t)plan->top_logprobs * sizeof(tokdraw_logprob));
    }
    job.answers = tkd_area_claim(&cuda->output, request->query_count * sizeof(float));
    if (request->query_ranks)
        job.ranks = tkd_area_claim(&cuda->output, request->query_count * sizeof(uint32_t));
    if (request->kept)
        job.kept.count = tkd_smaller(request->kept_capacity, (size_t)plan->vocab_size);
    job.kept.at = tkd_area_claim(&cuda->output, job.kept.count * sizeof(tokdraw_logprob));
    *tkd_job_of(cuda, index) = job;
    return cudaSuccess;
}

/* A request that the host refuses still gets a job, so that the device writes its -1. */
static cudaError_t lay_out_request(tokdraw_cuda *cuda, size_t index) {
    tokdraw_request request = tkd_batch_request(&cuda->batch, index);
    tokdraw_error *refusal = cuda->first_refusal.code ? NULL : &cuda->first_refusal;
    tokdraw_status status = check_request(cuda, &request, index, refusal);
    tkd_job_of(cuda, index)->status = status;
    if (status) return cudaSuccess;
    tkd_step step;
    status = tkd_request_step(&request, &cuda->step_scratch, &step);
    if (status == TOKDRAW_FINISHED && request.no_draw) status = TOKDRAW_OK;
    if (status) tkd_batch_explain_status(request.row, index, status, refusal);
    bool only_answers = status == TOKDRAW_FINISHED && request.query_count;
    if (status && !only_answers) {
        tkd_job_of(cuda, index)->status = status;
        return cudaSuccess;
    }
    cuda->tickets[index] =
        (tkd_ticket){request.row,          step.position,   step.stamp,   only_answers,
                     request.top_logprobs, request.queries, request.kept, request.query_ranks};
    request.no_draw |= only_answers;
    tkd_plan plan;
    if (request.no_draw) tkd_spare_draw(&request, &step, &plan);
    return add_job(cuda, index, &request, &step);
}

static cudaError_t lay_out(tokdraw_cuda *cuda, tkd_launch *launch) {
    size_t count = cuda->batch.count;
    if (!TKD_RESERVE(cuda->tickets, cuda->ticket_capacity, count)) return cudaErrorMemoryAllocation;
    cuda->first_refusal.code = TOKDRAW_OK;
    cuda->input.used = cuda->output.used = cuda->scratch.used = 0;
    tkd_area_claim(&cuda->input, count * sizeof(tkd_batch_job));
    tkd_area_claim(&cuda->output, count * sizeof(tkd_outcome));
    tkd_offset arrivals = tkd_area_claim(&cuda->input, count * sizeof(tkd_arrivals));
    cudaError_t result = tkd_area_fit(&cuda->input);
    if (result) return result;
    memset(cuda->input.host, 0, cuda->input.used);

    int32_t vocab_size = 1;
    tkd_float_mode host = tkd_float_mode_enter();
    for (size_t i = 0; i < count && !result; i++) {
        result = lay_out_request(cuda, i);
        int32_t size = tkd_job_of(cuda, i)->job.plan.vocab_size;
        if (size > vocab_size) vocab_size = size;
    }
    tkd_float_mode_leave(host);
    if (!result) result = tkd_area_fit(&cuda->scratch);
    if (!result) result = tkd_area_fit(&cuda->output);
    *launch = (tkd_launch){.rows = {.count = count, .dtype = cuda->batch.dtype},
                           .input = cuda->input.device,
                           .scratch = cuda->scratch.device,
                           .outcomes = (tkd_outcome *)cuda->output.device,
                           .arrivals = (tkd_arrivals *)(cuda->input.device + arrivals),
                           .slices = tkd_slices_for(&cuda->device, count, vocab_size)};
    return result;
}

static cudaError_t submit(tokdraw_cuda *cuda, tkd_launch launch, cudaStream_t stream) {
    const tkd_area *input = &cuda->input, *output = &cuda->output;
    cudaError_t result =
        cudaMemcpyAsync(input->device, input->host, input->used, cudaMemcpyHostToDevice, stream);
    if (!result) result = tkd_launch_kernel(launch, stream);
    if (!result) {
        result = cudaMemcpyAsync(output->host, output->device, output->used, cudaMemcpyDeviceToHost,
                                 stream);
    }
    if (!result) result = cudaEventRecord(cuda->done, stream);
    /* Whatever did get onto the stream must be over before the areas are used again. */
    if (result) (void)cudaStreamSynchronize(stream);
    return result;
}

static tokdraw_status enqueue(tokdraw_cuda *cuda, const tokdraw_batch *batch, int32_t *tokens,
                              cudaStream_t stream, tokdraw_error *error) {
    if (cuda->pending) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the last batch has not been collected; collect it first, or use a "
                        "tokdraw_cuda for each batch in flight");
    }
    cuda->batch = *batch;
    if (batch->count == 0) return TOKDRAW_OK;

    tkd_launch launch = {0};
    tokdraw_status status = tkd_refuse_capture(stream, "replay one step's noise and edits", error);
    if (!status) status = tkd_device_check(&cuda->device, batch->logits, 1, "logits", error);
    if (!status) status = tkd_device_check(&cuda->device, tokens, 4, "tokens", error);
    if (!status) status = tkd_cuda_status(lay_out(cuda, &launch), "make room for the batch", error);
    launch.rows.tokens = tokens;
    return status ? status
                  : tkd_cuda_status(submit(cuda, launch, stream), "launch the batch", error);
}

tokdraw_status tokdraw_cuda_enqueue(tokdraw_cuda *cuda, const tokdraw_batch *batch, int32_t *tokens,
                                    struct CUstream_st *stream, tokdraw_error *error) {
    tokdraw_batch checked;
    tokdraw_status status = tkd_batch_read(&checked, batch, error);
    if (status) return status;
    status = tkd_cuda_enter(cuda, error);
    if (!status) {
        status = enqueue(cuda, &checked, tokens, stream, error);
        tkd_device_leave(&cuda->device);
    }
    if (status) {
        tkd_batch_fail_all(&checked, status);
    } else {
        cuda->pending = true;
    }
    return status;
}
