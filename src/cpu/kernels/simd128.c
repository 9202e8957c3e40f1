/* The kernels on WebAssembly's SIMD128, which -msimd128 turns on. table.h lists what a tier
 * defines. Relaxed SIMD is of no use, as its multiply-add may or may not be fused. */
#include "cpu/kernels.h"

#if defined(__wasm_simd128__)
#include <wasm_simd128.h>

#define TIER simd128
#define LANES 4
#define WIDE_LANES 2
typedef float vf __attribute__((vector_size(16)));
typedef uint32_t vi __attribute__((vector_size(16)));
typedef double vd __attribute__((vector_size(16)));
typedef uint64_t vq __attribute__((vector_size(16)));

/* The plain maximum must pass a NaN on, which takes an x86 host eight instructions. */
static inline vf vf_max(vf a, vf b) { return (vf)wasm_f32x4_pmax((v128_t)b, (v128_t)a); }
static inline vf vf_min(vf a, vf b) { return (vf)wasm_f32x4_pmin((v128_t)b, (v128_t)a); }
static inline unsigned vf_at_least(vf a, vf b) { return wasm_i32x4_bitmask(a >= b); }
static inline unsigned vf_within(vf x, vf low, vf high) {
    return wasm_i32x4_bitmask((x >= low) & (x <= high));
}
static inline unsigned vf_unordered(vf a, vf b) { return wasm_i32x4_bitmask((a != a) | (b != b)); }

static inline vf vf_if_at_least(vf a, vf b, vf then, vf otherwise) {
    return (vf)wasm_v128_bitselect((v128_t)then, (v128_t)otherwise, a >= b);
}

static inline vf vf_zero_below(vf x, vf a, vf b) { return (vf)((v128_t)x & (a >= b)); }

static inline vf vf_allow(vf x, uint32_t word, int bit) {
    v128_t banned = (word >> bit & (vi){1, 2, 4, 8}) == 0;
    return (vf)wasm_v128_bitselect(wasm_f32x4_splat(-INFINITY), (v128_t)x, banned);
}

#include "cpu/kernels/packings.h"
static inline vf vf_pack(vf x, unsigned lanes) {
    return (vf)wasm_i8x16_swizzle((v128_t)x, wasm_v128_load(packings[lanes]));
}

#include "cpu/kernels/fold.h"

SPECIALISED vf pair_maxima(maximum_fn *max, vf a, vf b) {
    return max(__builtin_shufflevector(a, b, 0, 2, 4, 6),
               __builtin_shufflevector(a, b, 1, 3, 5, 7));
}

SPECIALISED vf fold_with(maximum_fn *max, const vf rows[LANES]) { return quad_maxima(max, rows); }

static inline vf vf_from_integers(vi x) { return (vf)wasm_f32x4_convert_i32x4((v128_t)x); }

static inline vf vf_load_f16(const void *address) {
    /* The product moves the exponent's bias, subnormals included, but not to an infinity's. */
    vi bits = (vi)wasm_u32x4_load16x4(address), magnitude = bits & 0x7FFF;
    vi finite = (vi)((vf)(magnitude << 13) * 0x1p112f);
    vi beyond = (vi)((v128_t)magnitude > 0x7BFF) & 0x7F800000;
    return (vf)(finite | beyond | (bits ^ magnitude) << 16);
}

static inline vf vf_load_bf16(const void *address) {
    return (vf)((vi)wasm_u32x4_load16x4(address) << 16);
}

#define HAS_HALVES
static inline vf halves_max(vf a, vf b) { return (vf)wasm_i16x8_max((v128_t)a, (v128_t)b); }
static inline vf halves_max_unsigned(vf a, vf b) {
    return (vf)wasm_u16x8_max((v128_t)a, (v128_t)b);
}
static inline vf halves_min_unsigned(vf a, vf b) {
    return (vf)wasm_u16x8_min((v128_t)a, (v128_t)b);
}
static inline vf halves_excess(vf a, vf b) { return (vf)wasm_u16x8_sub_sat((v128_t)a, (v128_t)b); }

static inline vf vf_load_some(const float *address, size_t count, vf fill) {
    for (size_t i = 0; i < count; i++) fill[i] = address[i];
    return fill;
}

static inline vd low_doubles(vf x) { return (vd)wasm_f64x2_promote_low_f32x4((v128_t)x); }
static inline vd high_doubles(vf x) {
    return low_doubles(__builtin_shufflevector(x, x, 2, 3, 2, 3));
}
static inline vf low_floats(vd x) { return (vf)wasm_f32x4_demote_f64x2_zero((v128_t)x); }

static inline vd vd_load_floats(const float *address) {
    return low_doubles((vf)wasm_v128_load64_zero(address));
}
static inline void vd_store_floats(float *address, vd x) {
    wasm_v128_store64_lane(address, (v128_t)low_floats(x), 0);
}
static inline vd vd_max(vd a, vd b) { return (vd)wasm_f64x2_pmax((v128_t)b, (v128_t)a); }
static inline vq vq_multiply_low(vq a, uint32_t b) {
    vi lows = __builtin_shufflevector((vi)a, (vi)a, 0, 2, 0, 2);
    return (vq)wasm_u64x2_extmul_low_u32x4((v128_t)lows, wasm_u32x4_splat(b));
}

/* These follow rules/soft_fma.h, and leave it the rare vectors that hold a tie. */
#define SLOW_FMA
TKD_DEFINE_EXPANSION(vd, vd_sum_error, vd_high_half, vd_expand_fma)

/* For results that are not subnormal. */
static inline vf vf_fma(vf a, vf b, vf c) {
    vd low = low_doubles(a) * low_doubles(b) + low_doubles(c);
    vd high = high_doubles(a) * high_doubles(b) + high_doubles(c);
    vi dropped = __builtin_shufflevector((vi)low, (vi)high, 0, 2, 4, 6) << 3;
    if (__builtin_expect(wasm_v128_any_true(dropped == 1u << 31), 0)) {
        for (int i = 0; i < LANES; i++) c[i] = fmaf(a[i], b[i], c[i]);
        return c;
    }
    return __builtin_shufflevector(low_floats(low), low_floats(high), 0, 1, 4, 5);
}

static inline vd vd_fma(vd a, vd b, vd c) {
    vd parts[3];
    vd_expand_fma(a, b, c, parts);
    vd tail = parts[1] + parts[2];
    v128_t may_tie = ((vi)tail == 0) & (v128_t)(tail != 0);
    if (__builtin_expect(wasm_v128_any_true(may_tie), 0)) {
        for (int i = 0; i < WIDE_LANES; i++) tail[i] = tkd_sum_off_ties(parts[1][i], parts[2][i]);
    }
    return parts[0] + tail;
}

static inline vi vi_dot_bytes(const vi codes[4], const uint32_t factors[4]) {
    vi sums = {0};
    UNROLLED for (size_t i = 0; i < 4; i++) {
        v128_t by = wasm_u32x4_splat(factors[i]), bytes = (v128_t)codes[i];
        v128_t even_by = wasm_i16x8_shr(wasm_i16x8_shl(by, 8), 8), odd_by = wasm_i16x8_shr(by, 8);
        sums += (vi)wasm_i32x4_dot_i16x8(bytes & 0x00FF00FF, even_by) +
                (vi)wasm_i32x4_dot_i16x8(wasm_u16x8_shr(bytes, 8), odd_by);
    }
    return sums;
}

#include "cpu/kernels/table.h"
#endif
