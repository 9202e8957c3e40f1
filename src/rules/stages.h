/* The stages, each written once against the band. docs/parameters.md says what they mean. */
#ifndef TKD_RULES_STAGES_H
#define TKD_RULES_STAGES_H

#include "rules/cuts.h"
#include "rules/noise.h"

/* It rises with the entropy. */
TKD_RULE double tkd_dynamic_temperature(const tkd_plan *plan, double entropy, size_t alive) {
    double flatness = tkd_min(entropy / tkd_log((double)alive), 1);
    double low = tkd_max(plan->temperature - plan->dynatemp_range, 0);
    double high = tkd_min(plan->temperature + plan->dynatemp_range, DBL_MAX);
    return low + (high - low) * tkd_pow(flatness, plan->dynatemp_exponent);
}

TKD_BAND_RULE void tkd_stage_temperature(tkd_band *band, const tkd_plan *plan) {
    if (plan->dynatemp_range == 0) {
        if (plan->temperature == 0) {
            tkd_keep_count(band, 1);
        } else {
            tkd_band_divide(band, plan->temperature);
        }
        return;
    }
    size_t alive = tkd_count_alive(band);
    if (alive == 1) return;
    tkd_band_divide(band,
                    tkd_dynamic_temperature(plan, tkd_entropy(tkd_totals_alive(band)), alive));
}

TKD_BAND_RULE void tkd_stage_top_n_sigma(tkd_band *band, double sigmas, size_t min_keep) {
    tkd_scale scale = tkd_band_scale(band);
    float worst = tkd_band_worst(band);
    if (tkd_depth(scale, worst) == 0) return;
    tkd_spread spread = tkd_band_spread(band, 1 / tkd_depth(scale, worst));
    double units = (double)tkd_count_alive(band) * TKD_UNIT;
    double mean = (double)spread.sum / units;
    double variance = tkd_max((double)spread.sum_of_squares / units - mean * mean, 0);
    tkd_keep_above(band, sigmas * sqrt(variance) * tkd_score(scale, worst), min_keep);
}

/* -p ln p times the sum of e^z. Weights will not do here: when the best token holds nearly all the
 * mass, the entropy comes from tokens whose weights round to 0. */
TKD_RULE double tkd_entropy_term(tkd_scale scale, float logit, double log_sum) {
    double score = tkd_score(scale, logit);
    return tkd_exp(score) * (log_sum - score);
}

/* How many of these ranked logits fit in a share of their own entropy. */
TKD_RULE size_t tkd_count_within_entropy(tkd_scale scale, const float *logits, size_t count,
                                         double share) {
    if (share == 1) return count;
    double others = 0, entropy = 0;
    for (size_t i = 1; i < count; i++) others += tkd_exp(tkd_score(scale, logits[i]));
    double log_sum = tkd_log1p(others);
    for (size_t i = 0; i < count; i++) entropy += tkd_entropy_term(scale, logits[i], log_sum);

    /* The allowance lets equal tokens fill the share exactly. */
    double running = 0, most = share * entropy * (1 + 0x1p-40);
    for (size_t i = 0; i < count; i++) {
        running += tkd_entropy_term(scale, logits[i], log_sum);
        if (running >= most) return i;
    }
    return count;
}

TKD_BAND_RULE void tkd_stage_top_h(tkd_band *band, double share, size_t min_keep) {
    size_t count = TKD_FIRST_MOST;
    const float *first = tkd_band_first(band, &count);
    count = tkd_count_within_entropy(tkd_band_scale(band), first, count, share);
    tkd_keep_count(band, count > min_keep ? count : min_keep);
}

/* Keeps the tokens that are at least this likely relative to the best, and so all its ties. */
TKD_BAND_RULE void tkd_keep_ratio(tkd_band *band, double ratio, size_t min_keep) {
    tkd_keep_above(band, tkd_log(tkd_min(ratio, 1)), min_keep);
}

