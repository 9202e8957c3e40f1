/* Preset files of each kind, also as editors save them and with damage. */
#include "support/allocations.h"
#include "support/check.h"
#include "support/params.h"
#include "support/random.h"
#include "text/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#if __has_include(<iconv.h>)
#include <iconv.h>
#endif

typedef struct fixture {
    const char *file_name, *text;
    const char *dialect, *plain, *stages, *warnings;
} fixture;

static const fixture fixtures[] = {
    {"models/x/generation_config.json", "{\n  'bos_token_id': 1,\n  'eos_token_id': [2, 7]\n}",
     "'transformers'", "'temperature': 0, 'eos_token_id': [2, 7]", "temperature", NULL},
    {"a.json", "{'_from_model_config': true, 'transformers_version': '5.0.0'}", "'transformers'",
     "'temperature': 0", "temperature", NULL},
    {"a.json",
     "{'do_sample': true, 'top_k': 8.0, 'top_p': '0.8', 'num_beams': 4, 'max_length': 300,\n"
     " 'sequence_bias': [[[1, 2], -Infinity]], 'suppress_tokens': null, 'tempurature': 2}",
     "'transformers'",
     "'top_k': 8, 'top_k_ties': 'all', 'top_p': 0.8, 'sequence_bias': [[[1, 2], '-inf']], "
     "'max_length': 300",
     "top_k top_p", "a.json: num_beams is not supported|did you mean temperature?"},
    {NULL, "{'model': 'm', 'messages': [{'role': 'user', 'content': 'hi'}], 'stop': '[END]'}",
     "null", "'stop': ['[END]']", "", NULL},
    {"batch.jsonl",
     "{'custom_id': '1', 'url': '/v1/completions', 'body': {'max_completion_tokens': 9, "
     "'extra_body': {'min_p': 0.2}}}\n",
     "null", "'min_p': 0.2, 'max_tokens': 9", "min_p", NULL},
    {"a.json", "[{'generationConfig': {'topK': 4, 'maxOutputTokens': 9}}]", "null",
     "'top_k': 4, 'max_tokens': 9", "top_k", NULL},
    {"a.json",
     "{'prompt': 'p', 'options': {'num_ctx': 512, 'temperature': 0.6, 'top_k': 5, 'mirostat': 2}}",
     "'ollama'", "'temperature': 0.6, 'top_k': 5", "top_k temperature", "mirostat = 2"},
    {"a.json", "{'inputs': 'p', 'parameters': {'do_sample': false, 'typical_p': 0.5}}", "'tgi'",
     "'typical_p': 0.5", "typical_p", NULL},
    {"a.json", "{'name': 'old', 'inference_params': {'temp': 0.4, 'antiprompt': ['', 'Q:']}}",
     "null", "'temperature': 0.4, 'stop': ['Q:']", "temperature", NULL},
    {"a.preset.json",
     "{'name': 'new', 'load': {'fields': []}, 'operation': {'fields': [\n"
     " {'key': 'llm.prediction.topKSampling', 'value': 6},\n"
     " {'key': 'llm.prediction.topPSampling', 'value': {'checked': false, 'value': 0.5}},\n"
     " {'key': 'llm.prediction.llama.presencePenalty', 'value': {'checked': true, 'value': 1}},\n"
     " {'key': 'llm.prediction.systemPrompt', 'value': 'Be brief.'},\n"
     " {'key': 'llm.prediction.novelty', 'value': 1}]}}",
     "null", "'top_k': 6, 'presence_penalty': 1", "top_k", "llm.prediction.novelty"},
    {"Modelfile",
     "# Mine\nfrom base\n\nTEMPLATE '''{{ .Prompt }}\nPARAMETER top_k 99\n'''\n"
     "MESSAGE user 'two\nPARAMETER top_p 0.1'\nSYSTEM Say 'hi\n"
     "Parameter  temperature\t'0.5' # calm\nPARAMETER num_ctx 512\nPARAMETER min_p 0.1 # usual\n"
     "PARAMETER stop '<é😀>'\nPARAMETER stop ### User: \nPARAMETER stop '\n '\nPARAMTER seed 1",
     "'ollama'", "'temperature': 0.5, 'min_p': 0.1, 'stop': ['<é😀>', '### User:', '\\n ']",
     "min_p temperature", "line 17"},
    {"x", "PARAMETER top_k 1\nPARAMETER top_k 2\nPARAMETER stop '\\n'", "'ollama'",
     "'top_k': 2, 'stop': ['\\\\n']", "top_k", "top_k is given twice|no escapes"},
    {"Story.json",
     "{'temp': 1.5, 'do_sample': true, 'rep_pen': 1.1, 'rep_pen_range': 0, 'tfs': 0.95,\n"
     " 'min_p': 0.1, 'temperature_last': true, 'dry_multiplier': 0.5, 'add_bos_token': true,\n"
     " 'dry_sequence_breakers': '[\\'\\\\n\\', \\';\\']', 'stopping_strings': '[\\'a\\']',\n"
     " 'logit_bias': [{'id': 'k', 'text': '[3]', 'value': -2}], 'banned_tokens': '[1]\\nsigh'}",
     "'sillytavern'",
     "'temperature': 1.5, 'min_p': 0.1, 'repetition_penalty': 1.1, 'frequency_scope': 'all', "
     "'dry_multiplier': 0.5, "
     "'dry_sequence_breakers': ['\\n', ';'], 'logit_bias': [[3, -2]], 'stop': ['a']",
     "min_p temperature", "tfs = 0.95|text needs a tokenizer"},
    {"a.json", "{'preset': {'temp': 2, 'logit_bias': [{'text': '3', 'value': 1}]}}",
     "'sillytavern'", "'temperature': 2", "temperature", "text needs a tokenizer"},
    {"Soft.YAML", "{'do_sample': 'True', 'eta_cutoff': '2', 'top_k': '~'}",
     "'text-generation-webui'", "'eta_cutoff': 0.0002", "eta_cutoff", NULL},
    {"overrides",
     "{'top_k': {'override': '5', 'force': 'true'}, 'logit_bias': {'override': null},\n"
     " 'adaptive_target': {'override': 1.0}, 'dry_base': {'override': 0.0}}",
     "'tabbyapi'", "'top_k': 5", "top_k", NULL},
    {"props", "{'default_generation_settings': {'params': {'seed': 4294967295, 'min_p': 0.5}}}",
     "'llama.cpp'", "'min_p': 0.5", "min_p", NULL},
    {"m.gguf",
     "{'general.name': 'm', 'general.sampling.temp': 0.5, 'general.sampling.top_k': 4,\n"
     " 'general.sampling.min_p': 0.1, 'general.sampling.sequence': 'temperature;top_k',\n"
     " 'general.sampling.future': 1}",
     "'llama.cpp'", "'temperature': 0.5, 'top_k': 4", "temperature top_k",
     "general.sampling.future|min_p is off"},
    {"a.json", "```json\n{'min_p': 0.5}\n```\n", "null", "'min_p': 0.5", "min_p", NULL},
    {"mine.yaml", "{'dialect': 'tokdraw', 'eta_cutoff': 0.5}", "null", "'eta_cutoff': 0.5",
     "eta_cutoff", NULL},
    {"a.json", "{'dialect': 'llama.cpp', 'params': {'ignore_eos': true}}", "'llama.cpp'",
     "'ban_eos': true", "", NULL},
};

