#include "sequence/rule.h"

static uint64_t tokens_to_limit(const tokdraw_sequence *sequence, int64_t output_limit,
                                int64_t position_limit, uint64_t unlimited) {
    if (output_limit < 0 && position_limit < 0) return unlimited;
    uint64_t limit = (uint64_t)(output_limit >= 0 ? output_limit : position_limit);
    uint64_t reached = output_limit >= 0 ? tkd_output_count(sequence) : tkd_position(sequence);
    return limit > reached ? limit - reached : 0;
}

uint64_t tkd_tokens_to_min(const tokdraw_sequence *sequence) {
    const tkd_settings *settings = &sequence->sampler->settings;
    return tokens_to_limit(sequence, settings->min_tokens > 0 ? settings->min_tokens : -1,
                           settings->min_length, 0);
}

uint64_t tkd_tokens_to_max(const tokdraw_sequence *sequence) {
    const tkd_settings *settings = &sequence->sampler->settings;
    return tokens_to_limit(sequence, settings->max_tokens, settings->max_length, UINT64_MAX);
}

/* `cut` bytes are left off the text's end. */
static void finish_with(tokdraw_sequence *sequence, tokdraw_finish_reason reason, size_t cut) {
    sequence->finish.reason = reason;
    tkd_text_release(sequence, cut, cut);
}

void tokdraw_finish(tokdraw_sequence *sequence) {
    if (!sequence->finish.reason)
        finish_with(sequence, TOKDRAW_FINISH_CALLER, sequence->finish.cut);
}

/* Where the search for stop strings stands after the tokens before `end`. */
static uint32_t stop_node_at(const tokdraw_sequence *sequence, size_t end) {
    const tkd_trie *stop = &sequence->sampler->stop;
    size_t position = tkd_position_before(sequence, end, tkd_trie_depth(stop));
    uint32_t node = TKD_ROOT;
    for (position = tkd_larger(position, sequence->stop_start); position < end; position++) {
        (void)tkd_trie_scan(stop, &node,
                            tkd_shown_bytes(sequence, position - sequence->prompt_count));
    }
    return node;
}

/* Releases what would be safe if the output ended at `end`, since the rest may be taken back. */
static void release_up_to(tokdraw_sequence *sequence, size_t end) {
    const tokdraw_sampler *sampler = sequence->sampler;
    size_t unsure = 0, at_stake = 0;
    for (size_t i = end; i < sequence->count; i++)
        unsure += tkd_shown_bytes(sequence, i - sequence->prompt_count).length;
    if (sampler->stop.nodes && !sampler->settings.include_stop_str_in_output) {
        uint32_t node =
            end == sequence->count ? sequence->text.stop_node : stop_node_at(sequence, end);
        at_stake = sampler->stop.nodes[node].open_depth;
    }
    tkd_text_release(sequence, unsure + at_stake, unsure);
}

/* No stop rule has fired, which leaves a banned string and the length. */
static void go_on(tokdraw_sequence *sequence, tkd_phrase phrase) {
    if (!phrase.string && tkd_tokens_to_max(sequence) == 0) {
        finish_with(sequence, TOKDRAW_FINISH_LENGTH, 0);
        return;
    }
    release_up_to(sequence, phrase.start);
    if (!phrase.string) return;
    sequence->finish.cut = tkd_smaller(phrase.bytes, sequence->text.held);
    if (phrase.is_last_try) {
        sequence->finish.stop_string = phrase.string;
        finish_with(sequence, TOKDRAW_FINISH_STOP, sequence->finish.cut);
    } else {
        sequence->finish.take_back = sequence->count - phrase.start;
    }
}

