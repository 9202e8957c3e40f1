/* The server's state. It all belongs to the event loop's thread, except that the scheduler and its
 * jobs are lent to the worker for each step. */
#ifndef TOKDRAW_SERVER_SERVER_H
#define TOKDRAW_SERVER_SERVER_H

#include "engine/options.h"
#include "engine/scheduler.h"

#include <sys/time.h>

enum { SERVER_MOST_BODY_BYTES = 1 << 20 };

typedef enum outcome {
    OUTCOME_COMPLETED,
    OUTCOME_REFUSED, /* before it was queued */
    OUTCOME_FAILED,
    OUTCOME_DISCONNECTED,
    OUTCOME_COUNT
} outcome;

typedef struct server {
    const cli_args *args; /* or NULL */
    language_model *model;
    grammar *grammar_host;
    const char *model_name;
    const char *chat_template; /* or NULL */
    const char *api_key;       /* or NULL */
    const char *cors;          /* origins, separated by commas, or NULL */
    tkd_buffer defaults;       /* a JSON object of parameters, which requests override */
    bool is_marked;            /* then those hold a watermark's keys, and must reach nobody */
    tokdraw_sampler *sampler;  /* of those alone */
    preset model_preset;
    size_t queue_length;
    size_t memory; /* for all the requests in progress, in bytes */
    struct timeval timeout;
    int64_t started;

    struct event_base *events;
    scheduler *engine;
    struct worker *worker;
    struct exchange *exchanges; /* in order of arrival */
    size_t unfinished;          /* exchanges whose job is waiting or running */
    size_t memory_held;
    bool advancing, draining;

    scheduler_counts counts; /* as they were before the step now running */
    uint64_t outcomes[OUTCOME_COUNT];
} server;

#endif
