#include "engine/search.h"

#include "formats/fail.h"

struct search {
    job *job;
    size_t prompt_index;
    tokdraw_beams *beams; /* NULL once every prompt is done */
    float *rows;          /* one for each live beam */
    size_t live_count;
    choice live[]; /* they borrow the beams' sequences */
};

choice *search_first_choice(const search *state) {
    return &state->job->choices[state->prompt_index * state->job->options.n];
}

static void list_live_beams(search *state) {
    const choice *first = search_first_choice(state);
    const tokdraw_beam *beams = tokdraw_beams_live(state->beams, &state->live_count);
    for (size_t i = 0; i < state->live_count; i++)
        state->live[i] = (choice){.state = CHOICE_PAUSED,
                                  .prompt_count = first->prompt_count,
                                  .job = state->job,
                                  .prompt = first->prompt,
                                  .rank = i,
                                  .sequence = (tokdraw_sequence *)beams[i].sequence};
}

static bool end_prompt(search *state, tokdraw_error *error) {
    size_t count = 0;
    const tokdraw_beam *best = tokdraw_beams_finished(state->beams, &count);
    choice *choices = search_first_choice(state);
    for (size_t i = 0; i < state->job->options.n; i++)
        if (!choice_become(&choices[i], i < count ? best[i].sequence : NULL, error)) return false;
    tokdraw_beams_free(state->beams);
    state->beams = NULL;
    state->prompt_index++;
    return true;
}

/* A search with max_tokens 0 is over as soon as it starts. */
static bool start_prompt(search *state, tokdraw_error *error) {
    while (state->prompt_index < state->job->prompt_count) {
        choice *first = search_first_choice(state);
        if (!choice_start(first, error)) return false;
        state->beams = tokdraw_beams_new(first->sequence, error);
        if (!state->beams) return false;
        list_live_beams(state);
        if (state->live_count > 0) break;
        if (!end_prompt(state, error)) return false;
    }
    return true;
}

bool search_start(job *work, tokdraw_error *error) {
    search *state = work->search = calloc(1, sizeof *state + work->beam_count * sizeof(choice));
    if (!state) return FAIL_MEMORY(error);
    state->job = work;
    state->rows = calloc(work->beam_count, work->model->vocab_size * sizeof *state->rows);
    return state->rows ? start_prompt(state, error) : FAIL_MEMORY(error);
}

void search_free(search *state) {
    if (!state) return;
    tokdraw_beams_free(state->beams);
    free(state->rows);
    free(state);
}

choice *search_waiting_beam(search *state) {
    for (choice *beam = state->live; beam < state->live + state->live_count; beam++)
        if (beam->state == CHOICE_PAUSED && !beam->has_row) return beam;
    return NULL;
}

void search_take_row(choice *beam, const float *logits) {
    size_t size = beam->job->model->vocab_size;
    memcpy(beam->job->search->rows + beam->rank * size, logits, size * sizeof *logits);
    beam->has_row = true;
}

static bool add_token(search *state, tokdraw_context *context, tokdraw_error *error) {
    tokdraw_request requests[JOB_MOST_CHOICES];
    tokdraw_result results[JOB_MOST_CHOICES];
    for (size_t i = 0; i < state->live_count; i++) requests[i] = (tokdraw_request){.row = i};
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = state->rows;
    batch.rows = batch.count = state->live_count;
    batch.columns = state->job->model->vocab_size;
    batch.requests = requests;
    batch.results = results;
    if (tokdraw_beams_step(context, state->beams, &batch, error) != TOKDRAW_OK) return false;
    list_live_beams(state);
    return true;
}

static void give_slot(slot_pool *pool, slot *place, choice *beam) {
    beam->state = CHOICE_RUNNING;
    slots_refill(pool, place, beam);
}

/* A parent's first child goes on in its slot. Only then do the others copy it, into the slots of
 * the beams that have no child. */
static void follow_parents(search *state, slot_pool *pool, slot **slot_of_parent) {
    size_t count = 0;
    const tokdraw_beam *beams = tokdraw_beams_live(state->beams, &count);
    for (size_t i = 0; i < count; i++) {
        slot **place = &slot_of_parent[beams[i].parent];
        if (*place) give_slot(pool, *place, &state->live[i]);
        *place = NULL;
    }
    for (size_t i = 0; i < state->job->beam_count; i++) {
        choice *beam = search_waiting_beam(state);
        if (slot_of_parent[i] && beam) give_slot(pool, slot_of_parent[i], beam);
        if (slot_of_parent[i] && !beam) slots_release(pool, slot_of_parent[i]);
    }
}

bool search_advance(search *state, tokdraw_context *context, slot_pool *pool,
                    tokdraw_error *error) {
    slot *slot_of[JOB_MOST_CHOICES] = {0};
    for (slot *place = pool->slots; place < pool->slots + pool->count; place++) {
        if (!place->choice || place->choice->job != state->job) continue;
        choice *waiting = place->choice->has_row ? search_waiting_beam(state) : NULL;
        if (waiting) {
            place->choice->state = CHOICE_PAUSED;
            give_slot(pool, place, waiting);
        }
        slot_of[place->choice->rank] = place;
    }
    for (size_t i = 0; i < state->live_count; i++)
        if (!state->live[i].has_row) return true;
    if (state->live_count == 0) return true;
    if (!add_token(state, context, error)) return false;
    follow_parents(state, pool, slot_of);
    return state->live_count > 0 || (end_prompt(state, error) && start_prompt(state, error));
}
