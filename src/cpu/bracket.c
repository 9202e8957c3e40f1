/* Bounds on a band's totals, from estimates in single precision. */
#include "cpu/band.h"

/* Sums of e^z, as estimates give them. */
typedef struct estimate_bounds {
    tkd_estimate least, most;
} estimate_bounds;

static estimate_bounds bound_finely(const tkd_band *band, tkd_logits logits, tkd_slope slope) {
    tkd_estimate sums = band->row->kernels->estimate_moment(logits.values, logits.count, slope);
    const double under = 1 - TKD_ESTIMATE_ERROR, over = 1 + TKD_ESTIMATE_ERROR;
    return (estimate_bounds){{sums.mass * under, sums.other * under},
                             {sums.mass * over, sums.other * over}};
}

/* The tail's rough sum is the whole's less the head's, so it bears the rounding of the whole. */
static void add_rough_tail(double whole, double head, double *least, double *most) {
    double rounding = whole * TKD_ESTIMATE_ERROR;
    *least += tkd_max(whole - head - rounding, 0) / TKD_ROUGH_EXCESS;
    *most += whole - head + rounding;
}

/* Most of the mass lies in a few tokens. So a rough pass over all, which costs half as much, and a
 * fine one over those few give bounds that are nearly always close enough. */
static bool bound_roughly(tkd_band *band, tkd_scale scale, tkd_logits logits, float floor,
                          bool *has_bans, estimate_bounds *bounds) {
    const double head_nats = 5;
    tkd_row *row = band->row;
    tkd_slope slope = tkd_slope_of(scale);
    float head_floor = tkd_saturate(scale.best - head_nats * scale.divisor);
    if (head_floor <= floor || tkd_row_find(row, head_floor).count > row->group_count / 4)
        return false;
    tkd_estimate whole =
        row->kernels->estimate_roughly(logits.values, logits.count, slope, has_bans);

    /* Into the spare buffer, which leaves the band's own packing for whoever needs it next. */
    band->spare_holds_old_logits = false;
    tkd_logits head = {band->spare, tkd_row_pack(row, head_floor, band->spare)};
    tkd_estimate rough_head = row->kernels->estimate_roughly(head.values, head.count, slope, NULL);
    *bounds = bound_finely(band, head, slope);
    add_rough_tail(whole.mass, rough_head.mass, &bounds->least.mass, &bounds->most.mass);
    add_rough_tail(whole.other, rough_head.other, &bounds->least.other, &bounds->most.other);
    return true;
}

tkd_bracket tkd_bracket_above(tkd_band *band, tkd_scale scale, float floor, bool roughly,
                              size_t *count) {
    tkd_logits logits = tkd_band_view(band, floor);
    estimate_bounds bounds;
    bool has_bans = true;
    roughly =
        roughly && bound_roughly(band, scale, logits, floor, count ? &has_bans : NULL, &bounds);
    if (!roughly) bounds = bound_finely(band, logits, tkd_slope_of(scale));
    if (count) {
        *count = has_bans
                     ? band->row->kernels->count(logits.values, logits.count, tkd_at_least(floor))
                     : logits.count;
    }
    /* Each weight is rounded by less than 1. The best one's is the unit. */
    double rounding = (double)logits.count;
    tkd_totals light = {(uint64_t)tkd_max(bounds.least.mass * TKD_UNIT - rounding, TKD_UNIT),
                        (uint64_t)(bounds.most.other * TKD_UNIT + rounding)};
    tkd_totals heavy = {(uint64_t)(bounds.most.mass * TKD_UNIT + rounding),
                        (uint64_t)tkd_max(bounds.least.other * TKD_UNIT - rounding, 0)};
    return (tkd_bracket){light, heavy, roughly};
}

bool tkd_band_is_worth_estimating(tkd_band *band) {
    tkd_band_settle(band);
    return band->may_estimate && tkd_allows_estimates(band->scale) &&
           tkd_band_view(band, tkd_band_floor(band)).count >
               TKD_GROUP; /* weighing fewer is as quick */
}

bool tkd_band_bracket(tkd_band *band, tkd_totals *light, tkd_totals *heavy) {
    if (!tkd_band_is_worth_estimating(band)) return false;
    tkd_bracket bracket = tkd_bracket_above(band, band->scale, tkd_band_floor(band), false, NULL);
    *light = bracket.light;
    *heavy = bracket.heavy;
    return true;
}
