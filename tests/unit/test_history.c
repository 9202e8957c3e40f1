/* The structures behind the edits, at sizes that the small random generations do not reach. */
#include "sequence/sequence.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/random.h"

#include <stdlib.h>

enum { TALLY_TOKENS = 600 };

static void expect_counts(const tkd_tally *tally, const uint32_t *counts) {
    uint32_t found[TALLY_TOKENS] = {0};
    for (size_t i = 0; i < tally->count; i++) {
        tkd_tally_entry entry = tally->entries[i];
        assert_true(entry.count > 0 && found[entry.token / 4096] == 0);
        found[entry.token / 4096] = entry.count;
    }
    assert_memory_equal(found, counts, sizeof found);
}

TEST(a_tally_counts_as_an_array_does) {
    rng random = {1};
    tkd_tally tally = {0};
    for (size_t tokens = 1; tokens <= TALLY_TOKENS; tokens += 9) {
        uint32_t counts[TALLY_TOKENS] = {0};
        tkd_tally_clear(&tally);
        for (size_t move = 0; move < 20 * tokens; move++) {
            int32_t index = (int32_t)random_below(&random, tokens);
            if (counts[index] > 0 && random_chance(&random, 0.6)) {
                tkd_tally_decrement(&tally, index * 4096);
                counts[index]--;
            } else {
                assert_true(tkd_tally_reserve(&tally, tally.count + 1));
                assert_int_equal(++tkd_tally_enter(&tally, index * 4096)->count, ++counts[index]);
            }
        }
        expect_counts(&tally, counts);
    }
    tkd_tally_release(&tally);
}

static void expect_longest_in(tkd_token_range range, size_t key, size_t cap) {
    uint32_t expected[2] = {0}, found[2] = {0};
    const int32_t *tokens = range.tokens;
    for (size_t follower = range.start; follower < range.end; follower++) {
        uint32_t length = 0;
        while (length < cap && length < follower - range.start &&
               tokens[follower - 1 - length] == tokens[range.end - 1 - length]) {
            length++;
        }
        if (length >= key && length > expected[tokens[follower]])
            expected[tokens[follower]] = length;
    }
    tkd_repeats repeats = {0};
    assert_true(tkd_find_repeats(&repeats, range, NULL, key, cap));
    for (size_t i = 0; i < repeats.followers.count; i++) {
        found[repeats.followers.entries[i].token] = repeats.followers.entries[i].count;
    }
    assert_memory_equal(found, expected, sizeof found);
    free(repeats.matches);
    tkd_tally_release(&repeats.followers);
}

/* In the whole history and in a window, with an index and without. */
static void expect_longest_matches(const int32_t *tokens, size_t count, size_t key, size_t cap) {
    uint32_t words[512];
    assert_true(tkd_repeat_index_words(count) <= sizeof words / sizeof *words);
    tkd_repeat_index index = tkd_repeat_index_in(words, count, key, tokens, count);
    for (size_t start = 0; start <= 3 && cap <= count - start; start += 3) {
        expect_longest_in((tkd_token_range){&index, tokens, start, count}, key, cap);
        expect_longest_in((tkd_token_range){NULL, tokens, start, count}, key, cap);
    }
}

TEST(repeats_are_found_in_every_short_history) {
    enum { LENGTH = 13 };
    for (int32_t bits = 0; bits < 1 << LENGTH; bits++) {
        int32_t tokens[LENGTH];
        for (int i = 0; i < LENGTH; i++) tokens[i] = bits >> i & 1;
        for (size_t key = 1; key <= TKD_LONGEST_KEY; key++) {
            for (size_t cap = key; cap < LENGTH; cap += 1 + cap / 3) {
                expect_longest_matches(tokens, LENGTH, key, cap);
            }
        }
    }
}

/* Long matches are compared in blocks. */
TEST(a_long_repeat_ends_at_its_first_difference) {
    enum { LENGTH = 400 };
    for (size_t odd = 0; odd < LENGTH; odd++) {
        int32_t tokens[LENGTH] = {0};
        tokens[odd] = 1;
        expect_longest_matches(tokens, LENGTH, 2, LENGTH);
        expect_longest_matches(tokens, LENGTH, 2, 5);
    }
}

enum { MILLION = 1000000 };

/* A quadratic search would take many minutes over these histories. */
static void expect_one_edit(const int32_t *prompt, const char *json, int32_t token, float logit) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(4), json, prompt, MILLION);
    float edited[4];
    edit_row(sequence, (const float[4]){0}, edited);
    for (int32_t i = 0; i < 4; i++) assert_true(edited[i] == (i == token ? logit : 0));
    tokdraw_sequence_free(sequence);
}

TEST(a_million_equal_tokens) {
    int32_t *prompt = calloc(MILLION, sizeof *prompt);
    assert_non_null(prompt);
    expect_one_edit(prompt, "{'frequency_penalty':1,'frequency_scope':'all'}", 0, -MILLION);
    expect_one_edit(prompt, "{'dry_multiplier':3}", 0, -FLT_MAX);
    expect_one_edit(prompt, "{'dry_multiplier':1,'dry_base':1.0000001}", 0,
                    (float)-pow(1.0000001, MILLION - 3));
    expect_one_edit(prompt, "{'no_repeat_ngram_size':3}", 0, -INFINITY);
    expect_one_edit(prompt, "{'no_repeat_ngram_size':1000000}", 0, -INFINITY);
    expect_one_edit(prompt, "{'no_repeat_ngram_size':1000001}", 0, 0);
    expect_one_edit(prompt, "{'encoder_no_repeat_ngram_size':500000}", 0, -INFINITY);
    free(prompt);
}

TEST(a_million_tokens_that_nearly_loop) {
    int32_t *prompt = calloc(MILLION, sizeof *prompt);
    assert_non_null(prompt);
    /* The last 299,999 tokens match at 400,000 places, and the last 300,000 at none. */
    prompt[700000] = 1;
    expect_one_edit(prompt, "{'no_repeat_ngram_size':300001}", 0, 0);
    expect_one_edit(prompt, "{'encoder_no_repeat_ngram_size':300001}", 0, 0);
    /* The Fibonacci word repeats at every scale and never loops. */
    for (size_t from = 0, to = 0; to < MILLION; from++) {
        bool was_zero = from == 0 || prompt[from] == 0;
        prompt[to++] = 0;
        if (was_zero && to < MILLION) prompt[to++] = 1;
    }
    size_t period = 317811; /* a Fibonacci number, so the word matches itself at this distance */
    expect_one_edit(prompt, "{'no_repeat_ngram_size':100000}", prompt[MILLION - period], -INFINITY);
    free(prompt);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_tally_counts_as_an_array_does),
                                       cmocka_unit_test(repeats_are_found_in_every_short_history),
                                       cmocka_unit_test(a_long_repeat_ends_at_its_first_difference),
                                       cmocka_unit_test(a_million_equal_tokens),
                                       cmocka_unit_test(a_million_tokens_that_nearly_loop)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
