#ifndef TKD_CUDA_CONTEXT_H
#define TKD_CUDA_CONTEXT_H

#include "cuda/area.h"
#include "cuda/device.h"
#include "cuda/pack.h"
#include "params/vocab.h"

/* What collecting needs of a request, whose sequence may be gone by then. */
typedef struct tkd_ticket {
    size_t row;
    uint64_t position, stamp;
    bool only_answers; /* its sequence has finished */
    tokdraw_logprob *top_logprobs, *queries, *kept;
    uint32_t *query_ranks;
} tkd_ticket;

/* It is all zero until tokdraw_cuda_reserve. */
typedef struct tkd_slots {
    tokdraw_cuda_capacity capacity;
    tokdraw_vocab *vocab;
    /* The slots, each row's outcome and arrivals, and the vocabulary's texts. An admission is
     * staged in the slot's twin. */
    tkd_area area;
    cudaEvent_t *staged; /* for each slot: its twin has been copied */
    tkd_launch launch;   /* all that does not depend on the step */
} tkd_slots;

struct tokdraw_cuda {
    tkd_device device;
    tkd_area scratch;
    tkd_chain_ends chain_ends;
    tkd_slots slots;

    /* The batch to be collected. */
    bool pending;
    cudaEvent_t done;
    tokdraw_batch batch;
    tkd_area input, output;
    tkd_step_scratch step_scratch;
    tkd_ticket *tickets;
    size_t ticket_capacity;
    tokdraw_error first_refusal; /* of a request by the host; TOKDRAW_OK if there was none */
};

static inline tkd_batch_job *tkd_job_of(const tokdraw_cuda *cuda, size_t index) {
    return (tkd_batch_job *)cuda->input.host + index;
}

/* Refuses NULL, and otherwise enters the context's device. */
tokdraw_status tkd_cuda_enter(const tokdraw_cuda *cuda, tokdraw_error *error);

/* Samples a few rows on the device, which is entered, and on the CPU. Fails if they differ. */
tokdraw_status tkd_cuda_self_check(tokdraw_cuda *cuda, tokdraw_error *error);

void tkd_slots_release(tkd_slots *slots);

#endif
