/* The work that a step in a slot does, as the shim counts it. It prints the table in docs/cuda.md,
 * whose figures come from TOKDRAW_TRIALS=1000. */
#include "mirror.h"
#include "rules/dtype.h"
#include "shim.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/rows.h"
#include "support/sampling.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONG_HISTORY = 32768 };

static float logits[LARGE_ROW];
static int32_t prompt[LONG_HISTORY];
static tokdraw_context *cpu;

typedef struct work {
    double reads, doubles; /* for each token of the row, summed over the steps */
    size_t steps;
} work;

static struct {
    size_t size;
    tokdraw_cuda *cuda;
    tokdraw_cuda_rows rows;
} the;

/* A large row is in bf16, which gives it many ties. */
static void begin_row(size_t index, bool is_large) {
    if (is_large) large_real_row(index, logits);
    the.size = is_large ? LARGE_ROW : real_row(index, logits);
    static char stored[sizeof logits];
    tokdraw_dtype dtype = is_large ? TOKDRAW_BF16 : TOKDRAW_F32;
    store_row(logits, the.size, dtype, stored);
    shim.watched_size = the.size * tkd_dtype_size(dtype);
    shim.watched = mirror_upload(stored, shim.watched_size);

    tokdraw_vocab *vocab = vocab_of_size(the.size);
    tokdraw_cuda_capacity capacity = {sizeof capacity, vocab, 1, 1, 2 * (size_t)LONG_HISTORY, 0};
    the.cuda = tokdraw_cuda_new(-1, NULL);
    assert_int_equal(tokdraw_cuda_reserve(the.cuda, &capacity, NULL), TOKDRAW_OK);
    tokdraw_vocab_free(vocab);
    the.rows = (tokdraw_cuda_rows){.size = sizeof the.rows,
                                   .count = 1,
                                   .logits = shim.watched,
                                   .dtype = dtype,
                                   .columns = the.size,
                                   .slots = mirror_upload(&(int32_t){0}, sizeof(int32_t)),
                                   .tokens = mirror_upload(NULL, sizeof(int32_t))};
}

static void end_row(void) {
    tokdraw_cuda_free(the.cuda);
    cudaFree((void *)the.rows.logits);
    cudaFree((void *)the.rows.slots);
    cudaFree(the.rows.tokens);
}

/* Every step must also be one launch and nothing else, and give the CPU's token. */
static void count_steps(work *total, const char *settings, size_t history, size_t steps) {
    tokdraw_sequence *sequence = sequence_with(settings, the.size, prompt, history);
    tokdraw_sequence_set_seed(sequence, total->steps, 0);
    assert_int_equal(tokdraw_cuda_admit(the.cuda, 0, sequence, NULL, NULL), TOKDRAW_OK);
    for (size_t step = 0; step < steps; step++, total->steps++) {
        shim_state before = shim;
        size_t allocations = allocation_count();
        assert_int_equal(tokdraw_cuda_step(the.cuda, &the.rows, NULL, NULL), TOKDRAW_OK);
        assert_int_equal(shim.launches, before.launches + 1);
        assert_int_equal(shim.bytes_copied, before.bytes_copied);
        assert_int_equal(shim.waits, before.waits);
        assert_int_equal(allocation_count(), allocations);

        int32_t token;
        mirror_download(&token, the.rows.tokens, sizeof token);
        assert_int_equal(token, tokdraw_next(cpu, sequence, logits, the.size, NULL));
        total->reads += (double)(shim.bytes_read - before.bytes_read) / (double)shim.watched_size;
        total->doubles += (double)(shim.doubles - before.doubles) / (double)the.size;
    }
    tokdraw_sequence_free(sequence);
}

static const struct {
    const char *settings;
    size_t history;
    double most_reads;
} CASES[] = {
    {"{\"top_k\": 50, \"top_p\": 0.9}", 0, 1.2},
    {"{\"min_p\": 0.05}", 0, 1.2},
    {"{\"top_p\": 0.9}", 0, 1.2},
    {"{\"top_p\": 0.95, \"temperature\": 0.7}", 0, 1.2},
    {"{\"top_k\": 50, \"top_p\": 0.9, \"repetition_penalty\": 1.1}", 1024, 1.2},
    {"{\"typical_p\": 0.9}", 0, 1.5},
};
enum { CASE_COUNT = sizeof CASES / sizeof *CASES };

TEST(the_row_is_read_once_and_few_tokens_meet_double_precision) {
    const char *percent = getenv("TOKDRAW_TRIALS");
    size_t steps = percent ? strtoul(percent, NULL, 10) / 10 + 1 : 10;
    work totals[CASE_COUNT][2] = {0};
    for (size_t i = 0; i < 2 * (size_t)REAL_ROW_COUNT; i++) {
        begin_row(i / 2, i % 2);
        for (size_t which = 0; which < CASE_COUNT; which++) {
            count_steps(&totals[which][i % 2], CASES[which].settings, CASES[which].history, steps);
        }
        end_row();
    }
    bool holds = true;
    for (size_t which = 0; which < CASE_COUNT; which++) {
        printf("| `%s` |", CASES[which].settings);
        for (size_t is_large = 0; is_large < 2; is_large++) {
            work total = totals[which][is_large];
            double reads = total.reads / (double)total.steps;
            double doubles = total.doubles / (double)total.steps;
            printf(" %.2f | %.2f%% |", reads, 100 * doubles);
            holds &= reads >= 1 && reads <= CASES[which].most_reads && doubles < 0.02;
        }
        printf("\n");
    }
    assert_true(holds);
}

/* The counts are not 0 by default: min_keep needs the exact cut, over the whole row. */
TEST(an_exact_cut_is_counted) {
    work total = {0};
    begin_row(0, false);
    count_steps(&total, "{\"top_p\": 0.9, \"min_keep\": 2}", 0, 1);
    end_row();
    assert_true(total.reads > 2 && total.doubles > 1);
}

TEST(a_step_uploads_nothing_whatever_the_history) {
    work total = {0};
    begin_row(1, true);
    for (size_t history = 0; history <= LONG_HISTORY; history = history ? history * 8 : 8) {
        count_steps(
            &total,
            "{\"top_k\": 50, \"repetition_penalty\": 1.3, \"frequency_penalty\": 0.2, "
            "\"frequency_scope\": \"all\", \"dry_multiplier\": 0.8, \"dry_sequence_breakers\": "
            "[], \"no_repeat_ngram_size\": 3}",
            history, 2);
    }
    end_row();
}

int main(void) {
    cpu = tokdraw_context_new(NULL, NULL);
    rng random = {1};
    for (size_t i = 0; i < LONG_HISTORY; i++) {
        prompt[i] = (int32_t)random_below(&random, 1 + random_below(&random, 49152));
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_row_is_read_once_and_few_tokens_meet_double_precision),
        cmocka_unit_test(an_exact_cut_is_counted),
        cmocka_unit_test(a_step_uploads_nothing_whatever_the_history),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tokdraw_context_free(cpu);
    return failed;
}
