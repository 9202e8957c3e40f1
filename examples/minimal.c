#include "tokdraw.h"
#include <stdio.h>

int main(void) {
    const float logits[] = {1.5f, 4.0f, 3.5f, -2.0f}; /* from your model */
    tokdraw_vocab_spec spec = {.size = sizeof spec, .token_count = 4};
    tokdraw_vocab *vocab = tokdraw_vocab_new(&spec, NULL);
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    tokdraw_params_set_number(params, "min_p", 0.1, NULL);
    tokdraw_params_set_integer(params, "seed", 7, NULL);
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, NULL);
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, NULL, 0, NULL);
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);

    for (int i = 0; i < 8; i++) printf("%d ", tokdraw_next(context, sequence, logits, 4, NULL));
    putchar('\n');

    tokdraw_context_free(context);
    tokdraw_sequence_free(sequence);
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
}
