/* Bytes that grow. A zeroed buffer is empty. Once memory has run out it takes nothing more, so a
 * writer checks only when it is done. */
#ifndef TKD_TEXT_BUFFER_H
#define TKD_TEXT_BUFFER_H

#include "base/array.h"
#include "base/error.h"
#include "text/span.h"

#include <stdlib.h>

typedef struct tkd_buffer {
    char *bytes; /* NULL, or a NUL follows them */
    size_t length, capacity;
    bool out_of_memory;
} tkd_buffer;

static inline tkd_span tkd_contents(const tkd_buffer *text) {
    return (tkd_span){text->bytes ? text->bytes : "", text->length};
}

/* Sets the length, within the room that has been made. */
static inline void tkd_cut_at(tkd_buffer *text, size_t length) {
    text->length = length;
    if (text->bytes) text->bytes[length] = '\0';
}

static inline bool tkd_make_room(tkd_buffer *out, size_t more) {
    out->out_of_memory =
        out->out_of_memory || !TKD_RESERVE(out->bytes, out->capacity, out->length + more + 1);
    tkd_cut_at(out, out->length);
    return !out->out_of_memory && out->bytes;
}

static inline bool tkd_put_bytes(tkd_buffer *out, const void *bytes, size_t count) {
    if (!tkd_make_room(out, count)) return false;
    if (count) memcpy(out->bytes + out->length, bytes, count);
    tkd_cut_at(out, out->length + count);
    return true;
}

static inline bool tkd_put(tkd_buffer *out, const char *text) {
    return tkd_put_bytes(out, text, strlen(text));
}

static inline void tkd_buffer_free(tkd_buffer *text) {
    free(text->bytes);
    *text = (tkd_buffer){0};
}

#endif
