/* A program written for release 0.1.0, whose header lies beside it. It calls every function, and
 * prints what it gets; output.txt is what it printed with that release's library. Each struct ends
 * at a page that faults, and its padding holds rubbish, so a newer library may use neither. */
#define _DEFAULT_SOURCE

#include "tokdraw.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { TOKENS = 8, ROOM = 1 << 16, ROWS = 3 };

static const float logits[ROWS][TOKENS] = {{0, 1, 2, 1.5f, 0.5f, 1.75f, 1, -9},
                                           {2, 1, 0, 0.5f, 1.5f, 1.25f, 1, -9},
                                           {1, 2, 1, 1.5f, 0.5f, 0.25f, 2, -9}};
static tokdraw_error *error;

static void *guarded(size_t size) {
    char *start =
        mmap(NULL, 2 * (size_t)ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + ROOM, ROOM, PROT_NONE)) abort();
    return memset(start + ROOM - size, 0xA5, size);
}

static void need(bool worked) {
    if (worked) return;
    printf("failed: %s\n", error->message);
    exit(1);
}

static tokdraw_vocab *make_vocab(void) {
    static const char *const texts[TOKENS] = {"a", " b", "c", " d", "e", "f", "!", "<end>"};
    static const int32_t end = 7;
    tokdraw_vocab_spec *spec = guarded(sizeof *spec);
    *spec = (tokdraw_vocab_spec){sizeof *spec, TOKENS, &end, 1, &end, 1, texts, NULL};
    tokdraw_vocab *vocab = tokdraw_vocab_new(spec, error);
    need(vocab);
    size_t length;
    const char *text = tokdraw_vocab_text(vocab, 1, &length);
    printf("vocab %zu '%.*s'\n", tokdraw_vocab_size(vocab), (int)length, text);
    return vocab;
}

static tokdraw_sampler *make_sampler(const tokdraw_vocab *vocab) {
    const char *preset = "{\"temperature\": 0.9}", *json = "{\"top_logprobs\": 2}", *stop = "!!!";
    const int32_t banned = 4;
    tokdraw_params *params = tokdraw_params_new(NULL, error);
    need(params);
    need(!tokdraw_params_load_preset(params, "preset.json", preset, strlen(preset), error));
    need(!tokdraw_params_begin_source(params, "program", error));
    need(!tokdraw_params_set_number(params, "top_p", 0.95, error));
    need(!tokdraw_params_set_integer(params, "seed", 5, error));
    need(!tokdraw_params_set_ids(params, "suppress_tokens", &banned, 1, error));
    need(!tokdraw_params_set_strings(params, "stop", &stop, 1, error));
    need(!tokdraw_params_set_text(params, "repetition_penalty", "1.2", error));
    need(!tokdraw_params_set_json(params, NULL, json, strlen(json), error));
    need(tokdraw_params_report(params, error));
    puts(tokdraw_status_name(tokdraw_params_set_number(params, "no_such_name", 1, error)));
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, error);
    need(sampler);
    tokdraw_params_free(params);
    printf("sampler %d %d %d\n", tokdraw_sampler_is_greedy(sampler),
           tokdraw_sampler_top_logprobs(sampler), !tokdraw_sampler_warning(sampler, 0));
    return sampler;
}

static tokdraw_context *make_context(void) {
    tokdraw_context_spec *spec = guarded(sizeof *spec);
    spec->size = sizeof *spec;
    spec->isa = "scalar";
    spec->threads = 2;
    spec->no_shortcuts = false;
    tokdraw_context *context = tokdraw_context_new(spec, error);
    need(context);
    puts(tokdraw_context_isa(context));
    return context;
}

static void show_sequence(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info *info = guarded(sizeof *info);
    info->size = sizeof *info;
    tokdraw_sequence_get_info(sequence, info);
    printf("sequence %d/%u at %d, %zu + %zu tokens, finish %d, '%.*s'\n", (int)info->seed,
           info->choice_index, (int)info->position, info->prompt_count, info->output_count,
           (int)info->finish_reason, (int)info->text_length, info->text);
}

static void show_step(const tokdraw_trace_step *step, void *data) {
    printf("%s %s %zu %a\n", (const char *)data, step->name, step->survivors, step->entropy);
}

