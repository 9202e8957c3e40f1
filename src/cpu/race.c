/* The Gumbel-max draw, by branch and bound.
 *
 * Why it is exact. Token i has weight w_i = e^z_i and an independent exponential time E_i. Then
 * E_i / w_i is exponential with rate w_i, and the least of such times is token i's with probability
 * w_i / sum of w. In logarithms, the greatest z_i - ln E_i wins; -ln E_i is Gumbel noise.
 *
 * Why most noise is never made. The least of 64 exponential times is exponential with mean 1/64,
 * belongs to any of them alike, and leaves the other 63 later by fresh exponential times, as they
 * have no memory. rules/noise.h makes a group's times in just that way, so one random number gives
 * the earliest, E_min, and
 *
 *     z_i - ln E_i  <=  z(the group's maximum) - ln E_min      for each token of the group.
 *
 * A group or token whose bound is below the leader's result cannot win, and is skipped.
 *
 * Why the bounds hold in floating point. They use u for E = -ln(1 - u) >= u, and a logarithm that
 * never errs upwards, so both only raise a bound. What is left is rounding, which MARGIN covers.
 * Whoever passes the bounds is worked out exactly as docs/arithmetic.md says, so neither they nor
 * the order of the groups can change the winner. */
#include "cpu/race.h"

/* In bits. Bounds are compared with this much to spare, far more than their rounding. */
#define MARGIN 1e-5
#define CLOSE 1e-7

/* Never above log2(x), and at most 0.09 below. */
static double log2_floor(double x) { return (double)(int64_t)tkd_double_bits(x) * 0x1p-52 - 1023; }

static double exact_score(const tkd_race *race, uint32_t token, float logit) {
    double score = tkd_score(race->band->scale, logit);
    if (!race->subtracted) return score;
    return tkd_log(tkd_max(tkd_exp(score) - race->subtracted[token] * race->partition, 0));
}

static void finish_exactly(tkd_race *race, uint32_t token, float logit, double arrival) {
    if (race->on_rival) {
        race->on_rival(race->rival_data, (int32_t)token);
        return;
    }
    double score = exact_score(race, token, logit);
    if (score == -INFINITY) return;
    double result = score - tkd_log(arrival);
    race->close |= fabs(result - race->result) < CLOSE;
    if (result > race->result || (result == race->result && (int32_t)token < race->token)) {
        race->token = (int32_t)token;
        race->logit = logit;
        race->result = result;
        race->to_beat = result * TKD_LOG2E - MARGIN;
    }
}

/* Bounds the group, then its earliest token, then the others: all at once by the group's earliest
 * time, and then each by its own. */
static void run_group(tkd_race *race, uint32_t group, double rate) {
    tkd_row *row = race->band->row;
    tkd_scale scale = race->band->scale;
    uint64_t group_bits = tkd_group_bits(race->noise, race->purpose, group);
    double earliest = tkd_uniform(group_bits) / TKD_GROUP;
    double head_start = -log2_floor(earliest);
    if (tkd_depth(scale, row->maxima[group]) * rate + head_start < race->to_beat) return;

    const float *logits = tkd_row_open(row, group);
    uint32_t first_lane = group_bits % TKD_GROUP;
    float logit = logits[first_lane];
    if (logit >= race->runners.low && logit <= race->runners.high &&
        tkd_depth(scale, logit) * rate + head_start >= race->to_beat) {
        uint32_t token = group * TKD_GROUP + first_lane;
        finish_exactly(race, token, logit, tkd_arrival(group_bits, 0, token));
    }

    tkd_window hopeful = race->runners;
    if (!scale.squared) {
        double lowest = scale.base + (race->to_beat - head_start) * scale.divisor * TKD_LN2;
        if (lowest > hopeful.low) hopeful.low = tkd_saturate(lowest);
    }
    uint64_t lanes = row->kernels->match(logits, hopeful) & ~(UINT64_C(1) << first_lane);
    for (; lanes; lanes &= lanes - 1) {
        uint32_t lane = (uint32_t)tkd_lowest_bit(lanes), token = group * TKD_GROUP + lane;
        double exponent = tkd_depth(scale, logits[lane]) * rate;
        if (exponent + head_start < race->to_beat) continue;
        uint64_t token_bits = tkd_token_bits(race->noise, race->purpose, token);
        if (exponent - log2_floor(earliest + tkd_uniform(token_bits)) < race->to_beat) continue;
        finish_exactly(race, token, logits[lane], tkd_arrival(group_bits, token_bits, token));
    }
}

