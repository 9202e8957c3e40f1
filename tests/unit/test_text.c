/* Stop rules, deltas and UTF-8. */
#include "support/check.h"
#include "support/generation.h"
#include "support/random.h"

#include <stdio.h>

#define FFFD "\xEF\xBF\xBD"

typedef struct ending {
    tokdraw_finish_reason reason;
    const char *stop_string;
} ending;

static const ending goes_on = {TOKDRAW_FINISH_NONE, NULL}, stops = {TOKDRAW_FINISH_STOP, NULL};
static const ending runs_out = {TOKDRAW_FINISH_LENGTH, NULL};
static ending stops_at(const char *string) { return (ending){TOKDRAW_FINISH_STOP, string}; }

/* Accepts each token of a vocabulary in turn. Their deltas are separated by "|" too. */
static void expect_stream(const char *json, const char *texts, const char *deltas, ending end) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_texts(texts), json, NO_TOKENS);
    char seen[256];
    size_t length = 0, shown = 0;
    for (int32_t token = 0; token < history_of(sequence).vocab->size; token++) {
        accept_tokens(sequence, &token, 1);
        tokdraw_sequence_info info = info_of(sequence);
        length += (size_t)snprintf(seen + length, sizeof seen - length, "%s%.*s", token ? "|" : "",
                                   (int)(info.text_length - shown), info.text + shown);
        shown = info.text_length;
    }
    assert_string_equal(seen, deltas);
    tokdraw_sequence_info info = info_of(sequence);
    assert_int_equal(info.finish_reason, end.reason);
    assert_int_equal(info.stop_string != NULL, end.stop_string != NULL);
    if (info.stop_string && end.stop_string) assert_string_equal(info.stop_string, end.stop_string);
    tokdraw_sequence_free(sequence);
}

TEST(end_tokens_and_stop_ids_are_not_in_the_text) {
    expect_stream("{'skip_special_tokens':false,'stop':'</s>'}", "a|</s>", "a|", stops);
    expect_stream("{'eos_token_id':1}", "a|b", "a|", stops);
    expect_stream("{'stop_token_ids':[1],'stop':'ab'}", "a|b", "|a", stops);
    expect_stream("{'ignore_eos':true}", "a|</s>|b", "a||b", goes_on);
    expect_stream("{'ignore_eos':true,'skip_special_tokens':false}", "</s>", "</s>", goes_on);
}

static int32_t stop_token_after(const char *json, int32_t token) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_size(3), json, NO_TOKENS);
    accept_tokens(sequence, &token, 1);
    tokdraw_sequence_info info = info_of(sequence);
    assert_int_equal(info.finish_reason, TOKDRAW_FINISH_STOP);
    assert_int_equal(info.output_count, 1);
    tokdraw_sequence_free(sequence);
    return info.stop_token;
}

TEST(only_a_stop_id_is_named) {
    assert_int_equal(stop_token_after("{'stop_token_ids':[0,2]}", 0), 0);
    assert_int_equal(stop_token_after("{'stop_token_ids':[0,2]}", 2), -1);
    assert_int_equal(stop_token_after("{'stop_token_ids':[0,2],'ignore_eos':true}", 2), 2);
}

TEST(the_first_match_to_end_wins_and_then_the_longest) {
    expect_stream("{'stop':['stones','to']}", "stones", "s", stops_at("to"));
    expect_stream("{'stop':['ne','one','e']}", "st|ones", "st|", stops_at("one"));
    expect_stream("{'stop':'aab'}", "a|a|a|b", "||a|", stops_at("aab"));
}

TEST(only_a_possible_stop_string_is_held_back) {
    expect_stream("{'stop':'END'}", "go E|N|x E|Nd", "go ||ENx |ENd", goes_on);
    expect_stream("{'stop':'END','include_stop_str_in_output':true}", "go E|N|D!", "go E|N|D",
                  stops_at("END"));
    expect_stream("{'stop':'\xC3\xA9!'}", "a\xC3|\xA9|?", "a||\xC3\xA9?", goes_on);
}

TEST(a_match_must_end_after_min_tokens) {
    expect_stream("{'stop':'ab','min_tokens':2}", "a|b|a|b", "|ab||", stops_at("ab"));
    expect_stream("{'stop':'ab','min_tokens':1}", "xa|b", "x|", stops_at("ab"));
    expect_stream("{'stop':'aa','min_tokens':1}", "aa|a", "a|", stops_at("aa"));
    expect_stream("{'stop':'<x>','min_tokens':1}", "<x>|<x>", "|", stops_at("<x>"));
}

