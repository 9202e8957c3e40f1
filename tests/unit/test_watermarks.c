/* The watermarks against their reference and the engines' own numbers. tests/parity runs the
 * engines themselves. */
#include "base/sha256.h"
#include "reference/edits.h"
#include "reference/watermarks.h"
#include "rules/watermark.h"
#include "sequence/sequence.h"
#include "support/allocations.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/golden.h"
#include "support/params.h"
#include "support/rows.h"
#include "support/sampling.h"

#include <stdio.h>
#include <stdlib.h>

#define PICK(random, texts) (texts)[random_below(random, COUNT_OF(texts))]
#define SECRET "987654321"

static const char *const schemes[] = {
    "'watermark_key':" SECRET,
    "'watermark_config':{'key':" SECRET ",'algorithm':'dual_key_gumbel','alpha':0.3}",
    "'watermark_keys':[" SECRET ",400,836,123,340,443,597,160]", "'watermark_hashing_key':" SECRET,
    "'watermarking_config':{'hashing_key':" SECRET
    ",'seeding_scheme':'selfhash','context_width':3}"};

static tokdraw_sampler *marking(size_t size, const char *mark, const char *others) {
    char json[512];
    tokdraw_error error;
    snprintf(json, sizeof json, "{'ignore_eos':true,'seed':1,%s%s%s}", mark, *others ? "," : "",
             others);
    tokdraw_sampler *sampler = sampler_of(vocab_of_size(size), json, &error);
    if (!sampler) fail_msg("%s: %s", json, error.message);
    return sampler;
}

TEST(the_hashes_give_the_engines_numbers) {
    static const int32_t context[] = {1, 2, 3, 4};
    double u = tkd_keyed_uniform(tkd_keyed_block(tkd_gumbel_noise(42, context, 4), 5), 5);
    assert_true(u == 0.18239342f);
    assert_true(tkd_sha256_prefix((const unsigned char *)"abc", 3) == UINT64_C(0xba7816bf8f01cfea));

    uint32_t *entries = allocate_or_abort(TKD_SELFHASH_TABLE, sizeof *entries);
    tkd_shuffle_first(tkd_lefthash_seed(15485863, 464), entries, 50257, 4);
    assert_memory_equal(entries, ((uint32_t[]){41876, 29678, 27809, 32747}), 4 * sizeof *entries);
    tkd_shuffle_first(15485863, entries, TKD_SELFHASH_TABLE, 3);
    assert_memory_equal(entries, ((uint32_t[]){138280, 994103, 467886}), 3 * sizeof *entries);
    free(entries);
    assert_int_equal(tkd_lefthash_seed(UINT64_MAX, 50000), 0);
    assert_int_equal(tkd_lefthash_seed(UINT64_MAX - 1, 3), UINT32_MAX - 3);

    static uint8_t table[65536];
    static const uint64_t keys[] = {654, 400, 836, 123, 340, 443, 597, 160};
    tkd_twister twister;
    tkd_twister_seed(&twister, 0);
    for (size_t i = 0; i < sizeof table; i++) table[i] = tkd_twister_next(&twister) & 1;
    tkd_synthid synthid = {keys, 8, sizeof table, table};
    assert_int_equal(tkd_g_values(&synthid, tkd_synthid_context(context + 4, 4, 0), 5), 0x94);
}

TEST(golden_tokens_match_on_every_tier) {
    const char *tiers[MOST_TIERS];
    for (size_t i = available_tiers(tiers); i--;) {
        tokdraw_context *context = context_on(tiers[i], 1, true);
        check_golden_watermarks(context);
        tokdraw_context_free(context);
    }
}

/* ---- Random generations ---------------------------------------------------------------------- */

enum { LARGEST = 1500 };

