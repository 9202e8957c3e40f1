/* An inference engine's loop around a toy model: continuous batching, several choices for one
 * request, a grammar mask, a rule of the engine's own, preemption and speculative decoding.
 *
 * It serves the same requests twice, first one token at a time and then with all of that, and
 * checks that each client gets the same text. Then it holds a chat that changes its settings and
 * goes back over a phrase. */
#include "tokdraw.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* ---- Stand-ins for the model, the drafter and the grammar ----------------------------------- */

static const char *const texts[] = {" the", " cat", " dog",     " sat", " ran", " on",
                                    " to",  " mat", " caf\xC3", "\xA9", ".",    "</s>"};
enum { THE, CAT, DOG, SAT, RAN, ON, TO, MAT, CAFE_START, CAFE_END, PERIOD, END, VOCAB_SIZE };
enum { COLUMNS = 16 }; /* a model's rows are often padded */

static const int32_t likely_after[VOCAB_SIZE][3] = {[THE] = {CAT, DOG, CAFE_START},
                                                    [CAT] = {SAT, RAN, PERIOD},
                                                    [DOG] = {RAN, SAT, PERIOD},
                                                    [SAT] = {ON, ON, PERIOD},
                                                    [RAN] = {TO, TO, PERIOD},
                                                    [ON] = {THE, THE, MAT},
                                                    [TO] = {THE, THE, MAT},
                                                    [MAT] = {PERIOD, PERIOD, ON},
                                                    [CAFE_START] = {CAFE_END, CAFE_END, CAFE_END},
                                                    [CAFE_END] = {PERIOD, ON, TO},
                                                    [PERIOD] = {THE, THE, END}};

static void run_model(int32_t last_token, float logits[COLUMNS]) {
    for (int i = 0; i < COLUMNS; i++) logits[i] = 0;
    for (int rank = 2; rank >= 0; rank--)
        logits[likely_after[last_token][rank]] = 9 - 0.5f * (float)rank;
}

static int32_t guess_after(int32_t token) { return likely_after[token][0]; }

/* No cats, and nothing after a full stop. */
static uint32_t grammar_mask(int32_t last_token) {
    return last_token == PERIOD ? 1u << END : ~(1u << CAT | 1u << END);
}

/* ---- Requests ------------------------------------------------------------------------------- */

typedef struct client_request {
    const char *settings; /* the sampling members of its JSON body */
    uint32_t choices;
    bool has_grammar;
} client_request;

static const int32_t prompt[] = {SAT, ON};
static const client_request client_requests[] = {
    {"{\"seed\": 1, \"top_p\": 0.95, \"max_tokens\": 24, \"stop\": \" dog ran\"}", 3, false},
    {"{\"seed\": 2, \"min_p\": 0.05, \"repetition_penalty\": 1.1, \"max_tokens\": 24}", 1, true},
    {"{\"seed\": 3, \"mirostat\": 2, \"mirostat_tau\": 2, \"min_tokens\": 16, \"max_tokens\": 24}",
     1, false}};

enum { MOST_STREAMS = 8, MOST_DRAFTS = 3 };

/* One choice of one request. */
typedef struct stream {
    const client_request *request;
    tokdraw_sampler *sampler;   /* shared by a request's choices */
    tokdraw_sequence *sequence; /* NULL while preempted */
    void *saved;                /* all that another machine would need, besides the settings */
    size_t saved_size;
    char sent[256]; /* to the client */
    size_t sent_length;
    bool done;
} stream;

typedef struct engine {
    size_t slots;  /* streams in a batch */
    size_t drafts; /* tokens guessed ahead, when slots are to spare */
    tokdraw_context *context;
    stream streams[MOST_STREAMS];
    size_t stream_count;
    size_t model_calls, preemptions, drafts_accepted;
} engine;

static tokdraw_error error;

static void require(bool succeeded) {
    if (succeeded) return;
    fprintf(stderr, "%s: %s\n", tokdraw_status_name(error.code), error.message);
    exit(EXIT_FAILURE);
}

static tokdraw_sequence_info info_of(const stream *s) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(s->sequence, &info);
    return info;
}

static int32_t last_token(const stream *s) {
    tokdraw_sequence_info info = info_of(s);
    return info.output_count ? info.output[info.output_count - 1] : prompt[COUNT(prompt) - 1];
}

