#include "support/head_trial.h"

#include "head/head.h"
#include "reference/product.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/rows.h"
#include "support/sampling.h"

#include <stdlib.h>

head_trial head_trial_plain(rng *random, size_t tokens, size_t width) {
    head_trial made = {.tokens = tokens, .width = width};
    made.weights = allocate_or_abort(tokens * width, sizeof(float));
    made.state = allocate_or_abort(width, sizeof(float));
    for (size_t i = 0; i < tokens * width; i++) {
        /* Near enough to normal, and far quicker. */
        uint64_t bits = random_bits(random);
        int sum = (int16_t)bits + (int16_t)(bits >> 16) + (int16_t)(bits >> 32);
        made.weights[i] = (float)sum * 0x1p-15f;
    }
    for (size_t k = 0; k < width; k++) {
        made.state[k] = (float)(random_normal(random) * 3 / sqrt((double)width));
    }
    return made;
}

static void scale_column(head_trial *made, size_t column, float factor, float offset) {
    for (size_t token = 0; token < made->tokens; token++) {
        float *weight = &made->weights[token * made->width + column];
        *weight = *weight * factor + offset;
    }
}

static void strain_columns(rng *random, head_trial *made) {
    /* As in real models: a few huge entries of the state, on columns that hardly vary. */
    for (size_t left = random_below(random, 4); left > 0; left--) {
        size_t column = random_below(random, made->width);
        scale_column(made, column, (float)RANDOM_PICK(random, 0, 0.001, 1), 1);
        made->state[column] = (float)RANDOM_PICK(random, 200, -200, 3);
    }
    /* Large sums that cancel, so that rounding outweighs the copy's error. */
    if (random_chance(random, 0.15)) {
        float offset = (float)RANDOM_PICK(random, 1e3, 1e5, 1e6);
        for (size_t k = 0; k < made->width; k++) scale_column(made, k, 1, offset);
    }
    if (random_chance(random, 0.25)) {
        float factor = (float)RANDOM_PICK(random, 1e-42, 1e-30, 1e-20, 1e-5, 1e4, 1e20, 1e36);
        float back = random_chance(random, 0.5) && factor > 1e-38f ? 1 / factor : 1;
        for (size_t k = 0; k < made->width; k++) {
            scale_column(made, k, factor, 0);
            made->state[k] *= back;
        }
    }
}

static void strain_rows(rng *random, head_trial *made) {
    size_t width = made->width, kinds = (size_t)RANDOM_PICK(random, 1, 3, 50, 1e9, 1e9, 1e9, 1e9);
    for (size_t i = kinds < made->tokens ? kinds * width : SIZE_MAX; i < made->tokens * width;
         i++) {
        made->weights[i] = made->weights[i - kinds * width];
    }
    for (size_t left = random_below(random, 3); left > 0; left--) {
        float factor = (float)RANDOM_PICK(random, 0, 1e-30, 2, 4, 1e3);
        float *row = made->weights + random_below(random, made->tokens) * width;
        for (size_t k = 0; k < width; k++) row[k] *= factor;
    }
}

static void spoil(rng *random, float *values, size_t count) {
    if (random_chance(random, 0.04)) add_extremes(random, values, count);
    if (random_chance(random, 0.015)) values[random_below(random, count)] = NAN;
}

head_trial head_trial_hostile(rng *random, size_t most_tokens) {
    size_t width = (size_t)RANDOM_PICK(random, 1, 33, 128, 192, 253, 256, 256, 256, 288, 317);
    size_t tokens = random_chance(random, 0.1)
                        ? random_row_size(random, most_tokens)
                        : most_tokens - random_below(random, most_tokens / 2);
    head_trial made = head_trial_plain(random, tokens, width);
    made.dtype =
        (tokdraw_dtype)RANDOM_PICK(random, TOKDRAW_F32, TOKDRAW_F32, TOKDRAW_F16, TOKDRAW_BF16);
    made.state_dtype = random_chance(random, 0.7) ? TOKDRAW_F32 : made.dtype;
    float loudness = (float)RANDOM_PICK(random, 0, 0.01, 0.3, 1, 1, 1, 1, 3);
    for (size_t k = 0; k < width; k++) made.state[k] *= loudness;
    strain_rows(random, &made);
    strain_columns(random, &made);
    if (random_chance(random, 0.5)) {
        made.bias = allocate_or_abort(tokens, sizeof(float));
        random_row(random, made.bias, tokens);
        spoil(random, made.bias, tokens);
    }
    spoil(random, made.weights, tokens * width);
    spoil(random, made.state, width);
    return made;
}

void head_trial_restate(head_trial *made) {
    store_row(made->state, made->width, made->state_dtype, made->stored_state + 1);
    for (size_t token = 0; token < made->tokens; token++) {
        made->row[token] = reference_logit(made->weights + token * made->width, made->state,
                                           made->width, made->bias ? made->bias + token : NULL);
    }
}

