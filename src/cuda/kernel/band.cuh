/* The operations of rules/band.h, for a thread block. */
#ifndef TKD_CUDA_BAND_CUH
#define TKD_CUDA_BAND_CUH

#include "cuda/kernel/estimate.cuh"
#include "cuda/kernel/select.cuh"

TKD_BAND_OP tkd_scale tkd_band_scale(tkd_band *band) { return band->scale; }

TKD_OUTLINE size_t tkd_band_count(tkd_band *band, tkd_window window) {
    uint32_t count = 0;
    tkd_visit(band, window.low, [&](float logit, int32_t) { count += logit <= window.high; });
    return tkd_block_sum(count);
}

TKD_OUTLINE tkd_totals tkd_band_weigh(tkd_band *band, tkd_scale scale) {
    /* A stage that weighs on another scale changes only the divisor. */
    bool own_scale = scale.divisor == band->scale.divisor;
    if (own_scale && band->weighed) return band->totals;
    tkd_totals totals = {0, 0};
    tkd_visit(band, tkd_low_for_score(band, scale, TKD_WEIGHTLESS_SCORE),
              [&](float logit, int32_t) { tkd_add_to_totals(&totals, scale, logit); });
    totals = tkd_block_reduce(totals, [](tkd_totals a, tkd_totals b) {
        return tkd_totals{a.mass + b.mass, a.moment + b.moment};
    });
    if (!own_scale) return totals;
    tkd_block_update([&] {
        band->totals = totals;
        band->weighed = true;
    });
    return totals;
}

TKD_OUTLINE tkd_spread tkd_band_spread(tkd_band *band, double per_depth) {
    const tkd_scale scale = band->scale;
    tkd_spread spread = {0, 0};
    tkd_visit(band, -FLT_MAX,
              [&](float logit, int32_t) { tkd_add_to_spread(&spread, scale, per_depth, logit); });
    return {tkd_block_sum(spread.sum), tkd_block_sum(spread.sum_of_squares)};
}

TKD_OUTLINE float tkd_band_worst(tkd_band *band) {
    float negated = -INFINITY;
    tkd_visit(band, -FLT_MAX, [&](float logit, int32_t) { negated = tkd_higher(negated, -logit); });
    return -tkd_block_max(negated);
}

TKD_OUTLINE tkd_crossing tkd_band_search(tkd_band *band, tkd_search search) {
    float low = -FLT_MAX;
    if (search.by_mass) low = tkd_low_for_score(band, band->scale, TKD_WEIGHTLESS_SCORE);
    if (search.by_distance) {
        tkd_begin_selection(TKD_BY_DISTANCE, search, tkd_at_least(low),
                            tkd_bins_over(0, TKD_USUAL_SPAN / 2));
    } else {
        low = tkd_higher(low, tkd_low_for_target(band, search.by_mass, search.target));
        double best = band->scale.best;
        tkd_begin_selection(TKD_BY_RANK, search, tkd_at_least(low),
                            tkd_bins_over(-best, tkd_min(best - low, TKD_USUAL_SPAN)));
    }
    tkd_selected selected = tkd_select(band);
    return {selected.entry.logit, selected.ties, selected.before};
}

TKD_OUTLINE float tkd_band_logit(tkd_band *band, int32_t token) {
    float logit = tkd_read_token(&band->row, token);
    return tkd_is_between(logit, token, band->head, band->tail) ? logit : -INFINITY;
}

TKD_OUTLINE int32_t tkd_band_tie(tkd_band *band, float logit, size_t nth) {
    if (nth == 1) {
        uint32_t lowest = UINT32_MAX;
        tkd_visit(band, logit, [&](float other, int32_t token) {
            if (other == logit) lowest = min(lowest, (uint32_t)token);
        });
        return (int32_t)tkd_block_least(lowest);
    }
    tkd_begin_selection(TKD_BY_ID, {false, false, 0, nth, 0}, {logit, logit},
                        tkd_bins_over(0, band->row.size));
    return tkd_select(band).entry.token;
}

TKD_OUTLINE const float *tkd_band_first(tkd_band *band, size_t *count) {
    *count = tkd_rank_first(band, (uint32_t)*count);
    if (threadIdx.x < *count) band->first_logits[threadIdx.x] = band->first[threadIdx.x].logit;
    __syncthreads();
    return band->first_logits;
}

TKD_INLINE void tkd_band_rescale(tkd_band *band, tkd_scale scale) {
    tkd_block_update([&] {
        band->scale = scale;
        band->weighed = false;
    });
}

TKD_OUTLINE void tkd_band_divide(tkd_band *band, double temperature) {
    tkd_band_rescale(band, tkd_divided(band->scale, temperature));
}

TKD_OUTLINE void tkd_band_smooth(tkd_band *band, double factor) {
    tkd_band_rescale(band, tkd_smoothed(band->scale, factor));
}

TKD_OUTLINE void tkd_band_keep(tkd_band *band, tkd_edge edge) {
    if (tkd_is_before(band->tail.logit, band->tail.token, edge)) return;
    tkd_block_update([&] {
        band->tail = edge;
        band->weighed = false;
    });
}

TKD_OUTLINE void tkd_band_drop(tkd_band *band, tkd_edge edge) {
    if (edge.logit > band->scale.best) return;
    if (tkd_is_before(edge.logit, edge.token, band->head)) return;
    tkd_block_update([&] {
        band->head = edge;
        band->crowded_low = -INFINITY;
    });
    float best = -INFINITY;
    tkd_visit(band, tkd_low_for_target(band, false, 1),
              [&](float logit, int32_t) { best = tkd_higher(best, logit); });
    best = tkd_block_max(best);
    tkd_band_rescale(band, tkd_rebased(band->scale, best));
}

TKD_BAND_OP bool tkd_band_bracket(tkd_band *band, tkd_totals *light, tkd_totals *heavy) {
    if (!tkd_has_estimates(band)) return false;
    tkd_float_pair sums = tkd_estimate_totals(band);
    tkd_bracket mass = tkd_widened(band, sums.first, sums.first);
    tkd_bracket moment = tkd_widened(band, sums.second, sums.second);
    *light = {(uint64_t)(mass.least * TKD_UNIT), (uint64_t)(moment.most * TKD_UNIT)};
    *heavy = {(uint64_t)(mass.most * TKD_UNIT), (uint64_t)(moment.least * TKD_UNIT)};
    return true;
}

/* The host has seen to it that nothing but deferred.cuh's race will need the edge. */
TKD_BAND_OP bool tkd_band_defer(tkd_band *band, tkd_stage stage, double share) {
    if (!band->may_defer || !tkd_has_estimates(band)) return false;
    tkd_block_update([&] {
        band->is_deferred = true;
        band->deferred_stage = stage;
        band->deferred_share = share;
    });
    return true;
}

#endif
