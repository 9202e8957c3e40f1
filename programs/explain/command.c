/* `tokdraw explain`: finds the row of logits, in a file or from a model, and explains it. */
#include "explanation.h"

#include "cli/args.h"
#include "cli/input.h"
#include "cli/report.h"
#ifdef TOKDRAW_HAVE_ENGINE
#include "engine/options.h"
#include "engine/prompt.h"
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TOP = 10, MOST_TOP = 4194304 };

typedef struct explainer {
    tokdraw_sampler *sampler;
    tokdraw_context *context;
    size_t top;
    bool json;
    explain_style style;
    size_t written;
} explainer;

static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool locale_is_utf8(void) {
    const char *name = environment("LC_ALL");
    if (!name) name = environment("LC_CTYPE");
    if (!name) name = environment("LANG");
    return name && (strstr(name, "UTF") || strstr(name, "utf"));
}

static bool choose_colour(const char *when, bool *colour, tokdraw_error *error) {
    if (!when || strcmp(when, "auto") == 0) {
        const char *terminal = environment("TERM");
        *colour = isatty(STDOUT_FILENO) && !environment("NO_COLOR") && terminal &&
                  strcmp(terminal, "dumb") != 0;
        return true;
    }
    *colour = strcmp(when, "always") == 0;
    return *colour || strcmp(when, "never") == 0 ||
           FAIL_INPUT(error, "--color is \"%s\"; it must be auto, always or never", when);
}

static bool prepare(explainer *self, const cli_args *args, tokdraw_error *error) {
    self->json = cli_flag(args, "json");
    self->style.unicode = locale_is_utf8();
    if (!cli_size(args, "top", 1, MOST_TOP, &self->top, error)) return false;
    if (!choose_colour(cli_value(args, "color"), &self->style.colour, error)) return false;
    self->context = tokdraw_context_new(NULL, error);
    return self->context != NULL;
}

static bool show(explainer *self, const explain_subject *subject, tokdraw_error *error) {
    explanation explained;
    bool done = explain(self->context, self->sampler, subject, self->top, &explained, error);
    if (done && self->json) {
        done = explanation_write_json(&explained, error);
    } else if (done) {
        if (self->written++) putchar('\n');
        explanation_write_text(&explained, self->style);
    }
    explanation_free(&explained);
    return done;
}

/* One step never has to go back, so banned_strings can always be shown. */
static tokdraw_sampler *compile(tokdraw_params *params, uint32_t abilities,
                                const tokdraw_vocab *vocab, tokdraw_error *error) {
    if (params) tokdraw_params_declare(params, abilities | TOKDRAW_CAN_BACKTRACK);
    return cli_compile(params, vocab, error);
}

/* A bad row fails alone. */
static int explain_file(explainer *self, const cli_args *args) {
    tokdraw_error error;
    for (const cli_option *option = explain_command.options; strcmp(option->name, "row") != 0;
         option++) {
        error_set(&error, TOKDRAW_BAD_INPUT, "--%s needs --model", option->name);
        if (cli_flag(args, option->name)) return cli_fail(&error);
    }
    cli_input input;
    bool ready = cli_input_open(args, &input, &error) &&
                 (self->sampler = compile(cli_params(args, &error), 0, input.file.vocab, &error));
    int status = ready ? CLI_SUCCESS : cli_fail(&error);
    for (size_t row = input.first_row; ready && row < input.end_row && cli_flush(); row++) {
        explain_subject subject = {input.file.logits, row, input.file.vocab,
                                   input.file.prompts[row]};
        if (!show(self, &subject, &error)) status = cli_fail(&error);
    }
    recording_free(&input.file);
    return status;
}

