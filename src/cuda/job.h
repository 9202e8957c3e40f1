/* What the host hands to the kernel, and what it gets back. */
#ifndef TKD_CUDA_JOB_H
#define TKD_CUDA_JOB_H

#include "rules/edit.h"
#include "rules/penalty.h"
#include "rules/watermark.h"
#include "tokdraw_cuda.h"

#include <cuda_runtime_api.h>

enum {
    TKD_THREADS = 256,
    TKD_BLOCKS_PER_PROCESSOR = 2,
    TKD_TILE = 8192 /* tokens that a block loads at once */
};

TKD_RULE uint32_t tkd_groups_in(int32_t vocab_size) {
    return ((uint32_t)vocab_size + TKD_GROUP - 1) / TKD_GROUP;
}

/* A byte offset into a slot or one of a launch's areas, which may move while they are laid out.
 * 0 is none. */
typedef size_t tkd_offset;

typedef struct tkd_list {
    tkd_offset at;
    size_t count;
} tkd_list;

/* ---- A row's scratch ------------------------------------------------------------------------- */

/* Each part has one entry for each group. A row that is neither edited nor adapted ends before
 * TKD_PART_EDITED. The values are offsets, in floats for each group. */
typedef enum tkd_scratch_part {
    TKD_PART_MAXIMA = 0,
    TKD_PART_RAW_MAXIMA = 1,
    TKD_PART_BOUNDS = 2,
    TKD_PART_ADAPTED_MAXIMA = 3,
    TKD_PART_MASSES = 4,
    TKD_PART_MOMENTS = 5,
    TKD_PART_EDITED = 6, /* a bit for each token */
    TKD_PART_VALUES = 8, /* a logit for each token, of which only the edited are touched */
    TKD_PART_END = 8 + TKD_GROUP
} tkd_scratch_part;

/* In bytes, and a multiple of 32. */
TKD_RULE size_t tkd_scratch_before(tkd_scratch_part part, int32_t vocab_size) {
    return (size_t)part * (((size_t)tkd_groups_in(vocab_size) + 7) / 8 * 8) * sizeof(float);
}

/* ---- A job ----------------------------------------------------------------------------------- */

/* A token's edits form a chain, which one thread applies in order. */
typedef struct tkd_linked_edit {
    tkd_edit edit;
    uint32_t next; /* 0 ends the chain */
} tkd_linked_edit;

/* In a slot, an edit applies while the history has from `least` to `most` tokens and ends with
 * these `length` of the slot's `beginnings`. */
typedef struct tkd_condition {
    uint32_t least, most;
    uint32_t first, length;
} tkd_condition;

/* What is common to a request of a batch and a slot. */
typedef struct tkd_job {
    tkd_plan plan;
    tkd_noise noise;
    bool is_keyed; /* a Gumbel watermark's noise replaces the seed's in the race */
    tkd_keyed_noise keyed;
    double adaptive[2];
    /* The scan estimates the mass under this divisor, for a first cut that needs it; or 0. */
    double estimate_divisor;
    bool may_defer; /* that cut, as nothing after it needs its edge */
    bool has_edits; /* or may have, at some step */
    bool statistics, counts_survivors;
    uint32_t chain_count; /* the first of the edits start the chains */
    tkd_offset edits, allowed, xtc_protected;
    tkd_list forced, queries;
} tkd_job;

/* A request of a batch. Its offsets are into the input area, unless they say otherwise. */
typedef struct tkd_batch_job {
    tkd_job job;
    tokdraw_status status; /* of the host's checks; if they failed, nothing else is set */
    bool no_draw;          /* the kernel draws all the same, but the token is dropped */
    uint32_t mask_words;
    const void *logits;
    const uint32_t *mask;
    float *probs, *logprobs;
    tkd_offset scratch;             /* in the scratch area */
    tkd_offset top, answers, ranks; /* in the output area */
    tkd_list kept;                  /* likewise, with its capacity */
} tkd_batch_job;

