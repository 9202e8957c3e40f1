#include "explanation.h"

#include "cli/draw.h"
#include "formats/fail.h"

#include <math.h>

typedef struct fate {
    const char *removed_by;
    bool listed;
} fate;

/* The state that the trace's callback keeps. Each array has an entry for each token. */
typedef struct tracer {
    explanation *out;
    size_t count;
    float *input, *latest; /* log-probabilities */
    fate *fates;
    tokdraw_logprob *scratch; /* for ranking, also by other things than log-probabilities */
    bool out_of_memory;
} tracer;

static bool alive(float logprob) { return logprob > -INFINITY; }

/* Renormalising adds one amount to every log-probability that a step did not touch. The median
 * change finds it. */
static double common_shift(tracer *trace, const float *now) {
    size_t count = 0;
    for (size_t i = 0; i < trace->count; i++) {
        if (!alive(now[i]) || !alive(trace->latest[i])) continue;
        trace->scratch[count++] = (tokdraw_logprob){(int32_t)i, now[i] - trace->latest[i]};
    }
    draw_rank(trace->scratch, count);
    return count ? trace->scratch[count / 2].logprob : 0;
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
        trace->scratch[count++] = (tokdraw_logprob){(int32_t)i, (float)fabs(change)};
    }
    draw_rank(trace->scratch, count);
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
            trace->fates[i].removed_by = NULL; /* forcing can lift a ban */
        } else if (!trace->fates[i].removed_by) {
            trace->fates[i].removed_by = step->name;
        }
    }
    step->mass_left = all > 0 ? left / all : 0;
}

static void record_step(const tokdraw_trace_step *traced, void *data) {
    tracer *trace = data;
    explanation *out = trace->out;
    trace->out_of_memory |= !TKD_RESERVE(out->steps, out->step_capacity, out->step_count + 1);
    if (trace->out_of_memory) return;
    explained_step *step = &out->steps[out->step_count++];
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
        trace->scratch[i] = (tokdraw_logprob){(int32_t)i, logprobs[i]};
    draw_rank(trace->scratch, trace->count);
    size_t listed = 0;
    for (; listed < top && listed < trace->count; listed++) {
        int32_t token = trace->scratch[listed].token;
        if (!alive(logprobs[token])) break;
        trace->fates[token].listed = true;
    }
    return listed;
}

static bool list_tokens(tracer *trace, size_t top, tokdraw_error *error) {
    explanation *out = trace->out;
    trace->fates[out->drawn].listed = true;
    size_t most = 1 + list_best(trace, trace->latest, top);
    most += list_best(trace, trace->input, top);
    out->tokens = tkd_arena_array(&out->arena, most, sizeof *out->tokens);
    if (!out->tokens) return FAIL_MEMORY(error);
    for (size_t rank = 0; rank < trace->count; rank++) {
        int32_t token = trace->scratch[rank].token;
        if (!trace->fates[token].listed) continue;
        token_move move = {token, trace->input[token], trace->latest[token]};
        out->tokens[out->token_count++] =
            (explained_token){move, rank + 1, trace->fates[token].removed_by};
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
    bool drawn = tokdraw_sequence_heal(sequence, &(size_t){0}, error) == TOKDRAW_OK &&
                 draw_one(context, &subject->logits, &request, &result, error);
    trace->out->seed = draw_info(sequence).seed;
    trace->out->drawn = result.token;
    tokdraw_sequence_free(sequence);
    return trace->out_of_memory ? FAIL_MEMORY(error) : drawn;
}

bool explain(tokdraw_context *context, const tokdraw_sampler *sampler,
             const explain_subject *subject, size_t top, explanation *out, tokdraw_error *error) {
    *out = (explanation){.subject = subject};
    tkd_arena_init(&out->arena);
    size_t count = tokdraw_vocab_size(subject->vocab);
    tracer trace = {.out = out, .count = count};
    trace.input = tkd_arena_array(&out->arena, count, sizeof *trace.input);
    trace.latest = tkd_arena_array(&out->arena, count, sizeof *trace.latest);
    trace.scratch = tkd_arena_array(&out->arena, count, sizeof *trace.scratch);
    trace.fates = tkd_arena_array(&out->arena, count, sizeof *trace.fates);
    if (!trace.input || !trace.latest || !trace.scratch || !trace.fates) return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) trace.fates[i] = (fate){0};
    return draw_traced(context, sampler, &trace, error) && list_tokens(&trace, top, error);
}

void explanation_free(explanation *explained) {
    free(explained->steps);
    tkd_arena_release(&explained->arena);
}
