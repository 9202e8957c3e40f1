/* What tokdraw_cuda.h promises about streams, memory, devices and failures, on the shim. */
#include "mirror.h"
#include "shim.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/rows.h"
#include "support/sampling.h"

#include <math.h>
#include <string.h>

enum { SIZE = 20000, COUNT = 3 };
#define SETTINGS "{'seed': 5, 'top_k': 40, 'repetition_penalty': 1.2, 'top_logprobs': 2}"

static struct {
    tokdraw_cuda *cuda;
    cudaStream_t stream;
    float logits[COUNT][SIZE];
    void *device_logits;
    int32_t *tokens;
    tokdraw_sequence *sequences[COUNT];
    tokdraw_request requests[COUNT];
    tokdraw_logprob top[COUNT][2];
    tokdraw_result results[COUNT], expected[COUNT];
    tokdraw_batch batch;
    tokdraw_error error;
} the;

static int make_context(void **state) {
    (void)state;
    the.cuda = tokdraw_cuda_new(0, NULL);
    return !the.cuda;
}

static int free_context(void **state) {
    (void)state;
    tokdraw_cuda_free(the.cuda);
    return shim.live_allocations != 0;
}

static void expect_what_the_cpu_draws(void) {
    tokdraw_context *cpu = context_on(NULL, 1, true);
    tokdraw_batch batch =
        batch_of(the.logits, TOKDRAW_F32, COUNT, SIZE, the.requests, the.expected, COUNT);
    assert_int_equal(tokdraw_sample(cpu, &batch, NULL), TOKDRAW_OK);
    tokdraw_context_free(cpu);
    memset(the.top, 0, sizeof the.top);
}

static int set_up(void **state) {
    (void)state;
    rng random = {3};
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t j = 0; j < SIZE; j++) the.logits[i][j] = (float)(2 * random_normal(&random));
        the.sequences[i] = begin_generation(vocab_of_size(SIZE), SETTINGS, TOKENS(1, 700, 19000));
        the.requests[i] =
            (tokdraw_request){.sequence = the.sequences[i], .row = i, .top_logprobs = the.top[i]};
    }
    expect_what_the_cpu_draws();
    the.device_logits = mirror_upload(the.logits, sizeof the.logits);
    the.tokens = mirror_upload(NULL, COUNT * sizeof *the.tokens);
    the.batch =
        batch_of(the.device_logits, TOKDRAW_F32, COUNT, SIZE, the.requests, the.results, COUNT);
    return cudaStreamCreateWithFlags(&the.stream, cudaStreamNonBlocking) != cudaSuccess;
}

static int tear_down(void **state) {
    (void)state;
    cudaStreamDestroy(the.stream);
    cudaFree(the.device_logits);
    cudaFree(the.tokens);
    for (size_t i = 0; i < COUNT; i++) tokdraw_sequence_free(the.sequences[i]);
    return 0;
}

static tokdraw_status enqueue(tokdraw_cuda *cuda) {
    return tokdraw_cuda_enqueue(cuda, &the.batch, the.tokens, the.stream, &the.error);
}

static tokdraw_status collect(tokdraw_cuda *cuda) { return tokdraw_cuda_collect(cuda, &the.error); }

static int32_t device_token(size_t index) {
    int32_t token;
    cudaMemcpyAsync(&token, the.tokens + index, sizeof token, cudaMemcpyDeviceToHost, the.stream);
    return token;
}

static void assert_as_expected(size_t index) {
    assert_int_equal(the.results[index].token, the.expected[index].token);
    assert_true(the.results[index].logprob == the.expected[index].logprob);
}

static void assert_samples(tokdraw_cuda *cuda) {
    assert_int_equal(enqueue(cuda), TOKDRAW_OK);
    assert_int_equal(collect(cuda), TOKDRAW_OK);
    for (size_t i = 0; i < COUNT; i++) assert_as_expected(i);
}

static void assert_says(tokdraw_status status, tokdraw_status expected, const char *words) {
    assert_int_equal(status, expected);
    assert_int_equal(the.error.code, expected);
    if (!strstr(the.error.message, words)) fail_msg("no \"%s\" in: %s", words, the.error.message);
}

