/* The loop stop, the bans on text, healing and top-p decay. test_sequence_properties.c holds each
 * to its reference; here are their edges and their golden tokens. */
#include "support/check.h"
#include "support/generation.h"
#include "support/sampling.h"

#include <stdio.h>

static tokdraw_context *context;
static const float level[16];

static void expect_text(const tokdraw_sequence *sequence, const char *text) {
    tokdraw_sequence_info info = info_of(sequence);
    char shown[256];
    (void)snprintf(shown, sizeof shown, "%.*s", (int)info.text_length, info.text);
    assert_string_equal(shown, text);
}

/* A bit for each token that may come next. */
static unsigned allowed(const tokdraw_sequence *sequence) {
    float edited[16];
    unsigned bits = 0;
    edit_row(sequence, level, edited);
    for (int token = 0; token < history_of(sequence).vocab->size; token++)
        bits |= (unsigned)(edited[token] == 0) << token;
    return bits;
}

/* As an engine would, on one row. Returns how often it went back. */
static int generate(tokdraw_sequence *sequence, const float *logits) {
    int backtracks = 0;
    heal_prompt(sequence);
    while (!info_of(sequence).finish_reason) {
        assert_true(tokdraw_next(context, sequence, logits, 16, NULL) >= 0);
        size_t count = info_of(sequence).must_backtrack;
        if (count) assert_int_equal(tokdraw_backtrack(sequence, count, NULL), TOKDRAW_OK);
        backtracks += count > 0;
    }
    return backtracks;
}

TEST(a_rule_of_dashes_is_no_loop_under_a_least_span) {
    for (size_t span = 0; span <= 10; span += 10) {
        char json[100];
        (void)snprintf(json, sizeof json,
                       "{'temperature':0,'repetition_detection':{'max_pattern_size':4,'min_count':"
                       "3,'min_span':%zu}}",
                       span);
        tokdraw_sequence *sequence = begin_generation(vocab_of_texts("-|a"), json, TOKENS(0, 0, 0));
        generate(sequence, level);
        assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_REPETITION);
        expect_text(sequence, span ? "----------" : "---");
        tokdraw_sequence_free(sequence);
    }
}

TEST(a_bad_word_is_banned_however_it_is_split_but_not_across_the_prompt) {
    tokdraw_sequence *sequence = begin_generation(vocab_of_texts("c|a|t|at!|scat|ca|<cat>|T"),
                                                  "{'bad_words':['cat']}", TOKENS(5));
    assert_int_equal(allowed(sequence), 0xFF & ~(1 << 4));
    accept_tokens(sequence, TOKENS(0, 6));
    assert_int_equal(allowed(sequence), 0xFF & ~(1 << 4 | 1 << 3));
    accept_tokens(sequence, TOKENS(1));
    assert_int_equal(allowed(sequence), 0xFF & ~(1 << 4 | 1 << 2));
    tokdraw_sequence_free(sequence);
}

TEST(a_banned_string_holds_back_its_whole_first_token_in_any_script) {
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_texts("so |a \xD0|\x94|\xCE\xA3\xC5\x81|x"),
                         "{'banned_strings':['\xD0\xB4\xCF\x82\xC5\x82']}", NO_TOKENS);
    accept_tokens(sequence, TOKENS(0, 1, 2));
    expect_text(sequence, "so ");
    accept_tokens(sequence, TOKENS(3));
    assert_int_equal(info_of(sequence).must_backtrack, 3);
    tokdraw_error error;
    assert_int_equal(tokdraw_next(context, sequence, level, 16, &error), -1);
    assert_true(error.code == TOKDRAW_CALLER_MUST_ACT && strstr(error.message, "banned_strings"));
    assert_int_equal(tokdraw_backtrack(sequence, 3, NULL), TOKDRAW_OK);
    assert_int_equal(allowed(sequence), 0x1F & ~(1 << 1));
    tokdraw_rollback(sequence, 1, NULL);
    accept_tokens(sequence, TOKENS(4));
    assert_int_equal(allowed(sequence), 0x1F); /* the ban was for another history */
    tokdraw_sequence_free(sequence);
}

TEST(after_the_last_retry_the_text_stops_before_the_string) {
    tokdraw_sequence *sequence = begin_generation(
        vocab_of_texts("1no|2No|3NO|4yes"),
        "{'temperature':0,'banned_strings':['no'],'banned_strings_retries':2}", NO_TOKENS);
    assert_int_equal(generate(sequence, level), 2);
    expect_text(sequence, "3");
    assert_string_equal(info_of(sequence).stop_string, "no");
    tokdraw_sequence_free(sequence);
}

TEST(drafts_end_at_a_banned_string) {
    tokdraw_sequence *sequence = begin_generation(
        vocab_of_texts("a|b"), "{'temperature':0,'banned_strings':['aa']}", NO_TOKENS);
    tokdraw_request requests[4] = {0};
    tokdraw_result results[4];
    tokdraw_batch batch = batch_of(level, TOKDRAW_F32, 1, 2, requests, results, 4);
    tokdraw_drafts drafts = {sizeof drafts, TOKENS(0, 0, 0), NULL, 0};
    size_t accepted;
    assert_int_equal(tokdraw_verify(context, sequence, &batch, &drafts, &accepted, NULL),
                     TOKDRAW_OK);
    assert_true(accepted == 2 && info_of(sequence).must_backtrack == 2);
    tokdraw_sequence_free(sequence);
}

static const char url_texts[] = "<s>|http|:|/|://|:/|x|ht";

