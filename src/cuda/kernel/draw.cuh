/* One row, from its scan to its outcome. */
#ifndef TKD_CUDA_DRAW_CUH
#define TKD_CUDA_DRAW_CUH

#include "cuda/kernel/deferred.cuh"
#include "cuda/kernel/report.cuh"
#include "cuda/kernel/scan.cuh"
#include "rules/adaptive.h"
#include "rules/stages.h"

__shared__ tkd_adaptation tkd_adapting;

/* Adaptive-p's logits are not monotone in the old ones, so they get a row of their own. It takes
 * the place of the edited values. */
TKD_OUTLINE void tkd_write_adapted(const tkd_band *band, const tkd_row *adapted) {
    uint32_t pieces = adapted->groups * TKD_PIECES_PER_GROUP;
    for (uint32_t start = 0; start < pieces; start += TKD_THREADS) {
        uint32_t index = start + threadIdx.x;
        tkd_piece piece = tkd_masked({}, 0);
        if (index < pieces) {
            if (band->row.maxima[index / TKD_PIECES_PER_GROUP] >= band->tail.logit) {
                piece = tkd_read_piece(&band->row, index);
            }
            TKD_UNROLL
            for (uint32_t i = 0; i < TKD_PIECE; i++) {
                int32_t token = (int32_t)(index * TKD_PIECE + i);
                bool alive = tkd_is_between(piece.logit[i], token, band->head, band->tail);
                piece.logit[i] =
                    alive ? tkd_adapted_logit(tkd_adapting, piece.logit[i]) : -INFINITY;
            }
            ((tkd_piece *)adapted->logits)[index] = piece;
        }
        tkd_store_maximum(adapted->maxima, adapted->groups, index, piece);
    }
    __syncthreads();
}

TKD_OUTLINE int32_t tkd_draw_adaptive_p(tkd_band *band, tkd_request *request) {
    const tkd_job &job = request->job;
    uint64_t mass = tkd_totals_alive(band).mass;
    tkd_block_update(
        [&] { tkd_adapting = tkd_adaptation_for(&job.plan, job.adaptive, band->scale, mass); });
    tkd_write_adapted(band, &request->adapted);
    tkd_band_start(band, &request->adapted, tkd_row_best(&request->adapted));
    return tkd_race(band, &job, request->bounds).token;
}

/* It comes last, as it has to edit the token's group again to learn its old logit. */
TKD_OUTLINE void tkd_update_adaptive_p(tkd_request *request) {
    __syncthreads();
    int32_t token = request->outcome.token;
    tkd_edit_range(request, (uint32_t)token / TKD_GROUP * TKD_GROUP, TKD_GROUP);
    if (threadIdx.x != 0) return;
    double probability = tkd_old_probability(tkd_adapting, tkd_read_token(&request->row, token));
    tkd_adaptive_p_update(&request->job.plan, probability, request->outcome.adaptive);
}

TKD_OUTLINE int32_t tkd_draw_mirostat(tkd_band *band, tkd_request *request) {
    const tkd_job &job = request->job;
    tkd_mirostat_cut(band, &job.plan, job.adaptive[0]);
    tkd_entry winner = tkd_race(band, &job, request->bounds);
    tkd_report_band(band);
    double logprob = tkd_logprob(winner.logit);
    if (threadIdx.x == 0) tkd_mirostat_update(&job.plan, logprob, request->outcome.adaptive);
    return winner.token;
}

TKD_OUTLINE void tkd_run_stages(tkd_band *band, tkd_request *request) {
    const tkd_plan *plan = &request->job.plan;
    for (int32_t i = 0; i < plan->stage_count; i++) {
        bool fired = tkd_run_stage(band, plan, (tkd_stage)plan->stages[i], request->job.noise);
        if (fired && threadIdx.x == 0) request->outcome.xtc_fired = true;
    }
}

TKD_INLINE void tkd_draw_row(tkd_band *band, tkd_request *request, float best) {
    const tkd_job &job = request->job;
    if (request->is_slot) tkd_key_noise(request);
    if (threadIdx.x == 0) {
        band->estimate_divisor = job.estimate_divisor;
        band->may_defer = job.may_defer;
    }
    tkd_band_start(band, &request->row, best);
    tkd_run_stages(band, request);

    int32_t token;
    if (job.plan.draw == TKD_DRAW_PLAIN) {
        token = tkd_race_deferred(band, &job, request->bounds).token;
    } else if (job.plan.draw == TKD_DRAW_ADAPTIVE_P) {
        token = tkd_draw_adaptive_p(band, request);
    } else {
        token = tkd_draw_mirostat(band, request);
    }
    if (threadIdx.x == 0) request->outcome.token = token;
    tkd_report(band, request);
    if (job.plan.draw == TKD_DRAW_ADAPTIVE_P) tkd_update_adaptive_p(request);
}

/* Scans a slice of the row, and returns true in the last of its blocks, which is to go on. A row
 * that has failed already is counted in all the same: see tkd_accept_rows. */
TKD_INLINE bool tkd_scan_and_arrive(tkd_request *request, uint32_t *arrivals, uint32_t slice,
                                    uint32_t slices) {
    bool met_nan = !request->status && tkd_scan_slice(request, slice, slices);
    uint32_t arrived = tkd_block_arrive(arrivals, slices, met_nan);
    if (arrived >> TKD_FLAG_SHIFT && !request->job.plan.nan_bans) {
        tkd_block_update([&] { request->outcome.status = request->status = TOKDRAW_NAN_LOGITS; });
    }
    return arrived;
}

TKD_INLINE void tkd_sample_row(tkd_band *band, tkd_request *request) {
    if (request->status) return;
    float best = tkd_row_best(&request->row);
    if (best == -INFINITY && request->job.chain_count > 0) {
        /* If only stopping is left, min_tokens gives way. */
        tkd_block_update([&] { request->without_min_tokens = true; });
        tkd_scan_slice(request, 0, 1);
        __syncthreads();
        best = tkd_row_best(&request->row);
    }
    if (best > -INFINITY) {
        tkd_draw_row(band, request, tkd_settle_infinities(&request->row, best));
    } else if (threadIdx.x == 0) {
        request->outcome.status = TOKDRAW_NO_TOKEN_ALLOWED;
    }
}

#endif
