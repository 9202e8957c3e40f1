/* Stop strings, choices, DRY's breakers and the text, against the reference. The input has a line
 * each for the vocabulary, the stop strings, the choices and the breakers, with "|" between
 * strings. Then come three bytes of settings, and a byte for each move. */
#include "fuzz/targets.h"

#include "fuzz/invariants.h"
#include "support/check.h"
#include "support/random_generation.h"

#include <stdlib.h>

enum { MOST_STRINGS = 8, LONGEST_STRING = 24, MOST_MOVES = 48 };

static fuzz_input take_string(fuzz_input *line) {
    fuzz_input string = take_until(line, '|');
    if (string.length > LONGEST_STRING) string.length = LONGEST_STRING;
    return string;
}

static tokdraw_vocab *vocab_of_line(fuzz_input line) {
    const char *texts[RANDOM_VOCAB_SIZE];
    size_t lengths[RANDOM_VOCAB_SIZE];
    for (size_t i = 0; i < RANDOM_VOCAB_SIZE; i++) {
        fuzz_input text = take_string(&line);
        texts[i] = text.bytes;
        lengths[i] = text.length;
    }
    tokdraw_vocab_spec spec = {sizeof spec,       RANDOM_VOCAB_SIZE, TOKENS(11),
                               TOKENS(9, 10, 11), .texts = texts,    lengths};
    return tokdraw_vocab_new(&spec, NULL);
}

/* A refused list stays unset. */
static void set_strings(tokdraw_params *params, const char *name, fuzz_input line) {
    char *strings[MOST_STRINGS] = {0};
    size_t count = 0;
    while (line.length && count < MOST_STRINGS) {
        strings[count++] = input_as_string(take_string(&line));
    }
    tokdraw_params_set_strings(params, name, (const char *const *)strings, count, NULL);
    while (count) free(strings[--count]);
}

static void set(tokdraw_params *params, const char *name, int64_t value) {
    assert_int_equal(tokdraw_params_set_integer(params, name, value, NULL), TOKDRAW_OK);
}

static tokdraw_sequence *take_sequence(fuzz_input *input) {
    tokdraw_vocab *vocab = vocab_of_line(take_until(input, '\n'));
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    set_strings(params, "stop", take_until(input, '\n'));
    set_strings(params, "choices", take_until(input, '\n'));
    set_strings(params, "dry_sequence_breakers", take_until(input, '\n'));
    unsigned flags = take_byte(input);
    set(params, "include_stop_str_in_output", flags & 1);
    set(params, "skip_special_tokens", !(flags & 2));
    set(params, "ignore_eos", flags >> 2 & 1);
    set(params, "dry_multiplier", flags >> 3 & 1);
    set(params, "dry_allowed_length", flags >> 4 & 3);
    if (flags & 64) tokdraw_params_set_ids(params, "stop_token_ids", TOKENS(8), NULL);
    set(params, "min_tokens", take_byte(input) % 16);
    set(params, "max_tokens", (int64_t)take_byte(input) - 1);
    set(params, "seed", 1);

    tokdraw_error error = {0};
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, &error);
    if (!sampler) expect_refusal(&error);
    tokdraw_sequence *sequence = sampler ? tokdraw_sequence_new(sampler, NO_TOKENS, NULL) : NULL;
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
    return sequence;
}

void fuzz_stop(fuzz_input input) {
    tokdraw_sequence *sequence = take_sequence(&input);
    rng random = {1};
    bool abandoned = false;
    for (int moves = 0; sequence && input.length && moves < MOST_MOVES; moves++) {
        unsigned move = take_byte(&input);
        int32_t token = (int32_t)(move % 16);
        tokdraw_sequence_info before = info_of(sequence);
        if (token < RANDOM_VOCAB_SIZE && before.finish_reason == TOKDRAW_FINISH_NONE) {
            accept_tokens(sequence, &token, 1);
            assert_true(info_of(sequence).text_length >= before.text_length);
        } else if (token == 12) {
            tokdraw_finish(sequence);
            abandoned = true;
        } else if (token == 13) {
            tokdraw_sequence *clone = tokdraw_sequence_clone(sequence, 0, NULL);
            tokdraw_sequence_free(sequence);
            sequence = clone;
        } else {
            size_t count = move / 16 % (before.output_count + 1);
            assert_int_equal(tokdraw_rollback(sequence, count, NULL), TOKDRAW_OK);
            abandoned = false;
        }
        assert_true(agrees_with_reference(&random, sequence, abandoned, 0));
        expect_utf8(info_of(sequence).text, info_of(sequence).text_length);
    }
    tokdraw_sequence_free(sequence);
}
