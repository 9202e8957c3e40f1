/* The sampler's and the sequence's calls: results, seeds, adaptive state, limits and memory. */
#include "base/limits.h"
#include "sequence/sequence.h"
#include "sequence/step.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/random.h"

#include <pthread.h>
#include <stdlib.h>

static const float logits[] = {2, 1, 0.5f, 0, -INFINITY};

static tokdraw_sequence *begin(const char *json) {
    return begin_generation(vocab_of_size(5), json, TOKENS(1, 2));
}

static tokdraw_result draw(const tokdraw_sequence *sequence) {
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    tokdraw_result result =
        sample_request(context, (tokdraw_request){.sequence = sequence}, logits, 5);
    tokdraw_context_free(context);
    return result;
}

static tokdraw_status take(tokdraw_sequence *sequence, const tokdraw_result *result) {
    return tokdraw_accept(sequence, result->token, result, NULL);
}

TEST(a_result_fits_only_the_state_that_it_was_drawn_for) {
    tokdraw_sequence *sequence = begin("{'seed':5,'mirostat':2}");
    accept_tokens(sequence, TOKENS(0));
    tokdraw_result result = draw(sequence);
    tokdraw_sequence *others[5];
    for (int i = 0; i < 5; i++) others[i] = tokdraw_sequence_clone(sequence, i == 0, NULL);
    tokdraw_sequence_set_seed(others[1], 6, 0);
    tokdraw_sequence_set_adaptive(others[2], (double[]){3, 0}, NULL);
    tokdraw_rollback(others[3], 1, NULL);
    accept_tokens(others[3], TOKENS(1));
    for (int i = 0; i < 5; i++) {
        assert_int_equal(take(others[i], &result), i < 4 ? TOKDRAW_STALE_RESULT : TOKDRAW_OK);
        assert_int_equal(info_of(others[i]).output_count, i < 4 ? 1 : 2);
        tokdraw_sequence_free(others[i]);
    }
    assert_int_equal(take(sequence, &result), TOKDRAW_OK);
    assert_int_equal(take(sequence, &result), TOKDRAW_STALE_RESULT);
    tokdraw_rollback(sequence, 1, NULL);
    assert_int_equal(take(sequence, &result), TOKDRAW_OK);
    tokdraw_sequence_free(sequence);
}

#define EXPECT_ERROR(call, status, words)                                                          \
    do {                                                                                           \
        tokdraw_error error = {0};                                                                 \
        (void)(call);                                                                              \
        assert_int_equal(error.code, status);                                                      \
        assert_non_null(strstr(error.message, words));                                             \
    } while (0)

TEST(bad_arguments_are_named) {
    tokdraw_sequence *sequence = begin("{}");
    tokdraw_result failed = draw(sequence), unwritten = {0};
    failed.status = TOKDRAW_NAN_LOGITS;
    EXPECT_ERROR(tokdraw_accept(sequence, -1, &failed, &error), TOKDRAW_BAD_INPUT, "nan_logits");
    EXPECT_ERROR(tokdraw_accept(sequence, 0, &unwritten, &error), TOKDRAW_BAD_INPUT, "size");
    EXPECT_ERROR(tokdraw_accept(sequence, 5, NULL, &error), TOKDRAW_BAD_INPUT, "0 to 4");
    EXPECT_ERROR(tokdraw_accept(sequence, -1, NULL, &error), TOKDRAW_BAD_INPUT, "token -1");
    EXPECT_ERROR(tokdraw_rollback(sequence, 1, &error), TOKDRAW_BAD_INPUT, "0 have been");
    EXPECT_ERROR(tokdraw_sequence_append_prompt(sequence, NULL, 1, &error), TOKDRAW_BAD_INPUT,
                 "NULL");
    accept_tokens(sequence, TOKENS(4));
    EXPECT_ERROR(tokdraw_sequence_append_prompt(sequence, TOKENS(1), &error), TOKDRAW_BAD_INPUT,
                 "accepted");
    EXPECT_ERROR(tokdraw_accept(sequence, 0, NULL, &error), TOKDRAW_FINISHED, "finished");
    assert_int_equal(info_of(sequence).position, 3);
    tokdraw_sequence_free(sequence);
}

