/* What each dialect, and each of the other engines' forms, becomes in plain parameters. */
#include "support/check.h"
#include "support/params.h"

typedef struct example {
    const char *json, *plain, *stages, *warnings;
} example;

static void expect_examples(const char *dialect, const example *examples, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tokdraw_params *params = params_of(dialect, examples[i].json);
        expect_meaning(params, examples[i].plain, examples[i].stages);
        expect_warnings(params, examples[i].warnings);
        tokdraw_params_free(params);
    }
}

#define EXPECT(dialect, ...)                                                                       \
    expect_examples(dialect, (const example[]){__VA_ARGS__},                                       \
                    sizeof(const example[]){__VA_ARGS__} / sizeof(example))

#define FIVE_STAGES "'temperature': 2, 'top_k': 3, 'top_p': 0.9, 'min_p': 0.1, 'top_a': 0.2"
#define GREEDY "'temperature': 0"

TEST(dialects_are_listed_and_none_cuts_a_token_unasked) {
    size_t count = 0;
    for (const char *name; (name = tokdraw_dialect_at(count)) != NULL; count++) {
        EXPECT(name, {"{'do_sample': true}", "", "", NULL});
    }
    assert_int_equal(count, 10);

    tokdraw_error error;
    assert_null(tokdraw_params_new("vlm", &error));
    expect_parts(error.message, "'vlm'|openai, transformers, tgi, vllm");
    tokdraw_params *params = params_of("Text_Generation_WebUI", "{}");
    assert_string_equal(reported(params, "dialect"), "\"text-generation-webui\"");
    tokdraw_params_free(params);
}

TEST(other_engines_forms_need_no_dialect) {
    EXPECT(NULL,
           {"{'do_sample': false, 'temperature': 1, 'rep_pen': 2}",
            GREEDY ", 'repetition_penalty': 2", "temperature", NULL},
           {"{'do_sample': false, 'temperature': 0.7, 'top_p': 0.9}", GREEDY ", 'top_p': 0.9",
            "temperature", "do nothing: temperature, top_p"},
           {"{'logprobs': true}", "'top_logprobs': 0", "", NULL},
           {"{'logprobs': true, 'top_logprobs': 5}", "'top_logprobs': 5", "", NULL},
           {"{'logprobs': 3, 'post_sampling_probs': true}",
            "'top_logprobs': 3, 'logprobs_mode': 'processed'", "", NULL},
           {"{'min_length': 4, 'min_new_tokens': 0}", "", "", "min_length is not used"},
           {"{'min_temp': 0.5, 'max_temp': 2}", "'temperature': 1.25, 'dynatemp_range': 0.75",
            "temperature", NULL},
           {"{'temperature': 2, 'smoothing_factor': 1, 'top_k': 3, 'temperature_last': true}",
            "'temperature': 2, 'top_k': 3, 'smoothing_factor': 1", "top_k temperature smoothing",
            NULL});
    expect_refusal(NULL, "{'top_k': 3, 'samplers': ['top_p']}", "leaves out top_k|llama.cpp");
    expect_refusal(NULL, "{'min_temp': 2, 'max_temp': 1}", "min_temp|= 2 is above max_temp");
    expect_refusal(NULL, "{'min_temp': -1, 'max_temp': 3}", "min_temp|= -1 is out of range");
    expect_refusal(NULL, "{'dynatemp': true}", "needs dynatemp_min");
}

TEST(openai_has_its_own_ranges) {
    EXPECT("openai", {"{'temperature': 2, 'presence_penalty': -2, 'logit_bias': {'1': -100}}",
                      "'temperature': 2, 'presence_penalty': -2, 'logit_bias': [[1, -100]]",
                      "temperature", NULL});
    expect_refusal("openai", "{'temperature': 2.1}", "temperature = 2.1|openai|0 to 2");
    expect_refusal("openai", "{'frequency_penalty': 3}", "frequency_penalty = 3|-2 to 2");
    expect_refusal("openai", "{'presence_penalty': -3}", "presence_penalty = -3");
    expect_refusal("openai", "{'logit_bias': {'1': 1, '2': 101}}", "= 101|-100 to 100");
}

TEST(transformers_is_greedy_unless_told_or_a_stage_is_on) {
    EXPECT("transformers", {"{}", GREEDY, "temperature", NULL},
           {"{'temperature': 0, 'top_p': 0.5}", GREEDY ", 'top_p': 0.5", "temperature", "top_p"},
           {"{'temperature': 1, 'top_k': -1}", GREEDY, "temperature", "set do_sample"},
           {"{'top_k': 3}", "'top_k': 3, 'top_k_ties': 'all'", "top_k", "these are on: top_k"},
           {"{'top_p': 0.5, 'do_sample': true}", "'top_p': 0.5", "top_p", NULL},
           {"{'top_p': 0.5, 'do_sample': false}", GREEDY ", 'top_p': 0.5", "temperature", "top_p"},
           {"{'bad_words_ids': [[9]]}",
            GREEDY ", 'bad_words_ids': [[9]], 'bad_words_skip_eos': true", NULL, NULL});
}

