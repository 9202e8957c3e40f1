/* tokdraw.Result. */
#include "binding.h"

#include <math.h>

enum { HELD_COUNT = 8 };

static PyObject **held(Result *self, size_t index) {
    PyObject **const objects[HELD_COUNT] = {&self->error,        &self->probs,   &self->logprobs,
                                            &self->top_logprobs, &self->queries, &self->trace,
                                            &self->ranks,        &self->kept};
    return objects[index];
}

/* A raised error's traceback holds the frames that hold the result, so cycles are common. */
static int result_traverse(Result *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    for (size_t i = 0; i < HELD_COUNT; i++) Py_VISIT(*held(self, i));
    return 0;
}

static int result_clear(Result *self) {
    for (size_t i = 0; i < HELD_COUNT; i++) Py_CLEAR(*held(self, i));
    return 0;
}

static void result_dealloc(Result *self) {
    PyObject_GC_UnTrack(self);
    result_clear(self);
    free_object((PyObject *)self);
}

static PyObject *result_repr(Result *self) {
    if (self->error) return PyUnicode_FromFormat("Result(error=%R)", self->error);
    if (self->result.token < 0) return PyUnicode_FromString("Result(draw=False)");
    return PyUnicode_FromFormat("Result(token=%d)", (int)self->result.token);
}

bool check_result(const Result *result) {
    if (result->error) PyErr_SetObject((PyObject *)Py_TYPE(result->error), result->error);
    return !result->error;
}

bool check_drawn(const Result *result) {
    return check_result(result) &&
           (result->result.token >= 0 ||
            raise_status(TOKDRAW_BAD_INPUT, "a Result made with draw=False has no token"));
}

static PyObject *get_token(Result *self, void *Py_UNUSED(closure)) {
    return check_drawn(self) ? PyLong_FromLong(self->result.token) : NULL;
}

static PyObject *float_or_none(double value) {
    return isnan(value) ? Py_NewRef(Py_None) : PyFloat_FromDouble(value);
}

static PyObject *get_logprob(Result *self, void *Py_UNUSED(closure)) {
    return float_or_none(self->result.logprob);
}

static PyObject *get_entropy(Result *self, void *Py_UNUSED(closure)) {
    return float_or_none(self->result.entropy);
}

static PyObject *get_survivors(Result *self, void *Py_UNUSED(closure)) {
    uint32_t survivors = self->result.survivors;
    return survivors ? PyLong_FromUnsignedLong(survivors) : Py_NewRef(Py_None);
}

/* ---- Pickling ---- */

static PyObject *get_fields(Result *self, void *Py_UNUSED(closure)) {
    const tokdraw_result *result = &self->result;
    return Py_BuildValue("iifIIidKKdd", (int)result->status, (int)result->token,
                         (double)result->logprob, result->top_count, result->survivors,
                         (int)result->xtc_fired, result->entropy,
                         (unsigned long long)result->position, (unsigned long long)result->stamp,
                         result->adaptive[0], result->adaptive[1]);
}

PyObject *restore_result(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"",        "error", "probs", "logprobs", "top_logprobs",
                            "queries", "trace", "ranks", "kept",     NULL};
    tokdraw_result result = {.size = sizeof result};
    int status = 0, xtc_fired = 0;
    unsigned long long position = 0, stamp = 0;
    PyObject *given[HELD_COUNT] = {0};
    if (!PyArg_ParseTupleAndKeywords(
            arguments, keywords, "(iifIIpdKKdd)|$OOOOOOOO:restore_result", names, &status,
            &result.token, &result.logprob, &result.top_count, &result.survivors, &xtc_fired,
            &result.entropy, &position, &stamp, &result.adaptive[0], &result.adaptive[1], &given[0],
            &given[1], &given[2], &given[3], &given[4], &given[5], &given[6], &given[7]))
        return NULL;
    result.status = (tokdraw_status)status;
    result.xtc_fired = xtc_fired;
    result.position = position;
    result.stamp = stamp;
    Result *self = (Result *)new_object(result_type);
    if (!self) return NULL;
    self->result = result;
    for (size_t i = 0; i < HELD_COUNT; i++)
        *held(self, i) = given[i] == Py_None ? NULL : Py_XNewRef(given[i]);
    return (PyObject *)self;
}

static PyGetSetDef properties[] = {
    {"_fields", (getter)get_fields, NULL, NULL, NULL},
    {"token", (getter)get_token, NULL, "The token drawn. Raises `error` if the row failed.", NULL},
    {"logprob", (getter)get_logprob, NULL, "The token's, with the top_logprobs setting.", NULL},
    {"entropy", (getter)get_entropy, NULL, "In nats, with statistics=True.", NULL},
    {"survivors", (getter)get_survivors, NULL, "Tokens left to draw, with statistics or kept.",
     NULL},
    {0},
};

static PyMemberDef members[] = {
    {"error", T_OBJECT, offsetof(Result, error), READONLY, "Why the row failed, or None."},
    {"probs", T_OBJECT, offsetof(Result, probs), READONLY,
     "The distribution drawn from, as a memoryview of float32, with probs=True."},
    {"logprobs", T_OBJECT, offsetof(Result, logprobs), READONLY,
     "Its logarithm, finite for exactly the survivors, with logprobs=True."},
    {"top_logprobs", T_OBJECT, offsetof(Result, top_logprobs), READONLY,
     "(token, logprob) pairs, best first, with the top_logprobs setting."},
    {"queries", T_OBJECT, offsetof(Result, queries), READONLY,
     "(token, logprob) for each token asked about."},
    {"ranks", T_OBJECT, offsetof(Result, ranks), READONLY,
     "Each query's rank from 1, or 0 if it has no probability, with ranks=True."},
    {"kept", T_OBJECT, offsetof(Result, kept), READONLY,
     "(token, logprob) for the survivors, best first, in the distribution drawn from."},
    {"trace", T_OBJECT, offsetof(Result, trace), READONLY,
     "A TraceStep for the input and for each edit and stage, with trace=True."},
    {"xtc_fired", T_BOOL, offsetof(Result, result.xtc_fired), READONLY, "XTC removed a token."},
    {"position", T_ULONGLONG, offsetof(Result, result.position), READONLY,
     "The sequence's position when this was drawn."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "What was drawn for one sequence. An output that was not asked for is None."},
    {Py_tp_dealloc, result_dealloc},
    {Py_tp_traverse, result_traverse},
    {Py_tp_clear, result_clear},
    {Py_tp_repr, result_repr},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    {0},
};

PyType_Spec result_spec = {
    "tokdraw.Result", sizeof(Result), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