static tokdraw_sampler *compile(const char *settings, const tokdraw_vocab *vocab) {
    tokdraw_params *params = tokdraw_params_new("vllm", &error);
    require(params && !tokdraw_params_set_json(params, NULL, settings, strlen(settings), &error));
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, &error);
    require(sampler); /* a server would answer 400 with the message */
    tokdraw_params_free(params);
    const char *warning;
    for (size_t i = 0; (warning = tokdraw_sampler_warning(sampler, i)); i++) puts(warning);
    return sampler;
}

/* The prompt is read once. The other choices are clones, which share its seed. */
static void admit(engine *e, const client_request *request, tokdraw_sampler *sampler) {
    tokdraw_sequence *first = tokdraw_sequence_new(sampler, prompt, COUNT(prompt), &error);
    require(first);
    for (uint32_t choice = 0; choice < request->choices; choice++) {
        tokdraw_sequence *sequence = choice ? tokdraw_sequence_clone(first, choice, &error) : first;
        require(sequence);
        e->streams[e->stream_count++] =
            (stream){.request = request, .sampler = sampler, .sequence = sequence};
    }
}

/* Sends the delta, which is whole UTF-8 and never part of a stop string. */
static void send_text(stream *s) {
    tokdraw_sequence_info info = info_of(s);
    memcpy(s->sent + s->sent_length, info.text + s->sent_length, info.text_length - s->sent_length);
    s->sent_length = info.text_length;
    s->done = info.finish_reason != TOKDRAW_FINISH_NONE;
}

/* ---- Preemption ----------------------------------------------------------------------------- */

/* Within one process, simply keeping the sequence would do. */
static void preempt(stream *s) {
    s->saved_size = tokdraw_sequence_save(s->sequence, NULL, 0);
    s->saved = malloc(s->saved_size);
    require(s->saved);
    tokdraw_sequence_save(s->sequence, s->saved, s->saved_size);
    tokdraw_sequence_free(s->sequence);
    s->sequence = NULL;
}

static void resume(stream *s) {
    s->sequence = tokdraw_sequence_restore(s->sampler, s->saved, s->saved_size, &error);
    require(s->sequence);
    free(s->saved);
}

/* ---- One call of the model ------------------------------------------------------------------ */

typedef struct forward_pass {
    size_t count;
    float logits[MOST_STREAMS][COLUMNS];
    uint32_t masks[MOST_STREAMS];
    tokdraw_edit no_stutter[MOST_STREAMS];
    tokdraw_request requests[MOST_STREAMS];
    tokdraw_result results[MOST_STREAMS];
} forward_pass;

static void add_row(forward_pass *pass, const stream *s, int32_t after) {
    size_t row = pass->count++;
    run_model(after, pass->logits[row]);
    pass->no_stutter[row] = (tokdraw_edit){after, -INFINITY}; /* with no copy of the row */
    pass->requests[row] = (tokdraw_request){
        .sequence = s->sequence, .row = row, .edits = &pass->no_stutter[row], .edit_count = 1};
    if (!s->request->has_grammar) return;
    pass->masks[row] = grammar_mask(after);
    pass->requests[row].mask = &pass->masks[row];
    pass->requests[row].mask_words = 1;
}

static tokdraw_batch batch_of(forward_pass *pass) {
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = pass->logits;
    batch.rows = batch.count = pass->count;
    batch.columns = COLUMNS;
    batch.requests = pass->requests;
    batch.results = pass->results;
    return batch;
}

static void decode(engine *e, stream **running, size_t count) {
    forward_pass pass = {0};
    for (size_t i = 0; i < count; i++) add_row(&pass, running[i], last_token(running[i]));
    tokdraw_batch batch = batch_of(&pass);
    if (tokdraw_sample(e->context, &batch, &error)) fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; i < count; i++) {
        const tokdraw_result *result = &pass.results[i];
        if (result->status == TOKDRAW_OK) {
            require(!tokdraw_accept(running[i]->sequence, result->token, result, &error));
        } else {
            tokdraw_finish(running[i]->sequence); /* a bad row ends only its own stream */
        }
        send_text(running[i]);
    }
}

/* Each draft has a row and a mask, and one more row follows the last. */
static void speculate(engine *e, stream *s) {
    forward_pass pass = {0};
    int32_t guesses[MOST_DRAFTS], token = last_token(s);
    add_row(&pass, s, token);
    for (size_t i = 0; i < e->drafts; i++) {
        guesses[i] = token = guess_after(token);
        add_row(&pass, s, token);
    }
    tokdraw_batch batch = batch_of(&pass);
    tokdraw_drafts drafts = TOKDRAW_DRAFTS_INIT;
    drafts.tokens = guesses;
    drafts.count = e->drafts;
    size_t accepted;
    require(!tokdraw_verify(e->context, s->sequence, &batch, &drafts, &accepted, &error));
    e->drafts_accepted += accepted - 1;
    send_text(s);
}

