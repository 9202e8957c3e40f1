#include "engine/scheduler.h"

#include "cli/clock.h"
#include "engine/search.h"
#include "formats/fail.h"

#include <llama.h>
#include <math.h>
#include <stdlib.h>

/* libllama keeps a whole row of logits for each prompt token that is scored. */
enum { MOST_SCORED_ROWS = 64, MOST_ASKS = 2 * MODEL_BATCH_TOKENS };

/* The longest that a step waits for masks. */
enum { PATIENCE_MILLISECONDS = 20 };

typedef enum ask_kind {
    ASK_PROMPT_SCORE, /* how likely the prompt's next token is */
    ASK_CONFIDENCE,   /* how likely the model's best token is; the ASK_TOKEN of its row follows */
    ASK_TOKEN,
    ASK_BEAM /* only for the row, which its search keeps */
} ask_kind;

/* Goes with the request and the result of the same index. */
typedef struct ask {
    ask_kind kind;
    choice *choice;
    slot *slot;
    tokdraw_logprob query;
    tokdraw_logprob best[JOB_MOST_TOP_LOGPROBS];
} ask;

struct scheduler {
    const language_model *model;
    tokdraw_context *context;
    slot_pool pool;
    job *jobs; /* in order of arrival */
    scheduler_counts counts;

    /* The step being built. */
    llama_batch batch;
    const slot *isolated; /* the suspect that has the step to itself, or NULL */
    size_t rows, scored_rows, ask_count;
    ask asks[MOST_ASKS];
    tokdraw_request requests[MOST_ASKS];
    tokdraw_result results[MOST_ASKS];
};

static double seconds_since(double start) { return 1e-6 * (clock_microseconds() - start); }

scheduler *scheduler_new(const language_model *model, tokdraw_error *error) {
    scheduler *engine = calloc(1, sizeof *engine);
    if (!engine) {
        error_set(error, TOKDRAW_NO_MEMORY, "out of memory");
        return NULL;
    }
    engine->model = model;
    engine->batch = llama_batch_init(MODEL_BATCH_TOKENS, 0, 1);
    engine->context = tokdraw_context_new(NULL, error);
    if (engine->context && slots_init(&engine->pool, model, error)) return engine;
    scheduler_free(engine);
    return NULL;
}

void scheduler_free(scheduler *engine) {
    if (!engine) return;
    slots_free(&engine->pool);
    tokdraw_context_free(engine->context);
    llama_batch_free(engine->batch);
    free(engine);
}

void scheduler_add(scheduler *engine, job *work) {
    job **link = &engine->jobs;
    while (*link) link = &(*link)->next;
    *link = work;
    work->waiting_since = ++engine->pool.clock;
}

void scheduler_remove(scheduler *engine, job *work) {
    for (size_t i = 0; i < engine->pool.count; i++) {
        slot *place = &engine->pool.slots[i];
        if (!place->choice || place->choice->job != work) continue;
        if (place->suspect) slots_wipe(&engine->pool);
        if (work->failed) slots_forget(&engine->pool, place); /* a failed decode leaves it torn */
        slots_release(&engine->pool, place);
    }
    job **link = &engine->jobs;
    while (*link && *link != work) link = &(*link)->next;
    if (*link) *link = work->next;
    work->done = true;
}

bool scheduler_is_idle(const scheduler *engine) { return !engine->jobs; }

scheduler_counts scheduler_get_counts(const scheduler *engine) {
    scheduler_counts counts = engine->counts;
    counts.busy_slots = engine->pool.busy;
    return counts;
}

static choice *ready_choice(job *work) {
    if (work->search) return search_waiting_beam(work->search);
    for (size_t i = 0; i < work->choice_count; i++)
        if (choice_is_ready(&work->choices[i])) return &work->choices[i];
    return NULL;
}

