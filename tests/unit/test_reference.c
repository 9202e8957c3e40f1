/* Every instruction set returns exactly the reference's band and token. TOKDRAW_TRIALS, a
 * percentage, runs fewer trials under an emulator or more for a soak. */
#include "cpu/context.h"
#include "support/check.h"
#include "support/rows.h"
#include "support/sampling.h"
#include "support/trial.h"

#include <stdio.h>
#include <stdlib.h>

static void run_trials(uint64_t first, size_t count, size_t most) {
    const char *tiers[MOST_TIERS];
    tokdraw_context *contexts[MOST_TIERS];
    size_t tier_count = available_tiers(tiers);
    for (size_t i = 0; i < tier_count; i++) contexts[i] = context_on(tiers[i], 1, true);
    for (uint64_t number = first; number < first + scaled_trials(count); number++) {
        trial made;
        trial_begin(&made, number, most);
        for (size_t i = 0; i < tier_count; i++) {
            trial_check(&made, tokdraw_sample, contexts[i], true);
            trial_check(&made, tokdraw_sample, contexts[i], false);
        }
        trial_end(&made);
    }
    for (size_t i = 0; i < tier_count; i++) tokdraw_context_free(contexts[i]);
}

TEST(short_rows_match) { run_trials(0, 20000, 200); }
TEST(long_rows_match) { run_trials(100000000, 2500, 13000); }
TEST(real_rows_match) { run_trials(200000000, 60, 0); }

static void compare_shortcuts(const char *isa, const char *json, const float *logits, size_t size) {
    tokdraw_context *quick = context_on(isa, 1, true), *careful = context_on(isa, 1, false);
    tokdraw_sequence *sequence = sequence_with(json, size, NULL, 0);
    tokdraw_request request = {.sequence = sequence};
    tokdraw_status status = TOKDRAW_NO_TOKEN_ALLOWED;
    for (size_t i = 0; i < size; i++) status = logits[i] > -INFINITY ? TOKDRAW_OK : status;
    for (size_t i = 0; i < size; i++) status = isnan(logits[i]) ? TOKDRAW_NAN_LOGITS : status;
    for (uint64_t seed = 0; seed < scaled_trials(size > 10000 ? 25 : 100); seed++) {
        tokdraw_sequence_set_seed(sequence, seed, 0);
        tokdraw_result expected = sample_row(careful, request, logits, size);
        tokdraw_result drawn = sample_row(quick, request, logits, size);
        if (drawn.status == status && expected.status == status && drawn.token == expected.token)
            continue;
        fail_msg("%s on %zu tokens with seed %llu", json, size, (unsigned long long)seed);
    }
    tokdraw_sequence_free(sequence);
    tokdraw_context_free(quick);
    tokdraw_context_free(careful);
}

/* Many draws for each row, since only a few land near the edge of a deferred cut. */
TEST(shortcuts_change_no_token) {
    static float logits[REAL_ROW_MOST];
    static const char *const followers[] = {
        "", ",\"temperature\":1.6", ",\"min_p\":0.001", ",\"top_k\":500",
        ",\"temperature\":0.4,\"order\":[\"typical_p\",\"top_p\",\"temperature\"]"};
    static const char *const stages[] = {"top_p",       "typical_p",     "top_p",
                                         "typical_p",   "eta_cutoff",    "epsilon_cutoff",
                                         "top_n_sigma", "dynatemp_range"};
    const char *tiers[MOST_TIERS];
    size_t tier_count = available_tiers(tiers);
    rng random = {11};
    for (size_t round = 0; round < 500; round++) {
        size_t size = round % 10 ? random_row_size(&random, 3000)
                                 : real_row(round / 10 % REAL_ROW_COUNT, logits);
        if (round % 10) random_row(&random, logits, size);
        char json[200];
        const char *stage = stages[random_below(&random, 8)],
                   *follower = followers[random_below(&random, 5)];
        double share = RANDOM_PICK(&random, 0.1, 0.5, 0.75, 0.9, 0.99);
        if (strstr(stage, "cutoff")) share /= 500;
        if (strstr(follower, "order") && !strstr(stage, "_p")) follower = "";
        (void)snprintf(json, sizeof json, "{\"%s\":%g%s}", stage, share, follower);
        compare_shortcuts(tiers[size > 10000 ? tier_count - 1 : round % tier_count], json, logits,
                          size);
    }
}

static const tkd_kernels *real_kernels;
static size_t tokens_weighed;

static tkd_totals counting_weigh(const float *logits, size_t count, const tkd_scale *scale) {
    tokens_weighed += count;
    return real_kernels->weigh(logits, count, scale);
}

/* The share of the real rows' tokens that meet double precision in a draw. */
static double share_weighed(const char *json, bool shortcuts) {
    static float logits[REAL_ROW_MOST];
    tokdraw_context *context = context_on(NULL, 1, shortcuts);
    real_kernels = context->workspaces[0].row.kernels;
    tkd_kernels counting = *real_kernels;
    counting.weigh = counting_weigh;
    context->workspaces[0].row.kernels = &counting;
    size_t tokens = tokens_weighed = 0;
    for (size_t row = 0; row < REAL_ROW_COUNT; row++) {
        size_t size = real_row(row, logits);
        tokdraw_sequence *sequence = sequence_with(json, size, NULL, 0);
        for (uint64_t seed = 0; seed < 4; seed++, tokens += size) {
            tokdraw_sequence_set_seed(sequence, seed, (uint32_t)row);
            tokdraw_request request = {.sequence = sequence};
            assert_int_equal(sample_row(context, request, logits, size).status, TOKDRAW_OK);
        }
        tokdraw_sequence_free(sequence);
    }
    tokdraw_context_free(context);
    return (double)tokens_weighed / (double)tokens;
}

TEST(shortcuts_spare_the_exact_weights) {
    static const char *const settings[] = {"{\"top_p\":0.9}",           "{\"typical_p\":0.9}",
                                           "{\"epsilon_cutoff\":0.01}", "{\"eta_cutoff\":0.01}",
                                           "{\"top_a\":0.2}",           "{\"dynatemp_range\":0.5}",
                                           "{\"xtc_probability\":1}"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        double quick = share_weighed(settings[i], true),
               careful = share_weighed(settings[i], false);
        if (quick > 0.15 || careful < 0.99) fail_msg("%s: %g and %g", settings[i], quick, careful);
    }
}

int main(void) {
    const char *tiers[MOST_TIERS];
    size_t tier_count = available_tiers(tiers);
    for (size_t i = 0; i < tier_count; i++) print_message("tier: %s\n", tiers[i]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_rows_match),
        cmocka_unit_test(long_rows_match),
        cmocka_unit_test(real_rows_match),
        cmocka_unit_test(shortcuts_change_no_token),
        cmocka_unit_test(shortcuts_spare_the_exact_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
