/* Everything in rules/ is allocation-free and compiles as C11 and as CUDA C++. */
#ifndef TKD_RULES_PORTABLE_H
#define TKD_RULES_PORTABLE_H

#include "base/compat.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* TKD_RULE runs anywhere. TKD_BAND_RULE uses a band, so under nvcc it runs on the device only. */
#ifdef __CUDACC__
#define TKD_RULE static inline __host__ __device__
#define TKD_BAND_RULE static inline __device__
#else
#define TKD_RULE static inline
#define TKD_BAND_RULE static inline
#endif

TKD_RULE uint64_t tkd_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TKD_RULE double tkd_bits_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TKD_RULE uint32_t tkd_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TKD_RULE float tkd_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
