/* The llama.cpp that this library was loaded into: its own versions of the calls that we replace,
 * and its log. Every file here exports functions under llama.cpp's names, and LD_PRELOAD makes
 * llama.cpp call those.
 *
 * The library does not link llama.cpp. A shell or a launcher that inherits LD_PRELOAD has none, so
 * nothing calls us there. */
#ifndef TOKDRAW_PRELOAD_HOST_H
#define TOKDRAW_PRELOAD_HOST_H

#define TOKDRAW_LLAMA_INTERNAL
#include "tokdraw_llama.h"

#define EXPORT __attribute__((visibility("default")))

/* llama.cpp installs no header for libllama-common, so we never look inside its structs. Its
 * mangled names spell out the arguments: if those change, the name is not found at load. */
struct common_sampler;
struct common_params;
struct common_params_sampling;
#define COMMON_PARSE "_Z19common_params_parseiPPcR13common_params13llama_examplePFviS0_E"
#define COMMON_INIT "_Z19common_sampler_initPK11llama_modelR22common_params_sampling"
#define COMMON_SAMPLE "_Z21common_sampler_sampleP14common_samplerP13llama_contextib"
#define COMMON_GET_CANDIDATES "_Z29common_sampler_get_candidatesP14common_samplerb"

struct common_sampler *
common_sampler_init(const struct llama_model *model,
                    struct common_params_sampling *params) __asm__(COMMON_INIT);
bool common_params_parse(int count, char **given, struct common_params *params, int program,
                         void (*print_usage)(int, char **)) __asm__(COMMON_PARSE);
llama_token common_sampler_sample(struct common_sampler *common, struct llama_context *llama,
                                  int index, bool grammar_first) __asm__(COMMON_SAMPLE);
llama_token_data_array *common_sampler_get_candidates(struct common_sampler *common,
                                                      bool sort) __asm__(COMMON_GET_CANDIDATES);

#define REPLACED_LLAMA_CALLS(X)                                                                    \
    X(llama_model_free)                                                                            \
    X(llama_get_sampled_token_ith)                                                                 \
    X(llama_get_sampled_probs_ith)                                                                 \
    X(llama_get_sampled_logits_ith)                                                                \
    X(llama_get_sampled_logits_count_ith)                                                          \
    X(llama_get_sampled_candidates_ith)                                                            \
    X(llama_sampler_apply)                                                                         \
    X(llama_sampler_get_seed)                                                                      \
    X(llama_sampler_init_logit_bias)                                                               \
    X(llama_sampler_init_penalties)                                                                \
    X(llama_sampler_init_dry)                                                                      \
    X(llama_sampler_init_top_n_sigma)                                                              \
    X(llama_sampler_init_top_k)                                                                    \
    X(llama_sampler_init_typical)                                                                  \
    X(llama_sampler_init_top_p)                                                                    \
    X(llama_sampler_init_min_p)                                                                    \
    X(llama_sampler_init_xtc)                                                                      \
    X(llama_sampler_init_temp)                                                                     \
    X(llama_sampler_init_temp_ext)                                                                 \
    X(llama_sampler_init_greedy)                                                                   \
    X(llama_sampler_init_dist)                                                                     \
    X(llama_sampler_init_mirostat)                                                                 \
    X(llama_sampler_init_mirostat_v2)                                                              \
    X(llama_sampler_init_adaptive_p)

typedef struct stock_calls {
#define FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */
    REPLACED_LLAMA_CALLS(FIELD)
    FIELD(common_params_parse)
    FIELD(common_sampler_init)
    FIELD(common_sampler_sample)
    FIELD(common_sampler_get_candidates)
#undef FIELD
    struct llama_sampler *(*common_sampler_get)(const struct common_sampler *common);
    void (*common_sampler_free)(struct common_sampler *common);
    void *(*common_log_main)(void);
    void (*common_log_add)(void *log, enum ggml_log_level level, const char *format, ...);
} stock_calls;

/* Refuses any llama.cpp but the one that this library was built for. */
const stock_calls *stock(void);

/* Writes a line to llama.cpp's log, unless it has written that line before. */
void log_once(enum ggml_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints the reason and ends the process. Only for what is wrong from the start. */
_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
