/* One request, from its row to its result. */
#ifndef TKD_CPU_DRAW_H
#define TKD_CPU_DRAW_H

#include "cpu/prepare.h"

/* A drafted token, and the distribution that it was drawn from. */
typedef struct tkd_draft {
    int32_t token;
    const float *probs;
} tkd_draft;

/* Serves a request that tkd_batch_check_request has passed. With a draft, the token is the ratio
 * test's: the draft itself if it passes. The caller has set the float mode. */
tokdraw_result tkd_draw_request(tkd_workspace *workspace, const tokdraw_batch *batch,
                                const tokdraw_request *request, const tkd_draft *draft);

/* The same for a job whose step has been made, in a workspace with room for its row. It leaves the
 * band as the race saw it. */
tokdraw_result tkd_draw_job(const tkd_cpu_job *job);

/* Whether the job draws a token and reports nothing else about its row. */
bool tkd_wants_only_token(const tkd_cpu_job *job);

#endif
