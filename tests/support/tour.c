#include "support/tour.h"

#include "sequence/sequence.h"
#include "support/check.h"
#include "support/generation.h"
#include "support/sampling.h"

#include <inttypes.h>
#include <stdio.h>

enum { VOCAB = 300, END = VOCAB - 1, ROWS = 4, ROUNDS = 4, TOP = 3 };

/* ---- The log -------------------------------------------------------------------------------- */

static void note_text(tour *t, const char *text, size_t length) {
    assert_true(t->length + length + 1 < sizeof t->log);
    memcpy(t->log + t->length, text, length);
    t->length += length;
    t->log[t->length++] = '\n';
}

static uint64_t mix(uint64_t digest, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        digest = (digest ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001B3);
    }
    return digest;
}

static void note_bits(tour *t, const char *name, const void *bytes, size_t size) {
    char line[64];
    int length = snprintf(line, sizeof line, "%s %" PRIx64, name, mix(1, bytes, size));
    note_text(t, line, (size_t)length);
}

static uint64_t digest_of(const tokdraw_sequence *sequence) {
    if (!sequence) return 0;
    tokdraw_sequence_info info = info_of(sequence);
    uint64_t digest = mix(info.position, info.output, info.output_count * sizeof *info.output);
    digest = mix(digest + info.finish_reason, info.text, info.text_length);
    return mix(digest, info.adaptive, sizeof info.adaptive);
}

static void note_sequence(tour *t, const tokdraw_sequence *sequence) {
    uint64_t digest = digest_of(sequence);
    note_bits(t, "sequence", &digest, sizeof digest);
}

static void bear_shortage(tour *t, const char *call) {
    if (t->error.code != TOKDRAW_NO_MEMORY || !strstr(t->error.message, "memory")) {
        fail_msg("%s: %s", call, t->error.message);
    }
    t->error = (tokdraw_error){0};
    t->shortages++;
}

