#include "sequence/sampler.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "base/limits.h"

#include <stdlib.h>

enum { LONGEST_BREAKER = 40 }; /* bytes; llama.cpp cuts them there too */

static uint32_t find_rules_on(const tkd_settings *settings) {
    bool penalises = settings->penalty_last_n != 0;
    const bool on[TKD_RULE_COUNT] = {
        [TKD_RULE_LOGIT_BIAS] = settings->bias_ids.count > 0,
        [TKD_RULE_SEQUENCE_BIAS] = settings->bias_sequences.count > 0,
        [TKD_RULE_ENCODER_REPETITION] = settings->encoder_repetition_penalty != 1,
        [TKD_RULE_REPETITION] = penalises && settings->repetition_penalty != 1,
        [TKD_RULE_FREQUENCY] =
            penalises && (settings->frequency_penalty != 0 || settings->presence_penalty != 0),
        [TKD_RULE_DRY] = settings->dry_multiplier != 0,
        [TKD_RULE_LENGTH_DECAY] = settings->length_decay_factor != 1,
        [TKD_RULE_NO_REPEAT_NGRAM] = settings->no_repeat_ngram_size > 0,
        [TKD_RULE_ENCODER_NO_REPEAT_NGRAM] = settings->encoder_no_repeat_ngram_size > 0,
        [TKD_RULE_BAD_WORDS] = settings->bad_words.count > 0,
        [TKD_RULE_SUPPRESS] =
            settings->suppress_tokens.count > 0 || settings->begin_suppress_tokens.count > 0,
        [TKD_RULE_BAN_EOS] = settings->ban_eos,
        [TKD_RULE_ALLOWED_IDS] = settings->allowed_token_ids.count > 0,
        [TKD_RULE_CHOICES] = settings->choices.count > 0,
        [TKD_RULE_MIN_TOKENS] = settings->min_tokens > 0 || settings->min_length > 0,
        [TKD_RULE_FORCE] = settings->forced_eos_ids.count > 0 || settings->forced_bos_id >= 0 ||
                           settings->thinking_budget >= 0};
    uint32_t rules = 0;
    for (unsigned rule = 0; rule < TKD_RULE_COUNT; rule++) rules |= (uint32_t)on[rule] << rule;
    return rules;
}

static tkd_count_window penalty_window(const tkd_settings *settings, bool has_prompt) {
    int64_t last_n = settings->penalty_last_n;
    size_t length = last_n < 0 || last_n > TKD_MAX_HISTORY ? TKD_MAX_HISTORY : (size_t)last_n;
    return (tkd_count_window){length, has_prompt, true, settings->penalty_exempt_ids};
}

static void choose_windows(tokdraw_sampler *sampler) {
    const tkd_settings *settings = &sampler->settings;
    tkd_count_window *windows = sampler->windows;
    if (tkd_sampler_has(sampler, TKD_RULE_ENCODER_REPETITION) && !settings->has_encoder_tokens) {
        windows[TKD_COUNT_ENCODER] =
            (tkd_count_window){.length = TKD_MAX_HISTORY, .has_prompt = true};
    }
    if (tkd_sampler_has(sampler, TKD_RULE_REPETITION)) {
        windows[TKD_COUNT_REPETITION] =
            penalty_window(settings, settings->repetition_counts_prompt);
    }
    if (tkd_sampler_has(sampler, TKD_RULE_FREQUENCY)) {
        windows[TKD_COUNT_FREQUENCY] = penalty_window(settings, settings->frequency_counts_prompt);
    }
}

static void need_repeats(tokdraw_sampler *sampler, tkd_rule rule, int64_t shortest) {
    if (!tkd_sampler_has(sampler, rule)) return;
    sampler->finds_repeats = true;
    if (shortest < (int64_t)sampler->key_length) sampler->key_length = (size_t)shortest;
}

/* The exponent stops where the power would pass the largest float. */
static size_t find_dry_longest(const tkd_settings *settings) {
    double longest = TKD_MAX_HISTORY;
    if (settings->dry_base > 1.000001) {
        double exponent = trunc(88.7228391 / tkd_log(settings->dry_base));
        longest = tkd_min(longest, (double)settings->dry_allowed_length + exponent);
    }
    return (size_t)longest;
}

