/* The benchmark's yardstick: a kernel that only reads. */
#include <cuda_runtime.h>
#include <stdint.h>

enum { THREADS = 256, IN_FLIGHT = 4 };

struct reading {
    uint4 *vectors;
    size_t count;
};

static __global__ void read_kernel(const reading all) {
    uint32_t bits = UINT32_MAX;
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        size_t at = ((size_t)blockIdx.x * IN_FLIGHT + i) * THREADS + threadIdx.x;
        uint4 vector = {};
        if (at < all.count) vector = __ldg(all.vectors + at);
        bits &= vector.x & vector.y & vector.z & vector.w;
    }
    /* No row is all NaN, but the compiler cannot know that, and so keeps the loads. */
    if (bits == UINT32_MAX) all.vectors[0] = {};
}

extern "C" cudaError_t read_on_device(void *bytes, size_t size, cudaStream_t stream) {
    reading all = {(uint4 *)bytes, size / sizeof(uint4)};
    void *arguments[] = {&all};
    dim3 blocks((uint32_t)(all.count / ((size_t)THREADS * IN_FLIGHT) + 1));
    return cudaLaunchKernel(read_kernel, blocks, dim3(THREADS), arguments, 0, stream);
}
