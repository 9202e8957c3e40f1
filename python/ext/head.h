/* What head.c shares with batch.c and context.c. */
#ifndef TOKDRAW_PYTHON_HEAD_H
#define TOKDRAW_PYTHON_HEAD_H

#include "context.h"
#include "tensor.h"

typedef struct {
    PyObject ob_base;
    tokdraw_head *head;
    tensor weights, bias;          /* which the head borrows */
    unsigned long long worked_out; /* touched only under the GIL */
} Head;

/* call_sample, for a batch of the head's states. */
bool call_head_sample(Context *context, Head *self, const tokdraw_batch *call,
                      tokdraw_error *error);

#endif
