/* `bad_words`: bans each token that would complete one in the output's bytes, however it is split.
 * Such a token holds a whole word, or begins with the rest of one that the output ends in. The
 * first kind is a constant mask, and the second a few runs of the sorted vocabulary, so a step's
 * cost does not follow the number of words. */
#include "sequence/rule.h"

typedef struct completion_list {
    tkd_vocab_range tokens;
    const struct completion_list *next;
} completion_list;

typedef struct bad_words_table {
    tkd_trie words;
    uint32_t *harmless;                  /* a mask of the tokens that hold no word */
    const completion_list **completions; /* for each node */
} bad_words_table;

static bool has_bad_words(const tkd_settings *settings) {
    return tkd_is_on(settings, TKD_BAD_WORDS);
}

static bool list_completions(tokdraw_sampler *sampler, bad_words_table *table,
                             tkd_vocab_range all) {
    const tkd_trie *words = &table->words;
    size_t size = words->node_count * sizeof(completion_list *);
    if (!(table->completions = tkd_arena_array(&sampler->arena, size, 1))) return false;
    memset((void *)table->completions, 0, size);
    for (size_t i = 0; i < sampler->settings.bad_words.count; i++) {
        tkd_span rest = sampler->settings.bad_words.strings[i];
        for (uint32_t node = TKD_ROOT; rest.length > 1;) {
            node = tkd_trie_child(words, node, (unsigned char)rest.bytes[0]);
            rest = tkd_span_after(rest, 1);
            completion_list list = {tkd_tokens_beginning(all, rest), table->completions[node]};
            if (list.tokens.count == 0) continue;
            table->completions[node] = tkd_arena_copy(&sampler->arena, &list, 1, sizeof list);
            if (!table->completions[node]) return false;
        }
    }
    return true;
}

static bool build_bad_words(tokdraw_sampler *sampler, void *own) {
    bad_words_table *table = own;
    tkd_vocab_range all;
    if (!tkd_sorted_vocab(sampler->vocab, &all) || !(table->harmless = tkd_new_mask(sampler)) ||
        !tkd_trie_of_strings(&table->words, &sampler->arena, sampler->settings.bad_words,
                             SIZE_MAX)) {
        return false;
    }
    for (int32_t token = 0; token < sampler->vocab->size; token++) {
        uint32_t node = TKD_ROOT;
        if (!tkd_trie_scan(&table->words, &node, tkd_token_text(sampler->vocab, token)) ||
            !tkd_token_adds_text(sampler, token)) {
            tkd_mask_allow(table->harmless, token);
        }
    }
    return list_completions(sampler, table, all);
}

static void follow_bad_words(tkd_rule_view view, size_t known) {
    const bad_words_table *table = view.table;
    uint32_t *node = view.state;
    if (tkd_starts_over(view.sequence, &known, tkd_trie_depth(&table->words))) *node = TKD_ROOT;
    while (known < view.sequence->count) {
        (void)tkd_trie_scan(&table->words, node, tkd_output_bytes(view.sequence, known++));
    }
}

static bool write_bad_words(tkd_rule_view view, tkd_step_writer *writer) {
    const bad_words_table *table = view.table;
    if (view.sequence->healing.left) return true;
    uint32_t *mask = tkd_put_empty_mask(writer);
    if (!mask) return false;
    memcpy(mask, table->harmless, tkd_mask_words(writer->step->plan) * sizeof *mask);
    uint32_t node = *(const uint32_t *)view.state;
    for (; node != TKD_ROOT; node = table->words.nodes[node].fallback) {
        for (const completion_list *list = table->completions[node]; list; list = list->next) {
            for (size_t i = 0; i < list->tokens.count; i++) {
                int32_t token = list->tokens.entries[i].token;
                if (tkd_token_adds_text(view.sampler, token)) tkd_mask_ban(mask, token);
            }
        }
    }
    return true;
}

static bool allows_after_bad_words(tkd_rule_view view, tkd_span text) {
    uint32_t node = *(const uint32_t *)view.state;
    return !tkd_trie_scan(&((const bad_words_table *)view.table)->words, &node, text);
}

const tkd_rule_ops tkd_bad_words_rule = {
    "bad_words_text",         has_bad_words,
    sizeof(bad_words_table),  sizeof(uint32_t),
    build_bad_words,          .follow = follow_bad_words,
    .write = write_bad_words, .allows = allows_after_bad_words};
