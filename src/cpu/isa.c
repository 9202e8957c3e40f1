/* Choosing an instruction set at run time. */
#include "cpu/kernels.h"

#include "base/error.h"

#if defined(__x86_64__)
#include <cpuid.h>

static const tkd_kernels *if_avx2(void) {
    unsigned eax, ebx, ecx, edx;
    bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    __builtin_cpu_init();
    bool usable = has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("popcnt");
    return usable ? &tkd_kernels_avx2 : NULL;
}

static const tkd_kernels *if_avx512(void) {
#ifdef TKD_EMULATE_AVX512
    return &tkd_kernels_avx512;
#else
    bool usable =
        if_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
    return usable ? &tkd_kernels_avx512 : NULL;
#endif
}
#else
static const tkd_kernels *if_avx2(void) { return NULL; }
static const tkd_kernels *if_avx512(void) { return NULL; }
#endif

static const tkd_kernels *if_neon(void) {
#if defined(__aarch64__)
    return &tkd_kernels_neon;
#else
    return NULL;
#endif
}

static const tkd_kernels *if_simd128(void) {
#if defined(__wasm_simd128__)
    return &tkd_kernels_simd128;
#else
    return NULL;
#endif
}

static const tkd_kernels *always_scalar(void) { return &tkd_kernels_scalar; }

/* Best first. */
static const struct {
    const char *name;
    const tkd_kernels *(*probe)(void);
} tiers[] = {{"avx512", if_avx512},
             {"avx2", if_avx2},
             {"neon", if_neon},
             {"simd128", if_simd128},
             {"scalar", always_scalar}};

tokdraw_status tkd_choose_kernels(const char *name, const tkd_kernels **kernels,
                                  tokdraw_error *error) {
    for (size_t i = 0; i < sizeof tiers / sizeof *tiers; i++) {
        if (name && strcmp(name, tiers[i].name) != 0) continue;
        *kernels = tiers[i].probe();
        if (*kernels) return TOKDRAW_OK;
        if (name) {
            return TKD_FAIL(error, TOKDRAW_UNAVAILABLE, "this CPU lacks the instruction set %s",
                            name);
        }
    }
    return TKD_FAIL(
        error, TOKDRAW_BAD_INPUT,
        "the instruction set (TOKDRAW_ISA) must be scalar, avx2, avx512, neon or simd128");
}