TEST(tgi_samples_if_told_or_a_stage_is_on) {
    EXPECT("tgi", {"{'temperature': 1, 'frequency_penalty': 0}", GREEDY, "temperature", NULL},
           {"{'do_sample': false}", GREEDY, "temperature", NULL},
           {"{'do_sample': true, 'top_n_tokens': 2}",
            "'top_logprobs': 2, 'logprobs_mode': 'processed'", "", NULL},
           {"{'do_sample': false, 'top_k': 3}", "'top_k': 3, 'top_k_ties': 'all'", "top_k", NULL});
    expect_refusal("tgi", "{'frequency_penalty': 0.5}", "frequency_penalty = 0.5|tgi");
}

TEST(vllm_and_tensorrt_put_min_p_first) {
    EXPECT("vllm", {"{" FIVE_STAGES "}", FIVE_STAGES, "temperature min_p top_k top_p top_a", NULL},
           {"{'bad_words_ids': [[1, 2]]}", "'bad_words_ids': [[1, 2]], 'bad_words_scope': 'output'",
            "", NULL},
           {"{'logprobs': -1}", "'top_logprobs': 2147483647", "", NULL},
           {"{'temperature': 0.001}", "'temperature': 0.01", NULL, NULL},
           {"{'logit_bias': {'1': 150, '2': -101, '3': 5, '4': false}}",
            "'logit_bias': [[1, 100], [2, -100], [3, 5], [4, '-inf']]", "", "clamped to 100"},
           {"{'stop': 'a', 'include_stop_str_in_output': true}",
            "'stop': ['a'], 'stop_ties': 'first', 'include_stop_str_in_output': true, "
            "'include_stop_token_in_output': true",
            "", NULL});
    EXPECT("tensorrt-llm",
           {"{" FIVE_STAGES "}", FIVE_STAGES, "temperature min_p top_k top_p top_a", NULL},
           {"{'presence_penalty': 1}", GREEDY ", 'presence_penalty': 1, 'frequency_scope': 'all'",
            "temperature", NULL},
           {"{'top_k': 0}", "", "", NULL},
           {"{'top_k': 0, 'bad_token_ids': [2], 'top_p_min': 1e-6, 'top_p_reset_ids': 1, "
            "'top_p_decay': 1, 'early_stopping': 1, 'length_penalty': 0, 'min_tokens': -1, "
            "'beam_search_diversity_rate': 1, 'no_repeat_ngram_size': 1073741824, 'bad': null}",
            "'suppress_tokens': [2]", "", NULL});
}

TEST(llama_cpp_has_its_order_windows_and_samplers) {
    EXPECT("llama.cpp",
           {"{" FIVE_STAGES "}", FIVE_STAGES, "top_k top_p min_p temperature top_a", NULL},
           {"{'temp': -1, 'n_predict': -2}", GREEDY, "temperature", NULL},
           {"{'ignore_eos': true}", "'ban_eos': true", "", NULL}, {"{'n_probs': 0}", "", "", NULL},
           {"{'n_probs': 0, 'logprobs': true}", "'top_logprobs': 0", "", NULL},
           {"{'dry_multiplier': 1, 'dry_base': 0.5, 'dry_range': -1}", "'dry_multiplier': 1", "",
            NULL},
           {"{'seed': 4294967295}", "", "", NULL},
           {"{'seed': 4294967294}", "'seed': 4294967294", "", NULL},
           {"{'repeat_penalty': 2, 'dry_multiplier': 1}",
            "'repetition_penalty': 2, 'frequency_scope': 'all', 'penalty_last_n': 64, "
            "'dry_multiplier': 1, 'dry_penalty_last_n': 64",
            "", NULL},
           {"{" FIVE_STAGES ", 'samplers': ['Temp', 'top-p', 'topk']}",
            "'temperature': 2, 'top_k': 3, 'top_p': 0.9", "temperature top_p top_k",
            "min_p is off: samplers|top_a is off"},
           {"{'top_k': 3, 'min_p': 0.1, 'samplers': 'mik'}", "'top_k': 3, 'min_p': 0.1",
            "min_p top_k", NULL},
           {"{'temp': 0, 'rep_pen': 2, 'adaptive_target': 0.5, 'samplers': ['top_k']}", "", "",
            "temperature is off|presence_penalty) are off|adaptive_p is off"},
           {"{'top_k': 3, 'dry_multiplier': 1, 'dry_range': -1, 'samplers': 'top_k;dry'}",
            "'top_k': 3, 'dry_multiplier': 1", "top_k", "puts dry after top_k"},
           {"{'mirostat': 2, 'temp': 2, 'dynatemp_range': 1, 'top_k': 3, 'rep_pen': 2, "
            "'dry_multiplier': 1, 'logit_bias': {'1': 1}, 'samplers': ['top_k']}",
            "'temperature': 2, 'mirostat': 2, 'logit_bias': [[1, 1]]", "temperature",
            "top_k is off: with mirostat|dynamic_temperature is off|penalties|dry is off"});
    expect_refusal("llama.cpp", "{'top_k': 3, 'order': ['top_p']}", "order leaves out top_k");
}