/* A ready choice of the job that holds the fewest slots, and has waited longest. Or NULL. */
static choice *neediest(const scheduler *engine) {
    choice *found = NULL;
    for (job *work = engine->jobs; work; work = work->next) {
        const job *rival = found ? found->job : NULL;
        if (work->failed || (rival && (work->slots_held == rival->slots_held
                                           ? work->waiting_since > rival->waiting_since
                                           : work->slots_held > rival->slots_held)))
            continue;
        choice *ready = ready_choice(work);
        if (ready) found = ready;
    }
    return found;
}

/* Frees a slot of the job that holds the most, if that leaves it no fewer than the asker will have.
 * The paused choice has to decode its tokens again, so it is the shortest. */
static bool take_slot_for(slot_pool *pool, const job *asker) {
    slot *taken = NULL;
    size_t most = asker->slots_held + 1;
    for (slot *place = pool->slots; place < pool->slots + pool->count; place++) {
        size_t held = place->choice->job->slots_held;
        bool is_shorter = taken && held == most && place->count < taken->count;
        if (place->suspect || place->choice->job->failed || (held <= most && !is_shorter)) continue;
        taken = place;
        most = held;
    }
    if (!taken) return false;
    taken->choice->state = CHOICE_PAUSED;
    slots_release(pool, taken);
    return true;
}

static void share_slots(scheduler *engine) {
    slot_pool *pool = &engine->pool;
    for (choice *one = neediest(engine); one; one = neediest(engine)) {
        job *work = one->job;
        if (pool->busy == pool->count && !take_slot_for(pool, work)) return;
        bool resumes = one->state == CHOICE_PAUSED;
        if (resumes) one->state = CHOICE_RUNNING;
        work->failed = !resumes && !choice_start(one, &work->error);
        if (work->failed || one->state != CHOICE_RUNNING) continue;
        bool starts = work->search ? choice_info(one).output_count == 0 : !resumes;
        bool follows_parent = work->search && !starts;
        size_t cached = slots_claim(pool, one, follows_parent || !work->options.no_cache)->decoded;
        if (work->search) one = search_first_choice(work->search);
        if (starts) engine->counts.cached_tokens += one->cached_tokens = cached;
    }
}

/* About the row of logits that was added last. */
static tokdraw_request *add_ask(scheduler *engine, ask_kind kind, slot *place) {
    ask *added = &engine->asks[engine->ask_count];
    *added = (ask){.kind = kind, .choice = place->choice, .slot = place};
    tokdraw_request *request = &engine->requests[engine->ask_count++];
    *request = (tokdraw_request){.sequence = place->choice->job->scorer,
                                 .row = engine->rows - 1,
                                 .top_logprobs = added->best,
                                 .no_draw = kind != ASK_TOKEN};
    if (kind == ASK_PROMPT_SCORE) {
        added->query.token = place->tokens[place->decoded];
        request->queries = &added->query;
        request->query_count = 1;
    }
    return request;
}

static void add_token_asks(scheduler *engine, slot *place) {
    if (place->choice->job->search) {
        add_ask(engine, ASK_BEAM, place)->sequence = place->choice->sequence;
        return;
    }
    if (place->choice->job->options.min_confidence > 0) add_ask(engine, ASK_CONFIDENCE, place);
    tokdraw_request *request = add_ask(engine, ASK_TOKEN, place);
    job *work = place->choice->job;
    work->failed = work->failed || !choice_fill_request(place->choice, request, &work->error);
}