TEST(enqueueing_neither_waits_nor_allocates_once_warm) {
    assert_samples(the.cuda);
    shim_state before = shim;
    size_t allocations = allocation_count();
    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    assert_int_equal(shim.waits, before.waits);
    assert_int_equal(shim.launches, before.launches + 1);
    assert_ptr_equal(shim.last_launch_stream, the.stream);
    assert_int_equal(collect(the.cuda), TOKDRAW_OK);
    assert_int_equal(shim.waits, before.waits + 1);
    assert_int_equal(shim.allocations, before.allocations);
    assert_int_equal(allocation_count(), allocations);
}

TEST(growing_does_not_wait) {
    static tokdraw_logprob queries[50000];
    the.requests[1].queries = queries;
    the.requests[1].query_count = sizeof queries / sizeof *queries;
    shim_state before = shim;
    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    assert_true(shim.allocations > before.allocations);
    assert_int_equal(shim.waits, before.waits);
    assert_int_equal(collect(the.cuda), TOKDRAW_OK);
    for (size_t i = 0; i < COUNT; i++) assert_as_expected(i);
    assert_true(queries[0].logprob < 0 && queries[49999].logprob == queries[0].logprob);
}

TEST(later_work_on_the_stream_finds_the_tokens) {
    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    assert_false(tokdraw_cuda_ready(the.cuda));
    for (size_t i = 0; i < COUNT; i++) assert_int_equal(device_token(i), the.expected[i].token);
    assert_true(tokdraw_cuda_ready(the.cuda));
    assert_int_equal(collect(the.cuda), TOKDRAW_OK);
}

TEST(sequences_and_requests_may_go_before_collecting) {
    tokdraw_sequence_free(the.sequences[0]);
    the.requests[0].sequence = the.sequences[0] = begin_generation(
        vocab_of_size(SIZE), "{'xtc_probability': 1, 'xtc_threshold': 0, 'xtc_protect_ids': [3]}",
        NO_TOKENS);
    expect_what_the_cpu_draws();
    the.requests[2].mask = (const uint32_t *)the.tokens; /* of no words */
    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    for (size_t i = 0; i < COUNT; i++) tokdraw_sequence_free(the.sequences[i]);
    memset(the.sequences, 0, sizeof the.sequences);
    memset(the.requests, 0xFF, sizeof the.requests);
    memset(&the.batch, 0xFF, sizeof the.batch);
    assert_says(collect(the.cuda), TOKDRAW_NO_TOKEN_ALLOWED, "row 2");
    assert_int_equal(the.results[0].token, the.expected[0].token);
    assert_as_expected(1);
    assert_true(the.top[1][0].logprob > the.top[1][1].logprob);
}

TEST(a_small_batch_gets_several_blocks_a_row) {
    size_t before = shim.blocks;
    assert_samples(the.cuda);
    assert_int_equal(shim.blocks - before, 2 * COUNT); /* the shim runs 8 at once */
    the.batch.count = 1;
    assert_samples(the.cuda);
    assert_int_equal(shim.blocks - before, 2 * COUNT + 3); /* the row has 3 tiles */
}

/* As docs/cuda.md describes, for samplers that read no history. */
TEST(a_placeholder_lets_the_next_step_start_early) {
    tokdraw_cuda *second = tokdraw_cuda_new(0, NULL);
    tokdraw_sequence *real = begin_generation(vocab_of_size(SIZE), "{'seed': 1}", NO_TOKENS);
    tokdraw_sequence *ahead = begin_generation(vocab_of_size(SIZE), "{'seed': 1}", NO_TOKENS);
    the.requests[0].sequence = ahead;
    the.batch.count = 1;
    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    accept_tokens(ahead, TOKENS(0));
    the.batch.results++;
    assert_int_equal(enqueue(second), TOKDRAW_OK);
    assert_int_equal(collect(second), TOKDRAW_OK);
    assert_int_equal(collect(the.cuda), TOKDRAW_OK);

    tokdraw_context *cpu = context_on(NULL, 1, true);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(the.results[i].token, tokdraw_next(cpu, real, the.logits[0], SIZE, NULL));
    }
    tokdraw_context_free(cpu);
    tokdraw_sequence_free(ahead);
    tokdraw_sequence_free(real);
    tokdraw_cuda_free(second);
}

static void ignore_trace(const tokdraw_trace_step *step, void *data) { (void)step, (void)data; }

static void assert_fails_alone(tokdraw_request request, tokdraw_status status, const char *words) {
    the.requests[1] = request;
    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    assert_says(collect(the.cuda), status, words);
    assert_int_equal(the.results[1].status, status);
    assert_int_equal(device_token(1), -1);
    assert_as_expected(0);
    assert_as_expected(2);
}

