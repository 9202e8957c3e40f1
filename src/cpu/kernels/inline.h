/* How the kernels ask for straight code. */
#ifndef TKD_CPU_KERNELS_INLINE_H
#define TKD_CPU_KERNELS_INLINE_H

/* For a loop body whose constant arguments pick a variant. */
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

/* Has an integer computed here. GCC would put off a chain of ORs to its end, and spill the terms.
 */
#if defined(__clang__)
#define COMPUTE_HERE(x) (void)(x)
#else
#define COMPUTE_HERE(x) __asm__("" : "+r"(x))
#endif

/* Hides where a widened f16 vector came from. Clang would compare the f16 values instead, one lane
 * at a time. */
#if defined(__clang__) && !defined(TKD_EMULATE_AVX512)
#define KEEP_WIDE(x) __asm__("" : "+v"(x))
#else
#define KEEP_WIDE(x) (void)(x)
#endif

#endif
