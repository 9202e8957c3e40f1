/* What an engine does besides drawing: going back, scoring, changing course and moving a request.
 */
#include "sequence/sequence.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/rows.h"
#include "support/sampling.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 10 };
static const float level[SIZE], sloped[SIZE] = {2, 1, 1, 0.5f, 0, -1, -1, -2, -INFINITY, -3};
static tokdraw_context *context;

static tokdraw_sequence *begin(const char *json) {
    return begin_generation(vocab_of_texts("a|b|c|d|e|f|g|h|i|j"), json, TOKENS(1, 2));
}

static int32_t next(tokdraw_sequence *sequence, const float *logits) {
    int32_t token = tokdraw_next(context, sequence, logits, SIZE, NULL);
    assert_true(token >= 0);
    return token;
}

/* Digits that spell the next tokens. */
static uint64_t spell(tokdraw_sequence *sequence, int count, const float *logits) {
    uint64_t digits = 0;
    while (count--) digits = 10 * digits + (uint64_t)next(sequence, logits);
    return digits;
}

/* Ten equal tokens, and the pair 0, 1 is banned by going back over it. The other 99 pairs must be
 * equally likely, and so must what follows. With 98 degrees of freedom, 160 has a p of 1e-4. */
TEST(backtracks_are_unbiased) {
    enum { RUNS = 1980 };
    double counts[100] = {0}, chi_square = 0;
    tokdraw_sequence *sequence = begin("{}");
    for (uint64_t seed = 0, retried = 0; retried < RUNS; seed++) {
        tokdraw_sequence_set_seed(sequence, seed, 0);
        uint64_t pair = spell(sequence, 2, level);
        bool banned = pair == 1;
        for (; pair == 1; pair = spell(sequence, 2, level)) {
            assert_int_equal(tokdraw_backtrack(sequence, 2, NULL), TOKDRAW_OK);
        }
        counts[pair] += banned;
        retried += banned;
        tokdraw_rollback(sequence, 2, NULL);
    }
    for (int pair = 0; pair < 100; pair++) {
        if (pair != 1) chi_square += pow(counts[pair] - RUNS / 99.0, 2) / (RUNS / 99.0);
    }
    assert_true(chi_square < 160);
    tokdraw_sequence_free(sequence);
}

TEST(a_rollback_keeps_its_tokens_across_backtracks) {
    tokdraw_sequence *sequence = begin("{'seed':7}");
    uint64_t first = spell(sequence, 12, level);
    tokdraw_result stale =
        sample_row(context, (tokdraw_request){.sequence = sequence}, level, SIZE);
    assert_int_equal(tokdraw_backtrack(sequence, 0, NULL), TOKDRAW_OK);
    assert_int_equal(tokdraw_accept(sequence, stale.token, &stale, NULL), TOKDRAW_STALE_RESULT);
    assert_int_equal(tokdraw_backtrack(sequence, 13, NULL), TOKDRAW_BAD_INPUT);
    assert_int_equal(tokdraw_backtrack(sequence, 6, NULL), TOKDRAW_OK);
    uint64_t second = first / 1000000 * 1000000 + spell(sequence, 6, level);
    assert_int_equal(first, 523764141231); /* results version 1 */
    assert_int_equal(second, 523764465644);

    tokdraw_rollback(sequence, 12, NULL);
    assert_int_equal(spell(sequence, 12, level), second);
    tokdraw_rollback(sequence, 12, NULL);
    tokdraw_sequence_set_seed(sequence, 7, 0);
    assert_int_equal(spell(sequence, 12, level), first);
    tokdraw_sequence_free(sequence);
}

TEST(edits_leave_raw_logprobs_raw) {
    tokdraw_sequence *sequence = begin("{'temperature':0,'top_logprobs':0}");
    tokdraw_edit edits[] = {{0, -INFINITY}, {4, 5}};
    tokdraw_request request = {sequence, .edits = edits, .edit_count = 2};
    tokdraw_result result = sample_row(context, request, level, SIZE);
    assert_int_equal(result.token, 4);
    assert_true(fabs(result.logprob - log(0.1)) < 1e-6);
    const tokdraw_edit bad[] = {{SIZE, 0}, {-1, 0}, {0, NAN}, {0, INFINITY}};
    for (request.edits = bad, request.edit_count = 1; request.edits < bad + 4; request.edits++) {
        assert_int_equal(sample_row(context, request, level, SIZE).status, TOKDRAW_BAD_INPUT);
    }
    tokdraw_sequence_free(sequence);
}

TEST(tokens_are_scored_and_ranked_without_a_draw) {
    tokdraw_sequence *sequence = begin("{'max_tokens':0,'top_k':1,'allowed_token_ids':[8]}");
    tokdraw_logprob queries[] = {{2, 0}, {1, 0}, {9, 0}, {8, 0}};
    uint32_t ranks[4];
    tokdraw_request request = {sequence, .queries = queries, .query_count = 4, .query_ranks = ranks,
                               .no_draw = true};
    tokdraw_result result = sample_row(context, request, sloped, SIZE);
    assert_int_equal(result.status, TOKDRAW_OK);
    assert_int_equal(result.token, -1);
    assert_memory_equal(ranks, ((uint32_t[]){3, 2, 9, 0}), sizeof ranks);
    assert_true(fabsf(queries[0].logprob - queries[2].logprob - 4) < 1e-6f);
    tokdraw_sequence_free(sequence);
}

