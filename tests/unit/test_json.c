/* The core's JSON and number readers. */
#include "support/check.h"
#include "support/params.h"
#include "support/random.h"
#include "text/json.h"
#include "text/message.h"
#include "text/utf8.h"
#include "text/writer.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double number_in(const char *text) {
    tkd_value value = tkd_string_value(tkd_span_of(text));
    double number = NAN;
    if (!tkd_as_number(&value, &number)) fail_msg("%s is not a number", text);
    return number;
}

/* Parses from an allocation of the exact length, so that a sanitizer sees a read past the end. */
static tokdraw_status parse(const char *json, size_t length, tkd_shown *shown,
                            tokdraw_error *error) {
    tkd_arena arena;
    tkd_value value;
    char *exact = malloc(length ? length : 1);
    assert_non_null(exact);
    if (exact) memcpy(exact, json, length);
    tkd_arena_init(&arena);
    tokdraw_status status =
        tkd_parse_json((tkd_span){exact, length}, "test", &arena, &value, NULL, error);
    if (!status) *shown = tkd_show_value(&value);
    tkd_arena_release(&arena);
    free(exact);
    return status;
}

TEST(numbers_round_as_strtod_does) {
    rng random = {1};
    for (int trial = 0; trial < 20000; trial++) {
        char text[64];
        size_t length = 1 + random_below(&random, 25), point = random_below(&random, length);
        for (size_t i = 0; i <= length; i++) text[i] = (char)('0' + random_below(&random, 10));
        text[point] = '.';
        int reach = trial % 2 ? 25 : 340;
        snprintf(text + length + 1, 16, "e%d",
                 (int)random_below(&random, 2 * (size_t)reach) - reach);
        if (number_in(text) != strtod(text, NULL)) fail_msg("%s", text);
    }
}

TEST(a_digit_far_out_breaks_a_tie) {
    static const char halfway[] = "1.00000000000000011102230246251565404236316680908203125";
    char text[2000];
    snprintf(text, sizeof text, "%s%01500d", halfway, 0);
    assert_true(number_in(text) == 1);
    snprintf(text, sizeof text, "%s%01500d", halfway, 1);
    assert_true(number_in(text) == 1 + DBL_EPSILON);
    snprintf(text, sizeof text, "0.%01500de1500", 7);
    assert_true(number_in(text) == 7);
    assert_true(number_in("1e99999999999999999999999") == INFINITY);
    assert_true(number_in("1e-99999999999999999999999") == 0);
}

TEST(a_formatted_number_reads_back) {
    rng random = {2};
    char text[TKD_NUMBER_BYTES];
    for (int trial = 0; trial < 5000; trial++) {
        uint64_t bits = random_bits(&random) >> (trial % 8 ? 0 : 12);
        double number;
        memcpy(&number, &bits, sizeof number);
        if (isnan(number)) continue;
        tkd_format_number(number, false, text);
        assert_true(strtod(text, NULL) == number);
    }
    tkd_format_number(0.1, false, text);
    assert_string_equal(text, "0.1");
}

TEST(the_hosts_rounding_mode_changes_nothing) {
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        assert_int_equal(fesetround(modes[i]), 0);
        tokdraw_params *params =
            params_of("sillytavern", "{'top_p': 0.30000000000000004, 'min_p': 0.1, 'top_h': 7e-30, "
                                     "'epsilon_cutoff': 3}");
        expect_meaning(params,
                       "'top_p': 0.30000000000000004, 'min_p': 0.1, 'top_h': 7e-30, "
                       "'epsilon_cutoff': 0.0003",
                       NULL);
        int after = fegetround();
        fesetround(FE_TONEAREST);
        assert_int_equal(after, modes[i]);
        tokdraw_params_free(params);
    }
}

