#include "cpu/band.h"

static void forget_packed(tkd_band *band) { band->packed_floor = NAN; }

void tkd_band_start(tkd_band *band, float best) {
    assert(tkd_row_maxima_are_fresh(band->row));
    band->scale = tkd_plain_scale(best);
    band->floor = -FLT_MAX;
    band->may_estimate = band->may_defer = false;
    band->deferred.pending = band->spare_holds_old_logits = false;
    forget_packed(band);
}

tkd_logits tkd_band_pack(tkd_band *band, float floor) {
    tkd_row *row = band->row;
    if (band->packed_floor < floor) {
        band->packed_count = row->kernels->inside(band->packed, band->packed_count,
                                                  tkd_at_least(floor), band->packed);
    } else if (band->packed_floor != floor) {
        band->packed_count = tkd_row_pack(row, floor, band->packed);
    }
    band->packed_floor = floor;
    return (tkd_logits){band->packed, band->packed_count};
}

/* Whole groups, bans and all, which is quicker than packing. */
static void widen_groups(tkd_band *band) {
    tkd_row *row = band->row;
    tkd_groups found = tkd_row_find(row, -FLT_MAX);
    for (size_t i = 0; i < found.count; i++) {
        size_t group = tkd_group_at(row, found, i);
        float *logits = band->packed + i * TKD_GROUP;
        if (tkd_row_state(row, group)) {
            memcpy(logits, tkd_row_change(row, group), TKD_GROUP * sizeof *logits);
        } else {
            tkd_row_widen(row, group, logits);
        }
    }
    band->packed_floor = -INFINITY;
    band->packed_count = found.count * TKD_GROUP;
}

tkd_logits tkd_band_view(tkd_band *band, float floor) {
    const tkd_row *row = band->row;
    if (floor > -FLT_MAX) return tkd_band_pack(band, floor);
    if (!(band->packed_floor <= floor)) {
        if (tkd_row_is_source(row))
            return (tkd_logits){(const float *)(const void *)row->source, row->size};
        /* A mask may leave little of each group, and then packing pays. */
        if (row->mask) return tkd_band_pack(band, floor);
        widen_groups(band);
    }
    return (tkd_logits){band->packed, band->packed_count};
}

static tkd_logits survivors(tkd_band *band) {
    tkd_band_settle(band);
    return tkd_band_pack(band, tkd_band_floor(band));
}

tkd_scale tkd_band_scale(tkd_band *band) {
    if (!tkd_defers_tail(band))
        tkd_band_settle(band); /* which may move the best token or the divisor */
    return band->scale;
}

size_t tkd_band_count(tkd_band *band, tkd_window window) {
    tkd_band_settle(band);
    tkd_logits logits =
        tkd_band_view(band, window.low > tkd_band_floor(band) ? window.low : tkd_band_floor(band));
    return band->row->kernels->count(logits.values, logits.count, window);
}

tkd_totals tkd_band_weigh(tkd_band *band, tkd_scale scale) {
    tkd_band_settle(band);
    tkd_logits logits = tkd_band_view(band, tkd_band_floor(band));
    return band->row->kernels->weigh(logits.values, logits.count, &scale);
}

tkd_spread tkd_band_spread(tkd_band *band, double per_depth) {
    tkd_logits logits = survivors(band);
    return band->row->kernels->spread(logits.values, logits.count, &band->scale, per_depth);
}

float tkd_band_worst(tkd_band *band) {
    tkd_logits logits = survivors(band);
    return band->row->kernels->minimum(logits.values, logits.count);
}

float tkd_band_logit(tkd_band *band, int32_t token) {
    tkd_band_settle(band);
    size_t group = (size_t)token / TKD_GROUP;
    if (band->row->maxima[group] < tkd_band_floor(band)) return -INFINITY;
    float logit = tkd_row_open(band->row, group)[token % TKD_GROUP];
    return logit >= tkd_band_floor(band) ? logit : -INFINITY;
}

static uint64_t ties_in(tkd_row *row, size_t group, float logit) {
    return row->kernels->match(tkd_row_open(row, group), (tkd_window){logit, logit});
}

int32_t tkd_band_tie(tkd_band *band, float logit, size_t nth) {
    tkd_band_settle(band);
    tkd_row *row = band->row;
    tkd_groups found = tkd_row_find(row, logit);
    for (size_t i = 0; i < found.count; i++) {
        uint64_t ties = ties_in(row, tkd_group_at(row, found, i), logit);
        size_t count = (size_t)__builtin_popcountll(ties);
        if (nth > count) {
            nth -= count;
            continue;
        }
        while (--nth) ties &= ties - 1;
        return (int32_t)((size_t)tkd_group_at(row, found, i) * TKD_GROUP + tkd_lowest_bit(ties));
    }
    return TKD_ALL_TIES;
}