/* The dense row is held to the reference elsewhere. */
static void expect_kept_set(const char *json, const float *logits, size_t size) {
    static float logprobs[REAL_ROW_MOST];
    tokdraw_sequence *sequence = sequence_with(json, size, NULL, 0);
    tokdraw_logprob kept[41] = {[40] = {-1, 0}}, queries[40];
    uint32_t ranks[40];
    tokdraw_result dense =
        sample_row(context, (tokdraw_request){sequence, .logprobs = logprobs, .statistics = true},
                   logits, size);
    tokdraw_result sparse = sample_row(
        context, (tokdraw_request){sequence, .kept = kept, .kept_capacity = 40}, logits, size);
    assert_true(sparse.status == TOKDRAW_OK && sparse.token == dense.token);
    assert_true(sparse.survivors == dense.survivors && kept[40].token == -1);

    size_t count = dense.survivors < 40 ? dense.survivors : 40;
    memcpy(queries, kept, sizeof queries);
    tokdraw_request scoring = {sequence, .queries = queries, .query_count = count,
                               .query_ranks = ranks, .no_draw = true};
    assert_int_equal(sample_row(context, scoring, logits, size).status, TOKDRAW_OK);
    for (size_t i = 0; i < count; i++) {
        assert_true(kept[i].logprob == logprobs[kept[i].token] &&
                    queries[i].logprob == kept[i].logprob);
        assert_int_equal(ranks[i], i + 1);
        logprobs[kept[i].token] = -INFINITY;
    }
    for (size_t token = 0; token < size; token++)
        assert_true(logprobs[token] <= kept[count - 1].logprob);
    tokdraw_sequence_free(sequence);
}

TEST(the_kept_set_is_the_dense_distribution_best_first) {
    static float logits[REAL_ROW_MOST];
    static const char *const cuts[] = {"\"top_p\":0.97", "\"typical_p\":0.5", "\"top_k\":3",
                                       "\"adaptive_target\":0.3", "\"mirostat\":2"};
    for (size_t i = 0; i < 5 * (size_t)REAL_ROW_COUNT; i++) {
        char json[100];
        (void)snprintf(json, sizeof json, "{\"seed\":1,\"logprobs_mode\":\"processed\",%s}",
                       cuts[i % 5]);
        expect_kept_set(json, logits, real_row(i / 5, logits));
        expect_kept_set(json, level, SIZE);
    }
}

static tokdraw_status change_to(tokdraw_sequence *sequence, const char *json) {
    tokdraw_sampler *sampler = sampler_of(vocab_of_texts("a|b|c|d|e|f|g|h|i|j"), json, NULL);
    tokdraw_status status = tokdraw_sequence_set_sampler(sequence, sampler, NULL);
    tokdraw_sampler_free(sampler);
    return status;
}

TEST(another_sampler_keeps_a_stop_string_under_way_and_starts_its_choices) {
    tokdraw_sequence *sequence = begin("{'stop':'ab','seed':3}");
    accept_tokens(sequence, TOKENS(2, 0));
    assert_int_equal(change_to(sequence, "{'stop':'ab','temperature':0.5,'seed':4}"), TOKDRAW_OK);
    assert_true(info_of(sequence).seed == 3 && info_of(sequence).text_length == 1);
    accept_tokens(sequence, TOKENS(1));
    assert_int_equal(change_to(sequence, "{}"), TOKDRAW_FINISHED);
    tokdraw_rollback(sequence, 1, NULL);
    assert_int_equal(change_to(sequence, "{'skip_special_tokens':false}"), TOKDRAW_BAD_PARAMETER);
    assert_int_equal(change_to(sequence, "{'choices':['jd']}"), TOKDRAW_OK);
    assert_int_equal(info_of(sequence).text_length, 2);
    assert_int_equal(spell(sequence, 2, level), 93);
    assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_STOP);

    tokdraw_sampler *foreign = sampler_of(vocab_of_size(SIZE), "{}", NULL);
    assert_int_equal(tokdraw_sequence_set_sampler(sequence, foreign, NULL), TOKDRAW_BAD_INPUT);
    tokdraw_sampler_free(foreign);
    tokdraw_sequence_free(sequence);
}

