/* Kernels in single precision. They serve shortcuts, which allow for their error. */

/* 2 to the power of each depth times the rate, within 8e-5. */
static inline void approximate_exp2(const vf depths[WAYS], vf rate, vf weights[WAYS]) {
    static const float terms[4] = {0.05517167f, 0.24261114f, 0.69326099f, 0.99992807f};
    vf rounded[WAYS], rests[WAYS];
    UNROLLED for (size_t way = 0; way < WAYS; way++) {
        rounded[way] = vf_mul_add(depths[way], rate, vf_splat(TKD_RAW_ROUNDER));
        rests[way] = vf_mul_add(depths[way], rate, TKD_RAW_ROUNDER - rounded[way]);
        weights[way] = vf_splat(terms[0]);
    }
    UNROLLED for (size_t i = 1; i < 4; i++) {
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            weights[way] = vf_mul_add(weights[way], rests[way], vf_splat(terms[i]));
        }
    }
    UNROLLED for (size_t way = 0; way < WAYS; way++) {
        weights[way] = vf_from_bits(vf_bits(weights[way]) + (vf_bits(rounded[way]) << 23));
    }
}

/* Short runs keep the error of a single-precision sum below 2e-5. */
enum { SHORT_RUN = 256 * LANES };

/* What an estimate sums besides the weights. */
typedef enum part { MOMENT, FROM_LOW, FROM_LOW_TO_HIGH } part;

SPECIALISED tkd_estimate estimate_as(const float *logits, size_t count, tkd_slope slope,
                                     tkd_window window, part wanted) {
    vf low = vf_splat(window.low), high = vf_splat(window.high), rate = vf_splat(slope.rate);
    vf deepest = vf_splat((float)TKD_LOWEST_EXPONENT / slope.rate);
    tkd_estimate sums = {0, 0};
    for (size_t start = 0; start < count; start += SHORT_RUN) {
        size_t end = tkd_smaller(count, start + SHORT_RUN);
        vf mass = vf_splat(0), other = mass;
        for (size_t i = start; i < end; i += STEP) {
            float padded[STEP];
            const float *block = full_block(logits + i, end - i, STEP, -INFINITY, padded);
            vf depths[WAYS], weights[WAYS];
            UNROLLED for (size_t way = 0; way < WAYS; way++) {
                depths[way] = vf_max(vf_load(block + way * LANES) - slope.best, deepest);
            }
            approximate_exp2(depths, rate, weights);
            UNROLLED for (size_t way = 0; way < WAYS; way++) {
                if (wanted == MOMENT) {
                    mass += weights[way];
                    other = vf_mul_add(weights[way], depths[way], other);
                    continue;
                }
                vf x = vf_load(block + way * LANES), inside = vf_zero_below(weights[way], x, low);
                if (wanted == FROM_LOW_TO_HIGH) inside = vf_zero_below(inside, high, x);
                mass += inside;
                if (wanted == FROM_LOW) other += weights[way] - inside;
            }
        }
        sums.mass += vf_sum(mass);
        sums.other += vf_sum(other);
    }
    return sums;
}

static tkd_estimate estimate_moment(const float *logits, size_t count, tkd_slope slope) {
    tkd_estimate sums = estimate_as(logits, count, slope, tkd_at_least(0), MOMENT);
    sums.other *= -slope.rate;
    return sums;
}