TEST(null_objects_are_refused) {
    const tokdraw_status bad = TOKDRAW_BAD_INPUT;
    EXPECT_ERROR(tokdraw_sampler_new(NULL, NULL, &error), bad, "params is NULL");
    EXPECT_ERROR(tokdraw_sequence_new(NULL, NO_TOKENS, &error), bad, "sampler is NULL");
    EXPECT_ERROR(tokdraw_sequence_clone(NULL, 0, &error), bad, "sequence is NULL");
    EXPECT_ERROR(tokdraw_sequence_append_prompt(NULL, NO_TOKENS, &error), bad, "sequence is NULL");
    EXPECT_ERROR(tokdraw_sequence_set_adaptive(NULL, NULL, &error), bad, "sequence is NULL");
    EXPECT_ERROR(tokdraw_accept(NULL, 0, NULL, &error), bad, "sequence is NULL");
    EXPECT_ERROR(tokdraw_rollback(NULL, 0, &error), bad, "sequence is NULL");
    tokdraw_sequence_free(NULL);
    tokdraw_sampler_free(NULL);
}

TEST(the_adaptive_state_moves_only_with_its_own_token) {
    tokdraw_sequence *sequence = begin("{'mirostat':2,'mirostat_tau':3,'seed':1}");
    tokdraw_result result = draw(sequence);
    assert_true(result.adaptive[0] != 6);
    assert_int_equal(tokdraw_accept(sequence, (result.token + 1) % 4, &result, NULL), TOKDRAW_OK);
    accept_tokens(sequence, TOKENS(0));
    assert_true(info_of(sequence).adaptive[0] == 6);
    tokdraw_rollback(sequence, 2, NULL);
    assert_int_equal(take(sequence, &result), TOKDRAW_OK);
    assert_true(info_of(sequence).adaptive[0] == result.adaptive[0]);
    tokdraw_rollback(sequence, 1, NULL);
    assert_true(info_of(sequence).adaptive[0] == 6);
    tokdraw_sequence_free(sequence);
}

TEST(a_moved_request_continues_identically) {
    const char *json = "{'adaptive_target':0.3,'presence_penalty':0.5,'dry_multiplier':0.2}";
    tokdraw_sequence *sequence = begin(json), *moved = begin(json);
    for (int step = 0; step < 40; step++) {
        tokdraw_sequence_info info = info_of(sequence);
        if (step == 10) {
            tokdraw_sequence_set_seed(moved, info.seed, info.choice_index);
            accept_tokens(moved, info.output, info.output_count);
            assert_int_equal(tokdraw_sequence_set_adaptive(moved, info.adaptive, NULL), TOKDRAW_OK);
        }
        tokdraw_result result = draw(sequence);
        assert_int_equal(take(sequence, &result), TOKDRAW_OK);
        if (step < 10) continue;
        assert_int_equal(draw(moved).token, result.token);
        assert_int_equal(take(moved, &result), TOKDRAW_OK);
    }
    tokdraw_sequence_free(sequence);
    tokdraw_sequence_free(moved);
}

static tokdraw_status set_adaptive(const char *json, double first, double second) {
    tokdraw_sequence *sequence = begin(json);
    tokdraw_status status =
        tokdraw_sequence_set_adaptive(sequence, (double[]){first, second}, NULL);
    tokdraw_sequence_free(sequence);
    return status;
}

TEST(an_impossible_adaptive_state_is_refused) {
    assert_int_equal(set_adaptive("{}", 0, 0), TOKDRAW_OK);
    assert_int_equal(set_adaptive("{}", 1, 0), TOKDRAW_BAD_INPUT);
    assert_int_equal(set_adaptive("{'mirostat':1}", -3, 0), TOKDRAW_OK);
    assert_int_equal(set_adaptive("{'mirostat':1}", NAN, 0), TOKDRAW_BAD_INPUT);
    assert_int_equal(set_adaptive("{'mirostat':1}", 3, 10), TOKDRAW_BAD_INPUT);
    assert_int_equal(set_adaptive("{'adaptive_target':0.5}", 3, 0), TOKDRAW_BAD_INPUT);
}

