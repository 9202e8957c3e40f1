/* What the host hands to the kernel, and what it gets back. */
#ifndef TKD_CUDA_JOB_H
#define TKD_CUDA_JOB_H

#include "rules/edit.h"
#include "rules/noise.h"
#include "rules/plan.h"
#include "tokdraw.h"

#include <cuda_runtime_api.h>

enum {
    TKD_THREADS = 256,
    TKD_BLOCKS_PER_PROCESSOR = 2,
    TKD_TILE = 8192 /* tokens that a block loads at once */
};

TKD_RULE uint32_t tkd_groups_in(int32_t vocab_size) {
    return ((uint32_t)vocab_size + TKD_GROUP - 1) / TKD_GROUP;
}

/* A token's edits form a chain, which one thread applies in order. */
typedef struct tkd_linked_edit {
    tkd_edit edit;
    uint32_t next; /* 0 ends the chain */
} tkd_linked_edit;

/* Only the groups that an edit touches are copied, side by side. This covers 32 groups. */
typedef struct tkd_copied {
    uint32_t bits;
    uint32_t before; /* how many earlier groups are copied */
} tkd_copied;

/* A byte offset into one of a launch's areas, which may move while they are laid out. 0 is none. */
typedef size_t tkd_offset;

/* One request. */
typedef struct tkd_job {
    tokdraw_status status; /* of the host's checks; if they failed, nothing else is set */
    tkd_plan plan;
    tkd_noise noise;
    double adaptive[2];
    bool statistics;
    bool is_finished; /* the sequence, so the request gets answers to its queries but no token */

    /* The caller's device memory. */
    const void *logits;
    const uint32_t *mask;
    float *probs, *logprobs;

    uint32_t mask_words, chain_count;
    size_t forced_count, query_count;
    /* In the input area. The first chain_count edits start the chains. */
    tkd_offset allowed, copied, edits, forced, xtc_protected, queries;
    /* In the scratch area. Raw maxima are kept only if masks or edits make them differ. */
    tkd_offset maxima, raw_maxima, bounds, copies, adapted, adapted_maxima;
    /* In the output area. */
    tkd_offset top, answers;
} tkd_job;

typedef struct tkd_outcome {
    tokdraw_status status;
    int32_t token;
    float logprob;
    uint32_t top_count, survivors;
    bool xtc_fired;
    double entropy;
    double adaptive[2];
} tkd_outcome;

typedef struct tkd_launch {
    char *input;  /* starts with a tkd_job for each request */
    char *output; /* starts with a tkd_outcome for each request */
    char *scratch;
    uint32_t *tallies; /* one for each request, zero at the start */
    int32_t *tokens;   /* the caller's, or NULL */
    tokdraw_dtype dtype;
    uint32_t slices; /* blocks that share the loading of a row */
} tkd_launch;

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t tkd_launch_kernel(tkd_launch launch, size_t requests, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
