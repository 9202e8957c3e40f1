/* A sampler: settings, and the tables that its sequences share. */
#ifndef TKD_SEQUENCE_SAMPLER_H
#define TKD_SEQUENCE_SAMPLER_H

#include "rules/edit.h"
#include "sequence/trie.h"

/* The part of a history whose tokens a rule has counted for it: the last `length` positions, less
 * the history's first `skipped`. */
typedef struct tkd_count_window {
    size_t length, skipped;
    bool has_prompt, has_output;
    tkd_id_set exempt;
} tkd_count_window;

enum { TKD_MAX_WINDOWS = 6 };

struct tokdraw_sampler {
    atomic_size_t references;
    tokdraw_vocab *vocab;
    tkd_settings settings;
    tkd_trie stop;

    uint32_t rules_on;                    /* a bit for each tkd_rule */
    void *tables[TKD_RULE_COUNT];         /* what each rule has built */
    size_t state_offsets[TKD_RULE_COUNT]; /* within a sequence's `states` */
    size_t state_size;

    /* What the rules have asked each sequence to keep for them. */
    tkd_count_window windows[TKD_MAX_WINDOWS];
    size_t window_count;
    size_t key_length; /* of the history's repeat index, or 0 for none */

    tkd_arena arena; /* owns the tries and tables */
};

static inline bool tkd_sampler_has(const tokdraw_sampler *sampler, tkd_rule rule) {
    return sampler->rules_on >> rule & 1;
}

static inline bool tkd_token_is_hidden(const tokdraw_sampler *sampler, int32_t token) {
    return sampler->settings.skip_special_tokens &&
           tkd_id_set_has(sampler->vocab->special_ids, token);
}

static inline bool tkd_token_ends(const tokdraw_sampler *sampler, int32_t token) {
    return !sampler->settings.ignore_eos && tkd_id_set_has(sampler->settings.end_ids, token);
}

static inline bool tkd_token_adds_text(const tokdraw_sampler *sampler, int32_t token) {
    return !tkd_token_is_hidden(sampler, token) && !tkd_token_ends(sampler, token) &&
           !tkd_id_set_has(sampler->settings.stop_token_ids, token);
}

/* Adds a reference, which tokdraw_sampler_free drops. */
tokdraw_sampler *tkd_sampler_retain(const tokdraw_sampler *sampler);

#endif