static tokdraw_sampler *random_marking(rng *random, size_t size) {
    static const char *const marks[] = {
        "'watermark_key':18446744073709551615,'watermark_context_width':1",
        "'watermark_config':{'key':1,'context_width':2,'deduplicate_contexts':'all'}",
        "'watermark_config':{'key':2,'context_width':1,'deduplicate_contexts':'none'}",
        "'watermark_config':{'key':3,'context_width':2,'deduplicate_contexts_max_history':3}",
        "'watermark_config':{'key':4,'context_width':6,'algorithm':'dual_key_gumbel','alpha':0.5}",
        "'watermarking_config':{'keys':[1,-2,3],'ngram_len':3,'sampling_table_size':1000}",
        ("'watermarking_config':{'keys':[7,8],'ngram_len':2,'context_history_size':2,"
         "'sampling_table_size':256}"),
        ("'watermarking_config':{'keys':[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16],'ngram_len':3,"
         "'skip_first_ngram_calls':true,'sampling_table_size':512,'sampling_table_seed':9}"),
        "'watermarking_config':{}",
        "'watermarking_config':{'bias':3e38,'greenlist_ratio':0.6,'context_width':3}",
        "'watermarking_config':{'bias':-1,'hashing_key':18000000000000000000}"};
    static const char *const others[] = {"",
                                         "'temperature':0",
                                         "'temperature':0.6,'min_p':0.05",
                                         "'temperature':1e-30",
                                         "'dynatemp_range':0.5",
                                         "'top_n_sigma':1.5",
                                         "'eta_cutoff':0.002",
                                         "'top_p':0.9,'repetition_penalty':1.2",
                                         "'typical_p':0.7,'temperature':2",
                                         "'top_k':3,'smoothing_factor':0.3,'dry_multiplier':1",
                                         "'temperature':0,'xtc_probability':0.5",
                                         "'top_k':5,'temperature':0,'temperature_last':true"};
    if (random_chance(random, 0.01)) return marking(size, schemes[4], PICK(random, others));
    if (random_chance(random, 0.04)) return marking(size, marks[0], "'mirostat':2");
    const char *mark = PICK(random, marks);
    return marking(size, mark, PICK(random, others));
}

static int32_t checked_token(rng *random, tokdraw_context *context,
                             const tokdraw_sequence *sequence) {
    static float logits[LARGEST], edited[LARGEST], logprobs[LARGEST];
    size_t size = (size_t)sequence->sampler->vocab->size;
    random_row(random, logits, size);
    logits[0] = 1;
    reference_edit(history_of(sequence), logits, NULL, edited);
    reference_band band = reference_band_of(edited, size);
    tkd_noise noise = {tkd_noise_seed(sequence), (uint32_t)sequence->count, sequence->choice_index};
    int32_t token = reference_marked_token(&band, history_of(sequence), noise, sequence->adaptive);

    tokdraw_request request = {.sequence = sequence};
    assert_int_equal(sample_row(context, request, logits, size).token, token);
    request.logprobs = logprobs;
    request.statistics = true;
    tokdraw_result result = sample_row(context, request, logits, size);
    assert_int_equal(result.token, token);
    assert_int_equal(result.survivors, band.count);
    double log_partition = reference_log_partition(&band);
    for (size_t i = 0; i < band.count; i++) {
        assert_true(logprobs[band.tokens[i].id] ==
                    (float)tkd_log_probability(band.scale, log_partition, band.tokens[i].logit));
    }
    reference_band_free(&band);
    return token;
}

static tokdraw_sequence *disturb(rng *random, tokdraw_sequence *sequence) {
    size_t back = random_below(random, info_of(sequence).output_count / 2 + 1);
    tokdraw_sequence *copy = NULL;
    tokdraw_sampler *other = NULL;
    switch (random_below(random, 30)) {
    case 0: assert_int_equal(tokdraw_rollback(sequence, back, NULL), 0); break;
    case 1: assert_int_equal(tokdraw_backtrack(sequence, back, NULL), 0); break;
    case 2: assert_int_equal(tokdraw_sequence_next_turn(sequence, TOKENS(1, 0), NULL), 0); break;
    case 3: assert_non_null(copy = tokdraw_sequence_clone(sequence, 3, NULL)); break;
    case 4: assert_non_null(copy = restored_copy(sequence, sequence->sampler, NULL)); break;
    case 5:
        other = random_marking(random, (size_t)sequence->sampler->vocab->size);
        assert_int_equal(tokdraw_sequence_set_sampler(sequence, other, NULL), 0);
        tokdraw_sampler_free(other);
        break;
    default: break;
    }
    if (copy) tokdraw_sequence_free(sequence);
    return copy ? copy : sequence;
}