static tokdraw_params *loaded(const char *file_name, const char *bytes, size_t length) {
    tokdraw_error error;
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    if (tokdraw_params_load_preset(params, file_name, bytes, length, &error)) {
        fail_msg("%s", error.message);
    }
    return params;
}

static void expect_fixture(const fixture *file, const char *bytes, size_t length) {
    tokdraw_params *params = loaded(file->file_name, bytes, length);
    assert_string_equal(reported(params, "dialect"), requoted(file->dialect));
    expect_meaning(params, file->plain, file->stages);
    expect_warnings(params, file->warnings);
    tokdraw_params_free(params);
}

typedef struct saving {
    const char *line_end;
    enum { AS_UTF_8, AS_LITTLE_ENDIAN, AS_BIG_ENDIAN } encoding;
    bool marked;
} saving;

static size_t put_text(char *out, tkd_span text, saving how) {
    if (how.encoding == AS_UTF_8) {
        memcpy(out, text.bytes, text.length);
        return text.length;
    }
    size_t length = 0;
    for (tkd_character next; text.length; text = tkd_span_after(text, next.length)) {
        next = tkd_read_character(text);
        uint32_t point = next.code_point;
        uint32_t units[] = {0xD7C0 + (point >> 10),
                            point > 0xFFFF ? 0xDC00 + (point & 0x3FF) : point};
        for (size_t i = point <= 0xFFFF; i < 2; i++, length += 2) {
            out[length + (how.encoding == AS_BIG_ENDIAN)] = (char)(units[i] & 0xFF);
            out[length + (how.encoding != AS_BIG_ENDIAN)] = (char)(units[i] >> 8);
        }
    }
    return length;
}