/* A watermark's times are each token's own, so all that bounds a group is the least there is. */
static void run_keyed_group(tkd_race *race, uint32_t group, double rate) {
    const double head_start = 24;
    tkd_row *row = race->band->row;
    tkd_scale scale = race->band->scale;
    if (tkd_depth(scale, row->maxima[group]) * rate + head_start < race->to_beat) return;

    const float *logits = tkd_row_open(row, group);
    tkd_random block = {0, 0};
    uint32_t block_end = 0;
    for (uint64_t lanes = row->kernels->match(logits, race->runners); lanes; lanes &= lanes - 1) {
        uint32_t lane = (uint32_t)tkd_lowest_bit(lanes), token = group * TKD_GROUP + lane;
        double exponent = tkd_depth(scale, logits[lane]) * rate;
        if (exponent + head_start < race->to_beat) continue;
        if (token >= block_end) {
            block = tkd_keyed_block(*race->keyed, token);
            block_end = (token / TKD_KEYED_BLOCK + 1) * TKD_KEYED_BLOCK;
        }
        double uniform = tkd_keyed_uniform(block, token);
        if (exponent - log2_floor(1 - uniform) < race->to_beat) continue;
        finish_exactly(race, token, logits[lane], -tkd_log(uniform));
    }
}

/* The best group goes first, as its leader rules out the most. */
static void run_few_groups(tkd_race *race, tkd_groups groups, double rate) {
    const tkd_row *row = race->band->row;
    size_t best = 0;
    for (size_t i = 1; i < groups.count; i++) {
        if (row->maxima[tkd_group_at(row, groups, i)] >
            row->maxima[tkd_group_at(row, groups, best)])
            best = i;
    }
    for (size_t i = 0; i < groups.count; i++) {
        uint32_t group = tkd_group_at(row, groups, i == 0 ? best : i == best ? 0 : i);
        if (race->keyed) {
            run_keyed_group(race, group, rate);
        } else {
            run_group(race, group, rate);
        }
    }
}

static void bound_groups(tkd_race *race, size_t padded, double rate) {
    const tkd_row *row = race->band->row;
    tkd_scale scale = race->band->scale;
    race->has_bounds = true;
    if (tkd_allows_estimates(scale)) {
        row->kernels->bound_race(row->maxima, padded, race->runners.low, tkd_slope_of(scale),
                                 race->noise, race->purpose, race->bounds);
        return;
    }
    for (size_t group = 0; group < padded; group++) {
        float highest = row->maxima[group];
        race->bounds[group] = highest < race->runners.low
                                  ? -INFINITY
                                  : tkd_saturate(tkd_depth(scale, highest) * rate);
    }
    row->kernels->bound_race(race->bounds, padded, -FLT_MAX, (tkd_slope){0, 1}, race->noise,
                             race->purpose, race->bounds);
}

/* Opens groups in rough order of their bounds, until no bound beats the leader. */
static void run_many_groups(tkd_race *race, double rate) {
    tkd_row *row = race->band->row;
    size_t padded = tkd_padded_groups_for(row->size);
    if (!race->has_bounds) bound_groups(race, padded, rate);

    float done = INFINITY, level = row->kernels->maximum(race->bounds, padded);
    for (double stride = 2; done > -FLT_MAX && done > race->to_beat; stride *= 2) {
        level = tkd_next_below(tkd_saturate(tkd_max(level - stride, race->to_beat)));
        if (level < -FLT_MAX) level = -FLT_MAX;
        tkd_groups hopeful = tkd_row_find_by(row, race->bounds, level);
        for (size_t i = 0; i < hopeful.count; i++) {
            uint32_t group = tkd_group_at(row, hopeful, i);
            if (race->bounds[group] < done && race->bounds[group] >= race->to_beat)
                run_group(race, group, rate);
        }
        done = level;
    }
}

/* A lone runner, as under greedy, needs no noise. */
static bool wins_unopposed(tkd_race *race, uint32_t group) {
    tkd_row *row = race->band->row;
    const float *logits = tkd_row_open(row, group);
    uint64_t lanes = row->kernels->match(logits, race->runners);
    if (race->subtracted || !lanes || lanes & (lanes - 1)) return false;
    race->token = (int32_t)((size_t)group * TKD_GROUP + tkd_lowest_bit(lanes));
    race->logit = logits[tkd_lowest_bit(lanes)];
    return true;
}

void tkd_race_run(tkd_race *race, tkd_window runners) {
    race->runners = runners;
    race->token = -1;
    race->result = race->to_beat = -INFINITY;
    race->close = false;

    /* One group's noise costs about as much as a dozen's on vectors. */
    tkd_row *row = race->band->row;
    double rate = tkd_rate(race->band->scale);
    tkd_groups groups = tkd_row_find(row, runners.low);
    if (groups.count == 1 && wins_unopposed(race, tkd_group_at(row, groups, 0))) return;
    if (race->keyed || groups.count <= 8 + row->group_count / 32) {
        run_few_groups(race, groups, rate);
    } else {
        run_many_groups(race, rate);
    }
}

void tkd_race_find_rivals(tkd_race *race, tkd_window runners, uint32_t leader, float logit,
                          tkd_rival_fn *on_rival, void *data) {
    race->runners = runners;
    race->result = -INFINITY;
    finish_exactly(race, leader, logit,
                   tkd_arrival(tkd_group_bits(race->noise, race->purpose, leader / TKD_GROUP),
                               tkd_token_bits(race->noise, race->purpose, leader), leader));
    race->on_rival = on_rival;
    race->rival_data = data;
    run_many_groups(race, tkd_rate(race->band->scale));
}
