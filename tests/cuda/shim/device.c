/* Devices, contexts and errors. */
#include "shim.h"

#include <string.h>

shim_state shim = {.devices = 2, .processors = 4};

static cudaError_t last_error;

/* The thread's stack of contexts. Each device has its primary one, and NULL is none. */
struct CUctx_st {
    int device;
};
enum { MOST_CONTEXTS = 8 };
static struct CUctx_st primaries[2] = {{0}, {1}}, *contexts[MOST_CONTEXTS];
static size_t top;
static bool has_context[2];

cudaError_t shim_fail(cudaError_t error) { return last_error = error; }

bool shim_should_fail(void) { return shim.calls_until_failure && --shim.calls_until_failure == 0; }

int shim_current_device(void) {
    if (!contexts[top]) cudaSetDevice(0);
    return contexts[top]->device;
}

static int get_device(int *handle, int number) {
    *handle = number;
    return 0;
}

static int retain_context(struct CUctx_st **context, int device) {
    if (shim_should_fail()) return cudaErrorMemoryAllocation;
    has_context[device] = true;
    *context = &primaries[device];
    return 0;
}

static int push_context(struct CUctx_st *context) {
    if (top + 1 == MOST_CONTEXTS) return cudaErrorInvalidValue;
    contexts[++top] = context;
    return 0;
}

static int pop_context(struct CUctx_st **context) {
    *context = contexts[top];
    contexts[top] = NULL;
    top -= top > 0;
    return 0;
}

static int get_context(struct CUctx_st **context) {
    *context = contexts[top];
    return 0;
}

static int get_state(int device, unsigned *flags, int *is_on) {
    *flags = 0;
    *is_on = has_context[device];
    return 0;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags, void *status) {
    (void)version, (void)flags, (void)status;
    static const struct {
        const char *name;
        void (*function)(void);
    } calls[] = {{"cuDeviceGet", (void (*)(void))get_device},
                 {"cuDevicePrimaryCtxRetain", (void (*)(void))retain_context},
                 {"cuCtxPushCurrent", (void (*)(void))push_context},
                 {"cuCtxPopCurrent", (void (*)(void))pop_context},
                 {"cuDevicePrimaryCtxGetState", (void (*)(void))get_state},
                 {"cuCtxGetCurrent", (void (*)(void))get_context}};
    if (shim_should_fail()) return shim_fail(cudaErrorInvalidValue);
    *function = NULL;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(name, calls[i].name) != 0) continue;
        memcpy((void *)function, (const void *)&calls[i].function, sizeof *function);
    }
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorMemoryAllocation ? "out of memory" : "the shim refused";
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = shim.devices;
    return shim.devices ? cudaSuccess : shim_fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int *device) {
    *device = contexts[top] ? contexts[top]->device : 0;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= shim.devices) return shim_fail(cudaErrorInvalidDevice);
    has_context[device] = true;
    contexts[top] = &primaries[device];
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    (void)attribute, (void)device;
    if (shim_should_fail()) return shim_fail(cudaErrorInvalidDevice);
    *value = shim.processors;
    return cudaSuccess;
}
