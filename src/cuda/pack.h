/* Writes jobs and slots as the kernel reads them. This calls no CUDA. */
#ifndef TKD_CUDA_PACK_H
#define TKD_CUDA_PACK_H

#include "cuda/job.h"
#include "sequence/step.h"

/* For each token: 1 + where its last edit so far is. It is all 0 between jobs. */
typedef struct tkd_chain_ends {
    uint32_t *places;
    size_t capacity;
} tkd_chain_ends;

bool tkd_chain_ends_reserve(tkd_chain_ends *ends, int32_t vocab_size);

/* Everything is packed twice: first with no bytes, which only measures it. */
typedef struct tkd_packer {
    char *bytes;
    size_t used; /* above 0, as an offset of 0 is none */
    uint32_t *chain_ends;
} tkd_packer;

/* Copies the items, unless they are NULL. */
tkd_list tkd_pack(tkd_packer *packer, const void *items, size_t count, size_t item_size);

/* A job with this plan. `wants_band` says that outputs need the exact survivors. */
tkd_job tkd_pack_plan(tkd_packer *packer, const tkd_plan *plan, bool wants_band);

/* Adds an edit to its token's chain, in a job that has room for `count`. Each token's first edit
 * goes to the front and its others to the back. Returns its place. */
uint32_t tkd_pack_edit(tkd_packer *packer, tkd_job *job, size_t index, size_t count, tkd_edit edit);

/* For a request with `no_draw`, leaves out of the step what its outputs do not depend on, as the
 * CPU does, so that none of that can fail it. The step may then point to `plan`. */
void tkd_spare_draw(tokdraw_request *request, tkd_step *step, tkd_plan *plan);

/* The job of a checked request. */
tkd_job tkd_pack_request(tkd_packer *packer, const tokdraw_request *request, const tkd_step *step);

/* The parameter that keeps a sequence off the GPU altogether, or NULL. */
const char *tkd_plan_objection(const tkd_plan *plan);

/* The parameter that keeps a sequence out of a slot, or NULL. */
const char *tkd_slot_objection(const tokdraw_sequence *sequence);

/* The slot, with its lists and history packed. The history is the last, and `capacity` is not set.
 * The caller has set the float mode. */
tkd_slot tkd_pack_slot(tkd_packer *packer, const tokdraw_sequence *sequence);

#endif
