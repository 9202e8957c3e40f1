/* `tokdraw run`: takes the steps of each request, and writes what they gave. */
#include "cli/run.h"

#include "cli/args.h"
#include "cli/draw.h"
#include "cli/report.h"
#include "formats/file.h"

#include <errno.h>
#include <math.h>

#define MAX_LINE (256 * MIB) /* of a request, and of a reply */

/* How much of the reply was written before a step, for when a banned string takes the step back. */
typedef struct reply_mark {
    size_t steps_length, scores_length, text_length;
} reply_mark;

/* Plain steps reuse one request. Drafts need one for each row. */
typedef struct answer {
    const run_backend *backend;
    run_request *job;
    tkd_buffer *out, scores, beams;
    tokdraw_batch batch;
    tokdraw_request *requests;
    uint32_t *masks;
    size_t mask_words, taken;
    size_t text_length; /* that the deltas cover */
    tkd_buffer marks;   /* a reply_mark for each step taken */
    size_t output_taken_back;
} answer;

static bool prepare(answer *work, tokdraw_error *error) {
    run_request *job = work->job;
    size_t beams = (size_t)tokdraw_sampler_beams(job->sampler);
    size_t count = beams > 1 ? beams : job->drafts.count + 1, own = beams > 1 ? 1 : count;
    work->mask_words = (job->vocab_size + 31) / 32;
    work->masks = tkd_arena_array(&job->arena, own, work->mask_words * sizeof *work->masks);
    work->requests = tkd_arena_array(&job->arena, count, sizeof *work->requests);
    tokdraw_result *results = tkd_arena_array(&job->arena, count, sizeof *results);
    if (!work->masks || !work->requests || !results) return FAIL_MEMORY(error);
    work->batch = logits_batch(&job->logits, work->requests, results, count);
    for (size_t i = 0; i < own; i++)
        if (!draw_request_init(&work->requests[i], job->sampler,
                               job->wants_probs ? job->vocab_size : 0, &job->arena, error))
            return false;
    return true;
}

/* A step's entry in a list that has one for each; null past its end. */
static const tkd_value *entry_for(const run_request *job, const char *field, size_t step) {
    const tkd_value *list = tkd_get(&job->fields, field);
    return step < list->count ? &list->items[step] : tkd_get(list, "");
}

/* Points a request at a step's row, queries and mask. */
static bool set_step(answer *work, size_t index, size_t step, tokdraw_error *error) {
    run_request *job = work->job;
    tokdraw_request *request = &work->requests[index];
    request->sequence = job->sequence;
    request->row = step % job->logits.rows;
    const int32_t *ids;
    size_t count;
    if (!value_ids(entry_for(job, "queries", step), &job->arena, &ids, &count, error) ||
        !draw_set_queries(request, ids, count, &job->arena, error))
        return FAIL_IN(error, "queries, step %zu", step);
    if (!value_ids(entry_for(job, "allowed", step), &job->arena, &ids, &count, error))
        return FAIL_IN(error, "allowed, step %zu", step);
    uint32_t *mask = work->masks + index * work->mask_words;
    request->mask = ids ? memset(mask, 0, work->mask_words * sizeof *mask) : NULL;
    request->mask_words = ids ? work->mask_words : 0;
    for (size_t i = 0; ids && i < count; i++) {
        if ((uint32_t)ids[i] >= job->vocab_size)
            return FAIL_INPUT(error, "allowed, step %zu: %d is outside the vocabulary", step,
                              ids[i]);
        mask[ids[i] / 32] |= UINT32_C(1) << ids[i] % 32;
    }
    return true;
}

static void write_probs(tkd_buffer *out, const tokdraw_request *request, size_t vocab_size) {
    tkd_json_raw(out, "probs", "{");
    for (size_t id = 0; id < vocab_size; id++) {
        char key[24];
        if (!isfinite(request->logprobs[id])) continue;
        snprintf(key, sizeof key, "%zu", id);
        tkd_json_float(out, key, request->probs[id]);
    }
    tkd_put(out, "}");
}

static void write_text_since(const answer *work, const char *key, size_t start) {
    tokdraw_sequence_info info = draw_info(work->job->sequence);
    if (field_is_given(&work->job->fields, "vocab"))
        tkd_json_text(work->out, key, (tkd_span){info.text + start, info.text_length - start});
}

