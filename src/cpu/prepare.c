#include "cpu/prepare.h"

#include "rules/dtype.h"

static size_t vocab_size(const tkd_cpu_job *job) { return (size_t)job->step.plan->vocab_size; }

bool tkd_is_unedited(const tkd_cpu_job *job) {
    const tkd_step *step = &job->step;
    return !job->request->mask && !step->mask_count && !step->edit_count && !step->forced_count;
}

/* Narrows `*combined`, which is NULL while there is no mask, to a further one. */
static void add_mask(const tkd_cpu_job *job, const uint32_t *mask, size_t words,
                     const uint32_t **combined) {
    if (!mask) return;
    size_t needed = 2 * tkd_groups_for(vocab_size(job));
    if (!*combined && words >= needed) {
        *combined = mask;
        return;
    }
    uint32_t *both = job->workspace->mask;
    const uint32_t *earlier = *combined ? *combined : mask;
    if (words > needed) words = needed;
    for (size_t i = 0; i < words; i++) both[i] = earlier[i] & mask[i];
    memset(both + words, 0, (needed - words) * sizeof *both);
    *combined = both;
}

const uint32_t *tkd_combine_masks(const tkd_cpu_job *job, tkd_rule end) {
    const uint32_t *mask = NULL;
    if (end > TKD_RULE_MASK) add_mask(job, job->request->mask, job->request->mask_words, &mask);
    for (size_t i = 0; i < job->step.mask_count && job->step.masks[i].rule < end; i++) {
        add_mask(job, job->step.masks[i].words, tkd_mask_words(job->step.plan), &mask);
    }
    return mask;
}

/* Forcing yields to the input row and to the request's mask. */
static bool can_force(const tkd_cpu_job *job, int32_t token) {
    const tokdraw_request *request = job->request;
    size_t word = (size_t)token / 32;
    if (request->mask &&
        (word >= request->mask_words || !(request->mask[word] >> token % 32 & 1))) {
        return false;
    }
    return tkd_read_logit(job->logits, job->dtype, (size_t)token) > -INFINITY;
}

/* Leaves only the forced tokens, all equal, and returns true if there is one that it can. */
static bool force(const tkd_cpu_job *job) {
    tkd_row *row = &job->workspace->row;
    bool forced = false;
    for (size_t i = 0; i < job->step.forced_count; i++) {
        int32_t token = job->step.forced[i];
        if (!can_force(job, token)) continue;
        for (size_t group = 0; !forced && group < row->group_count; group++) {
            row->maxima[group] = -INFINITY;
        }
        forced = true;
        size_t group = (size_t)token / TKD_GROUP;
        if (row->maxima[group] == -INFINITY) tkd_row_ban(row, group, UINT64_MAX);
        tkd_row_change(row, group)[token % TKD_GROUP] = row->maxima[group] = 0;
    }
    return forced;
}

static void apply_edits(tkd_row *row, const tkd_step *step, tkd_rule end) {
    size_t count = step->edit_count;
    for (size_t i = 1; i < count; i++) assert(step->edits[i - 1].rule <= step->edits[i].rule);
    while (count > 0 && step->edits[count - 1].rule >= end) count--;
    tkd_row_edit(row, step->edits, count);
}

/* Tokens at +inf share all the probability, as if they were 0 and the rest were banned. */
static void level_infinities(tkd_row *row) {
    for (size_t group = 0; group < row->group_count; group++) {
        bool has_infinity = row->maxima[group] == INFINITY;
        row->maxima[group] = has_infinity ? 0 : -INFINITY;
        if (!has_infinity) continue;
        float *logits = tkd_row_change(row, group);
        for (size_t i = 0; i < TKD_GROUP; i++) logits[i] = logits[i] == INFINITY ? 0 : -INFINITY;
    }
}

static bool holds_off_stopping(const tkd_step *step, tkd_rule end) {
    return end > TKD_RULE_MIN_TOKENS && step->edit_count &&
           step->edits[step->edit_count - 1].rule == TKD_RULE_MIN_TOKENS;
}

tokdraw_status tkd_prepare(const tkd_cpu_job *job, tkd_rule end) {
    tkd_row *row = &job->workspace->row;
    float best;
    for (;;) {
        bool has_nan = tkd_row_load(row, job->logits, job->dtype, vocab_size(job),
                                    tkd_combine_masks(job, end));
        if (has_nan && !job->step.plan->nan_bans) return TOKDRAW_NAN_LOGITS;
        if (end <= TKD_RULE_FORCE || !force(job)) apply_edits(row, &job->step, end);
        best = tkd_row_best(row);
        if (best > -INFINITY) break;
        if (!holds_off_stopping(&job->step, end)) return TOKDRAW_NO_TOKEN_ALLOWED;
        end = TKD_RULE_MIN_TOKENS; /* only stopping is left, so min_tokens gives way */
    }
    if (best == INFINITY) {
        level_infinities(row);
        best = 0;
    }
    tkd_band_start(&job->workspace->band, best);
    return TOKDRAW_OK;
}
