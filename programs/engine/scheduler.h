/* Continuous batching: each step is one decode and one tokdraw_sample for every running choice.
 * The scheduler, and the jobs in it, belong to one thread at a time. */
#ifndef TOKDRAW_ENGINE_SCHEDULER_H
#define TOKDRAW_ENGINE_SCHEDULER_H

#include "engine/job.h"

typedef struct scheduler scheduler;

typedef struct scheduler_counts {
    uint64_t steps;
    uint64_t prompt_tokens; /* decoded, so not those found in the cache */
    uint64_t cached_tokens;
    uint64_t drawn_tokens;
    double decode_seconds, grammar_seconds, sample_seconds;
    size_t busy_slots;
} scheduler_counts;

scheduler *scheduler_new(const language_model *model, tokdraw_error *error);
void scheduler_free(scheduler *engine);

/* The job must be prepared, and must live until it is done. Jobs share the slots evenly, and
 * take turns where there are too few. */
void scheduler_add(scheduler *engine, job *work);

/* Makes the job done at once, with whatever it has. */
void scheduler_remove(scheduler *engine, job *work);

bool scheduler_is_idle(const scheduler *engine);
void scheduler_step(scheduler *engine);
scheduler_counts scheduler_get_counts(const scheduler *engine);

#endif
