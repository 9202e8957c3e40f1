/* Kernels in exact arithmetic: rules/score.h and rules/adaptive.h, operation for operation. */

enum { BLOCK = WAYS * WIDE_LANES };

SPECIALISED vd depths(const float *logits, const tkd_scale *scale, bool squared) {
    vd shape = vd_load_floats(logits);
    if (squared) {
        vd distance = shape - scale->anchor;
        shape = -(distance * distance);
    }
    return shape - scale->base;
}

/* 2^40 times 2 to each exponent, as tkd_unrounded_weight if `exact`. */
SPECIALISED void exp2_block(const vd exponents[WAYS], bool exact, vd weights[WAYS]) {
    static const double terms[TKD_WEIGHT_TERMS] = {TKD_WEIGHT_POLYNOMIAL};
    vd rounded[WAYS], rests[WAYS];
    UNROLLED for (size_t way = 0; way < WAYS; way++) {
        /* Split the exponent into an integer, left in the low bits of `rounded`, and a rest. */
        rounded[way] = exponents[way] + TKD_ROUNDER;
        rests[way] = exponents[way] - (rounded[way] - TKD_ROUNDER);
        weights[way] = vd_splat(terms[0]);
    }
    UNROLLED for (size_t i = 1; i < TKD_WEIGHT_TERMS; i++) {
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            vd term = vd_splat(terms[i]);
            weights[way] = exact ? vd_fma(weights[way], rests[way], term)
                                 : vd_mul_add(weights[way], rests[way], term);
        }
    }
    /* Multiply by 2 to the integer by adding it to the exponent field. */
    UNROLLED for (size_t way = 0; way < WAYS; way++) {
        weights[way] = vd_from_bits(vd_bits(weights[way]) + (vd_bits(rounded[way]) << 52));
    }
}

SPECIALISED void weigh_block(const float *logits, const tkd_scale *scale, bool squared, double rate,
                             bool exact, vd exponents[WAYS], vd weights[WAYS]) {
    UNROLLED for (size_t way = 0; way < WAYS; way++) {
        exponents[way] = vd_max(depths(logits + way * WIDE_LANES, scale, squared) * rate,
                                vd_splat(TKD_LOWEST_EXPONENT));
    }
    exp2_block(exponents, exact, weights);
}

/* The sum of `count` integers that were added up with TKD_ROUNDER still in their bits. */
static inline uint64_t without_rounders(vq sums, size_t count) {
    return vq_sum(sums) - count * tkd_double_bits(TKD_ROUNDER);
}

#ifdef SLOW_FMA
/* Adds a block that was weighed without fusing, unless that could change an integer. Fused or not,
 * the polynomial is within 2^-51 of its true value, relatively. So if everything within 2^-48 of a
 * term rounds to one integer, the fused term does too. Even the best token passes 99 times in 100.
 */
SPECIALISED bool add_if_sure(const vd exponents[WAYS], const vd weights[WAYS], vq *masses,
                             vq *moments) {
    vq mass = *masses, moment = *moments, doubt = vq_splat(0);
    UNROLLED for (size_t way = 0; way < WAYS; way++) {
        vd low = weights[way] * (1 - 0x1p-48), high = weights[way] * (1 + 0x1p-48);
        vq low_mass = vd_bits(low + TKD_ROUNDER),
           low_moment = vd_bits(TKD_ROUNDER - low * exponents[way]);
        doubt |= low_mass ^ vd_bits(high + TKD_ROUNDER);
        doubt |= low_moment ^ vd_bits(TKD_ROUNDER - high * exponents[way]);
        mass += low_mass;
        moment += low_moment;
    }
    if (vq_sum(doubt)) return false;
    *masses = mass;
    *moments = moment;
    return true;
}
#endif

SPECIALISED tkd_totals weigh_as(const float *logits, size_t count, const tkd_scale *scale,
                                bool squared) {
    double rate = tkd_rate(*scale);
    vq masses = vq_splat(0), moments = vq_splat(0);
    size_t done = 0;
    for (; done < count; done += BLOCK) {
        float padded[BLOCK];
        vd exponents[WAYS], weights[WAYS];
        const float *block = full_block(logits + done, count - done, BLOCK, -INFINITY, padded);
#ifdef SLOW_FMA
        weigh_block(block, scale, squared, rate, false, exponents, weights);
        if (add_if_sure(exponents, weights, &masses, &moments)) continue;
#endif
        weigh_block(block, scale, squared, rate, true, exponents, weights);
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            masses += vd_bits(weights[way] + TKD_ROUNDER);
            moments += vd_bits(vd_fma(weights[way], -exponents[way], vd_splat(TKD_ROUNDER)));
        }
    }
    return (tkd_totals){without_rounders(masses, done), without_rounders(moments, done)};
}

static tkd_totals weigh(const float *logits, size_t count, const tkd_scale *scale) {
    return scale->squared ? weigh_as(logits, count, scale, true)
                          : weigh_as(logits, count, scale, false);
}

/* Raw weights as fractions and powers of two, whose products are exact. */
static inline void raw_weights(const float *logits, float best, vf fractions[WAYS],
                               vf powers[WAYS]) {
    static const float terms[TKD_RAW_TERMS] = {TKD_RAW_POLYNOMIAL};
    /* With the bias in the rounder, a shift makes the power of two. It is one too high, and the
     * fraction halved, because an odd rounder would break ties the other way. */
    const float rounder = TKD_RAW_ROUNDER + 128;
    vf log2e = vf_splat((float)TKD_LOG2E), rests[WAYS];
    UNROLLED for (size_t way = 0; way < WAYS; way++) {
        vf depth = vf_max(vf_load(logits + way * LANES) - best, vf_splat(TKD_RAW_LOWEST_DEPTH));
        vf rounded = vf_fma(depth, log2e, vf_splat(rounder));
        rests[way] = vf_fma(depth, log2e, rounder - rounded);
        powers[way] = vf_from_bits(vf_bits(rounded) << 23);
        fractions[way] = vf_splat(terms[0] / 2);
    }
    UNROLLED for (size_t i = 1; i < TKD_RAW_TERMS; i++) {
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            fractions[way] = vf_fma(fractions[way], rests[way], vf_splat(terms[i] / 2));
        }
    }
}

