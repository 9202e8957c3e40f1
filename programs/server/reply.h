/* A job's output in OpenAI's forms: whole, or as the chunks of a stream. */
#ifndef TOKDRAW_SERVER_REPLY_H
#define TOKDRAW_SERVER_REPLY_H

#include "server/request.h"

/* How much of a choice has gone out. */
typedef struct reply_progress {
    bool started, ended;
    size_t text_length, score_count;
    size_t text_offset;
} reply_progress;

typedef struct reply {
    const request *asked;
    const char *model_name;
    char id[48];
    int64_t created;
    bool has_warned;
    reply_progress sent[JOB_MOST_CHOICES];
} reply;

void reply_init(reply *out, const server *owner, const request *asked);

/* For a job that is done. */
void reply_whole(reply *out, tkd_buffer *json);

/* What is new in a choice. False if nothing is. */
bool reply_chunk(reply *out, size_t index, tkd_buffer *json);
void reply_usage_chunk(reply *out, tkd_buffer *json);

#endif
