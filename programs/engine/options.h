/* The command-line options that `generate` and `serve` share. */
#ifndef TOKDRAW_ENGINE_OPTIONS_H
#define TOKDRAW_ENGINE_OPTIONS_H

#include "cli/args.h"
#include "engine/model.h"

/* For a command's option table. */
/* clang-format off */
#define ENGINE_OPTIONS \
    {"model", "FILE", "The model, a GGUF file.", 'm'}, \
    {"model-preset", NULL, "Start from the model's general.sampling.* keys.", 0}, \
    {"chat-template", "NAME", "A chat format of libllama's, such as chatml or llama3.", 0}, \
    {"context", "N", "Tokens of prompt and completion together. Default: up to 4096.", 0}, \
    {"threads", "N", "Threads for the model. Default: one for each CPU, up to 8.", 0}, \
    {"cpu", NULL, "Keep the model off the GPU.", 0}, \
    {"verbose", NULL, "Show libllama's log.", 0}
/* clang-format on */

/* NULL on failure. */
language_model *options_load_model(const cli_args *args, size_t slots, tokdraw_error *error);

/* The model's preset if it was asked for, then job_add_defaults, then the presets and
 * the parameter flags. NULL on failure. */
tokdraw_params *options_params(const cli_args *args, const language_model *model, unsigned defaults,
                               tokdraw_error *error);

#endif
