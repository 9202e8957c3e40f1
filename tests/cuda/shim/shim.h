/* A stand-in for CUDA that runs the real kernel and host code on the CPU, from one thread.
 *
 * It is as awkward as CUDA is allowed to be. Work on a stream is put off until something waits for
 * it. Blocks and threads run in shuffled order. Fresh memory holds rubbish. Under AddressSanitizer,
 * device memory is poisoned while no kernel or copy runs. A barrier or shuffle that only some
 * threads reach aborts, and so does a count between blocks that lacks a fence. A call that may wait
 * spoils a capture. It cannot show other faults of memory ordering, nor speed. */
#ifndef SHIM_H
#define SHIM_H

#include "cuda_runtime_api.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a test may set, and what it may count. */
typedef struct shim_state {
    int devices, processors;
    bool flush_to_zero; /* as if the kernel were built with fast-math */
    bool all_is_device; /* any unknown address passes for device memory */
    cudaStream_t capturing;
    size_t calls_until_failure; /* 0 for never */

    size_t allocations, live_allocations, launches, blocks;
    size_t waits; /* calls that block the host on a real device */
    cudaStream_t last_launch_stream;
    size_t bytes_copied; /* to the device or from it */
    const void *watched; /* the kernel's reads of these bytes are counted */
    size_t watched_size, bytes_read;
    size_t doubles; /* times that a token's logit or count met double precision */
} shim_state;

extern __attribute__((visibility("default"))) shim_state shim;

/* ---- For cuda_runtime.h ---------------------------------------------------------------------- */

typedef struct shim_index {
    uint32_t x;
} shim_index;
extern shim_index threadIdx, blockIdx;

typedef struct shim_kernel {
    void (*run)(const struct shim_kernel *kernel); /* one thread */
    void (*function)(void);
    uint64_t argument[32];
    uint32_t blocks, threads;
} shim_kernel;

cudaError_t shim_launch(const shim_kernel *kernel, cudaStream_t stream);

/* `site` tells one call in the source from another. */
int shim_barrier(int predicate, const char *site);
uint64_t shim_shuffle(uint32_t mask, uint64_t value, uint32_t from_lane, const char *site);

static inline void shim_note_read(const void *address, size_t size) {
    if ((uintptr_t)address - (uintptr_t)shim.watched < shim.watched_size) shim.bytes_read += size;
}

/* A count in global memory joins blocks, so it must have a fence on either side. */
void shim_fence(void);
void shim_note_count(const void *address);

/* ---- Between the shim's own files ------------------------------------------------------------ */

void shim_run_grid(const shim_kernel *kernel);
void shim_wait_for_device(void);
void shim_expose_device_memory(bool exposed);

/* Records the error for cudaGetLastError, and returns it. */
cudaError_t shim_fail(cudaError_t error);
/* Whether this is the call that calls_until_failure counts down to. */
bool shim_should_fail(void);
/* As the runtime does, this makes device 0's context current on a thread that has none. */
int shim_current_device(void);
/* Fails if a stream is capturing, and spoils that capture, as the calls that may wait do. */
bool shim_breaks_capture(void);

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SHIM_ASAN
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define SHIM_ASAN
#endif

#ifdef __cplusplus
}
#endif
#endif
