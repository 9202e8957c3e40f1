/* Edges that random trials almost never land on, and where only a margin or a tie rule keeps the
 * fast path equal to the reference. */
#include "rules/maths.h"
#include "support/check.h"
#include "support/rows.h"
#include "support/sampling.h"
#include "support/trial.h"

#include <stdio.h>
#include <stdlib.h>

static tokdraw_context *contexts[MOST_TIERS];
static size_t tier_count;

static int open_contexts(void **state) {
    (void)state;
    const char *tiers[MOST_TIERS];
    tier_count = available_tiers(tiers);
    for (size_t i = 0; i < tier_count; i++) contexts[i] = context_on(tiers[i], 1, true);
    return 0;
}

static int close_contexts(void **state) {
    (void)state;
    for (size_t i = 0; i < tier_count; i++) tokdraw_context_free(contexts[i]);
    return 0;
}

/* A row, and settings whose last value is left open. */
typedef struct dial {
    const char *settings;
    uint64_t seed;
    const float *logits;
    size_t size;
} dial;

static void write_settings(dial d, double value, char json[TRIAL_JSON_ROOM]) {
    (void)snprintf(json, TRIAL_JSON_ROOM, "{\"seed\":%llu,%s:%.17g}", (unsigned long long)d.seed,
                   d.settings, value);
}

static int32_t token_at(dial d, double value) {
    char json[TRIAL_JSON_ROOM];
    write_settings(d, value, json);
    tokdraw_sequence *sequence = sequence_with(json, d.size, NULL, 0);
    tokdraw_request request = {.sequence = sequence};
    int32_t token = sample_row(contexts[tier_count - 1], request, d.logits, d.size).token;
    tokdraw_sequence_free(sequence);
    return token;
}

static void expect_reference_at(dial d, double value) {
    trial made = {.number = d.seed, .size = d.size, .row = d.logits};
    write_settings(d, value, made.json);
    size_t bytes = d.size * sizeof(float);
    float *logits = memcpy(allocate_or_abort(bytes, 1), d.logits, bytes);
    trial_complete(&made, logits);
    for (size_t i = 0; i < tier_count; i++) trial_check(&made, tokdraw_sample, contexts[i], false);
    trial_end(&made);
    free(logits);
}

/* Finds neighbouring doubles at which the token changes, if its two ends differ. The reference must
 * change there too. */
static bool check_turning_point(dial d, double from, double to) {
    int32_t last = token_at(d, to);
    if (token_at(d, from) == last) return false;
    uint64_t low = tkd_double_bits(from), high = tkd_double_bits(to);
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(token_at(d, tkd_bits_double(middle)) == last ? &high : &low) = middle;
    }
    expect_reference_at(d, tkd_bits_double(low));
    expect_reference_at(d, tkd_bits_double(high));
    return true;
}

typedef void row_maker(rng *random, float *logits, size_t size);

/* A few likely tokens and a long tail, which rough estimates serve. */
static void tailed_row(rng *random, float *logits, size_t size) {
    double exponent = random_between(random, 0.8, 2);
    for (size_t i = 0; i < size; i++)
        logits[i] = (float)(-exponent * log(random_between(random, 1, (double)size)));
    logits[random_below(random, size)] = 2;
    if (random_chance(random, 0.3)) logits[random_below(random, size)] = -INFINITY;
}

static void turn(const char *settings, double from, double to, row_maker *make_row) {
    static float logits[4000];
    size_t turns = 0;
    for (uint64_t seed = 0; turns < 30; seed++) {
        assert_true(seed < 1000);
        rng random = {seed};
        size_t size = 8 + random_below(&random, make_row == tailed_row ? 3992 : 592);
        make_row(&random, logits, size);
        turns += check_turning_point((dial){settings, seed, logits, size}, from, to);
    }
}

static void smooth_row(rng *random, float *logits, size_t size) {
    for (size_t i = 0; i < size; i++) logits[i] = (float)random_between(random, -2, 6);
}

/* But for its first token, every weight is a few units, and rounding it matters. */
static void faint_row(rng *random, float *logits, size_t size) {
    for (size_t i = 0; i < size; i++) logits[i] = i ? (float)random_between(random, -28, -26) : 0;
}

/* A few floats that are each other's neighbours. */
static void crowded_row(rng *random, float *logits, size_t size) {
    for (size_t i = 0; i < size; i++) logits[i] = 0x1p22f + 0.5f * (float)random_below(random, 12);
}

#define THEN_TEMPERATURE "\"order\":[\"top_p\",\"typical_p\",\"temperature\"],"

TEST(a_winner_on_the_edge_of_a_deferred_cut) {
    row_maker *const makers[] = {random_row, smooth_row, crowded_row};
    for (size_t i = 0; i < 3; i++) {
        turn("\"top_p\"", 0.05, 0.999, makers[i]);
        turn("\"typical_p\"", 0.05, 0.999, makers[i]);
    }
}

TEST(a_winner_whose_weight_is_mostly_rounding) {
    turn(THEN_TEMPERATURE "\"temperature\":100,\"top_p\"", 0.5, 1 - 0x1p-50, faint_row);
    turn(THEN_TEMPERATURE "\"temperature\":100,\"typical_p\"", 0.5, 1 - 0x1p-50, faint_row);
}

