/* A job's output in OpenAI's forms: whole, or as the chunks of a stream. */
#ifndef TOKDRAW_SERVER_REPLY_H
#define TOKDRAW_SERVER_REPLY_H

#include "server/request.h"

/* How much of a choice has gone out. */
typedef struct reply_progress {
    bool started, ended;
    size_t text_length, score_count;
    size_t offset_bytes, offset_characters; /* how far `text_offset` has come in its text */
    tkd_buffer entry; /* of a finished choice, for a reply that goes out whole */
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

void reply_clear(reply *out);

/* Writes the entries of the choices that have finished, so that no one step has them all to write.
 * Returns the bytes that it holds. */
size_t reply_prepare_whole(reply *out);

/* For a job that is done, after reply_prepare_whole. */
void reply_whole(reply *out, tkd_buffer *json);

/* A choice's next chunk: its new text, or else its end. False if it has none. */
bool reply_chunk(reply *out, size_t index, tkd_buffer *json);
void reply_usage_chunk(reply *out, tkd_buffer *json);

#endif
