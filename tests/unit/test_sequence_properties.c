/* Random generations against the reference. It keeps no state, so agreeing with it after a rollback
 * or in a clone shows that those left no trace. */
#include "base/array.h"
#include "reference/edits.h"
#include "sequence/sequence.h"
#include "sequence/step.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/random_generation.h"

typedef struct walk {
    rng random;
    tokdraw_sequence *sequence;
    bool abandoned;
    size_t judged_from; /* the output before this was accepted under another sampler */
    char settings[2048];
} walk;

static void begin_walk(walk *w, uint64_t seed) {
    *w = (walk){.random = {seed}};
    w->sequence = begin_random_generation(&w->random, w->settings, sizeof w->settings);
}

static void check(walk *w) {
    if (agrees_with_reference(&w->random, w->sequence, w->abandoned, w->judged_from)) return;
    reference_history history = history_of(w->sequence);
    for (size_t i = 0; i < history.count; i++) {
        print_error("%s%d ", i == history.prompt_count ? "| " : "", history.tokens[i]);
    }
    fail_msg("\n%s", w->settings);
}

static bool is_finished(const walk *w) {
    return info_of(w->sequence).finish_reason != TOKDRAW_FINISH_NONE ||
           info_of(w->sequence).must_backtrack;
}

/* What was shown stays shown, so deltas join to the text. */
static void advance(walk *w) {
    tokdraw_sequence_info before = info_of(w->sequence);
    char shown[REFERENCE_TEXT_CAPACITY];
    memcpy(shown, before.text, before.text_length);
    if (before.must_backtrack) {
        assert_int_equal(tokdraw_accept(w->sequence, 0, NULL, NULL), TOKDRAW_CALLER_MUST_ACT);
        assert_int_equal(tokdraw_backtrack(w->sequence, before.must_backtrack, NULL), TOKDRAW_OK);
        w->judged_from = tkd_smaller(w->judged_from, info_of(w->sequence).output_count);
    } else {
        accept_tokens(w->sequence, TOKENS(random_next_token(&w->random, w->sequence)));
    }
    tokdraw_sequence_info after = info_of(w->sequence);
    assert_true(after.text_length >= before.text_length);
    assert_memory_equal(after.text, shown, before.text_length);
}

static void go_back(walk *w) {
    size_t accepted = info_of(w->sequence).output_count;
    size_t most = accepted < 3 || random_chance(&w->random, 0.1) ? accepted : 3;
    size_t allocations = allocation_count();
    assert_int_equal(tokdraw_rollback(w->sequence, random_below(&w->random, most + 1), NULL), 0);
    assert_int_equal(allocation_count(), allocations);
    w->abandoned = false;
    w->judged_from = tkd_smaller(w->judged_from, info_of(w->sequence).output_count);
}

static void move_to_clone(walk *w) {
    tokdraw_sequence *clone = random_chance(&w->random, 0.5)
                                  ? tokdraw_sequence_clone(w->sequence, 0, NULL)
                                  : restored_copy(w->sequence, w->sequence->sampler, NULL);
    assert_non_null(clone);
    assert_int_equal(tkd_stamp(clone), tkd_stamp(w->sequence));
    /* The clone must not notice what becomes of the original. */
    tokdraw_rollback(w->sequence, info_of(w->sequence).output_count, NULL);
    tokdraw_accept(w->sequence, 1, NULL, NULL);
    tokdraw_sequence_free(w->sequence);
    w->sequence = clone;
}

/* Half the time the settings are the same, so that everything is handed over. */
static tokdraw_status try_other_sampler(walk *w) {
    char settings[sizeof w->settings];
    memcpy(settings, w->settings, sizeof settings);
    tokdraw_vocab *vocab = w->sequence->sampler->vocab;
    tokdraw_sampler *sampler = random_chance(&w->random, 0.5)
                                   ? sampler_of(tkd_vocab_retain(vocab), settings, NULL)
                                   : random_sampler(&w->random, vocab, settings, sizeof settings);
    tokdraw_status status = tokdraw_sequence_set_sampler(w->sequence, sampler, NULL);
    tokdraw_sampler_free(sampler);
    if (status) return status;
    memcpy(w->settings, settings, sizeof settings);
    w->judged_from = info_of(w->sequence).output_count;
    w->abandoned = false;
    return status;
}

