/* `tokdraw detect`: tests token ids, or with a model's tokenizer a text, for a watermark. */
#include "cli/args.h"
#include "cli/draw.h"
#include "cli/report.h"
#include "formats/fail.h"
#include "formats/file.h"
#include "formats/value.h"
#ifdef TOKDRAW_HAVE_ENGINE
#include "engine/options.h"
#endif

#include <stdlib.h>

static bool detect(const cli_args *args, const tokdraw_vocab *vocab, const int32_t *ids,
                   size_t count, tokdraw_error *error) {
    tokdraw_sampler *sampler = cli_compile(cli_params(args, error), vocab, error);
    tokdraw_detection found = TOKDRAW_DETECTION_INIT;
    bool ok = sampler && tokdraw_detect(sampler, ids, count, &found, error) == TOKDRAW_OK;
    tokdraw_sampler_free(sampler);
    if (!ok) return false;
    if (!cli_flag(args, "json")) {
        printf("%zu of %zu tokens scored\nscore %.6g\np-value %.3g: the chance that text written "
               "without this key scores as high\n",
               found.scored_count, count, found.score, found.p_value);
        return true;
    }
    tkd_buffer out = {0};
    tkd_put(&out, "{");
    tkd_json_unsigned(&out, "token_count", count);
    tkd_json_unsigned(&out, "scored_count", found.scored_count);
    tkd_json_number(&out, "score", found.score);
    tkd_json_number(&out, "p_value", found.p_value);
    return draw_print(&out, error);
}

static bool detect_in_ids(const cli_args *args, tkd_span text, tokdraw_error *error) {
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    if (!cli_flag(args, "vocab-size"))
        return FAIL_INPUT(error, "give --vocab-size for token ids, or --model for text");
    const int32_t *ids = NULL;
    size_t count = 0;
    tkd_arena arena;
    tkd_arena_init(&arena);
    bool ok = cli_size(args, "vocab-size", 1, INT32_MAX, &spec.token_count, error) &&
              (value_spelled_ids(text, &arena, &ids, &count, error) ||
               FAIL_IN(error, "without --model, the file holds token ids"));
    tokdraw_vocab *vocab = ok ? tokdraw_vocab_new(&spec, error) : NULL;
    ok = vocab && detect(args, vocab, ids, count, error);
    tokdraw_vocab_free(vocab);
    tkd_arena_release(&arena);
    return ok;
}

static bool detect_in_text(const cli_args *args, tkd_span text, tokdraw_error *error) {
    if (cli_flag(args, "vocab-size"))
        return FAIL_INPUT(error, "--vocab-size is for token ids, not for --model");
#ifdef TOKDRAW_HAVE_ENGINE
    language_model *model = options_load_model(args, 1, error);
    if (!model) return false;
    language_model unbounded = *model; /* nothing is decoded, so the text need not fit */
    unbounded.context = INT32_MAX;
    token_list tokens = {0};
    bool ok = model_tokenize(&unbounded, text.bytes, text.length, 0, &tokens, error) &&
              detect(args, model->vocab, tokens.ids, tokens.count, error);
    free(tokens.ids);
    model_free(model);
    return ok;
#else
    (void)text;
    return FAIL(error, TOKDRAW_UNAVAILABLE, "--model needs libllama: build with `make engine`");
#endif
}

static int run(const cli_args *args) {
    tokdraw_error error;
    tkd_buffer text = {0};
    const char *path = args->operand_count ? args->operands[0] : "-";
    bool ok = (file_read_text(path, 64 * MIB, &text, &error) ||
               FAIL_IN(&error, "%s", file_label(path))) &&
              (cli_flag(args, "model") ? detect_in_text : detect_in_ids)(args, tkd_contents(&text),
                                                                         &error);
    tkd_buffer_free(&text);
    return ok ? CLI_SUCCESS : cli_fail(&error);
}

static const cli_option options[] = {
    {"vocab-size", "N", "The size of the vocabulary that the ids were drawn from.", 0},
    {"model", "GGUF", "FILE is text, for this model's tokenizer.", 'm'},
    {"threads", "N", "Threads for the model. Default: one for each CPU, up to 8.", 0},
    {"json", NULL, "Write the result as JSON.", 0},
    {0}};

const cli_command detect_command = {
    .name = "detect",
    .operands = "[FILE]",
    .max_operands = 1,
    .summary = "Test a model's output for a watermark",
    .description = "FILE holds token ids, between commas or spaces; without it, or as -, standard "
                   "input is read. Leave out the prompt, and give the watermark's settings as they "
                   "were for generating. A small p-value shows that the key took part in the text. "
                   "A large one shows nothing.",
    .examples = "tokdraw detect ids.json --vocab-size 50257 --watermark-key 42\n"
                "tokdraw detect essay.txt --model model.gguf --preset secret.json\n",
    .options = options,
    .takes_params = true,
    .run = run};
