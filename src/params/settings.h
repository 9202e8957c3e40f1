/* Parameters after dialects, synonyms and checks: what a sampler is made from. Every id lies within
 * the vocabulary, and a rule that is off holds its off value. Strings are terminated too, and none
 * is empty. */
#ifndef TKD_PARAMS_SETTINGS_H
#define TKD_PARAMS_SETTINGS_H

#include "params/vocab.h"
#include "rules/plan.h"
#include "text/span.h"

typedef struct tkd_id_list {
    int32_t *ids;
    size_t count;
} tkd_id_list;

typedef struct tkd_id_lists {
    tkd_id_list *lists; /* none is empty */
    size_t count;
} tkd_id_lists;

enum { TKD_STOP_LONGEST, TKD_STOP_FIRST };

typedef struct tkd_settings {
    tkd_plan plan;
    bool greedy; /* the seed cannot change the token */

    bool has_seed;
    uint64_t seed;
    uint32_t choice_index;
    uint64_t position_offset;

    /* A bias is finite, or -inf for a ban. */
    tkd_id_list bias_ids;
    double *bias_values;
    tkd_id_lists bias_sequences;
    double *bias_sequence_values;

    bool has_encoder_tokens;    /* otherwise the prompt stands in */
    tkd_id_list encoder_tokens; /* as in a prompt, these may lie outside the vocabulary */
    double encoder_repetition_penalty;
    int64_t encoder_no_repeat_ngram_size;

    double repetition_penalty, frequency_penalty, presence_penalty;
    bool repetition_counts_prompt, frequency_counts_prompt;
    int64_t penalty_last_n; /* -1 for everything */
    tkd_id_set penalty_exempt_ids;

    double dry_multiplier; /* 0 when DRY is off for any reason */
    double dry_base;
    int64_t dry_allowed_length;
    int64_t dry_penalty_last_n; /* -1 for everything */
    tkd_strings dry_breaker_strings;
    tkd_id_set dry_breaker_ids;

    int64_t length_decay_start;
    double length_decay_factor; /* 1 when off */

    int64_t no_repeat_ngram_size;
    tkd_id_lists bad_words;
    bool bad_words_match_prompt;
    tkd_id_set suppress_tokens, begin_suppress_tokens;
    bool ban_eos;
    tkd_id_set allowed_token_ids; /* off when empty */
    tkd_strings choices;

    tkd_id_set forced_eos_ids;
    int32_t forced_bos_id;   /* -1 when off */
    int64_t thinking_budget; /* -1 when off */
    tkd_id_list thinking_start_ids, thinking_end_ids, thinking_message_ids;

    tkd_id_set end_ids; /* the vocabulary's and eos_token_id, also under ignore_eos */
    bool ignore_eos;
    tkd_id_set stop_token_ids;
    tkd_strings stop;
    int stop_ties;
    bool include_stop_str_in_output, include_stop_token_in_output;
    bool skip_special_tokens;
    int fresh_text; /* -1 when unset */
    /* -1 when off. A _length counts the prompt, and is off if its _tokens was given. */
    int64_t min_tokens, max_tokens, min_length, max_length;

    tkd_strings warnings;
    struct tkd_arena *arena; /* owns all of the above */
} tkd_settings;

/* On failure nothing is left to release. */
tokdraw_status tkd_settings_compile(tkd_settings *settings, const tokdraw_params *params,
                                    const tokdraw_vocab *vocab, tokdraw_error *error);
void tkd_settings_release(tkd_settings *settings);

#endif
