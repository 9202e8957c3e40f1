#include "cli/args.h"
#include "cli/clock.h"
#include "cli/draw.h"
#include "cli/input.h"
#include "cli/report.h"
#include "formats/file.h"

#include <math.h>

enum { SYNTHETIC_SIZE = 128256, MAX_SYNTHETIC_SIZE = 1 << 22, HISTORY = 1024, MAX_ROWS = 6 };
enum { SYNTHETIC_ROWS = 2, DEFAULT_ROUNDS = 200, MAX_ROUNDS = 1000000 };

typedef struct setting {
    const char *label, *json; /* NULL JSON stands for the command line's settings */
    bool needs_history;
} setting;

static const setting usual_settings[] = {
    {"greedy", "{\"temperature\": 0}", false},
    {"temperature 0.8", "{\"temperature\": 0.8}", false},
    {"min-p 0.05", "{\"min_p\": 0.05}", false},
    {"top-k 40, top-p 0.95, min-p 0.05", "{\"top_k\": 40, \"top_p\": 0.95, \"min_p\": 0.05}",
     false},
    {"top-p 0.9", "{\"top_p\": 0.9}", false},
    {"typical 0.9", "{\"typical_p\": 0.9}", false},
    {"top-k 40, penalty on 1,024 tokens", "{\"top_k\": 40, \"repetition_penalty\": 1.1}", true},
    {0}};
static const setting given_settings[] = {{"the settings given", NULL, false}, {0}};

typedef struct bench {
    const cli_args *args;
    cli_input input;
    tokdraw_context *context;
    size_t rounds;
    double *times, *baseline_times;
} bench;

/* The baseline is the least that any sampler must do: one vector maximum over the row. A 16-bit row
 * is read as integers, which skips the widening. Independent lanes let the compiler vectorise
 * without reordering anything, and there are enough of them to hide each maximum's latency. */
enum { LANES = 64 };

#define INLINE static inline __attribute__((always_inline))

#define DEFINE_MAXIMUM(name, type, lowest)                                                         \
    INLINE float name(const type values[], size_t count) {                                         \
        type lanes[LANES], best = lowest;                                                          \
        for (size_t i = 0; i < LANES; i++) lanes[i] = lowest;                                      \
        for (; count >= LANES; count -= LANES, values += LANES)                                    \
            for (size_t i = 0; i < LANES; i++)                                                     \
                lanes[i] = (type)(lanes[i] > values[i] ? lanes[i] : values[i]);                    \
        for (size_t i = 0; i < LANES; i++) best = (type)(best > lanes[i] ? best : lanes[i]);       \
        for (size_t i = 0; i < count; i++) best = (type)(best > values[i] ? best : values[i]);     \
        return (float)best;                                                                        \
    }

DEFINE_MAXIMUM(maximum_f32, float, -INFINITY)
DEFINE_MAXIMUM(maximum_i16, int16_t, INT16_MIN)

INLINE float maximum(const void *row, tokdraw_dtype dtype, size_t count) {
    return dtype == TOKDRAW_F32 ? maximum_f32(row, count) : maximum_i16(row, count);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static float maximum_avx2(const void *row, tokdraw_dtype dtype,
                                                          size_t count) {
    return maximum(row, dtype, count);
}

__attribute__((target("avx512bw"))) static float maximum_avx512(const void *row,
                                                                tokdraw_dtype dtype, size_t count) {
    return maximum(row, dtype, count);
}
#endif

static float baseline_maximum(const void *row, tokdraw_dtype dtype, size_t count) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw")) return maximum_avx512(row, dtype, count);
    if (__builtin_cpu_supports("avx2")) return maximum_avx2(row, dtype, count);
#endif
    return maximum(row, dtype, count);
}

static size_t next_below(uint64_t *state, size_t bound) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (size_t)(*state >> 32) % bound;
}

