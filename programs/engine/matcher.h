/* llguidance, in processes of its own. It counts its work, but not all of it: some grammars of a
 * few KiB overflow its stack, or take it gigabytes or minutes. A process can be held to hard
 * limits, nobody has to wait for it, and its end costs one request.
 *
 * The first process only holds the vocabulary. Each other is forked from it, or from another, and
 * holds one grammar's state. It ends when its socket is closed. */
#ifndef TOKDRAW_ENGINE_MATCHER_H
#define TOKDRAW_ENGINE_MATCHER_H

#include "text/buffer.h"

/* A process starts with this much time on the CPU, and earns some back with each token. */
#define MATCHER_MOST_MILLISECONDS 2000
#define MATCHER_MILLISECONDS_A_TOKEN 100
#define MATCHER_MOST_MIB 256

typedef enum matcher_word {
    /* Orders, and what they carry. The last three are answered. */
    MATCHER_VOCAB,   /* uint32_t: the counts of tokens and ends, the lengths, the ends; the bytes */
    MATCHER_FORK,    /* the new process's socket */
    MATCHER_COMPILE, /* llguidance's name for the kind of text, a NUL, and the text */
    MATCHER_ACCEPT,  /* uint32_t: the token */
    MATCHER_ROLLBACK, /* uint32_t: how many */
    /* Answers. */
    MATCHER_MASK,
    MATCHER_FAILURE /* a message */
} matcher_word;

/* Both are false if the other side has gone. `passed` is a socket to hand over, or -1. */
bool matcher_send(int socket, matcher_word word, tkd_span content, int passed);
bool matcher_receive(int socket, matcher_word *word, tkd_buffer *content, int *passed);

bool matcher_check_version(tokdraw_error *error);

/* For a process that has just been forked. */
_Noreturn void matcher_serve(int socket);

#endif
