/* Beam search. Plain, it takes transformers' steps. With sampling it is stochastic beam search
 * (Kool, van Hoof and Welling, 2019), whose sequences are an exact sample without replacement.
 *
 * That rests on the Gumbel-max trick over whole sequences: give each its log-probability plus
 * Gumbel noise, and the k greatest are such a sample. The greatest value below a prefix is Gumbel
 * too, so the values can be made from the top down: draw the children's, and shift them so that
 * their maximum is the parent's. A prefix outside the best k then has no sequence within them, and
 * can be dropped. */
#include "base/array.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "batch/batch.h"
#include "cpu/context.h"
#include "cpu/offspring.h"
#include "sequence/sequence.h"

#include <stdlib.h>

typedef struct beam_list {
    tokdraw_beam *beams; /* best first; they own their sequences */
    uint64_t *seeds;     /* of a stochastic search: each prefix has noise of its own */
    size_t count;
} beam_list;

typedef struct beam_candidate {
    double score, logprob;
    uint32_t parent;
    int32_t token;
} beam_candidate;

struct tokdraw_beams {
    tokdraw_sampler *sampler;
    size_t width;
    size_t reach; /* how many candidates a step considers */
    beam_list live, finished;
    beam_list next_live, next_finished; /* a step fills these, so that a failure changes nothing */
    tkd_offspring *offspring;           /* `reach` for each live beam */
    size_t *offspring_counts;
    beam_candidate *candidates;
    tkd_arena arena;
};

static bool is_stochastic(const tokdraw_beams *beams) {
    return beams->sampler->settings.sample_beams > 0;
}

static void clear_beams(beam_list *list) {
    while (list->count)
        tokdraw_sequence_free((tokdraw_sequence *)list->beams[--list->count].sequence);
}

static bool reserve_beams(tokdraw_beams *beams) {
    tkd_arena *arena = &beams->arena;
    beam_list *lists[] = {&beams->live, &beams->finished, &beams->next_live, &beams->next_finished};
    for (size_t i = 0; i < sizeof lists / sizeof(beam_list *); i++) {
        lists[i]->beams = tkd_arena_array(arena, beams->width + 1, sizeof(tokdraw_beam));
        lists[i]->seeds = tkd_arena_array(arena, beams->width, sizeof(uint64_t));
        if (!lists[i]->beams || !lists[i]->seeds) return false;
    }
    beams->offspring = tkd_arena_array(arena, beams->reach, beams->width * sizeof(tkd_offspring));
    beams->offspring_counts = tkd_arena_array(arena, beams->width, sizeof(size_t));
    beams->candidates = tkd_arena_array(arena, 2 * beams->reach, sizeof(beam_candidate));
    return beams->offspring && beams->offspring_counts && beams->candidates;
}

