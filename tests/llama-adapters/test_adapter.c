/* The llama.cpp adapter, against the real libllama and a real model.
 *
 * usage: test_adapter MODEL.gguf */
#include "tokdraw_llama.h"

#include <gguf.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { MAX_TOKENS = 64, STEPS = 12 };

static struct llama_context *llama;
static const struct llama_vocab *pieces;
static tokdraw_vocab *shared_vocab;
static llama_token prompt[MAX_TOKENS];
static size_t prompt_count;
static tokdraw_error error;

/* ---- Helpers ---- */

static size_t tokenize(const char *text, llama_token *tokens) {
    int32_t count =
        llama_tokenize(pieces, text, (int32_t)strlen(text), tokens, MAX_TOKENS, false, true);
    assert_true(count > 0);
    return (size_t)count;
}

static void decode(llama_token *tokens, size_t count) {
    assert_int_equal(llama_decode(llama, llama_batch_get_one(tokens, (int32_t)count)), 0);
}

static void decode_prompt(void) {
    llama_memory_clear(llama_get_memory(llama), true);
    decode(prompt, prompt_count);
}

static tokdraw_sequence *start_on(const tokdraw_vocab *vocab, const char *json, size_t count) {
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    assert_int_equal(tokdraw_params_set_json(params, NULL, json, strlen(json), NULL), TOKDRAW_OK);
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, NULL);
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, prompt, count, NULL);
    assert_non_null(sequence);
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    return sequence;
}

static tokdraw_sequence *start(const char *json) {
    return start_on(shared_vocab, json, prompt_count);
}

static struct llama_sampler *adapter_for(const char *json) {
    tokdraw_sequence *sequence = start(json);
    struct llama_sampler *adapter = tokdraw_llama_sampler_new(pieces, sequence, NULL);
    assert_non_null(adapter);
    tokdraw_sequence_free(sequence);
    return adapter;
}

static struct llama_sampler *chain_of(struct llama_sampler *first, struct llama_sampler *last) {
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, first);
    llama_sampler_chain_add(chain, last);
    return chain;
}

static tokdraw_sequence_info info_of(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return info;
}

static tokdraw_sequence_info info_in(const struct llama_sampler *adapter) {
    return info_of(tokdraw_llama_sampler_sequence(adapter));
}

static void assert_text(tokdraw_sequence_info info, const char *expected) {
    assert_int_equal(info.text_length, strlen(expected));
    assert_memory_equal(info.text, expected, info.text_length);
}

/* Samples the same row again and again, which takes no model time. */
static void assert_same_draws(struct llama_sampler *one, struct llama_sampler *other) {
    for (int step = 0; step < STEPS; step++) {
        bool swaps = step % 2;
        assert_int_equal(llama_sampler_sample(swaps ? other : one, llama, -1),
                         tokdraw_llama_sample(swaps ? one : other, llama, -1));
    }
}

enum { SPM_SPACED_NO = 3, SPM_SPACED_YES, SPM_NO, SPM_YES, SPM_COUNT = 8 };

/* A model that is only a SentencePiece vocabulary. */
static struct llama_model *sentencepiece(bool add_space_prefix) {
    const char *texts[SPM_COUNT] = {"<unk>",     "<s>", "</s>", "\u2581no",
                                    "\u2581yes", "no",  "yes",  "<0x0A>"};
    const int32_t types[SPM_COUNT] = {2, 3, 3, 1, 1, 1, 1, 6};
    struct gguf_context *file = gguf_init_empty();
    gguf_set_val_str(file, "general.architecture", "llama");
    gguf_set_val_str(file, "tokenizer.ggml.model", "llama");
    gguf_set_arr_str(file, "tokenizer.ggml.tokens", texts, SPM_COUNT);
    gguf_set_arr_data(file, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types, SPM_COUNT);
    gguf_set_val_bool(file, "tokenizer.ggml.add_space_prefix", add_space_prefix);
    char path[] = "/tmp/tokdraw-vocab-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    assert_true(gguf_write_to_file(file, path, false));
    gguf_free(file);
    struct llama_model_params options = llama_model_default_params();
    options.vocab_only = true;
    struct llama_model *model = llama_model_load_from_file(path, options);
    assert_int_equal(remove(path), 0);
    assert_non_null(model);
    return model;
}

/* ---- Tests ---- */

