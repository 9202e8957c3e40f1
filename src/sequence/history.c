#include "sequence/sequence.h"

#include "base/array.h"
#include "base/hash.h"

/* ---- Counts --------------------------------------------------------------------------------- */

static bool sees(const tkd_count_window *window, bool is_prompt) {
    return is_prompt ? window->has_prompt : window->has_output;
}

static bool is_counted(const tokdraw_sequence *sequence, const tkd_count_window *window,
                       size_t position) {
    int32_t token = sequence->tokens[position];
    return sees(window, position < sequence->prompt_count) &&
           tkd_in_vocab(sequence->sampler->vocab, token) && !tkd_id_set_has(window->exempt, token);
}

static void count_in(tokdraw_sequence *sequence, int counter, size_t position) {
    if (!is_counted(sequence, &sequence->sampler->windows[counter], position)) return;
    tkd_tally_enter(&sequence->tallies[counter], sequence->tokens[position])->count++;
}

static void count_out(tokdraw_sequence *sequence, int counter, size_t position) {
    if (!is_counted(sequence, &sequence->sampler->windows[counter], position)) return;
    tkd_tally_decrement(&sequence->tallies[counter], sequence->tokens[position]);
}

static bool reserve_counts(tokdraw_sequence *sequence, size_t added, bool is_prompt) {
    const tokdraw_sampler *sampler = sequence->sampler;
    for (int counter = 0; counter < TKD_COUNTERS; counter++) {
        const tkd_count_window *window = &sampler->windows[counter];
        if (!sees(window, is_prompt)) continue;
        size_t distinct = sequence->tallies[counter].count + added;
        if (distinct > window->length) distinct = window->length;
        if (distinct > (size_t)sampler->vocab->size) distinct = (size_t)sampler->vocab->size;
        if (!tkd_tally_reserve(&sequence->tallies[counter], distinct)) return false;
    }
    return true;
}

/* In both directions one token leaves before the other enters, so that a tally never needs more
 * room than it has had. */
static void slide_window_on(tokdraw_sequence *sequence, int counter, size_t from) {
    size_t length = sequence->sampler->windows[counter].length;
    if (length == 0) return;
    bool jumps = sequence->count - from > length;
    if (jumps) {
        tkd_tally_clear(&sequence->tallies[counter]);
        from = sequence->count - length;
    }
    for (size_t position = from; position < sequence->count; position++) {
        if (position >= length && !jumps) count_out(sequence, counter, position - length);
        count_in(sequence, counter, position);
    }
}

static void slide_window_back(tokdraw_sequence *sequence, int counter, size_t position) {
    size_t length = sequence->sampler->windows[counter].length;
    if (length == 0) return;
    count_out(sequence, counter, position);
    if (position >= length) count_in(sequence, counter, position - length);
}

/* ---- Matchers ------------------------------------------------------------------------------- */

static void match_token(const tkd_trie *trie, uint32_t *node, int32_t token) {
    if (trie->nodes) *node = tkd_trie_next(trie, *node, token);
}

static void match_breakers(tokdraw_sequence *sequence, int32_t token) {
    const tokdraw_sampler *sampler = sequence->sampler;
    tkd_state *now = &sequence->now;
    bool breaks = tkd_id_set_has(sampler->settings.dry_breaker_ids, token);
    if (!tkd_in_vocab(sampler->vocab, token)) {
        now->breaker_node = TKD_ROOT;
    } else if (sampler->breakers.nodes) {
        tkd_bytes text = tkd_token_bytes(sampler->vocab, token);
        breaks |= tkd_trie_scan(&sampler->breakers, &now->breaker_node, text.bytes, text.length);
    }
    if (breaks) now->breaker_end = (uint32_t)sequence->count;
}

static void match_thinking(tokdraw_sequence *sequence, int32_t token) {
    const tokdraw_sampler *sampler = sequence->sampler;
    tkd_state *now = &sequence->now;
    const tkd_trie *awaited =
        now->thinking_start ? &sampler->thinking_end : &sampler->thinking_start;
    now->thinking_node = tkd_trie_next(awaited, now->thinking_node, token);
    if (!tkd_trie_match(awaited, now->thinking_node)) return;
    now->thinking_node = TKD_ROOT;
    now->thinking_start = now->thinking_start ? 0 : (uint32_t)sequence->count;
}

/* ---- The history ---------------------------------------------------------------------------- */

bool tkd_history_reserve(tokdraw_sequence *sequence, size_t added, bool is_prompt) {
    size_t needed = sequence->count + added;
    if (!reserve_counts(sequence, added, is_prompt)) return false;
    if (sequence->sampler->finds_repeats &&
        !tkd_repeat_index_reserve(&sequence->index, sequence->tokens, sequence->count, needed)) {
        return false;
    }
    return TKD_RESERVE(sequence->tokens, sequence->capacity, needed ? needed : 1);
}

static void push_token(tokdraw_sequence *sequence, int32_t token, bool is_prompt) {
    const tokdraw_sampler *sampler = sequence->sampler;
    tkd_state *now = &sequence->now;
    size_t position = sequence->count++;
    sequence->tokens[position] = token;
    if (is_prompt) sequence->prompt_count++;
    if (!tkd_in_vocab(sampler->vocab, token)) sequence->placeholder_end = sequence->count;
    now->history_hash = tkd_hash(now->history_hash, (uint64_t)is_prompt << 32 | (uint32_t)token);
    if (!sampler->rules_on) return;

    if (sampler->finds_repeats) tkd_repeat_index_push(&sequence->index, sequence->tokens, position);
    match_token(&sampler->bias_sequences, &now->bias_node, token);
    if (!is_prompt || sampler->settings.bad_words_match_prompt) {
        match_token(&sampler->bad_words, &now->bad_word_node, token);
    }
    if (tkd_sampler_has(sampler, TKD_RULE_DRY)) match_breakers(sequence, token);
    if (sampler->thinking_end.nodes) match_thinking(sequence, token);
}

void tkd_history_push(tokdraw_sequence *sequence, const int32_t *tokens, size_t count,
                      bool is_prompt) {
    size_t from = sequence->count;
    for (size_t i = 0; i < count; i++) push_token(sequence, tokens[i], is_prompt);
    for (int counter = 0; counter < TKD_COUNTERS; counter++)
        slide_window_on(sequence, counter, from);
}

void tkd_history_pop(tokdraw_sequence *sequence) {
    size_t position = --sequence->count;
    for (int counter = 0; counter < TKD_COUNTERS; counter++)
        slide_window_back(sequence, counter, position);
    if (sequence->sampler->finds_repeats) {
        tkd_repeat_index_pop(&sequence->index, sequence->tokens, position);
    }
}

uint64_t tkd_stamp(const tokdraw_sequence *sequence) {
    const tkd_state *now = &sequence->now;
    uint64_t noise = tkd_hash(tkd_hash(0, sequence->seed), sequence->choice_index);
    uint64_t adaptive =
        tkd_hash(tkd_hash(0, tkd_double_bits(now->adaptive[0])), tkd_double_bits(now->adaptive[1]));
    uint64_t history = tkd_hash(now->history_hash, tkd_position(sequence));
    return tkd_hash(tkd_hash(history, noise), adaptive);
}