#ifdef TOKDRAW_HAVE_ENGINE
static bool load_and_show(explainer *self, const cli_args *args, tokdraw_error *error) {
    language_model *model = options_load_model(args, 1, error);
    if (!model) return false;
    chat_message message = {"user", tkd_span_of(cli_operand(args, 0))};
    prompt start = {0};
    self->sampler =
        compile(options_params(args, model, 0, error), TOKDRAW_CAN_HEAL, model->vocab, error);
    bool done = self->sampler && (cli_flag(args, "chat") || cli_flag(args, "chat-template")
                                      ? prompt_from_chat(model, cli_value(args, "chat-template"),
                                                         &message, 1, false, &start, error)
                                      : prompt_from_text(model, message.content, &start, error));
    size_t healed = 0;
    tokdraw_sequence *trial =
        done ? tokdraw_sequence_new(self->sampler, start.tokens.ids, start.tokens.count, error)
             : NULL;
    done = trial && tokdraw_sequence_heal(trial, &healed, error) == TOKDRAW_OK;
    tokdraw_sequence_free(trial);
    const float *logits =
        done ? model_feed(model, start.tokens.ids, start.tokens.count - healed, error) : NULL;
    logits_table row = {(void *)logits, TOKDRAW_F32, 1, model->vocab_size};
    recorded_prompt given = {message.content, start.tokens.ids, start.tokens.count};
    done = logits && show(self, &(explain_subject){row, 0, model->vocab, given}, error);
    prompt_free(&start);
    model_free(model);
    return done;
}
#else
static bool load_and_show(explainer *self, const cli_args *args, tokdraw_error *error) {
    (void)self, (void)args;
    return FAIL(error, TOKDRAW_UNAVAILABLE, "--model needs libllama: build with `make engine`");
}
#endif

static bool explain_prompt(explainer *self, const cli_args *args, tokdraw_error *error) {
    if (cli_input_option(args))
        return FAIL_INPUT(error, "--%s is for a file of logits, not for --model",
                          cli_input_option(args));
    const char *text = cli_operand(args, 0);
    if (!text || !*text) return FAIL_INPUT(error, "--model needs a prompt to go with it");
    return load_and_show(self, args, error);
}

static int run(const cli_args *args) {
    explainer self = {.top = DEFAULT_TOP};
    tokdraw_error error;
    int status;
    if (!prepare(&self, args, &error))
        status = cli_fail(&error);
    else if (cli_flag(args, "model"))
        status = explain_prompt(&self, args, &error) ? CLI_SUCCESS : cli_fail(&error);
    else
        status = explain_file(&self, args);
    tokdraw_context_free(self.context);
    tokdraw_sampler_free(self.sampler);
    return status;
}

/* Those before --row are for a model. */
static const cli_option options[] = {
    {"model", "GGUF", "Explain this model's next token. The operand is then the prompt.", 'm'},
    {"chat", NULL, "The prompt is a user's message, for the model's chat template.", 0},
    {"chat-template", "NAME", "With --chat, a chat format of libllama's, such as chatml.", 0},
    {"model-preset", NULL, "Start from the model's general.sampling.* keys.", 0},
    {"threads", "N", "Threads for the model. Default: one for each CPU, up to 8.", 0},
    CLI_INPUT_OPTIONS,
    {"top", "N", "List the N best tokens, before and after. The default is 10.", 0},
    {"json", NULL, "Write a line of JSON for each row.", 0},
    {"color", "WHEN", "auto, always or never.", 0},
    {0}};

const cli_command explain_command = {
    .name = "explain",
    .operands = "[FILE | PROMPT]",
    .max_operands = 1,
    .summary = "Show what each edit and stage does to a row of logits",
    .description = "Lists the edits and stages in the order that they run, with what each changed "
                   "and what it left, and then the best tokens before and after. Mass left is the "
                   "probability that the input gave to the tokens left. Entropy is in nats.",
    .examples = "tokdraw explain data/gpt2.safetensors --row 3 --top-k 40 --min-p 0.1\n"
                "tokdraw explain --model model.gguf \"Once upon a\" --preset creative.yaml\n",
    .options = options,
    .takes_params = true,
    .run = run};
