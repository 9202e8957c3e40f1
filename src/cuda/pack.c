#include "cuda/pack.h"

#include <stdlib.h>

bool tkd_chain_ends_reserve(tkd_chain_ends *ends, int32_t vocab_size) {
    if ((size_t)vocab_size <= ends->capacity) return true;
    uint32_t *places = calloc((size_t)vocab_size, sizeof *places);
    if (!places) return false;
    free(ends->places);
    *ends = (tkd_chain_ends){places, (size_t)vocab_size};
    return true;
}

tkd_list tkd_pack(tkd_packer *packer, const void *items, size_t count, size_t item_size) {
    if (count == 0) return (tkd_list){0, 0};
    tkd_offset at = (packer->used + 7) / 8 * 8;
    packer->used = at + count * item_size;
    if (packer->bytes && items) memcpy(packer->bytes + at, items, count * item_size);
    return (tkd_list){at, count};
}

/* ---- What estimates can do for a plan -------------------------------------------------------- */

static bool only_divides(const tkd_plan *plan, int32_t index) {
    return plan->stages[index] == TKD_STAGE_TEMPERATURE && plan->dynatemp_range == 0 &&
           plan->temperature > 0;
}

/* Whether the stages after a top-p or typical cut can run before it is made. Raising the tail
 * commutes with top-p. A race under a typical cut scores from a best token that may be gone, which
 * is precise enough only while the scores stay moderate. */
static bool can_wait(const tkd_plan *plan, int32_t cut) {
    bool is_top_p = plan->stages[cut] == TKD_STAGE_TOP_P;
    double share = is_top_p ? plan->top_p : plan->typical_p;
    /* A small share would turn down winner after winner. */
    bool waits = plan->draw == TKD_DRAW_PLAIN && plan->min_keep == 1 && share >= 0.05;
    for (int32_t i = cut + 1; i < plan->stage_count; i++) {
        waits &= (only_divides(plan, i) && plan->temperature >= 0.01) ||
                 (is_top_p && plan->stages[i] == TKD_STAGE_MIN_P);
    }
    return waits;
}

static void plan_estimates(tkd_job *job, const tkd_plan *plan, bool wants_band) {
    int32_t cut = plan->stage_count > 0 && only_divides(plan, 0);
    bool useful = false;
    switch (cut < plan->stage_count ? plan->stages[cut] : TKD_STAGE_COUNT) {
    case TKD_STAGE_TOP_P:
    case TKD_STAGE_TYPICAL_P: useful = job->may_defer = !wants_band && can_wait(plan, cut); break;
    case TKD_STAGE_EPSILON_CUTOFF:
    case TKD_STAGE_ETA_CUTOFF:
    case TKD_STAGE_TOP_A:
    case TKD_STAGE_XTC: useful = true; break;
    case TKD_STAGE_COUNT: useful = plan->draw == TKD_DRAW_MIROSTAT_2; break;
    default: break;
    }
    job->estimate_divisor = !useful ? 0 : cut ? plan->temperature : 1;
}

const char *tkd_plan_objection(const tkd_plan *plan) {
    if (plan->watermark == TKD_WATERMARK_GREEN_LIST) return "the green list watermark";
    return plan->watermark == TKD_WATERMARK_SYNTHID ? "the SynthID watermark" : NULL;
}

tkd_job tkd_pack_plan(tkd_packer *packer, const tkd_plan *plan, bool wants_band) {
    tkd_job job = {.plan = *plan};
    job.xtc_protected =
        tkd_pack(packer, plan->xtc_protected, plan->xtc_protected_count, sizeof(int32_t)).at;
    plan_estimates(&job, plan, wants_band);
    return job;
}

/* ---- Edits, and a request -------------------------------------------------------------------- */

uint32_t tkd_pack_edit(tkd_packer *packer, tkd_job *job, size_t index, size_t count,
                       tkd_edit edit) {
    tkd_linked_edit *links = (tkd_linked_edit *)(packer->bytes + job->edits);
    uint32_t *end = &packer->chain_ends[edit.token];
    uint32_t place = *end ? (uint32_t)(count - 1 - (index - job->chain_count)) : job->chain_count++;
    if (*end) links[*end - 1].next = place;
    links[place] = (tkd_linked_edit){edit, 0};
    *end = place + 1;
    for (uint32_t i = 0; index + 1 == count && i < job->chain_count; i++) {
        packer->chain_ends[links[i].edit.token] = 0;
    }
    return place;
}

static bool needs_band(const tokdraw_request *request, const tkd_plan *plan) {
    return request->probs || request->logprobs || request->statistics || request->kept ||
           ((request->query_count || plan->top_logprobs >= 0) && plan->processed_logprobs);
}

void tkd_spare_draw(tokdraw_request *request, tkd_step *step, tkd_plan *plan) {
    if (needs_band(request, step->plan)) return;
    *plan = *step->plan;
    plan->stage_count = 0;
    plan->draw = TKD_DRAW_PLAIN;
    step->plan = plan;
    if (!request->query_count && plan->top_logprobs < 0) return;
    step->edit_count = step->mask_count = step->forced_count = 0;
    request->mask = NULL;
}

tkd_job tkd_pack_request(tkd_packer *packer, const tokdraw_request *request, const tkd_step *step) {
    tkd_job job = tkd_pack_plan(packer, step->plan, needs_band(request, step->plan));
    job.noise = step->noise;
    job.is_keyed = step->mark.kind == TKD_WATERMARK_GUMBEL;
    job.keyed = step->mark.keyed;
    memcpy(job.adaptive, step->adaptive, sizeof job.adaptive);
    job.has_edits = step->edit_count || step->forced_count;
    job.statistics = request->statistics;
    job.counts_survivors = request->statistics || request->kept;
    job.forced = tkd_pack(packer, step->forced, step->forced_count, sizeof(int32_t));
    job.queries = tkd_pack(packer, request->queries, request->query_count, sizeof(tokdraw_logprob));
    job.edits = tkd_pack(packer, NULL, step->edit_count, sizeof(tkd_linked_edit)).at;
    size_t words = step->mask_count ? tkd_mask_words(step->plan) : 0;
    job.allowed = tkd_pack(packer, step->masks[0].words, words, sizeof(uint32_t)).at;
    if (!packer->bytes) return job;

    for (size_t i = 0; i < step->edit_count; i++) {
        tkd_pack_edit(packer, &job, i, step->edit_count, step->edits[i]);
    }
    uint32_t *allowed = (uint32_t *)(packer->bytes + job.allowed);
    for (size_t mask = 1; mask < step->mask_count; mask++) {
        for (size_t i = 0; i < words; i++) allowed[i] &= step->masks[mask].words[i];
    }
    return job;
}
