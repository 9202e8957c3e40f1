/* The head against the full row. */
#include "head/head.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/head_trial.h"
#include "support/params.h"
#include "support/sampling.h"
#include "support/trial.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

/* One for each instruction set, scalar first, and then the best again with threads. */
static tokdraw_context *contexts[MOST_TIERS + 1], *best;
static size_t context_count;

static int make_contexts(void **state) {
    (void)state;
    const char *tiers[MOST_TIERS];
    context_count = available_tiers(tiers);
    for (size_t i = 0; i < context_count; i++) contexts[i] = context_on(tiers[i], 1, true);
    best = contexts[context_count - 1];
    contexts[context_count] = context_on(tokdraw_context_isa(best), 3, true);
    context_count++;
    return 0;
}

static int free_contexts(void **state) {
    (void)state;
    for (size_t i = 0; i < context_count; i++) tokdraw_context_free(contexts[i]);
    return 0;
}

static bool has_vectors(void) { return strcmp(tokdraw_context_isa(best), "scalar") != 0; }

static head_trial built(uint64_t seed, size_t tokens, size_t width) {
    rng random = {seed};
    head_trial made = head_trial_plain(&random, tokens, width);
    head_trial_build(&made, best);
    return made;
}

static size_t draw_with(const head_trial *made, const char *json, tokdraw_request request) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(made->tokens), json, TOKENS(3, 4));
    request.sequence = sequence;
    size_t worked_out = head_trial_check_draw(made, best, request, json);
    tokdraw_sequence_free(sequence);
    return worked_out;
}

TEST(hostile_heads_draw_the_full_rows_token) {
    size_t draws = 0, pruned = 0;
    for (uint64_t number = 0; number < scaled_trials(400); number++) {
        rng random = {number};
        head_trial made = head_trial_hostile(&random, number % 20 ? 900 : 5000);
        head_trial_build(&made, contexts[number % context_count]);
        for (size_t i = 0; i < context_count; i++) head_trial_check_logits(&made, contexts[i]);
        for (size_t i = 0; i < 40; i++, draws++) {
            char json[TRIAL_JSON_ROOM];
            (i % 10 ? random_prunable_settings : random_settings)(&random, made.tokens, json);
            tokdraw_context *context = contexts[i < 2 ? 0 : 1 + i % (context_count - 1)];
            pruned += head_trial_check_settings(&made, context, &random, json) < made.tokens / 2;
        }
        head_trial_end(&made);
    }
    if (has_vectors()) assert_true(pruned > draws / 5);
}

/* Wide bounds on a row with a long tail, where the cuts' verdicts are close. */
TEST(cuts_hold_when_bounds_are_wide) {
    head_trial made = built(1, 1500, 1024);
    rng random = {2};
    for (size_t i = 0; i < scaled_trials(1500); i++) {
        char json[TRIAL_JSON_ROOM];
        random_prunable_settings(&random, made.tokens, json);
        head_trial_check_settings(&made, best, &random, json);
    }
    head_trial_end(&made);
}

/* The kernel's estimate of a logit in the first tile, with nothing added for its error. */
static double estimate(const head_trial *made, const float *values, size_t token) {
    tkd_product product;
    assert_true(tkd_product_start(&product, best, made->head, values, TOKDRAW_F32, made->tokens));
    assert_true(tkd_make_query(&made->head->copy, product.state, product.work, product.factors,
                               &product.query));
    product.query.per_error = 0;
    tkd_product_bound(&product, 0, 1);
    return product.upper[token];
}

/* A random state uses a few hundredths of a bound, and so would pass one that is far too small. */
TEST(a_state_along_a_tokens_error_nearly_reaches_its_bound) {
    if (!has_vectors()) skip();
    head_trial made = built(3, 1000, 256);
    float axis[256] = {0};
    double closest = INFINITY;
    for (size_t token = 0; token < TKD_TILE; token++) {
        for (size_t k = 0; k < made.width; k++) {
            axis[k] = 1;
            double error = made.weights[token * made.width + k] - estimate(&made, axis, token);
            made.state[k] = (float)(error / pow(made.head->copy.deviations[k], 2));
            axis[k] = 0;
        }
        head_trial_restate(&made);
        double error = made.row[token] - estimate(&made, made.state, token);
        for (size_t i = 1; i < context_count; i++) {
            closest = fmin(closest, head_trial_check_logits(&made, contexts[i]) / error);
        }
    }
    assert_true(closest < 0.15);
    head_trial_end(&made);
}

