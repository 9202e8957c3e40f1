/* Dealings with CUDA: its errors, its current context, and whose memory is whose. */
#ifndef TKD_CUDA_DEVICE_H
#define TKD_CUDA_DEVICE_H

#include "tokdraw.h"

#include <cuda_runtime_api.h>

struct CUctx_st;

/* The runtime works in whichever context the driver has current. So a call pushes the device's and
 * pops it, and never uses cudaSetDevice: going back with that would replace a caller's own context,
 * or make one on device 0 for a thread that had none. */
typedef struct tkd_device {
    int number;
    uint32_t resident_blocks; /* that it runs at once */
    struct CUctx_st *context;
    int (*push)(struct CUctx_st *context);
    int (*pop)(struct CUctx_st **context);
} tkd_device;

/* TOKDRAW_OK, or the failure in words. `doing` completes "CUDA could not ...". */
tokdraw_status tkd_cuda_status(cudaError_t result, const char *doing, tokdraw_error *error);

/* `number` may be -1, for the current device. Nothing needs closing: like the runtime, this keeps a
 * primary context for the life of the process. */
tokdraw_status tkd_device_open(tkd_device *device, int number, tokdraw_error *error);

/* Every other call of the runtime lies between these. Only a success is followed by leaving. */
tokdraw_status tkd_device_enter(const tkd_device *device, tokdraw_error *error);
void tkd_device_leave(const tkd_device *device);

/* Refuses an address at which a kernel would fault, and so ruin the process's CUDA context. NULL
 * passes. `name` is for the message. */
tokdraw_status tkd_device_check(const tkd_device *device, const void *address, size_t alignment,
                                const char *name, tokdraw_error *error);

/* Refuses a stream that is capturing a graph. `reason` completes "which would ...". */
tokdraw_status tkd_refuse_capture(cudaStream_t stream, const char *reason, tokdraw_error *error);

/* As many blocks for each row as fill the device once, so long as each has a tile to load. */
uint32_t tkd_slices_for(const tkd_device *device, size_t rows, int32_t vocab_size);

#endif
