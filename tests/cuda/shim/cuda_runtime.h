/* The part of CUDA C++ that the kernel uses, for a host compiler. See shim.h. */
#ifndef SHIM_CUDA_RUNTIME_H
#define SHIM_CUDA_RUNTIME_H

#include "shim.h"

#include <math.h>
#include <string.h>

#define __global__
#define __host__
#define __device__
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))

/* One block runs at a time. The section is filled with rubbish before each. */
#define __shared__ static __attribute__((section("shim_shared")))

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

struct dim3 {
    explicit dim3(uint32_t count) : x(count) {}
    uint32_t x;
};

#define SHIM_TEXT(line) #line
#define SHIM_SITE_AT(line) __FILE__ ":" SHIM_TEXT(line)
#define SHIM_SITE SHIM_SITE_AT(__LINE__)

template <class T> T shim_shuffle_value(uint32_t mask, T value, uint32_t lane, const char *site) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = shim_shuffle(mask, bits, lane < 32 ? lane : threadIdx.x % 32, site);
    memcpy(&value, &bits, sizeof value);
    return value;
}

#define __syncthreads() ((void)shim_barrier(0, SHIM_SITE))
#define __syncthreads_or(predicate) shim_barrier(predicate, SHIM_SITE)
#define __shfl_xor_sync(mask, value, bits)                                                         \
    shim_shuffle_value(mask, value, threadIdx.x % 32 ^ (uint32_t)(bits), SHIM_SITE)
#define __shfl_up_sync(mask, value, distance)                                                      \
    shim_shuffle_value(mask, value, threadIdx.x % 32 - (distance), SHIM_SITE)

inline void __threadfence() { shim_fence(); }
inline uint32_t max(uint32_t a, uint32_t b) { return a > b ? a : b; }
inline uint32_t min(uint32_t a, uint32_t b) { return a < b ? a : b; }

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
    return (uint32_t)(((uint64_t)high << 32 | low) >> shift % 32);
}

/* A GPU's pass over any NaN, where the host's may give one back for a signalling NaN. */
inline float shim_fmaxf(float a, float b) { return b > a || a != a ? b : a; }
inline float shim_fminf(float a, float b) { return b < a || a != a ? b : a; }
#define fmaxf shim_fmaxf
#define fminf shim_fminf

/* CUDA promises these only within 2 ulp, so here they are out by as much, either way. */
inline float shim_inexact(float result) {
    uint32_t bits;
    memcpy(&bits, &result, sizeof bits);
    return result * (bits * 0x9E3779B1u >> 31 ? 1 + 0x1p-22f : 1 - 0x1p-22f);
}
#define exp2f(x) shim_inexact(exp2f(x))
#define logf(x) shim_inexact(logf(x))
#define log1pf(x) shim_inexact(log1pf(x))

template <class T> T __ldg(const T *address) {
    shim_note_read(address, sizeof(T));
    if ((uintptr_t)address % sizeof(T)) __builtin_trap(); /* a GPU faults too */
    T value;
    memcpy(&value, address, sizeof value);
    return value;
}

/* Threads change places only at barriers and shuffles, so these are atomic as they stand. */
template <class T> T atomicExch(T *address, T value) {
    T old = *address;
    *address = value;
    return old;
}

inline uint32_t atomicAdd(uint32_t *address, uint32_t amount) {
    shim_note_count(address);
    return atomicExch(address, *address + amount);
}

inline uint32_t atomicOr(uint32_t *address, uint32_t bits) {
    return atomicExch(address, *address | bits);
}

inline uint32_t atomicMax(uint32_t *address, uint32_t value) {
    return atomicExch(address, max(*address, value));
}

inline uint32_t atomicCAS(uint32_t *address, uint32_t expected, uint32_t value) {
    return atomicExch(address, *address == expected ? value : *address);
}

template <class Argument>
cudaError_t cudaLaunchKernel(void (*function)(Argument), dim3 grid, dim3 block, void **arguments,
                             size_t, cudaStream_t stream) {
    auto run = [](const shim_kernel *kernel) {
        Argument argument;
        memcpy(&argument, kernel->argument, sizeof argument);
        ((void (*)(Argument))kernel->function)(argument);
    };
    shim_kernel kernel = {run, (void (*)())function, {}, grid.x, block.x};
    static_assert(sizeof(Argument) <= sizeof kernel.argument, "the argument is too large");
    memcpy(kernel.argument, arguments[0], sizeof(Argument));
    return shim_launch(&kernel, stream);
}

#endif
