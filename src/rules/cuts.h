/* The ways to cut a band. Ties and min_keep are settled here, for every stage and back end. */
#ifndef TKD_RULES_CUTS_H
#define TKD_RULES_CUTS_H

#include "rules/band.h"

TKD_RULE tkd_edge tkd_edge_after(float logit, int32_t token) {
    tkd_edge edge = {logit, token};
    return edge;
}

TKD_RULE bool tkd_is_before(float logit, int32_t token, tkd_edge edge) {
    return logit > edge.logit || (logit == edge.logit && token <= edge.token);
}

TKD_BAND_RULE size_t tkd_count_alive(tkd_band *band) {
    return tkd_band_count(band, tkd_at_least(-FLT_MAX));
}

TKD_BAND_RULE tkd_totals tkd_totals_alive(tkd_band *band) {
    return tkd_band_weigh(band, tkd_band_scale(band));
}

/* The edge after the first `taken` of a crossing's ties. */
TKD_BAND_RULE tkd_edge tkd_edge_within(tkd_band *band, tkd_crossing crossing, uint64_t taken) {
    if (taken >= crossing.ties) return tkd_edge_after(crossing.logit, TKD_ALL_TIES);
    return tkd_edge_after(crossing.logit, tkd_band_tie(band, crossing.logit, (size_t)taken));
}

/* The edge after the first `count` tokens, or after all if there are no more. */
TKD_BAND_RULE tkd_edge tkd_edge_at_count(tkd_band *band, size_t count) {
    if (count == 1) {
        float best = tkd_band_scale(band).best;
        return tkd_edge_after(best, tkd_band_tie(band, best, 1));
    }
    tkd_search search = {false, false, 0, count, 0};
    tkd_crossing crossing = tkd_band_search(band, search);
    if (crossing.logit == -INFINITY) return tkd_edge_after(-FLT_MAX, TKD_ALL_TIES);
    return tkd_edge_within(band, crossing, count - crossing.before);
}

/* Keeps up to the edge, widened to min_keep tokens. */
TKD_BAND_RULE void tkd_keep_to(tkd_band *band, tkd_edge edge, size_t min_keep) {
    if (min_keep > 1 || edge.logit > tkd_band_scale(band).best) {
        tkd_edge least = tkd_edge_at_count(band, min_keep);
        if (tkd_is_before(edge.logit, edge.token, least)) edge = least;
    }
    tkd_band_keep(band, edge);
}

TKD_BAND_RULE void tkd_keep_count(tkd_band *band, size_t count) {
    tkd_band_keep(band, tkd_edge_at_count(band, count));
}

TKD_BAND_RULE void tkd_keep_count_and_ties(tkd_band *band, size_t count) {
    tkd_band_keep(band, tkd_edge_after(tkd_edge_at_count(band, count).logit, TKD_ALL_TIES));
}

TKD_BAND_RULE void tkd_keep_above(tkd_band *band, double score, size_t min_keep) {
    float lowest = tkd_lowest_logit(tkd_band_scale(band), 0, score, false);
    tkd_keep_to(band, tkd_edge_after(lowest, TKD_ALL_TIES), min_keep);
}

/* A least score that depends on the band's totals, and rises or falls steadily with them. */
typedef enum tkd_cutoff {
    TKD_CUTOFF_PROBABILITY,
    TKD_CUTOFF_SURPRISE, /* in bits */
    TKD_CUTOFF_ETA,
    TKD_CUTOFF_TOP_A
} tkd_cutoff;

TKD_RULE double tkd_cutoff_score(tkd_cutoff cutoff, double value, tkd_totals totals) {
    double partition = tkd_partition(totals.mass);
    switch (cutoff) {
    case TKD_CUTOFF_PROBABILITY: break;
    case TKD_CUTOFF_SURPRISE: return tkd_log(partition) - value * TKD_LN2;
    case TKD_CUTOFF_ETA: value = tkd_min(value, sqrt(value) * tkd_exp(-tkd_entropy(totals))); break;
    case TKD_CUTOFF_TOP_A: return tkd_log(value / partition);
    }
    return tkd_log(value * partition);
}

/* A logit that parts the band where the cutoff does. Bounds on the totals are enough when no token
 * lies between the cutoffs that they give. */
