#include "engine/options.h"

#include "engine/job.h"
#include "formats/fail.h"
#include "formats/preset.h"

enum { MOST_CONTEXT = 1 << 22, MOST_THREADS = 512 };

language_model *options_load_model(const cli_args *args, size_t slots, tokdraw_error *error) {
    model_spec spec = {.path = cli_value(args, "model"),
                       .slots = slots,
                       .cpu_only = cli_flag(args, "cpu"),
                       .verbose = cli_flag(args, "verbose")};
    bool ok = (spec.path || FAIL_INPUT(error, "name a GGUF file with --model")) &&
              cli_size(args, "context", 2, MOST_CONTEXT, &spec.context, error) &&
              cli_size(args, "threads", 1, MOST_THREADS, &spec.threads, error);
    return ok ? model_load(&spec, error) : NULL;
}

static bool apply_preset(const char *path, tokdraw_params *params, tokdraw_error *error) {
    preset loaded = {0};
    bool ok = preset_read(path, &loaded, error) && preset_apply(&loaded, params, error);
    preset_free(&loaded);
    return ok;
}

tokdraw_params *options_params(const cli_args *args, const language_model *model, unsigned defaults,
                               tokdraw_error *error) {
    tokdraw_params *params = tokdraw_params_new(cli_value(args, "dialect"), error);
    if (params && (!cli_flag(args, "model-preset") || apply_preset(model->path, params, error)) &&
        job_add_defaults(params, defaults, error) && cli_apply_params(args, params, error))
        return params;
    tokdraw_params_free(params);
    return NULL;
}