static size_t save(const char *text, saving how, char *out) {
    size_t length = put_text(out, tkd_span_of(how.marked ? "\xEF\xBB\xBF" : ""), how);
    while (*text) {
        tkd_span line = {text, strcspn(text, "\n")};
        length += put_text(out + length, line, how);
        text += line.length;
        if (!*text) break;
        length += put_text(out + length, tkd_span_of(how.line_end), how);
        text++;
    }
    return length;
}

static void expect_each_fixture(saving how) {
    for (size_t i = 0; i < COUNT_OF(fixtures); i++) {
        char bytes[2048];
        expect_fixture(&fixtures[i], bytes, save(requoted(fixtures[i].text), how, bytes));
    }
}

TEST(each_kind_of_file_reads_alike_however_it_is_saved) {
    expect_each_fixture((saving){"\n", AS_UTF_8, false});
    expect_each_fixture((saving){"\r\n", AS_UTF_8, true});
    expect_each_fixture((saving){"\r", AS_UTF_8, false});
}

TEST(utf_16_with_its_mark_reads_alike) {
#if !defined(_WIN32) && !defined(__APPLE__) && __has_include(<iconv.h>)
    iconv_t converter = iconv_open("UTF-8", "UTF-16LE");
    if (converter == (iconv_t)-1) skip(); /* a libc without its converters */
    iconv_close(converter);
    expect_each_fixture((saving){"\r\n", AS_LITTLE_ENDIAN, true});
    expect_each_fixture((saving){"\n", AS_BIG_ENDIAN, true});
#else
    skip();
#endif
}

TEST(letter_case_changes_only_the_users_strings) {
    for (size_t i = 0; i < COUNT_OF(fixtures); i++) {
        char upper[1024];
        fixture file = fixtures[i];
        if (strstr(file.plain, "'stop'")) continue;
        size_t length = (size_t)snprintf(upper, sizeof upper, "%s", requoted(file.text));
        for (char *c = upper; *c; c++) *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
        tokdraw_params *params = loaded(file.file_name, upper, length);
        expect_meaning(params, file.plain, file.stages);
        tokdraw_params_free(params);
    }
}

TEST(another_encoding_is_refused_with_its_line) {
    static const char stray[] = "{\r\n\"stop\": [\"日本\"],\r\"name\": \"caf\xE9\"}";
    char unmarked[64];
    size_t length = save("{\"seed\": 1}", (saving){"\n", AS_LITTLE_ENDIAN, false}, unmarked);
    tokdraw_error error;
    tokdraw_params *params = params_of(NULL, "{}");
    assert_int_equal(tokdraw_params_load_preset(params, "x", stray, strlen(stray), &error),
                     TOKDRAW_BAD_PARAMETER);
    expect_parts(error.message, "x: line 3|save the file as UTF-8");
    assert_int_equal(tokdraw_params_load_preset(params, "x", unmarked, length, &error),
                     TOKDRAW_BAD_PARAMETER);
    expect_parts(error.message, "x: line 1|save the file as UTF-8");
    tokdraw_params_free(params);
}

TEST(a_file_that_cannot_be_read_gets_its_cause) {
    static const char *const cases[][2] = {
        {" \n", "is empty"},
        {"{}", "holds no sampling settings"},
        {"FROM base\nPARAMETER num_ctx 5", "holds no sampling settings"},
        {"{'name': 'x', 'dependencies': {}}", "no sampling settings|'dependencies'"},
        {"{'body': {'seed': 1}}\n{'body': {'seed': 2}}", "several requests"},
        {"[{'seed': 1}, {'seed': 2}]", "several requests"},
        {"[1, 2]", "the list [1, 2]"},
        {"{'temperature': 1, 'order': [0, 5, 9]}", "order|NovelAI"},
        {"{'temperature': 1, 'order': [{'id': 'top_k', 'enabled': true}]}", "order|NovelAI"},
        {"{'temperature': 1,\n'top_k' 3}", "line 2, column 9"},
        {"{'temperature': 1} x", "nothing more"},
        {"{'temp': 'warm'}", "temp (temperature) takes a number|'warm'"},
        {"{'temp': 1, 'options': {'temperature': 2}}", "disagrees"},
        {"{'dialect': 'x', 'seed': 1}", "unknown dialect 'x'"},
        {"{'dialect': 5, 'seed': 1}", "dialect takes a name"},
        {"{'operation': {'fields': [1]}}", "item 1 of fields"},
        {"temperature: 0.7\n", "YAML must be converted"},
        {"GGUF\3", "GGUF model"},
        {"FROM x\nPARAMETER top_k\n", "line 2|'top_k'|needs a value"},
        {"FROM x\nSYSTEM '''a\nPARAMETER top_k 1", "line 2 is never closed"},
        {"PARAMETER stop '", "line 1 is never closed"},
    };
    tokdraw_error error;
    tokdraw_params *params = params_of(NULL, "{}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (load_text(params, "my.file", cases[i][0], &error) != TOKDRAW_BAD_PARAMETER) {
            fail_msg("%s was not refused", cases[i][0]);
        }
        expect_parts(error.message, "my.file");
        expect_parts(error.message, cases[i][1]);
    }
    assert_int_equal(tokdraw_params_load_preset(params, "x", "PK\3\4\0\0", 6, &error),
                     TOKDRAW_BAD_PARAMETER);
    expect_parts(error.message, "not UTF-8");
    tokdraw_params_free(params);
}