static void a_fresh_text_starts_as_the_vocabulary_decodes_it(void **state) {
    (void)state;
    const float likes_no[SPM_COUNT] = {[SPM_SPACED_NO] = 9, [SPM_YES] = 5, [SPM_NO] = 1};
    const char *json = "{\"choices\": [\"yes\", \"no\"], \"temp\": 0}";
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    for (int drops = 0; drops < 2; drops++) {
        struct llama_model *model = sentencepiece(drops);
        tokdraw_vocab *vocab = tokdraw_llama_vocab_new(llama_model_get_vocab(model), NULL);
        tokdraw_sequence *sequence = start_on(vocab, json, 0);
        assert_int_equal(tokdraw_next(context, sequence, likes_no, SPM_COUNT, NULL),
                         drops ? SPM_SPACED_NO : SPM_YES);
        assert_text(info_of(sequence), drops ? "no" : "yes");
        tokdraw_sequence_free(sequence);
        tokdraw_vocab_free(vocab);
        llama_model_free(model);
    }
    tokdraw_context_free(context);

    llama_token word[MAX_TOKENS];
    tokenize(" no", word);
    tokdraw_sequence *byte_level = start_on(shared_vocab, "{}", 0);
    assert_int_equal(tokdraw_accept(byte_level, word[0], NULL, NULL), TOKDRAW_OK);
    assert_text(info_of(byte_level), " no");
    tokdraw_sequence_free(byte_level);
}

static void the_vocabulary_gives_back_the_text(void **state) {
    (void)state;
    llama_token tokens[MAX_TOKENS];
    size_t count = tokenize("<|im_start|>na\xc3\xafve \xf0\x9f\x99\x82\n ok<|im_end|>", tokens);
    tokdraw_sequence *sequence = start("{}");
    for (size_t i = 0; i < count; i++)
        assert_int_equal(tokdraw_accept(sequence, tokens[i], NULL, NULL), TOKDRAW_OK);
    assert_text(info_of(sequence), "na\xc3\xafve \xf0\x9f\x99\x82\n ok");
    assert_int_equal(info_of(sequence).finish_reason, TOKDRAW_FINISH_STOP);
    assert_int_equal(tokdraw_vocab_size(shared_vocab), llama_vocab_n_tokens(pieces));
    tokdraw_sequence_free(sequence);
}

static void both_ways_generate_alike_and_greedy_is_llamas_own(void **state) {
    (void)state;
    const char *json = "{\"seed\": 3, \"mirostat\": 2, \"rep_pen\": 1.3, \"ban_eos\": true}";
    struct llama_sampler *adapter = adapter_for(json), *greedy = adapter_for("{\"temp\": 0}");
    struct llama_sampler *their_greedy = llama_sampler_init_greedy();
    tokdraw_sequence *direct = start(json);
    tokdraw_context *context = tokdraw_context_new(NULL, NULL);
    for (int step = 0; step < STEPS; step++) {
        llama_token token = tokdraw_llama_next(context, direct, llama, -1, NULL);
        assert_int_equal(llama_sampler_sample(adapter, llama, -1), token);
        llama_sampler_reset(greedy);
        assert_int_equal(llama_sampler_sample(greedy, llama, -1),
                         llama_sampler_sample(their_greedy, llama, -1));
        decode(&token, 1);
    }
    assert_true(info_in(adapter).adaptive[0] == info_of(direct).adaptive[0]);
    assert_true(info_in(adapter).adaptive[0] != 10); /* mu has moved */

    tokdraw_context_free(context);
    tokdraw_sequence_free(direct);
    llama_sampler_free(their_greedy);
    llama_sampler_free(greedy);
    llama_sampler_free(adapter);
    decode_prompt();
}

static void a_cut_and_sorted_array_is_read_by_id(void **state) {
    (void)state;
    struct llama_sampler *theirs =
        chain_of(llama_sampler_init_top_k(20), adapter_for("{\"seed\": 1, \"temp\": 9}"));
    struct llama_sampler *ours = adapter_for("{\"seed\": 1, \"temp\": 9, \"top_k\": 20}");
    assert_same_draws(theirs, ours);
    llama_sampler_free(theirs);
    llama_sampler_free(ours);
}