/* Adds as many of the slot's new tokens as the step has room for. */
static void add_tokens(scheduler *engine, slot *place) {
    llama_batch *batch = &engine->batch;
    while (!place->choice->is_late && !place->choice->has_row && place->decoded < place->count &&
           batch->n_tokens < MODEL_BATCH_TOKENS) {
        bool last = place->decoded + 1 == place->count;
        bool scored = choice_wants_score(place->choice, place->decoded + 1);
        bool drawn = last && choice_wants_token(place->choice);
        if (scored && engine->scored_rows++ >= MOST_SCORED_ROWS) return;
        int32_t i = batch->n_tokens++;
        batch->token[i] = place->tokens[place->decoded];
        batch->pos[i] = (llama_pos)place->decoded++;
        batch->n_seq_id[i] = 1;
        batch->seq_id[i][0] = place->id;
        batch->logits[i] = (int8_t)(scored || drawn);
        engine->counts.prompt_tokens += place->decoded <= place->choice->prompt_count;
        engine->rows += scored || drawn;
        if (scored) add_ask(engine, ASK_PROMPT_SCORE, place);
        if (drawn) add_token_asks(engine, place);
    }
}

/* A choice whose mask is late sits out until it comes, and is waited for only if all are late. */
static void await_masks(scheduler *engine) {
    slot_pool *pool = &engine->pool;
    size_t late = 0;
    for (slot *place = pool->slots; place < pool->slots + pool->count; place++)
        late += place->choice && place->choice->is_late;
    double start = clock_microseconds();
    for (slot *place = pool->slots; place < pool->slots + pool->count; place++) {
        choice *one = place->choice;
        if (!one || !one->grammar) continue;
        double before = seconds_since(start);
        int left = PATIENCE_MILLISECONDS - (int)(1e3 * before);
        bool waits = left > 0 && (!one->is_late || late == pool->busy || place->suspect);
        one->is_late = !grammar_is_ready(one->grammar, waits ? left : 0);
        engine->counts.grammar_seconds += seconds_since(start) - before;
    }
}

/* Choices that are writing go first, so that a long prompt does not hold them up. */
static void build_step(scheduler *engine) {
    engine->batch.n_tokens = 0;
    engine->rows = engine->scored_rows = engine->ask_count = 0;
    engine->isolated = NULL;
    for (size_t i = 0; i < engine->pool.count; i++) {
        if (!engine->pool.slots[i].suspect) continue;
        engine->isolated = &engine->pool.slots[i];
        add_tokens(engine, &engine->pool.slots[i]);
        return;
    }
    for (size_t i = 0; i < engine->pool.count; i++) {
        slot *place = &engine->pool.slots[i];
        if (place->choice && place->decoded + 1 == place->count) add_tokens(engine, place);
    }
    for (size_t i = 0; i < engine->pool.count; i++)
        if (engine->pool.slots[i].choice) add_tokens(engine, &engine->pool.slots[i]);
}

static bool decode(scheduler *engine) {
    double start = clock_microseconds();
    int32_t status = llama_decode(engine->model->decoder, engine->batch);
    llama_synchronize(engine->model->decoder);
    engine->counts.decode_seconds += seconds_since(start);
    engine->counts.steps++;
    for (int32_t i = 0; status != 0 && i < engine->batch.n_tokens; i++) {
        job *work = engine->pool.slots[engine->batch.seq_id[i][0]].choice->job;
        work->failed = true;
        error_set(&work->error, TOKDRAW_UNAVAILABLE, "libllama failed to decode (status %d)",
                  status);
    }
    return status == 0;
}

static bool fail_row(tokdraw_status status, tokdraw_error *error) {
    if (status == TOKDRAW_NO_TOKEN_ALLOWED)
        return FAIL(error, status, "no token is allowed: the constraints rule out every one");
    if (status == TOKDRAW_NAN_LOGITS) return FAIL(error, status, "the model's logits hold a NaN");
    return FAIL(error, status, "sampling failed with %s", tokdraw_status_name(status));
}