TEST(a_long_path_is_whole_in_the_report_and_short_in_messages) {
    char path[700];
    snprintf(path, sizeof path, "/%0600d/mine.json", 0);
    tokdraw_params *params = params_of(NULL, "{}");
    assert_int_equal(load_text(params, path, "{'seed': 1, 'tfs': 0.5}", NULL), TOKDRAW_OK);
    assert_non_null(strstr(reported(params, "settings"), path));
    expect_warnings(params, "'.../mine.json: tfs = 0.5");
    tokdraw_params_free(params);
}

TEST(a_named_dialect_wins_and_later_settings_override_a_preset) {
    tokdraw_params *params = params_of("vllm", "{'top_k': 2, 'seed': 1}");
    assert_int_equal(load_text(params, "a.yaml", "{'temp': 3, 'top_k': 4, 'eta_cutoff': 1}", NULL),
                     0);
    assert_int_equal(set_members(params, "{'temperature': 2}", NULL), 0);
    expect_meaning(params, "'temperature': 2, 'top_k': 4, 'eta_cutoff': 1, 'seed': 1", NULL);
    expect_parts(reported(params, "settings"),
                 "'value': 2, 'source': 'params'|4, 'source': 'a.yaml'");
    expect_warnings(params, NULL);
    tokdraw_params_free(params);
}

TEST(a_second_presets_values_keep_their_own_meaning) {
    tokdraw_params *params = params_of(NULL, "{}");
    assert_int_equal(load_text(params, "m", "{'general.sampling.penalty_repeat': 2}", NULL), 0);
    expect_parts(reported(params, "settings"), "'value': 64, 'source': 'the llama.cpp dialect'");
    assert_int_equal(load_text(params, "s", "{'rep_pen_range': 0, 'eta_cutoff': 2}", NULL), 0);
    expect_meaning(params,
                   "'eta_cutoff': 0.0002, 'repetition_penalty': 2, 'frequency_scope': 'all'", NULL);
    expect_warnings(params,
                    "read in the sillytavern dialect, but the defaults stay those of llama");
    tokdraw_params_free(params);
}

TEST(size_and_the_number_of_warnings_are_bounded) {
    enum { LIMIT = 1 << 24 };
    static char text[LIMIT + 1];
    size_t length = (size_t)snprintf(text, LIMIT, "{\"seed\": 1");
    for (int i = 0; i < 1500; i++) length += (size_t)snprintf(text + length, 16, ",\"k%d\":0", i);
    memset(text + length, ' ', sizeof text - length);
    text[length] = '}';

    tokdraw_error error;
    tokdraw_params *params = loaded("big", text, LIMIT);
    expect_parts(reported(params, "warnings"), "k999\\'|big: 500 more warnings");
    assert_int_equal(tokdraw_params_load_preset(params, "big", text, LIMIT + 1, &error),
                     TOKDRAW_LIMIT);
    expect_parts(error.message, "big|16 MiB");
    tokdraw_params_free(params);
}

static void expect_printable(const char *text) {
    assert_true(tkd_is_utf8(tkd_span_of(text)));
    for (; *text; text++) assert_true((unsigned char)*text >= ' ');
}

