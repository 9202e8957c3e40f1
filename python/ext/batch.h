/* Builds a tokdraw_batch from Python arguments, and Results from what the library wrote. */
#ifndef TOKDRAW_PYTHON_BATCH_H
#define TOKDRAW_PYTHON_BATCH_H

#include "head.h"

/* The optional arguments of a call. An object is NULL or None if it was not given. */
typedef struct batch_options {
    PyObject *rows;    /* a row of the logits for each request */
    PyObject *masks;   /* one mask for all, a row for each, or a list of masks and Nones */
    PyObject *queries; /* a list of token ids for each request */
    PyObject *edits;   /* one mapping from token to bias for all, or a list of mappings and Nones */
    PyObject *kept;    /* the most survivors to list, or True for all */
    PyObject *head;    /* a Head, if the logits are its states */
    int ranks, probs, logprobs, statistics, trace, no_draw;
} batch_options;

/* Owns or holds all that `call` points to, so the call is safe without the GIL. */
typedef struct batch {
    tokdraw_batch call;
    tokdraw_request *requests;
    struct request_storage *storage;
    PyObject *sequences;
    Head *head; /* or NULL */
    tensor logits;
    tensor masks;
} batch;

/* `sequences` is a tuple with one for each request. The caller fills self->logits first, in an
 * otherwise zeroed batch, and frees the batch also after a failure. */
bool build_batch(batch *self, PyObject *sequences, const batch_options *options);
void free_batch(batch *self);

Sequence *batch_sequence(const batch *self, size_t index);

/* That a request's outputs still suit its sequence. */
bool check_same_room(const batch *self, size_t index);

/* Marks all the sequences as being read, or none. */
bool begin_reading_batch(const batch *self);
void end_reading_batch(const batch *self);

/* A request's Result, once the call has been made. `error` is NULL unless the request failed. */
PyObject *take_result(batch *self, size_t index, const tokdraw_error *error);

/* A list of them all. `error` is the call's, and is used up. */
PyObject *take_results(batch *self, tokdraw_error *error);

#endif
