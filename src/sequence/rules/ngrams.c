/* Bans the token that would complete an n-gram of the history, or of the encoder's input. */
#include "sequence/rule.h"

typedef struct ngram_table {
    size_t context;              /* n - 1 */
    bool of_encoder, has_tokens; /* without `encoder_tokens`, the prompt stands in for them */
    /* With no context, every token seen is banned, and counting them is quicker than a search. */
    size_t tally;
    tkd_id_set token_set;
    tkd_repeat_index token_index;
} ngram_table;

static bool build_ngrams(tokdraw_sampler *sampler, ngram_table *table, int64_t size) {
    tkd_id_list tokens = sampler->settings.encoder_tokens;
    table->context = (size_t)tkd_min((double)size - 1, TKD_MAX_HISTORY + 1.0);
    table->has_tokens = table->of_encoder && sampler->settings.is_on[TKD_ENCODER_TOKENS];
    if (table->context == 0) {
        if (table->has_tokens) return tkd_encoder_set(sampler, &table->token_set);
        tkd_count_window seen = {TKD_MAX_HISTORY, 0, true, .has_output = !table->of_encoder};
        table->tally = tkd_ask_for_counts(sampler, seen);
        return true;
    }
    tkd_ask_for_repeats(sampler, table->context);
    if (!table->has_tokens) return true;
    uint32_t *words =
        tkd_arena_array(&sampler->arena, tkd_repeat_index_words(tokens.count), sizeof *words);
    if (!words) return false;
    size_t key_length = tkd_smaller(table->context, TKD_LONGEST_KEY);
    table->token_index =
        tkd_repeat_index_in(words, tokens.count, key_length, tokens.ids, tokens.count);
    return true;
}

static bool write_ngram_bans(tkd_rule_view view, tkd_step_writer *writer) {
    const ngram_table *table = view.table;
    const tokdraw_sequence *sequence = view.sequence;
    if (table->context == 0) {
        if (table->has_tokens) return tkd_ban_each(writer, table->token_set);
        return tkd_edit_tallied(writer, &sequence->history.tallies[table->tally], TKD_EDIT_BAN, 0);
    }
    if (table->context > sequence->count - sequence->placeholder_end) return true;

    tkd_token_range history = {&sequence->history.index, sequence->tokens, 0, sequence->count};
    tkd_token_range input = {history.index, history.tokens, 0, sequence->prompt_count};
    if (table->has_tokens) {
        tkd_id_list tokens = view.settings->encoder_tokens;
        input = (tkd_token_range){&table->token_index, tokens.ids, 0, tokens.count};
    }
    tkd_repeats *repeats = &writer->scratch->repeats;
    if (!tkd_find_repeats(repeats, history, table->of_encoder ? &input : NULL, table->context,
                          table->context) ||
        !tkd_room_for_edits(writer, repeats->followers.count)) {
        return false;
    }
    for (size_t i = 0; i < repeats->followers.count; i++) {
        int32_t token = repeats->followers.entries[i].token;
        if (tkd_in_vocab(view.sampler->vocab, token)) tkd_put_edit(writer, token, TKD_EDIT_BAN, 0);
    }
    return true;
}

static bool has_no_repeat_ngram(const tkd_settings *settings) {
    return settings->no_repeat_ngram_size > 0;
}

static bool build_no_repeat_ngram(tokdraw_sampler *sampler, void *table) {
    return build_ngrams(sampler, table, sampler->settings.no_repeat_ngram_size);
}

const tkd_rule_ops tkd_no_repeat_ngram_rule = {"no_repeat_ngram", has_no_repeat_ngram,
                                               sizeof(ngram_table), .build = build_no_repeat_ngram,
                                               .write = write_ngram_bans};

static bool has_encoder_ngram(const tkd_settings *settings) {
    return settings->encoder_no_repeat_ngram_size > 0;
}

static bool build_encoder_ngram(tokdraw_sampler *sampler, void *table) {
    ((ngram_table *)table)->of_encoder = true;
    return build_ngrams(sampler, table, sampler->settings.encoder_no_repeat_ngram_size);
}

const tkd_rule_ops tkd_encoder_no_repeat_ngram_rule = {
    "encoder_no_repeat_ngram", has_encoder_ngram, sizeof(ngram_table), .build = build_encoder_ngram,
    .write = write_ngram_bans};
