/* The draw: the live token with the greatest z - ln E wins. It is run in single precision, which is
 * within 1e-4 for any score that could win. Two runners that end closer than TKD_SCORE_SLACK are
 * compared exactly, so the order is the exact one. */
#ifndef TKD_CUDA_RACE_CUH
#define TKD_CUDA_RACE_CUH

#include "cuda/kernel/band.cuh"

/* Arrival times lie between 2^-59 and 38. So the best token, whose z is 0, scores more than
 * TKD_WINNING_SCORE, and a token with a z below TKD_HOPELESS_Z less than TKD_LOSING_SCORE. */
constexpr float TKD_WINNING_SCORE = -3.9f, TKD_LOSING_SCORE = -4, TKD_HOPELESS_Z = -45;
constexpr float TKD_SCORE_SLACK = 1e-3f;

/* About e^this groups have a bound within this of the highest: one for every eight threads. */
constexpr float TKD_FIRST_HEAT = 3.5f;

__shared__ struct {
    tkd_noise noise;
    tkd_keyed_noise keyed;
    bool is_keyed;
    float per_logit;    /* 1 over the divisor, or 0 if the scale does not suit floats */
    uint32_t was_close; /* two exact scores were within a rounding of each other */
} tkd_racing;

struct tkd_runner {
    tkd_entry entry; /* a logit of -inf stands for nobody */
    float score;
};

TKD_OUTLINE double tkd_exact_score(const tkd_band *band, tkd_entry entry) {
    uint32_t token = (uint32_t)entry.token;
    double z = tkd_score(band->scale, entry.logit);
    if (tkd_racing.is_keyed) {
        return z - tkd_log(-tkd_log(
                       tkd_keyed_uniform(tkd_keyed_block(tkd_racing.keyed, token), token)));
    }
    uint64_t group_bits = tkd_group_bits(tkd_racing.noise, TKD_PURPOSE_DRAW, token / TKD_GROUP);
    uint64_t token_bits = tkd_token_bits(tkd_racing.noise, TKD_PURPOSE_DRAW, token);
    return z - tkd_log(tkd_arrival(group_bits, token_bits, token));
}

TKD_OUTLINE bool tkd_wins_exactly(const tkd_band *band, tkd_entry a, tkd_entry b) {
    double first = tkd_exact_score(band, a), second = tkd_exact_score(band, b);
    if (fabs(first - second) < 1e-7) atomicOr(&tkd_racing.was_close, 1u);
    return first > second || (first == second && a.token < b.token);
}

TKD_INLINE tkd_runner tkd_ahead(const tkd_band *band, tkd_runner a, tkd_runner b) {
    bool is_close = fabsf(a.score - b.score) < TKD_SCORE_SLACK && a.entry.token != b.entry.token &&
                    a.entry.logit > -INFINITY && b.entry.logit > -INFINITY;
    return (is_close ? tkd_wins_exactly(band, a.entry, b.entry) : a.score > b.score) ? a : b;
}

TKD_OUTLINE float tkd_rounded_z(const tkd_band *band, float logit) {
    return tkd_saturate(tkd_score(band->scale, logit));
}

TKD_INLINE float tkd_rough_z(const tkd_band *band, float logit) {
    if (tkd_racing.per_logit == 0) return tkd_rounded_z(band, logit);
    return (logit - band->scale.best) * tkd_racing.per_logit;
}

TKD_INLINE float tkd_rough_uniform(uint64_t bits) {
    float low = ((float)((uint32_t)bits >> 12) + 0.5f) * 0x1p-52f;
    return fmaf((float)(uint32_t)(bits >> 32), 0x1p-32f, low);
}

/* The complement of the bits gives 1 - u, which a float could not hold for a u near 1. */
TKD_INLINE float tkd_rough_exponential(uint64_t bits) {
    return bits >> 63 ? -logf(tkd_rough_uniform(~bits)) : -log1pf(-tkd_rough_uniform(bits));
}

/* tkd_keyed_uniform's division by 2^24 + 1 always rounds to the float below the share of 2^24. */
TKD_INLINE float tkd_rough_keyed_arrival(uint32_t token) {
    tkd_random block = tkd_keyed_block(tkd_racing.keyed, token);
    uint32_t word = (uint32_t)((token & 2 ? block.second : block.first) >> (token & 1 ? 0 : 32));
    return -logf(tkd_next_below((float)((word >> 8) + 1) * 0x1p-24f));
}

/* A watermark's times are each token's own, so all that bounds a group is the least, 2^-24. */
constexpr float TKD_KEYED_HEAD_START = 16.64f + TKD_SCORE_SLACK;