TEST(hidden_tokens_match_only_whole) {
    expect_stream("{'stop':'ab'}", "a|<x>|b", "||", stops_at("ab"));
    expect_stream("{'stop':['x','<x','<x>>']}", "a|<x>", "a|", goes_on);
    expect_stream("{'stop':['ab','<x>']}", "a|<x>", "|a", stops_at("<x>"));
    expect_stream("{'stop':'x','skip_special_tokens':false}", "a|<x>", "a|<", stops_at("x"));
}

TEST(a_stop_beats_the_length_limit) {
    expect_stream("{'max_tokens':2,'stop':'bc'}", "a|b", "a|b", runs_out);
    expect_stream("{'max_tokens':2,'stop':'b'}", "a|b", "a|", stops_at("b"));
    expect_stream("{'max_tokens':2}", "a|</s>", "a|", stops);
}

TEST(a_whole_choice_stops) {
    expect_stream("{'choices':['yes','no'],'min_tokens':9}", "y|es", "y|es", stops);
    expect_stream("{'choices':['no','nono']}", "no", "no", goes_on);
    expect_stream("{'choices':['no','nono'],'ignore_eos':true}", "no|</s>", "no|", stops);
    expect_stream("{'choices':['no','not']}", "no", "no", stops); /* nothing spells "t" */
}

TEST(each_maximal_broken_part_is_one_replacement) {
    expect_stream("{}", "\xF0|\x9F\x98|\x80!", "||\xF0\x9F\x98\x80!", goes_on);
    expect_stream("{}", "\xF0\x9F\x98|z|\x80\x80|\xFF", "|" FFFD "z|" FFFD FFFD "|" FFFD, goes_on);
    /* Overlong, a surrogate, and past U+10FFFF. */
    expect_stream("{}", "\xC0|\xE0\x80|\xED\xA0|\xF4\x90",
                  FFFD "|" FFFD FFFD "|" FFFD FFFD "|" FFFD FFFD, goes_on);
    expect_stream("{}", "\xE2\x82|</s>", "|" FFFD, stops);
    expect_stream("{'stop':'END'}", "\xE2\x82|E|ND", "|" FFFD "|", stops_at("END"));
}

TEST(finishing_flushes_and_can_be_taken_back) {
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_texts("xa\xC3|\xA9"), "{'stop':'a\xC3\xA9'}", NO_TOKENS);
    accept_tokens(sequence, TOKENS(0));
    tokdraw_finish(sequence);
    tokdraw_sequence_info info = info_of(sequence);
    assert_int_equal(info.finish_reason, TOKDRAW_FINISH_CALLER);
    assert_int_equal(info.text_length, 5);
    assert_memory_equal(info.text, "xa" FFFD, 5);

    assert_int_equal(tokdraw_rollback(sequence, 0, NULL), TOKDRAW_OK);
    accept_tokens(sequence, TOKENS(1));
    tokdraw_finish(sequence);
    assert_int_equal(tokdraw_rollback(sequence, 0, NULL), TOKDRAW_OK);
    assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_STOP);
    assert_int_equal(info_of(sequence).text_length, 1);
    tokdraw_sequence_free(sequence);
}

/* Streams `bytes`, cut into tokens by chance, and compares each step with the reference. */
static reference_bytes stream_in_pieces(rng *random, const char *bytes, double cut_chance) {
    char texts[128];
    size_t length = 0;
    for (; *bytes; bytes++) {
        texts[length++] = *bytes;
        if (random_chance(random, cut_chance)) texts[length++] = '|';
    }
    texts[length] = 0;
    const char *json = "{'stop':['abab','ba\xC2\x80','\xE2\x80\x80"
                       "b']}";
    tokdraw_sequence *sequence = begin_generation(vocab_of_texts(texts), json, NO_TOKENS);
    reference_bytes joined = {0};
    for (int32_t token = 0; info_of(sequence).finish_reason == TOKDRAW_FINISH_NONE; token++) {
        bool abandoned = token == history_of(sequence).vocab->size;
        if (abandoned) tokdraw_finish(sequence);
        if (!abandoned) accept_tokens(sequence, &token, 1);
        tokdraw_sequence_info info = info_of(sequence);
        memcpy(joined.bytes + joined.length, info.text + joined.length,
               info.text_length - joined.length);
        joined.length = info.text_length;
        reference_outcome expected =
            reference_text(history_of(sequence), abandoned, info_of(sequence).output_count > 0);
        assert_int_equal(joined.length, expected.text.length);
        assert_memory_equal(joined.bytes, expected.text.bytes, joined.length);
    }
    tokdraw_sequence_free(sequence);
    return joined;
}

