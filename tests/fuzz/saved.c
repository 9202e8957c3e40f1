/* Saved sequences. The input picks settings and a generation, and then overwrites bytes of what
 * that saves. The checksum is put right, so that the reader's other checks are reached. */
#include "fuzz/targets.h"

#include "base/hash.h"
#include "fuzz/invariants.h"
#include "sequence/sequence.h"
#include "support/check.h"
#include "support/random_generation.h"

#include <stdlib.h>

enum { MOST_SAVED_BYTES = 4096 };
static const float level_logits[RANDOM_VOCAB_SIZE];

static tokdraw_sequence *take_generation(fuzz_input *input, tokdraw_context *context) {
    rng random = {take_byte(input)};
    char settings[2048];
    tokdraw_sequence *sequence =
        take_byte(input) % 4 ? begin_random_generation(&random, settings, sizeof settings)
                             : begin_generation(vocab_of_size(RANDOM_VOCAB_SIZE),
                                                "{'seed':1,'adaptive_target':0.3}", TOKENS(1));
    for (unsigned steps = take_byte(input) % 16; steps > 0; steps--) {
        (void)tokdraw_next(context, sequence, level_logits, RANDOM_VOCAB_SIZE, NULL);
        if (steps % 5 == 0) (void)tokdraw_backtrack(sequence, 1, NULL);
    }
    return sequence;
}

/* Whatever opens is a sequence like any other, down to its prompt. */
static void expect_sound(tokdraw_sequence *sequence, tokdraw_context *context) {
    for (size_t left = info_of(sequence).output_count + 1; left-- > 0;) {
        expect_utf8(info_of(sequence).text, info_of(sequence).text_length);
        tokdraw_sequence *again = restored_copy(sequence, sequence->sampler, NULL);
        assert_non_null(again);
        assert_int_equal(tkd_stamp(again), tkd_stamp(sequence));
        assert_int_equal(info_of(again).text_length, info_of(sequence).text_length);
        (void)tokdraw_next(context, again, level_logits, RANDOM_VOCAB_SIZE, NULL);
        tokdraw_sequence_free(again);
        assert_int_equal(tokdraw_rollback(sequence, left > 0, NULL), TOKDRAW_OK);
    }
}

void fuzz_saved(fuzz_input input) {
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    tokdraw_sequence *original = take_generation(&input, context);
    char bytes[MOST_SAVED_BYTES] = {0};
    size_t length = tokdraw_sequence_save(original, bytes, sizeof bytes);
    assert_true(length + 128 <= sizeof bytes);
    length += (size_t)(signed char)take_byte(&input);
    while (input.length && length) {
        size_t place = take_byte(&input), page = take_byte(&input);
        bytes[(page * 256 + place) % length] = (char)take_byte(&input);
    }
    for (size_t i = 0; i < 8 && length >= 8; i++) {
        bytes[length - 8 + i] = (char)(tkd_hash_bytes(0, bytes, length - 8) >> 8 * i);
    }
    char *exact = input_after("", 0, (fuzz_input){bytes, length});
    tokdraw_error error = {0};
    tokdraw_sequence *restored = tokdraw_sequence_restore(original->sampler, exact, length, &error);
    if (restored) {
        expect_sound(restored, context);
    } else {
        assert_int_equal(error.code, TOKDRAW_BAD_INPUT);
    }
    free(exact);
    tokdraw_sequence_free(restored);
    tokdraw_sequence_free(original);
    tokdraw_context_free(context);
}
