#include "support/random_generation.h"

#include "reference/decoding.h"
#include "reference/edits.h"
#include "sequence/step.h"
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>

/* Tokens 0 to 2 are common, and the last two are "<x>" and "</s>". */
static tokdraw_vocab *random_vocab(rng *random) {
    static const char *const pieces[] = {"a",    "b",    "a",    "b",        ":",    "\xC3",
                                         "\xA9", "\xE2", "\x82", "\xC3\xA9", "\xAC", "\xF0",
                                         "\xED", " ",    " ",    "A",        "\x89"};
    char texts[256] = "^a|b|";
    size_t length = strlen(texts);
    for (int token = 2; token < RANDOM_VOCAB_SIZE - 2; token++) {
        for (int left = (int)RANDOM_PICK(random, 0, 1, 1, 1, 2, 2, 3, 4); left > 0; left--) {
            const char *piece = pieces[random_below(random, sizeof pieces / sizeof *pieces)];
            length += (size_t)snprintf(texts + length, sizeof texts - length, "%s", piece);
        }
        texts[length++] = '|';
    }
    snprintf(texts + length, sizeof texts - length, "<x>|</s>");
    return vocab_of_texts(texts + random_chance(random, 0.5));
}

static int32_t random_token(rng *random) {
    return (int32_t)random_below(random, random_chance(random, 0.7) ? 3 : RANDOM_VOCAB_SIZE);
}

/* Stretches that loop, copy an earlier stretch or are fresh, and a few ids of no token. */
static size_t random_tokens(rng *random, int32_t *tokens, size_t most) {
    size_t count = random_below(random, most + 1), back = 0;
    double restless = RANDOM_PICK(random, 0.005, 0.05, 0.5);
    double foreign = RANDOM_PICK(random, 0, 0, 0.1);
    for (size_t i = 0; i < count; i++) {
        if (i < 4 || random_chance(random, restless)) {
            tokens[i] = random_token(random);
            if (random_chance(random, foreign)) tokens[i] = (int32_t)RANDOM_PICK(random, -1, 99);
            back = 1 + random_below(random, i < 4 || random_chance(random, 0.5) ? i + 1 : 4);
        } else {
            tokens[i] = tokens[i - back];
        }
    }
    return count;
}

typedef struct json_writer {
    rng *random;
    char *text;
    size_t length, capacity;
} json_writer;

static void put_text(json_writer *json, const char *text) {
    json->length +=
        (size_t)snprintf(json->text + json->length, json->capacity - json->length, "%s", text);
    assert_true(json->length < json->capacity);
}

static void put_number(json_writer *json, double number) {
    char text[32];
    snprintf(text, sizeof text, "%.9g", number);
    put_text(json, text);
}

static void put_tokens(json_writer *json, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        put_text(json, i ? "," : "[");
        put_number(json, tokens[i]);
    }
    put_text(json, "]");
}

static void put_random_tokens(json_writer *json, size_t most) {
    int32_t tokens[RANDOM_VOCAB_SIZE];
    size_t count = 1 + random_below(json->random, most);
    for (size_t i = 0; i < count; i++) tokens[i] = random_token(json->random);
    put_tokens(json, tokens, count);
}

static void put_random_strings(json_writer *json, size_t shortest) {
    static const char *const pieces[] = {"a", "b", "a", "b", ":", "\xC3\xA9", "\xE2\x82\xAC", " "};
    for (size_t i = 0, count = 1 + random_below(json->random, 4); i < count; i++) {
        put_text(json, i ? ",'" : "['");
        for (size_t left = shortest + random_below(json->random, 4); left > 0; left--) {
            put_text(json, pieces[random_below(json->random, sizeof pieces / sizeof *pieces)]);
        }
        put_text(json, "'");
    }
    put_text(json, random_chance(json->random, 0.2) ? ",'<x>']" : "]");
}

/* Begins a member, by chance. */
static bool maybe(json_writer *json, double probability, const char *name) {
    if (!random_chance(json->random, probability)) return false;
    put_text(json, ",'");
    put_text(json, name);
    put_text(json, "':");
    return true;
}