TEST(each_sequence_without_a_seed_gets_its_own_of_53_bits) {
    tokdraw_sampler *sampler = sampler_of(vocab_of_size(5), "{}", NULL);
    uint64_t previous = 0, bits = 0;
    for (int i = 0; i < 200; i++) {
        tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, NO_TOKENS, NULL);
        assert_int_not_equal(info_of(sequence).seed, previous);
        previous = info_of(sequence).seed;
        bits |= previous;
        tokdraw_sequence_free(sequence);
    }
    assert_int_equal(bits, (UINT64_C(1) << 53) - 1);
    tokdraw_sampler_free(sampler);
}

TEST(info_fills_only_as_much_as_the_caller_has) {
    tokdraw_sequence *sequence = begin("{'seed':7,'choice_index':2,'position_offset':100}");
    tokdraw_sequence_info info = {.size = offsetof(tokdraw_sequence_info, prompt),
                                  .prompt_count = 9};
    tokdraw_sequence_get_info(sequence, &info);
    assert_int_equal(info.seed, 7);
    assert_int_equal(info.choice_index, 2);
    assert_int_equal(info.position, 102);
    assert_int_equal(info.prompt_count, 9);
    assert_non_null(info_of(sequence).text);
    tokdraw_sequence_free(sequence);
}

TEST(a_sequence_with_no_room_is_finished_at_once) {
    tokdraw_sequence *sequence = begin("{'max_tokens':0}");
    assert_int_equal(tokdraw_rollback(sequence, 0, NULL), TOKDRAW_OK);
    assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_LENGTH);
    assert_int_equal(draw(sequence).status, TOKDRAW_FINISHED);
    tokdraw_sequence_free(sequence);

    sequence = begin("{'max_length':3}");
    assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_NONE);
    assert_int_equal(tokdraw_sequence_append_prompt(sequence, TOKENS(0, 0), NULL), TOKDRAW_OK);
    assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_LENGTH);
    tokdraw_sequence_free(sequence);
}

TEST(a_prompt_can_be_appended_to_itself) {
    tokdraw_sequence *sequence = begin("{}");
    for (int i = 0; i < 10; i++) {
        tokdraw_sequence_info info = info_of(sequence);
        assert_int_equal(
            tokdraw_sequence_append_prompt(sequence, info.prompt, info.prompt_count, NULL), 0);
    }
    for (int i = 0; i < 2048; i++) assert_int_equal(info_of(sequence).prompt[i], 1 + i % 2);
    tokdraw_sequence_free(sequence);
}

TEST(the_history_is_limited) {
    int32_t *prompt = calloc(TKD_MAX_HISTORY, sizeof *prompt);
    tokdraw_sequence *sequence = begin("{}");
    EXPECT_ERROR(tokdraw_sequence_append_prompt(sequence, prompt, SIZE_MAX, &error), TOKDRAW_LIMIT,
                 "16777216");
    assert_int_equal(tokdraw_sequence_append_prompt(sequence, prompt, TKD_MAX_HISTORY - 3, NULL),
                     0);
    accept_tokens(sequence, TOKENS(0));
    EXPECT_ERROR(tokdraw_accept(sequence, 0, NULL, &error), TOKDRAW_LIMIT, "16777216");
    tokdraw_sequence_free(sequence);
    free(prompt);
}

static void *use_sampler(void *sampler) {
    for (int i = 0; i < 2000; i++) {
        tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, TOKENS(0, 1), NULL);
        tokdraw_accept(sequence, 1, NULL, NULL);
        tokdraw_sequence_free(sequence);
    }
    return NULL;
}

TEST(threads_share_a_sampler) {
    tokdraw_sampler *sampler = sampler_of(vocab_of_texts("a|b"), "{'seed':1,'stop':'b'}", NULL);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, use_sampler, sampler), 0);
    use_sampler(sampler);
    pthread_join(thread, NULL);
    assert_int_equal(sampler->references, 1);
    tokdraw_sampler_free(sampler);
}

static const char history_rules[] = "{'repetition_penalty':1.1,'frequency_penalty':0.1,"
                                    "'dry_multiplier':1,'no_repeat_ngram_size':4}";