static void plan_repeats(tokdraw_sampler *sampler) {
    const tkd_settings *settings = &sampler->settings;
    sampler->key_length = TKD_LONGEST_KEY;
    need_repeats(sampler, TKD_RULE_DRY, settings->dry_allowed_length);
    need_repeats(sampler, TKD_RULE_NO_REPEAT_NGRAM, settings->no_repeat_ngram_size - 1);
    need_repeats(sampler, TKD_RULE_ENCODER_NO_REPEAT_NGRAM,
                 settings->encoder_no_repeat_ngram_size - 1);
    if (tkd_sampler_has(sampler, TKD_RULE_DRY)) sampler->dry_longest = find_dry_longest(settings);
}

static bool count_encoder_tokens(tokdraw_sampler *sampler) {
    if (!tkd_sampler_has(sampler, TKD_RULE_ENCODER_REPETITION)) return true;
    tkd_id_list tokens = sampler->settings.encoder_tokens;
    tkd_tally *tally = &sampler->encoder_tally;
    for (size_t i = 0; i < tokens.count; i++) {
        if (!tkd_in_vocab(sampler->vocab, tokens.ids[i])) continue;
        if (!tkd_tally_reserve(tally, tally->count + 1)) return false;
        tkd_tally_enter(tally, tokens.ids[i])->count++;
    }
    return true;
}

static bool index_encoder_tokens(tokdraw_sampler *sampler) {
    if (!tkd_sampler_has(sampler, TKD_RULE_ENCODER_NO_REPEAT_NGRAM)) return true;
    tkd_id_list tokens = sampler->settings.encoder_tokens;
    sampler->encoder_index.key_length = sampler->key_length;
    return tkd_repeat_index_reserve(&sampler->encoder_index, tokens.ids, tokens.count,
                                    tokens.count);
}

static bool build_string_trie(tkd_trie *trie, tkd_strings strings, size_t longest) {
    if (strings.count == 0) return true;
    tkd_pattern *patterns = malloc(strings.count * sizeof *patterns);
    for (size_t i = 0; patterns && i < strings.count; i++) {
        tkd_span string = strings.strings[i];
        size_t length = string.length < longest ? string.length : longest;
        patterns[i] = (tkd_pattern){string.bytes, NULL, (uint32_t)length, (uint32_t)i};
    }
    return tkd_trie_build(trie, patterns, strings.count);
}

static bool build_token_trie(tkd_trie *trie, tkd_id_lists lists, size_t left_off) {
    if (lists.count == 0) return true;
    tkd_pattern *patterns = malloc(lists.count * sizeof *patterns);
    for (size_t i = 0; patterns && i < lists.count; i++) {
        tkd_id_list list = lists.lists[i];
        patterns[i] = (tkd_pattern){NULL, list.ids, (uint32_t)(list.count - left_off), (uint32_t)i};
    }
    return tkd_trie_build(trie, patterns, lists.count);
}

static bool build_breakers(tokdraw_sampler *sampler) {
    return !tkd_sampler_has(sampler, TKD_RULE_DRY) ||
           build_string_trie(&sampler->breakers, sampler->settings.dry_breaker_strings,
                             LONGEST_BREAKER);
}

static bool build_thinking(tokdraw_sampler *sampler) {
    tkd_settings *settings = &sampler->settings;
    if (settings->thinking_budget < 0) return true;
    tkd_id_lists start = {&settings->thinking_start_ids, 1}, end = {&settings->thinking_end_ids, 1};
    return build_token_trie(&sampler->thinking_start, start, 0) &&
           build_token_trie(&sampler->thinking_end, end, 0);
}

static bool build_choices(tokdraw_sampler *sampler) {
    if (!tkd_sampler_has(sampler, TKD_RULE_CHOICES)) return true;
    return build_string_trie(&sampler->choices.strings, sampler->settings.choices, SIZE_MAX) &&
           tkd_choices_build(&sampler->choices, &sampler->settings, sampler->vocab);
}

