/* Kernels that compare logits. */

/* Each lane's maximum over 64 values. */
static inline vf lane_maxima(const float *values) {
    vf even = vf_load(values), odd = vf_load(values + LANES);
    UNROLLED for (int i = 2 * LANES; i < TKD_GROUP; i += 2 * LANES) {
        even = vf_max(even, vf_load(values + i));
        odd = vf_max(odd, vf_load(values + i + LANES));
    }
    return vf_max(even, odd);
}

static float maximum(const float *logits, size_t count) {
    vf highest = lane_maxima(logits);
    for (size_t i = TKD_GROUP; i < count; i += TKD_GROUP)
        highest = vf_max(highest, lane_maxima(logits + i));
    return vf_greatest(highest);
}

static void fold(const float *values, size_t count, size_t width, float *maxima) {
    for (size_t column = 0; column < width; column += LANES) {
        vf highest = vf_load(values + column);
        for (size_t i = column + width; i < count; i += width)
            highest = vf_max(highest, vf_load(values + i));
        vf_store(maxima + column, highest);
    }
}

static float minimum(const float *logits, size_t count) {
    vf lowest = vf_splat(INFINITY);
    for (size_t done = 0; done < count; done += STEP) {
        float padded[STEP];
        const float *block = full_block(logits + done, count - done, STEP, INFINITY, padded);
        vf least = vf_load(block);
        UNROLLED for (size_t way = 1; way < WAYS; way++) least =
            vf_min(least, vf_load(block + way * LANES));
        lowest = vf_min(lowest, least);
    }
    return -vf_greatest(-lowest);
}

static size_t count_within(const float *logits, size_t count, tkd_window window) {
    vf low = vf_splat(window.low), high = vf_splat(window.high);
    vf ones = vf_from_bits(UINT32_MAX + (vi){0}); /* -1 as integers */
    vi within = {0};
    for (size_t done = 0; done < count; done += STEP) {
        float padded[STEP];
        const float *block = full_block(logits + done, count - done, STEP, NAN, padded);
        UNROLLED for (size_t way = 0; way < WAYS; way++) {
            vf x = vf_load(block + way * LANES);
            within -= vf_bits(vf_zero_below(vf_zero_below(ones, x, low), high, x));
        }
    }
    return vi_sum(within);
}

static uint64_t match(const float *group, tkd_window window) {
    vf low = vf_splat(window.low), high = vf_splat(window.high);
    uint64_t bits = 0;
    UNROLLED for (int i = 0; i < TKD_GROUP; i += LANES) {
        bits |= (uint64_t)vf_within(vf_load(group + i), low, high) << i;
    }
    return bits;
}

static inline size_t find_in_vector(vf values, vf low, size_t first, uint32_t *indexes) {
    unsigned lanes = vf_at_least(values, low);
    vi numbers = vf_bits(vf_load(lane_numbers)) + (uint32_t)first;
    vf_store(indexes, vf_pack(vf_from_bits(numbers), lanes));
    return count_lanes(lanes);
}

static size_t find(const float *values, size_t count, float low, uint32_t *indexes) {
    vf least = vf_splat(low);
    size_t found = 0;
    for (size_t first = 0; first < count; first += TKD_GROUP) {
        if (!vf_at_least(lane_maxima(values + first), least)) continue;
        UNROLLED for (size_t i = 0; i < TKD_GROUP; i += LANES) {
            found += find_in_vector(vf_load(values + first + i), least, first + i, indexes + found);
        }
    }
    return found;
}

SPECIALISED size_t pack(const float *logits, size_t count, tkd_window window, bool inside,
                        float *packed) {
    vf low = vf_splat(window.low), high = vf_splat(window.high), finite = vf_splat(-FLT_MAX);
    size_t kept = 0;
    for (size_t i = 0; i < count; i += LANES) {
        vf x = vf_load_up_to(logits + i, count - i, NAN);
        unsigned lanes = vf_within(x, low, high);
        if (!inside) lanes = ~lanes & vf_at_least(x, finite);
        vf_store(packed + kept, vf_pack(x, lanes));
        kept += count_lanes(lanes);
    }
    return kept;
}

static size_t pack_inside(const float *logits, size_t count, tkd_window window, float *packed) {
    return pack(logits, count, window, true, packed);
}

static size_t pack_outside(const float *logits, size_t count, tkd_window window, float *packed) {
    return pack(logits, count, window, false, packed);
}
