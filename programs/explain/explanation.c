#include "explanation.h"

#include "cli/draw.h"
#include "formats/fail.h"

#include <math.h>

typedef struct scored_token {
    double score;
    int32_t token;
} scored_token;

/* The state that the trace's callback keeps. Each array has an entry for each token. */
typedef struct tracer {
    explanation *out;
    size_t count;
    float *input, *latest; /* log-probabilities */
    const char **removed_by;
    bool *listed;
    scored_token *scratch;
    bool out_of_memory;
} tracer;

static bool alive(float logprob) { return logprob > -INFINITY; }

static int best_first(const void *left, const void *right) {
    const scored_token *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->token > b->token) - (a->token < b->token);
}

static void sort_scratch(tracer *trace, size_t count) {
    qsort(trace->scratch, count, sizeof *trace->scratch, best_first);
}

/* Renormalising adds one amount to every log-probability that a step did not touch. The median
 * change finds it. */
static double common_shift(tracer *trace, const float *now) {
    size_t count = 0;
    for (size_t i = 0; i < trace->count; i++) {
        if (!alive(now[i]) || !alive(trace->latest[i])) continue;
        trace->scratch[count++] = (scored_token){(double)now[i] - trace->latest[i], (int32_t)i};
    }
    sort_scratch(trace, count);
    return count ? trace->scratch[count / 2].score : 0;
}

static bool was_moved(float before, float after, double shift) {
    if (!alive(before) || !alive(after)) return alive(before) != alive(after);
    double rounding = 1e-6 * (1 + fabsf(before) + fabsf(after) + fabs(shift));
    return fabs((double)after - before - shift) > rounding;
}

static void find_moves(tracer *trace, const float *now, explained_step *step) {
    double shift = common_shift(trace, now);
    size_t count = 0;
    for (size_t i = 0; i < trace->count; i++) {
        if (!was_moved(trace->latest[i], now[i], shift)) continue;
        double change = exp((double)now[i]) - exp((double)trace->latest[i]);
        trace->scratch[count++] = (scored_token){fabs(change), (int32_t)i};
    }
    sort_scratch(trace, count);
    step->idle = count == 0;
    for (; step->move_count < count && step->move_count < EXPLAIN_MOVES; step->move_count++) {
        int32_t token = trace->scratch[step->move_count].token;
        step->moves[step->move_count] = (token_move){token, trace->latest[token], now[token]};
    }
}

static void note_removals(tracer *trace, const float *now, explained_step *step) {
    double left = 0, all = 0;
    for (size_t i = 0; i < trace->count; i++) {
        double probability = exp((double)trace->input[i]);
        all += probability;
        if (alive(now[i])) {
            left += probability;
            trace->removed_by[i] = NULL; /* forcing can lift a ban */
        } else if (!trace->removed_by[i]) {
            trace->removed_by[i] = step->name;
        }
    }
    step->mass_left = all > 0 ? left / all : 0;
}

static void record_step(const tokdraw_trace_step *traced, void *data) {
    tracer *trace = data;
    explanation *out = trace->out;
    explained_step *steps = realloc(out->steps, (out->step_count + 1) * sizeof *steps);
    if (!steps) {
        trace->out_of_memory = true;
        return;
    }
    out->steps = steps;
    explained_step *step = &steps[out->step_count++];
    *step = (explained_step){.kind = traced->kind,
                             .name = traced->name,
                             .changed = traced->changed,
                             .survivors = traced->survivors,
                             .mass_kept = traced->mass_kept,
                             .entropy = traced->entropy};
    if (traced->kind == TOKDRAW_TRACE_INPUT)
        memcpy(trace->input, traced->logprobs, trace->count * sizeof(float));
    else
        find_moves(trace, traced->logprobs, step);
    note_removals(trace, traced->logprobs, step);
    memcpy(trace->latest, traced->logprobs, trace->count * sizeof(float));
}

/* Leaves the whole ranking in the scratch. */
static size_t list_best(tracer *trace, const float *logprobs, size_t top) {
    for (size_t i = 0; i < trace->count; i++)
        trace->scratch[i] = (scored_token){logprobs[i], (int32_t)i};
    sort_scratch(trace, trace->count);
    size_t listed = 0;
    for (; listed < top && listed < trace->count; listed++) {
        int32_t token = trace->scratch[listed].token;
        if (!alive(logprobs[token])) break;
        trace->listed[token] = true;
    }
    return listed;
}

static bool list_tokens(tracer *trace, size_t top, tokdraw_error *error) {
    explanation *out = trace->out;
    trace->listed[out->drawn] = true;
    size_t most = 1 + list_best(trace, trace->latest, top);
    most += list_best(trace, trace->input, top);
    out->tokens = calloc(most, sizeof *out->tokens);
    if (!out->tokens) return FAIL_MEMORY(error);
    for (size_t rank = 0; rank < trace->count; rank++) {
        int32_t token = trace->scratch[rank].token;
        if (!trace->listed[token]) continue;
        token_move move = {token, trace->input[token], trace->latest[token]};
        out->tokens[out->token_count++] =
            (explained_token){move, rank + 1, trace->removed_by[token]};
    }
    return true;
}

static bool draw_traced(tokdraw_context *context, const tokdraw_sampler *sampler, tracer *trace,
                        tokdraw_error *error) {
    const explain_subject *subject = trace->out->subject;
    tokdraw_sequence *sequence =
        tokdraw_sequence_new(sampler, subject->prompt.ids, subject->prompt.id_count, error);
    if (!sequence) return false;
    tokdraw_request request = {
        .sequence = sequence, .row = subject->row, .trace = record_step, .trace_data = trace};
    tokdraw_result result = {0};
    bool drawn = draw_one(context, &subject->logits, &request, &result, error);
    trace->out->seed = draw_info(sequence).seed;
    trace->out->drawn = result.token;
    tokdraw_sequence_free(sequence);
    return trace->out_of_memory ? FAIL_MEMORY(error) : drawn;
}

bool explain(tokdraw_context *context, const tokdraw_sampler *sampler,
             const explain_subject *subject, size_t top, explanation *out, tokdraw_error *error) {
    *out = (explanation){.subject = subject};
    size_t count = tokdraw_vocab_size(subject->vocab);
    tracer trace = {.out = out,
                    .count = count,
                    .input = calloc(count, sizeof *trace.input),
                    .latest = calloc(count, sizeof *trace.latest),
                    .removed_by = calloc(count, sizeof *trace.removed_by),
                    .listed = calloc(count, sizeof *trace.listed),
                    .scratch = calloc(count, sizeof *trace.scratch)};
    bool done =
        trace.input && trace.latest && trace.removed_by && trace.listed && trace.scratch
            ? draw_traced(context, sampler, &trace, error) && list_tokens(&trace, top, error)
            : FAIL_MEMORY(error);
    free(trace.input);
    free(trace.latest);
    free(trace.removed_by);
    free(trace.listed);
    free(trace.scratch);
    return done;
}

void explanation_free(explanation *explained) {
    free(explained->steps);
    free(explained->tokens);
}