static bool build_allowed_mask(tokdraw_sampler *sampler) {
    tkd_id_set allowed = sampler->settings.allowed_token_ids;
    if (allowed.count == 0) return true;
    sampler->allowed_mask = calloc(tkd_mask_size(sampler->vocab), sizeof *sampler->allowed_mask);
    if (!sampler->allowed_mask) return false;
    for (size_t i = 0; i < allowed.count; i++)
        tkd_mask_allow(sampler->allowed_mask, allowed.ids[i]);
    return true;
}

tokdraw_status tkd_sampler_build(tokdraw_sampler *sampler, tokdraw_error *error) {
    const tkd_settings *settings = &sampler->settings;
    sampler->rules_on = find_rules_on(settings);
    choose_windows(sampler);
    plan_repeats(sampler);
    bool built = count_encoder_tokens(sampler) && index_encoder_tokens(sampler) &&
                 build_token_trie(&sampler->bias_sequences, settings->bias_sequences, 1) &&
                 build_token_trie(&sampler->bad_words, settings->bad_words, 1) &&
                 build_string_trie(&sampler->stop, settings->stop, SIZE_MAX) &&
                 build_breakers(sampler) && build_thinking(sampler) && build_choices(sampler) &&
                 build_allowed_mask(sampler);
    if (!built) return TKD_FAIL_MEMORY(error);
    if (sampler->choices.continues && !sampler->choices.continues[TKD_ROOT]) {
        return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER,
                        "choices: the vocabulary's tokens cannot spell any of them");
    }
    return TOKDRAW_OK;
}

void tkd_sampler_release_tables(tokdraw_sampler *sampler) {
    tkd_tally_release(&sampler->encoder_tally);
    tkd_repeat_index_release(&sampler->encoder_index);
    tkd_trie_release(&sampler->bias_sequences);
    tkd_trie_release(&sampler->bad_words);
    tkd_trie_release(&sampler->breakers);
    tkd_trie_release(&sampler->stop);
    tkd_trie_release(&sampler->thinking_start);
    tkd_trie_release(&sampler->thinking_end);
    tkd_choices_release(&sampler->choices);
    free(sampler->allowed_mask);
}

tokdraw_sampler *tkd_sampler_retain(const tokdraw_sampler *sampler) {
    tokdraw_sampler *shared = (tokdraw_sampler *)sampler; /* only the count ever changes */
    atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

static tokdraw_sampler *compile(const tokdraw_params *params, const tokdraw_vocab *vocab,
                                tokdraw_error *error) {
    tokdraw_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    if (tkd_settings_compile(&sampler->settings, params, vocab, error) != TOKDRAW_OK) {
        free(sampler);
        return NULL;
    }
    atomic_init(&sampler->references, 1);
    sampler->vocab = tkd_vocab_retain(vocab);
    if (tkd_sampler_build(sampler, error) != TOKDRAW_OK) {
        tokdraw_sampler_free(sampler);
        return NULL;
    }
    return sampler;
}

tokdraw_sampler *tokdraw_sampler_new(const tokdraw_params *params, const tokdraw_vocab *vocab,
                                     tokdraw_error *error) {
    if (!params || !vocab) {
        tkd_describe(error, TOKDRAW_BAD_INPUT, "%s is NULL", params ? "vocab" : "params");
        return NULL;
    }
    tkd_float_mode host = tkd_float_mode_enter();
    tokdraw_sampler *sampler = compile(params, vocab, error);
    tkd_float_mode_leave(host);
    return sampler;
}

void tokdraw_sampler_free(tokdraw_sampler *sampler) {
    if (!sampler) return;
    if (atomic_fetch_sub_explicit(&sampler->references, 1, memory_order_acq_rel) > 1) return;
    tkd_sampler_release_tables(sampler);
    tkd_settings_release(&sampler->settings);
    tokdraw_vocab_free(sampler->vocab);
    free(sampler);
}

const char *tokdraw_sampler_warning(const tokdraw_sampler *sampler, size_t index) {
    tkd_strings warnings = sampler->settings.warnings;
    return index < warnings.count ? warnings.strings[index].bytes : NULL;
}

bool tokdraw_sampler_is_greedy(const tokdraw_sampler *sampler) { return sampler->settings.greedy; }

int32_t tokdraw_sampler_top_logprobs(const tokdraw_sampler *sampler) {
    return sampler->settings.plan.top_logprobs;
}
