#include "engine/options.h"

#include "cli/report.h"
#include "engine/job.h"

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

void options_warn(const language_model *model, bool chat) {
    if (chat && model->thinks)
        cli_warn("the model's template handles <think>, which libllama's chat formats leave out; "
                 "to run the template itself, " USE_LLAMA_SERVER);
    if (model->lacks_avx2)
        cli_warn("this libllama lacks AVX2, which the CPU has, so the model may run several times "
                 "slower: build llama.cpp, then run `make engine LLAMA=its/folder`");
}

bool options_read_model_preset(const cli_args *args, const language_model *model, preset *loaded,
                               tokdraw_error *error) {
    return !cli_flag(args, "model-preset") || preset_read(model->path, loaded, error);
}

bool options_apply(const cli_args *args, const preset *model_preset, unsigned defaults,
                   tokdraw_params *params, tokdraw_error *error) {
    return (!cli_flag(args, "model-preset") || preset_apply(model_preset, params, error)) &&
           job_add_defaults(params, defaults, error) && cli_apply_params(args, params, error);
}

tokdraw_params *options_params(const cli_args *args, const language_model *model, unsigned defaults,
                               tokdraw_error *error) {
    preset loaded = {0};
    tokdraw_params *params = job_new_params(cli_value(args, "dialect"), error);
    bool ok = params && options_read_model_preset(args, model, &loaded, error) &&
              options_apply(args, &loaded, defaults, params, error);
    preset_free(&loaded);
    if (!ok) tokdraw_params_free(params);
    return ok ? params : NULL;
}
