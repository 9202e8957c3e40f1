/* Lays a batch's requests out as jobs for the kernel. */
#ifndef TKD_CUDA_LAYOUT_H
#define TKD_CUDA_LAYOUT_H

#include "cuda/area.h"
#include "sequence/step.h"

/* It starts zeroed, but for the twins of the input and the output. */
typedef struct tkd_layout {
    tkd_area input, output, scratch;
    tkd_offset tallies;
    uint32_t most_tiles;  /* in any row */
    uint32_t *chain_ends; /* for each token: 1 + where its last edit so far is; 0 between jobs */
    size_t chain_end_capacity;
} tkd_layout;

/* Begins a batch. Each of its requests must then be added or refused. */
cudaError_t tkd_layout_begin(tkd_layout *layout, size_t count);

/* The request has been checked. After a failure the layout must begin again. */
cudaError_t tkd_layout_add(tkd_layout *layout, size_t index, const tokdraw_request *request,
                           const void *logits, const tkd_step *step, bool is_finished);
void tkd_layout_refuse(tkd_layout *layout, size_t index, tokdraw_status status);

/* Makes the room that the jobs need on the device. */
cudaError_t tkd_layout_end(tkd_layout *layout);

const tkd_job *tkd_layout_job(const tkd_layout *layout, size_t index);

void tkd_layout_release(tkd_layout *layout);

#endif