/* Accepts the token of a request, and writes the step. */
static bool take(answer *work, size_t index, const tokdraw_result *proof, tokdraw_error *error) {
    const run_request *job = work->job;
    const tokdraw_result *result = &work->batch.results[index];
    reply_mark mark = {work->out->length, work->scores.length, work->text_length};
    if (!tkd_put_bytes(&work->marks, (const char *)&mark, sizeof mark)) return FAIL_MEMORY(error);
    if (tokdraw_accept(job->sequence, result->token, proof, error) != TOKDRAW_OK) return false;
    work->taken++;
    work->text_length = draw_info(job->sequence).text_length;
    tkd_json_raw(work->out, NULL, "{");
    tkd_json_integer(work->out, "token", result->token);
    write_text_since(work, "delta", mark.text_length);
    if (job->wants_probs) write_probs(work->out, &work->requests[index], job->vocab_size);
    draw_write_logprobs(work->out, &work->requests[index], result);
    if (!tkd_put(work->out, "}")) return FAIL_MEMORY(error);
    return work->out->length <= MAX_LINE ||
           FAIL(error, TOKDRAW_LIMIT, "the reply is longer than the limit of %zu MiB",
                MAX_LINE / MIB);
}

static bool go_back_if_due(answer *work, tokdraw_error *error) {
    size_t count = draw_info(work->job->sequence).must_backtrack;
    if (count == 0) return true;
    if (count > work->taken) work->output_taken_back += count - work->taken;
    work->taken -= count < work->taken ? count : work->taken;
    reply_mark mark;
    memcpy(&mark, work->marks.bytes + work->taken * sizeof mark, sizeof mark);
    tkd_cut_at(&work->marks, work->taken * sizeof mark);
    tkd_cut_at(work->out, mark.steps_length);
    tkd_cut_at(&work->scores, mark.scores_length);
    work->text_length = mark.text_length;
    return tokdraw_backtrack(work->job->sequence, count, error) == TOKDRAW_OK;
}

/* Queries are answered after a finish too, so that max_tokens 0 scores a prompt. */
static bool take_steps(answer *work, tokdraw_error *error) {
    const run_request *job = work->job;
    size_t queried = tkd_get(&job->fields, "queries")->count;
    for (size_t step = 0, tries = 0; step < job->steps && tries < work->backend->most_steps;
         tries++) {
        bool finished = draw_info(job->sequence).finish_reason != TOKDRAW_FINISH_NONE;
        if (finished && step >= queried) break;
        if (!set_step(work, 0, step, error)) return false;
        tokdraw_status status = work->backend->sample(work->backend->context, &work->batch, error);
        if (finished ? status != TOKDRAW_FINISHED
                     : status || !take(work, 0, work->batch.results, error))
            return FAIL_IN(error, "step %zu", step);
        if (step < queried)
            draw_write_pairs(&work->scores, NULL, work->requests->queries,
                             work->requests->query_count);
        if (!go_back_if_due(work, error)) return false;
        step = finished ? step + 1 : work->taken;
    }
    return true;
}

/* Verifying accepts its tokens all at once. So it runs on a copy, and the job's own sequence then
 * takes them one by one, which gives each step's delta. */
static bool take_drafts(answer *work, tokdraw_error *error) {
    const run_request *job = work->job;
    tokdraw_sequence_info info = draw_info(job->sequence);
    if (info.finish_reason != TOKDRAW_FINISH_NONE) return true;
    for (size_t i = 0; i < work->batch.count; i++)
        if (!set_step(work, i, i, error)) return false;
    size_t accepted = 0;
    tokdraw_sequence *copy = tokdraw_sequence_clone(job->sequence, info.choice_index, error);
    bool ok = copy && tokdraw_verify(work->backend->context, copy, &work->batch, &job->drafts,
                                     &accepted, error) == TOKDRAW_OK;
    tokdraw_sequence_free(copy);
    for (size_t i = 0; ok && i < accepted; i++) ok = take(work, i, NULL, error);
    return (ok && go_back_if_due(work, error)) || FAIL_IN(error, "drafts");
}

