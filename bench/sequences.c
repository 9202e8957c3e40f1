/* What the calls on a long sequence cost, beside one copy of its tokens. */
#include "support.h"
#include "support/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tokdraw.h>

enum { VOCAB = 128256, LENGTH = 128000, ROUNDS = 41 };
enum { COPY, PROMPT, CLONE, ROLLBACK, SET_SAMPLER, SAVE, RESTORE, CALLS };

static tokdraw_error error;
static int32_t tokens[LENGTH];
static char bytes[8 * LENGTH];

static tokdraw_vocab *four_byte_words(void) {
    static char words[VOCAB][5];
    static const char *texts[VOCAB];
    for (int i = 0; i < VOCAB; i++) {
        for (int place = 0, rest = i; place < 4; place++, rest /= 26)
            words[i][place] = (char)('a' + rest % 26);
        texts[i] = words[i];
    }
    tokdraw_vocab_spec spec = {.size = sizeof spec, .token_count = VOCAB, .texts = texts};
    return tokdraw_vocab_new(&spec, &error);
}

static tokdraw_sampler *compile(const tokdraw_vocab *vocab, const char *json, double temperature) {
    tokdraw_params *params = tokdraw_params_new(NULL, &error);
    tokdraw_params_set_json(params, NULL, json, strlen(json), &error);
    tokdraw_params_set_number(params, "temperature", temperature, &error);
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, &error);
    tokdraw_params_free(params);
    return sampler;
}

static void call(int which, tokdraw_sequence *sequence, const tokdraw_sampler *sampler) {
    static size_t saved_size;
    switch (which) {
    case COPY: memcpy(bytes, tokens, sizeof tokens); break;
    case PROMPT:
        tokdraw_sequence_free(tokdraw_sequence_new(sampler, tokens, LENGTH, &error));
        break;
    case CLONE: tokdraw_sequence_free(tokdraw_sequence_clone(sequence, 1, &error)); break;
    case ROLLBACK: tokdraw_rollback(sequence, 4, &error); break;
    case SET_SAMPLER: tokdraw_sequence_set_sampler(sequence, sampler, &error); break;
    case SAVE: saved_size = tokdraw_sequence_save(sequence, bytes, sizeof bytes); break;
    default: tokdraw_sequence_free(tokdraw_sequence_restore(sampler, bytes, saved_size, &error));
    }
}

static void print_row(const tokdraw_vocab *vocab, const char *label, const char *json) {
    tokdraw_sampler *samplers[2] = {compile(vocab, json, 1), compile(vocab, json, 0.5)};
    tokdraw_sequence *sequence = tokdraw_sequence_new(samplers[1], NULL, 0, &error);
    for (size_t i = 0; i < LENGTH; i++) tokdraw_accept(sequence, tokens[i], NULL, &error);
    double times[CALLS][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int which = 0; which < CALLS; which++) {
            double start = now_us();
            call(which, sequence, samplers[round % 2]);
            times[which][round] = now_us() - start;
        }
    }
    if (error.code) fail("%s", error.message);
    printf("| %s |", label);
    for (int which = 0; which < CALLS; which++)
        printf(" %.0f |", quantile(times[which], ROUNDS, 0.5));
    putchar('\n');
    tokdraw_sequence_free(sequence);
    for (int i = 0; i < 2; i++) tokdraw_sampler_free(samplers[i]);
}

int main(void) {
    rng random = {1};
    for (size_t i = 0; i < LENGTH; i++)
        tokens[i] = (int32_t)pow(VOCAB, random_between(&random, 0, 1)) - 1;
    tokdraw_vocab *vocab = four_byte_words();
    puts("| rules | copy the tokens | read as a prompt | clone | roll back 4 | other temperature | "
         "save | restore |\n"
         "|---|--:|--:|--:|--:|--:|--:|--:|");
    print_row(vocab, "a stop string", "{\"stop\": \"STOP\"}");
    print_row(vocab, "penalty and DRY over 64",
              "{\"repetition_penalty\": 1.1, \"penalty_last_n\": 64, \"dry_multiplier\": 0.8, "
              "\"dry_penalty_last_n\": 64}");
    print_row(vocab, "the same over all", "{\"repetition_penalty\": 1.1, \"dry_multiplier\": 0.8}");
    tokdraw_vocab_free(vocab);
    return 0;
}