TEST(deltas_join_to_the_same_text_however_it_is_split) {
    static const char alphabet[] = "aaabbb\x80\x80\x80\x8F\x90\x9F\xA0\xBF\xC1\xC2\xDF\xE0\xE2\xED"
                                   "\xEF\xF0\xF3\xF4\xF5\x7F";
    rng random = {1};
    for (int round = 0; round < 1000; round++) {
        char bytes[41] = {0};
        size_t letters = (size_t)RANDOM_PICK(&random, 7, 20, sizeof alphabet - 1);
        for (int i = 0; i < 40; i++) bytes[i] = alphabet[random_below(&random, letters)];
        reference_bytes whole = stream_in_pieces(&random, bytes, 0);
        reference_bytes split = stream_in_pieces(&random, bytes, RANDOM_PICK(&random, 0.2, 0.5, 1));
        assert_int_equal(split.length, whole.length);
        assert_memory_equal(split.bytes, whole.bytes, whole.length);
    }
}

static void expect_text_after(const char *json, const int32_t *prompt, size_t count,
                              const char *text) {
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_texts("^<s>| no| |Q:"), json, prompt, count);
    accept_tokens(sequence, TOKENS(0, 1, 1));
    tokdraw_sequence_info info = info_of(sequence);
    assert_int_equal(info.text_length, strlen(text));
    assert_memory_equal(info.text, text, info.text_length);
    tokdraw_sequence_free(sequence);
}

TEST(a_fresh_text_loses_its_first_space_and_a_continuation_keeps_it) {
    expect_text_after("{}", NO_TOKENS, "no no");
    expect_text_after("{}", TOKENS(0), "no no");
    expect_text_after("{}", TOKENS(3, 0), " no no");
    expect_text_after("{'position_offset':5}", NO_TOKENS, " no no");
    expect_text_after("{'fresh_text':true}", TOKENS(3), "no no");
    expect_text_after("{'fresh_text':false}", NO_TOKENS, " no no");
    expect_stream("{}", "^ | a", "| a", goes_on);
    expect_stream("{'fresh_text':true}", " a| b", " a| b", goes_on);
}

TEST(a_choice_may_begin_with_the_space_that_a_decoder_drops) {
    expect_stream("{'choices':['yes','no']}", "^ no", "no", stops);
    expect_stream("{'choices':['yes','no']}", "^n|o", "n|o", stops);
    expect_stream("{'choices':[' yes',' no']}", "^ no", "no", stops);
    expect_stream("{'choices':['yes','no'],'fresh_text':false}", "^ no", " no", stops);
    expect_stream("{'choices':['no']}", " no|no", " no|no", goes_on);
}

TEST(choices_wait_for_the_end_of_thinking) {
    tokdraw_sequence *sequence = begin_generation(
        vocab_of_texts("[|]|hm|no|."),
        "{'choices':['no'],'temperature':0,'thinking_start_ids':[0],'thinking_end_ids':[1],"
        "'thinking_message_ids':[4],'thinking_budget':2}",
        TOKENS(0));
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    while (tokdraw_next(context, sequence, (const float[]){0, 0, 9, 1, 0}, 5, NULL) >= 0) continue;
    tokdraw_sequence_info info = info_of(sequence);
    assert_int_equal(info.finish_reason, TOKDRAW_FINISH_STOP);
    assert_int_equal(info.text_length, strlen("hmhm.]no"));
    assert_memory_equal(info.text, "hmhm.]no", info.text_length);
    tokdraw_context_free(context);
    tokdraw_sequence_free(sequence);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(end_tokens_and_stop_ids_are_not_in_the_text),
        cmocka_unit_test(only_a_stop_id_is_named),
        cmocka_unit_test(the_first_match_to_end_wins_and_then_the_longest),
        cmocka_unit_test(only_a_possible_stop_string_is_held_back),
        cmocka_unit_test(a_match_must_end_after_min_tokens),
        cmocka_unit_test(hidden_tokens_match_only_whole),
        cmocka_unit_test(a_stop_beats_the_length_limit),
        cmocka_unit_test(a_whole_choice_stops),
        cmocka_unit_test(each_maximal_broken_part_is_one_replacement),
        cmocka_unit_test(finishing_flushes_and_can_be_taken_back),
        cmocka_unit_test(deltas_join_to_the_same_text_however_it_is_split),
        cmocka_unit_test(a_fresh_text_loses_its_first_space_and_a_continuation_keeps_it),
        cmocka_unit_test(a_choice_may_begin_with_the_space_that_a_decoder_drops),
        cmocka_unit_test(choices_wait_for_the_end_of_thinking)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
