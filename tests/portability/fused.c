/* The software multiply-adds against glibc's, and with SIMD128 the vector ones against them. It
 * prints a digest, which carries glibc's verdict to a system whose own fmaf is wrong. */
#include "rules/soft_fma.h"
#include "support/check.h"
#include "support/random.h"

#ifdef __wasm_simd128__
#define tkd_kernels_simd128 included_kernels
#include "cpu/kernels/simd128.c" /* NOLINT(bugprone-suspicious-include): its functions are static */
#endif

static rng source = {1};

/* From 1 to 2 with this many bits after the point, times either sign. */
static double any_number(int bits) {
    double magnitude = 1 + ldexp((double)(random_bits(&source) >> (64 - bits)), -bits);
    return random_bits(&source) >> 63 ? -magnitude : magnitude;
}

static int any_below(int limit) { return (int)random_below(&source, (size_t)limit); }

/* Operands with `bits` after the point. Random ones would never land near a tie, so two kinds in
 * four have a product of half a unit in c's last place, times 1 - d^2 or 1 + d^3. */
static void any_operands(int bits, double *a, double *b, double *c) {
    double d = ldexp(1, -1 - any_below(bits)),
           half_unit = copysign(ldexp(1, -bits - 1), any_number(1));
    *c = any_below(8) ? any_number(bits) : 1;
    *a = 1 + d;
    switch (any_below(4)) {
    case 0: *b = (1 - d) * half_unit; break;
    case 1: *b = (1 - d + d * d) * half_unit; break;
    case 2: /* the terms cancel */
        *a = any_number(bits);
        *b = -*c / *a;
        break;
    default:
        *a = any_number(1 + any_below(bits));
        *b = any_number(1 + any_below(bits));
        *b *= ldexp(1, any_below(140) - 70);
    }
}

int main(void) {
    size_t double_ties = 0, float_ties = 0;
    uint64_t digest = 0;
    for (int round = 0; round < 500000; round++) {
        double a, b, c, parts[3];
        any_operands(52, &a, &b, &c);
        if (round % 64 == 0) b *= 0x1p-970; /* the product's low part underflows */
        double wanted = fma(a, b, c);
        assert_true(tkd_soft_fma(a, b, c) == wanted);
        tkd_expand_fma(a, b, c, parts);
        double_ties += parts[0] + (parts[1] + parts[2]) != wanted;
#ifdef __wasm_simd128__
        vd lanes = {1, 1};
        lanes[round % 2] = a;
        assert_true(vd_fma(lanes, vd_splat(b), vd_splat(c))[round % 2] == wanted);
#endif

        any_operands(23, &a, &b, &c);
        float x = (float)a, y = (float)b, z = (float)c, single = fmaf(x, y, z);
        assert_true(tkd_soft_fmaf(x, y, z) == single);
        digest = (digest * 31 + tkd_double_bits(wanted + 0.0)) * 31 + tkd_float_bits(single + 0.0f);
        float_ties += (float)((double)x * y + z) != single;
#ifdef __wasm_simd128__
        vf singles = {1, 1, 1, 1};
        singles[round % 4] = x;
        assert_true(vf_fma(singles, vf_splat(y), vf_splat(z))[round % 4] == single);
#endif
    }
    /* Rounding twice would have failed. */
    assert_true(double_ties > 1000 && float_ties > 1000);
    assert_true(tkd_soft_fmaf(FLT_MAX, 2, FLT_MAX) == INFINITY);
    assert_true(tkd_soft_fmaf(INFINITY, -1, 1) == -INFINITY);
    assert_true(tkd_soft_fmaf(0x1.000002p-75f, 0x1.fffffcp-76f, 0x1.000004p-127f) ==
                0x1.000004p-127f);
    printf("%llx\n", (unsigned long long)digest);
    return 0;
}