/* One factor is huge, so the rest of the state, which lies along token 0's row, rounds to 0. */
TEST(bounds_cover_what_rounding_the_state_loses) {
    if (!has_vectors()) skip();
    head_trial made = built(4, 400, 4096);
    const tkd_weight_copy *copy = &made.head->copy;
    for (size_t k = 0; k < made.width; k++) {
        double x = (made.weights[k] - copy->means[k]) / copy->deviations[k];
        made.state[k] = (float)((127 * copy->signs[k] + 0.2 * x) / copy->deviations[k]);
    }
    head_trial_restate(&made);
    assert_true(head_trial_check_logits(&made, best) >= 0);
    head_trial_end(&made);
}

/* l + |l| v falls as a negative l rises, so a bound on l does not bound it. */
TEST(a_boosted_end_token_is_worked_out) {
    rng random = {5};
    head_trial made = head_trial_plain(&random, 2000, 256);
    head_trial_build(&made, best);
    const char *json = "{'temperature':0,'exponential_decay_length_penalty':[0,4]}";
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(made.tokens), json, NO_TOKENS);
    accept_tokens(sequence, TOKENS(1, 2));
    for (size_t i = 0; i < 100; i++) {
        for (size_t k = 0; k < made.width; k++) made.state[k] = (float)random_normal(&random) / 5;
        head_trial_restate(&made);
        head_trial_check_draw(&made, best, (tokdraw_request){.sequence = sequence}, json);
    }
    tokdraw_sequence_free(sequence);
    head_trial_end(&made);
}

TEST(the_common_settings_prune_and_the_others_do_not) {
    if (!has_vectors()) skip();
    head_trial made = built(6, 8000, 256);
    static const char *const pruning[] = {"{'temperature':0}",
                                          "{'seed':1}",
                                          "{'seed':1,'min_p':0.05}",
                                          "{'seed':1,'top_k':40}",
                                          "{'seed':1,'top_p':0.8,'temperature':0.6}",
                                          "{'seed':1,'repetition_penalty':1.3}",
                                          "{'seed':1,'suppress_tokens':[1,2]}",
                                          "{'seed':1,'top_k':40,'top_p':0.95,'min_p':0.01}"};
    static const char *const full[] = {"{'seed':1,'typical_p':0.9}",
                                       "{'seed':1,'mirostat':2}",
                                       "{'seed':1,'watermarking_config':{}}",
                                       "{'seed':1,'top_logprobs':0}",
                                       "{'seed':1,'dynatemp_range':0.5}",
                                       "{'seed':1,'top_k':40,'watermark_keys':[1,2,3]}",
                                       "{'seed':1,'top_p':0.9,'temperature':50}"};
    for (size_t i = 0; i < COUNT_OF(pruning); i++) {
        assert_in_range(draw_with(&made, pruning[i], (tokdraw_request){0}), 1, made.tokens / 8);
    }
    for (size_t i = 0; i < COUNT_OF(full); i++) {
        assert_int_equal(draw_with(&made, full[i], (tokdraw_request){0}), made.tokens);
    }
    assert_int_equal(draw_with(&made, "{'seed':1}", (tokdraw_request){.statistics = true}),
                     made.tokens);
    assert_int_equal(draw_with(&made, "{'seed':1}", (tokdraw_request){.no_draw = true}),
                     made.tokens);
    assert_int_equal(
        draw_with(&made, "{'seed':1,'allowed_token_ids':[5,900,7999]}", (tokdraw_request){0}), 3);
    head_trial_end(&made);
}

TEST(a_copy_takes_at_most_six_bits_a_weight) {
    static const size_t shapes[][2] = {
        {3000, 576}, {3000, 128}, {3000, 129}, {3000, 64}, {17, 512}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        head_trial made = built(7, shapes[i][0], shapes[i][1]);
        tokdraw_head_spec spec = TOKDRAW_HEAD_SPEC_INIT;
        spec.weights = made.weights;
        spec.token_count = made.tokens;
        spec.width = made.width;
        size_t before = allocated_bytes();
        tokdraw_head *head = tokdraw_head_new(best, &spec, NULL);
        assert_in_range(8 * (allocated_bytes() - before), 1, 6 * made.tokens * made.width);
        assert_int_equal(head->copy.tiles != NULL, i < 2);
        tokdraw_head_free(head);
        head_trial_end(&made);
    }
}

