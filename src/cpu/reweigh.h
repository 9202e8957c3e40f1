/* The watermarks that change the distribution: the green list and SynthID. The Gumbel mark changes
 * only the noise, and is part of the race. */
#ifndef TKD_CPU_REWEIGH_H
#define TKD_CPU_REWEIGH_H

#include "cpu/workspace.h"

/* How many stages run before the mark: all of them, but for a greedy one that ends them. */
static inline int32_t tkd_stages_before_mark(const tkd_plan *plan) {
    return plan->stage_count - (plan->temperature + plan->dynatemp_range == 0);
}

/* Gives the survivors their new logits, if the mark is such a one. False if memory ran out. */
bool tkd_reweigh(tkd_workspace *workspace, const tkd_mark *mark);

#endif
