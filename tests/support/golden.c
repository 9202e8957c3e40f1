#include "support/golden.h"

#include "support/check.h"
#include "support/sampling.h"

#include <stdio.h>
#include <stdlib.h>

static float golden_logit(uint32_t token) {
    uint32_t mixed = (token + 1) * 2654435761u;
    double u = ((mixed >> 16) + 0.5) / 65536;
    return (float)(-1.25 * tkd_log(u) - 2);
}

/* A line is: size, settings, tokens, with a tab between them. */
static void check_line(char *line, trial_sample_fn *sample, tokdraw_context *context) {
    char *json, *tokens;
    size_t size = strtoul(line, &json, 10);
    tokens = strchr(json + 1, '\t');
    assert_non_null(tokens);
    *tokens++ = '\0';

    float *logits = allocate_or_abort(size, sizeof *logits);
    for (uint32_t i = 0; i < size; i++) logits[i] = golden_logit(i);
    tokdraw_sequence *sequence = sequence_with(json, size, NULL, 0);
    tokdraw_request request = {.sequence = sequence};
    tokdraw_result result;
    tokdraw_batch batch = batch_of(logits, TOKDRAW_F32, 1, size, &request, &result, 1);
    for (int step = 0; step < 12; step++) {
        long wanted = strtol(tokens, &tokens, 10);
        assert_int_equal(sample(context, &batch, NULL), TOKDRAW_OK);
        if (result.token != wanted) {
            fail_msg("%zu tokens,%s, step %d: %d, not %ld", size, json, step, result.token, wanted);
        }
        assert_int_equal(tokdraw_accept(sequence, result.token, &result, NULL), TOKDRAW_OK);
    }
    tokdraw_sequence_free(sequence);
    free(logits);
}

static void check_golden_file(const char *path, size_t least, trial_sample_fn *sample,
                              tokdraw_context *context) {
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    char line[1024];
    size_t count = 0;
    for (; fgets(line, sizeof line, file); count++) check_line(line, sample, context);
    assert_true(count >= least);
    assert_int_equal(fclose(file), 0);
}

void check_golden_generations(trial_sample_fn *sample, tokdraw_context *context) {
    check_golden_file(TOKDRAW_SOURCE_DIR "/tests/golden/generations.txt", 50, sample, context);
}

void check_golden_watermarks(tokdraw_context *context) {
    check_golden_file(TOKDRAW_SOURCE_DIR "/tests/golden/watermarks.txt", 10, tokdraw_sample,
                      context);
}
