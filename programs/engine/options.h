/* The command-line options that `generate` and `serve` share. */
#ifndef TOKDRAW_ENGINE_OPTIONS_H
#define TOKDRAW_ENGINE_OPTIONS_H

#include "cli/args.h"
#include "engine/model.h"
#include "formats/preset.h"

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

/* Says if libllama is much slower than this CPU allows, or will lose part of a chat's template. */
void options_warn(const language_model *model, bool chat);

/* Leaves a zeroed preset as it is without --model-preset. Free it also after a failure. */
bool options_read_model_preset(const cli_args *args, const language_model *model, preset *loaded,
                               tokdraw_error *error);

/* The model's preset, then job_add_defaults, then the presets and the parameter flags. */
bool options_apply(const cli_args *args, const preset *model_preset, unsigned defaults,
                   tokdraw_params *params, tokdraw_error *error);

/* Both of those, for new params under --dialect. NULL on failure. */
tokdraw_params *options_params(const cli_args *args, const language_model *model, unsigned defaults,
                               tokdraw_error *error);

#endif
