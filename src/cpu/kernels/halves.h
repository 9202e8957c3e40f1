/* The scan of f16 and bf16 rows. It compares them as 16-bit integers, so that only each
 * group's maximum is widened. */
typedef int16_t vh __attribute__((vector_size(sizeof(vf))));
typedef uint16_t vh_narrow __attribute__((vector_size(sizeof(vf) / 2)));

#if LANES <= 8
/* `fill` in each lane whose bit, counted from `bit`, is clear. */
static inline vf halves_allow(vf x, vf fill, uint32_t word, int bit) {
    static const uint16_t lane_bits[16] = {1,   2,   4,    8,    16,   32,   64,    128,
                                           256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    vh is_banned = ((vh)vf_load(lane_bits) & (int16_t)(word >> bit)) == 0;
    return (vf)((vh)x ^ (((vh)x ^ (vh)fill) & is_banned));
}
#endif

/* Turns floats' bits into integers in the floats' order, and back. */
static inline vh flip_negatives(vh x) { return x ^ (x >> 15 & INT16_MAX); }

/* Ordered integers, the greatest of which is the group's maximum. Raises `most` to where a NaN
 * shows: under a mask to the greatest magnitude, and else to the greatest unsigned bits. */
SPECIALISED vf scan_half_group(const unsigned char *group, bool masked, const uint32_t *mask,
                               vf banned, vf *most) {
    vf top = banned, least = banned, highest = banned;
    UNROLLED for (size_t i = 0; i < TKD_GROUP; i += 2 * (size_t)LANES) {
        vf x = vf_load(group + i * sizeof(int16_t)), seen = masked ? (vf)((vh)x & INT16_MAX) : x;
        if (masked) x = halves_allow(x, banned, mask[i / 32], (int)(i % 32));
        top = i ? halves_max(top, x) : x;
        least = i ? halves_min_unsigned(least, x) : x;
        highest = i ? halves_max_unsigned(highest, seen) : seen;
    }
    *most = halves_max_unsigned(*most, highest);
    /* A lane's greatest is its signed maximum or, if all are negative, its unsigned minimum, whose
     * place in the order is -1 less its magnitude. Sums choose between them faster than a blend. */
    vf magnitude = halves_excess(least, (vf)((vh){0} + INT16_MIN));
    return (vf)((vh)halves_max(top, (vf) ~(vh){0}) - (vh)magnitude);
}

/* The floats in the low half of each lane. */
SPECIALISED vf widen_low_halves(vi x, tokdraw_dtype dtype) {
    if (dtype == TOKDRAW_BF16) return (vf)(x << 16);
    vh_narrow packed = __builtin_convertvector(x, vh_narrow);
    return vf_load_f16(&packed);
}

/* `groups` is a multiple of LANES. Returns the lanes that met a NaN. */
SPECIALISED unsigned scan_halves(const unsigned char *row, tokdraw_dtype dtype, size_t groups,
                                 bool masked, const uint32_t *mask, float *maxima) {
    vf banned = (vf)((vh){0} + (int16_t)(dtype == TOKDRAW_F16 ? 0xFC00 : 0xFF80)); /* -inf */
    unsigned nans = 0;
    vf most = {0};
    for (size_t group = 0; group < groups; group += LANES) {
        vf ordered[LANES];
        UNROLLED for (size_t i = 0; i < LANES; i++) {
            ordered[i] = scan_half_group(row + (group + i) * TKD_GROUP * sizeof(int16_t), masked,
                                         masked ? mask + 2 * (group + i) : NULL, banned, &most);
        }
        vf pairs = fold_with(halves_max, ordered);
        vh best = flip_negatives((vh)halves_max(pairs, (vf)((vi)pairs >> 16)));
        vf widened = widen_low_halves((vi)best, dtype);
        nans |= vf_unordered(widened, widened); /* a positive NaN is its group's greatest */
        vf_store(maxima + group, widened);
    }
    return nans |
           vf_unordered(widen_low_halves((vi)most, dtype), widen_low_halves((vi)most >> 16, dtype));
}