typedef struct tkd_outcome {
    tokdraw_status status;
    int32_t token;
    float logprob;
    uint32_t top_count, survivors;
    bool xtc_fired;
    double entropy;
    double adaptive[2];
} tkd_outcome;

/* ---- A slot ---------------------------------------------------------------------------------- */

typedef struct tkd_breaker {
    uint8_t length;
    char bytes[TKD_LONGEST_BREAKER];
} tkd_breaker;

typedef struct tkd_slot_dry {
    double multiplier, base;
    uint32_t window, allowed, longest;
    tkd_list breaker_ids, breakers;
    uint32_t last_bytes[8]; /* a bit for each byte that ends one of the breakers */
} tkd_slot_dry;

/* From `start` tokens of history on, the noise has this seed. */
typedef struct tkd_later_seed {
    uint32_t start;
    uint64_t seed;
} tkd_later_seed;

typedef struct tkd_slot_decay {
    double factor, least;
    tkd_list reset_ids;
    uint32_t since; /* the count after the prompt or the latest reset token */
} tkd_slot_decay;

typedef struct tkd_slot_mark {
    uint64_t keys[2];
    double second_share;
    uint32_t width;
    uint32_t from; /* the least count that is marked */
    /* A context is not used twice within `reach` tokens, of those from `start` on. */
    uint32_t start, reach;
} tkd_slot_mark;

typedef enum tkd_slot_state { TKD_SLOT_EMPTY, TKD_SLOT_OPEN, TKD_SLOT_FINISHED } tkd_slot_state;

/* A sequence on the device. Its lists and history follow it, and its offsets are from its start.
 * A step changes only `state`, `count`, `since`, the adaptive state and the history. The rules keep
 * nothing else, so the rows of several drafts can be sampled at once. */
typedef struct tkd_slot {
    tkd_job job; /* its noise is that of a count of 0, and it forces forced_eos_token_id */
    tkd_slot_state state;
    uint32_t count, prompt_count, placeholder_end;
    uint32_t capacity;  /* of the history */
    uint32_t max_count; /* at which max_tokens finishes it */
    tkd_offset history; /* none if no rule reads it */

    tkd_list later_seeds; /* of backtracks that a rollback has gone behind, in order */

    uint32_t rules_on;
    tkd_offset conditions, beginnings, forced_bos;
    tkd_list end_ids, finishing_ids[2], exempt_ids, encoder_tokens;
    bool has_encoder_tokens, repetition_has_prompt, frequency_has_prompt;
    uint32_t penalty_window, ngram_context, encoder_ngram_context;
    float repetition, encoder_repetition;
    double frequency, presence, decay_start, decay_factor;
    tkd_slot_dry dry;
    tkd_slot_mark mark;
    tkd_slot_decay top_p_decay;
} tkd_slot;

/* ---- A launch -------------------------------------------------------------------------------- */

/* Blocks count themselves in here as they finish. The last leaves it zero again. */
typedef struct tkd_arrivals {
    uint32_t slices; /* of this row */
    uint32_t rows;   /* of the slot whose first row this is */
} tkd_arrivals;

/* Token i is bytes[offsets[i]] up to bytes[offsets[i + 1]]. */
typedef struct tkd_texts {
    const size_t *offsets;
    const char *bytes;
} tkd_texts;

typedef struct tkd_launch {
    /* A batch uses only the count, the dtype and the tokens, and has no slots. */
    tokdraw_cuda_rows rows;
    char *input; /* starts with a tkd_batch_job for each row, or else holds the slots */
    char *scratch;
    tkd_outcome *outcomes; /* one for each row; a batch's output area starts with them */
    tkd_arrivals *arrivals;
    uint32_t slices; /* blocks that share the scan of a row */
    uint32_t slot_count;
    size_t slot_bytes;
    tkd_texts texts;
} tkd_launch;

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t tkd_launch_kernel(tkd_launch launch, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
