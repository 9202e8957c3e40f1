#include "base/float_mode.h"

#include "base/compat.h"

#if defined(__x86_64__)
#include <xmmintrin.h>

/* MXCSR: exceptions masked, round to nearest. Its low six bits are status, not mode. */
enum { DEFAULT_MODE = 0x1F80, STATUS_BITS = 0x3F };
static tkd_float_mode get_mode(void) { return _mm_getcsr() & ~(unsigned)STATUS_BITS; }
static void set_mode(tkd_float_mode mode) {
    _mm_setcsr((unsigned)mode | (_mm_getcsr() & STATUS_BITS));
}

#elif defined(__aarch64__)
enum { DEFAULT_MODE = 0 };
static tkd_float_mode get_mode(void) {
    tkd_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_mode(tkd_float_mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#include <fenv.h>

enum { DEFAULT_MODE = FE_TONEAREST };
static tkd_float_mode get_mode(void) { return (tkd_float_mode)fegetround(); }
static void set_mode(tkd_float_mode mode) { fesetround((int)mode); }
#endif

/* In one translation unit the compiler sees these bodies, so they must claim to touch memory. */
#define FENCE() __asm__ volatile("" ::: "memory")

__attribute__((noinline)) tkd_float_mode tkd_float_mode_enter(void) {
    FENCE();
    tkd_float_mode host = get_mode();
    if (host != DEFAULT_MODE) set_mode(DEFAULT_MODE);
    return host;
}

__attribute__((noinline)) void tkd_float_mode_leave(tkd_float_mode host) {
    FENCE();
    if (host != DEFAULT_MODE) set_mode(host);
}

#if defined(__x86_64__) || defined(__aarch64__)
/* Clang has no macro for most parts of fast-math, and -ffp-contract=fast overrides its pragma. But
 * only a compiler that takes such a liberty can hold both sides of a pair in one register. */
#define MUST_DIFFER(a, b)                                                                          \
    __asm__(".ifc %0,%1\n.error \"fast-math would change tokens: compile tokdraw with "            \
            "-fno-fast-math -ffp-contract=off\"\n.endif" ::"r"(a),                                 \
            "r"(b))

#ifdef __x86_64__
__attribute__((target("fma")))
#endif
__attribute__((used)) static void
refuse_fast_math(double x, double y, double z) {
    MUST_DIFFER(x * y + z, __builtin_fma(x, y, z));
    MUST_DIFFER(x * 3 * 5, x * 15);
    MUST_DIFFER(y / 3, y * (1.0 / 3));
    MUST_DIFFER(x + 0.0, x);
    MUST_DIFFER(__builtin_isnan(x) ? y : x, x);
    MUST_DIFFER(x + __builtin_inf(), y + __builtin_inf());
}
#endif
