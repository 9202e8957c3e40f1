/* What a request asks to know besides its token. */
#ifndef TKD_CUDA_REPORT_CUH
#define TKD_CUDA_REPORT_CUH

#include "cuda/kernel/band.cuh"
#include "cuda/kernel/request.cuh"

/* The band's distribution. It outlasts the band's later changes. */
struct tkd_softmax {
    tkd_scale scale;
    double log_sum;
};

TKD_INLINE tkd_softmax tkd_band_softmax(tkd_band *band) {
    double log_sum = tkd_log(tkd_partition(tkd_totals_alive(band).mass));
    return {band->scale, log_sum};
}

TKD_INLINE float tkd_logprob(tkd_softmax softmax, float logit) {
    if (logit == -INFINITY) return -INFINITY;
    return (float)tkd_log_probability(softmax.scale, softmax.log_sum, logit);
}

TKD_OUTLINE void tkd_write_distribution(tkd_band *band, float *probs, float *logprobs) {
    const tkd_softmax softmax = tkd_band_softmax(band);
    for (uint32_t token = threadIdx.x; token < band->row.size; token += TKD_THREADS) {
        if (probs) probs[token] = 0;
        if (logprobs) logprobs[token] = -INFINITY;
    }
    __syncthreads();
    tkd_visit(band, -FLT_MAX, [&](float logit, int32_t token) {
        double logprob = tkd_log_probability(softmax.scale, softmax.log_sum, logit);
        if (probs) probs[token] = tkd_probability(logprob);
        if (logprobs) logprobs[token] = (float)logprob;
    });
}

TKD_OUTLINE void tkd_write_statistics(tkd_band *band, tkd_outcome *outcome) {
    uint32_t survivors = (uint32_t)tkd_count_alive(band);
    tkd_totals totals = tkd_totals_alive(band);
    if (threadIdx.x != 0) return;
    outcome->survivors = survivors;
    outcome->entropy = tkd_entropy(totals);
}

/* Ranks a token for each thread at a time, and drops them from the band to get at the next. */
TKD_INLINE uint32_t tkd_write_top(tkd_band *band, tkd_softmax softmax, tokdraw_logprob *top,
                                  uint32_t wanted) {
    for (uint32_t written = 0;;) {
        uint32_t count = tkd_rank_first(band, min(wanted - written, (uint32_t)TKD_THREADS));
        if (threadIdx.x < count) {
            tkd_entry entry = band->first[threadIdx.x];
            top[written + threadIdx.x] = {entry.token, tkd_logprob(softmax, entry.logit)};
        }
        written += count;
        if (written == wanted) return written;
        tkd_entry last = band->first[count - 1];
        if (count < TKD_THREADS || tkd_count_alive(band) == count) return written;
        tkd_band_drop(band, tkd_edge_after(last.logit, last.token));
    }
}

/* Uses the band up. */
TKD_OUTLINE void tkd_write_logprobs(tkd_band *band, tkd_request *request, tkd_softmax softmax,
                                    int32_t token) {
    for (size_t i = threadIdx.x; i < request->job.queries.count; i += TKD_THREADS) {
        int32_t query = tkd_listed<tokdraw_logprob>(request, request->job.queries.at)[i].token;
        request->answers[i] = tkd_logprob(softmax, tkd_band_logit(band, query));
    }
    if (request->job.plan.top_logprobs < 0) return;
    if (threadIdx.x == 0) {
        request->outcome.logprob = tkd_logprob(softmax, tkd_band_logit(band, token));
    }
    if (request->top_room == 0) return;
    uint32_t written = tkd_write_top(band, softmax, request->top, request->top_room);
    if (threadIdx.x == 0) request->outcome.top_count = written;
}

/* Where any token is +inf, those become equals and the rest die. Returns the row's best logit. */
TKD_OUTLINE float tkd_settle_infinities(tkd_row *row, float best) {
    if (best != INFINITY) return best;
    tkd_visit_maxima(
        row, [&](float maximum, uint32_t group) { row->maxima[group] = tkd_if_infinite(maximum); });
    tkd_block_update([&] { row->only_infinite = true; });
    return 0;
}

/* Starts the band again on the model's own row. */
TKD_OUTLINE tkd_softmax tkd_raw_softmax(tkd_band *band, tkd_request *request) {
    tkd_row *raw = request->raw.maxima ? &request->raw : &request->row;
    float best = tkd_settle_infinities(raw, tkd_row_best(raw));
    tkd_band_start(band, raw, best);
    uint64_t mass = 0;
    tkd_visit(band, tkd_low_for_score(band, band->scale, TKD_WEIGHTLESS_SCORE),
              [&](float logit, int32_t) { mass += tkd_raw_weight(best, logit); });
    return {tkd_plain_scale(best), tkd_log(tkd_partition(tkd_block_sum(mass)))};
}

TKD_INLINE void tkd_report(tkd_band *band, tkd_request *request, int32_t token) {
    const tkd_job &job = request->job;
    if (job.statistics) tkd_write_statistics(band, &request->outcome);
    if (request->probs || request->logprobs) {
        tkd_write_distribution(band, request->probs, request->logprobs);
    }
    if (job.plan.top_logprobs < 0 && job.queries.count == 0) return;
    tkd_softmax softmax =
        job.plan.processed_logprobs ? tkd_band_softmax(band) : tkd_raw_softmax(band, request);
    tkd_write_logprobs(band, request, softmax, token);
}

#endif
