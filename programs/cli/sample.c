#include "cli/args.h"
#include "cli/clock.h"
#include "cli/draw.h"
#include "cli/input.h"
#include "cli/report.h"
#include "formats/file.h"

#include <inttypes.h>
#include <math.h>

enum { DEFAULT_SHOWN = 5, TIMED_CALLS = 9, BAR_WIDTH = 20 };

typedef struct sampling {
    cli_input input;
    tokdraw_sampler *sampler;
    tokdraw_context *context;
    size_t shown;
    bool json, seeded;
    uint64_t seed;
    /* Of the row in hand, whose sequence has accepted the token. */
    tokdraw_request request;
    tokdraw_result result;
    tokdraw_logprob *best; /* the likeliest survivors, best first */
    size_t best_count;
    double microseconds;
} sampling;

static void show_token(const sampling *work, int32_t token, int id_width, const char *after) {
    tkd_span text = draw_text_of(work->input.file.vocab, token);
    printf("%*d%s", id_width, token, text.length ? " " : "");
    if (text.length) file_put_text(stdout, text, TKD_AS_QUOTED);
    fputs(after, stdout);
}

static void show_survivor(const sampling *work, int32_t token) {
    static const char bar[BAR_WIDTH + 1] = "####################";
    double p = work->request.probs[token];
    char share[16] = "<0.01";
    if (p >= 5e-5) snprintf(share, sizeof share, "%.2f", 100 * p);
    printf("  %c %6s%%  %-*.*s ", token == work->result.token ? '>' : ' ', share, BAR_WIDTH,
           (int)lround(p * BAR_WIDTH), bar);
    show_token(work, token, 7, "\n");
}

static void show_pairs(const sampling *work, const tokdraw_logprob *pairs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        printf("  %9.4f ", (double)pairs[i].logprob);
        show_token(work, pairs[i].token, 7, "\n");
    }
}

static void show_draw(const sampling *work) {
    const tokdraw_result *result = &work->result;
    printf("  %" PRIu32 " of %zu tokens survive%s, with an entropy of %.2f nats%s\n",
           result->survivors, tokdraw_vocab_size(work->input.file.vocab),
           result->survivors == 1 ? "s" : "", fabs(result->entropy),
           result->xtc_fired ? "; XTC fired" : "");
    bool drawn_is_shown = work->best_count == 0;
    for (size_t i = 0; i < work->best_count; i++) {
        show_survivor(work, work->best[i].token);
        drawn_is_shown |= work->best[i].token == result->token;
    }
    if (!drawn_is_shown) show_survivor(work, result->token);
    const char *finish = draw_finish_name(draw_info(work->request.sequence).finish_reason);
    fputs("  drew ", stdout);
    show_token(work, result->token, 0, "");
    printf(" with seed %" PRIu64 " in %.1f microseconds%s%s\n", work->seed, work->microseconds,
           finish ? "; that finishes with " : "", finish ? finish : "");
    if (!work->request.top_logprobs) return;
    printf("  its log-probability is %.4f\n", (double)result->logprob);
    show_pairs(work, work->request.top_logprobs, result->top_count);
}

static void show_row(const sampling *work) {
    tkd_span prompt = work->input.file.prompts[work->request.row].text;
    printf("row %zu%s", work->request.row, prompt.bytes ? ", after " : "");
    if (prompt.bytes) file_put_text(stdout, prompt, TKD_AS_QUOTED);
    putchar('\n');
    if (work->result.token >= 0) show_draw(work);
    if (work->request.query_count) puts("  the queries' log-probabilities:");
    show_pairs(work, work->request.queries, work->request.query_count);
}

static void write_token(tkd_buffer *out, const sampling *work, int32_t token) {
    tkd_json_integer(out, "token", token);
    tkd_json_float(out, "prob", work->request.probs[token]);
    tkd_span text = draw_text_of(work->input.file.vocab, token);
    if (text.length) tkd_json_text(out, "text", text);
}

static void write_draw(tkd_buffer *out, const sampling *work) {
    write_token(out, work, work->result.token);
    tkd_json_unsigned(out, "survivors", work->result.survivors);
    tkd_json_float(out, "entropy", (float)fabs(work->result.entropy));
    tkd_json_raw(out, "xtc_fired", work->result.xtc_fired ? "true" : "false");
    tkd_json_raw(out, "top", "[");
    for (size_t i = 0; i < work->best_count; i++) {
        tkd_json_raw(out, NULL, "{");
        write_token(out, work, work->best[i].token);
        tkd_put(out, "}");
    }
    tkd_put(out, "]");
    draw_write_logprobs(out, &work->request, &work->result);
    tkd_json_number(out, "microseconds", round(10 * work->microseconds) / 10);
}

static void write_row(tkd_buffer *out, const sampling *work) {
    const tokdraw_request *request = &work->request;
    tkd_span prompt = work->input.file.prompts[request->row].text;
    tokdraw_sequence_info info = draw_info(request->sequence);
    if (work->result.token >= 0) write_draw(out, work);
    if (prompt.bytes) tkd_json_text(out, "prompt", prompt);
    tkd_json_unsigned(out, "seed", info.seed);
    if (request->query_count)
        draw_write_pairs(out, "queries", request->queries, request->query_count);
    draw_write_finish(out, &info);
    draw_write_warnings(out, work->sampler, "");
}