#define MAYBE_NUMBER(json, probability, name, ...)                                                 \
    (maybe(json, probability, name) &&                                                             \
     (put_number(json, RANDOM_PICK((json)->random, __VA_ARGS__)), true))

static void put_lists(json_writer *json) {
    if (maybe(json, 0.2, "logit_bias")) put_text(json, "{'0':-1.5,'2':1e39,'4':-Infinity}");
    if (maybe(json, 0.3, "sequence_bias")) {
        for (size_t i = 0; i < 6; i++) {
            put_text(json, i ? ",[" : "[[");
            put_random_tokens(json, 4);
            put_text(json, ",");
            put_number(json, random_between(json->random, -3, 3));
            put_text(json, "]");
        }
        put_text(json, "]");
    }
    if (maybe(json, 0.3, "bad_words_ids")) {
        for (size_t i = 0, count = 1 + random_below(json->random, 4); i < count; i++) {
            put_text(json, i ? "," : "[");
            put_random_tokens(json, 5);
        }
        put_text(json, "]");
    }
    if (maybe(json, 0.1, "suppress_tokens")) put_random_tokens(json, 2);
    if (maybe(json, 0.1, "begin_suppress_tokens")) put_random_tokens(json, 2);
    if (maybe(json, 0.1, "allowed_token_ids")) put_random_tokens(json, RANDOM_VOCAB_SIZE);
    if (maybe(json, 0.1, "ban_eos")) put_text(json, "true");
}

static void put_penalties(json_writer *json) {
    (void)MAYBE_NUMBER(json, 0.4, "repetition_penalty", 1.3, 0.5, 1e-37, 3e38);
    (void)MAYBE_NUMBER(json, 0.3, "frequency_penalty", 0.1, -0.7);
    (void)MAYBE_NUMBER(json, 0.3, "presence_penalty", 0.6, -2);
    (void)MAYBE_NUMBER(json, 0.5, "penalty_last_n", 0, 1, 2, 7, 64);
    if (maybe(json, 0.3, "repetition_scope")) put_text(json, "'output'");
    if (maybe(json, 0.3, "frequency_scope")) put_text(json, "'all'");
    if (maybe(json, 0.2, "penalty_exempt_ids")) put_random_tokens(json, 3);
    if (maybe(json, 0.1, "exponential_decay_length_penalty")) put_text(json, "[2,1.5]");
}

static void put_repeats(json_writer *json) {
    if (MAYBE_NUMBER(json, 0.6, "dry_multiplier", 0.8, 0.01, 1e30)) {
        (void)MAYBE_NUMBER(json, 0.7, "dry_base", 1, 1.0000001, 1.05, 1e3, 1e9, 3e38);
        (void)MAYBE_NUMBER(json, 0.6, "dry_allowed_length", 0, 1, 3, 5, 9);
        (void)MAYBE_NUMBER(json, 0.4, "dry_penalty_last_n", 1, 2, 5, 16, 150);
        if (maybe(json, 0.4, "dry_sequence_breakers")) {
            put_random_strings(json, 1);
        } else if (maybe(json, 0.6, "dry_sequence_breakers")) {
            put_text(json, "[5,7]");
        }
    }
    (void)MAYBE_NUMBER(json, 0.3, "no_repeat_ngram_size", 1, 2, 3, 4, 6, 9, 20, 80);
    (void)MAYBE_NUMBER(json, 0.3, "encoder_no_repeat_ngram_size", 1, 2, 3, 4, 6, 9, 20);
    (void)MAYBE_NUMBER(json, 0.2, "encoder_repetition_penalty", 1.5, 0.25);
    int32_t encoder[100];
    size_t count = random_tokens(json->random, encoder, 100);
    for (size_t i = 0; i < count; i++) encoder[i] = abs(encoder[i]) % RANDOM_VOCAB_SIZE;
    if (count && maybe(json, 0.4, "encoder_tokens")) put_tokens(json, encoder, count);
}

