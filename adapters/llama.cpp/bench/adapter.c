/* Times the adapter beside the chain that it replaces, each right after a decode of its own.
 *
 * usage: tokdraw-llama-adapter-bench MODEL.gguf */
#include "tokdraw_llama.h"

#include <stdio.h>
#include <stdlib.h>

enum { STOCK, ADAPTER, IN_PLACE, WAYS, STEPS = 41 };

typedef struct settings {
    const char *name;
    int32_t top_k;
    float top_p, min_p, temperature;
} settings;

static void stay_quiet(enum ggml_log_level level, const char *text, void *data) {
    (void)level, (void)text, (void)data;
}

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static tokdraw_sequence *start(const tokdraw_vocab *vocab, settings with) {
    tokdraw_params *params = tokdraw_params_new("llama.cpp", NULL);
    tokdraw_params_set_integer(params, "top_k", with.top_k, NULL);
    tokdraw_params_set_number(params, "top_p", with.top_p, NULL);
    tokdraw_params_set_number(params, "min_p", with.min_p, NULL);
    tokdraw_params_set_number(params, "temperature", with.temperature, NULL);
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, NULL);
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, NULL, 0, NULL);
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    return sequence;
}

/* All three see the same rows: each step is decoded three times, and goes on with stock's token. */
static void compare(struct llama_context *llama, const tokdraw_vocab *vocab, settings with) {
    const struct llama_vocab *pieces = llama_model_get_vocab(llama_get_model(llama));
    struct llama_sampler *chains[WAYS];
    for (int way = 0; way < WAYS; way++)
        chains[way] = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chains[STOCK], llama_sampler_init_top_k(with.top_k));
    llama_sampler_chain_add(chains[STOCK], llama_sampler_init_top_p(with.top_p, 1));
    llama_sampler_chain_add(chains[STOCK], llama_sampler_init_min_p(with.min_p, 1));
    llama_sampler_chain_add(chains[STOCK], llama_sampler_init_temp(with.temperature));
    llama_sampler_chain_add(chains[STOCK], llama_sampler_init_dist(1));
    tokdraw_sequence *sequence = start(vocab, with);
    for (int way = ADAPTER; way < WAYS; way++)
        llama_sampler_chain_add(chains[way], tokdraw_llama_sampler_new(pieces, sequence, NULL));
    tokdraw_sequence_free(sequence);

    int microseconds[WAYS][STEPS];
    llama_token last, drawn[WAYS];
    llama_tokenize(pieces, "Once", 4, &last, 1, false, false);
    for (int step = 0; step < STEPS; step++, last = drawn[STOCK]) {
        for (int way = 0; way < WAYS; way++) {
            llama_memory_seq_rm(llama_get_memory(llama), 0, step, -1);
            if (llama_decode(llama, llama_batch_get_one(&last, 1)) != 0) abort();
            llama_synchronize(llama);
            int64_t began = ggml_time_us();
            drawn[way] = way == IN_PLACE ? tokdraw_llama_sample(chains[way], llama, -1)
                                         : llama_sampler_sample(chains[way], llama, -1);
            microseconds[way][step] = (int)(ggml_time_us() - began);
        }
    }
    printf("| %s |", with.name);
    for (int way = 0; way < WAYS; way++) {
        qsort(microseconds[way], STEPS, sizeof(int), by_value);
        printf(" %d |", microseconds[way][STEPS / 2]);
    }
    printf("\n");

    for (int way = 0; way < WAYS; way++) llama_sampler_free(chains[way]);
}

int main(int argc, char **argv) {
    llama_log_set(stay_quiet, NULL);
    llama_backend_init();
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    struct llama_model *model =
        argc == 2 ? llama_model_load_from_file(argv[1], llama_model_default_params()) : NULL;
    if (!model) {
        fprintf(stderr, "usage: %s MODEL.gguf\n", argv[0]);
        return 2;
    }
    struct llama_context_params options = llama_context_default_params();
    options.n_threads = options.n_threads_batch = 1;
    struct llama_context *llama = llama_init_from_model(model, options);
    tokdraw_vocab *vocab = tokdraw_llama_vocab_new(llama_model_get_vocab(model), NULL);

    printf("| median µs | libllama's chain | the adapter | with `tokdraw_llama_sample` |\n"
           "|---|--:|--:|--:|\n");
    compare(llama, vocab, (settings){"default chain", 40, 0.95f, 0.05f, 0.8f});
    compare(llama, vocab, (settings){"top-p 0.95 alone", 0, 0.95f, 0, 1});
    compare(llama, vocab, (settings){"no cut", 0, 1, 0, 1});

    tokdraw_vocab_free(vocab);
    llama_free(llama);
    llama_model_free(model);
    return 0;
}
