/* An engine's loop over slots, on a GPU or the shim, held against the CPU at every step. */
#ifndef TESTS_CUDA_LOOP_H
#define TESTS_CUDA_LOOP_H

#include "support/random.h"
#include "tokdraw_cuda.h"

#include <cuda_runtime_api.h>

enum { LOOP_SLOTS = 4, LOOP_ROWS = 8, LOOP_TOP = 3, LOOP_HISTORY = 20000 };

typedef struct slot_loop {
    tokdraw_context *cpu;
    tokdraw_cuda *cuda;
    cudaStream_t stream;
    tokdraw_sequence *sequences[LOOP_SLOTS]; /* the loop's own; NULL for an empty slot */
    size_t accepted, drafts_accepted;

    tokdraw_batch logits; /* LOOP_ROWS rows on the host, which may change between steps */
    size_t vocab_size;
    tokdraw_cuda_rows rows;
    struct loop_arrays *host, *device;
    char *device_logits;
    uint32_t *masks;
    cudaGraphExec_t graph; /* or NULL */
} slot_loop;

/* It chooses at random which optional arrays to pass, and whether to replay a graph. */
void loop_begin(slot_loop *loop, rng *random, tokdraw_context *cpu, const tokdraw_vocab *vocab,
                tokdraw_batch logits);
void loop_end(slot_loop *loop);

/* Takes the sequence over if it is admitted. It may be the slot's own, or NULL. */
tokdraw_status loop_admit(slot_loop *loop, size_t slot, tokdraw_sequence *sequence,
                          tokdraw_error *error);

/* One step, with slots in any order, foreign rows, rows that are not due, and drafts. Returns what
 * differs from the CPU, or NULL. */
const char *loop_step(slot_loop *loop, rng *random);

#endif
