/* Mirostat and adaptive-p: the draws that depend on what they drew before. */
#ifndef TKD_RULES_ADAPTIVE_H
#define TKD_RULES_ADAPTIVE_H

#include "rules/cuts.h"

/* Mirostat 1's k: it fits Zipf's exponent to these ranked logits, and solves for a surprise of mu.
 */
TKD_RULE size_t tkd_mirostat_count(tkd_scale scale, const float *logits, size_t count, double mu,
                                   int32_t vocab_size) {
    double products = 0, squares = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        double rank_step = tkd_log((double)(i + 2) / (double)(i + 1));
        products += rank_step * (tkd_score(scale, logits[i]) - tkd_score(scale, logits[i + 1]));
        squares += rank_step * rank_step;
    }
    if (!(products > 0)) return (size_t)vocab_size; /* all tie, so no rank is special */

    double zipf = products / squares, excess = zipf - 1, log_size = tkd_log(vocab_size);
    double factor = fabs(excess) < 1e-9 ? 1 / log_size : excess / (1 - tkd_exp(-excess * log_size));
    double k = tkd_exp((tkd_log(factor) + mu * TKD_LN2) / zipf);
    return (size_t)tkd_clamp(k, 1, vocab_size);
}

TKD_BAND_RULE void tkd_mirostat_cut(tkd_band *band, const tkd_plan *plan, double mu) {
    if (plan->draw == TKD_DRAW_MIROSTAT_2) {
        float lowest = tkd_cutoff_logit(band, TKD_CUTOFF_SURPRISE, mu, DBL_MAX);
        tkd_keep_to(band, tkd_edge_after(lowest, TKD_ALL_TIES), 1);
        return;
    }
    size_t count = TKD_FIRST_MOST;
    const float *first = tkd_band_first(band, &count);
    count = tkd_mirostat_count(tkd_band_scale(band), first, count, mu, plan->vocab_size);
    if (count < (size_t)plan->vocab_size) tkd_keep_count(band, count);
}

/* `logprob` is the drawn token's, after the cut. */
TKD_RULE void tkd_mirostat_update(const tkd_plan *plan, double logprob, double adaptive[2]) {
    double excess_surprise = -logprob * TKD_LOG2E - plan->mirostat_tau;
    adaptive[0] = tkd_clamp(adaptive[0] - plan->mirostat_eta * excess_surprise, -DBL_MAX, DBL_MAX);
}

/* Adaptive-p gives each token a new logit, which peaks where its probability meets the aim. */
typedef struct tkd_adaptation {
    tkd_scale scale; /* of the old logits */
    double per_mass;
    double aim;
} tkd_adaptation;

#define TKD_ADAPTIVE_PEAK 5.0
#define TKD_ADAPTIVE_SHARPNESS 10.0
#define TKD_ADAPTIVE_PER_WIDTH (1 / 0.3)

TKD_RULE tkd_adaptation tkd_adaptation_for(const tkd_plan *plan, const double adaptive[2],
                                           tkd_scale scale, uint64_t mass) {
    double recent = adaptive[1] > 0 ? adaptive[0] / adaptive[1] : plan->adaptive_target;
    tkd_adaptation adaptation = {scale, 1 / (double)mass,
                                 tkd_clamp(2 * plan->adaptive_target - recent, 0, 1)};
    return adaptation;
}

TKD_RULE double tkd_old_probability(tkd_adaptation adaptation, float old_logit) {
    return tkd_unrounded_weight(tkd_exponent(adaptation.scale, old_logit)) * adaptation.per_mass;
}

TKD_RULE float tkd_adapted_logit(tkd_adaptation adaptation, float old_logit) {
    double miss =
        fabs(tkd_old_probability(adaptation, old_logit) - adaptation.aim) * TKD_ADAPTIVE_PER_WIDTH;
    return (float)(TKD_ADAPTIVE_PEAK - TKD_ADAPTIVE_SHARPNESS * miss * miss / (1 + miss));
}

TKD_RULE void tkd_adaptive_p_update(const tkd_plan *plan, double old_probability,
                                    double adaptive[2]) {
    adaptive[0] = old_probability + plan->adaptive_decay * adaptive[0];
    adaptive[1] = 1 + plan->adaptive_decay * adaptive[1];
}

#endif