TEST(ollama_has_its_order_and_window_and_no_mirostat) {
    EXPECT("ollama",
           {"{" FIVE_STAGES "}", FIVE_STAGES, "top_k top_p min_p temperature top_a", NULL},
           {"{" FIVE_STAGES ", 'order': 'top_k,temperature,top_p,min_p,top_a'}", FIVE_STAGES,
            "top_k temperature top_p min_p top_a", NULL},
           {"{'num_predict': 0, 'seed': 4294967295}", "", "", NULL},
           {"{'presence_penalty': 1, 'mirostat': 0, 'num_predict': -2}",
            "'presence_penalty': 1, 'frequency_scope': 'all', 'penalty_last_n': 64", "", NULL});
    expect_refusal("ollama", "{'mirostat': 2}", "mirostat = 2|ollama");
}

TEST(sillytavern_has_its_units_switches_and_three_orders) {
    EXPECT(
        "sillytavern",
        {"{'rep_pen': 2, 'rep_pen_range': 0, 'dry_multiplier': 1, 'dry_penalty_last_n': 0}",
         "'repetition_penalty': 2, 'frequency_scope': 'all', 'dry_multiplier': 1", "", NULL},
        {"{'max_length': 80, 'min_length': 2}", "'max_tokens': 80, 'min_tokens': 2", "", NULL},
        {"{'max_length': 8192, 'genamt': 300}", "'max_tokens': 300", "", "max_length is not used"},
        {"{'epsilon_cutoff': 3, 'eta_cutoff': 12.5}",
         "'epsilon_cutoff': 0.0003, 'eta_cutoff': 0.00125", NULL, NULL},
        {"{'xtc_probability': 1, 'xtc_protect_eos': false}",
         "'xtc_probability': 1, 'xtc_protect_newline': true", "xtc", NULL},
        {"{'adaptive_target': 1}", "", "", NULL}, {"{'adaptive_target': 0}", "", "", NULL},
        {"{'dynatemp': false, 'min_temp': 0, 'max_temp': 2, 'dynatemp_range': 1}", "", "", NULL},
        {"{'temp': 2, 'min_temp': 1, 'max_temp': 1}", "'temperature': 2", NULL, NULL},
        {"{'temp': 3, 'dynatemp': true, 'min_temp': 2, 'max_temp': 2}", "'temperature': 2", NULL,
         "temp (temperature) is not used"},
        {"{'temperature': 3, 'dynamic_temperature': true, 'dynamic_temperature_low': 1}",
         "'temperature': 2, 'dynatemp_range': 1", NULL, NULL},
        {"{" FIVE_STAGES ", 'sampler_order': [6, 2, 3, 5, 1, 0, 4]}", FIVE_STAGES,
         "top_p temperature top_a top_k min_p", NULL},
        {"{" FIVE_STAGES ", 'sampler_order': [2, 0], 'samplers': ['min_p', 'tfs_z', 'top_k']}",
         FIVE_STAGES, "min_p top_k temperature top_p top_a", "sampler_order is not used"},
        {"{" FIVE_STAGES ", 'samplers': ['min_p'], 'temperature_last': true, "
         "'sampler_priority': 'repetition_penalty\\ntemperature\\ntop_a\\nmirostat'}",
         FIVE_STAGES, "top_a top_k top_p min_p temperature", "samplers is not used"},
        {"{'dynatemp_range': 1, 'top_k': 3, "
         "'sampler_priority': ['temperature', 'top_k', 'dynamic_temperature']}",
         "'top_k': 3, 'dynatemp_range': 1", "top_k temperature", NULL});
}