static bool set_up(const cli_args *args, sampling *work, tokdraw_error *error) {
    recording *file = &work->input.file;
    const int32_t *queries = NULL;
    size_t query_count = 0;
    if (!cli_size(args, "show", 0, INT32_MAX, &work->shown, error) ||
        !cli_input_open(args, &work->input, error) ||
        !cli_ids(args, "queries", &file->arena, &queries, &query_count, error))
        return false;
    work->sampler = cli_compile(cli_params(args, error), file->vocab, error);
    if (work->sampler) work->context = tokdraw_context_new(NULL, error);
    size_t size = tokdraw_vocab_size(file->vocab);
    if (!work->context ||
        !draw_request_init(&work->request, work->sampler, size, &file->arena, error))
        return false;
    work->request.statistics = true;
    work->best = tkd_arena_array(&file->arena, size, sizeof *work->best);
    return work->best ? draw_set_queries(&work->request, queries, query_count, &file->arena, error)
                      : FAIL_MEMORY(error);
}

static bool draw(sampling *work, tokdraw_sequence *sequence, tokdraw_error *error) {
    const recording *file = &work->input.file;
    const tokdraw_request *request = &work->request;
    if (!draw_one(work->context, &file->logits, request, &work->result, error))
        return error->code == TOKDRAW_FINISHED && request->query_count; /* those are answered */
    /* The time is of the draw as an engine would make it, without what is only for show. */
    tokdraw_request bare = {
        .sequence = sequence, .row = request->row, .top_logprobs = request->top_logprobs};
    double times[TIMED_CALLS];
    for (size_t i = 0; i < TIMED_CALLS; i++) {
        double start = clock_microseconds();
        if (!draw_one(work->context, &file->logits, &bare, &(tokdraw_result){0}, error))
            return false;
        times[i] = clock_microseconds() - start;
    }
    work->microseconds = clock_median(times, TIMED_CALLS);

    size_t count = 0;
    for (size_t id = 0; work->shown && id < tokdraw_vocab_size(file->vocab); id++)
        if (isfinite(request->logprobs[id]))
            work->best[count++] = (tokdraw_logprob){(int32_t)id, request->logprobs[id]};
    draw_rank(work->best, count);
    work->best_count = count < work->shown ? count : work->shown;
    return tokdraw_accept(sequence, work->result.token, &work->result, error) == TOKDRAW_OK;
}

static bool sample_row(sampling *work, size_t row, tokdraw_error *error) {
    const recorded_prompt *prompt = &work->input.file.prompts[row];
    tokdraw_sequence *sequence =
        tokdraw_sequence_new(work->sampler, prompt->ids, prompt->id_count, error);
    work->request.sequence = sequence;
    work->request.row = row;
    if (sequence) { /* Every row gets the first one's seed, so that one --seed repeats them all. */
        if (!work->seeded) work->seed = draw_info(sequence).seed;
        work->seeded = true;
        tokdraw_sequence_set_seed(sequence, work->seed, draw_info(sequence).choice_index);
    }
    bool ok = sequence && draw(work, sequence, error);
    if (work->json) {
        tkd_buffer out = {0};
        tkd_put(&out, "{");
        tkd_json_unsigned(&out, "row", row);
        if (ok) write_row(&out, work);
        if (!ok) draw_write_error(&out, error);
        ok = draw_print(&out, error) && ok;
    } else if (ok) {
        show_row(work);
    }
    tokdraw_sequence_free(sequence);
    return ok || draw_fail_in_row(error, row);
}

static int run(const cli_args *args) {
    tokdraw_error error;
    sampling work = {.shown = DEFAULT_SHOWN, .json = cli_flag(args, "json")};
    bool ready = set_up(args, &work, &error);
    int status = ready ? CLI_SUCCESS : cli_fail(&error);
    for (size_t row = work.input.first_row; ready && row < work.input.end_row && cli_flush();
         row++) {
        if (!work.json && row > work.input.first_row) putchar('\n');
        if (!sample_row(&work, row, &error)) status = cli_fail(&error);
    }
    tokdraw_context_free(work.context);
    tokdraw_sampler_free(work.sampler);
    recording_free(&work.input.file);
    return status;
}

static const cli_option options[] = {
    CLI_INPUT_OPTIONS,
    {"show", "N", "List this many survivors. Default: 5.", 0},
    {"queries", "IDS", "Give these tokens' log-probabilities too.", 0},
    {"json", NULL, "Write one JSON object for each row.", 0},
    {0}};

const cli_command sample_command = {
    .name = "sample",
    .operands = "[FILE]",
    .max_operands = 1,
    .summary = "Draw a token from each row of a logits file",
    .description = "FILE is .npy, safetensors, JSON or plain numbers; without it, or as -, "
                   "standard input is read. "
                   "Each row is drawn on its own, and one that fails does not stop the rest. "
                   "If NAME.json beside the file holds the prompts and the tokens' texts, they are "
                   "used and shown.",
    .examples = "echo 2.0 1.5 0.3 -1 | tokdraw sample --top-p 0.9 --seed 7\n"
                "tokdraw sample data/gpt2.safetensors --row 1 --temperature 0.8 --min-p 0.05\n"
                "tokdraw sample logits.npy --prompt-ids 5,17,5 --repetition-penalty 1.2 --json\n"
                "tokdraw sample logits.npy --preset generation_config.json --temperature 1\n",
    .options = options,
    .takes_params = true,
    .run = run,
};
