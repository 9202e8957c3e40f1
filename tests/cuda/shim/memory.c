/* Device memory and pinned host memory. */
#include "shim.h"

#include <stdlib.h>
#include <string.h>

#ifdef SHIM_ASAN
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

typedef struct allocation {
    struct allocation *next;
    struct cudaPointerAttributes where;
    size_t size;
} allocation;

static allocation *allocations;

static void expose(const allocation *memory, bool exposed) {
    if (memory->where.type != cudaMemoryTypeDevice) return;
    if (exposed) ASAN_UNPOISON_MEMORY_REGION(memory->where.devicePointer, memory->size);
    if (!exposed) ASAN_POISON_MEMORY_REGION(memory->where.devicePointer, memory->size);
}

void shim_expose_device_memory(bool exposed) {
    for (const allocation *memory = allocations; memory; memory = memory->next) {
        expose(memory, exposed);
    }
}

static cudaError_t allocate(void **address, size_t size, enum cudaMemoryType type) {
    if (shim_breaks_capture()) return cudaErrorStreamCaptureUnsupported;
    allocation *memory = shim_should_fail() ? NULL : malloc(sizeof *memory);
    if (!memory || posix_memalign(address, 256, size)) {
        free(memory);
        return shim_fail(cudaErrorMemoryAllocation);
    }
    memset(*address, 0x5A, size); /* as a float, a logit that would win */
    *memory = (allocation){allocations, {type, shim_current_device(), *address}, size};
    allocations = memory;
    expose(memory, false);
    shim.allocations++;
    shim.live_allocations++;
    return cudaSuccess;
}

static cudaError_t release(void *address, enum cudaMemoryType type) {
    if (!address) return cudaSuccess;
    if (shim_breaks_capture()) return cudaErrorStreamCaptureUnsupported;
    shim_wait_for_device();
    allocation **link = &allocations;
    while (*link && (*link)->where.devicePointer != address) link = &(*link)->next;
    allocation *memory = *link;
    if (!memory || memory->where.type != type) return shim_fail(cudaErrorInvalidValue);
    *link = memory->next;
    free(address);
    free(memory);
    shim.live_allocations--;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **address, size_t size) {
    return allocate(address, size, cudaMemoryTypeDevice);
}

cudaError_t cudaMallocHost(void **address, size_t size) {
    return allocate(address, size, cudaMemoryTypeHost);
}

cudaError_t cudaFree(void *address) { return release(address, cudaMemoryTypeDevice); }
cudaError_t cudaFreeHost(void *address) { return release(address, cudaMemoryTypeHost); }

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes,
                                     const void *address) {
    *attributes = (struct cudaPointerAttributes){cudaMemoryTypeUnregistered, -2, NULL};
    if (shim.all_is_device) {
        *attributes = (struct cudaPointerAttributes){cudaMemoryTypeDevice, shim_current_device(),
                                                     (void *)address};
    }
    for (const allocation *memory = allocations; memory; memory = memory->next) {
        if ((uintptr_t)address - (uintptr_t)memory->where.devicePointer >= memory->size) continue;
        *attributes = memory->where;
        attributes->devicePointer = (void *)address;
    }
    return cudaSuccess;
}
