/* What the library needs of a compiler, so that it builds by hand with no flags. Include this
 * before <assert.h> and before any arithmetic; rules/portable.h and base/error.h do. */
#ifndef TKD_BASE_COMPAT_H
#define TKD_BASE_COMPAT_H

/* These act only before the first system header. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE 1 /* POSIX and getentropy, under -std=c11 too */
#endif
#if defined(_WIN32) && !defined(_CRT_RAND_S)
#define _CRT_RAND_S
#endif

#if defined(__wasm__) && !defined(_REENTRANT) && !defined(TOKDRAW_NO_THREADS)
#define TOKDRAW_NO_THREADS
#endif

/* The library never aborts, so only a build that asks for assertions has them. */
#if !defined(TOKDRAW_ASSERTS) && !defined(NDEBUG)
#define NDEBUG
#endif

/* Infinities and NaN carry meaning here, and every rounding is part of the result. The parts of
 * fast-math that define no macro are caught in float_mode.c. */
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) ||             \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "fast-math would change tokens: compile tokdraw with -fno-fast-math -ffp-contract=off"
#endif

#if __FLT_EVAL_METHOD__ == 2
#error "the x87's extra precision would change tokens: compile tokdraw with -msse2 -mfpmath=sse"
#endif

/* To mingw's gcc, "printf" means Microsoft's old formats, though its C library has C99's. */
#if defined(__MINGW32__) && !defined(__clang__)
#define TKD_PRINTF(format_index)                                                                   \
    __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#else
#define TKD_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#endif

/* Code between TKD_TARGET and TKD_END_TARGET may use more instructions than the build's own. */
#define TKD_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#define TKD_TARGET(features)                                                                       \
    TKD_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define TKD_END_TARGET TKD_PRAGMA(clang attribute pop)
#elif !defined(__CUDACC__)
#pragma GCC optimize("fp-contract=off")
#define TKD_TARGET(features) TKD_PRAGMA(GCC push_options) TKD_PRAGMA(GCC target(features))
#define TKD_END_TARGET TKD_PRAGMA(GCC pop_options)
#endif

#endif
