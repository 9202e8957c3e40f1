/* The server's request reader, called as a function. It tokenises, so it needs libllama, and a
 * model named by TOKDRAW_TEST_MODEL. Nothing is decoded. */
#include "fuzz/targets.h"

#include "support/check.h"

#include <stdlib.h>

#ifdef TOKDRAW_HAVE_ENGINE

#include "formats/value.h"
#include "fuzz/invariants.h"
#include "server/request.h"

static server owner = {.model_name = "test", .chat_template = "chatml", .memory = 512 << 20};

bool fuzz_server_start(void) {
    model_spec spec = {getenv("TOKDRAW_TEST_MODEL"), .context = 64, .threads = 1, .cpu_only = true};
    if (!spec.path) return false;
    tokdraw_error error;
    owner.grammar_host = grammar_new_host(&error);
    if (owner.grammar_host) owner.model = model_load(&spec, &error);
    if (!owner.model || !grammar_set_model(owner.grammar_host, owner.model, &error))
        fail_msg("%s", error.message);
    tkd_put(&owner.defaults, "{}");
    return true;
}

static void expect_client_error(const problem *fault) {
    expect_refusal(&fault->error);
    assert_int_equal(problem_status(fault), 400);
    tkd_buffer json = {0};
    tkd_arena arena;
    tkd_arena_init(&arena);
    tkd_value reply;
    tokdraw_error error;
    problem_write(fault, &json);
    assert_true(value_parse(tkd_contents(&json), &arena, &reply, &error));
    assert_int_equal(tkd_get(tkd_get(&reply, "error"), "message")->kind, TKD_STRING);
    tkd_arena_release(&arena);
    tkd_buffer_free(&json);
}

static void expect_mask(grammar *rules, const tkd_buffer *expected) {
    tokdraw_request asked = {0};
    tokdraw_error error;
    assert_true(grammar_mask(rules, &asked, &error));
    assert_memory_equal(asked.mask, expected->bytes, expected->length);
}

/* Follows the grammar a few tokens. A clone goes on alike, and a rollback brings back each mask. */
static void walk(grammar *rules, int steps) {
    tokdraw_request asked = {0};
    tokdraw_error error;
    if (steps == 0 || !grammar_mask(rules, &asked, &error)) return;
    tkd_buffer mask = {0};
    tkd_put_bytes(&mask, asked.mask, asked.mask_words * sizeof *asked.mask);
    int32_t token = (int32_t)owner.model->vocab_size - 1;
    while (token > 0 && !(asked.mask[token / 32] >> (token % 32) & 1)) token--;
    grammar *clone = grammar_clone(rules, &error);
    expect_mask(clone, &mask);
    grammar_accept(clone, token);
    walk(clone, steps - 1);
    grammar_free(clone);
    grammar_accept(rules, token);
    if (grammar_mask(rules, &asked, &error)) {
        grammar_rollback(rules, &token, 1);
        expect_mask(rules, &mask);
    }
    tkd_buffer_free(&mask);
}

/* "c" for a chat or any other byte for a completion, then the body. */
void fuzz_server(fuzz_input input) {
    request read = {.chat = take_byte(&input) == 'c'};
    problem fault = {0};
    if (request_read(&owner, (tkd_span){input.bytes, input.length}, &read, &fault)) {
        assert_in_range(read.work.choice_count, 1, JOB_MOST_CHOICES);
        for (size_t i = 0; i < read.work.prompt_count; i++) {
            assert_in_range(read.work.prompts[i].tokens.count, 1, owner.model->context - 1);
        }
        if (read.work.grammar.length) {
            grammar *rules =
                grammar_new(owner.grammar_host, tkd_contents(&read.work.grammar), &fault.error);
            assert_non_null(rules);
            walk(rules, 4);
            grammar_free(rules);
        }
    } else {
        expect_client_error(&fault);
    }
    request_clear(&read);
}

#else

bool fuzz_server_start(void) {
    if (getenv("TOKDRAW_TEST_MODEL")) fail_msg("there is a model, but this build has no libllama");
    return false;
}

void fuzz_server(fuzz_input input) { (void)input; }

#endif
