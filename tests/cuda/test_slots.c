/* Slots give the CPU's tokens under every rule, and keep what tokdraw_cuda.h promises. */
#include "cuda/pack.h"
#include "loop.h"
#include "mirror.h"
#include "sequence/sequence.h"
#include "shim.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/random_generation.h"
#include "support/sampling.h"

#include <math.h>
#include <string.h>

enum { SIZE = 17000 }; /* three tiles */

static tokdraw_context *cpu;
static float logits[LOOP_ROWS * SIZE];
static tokdraw_error error;

static void begin_loop(slot_loop *loop, rng *random, const tokdraw_sequence *sequence) {
    size_t size = (size_t)sequence->sampler->vocab->size;
    tokdraw_batch batch = batch_of(logits, TOKDRAW_F32, LOOP_ROWS, size, NULL, NULL, 0);
    batch.row_stride = size * sizeof(float);
    loop_begin(loop, random, cpu, sequence->sampler->vocab, batch);
}

static void assert_step_matches(slot_loop *loop, rng *random, const char *settings) {
    const char *differs = loop_step(loop, random);
    if (differs) fail_msg("%s: %s", differs, settings);
}

/* Moves a slot's sequence on the host, as after a preemption, and admits it again. */
static void move_on_the_host(slot_loop *loop, rng *random, size_t slot) {
    tokdraw_sequence *sequence = loop->sequences[slot];
    size_t back = random_below(random, info_of(sequence).output_count + 1);
    if (random_chance(random, 0.5)) { /* and then behind it, so that its noise lies ahead */
        assert_int_equal(tokdraw_backtrack(sequence, back, NULL), TOKDRAW_OK);
        back = random_below(random, info_of(sequence).output_count + 1) % 3;
    }
    assert_int_equal(tokdraw_rollback(sequence, back, NULL), TOKDRAW_OK);
    for (size_t left = (size_t)RANDOM_PICK(random, 0, 0, 3, 12);
         left && !info_of(sequence).finish_reason; left--) {
        accept_tokens(sequence, TOKENS(random_next_token(random, sequence)));
    }
    assert_int_equal(loop_admit(loop, slot, sequence, NULL), TOKDRAW_OK);
}

/* The processed log-probabilities of the best tokens show every edit to the bit. */
static void show_edits(const tokdraw_sequence *sequence) {
    sequence->sampler->settings.plan.top_logprobs = LOOP_TOP;
    sequence->sampler->settings.plan.processed_logprobs = true;
}

TEST(random_rules_match_step_by_step) {
    rng random = {21};
    size_t accepted = 0, drafts = 0;
    while (accepted < 1500) {
        char settings[4096];
        tokdraw_sequence *sequence = begin_random_generation(&random, settings, sizeof settings);
        const char *objection = tkd_slot_objection(sequence);
        if (objection) {
            bool is_loop = strcmp(objection, "repetition_detection") == 0;
            assert_non_null(strstr(settings, is_loop ? "loop_" : objection));
            tokdraw_sequence_free(sequence);
            continue;
        }
        show_edits(sequence);
        slot_loop loop;
        begin_loop(&loop, &random, sequence);
        for (uint32_t slot = 0; slot < LOOP_SLOTS; slot++) {
            assert_false(
                loop_admit(&loop, slot, tokdraw_sequence_clone(sequence, slot, NULL), NULL));
        }
        for (int step = 0; step < 5; step++) {
            for (size_t i = 0; i < (size_t)LOOP_ROWS * RANDOM_VOCAB_SIZE; i++) {
                double rare = RANDOM_PICK(&random, -INFINITY, -INFINITY, -INFINITY, INFINITY, 0);
                logits[i] = (float)(random_chance(&random, 0.02) ? rare : random_normal(&random));
                logits[i] += i % RANDOM_VOCAB_SIZE < 3 ? 2 : 0;
            }
            assert_step_matches(&loop, &random, settings);
            move_on_the_host(&loop, &random, random_below(&random, LOOP_SLOTS));
        }
        accepted += loop.accepted;
        drafts += loop.drafts_accepted;
        tokdraw_sequence_free(sequence);
        loop_end(&loop);
    }
    assert_true(drafts > 250);
}

