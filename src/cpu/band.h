/* The CPU's band: the logits of a row that reach a floor. A cut at the tail raises the floor; lost
 * ties and a dropped head are banned in the row. rules/band.h declares the operations. */
#ifndef TKD_CPU_BAND_H
#define TKD_CPU_BAND_H

#include "cpu/row.h"

/* A stage that has not been run yet, and the band that it applies to. */
typedef struct tkd_deferred_cut {
    bool pending;
    tkd_stage stage;
    float floor;
    double divisor;
    double share;         /* of top-p or typical */
    const tkd_plan *plan; /* of any other */
    float sure; /* a cutoff lies no higher than this, and no lower than the band's floor */
} tkd_deferred_cut;

struct tkd_band {
    tkd_row *row;
    tkd_scale scale;
    float floor;
    bool may_estimate, may_defer;
    tkd_deferred_cut deferred;

    /* Two buffers with room for the whole row. */
    float *packed, *spare;
    bool spare_holds_old_logits; /* adaptive-p's, until a search needs the buffer */
    /* If `packed_floor` is not NaN, `packed` holds the logits that reach it, in any order. */
    float packed_floor;
    size_t packed_count;
    float first[TKD_FIRST_MOST];
    tkd_adaptation adaptation; /* the last that tkd_band_apply_adaptive applied */
};

typedef struct tkd_logits {
    const float *values;
    size_t count;
} tkd_logits;

/* Starts on every token of a loaded row, which has a finite best logit. */
void tkd_band_start(tkd_band *band, float best);

/* The logits that reach `floor`, in band->packed. */
tkd_logits tkd_band_pack(tkd_band *band, float floor);

/* The same, but it avoids the copy where it can, and so may hold -inf too. */
tkd_logits tkd_band_view(tkd_band *band, float floor);

/* Whether the logits that reach `floor` are packed already, and fewer than the row's maxima. */
static inline bool tkd_band_is_short(const tkd_band *band, float floor) {
    return band->packed_floor <= floor && band->packed_count <= band->row->group_count;
}

/* Offers to defer a stage that tkd_run_stage itself would not. It leaves the stages after it alone.
 */
bool tkd_band_defer_stage(tkd_band *band, const tkd_plan *plan, int32_t index);

/* Whether what is deferred, if anything, only drops the lowest tokens. */
static inline bool tkd_defers_tail(const tkd_band *band) {
    return band->deferred.stage != TKD_STAGE_TYPICAL_P &&
           band->deferred.stage != TKD_STAGE_TEMPERATURE;
}

/* Makes the deferred cut, if there is one. */
void tkd_band_settle(tkd_band *band);

/* The lowest logit alive. Whatever reads the survivors asks for it here, since under a
 * deferred cut some tokens above it are dead. */
static inline float tkd_band_floor(const tkd_band *band) {
    assert(!band->deferred.pending);
    return band->floor;
}

/* Whether single-precision estimates hold under this scale, with no overflow. */
static inline bool tkd_allows_estimates(tkd_scale scale) {
    return !scale.squared && fabsf(scale.best) < 1e30f && scale.divisor > 1e-20 &&
           scale.divisor < 1e20;
}

static inline tkd_slope tkd_slope_of(tkd_scale scale) {
    return (tkd_slope){scale.best, (float)tkd_rate(scale)};
}

/* `light` has at most the mass and at least the moment, and `heavy` the reverse. */
typedef struct tkd_bracket {
    tkd_totals light, heavy;
    bool is_rough;
} tkd_bracket;

/* Bounds on the totals of the logits that reach `floor`, and unless `count` is NULL their number.
 * The scale must allow estimates. Rough bounds are cheaper, and a few percent apart. */
tkd_bracket tkd_bracket_above(tkd_band *band, tkd_scale scale, float floor, bool roughly,
                              size_t *count);
bool tkd_band_is_worth_estimating(tkd_band *band);

/* Writes the first `count` tokens in rank order, or as many as there are, with their logits in the
 * `logprob` fields. Returns how many. */
size_t tkd_band_rank(tkd_band *band, size_t count, tokdraw_logprob *ranked);

/* A token's rank among the survivors, from 1, or 0 if it is dead. */
uint32_t tkd_band_rank_of(tkd_band *band, int32_t token);

/* Applies mirostat's cut or adaptive-p's new logits, if the plan has either. */
void tkd_band_apply_adaptive(tkd_band *band, const tkd_plan *plan, const double adaptive[2]);

/* A survivor's logit from before adaptive-p. */
static inline float tkd_band_old_logit(const tkd_band *band, int32_t token) {
    assert(band->spare_holds_old_logits);
    return band->spare[token];
}

#endif