/* For any token of a group with at most this z. An exponential is never less than its uniform. */
TKD_INLINE float tkd_score_bound(float z, uint64_t group_bits) {
    return z - logf(tkd_rough_uniform(group_bits) / (float)TKD_GROUP) + TKD_SCORE_SLACK;
}

/* Returns the leader after this token has run. */
TKD_OUTLINE tkd_runner tkd_run(const tkd_band *band, tkd_runner leader, tkd_entry entry) {
    uint32_t token = (uint32_t)entry.token;
    float z = tkd_rough_z(band, entry.logit);
    if (z < TKD_HOPELESS_Z) return leader;
    if (tkd_racing.is_keyed) {
        if (z + TKD_KEYED_HEAD_START < leader.score) return leader;
        return tkd_ahead(band, leader, {entry, z - logf(tkd_rough_keyed_arrival(token))});
    }
    uint64_t group_bits = tkd_group_bits(tkd_racing.noise, TKD_PURPOSE_DRAW, token / TKD_GROUP);
    if (tkd_score_bound(z, group_bits) < leader.score) return leader;
    float arrival = tkd_rough_exponential(group_bits) / (float)TKD_GROUP;
    if (token % TKD_GROUP != group_bits % TKD_GROUP) {
        arrival += tkd_rough_exponential(tkd_token_bits(tkd_racing.noise, TKD_PURPOSE_DRAW, token));
    }
    return tkd_ahead(band, leader, {entry, z - logf(arrival)});
}

TKD_OUTLINE tkd_runner tkd_block_leader(const tkd_band *band, tkd_runner leader) {
    return tkd_block_reduce(leader,
                            [&](tkd_runner a, tkd_runner b) { return tkd_ahead(band, a, b); });
}

/* Bounds the scores in each group, and returns the highest bound. */
TKD_OUTLINE float tkd_bound_groups(const tkd_band *band, float *bounds) {
    float highest = -INFINITY, ceiling = fminf(band->scale.best, band->head.logit);
    tkd_visit_maxima(&band->row, [&](float maximum, uint32_t group) {
        float bound = -INFINITY;
        float z = maximum < band->tail.logit ? bound : tkd_rough_z(band, fminf(maximum, ceiling));
        if (tkd_racing.is_keyed) {
            bound = z + TKD_KEYED_HEAD_START;
        } else if (z >= TKD_HOPELESS_Z) {
            bound = tkd_score_bound(z, tkd_group_bits(tkd_racing.noise, TKD_PURPOSE_DRAW, group));
        }
        bounds[group] = bound;
        highest = tkd_higher(highest, bound);
    });
    return tkd_block_max(highest);
}

/* Runs the groups whose bound is in the window. */
TKD_OUTLINE tkd_runner tkd_run_heat(tkd_band *band, const float *bounds, tkd_window window,
                                    tkd_runner leader) {
    window.low = tkd_higher(window.low, leader.score);
    if (window.low > window.high) return leader;
    tkd_visit_groups(band, bounds, window, -FLT_MAX, TKD_SPAN, [&](float logit, int32_t token) {
        leader = tkd_run(band, leader, {logit, token});
    });
    return tkd_block_leader(band, leader);
}

/* `bounds` is scratch, one for each group. Only if the scale's best token is dead, which happens
 * under a deferred cut, may nobody win. */
TKD_OUTLINE tkd_entry tkd_race(tkd_band *band, const tkd_job *job, float *bounds) {
    tkd_block_update([&] {
        tkd_racing = {job->noise, job->keyed, job->is_keyed,
                      tkd_suits_floats(band->scale) ? 1 / (float)band->scale.divisor : 0, 0};
    });
    const tkd_runner nobody = {{-INFINITY, INT32_MAX}, TKD_LOSING_SCORE};
    tkd_runner leader = nobody;
    if (band->listed_low <= band->tail.logit) {
        tkd_visit_list(band, -FLT_MAX, [&](float logit, int32_t token) {
            leader = tkd_run(band, leader, {logit, token});
        });
        leader = tkd_block_leader(band, leader);
    } else {
        /* The likeliest groups set a score, and of the rest only those that could beat it run. */
        float seeded = tkd_bound_groups(band, bounds) - TKD_FIRST_HEAT;
        leader = tkd_run_heat(band, bounds, tkd_at_least(seeded), leader);
        leader = tkd_run_heat(band, bounds, {-FLT_MAX, seeded}, leader);
    }
    return leader.score > TKD_WINNING_SCORE ? leader.entry : nobody.entry;
}

#endif
