/* From a caller's row to a band: loading, masks, edits and forcing. */
#ifndef TKD_CPU_PREPARE_H
#define TKD_CPU_PREPARE_H

#include "cpu/workspace.h"

/* One request, and the thread's memory that serves it. */
typedef struct tkd_cpu_job {
    tkd_workspace *workspace;
    const void *logits;
    tokdraw_dtype dtype;
    const tokdraw_request *request;
    tkd_step step;
} tkd_cpu_job;

/* Starts the workspace's band on the row with the rules before `end` applied: 0 gives the raw row,
 * and TKD_RULE_COUNT the one that the stages see. */
tokdraw_status tkd_prepare(const tkd_cpu_job *job, tkd_rule end);

/* The masks of the rules before `end` as one, with two words for each group, or NULL if there is
 * none. It holds until the workspace is next used. */
const uint32_t *tkd_combine_masks(const tkd_cpu_job *job, tkd_rule end);

/* Whether the rules leave the raw row as it is. */
bool tkd_is_unedited(const tkd_cpu_job *job);

#endif