/* Probability falls as a power of rank, and the ranks are shuffled over the ids. */
static void fill_zipf(float *row, size_t size, double exponent) {
    uint64_t state = 1;
    for (size_t rank = 0; rank < size; rank++) {
        size_t place = next_below(&state, rank + 1);
        row[rank] = row[place];
        row[place] = (float)(-exponent * log((double)rank + 1));
    }
}

static bool make_synthetic(const cli_args *args, cli_input *input, tokdraw_error *error) {
    const char *option = cli_input_option(args);
    if (option && strcmp(option, "vocab-size") != 0)
        return FAIL_INPUT(error, "--%s needs a FILE", option);
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    size_t size = SYNTHETIC_SIZE;
    if (!cli_size(args, "vocab-size", 1, MAX_SYNTHETIC_SIZE, &size, error)) return false;
    float *data = calloc(SYNTHETIC_ROWS * size, sizeof *data);
    input->file.logits = (logits_table){data, TOKDRAW_F32, SYNTHETIC_ROWS, size};
    input->file.prompts = calloc(SYNTHETIC_ROWS, sizeof *input->file.prompts);
    if (!data || !input->file.prompts) return FAIL_MEMORY(error);
    fill_zipf(data, size, 2.0);        /* peaked */
    fill_zipf(data + size, size, 1.1); /* flat */
    input->end_row = SYNTHETIC_ROWS;
    spec.token_count = size;
    input->file.vocab = tokdraw_vocab_new(&spec, error);
    return input->file.vocab != NULL;
}

static bool set_up(bench *work, tokdraw_error *error) {
    const cli_args *args = work->args;
    tokdraw_params *params = cli_params(args, error); /* to refuse a bad flag before any output */
    if (!params) return false;
    tokdraw_params_free(params);
    if (!cli_size(args, "rounds", 1, MAX_ROUNDS, &work->rounds, error)) return false;
    if (!(cli_operand(args, 0) ? cli_input_open : make_synthetic)(args, &work->input, error))
        return false;
    if (!logits_convert(&work->input.file.logits, cli_value(args, "dtype"), error))
        return FAIL_IN(error, "--dtype");
    if (work->input.end_row - work->input.first_row > MAX_ROWS) work->input.end_row = MAX_ROWS;
    work->times = tkd_arena_array(&work->input.file.arena, 2 * work->rounds, sizeof *work->times);
    if (!work->times) return FAIL_MEMORY(error);
    work->baseline_times = work->times + work->rounds;
    work->context = tokdraw_context_new(NULL, error);
    return work->context != NULL;
}

static tokdraw_sequence *start(const bench *work, const tokdraw_sampler *sampler,
                               bool needs_history, size_t row, tokdraw_error *error) {
    const recorded_prompt *prompt = &work->input.file.prompts[row];
    if (!needs_history) return tokdraw_sequence_new(sampler, prompt->ids, prompt->id_count, error);
    int32_t history[HISTORY];
    uint64_t state = 2;
    for (size_t i = 0; i < HISTORY; i++)
        history[i] = (int32_t)next_below(&state, tokdraw_vocab_size(work->input.file.vocab));
    return tokdraw_sequence_new(sampler, history, HISTORY, error);
}

/* The baseline and the draw alternate, so that both meet the same machine. */
static bool measure(const bench *work, tokdraw_sequence *sequence, tokdraw_request *request,
                    tokdraw_error *error) {
    const logits_table *logits = &work->input.file.logits;
    size_t size = tokdraw_vocab_size(work->input.file.vocab);
    tokdraw_result result;
    request->sequence = sequence;
    for (size_t round = 0; round < work->rounds; round++) {
        tokdraw_sequence_set_seed(sequence, round, 0);
        double before = clock_microseconds();
        volatile float maximum =
            baseline_maximum(logits_row(logits, request->row), logits->dtype, size);
        (void)maximum;
        double between = clock_microseconds();
        if (!draw_one(work->context, logits, request, &result, error)) return false;
        work->times[round] = clock_microseconds() - between;
        work->baseline_times[round] = between - before;
    }
    return true;
}

