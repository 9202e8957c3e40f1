/* One thread's scratch memory: about 13 bytes for each token of the largest vocabulary. */
#ifndef TKD_CPU_WORKSPACE_H
#define TKD_CPU_WORKSPACE_H

#include "cpu/band.h"
#include "sequence/step.h"

typedef struct tkd_entrant tkd_entrant;

typedef struct tkd_workspace {
    tkd_row row;
    tkd_band band;
    float *bounds;  /* for the race */
    uint32_t *mask; /* all of a step's masks in one */
    tkd_step_scratch step_scratch;
    /* Allocated only for a trace or a beam search. */
    float *dense;
    tokdraw_logprob *ranked;
    size_t dense_capacity, ranked_capacity;
    /* Allocated only for a watermark. */
    uint32_t *green;
    tkd_entrant *entrants;
    size_t green_capacity, entrant_capacity;
    bool shortcuts;
    size_t capacity; /* in tokens */
    void *memory;
} tkd_workspace;

void tkd_workspace_init(tkd_workspace *workspace, const tkd_kernels *kernels, bool shortcuts);
bool tkd_workspace_reserve(tkd_workspace *workspace, size_t vocab_size);
void tkd_workspace_release(tkd_workspace *workspace);

#endif
