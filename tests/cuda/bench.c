/* Times a step in slots against one read of the same logits, and prints a Markdown table of medians
 * in microseconds. Before each timing the device reads far more than its caches hold, which also
 * keeps it busy while the host enqueues. So a time is the kernel's alone, with cold caches.
 *
 * usage: bench [quick]    `quick` is small enough for the shim, whose times mean nothing */
#include "mirror.h"
#include "rules/dtype.h"
#include "support/rows.h"

#include <stdio.h>
#include <stdlib.h>

cudaError_t read_on_device(void *bytes, size_t size, cudaStream_t stream);

enum { MOST_ROWS = 256, MOST_ROUNDS = 51, PROMPT = 1024, LONG_PROMPT = 32768, TOP = 20 };

#define USUAL "\"top_k\": 50, \"top_p\": 0.9"
#define PENALTIES "\"repetition_penalty\": 1.1, \"frequency_penalty\": 0.1"
static const struct {
    const char *settings;
    size_t prompt_count;
    bool has_target;
} CASES[] = {
    {"{" USUAL ", " PENALTIES "}", PROMPT, true},
    {"{\"top_p\": 0.9, " PENALTIES "}", PROMPT, true},
    {"{\"min_p\": 0.05, " PENALTIES "}", PROMPT, true},
    {"{" USUAL "}", PROMPT, false},
    {"{\"top_p\": 0.9}", PROMPT, false},
    {"{\"typical_p\": 0.9}", PROMPT, false},
    {"{" USUAL ", " PENALTIES "}", LONG_PROMPT, false},
    {"{" USUAL ", \"dry_multiplier\": 0.8, \"dry_sequence_breakers\": []}", LONG_PROMPT, false},
    {"{" USUAL ", \"top_logprobs\": 20}", PROMPT, false},
};

static struct {
    size_t rounds, evicting_size, most_rows;
    tokdraw_vocab *vocab;
    tokdraw_cuda *cuda;
    cudaStream_t stream;
    cudaEvent_t start, end;
    void *evicting, *logits;
    tokdraw_cuda_rows rows;
    size_t targets, met;
} the;

