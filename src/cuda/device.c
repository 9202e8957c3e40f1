#include "cuda/device.h"

#include "base/array.h"
#include "base/error.h"
#include "cuda/job.h"

static const char *advice_for(cudaError_t result) {
    switch (result) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
        return ". There is no NVIDIA driver, or it is older than the CUDA that built tokdraw";
    case cudaErrorNoDevice: return ". There is no NVIDIA GPU, or CUDA_VISIBLE_DEVICES hides it";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
        return ". Build tokdraw with this GPU in CMAKE_CUDA_ARCHITECTURES";
    default: return "";
    }
}

tokdraw_status tkd_cuda_status(cudaError_t result, const char *doing, tokdraw_error *error) {
    if (result == cudaSuccess) return TOKDRAW_OK;
    /* It is reported here, so the caller's own next check must not trip over it. */
    (void)cudaGetLastError();
    tokdraw_status status =
        result == cudaErrorMemoryAllocation ? TOKDRAW_NO_MEMORY : TOKDRAW_UNAVAILABLE;
    return TKD_FAIL(error, status, "CUDA could not %s: %s%s", doing, cudaGetErrorString(result),
                    advice_for(result));
}

static tokdraw_status find_device(int *number, tokdraw_error *error) {
    if (*number < -1) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "device is %d, but must be a device number or -1 for the current one",
                        *number);
    }
    int count = 0;
    tokdraw_status status = tkd_cuda_status(cudaGetDeviceCount(&count), "start", error);
    if (status) return status;
    if (*number == -1) return tkd_cuda_status(cudaGetDevice(number), "find its device", error);
    if (*number < count) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_UNAVAILABLE, "there is no CUDA device %d: this machine has %d",
                    *number, count);
}

/* Through the runtime, so that the library loads where there is no driver. */
static cudaError_t find_driver_call(const char *name, void *function_address) {
    void *found = NULL;
#if CUDART_VERSION >= 12050
    cudaError_t result =
        cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, NULL);
#else
    cudaError_t result = cudaGetDriverEntryPoint(name, &found, cudaEnableDefault, NULL);
#endif
    memcpy(function_address, (const void *)&found, sizeof found);
    return result == cudaSuccess && !found ? cudaErrorInsufficientDriver : result;
}

/* The driver numbers its errors as the runtime does. */
static cudaError_t retain_context(tkd_device *device) {
    int (*get)(int *handle, int number), (*retain)(struct CUctx_st * *context, int handle), handle;
    cudaError_t result = find_driver_call("cuDeviceGet", (void *)&get);
    if (!result) result = find_driver_call("cuDevicePrimaryCtxRetain", (void *)&retain);
    if (!result) result = find_driver_call("cuCtxPushCurrent", (void *)&device->push);
    if (!result) result = find_driver_call("cuCtxPopCurrent", (void *)&device->pop);
    if (!result) result = (cudaError_t)get(&handle, device->number);
    return result ? result : (cudaError_t)retain(&device->context, handle);
}

tokdraw_status tkd_device_open(tkd_device *device, int number, tokdraw_error *error) {
    tokdraw_status status = find_device(&number, error);
    if (status) return status;
    device->number = number;
    int processors = 0;
    cudaError_t result =
        cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, number);
    device->resident_blocks = (uint32_t)processors * TKD_BLOCKS_PER_PROCESSOR;
    return tkd_cuda_status(result ? result : retain_context(device), "set up the device", error);
}

tokdraw_status tkd_device_enter(const tkd_device *device, tokdraw_error *error) {
    return tkd_cuda_status((cudaError_t)device->push(device->context), "use the device", error);
}

void tkd_device_leave(const tkd_device *device) {
    struct CUctx_st *popped;
    (void)device->pop(&popped);
}

static bool can_reach(const tkd_device *device, const void *address) {
    struct cudaPointerAttributes attributes;
    if (tkd_cuda_status(cudaPointerGetAttributes(&attributes, address), "", NULL)) return false;
    if (attributes.type == cudaMemoryTypeDevice) return attributes.device == device->number;
    return attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == address;
}

tokdraw_status tkd_device_check(const tkd_device *device, const void *address, size_t alignment,
                                const char *name, tokdraw_error *error) {
    if ((uintptr_t)address % alignment) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the %s must be aligned to %zu bytes", name,
                        alignment);
    }
    if (!address || can_reach(device, address)) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the %s must be in the memory of CUDA device %d",
                    name, device->number);
}

tokdraw_status tkd_refuse_capture(cudaStream_t stream, const char *reason, tokdraw_error *error) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    tokdraw_status status =
        tkd_cuda_status(cudaStreamIsCapturing(stream, &capture), "use the stream", error);
    if (status || capture == cudaStreamCaptureStatusNone) return status;
    return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                    "the stream is capturing a graph, which would %s; only tokdraw_cuda_step can "
                    "be captured",
                    reason);
}

uint32_t tkd_slices_for(const tkd_device *device, size_t rows, int32_t vocab_size) {
    size_t tiles = ((size_t)vocab_size + TKD_TILE - 1) / TKD_TILE;
    return (uint32_t)tkd_larger(tkd_smaller(device->resident_blocks / rows, tiles), 1);
}