TEST(a_token_on_a_cutoff_that_estimates_bracket) {
    row_maker *const makers[] = {random_row, smooth_row};
    for (size_t i = 0; i < 2; i++) {
        turn("\"epsilon_cutoff\"", 1e-6, 0.5, makers[i]);
        turn("\"eta_cutoff\"", 1e-6, 0.99, makers[i]);
        turn("\"top_a\"", 1e-6, 1, makers[i]);
        turn("\"mirostat\":2,\"mirostat_tau\"", 0.5, 10, makers[i]);
        turn("\"xtc_probability\":1,\"xtc_threshold\"", 1e-3, 0.5, makers[i]);
    }
    turn("\"temperature\":5,\"eta_cutoff\"", 1e-6, 0.99, faint_row);
}

/* Eta's cutoff is log(exp(-H) S), which on a level row is 0 but for rounding. That may put the
 * cutoff of the exact totals outside those of their bounds. */
TEST(a_cutoff_that_is_all_rounding) {
    static float logits[600];
    for (size_t size = 1; size <= 600; size++) {
        logits[size - 1] = size == 1 ? 0 : -1e-30f;
        expect_reference_at((dial){"\"eta_cutoff\"", size, logits, size}, 1);
    }
}

TEST(two_tokens_that_finish_together) {
    turn("\"temperature\"", 0.1, 10, smooth_row);
    turn(THEN_TEMPERATURE "\"typical_p\":0.5,\"temperature\"", 0.01, 10, smooth_row);
    turn(THEN_TEMPERATURE "\"typical_p\":0.5,\"temperature\"", 1e-12, 10, crowded_row);
}

TEST(neighbouring_floats_and_tiny_temperatures_after_a_deferred_cut) {
    static const char *const cuts[] = {THEN_TEMPERATURE "\"top_p\":0.5,\"temperature\"",
                                       THEN_TEMPERATURE "\"typical_p\":0.3,\"temperature\""};
    float logits[200];
    for (uint64_t seed = 0; seed < 400; seed++) {
        crowded_row(&(rng){seed}, logits, 200);
        double temperature = seed % 4 < 2 ? 1 : pow(0.85, (double)seed);
        expect_reference_at((dial){cuts[seed % 2], seed, logits, 200}, temperature);
    }
}

/* With one token a group the bounds are loose, so the race opens them over several levels. */
TEST(no_group_falls_between_two_levels_of_the_race) {
    enum { SIZE = 32 * TKD_GROUP };
    static float logits[SIZE];
    for (size_t i = 0; i < SIZE; i++) logits[i] = i % TKD_GROUP ? -INFINITY : 0;
    reference_band band = reference_band_of(logits, SIZE);
    tokdraw_sequence *sequence = sequence_with("{}", SIZE, NULL, 0);
    tokdraw_request request = {.sequence = sequence};
    for (uint64_t seed = 0; seed < 10000; seed++) {
        tokdraw_sequence_set_seed(sequence, seed, 0);
        size_t place = reference_race(&band, (tkd_noise){seed, 0, 0}, TKD_PURPOSE_DRAW);
        assert_int_equal(sample_row(contexts[seed % tier_count], request, logits, SIZE).token,
                         band.tokens[place].id);
    }
    tokdraw_sequence_free(sequence);
    reference_band_free(&band);
}

/* A sample of a long row brackets the answer, and now and then an end of it is the answer. */
TEST(top_k_keeps_k_for_every_k) {
    enum { SIZE = 4200 };
    static float logits[SIZE];
    for (uint64_t seed = 0; seed < 4; seed++) {
        smooth_row(&(rng){seed}, logits, SIZE);
        for (unsigned k = 1; k < SIZE; k++) {
            char json[64];
            (void)snprintf(json, sizeof json, "{\"seed\":1,\"top_k\":%u}", k);
            tokdraw_sequence *sequence = sequence_with(json, SIZE, NULL, 0);
            tokdraw_request request = {.sequence = sequence, .statistics = true};
            assert_int_equal(sample_row(contexts[tier_count - 1], request, logits, SIZE).survivors,
                             k);
            tokdraw_sequence_free(sequence);
        }
    }
}

/* The last step's distribution. */
static float probs[4096];

static tokdraw_result step(tokdraw_sequence *sequence, tokdraw_request request, const float *logits,
                           size_t size) {
    request.sequence = sequence;
    request.probs = probs;
    request.statistics = true;
    tokdraw_result result = sample_row(contexts[tier_count - 1], request, logits, size);
    tokdraw_sequence_free(sequence);
    return result;
}

static tokdraw_result step_at(dial d, double value) {
    char json[TRIAL_JSON_ROOM];
    write_settings(d, value, json);
    return step(sequence_with(json, d.size, NULL, 0), (tokdraw_request){0}, d.logits, d.size);
}

