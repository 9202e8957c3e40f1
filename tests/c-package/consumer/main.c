/* Prints eight seeded tokens. */
#include <stdio.h>
#include <tokdraw.h>

int main(void) {
    const float logits[] = {0.5f, 0, 1, 0.25f};
    tokdraw_error error;
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    spec.token_count = 4;
    tokdraw_vocab *vocab = tokdraw_vocab_new(&spec, &error);
    tokdraw_params *params = tokdraw_params_new(NULL, &error);
    tokdraw_params_set_integer(params, "seed", 7, &error);
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, &error);
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, NULL, 0, &error);
    tokdraw_context *context = tokdraw_context_new(NULL, &error);

    int32_t token = 0;
    for (int step = 0; step < 8 && token >= 0; step++) {
        token = tokdraw_next(context, sequence, logits, 4, &error);
        printf("%s%d", step ? ", " : "", token);
    }
    puts(token < 0 ? error.message : "");

    tokdraw_context_free(context);
    tokdraw_sequence_free(sequence);
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
    return token < 0;
}