/* ---- The loop ------------------------------------------------------------------------------- */

/* The newest streams get the slots, and one that has lost its slot is preempted. */
static size_t schedule(engine *e, stream **running) {
    size_t count = 0;
    for (size_t i = e->stream_count; i-- > 0;) {
        stream *s = &e->streams[i];
        if (s->done) continue;
        if (count < e->slots) {
            if (!s->sequence) resume(s);
            running[count++] = s;
        } else if (s->sequence && info_of(s).output_count > 0) {
            preempt(s);
            e->preemptions++;
        }
    }
    return count;
}

static void serve(engine *e, tokdraw_sampler *const *samplers, size_t arrival_gap) {
    for (size_t arrived = 0, tick = 0;; tick++) {
        for (; arrived < COUNT(client_requests) && tick >= arrived * arrival_gap; arrived++) {
            admit(e, &client_requests[arrived], samplers[arrived]);
        }
        stream *running[MOST_STREAMS];
        size_t count = schedule(e, running);
        if (count == 0 && arrived == COUNT(client_requests)) break;
        if (count == 0) continue;
        e->model_calls++;
        if (count == 1 && e->drafts > 0) {
            speculate(e, running[0]);
        } else {
            decode(e, running, count);
        }
    }
    for (size_t i = 0; i < e->stream_count; i++) tokdraw_sequence_free(e->streams[i].sequence);
}

/* ---- A chat --------------------------------------------------------------------------------- */

/* Tries again whenever the model writes "dog ran". A real engine would cut its cache back too. */
static void reply(tokdraw_context *context, stream *s) {
    while (info_of(s).finish_reason == TOKDRAW_FINISH_NONE) {
        float logits[COLUMNS];
        int32_t last = last_token(s);
        run_model(last, logits);
        int32_t token = tokdraw_next(context, s->sequence, logits, COLUMNS, &error);
        require(token >= 0);
        if (last == DOG && token == RAN) require(!tokdraw_backtrack(s->sequence, 2, &error));
    }
    printf("chat:%.*s\n", (int)info_of(s).text_length, info_of(s).text);
}

/* The second turn has other settings, whose penalty sees the first. */
static void chat(tokdraw_context *context, tokdraw_sampler *const *samplers) {
    stream s = {.sequence = tokdraw_sequence_new(samplers[0], prompt, COUNT(prompt), &error)};
    require(s.sequence);
    reply(context, &s);
    require(!tokdraw_sequence_next_turn(s.sequence, prompt, COUNT(prompt), &error));
    require(!tokdraw_sequence_set_sampler(s.sequence, samplers[1], &error));
    reply(context, &s);
    tokdraw_sequence_free(s.sequence);
}

static tokdraw_vocab *load_vocab(void) {
    static const int32_t end = END;
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    spec.token_count = VOCAB_SIZE;
    spec.texts = texts;
    spec.end_ids = spec.special_ids = &end;
    spec.end_count = spec.special_count = 1;
    tokdraw_vocab *vocab = tokdraw_vocab_new(&spec, &error);
    require(vocab);
    return vocab;
}

int main(void) {
    tokdraw_vocab *vocab = load_vocab();
    tokdraw_context *context = tokdraw_context_new(NULL, &error);
    require(context);
    tokdraw_sampler *samplers[COUNT(client_requests)];
    for (size_t i = 0; i < COUNT(client_requests); i++) {
        samplers[i] = compile(client_requests[i].settings, vocab);
    }

    engine plain = {.slots = 1, .context = context};
    engine busy = {.slots = 3, .drafts = MOST_DRAFTS, .context = context};
    serve(&plain, samplers, 0);
    serve(&busy, samplers, 2);
    chat(context, samplers);

    bool same = true;
    for (size_t i = 0; i < busy.stream_count; i++) {
        printf("%zu:%s\n", i, busy.streams[i].sent);
        same = same && !strcmp(busy.streams[i].sent, plain.streams[i].sent);
    }
    printf(
        "%s text in %zu model calls instead of %zu, with %zu preemptions and %zu drafts accepted\n",
        same ? "The same" : "Different", busy.model_calls, plain.model_calls, busy.preemptions,
        busy.drafts_accepted);

    for (size_t i = 0; i < COUNT(client_requests); i++) tokdraw_sampler_free(samplers[i]);
    tokdraw_context_free(context);
    tokdraw_vocab_free(vocab);
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