/* The reference keeps no state, so agreeing with it shows that nothing done before left a trace. */
TEST(random_generations_agree_with_the_reference) {
    const char *tiers[MOST_TIERS];
    size_t tier_count = available_tiers(tiers);
    for (size_t seed = 0; seed < 250; seed++) {
        rng random = {seed};
        tokdraw_context *context = context_on(tiers[seed % tier_count], 1, true);
        tokdraw_sampler *sampler =
            random_marking(&random, (size_t)RANDOM_PICK(&random, 5, 70, 70, LARGEST));
        static const int32_t prompt[] = {0, 1, -7, 1, 0, 0, 1};
        tokdraw_sequence *sequence =
            tokdraw_sequence_new(sampler, prompt, random_below(&random, 8), NULL);
        tokdraw_sampler_free(sampler);
        for (int step = 0; step < 24; step++) {
            int32_t token = checked_token(&random, context, sequence);
            /* Few distinct tokens make contexts repeat. */
            accept_tokens(sequence, TOKENS(random_chance(&random, 0.8) ? token % 2 : token));
            sequence = disturb(&random, sequence);
        }
        tokdraw_sequence_free(sequence);
        tokdraw_context_free(context);
    }
}

/* ---- Detection ------------------------------------------------------------------------------- */

enum { SIZE = 500, LENGTH = 200 };

static tokdraw_detection detected(const tokdraw_sampler *sampler, const int32_t *tokens,
                                  size_t count) {
    tokdraw_detection found = TOKDRAW_DETECTION_INIT;
    assert_int_equal(tokdraw_detect(sampler, tokens, count, &found, NULL), TOKDRAW_OK);
    return found;
}

/* An unmarked drafter with the very same distribution would always pass the ratio test. */
TEST(a_mark_is_found_also_after_drafts) {
    static float flat[SIZE], probs[SIZE];
    for (size_t i = 0; i < SIZE; i++) probs[i] = 1.0f / SIZE;
    tokdraw_context *context = context_on(NULL, 1, true);
    rng random = {1};
    for (size_t i = 0; i < 2 * COUNT_OF(schemes); i++) {
        tokdraw_sampler *sampler = marking(SIZE, schemes[i / 2], "");
        tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, NO_TOKENS, NULL);
        while (sequence->count < 5 * (size_t)LENGTH) {
            int32_t draft = (int32_t)random_below(&random, SIZE);
            tokdraw_request requests[2] = {{0}};
            tokdraw_result results[2];
            tokdraw_batch batch = batch_of(flat, TOKDRAW_F32, 1, SIZE, requests, results, 2);
            tokdraw_drafts drafts = {sizeof drafts, &draft, 1, i % 2 ? probs : NULL,
                                     sequence->count};
            size_t accepted;
            assert_int_equal(tokdraw_verify(context, sequence, &batch, &drafts, &accepted, NULL),
                             0);
            assert_int_equal(tokdraw_rollback(sequence, accepted - 1, NULL), 0);
        }
        assert_true(detected(sampler, sequence->tokens, sequence->count).p_value < 1e-4);
        tokdraw_sequence_free(sequence);
        tokdraw_sampler_free(sampler);
    }
    tokdraw_context_free(context);
}

/* Each text says its first part four times, which would inflate a score that counted repeats. */
TEST(unmarked_text_gets_honest_p_values) {
    enum { TEXTS = 300 };
    rng random = {2};
    for (size_t scheme = 0; scheme < COUNT_OF(schemes); scheme++) {
        tokdraw_sampler *sampler = marking(SIZE, schemes[scheme], "");
        int alarms = 0, above_half = 0;
        for (int text = 0; text < TEXTS; text++) {
            int32_t tokens[LENGTH];
            for (size_t i = 0; i < LENGTH; i++)
                tokens[i] =
                    i < LENGTH / 4 ? (int32_t)random_below(&random, SIZE) : tokens[i - LENGTH / 4];
            tokdraw_detection found = detected(sampler, tokens, LENGTH);
            assert_in_range(found.scored_count, LENGTH / 4 - 4, LENGTH / 4 + 4);
            alarms += found.p_value <= 0.05;
            above_half += found.p_value > 0.5;
        }
        assert_in_range(alarms, 2, 28);
        assert_in_range(above_half, 115, 205);
        tokdraw_detection nothing = detected(sampler, NO_TOKENS);
        assert_true(nothing.scored_count == 0 && nothing.score == 0 && nothing.p_value == 1);
        tokdraw_sampler_free(sampler);
    }
}

TEST(detection_refuses_bad_input) {
    tokdraw_error error;
    tokdraw_detection found = TOKDRAW_DETECTION_INIT;
    tokdraw_sampler *off = marking(9, schemes[0], "'watermarking':false"),
                    *on = marking(9, schemes[0], "");
    assert_int_equal(tokdraw_detect(off, TOKENS(1), &found, &error), TOKDRAW_BAD_PARAMETER);
    expect_parts(error.message, "no watermark");
    assert_int_equal(tokdraw_detect(on, TOKENS(1, 9), &found, &error), TOKDRAW_BAD_INPUT);
    expect_parts(error.message, "token 1 is 9");
    assert_int_equal(tokdraw_detect(on, NULL, 1, &found, NULL), TOKDRAW_BAD_INPUT);
    assert_int_equal(tokdraw_detect(on, TOKENS(1), &(tokdraw_detection){0}, NULL),
                     TOKDRAW_BAD_INPUT);
    tokdraw_sampler_free(off);
    tokdraw_sampler_free(on);
}

