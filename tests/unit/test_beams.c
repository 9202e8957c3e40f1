/* Beam search on toy models, whose row depends on the last token. tests/parity has transformers'.
 */
#include "reference/edits.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/random_generation.h"
#include "support/sampling.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIZE = RANDOM_VOCAB_SIZE, MOST_BEAMS = 4, LONGEST = 6 };
static tokdraw_context *context;
static float model[SIZE][SIZE];

static void make_model(rng *random) {
    for (int i = 0; i < SIZE * SIZE; i++)
        model[i / SIZE][i % SIZE] = (float)(1.5 * random_normal(random));
}

static int32_t last_token(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = info_of(sequence);
    return info.output_count ? info.output[info.output_count - 1] : 0;
}

static tokdraw_status step(tokdraw_beams *beams) {
    size_t count;
    const tokdraw_beam *live = tokdraw_beams_live(beams, &count);
    tokdraw_request requests[MOST_BEAMS] = {0};
    tokdraw_result results[MOST_BEAMS];
    for (size_t i = 0; i < count; i++) requests[i].row = (size_t)last_token(live[i].sequence);
    tokdraw_batch batch = batch_of(model, TOKDRAW_F32, SIZE, SIZE, requests, results, count);
    return tokdraw_beams_step(context, beams, &batch, NULL);
}

/* ---- A plain search, by sorting every continuation ------------------------------------------ */

typedef struct hypothesis {
    int32_t tokens[LONGEST];
    size_t length, parent;
    double sum, score;
} hypothesis;

static int by_score(const void *a, const void *b) {
    double x = ((const hypothesis *)a)->score, y = ((const hypothesis *)b)->score;
    return (x < y) - (x > y);
}

static tokdraw_sequence *replayed(const tokdraw_sequence *start, const hypothesis *beam) {
    tokdraw_sequence *sequence = tokdraw_sequence_clone(start, 0, NULL);
    accept_tokens(sequence, beam->tokens, beam->length);
    return sequence;
}

static void log_softmax(float *row) {
    double sum = 0;
    for (int i = 0; i < SIZE; i++) sum += exp((double)row[i]);
    for (int i = 0; i < SIZE && sum > 0; i++) row[i] = (float)(row[i] - log(sum));
}

static size_t list_continuations(const tokdraw_sequence *start, const hypothesis *live,
                                 size_t count, hypothesis *all) {
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        tokdraw_sequence *sequence = replayed(start, &live[i]);
        float logprobs[SIZE], edited[SIZE];
        memcpy(logprobs, model[last_token(sequence)], sizeof logprobs);
        log_softmax(logprobs);
        reference_edit(history_of(sequence), logprobs, NULL, edited);
        if (history_of(sequence).settings->renormalize_logits) log_softmax(edited);
        for (int32_t token = 0; token < SIZE; token++) {
            if (edited[token] == -INFINITY) continue;
            hypothesis *next = &all[listed++];
            *next = live[i];
            next->parent = i;
            next->tokens[next->length++] = token;
            next->score = next->sum += edited[token];
        }
        tokdraw_sequence_free(sequence);
    }
    qsort(all, listed, sizeof *all, by_score);
    return listed;
}

static void expect_beams(const tokdraw_beam *beams, size_t count, const hypothesis *expected,
                         size_t expected_count) {
    assert_int_equal(count, expected_count);
    for (size_t i = 0; i < count; i++) {
        tokdraw_sequence_info info = info_of(beams[i].sequence);
        assert_true(info.output_count == expected[i].length &&
                    beams[i].parent == expected[i].parent);
        assert_memory_equal(info.output, expected[i].tokens, info.output_count * sizeof(int32_t));
        assert_true(fabs(beams[i].score - expected[i].score) < 1e-4 &&
                    fabs(beams[i].logprob - expected[i].sum) < 1e-4);
    }
}

