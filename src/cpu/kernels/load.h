/* Kernels that read a caller's row. */
#ifdef HAS_HALVES
#include "cpu/kernels/halves.h"
#endif

SPECIALISED vf load_logits(const unsigned char *row, tokdraw_dtype dtype, size_t token) {
    const unsigned char *address = row + token * tkd_dtype_size(dtype);
    if (dtype == TOKDRAW_F32) return vf_load(address);
    return dtype == TOKDRAW_F16 ? vf_load_f16(address) : vf_load_bf16(address);
}

/* Lanes whose greatest is one group's maximum. It takes vectors in pairs, as one compare tests two
 * for NaN.
 */
SPECIALISED vf scan_group(const unsigned char *row, tokdraw_dtype dtype, bool masked,
                          const uint32_t *mask, size_t group, unsigned *nans) {
    vf highest = vf_splat(-INFINITY);
    UNROLLED for (int i = 0; i < TKD_GROUP; i += 2 * LANES) {
        vf a = load_logits(row, dtype, group * TKD_GROUP + (size_t)i);
        vf b = load_logits(row, dtype, group * TKD_GROUP + (size_t)i + LANES);
#ifdef MAX_KEEPS_NAN
        if (masked) *nans |= vf_unordered(a, b);
#else
        *nans |= vf_unordered(a, b);
#endif
        if (masked) {
            uint32_t word = mask[2 * group + (size_t)i / 32];
            a = vf_allow(a, word, i % 32);
            b = vf_allow(b, word, i % 32 + LANES);
        }
        highest = i == 0 ? vf_max(a, b) : vf_max(highest, vf_max(a, b));
    }
    return highest;
}

/* `groups` is a multiple of LANES. Returns the lanes that met a NaN. */
SPECIALISED unsigned scan_blocks(const unsigned char *row, tokdraw_dtype dtype, size_t groups,
                                 bool masked, const uint32_t *mask, float *maxima) {
#ifdef HAS_HALVES
    if (dtype != TOKDRAW_F32) return scan_halves(row, dtype, groups, masked, mask, maxima);
#endif
    unsigned nans = 0;
    for (size_t group = 0; group < groups; group += LANES) {
        vf highest[LANES];
        UNROLLED for (size_t i = 0; i < LANES; i++) {
            highest[i] = scan_group(row, dtype, masked, mask, group + i, &nans);
            COMPUTE_HERE(nans);
        }
        vf folded = vf_fold_maxima(highest);
#ifdef MAX_KEEPS_NAN
        nans |= vf_unordered(folded, folded);
#endif
        vf_store(maxima + group, folded);
    }
    return nans;
}

SPECIALISED bool scan_as(const unsigned char *row, tokdraw_dtype dtype, size_t groups, bool masked,
                         const uint32_t *mask, float *maxima) {
    size_t in_blocks = groups - groups % LANES;
    unsigned nans = scan_blocks(row, dtype, in_blocks, masked, mask, maxima);
    for (size_t group = in_blocks; group < groups; group++) {
        vf highest = scan_group(row, dtype, masked, mask, group, &nans);
        nans |= vf_unordered(highest, highest);
        maxima[group] = vf_greatest(highest);
    }
    return nans != 0;
}

static bool scan(const void *row, tokdraw_dtype dtype, size_t groups, const uint32_t *mask,
                 float *maxima) {
    if (dtype == TOKDRAW_F32) {
        return mask ? scan_as(row, TOKDRAW_F32, groups, true, mask, maxima)
                    : scan_as(row, TOKDRAW_F32, groups, false, NULL, maxima);
    }
    if (dtype == TOKDRAW_F16) {
        return mask ? scan_as(row, TOKDRAW_F16, groups, true, mask, maxima)
                    : scan_as(row, TOKDRAW_F16, groups, false, NULL, maxima);
    }
    return mask ? scan_as(row, TOKDRAW_BF16, groups, true, mask, maxima)
                : scan_as(row, TOKDRAW_BF16, groups, false, NULL, maxima);
}

SPECIALISED void widen_as(const unsigned char *group, tokdraw_dtype dtype, uint64_t allowed,
                          float *logits) {
    if (allowed == UINT64_MAX) {
        UNROLLED for (size_t i = 0; i < TKD_GROUP; i += LANES)
            vf_store(logits + i, load_logits(group, dtype, i));
        return;
    }
    UNROLLED for (int i = 0; i < TKD_GROUP; i += LANES) {
        vf x = load_logits(group, dtype, (size_t)i);
        vf_store(logits + i, vf_allow(x, (uint32_t)(allowed >> (i & 32)), i % 32));
    }
}

static void widen(const void *group, tokdraw_dtype dtype, uint64_t allowed, float *logits) {
    if (dtype == TOKDRAW_F32) {
        widen_as(group, TOKDRAW_F32, allowed, logits);
    } else if (dtype == TOKDRAW_F16) {
        widen_as(group, TOKDRAW_F16, allowed, logits);
    } else {
        widen_as(group, TOKDRAW_BF16, allowed, logits);
    }
}