static bool take_answer(scheduler *engine, const ask *asked, const tokdraw_result *result,
                        const float *row, tokdraw_error *error) {
    choice *one = asked->choice;
    if (asked->kind == ASK_BEAM) {
        if (isnan(row[0])) return fail_row(TOKDRAW_NAN_LOGITS, error);
        engine->counts.drawn_tokens += one->rank == 0;
        asked->slot->suspect = false;
        search_take_row(one, row);
        return true;
    }
    if (result->status != TOKDRAW_OK) return fail_row(result->status, error);
    if (asked->kind == ASK_PROMPT_SCORE)
        return choice_add_score(one, asked->query, asked->best, result->top_count, error);
    if (asked->kind == ASK_CONFIDENCE)
        return expf(asked->best[0].logprob) >= one->job->options.min_confidence ||
               choice_end(one, error);
    engine->counts.drawn_tokens++;
    asked->slot->suspect = false;
    asked->slot->tokens[asked->slot->count++] = result->token;
    if (!choice_accept(one, result, asked->best, error)) return false;
    size_t count = one->prompt_count + choice_info(one).output_count;
    if (count < asked->slot->count) slots_rewind(&engine->pool, asked->slot, count);
    return true;
}

/* Attention multiplies the other slots' values by zero, so one slot's NaN spreads through the
 * cache. A row that has caught it is not failed until it shows NaN again, alone on a clean cache.
 */
static void take_answers(scheduler *engine, const float *logits) {
    bool poisoned = false;
    for (size_t i = 0; i < engine->ask_count; i++) {
        const ask *asked = &engine->asks[i];
        job *work = asked->choice->job;
        const float *row = logits + engine->requests[i].row * engine->model->vocab_size;
        bool caught =
            (engine->results[i].status != TOKDRAW_OK || asked->kind == ASK_BEAM) && isnan(row[0]);
        if (!engine->isolated && (asked->slot->suspect || caught)) {
            asked->slot->suspect = poisoned = true;
        } else if (!work->failed && asked->choice->state == CHOICE_RUNNING) {
            work->failed = !take_answer(engine, asked, &engine->results[i], row, &work->error);
        }
    }
    if (poisoned) slots_wipe(&engine->pool);
}

static void sample(scheduler *engine) {
    double start = clock_microseconds();
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = llama_get_logits(engine->model->decoder);
    batch.rows = engine->rows;
    batch.columns = engine->model->vocab_size;
    batch.count = engine->ask_count;
    batch.requests = engine->requests;
    batch.results = engine->results;
    (void)tokdraw_sample(engine->context, &batch, NULL); /* each result has its own status */
    take_answers(engine, batch.logits);
    engine->counts.sample_seconds += seconds_since(start);
}

static void release_finished_slots(scheduler *engine) {
    for (size_t i = 0; i < engine->pool.count; i++) {
        slot *place = &engine->pool.slots[i];
        if (!place->choice || place->choice->job->failed || place->choice->job->search) continue;
        job *work = place->choice->job;
        if (place->choice->state == CHOICE_RUNNING && place->decoded == place->count)
            work->failed = !choice_end(place->choice, &work->error); /* it only scored its prompt */
        if (place->choice->state != CHOICE_RUNNING) slots_release(&engine->pool, place);
    }
}

static void advance_searches(scheduler *engine) {
    for (job *work = engine->jobs; work; work = work->next) {
        if (!work->search || work->failed) continue;
        double start = clock_microseconds();
        work->failed = !search_advance(work->search, engine->context, &engine->pool, &work->error);
        engine->counts.sample_seconds += seconds_since(start);
    }
}

static bool is_over(const job *work) {
    for (size_t i = 0; i < work->choice_count && !work->failed; i++)
        if (work->choices[i].state != CHOICE_FINISHED) return false;
    return true;
}

void scheduler_step(scheduler *engine) {
    share_slots(engine);
    await_masks(engine);
    build_step(engine);
    if (engine->batch.n_tokens > 0 && decode(engine) && engine->ask_count > 0) sample(engine);
    advance_searches(engine);
    release_finished_slots(engine);
    for (job *work = engine->jobs; work; work = work->next)
        if (is_over(work)) scheduler_remove(engine, work);
}