static tokdraw_status try_next_turn(walk *w) {
    tokdraw_status status = tokdraw_sequence_next_turn(w->sequence, (const int32_t[]){0, 1, 99},
                                                       random_below(&w->random, 4), NULL);
    if (!status) w->judged_from = w->abandoned = false;
    if (!status) heal_prompt(w->sequence);
    return status;
}

static void wander(walk *w) {
    double choice = random_between(&w->random, 0, 1);
    if (choice < 0.05) {
        move_to_clone(w);
    } else if (choice < 0.08) {
        size_t allocations = allocation_count();
        tokdraw_finish(w->sequence);
        assert_int_equal(allocation_count(), allocations);
        w->abandoned = true;
    } else if (choice < 0.12) {
        assert_int_not_equal(try_other_sampler(w), TOKDRAW_BAD_INPUT);
    } else if (choice < 0.135) {
        assert_int_equal(try_next_turn(w), TOKDRAW_OK);
    } else if (choice < 0.25 || info_of(w->sequence).finish_reason) {
        go_back(w);
    } else {
        advance(w);
    }
}

TEST(edits_and_text_equal_the_reference_through_every_call) {
    size_t finishes[5] = {0}, backtracks = 0, healed = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        walk w;
        begin_walk(&w, seed);
        for (int move = 0; move < 40; move++) {
            check(&w);
            finishes[info_of(w.sequence).finish_reason]++;
            backtracks += info_of(w.sequence).must_backtrack > 0;
            healed += w.sequence->healing.length > 0;
            wander(&w);
        }
        tokdraw_sequence_free(w.sequence);
    }
    for (int reason = 0; reason < 5; reason++) assert_true(finishes[reason] > 300);
    assert_true(backtracks > 300 && healed > 300);
}

TEST(replay_after_rollback_restores_the_stamp) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        walk w;
        begin_walk(&w, seed);
        int32_t tokens[20];
        uint64_t stamps[21] = {tkd_stamp(w.sequence)};
        size_t count = 0;
        for (; count < 20 && !is_finished(&w); count++) {
            advance(&w);
            tokens[count] = info_of(w.sequence).output[count];
            stamps[count + 1] = tkd_stamp(w.sequence);
            assert_int_not_equal(stamps[count + 1], stamps[count]);
        }
        size_t kept = random_below(&w.random, count + 1);
        tokdraw_rollback(w.sequence, count - kept, NULL);
        assert_int_equal(tkd_stamp(w.sequence), stamps[kept]);
        accept_tokens(w.sequence, tokens + kept, count - kept);
        assert_int_equal(tkd_stamp(w.sequence), stamps[count]);
        tokdraw_sequence_free(w.sequence);
    }
}

/* Through the public call: with no stage on, the survivors' log-probabilities are the reference's
 * edited logits but for a constant. */
static void check_sample(walk *w, tokdraw_context *context) {
    float input[RANDOM_VOCAB_SIZE], expected[RANDOM_VOCAB_SIZE], logprobs[RANDOM_VOCAB_SIZE];
    for (int i = 0; i < RANDOM_VOCAB_SIZE; i++) input[i] = (float)random_normal(&w->random);
    uint32_t mask = (uint32_t)(random_bits(&w->random) >> 32 | random_bits(&w->random));
    /* A request's edits must act as if they were made to the row. */
    float changed[RANDOM_VOCAB_SIZE];
    memcpy(changed, input, sizeof input);
    tokdraw_edit edits[3];
    size_t edit_count = random_below(&w->random, 4);
    for (size_t i = 0; i < edit_count; i++) {
        edits[i] = (tokdraw_edit){(int32_t)random_below(&w->random, 4),
                                  (float)RANDOM_PICK(&w->random, -INFINITY, 2.5, -0.3)};
        changed[edits[i].token] += edits[i].bias;
    }
    reference_edit(history_of(w->sequence), changed, &mask, expected);
    int best = 0;
    for (int i = 0; i < RANDOM_VOCAB_SIZE; i++) best = expected[i] > expected[best] ? i : best;

    tokdraw_request request = {w->sequence,          .mask = &mask,  .mask_words = 1,
                               .logprobs = logprobs, .edits = edits, .edit_count = edit_count};
    tokdraw_result result = sample_request(context, request, input, RANDOM_VOCAB_SIZE);
    bool none = expected[best] == -INFINITY;
    assert_int_equal(result.status, none ? TOKDRAW_NO_TOKEN_ALLOWED : TOKDRAW_OK);
    for (int i = 0; i < RANDOM_VOCAB_SIZE && !none; i++) {
        assert_int_equal(isfinite(logprobs[i]) != 0, expected[i] > -INFINITY);
        double gap = (double)expected[best] - expected[i];
        if (gap < 50) assert_true(fabs(logprobs[best] - logprobs[i] - gap) < 1e-4);
    }
}

