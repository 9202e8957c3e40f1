/* Rows and rules that random trials seldom reach, against the CPU. */
#include "mirror.h"
#include "support/check.h"
#include "support/random_generation.h"
#include "support/sampling.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static tokdraw_context *cpu;
static tokdraw_cuda *cuda;

/* Returns the device's result. */
static tokdraw_result compare(tokdraw_request request, const float *logits, size_t size,
                              const char *settings) {
    tokdraw_result result;
    tokdraw_batch batch = batch_of(logits, TOKDRAW_F32, 1, size, &request, &result, 1);
    mirror_sample(cuda, &batch, NULL); /* where a cut may be deferred */
    request.statistics = true;
    tokdraw_result expected = sample_row(cpu, request, logits, size);
    if (result.token != expected.token)
        fail_msg("%s: token %d, not %d", settings, result.token, expected.token);
    mirror_sample(cuda, &batch, NULL);
    if (result.status != expected.status || result.token != expected.token ||
        result.survivors != expected.survivors ||
        (!result.status && result.entropy != expected.entropy)) {
        fail_msg("%s: token %d of %u, not %d of %u", settings, result.token, result.survivors,
                 expected.token, expected.survivors);
    }
    return result;
}

static tokdraw_result compare_on(const char *settings, const float *logits, size_t size) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(size), settings, TOKENS(0, 1));
    tokdraw_sequence_set_seed(sequence, size, 0);
    tokdraw_result result =
        compare((tokdraw_request){.sequence = sequence}, logits, size, settings);
    tokdraw_sequence_free(sequence);
    assert_int_equal(result.status, TOKDRAW_OK);
    return result;
}

static void compare_all_cuts(const float *logits, size_t size) {
    static const char *const settings[] = {
        "{}",
        "{'top_k': 7}",
        "{'top_k': 2500}",
        "{'top_p': 0.5}",
        "{'top_p': 0.5, 'temperature': 1e30}",
        "{'typical_p': 0.5}",
        "{'typical_p': 0.5, 'temperature': 3e38}",
        "{'typical_p': 0.001, 'min_keep': 3000}",
        "{'top_n_sigma': 1}",
        "{'top_h': 0.5}",
        "{'xtc_probability': 1, 'xtc_threshold': 0.00001}",
        "{'mirostat': 1}",
        "{'adaptive_target': 0.1}",
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        compare_on(settings[i], logits, size);
    }
}

enum { SIZE = 9000 };
static float row[SIZE];

TEST(all_tokens_tie) {
    for (size_t i = 0; i < SIZE; i++) row[i] = i % 2 ? 0.0f : -0.0f;
    compare_all_cuts(row, SIZE);
    assert_int_equal(compare_on("{'top_p': 0.9}", row, SIZE).survivors, SIZE / 10 * 9);
}

/* Each histogram peels off only a few of these. */
TEST(logits_span_every_magnitude) {
    for (size_t i = 0; i < SIZE; i++) row[i] = ldexpf(i % 2 ? 1 : -1, (int)(i * 7 % 277) - 149);
    compare_all_cuts(row, SIZE);
    for (size_t i = 0; i < SIZE; i++) row[i] = -ldexpf(1 + (float)i / SIZE, -(int)(i % 140));
    compare_all_cuts(row, SIZE);
}

TEST(logits_differ_by_single_bits) {
    row[0] = 3;
    for (size_t i = 1; i < SIZE; i++) row[i] = nextafterf(row[i - 1], FLT_MAX);
    compare_all_cuts(row, SIZE);
}

TEST(a_count_passes_a_crowd_of_ties_and_the_row) {
    for (size_t i = 0; i < SIZE; i++) row[i] = i % 4 ? -INFINITY : i ? -1e9f : 0;
    compare_all_cuts(row, SIZE);
    assert_int_equal(compare_on("{'top_k': 2251}", row, SIZE).survivors, SIZE / 4);
}

/* The sum of its weights is 2^62. */
TEST(the_largest_vocabulary) {
    size_t size = (size_t)1 << 22;
    float *logits = allocate_or_abort(size, sizeof *logits);
    assert_int_equal(compare_on("{}", logits, size).survivors, size);
    logits[size - 1] = 50;
    assert_int_equal(compare_on("{'min_p': 0.5}", logits, size).token, size - 1);
    free(logits);
}

TEST(forcing_and_min_tokens_give_way) {
    for (size_t i = 0; i < SIZE; i++) row[i] = -INFINITY;
    row[SIZE - 1] = -3; /* the end token */
    assert_int_equal(compare_on("{'min_tokens': 5}", row, SIZE).token, SIZE - 1);
    assert_int_equal(compare_on("{'forced_bos_token_id': 9}", row, SIZE).token, SIZE - 1);
    row[9] = row[70] = -40;
    row[8] = INFINITY;
    const char *forcing = "{'forced_eos_token_id': [9, 70, 71], 'max_tokens': 1, 'logit_bias': "
                          "{'9': -50, '8999': 5}}";
    assert_int_equal(compare_on(forcing, row, SIZE).survivors, 2);
}