static size_t healed_of(const int32_t *prompt, size_t count) {
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_texts(url_texts), "{'token_healing':true}", prompt, count);
    size_t removed = heal_prompt(sequence);
    assert_int_equal(info_of(sequence).prompt_count, count - removed);
    assert_int_equal(heal_prompt(sequence), 0);
    tokdraw_sequence_free(sequence);
    return removed;
}

TEST(healing_backs_up_while_a_longer_token_begins_with_the_bytes) {
    assert_int_equal(healed_of(TOKENS(1, 2)), 1);
    assert_int_equal(healed_of(TOKENS(1, 5)), 1);
    assert_int_equal(healed_of(TOKENS(1, 4)), 0);
    assert_int_equal(healed_of(TOKENS(1, 2, 0)), 0);
    assert_int_equal(healed_of(TOKENS(1, 99)), 0);
    assert_int_equal(healed_of(TOKENS(2)), 0); /* the model needs a token to read */
    assert_int_equal(healed_of(NO_TOKENS), 0);
    tokdraw_sequence *sequence =
        begin_generation(vocab_of_texts("x|a|b|abc|bc"), "{'token_healing':true}", TOKENS(0, 1, 2));
    assert_int_equal(heal_prompt(sequence), 2);
    tokdraw_sequence_free(sequence);
}

TEST(healed_bytes_are_not_output_and_match_no_stop_string) {
    tokdraw_sequence *sequence = begin_generation(
        vocab_of_texts(url_texts), "{'token_healing':true,'stop':[':','//'],'bad_words':[':/']}",
        TOKENS(1, 5));
    assert_int_equal(sample_row(context, (tokdraw_request){.sequence = sequence}, level, 16).status,
                     TOKDRAW_CALLER_MUST_ACT);
    heal_prompt(sequence);
    assert_int_equal(tokdraw_sequence_append_prompt(sequence, TOKENS(1), NULL), TOKDRAW_BAD_INPUT);
    assert_int_equal(allowed(sequence), 1 << 2 | 1 << 4 | 1 << 5);
    accept_tokens(sequence, TOKENS(2));
    assert_int_equal(allowed(sequence), 1 << 3);
    tokdraw_rollback(sequence, 1, NULL);
    accept_tokens(sequence, TOKENS(4, 6));
    assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_NONE);
    expect_text(sequence, "/x");
    tokdraw_sequence_free(sequence);
}

TEST(an_engine_that_has_not_declared_its_help_is_refused_by_name) {
    static const char *const settings[][2] = {
        {"token_healing", "true"}, {"banned_strings", "x"}, {"num_beams", "2"}};
    tokdraw_vocab *vocab = vocab_of_texts("a|b");
    for (uint32_t i = 0; i < 3; i++) {
        tokdraw_error error;
        tokdraw_params *params = tokdraw_params_new(NULL, NULL);
        tokdraw_params_set_text(params, settings[i][0], settings[i][1], NULL);
        tokdraw_params_declare(params, ~(1u << i));
        assert_null(tokdraw_sampler_new(params, vocab, &error));
        assert_non_null(strstr(error.message, settings[i][0]));
        tokdraw_params_declare(params, 1u << i);
        assert_non_null(tokdraw_params_report(params, NULL));
        tokdraw_params_free(params);
    }
    tokdraw_vocab_free(vocab);
}

/* Results version 1. */
TEST(golden_texts) {
    static const float logits[16] = {1, 0.75f, 0.5f, 0.25f, 0, -0.25f, -0.5f, -0.75f};
    static const char *const golden[][2] = {
        {"'repetition_detection':{'max_pattern_size':3,'min_count':2,'min_span':4}",
         " bcca abccabcbcbabbbbc aaaabababbcb"},
        {"'bad_words':['aa','bc']", " baca ab ba babbba a abababbb"},
        {"'banned_strings':['AB','c a']", " bcca bbcbcbcbbcacacac  cacbb  "},
        {"'token_healing':true", " bcca abccabcbcbabbbbc aaaabababbc"},
        {"'top_p':0.95,'top_p_decay':0.8,'top_p_min':0.4,'top_p_reset_ids':[1]",
         " bcaaaabc babbbbcabaabababbcb"}};
    for (size_t i = 0; i < sizeof golden / sizeof *golden; i++) {
        char json[200];
        (void)snprintf(json, sizeof json, "{'seed':5,'max_tokens':24,%s}", golden[i][0]);
        tokdraw_sequence *sequence =
            begin_generation(vocab_of_texts("a|b|c| |ab|bc| a|ca"), json, TOKENS(3, 2));
        generate(sequence, logits);
        expect_text(sequence, golden[i][1]);
        tokdraw_sequence_free(sequence);
    }
}

int main(void) {
    context = tokdraw_context_new(NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_of_dashes_is_no_loop_under_a_least_span),
        cmocka_unit_test(a_bad_word_is_banned_however_it_is_split_but_not_across_the_prompt),
        cmocka_unit_test(a_banned_string_holds_back_its_whole_first_token_in_any_script),
        cmocka_unit_test(after_the_last_retry_the_text_stops_before_the_string),
        cmocka_unit_test(drafts_end_at_a_banned_string),
        cmocka_unit_test(healing_backs_up_while_a_longer_token_begins_with_the_bytes),
        cmocka_unit_test(healed_bytes_are_not_output_and_match_no_stop_string),
        cmocka_unit_test(an_engine_that_has_not_declared_its_help_is_refused_by_name),
        cmocka_unit_test(golden_texts)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tokdraw_context_free(context);
    return failed;
}