/* More distinct tokens than the tally holds, and a loop as long as the window. */
TEST(long_histories_match_over_several_blocks) {
    static const char *const settings[] = {
        "{'repetition_penalty': 1.5, 'frequency_penalty': 0.3, 'frequency_scope': 'all', "
        "'encoder_repetition_penalty': 1.1, 'top_k': 9}",
        "{'dry_multiplier': 0.5, 'dry_allowed_length': 0, 'dry_sequence_breakers': []}",
        "{'dry_multiplier': 0.01, 'dry_base': 1.0005, 'dry_sequence_breakers': [], "
        "'encoder_no_repeat_ngram_size': 4000}",
        "{'presence_penalty': 1, 'frequency_scope': 'all', 'adaptive_target': 0.2, 'top_k': 50}",
        "{'no_repeat_ngram_size': 1, 'min_tokens': 3, 'mirostat': 2}",
        "{'forced_eos_token_id': [5, 9000, 16999], 'max_tokens': 2, 'top_p': 0.8}",
    };
    static int32_t prompt[16000];
    rng random = {4};
    for (size_t i = 0; i < 16000; i++) {
        prompt[i] = i < 11000 ? (int32_t)random_below(&random, SIZE) : prompt[i - 700];
    }
    for (size_t i = 0; i < (size_t)LOOP_ROWS * SIZE; i++) logits[i] = (float)random_normal(&random);
    for (size_t i = 0; i < 2 * sizeof settings / sizeof *settings; i++) {
        tokdraw_sequence *sequence =
            begin_generation(vocab_of_size(SIZE), settings[i / 2], prompt, 16000);
        tokdraw_sequence_set_seed(sequence, i, 0);
        show_edits(sequence);
        shim.processors = i % 2 ? 12 : 4; /* three blocks a row, or one */
        slot_loop loop;
        begin_loop(&loop, &random, sequence);
        assert_int_equal(loop_admit(&loop, 1, sequence, NULL), TOKDRAW_OK);
        while (loop.accepted < 2) assert_step_matches(&loop, &random, settings[i / 2]);
        loop_end(&loop);
    }
    shim.processors = 4;
}

/* A small vocabulary uses its contexts again, and a large one defers its cut. */
TEST(gumbel_watermarks_match) {
    static const char *const settings[] = {
        "{'watermark_config': {'key': 42, 'context_width': 2}, 'top_p': 0.8}",
        "{'watermark_config': {'key': 1, 'context_width': 1, 'deduplicate_contexts': 'all'}}",
        "{'watermark_config': {'key': 2, 'context_width': 1, 'deduplicate_contexts': 'none'}, "
        "'top_k': 5}",
        "{'watermark_config': {'key': 3, 'context_width': 1}, "
        "'watermark_deduplicate_contexts_max_history': 2}",
        "{'watermark_config': {'key': 4, 'algorithm': 'dual_key_gumbel', 'alpha': 0.5}, "
        "'typical_p': 0.7}",
    };
    rng random = {6};
    for (size_t i = 0; i < 2 * sizeof settings / sizeof *settings; i++) {
        size_t size = i % 2 ? 3000 : RANDOM_VOCAB_SIZE;
        for (size_t j = 0; j < LOOP_ROWS * size; j++) logits[j] = (float)random_normal(&random);
        tokdraw_sequence *sequence =
            begin_generation(vocab_of_size(size), settings[i / 2], TOKENS(0, 1, 2, 3));
        slot_loop loop;
        begin_loop(&loop, &random, sequence);
        for (uint32_t slot = 0; slot < LOOP_SLOTS; slot++) {
            tokdraw_sequence_set_seed(sequence, i, 0);
            assert_false(
                loop_admit(&loop, slot, tokdraw_sequence_clone(sequence, slot, NULL), NULL));
        }
        for (int step = 0; step < (i % 2 ? 8 : 25); step++) {
            assert_step_matches(&loop, &random, settings[i / 2]);
            tokdraw_request request = {.sequence = loop.sequences[0]};
            tokdraw_result result;
            tokdraw_batch batch = batch_of(logits, TOKDRAW_F32, 1, size, &request, &result, 1);
            mirror_sample(loop.cuda, &batch, NULL);
            assert_int_equal(result.token, sample_row(cpu, request, logits, size).token);
            if (size == RANDOM_VOCAB_SIZE)
                move_on_the_host(&loop, &random, random_below(&random, LOOP_SLOTS));
        }
        tokdraw_sequence_free(sequence);
        loop_end(&loop);
    }
}