static void a_later_sampler_keeps_its_token(void **state) {
    (void)state;
    const char *json = "{\"seed\": 1, \"temp\": 9}";
    struct llama_sampler *chain = chain_of(adapter_for(json), llama_sampler_init_dist(5));
    struct llama_sampler *alone = adapter_for(json);
    assert_same_draws(chain, alone);
    llama_sampler_free(chain);
    llama_sampler_free(alone);
}

static void a_grammar_before_it_is_obeyed(void **state) {
    (void)state;
    struct llama_sampler *adapter = adapter_for("{\"seed\": 1, \"top_k\": 2}");
    struct llama_sampler *chain =
        chain_of(llama_sampler_init_grammar(pieces, "root ::= \"zq 17!\"", "root"), adapter);
    for (int step = 0; step < STEPS && !info_in(adapter).finish_reason; step++)
        llama_sampler_sample(chain, llama, -1);
    assert_text(info_in(adapter), "zq 17!");
    assert_int_equal(info_in(adapter).finish_reason, TOKDRAW_FINISH_STOP);
    llama_sampler_free(chain);
}

static void only_the_last_of_two_applies_counts(void **state) {
    (void)state;
    const char *json = "{\"seed\": 1, \"mirostat\": 2}";
    struct llama_sampler *twice = adapter_for(json), *once = adapter_for(json);
    llama_token_data few[] = {{900, -INFINITY, 0}, {700, 1, 0}, {-5, 9, 0}, {INT32_MAX, 9, 0}};
    llama_token_data_array candidates = {few, 4, -1, false};
    llama_sampler_apply(twice, &candidates);
    assert_int_equal(few[candidates.selected].id, 700);
    assert_same_draws(twice, once);
    assert_true(info_in(twice).adaptive[0] == info_in(once).adaptive[0]);
    llama_sampler_free(twice);
    llama_sampler_free(once);
}

static void clones_continue_and_resets_start_again(void **state) {
    (void)state;
    const char *json = "{\"seed\": 1, \"temp\": 2, \"presence_penalty\": 2, \"ban_eos\": true}";
    struct llama_sampler *original = adapter_for(json), *fresh = adapter_for(json);
    llama_sampler_sample(original, llama, -1);
    struct llama_sampler *clone = llama_sampler_clone(original);
    assert_same_draws(original, clone);
    llama_sampler_free(original);

    assert_int_equal(info_in(clone).output_count, STEPS + 1);
    llama_sampler_reset(clone);
    assert_same_draws(clone, fresh);
    assert_string_equal(llama_sampler_name(clone), "tokdraw");
    llama_sampler_free(clone);
    llama_sampler_free(fresh);
}

static void after_a_finish_or_a_failure_it_selects_an_end_token(void **state) {
    (void)state;
    struct llama_sampler *adapter = adapter_for("{\"temp\": 0, \"max_tokens\": 1}");
    assert_false(llama_vocab_is_eog(pieces, llama_sampler_sample(adapter, llama, -1)));
    assert_true(llama_vocab_is_eog(pieces, llama_sampler_sample(adapter, llama, -1)));
    assert_int_equal(tokdraw_llama_sampler_status(adapter, NULL), TOKDRAW_OK);

    llama_sampler_reset(adapter);
    llama_token_data few[] = {{700, NAN, 0}, {llama_vocab_eos(pieces), 0, 0}};
    llama_token_data_array candidates = {few, 2, -1, false};
    llama_sampler_apply(adapter, &candidates);
    assert_int_equal(few[candidates.selected].id, llama_vocab_eos(pieces));
    assert_int_equal(tokdraw_llama_sampler_status(adapter, &error), TOKDRAW_NAN_LOGITS);
    assert_non_null(strstr(error.message, "NaN"));
    llama_sampler_reset(adapter);
    assert_int_equal(tokdraw_llama_sampler_status(adapter, NULL), TOKDRAW_OK);
    llama_sampler_free(adapter);
}

static void a_finish_inside_a_grammar_waits_for_an_allowed_end(void **state) {
    (void)state;
    struct llama_sampler *chain =
        chain_of(llama_sampler_init_grammar(pieces, "root ::= [0-9]{5}", "root"),
                 adapter_for("{\"seed\": 1, \"max_tokens\": 2}"));
    for (int digit = 0; digit < 5; digit++)
        assert_false(llama_vocab_is_eog(pieces, llama_sampler_sample(chain, llama, -1)));
    assert_true(llama_vocab_is_eog(pieces, llama_sampler_sample(chain, llama, -1)));
    assert_int_equal(info_in(chain).text_length, 2);
    assert_int_equal(info_in(chain).finish_reason, TOKDRAW_FINISH_LENGTH);
    assert_int_equal(tokdraw_llama_sampler_status(chain, NULL), TOKDRAW_OK);
    llama_sampler_free(chain);
}

