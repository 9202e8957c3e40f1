#include "cuda/context.h"

#include "base/error.h"

#include <stdlib.h>

tokdraw_status tkd_cuda_enter(const tokdraw_cuda *cuda, tokdraw_error *error) {
    if (!cuda) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the CUDA context is NULL");
    return tkd_device_enter(&cuda->device, error);
}

tokdraw_cuda *tokdraw_cuda_new(int device, tokdraw_error *error) {
    tkd_device opened;
    if (tkd_device_open(&opened, device, error)) return NULL;
    tokdraw_cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    cuda->device = opened;
    cuda->input.has_twin = cuda->output.has_twin = true;

    tokdraw_status status = tkd_cuda_enter(cuda, error);
    if (!status) {
        status = tkd_cuda_status(cudaEventCreateWithFlags(&cuda->done, cudaEventDisableTiming),
                                 "set up the device", error);
        /* The check also loads the kernel, which would otherwise stall the first real step, and is
         * not allowed in a capture. */
        if (!status) status = tkd_cuda_self_check(cuda, error);
        tkd_device_leave(&cuda->device);
    }
    if (!status) return cuda;
    tokdraw_cuda_free(cuda);
    return NULL;
}

void tokdraw_cuda_free(tokdraw_cuda *cuda) {
    if (!cuda) return;
    bool entered = !tkd_cuda_enter(cuda, NULL);
    /* Steps leave no event, as they may be captured. */
    if (cuda->pending || cuda->slots.vocab) (void)cudaDeviceSynchronize();
    if (cuda->done) (void)cudaEventDestroy(cuda->done);
    tkd_slots_release(&cuda->slots);
    tkd_area_release(&cuda->input);
    tkd_area_release(&cuda->output);
    tkd_area_release(&cuda->scratch);
    if (entered) tkd_device_leave(&cuda->device);
    tkd_step_scratch_release(&cuda->step_scratch);
    free(cuda->chain_ends.places);
    free(cuda->tickets);
    free(cuda);
}