tokdraw_beams *tokdraw_beams_new(const tokdraw_sequence *start, tokdraw_error *error) {
    if (!start) {
        tkd_describe(error, TOKDRAW_BAD_INPUT, "the sequence is NULL");
        return NULL;
    }
    const tkd_settings *settings = &start->sampler->settings;
    if (settings->plan.draw != TKD_DRAW_PLAIN || settings->plan.watermark ||
        tkd_is_on(settings, TKD_BANNED_STRINGS)) {
        tkd_describe(error, TOKDRAW_BAD_PARAMETER,
                     "beam search cannot follow an adaptive draw, a watermark or banned_strings");
        return NULL;
    }
    tokdraw_beams *beams = calloc(1, sizeof *beams);
    if (!beams) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    tkd_arena_init(&beams->arena);
    beams->sampler = tkd_sampler_retain(start->sampler);
    beams->width = (size_t)tokdraw_sampler_beams(start->sampler);
    /* Enough that the search stays full even if every beam has each way to end among its best. */
    size_t ways_to_end = tkd_larger(settings->end_ids.count + settings->stop_token_ids.count, 1);
    beams->reach = beams->width * (is_stochastic(beams) ? 1 : 1 + ways_to_end);

    tokdraw_sequence *root =
        reserve_beams(beams) ? tokdraw_sequence_clone(start, start->choice_index, NULL) : NULL;
    if (!root) {
        tokdraw_beams_free(beams);
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    beam_list *list = root->finish.reason ? &beams->finished : &beams->live;
    list->seeds[0] = tkd_noise_seed(root);
    list->beams[list->count++] = (tokdraw_beam){root, .token = -1};
    return beams;
}

void tokdraw_beams_free(tokdraw_beams *beams) {
    if (!beams) return;
    clear_beams(&beams->live);
    clear_beams(&beams->finished);
    tkd_arena_release(&beams->arena);
    tokdraw_sampler_free(beams->sampler);
    free(beams);
}

const tokdraw_beam *tokdraw_beams_live(const tokdraw_beams *beams, size_t *count) {
    *count = beams->live.count;
    return beams->live.beams;
}

const tokdraw_beam *tokdraw_beams_finished(const tokdraw_beams *beams, size_t *count) {
    *count = beams->finished.count;
    return beams->finished.beams;
}

/* ---- The candidates ------------------------------------------------------------------------- */

typedef struct beam_task {
    tokdraw_context *context;
    tokdraw_beams *beams;
    tokdraw_batch batch;
} beam_task;

static tokdraw_request request_of_beam(const beam_task *task, size_t index) {
    tokdraw_request given = tkd_batch_request(&task->batch, index);
    return (tokdraw_request){task->beams->live.beams[index].sequence,
                             given.row,
                             given.mask,
                             given.mask_words,
                             .edits = given.edits,
                             .edit_count = given.edit_count,
                             .no_draw = true};
}

static void expand_beam(void *data, size_t thread, size_t index) {
    const beam_task *task = data;
    tokdraw_beams *beams = task->beams;
    tokdraw_request request = request_of_beam(task, index);
    size_t *count = &beams->offspring_counts[index];
    *count = beams->reach;
    tokdraw_status status = tkd_batch_check_request(&task->batch, &request, index, NULL);
    if (!status) {
        status = tkd_find_offspring(&task->context->workspaces[thread], &task->batch, &request,
                                    is_stochastic(beams) ? &beams->live.seeds[index] : NULL,
                                    beams->offspring + index * beams->reach, count);
    }
    if (status) *count = 0;
    tokdraw_result result = tkd_blank_result(status);
    tkd_batch_write(&task->batch, index, &result);
}

/* A child's Gumbel value, shifted so that the best of its siblings has the parent's:
 * -ln(e^-parent - e^-best + e^-own), in a form that cannot overflow. */
static double shifted_gumbel(double parent, double best, double own) {
    double excess = parent - own + tkd_log(1 - tkd_exp(own - best));
    return parent - tkd_max(excess, 0) - tkd_log1p(tkd_exp(-fabs(excess)));
}

static int compare_candidates(const void *left, const void *right) {
    const beam_candidate *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    if (a->parent != b->parent) return a->parent < b->parent ? -1 : 1;
    return (a->token > b->token) - (a->token < b->token);
}

/* Returns how many there are, best first. */
static size_t rank_candidates(tokdraw_beams *beams) {
    size_t count = 0;
    for (uint32_t index = 0; index < beams->live.count; index++) {
        const tokdraw_beam *parent = &beams->live.beams[index];
        const tkd_offspring *children = beams->offspring + index * beams->reach;
        for (size_t i = 0; i < beams->offspring_counts[index]; i++) {
            double logprob = parent->logprob + children[i].logprob, score;
            if (is_stochastic(beams)) {
                score = shifted_gumbel(parent->score, parent->logprob + children[0].gumbel,
                                       parent->logprob + children[i].gumbel);
            } else {
                score = logprob = tkd_saturate(logprob); /* transformers sums in single precision */
            }
            beams->candidates[count++] = (beam_candidate){score, logprob, index, children[i].token};
        }
        qsort(beams->candidates, count, sizeof *beams->candidates, compare_candidates);
        count = tkd_smaller(count, beams->reach);
    }
    return count;
}

/* ---- The next beams ------------------------------------------------------------------------- */

static double length_penalised(const tokdraw_beams *beams, double logprob, double length) {
    double divisor = tkd_pow(length, beams->sampler->settings.length_penalty);
    return logprob / tkd_clamp(divisor, DBL_MIN, DBL_MAX);
}

/* How many finished sequences keep their place before a stochastic candidate. */
static size_t finished_ahead(const tokdraw_beams *beams, double score) {
    size_t count = 0;
    while (count < beams->finished.count && beams->finished.beams[count].score >= score) count++;
    return count;
}

static tokdraw_status grow_beams(tokdraw_beams *beams, size_t candidate_count,
                                 tokdraw_error *error) {
    for (size_t rank = 0; rank < candidate_count && beams->next_live.count < beams->width; rank++) {
        beam_candidate candidate = beams->candidates[rank];
        if (is_stochastic(beams) && rank + finished_ahead(beams, candidate.score) >= beams->width)
            break;
        const tokdraw_sequence *parent = beams->live.beams[candidate.parent].sequence;
        if (rank >= beams->width && tkd_tokens_to_max(parent) == 1) break;
        tokdraw_sequence *child = tokdraw_sequence_clone(parent, parent->choice_index, error);
        if (!child) return TOKDRAW_NO_MEMORY;
        tokdraw_status status = tokdraw_accept(child, candidate.token, NULL, error);
        /* Only a candidate that would have been a beam may finish. */
        if (status || (child->finish.reason && rank >= beams->width)) {
            tokdraw_sequence_free(child);
            if (status) return status;
            continue;
        }
        if (child->finish.reason && !is_stochastic(beams)) {
            candidate.score =
                length_penalised(beams, candidate.logprob, (double)tkd_output_count(child));
        }
        beam_list *list = child->finish.reason ? &beams->next_finished : &beams->next_live;
        list->seeds[list->count] =
            tkd_child_seed(beams->live.seeds[candidate.parent], candidate.token);
        list->beams[list->count++] = (tokdraw_beam){child, candidate.parent, candidate.token,
                                                    candidate.logprob, candidate.score};
    }
    return TOKDRAW_OK;
}

static void drop_last_beam(beam_list *list) {
    tokdraw_sequence_free((tokdraw_sequence *)list->beams[--list->count].sequence);
}

static void admit_finished(tokdraw_beams *beams) {
    beam_list *pool = &beams->finished;
    for (size_t i = 0; i < beams->next_finished.count; i++) {
        tokdraw_beam beam = beams->next_finished.beams[i];
        size_t place = pool->count++;
        for (; place > 0 && pool->beams[place - 1].score < beam.score; place--)
            pool->beams[place] = pool->beams[place - 1];
        pool->beams[place] = beam;
        if (pool->count > beams->width) drop_last_beam(pool);
    }
    beams->next_finished.count = 0;
    /* In a stochastic search the finished and the live compete for the same places. */
    while (is_stochastic(beams) && pool->count + beams->live.count > beams->width)
        drop_last_beam(pool);
}

/* Whether, by `early_stopping`, no live beam is worth going on with. */
static bool search_is_over(const tokdraw_beams *beams) {
    const tkd_settings *settings = &beams->sampler->settings;
    if (is_stochastic(beams) || beams->finished.count < beams->width || !beams->live.count)
        return false;
    if (settings->early_stopping == TKD_EARLY_YES) return true;
    const tokdraw_beam *best = &beams->live.beams[0];
    double length = (double)tkd_output_count(best->sequence);
    if (settings->early_stopping == TKD_EARLY_NEVER && settings->length_penalty > 0) {
        length += (double)tkd_tokens_to_max(best->sequence);
    }
    return length_penalised(beams, best->logprob, length) <=
           beams->finished.beams[beams->width - 1].score;
}

static tokdraw_status advance_beams(beam_task *task, tokdraw_error *error) {
    tokdraw_beams *beams = task->beams;
    tkd_pool_run(task->context->pool, expand_beam, task, beams->live.count);
    size_t candidate_count = rank_candidates(beams);
    for (size_t i = 0; i < beams->live.count; i++) {
        tokdraw_status status = tkd_batch_status(&task->batch, i);
        bool just_dies =
            status == TOKDRAW_NO_TOKEN_ALLOWED && (candidate_count || beams->finished.count);
        if (!status || just_dies) continue;
        tokdraw_request request = request_of_beam(task, i);
        return tkd_batch_explain(&task->batch, &request, i, status, error);
    }
    tokdraw_status status = grow_beams(beams, candidate_count, error);
    if (!status) {
        beam_list parents = beams->live;
        beams->live = beams->next_live;
        beams->next_live = parents;
        admit_finished(beams);
        if (search_is_over(beams)) clear_beams(&beams->live);
    }
    clear_beams(&beams->next_live);
    clear_beams(&beams->next_finished);
    return status;
}

tokdraw_status tokdraw_beams_step(tokdraw_context *context, tokdraw_beams *beams,
                                  const tokdraw_batch *batch, tokdraw_error *error) {
    if (!context || !beams)
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the context or the beams are NULL");
    if (!beams->live.count)
        return TKD_FAIL(error, TOKDRAW_FINISHED, "the beam search has finished");
    beam_task task = {.context = context, .beams = beams};
    tokdraw_status status = tkd_batch_read(&task.batch, batch, error);
    if (status) return status;
    if (task.batch.count != beams->live.count) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "%zu beams are live, but the batch has %zu requests", beams->live.count,
                        task.batch.count);
    }
    tkd_float_mode host = tkd_float_mode_enter();
    status = advance_beams(&task, error);
    tkd_float_mode_leave(host);
    return status;
}
