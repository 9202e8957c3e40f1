/* Correctly rounded fma and fmaf from plain operations, for WebAssembly, which has no instruction
 * for them, and for mingw-w64. The C libraries of both round some cases wrongly. */
#ifndef TKD_RULES_SOFT_FMA_H
#define TKD_RULES_SOFT_FMA_H

#include "rules/portable.h"

/* Defines, for doubles or vectors of them:
 *   sum_error   what rounding took from sum = x + y (Knuth's two-sum)
 *   high_half   x's leading 26 bits, so that products of halves are exact (Veltkamp's split)
 *   expand      three parts, largest first, that add up to exactly a * b + c (Dekker's product) */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define TKD_DEFINE_EXPANSION(T, sum_error, high_half, expand)                                      \
    static inline T sum_error(T x, T y, T sum) {                                                   \
        T from_y = sum - x;                                                                        \
        return (x - (sum - from_y)) + (y - from_y);                                                \
    }                                                                                              \
    static inline T high_half(T x) {                                                               \
        T scaled = x * (0x1p27 + 1);                                                               \
        return scaled - (scaled - x);                                                              \
    }                                                                                              \
    static inline void expand(T a, T b, T c, T parts[3]) {                                         \
        T a_high = high_half(a), a_low = a - a_high, b_high = high_half(b), b_low = b - b_high;    \
        T product = a * b;                                                                         \
        parts[0] = product + c;                                                                    \
        parts[1] = sum_error(product, c, parts[0]);                                                \
        parts[2] = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
TKD_DEFINE_EXPANSION(double, tkd_sum_error, tkd_high_half, tkd_expand_fma)

/* x + y, for a caller that will round it again to at most 24 bits. Two roundings differ from one
 * only if the first lands on a tie of the second, and a tie's low bits are zero. Such a sum, if it
 * is inexact, moves one step towards the true value. */
static inline double tkd_sum_off_ties(double x, double y) {
    double sum = x + y;
    uint64_t bits = tkd_double_bits(sum);
    if (bits & 0xFFFFFFF) return sum;
    double error = tkd_sum_error(x, y, sum);
    if (!(fabs(error) > 0)) return sum;
    return tkd_bits_double((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

/* A product of floats is exact as a double. */
static inline float tkd_soft_fmaf(float a, float b, float c) {
    return (float)tkd_sum_off_ties((double)a * b, c);
}

/* For the rules' operands only: all below 2^500, and a product that is 0, above 2^-900, or too
 * small to change c. A zero may lose its sign. The two small parts either add exactly or come to at
 * most one and a half units in the large one's last place, so only their leading three bits are
 * kept. */
static inline double tkd_soft_fma(double a, double b, double c) {
    double parts[3];
    tkd_expand_fma(a, b, c, parts);
    return parts[0] + tkd_sum_off_ties(parts[1], parts[2]);
}

#if defined(__MINGW32__) && defined(__x86_64__)
/* Most of these CPUs have the instruction, though the build may not assume it. */
static inline double tkd_any_fma(double a, double b, double c) {
    if (!__builtin_cpu_supports("fma")) return tkd_soft_fma(a, b, c);
    __asm__ volatile("vfmadd231sd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}
#define fma tkd_any_fma
#define fmaf tkd_soft_fmaf
#elif defined(__MINGW32__) || defined(__wasm__)
#define fma tkd_soft_fma
#define fmaf tkd_soft_fmaf
#endif

#endif