/* `sequence` may be NULL. */
#define UNTIL(t, sequence, succeeded)                                                              \
    for (uint64_t before = digest_of(sequence); !(succeeded);) {                                   \
        bear_shortage(t, #succeeded);                                                              \
        assert_int_equal(digest_of(sequence), before);                                             \
    }
#define CALL(t, sequence, function, ...)                                                           \
    UNTIL(t, sequence, function(__VA_ARGS__, &(t)->error) == TOKDRAW_OK)
#define MAKE(t, made, function, ...)                                                               \
    UNTIL(t, NULL, ((made) = function(__VA_ARGS__, &(t)->error)) != NULL)

/* ---- Settings ------------------------------------------------------------------------------- */

tokdraw_vocab *tour_vocab(tour *t) {
    static const char *const pieces[] = {"a", "b", "ab", "\n", "c:", "\xC3", "\xA9", " ", "ba"};
    const char *texts[VOCAB];
    for (size_t i = 0; i < VOCAB; i++) texts[i] = pieces[i % 9];
    tokdraw_vocab_spec spec = {sizeof spec, VOCAB, TOKENS(END), TOKENS(7, END), .texts = texts};
    tokdraw_vocab *vocab;
    MAKE(t, vocab, tokdraw_vocab_new, &spec);
    return vocab;
}

static const char *const presets[TOUR_KINDS] = {
    "FROM x\r\nPARAMETER MIN_P 0.015\r\nPARAMETER stop \"zz\"\r\nPARAMETER SURPRISE 1.5\r\n",
    "{\"do_sample\": true, \"top_p\": 0.93, \"bad_words_ids\": [[1, 2], [3]], \"odd\": 0.5}",
    "{\"temp\": 1.1, \"rep_pen\": \"1.15\", \"dry_sequence_breakers\": \"[\\\"c:a\\\"]\"}"};

static const char penalties[] =
    "{\"dry_multiplier\": 0.8, \"no_repeat_ngram_size\": 3, \"frequency_penalty\": 0.1,"
    " \"repetition_penalty\": 1.1, \"sequence_bias\": [[[4, 5], 0.3]], \"typical_p\": 0.97,"
    " \"exponential_decay_length_penalty\": [2, 1.01], \"xtc_probability\": 0.3}";
static const char constraints[] =
    "{\"mirostat\": 2, \"encoder_repetition_penalty\": 1.2, \"encoder_no_repeat_ngram_size\": 3,"
    " \"thinking_budget\": 2, \"thinking_start_ids\": [5], \"thinking_end_ids\": [6, 8],"
    " \"allowed_token_ids\": [0, 1, 2, 4, 5, 6, 8, 90, 200], \"logprobs_mode\": \"processed\"}";
static const char choices[] =
    "{\"adaptive_target\": 0.3, \"dry_multiplier\": 1e-42, \"top_n_sigma\": 2.5, \"choices\":"
    " [\"abababababababababababababababababababababababababababababababababababababab\", \"bz\"]}";
static const char *const more_settings[TOUR_KINDS] = {penalties, constraints, choices};

static void note_refusal(tour *t, tokdraw_params *params) {
    while (tokdraw_params_set_number(params, "top_k", 2.75, &t->error) == TOKDRAW_NO_MEMORY) {
        bear_shortage(t, "tokdraw_params_set_number");
    }
    assert_int_equal(t->error.code, TOKDRAW_BAD_PARAMETER);
    note_text(t, t->error.message, strlen(t->error.message));
}

tokdraw_params *tour_params(tour *t, size_t kind) {
    tokdraw_params *params;
    const char *preset = presets[kind], *json = more_settings[kind], *report;
    MAKE(t, params, tokdraw_params_new, kind ? NULL : "tokdraw");
    CALL(t, NULL, tokdraw_params_load_preset, params, "preset", preset, strlen(preset));
    CALL(t, NULL, tokdraw_params_begin_source, params, "the tour");
    CALL(t, NULL, tokdraw_params_set_json, params, NULL, json, strlen(json));
    CALL(t, NULL, tokdraw_params_set_number, params, "temperature", 0.9);
    CALL(t, NULL, tokdraw_params_set_integer, params, "top_logprobs", TOP);
    CALL(t, NULL, tokdraw_params_set_integer, params, "seed", 3);
    CALL(t, NULL, tokdraw_params_set_ids, params, "suppress_tokens", TOKENS(END, 20));
    CALL(t, NULL, tokdraw_params_set_strings, params, "stop", (const char *[]){"abz", "z"}, 2);
    CALL(t, NULL, tokdraw_params_set_text, params, "logit_bias", "5=-1.1,9=0.7,11=-INF");
    note_refusal(t, params);
    MAKE(t, report, tokdraw_params_report, params);
    note_text(t, report, strlen(report));
    return params;
}

tokdraw_sampler *tour_sampler(tour *t, const tokdraw_params *params, const tokdraw_vocab *vocab) {
    tokdraw_sampler *sampler;
    MAKE(t, sampler, tokdraw_sampler_new, params, vocab);
    const char *warning;
    for (size_t i = 0; (warning = tokdraw_sampler_warning(sampler, i)); i++) {
        note_text(t, warning, strlen(warning));
    }
    return sampler;
}

/* ---- Generating ----------------------------------------------------------------------------- */

tokdraw_sequence *tour_sequence(tour *t, const tokdraw_sampler *sampler) {
    int32_t prompt[60];
    for (int32_t i = 0; i < 60; i++) prompt[i] = i * i % 23;
    tokdraw_sequence *sequence;
    MAKE(t, sequence, tokdraw_sequence_new, sampler, prompt, 9);
    CALL(t, sequence, tokdraw_sequence_append_prompt, sequence, prompt + 9, 51);
    return sequence;
}

typedef struct stage {
    tokdraw_context *context;
    tokdraw_sequence *sequence;
    float logits[ROWS][VOCAB], probs[ROWS][VOCAB];
    tokdraw_logprob top[ROWS][TOP], kept[TOP], query;
    uint32_t rank;
    uint64_t traced[ROWS];
    tokdraw_request requests[ROWS];
    tokdraw_result results[ROWS];
    tokdraw_batch batch;
} stage;

static void on_trace(const tokdraw_trace_step *step, void *digest) {
    if (step->kind == TOKDRAW_TRACE_INPUT) *(uint64_t *)digest = 0;
    *(uint64_t *)digest = mix(*(uint64_t *)digest, step->logprobs, VOCAB * sizeof(float));
}

/* The logits are exact in any rounding mode. */
static void set_up(stage *s) {
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t i = 0; i < VOCAB; i++) s->logits[row][i] = (float)((i + row) * 37 % 61) / 16;
        s->requests[row] = (tokdraw_request){s->sequence, row, .probs = s->probs[row],
                                             .top_logprobs = s->top[row], .statistics = true};
    }
    s->requests[1].trace = on_trace;
    s->requests[1].trace_data = &s->traced[1];
    static const tokdraw_edit edits[] = {{4, 0.5f}, {200, -INFINITY}};
    s->requests[3].edits = edits;
    s->requests[3].edit_count = 2;
    s->requests[3].kept = s->kept;
    s->requests[3].kept_capacity = TOP;
    s->requests[3].queries = &s->query;
    s->requests[3].query_ranks = &s->rank;
    s->requests[3].query_count = 1;
    s->batch = batch_of(s->logits, TOKDRAW_F32, ROWS, VOCAB, s->requests, s->results, ROWS);
}