/* ---- The calls ------------------------------------------------------------------------------- */

enum { SMALL = 40, HISTORY = 6, ROWS = 4 };

static struct {
    tokdraw_cuda *cuda;
    tokdraw_vocab *vocab;
    tokdraw_cuda_capacity capacity;
    tokdraw_cuda_rows rows;
    struct pinned {
        float logits[ROWS][SMALL];
        int32_t slots[ROWS], drafts[ROWS], tokens[ROWS], statuses[ROWS];
    } * arrays; /* which the device reaches too */
} the;

static int set_up(void **state) {
    (void)state;
    the.cuda = tokdraw_cuda_new(0, NULL);
    the.vocab = vocab_of_size(SMALL);
    the.capacity = (tokdraw_cuda_capacity){sizeof the.capacity, the.vocab, 3, ROWS, HISTORY, 256};
    if (cudaMallocHost((void **)&the.arrays, sizeof *the.arrays)) return 1;
    *the.arrays = (struct pinned){.slots = {0, -1, -1, -1}, .drafts = {7, 7, 7, 7}};
    for (size_t row = 0; row < ROWS; row++) the.arrays->logits[row][7] = 1000;
    the.rows = (tokdraw_cuda_rows){sizeof the.rows,
                                   ROWS,
                                   the.arrays->logits,
                                   .columns = SMALL,
                                   .slots = the.arrays->slots,
                                   .drafts = the.arrays->drafts,
                                   .tokens = the.arrays->tokens,
                                   .statuses = the.arrays->statuses};
    return (int)tokdraw_cuda_reserve(the.cuda, &the.capacity, NULL);
}

static int tear_down(void **state) {
    (void)state;
    tokdraw_cuda_free(the.cuda);
    tokdraw_vocab_free(the.vocab);
    cudaFreeHost(the.arrays);
    return shim.live_allocations != 0;
}

/* The sequence is gone before the stream gets to it. */
static tokdraw_status admit(size_t slot, const char *settings, size_t prompt_count) {
    static const int32_t prompt[HISTORY + 1];
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_size(SMALL), settings, prompt, prompt_count);
    tokdraw_status status = tokdraw_cuda_admit(the.cuda, slot, sequence, NULL, &error);
    tokdraw_sequence_free(sequence);
    return status;
}

static tokdraw_status step(void) { return tokdraw_cuda_step(the.cuda, &the.rows, NULL, &error); }

enum { UNTOUCHED = 99 };

static void assert_step(const int32_t *slots, size_t count, const int32_t *statuses, size_t same) {
    assert_true(count == ROWS && same == ROWS);
    cudaStreamSynchronize(NULL);
    memcpy(the.arrays->slots, slots, sizeof the.arrays->slots);
    for (size_t i = 0; i < ROWS; i++) the.arrays->tokens[i] = the.arrays->statuses[i] = UNTOUCHED;
    assert_int_equal(step(), TOKDRAW_OK);
    cudaStreamSynchronize(NULL);
    for (size_t i = 0; i < ROWS; i++) {
        assert_int_equal(the.arrays->statuses[i], statuses[i]);
        assert_int_equal(the.arrays->tokens[i], statuses[i] == UNTOUCHED ? UNTOUCHED
                                                : statuses[i]            ? -1
                                                                         : 7);
    }
}

