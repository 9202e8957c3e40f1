/* Turns the kernel's outcomes into the caller's results. */
#include "base/array.h"
#include "base/error.h"
#include "batch/batch.h"
#include "cuda/context.h"

bool tokdraw_cuda_ready(const tokdraw_cuda *cuda) {
    if (!cuda->pending || tkd_cuda_enter(cuda, NULL)) return true;
    bool ready = cudaEventQuery(cuda->done) != cudaErrorNotReady;
    tkd_device_leave(&cuda->device);
    return ready;
}

static tokdraw_result read_result(const tokdraw_cuda *cuda, size_t index) {
    const char *output = cuda->output.host;
    const tkd_outcome *outcome = (const tkd_outcome *)output + index;
    tokdraw_result result = tkd_blank_result(outcome->status);
    if (outcome->status) return result;

    const tkd_ticket *ticket = &cuda->tickets[index];
    const tkd_batch_job *job = tkd_job_of(cuda, index);
    if (!job->no_draw) {
        result.token = outcome->token;
        result.logprob = outcome->logprob;
    }
    result.top_count = outcome->top_count;
    result.survivors = outcome->survivors;
    result.xtc_fired = outcome->xtc_fired;
    result.entropy = outcome->entropy;
    result.position = ticket->position;
    result.stamp = ticket->stamp;
    memcpy(result.adaptive, job->no_draw ? job->job.adaptive : outcome->adaptive,
           sizeof result.adaptive);

    if (result.top_count) {
        memcpy(ticket->top_logprobs, output + job->top, result.top_count * sizeof(tokdraw_logprob));
    }
    const float *answers = (const float *)(output + job->answers);
    for (size_t i = 0; i < job->job.queries.count; i++) ticket->queries[i].logprob = answers[i];
    if (job->ranks)
        memcpy(ticket->query_ranks, output + job->ranks, job->job.queries.count * sizeof(uint32_t));
    size_t kept = tkd_smaller(job->kept.count, result.survivors);
    if (kept) memcpy(ticket->kept, output + job->kept.at, kept * sizeof *ticket->kept);
    return ticket->only_answers ? tkd_blank_result(TOKDRAW_FINISHED) : result;
}

static tokdraw_status explain(const tokdraw_cuda *cuda, size_t index, tokdraw_status status,
                              tokdraw_error *error) {
    if (tkd_job_of(cuda, index)->status) {
        return TKD_FAIL(error, status, "%s", cuda->first_refusal.message);
    }
    return tkd_batch_explain_status(cuda->tickets[index].row, index, status, error);
}

tokdraw_status tokdraw_cuda_collect(tokdraw_cuda *cuda, tokdraw_error *error) {
    if (!cuda) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the CUDA context is NULL");
    if (!cuda->pending) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "there is no batch to collect");
    cuda->pending = false;
    tokdraw_status status = tkd_cuda_enter(cuda, error);
    if (!status) {
        status = tkd_cuda_status(cudaEventSynchronize(cuda->done), "finish the batch", error);
        tkd_device_leave(&cuda->device);
    }
    if (status) {
        tkd_batch_fail_all(&cuda->batch, status);
        return status;
    }
    for (size_t i = 0; i < cuda->batch.count; i++) {
        tokdraw_result result = read_result(cuda, i);
        tkd_batch_write(&cuda->batch, i, &result);
        if (result.status && !status) status = explain(cuda, i, result.status, error);
    }
    return status;
}