static inline double sum_of_ways(const vf sums[WAYS]) {
    return vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* An exponent, shifted into a float's exponent field, brings its fraction along as the mantissa.
 * That is 2^x joined by straight lines between whole x, which lie above it by at most 6.15%. */
SPECIALISED tkd_estimate estimate_roughly_as(const float *logits, size_t count, tkd_slope slope,
                                             bool *has_bans) {
    /* The sum lies between 512 and 1024, where a float has 14 bits after its point. */
    vf rate = vf_splat(slope.rate), bias = vf_splat(512 + 127), lowest = vf_splat(0);
    vf deepest = vf_splat((float)TKD_LOWEST_EXPONENT / slope.rate);
    tkd_estimate sums = {0, 0};
    for (size_t start = 0; start < count; start += (size_t)WAYS * SHORT_RUN) {
        size_t end = tkd_smaller(count, start + (size_t)WAYS * SHORT_RUN);
        vf masses[WAYS] = {0}, moments[WAYS] = {0};
        for (size_t i = start; i < end; i += STEP) {
            float padded[STEP];
            const float *block = full_block(logits + i, end - i, STEP, -FLT_MAX, padded);
            vf least = vf_splat(0);
            UNROLLED for (size_t way = 0; way < WAYS; way++) {
                vf x = vf_load(block + way * LANES), depth = vf_max(x - slope.best, deepest);
                vf weight = vf_from_bits(vf_bits(vf_mul_add(depth, rate, bias)) << 9);
                masses[way] += weight;
                moments[way] = vf_mul_add(weight, depth, moments[way]);
                if (has_bans) least = way ? vf_min(least, x) : x;
            }
            if (has_bans) lowest = vf_min(lowest, least);
        }
        sums.mass += sum_of_ways(masses);
        sums.other -= sum_of_ways(moments) * slope.rate;
    }
    if (has_bans) *has_bans = vf_greatest(-lowest) == INFINITY;
    return sums;
}

static tkd_estimate estimate_roughly(const float *logits, size_t count, tkd_slope slope,
                                     bool *has_bans) {
    return has_bans ? estimate_roughly_as(logits, count, slope, has_bans)
                    : estimate_roughly_as(logits, count, slope, NULL);
}

static tkd_estimate estimate_depths(const float *logits, size_t count, float best, size_t *finite) {
    vf least = vf_splat(-FLT_MAX), ones = vf_from_bits(UINT32_MAX + (vi){0}); /* -1 as integers */
    vi seen = {0};
    tkd_estimate sums = {0, 0};
    for (size_t start = 0; start < count; start += (size_t)WAYS * SHORT_RUN) {
        size_t end = tkd_smaller(count, start + (size_t)WAYS * SHORT_RUN);
        vf depths[WAYS] = {0}, squares[WAYS] = {0};
        for (size_t i = start; i < end; i += STEP) {
            float padded[STEP];
            const float *block = full_block(logits + i, end - i, STEP, -INFINITY, padded);
            UNROLLED for (size_t way = 0; way < WAYS; way++) {
                vf x = vf_load(block + way * LANES), depth = vf_zero_below(x - best, x, least);
                seen -= vf_bits(vf_zero_below(ones, x, least));
                depths[way] += depth;
                squares[way] = vf_mul_add(depth, depth, squares[way]);
            }
        }
        sums.mass += sum_of_ways(depths);
        sums.other += sum_of_ways(squares);
    }
    *finite = vi_sum(seen);
    return sums;
}

static tkd_estimate estimate_split(const float *logits, size_t count, tkd_slope slope, float low) {
    return estimate_as(logits, count, slope, tkd_at_least(low), FROM_LOW);
}

static double estimate_within(const float *logits, size_t count, tkd_slope slope,
                              tkd_window window) {
    return estimate_as(logits, count, slope, window, FROM_LOW_TO_HIGH).mass;
}

/* The top 32 of each group's bits, for 64 groups from `first`. A lane runs Philox for a pair of
 * groups, with each word in its low half; the high halves hold rubbish that no product reads. */
static inline void top_group_bits(tkd_noise noise, uint32_t purpose, size_t first,
                                  uint32_t tops[64]) {
    enum { CHAINS = 4 };
    static const uint64_t pair_numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    vq pairs;
    memcpy(&pairs, pair_numbers, sizeof pairs);
    for (size_t pair = 0; pair < 32; pair += (size_t)CHAINS * WIDE_LANES) {
        vq word0[CHAINS], word1[CHAINS], word2[CHAINS], word3[CHAINS];
        UNROLLED for (size_t i = 0; i < CHAINS; i++) {
            word0[i] = pairs + (first / 2 + pair + i * WIDE_LANES);
            word1[i] = vq_splat(purpose);
            word2[i] = vq_splat(noise.position);
            word3[i] = vq_splat(noise.choice_index);
        }
        vq key0 = vq_splat(noise.seed), key1 = vq_splat(noise.seed >> 32);
        UNROLLED for (int round = 0; round < TKD_PHILOX_ROUNDS; round++) {
            UNROLLED for (size_t i = 0; i < CHAINS; i++) {
                vq product0 = vq_multiply_low(word0[i], TKD_PHILOX_MULTIPLIER_0);
                vq product1 = vq_multiply_low(word2[i], TKD_PHILOX_MULTIPLIER_1);
                word0[i] = (product1 >> 32) ^ (word1[i] ^ key0);
                word1[i] = product1;
                word2[i] = (product0 >> 32) ^ (word3[i] ^ key1);
                word3[i] = product0;
            }
            key0 += TKD_PHILOX_KEY_STEP_0;
            key1 += TKD_PHILOX_KEY_STEP_1;
        }
        UNROLLED for (size_t i = 0; i < CHAINS; i++) {
            vq both = (word0[i] & UINT32_MAX) | word2[i] << 32;
            memcpy(tops + 2 * (pair + i * WIDE_LANES), &both, sizeof both);
        }
    }
}

static void bound_race(const float *maxima, size_t groups, float floor, tkd_slope slope,
                       tkd_noise noise, uint32_t purpose, float *bounds) {
    /* A slightly gentler slope and a little headroom cover all rounding. */
    float rate = slope.rate * 0.9999f;
    const float headroom = 0.001f;
    for (size_t first = 0; first < groups; first += 64) {
        uint32_t tops[64];
        top_group_bits(noise, purpose, first, tops);
        for (size_t i = 0; i < 64; i += LANES) {
            /* No token arrives before u / 64, and u is at least its top 24 bits over 2^24. A
             * float's bits over 2^23, less 127, never exceed its log2. */
            vf top = vf_from_integers(vf_bits(vf_load(tops + i)) >> 8);
            vf gumbel_bound = vf_mul_add(vf_from_integers(vf_bits(top)), vf_splat(-0x1p-23f),
                                         vf_splat(127 + 24 + 6 + headroom));
            vf highest = vf_load(maxima + first + i);
            vf bound = vf_mul_add(highest - slope.best, vf_splat(rate), gumbel_bound);
            vf_store(bounds + first + i,
                     vf_if_at_least(highest, vf_splat(floor), bound, vf_splat(-INFINITY)));
        }
    }
}
