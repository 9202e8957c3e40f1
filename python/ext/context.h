/* What context.c shares with the other files that run a context. */
#ifndef TOKDRAW_PYTHON_CONTEXT_H
#define TOKDRAW_PYTHON_CONTEXT_H

#include "binding.h"

typedef struct {
    PyObject ob_base;
    tokdraw_context *context;
    PyObject *keywords;         /* that made it, for a pickle */
    bool in_use;                /* touched only under the GIL */
    tokdraw_vocab *plain_vocab; /* of the last row that one_call.c saw, or NULL */
} Context;

/* Takes the context and lets go of the GIL. NULL on failure. */
PyThreadState *enter_context(Context *self);
void leave_context(Context *self, PyThreadState *thread);

/* tokdraw_sample without the GIL. Its status is left in error->code. */
bool call_sample(Context *self, const tokdraw_batch *call, tokdraw_error *error);

/* (logits, prompt, settings): the token, or None if this is not the usual case. */
PyObject *context_try_one_call(Context *self, PyObject *arguments);

#endif