static void feed(struct llama_sampler *sampler, const char *text) {
    llama_token tokens[MAX_TOKENS];
    size_t count = tokenize(text, tokens);
    for (size_t i = 0; i < count; i++) llama_sampler_accept(sampler, tokens[i]);
}

static void each_turn_has_a_reply_fed_a_prompt_or_not(void **state) {
    (void)state;
    struct llama_sampler *adapter = adapter_for("{\"seed\": 1, \"choices\": [\" big dog\"]}");
    size_t history = prompt_count;
    for (int turn = 0; turn < 4; turn++) {
        if (turn % 2) feed(adapter, "<|im_end|>Hello<|im_end|>");
        history += turn % 2 ? 3 : 0;
        size_t count = 0;
        while (!llama_vocab_is_eog(pieces, llama_sampler_sample(adapter, llama, -1)))
            assert_in_range(++count, 1, 8);
        assert_text(info_in(adapter), " big dog");
        assert_int_equal(info_in(adapter).prompt_count, history);
        history += count + 1;
    }
    llama_sampler_free(adapter);
}

static void a_prompt_fed_through_accept_is_prompt(void **state) {
    (void)state;
    const char *json = "{\"seed\": 1, \"rep_pen\": 2, \"max_tokens\": 5, \"stop\": \"upon\"}";
    tokdraw_sequence *empty = start_on(shared_vocab, json, 0);
    struct llama_sampler *fed = tokdraw_llama_sampler_new(pieces, empty, NULL);
    struct llama_sampler *given = adapter_for(json);
    for (size_t i = 0; i < prompt_count; i++) llama_sampler_accept(fed, prompt[i]);
    assert_int_equal(info_in(fed).prompt_count, prompt_count);
    assert_same_draws(fed, given);
    llama_sampler_free(fed);
    llama_sampler_free(given);
    tokdraw_sequence_free(empty);
}

static void a_reset_takes_a_new_seed_only_if_none_was_given(void **state) {
    (void)state;
    struct llama_sampler *unseeded = adapter_for("{\"temp\": 3}");
    llama_sampler_reset(unseeded);
    uint32_t first = tokdraw_llama_sampler_seed(unseeded);
    llama_sampler_reset(unseeded);
    uint32_t second = tokdraw_llama_sampler_seed(unseeded);
    assert_int_not_equal(first, second);

    char json[64];
    snprintf(json, sizeof json, "{\"temp\": 3, \"seed\": %lu}", (unsigned long)second);
    struct llama_sampler *seeded = chain_of(llama_sampler_init_top_k(0), adapter_for(json));
    llama_sampler_reset(seeded);
    assert_int_equal(tokdraw_llama_sampler_seed(seeded), second);
    assert_same_draws(unseeded, seeded);
    llama_sampler_free(unseeded);
    llama_sampler_free(seeded);
}

static void it_leaves_each_candidates_probability(void **state) {
    (void)state;
    struct llama_sampler *adapter = adapter_for("{\"seed\": 1, \"top_k\": 2}");
    llama_token_data few[] = {{900, logf(1), 0}, {700, -5, 0}, {800, logf(3), 0}};
    llama_token_data_array candidates = {few, 3, -1, false};
    llama_sampler_apply(adapter, &candidates);
    assert_int_equal(candidates.size, 2);
    assert_int_equal(few[0].id + few[1].id, 1700);
    for (int i = 0; i < 2; i++) assert_float_equal(few[i].p, few[i].id == 800 ? 0.75 : 0.25, 1e-6);
    llama_sampler_free(adapter);
}