TEST(more_edits_than_may_wait) {
    enum { SIZE = 4096 };
    static float logits[SIZE], penalised[SIZE], expected[SIZE];
    static int32_t prompt[SIZE];
    assert_false(close_contexts(NULL) || open_contexts(NULL)); /* with no room from larger rows */
    for (int32_t i = 0; i < SIZE; i++) {
        logits[i] = (float)(i % TKD_GROUP - 20) / 8; /* edits wait until a group's best, its last */
        prompt[i] = i;
        penalised[i] = logits[i] > 0 ? logits[i] / 2 : logits[i] * 2;
    }
    step(sequence_with("{}", SIZE, NULL, 0), (tokdraw_request){0}, penalised, SIZE);
    memcpy(expected, probs, sizeof expected);
    step(sequence_with("{\"repetition_penalty\":2}", SIZE, prompt, SIZE), (tokdraw_request){0},
         logits, SIZE);
    assert_memory_equal(probs, expected, sizeof expected);
}

static const float pair[] = {0, -1};

/* Mirostat 1's formula is 0 / 0 there. Its limit is 2^mu / ln(tokens). */
TEST(a_zipf_exponent_of_exactly_one) {
    dial low = {"\"mirostat\":1,\"mirostat_tau\":0.2,\"temperature\"", 1, pair, 2};
    dial high = {"\"mirostat\":1,\"mirostat_tau\":0.3,\"temperature\"", 1, pair, 2};
    uint64_t middle = tkd_double_bits(TKD_LOG2E);
    for (uint64_t bits = middle - 4; bits <= middle + 4; bits++) {
        assert_int_equal(step_at(low, tkd_bits_double(bits)).survivors, 1);
        assert_int_equal(step_at(high, tkd_bits_double(bits)).survivors, 2);
    }
}

static float first_prob_after(double recent) {
    tokdraw_sequence *sequence = sequence_with("{\"adaptive_target\":0.25}", 2, NULL, 0);
    assert_false(tokdraw_sequence_set_adaptive(sequence, (double[]){recent, 1}, NULL));
    step(sequence, (tokdraw_request){0}, pair, 2);
    return probs[0];
}

TEST(adaptive_p_never_aims_below_zero) {
    assert_true(first_prob_after(0.4) > first_prob_after(0.5));
    assert_true(first_prob_after(0.9) == first_prob_after(0.5));
}

TEST(the_first_token_past_a_mask_or_a_vocabulary) {
    static const float logits[33] = {1};
    const char *json = "{\"forced_bos_token_id\":32,\"temperature\":0}";
    tokdraw_request request = {.mask = (uint32_t[]){1, 1}, .mask_words = 2};
    assert_int_equal(step(sequence_with(json, 33, NULL, 0), request, logits, 33).token, 32);
    request.mask_words = 1;
    assert_int_equal(step(sequence_with(json, 33, NULL, 0), request, logits, 33).token, 0);
    request = (tokdraw_request){.queries = &(tokdraw_logprob){33, 0}, .query_count = 1};
    assert_int_equal(step(sequence_with(json, 33, NULL, 0), request, logits, 33).status,
                     TOKDRAW_BAD_INPUT);
}

TEST(a_winner_within_the_bracket_of_a_deferred_stage) {
    row_maker *const makers[] = {random_row, smooth_row, tailed_row};
    for (size_t i = 0; i < 3; i++) {
        turn("\"top_n_sigma\"", 0.1, 20, makers[i]);
        turn("\"dynatemp_range\"", 0.01, 3, makers[i]);
        turn("\"temperature\":1.5,\"dynatemp_range\":1,\"dynatemp_exponent\"", 0.1, 5, makers[i]);
    }
    turn("\"typical_p\"", 0.05, 0.999, tailed_row);
    turn("\"epsilon_cutoff\"", 1e-9, 0.5, tailed_row);
    turn("\"eta_cutoff\"", 1e-9, 0.99, tailed_row);
    turn("\"order\":[\"top_a\",\"min_p\",\"temperature\"],\"min_p\":1e-5,\"temperature\":3,\"top_"
         "a\"",
         1e-9, 1, tailed_row);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_winner_on_the_edge_of_a_deferred_cut),
        cmocka_unit_test(a_winner_whose_weight_is_mostly_rounding),
        cmocka_unit_test(a_token_on_a_cutoff_that_estimates_bracket),
        cmocka_unit_test(a_cutoff_that_is_all_rounding),
        cmocka_unit_test(two_tokens_that_finish_together),
        cmocka_unit_test(neighbouring_floats_and_tiny_temperatures_after_a_deferred_cut),
        cmocka_unit_test(no_group_falls_between_two_levels_of_the_race),
        cmocka_unit_test(top_k_keeps_k_for_every_k),
        cmocka_unit_test(more_edits_than_may_wait),
        cmocka_unit_test(a_zipf_exponent_of_exactly_one),
        cmocka_unit_test(adaptive_p_never_aims_below_zero),
        cmocka_unit_test(the_first_token_past_a_mask_or_a_vocabulary),
        cmocka_unit_test(a_winner_within_the_bracket_of_a_deferred_stage),
    };
    return cmocka_run_group_tests(tests, open_contexts, close_contexts);
}