static void write_beam(tkd_buffer *out, const run_request *job, const tokdraw_beam *beam) {
    tokdraw_sequence_info info = draw_info(beam->sequence), start = draw_info(job->sequence);
    tkd_json_raw(out, NULL, "{");
    tkd_json_raw(out, "tokens", "[");
    for (size_t i = start.output_count; i < info.output_count; i++)
        tkd_json_integer(out, NULL, info.output[i]);
    tkd_put(out, "]");
    if (field_is_given(&job->fields, "vocab"))
        tkd_json_text(out, "text",
                      tkd_span_after((tkd_span){info.text, info.text_length}, start.text_length));
    tkd_json_float(out, "logprob", (float)beam->logprob);
    tkd_json_float(out, "score", (float)beam->score);
    draw_write_finish(out, &info);
    tkd_put(out, "}");
}

/* Every beam gets the step's row and mask. */
static bool step_beams(answer *work, tokdraw_beams *beams, tokdraw_error *error) {
    size_t live;
    for (size_t step = 0; step < work->job->steps && step < work->backend->most_steps; step++) {
        tokdraw_beams_live(beams, &live);
        if (live == 0) break;
        if (!set_step(work, 0, step, error)) return false;
        for (size_t i = 1; i < live; i++) work->requests[i] = work->requests[0];
        work->batch.count = live;
        if (tokdraw_beams_step(work->backend->context, beams, &work->batch, error))
            return FAIL_IN(error, "step %zu", step);
    }
    return true;
}

/* Writes the finished beams and then the live. The job's own sequence takes the first one's tokens.
 */
static bool take_beams(answer *work, tokdraw_error *error) {
    run_request *job = work->job;
    if (job->wants_probs || job->drafts.tokens || work->requests->top_logprobs ||
        field_is_given(&job->fields, "queries"))
        return FAIL_INPUT(error,
                          "num_beams does not go with probs, top_logprobs, queries or drafts");
    tokdraw_beams *beams = tokdraw_beams_new(job->sequence, error);
    bool ok = beams && step_beams(work, beams, error);
    if (ok) {
        size_t finished, live;
        const tokdraw_beam *done = tokdraw_beams_finished(beams, &finished),
                           *going = tokdraw_beams_live(beams, &live);
        for (size_t i = 0; i < finished + live; i++)
            write_beam(&work->beams, job, i < finished ? &done[i] : &going[i - finished]);
        tokdraw_sequence_info best = draw_info((finished ? done : going)->sequence);
        for (size_t i = draw_info(job->sequence).output_count; ok && i < best.output_count; i++) {
            work->batch.results->token = best.output[i];
            ok = take(work, 0, NULL, error);
        }
    }
    tokdraw_beams_free(beams);
    return ok;
}

static void write_list(tkd_buffer *out, const char *key, const tkd_buffer *items) {
    tkd_json_raw(out, key, "[");
    tkd_put(out, tkd_contents(items).bytes);
    tkd_put(out, "]");
    out->out_of_memory |= items->out_of_memory;
}

static bool write_answer(answer *work, tokdraw_error *error) {
    const run_request *job = work->job;
    const tokdraw_drafts *drafts = &job->drafts;
    tkd_buffer *out = work->out;
    tokdraw_sequence_info before = draw_info(job->sequence);
    tkd_json_unsigned(out, "seed", before.seed);
    draw_write_warnings(out, job->sampler, job->warning);
    tkd_json_raw(out, "steps", "[");
    work->text_length = before.text_length;
    bool searches = tokdraw_sampler_beams(job->sampler) > 1;
    if (!prepare(work, error) || !(searches         ? take_beams
                                   : drafts->tokens ? take_drafts
                                                    : take_steps)(work, error))
        return false;
    tkd_put(out, "]");

    tokdraw_sequence_info info = draw_info(job->sequence);
    size_t passed = 0;
    tkd_json_raw(out, "tokens", "[");
    for (size_t i = 0; i < work->taken; i++) {
        int32_t token = info.output[info.output_count - work->taken + i];
        tkd_json_integer(out, NULL, token);
        passed += i < drafts->count && token == drafts->tokens[i];
    }
    tkd_put(out, "]");
    if (field_is_given(&job->fields, "queries")) write_list(out, "queries", &work->scores);
    if (searches) write_list(out, "beams", &work->beams);
    if (job->healed) tkd_json_unsigned(out, "healed", job->healed);
    if (work->output_taken_back) tkd_json_unsigned(out, "taken_back", work->output_taken_back);
    if (drafts->tokens) tkd_json_unsigned(out, "accepted_drafts", passed);
    write_text_since(work, "text", before.text_length);
    draw_write_finish(out, &info);
    return !out->out_of_memory || FAIL_MEMORY(error);
}

