/* The readers of logits files. A fixed prefix keeps each target on its own format. */
#include "fuzz/targets.h"

#include "formats/logits.h"
#include "fuzz/invariants.h"
#include "support/check.h"

#include <stdlib.h>

/* Reads both ends of the table, for the sanitizer to judge. */
static void touch(const logits_table *table) {
    assert_true(table->rows > 0 && table->columns > 0);
    const volatile char *first = logits_row(table, 0), *end = logits_row(table, table->rows);
    (void)*first;
    (void)end[-1];
}

static void parse(const char *bytes, size_t length, const char *tensor) {
    logits_table table = {0};
    tokdraw_error error = {0};
    serve_as_any_file(&(fuzz_input){bytes, length});
    bool ok = logits_read("logits", tensor, &table, &error);
    serve_as_any_file(NULL);
    if (!ok) {
        expect_refusal(&error);
        return;
    }
    touch(&table);
    if (logits_convert(&table, length % 2 ? "f16" : "bf16", &error)) touch(&table);
    logits_free(&table);
}

void fuzz_npy(fuzz_input input) {
    char *file = input_after("\x93NUMPY", 6, input);
    parse(file, 6 + input.length, NULL);
    free(file);
}

/* The header's length is that of the first line, so that changing the header does not break it. The
 * input's first byte can still make it wrong. */
void fuzz_safetensors(fuzz_input input) {
    unsigned error = take_byte(&input);
    fuzz_input data = input;
    size_t length = take_until(&data, '\n').length + 1 + (error == ' ' ? 0 : error * error);
    unsigned char prefix[8] = {0};
    for (size_t i = 0; i < 4; i++) prefix[i] = (unsigned char)(length >> 8 * i);
    char *file = input_after(prefix, sizeof prefix, input);
    parse(file, sizeof prefix + input.length, NULL);
    parse(file, sizeof prefix + input.length, "x");
    free(file);
}

void fuzz_numbers(fuzz_input input) {
    parse(input.bytes, input.length, NULL);
    if (input.length && *input.bytes == '{') parse(input.bytes, input.length, "x");
}
