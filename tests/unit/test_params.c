/* The setters: names, types, typed text, sources, limits. */
#include "params/names.h"
#include "support/check.h"
#include "support/params.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void expect_names_lead_to(const char *names, tkd_name_kind kind, size_t index) {
    for (tkd_span rest = tkd_span_of(names), word; tkd_next_word(&rest, " ", &word);) {
        const tkd_name *exact = tkd_find_name(word), *similar = tkd_find_similar_name(word);
        if (exact->spelling.bytes != word.bytes || similar->kind != kind ||
            similar->index != index) {
            fail_msg("claimed twice: %.*s", (int)word.length, word.bytes);
        }
    }
}

TEST(the_table_is_whole_and_no_name_is_claimed_twice) {
    size_t count = 0;
    for (const tokdraw_param_info *row; (row = tokdraw_param_at(count)) != NULL; count++) {
        assert_int_equal(row->size, sizeof *row);
        assert_true(row->off_value && row->range && row->synonyms);
        assert_true(*row->name && *row->type && *row->group && *row->default_value && *row->help);
        expect_names_lead_to(row->name, TKD_NAME_PARAMETER, count);
        expect_names_lead_to(row->synonyms, TKD_NAME_PARAMETER, count);
    }
    assert_int_equal(count, TKD_PARAM_COUNT);
    for (size_t i = 0; tkd_unsupported_rules[i].names; i++) {
        expect_names_lead_to(tkd_unsupported_rules[i].names, TKD_NAME_UNSUPPORTED, i);
    }
    expect_names_lead_to(tkd_unrelated_names, TKD_NAME_UNRELATED, 0);
}

TEST(every_listed_default_and_off_value_changes_nothing) {
    for (size_t i = 0; i < 2 * (size_t)TKD_PARAM_COUNT; i++) {
        const tokdraw_param_info *row = tokdraw_param_at(i / 2);
        const char *json = i % 2 ? row->off_value : row->default_value;
        if (!*json) continue;
        tokdraw_params *params = params_of(NULL, "{}");
        assert_int_equal(tokdraw_params_set_json(params, row->name, json, strlen(json), NULL), 0);
        expect_meaning(params, "", "");
        bool is_no_breaker = i == 2 * TKD_DRY_SEQUENCE_BREAKERS + 1; /* a choice within DRY */
        expect_warnings(params, is_no_breaker ? "without dry_multiplier" : NULL);
        tokdraw_params_free(params);
    }
}

TEST(typed_setters_set) {
    static const int32_t ids[] = {3, 1};
    static const char *const stops[] = {"[\"a\"]", "", "b,c"}, *const order[] = {"top_k", "temp"};
    tokdraw_params *params = params_of(NULL, "{}");
    assert_int_equal(tokdraw_params_set_number(params, "top_k", 40.0, NULL), 0);
    assert_int_equal(tokdraw_params_set_integer(params, "Temperature", 2, NULL), 0);
    assert_int_equal(tokdraw_params_set_integer(params, "ignore-eos", 1, NULL), 0);
    assert_int_equal(tokdraw_params_set_ids(params, "stop_token_ids", ids, 2, NULL), 0);
    assert_int_equal(tokdraw_params_set_ids(params, "suppress_tokens", NULL, 0, NULL), 0);
    assert_int_equal(tokdraw_params_set_strings(params, "stop", stops, 3, NULL), 0);
    assert_int_equal(tokdraw_params_set_strings(params, "order", order, 2, NULL), 0);
    expect_meaning(params,
                   "'temperature': 2, 'top_k': 40, 'stop': ['[\\'a\\']', 'b,c'], "
                   "'stop_token_ids': [3, 1], 'ignore_eos': true",
                   "top_k temperature");
    tokdraw_params_free(params);
}