static bool reply_with_error(tkd_buffer *reply, const tokdraw_error *error) {
    reply->out_of_memory = false;
    draw_write_error(reply, error);
    tkd_put(reply, "}");
    return false;
}

bool run_line(const run_backend *backend, tkd_span line, tkd_buffer *reply, tokdraw_error *error) {
    run_request job;
    answer work = {.backend = backend, .job = &job, .out = reply};
    bool ok = run_request_read(backend, line, &job, error);
    tkd_put(reply, "{\"id\": ");
    /* A whole number may be longer than any that a value holds. */
    if (job.id.kind == TKD_NUMBER && job.id_digits.length)
        tkd_put_bytes(reply, job.id_digits.bytes, job.id_digits.length);
    else
        tkd_json_value(reply, NULL, &job.id);
    size_t after_id = reply->length;
    ok = ok && write_answer(&work, error);
    tkd_buffer_free(&work.scores);
    tkd_buffer_free(&work.beams);
    tkd_buffer_free(&work.marks);
    run_request_free(&job);
    if (!ok) tkd_cut_at(reply, after_id);
    return ok ? tkd_put(reply, "}") : reply_with_error(reply, error);
}

/* Reads to the line's end also when it fails, so that the next line is still served. */
static bool read_line(tkd_buffer *line, tokdraw_error *error) {
    bool fits = true;
    for (int c; (c = getchar_unlocked()) != EOF && c != '\n';)
        if ((fits = line->length < MAX_LINE)) tkd_put_bytes(line, &(char){(char)c}, 1);
    if (line->out_of_memory) return FAIL_MEMORY(error);
    return fits || FAIL(error, TOKDRAW_LIMIT, "the request is longer than the limit of %zu MiB",
                        MAX_LINE / MIB);
}

static bool serve_line(const run_backend *backend) {
    tokdraw_error error;
    tkd_buffer line = {0}, reply = {0};
    bool ok = read_line(&line, &error);
    if (!ok) {
        tkd_put(&reply, "{\"id\": null");
        reply_with_error(&reply, &error);
    } else if (tkd_json_start(tkd_contents(&line)).length) {
        ok = run_line(backend, tkd_contents(&line), &reply, &error);
    }
    if (reply.length) puts(reply.bytes);
    tkd_buffer_free(&line);
    tkd_buffer_free(&reply);
    return ok;
}

int run_requests(const cli_args *args, run_sample_fn *sample) {
    tokdraw_error error;
    run_backend backend = {args, tokdraw_context_new(NULL, &error), sample, SIZE_MAX};
    if (!backend.context) return cli_fail(&error);
    int status = CLI_SUCCESS;
    while (!feof(stdin)) {
        if (!serve_line(&backend)) status = CLI_FAILURE;
        if (ferror(stdin)) {
            error_set(&error, TOKDRAW_BAD_INPUT, "standard input: %s", strerror(errno));
            status = cli_fail(&error);
        }
        if (!cli_flush()) status = CLI_FAILURE;
        if (ferror(stdin) || ferror(stdout)) break;
    }
    tokdraw_context_free(backend.context);
    return status;
}

static int run(const cli_args *args) {
    tokdraw_error error;
    tokdraw_params *defaults = cli_params(args, &error); /* a bad flag fails once, not each line */
    if (!defaults) return cli_fail(&error);
    tokdraw_params_free(defaults);
    return run_requests(args, tokdraw_sample);
}

const cli_command run_command = {
    .name = "run",
    .operands = "",
    .summary = "Answer JSON Lines requests: the library from any language",
    .description = "Reads one request a line from standard input and writes one reply a line, in "
                   "order. A request that fails gets an error reply, and the next is still served. "
                   "Settings given here are defaults that a request overrides.\n"
                   "A request's fields: logits (a row, a list of rows, or {\"file\": PATH}), id, "
                   "dtype, steps, params, dialect, preset, prompt, output, eos, special, vocab, "
                   "vocab_size, drops_first_space, allowed, probs, queries, guidance, drafts, "
                   "draft_probs and draft_position.",
    .examples = "echo '{\"logits\": [2, 1, 0], \"params\": {\"top_k\": 2}, \"probs\": true}' | "
                "tokdraw run\n"
                "tokdraw run --preset generation_config.json <requests.jsonl\n",
    .takes_params = true,
    .run = run,
};