static void put_decoding(json_writer *json) {
    if (maybe(json, 0.2, "bad_words")) put_random_strings(json, 1);
    if (maybe(json, 0.3, "banned_strings")) put_random_strings(json, 1);
    (void)MAYBE_NUMBER(json, 0.5, "banned_strings_retries", 0, 1, 2);
    if (maybe(json, 0.4, "token_healing")) put_text(json, "true");
    (void)MAYBE_NUMBER(json, 0.3, "loop_max_pattern_size", 2, 3, 5);
    (void)MAYBE_NUMBER(json, 0.3, "loop_min_pattern_size", 2);
    (void)MAYBE_NUMBER(json, 0.7, "loop_min_count", 2);
    (void)MAYBE_NUMBER(json, 0.3, "loop_min_span", 3, 5);
    if (MAYBE_NUMBER(json, 0.1, "top_p_decay", 0.9, 0.5))
        put_text(json, ",'top_p_min':0.2,'top_p_reset_ids':[1]");
}

static void put_stopping(json_writer *json) {
    if (maybe(json, 0.4, "stop")) put_random_strings(json, 1 + random_below(json->random, 3));
    if (maybe(json, 0.15, "choices")) put_random_strings(json, 1);
    if (maybe(json, 0.2, "stop_token_ids")) put_text(json, "[9,11]");
    if (maybe(json, 0.2, "include_stop_str_in_output")) put_text(json, "true");
    if (maybe(json, 0.2, "skip_special_tokens")) put_text(json, "false");
    if (maybe(json, 0.2, "include_stop_token_in_output")) put_text(json, "true");
    if (maybe(json, 0.3, "stop_ties")) put_text(json, "'first'");
    (void)MAYBE_NUMBER(json, 0.5, "fresh_text", 0, 1, 1);
    if (maybe(json, 0.2, "ignore_eos")) put_text(json, "true");
    (void)MAYBE_NUMBER(json, 0.1, "position_offset", 3);
    if (random_chance(json->random, 0.8)) {
        bool has_min = MAYBE_NUMBER(json, 0.3, "min_tokens", 1, 3, 8);
        (void)MAYBE_NUMBER(json, 0.3, "max_tokens", has_min ? 8 : 0, has_min ? 9 : 1, 12);
    } else {
        (void)MAYBE_NUMBER(json, 0.5, "min_length", 4, 12);
        (void)MAYBE_NUMBER(json, 0.5, "max_length", 12, 20);
    }
    if (maybe(json, 0.2, "forced_eos_token_id")) put_random_tokens(json, 2);
    (void)MAYBE_NUMBER(json, 0.1, "forced_bos_token_id", 0, 10);
    if (MAYBE_NUMBER(json, 0.25, "thinking_budget", 0, 1, 4, 10)) {
        if (maybe(json, 1, "thinking_start_ids")) put_random_tokens(json, 2);
        if (maybe(json, 1, "thinking_end_ids")) put_random_tokens(json, 4);
        if (maybe(json, 0.5, "thinking_message_ids")) put_random_tokens(json, 3);
    }
}

tokdraw_sampler *random_sampler(rng *random, const tokdraw_vocab *vocab, char *settings,
                                size_t capacity) {
    for (;;) {
        json_writer json = {random, settings, 0, capacity};
        put_text(&json, "{'seed':1");
        put_lists(&json);
        put_penalties(&json);
        put_repeats(&json);
        put_decoding(&json);
        put_stopping(&json);
        put_text(&json, "}");
        tokdraw_error error;
        tokdraw_sampler *sampler =
            sampler_of(vocab ? tkd_vocab_retain(vocab) : random_vocab(random), settings, &error);
        if (sampler) return sampler;
        if (!strstr(error.message, "spell")) fail_msg("%s: %s", settings, error.message);
    }
}

tokdraw_sequence *begin_random_generation(rng *random, char *settings, size_t capacity) {
    tokdraw_sampler *sampler = random_sampler(random, NULL, settings, capacity);
    int32_t prompt[RANDOM_HISTORY];
    size_t count = random_tokens(random, prompt, (size_t)RANDOM_PICK(random, 3, 15, 60, 300));
    size_t first = random_below(random, count + 1);
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, prompt, first, NULL);
    tokdraw_sampler_free(sampler);
    assert_int_equal(tokdraw_sequence_append_prompt(sequence, prompt + first, count - first, NULL),
                     TOKDRAW_OK);
    heal_prompt(sequence);
    return sequence;
}