TEST(text_is_read_as_a_person_types_it) {
    static const char *const cases[][3] = {
        {"top_p", " .9 ", "0.9"},
        {"top_k", "4e1", "40"},
        {"frequency_penalty", "+1.", "1"},
        {"p_less", "Yes", "true"},
        {"skip_special_tokens", "0", "false"},
        {"nan", "BAN", "'ban'"},
        {"logprobs_mode", "processed_logprobs", "'processed'"},
        {"seed", "18446744073709551615", "'18446744073709551615'"},
        {"seed", "-9223372036854775808", "-9223372036854775808"},
        {"stop_token_ids", "1, 2 3", "[1, 2, 3]"},
        {"stop_token_ids", "7", "[7]"},
        {"suppress_tokens", "[1, 2]\n[3]", "[1, 2, 3]"},
        {"logit_bias", "5=-1.5, 9=2,3:-inf", "[[5, -1.5], [9, 2], [3, '-inf']]"},
        {"logit_bias", "{'5': false}", "[[5, '-inf']]"},
        {"sequence_bias", "1,2=-3;9=2", "[[[1, 2], -3], [[9], 2]]"},
        {"sequence_bias", "{'(1, 2)': -Infinity}", "[[[1, 2], '-inf']]"},
        {"bad_words_ids", "1,2;3", "[[1, 2], [3]]"},
        {"bad_words_ids", "3", "[[3]]"},
        {"bad_words_ids", "[[1], [], [2]]", "[[1], [2]]"},
        {"exponential_decay_length_penalty", "20,1.05", "[20, 1.05]"},
        {"stop", " a, [b] ", "[' a, [b] ']"},
        {"stop", "['a']", "['[\\'a\\']']"},
        {"choices", "null", "['null']"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char expected[128];
        tokdraw_error error;
        tokdraw_params *params = params_of(NULL, "{}");
        if (tokdraw_params_set_text(params, cases[i][0], requoted(cases[i][1]), &error)) {
            fail_msg("%s", error.message);
        }
        snprintf(expected, sizeof expected, "'%s': %s", cases[i][0], cases[i][2]);
        expect_meaning(params, expected, NULL);
        tokdraw_params_free(params);
    }
}

TEST(breakers_come_in_every_front_ends_form) {
    static const char *const cases[][2] = {{"['\\n', 5]", "[5, '\\n']"},
                                           {"'\\n', ';'", "['\\n', ';']"},
                                           {"1,2", "[1, 2]"},
                                           {";", "[';']"},
                                           {"//", "['//']"},
                                           {"/**/", "['/**/']"},
                                           {"['']", "['']"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char expected[128];
        tokdraw_params *params = params_of(NULL, "{'dry_multiplier': 1}");
        const char *text = requoted(cases[i][0]);
        assert_int_equal(tokdraw_params_set_text(params, "dry_sequence_breakers", text, NULL), 0);
        snprintf(expected, sizeof expected, "'dry_multiplier': 1, 'dry_sequence_breakers': %s",
                 cases[i][1]);
        expect_meaning(params, expected, NULL);
        tokdraw_params_free(params);
    }
}

TEST(a_refusal_names_the_parameter_the_value_and_what_is_allowed) {
    static const char *const cases[][2] = {
        {"{'temprature': 1}", "'temprature'|did you mean temperature?"},
        {"{'topk': 1}", "did you mean top_k?"},
        {"{'rep_pne': 1}", "did you mean repetition_penalty?"},
        {"{'zzzzzzzz': null}", "'zzzzzzzz'|the nearest is"},
        {"{'model': 'x'}", "'model'|not about sampling"},
        {"{'top_p': 'high'}", "top_p|a number|'high'"},
        {"{'temp': '0,7'}", "temp (temperature)|'0,7'"},
        {"{'temperature': true}", "a number|true"},
        {"{'temperature': NaN}", "a number|nan"},
        {"{'top_k': 2.5}", "top_k|whole number|2.5"},
        {"{'top_k': [4]}", "top_k|[4]"},
        {"{'p_less': 2}", "true or false|2"},
        {"{'nan': 'zero'}", "error or ban|'zero'"},
        {"{'seed': 18446744073709551616}", "seed|64-bit"},
        {"{'seed': 9007199254740993.0}", "seed|exact"},
        {"{'stop': [1]}", "stop|strings|1"},
        {"{'stop': [{'bytes': [256]}]}", "0 to 255"},
        {"{'choices': ['a', '']}", "choices|non-empty"},
        {"{'stop_token_ids': [4294967297]}", "token ids|4294967297"},
        {"{'logit_bias': {'Hello': 1}}", "tokenizer|'Hello'"},
        {"{'logit_bias': {'1': Infinity}}", "finite bias|inf"},
        {"{'logit_bias': [[[1, 2], 3]]}", "see sequence_bias"},
        {"{'logit_bias': [1, 2]}", "ids with biases"},
        {"{'sequence_bias': [[[], 3]]}", "token ids|[]"},
        {"{'bad_words_ids': [1, 2]}", "[[1, 2], [3]]"},
        {"{'exponential_decay_length_penalty': [1]}", "a factor"},
        {"{'order': ['top_kk']}", "'top_kk'|nearest is top_k"},
        {"{'order': ['dry']}", "'dry'|edits always come before"},
        {"{'order': 'top_k,top_k'}", "top_k twice"},
        {"{'sampler_order': [7]}", "0 to 6|7"},
        {"{'tfs_z': 0.9}", "tfs_z = 0.9|min_p"},
        {"{'n': 2}", "choice_index"},
        {"{'repetition_detection': {'min_cuont': 2}}", "repetition_detection|min_cuont"},
        {"{'repetition_detection': 5}", "repetition_detection|object"},
        {"{'response_format': {'type': 'json_object'}}", "response_format|mask"},
        {"{'temp': 0.5, 'temperature': 0.7}", "temperature = 0.7 disagrees with temp = 0.5"},
        {"{'stop': 'a', 'stop_strings': ['b']}", "stop_strings|disagrees"},
        {"{'n_predict': 5, 'max_tokens': 6}", "max_tokens = 6 disagrees with n_predict = 5"},
        {"{'ban_eos': true, 'ban_eos_token': 0}", "= false disagrees with ban_eos = true"},
        {"{'bad_words_ids': [[1]], 'bad_words_token_ids': [[2]]}", "disagrees"},
        {"[1]", "JSON object|[1]"},
        {"{'\\u001b[2J\\u009b\\n': 1}", "'\\u001b[2J\\u009b\\n'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) expect_refusal(NULL, cases[i][0], cases[i][1]);
}

TEST(null_empty_and_off_values_are_accepted) {
    tokdraw_params *params = params_of(
        NULL,
        "{'temperature': null, 'top_k': '', 'top_p': 'None', 'stop': [''], 'choices': [], "
        "'logit_bias': {}, 'order': [], 'logprobs': false, 'tfs_z': '1.0', 'num_beam_groups': 1, "
        "'grammar': '', 'json_schema': {}, 'repetition_detection': false, 'n': null, "
        "'response_format': {'type': 'text'}}");
    expect_meaning(params, "", "");
    assert_string_equal(reported(params, "settings"), "[]");
    tokdraw_params_free(params);
}

TEST(a_later_source_overrides_an_earlier_one) {
    tokdraw_params *params = params_of(NULL, "{'temp': 0.5, 'temperature': 0.5, 'top_k': 3}");
    assert_int_equal(tokdraw_params_begin_source(params, "flags", NULL), 0);
    assert_int_equal(set_members(params, "{'temp': 2, 'temp': 3, 'top_k': null}", NULL), 0);
    assert_string_equal(
        reported(params, "settings"),
        requoted("[{'name': 'temperature', 'value': 3, 'source': 'flags', 'given_as': 'temp'}, "
                 "{'name': 'top_k', 'value': 3, 'source': 'params', 'given_as': 'top_k'}]"));
    assert_int_equal(set_members(params, "{'temp': null}", NULL), 0);
    expect_meaning(params, "'temperature': 0.5, 'top_k': 3", NULL);
    tokdraw_params_free(params);
}

TEST(a_failed_call_changes_nothing) {
    static const char faulty[] = "{'top_k': 9, 'samplers': ['nothing'], 'min_p': 'x'}";
    tokdraw_params *params = params_of(NULL, "{'top_k': 3}");
    char *before = strdup(tokdraw_params_report(params, NULL));
    assert_int_equal(set_members(params, faulty, NULL), TOKDRAW_BAD_PARAMETER);
    assert_int_equal(load_text(params, "a.yaml", faulty, NULL), TOKDRAW_BAD_PARAMETER);
    assert_string_equal(tokdraw_params_report(params, NULL), before);
    free(before);
    tokdraw_params_free(params);
}

TEST(null_arguments_are_bad_input) {
    tokdraw_error error;
    const char *no_string = NULL;
    tokdraw_params *params = params_of(NULL, "{}");
    const tokdraw_status statuses[] = {
        tokdraw_params_set_number(NULL, "top_p", 1, &error),
        tokdraw_params_set_integer(params, NULL, 1, &error),
        tokdraw_params_set_ids(params, "stop_token_ids", NULL, 1, &error),
        tokdraw_params_set_strings(params, "stop", &no_string, 1, &error),
        tokdraw_params_set_text(params, "stop", NULL, &error),
        tokdraw_params_set_json(params, NULL, NULL, 2, &error),
        tokdraw_params_begin_source(NULL, "x", &error),
        tokdraw_params_load_preset(params, "x", NULL, 2, &error),
        tokdraw_params_load_preset(NULL, "x", "{}", 2, &error)};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_int_equal(statuses[i], TOKDRAW_BAD_INPUT);
    assert_null(tokdraw_params_report(NULL, &error));
    tokdraw_params_free(params);
    tokdraw_params_free(NULL);
}

TEST(lists_may_reach_their_limit_but_not_pass_it) {
    enum { HALF = 1 << 19 };
    static const char *const names[] = {"stop", "choices", "dry_sequence_breakers"};
    static char text[HALF + 1];
    memset(text, 'x', HALF);
    const char *const strings[] = {text, text, "x"};
    tokdraw_error error;
    tokdraw_params *params = params_of(NULL, "{}");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(tokdraw_params_set_strings(params, names[i], strings, 2, &error), 0);
        assert_int_equal(tokdraw_params_set_strings(params, names[i], strings, 3, &error),
                         TOKDRAW_LIMIT);
        expect_parts(error.message, names[i]);
        expect_parts(error.message, "1 MiB");
    }
    for (size_t i = 0; i < HALF; i++) text[i] = "1,"[i % 2];
    assert_int_equal(tokdraw_params_set_text(params, "bad_words_ids", text, &error), 0);
    assert_int_equal(
        tokdraw_params_set_strings(params, "bad_words_ids", (const char *[]){text, "1"}, 2, &error),
        TOKDRAW_LIMIT);
    assert_int_equal(
        tokdraw_params_set_ids(params, "encoder_tokens", &(int32_t){0}, (1 << 24) + 1, &error),
        TOKDRAW_LIMIT);
    tokdraw_params_free(params);
}

TEST(a_nan_or_an_inexact_seed_is_refused_by_the_number_setter) {
    tokdraw_params *params = params_of(NULL, "{}");
    assert_int_equal(tokdraw_params_set_number(params, "min_p", NAN, NULL), TOKDRAW_BAD_PARAMETER);
    assert_int_equal(tokdraw_params_set_number(params, "seed", 0x1p60, NULL),
                     TOKDRAW_BAD_PARAMETER);
    assert_int_equal(tokdraw_params_set_integer(params, "seed", INT64_MAX, NULL), 0);
    expect_meaning(params, "'seed': 9223372036854775807", NULL);
    tokdraw_params_free(params);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_is_whole_and_no_name_is_claimed_twice),
        cmocka_unit_test(every_listed_default_and_off_value_changes_nothing),
        cmocka_unit_test(typed_setters_set),
        cmocka_unit_test(text_is_read_as_a_person_types_it),
        cmocka_unit_test(breakers_come_in_every_front_ends_form),
        cmocka_unit_test(a_refusal_names_the_parameter_the_value_and_what_is_allowed),
        cmocka_unit_test(null_empty_and_off_values_are_accepted),
        cmocka_unit_test(a_later_source_overrides_an_earlier_one),
        cmocka_unit_test(a_failed_call_changes_nothing),
        cmocka_unit_test(null_arguments_are_bad_input),
        cmocka_unit_test(lists_may_reach_their_limit_but_not_pass_it),
        cmocka_unit_test(a_nan_or_an_inexact_seed_is_refused_by_the_number_setter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