static tokdraw_batch *make_batch(const tokdraw_sequence *sequence) {
    static const uint32_t mask = 0xFE;
    tokdraw_request *requests = guarded(ROWS * sizeof *requests);
    for (size_t row = 0; row < ROWS; row++) {
        tokdraw_request *request = &requests[row];
        request->sequence = sequence;
        request->row = row;
        request->mask = &mask;
        request->mask_words = 1;
        request->probs = guarded(sizeof *logits);
        request->logprobs = guarded(sizeof *logits);
        request->top_logprobs = guarded(2 * sizeof(tokdraw_logprob));
        request->queries = guarded(sizeof(tokdraw_logprob));
        request->queries->token = 3;
        request->query_count = 1;
        request->statistics = true;
        request->trace = row == 0 ? show_step : NULL;
        request->trace_data = "trace";
    }
    tokdraw_batch *batch = guarded(sizeof *batch);
    batch->size = sizeof *batch;
    batch->request_stride = sizeof(tokdraw_request);
    batch->result_stride = sizeof(tokdraw_result);
    batch->logits = logits;
    batch->dtype = TOKDRAW_F32;
    batch->rows = batch->count = ROWS;
    batch->columns = TOKENS;
    batch->row_stride = 0;
    batch->requests = requests;
    batch->results = guarded(ROWS * sizeof(tokdraw_result));
    return batch;
}

static void show_results(const tokdraw_batch *batch, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const tokdraw_request *request = &batch->requests[i];
        const tokdraw_result *result = &batch->results[i];
        need(result->size == sizeof *result);
        printf("result %d %a %u %u %a, best %d, %a %a %a\n", result->token, result->logprob,
               result->top_count, result->survivors, result->entropy, request->top_logprobs->token,
               request->probs[3], request->logprobs[3], request->queries->logprob);
    }
}

static void speculate(tokdraw_context *context, tokdraw_sequence *sequence) {
    static const int32_t tokens[ROWS - 1] = {2, 5};
    tokdraw_batch *batch = make_batch(NULL);
    tokdraw_drafts *drafts = guarded(sizeof *drafts);
    *drafts = (tokdraw_drafts){sizeof *drafts, tokens, ROWS - 1, NULL, 0};
    size_t accepted;
    need(!tokdraw_verify(context, sequence, batch, drafts, &accepted, error));
    show_results(batch, accepted);
    float *guided = guarded(sizeof *logits);
    need(!tokdraw_guide(context, logits[0], logits[1], TOKDRAW_F32, TOKENS, 1.5, guided, error));
    printf("guided %a\n", guided[2]);
}

int main(void) {
    error = guarded(sizeof *error);
    need(*tokdraw_version() && *tokdraw_dialect_at(0) && *tokdraw_param_at(0)->help);
    tokdraw_vocab *vocab = make_vocab();
    tokdraw_sampler *sampler = make_sampler(vocab);
    tokdraw_context *context = make_context();
    const int32_t prompt[] = {0, 2};
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, prompt, 1, error);
    need(sequence && !tokdraw_sequence_append_prompt(sequence, prompt + 1, 1, error));
    tokdraw_sequence_set_seed(sequence, 11, 0);
    puts(tokdraw_status_name(tokdraw_sequence_set_adaptive(sequence, (double[]){0, 0}, error)));

    tokdraw_batch *batch = make_batch(sequence);
    need(!tokdraw_sample(context, batch, error));
    show_results(batch, ROWS);
    const tokdraw_result *last = &batch->results[ROWS - 1];
    need(!tokdraw_accept(sequence, last->token, last, error));
    puts(tokdraw_status_name(tokdraw_accept(sequence, last->token, last, error)));
    tokdraw_sequence *other = tokdraw_sequence_clone(sequence, 1, error);
    need(other);
    for (int i = 0; i < 8; i++) need(tokdraw_next(context, other, logits[1], TOKENS, error) >= 0);
    tokdraw_finish(other);
    show_sequence(other);
    need(!tokdraw_rollback(other, 3, error));
    speculate(context, other);
    show_sequence(other);

    tokdraw_sequence_free(other);
    tokdraw_sequence_free(sequence);
    tokdraw_context_free(context);
    tokdraw_sampler_free(sampler);
    tokdraw_vocab_free(vocab);
    return 0;
}