TEST(a_bad_request_fails_alone) {
    const tokdraw_sequence *sequence = the.sequences[1];
    uint32_t host_mask[1] = {1};
    tokdraw_logprob query = {SIZE, 0};
#define FAILS(words, ...)                                                                          \
    assert_fails_alone((tokdraw_request){__VA_ARGS__}, TOKDRAW_BAD_INPUT, words)
    FAILS("no sequence", NULL);
    FAILS("wants row 3", sequence, .row = COUNT);
    FAILS("has a trace", sequence, .trace = ignore_trace);
    FAILS("the mask of request 1 must be in", sequence, .mask = host_mask, .mask_words = 1);
    FAILS("the probs of request 1", sequence, .probs = the.logits[0]);
    FAILS("the logprobs of request 1", sequence, .logprobs = the.logits[0]);
    FAILS("outside the vocabulary", sequence, .queries = &query, .query_count = 1);

    tokdraw_sequence *marked = begin_generation(
        vocab_of_size(SIZE), "{'watermarking_config': {'keys': [1], 'ngram_len': 2}}", NO_TOKENS);
    assert_fails_alone((tokdraw_request){.sequence = marked}, TOKDRAW_BAD_PARAMETER, "SynthID");
    tokdraw_sequence_free(marked);

    float nan = NAN;
    cudaMemcpyAsync((float *)the.device_logits + 2 * (size_t)SIZE - 1, &nan, sizeof nan,
                    cudaMemcpyHostToDevice, the.stream);
    tokdraw_request plain = {.sequence = sequence, .row = 1};
    assert_fails_alone(plain, TOKDRAW_NAN_LOGITS, "row 1 holds a NaN");
    tokdraw_finish(the.sequences[1]);
    assert_fails_alone(plain, TOKDRAW_FINISHED, "has finished");
}

TEST(misuse_is_refused_and_harms_nothing) {
    assert_says(collect(the.cuda), TOKDRAW_BAD_INPUT, "no batch to collect");
    assert_says(collect(NULL), TOKDRAW_BAD_INPUT, "NULL");
    assert_says(enqueue(NULL), TOKDRAW_BAD_INPUT, "NULL");
    assert_says(tokdraw_cuda_enqueue(the.cuda, NULL, NULL, NULL, &the.error), TOKDRAW_BAD_INPUT,
                "NULL");
    int32_t host_tokens[COUNT];
    assert_says(tokdraw_cuda_enqueue(the.cuda, &the.batch, host_tokens, NULL, &the.error),
                TOKDRAW_BAD_INPUT, "the tokens must be in the memory of CUDA device 0");
    the.batch.logits = the.logits;
    assert_says(enqueue(the.cuda), TOKDRAW_BAD_INPUT, "the logits must be in");
    assert_int_equal(the.results[2].status, TOKDRAW_BAD_INPUT);
    the.batch.logits = the.device_logits;
    shim.capturing = the.stream;
    assert_says(enqueue(the.cuda), TOKDRAW_BAD_INPUT, "capturing a graph");
    shim.capturing = NULL;

    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    assert_says(enqueue(the.cuda), TOKDRAW_BAD_INPUT, "has not been collected");
    assert_int_equal(collect(the.cuda), TOKDRAW_OK);
    for (size_t i = 0; i < COUNT; i++) assert_as_expected(i);
}

TEST(an_empty_batch_launches_nothing) {
    size_t before = shim.launches;
    the.batch = (tokdraw_batch)TOKDRAW_BATCH_INIT;
    assert_int_equal(enqueue(the.cuda), TOKDRAW_OK);
    assert_int_equal(collect(the.cuda), TOKDRAW_OK);
    assert_int_equal(shim.launches, before);
}

TEST(the_current_device_is_kept) {
    int current = -1;
    tokdraw_cuda *other = tokdraw_cuda_new(1, NULL);
    assert_says(enqueue(other), TOKDRAW_BAD_INPUT, "memory of CUDA device 1");
    tokdraw_cuda_free(other);
    cudaGetDevice(&current);
    assert_int_equal(current, 0);

    cudaSetDevice(1);
    assert_samples(the.cuda);
    cudaGetDevice(&current);
    cudaSetDevice(0);
    assert_int_equal(current, 1);
}

