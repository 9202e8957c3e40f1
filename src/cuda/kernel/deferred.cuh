/* Top-p and typical cuts that wait: the race runs on the uncut band, and bounds on the mass tell
 * whether its winner lies inside the cut. cpu/deferred.c has the proof. */
#ifndef TKD_CUDA_DEFERRED_CUH
#define TKD_CUDA_DEFERRED_CUH

#include "cuda/kernel/race.cuh"

enum tkd_verdict { TKD_INSIDE, TKD_TOO_LOW, TKD_TOO_HIGH, TKD_UNSURE };

/* The row's, under the cut's divisor. */
__shared__ tkd_bracket tkd_cut_mass, tkd_cut_mean;

/* Both cuts keep a token if the mass that they take before it is below the share. */
TKD_INLINE bool tkd_is_within_share(const tkd_band *band, double most_ahead) {
    return most_ahead < band->deferred_share * tkd_cut_mass.least;
}

TKD_INLINE bool tkd_fills_share(const tkd_band *band, double least_ahead) {
    return least_ahead > band->deferred_share * tkd_cut_mass.most;
}

/* Ties are taken by id, which matters: a 16-bit row has hundreds at each logit of its tail. */
TKD_OUTLINE tkd_verdict tkd_judge_top_p(tkd_band *band, tkd_entry winner, bool opens,
                                        float *scratch) {
    tkd_bracket reach = tkd_mass_between(
        band, tkd_top_edge(), tkd_edge_after(winner.logit, winner.token), opens, scratch);
    float weight = tkd_rough_weight(band, winner.logit);
    tkd_bracket own = tkd_widened(band, weight, weight);
    if (tkd_is_within_share(band, reach.most - own.least)) return TKD_INSIDE;
    return tkd_fills_share(band, reach.least - own.most) ? TKD_TOO_LOW : TKD_UNSURE;
}

TKD_INLINE tkd_scale tkd_cut_scale(const tkd_band *band) {
    tkd_scale scale = band->scale;
    scale.divisor = band->estimate_divisor;
    return scale;
}

/* The mass of the tokens on the mean's side of a logit, up to its mirror image in the mean. The
 * `inset` moves that image towards the logit. */
TKD_OUTLINE tkd_bracket tkd_mass_nearer(tkd_band *band, float logit, double mean, double inset,
                                        bool opens, float *scratch) {
    tkd_scale scale = tkd_cut_scale(band);
    double z = tkd_score(scale, logit);
    tkd_window nearer = tkd_around(scale, mean, fabs(z - mean) - inset, false);
    if (z >= mean) {
        nearer.high = fminf(nearer.high, tkd_next_below(logit));
    } else {
        nearer.low = fmaxf(nearer.low, tkd_next_above(logit));
    }
    return tkd_mass_between(band, tkd_edge_after(tkd_next_above(nearer.high), TKD_ALL_TIES),
                            tkd_edge_after(nearer.low, TKD_ALL_TIES), opens, scratch);
}

/* The mean is only bracketed: the end that is further from the token gives the most nearer tokens,
 * and the other the fewest. The inset covers the rounding of the scores. */
TKD_OUTLINE tkd_verdict tkd_judge_typical(tkd_band *band, float logit, bool opens, float *scratch) {
    constexpr double inset = 1e-9;
    const tkd_bracket &mean = tkd_cut_mean;
    double z = tkd_score(tkd_cut_scale(band), logit);
    bool above = z == 0 || z > mean.most + inset;
    if (!above && z >= mean.least - inset) return TKD_UNSURE;
    double most =
        tkd_mass_nearer(band, logit, above ? mean.least : mean.most, -inset, opens, scratch).most;
    if (tkd_is_within_share(band, most)) return TKD_INSIDE;
    double least =
        tkd_mass_nearer(band, logit, above ? mean.most : mean.least, inset, opens, scratch).least;
    return !tkd_fills_share(band, least) ? TKD_UNSURE : above ? TKD_TOO_HIGH : TKD_TOO_LOW;
}

/* From the scan's sums if they can tell, and else from the groups that they leave in doubt. */
TKD_INLINE tkd_verdict tkd_judge(tkd_band *band, tkd_entry winner, float *scratch) {
    bool is_top_p = band->deferred_stage == TKD_STAGE_TOP_P;
    /* Typical may drop the best token, and scores from another base round otherwise. */
    if (winner.logit == -INFINITY || (!is_top_p && tkd_racing.was_close)) return TKD_UNSURE;
    tkd_verdict verdict = TKD_UNSURE;
    for (int opens = 0; opens < 2 && verdict == TKD_UNSURE; opens++) {
        verdict = is_top_p ? tkd_judge_top_p(band, winner, opens, scratch)
                           : tkd_judge_typical(band, winner.logit, opens, scratch);
    }
    return verdict;
}

/* Makes the cut on the band that it was meant for. What lies past the tail stays dead. */
TKD_INLINE void tkd_settle_cut(tkd_band *band) {
    __shared__ tkd_edge tail;
    __shared__ double divisor;
    tkd_block_update([&] {
        tail = band->tail;
        divisor = band->scale.divisor;
        band->head = tkd_top_edge();
        band->tail = tkd_bottom_edge();
        band->scale.divisor = band->estimate_divisor;
    });
    if (band->deferred_stage == TKD_STAGE_TOP_P) {
        tkd_keep_mass(band, band->deferred_share, 1);
    } else {
        tkd_keep_typical(band, band->deferred_share, 1);
    }
    tkd_block_update([&] {
        band->scale.divisor = divisor;
        band->weighed = false;
    });
    tkd_band_keep(band, tail);
}

/* Gives a token of -1 if only the exact cut can tell. */
TKD_OUTLINE tkd_entry tkd_race_uncut(tkd_band *band, const tkd_job *job, float *scratch) {
    tkd_float_pair sums = tkd_estimate_totals(band);
    tkd_block_update([&] {
        tkd_bracket mass = tkd_cut_mass = tkd_widened(band, sums.first, sums.first);
        tkd_bracket moment = tkd_widened(band, sums.second, sums.second);
        tkd_cut_mean = {-TKD_LN2 * moment.most / mass.least, -TKD_LN2 * moment.least / mass.most};
    });
    /* A winner lies inside with a chance of at least the share, and each that does not raises that
     * chance. The limit on rounds only bounds the time. */
    constexpr int most_rounds = 8;
    for (int round = 0; round < most_rounds; round++) {
        tkd_entry winner = tkd_race(band, job, scratch);
        tkd_verdict verdict = tkd_judge(band, winner, scratch);
        if (verdict == TKD_INSIDE) return winner;
        if (verdict == TKD_UNSURE) break;
        tkd_block_update([&] {
            bool by_id = band->deferred_stage == TKD_STAGE_TOP_P;
            if (verdict == TKD_TOO_HIGH) band->head = tkd_edge_after(winner.logit, TKD_ALL_TIES);
            if (verdict == TKD_TOO_LOW) {
                band->tail = tkd_edge_after(winner.logit, by_id ? winner.token - 1 : -1);
            }
        });
    }
    return {-INFINITY, -1};
}

/* The race, under a cut that may have been deferred. That leaves the band unfit for anything else.
 */
TKD_INLINE tkd_entry tkd_race_deferred(tkd_band *band, const tkd_job *job, float *scratch) {
    if (band->is_deferred) {
        tkd_entry winner = tkd_race_uncut(band, job, scratch);
        if (winner.token >= 0) return winner;
        tkd_settle_cut(band);
    }
    return tkd_race(band, job, scratch);
}

#endif
