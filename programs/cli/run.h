/* The JSON Lines protocol of `tokdraw run`. */
#ifndef TOKDRAW_CLI_RUN_H
#define TOKDRAW_CLI_RUN_H

#include "cli/command.h"
#include "formats/recording.h"
#include "text/buffer.h"

/* tokdraw_sample, or another back end behind its signature. */
typedef tokdraw_status run_sample_fn(tokdraw_context *context, const tokdraw_batch *batch,
                                     tokdraw_error *error);

/* Answers each line of standard input, and returns the exit status. `args` gives settings that
 * requests override, and may be NULL. Drafts always go to tokdraw_verify. */
int run_requests(const cli_args *args, run_sample_fn *sample);

typedef struct run_backend {
    const cli_args *args; /* may be NULL */
    tokdraw_context *context;
    run_sample_fn *sample;
    size_t most_steps;
} run_backend;

/* Writes a request's reply, which for a failure holds `error`. */
bool run_line(const run_backend *backend, tkd_span line, tkd_buffer *reply, tokdraw_error *error);

typedef struct run_request {
    tkd_value fields, id;
    tkd_span id_digits;  /* if the id is nothing else */
    logits_table logits; /* guided already */
    logits_table draft_probs;
    size_t vocab_size, steps;
    size_t healed; /* tokens that were taken off the prompt */
    bool wants_probs;
    tokdraw_sampler *sampler;
    tokdraw_sequence *sequence; /* has accepted `output` */
    tokdraw_drafts drafts;      /* with NULL tokens if there are none */
    char warning[100];
    tkd_arena arena;
} run_request;

/* `job` points into `line`. After a failure it has the id, if that was legible, and needs freeing.
 */
bool run_request_read(const run_backend *backend, tkd_span line, run_request *job,
                      tokdraw_error *error);
void run_request_free(run_request *job);

#endif