TEST(json_is_read_as_programs_and_people_write_it) {
    static const char *const cases[][2] = {
        {"\xEF\xBB\xBF [1,\r\n\t2.50, -3E+2]", "[1, 2.5, -300]"},
        {"[Infinity, -Infinity, NaN]", "[inf, -inf, nan]"},
        {"[True, FALSE, None, null]", "[true, false, null, null]"},
        {"// one\n[1, /* two */ 2,] // end", "[1, 2]"},
        {"[9007199254740993, 18446744073709551615]", "[9007199254740993, 18446744073709551615]"},
        {"-9223372036854775809", "-9.223372036854776e+18"},
        {"[{}, {'a': {'b': 1},}, [], [[]]]", "[{}, {...}, [], [...]]"},
        {"'\\u00E9\\ud83d\\ude00\\/\\b\\u0000//'", "'é😀/\\u0008\\u0000//'"},
        {"'\\ud83dx\\ude00'", "'\xEF\xBF\xBDx\xEF\xBF\xBD'"},
        {"'\xC0\x80\xED\xA0'", "'\xEF\xBF\xBD\xEF\xBF\xBD\xEF\xBF\xBD\xEF\xBF\xBD'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tkd_shown shown;
        tokdraw_error error;
        if (parse(requoted(cases[i][0]), strlen(cases[i][0]), &shown, &error)) {
            fail_msg("%s", error.message);
        }
        assert_string_equal(shown.text, requoted(cases[i][1]));
    }
}

TEST(bad_json_says_where_and_why) {
    static const char *const cases[][2] = {
        {"", "line 1, column 1|a value|the end"},
        {"{\n 'é': 1\n 'b': 2}", "line 3, column 2"},
        {"['é', x]", "column 7|a value|x]"},
        {"{a: 1}", "double quotes"},
        {"{'a' 1}", "column 6"},
        {"[1,,2]", "a value"},
        {"[1.2.3]", "1.2.3"},
        {"[1e]", "1e"},
        {"['a\n']", "closes on its line"},
        {"'C:\\Users'", "an escape"},
        {"'\\u12'", "an escape"},
        {"1 2", "nothing more"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tkd_shown shown;
        tokdraw_error error;
        assert_int_equal(parse(requoted(cases[i][0]), strlen(cases[i][0]), &shown, &error),
                         TOKDRAW_BAD_PARAMETER);
        expect_parts(error.message, cases[i][1]);
    }
}

TEST(json_that_is_cut_short_is_refused) {
    const char *json =
        requoted("{'a\\n\\u00e9\\ud83d\\ude00': [1.5e3, true, {'b': null}] /* c */}");
    tkd_shown shown;
    for (size_t length = 0; length < strlen(json); length++) {
        assert_int_equal(parse(json, length, &shown, NULL), TOKDRAW_BAD_PARAMETER);
    }
    assert_int_equal(parse(json, strlen(json), &shown, NULL), TOKDRAW_OK);
}

TEST(nesting_stops_at_64) {
    char json[130];
    tkd_shown shown;
    tokdraw_error error;
    memset(json, '[', 65);
    memset(json + 65, ']', 65);
    assert_int_equal(parse(json + 1, 128, &shown, &error), TOKDRAW_OK);
    assert_int_equal(parse(json, 130, &shown, &error), TOKDRAW_LIMIT);
    expect_parts(error.message, "nested|64");
}

TEST(a_split_object_holds_its_members_text) {
    tkd_arena arena;
    tkd_value parts;
    tkd_arena_init(&arena);
    tkd_span json = tkd_span_of("{\"a\": 0, \"b\": [1, {\"c\": \"]\"}] , \"a\": /* x */ 1e999,}");
    assert_int_equal(tkd_split_json(json, &arena, &parts, NULL), TOKDRAW_OK);
    assert_true(tkd_spells(tkd_text_of(tkd_get(&parts, "a")), "1e999"));
    assert_true(tkd_spells(tkd_text_of(tkd_get(&parts, "b")), "[1, {\"c\": \"]\"}]"));
    assert_int_equal(tkd_get(&parts, "B")->kind, TKD_NULL);
    assert_int_equal(tkd_split_json(tkd_span_of("[[1 2]]"), &arena, &parts, NULL),
                     TOKDRAW_BAD_PARAMETER);
    tkd_arena_release(&arena);
}

TEST(whatever_is_read_is_written_as_strict_json) {
    tkd_arena arena;
    tkd_value value;
    tkd_buffer out = {0};
    tkd_arena_init(&arena);
    const char *json = "{'a\\u0000': [.5, -Infinity, True,], '[': {}, 'b ': '\033\\u202e\xFF\\'é', "
                       "'seed': 18446744073709551615}";
    assert_int_equal(tkd_parse_json(tkd_span_of(requoted(json)), "", &arena, &value, NULL, NULL),
                     0);
    tkd_json_value(&out, NULL, &value);
    assert_string_equal(out.bytes, requoted("{'a\\u0000': [0.5, '-inf', true], '[': {}, 'b ': "
                                            "'\\u001b\\u202e" TKD_REPLACEMENT
                                            "\\'é', 'seed': 18446744073709551615}"));
    tkd_buffer_free(&out);
    tkd_arena_release(&arena);
}

/* The bytes are the example of the Unicode Standard, section 3.9, and then half of a character. */
TEST(each_maximal_subpart_becomes_one_replacement) {
    tkd_buffer out = {0};
    tkd_put_utf8(&out, tkd_span_of("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64\xE2\x82"));
    assert_string_equal(out.bytes, "a���b�c��d�");
    tkd_buffer_free(&out);
    assert_int_equal(tkd_read_character(tkd_span_of("\xE2\x82")).kind, TKD_UTF8_INCOMPLETE);
    assert_int_equal(tkd_read_character(tkd_span_of("\xED\xA0")).kind, TKD_UTF8_MALFORMED);
    assert_int_equal(tkd_read_character(tkd_span_of("😀")).code_point, 0x1F600);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_round_as_strtod_does),
        cmocka_unit_test(a_digit_far_out_breaks_a_tie),
        cmocka_unit_test(a_formatted_number_reads_back),
        cmocka_unit_test(the_hosts_rounding_mode_changes_nothing),
        cmocka_unit_test(json_is_read_as_programs_and_people_write_it),
        cmocka_unit_test(bad_json_says_where_and_why),
        cmocka_unit_test(json_that_is_cut_short_is_refused),
        cmocka_unit_test(nesting_stops_at_64),
        cmocka_unit_test(a_split_object_holds_its_members_text),
        cmocka_unit_test(whatever_is_read_is_written_as_strict_json),
        cmocka_unit_test(each_maximal_subpart_becomes_one_replacement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