TKD_BAND_RULE float tkd_cutoff_logit(tkd_band *band, tkd_cutoff cutoff, double value, double most) {
    tkd_scale scale = tkd_band_scale(band);
    tkd_totals light, heavy;
    if (tkd_band_bracket(band, &light, &heavy)) {
        /* On a level row, rounding alone can put eta's cutoff outside those of its bounds. */
        const double rounding = 1e-12;
        double a = tkd_cutoff_score(cutoff, value, light),
               b = tkd_cutoff_score(cutoff, value, heavy);
        float low = tkd_lowest_logit(scale, 0, tkd_min(tkd_min(a, b) - rounding, most), false);
        float high = tkd_lowest_logit(scale, 0, tkd_min(tkd_max(a, b) + rounding, most), false);
        tkd_window between = {low, tkd_next_below(high)};
        if (tkd_band_count(band, between) == 0) return high;
    }
    double score = tkd_cutoff_score(cutoff, value, tkd_totals_alive(band));
    return tkd_lowest_logit(scale, 0, tkd_min(score, most), false);
}

/* Keeps the tokens that reach the cutoff, and always the best and its ties. */
TKD_BAND_RULE void tkd_keep_cutoff(tkd_band *band, tkd_cutoff cutoff, double value,
                                   size_t min_keep) {
    float lowest = tkd_cutoff_logit(band, cutoff, value, 0);
    tkd_keep_to(band, tkd_edge_after(lowest, TKD_ALL_TIES), min_keep);
}

/* Keeps the shortest prefix that holds this share of the mass. */
TKD_BAND_RULE void tkd_keep_mass(tkd_band *band, double share, size_t min_keep) {
    uint64_t mass = tkd_totals_alive(band).mass;
    tkd_search search = {true, false, 0, tkd_target_mass(mass, share), mass};
    tkd_crossing crossing = tkd_band_search(band, search);
    uint64_t weight = tkd_weight(tkd_band_scale(band), crossing.logit);
    uint64_t taken = (search.target - crossing.before + weight - 1) / weight;
    tkd_keep_to(band, tkd_edge_within(band, crossing, taken), min_keep);
}

/* Keeps the `count` tokens nearest to the centre. Of equally near ones it takes those above the
 * centre first, and on either side those next to the tokens that it has. */
TKD_BAND_RULE void tkd_keep_nearest(tkd_band *band, double centre, size_t count) {
    tkd_scale scale = tkd_band_scale(band);
    tkd_search search = {false, true, centre, count, 0};
    tkd_crossing crossing = tkd_band_search(band, search);
    if (crossing.logit == -INFINITY) return;

    tkd_window rim = tkd_search_window(search, scale, crossing.logit, false);
    tkd_window inner = tkd_search_window(search, scale, crossing.logit, true);
    size_t beyond_rim = tkd_band_count(band, tkd_at_least(tkd_next_above(rim.high)));
    size_t beyond_inner = tkd_band_count(band, tkd_at_least(tkd_next_above(inner.high)));
    size_t wanted = count - (size_t)crossing.before;
    size_t head = beyond_inner - beyond_rim > wanted ? beyond_inner - wanted : beyond_rim;
    if (head > 0) tkd_band_drop(band, tkd_edge_at_count(band, head));
    tkd_keep_count(band, count);
}

/* Keeps the tokens whose score is nearest to the mean, up to this share of the mass, with ties. */
TKD_BAND_RULE void tkd_keep_typical(tkd_band *band, double share, size_t min_keep) {
    tkd_scale scale = tkd_band_scale(band);
    tkd_totals totals = tkd_band_weigh(band, scale);
    tkd_search search = {true, true, tkd_mean_score(totals), tkd_target_mass(totals.mass, share),
                         totals.mass};
    tkd_window kept = tkd_search_window(search, scale, tkd_band_search(band, search).logit, false);
    if (min_keep > 1 && tkd_band_count(band, kept) < min_keep) {
        tkd_keep_nearest(band, search.centre, min_keep);
        return;
    }
    tkd_band_keep(band, tkd_edge_after(kept.low, TKD_ALL_TIES));
    tkd_band_drop(band, tkd_edge_after(tkd_next_above(kept.high), TKD_ALL_TIES));
}

#endif
