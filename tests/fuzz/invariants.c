#include "fuzz/invariants.h"

#include "formats/value.h"
#include "support/check.h"
#include "support/generation.h"
#include "text/utf8.h"

#include <jansson.h>
#include <math.h>

enum { VOCAB_SIZE = 12, STEPS = 4 };

void expect_utf8(const char *text, size_t length) {
    if (!tkd_is_utf8((tkd_span){text, length})) fail_msg("not UTF-8: %.*s", (int)length, text);
}

/* jansson is the judge, as it is strict and not ours. JSON allows two things that it cannot hold.
 */
void expect_one_line_of_json(const char *text) {
    json_error_t fault;
    json_t *parsed = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &fault);
    if (!parsed && json_error_code(&fault) != json_error_numeric_overflow &&
        json_error_code(&fault) != json_error_null_byte_in_key)
        fail_msg("%s: %s", fault.text, text);
    json_decref(parsed);
    assert_null(strpbrk(text, "\r\n"));
}

void expect_refusal(const tokdraw_error *error) {
    assert_int_not_equal(error->code, TOKDRAW_OK);
    assert_int_not_equal(error->code, TOKDRAW_NO_MEMORY);
    assert_in_range(strnlen(error->message, sizeof error->message), 1, sizeof error->message - 1);
}

static void expect_library_refusal(const tokdraw_error *error) {
    expect_refusal(error);
    expect_utf8(error->message, strlen(error->message));
}

tokdraw_context *fuzz_context(void) {
    static tokdraw_context *context;
    if (!context) context = tokdraw_context_new(NULL, NULL);
    return context;
}

static tokdraw_sequence *start(const tokdraw_params *params, tokdraw_error *error) {
    static tokdraw_vocab *vocab;
    if (!vocab) vocab = vocab_of_texts("a|b|ab|\n|:| |\xC3|\xA9||yes|<x>|</s>");
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, error);
    if (!sampler) return NULL;
    const char *warning;
    for (size_t i = 0; (warning = tokdraw_sampler_warning(sampler, i)); i++) {
        expect_utf8(warning, strlen(warning));
    }
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, TOKENS(0, 1, 2, 0, 1), error);
    tokdraw_sampler_free(sampler);
    if (sequence) tokdraw_sequence_set_seed(sequence, 1, 0);
    return sequence;
}

static tokdraw_result step(tokdraw_sequence *sequence, float probs[VOCAB_SIZE]) {
    static const float logits[VOCAB_SIZE] = {2, 1.5f, 1.5f, 0, -1, -3, 0.5f, 0, -9, 1, -2, 0.25f};
    tokdraw_request request = {.sequence = sequence, .probs = probs};
    tokdraw_result result = sample_request(fuzz_context(), request, logits, VOCAB_SIZE);
    if (result.status != TOKDRAW_OK) return result;
    double total = 0;
    for (size_t i = 0; i < VOCAB_SIZE; i++) total += probs[i];
    assert_true(fabs(total - 1) < 1e-5 && probs[result.token] > 0);
    assert_int_equal(tokdraw_accept(sequence, result.token, &result, NULL), TOKDRAW_OK);
    return result;
}

static void expect_same_steps(tokdraw_sequence *given, tokdraw_sequence *plain) {
    for (int i = 0; i < STEPS; i++) {
        float probs[VOCAB_SIZE] = {0}, plain_probs[VOCAB_SIZE] = {0};
        tokdraw_result result = step(given, probs), plain_result = step(plain, plain_probs);
        assert_int_equal(result.status, plain_result.status);
        assert_int_equal(result.token, plain_result.token);
        assert_memory_equal(probs, plain_probs, sizeof probs);
    }
    assert_int_equal(info_of(given).finish_reason, info_of(plain).finish_reason);
}

static tokdraw_params *plain_params(const char *report) {
    json_error_t fault;
    json_t *parsed = json_loads(report, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &fault);
    if (!parsed) fail_msg("%s: %s", fault.text, report);
    json_decref(parsed);

    tokdraw_error error;
    tkd_arena arena;
    tkd_value whole;
    tkd_arena_init(&arena);
    assert_true(value_split(tkd_span_of(report), &arena, &whole, &error));
    tkd_span json = tkd_text_of(tkd_get(&whole, "params"));
    tkd_arena_release(&arena);
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    if (tokdraw_params_set_json(params, NULL, json.bytes, json.length, &error) != TOKDRAW_OK) {
        fail_msg("%s: %s", error.message, report);
    }
    return params;
}

void expect_usable(tokdraw_params *params) {
    tokdraw_error error = {0};
    tokdraw_sequence *given = start(params, &error);
    if (!given) expect_library_refusal(&error);
    const char *report = tokdraw_params_report(params, &error);
    if (!report) {
        expect_library_refusal(&error);
        /* Only a vocabulary can tell that a large top_k is off. */
        if (!strstr(error.message, "leaves out top_k")) assert_null(given);
        tokdraw_sequence_free(given);
        return;
    }
    tokdraw_params *plain = plain_params(report);
    tokdraw_sequence *again = start(plain, &error);
    if (given && !again) fail_msg("%s: %s", error.message, report);
    if (given) expect_same_steps(given, again);
    tokdraw_sequence_free(again);
    tokdraw_sequence_free(given);
    tokdraw_params_free(plain);
}
