/* The repetition, frequency and presence penalties: an edit for each token that has been seen. */
#include "rules/penalty.h"
#include "sequence/rule.h"

typedef struct penalty_table {
    size_t tally;
    tkd_id_set encoder_tokens; /* stand in for the tally, if they were given */
} penalty_table;

static const tkd_tally *tokens_seen(tkd_rule_view view) {
    return &view.sequence->history.tallies[((const penalty_table *)view.table)->tally];
}

static bool count_window(tokdraw_sampler *sampler, penalty_table *table, bool has_prompt) {
    uint64_t last_n = (uint64_t)sampler->settings.penalty_last_n; /* -1 is everything */
    tkd_count_window window = {last_n < TKD_MAX_HISTORY ? (size_t)last_n : TKD_MAX_HISTORY, 0,
                               has_prompt, true, sampler->settings.penalty_exempt_ids};
    table->tally = tkd_ask_for_counts(sampler, window);
    return true;
}

static bool has_repetition(const tkd_settings *settings) {
    return settings->penalty_last_n != 0 && settings->repetition_penalty != 1;
}

static bool build_repetition(tokdraw_sampler *sampler, void *table) {
    return count_window(sampler, table, sampler->settings.repetition_scope == TKD_SCOPE_ALL);
}

static bool write_repetition(tkd_rule_view view, tkd_step_writer *writer) {
    return tkd_edit_tallied(writer, tokens_seen(view), TKD_EDIT_PENALISE,
                            tkd_positive_float(view.settings->repetition_penalty));
}

const tkd_rule_ops tkd_repetition_rule = {"repetition_penalty", has_repetition,
                                          sizeof(penalty_table), .build = build_repetition,
                                          .write = write_repetition};

static bool has_frequency(const tkd_settings *settings) {
    return settings->penalty_last_n != 0 &&
           (settings->frequency_penalty != 0 || settings->presence_penalty != 0);
}

static bool build_frequency(tokdraw_sampler *sampler, void *table) {
    return count_window(sampler, table, sampler->settings.frequency_scope == TKD_SCOPE_ALL);
}

static bool write_frequency(tkd_rule_view view, tkd_step_writer *writer) {
    const tkd_tally *seen = tokens_seen(view);
    double frequency = view.settings->frequency_penalty, presence = view.settings->presence_penalty;
    /* Most tokens were seen once. */
    if (!tkd_edit_tallied(writer, seen, TKD_EDIT_ADD, tkd_frequency_bias(1, frequency, presence)))
        return false;
    tkd_edit *edits = writer->scratch->edits + writer->step->edit_count - seen->count;
    for (size_t i = 0; i < seen->count; i++) {
        if (seen->entries[i].count > 1)
            edits[i].value = tkd_frequency_bias(seen->entries[i].count, frequency, presence);
    }
    return true;
}

const tkd_rule_ops tkd_frequency_rule = {"frequency_and_presence", has_frequency,
                                         sizeof(penalty_table), .build = build_frequency,
                                         .write = write_frequency};

bool tkd_encoder_set(tokdraw_sampler *sampler, tkd_id_set *set) {
    tkd_id_list tokens = sampler->settings.encoder_tokens;
    int32_t *ids = tkd_arena_array(&sampler->arena, tokens.count, sizeof *ids);
    size_t count = 0;
    for (size_t i = 0; ids && i < tokens.count; i++) {
        if (tkd_in_vocab(sampler->vocab, tokens.ids[i])) ids[count++] = tokens.ids[i];
    }
    *set = tkd_id_set_from(ids, count);
    return ids != NULL;
}

static bool has_encoder_repetition(const tkd_settings *settings) {
    return settings->encoder_repetition_penalty != 1;
}

static bool build_encoder_repetition(tokdraw_sampler *sampler, void *own) {
    penalty_table *table = own;
    if (sampler->settings.is_on[TKD_ENCODER_TOKENS])
        return tkd_encoder_set(sampler, &table->encoder_tokens);
    table->tally =
        tkd_ask_for_counts(sampler, (tkd_count_window){TKD_MAX_HISTORY, .has_prompt = true});
    return true;
}

static bool write_encoder_repetition(tkd_rule_view view, tkd_step_writer *writer) {
    const penalty_table *table = view.table;
    float penalty = tkd_positive_float(1 / view.settings->encoder_repetition_penalty);
    return view.settings->is_on[TKD_ENCODER_TOKENS]
               ? tkd_edit_each(writer, table->encoder_tokens, TKD_EDIT_PENALISE, penalty)
               : tkd_edit_tallied(writer, tokens_seen(view), TKD_EDIT_PENALISE, penalty);
}

const tkd_rule_ops tkd_encoder_repetition_rule = {
    "encoder_repetition_penalty", has_encoder_repetition, sizeof(penalty_table),
    .build = build_encoder_repetition, .write = write_encoder_repetition};