TEST(a_nan_fails_its_row_alone_even_under_a_mask) {
    head_trial made = built(8, 1000, 128);
    float states[2][128];
    memcpy(states[0], made.state, sizeof states[0]);
    memcpy(states[1], made.state, sizeof states[1]);
    states[0][77] = NAN;
    /* The last rows of the head are padding to this vocabulary. */
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(901), "{'seed':3}", NO_TOKENS);
    const uint32_t mask = 6;
    tokdraw_request requests[2] = {{.sequence = sequence, .mask = &mask, .mask_words = 1},
                                   {.sequence = sequence, .row = 1}};
    tokdraw_result results[2];
    tokdraw_batch batch = batch_of(states, TOKDRAW_F32, 2, 128, requests, results, 2);
    tokdraw_error error;
    assert_int_equal(tokdraw_head_sample(best, made.head, &batch, NULL, &error),
                     TOKDRAW_NAN_LOGITS);
    expect_parts(error.message, "row 0|NaN");
    assert_int_equal(results[0].token, -1);
    requests[1].row = 0;
    assert_int_equal(results[1].token, sample_row(best, requests[1], made.row, 1000).token);
    tokdraw_sequence_free(sequence);
    head_trial_end(&made);
}

TEST(a_finished_sequence_draws_nothing_but_answers_queries) {
    head_trial made = built(9, 500, 128);
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(500), "{}", NO_TOKENS);
    tokdraw_finish(sequence);
    tokdraw_request request = {.sequence = sequence};
    assert_int_equal(head_trial_check_draw(&made, best, request, "finished"), 0);

    tokdraw_logprob query = {7, 0};
    request.queries = &query;
    request.query_count = 1;
    sample_row(best, request, made.row, 500);
    float expected = query.logprob;
    query.logprob = 0;
    tokdraw_result result;
    tokdraw_batch batch = batch_of(made.state, TOKDRAW_F32, 1, 128, &request, &result, 1);
    assert_int_equal(tokdraw_head_sample(best, made.head, &batch, NULL, NULL), TOKDRAW_FINISHED);
    assert_true(expected < 0 && query.logprob == expected);
    tokdraw_sequence_free(sequence);
    head_trial_end(&made);
}

TEST(the_hosts_rounding_mode_changes_nothing) {
#ifdef FE_UPWARD
    head_trial made = built(10, 300, 128);
    float logits[300];
    assert_int_equal(fesetround(FE_UPWARD), 0);
    tokdraw_status status =
        tokdraw_head_logits(best, made.head, made.state, TOKDRAW_F32, logits, NULL);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(status, TOKDRAW_OK);
    assert_int_equal(mode, FE_UPWARD);
    assert_memory_equal(logits, made.row, sizeof logits);
    head_trial_end(&made);
#else
    skip();
#endif
}

static void expect_refused(tokdraw_head_spec spec, tokdraw_status code, const char *parts) {
    tokdraw_error error;
    assert_null(tokdraw_head_new(best, &spec, &error));
    assert_int_equal(error.code, code);
    expect_parts(error.message, parts);
}