TKD_BAND_RULE void tkd_stage_p_less(tkd_band *band, size_t min_keep) {
    /* The squares of the weights are the weights at half the temperature. */
    uint64_t squares = tkd_band_weigh(band, tkd_divided(tkd_band_scale(band), 0.5)).mass;
    tkd_keep_ratio(band, (double)squares / (double)tkd_totals_alive(band).mass, min_keep);
}

/* Returns whether it removed a token. */
TKD_BAND_RULE bool tkd_stage_xtc(tkd_band *band, const tkd_plan *plan, tkd_noise noise) {
    if (tkd_coin(noise, TKD_COIN_XTC) >= plan->xtc_probability) return false;
    float lowest = tkd_cutoff_logit(band, TKD_CUTOFF_PROBABILITY, plan->xtc_threshold, DBL_MAX);
    size_t likely = tkd_band_count(band, tkd_at_least(lowest));
    if (likely < 2) return false;
    if (plan->min_keep > 1 && tkd_count_alive(band) - (likely - 1) < (size_t)plan->min_keep) {
        return false;
    }
    tkd_edge edge = tkd_edge_at_count(band, likely - 1);
    for (size_t i = 0; i < plan->xtc_protected_count; i++) {
        int32_t token = plan->xtc_protected[i];
        if (tkd_is_before(tkd_band_logit(band, token), token, edge)) return false;
    }
    tkd_band_drop(band, edge);
    return true;
}

/* Returns whether XTC fired. */
TKD_BAND_RULE bool tkd_run_stage(tkd_band *band, const tkd_plan *plan, tkd_stage stage,
                                 tkd_noise noise) {
    size_t min_keep = (size_t)plan->min_keep;
    switch (stage) {
    case TKD_STAGE_TEMPERATURE: tkd_stage_temperature(band, plan); break;
    case TKD_STAGE_SMOOTHING: tkd_band_smooth(band, plan->smoothing_factor); break;
    case TKD_STAGE_TOP_N_SIGMA: tkd_stage_top_n_sigma(band, plan->top_n_sigma, min_keep); break;
    case TKD_STAGE_TOP_H: tkd_stage_top_h(band, plan->top_h, min_keep); break;
    case TKD_STAGE_TOP_K:
        if (plan->top_k_keeps_ties) {
            tkd_keep_count_and_ties(band, (size_t)plan->top_k);
        } else {
            tkd_keep_count(band, (size_t)plan->top_k);
        }
        break;
    case TKD_STAGE_TOP_P:
        if (plan->top_p == 1) break; /* a decay has yet to begin */
        if (min_keep == 1 && tkd_band_defer(band, stage, plan->top_p)) break;
        tkd_keep_mass(band, plan->top_p, min_keep);
        break;
    case TKD_STAGE_MIN_P: tkd_keep_ratio(band, plan->min_p, min_keep); break;
    case TKD_STAGE_TYPICAL_P:
        if (min_keep == 1 && tkd_band_defer(band, stage, plan->typical_p)) break;
        tkd_keep_typical(band, plan->typical_p, min_keep);
        break;
    case TKD_STAGE_EPSILON_CUTOFF:
        tkd_keep_cutoff(band, TKD_CUTOFF_PROBABILITY, plan->epsilon_cutoff, min_keep);
        break;
    case TKD_STAGE_ETA_CUTOFF:
        tkd_keep_cutoff(band, TKD_CUTOFF_ETA, plan->eta_cutoff, min_keep);
        break;
    case TKD_STAGE_TOP_A: tkd_keep_cutoff(band, TKD_CUTOFF_TOP_A, plan->top_a, min_keep); break;
    case TKD_STAGE_P_LESS: tkd_stage_p_less(band, min_keep); break;
    case TKD_STAGE_XTC: return tkd_stage_xtc(band, plan, noise);
    case TKD_STAGE_COUNT: break;
    }
    return false;
}

#endif