static void expect_plain_search(const tokdraw_sequence *start, rng *random) {
    const tkd_settings *settings = history_of(start).settings;
    size_t width = (size_t)settings->num_beams,
           reach = width * (2 + settings->stop_token_ids.count);
    hypothesis live[MOST_BEAMS] = {0}, pool[2 * MOST_BEAMS], all[MOST_BEAMS * SIZE];
    size_t live_count = 1, pool_count = 0, count;
    tokdraw_beams *beams = tokdraw_beams_new(start, NULL);
    for (size_t length = 1; live_count; length++) {
        make_model(random); /* anew, or the same pairs of tokens in another order would tie */
        for (int i = 0; i < SIZE; i++) model[i][SIZE - 1] += 1.5f;
        size_t listed = list_continuations(start, live, live_count, all);
        assert_int_equal(step(beams), listed || pool_count ? TOKDRAW_OK : TOKDRAW_NO_TOKEN_ALLOWED);
        if (!listed && !pool_count) break;
        live_count = 0;
        for (size_t rank = 0; rank < listed && rank < reach; rank++) {
            tokdraw_sequence *sequence = replayed(start, &all[rank]);
            if (!info_of(sequence).finish_reason) {
                if (live_count < width) live[live_count++] = all[rank];
            } else if (rank < width) {
                all[rank].score /= pow((double)length, settings->length_penalty);
                pool[pool_count++] = all[rank];
            }
            tokdraw_sequence_free(sequence);
        }
        qsort(pool, pool_count, sizeof *pool, by_score);
        if (pool_count > width) pool_count = width;
        bool looks_ahead =
            settings->early_stopping == TKD_EARLY_NEVER && settings->length_penalty > 0;
        double hope =
            live[0].sum / pow(looks_ahead ? LONGEST : (double)length, settings->length_penalty);
        if (pool_count == width &&
            (settings->early_stopping == TKD_EARLY_YES || hope <= pool[width - 1].score))
            live_count = 0;

        const tokdraw_beam *found = tokdraw_beams_live(beams, &count);
        expect_beams(found, count, live, live_count);
        found = tokdraw_beams_finished(beams, &count);
        expect_beams(found, count, pool, pool_count);
    }
    tokdraw_beams_free(beams);
}

static const char texts[] = "a|b|c|ab|ba| |d|e|f|g|<x>|</s>";

TEST(a_search_equals_sorting_every_continuation) {
    static const char *const rules[] = {
        "'seed':1",
        "'repetition_penalty':1.5",
        "'dry_multiplier':0.7,'dry_allowed_length':1",
        "'no_repeat_ngram_size':1",
        "'choices':['abc','abd','bab a','c','cd']",
        "'stop':['ab'],'stop_token_ids':[6]",
        "'min_tokens':3,'bad_words':['ba']",
        "'renormalize_logits':true,'suppress_tokens':[0,1,2]",
        "'forced_bos_token_id':3,'presence_penalty':1",
        "'repetition_detection':{'max_pattern_size':2,'min_count':2}",
        "'allowed_token_ids':[1,2],'no_repeat_ngram_size':2"};
    static const char *const stopping[] = {"false", "true", "'never'"};
    rng random = {3};
    for (size_t trial = 0; trial < 1100; trial++) {
        char json[300];
        (void)snprintf(
            json, sizeof json,
            "{'num_beams':%zu,'max_tokens':%d,'length_penalty':%g,'early_stopping':%s,%s}",
            2 + random_below(&random, MOST_BEAMS - 1), LONGEST,
            RANDOM_PICK(&random, -1, 0, 0.6, 1, 2), stopping[random_below(&random, 3)],
            rules[trial % 11]);
        tokdraw_sequence *start = begin_generation(vocab_of_texts(texts), json, TOKENS(4, 0));
        expect_plain_search(start, &random);
        tokdraw_sequence_free(start);
    }
}

/* ---- A stochastic search -------------------------------------------------------------------- */

/* The output as digits, with 3 for the end token. */
static size_t leaf_of(const tokdraw_beam *beam) {
    tokdraw_sequence_info info = info_of(beam->sequence);
    size_t leaf = 0;
    for (size_t i = 0; i < info.output_count; i++)
        leaf = 4 * leaf + (info.output[i] < 2 ? (size_t)info.output[i] + 1 : 3);
    return leaf;
}

/* NOLINTNEXTLINE(misc-no-recursion): three levels */
static void list_leaves(tokdraw_sequence *sequence, double probability, double leaves[64]) {
    if (info_of(sequence).finish_reason) {
        leaves[leaf_of(&(tokdraw_beam){.sequence = sequence})] = probability;
        return;
    }
    float probs[SIZE];
    sample_row(context, (tokdraw_request){sequence, .probs = probs, .no_draw = true},
               model[last_token(sequence)], SIZE);
    for (int32_t token = 0; token < SIZE; token++) {
        if (probs[token] == 0) continue;
        accept_tokens(sequence, &token, 1);
        list_leaves(sequence, probability * probs[token], leaves);
        tokdraw_rollback(sequence, 1, NULL);
    }
}