static void assert_says(tokdraw_status status, tokdraw_status expected, const char *words) {
    assert_int_equal(status, expected);
    if (!strstr(error.message, words)) fail_msg("no \"%s\" in: %s", words, error.message);
}

TEST(admitting_stepping_and_emptying_neither_wait_nor_allocate) {
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_size(SMALL), "{'repetition_penalty': 1.1}", TOKENS(1, 2));
    shim_state before = shim;
    size_t allocations = allocation_count();
    for (size_t slot = 0; slot < 3; slot++) {
        assert_false(tokdraw_cuda_admit(the.cuda, slot, sequence, NULL, NULL) || step());
    }
    assert_false(tokdraw_cuda_admit(the.cuda, 1, NULL, NULL, NULL));
    assert_int_equal(shim.waits, before.waits);
    assert_int_equal(allocation_count(), allocations);
    assert_step(TOKENS(2, 1, 3, INT32_MIN), TOKENS(0, UNTOUCHED, UNTOUCHED, UNTOUCHED));
    tokdraw_sequence_free(sequence);
}

TEST(a_second_admission_does_not_overtake_the_first) {
    assert_false(admit(0, "{'allowed_token_ids': [3]}", 0) || step() || admit(0, "{}", 0));
    cudaStreamSynchronize(NULL);
    assert_int_equal(the.arrays->tokens[0], 3);
    assert_step(TOKENS(0, -1, -1, -1), TOKENS(0, UNTOUCHED, UNTOUCHED, UNTOUCHED));
}

TEST(a_row_fails_alone_and_says_why) {
    enum { BAD = TOKDRAW_BAD_INPUT, STALE = TOKDRAW_STALE_RESULT, FULL = TOKDRAW_LIMIT };
    assert_false(admit(0, "{'presence_penalty': 1}", HISTORY - 2) || admit(1, "{}", HISTORY + 1));
    assert_step(TOKENS(0, 1, 0, 0), TOKENS(BAD, 0, BAD, BAD));
    assert_step(TOKENS(0, 0, 0, 0), TOKENS(0, 0, FULL, STALE));
    the.arrays->logits[1][0] = NAN;
    assert_step(TOKENS(1, 1, 1, 0), TOKENS(0, TOKDRAW_NAN_LOGITS, STALE, FULL));
    the.rows.drafts = NULL;
    assert_step(TOKENS(1, 1, 2, 2), TOKENS(BAD, BAD, UNTOUCHED, UNTOUCHED));
}

TEST(what_cannot_be_admitted_is_named_and_harms_nothing) {
    assert_false(admit(0, "{}", 0));
    assert_says(admit(3, "{}", 0), TOKDRAW_BAD_INPUT, "no slot 3: 3 were reserved");
    assert_says(admit(0, "{'presence_penalty': 1}", HISTORY), TOKDRAW_LIMIT, "history of 6");
    assert_says(
        admit(0, "{'suppress_tokens': [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19]}", 0),
        TOKDRAW_LIMIT, "list_bytes is");
    assert_says(
        admit(0, "{'thinking_budget': 1, 'thinking_start_ids': [1], 'thinking_end_ids': [2]}", 0),
        TOKDRAW_BAD_PARAMETER, "thinking_budget cannot run");
    assert_says(admit(0, "{'watermarking_config': {}}", 0), TOKDRAW_BAD_PARAMETER, "green list");
    tokdraw_sequence *other = begin_generation(vocab_of_size(SMALL + 1), "{}", NO_TOKENS);
    assert_says(tokdraw_cuda_admit(the.cuda, 0, other, NULL, &error), TOKDRAW_BAD_INPUT,
                "another vocabulary");
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    shim.capturing = stream;
    assert_says(tokdraw_cuda_admit(the.cuda, 0, NULL, stream, &error), TOKDRAW_BAD_INPUT,
                "capturing");
    shim.capturing = NULL;
    cudaStreamDestroy(stream);
    tokdraw_sequence_free(other);
    assert_step(TOKENS(0, 0, 0, 0), TOKENS(0, 0, 0, 0));
}

