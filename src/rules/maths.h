/* exp, log and pow to the bit, as docs/arithmetic.md defines them. libm's differ between machines;
 * only its exactly rounded operations (fma, sqrt, ceil) are used. */
#ifndef TKD_RULES_MATHS_H
#define TKD_RULES_MATHS_H

#include "rules/portable.h"
#include "rules/soft_fma.h"

#define TKD_LN2 0x1.62e42fefa39efp-1
#define TKD_LN2_REST 0x1.abc9e3b39803fp-56 /* ln 2 - TKD_LN2 */
#define TKD_LOG2E 0x1.71547652b82fep+0

/* Adding this rounds a double below 2^51 to an integer, which lands in the sum's low bits. */
#define TKD_ROUNDER 0x1.8p52

TKD_RULE double tkd_min(double a, double b) { return a < b ? a : b; }
TKD_RULE double tkd_max(double a, double b) { return a > b ? a : b; }
TKD_RULE double tkd_clamp(double x, double low, double high) {
    return tkd_min(tkd_max(x, low), high);
}

/* The nearest float, but never an infinity. */
TKD_RULE float tkd_saturate(double x) { return (float)tkd_clamp(x, -FLT_MAX, FLT_MAX); }

/* 0 below -708 and infinity above 709, which keeps every result normal. */
TKD_RULE double tkd_exp(double x) {
    if (x < -708) return 0;
    if (x > 709) return INFINITY;
    /* x = n ln 2 + r with |r| <= ln 2 / 2, then the Taylor series of e^r up to r^13. */
    double rounded = fma(x, TKD_LOG2E, TKD_ROUNDER);
    double n = rounded - TKD_ROUNDER;
    double r = fma(n, -TKD_LN2_REST, fma(n, -TKD_LN2, x));
    double sum = 1.0 / 6227020800;
    sum = fma(sum, r, 1.0 / 479001600);
    sum = fma(sum, r, 1.0 / 39916800);
    sum = fma(sum, r, 1.0 / 3628800);
    sum = fma(sum, r, 1.0 / 362880);
    sum = fma(sum, r, 1.0 / 40320);
    sum = fma(sum, r, 1.0 / 5040);
    sum = fma(sum, r, 1.0 / 720);
    sum = fma(sum, r, 1.0 / 120);
    sum = fma(sum, r, 1.0 / 24);
    sum = fma(sum, r, 1.0 / 6);
    sum = fma(sum, r, 1.0 / 2);
    sum = fma(sum, r, 1.0);
    sum = fma(sum, r, 1.0);
    return tkd_bits_double(tkd_double_bits(sum) + (tkd_double_bits(rounded) << 52));
}

/* For x >= 0. */
TKD_RULE double tkd_log(double x) {
    if (x <= 0) return -INFINITY;
    if (x > DBL_MAX) return INFINITY;
    /* x = m 2^n with m between sqrt(1/2) and sqrt(2). */
    int n = x < DBL_MIN ? -54 : 0;
    uint64_t bits = tkd_double_bits(x < DBL_MIN ? x * 0x1p54 : x);
    uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
    int halved = fraction > UINT64_C(0x6a09e667f3bcc);
    n += (int)(bits >> 52) - 1023 + halved;
    double m = tkd_bits_double(fraction | (uint64_t)(1023 - halved) << 52);
    /* ln m = 2 atanh s = 2s + 2s^3/3 + ... + 2s^21/21. */
    double s = (m - 1) / (m + 1);
    double square = s * s;
    double sum = 2.0 / 21;
    sum = fma(sum, square, 2.0 / 19);
    sum = fma(sum, square, 2.0 / 17);
    sum = fma(sum, square, 2.0 / 15);
    sum = fma(sum, square, 2.0 / 13);
    sum = fma(sum, square, 2.0 / 11);
    sum = fma(sum, square, 2.0 / 9);
    sum = fma(sum, square, 2.0 / 7);
    sum = fma(sum, square, 2.0 / 5);
    sum = fma(sum, square, 2.0 / 3);
    sum = fma(sum, square, 2.0);
    return fma((double)n, TKD_LN2, sum * s);
}

/* ln(1 + x) for x >= 0, within 1e-8 of itself however small x is. */
TKD_RULE double tkd_log1p(double x) { return x < 0x1p-26 ? x : tkd_log(1 + x); }

/* For a base >= 0 and a finite exponent. Anything to the power 0 is 1. */
TKD_RULE double tkd_pow(double base, double exponent) {
    if (exponent == 0) return 1;
    if (exponent == 1) return base;
    return tkd_exp(exponent * tkd_log(base));
}

#endif
