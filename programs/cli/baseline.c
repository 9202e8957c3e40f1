#include "cli/baseline.h"

#include <math.h>

/* Independent lanes let the compiler vectorise without reordering anything, and there are enough of
 * them to hide each maximum's latency. */
enum { LANES = 64 };

#define INLINE static inline __attribute__((always_inline))

#define DEFINE_MAXIMUM(name, type, lowest)                                                         \
    INLINE float name(const type values[], size_t count) {                                         \
        type lanes[LANES], best = lowest;                                                          \
        for (size_t i = 0; i < LANES; i++) lanes[i] = lowest;                                      \
        for (; count >= LANES; count -= LANES, values += LANES)                                    \
            for (size_t i = 0; i < LANES; i++)                                                     \
                lanes[i] = (type)(lanes[i] > values[i] ? lanes[i] : values[i]);                    \
        for (size_t i = 0; i < LANES; i++) best = (type)(best > lanes[i] ? best : lanes[i]);       \
        for (size_t i = 0; i < count; i++) best = (type)(best > values[i] ? best : values[i]);     \
        return (float)best;                                                                        \
    }

DEFINE_MAXIMUM(maximum_f32, float, -INFINITY)
DEFINE_MAXIMUM(maximum_i16, int16_t, INT16_MIN)

INLINE float maximum(const void *row, tokdraw_dtype dtype, size_t count) {
    return dtype == TOKDRAW_F32 ? maximum_f32(row, count) : maximum_i16(row, count);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static float maximum_avx2(const void *row, tokdraw_dtype dtype,
                                                          size_t count) {
    return maximum(row, dtype, count);
}

__attribute__((target("avx512bw"))) static float maximum_avx512(const void *row,
                                                                tokdraw_dtype dtype, size_t count) {
    return maximum(row, dtype, count);
}
#endif

float baseline_maximum(const void *row, tokdraw_dtype dtype, size_t count) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw")) return maximum_avx512(row, dtype, count);
    if (__builtin_cpu_supports("avx2")) return maximum_avx2(row, dtype, count);
#endif
    return maximum(row, dtype, count);
}
