/* The kernels on AVX-512F and BW. table.h lists what a tier defines. Tests on other CPUs compile
 * this file against SIMDe. */
#include "cpu/kernels.h"
#include "cpu/kernels/inline.h"

#if defined(__x86_64__)
#ifdef TKD_EMULATE_AVX512
#include "support/emulate_avx512.h"
TKD_TARGET("avx2")
#else
#include <immintrin.h>
TKD_TARGET("avx2,fma,f16c,popcnt,avx512f,avx512bw")
#endif

#define TIER avx512
#define LANES 16
#define WIDE_LANES 8
typedef __m512 vf;
typedef uint32_t vi __attribute__((vector_size(64)));
typedef __m512d vd;
typedef uint64_t vq __attribute__((vector_size(64)));

static inline vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
static inline vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
static inline vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
static inline unsigned vf_at_least(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
static inline unsigned vf_within(vf x, vf low, vf high) {
    return vf_at_least(x, low) & vf_at_least(high, x);
}
static inline unsigned vf_unordered(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q); }

static inline vf vf_if_at_least(vf a, vf b, vf then, vf otherwise) {
    return _mm512_mask_blend_ps((__mmask16)vf_at_least(a, b), otherwise, then);
}

static inline vf vf_zero_below(vf x, vf a, vf b) {
    return _mm512_maskz_mov_ps((__mmask16)vf_at_least(a, b), x);
}

static inline vf vf_allow(vf x, uint32_t word, int bit) {
    return _mm512_mask_blend_ps((__mmask16)(word >> bit), _mm512_set1_ps(-INFINITY), x);
}

/* Into a register: a compressing store is very slow on Zen 4. */
static inline vf vf_pack(vf x, unsigned lanes) {
    return _mm512_mask_compress_ps(x, (__mmask16)lanes, x);
}

#include "cpu/kernels/fold.h"

/* The maxima of a's eight pairs, then of b's. */
SPECIALISED vf pair_maxima(maximum_fn *max, vf a, vf b) {
    const vi even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return max(_mm512_permutex2var_ps(a, (__m512i)even, b),
               _mm512_permutex2var_ps(a, (__m512i)(even + 1), b));
}

SPECIALISED vf fold_with(maximum_fn *max, const vf rows[LANES]) {
    const vf quads[4] = {quad_maxima(max, rows), quad_maxima(max, rows + 4),
                         quad_maxima(max, rows + 8), quad_maxima(max, rows + 12)};
    return quad_maxima(max, quads);
}

static inline vf vf_from_integers(vi x) { return __builtin_convertvector(x, vf); }

static inline vf vf_load_f16(const void *address) {
    vf x = _mm512_cvtph_ps(_mm256_loadu_si256(address));
    KEEP_WIDE(x);
    return x;
}

static inline vf vf_load_bf16(const void *address) {
    return _mm512_castsi512_ps(
        _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(address)), 16));
}

#define HAS_HALVES
static inline vf halves_max(vf a, vf b) { return (vf)_mm512_max_epi16((__m512i)a, (__m512i)b); }
static inline vf halves_max_unsigned(vf a, vf b) {
    return (vf)_mm512_max_epu16((__m512i)a, (__m512i)b);
}
static inline vf halves_min_unsigned(vf a, vf b) {
    return (vf)_mm512_min_epu16((__m512i)a, (__m512i)b);
}
static inline vf halves_allow(vf x, vf fill, uint32_t word, int bit) {
    return (vf)_mm512_mask_blend_epi16(word >> bit, (__m512i)fill, (__m512i)x);
}
static inline vf halves_excess(vf a, vf b) { return (vf)_mm512_subs_epu16((__m512i)a, (__m512i)b); }

static inline vf vf_load_some(const float *address, size_t count, vf fill) {
    return _mm512_mask_loadu_ps(fill, (__mmask16)((1u << count) - 1), address);
}

static inline vd vd_load_floats(const float *address) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(address));
}
static inline void vd_store_floats(float *address, vd x) {
    _mm256_storeu_ps(address, _mm512_cvtpd_ps(x));
}
static inline vd vd_max(vd a, vd b) { return _mm512_max_pd(a, b); }
static inline vd vd_fma(vd a, vd b, vd c) { return _mm512_fmadd_pd(a, b, c); }
static inline vq vq_multiply_low(vq a, uint32_t b) {
    return (vq)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
}

static inline vi vi_dot_bytes(const vi codes[4], const uint32_t factors[4]) {
    __m512i pairs = _mm512_setzero_si512();
    UNROLLED for (size_t i = 0; i < 4; i++) {
        __m512i products =
            _mm512_maddubs_epi16((__m512i)codes[i], _mm512_set1_epi32((int)factors[i]));
        pairs = _mm512_add_epi16(pairs, products);
    }
    return (vi)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}

#include "cpu/kernels/table.h"
TKD_END_TARGET
#endif