static size_t bytes_for_sequence(size_t vocab_size) {
    tokdraw_sampler *sampler = sampler_of(vocab_of_size(vocab_size), history_rules, NULL);
    size_t before = allocated_bytes();
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, TOKENS(1, 2, 3), NULL);
    for (size_t i = 0; i < 100; i++) accept_tokens(sequence, TOKENS((int32_t)(vocab_size - 2 - i)));
    size_t bytes = allocated_bytes() - before;
    tokdraw_sequence_free(sequence);
    tokdraw_sampler_free(sampler);
    return bytes;
}

TEST(a_sequence_does_not_grow_with_the_vocabulary) {
    assert_int_equal(bytes_for_sequence(TKD_MAX_VOCAB), bytes_for_sequence(1000));
}

TEST(steps_do_not_allocate_after_the_first_and_accepts_seldom_do) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(3000), history_rules, NO_TOKENS);
    tkd_step_scratch scratch = {0};
    tkd_step step;
    rng random = {1};
    size_t start = allocation_count();
    for (int i = 0; i < 4000; i++) {
        size_t before = allocation_count();
        assert_int_equal(
            tkd_request_step(&(tokdraw_request){.sequence = sequence}, &scratch, &step),
            TOKDRAW_OK);
        if (i > 0) assert_int_equal(allocation_count(), before);
        int32_t token = (int32_t)random_below(&random, i / 500 % 2 ? 3 : 2999);
        accept_tokens(sequence, &token, 1);
    }
    assert_in_range(allocation_count() - start, 1, 80);
    tkd_step_scratch_release(&scratch);
    tokdraw_sequence_free(sequence);
}

TEST(a_zeroed_info_is_filled) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(4), "{'max_tokens':0}", NO_TOKENS);
    tokdraw_sequence_info info = {0};
    tokdraw_sequence_get_info(sequence, &info);
    assert_int_equal(info.finish_reason, TOKDRAW_FINISH_LENGTH);
    tokdraw_sequence_free(sequence);
}

TEST(a_finished_sequence_answers_queries) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(2), "{'max_tokens':0}", TOKENS(0));
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    tokdraw_logprob query = {1, 0};
    tokdraw_request request = {sequence, .queries = &query, .query_count = 1};
    tokdraw_result result = sample_request(context, request, (const float[]){3, 3}, 2);
    assert_int_equal(result.status, TOKDRAW_FINISHED);
    assert_int_equal(result.token, -1);
    assert_true(fabs(query.logprob - log(0.5)) < 1e-6);
    tokdraw_context_free(context);
    tokdraw_sequence_free(sequence);
}

/* The answer to a query lands on the row's only token, after the row has been loaded. */
TEST(a_row_that_changes_under_the_call_never_passes_without_a_token) {
    union {
        float logits[64];
        tokdraw_logprob queries[32];
    } row;
    for (size_t i = 0; i < 64; i++) row.logits[i] = -INFINITY;
    row.queries[0] = (tokdraw_logprob){5, 100};
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(64), "{'min_p':0.5}", NO_TOKENS);
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    tokdraw_request request = {sequence, .queries = row.queries, .query_count = 1};
    assert_int_equal(sample_request(context, request, row.logits, 64).status, TOKDRAW_BAD_INPUT);
    tokdraw_context_free(context);
    tokdraw_sequence_free(sequence);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_fits_only_the_state_that_it_was_drawn_for),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(null_objects_are_refused),
        cmocka_unit_test(the_adaptive_state_moves_only_with_its_own_token),
        cmocka_unit_test(a_moved_request_continues_identically),
        cmocka_unit_test(an_impossible_adaptive_state_is_refused),
        cmocka_unit_test(each_sequence_without_a_seed_gets_its_own_of_53_bits),
        cmocka_unit_test(info_fills_only_as_much_as_the_caller_has),
        cmocka_unit_test(a_sequence_with_no_room_is_finished_at_once),
        cmocka_unit_test(a_prompt_can_be_appended_to_itself),
        cmocka_unit_test(the_history_is_limited),
        cmocka_unit_test(threads_share_a_sampler),
        cmocka_unit_test(a_sequence_does_not_grow_with_the_vocabulary),
        cmocka_unit_test(steps_do_not_allocate_after_the_first_and_accepts_seldom_do),
        cmocka_unit_test(a_zeroed_info_is_filled),
        cmocka_unit_test(a_finished_sequence_answers_queries),
        cmocka_unit_test(a_row_that_changes_under_the_call_never_passes_without_a_token)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