void tkd_reopen(tokdraw_sequence *sequence) {
    tkd_text *text = &sequence->text;
    tkd_phrase phrase = tkd_phrase_under_way(sequence);
    sequence->finish = (tkd_finish){.stop_token = -1};
    if (text->offsets) {
        size_t stop_depth = tkd_trie_depth(&sequence->sampler->stop);
        tkd_text_rewind(sequence, tkd_position_before(sequence, phrase.start, stop_depth));
        while (text->token_count < tkd_output_count(sequence)) (void)tkd_text_append(sequence);
    }
    text->stop_node = stop_node_at(sequence, sequence->count);
    go_on(sequence, phrase);
}

/* Of the stop strings that end at a node, the longest, or the first in the settings. */
static const tkd_pattern *winning_stop(const tokdraw_sampler *sampler, uint32_t node) {
    const tkd_trie *stop = &sampler->stop;
    const tkd_pattern *winner = tkd_trie_match(stop, node);
    if (!winner || sampler->settings.stop_ties == TKD_STOP_LONGEST) return winner;
    for (node = stop->nodes[node].match; node != TKD_NO_NODE;
         node = tkd_trie_shorter_match(stop, node)) {
        if (tkd_trie_match(stop, node)->id < winner->id) winner = tkd_trie_match(stop, node);
    }
    return winner;
}

/* Adds the token to the text, and finishes if that completes a stop string. */
static bool stops_by_string(tokdraw_sequence *sequence, int32_t token, bool past_min) {
    const tokdraw_sampler *sampler = sequence->sampler;
    const tkd_trie *stop = &sampler->stop;
    if (!sampler->vocab->offsets) return false;
    tkd_span added = tkd_text_append(sequence);
    if (!stop->nodes) return false;

    const tkd_pattern *match = NULL;
    size_t cut = 0;
    if (past_min && tkd_token_is_hidden(sampler, token)) { /* then only its whole text matches */
        uint32_t node = tkd_trie_descend(stop, TKD_ROOT, tkd_token_text(sampler->vocab, token));
        if (node != TKD_NO_NODE && stop->nodes[node].pattern_count)
            match = tkd_trie_match(stop, node);
    }
    uint32_t *node = &sequence->text.stop_node;
    for (size_t i = 0; i < added.length && !match; i++) {
        *node = tkd_trie_next(stop, *node, (unsigned char)added.bytes[i]);
        match = past_min ? winning_stop(sampler, *node) : NULL;
        if (!match) continue;
        cut = added.length - (i + 1);
        if (!sampler->settings.include_stop_str_in_output) cut += match->length;
    }
    if (!match) return false;
    sequence->finish.stop_string = &sampler->settings.stop.strings[match->id];
    finish_with(sequence, TOKDRAW_FINISH_STOP, cut);
    return true;
}

void tkd_apply_stop_rules(tokdraw_sequence *sequence, bool past_min) {
    const tokdraw_sampler *sampler = sequence->sampler;
    int32_t token = sequence->tokens[sequence->count - 1];
    bool is_end = tkd_token_ends(sampler, token);
    bool is_stop_id = !is_end && tkd_id_set_has(sampler->settings.stop_token_ids, token);
    tkd_ending ending = {TOKDRAW_FINISH_NONE, false};
    if (is_end || is_stop_id) ending = (tkd_ending){TOKDRAW_FINISH_STOP, true};
    tkd_phrase phrase = tkd_phrase_under_way(sequence);
    if (phrase.string && !ending.reason) {
        (void)tkd_text_append(sequence);
        go_on(sequence, phrase);
        return;
    }
    TKD_FOR_EACH_RULE(rule, sampler->rules_on) {
        if (ending.reason || !tkd_rules[rule]->ends) continue;
        ending = tkd_rules[rule]->ends(tkd_view_of(sequence, rule));
    }

    bool has_text = !ending.by_end_token || sampler->settings.include_stop_token_in_output;
    if (has_text && stops_by_string(sequence, token, past_min)) return;
    if (is_stop_id) sequence->finish.stop_token = token;
    if (ending.reason) {
        finish_with(sequence, ending.reason, 0);
    } else {
        go_on(sequence, phrase);
    }
}
