/* Times sampling inside llama-server. In LD_PRELOAD before tokdraw's library, or alone for stock,
 * it writes each token's nanoseconds as a line of the file TIMER_OUTPUT. */
#define _GNU_SOURCE
#include "preload/host.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define COMMON_ACCEPT "_Z21common_sampler_acceptP14common_samplerib"
void common_sampler_accept(struct common_sampler *common, llama_token token,
                           bool is_generated) __asm__(COMMON_ACCEPT);

static __typeof__(common_sampler_sample) *next_sample;
static __typeof__(common_sampler_accept) *next_accept;
static __typeof__(common_sampler_get_candidates) *next_get_candidates;
static FILE *output;
static long long sampling;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

__attribute__((constructor)) static void start(void) {
    *(void **)&next_sample = dlsym(RTLD_NEXT, COMMON_SAMPLE);
    *(void **)&next_accept = dlsym(RTLD_NEXT, COMMON_ACCEPT);
    *(void **)&next_get_candidates = dlsym(RTLD_NEXT, COMMON_GET_CANDIDATES);
    const char *path = getenv("TIMER_OUTPUT");
    if (!path || !(output = fopen(path, "w"))) abort();
}

EXPORT llama_token common_sampler_sample(struct common_sampler *common, struct llama_context *llama,
                                         int index, bool grammar_first) {
    llama_synchronize(llama); /* to wait for the model is not sampling */
    long long began = now();
    llama_token token = next_sample(common, llama, index, grammar_first);
    sampling += now() - began;
    return token;
}

EXPORT void common_sampler_accept(struct common_sampler *common, llama_token token,
                                  bool is_generated) {
    long long began = now();
    next_accept(common, token, is_generated);
    if (!is_generated) return;
    fprintf(output, "%lld\n", sampling + now() - began);
    fflush(output);
    sampling = 0;
}

/* This follows the accept, so its time goes to the next token. */
EXPORT llama_token_data_array *common_sampler_get_candidates(struct common_sampler *common,
                                                             bool sort) {
    long long began = now();
    llama_token_data_array *candidates = next_get_candidates(common, sort);
    sampling += now() - began;
    return candidates;
}