/* Returns a short text's score, or NaN if a call ran out of memory. */
static double mark_and_detect(const tokdraw_params *params, const tokdraw_vocab *vocab) {
    static const float flat[9];
    tokdraw_error error = {0};
    tokdraw_detection found = {.size = sizeof found, .score = NAN};
    tokdraw_context *context = tokdraw_context_new(NULL, &error);
    tokdraw_sampler *sampler = context ? tokdraw_sampler_new(params, vocab, &error) : NULL;
    tokdraw_sequence *sequence = sampler ? tokdraw_sequence_new(sampler, TOKENS(1), &error) : NULL;
    for (int i = 0; i < 12 && !error.code; i++) tokdraw_next(context, sequence, flat, 9, &error);
    if (!error.code) tokdraw_detect(sampler, info_of(sequence).output, 12, &found, &error);
    if (error.code) assert_int_equal(error.code, TOKDRAW_NO_MEMORY);
    tokdraw_sequence_free(sequence);
    tokdraw_sampler_free(sampler);
    tokdraw_context_free(context);
    return found.score;
}

TEST(a_lack_of_memory_is_an_error_and_never_an_unmarked_token) {
    tokdraw_vocab *vocab = vocab_of_size(9);
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        char json[256];
        snprintf(json, sizeof json, "{'seed':1,'ignore_eos':true,%s}", schemes[i]);
        tokdraw_params *params = params_of(NULL, json);
        double wanted = mark_and_detect(params, vocab);
        bool failed = true;
        for (size_t successes = 0; failed; successes++) {
            fail_allocation_after(successes);
            double score = mark_and_detect(params, vocab);
            failed = allocation_failed();
            assert_true(score == wanted || (failed && isnan(score)));
        }
        tokdraw_params_free(params);
    }
    tokdraw_vocab_free(vocab);
}

/* ---- Settings -------------------------------------------------------------------------------- */

