#include "support/sampling.h"

#include "support/check.h"

#include <stdlib.h>
#include <string.h>

size_t available_tiers(const char *names[MOST_TIERS]) {
    static const char *const all[MOST_TIERS] = {"scalar", "avx2", "avx512", "neon", "simd128"};
    size_t count = 0;
    for (size_t i = 0; i < MOST_TIERS; i++) {
        tokdraw_context_spec spec = TOKDRAW_CONTEXT_SPEC_INIT;
        spec.isa = all[i];
        tokdraw_context *context = tokdraw_context_new(&spec, NULL);
        if (context) names[count++] = all[i];
        tokdraw_context_free(context);
    }
    return count;
}

tokdraw_context *context_on(const char *isa, uint32_t threads, bool shortcuts) {
    tokdraw_context_spec spec = {sizeof spec, isa, threads, !shortcuts};
    tokdraw_error error;
    tokdraw_context *context = tokdraw_context_new(&spec, &error);
    if (!context) fail_msg("%s", error.message);
    return context;
}

tokdraw_sequence *sequence_with(const char *json, size_t vocab_size, const int32_t *prompt,
                                size_t prompt_count) {
    tokdraw_error error;
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    spec.token_count = vocab_size;
    tokdraw_vocab *vocab = tokdraw_vocab_new(&spec, &error);
    tokdraw_params *params = vocab ? tokdraw_params_new(NULL, &error) : NULL;
    bool is_set = params && !tokdraw_params_set_json(params, NULL, json, strlen(json), &error);
    tokdraw_sampler *sampler = is_set ? tokdraw_sampler_new(params, vocab, &error) : NULL;
    tokdraw_sequence *sequence =
        sampler ? tokdraw_sequence_new(sampler, prompt, prompt_count, &error) : NULL;
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
    if (!sequence) fail_msg("%s: %s", json, error.message);
    return sequence;
}

tokdraw_sequence_info sequence_state(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return info;
}

tokdraw_batch batch_of(const void *logits, tokdraw_dtype dtype, size_t rows, size_t columns,
                       const tokdraw_request *requests, tokdraw_result *results, size_t count) {
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = logits;
    batch.dtype = dtype;
    batch.rows = rows;
    batch.columns = columns;
    batch.count = count;
    batch.requests = requests;
    batch.results = results;
    return batch;
}

tokdraw_result sample_row(tokdraw_context *context, tokdraw_request request, const float *logits,
                          size_t size) {
    tokdraw_result result;
    tokdraw_batch batch = batch_of(logits, TOKDRAW_F32, 1, size, &request, &result, 1);
    tokdraw_status status = tokdraw_sample(context, &batch, NULL);
    assert_int_equal(status, result.status);
    return result;
}

void *allocate_or_abort(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) abort();
    return memory;
}
