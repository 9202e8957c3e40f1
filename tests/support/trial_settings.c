#include "support/trial.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 2, 3))) static void append(char *json, const char *format, ...) {
    size_t length = strlen(json);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(json + length, TRIAL_JSON_ROOM - length, format, arguments);
    va_end(arguments);
}

/* Sets a parameter to one of the listed values, with this probability. */
#define MAYBE(probability, name, ...)                                                              \
    (random_chance(random, probability)                                                            \
         ? append(json, ",\"%s\":%.17g", name, RANDOM_PICK(random, __VA_ARGS__))                   \
         : (void)0)

static void add_ids(rng *random, const char *name, size_t size, char *json) {
    append(json, ",\"%s\":[%zu", name, random_below(random, size));
    for (size_t more = random_below(random, 4); more > 0; more--) {
        append(json, ",%zu", random_below(random, size));
    }
    append(json, "]");
}

static void add_stages(rng *random, size_t size, char *json) {
    double each = RANDOM_PICK(random, 0.03, 0.1, 0.25);
    MAYBE(0.5, "temperature", 0, 1e-40, 0.005, 0.3, 0.7, 0.7, 1.3, 1.3, 5, 1e25);
    MAYBE(each / 2, "dynatemp_range", 0.4, 2);
    MAYBE(0.3, "dynatemp_exponent", 0.5, 2);
    MAYBE(each / 2, "smoothing_factor", 0.01, 0.3, 4);
    MAYBE(each, "top_n_sigma", 0.3, 1, 2, 5);
    MAYBE(each / 2, "top_h", 0.1, 0.5, 0.9, 1);
    MAYBE(2 * each, "top_k", 1, 2, 5, 40, 64, 65, 300, 3000);
    if (random_chance(random, 0.3)) append(json, ",\"top_k_ties\":\"all\"");
    MAYBE(0.35, "top_p", 0, 0.06, 0.25, 0.5, 0.75, 0.9, 0.95, 0.9999);
    MAYBE(2 * each, "min_p", 1e-6, 0.002, 0.05, 0.5, 1);
    MAYBE(0.25, "typical_p", 0.01, 0.2, 0.5, 0.9, 0.9999);
    MAYBE(each, "epsilon_cutoff", 1e-5, 0.003, 0.25);
    MAYBE(each, "eta_cutoff", 1e-5, 0.003, 0.25);
    MAYBE(each, "top_a", 0.01, 0.2, 1);
    if (random_chance(random, each / 2)) append(json, ",\"p_less\":true");
    MAYBE(1.5 * each, "xtc_probability", 0.5, 1);
    MAYBE(0.7, "xtc_threshold", 0, 0.001, 0.02, 0.25, 0.5);
    if (random_chance(random, 0.3)) add_ids(random, "xtc_protect_ids", size, json);
    MAYBE(0.2, "min_keep", 2, 3, 10, 150);

    if (random_chance(random, 0.9)) {
        MAYBE(0.12, "mirostat", 1, 2);
        MAYBE(0.5, "mirostat_tau", 0.1, 2, 7);
    } else {
        MAYBE(1, "adaptive_target", 0.05, 0.5, 0.9);
    }
}

static void add_order(rng *random, char *json) {
    tkd_stage order[TKD_STAGE_COUNT] = {0};
    for (size_t i = 0; i < TKD_STAGE_COUNT; i++) {
        size_t other = random_below(random, i + 1);
        order[i] = order[other];
        order[other] = (tkd_stage)i;
    }
    for (size_t i = 0; i < TKD_STAGE_COUNT; i++) {
        append(json, "%s\"%s\"", i ? "," : ",\"order\":[", tkd_stage_name(order[i]));
    }
    append(json, "]");
}

static void add_edits(rng *random, size_t size, char *json) {
    if (random_chance(random, 0.4)) {
        size_t token = random_below(random, size);
        append(json, ",\"logit_bias\":{\"%zu\":%g}", token, RANDOM_PICK(random, -100, -1, 3, 30));
    }
    MAYBE(0.4, "repetition_penalty", 0.5, 1.1, 3);
    MAYBE(0.3, "frequency_penalty", -0.5, 0.2, 2);
    MAYBE(0.2, "presence_penalty", -1, 0.6);
    MAYBE(0.2, "dry_multiplier", 0.8);
    MAYBE(0.2, "no_repeat_ngram_size", 1, 2);
    if (random_chance(random, 0.2)) add_ids(random, "suppress_tokens", size, json);
    if (random_chance(random, 0.15)) add_ids(random, "allowed_token_ids", size, json);
    /* The history stays shorter than these, so no trial starts finished. */
    if (random_chance(random, 0.2)) {
        append(json, ",\"min_tokens\":%d", TRIAL_HISTORY_ROOM);
        append(json, ",\"stop_token_ids\":[0]");
    }
    if (random_chance(random, 0.1)) {
        append(json, ",\"forced_bos_token_id\":%zu", random_below(random, size));
    }
}

void random_settings(rng *random, size_t vocab_size, char json[TRIAL_JSON_ROOM]) {
    json[0] = '\0';
    append(json, "{\"seed\":%llu", (unsigned long long)random_bits(random));
    MAYBE(0.2, "choice_index", 1, 4000000000);
    MAYBE(0.2, "position_offset", 7, 3000000000);
    MAYBE(0.2, "top_logprobs", 0, 1, 5, 20);
    if (random_chance(random, 0.5)) append(json, ",\"logprobs_mode\":\"processed\"");
    if (random_chance(random, 0.5)) append(json, ",\"nan\":\"ban\"");
    add_stages(random, vocab_size, json);
    if (random_chance(random, 0.5)) add_order(random, json);
    if (random_chance(random, 0.4)) add_edits(random, vocab_size, json);
    append(json, "}");
}

void random_prunable_settings(rng *random, size_t vocab_size, char json[TRIAL_JSON_ROOM]) {
    json[0] = '\0';
    append(json, "{\"seed\":%llu", (unsigned long long)random_bits(random));
    if (random_chance(random, 0.3)) append(json, ",\"nan\":\"ban\"");
    MAYBE(0.7, "temperature", 0, 1e-40, 0.005, 0.3, 0.7, 1.3, 2, 2, 5, 5, 1e25);
    MAYBE(0.4, "top_k", 1, 2, 5, 40, 40, 65, 300);
    if (random_chance(random, 0.3)) append(json, ",\"top_k_ties\":\"all\"");
    MAYBE(0.5, "top_p", 0, 0.04, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99999);
    MAYBE(0.1, "top_p_decay", 0.6);
    MAYBE(0.3, "min_p", 1e-6, 0.002, 0.05, 0.5, 1);
    MAYBE(0.2, "min_keep", 2, 10, 150);
    if (random_chance(random, 0.5)) add_order(random, json);
    if (random_chance(random, 0.5)) add_edits(random, vocab_size, json);
    append(json, "}");
}
