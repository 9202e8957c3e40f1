/* DRY, "don't repeat yourself": penalises the token that would carry on an earlier passage. */
#include "rules/penalty.h"
#include "sequence/rule.h"

/* A window this short is searched as it is, which spares a sequence an index of its prompt. */
enum { LONGEST_UNINDEXED_WINDOW = 1024 };

typedef struct dry_table {
    tkd_trie breakers;
    size_t window, allowed, longest;
    /* With an allowed length of 0, every token that follows another in the window repeats. */
    size_t tally;
    uint32_t *breaker_mask;
} dry_table;

static bool has_dry(const tkd_settings *settings) { return settings->dry_multiplier != 0; }

/* Whether a breaker ends in the last of these tokens. It may begin in earlier ones. */
static bool ends_breaker(const tokdraw_sampler *sampler, const dry_table *table,
                         const int32_t *tokens, size_t last) {
    if (tkd_id_set_has(sampler->settings.dry_sequence_breakers.ids, tokens[last])) return true;
    if (!table->breakers.nodes || !tkd_token_text(sampler->vocab, tokens[last]).length)
        return false;
    size_t first = last, bytes = 1;
    while (bytes < tkd_trie_depth(&table->breakers) && first > 0 &&
           tkd_in_vocab(sampler->vocab, tokens[first - 1])) {
        bytes += tkd_token_text(sampler->vocab, tokens[--first]).length;
    }
    uint32_t node = TKD_ROOT;
    bool ends = false;
    for (; first <= last; first++) {
        ends =
            tkd_trie_scan(&table->breakers, &node, tkd_token_text(sampler->vocab, tokens[first]));
    }
    return ends;
}

static bool build_every_follower(tokdraw_sampler *sampler, dry_table *table) {
    tkd_count_window followers = {table->window - 1, 1, true, .has_output = true};
    table->tally = tkd_ask_for_counts(sampler, followers);
    if (!(table->breaker_mask = tkd_new_mask(sampler))) return false;
    for (int32_t token = 0; token < sampler->vocab->size; token++) {
        if (ends_breaker(sampler, table, &token, 0)) tkd_mask_allow(table->breaker_mask, token);
    }
    return true;
}

static bool build_dry(tokdraw_sampler *sampler, void *own) {
    const tkd_settings *settings = &sampler->settings;
    dry_table *table = own;
    assert(settings->dry_penalty_last_n != 0);
    /* As unsigned, the -1 that means everything is past the limit too. */
    table->window =
        (size_t)tkd_min((double)(uint64_t)settings->dry_penalty_last_n, TKD_MAX_HISTORY);
    table->allowed = (size_t)tkd_min((double)settings->dry_allowed_length, TKD_MAX_HISTORY + 1.0);
    table->longest = tkd_dry_longest(settings->dry_base, table->allowed, table->window);
    if (table->window > LONGEST_UNINDEXED_WINDOW) {
        tkd_ask_for_repeats(sampler, tkd_larger(table->allowed, 1));
    }
    return tkd_trie_of_strings(&table->breakers, &sampler->arena,
                               settings->dry_sequence_breakers.strings, TKD_LONGEST_BREAKER) &&
           (table->allowed > 0 || build_every_follower(sampler, table));
}

/* The state is the position after the latest breaker, if that is near enough to matter. */
static void follow_breakers(tkd_rule_view view, size_t known) {
    const dry_table *table = view.table;
    size_t *breaker_end = view.state, end = view.sequence->count;
    if (known > end) known = *breaker_end = 0;
    size_t start = tkd_larger(known, tkd_back_by(end, table->longest));
    while (end > start && !ends_breaker(view.sampler, table, view.sequence->tokens, end - 1)) end--;
    if (end > start) *breaker_end = end;
}

static bool write_every_follower(tkd_rule_view view, tkd_step_writer *writer) {
    const dry_table *table = view.table;
    const tkd_tally *seen = &view.sequence->history.tallies[table->tally];
    float penalty = tkd_saturate(-view.settings->dry_multiplier);
    if (!tkd_room_for_edits(writer, seen->count)) return false;
    for (size_t i = 0; i < seen->count; i++) {
        int32_t token = seen->entries[i].token;
        if (table->breaker_mask[token / 32] >> token % 32 & 1) continue;
        if (tkd_tally_has(&writer->scratch->repeats.followers, token)) continue;
        tkd_put_edit(writer, token, TKD_EDIT_ADD, penalty);
    }
    return true;
}

static bool write_dry(tkd_rule_view view, tkd_step_writer *writer) {
    const dry_table *table = view.table;
    const tokdraw_sequence *sequence = view.sequence;
    tkd_token_range window = {
        table->window > LONGEST_UNINDEXED_WINDOW ? &sequence->history.index : NULL,
        sequence->tokens, tkd_back_by(sequence->count, table->window), sequence->count};
    size_t wall = tkd_larger(*(const size_t *)view.state, sequence->placeholder_end);
    size_t longest = tkd_smaller(sequence->count - wall, table->longest);
    size_t shortest = tkd_larger(table->allowed, 1);

    tkd_repeats *repeats = &writer->scratch->repeats;
    tkd_tally_clear(&repeats->followers);
    if (longest >= shortest && !tkd_find_repeats(repeats, window, NULL, shortest, longest))
        return false;
    if (!tkd_room_for_edits(writer, repeats->followers.count)) return false;
    for (size_t i = 0; i < repeats->followers.count; i++) {
        tkd_tally_entry entry = repeats->followers.entries[i];
        if (!tkd_in_vocab(view.sampler->vocab, entry.token)) continue;
        if (ends_breaker(view.sampler, table, &entry.token, 0)) continue;
        tkd_put_edit(writer, entry.token, TKD_EDIT_ADD,
                     tkd_dry_bias(view.settings->dry_multiplier, view.settings->dry_base,
                                  entry.count - table->allowed));
    }
    return table->allowed > 0 || write_every_follower(view, writer);
}

const tkd_rule_ops tkd_dry_rule = {"dry",
                                   has_dry,
                                   sizeof(dry_table),
                                   sizeof(size_t),
                                   build_dry,
                                   .follow = follow_breakers,
                                   .write = write_dry};
