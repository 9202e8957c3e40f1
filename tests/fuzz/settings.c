/* Settings, as preset files and as values. */
#include "fuzz/targets.h"

#include "formats/preset.h"
#include "fuzz/invariants.h"
#include "support/check.h"

#include <stdlib.h>
#include <string.h>

/* Digits choose the dialects, and anything else none. */
static tokdraw_params *take_params(fuzz_input *input) {
    tokdraw_params *params = tokdraw_params_new(tokdraw_dialect_at(take_byte(input) - '0'), NULL);
    assert_non_null(params);
    return params;
}

static void note(tokdraw_status status, const tokdraw_error *error) {
    if (status == TOKDRAW_OK) return;
    assert_int_equal(status, error->code);
    expect_refusal(error);
    expect_utf8(error->message, strlen(error->message));
}

static void load(tokdraw_params *params, const char *name, const char *text, size_t length) {
    tokdraw_error error = {0};
    char *exact = input_after("", 0, (fuzz_input){text, length});
    tokdraw_status status = tokdraw_params_load_preset(params, name, exact, length, &error);
    free(exact);
    note(status, &error);
    if (status == TOKDRAW_OK) expect_usable(params);
}

static void read_and_load(tokdraw_params *params, const char *name, fuzz_input file) {
    tokdraw_error error = {0};
    preset loaded;
    serve_as_any_file(&file);
    bool ok = preset_read(name, &loaded, &error);
    serve_as_any_file(NULL);
    if (ok) load(params, name, loaded.text, loaded.length);
    if (!ok) expect_refusal(&error);
    preset_free(&loaded);
}

/* A dialect, a file name, and the file. With no name it goes straight to the library. */
void fuzz_preset(fuzz_input input) {
    static const char *const names[4] = {NULL, "Modelfile", "generation_config.json", "a.yaml"};
    tokdraw_params *params = take_params(&input);
    const char *name = names[take_byte(&input) % 4];
    if (name) read_and_load(params, name, input);
    if (!name) load(params, NULL, input.bytes, input.length);
    tokdraw_params_free(params);
}

void fuzz_gguf(fuzz_input input) {
    char *file = input_after("GGUF", 4, input);
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    read_and_load(params, "a.gguf", (fuzz_input){file, 4 + input.length});
    tokdraw_params_free(params);
    free(file);
}

static tokdraw_status set(tokdraw_params *params, unsigned setter, const char *name, char *text,
                          fuzz_input value, tokdraw_error *error) {
    union {
        double number;
        int64_t integer;
        int32_t ids[4];
    } raw;
    fuzz_input rest = value;
    take_bytes(&rest, &raw, sizeof raw);
    switch (setter) {
    case 'j':
        return tokdraw_params_set_json(params, *name ? name : NULL, value.bytes, value.length,
                                       error);
    case 'n': return tokdraw_params_set_number(params, name, raw.number, error);
    case 'i': return tokdraw_params_set_integer(params, name, raw.integer, error);
    case 'd': return tokdraw_params_set_ids(params, name, raw.ids, value.length / 4 % 5, error);
    case 's':
        return tokdraw_params_set_strings(params, name, (const char *[]){text, "b"},
                                          value.length % 3, error);
    case 'b': return tokdraw_params_begin_source(params, name, error);
    default: return tokdraw_params_set_text(params, name, text, error);
    }
}

/* A dialect, then a line for each call: a letter for the setter, and NAME=VALUE. */
void fuzz_values(fuzz_input input) {
    tokdraw_params *params = take_params(&input);
    while (input.length) {
        fuzz_input line = take_until(&input, '\n');
        unsigned setter = take_byte(&line);
        char *name = input_as_string(take_until(&line, '=')), *text = input_as_string(line);
        char *exact = input_after("", 0, line);
        tokdraw_error error = {0};
        note(set(params, setter, name, text, (fuzz_input){exact, line.length}, &error), &error);
        free(exact);
        free(text);
        free(name);
    }
    expect_usable(params);
    tokdraw_params_free(params);
}