TEST(the_adaptive_state_carries_on_while_the_draw_is_of_one_kind) {
    tokdraw_sequence *sequence = begin("{'mirostat':2,'max_tokens':3}");
    spell(sequence, 3, sloped);
    double mu = info_of(sequence).adaptive[0];
    assert_int_equal(change_to(sequence, "{'mirostat':2,'mirostat_tau':1}"), TOKDRAW_OK);
    assert_int_equal(tokdraw_sequence_next_turn(sequence, TOKENS(5), NULL), TOKDRAW_OK);
    next(sequence, sloped);
    tokdraw_rollback(sequence, 1, NULL);
    assert_true(mu != 10 && info_of(sequence).adaptive[0] == mu);
    next(sequence, sloped);
    assert_int_equal(change_to(sequence, "{'mirostat':1,'mirostat_tau':4}"), TOKDRAW_OK);
    next(sequence, sloped);
    tokdraw_rollback(sequence, 2, NULL);
    assert_true(info_of(sequence).adaptive[0] == 8);
    tokdraw_sequence_free(sequence);
}

/* ---- Saving --------------------------------------------------------------------------------- */

static const char saved_settings[] = "{'mirostat':2,'mirostat_tau':1.5,'repetition_penalty':1.2,'"
                                     "stop':['jj'],'logit_bias':{'3':0.5}}";

static tokdraw_sequence *sequence_to_save(void) {
    tokdraw_sequence *sequence = begin(saved_settings);
    tokdraw_sequence_set_seed(sequence, 11, 2);
    spell(sequence, 8, sloped);
    tokdraw_backtrack(sequence, 3, NULL);
    spell(sequence, 4, sloped);
    return sequence;
}

/* The file was written in format 1, and must open in every release. */
TEST(a_saved_sequence_draws_and_rolls_back_as_the_original) {
    tokdraw_sequence *original = sequence_to_save();
    unsigned char bytes[1024];
    FILE *file = fopen(TOKDRAW_SOURCE_DIR "/tests/golden/saved-sequence-1.bin", "rb");
    assert_non_null(file);
    size_t length = fread(bytes, 1, sizeof bytes, file);
    (void)fclose(file);
    tokdraw_sequence *restored = tokdraw_sequence_restore(original->sampler, bytes, length, NULL);
    assert_non_null(restored);
    for (size_t back = 0; back <= 9; back++) {
        assert_int_equal(spell(restored, 9, sloped), spell(original, 9, sloped));
        assert_int_equal(tokdraw_rollback(restored, 9 + (back < 9), NULL), TOKDRAW_OK);
        tokdraw_rollback(original, 9 + (back < 9), NULL);
        assert_true(info_of(restored).adaptive[0] == info_of(original).adaptive[0]);
    }
    tokdraw_sequence_free(original);
    tokdraw_sequence_free(restored);
}

static void expect_refused(const tokdraw_sampler *sampler, const void *bytes, size_t length,
                           const char *words) {
    tokdraw_error error;
    assert_null(tokdraw_sequence_restore(sampler, bytes, length, &error));
    assert_int_equal(error.code, TOKDRAW_BAD_INPUT);
    if (!strstr(error.message, words)) fail_msg("%s", error.message);
}

TEST(damaged_and_foreign_bytes_are_refused) {
    tokdraw_sequence *sequence = sequence_to_save();
    unsigned char bytes[1024] = {0};
    size_t length = tokdraw_sequence_save(sequence, NULL, 0);
    assert_int_equal(tokdraw_sequence_save(sequence, bytes, length - 1), length);
    assert_int_equal(bytes[0], 0);
    tokdraw_sequence_save(sequence, bytes, length);
    for (size_t i = 0; i < 8 * length; i++) {
        const char *words = i < 64 ? "not a saved sequence" : "damaged";
        expect_refused(sequence->sampler, bytes, i / 8, words);
        bytes[i / 8] ^= (unsigned char)(1 << i % 8);
        expect_refused(sequence->sampler, bytes, length, words);
        bytes[i / 8] ^= (unsigned char)(1 << i % 8);
    }
    tokdraw_sampler *others[] = {
        sampler_of(vocab_of_texts("a|b|c|d|e|f|g|h|j|i"), saved_settings, NULL),
        sampler_of(tkd_vocab_retain(sequence->sampler->vocab), "{'mirostat':2}", NULL)};
    for (size_t i = 0; i < 2; i++) {
        expect_refused(others[i], bytes, length, i ? "other settings" : "another vocabulary");
        tokdraw_sampler_free(others[i]);
    }
    tokdraw_sequence_free(sequence);
}

int main(void) {
    context = tokdraw_context_new(NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(backtracks_are_unbiased),
        cmocka_unit_test(a_rollback_keeps_its_tokens_across_backtracks),
        cmocka_unit_test(edits_leave_raw_logprobs_raw),
        cmocka_unit_test(tokens_are_scored_and_ranked_without_a_draw),
        cmocka_unit_test(the_kept_set_is_the_dense_distribution_best_first),
        cmocka_unit_test(another_sampler_keeps_a_stop_string_under_way_and_starts_its_choices),
        cmocka_unit_test(the_adaptive_state_carries_on_while_the_draw_is_of_one_kind),
        cmocka_unit_test(a_saved_sequence_draws_and_rolls_back_as_the_original),
        cmocka_unit_test(damaged_and_foreign_bytes_are_refused)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tokdraw_context_free(context);
    return failed;
}
