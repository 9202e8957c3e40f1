/* What the files of the tokdraw._core extension share.
 *
 * A function that returns bool or a pointer has set a Python exception when it fails. */
#ifndef TOKDRAW_PYTHON_BINDING_H
#define TOKDRAW_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include <stdlib.h>
#include <string.h>

#include "tokdraw_head.h"

/* For method tables, which hold functions of several signatures. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* ---- errors.c ---- */

bool add_errors(PyObject *module);
PyObject *new_exception(const tokdraw_error *error);

/* These raise, and return NULL. The formats are PyUnicode_FromFormat's. */
PyObject *raise_error(const tokdraw_error *error);
PyObject *raise_status(tokdraw_status status, const char *format, ...);
PyObject *raise_in_use(const char *object);
PyObject *raise_wrong_type(const char *name, const char *wanted, PyObject *given);

static inline bool raise_no_memory(void) {
    PyErr_NoMemory();
    return false;
}

/* None, or NULL with the error raised. */
PyObject *none_or_raise(tokdraw_status status, const tokdraw_error *error);

/* ---- convert.c ---- */

typedef struct id_array {
    int32_t *ids; /* the caller's to PyMem_Free, also after a failure */
    size_t count;
} id_array;

/* `name` is the argument's, for messages. */
bool read_integer(PyObject *object, const char *name, int64_t low, int64_t high, int64_t *value);
bool read_id(PyObject *object, const char *name, int32_t *id);
bool read_ids(PyObject *object, const char *name, id_array *array); /* NULL and None are empty */

static inline bool is_list(PyObject *object) {
    return PyList_Check(object) || PyTuple_Check(object);
}

/* The items as a tuple, which no other thread can change while it is read. */
PyObject *read_tuple(PyObject *object, const char *name, const char *wanted);

/* An array's tolist(), which is far faster than iterating over it, or else the object itself. */
PyObject *plain_items(PyObject *object);

PyObject *new_repeats(PyObject *item, size_t count); /* a tuple */
PyObject *new_id_list(const int32_t *ids, size_t count);
PyObject *new_text(const char *bytes, size_t length);

/* A memoryview of `count` floats, to be filled through *values. */
PyObject *new_float_view(size_t count, float **values);

/* Appends a new reference, or fails if that is NULL. */
bool append_new(PyObject *list, PyObject *item);

PyObject *new_object(PyTypeObject *type);
void free_object(PyObject *self);

/* ---- The types, one to a file ---- */

typedef struct {
    PyObject ob_base;
    tokdraw_params *params;
    /* The library has no copy of a builder, so a pickle repeats the calls that made it. */
    PyObject *dialect; /* a string or None */
    PyObject *calls;   /* a list of (method's name, arguments) */
} Params;

typedef struct {
    PyObject ob_base;
    tokdraw_vocab *vocab;
    PyObject *keywords; /* that made it, for a pickle */
} Vocab;

typedef struct {
    PyObject ob_base;
    tokdraw_sampler *sampler;
    Vocab *vocab;
    PyObject *dialect, *calls; /* its Params' at the time */
} Sampler;

typedef struct {
    PyObject ob_base;
    tokdraw_sequence *sequence;
    Sampler *sampler;
    /* Calls that may run without the GIL and are reading the sequence, or -1 while one changes it.
     * Touched only under the GIL. */
    Py_ssize_t readers;
} Sequence;

typedef struct {
    PyObject ob_base;
    tokdraw_result result;
    /* Each is NULL where it does not apply. */
    PyObject *error, *probs, *logprobs, *top_logprobs, *queries, *trace, *ranks, *kept;
} Result;

extern PyType_Spec params_spec, vocab_spec, sampler_spec, sequence_spec, result_spec, context_spec;
extern PyType_Spec head_spec, beams_spec;
extern PyType_Spec cuda_spec; /* only with TOKDRAW_HAVE_CUDA */
extern PyTypeObject *params_type, *vocab_type, *sampler_type, *sequence_type, *result_type;
extern PyTypeObject *context_type, *head_type;

bool add_beam_type(PyObject *module);

/* A Sequence that holds a clone of one of the sampler's. */
PyObject *copy_sequence(Sampler *sampler, const tokdraw_sequence *sequence);

bool begin_reading(Sequence *sequence);
void end_reading(Sequence *sequence);
bool begin_writing(Sequence *sequence);
void end_writing(Sequence *sequence);

static inline size_t vocab_size_of(const Sequence *sequence) {
    return tokdraw_vocab_size(sequence->sampler->vocab->vocab);
}

/* Sets each item of a dict, as a new source. If `taken` is not NULL, that dict gets each item that
 * was set: a number as it is, and anything else as bytes of JSON. */
bool add_source(tokdraw_params *params, PyObject *settings, const char *label, PyObject *taken);

/* Raises the error of a Result that has one. */
bool check_result(const Result *result);

/* The same, and raises if it has no token. */
bool check_drawn(const Result *result);

/* The module's function that makes a Result again from its _fields and its outputs. */
PyObject *restore_result(PyObject *module, PyObject *arguments, PyObject *keywords);

/* Accepts a Result's token, or raises its error. */
bool accept_result(Sequence *sequence, const Result *result);

#endif
