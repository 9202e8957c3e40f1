/* The vector operations that read the same on every instruction set. */
#include "cpu/kernels/inline.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tokdraw needs a little-endian CPU"
#endif

static inline vf vf_splat(float x) { return x - (vf){0}; }
static inline vd vd_splat(double x) { return x - (vd){0}; }
static inline vq vq_splat(uint64_t x) { return x + (vq){0}; }

/* a * b + c, fused only if that is quicker. */
#ifdef SLOW_FMA
static inline vf vf_mul_add(vf a, vf b, vf c) { return a * b + c; }
static inline vd vd_mul_add(vd a, vd b, vd c) { return a * b + c; }
#else
static inline vf vf_mul_add(vf a, vf b, vf c) { return vf_fma(a, b, c); }
static inline vd vd_mul_add(vd a, vd b, vd c) { return vd_fma(a, b, c); }
#endif

#define DEFINE_BIT_CAST(name, To, From)                                                            \
    static inline To name(From from) {                                                             \
        To to;                                                                                     \
        memcpy(&to, &from, sizeof to);                                                             \
        return to;                                                                                 \
    }
DEFINE_BIT_CAST(vf_bits, vi, vf)
DEFINE_BIT_CAST(vf_from_bits, vf, vi)
DEFINE_BIT_CAST(vd_bits, vq, vd)
DEFINE_BIT_CAST(vd_from_bits, vd, vq)

static inline vf vf_load(const void *address) {
    vf x;
    memcpy(&x, address, sizeof x);
    return x;
}

static inline void vf_store(void *address, vf x) { memcpy(address, &x, sizeof x); }

/* The next vector of an array that has `left` entries to go. */
static inline vf vf_load_up_to(const float *address, size_t left, float fill) {
    return left >= LANES ? vf_load(address) : vf_load_some(address, left, vf_splat(fill));
}

/* Vectors in flight, so that a polynomial's latency is hidden. */
enum { WAYS = 4, STEP = WAYS * LANES };

/* The next `size` entries of an array that has `left` to go, by way of `padded` if it is short. */
SPECIALISED const float *full_block(const float *values, size_t left, size_t size, float fill,
                                    float *padded) {
    if (left >= size) return values;
    for (size_t i = 0; i < size; i += LANES) {
        vf_store(padded + i, i < left ? vf_load_up_to(values + i, left - i, fill) : vf_splat(fill));
    }
    return padded;
}

static inline float vf_greatest(vf x) {
    float lanes[LANES];
    vf_store(lanes, x);
    UNROLLED for (int width = LANES / 2; width > 0; width /= 2) {
        for (int i = 0; i < width; i++) {
            lanes[i] = lanes[i] > lanes[i + width] ? lanes[i] : lanes[i + width];
        }
    }
    return lanes[0];
}

static inline double vf_sum(vf x) {
    float lanes[LANES];
    vf_store(lanes, x);
    double sum = 0;
    for (int i = 0; i < LANES; i++) sum += lanes[i];
    return sum;
}

static inline uint64_t vq_sum(vq x) {
    uint64_t lanes[WIDE_LANES], sum = 0;
    memcpy(lanes, &x, sizeof x);
    for (int i = 0; i < WIDE_LANES; i++) sum += lanes[i];
    return sum;
}

static inline uint32_t vi_sum(vi x) {
    uint32_t lanes[LANES], sum = 0;
    memcpy(lanes, &x, sizeof x);
    for (int i = 0; i < LANES; i++) sum += lanes[i];
    return sum;
}

static inline size_t count_lanes(unsigned lanes) {
    return LANES == 1 ? lanes : (size_t)__builtin_popcount(lanes);
}

static const int32_t lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