TEST(bad_input_is_refused_by_name) {
    head_trial made = built(11, 100, 8);
    const size_t size = sizeof(tokdraw_head_spec);
    const void *weights = made.weights;
    expect_refused((tokdraw_head_spec){0}, TOKDRAW_BAD_INPUT, "TOKDRAW_HEAD_SPEC_INIT");
    expect_refused((tokdraw_head_spec){size, NULL, NULL, 0, 100, 8, 0}, TOKDRAW_BAD_INPUT,
                   "weights");
    expect_refused((tokdraw_head_spec){size, weights, NULL, 0, 100, 0, 0}, TOKDRAW_BAD_INPUT,
                   "width");
    expect_refused((tokdraw_head_spec){size, weights, NULL, 3, 100, 8, 0}, TOKDRAW_BAD_INPUT,
                   "dtype is 3");
    expect_refused((tokdraw_head_spec){size, weights, NULL, 0, 100, 8, 8}, TOKDRAW_BAD_INPUT,
                   "counts bytes");
    expect_refused((tokdraw_head_spec){size, weights, NULL, 0, 100, 8, SIZE_MAX / 9},
                   TOKDRAW_BAD_INPUT, "cannot exist");
    expect_refused((tokdraw_head_spec){size, weights, NULL, 0, 1, 65537, 0}, TOKDRAW_LIMIT,
                   "65536");
    assert_null(tokdraw_head_new(NULL, NULL, NULL));
    tokdraw_head_free(NULL);
    assert_int_equal(tokdraw_head_logits(best, made.head, NULL, TOKDRAW_F32, made.row, NULL),
                     TOKDRAW_BAD_INPUT);

    tokdraw_sequence *sequence = begin_generation(vocab_of_size(101), "{}", NO_TOKENS);
    tokdraw_request request = {.sequence = sequence};
    tokdraw_result result;
    tokdraw_error error;
    tokdraw_batch batch = batch_of(made.row, TOKDRAW_F32, 1, 100, &request, &result, 1);
    assert_int_equal(tokdraw_head_sample(best, NULL, &batch, NULL, NULL), TOKDRAW_BAD_INPUT);
    assert_int_equal(tokdraw_head_sample(best, made.head, &batch, NULL, &error), TOKDRAW_BAD_INPUT);
    expect_parts(error.message, "100 columns|width is 8");
    assert_int_equal(result.status, TOKDRAW_BAD_INPUT);
    batch.columns = 8;
    assert_int_equal(tokdraw_head_sample(best, made.head, &batch, NULL, &error), TOKDRAW_BAD_INPUT);
    expect_parts(error.message, "100 logits|101 tokens");
    tokdraw_sequence_free(sequence);
    head_trial_end(&made);
}

TEST(each_allocation_may_fail_and_a_warm_context_makes_none) {
    head_trial made = built(12, 1000, 128);
    tokdraw_head_spec spec = {sizeof spec, made.weights, NULL, TOKDRAW_F32, 1000, 128, 0};
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(1000), "{'top_p':0.9}", NO_TOKENS);
    tokdraw_request request = {.sequence = sequence};
    tokdraw_result result;
    tokdraw_batch batch = batch_of(made.state, TOKDRAW_F32, 1, 128, &request, &result, 1);
    for (size_t successes = 0, failed = true; failed; successes++) {
        tokdraw_context *context = context_on(NULL, 1, true);
        tokdraw_error error = {0};
        fail_allocation_after(successes);
        tokdraw_head *head = tokdraw_head_new(context, &spec, &error);
        if (head) tokdraw_head_sample(context, head, &batch, NULL, &error);
        failed = allocation_failed();
        assert_int_equal(error.code, failed ? TOKDRAW_NO_MEMORY : TOKDRAW_OK);
        if (!failed) {
            size_t before = allocation_count();
            assert_int_equal(tokdraw_head_sample(context, head, &batch, NULL, NULL), TOKDRAW_OK);
            assert_int_equal(allocation_count(), before);
        }
        tokdraw_head_free(head);
        tokdraw_context_free(context);
    }
    tokdraw_sequence_free(sequence);
    head_trial_end(&made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_heads_draw_the_full_rows_token),
        cmocka_unit_test(cuts_hold_when_bounds_are_wide),
        cmocka_unit_test(a_state_along_a_tokens_error_nearly_reaches_its_bound),
        cmocka_unit_test(bounds_cover_what_rounding_the_state_loses),
        cmocka_unit_test(a_boosted_end_token_is_worked_out),
        cmocka_unit_test(the_common_settings_prune_and_the_others_do_not),
        cmocka_unit_test(a_copy_takes_at_most_six_bits_a_weight),
        cmocka_unit_test(a_nan_fails_its_row_alone_even_under_a_mask),
        cmocka_unit_test(a_finished_sequence_draws_nothing_but_answers_queries),
        cmocka_unit_test(the_hosts_rounding_mode_changes_nothing),
        cmocka_unit_test(bad_input_is_refused_by_name),
        cmocka_unit_test(each_allocation_may_fail_and_a_warm_context_makes_none)};
    return cmocka_run_group_tests(tests, make_contexts, free_contexts);
}