/* The tree has 15 leaves, of one to three tokens, so 210 ordered pairs. With 209 degrees of
 * freedom, 294 has a p of 1e-4. */
TEST(a_stochastic_search_is_a_sample_without_replacement) {
    enum { RUNS = 60000 };
    static double counts[64][64];
    double leaves[64] = {0}, chi_square = 0;
    make_model(&(rng){8});
    tokdraw_sequence *start = begin_generation(vocab_of_texts(texts),
                                               "{'num_beams':2,'temperature':4,'max_tokens':3,'"
                                               "allowed_token_ids':[0,1,11],'presence_penalty':1}",
                                               TOKENS(0));
    list_leaves(start, 1, leaves);
    for (uint64_t seed = 0; seed < RUNS; seed++) {
        tokdraw_sequence_set_seed(start, seed, 0);
        tokdraw_beams *beams = tokdraw_beams_new(start, NULL);
        while (step(beams) == TOKDRAW_OK) continue;
        size_t count;
        const tokdraw_beam *sample = tokdraw_beams_finished(beams, &count);
        assert_int_equal(count, 2);
        assert_true(fabs(exp(sample[1].logprob) - leaves[leaf_of(&sample[1])]) < 1e-6);
        counts[leaf_of(&sample[0])][leaf_of(&sample[1])]++;
        tokdraw_beams_free(beams);
    }
    size_t cells = 0;
    for (size_t i = 0; i < 64 * (size_t)64; i++) {
        double first = leaves[i / 64],
               expected = i / 64 == i % 64 ? 0 : RUNS * first * leaves[i % 64] / (1 - first);
        assert_true(expected > 5 || counts[i / 64][i % 64] == 0);
        if (expected > 0) chi_square += pow(counts[i / 64][i % 64] - expected, 2) / expected;
        cells += expected > 0;
    }
    assert_true(cells == 210 && chi_square < 294);
    tokdraw_sequence_free(start);
}

/* Results version 1. Each step is tried with every allocation failing in turn. */
TEST(golden_beams_through_any_shortage_of_memory) {
    static const char *const golden[][2] = {
        {"{'num_beams':3,'max_tokens':6,'repetition_penalty':1.3}", "dfg|dfgggg|dfgg|"},
        {"{'num_beams':3,'max_tokens':6,'top_p':0.9,'seed':4}", "bababab| ecd| fgggg|"}};
    for (int i = 0; i < SIZE * SIZE; i++) model[i / SIZE][i % SIZE] = (float)(i * i % 37) / 16;
    for (size_t i = 0; i < 2; i++) {
        tokdraw_sequence *start = begin_generation(vocab_of_texts(texts), golden[i][0], TOKENS(0));
        assert_int_equal(
            sample_row(context, (tokdraw_request){.sequence = start}, model[0], SIZE).status,
            TOKDRAW_CALLER_MUST_ACT);
        tokdraw_beams *beams = NULL;
        for (size_t successes = 0; !beams; successes++) {
            fail_allocation_after(successes);
            beams = tokdraw_beams_new(start, NULL);
            assert_int_equal(allocation_failed(), !beams);
        }
        tokdraw_status status = TOKDRAW_OK;
        for (size_t successes = 0; status != TOKDRAW_FINISHED;
             successes = status ? successes + 1 : 0) {
            fail_allocation_after(successes);
            status = step(beams);
            assert_int_equal(allocation_failed(), status == TOKDRAW_NO_MEMORY);
        }
        char joined[100] = "";
        size_t count;
        for (const tokdraw_beam *beam = tokdraw_beams_finished(beams, &count); count--; beam++) {
            size_t length = strlen(joined);
            (void)snprintf(joined + length, sizeof joined - length, "%.*s|",
                           (int)info_of(beam->sequence).text_length, info_of(beam->sequence).text);
        }
        assert_string_equal(joined, golden[i][1]);
        tokdraw_beams_free(beams);
        tokdraw_sequence_free(start);
    }
}

int main(void) {
    context = context_on(NULL, 1, true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_search_equals_sorting_every_continuation),
        cmocka_unit_test(a_stochastic_search_is_a_sample_without_replacement),
        cmocka_unit_test(golden_beams_through_any_shortage_of_memory)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tokdraw_context_free(context);
    return failed;
}
