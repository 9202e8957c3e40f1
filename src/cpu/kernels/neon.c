/* The kernels on AArch64's NEON. table.h lists what a tier defines. */
#include "cpu/kernels.h"
#include "cpu/kernels/inline.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define TIER neon
#define LANES 4
#define WIDE_LANES 2
typedef float32x4_t vf;
typedef uint32x4_t vi;
typedef float64x2_t vd;
typedef uint64x2_t vq;

static const uint32x4_t lane_bits = {1, 2, 4, 8};

static inline unsigned lanes_set(uint32x4_t lanes) {
    return vaddvq_u32(vandq_u32(lanes, lane_bits));
}

static inline vf vf_max(vf a, vf b) { return vmaxq_f32(a, b); }
static inline vf vf_min(vf a, vf b) { return vminq_f32(a, b); }
static inline vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
static inline unsigned vf_at_least(vf a, vf b) { return lanes_set(vcgeq_f32(a, b)); }
static inline unsigned vf_within(vf x, vf low, vf high) {
    return lanes_set(vandq_u32(vcgeq_f32(x, low), vcleq_f32(x, high)));
}

/* vf_max passes a NaN on here, so the scan tests a whole block of groups at once. */
#define MAX_KEEPS_NAN
static inline unsigned vf_unordered(vf a, vf b) {
    return lanes_set(vmvnq_u32(vandq_u32(vceqq_f32(a, a), vceqq_f32(b, b))));
}

static inline vf vf_if_at_least(vf a, vf b, vf then, vf otherwise) {
    return vbslq_f32(vcgeq_f32(a, b), then, otherwise);
}

static inline vf vf_zero_below(vf x, vf a, vf b) {
    return vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(x), vcgeq_f32(a, b)));
}

static inline vf vf_allow(vf x, uint32_t word, int bit) {
    uint32x4_t allowed = vtstq_u32(vdupq_n_u32(word), vshlq_u32(lane_bits, vdupq_n_s32(bit)));
    return vbslq_f32(allowed, x, vdupq_n_f32(-INFINITY));
}

#include "cpu/kernels/packings.h"
static inline vf vf_pack(vf x, unsigned lanes) {
    uint32x4_t bytes = vld1q_u32(packings[lanes]);
    return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(x), vreinterpretq_u8_u32(bytes)));
}

static inline vf vf_fold_maxima(const vf rows[LANES]) {
    return vpmaxq_f32(vpmaxq_f32(rows[0], rows[1]), vpmaxq_f32(rows[2], rows[3]));
}

static inline vf vf_from_integers(vi x) { return vcvtq_f32_u32(x); }

static inline vf vf_load_f16(const void *address) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(address)));
}

static inline vf vf_load_bf16(const void *address) {
    return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(address)), 16));
}

static inline vf vf_load_some(const float *address, size_t count, vf fill) {
    if (count > 0) fill = vld1q_lane_f32(address, fill, 0);
    if (count > 1) fill = vld1q_lane_f32(address + 1, fill, 1);
    if (count > 2) fill = vld1q_lane_f32(address + 2, fill, 2);
    return fill;
}

static inline vd vd_load_floats(const float *address) { return vcvt_f64_f32(vld1_f32(address)); }
static inline void vd_store_floats(float *address, vd x) { vst1_f32(address, vcvt_f32_f64(x)); }
static inline vd vd_max(vd a, vd b) { return vmaxq_f64(a, b); }
static inline vd vd_fma(vd a, vd b, vd c) { return vfmaq_f64(c, a, b); }
static inline vq vq_multiply_low(vq a, uint32_t b) { return vmull_n_u32(vmovn_u64(a), b); }

static inline vi vi_dot_bytes(const vi codes[4], const uint32_t factors[4]) {
#ifdef __ARM_FEATURE_DOTPROD /* as on every Apple CPU, or with -mcpu=native on most others */
    int32x4_t sums = vdupq_n_s32(0);
    UNROLLED for (size_t i = 0; i < 4; i++) {
        sums = vdotq_s32(sums, vreinterpretq_s8_u32(codes[i]),
                         vreinterpretq_s8_u32(vdupq_n_u32(factors[i])));
    }
    return vreinterpretq_u32_s32(sums);
#else
    int16x8_t low = vdupq_n_s16(0), high = low;
    UNROLLED for (size_t i = 0; i < 4; i++) {
        int8x16_t bytes = vreinterpretq_s8_u32(codes[i]);
        int8x16_t by = vreinterpretq_s8_u32(vdupq_n_u32(factors[i]));
        low = vmlal_s8(low, vget_low_s8(bytes), vget_low_s8(by));
        high = vmlal_high_s8(high, bytes, by);
    }
    return vreinterpretq_u32_s32(vpaddlq_s16(vpaddq_s16(low, high)));
#endif
}

#include "cpu/kernels/table.h"
#endif