static uint64_t weigh_raw(const float *logits, size_t count, float best) {
    /* Each weight is rounded to a multiple of 2^-17, and what that leaves to one of 2^-40. Both are
     * summed in 32 bits, in runs too short to overflow. */
    const float coarse_rounder = 0x1p6f, fine_rounder = 0x1.8p-17f;
    enum { RUN = 256 * LANES };
    uint64_t mass = 0;
    for (size_t start = 0; start < count; start += RUN) {
        size_t end = tkd_smaller(count, start + RUN), i = start;
        vi coarse = {0}, fine = {0};
        for (; i < end; i += STEP) {
            float padded[STEP];
            vf fractions[WAYS], powers[WAYS];
            raw_weights(full_block(logits + i, end - i, STEP, -INFINITY, padded), best, fractions,
                        powers);
            UNROLLED for (size_t way = 0; way < WAYS; way++) {
                vf rounded = vf_mul_add(fractions[way], powers[way], vf_splat(coarse_rounder));
                vf left = vf_mul_add(fractions[way], powers[way], coarse_rounder - rounded);
                coarse += vf_bits(rounded);
                fine += vf_bits(left + fine_rounder);
            }
        }
        uint32_t done = (uint32_t)((i - start) / LANES), coarse_lanes[LANES];
        int32_t fine_lanes[LANES];
        vf_store(coarse_lanes, vf_from_bits(coarse - done * tkd_float_bits(coarse_rounder)));
        vf_store(fine_lanes, vf_from_bits(fine - done * tkd_float_bits(fine_rounder)));
        for (size_t lane = 0; lane < LANES; lane++)
            mass += ((uint64_t)coarse_lanes[lane] << 23) + (uint64_t)fine_lanes[lane];
    }
    return mass;
}

static tkd_spread spread(const float *logits, size_t count, const tkd_scale *scale,
                         double per_depth) {
    /* The unit is a power of two, so its products are exact, fused or not. */
    vd unit = vd_splat(TKD_UNIT), rounder = vd_splat(TKD_ROUNDER);
    vq sums = vq_splat(0), squares = vq_splat(0);
    size_t done = 0;
    for (; done < count; done += BLOCK) {
        float padded[BLOCK];
        const float *block = full_block(logits + done, count - done, BLOCK, scale->best, padded);
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            vd u = depths(block + way * WIDE_LANES, scale, scale->squared) * per_depth;
            sums += vd_bits(vd_mul_add(u, unit, rounder));
            squares += vd_bits(vd_mul_add(u * u, unit, rounder));
        }
    }
    return (tkd_spread){without_rounders(sums, done), without_rounders(squares, done)};
}

/* Copies a group's `values`, with `dead` wherever its logit is below the floor. */
static inline void copy_alive(const float *group, float floor, const float *values, float dead,
                              float *copy) {
    for (size_t i = 0; i < TKD_GROUP; i += LANES) {
        vf_store(copy + i, vf_if_at_least(vf_load(group + i), vf_splat(floor), vf_load(values + i),
                                          vf_splat(dead)));
    }
}

static void adapt(float *group, float floor, const tkd_adaptation *adaptation) {
    const tkd_scale *scale = &adaptation->scale;
    double rate = tkd_rate(*scale);
    /* Two loops, as a polynomial and then a division make too long a chain to overlap. */
    vd misses[TKD_GROUP / WIDE_LANES];
    for (size_t i = 0; i < TKD_GROUP; i += BLOCK) {
        vd exponents[WAYS], weights[WAYS];
        weigh_block(group + i, scale, scale->squared, rate, true, exponents, weights);
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            vd error = weights[way] * adaptation->per_mass - adaptation->aim;
            misses[i / WIDE_LANES + way] = vd_max(error, -error) * TKD_ADAPTIVE_PER_WIDTH;
        }
    }
    float adapted[TKD_GROUP];
    for (size_t i = 0; i < TKD_GROUP; i += WIDE_LANES) {
        vd miss = misses[i / WIDE_LANES];
        vd_store_floats(adapted + i,
                        TKD_ADAPTIVE_PEAK - TKD_ADAPTIVE_SHARPNESS * miss * miss / (1 + miss));
    }
    copy_alive(group, floor, adapted, -INFINITY, group);
}

static void normalise(const float *group, float floor, const tkd_scale *scale, double log_partition,
                      float *probs, float *logprobs) {
    for (size_t i = 0; i < TKD_GROUP; i += BLOCK) {
        vd exponents[WAYS], weights[WAYS];
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            size_t lane = i + way * WIDE_LANES;
            vd score = depths(group + lane, scale, scale->squared) / scale->divisor;
            vd logprob = vd_max(score - log_partition, vd_splat(-FLT_MAX));
            vd_store_floats(logprobs + lane, logprob);
            exponents[way] = vd_max(logprob * TKD_LOG2E, vd_splat(TKD_VANISHING_EXPONENT));
        }
        if (!probs) continue;
        exp2_block(exponents, true, weights);
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            vd_store_floats(probs + i + way * WIDE_LANES, weights[way] * (1 / TKD_UNIT));
        }
    }
    copy_alive(group, floor, logprobs, -INFINITY, logprobs);
    if (probs) copy_alive(group, floor, probs, 0, probs);
}
