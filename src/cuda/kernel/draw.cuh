/* One scanned row, from its edits to its outcome. */
#ifndef TKD_CUDA_DRAW_CUH
#define TKD_CUDA_DRAW_CUH

#include "cuda/kernel/race.cuh"
#include "cuda/kernel/report.cuh"
#include "rules/adaptive.h"
#include "rules/stages.h"

/* Adaptive-p's logits are not monotone in the old ones, so they get a row of their own. */
TKD_OUTLINE void tkd_write_adapted(const tkd_band *band, tkd_adaptation adaptation,
                                   const tkd_row *adapted) {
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
                piece.logit[i] = alive ? tkd_adapted_logit(adaptation, piece.logit[i]) : -INFINITY;
            }
            ((tkd_piece *)adapted->logits)[index] = piece;
        }
        tkd_store_maximum(adapted->maxima, adapted->groups, index, tkd_piece_max(piece));
    }
    __syncthreads();
}

TKD_OUTLINE int32_t tkd_draw_adaptive_p(tkd_band *band, tkd_request *request) {
    const tkd_job &job = request->job;
    uint64_t mass = tkd_totals_alive(band).mass;
    tkd_adaptation adaptation = tkd_adaptation_for(&job.plan, job.adaptive, band->scale, mass);
    tkd_write_adapted(band, adaptation, &request->adapted);
    tkd_band_start(band, &request->adapted, tkd_row_best(&request->adapted));
    int32_t token = tkd_race(band, &job.noise, request->bounds).token;
    if (threadIdx.x == 0) {
        double probability = tkd_old_probability(adaptation, tkd_read_token(&request->row, token));
        tkd_adaptive_p_update(&job.plan, probability, request->outcome.adaptive);
    }
    return token;
}

TKD_OUTLINE int32_t tkd_draw_mirostat(tkd_band *band, tkd_request *request) {
    const tkd_job &job = request->job;
    tkd_mirostat_cut(band, &job.plan, job.adaptive[0]);
    tkd_entry winner = tkd_race(band, &job.noise, request->bounds);
    tkd_softmax softmax = tkd_band_softmax(band);
    double logprob = tkd_score(softmax.scale, winner.logit) - softmax.log_sum;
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

TKD_OUTLINE tokdraw_status tkd_draw_row(tkd_band *band, tkd_request *request) {
    const tkd_job &job = request->job;
    float best = tkd_prepare(request);
    if (best == -INFINITY) return TOKDRAW_NO_TOKEN_ALLOWED;
    tkd_band_start(band, &request->row, best);
    tkd_run_stages(band, request);

    if (threadIdx.x == 0) memcpy(request->outcome.adaptive, job.adaptive, sizeof job.adaptive);
    int32_t token;
    if (job.plan.draw == TKD_DRAW_PLAIN) {
        token = tkd_race(band, &job.noise, request->bounds).token;
    } else if (job.plan.draw == TKD_DRAW_ADAPTIVE_P) {
        token = tkd_draw_adaptive_p(band, request);
    } else {
        token = tkd_draw_mirostat(band, request);
    }
    if (threadIdx.x == 0) request->outcome.token = job.is_finished ? -1 : token;
    tkd_report(band, request, token);
    return TOKDRAW_OK;
}

#endif
