/* What the threads of a block do together. Every thread must make each of these calls, and each
 * call ends with a barrier. Nothing relies on a warp running in step. */
#ifndef TKD_CUDA_BLOCK_CUH
#define TKD_CUDA_BLOCK_CUH

#include "cuda/job.h"

#include <cuda_runtime.h>

/* The stages call the band from dozens of places, so the larger functions stay out of line. */
#define TKD_INLINE static __device__ __forceinline__
#define TKD_OUTLINE static __device__ __noinline__

#ifdef __CUDACC__
#define TKD_UNROLL _Pragma("unroll")
#define TKD_NO_UNROLL _Pragma("unroll 1")
#define TKD_COUNT_DOUBLE() /* the tests count the tokens that meet double precision */
#else
#define TKD_UNROLL
#define TKD_NO_UNROLL
#endif

constexpr uint32_t TKD_WARP = 32, TKD_WARPS = TKD_THREADS / TKD_WARP, TKD_ALL_LANES = 0xFFFFFFFFu;

/* Any small value as words, to shuffle or to pass through shared memory. */
template <class T> struct tkd_words {
    static constexpr size_t count = (sizeof(T) + 7) / 8;
    uint64_t word[count];
};

__shared__ uint64_t tkd_mailboxes[TKD_WARPS][3];

template <class T> TKD_INLINE tkd_words<T> tkd_to_words(T value) {
    tkd_words<T> words = {};
    memcpy(words.word, &value, sizeof value);
    return words;
}

template <class T> TKD_INLINE T tkd_from_words(tkd_words<T> words) {
    T value;
    memcpy(&value, words.word, sizeof value);
    return value;
}

template <class T> TKD_INLINE void tkd_post(uint32_t mailbox, T value) {
    static_assert(sizeof value <= sizeof tkd_mailboxes[0], "too large for a mailbox");
    tkd_words<T> words = tkd_to_words(value);
    for (size_t i = 0; i < words.count; i++) tkd_mailboxes[mailbox][i] = words.word[i];
}

template <class T> TKD_INLINE T tkd_fetch(uint32_t mailbox) {
    tkd_words<T> words;
    for (size_t i = 0; i < words.count; i++) words.word[i] = tkd_mailboxes[mailbox][i];
    return tkd_from_words(words);
}

/* `join` must be associative and commutative to the bit, so that all threads get one answer. */
template <class T, class Join> TKD_INLINE T tkd_block_reduce(T value, Join join) {
    for (int distance = 1; distance < (int)TKD_WARP; distance *= 2) {
        tkd_words<T> words = tkd_to_words(value);
        for (uint64_t &word : words.word) word = __shfl_xor_sync(TKD_ALL_LANES, word, distance);
        value = join(value, tkd_from_words(words));
    }
    if (threadIdx.x % TKD_WARP == 0) tkd_post(threadIdx.x / TKD_WARP, value);
    __syncthreads();
    value = tkd_fetch<T>(0);
    for (uint32_t warp = 1; warp < TKD_WARPS; warp++) value = join(value, tkd_fetch<T>(warp));
    __syncthreads();
    return value;
}

/* A NaN `candidate` loses. */
TKD_INLINE float tkd_higher(float known, float candidate) { return fmaxf(known, candidate); }

TKD_OUTLINE float tkd_block_max(float value) {
    return tkd_block_reduce(value, [](float a, float b) { return tkd_higher(a, b); });
}

TKD_OUTLINE uint64_t tkd_block_sum(uint64_t value) {
    return tkd_block_reduce(value, [](uint64_t a, uint64_t b) { return a + b; });
}

TKD_OUTLINE uint32_t tkd_block_least(uint32_t value) {
    return tkd_block_reduce(value, [](uint32_t a, uint32_t b) { return min(a, b); });
}

struct tkd_float_pair {
    float first, second;
};

TKD_OUTLINE tkd_float_pair tkd_block_sum_pair(tkd_float_pair value) {
    return tkd_block_reduce(value, [](tkd_float_pair a, tkd_float_pair b) {
        return tkd_float_pair{a.first + b.first, a.second + b.second};
    });
}

/* The sum over the threads before this one. */
TKD_INLINE uint64_t tkd_block_sum_before(uint64_t value) {
    uint32_t lane = threadIdx.x % TKD_WARP, warp = threadIdx.x / TKD_WARP;
    uint64_t sum = value;
    for (uint32_t distance = 1; distance < TKD_WARP; distance *= 2) {
        uint64_t earlier = __shfl_up_sync(TKD_ALL_LANES, sum, distance);
        if (lane >= distance) sum += earlier;
    }
    if (lane == TKD_WARP - 1) tkd_post(warp, sum);
    __syncthreads();
    for (uint32_t earlier = 0; earlier < warp; earlier++) sum += tkd_fetch<uint64_t>(earlier);
    __syncthreads();
    return sum - value;
}

/* The value of the one thread that is `chosen`, or `otherwise` if none is. */
template <class T> TKD_INLINE T tkd_block_pick(bool chosen, T value, T otherwise) {
    if (chosen) tkd_post(0, value);
    value = __syncthreads_or(chosen) ? tkd_fetch<T>(0) : otherwise;
    __syncthreads();
    return value;
}

/* Changes shared state that any thread may have been reading, and that all will read next. */
template <class Change> TKD_INLINE void tkd_block_update(Change change) {
    __syncthreads();
    if (threadIdx.x == 0) change();
    __syncthreads();
}

/* Counts this block among those that share some work. A count's low bits are the blocks, and its
 * high bits those that raised a flag. Only the last block gets more than 0, and it can then read
 * all that the others wrote. No block waits for another, so they need not be resident together. */
constexpr uint32_t TKD_FLAG_SHIFT = 20;

TKD_OUTLINE uint32_t tkd_block_arrive(uint32_t *count, uint32_t blocks, bool flag) {
    uint32_t total = 1 + ((uint32_t)(__syncthreads_or(flag) != 0) << TKD_FLAG_SHIFT);
    if (blocks == 1) return total;
    if (threadIdx.x == 0) {
        /* The barrier above and this fence put the whole block's writes before the count. The
         * second fence and the next barrier put the whole block's reads after it. */
        __threadfence();
        total += atomicAdd(count, total);
        __threadfence();
        if (total % (1u << TKD_FLAG_SHIFT) == blocks) {
            *count = 0; /* for the next launch */
        } else {
            total = 0;
        }
    }
    return tkd_block_pick(threadIdx.x == 0, total, 0u);
}

#endif
