/* The kernels on vectors of one lane. table.h lists what a tier defines. */
#include "cpu/kernels.h"

#define TIER scalar
#define LANES 1
#define WIDE_LANES 1
#define SLOW_FMA /* a call at best */
typedef float vf;
typedef uint32_t vi;
typedef double vd;
typedef uint64_t vq;

static inline vf vf_max(vf a, vf b) { return a > b ? a : b; }
static inline vf vf_min(vf a, vf b) { return a < b ? a : b; }
static inline vf vf_fma(vf a, vf b, vf c) { return fmaf(a, b, c); }
static inline unsigned vf_at_least(vf a, vf b) { return a >= b; }
static inline unsigned vf_within(vf x, vf low, vf high) { return x >= low && x <= high; }
static inline unsigned vf_unordered(vf a, vf b) { return isnan(a) || isnan(b); }
static inline vf vf_if_at_least(vf a, vf b, vf then, vf otherwise) {
    return a >= b ? then : otherwise;
}
static inline vf vf_zero_below(vf x, vf a, vf b) { return a >= b ? x : 0; }
static inline vf vf_allow(vf x, uint32_t word, int bit) { return word >> bit & 1 ? x : -INFINITY; }
static inline vf vf_pack(vf x, unsigned lanes) { return (void)lanes, x; }
static inline vf vf_fold_maxima(const vf rows[LANES]) { return rows[0]; }
static inline vf vf_from_integers(vi x) { return (float)x; }
static inline vf vf_load_f16(const void *address) {
    return tkd_read_logit(address, TOKDRAW_F16, 0);
}
static inline vf vf_load_bf16(const void *address) {
    return tkd_read_logit(address, TOKDRAW_BF16, 0);
}
static inline vf vf_load_some(const float *address, size_t count, vf fill) {
    return count ? *address : fill;
}

static inline vd vd_load_floats(const float *address) { return *address; }
static inline void vd_store_floats(float *address, vd x) { *address = (float)x; }
static inline vd vd_max(vd a, vd b) { return a > b ? a : b; }
static inline vd vd_fma(vd a, vd b, vd c) { return fma(a, b, c); }
static inline vq vq_multiply_low(vq a, uint32_t b) { return (uint64_t)(uint32_t)a * b; }

#include "cpu/kernels/table.h"