TEST(the_settings_tell_the_scheme) {
    static const char *const cases[][2] = {
        {"{'watermarking_config': {}}",
         "'watermark_algorithm': 'greenlist', 'watermark_context_width': 1"},
        {"{'watermarking_config': {'bias': 2}}",
         "'watermark_algorithm': 'greenlist', 'watermark_context_width': 1"},
        {"{'watermarking_config': {'keys': [1], 'debug_mode': false}}",
         "'watermark_algorithm': 'synthid', 'watermark_keys': '(hidden)'"},
        {"{'watermark_config': {'key': 0, 'deduplicate_contexts': 'none', 'prf': 'philox', "
         "'deduplicate_contexts_max_history': null, 'key_file': null, 'enforce': false}}",
         "'watermark_algorithm': 'gumbel', 'watermark_key': '(hidden)', "
         "'watermark_deduplicate_contexts': 'none', "
         "'watermark_deduplicate_contexts_max_history': -1, 'watermark_context_width': 4"},
        {"{'watermark_key': 1, 'watermarking': false}", ""},
        {"{'watermark_key': 1, 'watermark_algorithm': 'none'}", ""},
        {"{'watermarking_config': null, 'watermark_config': false}", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tokdraw_params *params = params_of(NULL, cases[i][0]);
        expect_meaning(params, cases[i][1], "");
        expect_warnings(params, NULL);
        tokdraw_params_free(params);
    }
    tokdraw_params *params = params_of(NULL, "{'watermark_key': 1, 'temperature': 0}");
    expect_warnings(params, "marks nothing");
    tokdraw_params_free(params);

    expect_refusal(NULL, "{'watermark_key': 1, 'watermark_bias': 3}",
                   "watermark_bias|watermark_key");
    expect_refusal(NULL, "{'watermark_config': {}}", "needs watermark_key");
    expect_refusal(NULL, "{'watermarking_config': {'ngram_len': 5}}", "needs watermark_keys");
    expect_refusal(NULL, "{'watermark_key': ''}", "watermark_key takes");
    expect_refusal(NULL, "{'watermarking': true}", "no watermark is set");
    expect_refusal(NULL, "{'watermark_greenlist_ratio': 1}", "between 0 and 1");
    expect_refusal(NULL, "{'watermark_keys': [1], 'mirostat': 2}", "mirostat|synthid");
    expect_refusal(NULL, "{'watermark_config': {'key_file': 'k'}}", "watermark_key_file");

    tokdraw_error error;
    params = params_of(NULL, "{'watermark_key': 1, 'num_beams': 2}");
    tokdraw_params_declare(params, TOKDRAW_CAN_SEARCH_BEAMS);
    assert_null(tokdraw_params_report(params, &error));
    expect_parts(error.message, "num_beams|watermark");
    tokdraw_params_free(params);
}

TEST(no_error_or_warning_shows_a_key) {
    static const char *const faults[] = {"{'watermark_key': -" SECRET "}",
                                         "{'watermark_key': '0x" SECRET "'}",
                                         "{'watermark_key': [" SECRET ", 2]}",
                                         "{'watermark_keys': [" SECRET ", 0.5]}",
                                         "{'watermark_keys': '[" SECRET ", x'}",
                                         "{'watermark_key' " SECRET "}",
                                         "{'watermark_key': x" SECRET "}",
                                         "{'watermark': " SECRET "}",
                                         "{'watermarking': " SECRET "}",
                                         "{'watermark_config': '{key: " SECRET "}'}",
                                         "{'watermark_config': " SECRET "}",
                                         "{'watermark_algorithm': " SECRET "}",
                                         "{'watermark_key_file': " SECRET "}",
                                         "watermark_key: " SECRET,
                                         "{'watermark_key': " SECRET SECRET SECRET "}"};
    for (size_t i = 0; i < 2 * COUNT_OF(faults); i++) {
        tokdraw_error error = {0};
        tokdraw_params *params = params_of(NULL, "{}");
        bool failed = i % 2 ? load_text(params, "a.json", faults[i / 2], &error)
                            : set_members(params, faults[i / 2], &error);
        const char *said = failed ? error.message : reported(params, "warnings");
        if (strlen(said) < 10 || strstr(said, "87654")) fail_msg("%s: %s", faults[i / 2], said);
        tokdraw_params_free(params);
    }
}

TEST(a_report_hides_the_key_and_does_not_load_without_it) {
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        char json[256];
        tokdraw_error error;
        snprintf(json, sizeof json, "{%s}", schemes[i]);
        tokdraw_params *params = params_of(NULL, json), *again = params_of(NULL, "{}");
        assert_null(strstr(tokdraw_params_report(params, NULL), SECRET));
        assert_int_equal(load_text(again, "clean.json", reported(params, "params"), NULL), 0);
        assert_null(tokdraw_params_report(again, &error));
        expect_parts(error.message, "clean.json|give the key again");
        assert_int_equal(set_members(again, json, NULL), 0);
        assert_non_null(tokdraw_params_report(again, NULL));
        tokdraw_params_free(params);
        tokdraw_params_free(again);
    }
}

TEST(a_saved_sequence_says_nothing_of_the_key) {
    unsigned char bytes[2][256] = {{0}};
    for (int i = 0; i < 2; i++) {
        tokdraw_sampler *sampler = marking(9, i ? "'watermark_key':1" : "'watermark_key':2", "");
        tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, TOKENS(1, 2), NULL);
        assert_in_range(tokdraw_sequence_save(sequence, bytes[i], 256), 1, 256);
        tokdraw_sampler *unmarked = marking(9, "'watermarking':false", "");
        assert_null(restored_copy(sequence, unmarked, NULL));
        tokdraw_sampler_free(unmarked);
        tokdraw_sequence_free(sequence);
        tokdraw_sampler_free(sampler);
    }
    assert_memory_equal(bytes[0], bytes[1], 256);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hashes_give_the_engines_numbers),
        cmocka_unit_test(golden_tokens_match_on_every_tier),
        cmocka_unit_test(random_generations_agree_with_the_reference),
        cmocka_unit_test(a_mark_is_found_also_after_drafts),
        cmocka_unit_test(unmarked_text_gets_honest_p_values),
        cmocka_unit_test(detection_refuses_bad_input),
        cmocka_unit_test(a_lack_of_memory_is_an_error_and_never_an_unmarked_token),
        cmocka_unit_test(the_settings_tell_the_scheme),
        cmocka_unit_test(no_error_or_warning_shows_a_key),
        cmocka_unit_test(a_report_hides_the_key_and_does_not_load_without_it),
        cmocka_unit_test(a_saved_sequence_says_nothing_of_the_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
