/* tokdraw generate: one completion, or a chat, on standard output. */
#include "cli/clock.h"
#include "cli/report.h"
#include "engine/options.h"
#include "engine/scheduler.h"
#include "formats/file.h"
#include "formats/value.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_FILE_BYTES (64 * MIB)

/* Each takes a whole context of the cache, so further beams take turns. */
enum { MOST_SLOTS = 16 };

typedef struct session {
    const cli_args *args;
    language_model *model;
    grammar *grammar_host;
    scheduler *engine;
    job_options options;
    tkd_buffer text, suffix, grammar; /* the bytes of each are NULL if it was not given */
    chat_message *messages;
    size_t message_count, message_room;
    tkd_arena arena; /* for their contents, and a schema */
    bool has_seed;   /* the first turn's, which the later turns keep */
    uint64_t seed;
    job work;
} session;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number) {
    (void)number;
    interrupted = 1;
}

static bool read_text(const char *name, const char *value, const char *path, tkd_buffer *text,
                      tokdraw_error *error) {
    if (value && path) return FAIL_INPUT(error, "give the %s or its file, not both", name);
    if (!path) return !value || tkd_put(text, value) || FAIL_MEMORY(error);
    return file_read_text(path, MOST_FILE_BYTES, text, error) ||
           FAIL_IN(error, "%s", file_label(path));
}

static bool read_confidence(const cli_args *args, double *confidence, tokdraw_error *error) {
    const char *text = cli_value(args, "min-confidence");
    if (!text) return true;
    tkd_value given = tkd_string_value(tkd_span_of(text));
    if (tkd_as_number(&given, confidence) && *confidence >= 0 && *confidence <= 1) return true;
    return FAIL_INPUT(error, "--min-confidence must be a number from 0 to 1, not \"%s\"", text);
}

static bool read_grammar(session *run, tokdraw_error *error) {
    static const struct {
        const char *name, *file;
        grammar_kind kind;
    } ways[] = {{"grammar", "grammar-file", GRAMMAR_GBNF},
                {"json-schema", "json-schema-file", GRAMMAR_JSON_SCHEMA},
                {"regex", NULL, GRAMMAR_REGEX},
                {"json-object", NULL, GRAMMAR_JSON_OBJECT}};
    grammar_spec *spec = &run->options.grammar;
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        const char *value = cli_value(run->args, ways[i].name);
        const char *path = ways[i].file ? cli_value(run->args, ways[i].file) : NULL;
        if (!value && !path) continue;
        if (spec->name)
            return FAIL_INPUT(error, "give --%s or --%s, not both", spec->name, ways[i].name);
        if (!read_text(ways[i].name, value, path, &run->grammar, error)) return false;
        *spec = (grammar_spec){ways[i].kind, ways[i].name,
                               tkd_string_value(tkd_contents(&run->grammar))};
    }
    return spec->kind != GRAMMAR_JSON_SCHEMA ||
           value_parse(tkd_contents(&run->grammar), &run->arena, &spec->source, error) ||
           FAIL_IN(error, "%s", spec->name);
}

static bool read_options(session *run, tokdraw_error *error) {
    const cli_args *args = run->args;
    bool chat = cli_flag(args, "chat");
    run->options =
        (job_options){.code = {cli_flag(args, "stop-brackets"), cli_flag(args, "stop-indent"), 0},
                      .regenerate = cli_value(args, "regenerate") != NULL};
    if (!read_text("prompt", cli_operand(args, 0), cli_value(args, "prompt-file"), &run->text,
                   error) ||
        !read_text("suffix", cli_value(args, "suffix"), cli_value(args, "suffix-file"),
                   &run->suffix, error) ||
        !read_grammar(run, error))
        return false;
    if (!chat && !run->text.bytes)
        return FAIL_INPUT(error, "give a prompt, --prompt-file or --chat");
    if (chat && run->suffix.bytes) return FAIL_INPUT(error, "--suffix does not go with --chat");
    if (!chat && (cli_value(args, "system") || cli_value(args, "chat-template")))
        return FAIL_INPUT(error, "--system and --chat-template need --chat");
    return cli_size(args, "regenerate", 0, RETRIES_MOST, &run->options.first_retry, error) &&
           read_confidence(args, &run->options.min_confidence, error);
}

static bool make_prompt(session *run, tokdraw_error *error) {
    prompt *out = &run->work.prompts[run->work.prompt_count++];
    if (run->messages)
        return prompt_from_chat(run->model, cli_value(run->args, "chat-template"), run->messages,
                                run->message_count, false, out, error);
    tkd_span text = tkd_contents(&run->text);
    if (!run->suffix.bytes) return prompt_from_text(run->model, text, out, error);
    job_set_suffix(&run->work, tkd_contents(&run->suffix));
    return prompt_from_gap(run->model, text, tkd_contents(&run->suffix), out, error);
}

