/* The best tokens that may follow one beam. */
#ifndef TKD_CPU_OFFSPRING_H
#define TKD_CPU_OFFSPRING_H

#include "cpu/workspace.h"

typedef struct tkd_offspring {
    int32_t token;
    double logprob;
    double gumbel; /* that plus its noise, in a stochastic search */
} tkd_offspring;

/* Writes the best `*count`, or as many as there are. With a seed they are the first to arrive in
 * the race over what the stages leave. Without, the edits apply to the row's log-softmax, as in
 * transformers, and no stage runs. The request has been checked, and the float mode set. */
tokdraw_status tkd_find_offspring(tkd_workspace *workspace, const tokdraw_batch *batch,
                                  const tokdraw_request *request, const uint64_t *seed,
                                  tkd_offspring *offspring, size_t *count);

#endif