static void many_candidates_and_few_are_listed_alike(void **state) {
    (void)state;
    enum { MOST = 1000 };
    struct llama_sampler *adapter = adapter_for("{\"seed\": 1}");
    const int counts[] = {MOST, MOST, 10, 10, MOST};
    for (size_t turn = 0; turn < sizeof counts / sizeof *counts; turn++) {
        int count = counts[turn];
        llama_token_data data[MOST];
        for (int i = 0; i < count; i++) /* in order at first, then not */
            data[i] = (llama_token_data){i < count / 2 ? i : count * 3 / 2 - 1 - i, 0, 0};
        for (int i = 0; i < count; i++) data[i].logit = logf((float)data[i].id + 1);
        llama_token_data_array candidates = {data, (size_t)count, -1, false};
        llama_sampler_apply(adapter, &candidates);
        assert_int_equal(candidates.size, count);
        for (int i = 0; i < count; i++)
            assert_float_equal(data[i].p * (float)(count * (count + 1)) / 2, data[i].id + 1, 0.01);
    }
    llama_sampler_free(adapter);
}

static void wrong_arguments_are_refused(void **state) {
    (void)state;
    struct llama_sampler *other = llama_sampler_init_greedy();
    assert_null(tokdraw_llama_sampler_sequence(other));
    assert_int_equal(tokdraw_llama_sampler_status(other, &error), TOKDRAW_BAD_INPUT);
    assert_null(tokdraw_llama_sampler_new(pieces, NULL, &error));
    assert_null(tokdraw_llama_vocab_new(NULL, &error));
    assert_int_equal(tokdraw_llama_next(NULL, NULL, llama, 5000, &error), LLAMA_TOKEN_NULL);
    assert_non_null(strstr(error.message, "no logits for output 5000"));
    llama_sampler_free(other);
}

/* The files are the C blocks of docs/llama.cpp.md. */
static void the_examples_in_the_docs_draw_one_token(void **state) {
    (void)state;
    tokdraw_sequence *sequence = NULL;
    llama_token token = LLAMA_TOKEN_NULL;
#include "example-1.inc"
    assert_non_null(sequence);
#include "example-2.inc"
    llama_token from_chain = token;
    assert_true(from_chain >= 0);
#include "example-3.inc"
    assert_int_equal(token, from_chain);
    tokdraw_sequence_free(sequence);
}

static void stay_quiet(enum ggml_log_level level, const char *text, void *data) {
    (void)level, (void)text, (void)data;
}

int main(int argc, char **argv) {
    llama_log_set(stay_quiet, NULL);
    llama_backend_init();
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    struct llama_model *model =
        argc == 2 ? llama_model_load_from_file(argv[1], llama_model_default_params()) : NULL;
    if (!model) {
        fprintf(stderr, "usage: test_adapter MODEL.gguf\n");
        return 2;
    }
    struct llama_context_params options = llama_context_default_params();
    options.n_ctx = options.n_batch = MAX_TOKENS;
    options.n_threads = options.n_threads_batch = 1;
    llama = llama_init_from_model(model, options);
    pieces = llama_model_get_vocab(model);
    shared_vocab = tokdraw_llama_vocab_new(pieces, NULL);
    prompt_count = tokenize("Once upon a time, there was a", prompt);
    decode_prompt();

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fresh_text_starts_as_the_vocabulary_decodes_it),
        cmocka_unit_test(the_vocabulary_gives_back_the_text),
        cmocka_unit_test(both_ways_generate_alike_and_greedy_is_llamas_own),
        cmocka_unit_test(a_cut_and_sorted_array_is_read_by_id),
        cmocka_unit_test(a_later_sampler_keeps_its_token),
        cmocka_unit_test(a_grammar_before_it_is_obeyed),
        cmocka_unit_test(only_the_last_of_two_applies_counts),
        cmocka_unit_test(clones_continue_and_resets_start_again),
        cmocka_unit_test(after_a_finish_or_a_failure_it_selects_an_end_token),
        cmocka_unit_test(a_finish_inside_a_grammar_waits_for_an_allowed_end),
        cmocka_unit_test(each_turn_has_a_reply_fed_a_prompt_or_not),
        cmocka_unit_test(a_prompt_fed_through_accept_is_prompt),
        cmocka_unit_test(a_reset_takes_a_new_seed_only_if_none_was_given),
        cmocka_unit_test(it_leaves_each_candidates_probability),
        cmocka_unit_test(many_candidates_and_few_are_listed_alike),
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(the_examples_in_the_docs_draw_one_token),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tokdraw_vocab_free(shared_vocab);
    llama_free(llama);
    llama_model_free(model);
    return failures != 0;
}