static void sample_and_accept(tour *t, stage *s) {
    CALL(t, s->sequence, tokdraw_sample, s->context, &s->batch);
    note_bits(t, "probs", s->probs, sizeof s->probs);
    note_bits(t, "top", s->top, sizeof s->top);
    note_bits(t, "kept", s->kept, sizeof s->kept);
    note_bits(t, "rank", &s->rank, sizeof s->rank);
    note_bits(t, "trace", s->traced, sizeof s->traced);
    note_bits(t, "entropy", &s->results[0].entropy, sizeof(double));
    CALL(t, s->sequence, tokdraw_accept, s->sequence, s->results[0].token, &s->results[0]);
    UNTIL(t, s->sequence,
          tokdraw_next(s->context, s->sequence, s->logits[1], VOCAB, &t->error) >= 0);
    note_sequence(t, s->sequence);
}

/* The drafts are what plain decoding gives, so that a shortage can strike with some accepted. */
static void speculate(tour *t, stage *s, bool by_ratio) {
    int32_t tokens[ROWS - 1];
    float probs[ROWS - 1][VOCAB] = {0};
    tokdraw_sequence *drafter;
    MAKE(t, drafter, tokdraw_sequence_clone, s->sequence, info_of(s->sequence).choice_index);
    for (size_t i = 0; i < ROWS - 1; i++) {
        UNTIL(t, drafter,
              (tokens[i] = tokdraw_next(s->context, drafter, s->logits[i], VOCAB, &t->error)) >= 0);
        probs[i][tokens[i]] = 0x1p-20f;
    }
    tokdraw_sequence_free(drafter);
    tokdraw_drafts drafts = {sizeof drafts, tokens, ROWS - 1, by_ratio ? probs[0] : NULL,
                             info_of(s->sequence).position};
    size_t accepted;
    CALL(t, s->sequence, tokdraw_verify, s->context, s->sequence, &s->batch, &drafts, &accepted);
    assert_int_equal(accepted, ROWS);
    note_sequence(t, s->sequence);
    CALL(t, s->sequence, tokdraw_rollback, s->sequence, 2);
}

static tokdraw_sampler *other_sampler(const tokdraw_vocab *vocab, tokdraw_error *error) {
    return sampler_of(tkd_vocab_retain(vocab),
                      "{'presence_penalty':0.5,'no_repeat_ngram_size':2,'ban_eos':true}", error);
}

/* Goes back, moves, and changes its sampler and its turn. */
static void change_course(tour *t, stage *s) {
    CALL(t, s->sequence, tokdraw_backtrack, s->sequence, 1);
    tokdraw_sequence *moved;
    MAKE(t, moved, restored_copy, s->sequence, s->sequence->sampler);
    tokdraw_sampler *other;
    MAKE(t, other, other_sampler, s->sequence->sampler->vocab);
    CALL(t, moved, tokdraw_sequence_set_sampler, moved, other);
    tokdraw_sampler_free(other);
    UNTIL(t, moved, tokdraw_next(s->context, moved, s->logits[0], VOCAB, &t->error) >= 0);
    note_sequence(t, moved);
    int32_t prompt[200] = {0};
    CALL(t, moved, tokdraw_sequence_next_turn, moved, prompt, 200);
    UNTIL(t, moved, tokdraw_next(s->context, moved, s->logits[0], VOCAB, &t->error) >= 0);
    note_sequence(t, moved);
    tokdraw_sequence_free(moved);
}

void tour_generate(tour *t, const tokdraw_sequence *start) {
    stage s = {0};
    tokdraw_context_spec spec = {sizeof spec, NULL, 2, false};
    MAKE(t, s.context, tokdraw_context_new, &spec);
    MAKE(t, s.sequence, tokdraw_sequence_clone, start, 1);
    set_up(&s);
    CALL(t, NULL, tokdraw_guide, s.context, s.logits[2], s.logits[3], TOKDRAW_F32, VOCAB, 1.3,
         s.logits[2]);
    for (int round = 0; round < ROUNDS; round++) {
        sample_and_accept(t, &s);
        speculate(t, &s, round % 2);
    }
    change_course(t, &s);
    tokdraw_sequence_info info = info_of(s.sequence);
    CALL(t, s.sequence, tokdraw_sequence_set_adaptive, s.sequence, info.adaptive);
    tokdraw_finish(s.sequence);
    note_sequence(t, s.sequence);
    tokdraw_sequence_free(s.sequence);
    tokdraw_context_free(s.context);
}

void tour_whole(tour *t, size_t kind) {
    memset(t, 0, sizeof *t);
    tokdraw_vocab *vocab = tour_vocab(t);
    tokdraw_params *params = tour_params(t, kind);
    tokdraw_sampler *sampler = tour_sampler(t, params, vocab);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
    tokdraw_sequence *sequence = tour_sequence(t, sampler);
    tokdraw_sampler_free(sampler);
    tour_generate(t, sequence);
    tokdraw_sequence_free(sequence);
}
