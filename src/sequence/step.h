/* All that a back end needs from a sequence to sample its next token. */
#ifndef TKD_SEQUENCE_STEP_H
#define TKD_SEQUENCE_STEP_H

#include "rules/edit.h"
#include "rules/watermark.h"
#include "sequence/repeats.h"
#include "tokdraw.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TKD_MAX_MASKS = 3 };

/* A rule allows only these tokens. */
typedef struct tkd_rule_mask {
    tkd_rule rule;
    const uint32_t *words; /* as many as tkd_mask_words says */
} tkd_rule_mask;

static inline size_t tkd_mask_words(const tkd_plan *plan) {
    return ((size_t)plan->vocab_size + 31) / 32;
}

/* Its pointers hold until the sequence changes or the scratch is next used. */
typedef struct tkd_step {
    const tkd_plan *plan;
    tkd_noise noise;
    uint64_t position;
    uint64_t stamp;
    double adaptive[2];

    const tkd_edit *edits; /* in the order of their rules */
    size_t edit_count;
    tkd_rule_mask masks[TKD_MAX_MASKS];
    size_t mask_count;
    /* If the input row and the request's mask allow any of these, those share the probability
     * equally and nothing else above applies. */
    const int32_t *forced;
    size_t forced_count;
    tkd_mark mark;

    uint32_t rules_on; /* bit tkd_rule for each rule that is set, even if it is idle at this step */
} tkd_step;

/* Memory that steps reuse, one for each thread. It starts zeroed. */
typedef struct tkd_step_scratch {
    tkd_edit *edits;
    size_t edit_capacity;
    uint32_t *masks[TKD_MAX_MASKS];
    size_t mask_capacities[TKD_MAX_MASKS];
    uint32_t *work; /* for one rule at a time */
    size_t work_capacity;
    int32_t *forced;
    size_t forced_capacity;
    tkd_repeats repeats;
    tkd_plan plan;
} tkd_step_scratch;

/* Makes the allocations of a first step ahead of time. */
bool tkd_step_scratch_warm(tkd_step_scratch *scratch);
void tkd_step_scratch_release(tkd_step_scratch *scratch);

/* From the request's sequence and edits. Fails with TOKDRAW_NO_MEMORY. It returns TOKDRAW_FINISHED
 * for a sequence that has, but writes the step all the same, for the sake of queries. The caller
 * has set the float mode. */
tokdraw_status tkd_request_step(const tokdraw_request *request, tkd_step_scratch *scratch,
                                tkd_step *step);

/* What the caller must do before the sequence can go on, as a message; or NULL. */
const char *tkd_awaited_call(const tokdraw_sequence *sequence, bool draws);

const tkd_plan *tkd_sequence_plan(const tokdraw_sequence *sequence);

/* As a trace gives it, or NULL for a rule that edits nothing. */
const char *tkd_rule_name(tkd_rule rule);

#ifdef __cplusplus
}
#endif
#endif