static bool make_job(session *run, tokdraw_error *error) {
    job *work = &run->work;
    job_clear(work);
    work->model = run->model;
    work->grammar_host = run->grammar_host;
    work->options = run->options;
    unsigned defaults = (run->suffix.bytes || run->options.regenerate ? JOB_GREEDY : 0) |
                        (run->messages ? JOB_FRESH : 0) |
                        (run->options.grammar.kind ? JOB_EXACT : 0);
    work->params = options_params(run->args, run->model, defaults, error);
    if (!work->params || !make_prompt(run, error) || !job_prepare(work, error)) return false;
    if (!run->has_seed) {
        cli_warn_all(work->sampler);
        if (work->top_logprobs >= 0) cli_warn("generate shows no log-probabilities; serve does");
        run->seed = work->seed;
        run->has_seed = true;
    }
    work->seed = run->seed;
    return true;
}

/* A file or a pipe gets the text as it is. A terminal must not be steered by it. */
static void show(const char *text, size_t length) {
    if (isatty(STDOUT_FILENO)) {
        file_put_text(stdout, (tkd_span){text, length}, TKD_AS_PROSE);
    } else {
        fwrite(text, 1, length, stdout);
    }
}

/* As on a terminal, or with 2>&1. Only then does the text get a newline that the model did not
 * write. */
static bool summary_follows_text(void) {
    if (isatty(STDOUT_FILENO)) return true;
    struct stat text;
    struct stat summary;
    return fstat(STDOUT_FILENO, &text) == 0 && fstat(STDERR_FILENO, &summary) == 0 &&
           text.st_dev == summary.st_dev && text.st_ino == summary.st_ino;
}

static void summarise(const session *run, scheduler_counts before, double writing_seconds) {
    const choice *one = &run->work.choices[0];
    scheduler_counts after = scheduler_get_counts(run->engine);
    uint64_t drawn = after.drawn_tokens - before.drawn_tokens;
    double sampling = after.sample_seconds - before.sample_seconds;
    double masking = after.grammar_seconds - before.grammar_seconds;
    const char *reason = one->finish_reason ? one->finish_reason : "interrupted";
    fprintf(stderr, "seed %" PRIu64 ", %zu tokens (%s)", run->seed, one->token_count, reason);
    /* The first token comes with the prompt, so the rate is that of the rest. */
    if (drawn > 1) fprintf(stderr, ", %.1f tokens/s", (double)(drawn - 1) / writing_seconds);
    fprintf(stderr, ", sampling %.2f ms", 1e3 * sampling);
    if (drawn) fprintf(stderr, " (%.0f us a token)", 1e6 * sampling / (double)drawn);
    if (masking > 0) fprintf(stderr, ", grammar %.0f ms", 1e3 * masking);
    fputc('\n', stderr);
}

/* It waits for the first job, which says how many beams there are. */
static bool start_engine(session *run, tokdraw_error *error) {
    size_t slots = run->work.beam_count < MOST_SLOTS ? run->work.beam_count : MOST_SLOTS;
    if (slots > 1 && !model_set_slots(run->model, slots, error)) return false;
    run->engine = scheduler_new(run->model, error);
    return run->engine != NULL;
}

/* Control-C ends the text, not the program. If standard output fails, main says so. */
static bool complete(session *run, tokdraw_error *error) {
    if (!make_job(run, error) || (!run->engine && !start_engine(run, error))) return false;
    job *work = &run->work;
    const choice *one = &work->choices[0];
    scheduler_counts before = scheduler_get_counts(run->engine);
    double first_token_time = 0;
    size_t shown = 0;
    struct sigaction previous;
    interrupted = 0;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              &previous);
    scheduler_add(run->engine, work);
    while (!work->done) {
        bool is_reading = scheduler_get_counts(run->engine).drawn_tokens == before.drawn_tokens;
        scheduler_step(run->engine);
        if (is_reading) first_token_time = clock_microseconds();
        show(one->text + shown, one->text_length - shown);
        shown = one->text_length;
        if (interrupted || !cli_flush()) scheduler_remove(run->engine, work);
    }
    sigaction(SIGINT, &previous, NULL);

    if (run->messages || (shown > 0 && summary_follows_text())) putchar('\n');
    if (work->failed) *error = work->error;
    if (!work->failed && cli_flush())
        summarise(run, before, 1e-6 * (clock_microseconds() - first_token_time));
    return !work->failed;
}

