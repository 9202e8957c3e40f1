/* The rules that act at given places in the output: on its end tokens, or by forcing a token. */
#include "rules/penalty.h"
#include "sequence/rule.h"

static bool has_length_decay(const tkd_settings *settings) {
    return settings->exponential_decay_length_penalty.factor != 1;
}

static bool write_length_decay(tkd_rule_view view, tkd_step_writer *writer) {
    const tkd_settings *settings = view.settings;
    double past = (double)tkd_output_count(view.sequence) -
                  (double)settings->exponential_decay_length_penalty.start;
    if (past <= 0) return true;
    float boost = tkd_length_boost(settings->exponential_decay_length_penalty.factor, past);
    return tkd_edit_each(writer, settings->end_ids, TKD_EDIT_BOOST, boost);
}

const tkd_rule_ops tkd_length_decay_rule = {"length_decay", has_length_decay,
                                            .write = write_length_decay};

static bool has_ban_eos(const tkd_settings *settings) { return settings->ban_eos; }

static bool write_ban_eos(tkd_rule_view view, tkd_step_writer *writer) {
    return tkd_ban_each(writer, view.settings->end_ids);
}

const tkd_rule_ops tkd_ban_eos_rule = {"ban_eos", has_ban_eos, .write = write_ban_eos};

static bool has_min_tokens(const tkd_settings *settings) {
    return settings->min_tokens > 0 || settings->min_length > 0;
}

static bool write_min_tokens(tkd_rule_view view, tkd_step_writer *writer) {
    return tkd_tokens_to_min(view.sequence) == 0 ||
           (tkd_ban_each(writer, view.settings->end_ids) &&
            tkd_ban_each(writer, view.settings->stop_token_ids));
}

const tkd_rule_ops tkd_min_tokens_rule = {"min_tokens", has_min_tokens, .write = write_min_tokens};

static bool has_forced(const tkd_settings *settings) {
    return settings->forced_eos_token_id.count > 0 || settings->forced_bos_token_id >= 0 ||
           settings->thinking_budget >= 0;
}

static bool write_forced(tkd_rule_view view, tkd_step_writer *writer) {
    const tkd_settings *settings = view.settings;
    tkd_step *step = writer->step;
    if (settings->forced_eos_token_id.count > 0 && tkd_tokens_to_max(view.sequence) == 1) {
        step->forced = settings->forced_eos_token_id.ids;
        step->forced_count = settings->forced_eos_token_id.count;
        return true;
    }
    bool begins = settings->forced_bos_token_id >= 0 && tkd_output_count(view.sequence) == 0;
    step->forced = begins ? &settings->forced_bos_token_id : tkd_thinking_forces(view.sequence);
    step->forced_count = step->forced ? 1 : 0;
    return true;
}

const tkd_rule_ops tkd_force_rule = {"forced_token", has_forced, .write = write_forced};
