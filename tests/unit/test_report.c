/* The report's params mean what the settings meant, whatever they were. */
#include "support/check.h"
#include "support/params.h"
#include "support/random.h"
#include "text/span.h"

#include <stdio.h>
#include <stdlib.h>

/* A value of the parameter's type. Many are out of range on purpose. */
static const char *random_json(rng *random, const tokdraw_param_info *row) {
    static const char *const samples[][6] = {
        {"number", "0", "1", "0.30000000000000004", "0.9", "1.75"},
        {"number", "-1", "1e-7", "0.05", "2", "'inf'"},
        {"integer", "0", "1", "2", "7", "-1"},
        {"integer", "3", "64", "1", "9223372036854775807", "18446744073709551615"},
        {"boolean", "true", "false", "true", "0", "1"},
        {"keyword", "'all'", "'output'", "'ban'", "'processed'", "'first'"},
        {"ids", "[1]", "[9, 2, 2]", "0", "[3, 4]", "[]"},
        {"id_lists", "[[9]]", "[[1, 2], [9]]", "[[3], []]", "[[4, 4]]", "[]"},
        {"bias", "{'1': 2}", "[[1, -1], [1, -0.1]]", "{'3': false}", "{'0': 1e300}", "{}"},
        {"sequence_bias", "[[[1, 2], -1]]", "[[[3], -Infinity]]", "'1,2=3'", "[[[0], 0]]", "[]"},
        {"strings", "'a'", "['\\n', '\\u0000\\'\\\\']", "[{'bytes': [226, 130]}]", "'é'", "'[]'"},
        {"breakers", "['']", "[1, '2']", "['\\n', ':', '\\'', '*']", "[{'bytes': [255]}]", "[3]"},
        {"object", "{}", "{'max_pattern_size': 3}", "{'max_pattern_size': 9, 'min_span': 4}",
         "false", "null"},
        {"key", "0", "18446744073709551615", "null", "null", "null"},
        {"keys", "[1, -2]", "'3,4'", "null", "null", "null"},
        {"pair", "[3, 1.5]", "[0, 0.5]", "[9, 1]", "[1, 2]", "null"},
        {"order", "[5, 6, 0, 2]", "'kpmt'", "['xtc', 'min_p', 'top_p', 'top_k', 'temperature']",
         "['dry', 'top_p', 'dynamic_temperature', 'adaptive_p']", "['typical_p', 'temperature']"},
    };
    for (int tries = 0;; tries++) {
        if (tries == 1000) fail_msg("there are no samples of the type %s", row->type);
        const char *const *sample = samples[random_below(random, COUNT_OF(samples))];
        if (!strcmp(sample[0], row->type)) return requoted(sample[1 + random_below(random, 5)]);
    }
}

static tokdraw_params *random_params(rng *random) {
    tokdraw_params *params = tokdraw_params_new(tokdraw_dialect_at(random_below(random, 12)), NULL);
    tokdraw_params_declare(params, TOKDRAW_CAN_GUARD_KEYS);
    for (size_t sources = 1 + random_below(random, 2); sources; sources--) {
        assert_int_equal(tokdraw_params_begin_source(params, "random", NULL), TOKDRAW_OK);
        for (size_t i = 0; tokdraw_param_at(i); i++) {
            bool marks = !strcmp(tokdraw_param_at(i)->group, "Watermarks"); /* most mixes clash */
            if (!random_chance(random, marks ? 0.02 : 0.1)) continue;
            const char *json = random_json(random, tokdraw_param_at(i));
            tokdraw_params_set_json(params, tokdraw_param_at(i)->name, json, strlen(json), NULL);
        }
    }
    return params;
}

static char *compiled(const tokdraw_params *params, tokdraw_error *error) {
    tkd_settings settings;
    if (compile_for_ten(params, true, &settings, error)) return NULL;
    char *dump = dump_settings(&settings);
    tkd_settings_release(&settings);
    return dump;
}

typedef enum route { AS_PARAMS, AS_PRESET, AS_WHOLE_REPORT } route;

static void expect_loads_back(const char *json, route how, const char *expected) {
    tokdraw_error error = {0};
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    tokdraw_status status =
        how == AS_PARAMS ? tokdraw_params_set_json(params, NULL, json, strlen(json), &error)
                         : tokdraw_params_load_preset(params, "a.json", json, strlen(json), &error);
    char *dump = status ? NULL : compiled(params, &error);
    if (!dump || strcmp(dump, expected) != 0) {
        fprintf(stderr, "%s\n%s\n%s\n", json, dump ? dump : error.message, expected);
        fail(); /* whose message would be cut short */
    }
    free(dump);
    tokdraw_params_free(params);
}

TEST(a_reports_params_compile_to_the_same_settings) {
    rng random = {4};
    size_t valid = 0;
    for (int trial = 0; trial < 10000; trial++) {
        tokdraw_params *params = random_params(&random);
        char *expected = compiled(params, NULL);
        /* Without a vocabulary, the report cannot know that a large top_k is off. */
        const char *report = expected ? tokdraw_params_report(params, NULL) : NULL;
        if (report) {
            route how = (route)(valid++ % 3);
            expect_loads_back(how == AS_WHOLE_REPORT ? report : reported(params, "params"), how,
                              expected);
        }
        free(expected);
        tokdraw_params_free(params);
    }
    assert_true(valid > 1000);
}

TEST(the_report_has_its_documented_shape) {
    tokdraw_params *params = params_of(NULL, "{}");
    assert_string_equal(tokdraw_params_report(params, NULL),
                        requoted("{'dialect': null, 'settings': [], 'order': [], 'warnings': [], "
                                 "'params': {'temperature': 1}}"));
    assert_int_equal(load_text(params, "C:\\é\n", "{'do_sample': false}", NULL), TOKDRAW_OK);
    assert_string_equal(
        tokdraw_params_report(params, NULL),
        requoted(
            "{'dialect': 'transformers', 'settings': ["
            "{'name': 'temperature', 'value': 0, 'source': 'C:\\\\é\\n', 'given_as': 'do_sample'}, "
            "{'name': 'do_sample', 'value': false, 'source': 'C:\\\\é\\n', 'given_as': 'do_sample'}"
            "], 'order': ['temperature'], 'warnings': [], 'params': {'temperature': 0}}"));

    tokdraw_error error;
    assert_int_equal(set_members(params, "{'top_p': 2}", NULL), TOKDRAW_OK);
    assert_null(tokdraw_params_report(params, &error));
    expect_parts(error.message, "top_p = 2");
    tokdraw_params_free(params);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reports_params_compile_to_the_same_settings),
        cmocka_unit_test(the_report_has_its_documented_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
