/* Bounds on a row's masses, in single precision, from what the scan kept of each group. A mass here
 * is a sum of e^z.
 *
 * How far they can be out. A token's x is within 3 roundings, 1.8e-7 of itself. Past 41 bits its
 * weight is less than half a unit of 2^-40, and before that the weight is within 41 ln 2 times
 * 1.8e-7, or 5.2e-6. Two calls of exp2f, each within 2 ulp, and a product add 6e-7. Every term is
 * positive, so each addition that it goes through adds 6e-8: under 32 in a group and across the
 * block, and one for each piece or group that a thread takes. */
#ifndef TKD_CUDA_ESTIMATE_CUH
#define TKD_CUDA_ESTIMATE_CUH

#include "cuda/kernel/visit.cuh"

TKD_INLINE float tkd_estimate_error(const tkd_row *row) {
    return 1e-5f + 6e-8f * (float)(row->size / (TKD_PIECE * TKD_THREADS));
}

/* The exact integer sum, over 2^40, lies between these. */
struct tkd_bracket {
    double least, most;
};

/* Rounding moves each exact weight by half a unit, and the tokens past 41 bits are out by less. */
TKD_INLINE tkd_bracket tkd_widened(const tkd_band *band, float least, float most) {
    double error = tkd_estimate_error(&band->row), rounding = (band->row.size + 2) / TKD_UNIT;
    return {tkd_max(least * (1 - error) - rounding, 0), most * (1 + error) + rounding};
}

/* Whether single precision holds under this scale, with no overflow. */
TKD_INLINE bool tkd_suits_floats(tkd_scale scale) {
    return !scale.squared && fabsf(scale.best) < 1e30f && scale.divisor > 1e-20 &&
           scale.divisor < 1e20;
}

/* Whether the band is still the row that the scan weighed. */
TKD_INLINE bool tkd_has_estimates(const tkd_band *band) {
    return band->row.masses && !band->row.only_infinite && band->head.logit == INFINITY &&
           band->tail.logit == -FLT_MAX && band->tail.token == TKD_ALL_TIES &&
           band->scale.divisor == band->estimate_divisor && tkd_suits_floats(band->scale);
}

TKD_INLINE float tkd_rough_weight(const tkd_band *band, float logit) {
    return exp2f(-tkd_bits_below(band->scale.best, logit, band->row.rate));
}

/* The whole row's mass, and its moment in bits. */
TKD_OUTLINE tkd_float_pair tkd_estimate_totals(const tkd_band *band) {
    const tkd_row *row = &band->row;
    tkd_float_pair sums = {0, 0};
    tkd_visit_maxima(row, [&](float maximum, uint32_t group) {
        float bits = tkd_bits_below(band->scale.best, maximum, row->rate), weight = exp2f(-bits);
        sums.first += weight * row->masses[group];
        sums.second += weight * fmaf(bits, row->masses[group], row->moments[group]);
    });
    return tkd_block_sum_pair(sums);
}

/* The least and the most mass that a group can have between two edges. */
TKD_INLINE tkd_float_pair tkd_bound_group(const tkd_band *band, float maximum, uint32_t group,
                                          tkd_edge head, tkd_edge tail) {
    if (maximum < tail.logit) return {0, 0};
    const tkd_row *row = &band->row;
    float mass = row->masses[group] * (1 + tkd_estimate_error(row));
    /* A second token before the tail would weigh at least this much. */
    float second = exp2f((tail.logit - maximum) * row->rate) * (1 - tkd_estimate_error(row));
    if (mass < 1 + second) mass = 1;
    float weight = tkd_rough_weight(band, maximum);
    bool is_inside = maximum > tail.logit && maximum < head.logit;
    return {is_inside ? weight : 0, (maximum > head.logit ? mass - 1 : mass) * weight};
}

/* The mass of the whole row between two edges, whatever the band's own. It reads no logit but those
 * of the groups before `opened`, and needs `gaps` as scratch, one for each group. */
TKD_OUTLINE tkd_bracket tkd_mass_between(tkd_band *band, tkd_edge head, tkd_edge tail, bool opens,
                                         float *gaps) {
    tkd_float_pair sums = {0, 0};
    tkd_visit_maxima(&band->row, [&](float maximum, uint32_t group) {
        tkd_float_pair bounds = tkd_bound_group(band, maximum, group, head, tail);
        bool is_opened = opens && bounds.first != bounds.second;
        if (opens) gaps[group] = is_opened;
        if (!is_opened) sums = {sums.first + bounds.first, sums.second + bounds.second};
    });
    if (opens) {
        float read = 0;
        tkd_visit_pieces(
            band, gaps, tkd_at_least(1), TKD_SPAN, [&](tkd_piece piece, int32_t first) {
                float mass = 0;
                TKD_UNROLL
                for (int32_t i = 0; i < (int32_t)TKD_PIECE; i++) {
                    bool counts = tkd_is_between(piece.logit[i], first + i, head, tail);
                    mass += counts ? tkd_rough_weight(band, piece.logit[i]) : 0;
                }
                read += mass;
            });
        sums = {sums.first + read, sums.second + read};
    }
    sums = tkd_block_sum_pair(sums);
    return tkd_widened(band, sums.first, sums.second);
}

#endif