void tkd_band_divide(tkd_band *band, double temperature) {
    /* A race under a deferred typical cut scores from a best token that may be gone, which is
     * precise enough only while the scores stay moderate. */
    if (temperature < 0.01) tkd_band_settle(band);
    band->scale = tkd_divided(band->scale, temperature);
}

void tkd_band_smooth(tkd_band *band, double factor) {
    tkd_band_settle(band);
    band->scale = tkd_smoothed(band->scale, factor);
}

/* The tokens of a group that lie after `token`. */
static uint64_t tokens_after(size_t group, int32_t token) {
    size_t token_group = (size_t)token / TKD_GROUP;
    if (group != token_group) return group > token_group ? UINT64_MAX : 0;
    return UINT64_MAX << (token % TKD_GROUP) << 1;
}

uint32_t tkd_band_rank_of(tkd_band *band, int32_t token) {
    float logit = tkd_band_logit(band, token);
    if (logit == -INFINITY) return 0;
    tkd_row *row = band->row;
    tkd_groups found = tkd_row_find(row, logit);
    uint32_t rank = 0;
    for (size_t i = 0; i < found.count; i++) {
        size_t group = tkd_group_at(row, found, i);
        uint64_t reach = row->kernels->match(tkd_row_open(row, group), tkd_at_least(logit));
        uint64_t later_ties = ties_in(row, group, logit) & tokens_after(group, token);
        rank += (uint32_t)__builtin_popcountll(reach & ~later_ties);
    }
    return rank;
}

static void ban_lost_ties(tkd_band *band, tkd_edge edge) {
    tkd_row *row = band->row;
    tkd_groups found = tkd_row_find(row, edge.logit);
    for (size_t i = 0; i < found.count; i++) {
        size_t group = tkd_group_at(row, found, i);
        uint64_t after = tokens_after(group, edge.token);
        if (after == UINT64_MAX && row->maxima[group] == edge.logit) {
            row->maxima[group] = -INFINITY; /* it has nothing better than a lost tie */
        } else if (after) {
            tkd_row_ban(row, group, ties_in(row, group, edge.logit) & after);
        }
    }
    forget_packed(band);
}

void tkd_band_keep(tkd_band *band, tkd_edge edge) {
    /* Raising the floor commutes with a deferred cut of the tail, so that may go on waiting. */
    if (edge.token != TKD_ALL_TIES || !tkd_defers_tail(band)) tkd_band_settle(band);
    if (edge.logit < band->floor) return;
    band->floor = edge.logit;
    if (edge.token != TKD_ALL_TIES) ban_lost_ties(band, edge);
}

void tkd_band_drop(tkd_band *band, tkd_edge edge) {
    tkd_band_settle(band);
    if (edge.logit > band->scale.best) return;
    tkd_row *row = band->row;
    tkd_groups found = tkd_row_find(row, edge.logit);
    for (size_t i = 0; i < found.count; i++) {
        size_t group = tkd_group_at(row, found, i);
        uint64_t reach = row->kernels->match(tkd_row_open(row, group), tkd_at_least(edge.logit));
        uint64_t after = tokens_after(group, edge.token);
        tkd_row_ban(row, group, after ? reach & ~(ties_in(row, group, edge.logit) & after) : reach);
    }
    assert(tkd_row_maxima_are_fresh(row));
    band->scale = tkd_rebased(band->scale, tkd_row_best(row));
    forget_packed(band);
}

static void adapt(tkd_band *band) {
    tkd_row *row = band->row;
    for (size_t group = 0; group < row->group_count; group++) {
        if (row->maxima[group] < tkd_band_floor(band)) {
            row->maxima[group] = -INFINITY;
            continue;
        }
        float *logits = tkd_row_change(row, group);
        memcpy(band->spare + group * TKD_GROUP, logits, TKD_GROUP * sizeof *logits);
        row->kernels->adapt(logits, tkd_band_floor(band), &band->adaptation);
        tkd_row_refresh_maximum(row, group);
    }
    tkd_band_start(band, tkd_row_best(row));
    band->spare_holds_old_logits = true;
}

void tkd_band_apply_adaptive(tkd_band *band, const tkd_plan *plan, const double adaptive[2]) {
    if (plan->draw == TKD_DRAW_ADAPTIVE_P) {
        uint64_t mass = tkd_totals_alive(band).mass;
        band->adaptation = tkd_adaptation_for(plan, adaptive, band->scale, mass);
        adapt(band);
    } else if (plan->draw != TKD_DRAW_PLAIN) {
        tkd_mirostat_cut(band, plan, adaptive[0]);
    }
}