static void assert_no_context(int device, tokdraw_status status, const char *words) {
    assert_null(tokdraw_cuda_new(device, &the.error));
    assert_says(status, status, words);
}

TEST(a_missing_device_is_named) {
    assert_no_context(2, TOKDRAW_UNAVAILABLE, "no CUDA device 2: this machine has 2");
    assert_no_context(-2, TOKDRAW_BAD_INPUT, "device is -2");
    shim.devices = 0;
    assert_no_context(-1, TOKDRAW_UNAVAILABLE, "no NVIDIA GPU");
    shim.devices = 2;
}

TEST(a_device_that_computes_differently_is_refused) {
    shim.flush_to_zero = true;
    assert_no_context(0, TOKDRAW_UNAVAILABLE, "does not match the CPU");
    shim.flush_to_zero = false;
}

TEST(freeing_waits_for_the_batch_in_flight) {
    tokdraw_cuda *cuda = tokdraw_cuda_new(0, NULL);
    assert_int_equal(enqueue(cuda), TOKDRAW_OK);
    tokdraw_cuda_free(cuda);
    tokdraw_cuda_free(NULL);
    assert_int_equal(device_token(0), the.expected[0].token);
}

TEST(each_cuda_call_of_a_new_context_may_fail) {
    size_t live = shim.live_allocations, failures = 0;
    tokdraw_cuda *cuda = NULL;
    while (!cuda) {
        shim.calls_until_failure = ++failures;
        cuda = tokdraw_cuda_new(0, &the.error);
        assert_int_equal(cuda != NULL, shim.calls_until_failure != 0);
        assert_int_equal(cudaGetLastError(), cudaSuccess);
        if (!cuda) assert_non_null(strstr(the.error.message, "CUDA could not"));
        tokdraw_cuda_free(cuda);
        assert_int_equal(shim.live_allocations, live);
    }
    shim.calls_until_failure = 0;
    assert_true(failures > 20);
}

TEST(each_cuda_call_of_a_step_may_fail) {
    assert_samples(the.cuda);
    for (size_t call = 1; call <= 5; call++) { /* copy, launch, copy, record, wait */
        shim.calls_until_failure = call;
        tokdraw_status status = enqueue(the.cuda);
        assert_says(status ? status : collect(the.cuda), TOKDRAW_UNAVAILABLE, "CUDA could not");
        assert_int_equal(the.results[0].status, TOKDRAW_UNAVAILABLE);
        assert_samples(the.cuda);
    }
}

TEST(each_allocation_of_a_step_may_fail) {
    static tokdraw_logprob queries[20000];
    the.requests[2].queries = queries;
    the.requests[2].query_count = sizeof queries / sizeof *queries;
    size_t successes = 0;
    for (bool failed = true; failed; successes++) {
        tokdraw_cuda *cuda = tokdraw_cuda_new(0, NULL);
        fail_allocation_after(successes);
        tokdraw_status status = enqueue(cuda);
        failed = allocation_failed();
        assert_int_equal(status ? status : collect(cuda), failed ? TOKDRAW_NO_MEMORY : TOKDRAW_OK);
        assert_samples(cuda);
        tokdraw_cuda_free(cuda);
    }
    assert_true(successes > 4);
}

#define WITH_BATCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_BATCH(enqueueing_neither_waits_nor_allocates_once_warm),
        WITH_BATCH(growing_does_not_wait),
        WITH_BATCH(later_work_on_the_stream_finds_the_tokens),
        WITH_BATCH(sequences_and_requests_may_go_before_collecting),
        WITH_BATCH(a_small_batch_gets_several_blocks_a_row),
        WITH_BATCH(a_placeholder_lets_the_next_step_start_early),
        WITH_BATCH(a_bad_request_fails_alone),
        WITH_BATCH(misuse_is_refused_and_harms_nothing),
        WITH_BATCH(an_empty_batch_launches_nothing),
        WITH_BATCH(the_current_device_is_kept),
        WITH_BATCH(a_missing_device_is_named),
        WITH_BATCH(a_device_that_computes_differently_is_refused),
        WITH_BATCH(freeing_waits_for_the_batch_in_flight),
        WITH_BATCH(each_cuda_call_of_a_new_context_may_fail),
        WITH_BATCH(each_cuda_call_of_a_step_may_fail),
        WITH_BATCH(each_allocation_of_a_step_may_fail),
    };
    return cmocka_run_group_tests(tests, make_context, free_context);
}