static void show_line(const bench *work, const char *label, size_t row) {
    double time = clock_median(work->times, work->rounds);
    double baseline_time = clock_median(work->baseline_times, work->rounds);
    printf("| %-33s | ", label);
    if (cli_operand(work->args, 0))
        printf("%-6zu", row);
    else
        printf("%-6s", row ? "flat" : "peaked");
    printf(" | %8.1f | %8.1f | %7.1f |\n", time, baseline_time, time / fmax(baseline_time, 1e-3));
}

static bool run_setting(bench *work, const setting *chosen, tokdraw_error *error) {
    const char *json = chosen->json;
    tokdraw_params *params = json ? tokdraw_params_new(NULL, error) : cli_params(work->args, error);
    if (params && json && tokdraw_params_set_json(params, NULL, json, strlen(json), error)) {
        tokdraw_params_free(params);
        return false;
    }
    tokdraw_sampler *sampler = cli_compile(params, work->input.file.vocab, error);
    if (!sampler) return false;
    tokdraw_request request = {0};
    bool ok = draw_request_init(&request, sampler, 0, &work->input.file.arena, error);
    for (request.row = work->input.first_row; ok && request.row < work->input.end_row;
         request.row++) {
        tokdraw_sequence *sequence =
            start(work, sampler, chosen->needs_history, request.row, error);
        ok = (sequence && measure(work, sequence, &request, error)) ||
             draw_fail_in_row(error, request.row);
        if (ok) show_line(work, chosen->label, request.row);
        tokdraw_sequence_free(sequence);
    }
    tokdraw_sampler_free(sampler);
    return ok;
}

static void show_heading(const bench *work) {
    const recording *file = &work->input.file;
    const char *path = cli_operand(work->args, 0);
    const char *source = path ? file_label(path) : "Synthetic Zipf-shaped rows";
    file_put_text(stdout, tkd_span_of(source), TKD_AS_LINE);
    printf(": %zu %s logits a row", tokdraw_vocab_size(file->vocab),
           logits_dtype_name(file->logits.dtype));
    if (file->logits.rows > MAX_ROWS && !cli_flag(work->args, "row"))
        printf(", the first %d of %zu rows", MAX_ROWS, file->logits.rows);
    printf(", %s, one thread.\nMedian microseconds of %zu draws. The floor is one vector maximum "
           "over the row.\n\n",
           tokdraw_context_isa(work->context), work->rounds);
    puts("| setting                           | row    |  tokdraw |    floor | x floor |\n"
         "|-----------------------------------|--------|---------:|---------:|--------:|");
}

static int run(const cli_args *args) {
    tokdraw_error error;
    bench work = {.args = args, .rounds = DEFAULT_ROUNDS};
    bool ok = set_up(&work, &error);
    if (ok) show_heading(&work);
    bool given = args->preset_count || args->flag_count || cli_flag(args, "params");
    const setting *chosen = given ? given_settings : usual_settings;
    for (; ok && chosen->label && cli_flush(); chosen++) ok = run_setting(&work, chosen, &error);
    tokdraw_context_free(work.context);
    recording_free(&work.input.file);
    return ok ? CLI_SUCCESS : cli_fail(&error);
}

static const cli_option options[] = {
    CLI_INPUT_OPTIONS,
    {"dtype", "TYPE", "Round f32 rows to f16 or bf16 first.", 0},
    {"rounds", "N", "Draws for each line of the table. Default: 200.", 0},
    {0}};

const cli_command bench_command = {
    .name = "bench",
    .operands = "[FILE]",
    .max_operands = 1,
    .summary = "Time sampling on this machine, against the cost of reading the row",
    .description = "Times the usual settings, or those given, on the first rows of FILE. Without a "
                   "file it uses two synthetic rows, "
                   "a peaked and a flat one, of --vocab-size logits (128256).",
    .examples = "tokdraw bench\n"
                "tokdraw bench data/gpt2.safetensors --row 3\n"
                "tokdraw bench --vocab-size 262144 --dtype bf16 --top-p 0.95\n",
    .options = options,
    .takes_params = true,
    .run = run,
};