TEST(a_malformed_step_is_refused) {
    const tokdraw_cuda_rows good = the.rows;
    size_t launches = shim.launches;
    int64_t on_the_host[ROWS];
#define REFUSES(field, value, status, words)                                                       \
    (the.rows.field = (value), assert_says(step(), status, words), the.rows = good)
    REFUSES(size, 8, TOKDRAW_BAD_INPUT, "TOKDRAW_CUDA_ROWS_INIT");
    REFUSES(count, ROWS + 1, TOKDRAW_LIMIT, "4 were reserved");
    REFUSES(slots, NULL, TOKDRAW_BAD_INPUT, "needs logits, slots");
    REFUSES(tokens, NULL, TOKDRAW_BAD_INPUT, "tokens64");
    REFUSES(columns, SMALL - 1, TOKDRAW_BAD_INPUT, "fewer columns");
    REFUSES(row_stride, SMALL, TOKDRAW_BAD_INPUT, "counts bytes");
    REFUSES(mask_words, 1, TOKDRAW_BAD_INPUT, "NULL");
    REFUSES(positions, on_the_host, TOKDRAW_BAD_INPUT, "the positions must be in the memory");
    REFUSES(tokens64, (void *)&the.arrays->slots[1], TOKDRAW_BAD_INPUT, "aligned to 8");
    the.rows.count = 0;
    assert_int_equal(step(), TOKDRAW_OK);
    assert_int_equal(shim.launches, launches);
    assert_says(tokdraw_cuda_reserve(the.cuda, &the.capacity, &error), TOKDRAW_BAD_INPUT,
                "already");
    assert_says(tokdraw_cuda_step(NULL, &good, NULL, &error), TOKDRAW_BAD_INPUT, "NULL");
}

TEST(each_call_and_allocation_of_a_reservation_may_fail) {
    for (int of_cuda = 0; of_cuda < 2; of_cuda++) {
        tokdraw_cuda_free(the.cuda);
        the.cuda = tokdraw_cuda_new(0, NULL);
        size_t successes = 0;
        for (bool failed = true; failed; successes++) {
            assert_says(step(), TOKDRAW_BAD_INPUT, "call tokdraw_cuda_reserve");
            shim.calls_until_failure = of_cuda ? successes + 1 : 0;
            if (!of_cuda) fail_allocation_after(successes);
            tokdraw_status status = tokdraw_cuda_reserve(the.cuda, &the.capacity, &error);
            failed = of_cuda ? shim.calls_until_failure == 0 : allocation_failed();
            assert_int_equal(status != TOKDRAW_OK, failed);
        }
        assert_true(successes > 5);
    }
    for (size_t call = 1; call <= 4; call++) { /* wait, copy, record, launch */
        shim.calls_until_failure = call;
        tokdraw_status status = admit(0, "{}", 0);
        assert_says(status ? status : step(), TOKDRAW_UNAVAILABLE, "CUDA could not");
    }
    assert_step(TOKENS(0, 0, 1, 2), TOKENS(0, 0, UNTOUCHED, UNTOUCHED));
}

#define WITH_SLOTS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    cpu = tokdraw_context_new(NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_rules_match_step_by_step),
        cmocka_unit_test(long_histories_match_over_several_blocks),
        cmocka_unit_test(gumbel_watermarks_match),
        WITH_SLOTS(admitting_stepping_and_emptying_neither_wait_nor_allocate),
        WITH_SLOTS(a_second_admission_does_not_overtake_the_first),
        WITH_SLOTS(a_row_fails_alone_and_says_why),
        WITH_SLOTS(what_cannot_be_admitted_is_named_and_harms_nothing),
        WITH_SLOTS(a_malformed_step_is_refused),
        WITH_SLOTS(each_call_and_allocation_of_a_reservation_may_fail),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tokdraw_context_free(cpu);
    return failed;
}
