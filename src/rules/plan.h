/* What a sampler does to an edited row, as plain data that a GPU can take too. */
#ifndef TKD_RULES_PLAN_H
#define TKD_RULES_PLAN_H

#include "rules/portable.h"

/* The stages in the default order: each with its name in `order`, the parameter that turns it on,
 * other engines' names for it, and llama.cpp's letter. */
#define TKD_STAGES(ROW)                                                                            \
    ROW(TEMPERATURE, "temperature", TEMPERATURE, "temp", 't')                                      \
    ROW(SMOOTHING, "smoothing", SMOOTHING_FACTOR, "smoothing_factor quadratic_sampling quadratic", \
        0)                                                                                         \
    ROW(TOP_N_SIGMA, "top_n_sigma", TOP_N_SIGMA, "nsigma", 's')                                    \
    ROW(TOP_H, "top_h", TOP_H, "", 0)                                                              \
    ROW(TOP_K, "top_k", TOP_K, "", 'k')                                                            \
    ROW(TOP_P, "top_p", TOP_P, "nucleus", 'p')                                                     \
    ROW(MIN_P, "min_p", MIN_P, "", 'm')                                                            \
    ROW(TYPICAL_P, "typical_p", TYPICAL_P, "typical typ_p typ", 'y')                               \
    ROW(EPSILON_CUTOFF, "epsilon_cutoff", EPSILON_CUTOFF, "epsilon", 0)                            \
    ROW(ETA_CUTOFF, "eta_cutoff", ETA_CUTOFF, "eta", 0)                                            \
    ROW(TOP_A, "top_a", TOP_A, "", 0)                                                              \
    ROW(P_LESS, "p_less", P_LESS, "", 0)                                                           \
    ROW(XTC, "xtc", XTC_PROBABILITY, "", 'x')

#define TKD_STAGE_ID(id, ...) TKD_STAGE_##id,
typedef enum tkd_stage { TKD_STAGES(TKD_STAGE_ID) TKD_STAGE_COUNT } tkd_stage;

typedef enum tkd_draw {
    TKD_DRAW_PLAIN,
    TKD_DRAW_MIROSTAT_1,
    TKD_DRAW_MIROSTAT_2,
    TKD_DRAW_ADAPTIVE_P
} tkd_draw;

/* In the order of watermark_algorithm's keywords. */
typedef enum tkd_watermark {
    TKD_WATERMARK_NONE,
    TKD_WATERMARK_GREEN_LIST,
    TKD_WATERMARK_SYNTHID,
    TKD_WATERMARK_GUMBEL,
    TKD_WATERMARK_DUAL_KEY_GUMBEL
} tkd_watermark;

typedef struct tkd_plan {
    int32_t vocab_size;
    bool nan_bans;

    /* Only the stages that are on, in the order in which they run. A temperature of 0 with no
     * dynatemp_range is greedy: it is then the last stage, an XTC that would follow it comes just
     * before it, and the draw is plain. */
    uint8_t stages[TKD_STAGE_COUNT];
    int32_t stage_count;
    int32_t min_keep; /* 1 to vocab_size */

    double temperature, dynatemp_range, dynatemp_exponent;
    double smoothing_factor;
    double top_n_sigma;
    double top_h;
    int32_t top_k;
    bool top_k_keeps_ties;
    double top_p, min_p, typical_p;
    double epsilon_cutoff, eta_cutoff;
    double top_a;
    double xtc_probability, xtc_threshold;
    const int32_t *xtc_protected;
    size_t xtc_protected_count;

    tkd_draw draw;
    double mirostat_tau, mirostat_eta;
    double adaptive_target, adaptive_decay;
    tkd_watermark watermark; /* its keys are not here: see tkd_mark */

    int32_t top_logprobs; /* -1 when off; at most vocab_size */
    bool processed_logprobs;
} tkd_plan;

#define TKD_STAGE_NAME(id, name, ...) name,
static inline const char *tkd_stage_name(tkd_stage stage) {
    static const char *const names[] = {TKD_STAGES(TKD_STAGE_NAME)};
    return stage < TKD_STAGE_COUNT ? names[stage] : "";
}

/* The adaptive state of a new sequence. */
TKD_RULE void tkd_initial_adaptive(const tkd_plan *plan, double adaptive[2]) {
    adaptive[0] = adaptive[1] = 0;
    if (plan->draw == TKD_DRAW_ADAPTIVE_P) {
        adaptive[0] = plan->adaptive_target / (1 - plan->adaptive_decay);
        adaptive[1] = 1 / (1 - plan->adaptive_decay);
    } else if (plan->draw != TKD_DRAW_PLAIN) {
        adaptive[0] = 2 * plan->mirostat_tau;
    }
}

#endif