void head_trial_build(head_trial *made, tokdraw_context *context) {
    size_t size = tkd_dtype_size(made->dtype), gap = made->tokens % 3;
    tokdraw_head_spec spec = TOKDRAW_HEAD_SPEC_INIT;
    spec.dtype = made->dtype;
    spec.token_count = made->tokens;
    spec.width = made->width;
    spec.row_stride = gap ? made->width * size + gap : 0;
    /* Each array ends where its memory does, so a sanitizer sees a read past it. */
    made->stored_weights = allocate_or_abort(made->tokens, made->width * size + gap);
    spec.weights = made->stored_weights + gap;
    for (size_t token = 0; token < made->tokens; token++) {
        store_row(made->weights + token * made->width, made->width, made->dtype,
                  made->stored_weights + token * (made->width * size + gap) + gap);
    }
    if (made->bias) {
        made->stored_bias = allocate_or_abort(1, made->tokens * size + 1);
        store_row(made->bias, made->tokens, made->dtype, made->stored_bias + 1);
        spec.bias = made->stored_bias + 1;
    }
    made->head = tokdraw_head_new(context, &spec, NULL);
    assert_non_null(made->head);
    made->stored_state = allocate_or_abort(1, made->width * tkd_dtype_size(made->state_dtype) + 1);
    made->row = allocate_or_abort(made->tokens, sizeof(float));
    head_trial_restate(made);
}

void head_trial_end(head_trial *made) {
    tokdraw_head_free(made->head);
    void *arrays[] = {made->weights,     made->state,        made->bias, made->stored_weights,
                      made->stored_bias, made->stored_state, made->row};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}

static double check_bounds(const head_trial *made, tokdraw_context *context) {
    tkd_product product;
    assert_true(
        tkd_product_start(&product, context, made->head, made->state, TOKDRAW_F32, made->tokens));
    if (!made->head->copy.tiles || !product.kernels->bound_logits ||
        !tkd_make_query(&made->head->copy, product.state, product.work, product.factors,
                        &product.query)) {
        return NAN;
    }
    tkd_product_bound_all(&product);
    double least = INFINITY;
    for (size_t token = 0; token < made->tokens; token++) {
        double bound = product.upper[token], logit = made->row[token];
        if (!(bound >= logit && bound < INFINITY) || (bound == -INFINITY) != (logit == -INFINITY)) {
            fail_msg("token %zu has the logit %a and the bound %a", token, logit, bound);
        }
        least = fmin(least, bound - logit);
    }
    return least;
}

double head_trial_check_logits(const head_trial *made, tokdraw_context *context) {
    float *logits = allocate_or_abort(made->tokens, sizeof *logits);
    assert_int_equal(tokdraw_head_logits(context, made->head, made->stored_state + 1,
                                         made->state_dtype, logits, NULL),
                     TOKDRAW_OK);
    for (size_t token = 0; token < made->tokens; token++) {
        if (isnan(logits[token]) && isnan(made->row[token])) continue;
        assert_int_equal(tkd_float_bits(logits[token]), tkd_float_bits(made->row[token]));
    }
    free(logits);
    return check_bounds(made, context);
}

size_t head_trial_check_draw(const head_trial *made, tokdraw_context *context,
                             tokdraw_request request, const char *label) {
    tokdraw_result expected = sample_row(context, request, made->row, made->tokens), result;
    tokdraw_batch batch =
        batch_of(made->stored_state + 1, made->state_dtype, 1, made->width, &request, &result, 1);
    size_t worked_out;
    tokdraw_status status = tokdraw_head_sample(context, made->head, &batch, &worked_out, NULL);
    if (status != expected.status || result.token != expected.token) {
        fail_msg("%s on %s: token %d with status %d, but the full row gives %d with %d", label,
                 tokdraw_context_isa(context), result.token, status, expected.token,
                 expected.status);
    }
    assert_int_equal(result.status, status);
    assert_int_equal(result.stamp, expected.stamp);
    assert_int_equal(result.position, expected.position);
    assert_int_equal(result.survivors, expected.survivors);
    assert_memory_equal(&result.logprob, &expected.logprob, sizeof result.logprob);
    assert_memory_equal(result.adaptive, expected.adaptive, sizeof result.adaptive);
    assert_in_range(worked_out, 0, made->tokens);
    return worked_out;
}

static int32_t likely_token(const head_trial *made, rng *random) {
    size_t best = random_below(random, made->tokens);
    for (size_t left = made->tokens / 4; left > 0; left--) {
        size_t token = random_below(random, made->tokens);
        if (made->row[token] > made->row[best]) best = token;
    }
    return (int32_t)best;
}

size_t head_trial_check_settings(const head_trial *made, tokdraw_context *context, rng *random,
                                 const char *json) {
    enum { MOST_PROMPT = 12 };
    int32_t prompt[MOST_PROMPT];
    size_t prompt_count = random_below(random, MOST_PROMPT);
    for (size_t i = 0; i < prompt_count; i++) prompt[i] = likely_token(made, random);
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_size(made->tokens), json, prompt, prompt_count);
    /* A stop rule may finish it, and then both paths must say so. */
    if (random_chance(random, 0.3))
        (void)tokdraw_accept(sequence, likely_token(made, random), NULL, NULL);

    size_t words = random_chance(random, 0.3) ? made->tokens / 32 + random_below(random, 3) : 0;
    uint32_t *mask = words ? allocate_or_abort(words, sizeof *mask) : NULL;
    size_t halvings = (size_t)RANDOM_PICK(random, 1, 1, 4, 11);
    for (size_t i = 0; i < words; i++) {
        mask[i] = UINT32_MAX;
        for (size_t j = 0; j < halvings; j++) mask[i] &= (uint32_t)random_bits(random);
    }
    tokdraw_edit edits[] = {{likely_token(made, random), -INFINITY},
                            {(int32_t)random_below(random, made->tokens), 9}};
    tokdraw_request request = {.sequence = sequence,
                               .mask = mask,
                               .mask_words = words,
                               .edits = edits,
                               .edit_count = random_below(random, 3)};
    size_t worked_out = head_trial_check_draw(made, context, request, json);
    free(mask);
    tokdraw_sequence_free(sequence);
    return worked_out;
}
