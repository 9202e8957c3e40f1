/* What a request asks to know besides its token. */
#ifndef TKD_CUDA_REPORT_CUH
#define TKD_CUDA_REPORT_CUH

#include "cuda/kernel/band.cuh"
#include "cuda/kernel/request.cuh"

/* The distribution that is being reported. It outlasts the band's later changes. */
__shared__ struct {
    tkd_scale scale;
    double log_sum;
} tkd_softmax;

TKD_OUTLINE void tkd_report_mass(const tkd_band *band, uint64_t mass) {
    tkd_block_update([&] { tkd_softmax = {band->scale, tkd_log(tkd_partition(mass))}; });
}

TKD_INLINE void tkd_report_band(tkd_band *band) {
    tkd_report_mass(band, tkd_totals_alive(band).mass);
}

TKD_OUTLINE double tkd_logprob(float logit) {
    if (logit == -INFINITY) return -INFINITY;
    return tkd_log_probability(tkd_softmax.scale, tkd_softmax.log_sum, logit);
}

TKD_OUTLINE void tkd_write_distribution(tkd_band *band, float *probs, float *logprobs) {
    tkd_report_band(band);
    for (uint32_t token = threadIdx.x; token < band->row.size; token += TKD_THREADS) {
        if (probs) probs[token] = 0;
        if (logprobs) logprobs[token] = -INFINITY;
    }
    __syncthreads();
    tkd_visit(band, -FLT_MAX, [&](float logit, int32_t token) {
        double logprob = tkd_logprob(logit);
        if (probs) probs[token] = tkd_probability(logprob);
        if (logprobs) logprobs[token] = (float)logprob;
    });
}

TKD_OUTLINE void tkd_write_statistics(tkd_band *band, tkd_request *request) {
    uint32_t survivors = (uint32_t)tkd_count_alive(band);
    tkd_totals totals = tkd_totals_alive(band);
    if (threadIdx.x != 0) return;
    request->outcome.survivors = survivors;
    if (request->job.statistics) request->outcome.entropy = tkd_entropy(totals);
}

/* Ranks a token for each thread at a time, and drops them from the band to get at the next. */
TKD_OUTLINE uint32_t tkd_write_top(tkd_band *band, tokdraw_logprob *top, uint32_t wanted) {
    for (uint32_t written = 0;;) {
        uint32_t count = tkd_rank_first(band, min(wanted - written, (uint32_t)TKD_THREADS));
        if (threadIdx.x < count) {
            tkd_entry entry = band->first[threadIdx.x];
            top[written + threadIdx.x] = {entry.token, (float)tkd_logprob(entry.logit)};
        }
        written += count;
        if (written == wanted) return written;
        tkd_entry last = band->first[count - 1];
        if (count < TKD_THREADS || tkd_count_alive(band) == count) return written;
        tkd_band_drop(band, tkd_edge_after(last.logit, last.token));
    }
}

/* Leaves the band as it was. */
TKD_INLINE void tkd_write_kept(tkd_band *band, const tkd_request *request) {
    __shared__ tkd_edge head;
    tkd_report_band(band);
    if (threadIdx.x == 0) head = band->head;
    tkd_write_top(band, request->kept, request->kept_room);
    tkd_block_update([&] {
        band->head = head;
        band->scale = tkd_softmax.scale;
        band->weighed = false;
        band->listed_low = INFINITY; /* the list may lack what was dropped */
        band->list_count = 0;
    });
}

TKD_OUTLINE void tkd_write_ranks(tkd_band *band, const tkd_request *request) {
    for (size_t i = 0; i < request->job.queries.count; i++) {
        int32_t query = tkd_listed<tokdraw_logprob>(request, request->job.queries.at)[i].token;
        tkd_edge edge = tkd_edge_after(tkd_band_logit(band, query), query);
        uint32_t rank = 0;
        if (edge.logit > -INFINITY) {
            tkd_visit(band, edge.logit, [&](float logit, int32_t token) {
                rank += tkd_is_before(logit, token, edge);
            });
        }
        rank = (uint32_t)tkd_block_sum(rank);
        if (threadIdx.x == 0) request->ranks[i] = rank;
    }
}

/* Uses the band up. */
TKD_INLINE void tkd_write_logprobs(tkd_band *band, tkd_request *request) {
    for (size_t i = threadIdx.x; i < request->job.queries.count; i += TKD_THREADS) {
        int32_t query = tkd_listed<tokdraw_logprob>(request, request->job.queries.at)[i].token;
        request->answers[i] = (float)tkd_logprob(tkd_band_logit(band, query));
    }
    if (request->job.queries.count && request->ranks) tkd_write_ranks(band, request);
    if (request->job.plan.top_logprobs < 0) return;
    if (threadIdx.x == 0) {
        request->outcome.logprob = (float)tkd_logprob(tkd_band_logit(band, request->outcome.token));
    }
    if (request->top_room == 0) return;
    uint32_t written = tkd_write_top(band, request->top, request->top_room);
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
TKD_OUTLINE void tkd_report_raw(tkd_band *band, tkd_request *request) {
    tkd_row *raw = request->raw.maxima ? &request->raw : &request->row;
    float best = tkd_settle_infinities(raw, tkd_row_best(raw));
    tkd_band_start(band, raw, best);
    uint64_t mass = 0;
    tkd_visit(band, tkd_low_for_score(band, band->scale, TKD_WEIGHTLESS_SCORE),
              [&](float logit, int32_t) { mass += tkd_raw_weight(best, logit); });
    tkd_report_mass(band, tkd_block_sum(mass));
}

TKD_INLINE void tkd_report(tkd_band *band, tkd_request *request) {
    const tkd_job &job = request->job;
    if (job.counts_survivors) tkd_write_statistics(band, request);
    if (request->kept_room) tkd_write_kept(band, request);
    if (request->probs || request->logprobs) {
        tkd_write_distribution(band, request->probs, request->logprobs);
    }
    if (job.plan.top_logprobs < 0 && job.queries.count == 0) return;
    if (job.plan.processed_logprobs) {
        tkd_report_band(band);
    } else {
        tkd_report_raw(band, request);
    }
    tkd_write_logprobs(band, request);
}

#endif
