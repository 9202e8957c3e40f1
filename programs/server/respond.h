/* Replying to an HTTP client. A call that is given a buffer empties it. */
#ifndef TOKDRAW_SERVER_RESPOND_H
#define TOKDRAW_SERVER_RESPOND_H

#include "text/writer.h"

/* A refusal or a failure, in the shape of OpenAI's errors. */
typedef struct problem {
    int status;       /* HTTP's; 0 takes it from the error's code */
    const char *code; /* static; NULL takes the name of the error's code */
    char param[64];   /* the field at fault, or empty */
    tokdraw_error error;
} problem;

void problem_set_param(problem *fault, tkd_span name);
int problem_status(const problem *fault);
void problem_write(const problem *fault, tkd_buffer *json);

struct evhttp_request;
void respond_header(struct evhttp_request *http, const char *name, const char *value);

/* Sends what has been written to the request's output buffer. */
void respond_buffered(struct evhttp_request *http, int status, const char *content_type);
void respond_json(struct evhttp_request *http, int status, tkd_buffer *json);
void respond_problem(struct evhttp_request *http, const problem *fault);

/* Server-sent events. False if memory ran out, so that the stream has a gap. */
void respond_start_events(struct evhttp_request *http);
bool respond_event(struct evhttp_request *http, tkd_buffer *data);

#endif