TEST(sampling_sees_the_reference_row) {
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    for (uint64_t seed = 0; seed < 500; seed++) {
        walk w;
        begin_walk(&w, seed);
        for (int step = 0; step < 12 && !is_finished(&w); step++) {
            if (history_of(w.sequence).settings->top_p_decay == 1) check_sample(&w, context);
            advance(&w);
        }
        tokdraw_sequence_free(w.sequence);
    }
    tokdraw_context_free(context);
}

/* ---- Each allocation fails in turn ---------------------------------------------------------- */

static tokdraw_status try_append(walk *w) {
    int32_t tokens[100];
    for (int32_t i = 0; i < 100; i++) tokens[i] = i % 7;
    return tokdraw_sequence_append_prompt(w->sequence, tokens, 100, NULL);
}

static tokdraw_status try_accept(walk *w) {
    return tokdraw_accept(w->sequence, random_next_token(&w->random, w->sequence), NULL, NULL);
}

static tokdraw_status try_clone(walk *w) {
    tokdraw_error error = {0};
    tokdraw_sequence_free(tokdraw_sequence_clone(w->sequence, 1, &error));
    return error.code;
}

static tokdraw_status try_new(walk *w) {
    tokdraw_error error = {0};
    tokdraw_sequence_free(tokdraw_sequence_new(w->sequence->sampler, TOKENS(1, 2, 1), &error));
    return error.code;
}

static tokdraw_status try_step(walk *w) {
    tkd_step_scratch scratch = {0};
    tkd_step step;
    tokdraw_status status =
        tkd_request_step(&(tokdraw_request){.sequence = w->sequence}, &scratch, &step);
    tkd_step_scratch_release(&scratch);
    return status;
}

static tokdraw_status try_sampler(walk *w) {
    tokdraw_error error = {0};
    tokdraw_vocab *vocab = tkd_vocab_retain(w->sequence->sampler->vocab);
    tokdraw_sampler_free(sampler_of(vocab, w->settings, &error));
    return error.code;
}

static tokdraw_status try_restore(walk *w) {
    tokdraw_error error = {0};
    tokdraw_sequence_free(restored_copy(w->sequence, w->sequence->sampler, &error));
    return error.code;
}

/* Returns how many attempts failed. */
static size_t starve(walk *w, tokdraw_status (*attempt)(walk *)) {
    for (size_t successes = 0;; successes++) {
        uint64_t stamp = tkd_stamp(w->sequence);
        fail_allocation_after(successes);
        tokdraw_status status = attempt(w);
        bool failed = allocation_failed();
        assert_int_equal(status, failed ? TOKDRAW_NO_MEMORY : TOKDRAW_OK);
        check(w);
        if (!failed) return successes;
        assert_int_equal(tkd_stamp(w->sequence), stamp);
    }
}

TEST(a_failed_allocation_changes_nothing) {
    size_t failures = 0;
    for (uint64_t seed = 0; seed < 150; seed++) {
        walk w;
        begin_walk(&w, seed);
        failures += starve(&w, try_sampler) + starve(&w, try_new);
        if (!w.sequence->healing.was_asked) failures += starve(&w, try_append);
        if (!is_finished(&w)) failures += starve(&w, try_step);
        for (int step = 0; step < 20 && !is_finished(&w); step++) {
            failures += starve(&w, try_accept);
        }
        failures += starve(&w, try_clone) + starve(&w, try_restore) + starve(&w, try_next_turn);
        tokdraw_sequence_free(w.sequence);
    }
    assert_true(failures > 3000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edits_and_text_equal_the_reference_through_every_call),
        cmocka_unit_test(replay_after_rollback_restores_the_stamp),
        cmocka_unit_test(sampling_sees_the_reference_row),
        cmocka_unit_test(a_failed_allocation_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
