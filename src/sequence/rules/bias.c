/* Biases and bans for given tokens, or for the last token of a given list. */
#include "sequence/rule.h"

static bool has_logit_bias(const tkd_settings *settings) {
    return settings->logit_bias.ids.count > 0;
}

static bool write_logit_bias(tkd_rule_view view, tkd_step_writer *writer) {
    const tkd_settings *settings = view.settings;
    if (!tkd_room_for_edits(writer, settings->logit_bias.ids.count)) return false;
    for (size_t i = 0; i < settings->logit_bias.ids.count; i++) {
        tkd_put_bias(writer, settings->logit_bias.ids.ids[i], settings->logit_bias.biases[i]);
    }
    return true;
}

const tkd_rule_ops tkd_logit_bias_rule = {"logit_bias", has_logit_bias, .write = write_logit_bias};

/* Lists of tokens, each less its last. A sequence's state is a node of their trie. */
typedef struct list_table {
    tkd_trie beginnings;
    const double *biases; /* NULL to ban */
    bool matches_prompt;
} list_table;

static void follow_lists(tkd_rule_view view, size_t known) {
    const list_table *table = view.table;
    const tokdraw_sequence *sequence = view.sequence;
    uint32_t *node = view.state;
    size_t start = tkd_back_by(sequence->count, tkd_trie_depth(&table->beginnings));
    if (!table->matches_prompt) start = tkd_larger(start, sequence->prompt_count);
    if (known <= start || known > sequence->count) {
        *node = TKD_ROOT;
        known = start;
    }
    while (known < sequence->count) {
        *node = tkd_trie_next(&table->beginnings, *node, sequence->tokens[known++]);
    }
}

/* Biases the last token of each list whose other tokens end the history, longest first. */
static bool write_completions(tkd_rule_view view, tkd_step_writer *writer) {
    const list_table *table = view.table;
    const tkd_trie *trie = &table->beginnings;
    uint32_t match = trie->nodes[*(const uint32_t *)view.state].match;
    for (; match != TKD_NO_NODE; match = tkd_trie_shorter_match(trie, match)) {
        const tkd_pattern *lists = &trie->patterns[trie->nodes[match].first_pattern];
        uint32_t count = trie->nodes[match].pattern_count;
        if (!tkd_room_for_edits(writer, count)) return false;
        for (uint32_t i = 0; i < count; i++) {
            tkd_put_bias(writer, lists[i].tokens[lists[i].length],
                         table->biases ? table->biases[lists[i].id] : -INFINITY);
        }
    }
    return true;
}

static bool has_sequence_bias(const tkd_settings *settings) {
    return settings->sequence_bias.sequences.count > 0;
}

static bool build_sequence_bias(tokdraw_sampler *sampler, void *own) {
    list_table *table = own;
    table->biases = sampler->settings.sequence_bias.biases;
    table->matches_prompt = true;
    return tkd_trie_of_lists(&table->beginnings, &sampler->arena,
                             sampler->settings.sequence_bias.sequences, 1);
}

const tkd_rule_ops tkd_sequence_bias_rule = {
    "sequence_bias",     has_sequence_bias,      sizeof(list_table),        sizeof(uint32_t),
    build_sequence_bias, .follow = follow_lists, .write = write_completions};

static bool has_bad_words_ids(const tkd_settings *settings) {
    return settings->bad_words_ids.count > 0;
}

static bool build_bad_words_ids(tokdraw_sampler *sampler, void *own) {
    list_table *table = own;
    table->matches_prompt = sampler->settings.bad_words_scope == TKD_SCOPE_ALL;
    return tkd_trie_of_lists(&table->beginnings, &sampler->arena, sampler->settings.bad_words_ids,
                             1);
}

const tkd_rule_ops tkd_bad_words_ids_rule = {
    "bad_words",         has_bad_words_ids,      sizeof(list_table),        sizeof(uint32_t),
    build_bad_words_ids, .follow = follow_lists, .write = write_completions};

static bool has_suppress(const tkd_settings *settings) {
    return settings->suppress_tokens.count > 0 || settings->begin_suppress_tokens.count > 0;
}

static bool write_suppress(tkd_rule_view view, tkd_step_writer *writer) {
    return tkd_ban_each(writer, view.settings->suppress_tokens) &&
           (tkd_output_count(view.sequence) > 0 ||
            tkd_ban_each(writer, view.settings->begin_suppress_tokens));
}

const tkd_rule_ops tkd_suppress_rule = {"suppress_tokens", has_suppress, .write = write_suppress};

static bool has_allowed_ids(const tkd_settings *settings) {
    return settings->allowed_token_ids.count > 0;
}

static bool build_allowed_ids(tokdraw_sampler *sampler, void *table) {
    uint32_t *mask = *(uint32_t **)table = tkd_new_mask(sampler);
    if (!mask) return false;
    tkd_id_set allowed = sampler->settings.allowed_token_ids;
    for (size_t i = 0; i < allowed.count; i++) tkd_mask_allow(mask, allowed.ids[i]);
    return true;
}

static bool write_allowed_ids(tkd_rule_view view, tkd_step_writer *writer) {
    tkd_put_mask(writer, *(uint32_t *const *)view.table);
    return true;
}

const tkd_rule_ops tkd_allowed_ids_rule = {"allowed_token_ids", has_allowed_ids, sizeof(uint32_t *),
                                           .build = build_allowed_ids, .write = write_allowed_ids};