static int ascending(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static double median_time(bool only_reads) {
    float times[MOST_ROUNDS];
    size_t size = the.rows.count * the.rows.row_stride;
    for (size_t round = 0; round < the.rounds; round++) {
        bool timed = !read_on_device(the.evicting, the.evicting_size, the.stream) &&
                     !cudaEventRecord(the.start, the.stream) &&
                     (only_reads ? !read_on_device((void *)the.rows.logits, size, the.stream)
                                 : !tokdraw_cuda_step(the.cuda, &the.rows, the.stream, NULL)) &&
                     !cudaEventRecord(the.end, the.stream) && !cudaEventSynchronize(the.end) &&
                     !cudaEventElapsedTime(&times[round], the.start, the.end);
        mirror_require(timed, "a timing failed");
    }
    qsort(times, the.rounds, sizeof *times, ascending);
    return 1000.0 * times[the.rounds / 2];
}

static void upload_rows(tokdraw_dtype dtype) {
    static float logits[LARGE_ROW];
    size_t stride = LARGE_ROW * tkd_dtype_size(dtype), count = the.most_rows + REAL_ROW_COUNT;
    char *rows = malloc(count * stride);
    mirror_require(rows, "no memory");
    for (size_t row = 0; row < count; row++) {
        large_real_row(row % REAL_ROW_COUNT, logits);
        store_row(logits, LARGE_ROW, dtype, rows + row * stride);
    }
    cudaFree(the.logits);
    the.logits = mirror_upload(rows, count * stride);
    the.rows.dtype = dtype;
    the.rows.row_stride = stride;
    free(rows);
}

/* Each slot has its own seed and prompt, whose ids lean low, as a text's do. */
static void admit_all(const char *settings, size_t prompt_count) {
    static int32_t prompt[LONG_PROMPT];
    for (size_t slot = 0; slot < the.rows.count; slot++) {
        rng random = {slot + 1};
        for (size_t i = 0; i < prompt_count; i++) {
            double share = random_between(&random, 0, 1);
            prompt[i] = (int32_t)(share * share * share * share * REAL_ROW_MOST);
        }
        tokdraw_sequence *sequence = mirror_sequence(the.vocab, settings, prompt, prompt_count);
        tokdraw_sequence_set_seed(sequence, slot, 0);
        mirror_require(!tokdraw_cuda_admit(the.cuda, slot, sequence, the.stream, NULL), settings);
        tokdraw_sequence_free(sequence);
    }
}

/* A batch too small to hold every real row is timed on each in turn, and gets their mean. */
static void time_case(size_t which, size_t count) {
    the.rows.count = count;
    size_t turns = count < REAL_ROW_COUNT && the.rounds > 1 ? REAL_ROW_COUNT : 1;
    double read = 0, step = 0;
    for (size_t turn = 0; turn < turns; turn++) {
        the.rows.logits = (char *)the.logits + turn * the.rows.row_stride;
        admit_all(CASES[which].settings, CASES[which].prompt_count);
        read += median_time(true) / (double)turns;
        step += median_time(false) / (double)turns;
    }
    int32_t tokens[MOST_ROWS];
    mirror_download(tokens, the.rows.tokens, count * sizeof *tokens);
    for (size_t i = 0; i < count; i++) mirror_require(tokens[i] >= 0, "a row failed");

    bool has_target = CASES[which].has_target && (count == 1 || count == the.most_rows);
    bool met = has_target && step <= (count == 1 ? 15 : 2 * read);
    the.targets += has_target;
    the.met += met;
    printf("| `%s` | %zu | %s | %zu | %.1f | %.1f | %.2f | %s |\n", CASES[which].settings,
           CASES[which].prompt_count, the.rows.dtype == TOKDRAW_F32 ? "f32" : "bf16", count, read,
           step, step / read,
           met          ? "met"
           : has_target ? "MISSED"
                        : "");
    (void)fflush(stdout);
}

static void set_up(void) {
    the.vocab = mirror_vocab(LARGE_ROW);
    the.cuda = mirror_cuda();
    tokdraw_cuda_capacity capacity = {sizeof capacity, the.vocab, the.most_rows,
                                      .history = LONG_PROMPT + MOST_ROUNDS + 1};
    the.evicting = mirror_upload(NULL, the.evicting_size);
    mirror_require(!tokdraw_cuda_reserve(the.cuda, &capacity, NULL) &&
                       !cudaStreamCreateWithFlags(&the.stream, cudaStreamNonBlocking) &&
                       !cudaEventCreateWithFlags(&the.start, 0) &&
                       !cudaEventCreateWithFlags(&the.end, 0) &&
                       !cudaMemsetAsync(the.evicting, 0, the.evicting_size, the.stream),
                   "no room");
    int32_t slots[MOST_ROWS];
    for (int32_t i = 0; i < MOST_ROWS; i++) slots[i] = i;
    the.rows = (tokdraw_cuda_rows){
        .size = sizeof the.rows,
        .columns = LARGE_ROW,
        .slots = mirror_upload(slots, sizeof slots),
        .tokens = mirror_upload(NULL, sizeof slots),
        .top_logprobs = mirror_upload(NULL, sizeof(tokdraw_logprob[MOST_ROWS][TOP]))};
}

int main(int argc, char **argv) {
    (void)argv;
    bool quick = argc > 1;
    the.rounds = quick ? 1 : MOST_ROUNDS;
    the.evicting_size = quick ? 64 : (size_t)1 << 29;
    the.most_rows = quick ? 2 : MOST_ROWS;
    set_up();
    printf("| settings | prompt | type | batch | read | step | step / read | target |\n"
           "|---|---|---|---|---|---|---|---|\n");
    for (int is_f32 = 0; is_f32 <= !quick; is_f32++) {
        upload_rows(is_f32 ? TOKDRAW_F32 : TOKDRAW_BF16);
        for (size_t which = 0; which < sizeof CASES / sizeof *CASES; which++) {
            the.rows.top_count = strstr(CASES[which].settings, "top_logprobs") ? TOP : 0;
            time_case(which, 1);
            if (!quick) time_case(which, 16);
            time_case(which, the.most_rows);
        }
    }
    printf(
        "\n%zu of %zu targets met. They are for an H100: 15 us at batch 1, and two reads at 256.\n",
        the.met, the.targets);
    return EXIT_SUCCESS;
}