static bool add_message(session *run, const char *role, const char *content, size_t length,
                        tokdraw_error *error) {
    char *copy = tkd_arena_string(&run->arena, content, length);
    if (!copy || !TKD_RESERVE(run->messages, run->message_room, run->message_count + 1))
        return FAIL_MEMORY(error);
    run->messages[run->message_count++] = (chat_message){role, {copy, length}};
    return true;
}

static bool take_turn(session *run, const char *said, size_t length, tokdraw_error *error) {
    if (!add_message(run, "user", said, length, error) || !complete(run, error)) return false;
    const choice *answer = &run->work.choices[0];
    return add_message(run, "assistant", answer->text, answer->text_length, error);
}

static bool chat(session *run, tokdraw_error *error) {
    const char *system = cli_value(run->args, "system");
    if (system && !add_message(run, "system", system, strlen(system), error)) return false;
    if (run->text.bytes) return take_turn(run, run->text.bytes, run->text.length, error);
    char *line = NULL;
    size_t room = 0;
    bool ok = true;
    while (ok && cli_flush()) {
        if (isatty(STDIN_FILENO)) fputs("> ", stderr);
        ssize_t length = getline(&line, &room, stdin);
        if (length < 0) break;
        while (length > 0 && tkd_is_one_of(line[length - 1], "\r\n")) length--;
        if (length > 0) ok = take_turn(run, line, (size_t)length, error);
    }
    free(line);
    return ok;
}

static bool start(session *run, tokdraw_error *error) {
    if (run->options.grammar.kind) run->grammar_host = grammar_new_host(error);
    if (run->options.grammar.kind && !run->grammar_host) return false;
    run->model = options_load_model(run->args, 1, error);
    if (!run->model ||
        (run->grammar_host && !grammar_set_model(run->grammar_host, run->model, error)))
        return false;
    if (isatty(STDERR_FILENO)) options_warn(run->model, cli_flag(run->args, "chat"));
    return true;
}

static int generate(const cli_args *args) {
    tokdraw_error error;
    session run = {.args = args};
    tkd_arena_init(&run.arena);
    bool ok = read_options(&run, &error) && start(&run, &error) &&
              (cli_flag(args, "chat") ? chat(&run, &error) : complete(&run, &error));
    job_clear(&run.work);
    scheduler_free(run.engine);
    grammar_free(run.grammar_host);
    model_free(run.model);
    tkd_arena_release(&run.arena);
    free(run.messages);
    tkd_buffer_free(&run.text);
    tkd_buffer_free(&run.suffix);
    tkd_buffer_free(&run.grammar);
    return ok ? CLI_SUCCESS : cli_fail(&error);
}

static const cli_option options[] = {
    ENGINE_OPTIONS,
    {"prompt-file", "FILE", "Read the prompt from a file; - is standard input.", 0},
    {"chat", NULL, "Answer the prompt, or without one, each line of standard input.", 0},
    {"system", "TEXT", "The chat's system message.", 0},
    {"grammar", "GBNF", "Allow only text that this grammar matches.", 0},
    {"grammar-file", "FILE", "Read the grammar from a file.", 0},
    {"json-object", NULL, "Allow only a JSON object.", 0},
    {"json-schema", "JSON", "Allow only JSON that fits this schema.", 0},
    {"json-schema-file", "FILE", "Read the schema from a file.", 0},
    {"regex", "PATTERN", "Allow only text that this regular expression matches whole.", 0},
    {"suffix", "TEXT", "Fill the gap between the prompt and this text. Greedy by default.", 0},
    {"suffix-file", "FILE", "Read the suffix from a file.", 0},
    {"stop-brackets", NULL, "Stop when the brackets that the completion opened have closed.", 0},
    {"stop-indent", NULL, "Stop when the indented block ends.", 0},
    {"min-confidence", "P", "Stop where the model's best token has less probability.", 0},
    {"regenerate", "N", "Give retry N: greedy under XTC, and unlike every earlier retry.", 0},
    {0}};

const cli_command generate_command = {
    .name = "generate",
    .operands = "--model FILE [PROMPT]",
    .max_operands = 1,
    .summary = "Stream text from a GGUF model",
    .description =
        "Writes the completion to standard output as it is drawn. The seed, the tokens a "
        "second and the time spent sampling follow on standard error. Without "
        "--max-tokens it runs until an end token or the end of the context.",
    .examples = "tokdraw generate --model m.gguf --min-p 0.1 --max-tokens 40 'Once upon a time'\n"
                "tokdraw generate --model m.gguf --chat --model-preset\n",
    .options = options,
    .takes_params = true,
    .run = generate};
