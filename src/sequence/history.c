#include "base/hash.h"
#include "sequence/rule.h"

#include <stdlib.h>

/* ---- Counts --------------------------------------------------------------------------------- */

/* Counts the token at a position once more or once less, if the window sees it. */
static void count_position(tokdraw_sequence *sequence, size_t which, size_t position, bool enters) {
    const tkd_count_window *window = &sequence->sampler->windows[which];
    int32_t token = sequence->tokens[position];
    bool seen = position < sequence->prompt_count ? window->has_prompt : window->has_output;
    if (!seen || position < window->skipped || !tkd_in_vocab(sequence->sampler->vocab, token) ||
        tkd_id_set_has(window->exempt, token)) {
        return;
    }
    if (enters) {
        tkd_tally_enter(&sequence->history.tallies[which], token)->count++;
    } else {
        tkd_tally_decrement(&sequence->history.tallies[which], token);
    }
}

/* Moves a window whose end was at `known` to the history's end. In both directions one token leaves
 * before the other enters, so that a tally never needs more room than it has had. */
static void slide_window(tokdraw_sequence *sequence, size_t which, size_t known) {
    size_t length = sequence->sampler->windows[which].length, end = sequence->count;
    if (end > known + length || known > end + length || length == 0) {
        tkd_tally_clear(&sequence->history.tallies[which]);
        for (size_t i = tkd_back_by(end, length); i < end; i++)
            count_position(sequence, which, i, true);
        return;
    }
    for (; known < end; known++) {
        if (known >= length) count_position(sequence, which, known - length, false);
        count_position(sequence, which, known, true);
    }
    while (known-- > end) {
        count_position(sequence, which, known, false);
        if (known >= length) count_position(sequence, which, known - length, true);
    }
}

static bool reserve_counts(tokdraw_sequence *sequence, size_t added, bool is_prompt) {
    const tokdraw_sampler *sampler = sequence->sampler;
    for (size_t which = 0; which < sampler->window_count; which++) {
        const tkd_count_window *window = &sampler->windows[which];
        tkd_tally *tally = &sequence->history.tallies[which];
        if (!(is_prompt ? window->has_prompt : window->has_output)) continue;
        size_t entering = added + (window->has_output ? 0 : tkd_output_count(sequence));
        /* A full window may have held more distinct tokens where a rollback returns to. */
        size_t most = tkd_smaller(window->length, (size_t)sampler->vocab->size);
        bool slides = sequence->count + added > window->length;
        if (!tkd_tally_reserve(tally, slides ? most : tkd_smaller(tally->count + entering, most))) {
            return false;
        }
    }
    return true;
}

/* ---- The history ---------------------------------------------------------------------------- */

static bool reserve_index(tokdraw_sequence *sequence) {
    size_t key_length = sequence->sampler->key_length, capacity = sequence->capacity;
    tkd_repeat_index *index = &sequence->history.index;
    if (key_length == 0 || index->capacity >= capacity) return true;
    uint32_t *words = malloc(tkd_repeat_index_words(capacity) * sizeof *words);
    if (!words) return false;
    free(index->latest);
    *index = tkd_repeat_index_in(words, capacity, key_length, sequence->tokens, sequence->count);
    return true;
}

bool tkd_history_reserve(tokdraw_sequence *sequence, size_t added, bool is_prompt) {
    tkd_history *history = &sequence->history;
    if (!history->states) history->states = calloc(sequence->sampler->state_size + 1, 1);
    return history->states &&
           TKD_RESERVE(sequence->tokens, sequence->capacity,
                       tkd_larger(sequence->count + added, 1)) &&
           reserve_counts(sequence, added, is_prompt) && reserve_index(sequence);
}

static uint64_t hash_positions(const int32_t *tokens, size_t start, size_t end) {
    uint64_t sum = 0;
    for (size_t i = start; i < end; i++) sum += tkd_hash((uint64_t)i << 32, (uint32_t)tokens[i]);
    return sum;
}

uint64_t tkd_history_hash(const tokdraw_sequence *sequence, size_t end) {
    return sequence->token_hash - hash_positions(sequence->tokens, end, sequence->count);
}

bool tkd_starts_over(const tokdraw_sequence *sequence, size_t *known, size_t context) {
    if (sequence->prompt_count < *known && *known <= sequence->count) return false;
    *known = tkd_position_before(sequence, sequence->count, context);
    return true;
}

static void update_rules(tokdraw_sequence *sequence, size_t known) {
    sequence->prompt_count = tkd_smaller(sequence->prompt_count, sequence->count); /* for healing */
    tkd_follow_healing(sequence, known);
    TKD_FOR_EACH_RULE(rule, sequence->sampler->rules_on) {
        if (tkd_rules[rule]->follow) tkd_rules[rule]->follow(tkd_view_of(sequence, rule), known);
    }
}

/* The history was `known` tokens long. Those that were taken back are still in the array. */
static void follow_tokens(tokdraw_sequence *sequence, size_t known) {
    const tokdraw_sampler *sampler = sequence->sampler;
    for (size_t i = 0; i < sampler->window_count; i++) slide_window(sequence, i, known);
    tkd_repeat_index *index = &sequence->history.index;
    if (sampler->key_length) {
        for (size_t i = known; i < sequence->count; i++)
            tkd_repeat_index_push(index, sequence->tokens, i);
        for (size_t i = known; i-- > sequence->count;)
            tkd_repeat_index_pop(index, sequence->tokens, i);
    }
    update_rules(sequence, known);
}