int32_t random_next_token(rng *random, const tokdraw_sequence *sequence) {
    reference_history history = history_of(sequence);
    tkd_span left = reference_unhealed(history);
    for (int tries = 0; left.length && tries < 20; tries++) {
        int32_t token = (int32_t)random_below(random, RANDOM_VOCAB_SIZE);
        if (!reference_bans_by_text(history, token)) return token;
    }
    if (history.settings->choices.count) {
        reference_bytes text = reference_answer(history);
        for (int tries = 0; tries < 12; tries++) {
            int32_t token = (int32_t)random_below(random, RANDOM_VOCAB_SIZE);
            if (reference_leads_to_choice(history, &text, token)) return token;
        }
    }
    if (history.count < 8 || random_chance(random, 0.4)) return random_token(random);
    /* What followed the last two tokens the time before. */
    const int32_t *end = history.tokens + history.count, *earlier = end - 1;
    while (earlier > history.tokens + 2 && (earlier[-1] != end[-1] || earlier[-2] != end[-2])) {
        earlier--;
    }
    return tkd_in_vocab(history.vocab, *earlier) ? *earlier : 0;
}

static bool edits_agree(rng *random, const tokdraw_sequence *sequence) {
    float input[RANDOM_VOCAB_SIZE], edited[RANDOM_VOCAB_SIZE], expected[RANDOM_VOCAB_SIZE];
    for (int token = 0; token < RANDOM_VOCAB_SIZE; token++) {
        double rare = RANDOM_PICK(random, 0, INFINITY, -INFINITY, -INFINITY, FLT_MAX, -FLT_MAX);
        input[token] = (float)(random_chance(random, 0.1) ? rare : 4 * random_normal(random));
    }
    double top_p = edit_row(sequence, input, edited);
    assert_true(fabs(top_p - reference_top_p(history_of(sequence))) < 1e-12);
    reference_edit(history_of(sequence), input, NULL, expected);
    for (int token = 0; token < RANDOM_VOCAB_SIZE; token++) {
        if (edited[token] == expected[token]) continue;
        print_error("token %d: %g became %g, not %g\n", token, input[token], edited[token],
                    expected[token]);
        return false;
    }
    return true;
}

bool agrees_with_reference(rng *random, const tokdraw_sequence *sequence, bool abandoned,
                           size_t judged_from) {
    tokdraw_sequence_info info = info_of(sequence);
    reference_outcome expected =
        reference_text(history_of(sequence), abandoned, info.output_count > judged_from);
    const tkd_span *stop = expected.stop_string;
    if (info.finish_reason != expected.finish_reason ||
        info.must_backtrack != expected.must_backtrack || info.stop_token != expected.stop_token ||
        info.stop_string != (stop ? stop->bytes : NULL) ||
        info.stop_string_length != (stop ? stop->length : 0) ||
        info.text_length != expected.text.length ||
        memcmp(info.text, expected.text.bytes, info.text_length) != 0) {
        print_error("finish %d with \"%.*s\", not %d with \"%.*s\"\n", info.finish_reason,
                    (int)info.text_length, info.text, expected.finish_reason,
                    (int)expected.text.length, expected.text.bytes);
        return false;
    }
    /* A cut through a character replaces it, and an end token has no text. */
    for (size_t i = 0; i < info.output_count && info.finish_reason != TOKDRAW_FINISH_STOP &&
                       !sequence->finish.cut;
         i++) {
        size_t offset = reference_text_offset(history_of(sequence), i);
        assert_int_equal(tokdraw_sequence_text_offset(sequence, i),
                         offset < info.text_length ? offset : info.text_length);
    }
    return info.finish_reason != TOKDRAW_FINISH_NONE || edits_agree(random, sequence);
}
