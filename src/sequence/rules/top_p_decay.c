/* Top-p decay: the share falls with each token, until a reset token restores it. */
#include "rules/penalty.h"
#include "sequence/rule.h"

static bool has_top_p_decay(const tkd_settings *settings) {
    return tkd_is_on(settings, TKD_TOP_P_DECAY);
}

/* The state is the position after the latest reset token. */
static void follow_resets(tkd_rule_view view, size_t known) {
    const tokdraw_sequence *sequence = view.sequence;
    size_t *reset_end = view.state, end = sequence->count;
    if (*reset_end > end) known = *reset_end = 0;
    size_t start = tkd_larger(known, sequence->prompt_count);
    tkd_id_set resets = view.settings->top_p_reset_ids;
    while (resets.count && end > start && !tkd_id_set_has(resets, sequence->tokens[end - 1])) end--;
    if (resets.count && end > start) *reset_end = end;
}

static bool write_decayed_plan(tkd_rule_view view, tkd_step_writer *writer) {
    size_t since = tkd_larger(*(const size_t *)view.state, view.sequence->prompt_count);
    if (since == view.sequence->count) return true;
    tkd_plan *plan = tkd_change_plan(writer);
    plan->top_p = tkd_decayed_top_p(plan->top_p, view.settings->top_p_decay,
                                    view.settings->top_p_min, view.sequence->count - since);
    return true;
}

const tkd_rule_ops tkd_top_p_decay_rule = {NULL, has_top_p_decay, .state_size = sizeof(size_t),
                                           .follow = follow_resets, .write = write_decayed_plan};
