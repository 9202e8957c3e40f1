/* Compiling parameters against a vocabulary, and the vocabulary itself. */
#include "support/allocations.h"
#include "support/check.h"
#include "support/params.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Expects each of the space-separated name=value words. */
static void expect_settings(const char *dialect, const char *json, const char *words) {
    tkd_settings settings;
    tokdraw_error error;
    tokdraw_params *params = params_of(dialect, json);
    if (compile_for_ten(params, true, &settings, &error)) fail_msg("%s: %s", json, error.message);
    tokdraw_params_free(params); /* the settings must not need it */
    char *dump = dump_settings(&settings), part[256];
    for (tkd_span rest = tkd_span_of(words), word; tkd_next_word(&rest, " ", &word);) {
        snprintf(part, sizeof part, " %.*s ", (int)word.length, word.bytes);
        expect_parts(dump, part);
    }
    free(dump);
    tkd_settings_release(&settings);
}

TEST(each_parameter_reaches_its_field) {
    static const char *const cases[][2] = {
        {"{}", "stages= draw=0 greedy=0 has_seed=0 min_keep=1 top_logprobs=-1 end_ids=[9] "
               "min_tokens=0 max_tokens=-1 min_length=0 max_length=-1 forced_bos_token_id=-1 "
               "repetition_scope=0 frequency_scope=1 skip_special_tokens=1 fresh_text=-1 "
               "dry_sequence_breakers="},
        {"{'temperature': 2, 'dynatemp_range': 3, 'dynatemp_exponent': 4, 'smoothing_factor': 5, "
         "'top_n_sigma': 6, 'top_h': 0.5, 'top_k': 7, 'top_k_ties': 'all', 'top_p': 0.25, "
         "'min_p': 0.125, 'typical_p': 0.75, 'epsilon_cutoff': 0.375, 'eta_cutoff': 0.625, "
         "'top_a': 0.875, 'p_less': true, 'xtc_probability': 1, 'xtc_threshold': 0.0625}",
         "stages=temperature>smoothing>top_n_sigma>top_h>top_k>top_p>min_p>typical_p>"
         "epsilon_cutoff>eta_cutoff>top_a>p_less>xtc> temperature=2 dynatemp_range=3 "
         "dynatemp_exponent=4 smoothing_factor=5 top_n_sigma=6 top_h=0.5 top_k=7 top_k_ties=1 "
         "top_p=0.25 min_p=0.125 typical_p=0.75 epsilon_cutoff=0.375 eta_cutoff=0.625 top_a=0.875 "
         "xtc_probability=1 xtc_threshold=0.0625"},
        {"{'mirostat': 1, 'mirostat_tau': 3, 'mirostat_eta': 2}",
         "draw=1 mirostat_tau=3 mirostat_eta=2"},
        {"{'mirostat': 2}", "draw=2"},
        {"{'adaptive_target': 0, 'adaptive_decay': 0.5}",
         "draw=3 adaptive_target=0 adaptive_decay=0.5"},
        {"{'frequency_penalty': -3, 'repetition_scope': 'output', 'frequency_scope': 'all', "
         "'penalty_last_n': 9223372036854775807, 'penalty_exempt_ids': [3, 1, 3]}",
         "frequency_penalty=-3 repetition_scope=1 frequency_scope=0 penalty_last_n=1099511627776 "
         "penalty_exempt_ids=[1,3]"},
        {"{'dry_multiplier': 2}", "dry_sequence_breakers=<%0A><:><'><*>"},
        {"{'dry_multiplier': 2, 'dry_sequence_breakers': [4, 'ab', 2]}",
         "dry_sequence_breakers=[2,4]<ab>"},
        {"{'encoder_tokens': [99, -200], 'exponential_decay_length_penalty': [5, 1.5]}",
         "encoder_tokens=[99,-200] exponential_decay_length_penalty=5,1.5"},
        {"{'logit_bias': [[3, false], [1, -1e300]], 'sequence_bias': [[[2, 1], 4]], "
         "'bad_words_ids': [[5, 4], [9]], 'ban_eos': true}",
         "logit_bias=[3,1]/-inf/-3.4028234663852886e+38 sequence_bias=[2,1]/4 "
         "bad_words_ids=[5,4][9] ban_eos=1"},
        {"{'forced_bos_token_id': 0, 'thinking_budget': 0, 'thinking_start_ids': [7, 6], "
         "'thinking_end_ids': [8, 8], 'thinking_message_ids': [2, 1, 2]}",
         "forced_bos_token_id=0 thinking_budget=0 thinking_start_ids=[7,6] thinking_end_ids=[8,8] "
         "thinking_message_ids=[2,1,2]"},
        {"{'stop': ['a\\u0000b', ''], 'stop_ties': 'first', 'eos_token_id': [9, 2], "
         "'skip_special_tokens': false, 'fresh_text': false}",
         "stop=<a%00b> stop_ties=1 end_ids=[2,9] skip_special_tokens=0 fresh_text=0"},
        {"{'top_logprobs': 50, 'logprobs_mode': 'processed', 'nan': 'ban', 'min_keep': 99, "
         "'choice_index': 4294967295, 'position_offset': 7}",
         "top_logprobs=10 logprobs_mode=1 nan=1 min_keep=10 choice_index=4294967295 "
         "position_offset=7"},
        {"{'min_keep': 0}", "min_keep=1"},
        {"{'xtc_probability': 1, 'xtc_protect_ids': [5], 'xtc_protect_eos': true, "
         "'xtc_protect_newline': true}",
         "xtc_protected=[0,4,5,9]"},
        {"{'bad_words_ids': [[9], [9, 9], [1]], 'bad_words_skip_eos': true}",
         "bad_words_ids=[9,9][1]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) expect_settings(NULL, cases[i][0], cases[i][1]);
}

TEST(a_parameter_is_on_only_within_a_rule_that_is_on) {
    static const struct {
        const char *json;
        tkd_param on, off;
    } cases[] = {
        {"{'presence_penalty': 1}", TKD_PRESENCE_PENALTY, TKD_REPETITION_PENALTY},
        {"{'top_k': 9, 'rep_pen': 2, 'penalty_last_n': 0}", TKD_TOP_K, TKD_REPETITION_PENALTY},
        {"{'max_tokens': 0, 'dry_multiplier': 1, 'dry_base': 0.9}", TKD_MAX_TOKENS,
         TKD_DRY_MULTIPLIER},
        {"{'min_tokens': 1, 'min_length': 3}", TKD_MIN_TOKENS, TKD_MIN_LENGTH},
        {"{'seed': 0, 'bad_words_ids': [[9]], 'bad_words_skip_eos': true}", TKD_SEED,
         TKD_BAD_WORDS_IDS}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tkd_settings settings;
        tokdraw_params *params = params_of(NULL, cases[i].json);
        assert_int_equal(compile_for_ten(params, true, &settings, NULL), TOKDRAW_OK);
        assert_true(tkd_is_on(&settings, cases[i].on));
        assert_false(tkd_is_on(&settings, cases[i].off));
        tkd_settings_release(&settings);
        tokdraw_params_free(params);
    }
}

TEST(a_seed_keeps_all_of_its_bits) {
    expect_settings(NULL, "{'seed': 9007199254740993}", "seed=9007199254740993 has_seed=1");
    expect_settings(NULL, "{'seed': 18446744073709551615}", "seed=18446744073709551615 has_seed=1");
    expect_settings(NULL, "{'seed': -2}", "seed=18446744073709551614 has_seed=1");
    expect_settings(NULL, "{'seed': 0}", "has_seed=1");
    expect_settings(NULL, "{'seed': -1}", "has_seed=0");
}

TEST(a_rule_that_is_off_is_not_checked_and_holds_its_off_value) {
    expect_settings(NULL,
                    "{'top_k': 10, 'min_p': -5, 'top_n_sigma': -1, 'xtc_threshold': 7, "
                    "'xtc_protect_ids': [99], 'mirostat_tau': -1, 'adaptive_decay': 3, "
                    "'dry_multiplier': -1, 'dry_base': 0, 'dry_allowed_length': -3, "
                    "'penalty_last_n': 0, 'repetition_penalty': 0, 'dynatemp_exponent': -1, "
                    "'exponential_decay_length_penalty': [-1, 1], 'order': ['top_p']}",
                    "stages= draw=0 top_n_sigma=0 top_k=0 min_p=0 dry_multiplier=0 "
                    "repetition_penalty=1 exponential_decay_length_penalty=0,1");
}

TEST(a_refusal_says_which_setting_was_at_fault) {
    static const char *const cases[][2] = {{"{'top_k': 3, 'temp': -1}", "temp"},
                                           {"{'banned_tokens': [10]}", "banned_tokens"},
                                           {"{'max_tokens': 1, 'min_tokens': 2}", "min_tokens"},
                                           {"{'logprobs': -2}", "logprobs"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tkd_settings settings;
        tokdraw_params *params = params_of(NULL, cases[i][0]);
        assert_int_equal(compile_for_ten(params, true, &settings, NULL), TOKDRAW_BAD_PARAMETER);
        tokdraw_params_free(params);
        assert_true(tkd_same_name(settings.culprit, tkd_span_of(cases[i][1])));
    }
}

TEST(values_out_of_range_and_bad_combinations_are_refused) {
    static const char *const cases[][2] = {
        {"{'top_p': 1.5}", "top_p = 1.5|0 to 1"},
        {"{'temp': -0.1}", "temp (temperature) = -0.1|0 or more"},
        {"{'temperature': Infinity}", "temperature = inf|32-bit float"},
        {"{'temperature': 0, 'typical_p': -1}", "typical_p = -1"},
        {"{'min_p': 1.01}", "min_p = 1.01"},
        {"{'top_h': 2}", "top_h = 2"},
        {"{'top_a': -1}", "top_a = -1"},
        {"{'epsilon_cutoff': 3}", "epsilon_cutoff = 3"},
        {"{'smoothing_factor': -1}", "smoothing_factor = -1"},
        {"{'dynatemp_range': -1}", "dynatemp_range = -1"},
        {"{'xtc_probability': 0.5, 'xtc_threshold': 7}", "xtc_threshold = 7"},
        {"{'adaptive_target': 0.5, 'adaptive_decay': 1}", "adaptive_decay = 1|0 to 0.99"},
        {"{'mirostat': 3}", "mirostat = 3|0, 1 or 2"},
        {"{'repetition_penalty': 0}", "repetition_penalty = 0|above 0"},
        {"{'presence_penalty': -Infinity}", "presence_penalty = -inf"},
        {"{'presence_penalty': 1, 'penalty_last_n': -2}", "penalty_last_n = -2"},
        {"{'dry_multiplier': 1, 'dry_allowed_length': -1}", "dry_allowed_length = -1"},
        {"{'no_repeat_ngram_size': -1}", "no_repeat_ngram_size = -1"},
        {"{'exponential_decay_length_penalty': [-1, 2]}", "[-1, 2]"},
        {"{'choice_index': 4294967296}", "choice_index = 4294967296"},
        {"{'logprobs': -2}", "logprobs = -2"},
        {"{'max_tokens': -2}", "max_tokens = -2"},
        {"{'min_tokens': 5, 'n_predict': 0}", "min_tokens = 5 is above n_predict (max_tokens) = 0"},
        {"{'min_length': 5, 'max_length': 4}", "min_length = 5 is above max_length = 4"},
        {"{'mirostat': 1, 'adaptive_target': 0.5}", "mirostat and adaptive_target"},
        {"{'thinking_budget': 5, 'thinking_end_ids': 1}", "needs thinking_start_ids"},
        {"{'thinking_message_ids': 1}", "thinking_message_ids needs thinking_end_ids"},
        {"{'top_k': 9, 'order': ['top_p']}", "order leaves out top_k"},
        {"{'dynatemp_range': 1, 'order': ['top_p']}", "order leaves out temperature"},
        {"{'logit_bias': {'10': 1}}", "logit_bias: token 10|0 to 9"},
        {"{'bad_words_ids': [[1, -1]]}", "bad_words_ids: token -1"},
        {"{'forced_bos_token_id': 10}", "forced_bos_token_id: token 10"},
        {"{'dry_multiplier': 1, 'dry_sequence_breakers': [10]}", "dry_sequence_breakers: token 10"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) expect_refusal(NULL, cases[i][0], cases[i][1]);
}

TEST(only_a_vocabulary_turns_a_large_top_k_off) {
    const char *json = "{'top_k': 10, 'top_p': 0.5, 'order': ['top_p']}";
    expect_settings(NULL, json, "stages=top_p>");
    tokdraw_error error;
    tokdraw_params *params = params_of(NULL, json);
    assert_null(tokdraw_params_report(params, &error));
    expect_parts(error.message, "order leaves out top_k");
    tokdraw_params_free(params);
}

TEST(greedy_ends_the_order_and_means_that_the_seed_is_idle) {
    static const char *const cases[][2] = {
        {"{'temperature': 0, 'top_k': 3, 'mirostat': 2}", "stages=temperature> draw=0 greedy=1"},
        {"{'temperature': 0, 'xtc_probability': 0.5}", "stages=xtc>temperature> greedy=0"},
        {"{'temperature': 0, 'xtc_probability': 1}", "stages=xtc>temperature> greedy=1"},
        {"{'temperature': 0, 'typical_p': 0.5, 'temperature_last': true}",
         "stages=typical_p>temperature> greedy=1"},
        {"{'temperature': 0, 'dynatemp_range': 1, 'top_k': 3}",
         "stages=temperature>top_k> greedy=0"},
        {"{'temperature': 1e-300}", "greedy=0"},
        {"{'top_k': 1, 'xtc_probability': 0.5}", "greedy=1"},
        {"{'top_k': 1, 'top_k_ties': 'all'}", "greedy=0"},
        {"{'top_p': 0}", "greedy=1"},
        {"{'top_p': 0, 'min_keep': 2}", "greedy=0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) expect_settings(NULL, cases[i][0], cases[i][1]);
}

TEST(a_setting_that_does_nothing_gets_a_warning) {
    static const char *const cases[][2] = {
        {"{'dry_multiplier': 1, 'dry_base': 0.5}", "because dry_base is 0.5"},
        {"{'dry_multiplier': 1, 'dry_penalty_last_n': 0}", "dry_penalty_last_n is 0"},
        {"{'rep_pen': 1.1, 'rep_pen_range': 0}", "rep_pen (repetition_penalty) does nothing"},
        {"{'forced_eos_token_id': 1}", "without max_tokens"},
        {"{'max_length': 9, 'max_new_tokens': 5}", "max_length is not used"},
        {"{'samplers': 'top_k;top_k;wild'}", "twice|wild"},
        {"{'temperature': 0, 'top_p': 0.5, 'mirostat': 2}", "do nothing: top_p, mirostat"},
        {"{'temp': 0, 'top_k': 3, 'adaptive_target': 0.5, 'temperature_last': true}",
         "temp (temperature) is 0, so the best token is taken and these do nothing: top_k, "
         "adaptive_p"},
        {"{'temp': 0, 'top_k': 3, 'xtc_probability': 1, 'temperature_last': true}", NULL},
        {"{'mirostat_tau': 3, 'xtc_threshold': 0.2}", "without mirostat|without xtc_probability"},
        {"{'thinking_end_ids': 1, 'repeat_last_n': 8}", "without thinking_budget|repeat_last_n"},
        {"{'mirostat': 0, 'mirostat_tau': 3, 'dry_base': 1.75}", NULL},
        {"{'logprobs': 5, 'top_logprobs': 3}", "logprobs is not used"},
        {"{'logprobs_mode': 'raw', 'post_sampling_probs': true}", "logprobs_mode is not used"},
        {"{'order': 'top_k', 'samplers': 'top_p', 'sampler_order': [0]}",
         "samplers is not used|sampler_order is not used, because order"},
        {"{'temp': 3, 'min_temp': 1, 'max_temp': 2}", "temp (temperature) is not used"},
        {"{'top_k': 3, 'top_k': 4, 'top_p': 1, 'top_p': 1}", "top_k is given twice"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tokdraw_params *params = params_of(NULL, cases[i][0]);
        expect_warnings(params, cases[i][1]);
        tokdraw_params_free(params);
    }
}

TEST(settings_that_need_token_texts_say_so) {
    static const char *const cases[][2] = {
        {"{'stop': 'a'}", "stop needs the text of each token"},
        {"{'choices': ['a']}", "choices needs the text"},
        {"{'dry_multiplier': 1, 'dry_sequence_breakers': ['a']}", "breakers needs the text"}};
    tkd_settings settings;
    tokdraw_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tokdraw_params *params = params_of(NULL, cases[i][0]);
        assert_int_equal(compile_for_ten(params, false, &settings, &error), TOKDRAW_BAD_PARAMETER);
        expect_parts(error.message, cases[i][1]);

        assert_int_equal(load_text(params, "p.json", cases[i][0], NULL), TOKDRAW_OK);
        assert_int_equal(compile_for_ten(params, false, &settings, &error), TOKDRAW_OK);
        assert_int_equal(settings.warnings.count, 1);
        expect_parts(settings.warnings.strings[0].bytes, cases[i][1]);
        assert_int_equal(settings.stop.count + settings.choices.count +
                             settings.dry_sequence_breakers.strings.count,
                         0);
        tkd_settings_release(&settings);
        tokdraw_params_free(params);
    }
    tokdraw_params *params =
        params_of("sillytavern", "{'dry_multiplier': 1, 'xtc_probability': 1}");
    assert_int_equal(compile_for_ten(params, false, &settings, &error), TOKDRAW_OK);
    assert_int_equal(settings.dry_sequence_breakers.strings.count, 0);
    assert_int_equal(settings.warnings.count, 1);
    expect_parts(settings.warnings.strings[0].bytes, "xtc_protect_newline needs the text");
    tkd_settings_release(&settings);
    tokdraw_params_free(params);
}

TEST(breakers_need_no_texts_unless_they_are_strings_and_dry_is_on) {
    static const char *const cases[] = {
        "{'dry_sequence_breakers': [1]}", "{'dry_sequence_breakers': ['']}",
        "{'dry_sequence_breakers': ['a']}", "{'dry_multiplier': 1, 'dry_sequence_breakers': [1]}"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tkd_settings settings;
        tokdraw_params *params = params_of(NULL, cases[i]);
        assert_int_equal(compile_for_ten(params, false, &settings, NULL), TOKDRAW_OK);
        tkd_settings_release(&settings);
        tokdraw_params_free(params);
    }
}

TEST(a_rule_for_end_tokens_warns_if_there_is_none) {
    tkd_settings settings;
    tokdraw_vocab *vocab = tokdraw_vocab_new(
        &(tokdraw_vocab_spec){sizeof(tokdraw_vocab_spec), .token_count = 9}, NULL);
    tokdraw_params *params = params_of(NULL, "{'ban_eos': true}");
    assert_int_equal(tkd_settings_compile(&settings, params, vocab, NULL), TOKDRAW_OK);
    assert_int_equal(settings.warnings.count, 1);
    expect_parts(settings.warnings.strings[0].bytes, "ban_eos does nothing without an end token");
    tkd_settings_release(&settings);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
}

static uint64_t fingerprint(const char *dialect, const char *json) {
    tkd_settings settings;
    tokdraw_params *params = params_of(dialect, json);
    assert_int_equal(compile_for_ten(params, true, &settings, NULL), TOKDRAW_OK);
    uint64_t found = settings.fingerprint;
    tkd_settings_release(&settings);
    tokdraw_params_free(params);
    return found;
}

TEST(a_fingerprint_follows_the_meaning_and_never_changes) {
    static const char *const distinct[] = {"{}",
                                           "{'top_k': 3}",
                                           "{'top_k': 4}",
                                           "{'top_k': 3, 'top_k_ties': 'all'}",
                                           "{'top_k': 3, 'temp': 2}",
                                           "{'top_k': 3, 'temp': 2, 'temperature_last': true}",
                                           "{'stop': ['ab']}",
                                           "{'stop': ['a', 'b']}",
                                           "{'choices': ['ab']}",
                                           "{'logit_bias': {'1': 1}}",
                                           "{'logit_bias': {'1': 2}}",
                                           "{'bad_words_ids': [[1, 2]]}",
                                           "{'bad_words_ids': [[1], [2]]}",
                                           "{'fresh_text': false}"};
    for (size_t i = 0; i < COUNT_OF(distinct); i++) {
        for (size_t j = 0; j < i; j++)
            assert_true(fingerprint(NULL, distinct[i]) != fingerprint(NULL, distinct[j]));
    }
    assert_int_equal(fingerprint(NULL, "{'seed': 1, 'logprobs': 2, 'dry_base': 3, 'top_p': 1}"), 0);
    uint64_t stored = UINT64_C(0x16e37ef1374e755b);
    assert_int_equal(
        fingerprint("llama.cpp", "{'temp': 0.5, 'top_k': 3, 'stop': 'a', 'rep_pen': 2}"), stored);
    assert_int_equal(
        fingerprint(NULL,
                    "{'temperature': 0.5, 'top_k': 3, 'order': 'top_k,temp', "
                    "'stop': 'a', 'rep_pen': 2, 'frequency_scope': 'all', 'penalty_last_n': 64}"),
        stored);
}

TEST(a_usual_request_allocates_twice) {
    tkd_settings settings;
    tokdraw_vocab *vocab = tokdraw_vocab_new(
        &(tokdraw_vocab_spec){sizeof(tokdraw_vocab_spec), .token_count = 99}, NULL);
    size_t before = allocation_count();
    tokdraw_params *params = tokdraw_params_new("vllm", NULL);
    assert_int_equal(tokdraw_params_set_number(params, "temperature", 0.7, NULL), 0);
    assert_int_equal(tokdraw_params_set_text(params, "top_p", "0.9", NULL), 0);
    assert_int_equal(tokdraw_params_set_ids(params, "stop_token_ids", &(int32_t){1}, 1, NULL), 0);
    assert_int_equal(tkd_settings_compile(&settings, params, vocab, NULL), 0);
    assert_int_equal(allocation_count() - before, 2);
    tkd_settings_release(&settings);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
}

TEST(a_vocabulary_copies_its_texts) {
    char first[] = "a\0b";
    const char *texts[] = {first, NULL, "cd"};
    size_t lengths[] = {3, 0, 1}, length;
    tokdraw_vocab_spec spec = {sizeof spec, .token_count = 3, .texts = texts};
    tokdraw_vocab *terminated = tokdraw_vocab_new(&spec, NULL);
    spec.text_lengths = lengths;
    tokdraw_vocab *counted = tokdraw_vocab_new(&spec, NULL);
    spec.texts = NULL;
    tokdraw_vocab *bare = tokdraw_vocab_new(&spec, NULL);
    first[0] = 'x';

    assert_int_equal(tokdraw_vocab_size(counted), 3);
    assert_memory_equal(tokdraw_vocab_text(counted, 0, &length), "a\0b", 3);
    assert_int_equal(length, 3);
    assert_memory_equal(tokdraw_vocab_text(terminated, 2, &length), "cd", 2);
    assert_int_equal(length, 2);
    assert_non_null(tokdraw_vocab_text(terminated, 1, &length));
    assert_int_equal(length, 0);
    assert_null(tokdraw_vocab_text(counted, 3, NULL));
    assert_null(tokdraw_vocab_text(counted, -1, NULL));
    assert_null(tokdraw_vocab_text(bare, 0, &length));
    tokdraw_vocab_free(terminated);
    tokdraw_vocab_free(counted);
    tokdraw_vocab_free(bare);
}

TEST(a_bad_vocabulary_is_refused) {
    const size_t size = sizeof(tokdraw_vocab_spec), one = 1;
    const int32_t past_end = 2;
    const char *const no_text = NULL;
    const struct {
        tokdraw_vocab_spec spec;
        tokdraw_status code;
        const char *parts;
    } cases[] = {
        {{.token_count = 2}, TOKDRAW_BAD_INPUT, "TOKDRAW_VOCAB_SPEC_INIT"},
        {{.size = size}, TOKDRAW_BAD_INPUT, "at least one token"},
        {{size, .token_count = (1 << 22) + 1}, TOKDRAW_LIMIT, "4194305|4194304"},
        {{size, 2, &past_end, .end_count = 1}, TOKDRAW_BAD_INPUT, "end_ids: token 2|0 to 1"},
        {{size, 2, .special_count = 1}, TOKDRAW_BAD_INPUT, "special_ids is NULL"},
        {{size, 1, .texts = &no_text, .text_lengths = &one}, TOKDRAW_BAD_INPUT, "texts[0] is NULL"},
    };
    tokdraw_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(tokdraw_vocab_new(&cases[i].spec, &error));
        assert_int_equal(error.code, cases[i].code);
        expect_parts(error.message, cases[i].parts);
    }
    assert_null(tokdraw_vocab_new(NULL, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_parameter_reaches_its_field),
        cmocka_unit_test(a_parameter_is_on_only_within_a_rule_that_is_on),
        cmocka_unit_test(a_refusal_says_which_setting_was_at_fault),
        cmocka_unit_test(breakers_need_no_texts_unless_they_are_strings_and_dry_is_on),
        cmocka_unit_test(a_rule_for_end_tokens_warns_if_there_is_none),
        cmocka_unit_test(a_seed_keeps_all_of_its_bits),
        cmocka_unit_test(a_rule_that_is_off_is_not_checked_and_holds_its_off_value),
        cmocka_unit_test(values_out_of_range_and_bad_combinations_are_refused),
        cmocka_unit_test(only_a_vocabulary_turns_a_large_top_k_off),
        cmocka_unit_test(greedy_ends_the_order_and_means_that_the_seed_is_idle),
        cmocka_unit_test(a_setting_that_does_nothing_gets_a_warning),
        cmocka_unit_test(settings_that_need_token_texts_say_so),
        cmocka_unit_test(a_fingerprint_follows_the_meaning_and_never_changes),
        cmocka_unit_test(a_usual_request_allocates_twice),
        cmocka_unit_test(a_vocabulary_copies_its_texts),
        cmocka_unit_test(a_bad_vocabulary_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
