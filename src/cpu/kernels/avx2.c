/* The kernels on AVX2 with FMA and F16C. table.h lists what a tier defines. */
#include "cpu/kernels.h"
#include "cpu/kernels/inline.h"

#if defined(__x86_64__)
#include <immintrin.h>
TKD_TARGET("avx2,fma,f16c,popcnt")

#define TIER avx2
#define LANES 8
#define WIDE_LANES 4
typedef __m256 vf;
typedef uint32_t vi __attribute__((vector_size(32)));
typedef __m256d vd;
typedef uint64_t vq __attribute__((vector_size(32)));

static inline vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
static inline vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
static inline vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }

static inline unsigned vf_at_least(vf a, vf b) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ));
}

static inline unsigned vf_within(vf x, vf low, vf high) {
    return (unsigned)_mm256_movemask_ps(
        _mm256_and_ps(_mm256_cmp_ps(x, low, _CMP_GE_OQ), _mm256_cmp_ps(x, high, _CMP_LE_OQ)));
}

static inline unsigned vf_unordered(vf a, vf b) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

static inline vf vf_if_at_least(vf a, vf b, vf then, vf otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_GE_OQ));
}

static inline vf vf_zero_below(vf x, vf a, vf b) {
    return _mm256_and_ps(x, _mm256_cmp_ps(a, b, _CMP_GE_OQ));
}

static inline vf vf_allow(vf x, uint32_t word, int bit) {
    /* Shift each lane's bit into the sign, which is all that a blend reads. */
    vi shifts = (vi){31, 30, 29, 28, 27, 26, 25, 24} - (uint32_t)bit;
    __m256i signs = _mm256_sllv_epi32(_mm256_set1_epi32((int)word), (__m256i)shifts);
    return _mm256_blendv_ps(_mm256_set1_ps(-INFINITY), x, _mm256_castsi256_ps(signs));
}

/* For each set of lanes, their numbers in order, four bits each. */
#define LANE(set, n) (((set) >> (n)&1u) * (n) << 4 * __builtin_popcount((set) & ((1u << (n)) - 1)))
#define SET(s)                                                                                     \
    (LANE(s, 1) | LANE(s, 2) | LANE(s, 3) | LANE(s, 4) | LANE(s, 5) | LANE(s, 6) | LANE(s, 7))
#define SETS_4(s) SET(s), SET((s) + 1), SET((s) + 2), SET((s) + 3)
#define SETS_16(s) SETS_4(s), SETS_4((s) + 4), SETS_4((s) + 8), SETS_4((s) + 12)
#define SETS_64(s) SETS_16(s), SETS_16((s) + 16), SETS_16((s) + 32), SETS_16((s) + 48)
static const uint32_t packings[256] = {SETS_64(0u), SETS_64(64u), SETS_64(128u), SETS_64(192u)};

static inline vf vf_pack(vf x, unsigned lanes) {
    __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32((int)packings[lanes]),
                                      _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    return _mm256_permutevar8x32_ps(x, order);
}

#include "cpu/kernels/fold.h"

/* Within each half: the maxima of a's two pairs, then of b's. */
SPECIALISED vf pair_maxima(maximum_fn *max, vf a, vf b) {
    return max(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xDD));
}

SPECIALISED vf fold_with(maximum_fn *max, const vf rows[LANES]) {
    vf low = quad_maxima(max, rows), high = quad_maxima(max, rows + 4);
    return max(_mm256_blend_ps(low, high, 0xF0), _mm256_permute2f128_ps(low, high, 0x21));
}

static inline vf vf_from_integers(vi x) { return _mm256_cvtepi32_ps((__m256i)x); }

static inline vf vf_load_f16(const void *address) {
    vf x = _mm256_cvtph_ps(_mm_loadu_si128(address));
    KEEP_WIDE(x);
    return x;
}

static inline vf vf_load_bf16(const void *address) {
    /* One byte shuffle moves each value into the high half of its lane. */
    const vi spread = {0x0100FFFF, 0x0302FFFF, 0x0504FFFF, 0x0706FFFF,
                       0x0908FFFF, 0x0B0AFFFF, 0x0D0CFFFF, 0x0F0EFFFF};
    __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(address));
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(twice, (__m256i)spread));
}

#define HAS_HALVES
static inline vf halves_max(vf a, vf b) { return (vf)_mm256_max_epi16((__m256i)a, (__m256i)b); }
static inline vf halves_max_unsigned(vf a, vf b) {
    return (vf)_mm256_max_epu16((__m256i)a, (__m256i)b);
}
static inline vf halves_min_unsigned(vf a, vf b) {
    return (vf)_mm256_min_epu16((__m256i)a, (__m256i)b);
}
static inline vf halves_excess(vf a, vf b) { return (vf)_mm256_subs_epu16((__m256i)a, (__m256i)b); }

static inline vf vf_load_some(const float *address, size_t count, vf fill) {
    __m256i wanted = (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < (uint32_t)count);
    return _mm256_blendv_ps(fill, _mm256_maskload_ps(address, wanted), _mm256_castsi256_ps(wanted));
}

static inline vd vd_load_floats(const float *address) {
    return _mm256_cvtps_pd(_mm_loadu_ps(address));
}
static inline void vd_store_floats(float *address, vd x) {
    _mm_storeu_ps(address, _mm256_cvtpd_ps(x));
}
static inline vd vd_max(vd a, vd b) { return _mm256_max_pd(a, b); }
static inline vd vd_fma(vd a, vd b, vd c) { return _mm256_fmadd_pd(a, b, c); }
static inline vq vq_multiply_low(vq a, uint32_t b) {
    return (vq)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
}

static inline vi vi_dot_bytes(const vi codes[4], const uint32_t factors[4]) {
    __m256i pairs = _mm256_setzero_si256();
    UNROLLED for (size_t i = 0; i < 4; i++) {
        __m256i products =
            _mm256_maddubs_epi16((__m256i)codes[i], _mm256_set1_epi32((int)factors[i]));
        pairs = _mm256_add_epi16(pairs, products);
    }
    return (vi)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

#include "cpu/kernels/table.h"
TKD_END_TARGET
#endif
