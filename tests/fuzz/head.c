/* The head against the full row, with the input's own bits in its weights, state and settings. */
#include "fuzz/targets.h"

#include "support/head_trial.h"
#include "support/sampling.h"
#include "support/trial.h"

#include <math.h>
#include <stdio.h>

enum { MOST_TOKENS = 700, MOST_CHANGES = 8 };

/* Sets, scales or shifts a run of the state, the bias, a row of weights or a column. */
static void take_change(fuzz_input *input, head_trial *made) {
    unsigned kind = take_byte(input), place = take_byte(input);
    float value, *values = made->state;
    take_bytes(input, &value, sizeof value);
    size_t count = made->width, stride = 1;
    if (kind % 4 == 1 && made->bias) {
        values = made->bias;
        count = made->tokens;
    } else if (kind % 4 == 2) {
        values = made->weights + place % made->tokens * made->width;
    } else if (kind % 4 == 3) {
        values = made->weights + place % made->width;
        count = made->tokens;
        stride = made->width;
    }
    unsigned action = kind / 4 % 3;
    size_t length = (size_t)1 << kind / 12 % 10;
    for (size_t i = 0; i < length && i < count; i++) {
        float *at = values + (place + i) % count * stride;
        *at = action == 0 ? value : action == 1 ? *at * value : *at + value;
    }
}

static double take_share(fuzz_input *input) {
    uint16_t bits;
    take_bytes(input, &bits, sizeof bits);
    return bits / 65535.0;
}

static void take_cuts(fuzz_input *input, char json[TRIAL_JSON_ROOM]) {
    double temperature = ldexp(1, (int8_t)take_byte(input)) * (1 - take_share(input));
    double top_p = 1 - take_share(input), min_p = take_share(input);
    unsigned top_k = take_byte(input), seed = take_byte(input);
    (void)snprintf(json, TRIAL_JSON_ROOM,
                   "{'temperature':%.17g,'top_p':%.17g,'min_p':%.17g,'top_k':%u,'seed':%u}",
                   temperature, top_p, min_p, top_k, seed);
}

void fuzz_head(fuzz_input input) {
    static tokdraw_context *contexts[MOST_TIERS];
    static size_t tier_count;
    if (!tier_count) {
        const char *tiers[MOST_TIERS];
        tier_count = available_tiers(tiers);
        for (size_t i = 0; i < tier_count; i++) contexts[i] = context_on(tiers[i], 1, true);
    }
    rng random = {0};
    take_bytes(&input, &random.state, 3);
    head_trial made = head_trial_hostile(&random, MOST_TOKENS);
    char cuts[TRIAL_JSON_ROOM], settings[TRIAL_JSON_ROOM];
    take_cuts(&input, cuts);
    for (int i = 0; input.length && i < MOST_CHANGES; i++) take_change(&input, &made);
    head_trial_build(&made, contexts[0]);
    for (size_t i = 0; i < tier_count; i++) {
        head_trial_check_logits(&made, contexts[i]);
        head_trial_check_settings(&made, contexts[i], &random, cuts);
        random_prunable_settings(&random, made.tokens, settings);
        head_trial_check_settings(&made, contexts[i], &random, settings);
    }
    head_trial_end(&made);
}
