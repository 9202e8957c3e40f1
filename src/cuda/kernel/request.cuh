/* One row's work as its block holds it, in shared memory. */
#ifndef TKD_CUDA_REQUEST_CUH
#define TKD_CUDA_REQUEST_CUH

#include "cuda/kernel/row.cuh"

struct tkd_request {
    union {
        tkd_job job; /* with which both of the others start */
        tkd_batch_job batch;
        tkd_slot slot; /* as it is once the drafts before this row are accepted */
    };
    bool is_slot, without_min_tokens;
    tokdraw_status status; /* if it has failed before the scan */
    char *lists;           /* what the job's offsets are from */
    tkd_texts texts;
    uint32_t edit_first, edit_count; /* the tokens that are being edited */

    tkd_row row; /* masked and edited */
    tkd_row raw; /* as the model gave it; it has maxima only if they are wanted and differ */
    tkd_row adapted;
    float *bounds;

    float *probs, *logprobs, *answers;
    tokdraw_logprob *top, *kept;
    uint32_t *ranks, top_room, kept_room;
    tkd_outcome outcome; /* the first thread's alone */
};

template <class T> TKD_INLINE T *tkd_listed(const tkd_request *request, tkd_offset offset) {
    return offset ? (T *)(request->lists + offset) : NULL;
}

/* Copies a tkd_batch_job or a tkd_slot. */
template <class Job> TKD_INLINE void tkd_fetch_job(Job *own, const Job *given) {
    static_assert(sizeof *own <= TKD_THREADS * sizeof(uint64_t), "a word for each thread");
    __syncthreads();
    size_t byte = threadIdx.x * sizeof(uint64_t);
    if (byte < sizeof *own) {
        memcpy(__builtin_assume_aligned((char *)own + byte, 8),
               __builtin_assume_aligned((const char *)given + byte, 8), sizeof(uint64_t));
    }
    __syncthreads();
}

/* For one thread. `given` has the logits, the dtype and the mask. */
TKD_INLINE void tkd_set_up_request(tkd_request *request, tokdraw_status status, tkd_row given,
                                   char *lists, char *scratch) {
    tkd_job &job = request->job;
    auto part = [&](tkd_scratch_part which) {
        return (float *)(scratch + tkd_scratch_before(which, job.plan.vocab_size));
    };
    request->status = status;
    request->without_min_tokens = false;
    request->lists = lists;
    request->bounds = part(TKD_PART_BOUNDS);
    request->outcome = {status, -1, NAN, 0, 0, false, NAN, {job.adaptive[0], job.adaptive[1]}};
    job.plan.xtc_protected = tkd_listed<int32_t>(request, job.xtc_protected);

    tkd_row plain = {};
    plain.logits = given.logits;
    plain.dtype = given.dtype;
    plain.size = (uint32_t)job.plan.vocab_size;
    plain.groups = tkd_groups_in(job.plan.vocab_size);
    request->row = request->raw = request->adapted = plain;

    tkd_row &row = request->row;
    row.mask = given.mask;
    row.mask_words = given.mask_words;
    row.allowed = tkd_listed<uint32_t>(request, job.allowed);
    row.maxima = part(TKD_PART_MAXIMA);
    if (job.has_edits) {
        row.edited = (uint32_t *)part(TKD_PART_EDITED);
        row.values = part(TKD_PART_VALUES);
    }
    if (job.estimate_divisor != 0) {
        row.masses = part(TKD_PART_MASSES);
        row.moments = part(TKD_PART_MOMENTS);
        row.rate = tkd_saturate(TKD_LOG2E / job.estimate_divisor);
    }
    bool wants_raw =
        (job.plan.top_logprobs >= 0 || job.queries.count) && !job.plan.processed_logprobs;
    if (wants_raw && (row.mask || row.allowed || row.edited)) {
        request->raw.maxima = part(TKD_PART_RAW_MAXIMA);
    }
    if (job.plan.draw == TKD_DRAW_ADAPTIVE_P) {
        request->adapted.logits = part(TKD_PART_VALUES);
        request->adapted.in_scratch = true;
        request->adapted.maxima = part(TKD_PART_ADAPTED_MAXIMA);
    }
}

TKD_INLINE void tkd_load_batch_row(tkd_request *request, const tkd_launch &launch, uint32_t index) {
    tkd_fetch_job(&request->batch, (const tkd_batch_job *)launch.input + index);
    if (threadIdx.x == 0) {
        const tkd_batch_job &job = request->batch;
        tkd_row given = {};
        given.logits = job.logits;
        given.dtype = launch.rows.dtype;
        given.mask = job.mask;
        given.mask_words = job.mask_words;
        tkd_set_up_request(request, job.status, given, launch.input, launch.scratch + job.scratch);
        request->is_slot = false;
        request->probs = job.probs;
        request->logprobs = job.logprobs;
        request->answers = (float *)((char *)launch.outcomes + job.answers);
        request->top = (tokdraw_logprob *)((char *)launch.outcomes + job.top);
        request->ranks = job.ranks ? (uint32_t *)((char *)launch.outcomes + job.ranks) : NULL;
        request->kept = (tokdraw_logprob *)((char *)launch.outcomes + job.kept.at);
        request->kept_room = (uint32_t)job.kept.count;
        request->top_room = job.top ? (uint32_t)job.job.plan.top_logprobs : 0;
    }
    __syncthreads();
}

#endif