TEST(a_damaged_file_is_read_or_refused_with_a_printable_message) {
    static const char likely[] = "{}[]\",:\\\n#-.0 9e\xC3\xFF";
    rng random = {3};
    size_t refused = 0, trials = 6000;
    for (size_t trial = 0; trial < trials; trial++) {
        const fixture *file = &fixtures[trial % COUNT_OF(fixtures)];
        char *text = strdup(requoted(file->text));
        size_t length = strlen(text);
        for (size_t edits = 1 + random_below(&random, 2); edits; edits--) {
            text[random_below(&random, length)] = likely[random_below(&random, sizeof likely)];
        }
        if (random_chance(&random, 0.1)) length = random_below(&random, length);

        tokdraw_error error;
        tokdraw_params *params = tokdraw_params_new(NULL, NULL);
        tokdraw_status status =
            tokdraw_params_load_preset(params, "\033\xFF", text, length, &error);
        free(text);
        const char *report = status ? NULL : tokdraw_params_report(params, &error);
        expect_printable(report ? report : error.message);
        if (!report) assert_int_equal(error.code, TOKDRAW_BAD_PARAMETER);
        refused += !report;
        tokdraw_params_free(params);
    }
    assert_in_range(refused, trials / 10, trials - trials / 10);
}

/* Every step from an empty builder to compiled settings. Returns the report's length. A named file
 * follows a list that outgrows the builder's first block. */
static size_t use_preset(const char *file_name, const char *text, tokdraw_error *error) {
    static const char *const texts[] = {"\n", "a", "b", "c", "d", "e", "f", "g"};
    static const int32_t ids[400];
    tokdraw_vocab_spec spec = {sizeof spec, 8, ids, 1, ids, 2, .texts = texts};
    tkd_settings settings;
    size_t length = 0;
    tokdraw_vocab *vocab = tokdraw_vocab_new(&spec, error);
    tokdraw_params *params = vocab ? tokdraw_params_new(NULL, error) : NULL;
    if (params &&
        !tokdraw_params_set_ids(params, "stop_token_ids", ids, file_name ? 400 : 1, error) &&
        !load_text(params, file_name, text, error) &&
        !tkd_settings_compile(&settings, params, vocab, error)) {
        const char *report = tokdraw_params_report(params, error);
        if (report) length = strlen(report) + settings.warnings.count;
        tkd_settings_release(&settings);
    }
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
    return length;
}

static void fail_each_allocation(const char *file_name, const char *text) {
    tokdraw_error error;
    size_t whole = use_preset(file_name, text, &error);
    if (!whole) fail_msg("%s", error.message);
    for (size_t successes = 0;; successes++) {
        error.code = TOKDRAW_OK;
        fail_allocation_after(successes);
        size_t length = use_preset(file_name, text, &error);
        bool failed = allocation_failed();
        assert_int_equal(length, failed ? 0 : whole);
        assert_int_equal(error.code, failed ? TOKDRAW_NO_MEMORY : TOKDRAW_OK);
        if (!failed) return;
    }
}

/* Memory comes in blocks, so a padding of growing size moves the failure to each of its users. */
TEST(running_out_of_memory_is_a_clean_error) {
    for (size_t i = 0; i < COUNT_OF(fixtures); i++) {
        fail_each_allocation(fixtures[i].file_name, fixtures[i].text);
    }
    for (int padding = 1; padding < 1000; padding += 8) {
        char text[2048];
        snprintf(text, sizeof text,
                 "{'stop': ['%0*d', {'bytes': [255]}], 'x': 1, 'logit_bias': '1=2', 'seed': 1, "
                 "'bad_words_ids': '1,2;0', 'bad_words_skip_eos': true, 'samplers': 'x', "
                 "'dry_multiplier': 1, 'dry_sequence_breakers': '\\'a\\', 1', 'do_sample': false, "
                 "'sequence_bias': [[[1, 2], 3]], 'xtc_probability': 1, 'min_p': 0.1, 'tfs': 0}",
                 padding, 0);
        fail_each_allocation(NULL, text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_file_reads_alike_however_it_is_saved),
        cmocka_unit_test(letter_case_changes_only_the_users_strings),
        cmocka_unit_test(utf_16_with_its_mark_reads_alike),
        cmocka_unit_test(another_encoding_is_refused_with_its_line),
        cmocka_unit_test(a_file_that_cannot_be_read_gets_its_cause),
        cmocka_unit_test(a_long_path_is_whole_in_the_report_and_short_in_messages),
        cmocka_unit_test(a_named_dialect_wins_and_later_settings_override_a_preset),
        cmocka_unit_test(a_second_presets_values_keep_their_own_meaning),
        cmocka_unit_test(size_and_the_number_of_warnings_are_bounded),
        cmocka_unit_test(a_damaged_file_is_read_or_refused_with_a_printable_message),
        cmocka_unit_test(running_out_of_memory_is_a_clean_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
