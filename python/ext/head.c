/* tokdraw.Head: a model's output weights, so that a Context can draw from hidden states. */
#include "head.h"

static Context *given_or_new_context(PyObject *given) {
    if (given == Py_None) return (Context *)PyObject_CallNoArgs((PyObject *)context_type);
    if (Py_IS_TYPE(given, context_type)) return (Context *)Py_NewRef(given);
    return (Context *)raise_wrong_type("context", "a Context", given);
}

static bool describe_head(Head *self, PyObject *weights, PyObject *bias, tokdraw_head_spec *spec) {
    if (!borrow_floats(weights, "weights", &self->weights)) return false;
    if (self->weights.dimensions != 2 || (self->weights.rows > 1 && self->weights.row_stride <= 0))
        return raise_status(TOKDRAW_BAD_INPUT,
                            "weights must be a matrix with a row for each token, in order");
    spec->weights = self->weights.data;
    spec->dtype = float_dtype(&self->weights);
    spec->token_count = self->weights.rows;
    spec->width = self->weights.columns;
    spec->row_stride = self->weights.rows > 1 ? (size_t)self->weights.row_stride : 0;
    if (bias == Py_None) return true;

    if (!borrow_floats(bias, "bias", &self->bias)) return false;
    if (self->bias.rows != 1 || self->bias.columns != spec->token_count)
        return raise_status(TOKDRAW_BAD_INPUT, "bias must be one row of %zu, not %zu by %zu",
                            spec->token_count, self->bias.rows, self->bias.columns);
    if (float_dtype(&self->bias) != spec->dtype)
        return PyErr_Format(PyExc_TypeError, "weights and bias must have the same dtype");
    spec->bias = self->bias.data;
    return true;
}

static PyObject *head_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"weights", "bias", "context", NULL};
    PyObject *weights = NULL, *bias = Py_None, *given = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O$O:Head", names, &weights, &bias,
                                     &given))
        return NULL;
    Context *context = given_or_new_context(given);
    Head *self = context ? (Head *)new_object(type) : NULL;
    tokdraw_head_spec spec = TOKDRAW_HEAD_SPEC_INIT;
    PyThreadState *thread =
        self && describe_head(self, weights, bias, &spec) ? enter_context(context) : NULL;
    if (thread) {
        tokdraw_error error;
        self->head = tokdraw_head_new(context->context, &spec, &error);
        leave_context(context, thread);
        if (!self->head) raise_error(&error);
    }
    Py_XDECREF((PyObject *)context);
    if (self && !self->head) Py_CLEAR(self);
    return (PyObject *)self;
}

static void head_dealloc(Head *self) {
    tokdraw_head_free(self->head);
    release_tensor(&self->weights);
    release_tensor(&self->bias);
    free_object((PyObject *)self);
}

bool call_head_sample(Context *context, Head *self, const tokdraw_batch *call,
                      tokdraw_error *error) {
    PyThreadState *thread = enter_context(context);
    if (!thread) return false;
    size_t worked_out = 0;
    error->code = tokdraw_head_sample(context->context, self->head, call, &worked_out, error);
    leave_context(context, thread);
    self->worked_out += worked_out;
    return true;
}

static PyObject *multiply(Head *self, Context *context, const tensor *state) {
    if (state->rows != 1 || state->columns != self->weights.columns)
        return raise_status(TOKDRAW_BAD_INPUT, "the state must be one row of %zu, not %zu by %zu",
                            self->weights.columns, state->rows, state->columns);
    float *values = NULL;
    PyObject *logits = new_float_view(self->weights.rows, &values);
    PyThreadState *thread = logits ? enter_context(context) : NULL;
    if (thread) {
        tokdraw_error error;
        tokdraw_status status = tokdraw_head_logits(context->context, self->head, state->data,
                                                    float_dtype(state), values, &error);
        leave_context(context, thread);
        if (status == TOKDRAW_OK) return logits;
        raise_error(&error);
    }
    Py_XDECREF(logits);
    return NULL;
}

static PyObject *head_logits(Head *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"state", "context", NULL};
    PyObject *state_object = NULL, *given = Py_None, *logits = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|$O:logits", names, &state_object,
                                     &given))
        return NULL;
    Context *context = given_or_new_context(given);
    tensor state = {0};
    if (context && borrow_floats(state_object, "state", &state))
        logits = multiply(self, context, &state);
    release_tensor(&state);
    Py_XDECREF((PyObject *)context);
    return logits;
}

static PyMemberDef members[] = {
    {"token_count", T_PYSSIZET, offsetof(Head, weights.rows), READONLY, NULL},
    {"width", T_PYSSIZET, offsetof(Head, weights.columns), READONLY, NULL},
    {"worked_out", T_ULONGLONG, offsetof(Head, worked_out), READONLY,
     "How many logits all its draws have worked out."},
    {0},
};

static PyMethodDef methods[] = {
    {"logits", AS_METHOD(head_logits), METH_VARARGS | METH_KEYWORDS,
     "logits($self, /, state, *, context=None)\n--\n\n"
     "The full row of one state, as a memoryview of float32."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc,
     "Head(weights, bias=None, *, context=None)\n--\n\n"
     "A model's last matrix product, for the `head` of Context.sample and next.\n\n"
     "`weights` has a row for each token. It and the bias are borrowed, and must not change.\n"
     "Building uses the threads of `context`."},
    {Py_tp_new, head_new},
    {Py_tp_dealloc, head_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec head_spec = {"tokdraw.Head", sizeof(Head), 0, Py_TPFLAGS_DEFAULT, slots};
