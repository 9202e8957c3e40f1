/* Puts a batch on a stream: one copy in, one launch, one copy out, and an event. */
#include "base/array.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "batch/batch.h"
#include "cuda/context.h"
#include "cuda/device.h"

static bool is_out_of_reach(const tokdraw_cuda *cuda, const void *address) {
    return address && !tkd_device_can_reach(cuda->device, address);
}

static tokdraw_status check_request(const tokdraw_cuda *cuda, const tokdraw_request *request,
                                    size_t index, tokdraw_error *error) {
    tokdraw_status status = tkd_batch_check_request(&cuda->batch, request, index, error);
    if (status) return status;
    const char *wanted = request->trace         ? "a trace"
                         : request->query_ranks ? "query_ranks"
                         : request->kept        ? "kept"
                         : request->no_draw     ? "no_draw"
                                                : NULL;
    if (wanted) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "request %zu has %s, which only tokdraw_sample can give", index, wanted);
    }
    const char *stray = request->mask_words && is_out_of_reach(cuda, request->mask) ? "mask"
                        : is_out_of_reach(cuda, request->probs)                     ? "probs"
                        : is_out_of_reach(cuda, request->logprobs)                  ? "logprobs"
                                                                                    : NULL;
    if (stray) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the %s of request %zu must be in the memory of CUDA device %d", stray,
                        index, cuda->device);
    }
    return TOKDRAW_OK;
}

/* A request that the host refuses still gets a job, so that the device writes its -1. */
static cudaError_t lay_out_request(tokdraw_cuda *cuda, size_t index) {
    const tokdraw_batch *batch = &cuda->batch;
    tokdraw_request request = tkd_batch_request(batch, index);
    tokdraw_error *refusal = cuda->first_refusal.code ? NULL : &cuda->first_refusal;
    tkd_step step;
    tokdraw_status status = check_request(cuda, &request, index, refusal);
    if (!status) {
        status = tkd_request_step(&request, &cuda->step_scratch, &step);
        if (status) tkd_batch_explain_status(request.row, index, status, refusal);
    }
    bool only_answers = status == TOKDRAW_FINISHED && request.query_count;
    if (status && !only_answers) {
        tkd_layout_refuse(&cuda->layout, index, status);
        return cudaSuccess;
    }
    cuda->tickets[index] =
        (tkd_ticket){request.row, step.position, step.stamp, request.top_logprobs, request.queries};
    return tkd_layout_add(&cuda->layout, index, &request, tkd_batch_row(batch, &request), &step,
                          only_answers);
}

static tokdraw_status lay_out(tokdraw_cuda *cuda, tokdraw_error *error) {
    size_t count = cuda->batch.count;
    if (!TKD_RESERVE(cuda->tickets, cuda->ticket_capacity, count)) return TKD_FAIL_MEMORY(error);
    cuda->first_refusal.code = TOKDRAW_OK;
    tkd_float_mode host = tkd_float_mode_enter();
    cudaError_t result = tkd_layout_begin(&cuda->layout, count);
    for (size_t i = 0; i < count && result == cudaSuccess; i++) result = lay_out_request(cuda, i);
    tkd_float_mode_leave(host);
    if (result == cudaSuccess) result = tkd_layout_end(&cuda->layout);
    return tkd_cuda_status(result, "make room for the batch", error);
}

/* As many blocks for each row as fill the device once, so long as each has a tile to load. */
static uint32_t slices_for(const tokdraw_cuda *cuda) {
    uint32_t slices = cuda->resident_blocks / (uint32_t)cuda->batch.count;
    if (slices > cuda->layout.most_tiles) return cuda->layout.most_tiles;
    return slices ? slices : 1;
}

static tokdraw_status submit(tokdraw_cuda *cuda, int32_t *tokens, cudaStream_t stream,
                             tokdraw_error *error) {
    const tkd_area *input = &cuda->layout.input, *output = &cuda->layout.output;
    tkd_launch launch = {.input = input->device,
                         .output = output->device,
                         .scratch = cuda->layout.scratch.device,
                         .tallies = (uint32_t *)(input->device + cuda->layout.tallies),
                         .tokens = tokens,
                         .dtype = cuda->batch.dtype,
                         .slices = slices_for(cuda)};
    cudaError_t result =
        cudaMemcpyAsync(input->device, input->host, input->used, cudaMemcpyHostToDevice, stream);
    if (result == cudaSuccess) result = tkd_launch_kernel(launch, cuda->batch.count, stream);
    if (result == cudaSuccess) {
        result = cudaMemcpyAsync(output->host, output->device, output->used, cudaMemcpyDeviceToHost,
                                 stream);
    }
    if (result == cudaSuccess) result = cudaEventRecord(cuda->done, stream);
    /* Whatever did get onto the stream must be over before the areas are used again. */
    if (result != cudaSuccess) (void)cudaStreamSynchronize(stream);
    return tkd_cuda_status(result, "launch the batch", error);
}

static tokdraw_status check_targets(const tokdraw_cuda *cuda, const int32_t *tokens,
                                    cudaStream_t stream, tokdraw_error *error) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    tokdraw_status status =
        tkd_cuda_status(cudaStreamIsCapturing(stream, &capture), "use the stream", error);
    if (status) return status;
    if (capture != cudaStreamCaptureStatusNone) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the stream is capturing a graph, which would replay this one step's noise "
                        "and edits; enqueue after the graph instead");
    }
    const char *stray = is_out_of_reach(cuda, cuda->batch.logits) ? "logits"
                        : is_out_of_reach(cuda, tokens)           ? "tokens"
                                                                  : NULL;
    if (!stray) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the %s must be in the memory of CUDA device %d",
                    stray, cuda->device);
}

static tokdraw_status enqueue(tokdraw_cuda *cuda, const tokdraw_batch *batch, int32_t *tokens,
                              cudaStream_t stream, tokdraw_error *error) {
    if (!cuda) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the CUDA context is NULL");
    if (cuda->pending) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the last batch has not been collected; collect it first, or use a "
                        "tokdraw_cuda for each batch in flight");
    }
    cuda->batch = *batch;
    if (batch->count == 0) return TOKDRAW_OK;

    int previous;
    tokdraw_status status = tkd_device_enter(cuda->device, &previous, error);
    if (status) return status;
    status = check_targets(cuda, tokens, stream, error);
    if (!status) status = lay_out(cuda, error);
    if (!status) status = submit(cuda, tokens, stream, error);
    tkd_device_leave(cuda->device, previous);
    return status;
}

tokdraw_status tokdraw_cuda_enqueue(tokdraw_cuda *cuda, const tokdraw_batch *batch, int32_t *tokens,
                                    struct CUstream_st *stream, tokdraw_error *error) {
    tokdraw_batch checked;
    tokdraw_status status = tkd_batch_read(&checked, batch, error);
    if (status) return status;
    status = enqueue(cuda, &checked, tokens, stream, error);
    if (status) {
        tkd_batch_fail_all(&checked, status);
    } else {
        cuda->pending = true;
    }
    return status;
}