/* ---- Where single precision cannot tell --------------------------------------------------------
 */

static float real[REAL_ROW_MOST];
static size_t real_size;

static int32_t token_at(bool on_device, const char *format, double value, uint64_t seed) {
    char settings[200];
    snprintf(settings, sizeof settings, format, value);
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(real_size), settings, NO_TOKENS);
    tokdraw_sequence_set_seed(sequence, seed, 0);
    tokdraw_request request = {.sequence = sequence};
    tokdraw_result result;
    tokdraw_batch batch = batch_of(real, TOKDRAW_F32, 1, real_size, &request, &result, 1);
    assert_false(on_device ? mirror_sample(cuda, &batch, NULL) : tokdraw_sample(cpu, &batch, NULL));
    tokdraw_sequence_free(sequence);
    return result.token;
}

/* Bisects for a value at which the CPU's token changes, and compares on both sides of it. */
static bool compare_at_the_turn(const char *format, double low, double high, uint64_t seed) {
    int32_t at_high = token_at(false, format, high, seed);
    if (token_at(false, format, low, seed) == at_high) return false;
    while (high - low > 1e-13 * high) {
        double middle = (low + high) / 2;
        *(token_at(false, format, middle, seed) == at_high ? &high : &low) = middle;
    }
    const double values[] = {low, high, low * (1 - 6e-5), high * (1 + 6e-5)};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        if (token_at(true, format, values[i], seed) == token_at(false, format, values[i], seed))
            continue;
        fail_msg("%s at %.17g, seed %d", format, values[i], (int)seed);
    }
    return true;
}

TEST(a_winner_on_the_very_edge_of_a_cut_or_a_tie) {
    static const struct {
        const char *format;
        double low, high;
    } turns[] = {
        {"{'top_p': %.17g, 'temperature': 1.1}", 0.06, 0.999},
        {"{'top_p': %.17g, 'min_p': 1e-4, 'temperature': 2, 'order': ['top_p', 'min_p', "
         "'temperature']}",
         0.06, 0.999},
        {"{'typical_p': %.17g}", 0.06, 0.999},
        {"{'typical_p': %.17g, 'temperature': 0.3, 'order': ['typical_p', 'temperature']}", 0.06,
         0.999},
        {"{'epsilon_cutoff': %.17g}", 1e-7, 0.2},
        {"{'eta_cutoff': %.17g}", 1e-7, 0.9},
        {"{'xtc_probability': 1, 'xtc_threshold': %.17g}", 1e-3, 0.4},
        {"{'temperature': %.17g}", 0.3, 3}, /* two runners finish together */
    };
    for (size_t i = 0; i < sizeof turns / sizeof *turns; i++) {
        for (uint64_t seed = 0, found = 0; found < 6; seed++) {
            real_size = real_row(seed % REAL_ROW_COUNT, real);
            found += compare_at_the_turn(turns[i].format, turns[i].low, turns[i].high, seed);
        }
    }
}

/* These have the rules that need token texts, such as choices and DRY's breakers. */
TEST(random_generations_match_step_by_step) {
    rng random = {8};
    size_t steps = 0;
    while (steps < 600) {
        char settings[4096];
        tokdraw_sequence *sequence = begin_random_generation(&random, settings, sizeof settings);
        for (int i = 0; i < 8 && !info_of(sequence).finish_reason; i++, steps++) {
            if (info_of(sequence).must_backtrack) break;
            for (size_t j = 0; j < RANDOM_VOCAB_SIZE; j++) row[j] = (float)random_normal(&random);
            uint32_t mask = (uint32_t)random_bits(&random) | (i % 3 ? UINT32_MAX : 0);
            tokdraw_request request = {.sequence = sequence, .mask = &mask, .mask_words = 1};
            compare(request, row, RANDOM_VOCAB_SIZE, settings);
            accept_tokens(sequence, TOKENS(random_next_token(&random, sequence)));
        }
        tokdraw_sequence_free(sequence);
    }
}

int main(void) {
    cpu = tokdraw_context_new(NULL, NULL);
    cuda = tokdraw_cuda_new(-1, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_tokens_tie),
        cmocka_unit_test(logits_span_every_magnitude),
        cmocka_unit_test(logits_differ_by_single_bits),
        cmocka_unit_test(a_count_passes_a_crowd_of_ties_and_the_row),
        cmocka_unit_test(the_largest_vocabulary),
        cmocka_unit_test(forcing_and_min_tokens_give_way),
        cmocka_unit_test(a_winner_on_the_very_edge_of_a_cut_or_a_tie),
        cmocka_unit_test(random_generations_match_step_by_step),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tokdraw_cuda_free(cuda);
    tokdraw_context_free(cpu);
    return failed;
}
