/* The body of a completion or chat request, as a job and the form that its reply should take. */
#ifndef TOKDRAW_SERVER_REQUEST_H
#define TOKDRAW_SERVER_REQUEST_H

#include "server/respond.h"
#include "server/server.h"

typedef struct request {
    bool chat; /* set by the caller, in a request that is otherwise zeroed */
    bool stream, stream_usage, echo;
    tkd_buffer warnings; /* the items of a JSON list */
    size_t memory;       /* what it is expected to take at most, in bytes */
    job work;
} request;

/* Clear the request also after a failure. */
bool request_read(const server *owner, tkd_span body, request *out, problem *fault);
void request_clear(request *cleared);

/* Whether a report's "params" have a watermark on. */
bool request_is_marked(const tkd_value *params);

#endif