void tkd_history_push(tokdraw_sequence *sequence, const int32_t *tokens, size_t count,
                      bool is_prompt) {
    size_t known = sequence->count;
    assert(known + count <= sequence->capacity);
    assert(!is_prompt || known == sequence->prompt_count);
    if (count) memcpy(sequence->tokens + known, tokens, count * sizeof *tokens);
    sequence->count += count;
    sequence->token_hash += hash_positions(sequence->tokens, known, sequence->count);
    if (is_prompt) {
        size_t end = sequence->prompt_count = sequence->count;
        const tokdraw_vocab *vocab = sequence->sampler->vocab;
        while (end > known && tkd_in_vocab(vocab, sequence->tokens[end - 1])) end--;
        if (end > known) sequence->placeholder_end = end;
    }
    follow_tokens(sequence, known);
}

void tkd_history_pop(tokdraw_sequence *sequence, size_t count) {
    assert(count <= tkd_output_count(sequence) || tkd_output_count(sequence) == 0);
    size_t known = sequence->count;
    sequence->count -= count;
    sequence->stop_start = tkd_smaller(sequence->stop_start, sequence->count);
    sequence->choices_start = tkd_smaller(sequence->choices_start, sequence->count);
    sequence->phrases_start = tkd_smaller(sequence->phrases_start, sequence->count);
    sequence->token_hash -= hash_positions(sequence->tokens, sequence->count, known);
    follow_tokens(sequence, known);
}

void tkd_history_end_turn(tokdraw_sequence *sequence) {
    const tokdraw_sampler *sampler = sequence->sampler;
    size_t turn_start = sequence->prompt_count;
    sequence->prompt_count = sequence->count;
    sequence->healing = (tkd_healing){0};
    for (size_t which = 0; which < sampler->window_count; which++) {
        const tkd_count_window *window = &sampler->windows[which];
        if (!window->has_prompt) tkd_tally_clear(&sequence->history.tallies[which]);
        if (window->has_output) continue;
        size_t start = tkd_larger(turn_start, tkd_back_by(sequence->count, window->length));
        for (size_t i = start; i < sequence->count; i++) count_position(sequence, which, i, true);
    }
    update_rules(sequence, sequence->count);
}

static bool is_same_window(const tkd_count_window *a, const tkd_count_window *b) {
    return a->length == b->length && a->skipped == b->skipped && a->has_prompt == b->has_prompt &&
           a->has_output == b->has_output && tkd_id_sets_equal(a->exempt, b->exempt);
}

bool tkd_history_hand_over(tokdraw_sequence *sequence, tokdraw_sequence *changed) {
    const tokdraw_sampler *before = sequence->sampler, *after = changed->sampler;
    tkd_history *old = &sequence->history, *own = &changed->history;
    *own = (tkd_history){.states = calloc(after->state_size + 1, 1)};
    bool keeps_index = after->key_length == before->key_length;
    bool has_room = own->states && (keeps_index || reserve_index(changed));

    tkd_tally *inherited[TKD_MAX_WINDOWS] = {0};
    bool is_taken[TKD_MAX_WINDOWS] = {0};
    for (size_t which = 0; which < after->window_count && has_room; which++) {
        const tkd_count_window *window = &after->windows[which];
        for (size_t i = 0; i < before->window_count && !inherited[which]; i++) {
            if (is_taken[i] || !is_same_window(window, &before->windows[i])) continue;
            inherited[which] = &old->tallies[i];
            is_taken[i] = true;
        }
        size_t most =
            tkd_smaller(tkd_smaller(window->length, changed->count), (size_t)after->vocab->size);
        has_room = inherited[which] || tkd_tally_reserve(&own->tallies[which], most);
    }
    if (!has_room) {
        tkd_history_free(own);
        return false;
    }

    for (size_t which = 0; which < after->window_count; which++) {
        if (inherited[which]) {
            own->tallies[which] = *inherited[which];
            *inherited[which] = (tkd_tally){0};
        } else {
            slide_window(changed, which, 0);
        }
    }
    if (keeps_index) {
        own->index = old->index;
        old->index.latest = NULL;
    }
    tkd_history_free(old);
    update_rules(changed, 0);
    return true;
}

tkd_history tkd_history_copy(const tokdraw_sequence *sequence, bool *copied) {
    tkd_history copy = sequence->history;
    size_t state_size = sequence->sampler->state_size;
    copy.states = tkd_copy(copy.states, state_size, state_size + 1, 1, copied);
    for (size_t i = 0; i < TKD_MAX_WINDOWS; i++)
        copy.tallies[i] = tkd_tally_copy(&copy.tallies[i], copied);
    if (copy.index.latest) {
        size_t words = tkd_repeat_index_words(copy.index.capacity);
        size_t chains = words - copy.index.capacity;
        copy.index.latest =
            tkd_copy(copy.index.latest, chains + sequence->count, words, sizeof(uint32_t), copied);
        copy.index.earlier = copy.index.latest ? copy.index.latest + chains : NULL;
    }
    return copy;
}

void tkd_history_free(tkd_history *history) {
    for (size_t i = 0; i < TKD_MAX_WINDOWS; i++) tkd_tally_release(&history->tallies[i]);
    free(history->index.latest);
    free(history->states);
}