TEST(text_generation_webui_has_its_order_one_window_and_a_switch) {
    EXPECT(
        "text-generation-webui",
        {"{'temperature': 2, 'min_p': 0.1, 'typical_p': 0.5, 'top_n_sigma': 1, 'smoothing_factor': "
         "1}",
         "'temperature': 2, 'min_p': 0.1, 'typical_p': 0.5, 'top_n_sigma': 1, 'smoothing_factor': "
         "1",
         "top_n_sigma temperature smoothing typical_p min_p", NULL},
        {"{'dry_multiplier': 1, 'repetition_penalty_range': 3}",
         "'dry_multiplier': 1, 'dry_penalty_last_n': 3", "", NULL},
        {"{'dry_multiplier': 1, 'repetition_penalty_range': 0}", "'dry_multiplier': 1", "", NULL},
        {"{'dynatemp_low': 0.5, 'dynatemp_high': 2}", "", "", "without dynamic_temperature"},
        {"{'dynamic_temperature': true, 'dynatemp_high': 2}",
         "'temperature': 1.5, 'dynatemp_range': 0.5", "temperature", NULL},
        {"{'temperature': 3, 'dynamic_temperature': true, 'dynamic_temperature_low': 1}",
         "'temperature': 2, 'dynatemp_range': 1", NULL, NULL},
        {"{'adaptive_target': 1}", "'adaptive_target': 1", "", NULL});
}

TEST(tabbyapi_counts_new_tokens_and_takes_ids_as_stops) {
    EXPECT("tabbyapi",
           {"{'max_length': 3, 'min_length': 2, 'ignore_eos': true}",
            "'ban_eos': true, 'max_tokens': 3, 'min_tokens': 2", "", NULL},
           {"{'stop': ['a', 1, '2'], 'stop_token_ids': [3]}",
            "'stop': ['a', '2'], 'stop_token_ids': [3, 1]", "", NULL},
           {"{'stop': [1]}", "'stop_token_ids': [1]", "", NULL},
           {"{'dry_multiplier': 1, 'dry_range': 0}", "'dry_multiplier': 1", "", NULL},
           {"{'dry_multiplier': 1, 'dry_penalty_last_n': 0}", "", "", "does nothing"},
           {"{'rep_pen': 2, 'repetition_range': 0}", "", "", "does nothing"},
           {"{'adaptive_target': 1}", "", "", NULL});
    expect_refusal("tabbyapi", "{'stop': [10]}", "stop: token 10");
}

TEST(a_later_source_overrides_another_form_of_the_same_setting) {
    static const struct {
        const char *first;
        example then;
    } cases[] = {
        {"{'do_sample': false}", {"{'temperature': 2}", "'temperature': 2", NULL, NULL}},
        {"{'temperature': 2}", {"{'do_sample': false}", GREEDY, NULL, "do nothing"}},
        {"{'dynatemp': true, 'min_temp': 1, 'max_temp': 3}",
         {"{'temperature': 0}", GREEDY, NULL, "replaces the dynamic temperature bounds"}},
        {"{'dynatemp': false}", {"{'dynatemp_range': 1}", "'dynatemp_range': 1", NULL, NULL}},
        {"{'sampler_priority': ['top_k', 'temperature'], 'temperature_last': true}",
         {"{'temp': 2, 'top_k': 3, 'order': 'temperature,top_k'}", "'temperature': 2, 'top_k': 3",
          "temperature top_k", NULL}},
        {"{'max_length': 99}", {"{'max_tokens': 5}", "'max_tokens': 5", NULL, NULL}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tokdraw_params *params = params_of(NULL, cases[i].first);
        assert_int_equal(tokdraw_params_begin_source(params, NULL, NULL), 0);
        assert_int_equal(set_members(params, cases[i].then.json, NULL), 0);
        expect_meaning(params, cases[i].then.plain, cases[i].then.stages);
        expect_warnings(params, cases[i].then.warnings);
        tokdraw_params_free(params);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dialects_are_listed_and_none_cuts_a_token_unasked),
        cmocka_unit_test(other_engines_forms_need_no_dialect),
        cmocka_unit_test(openai_has_its_own_ranges),
        cmocka_unit_test(transformers_is_greedy_unless_told_or_a_stage_is_on),
        cmocka_unit_test(tgi_samples_if_told_or_a_stage_is_on),
        cmocka_unit_test(vllm_and_tensorrt_put_min_p_first),
        cmocka_unit_test(llama_cpp_has_its_order_windows_and_samplers),
        cmocka_unit_test(ollama_has_its_order_and_window_and_no_mirostat),
        cmocka_unit_test(sillytavern_has_its_units_switches_and_three_orders),
        cmocka_unit_test(text_generation_webui_has_its_order_one_window_and_a_switch),
        cmocka_unit_test(tabbyapi_counts_new_tokens_and_takes_ids_as_stops),
        cmocka_unit_test(a_later_source_overrides_another_form_of_the_same_setting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
