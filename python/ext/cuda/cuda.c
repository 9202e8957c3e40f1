/* tokdraw._core.Cuda: tokdraw_cuda.h. tokdraw.CudaContext and CudaSlots are its public faces. */
#include "../batch.h"

#include "tokdraw_cuda.h"

#include <stddef.h>

/* What a batch in flight keeps alive. */
typedef struct flight {
    batch work;
    tensor tokens, probs, logprobs;
} flight;

typedef struct {
    PyObject ob_base;
    tokdraw_cuda *cuda;
    flight *pending; /* or NULL */
    bool in_use;     /* touched only under the GIL */
} Cuda;

static void free_flight(flight *gone) {
    if (!gone) return;
    free_batch(&gone->work);
    release_tensor(&gone->tokens);
    release_tensor(&gone->probs);
    release_tensor(&gone->logprobs);
    PyMem_Free(gone);
}

static PyObject *cuda_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    int device = -1;
    if (!PyArg_ParseTuple(arguments, "i:Cuda", &device)) return NULL;
    Cuda *self = (Cuda *)new_object(type);
    if (!self) return NULL;
    tokdraw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    self->cuda = tokdraw_cuda_new(device, &error);
    PyEval_RestoreThread(thread);
    if (self->cuda) return (PyObject *)self;
    Py_DECREF(self);
    return raise_error(&error);
}

static void cuda_dealloc(Cuda *self) {
    PyThreadState *thread = PyEval_SaveThread();
    tokdraw_cuda_free(self->cuda); /* waits, so the tensors can go */
    PyEval_RestoreThread(thread);
    free_flight(self->pending);
    free_object((PyObject *)self);
}

/* ---- Outputs ---- */

static bool borrow_output(const batch *work, PyObject *object, const char *name, uint8_t code,
                          tensor *out) {
    out->stream = work->logits.stream;
    if (!borrow_tensor(object, name, out) || !check_device(name, out)) return false;
    if (has_dtype(out, code, 32)) return true;
    return PyErr_Format(PyExc_TypeError, "%s must be %s", name,
                        code == DL_INT ? "int32" : "float32");
}

static bool set_tokens(const batch *work, PyObject *object, tensor *tokens) {
    if (object == Py_None) return true;
    if (!borrow_output(work, object, "tokens", DL_INT, tokens)) return false;
    if (tokens->dimensions == 1 && tokens->columns == work->call.count) return true;
    return raise_status(TOKDRAW_BAD_INPUT, "tokens must have the shape (%zu,)", work->call.count);
}

/* Points each request's field at `offset` to a row of the tensor. */
static bool set_distribution(batch *work, PyObject *object, const char *name, size_t offset,
                             tensor *out) {
    if (object == Py_None) return true;
    if (!borrow_output(work, object, name, DL_FLOAT, out)) return false;
    bool apart = out->rows <= 1 || out->row_stride >= (Py_ssize_t)(out->columns * sizeof(float));
    if (out->rows != work->call.count || !apart)
        return raise_status(TOKDRAW_BAD_INPUT, "%s must have a row of its own for each sequence",
                            name);
    for (size_t i = 0; i < work->call.count; i++) {
        size_t size = vocab_size_of(batch_sequence(work, i));
        if (out->columns < size)
            return raise_status(TOKDRAW_BAD_INPUT, "%s has %zu columns, and the vocabulary has %zu",
                                name, out->columns, size);
        const char *row = out->data + (Py_ssize_t)i * out->row_stride;
        memcpy((char *)&work->requests[i] + offset, &row, sizeof row);
    }
    return true;
}

/* ---- Batches ---- */

static bool launch(Cuda *self, flight *next, struct CUstream_st *stream) {
    if (self->in_use) return raise_in_use("CudaContext");
    if (!begin_reading_batch(&next->work)) return false;
    tokdraw_error error;
    self->in_use = true;
    PyThreadState *thread = PyEval_SaveThread();
    tokdraw_status status = tokdraw_cuda_enqueue(self->cuda, &next->work.call,
                                                 (int32_t *)next->tokens.data, stream, &error);
    PyEval_RestoreThread(thread);
    self->in_use = false;
    end_reading_batch(&next->work);
    return status == TOKDRAW_OK || raise_error(&error);
}

static PyObject *cuda_enqueue(Cuda *self, PyObject *arguments) {
    PyObject *logits, *sequences, *stream_number, *tokens, *probs, *logprobs;
    batch_options options = {0};
    if (!PyArg_ParseTuple(arguments, "OO!O!OOOOpOOO:enqueue", &logits, &PyTuple_Type, &sequences,
                          &PyLong_Type, &stream_number, &options.rows, &options.masks,
                          &options.edits, &options.queries, &options.statistics, &tokens, &probs,
                          &logprobs))
        return NULL;
    struct CUstream_st *stream = PyLong_AsVoidPtr(stream_number);
    if (!stream && PyErr_Occurred()) return NULL;
    flight *next = PyMem_Calloc(1, sizeof *next);
    if (!next) return PyErr_NoMemory();

    batch *work = &next->work;
    work->logits.stream = stream ? (uintptr_t)stream : DL_LEGACY_DEFAULT_STREAM;
    if (borrow_floats(logits, "logits", &work->logits) && build_batch(work, sequences, &options) &&
        set_tokens(work, tokens, &next->tokens) &&
        set_distribution(work, probs, "probs", offsetof(tokdraw_request, probs), &next->probs) &&
        set_distribution(work, logprobs, "logprobs", offsetof(tokdraw_request, logprobs),
                         &next->logprobs) &&
        launch(self, next, stream)) {
        self->pending = next;
        Py_RETURN_NONE;
    }
    free_flight(next);
    return NULL;
}

static PyObject *cuda_collect(Cuda *self, PyObject *Py_UNUSED(ignored)) {
    if (self->in_use) return raise_in_use("CudaContext");
    flight *landed = self->pending;
    self->pending = NULL;
    tokdraw_error error;
    self->in_use = true;
    PyThreadState *thread = PyEval_SaveThread();
    tokdraw_status status = tokdraw_cuda_collect(self->cuda, &error);
    PyEval_RestoreThread(thread);
    self->in_use = false;
    bool whole_call_failed = !landed || status == TOKDRAW_UNAVAILABLE;
    PyObject *results =
        whole_call_failed ? raise_error(&error) : take_results(&landed->work, &error);
    free_flight(landed);
    return results;
}

static PyObject *cuda_ready(Cuda *self, PyObject *Py_UNUSED(ignored)) {
    if (self->in_use) return raise_in_use("CudaContext");
    return PyBool_FromLong(tokdraw_cuda_ready(self->cuda));
}

static PyObject *cuda_pending(Cuda *self, PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(self->pending != NULL);
}

/* ---- Slots ---- */

/* An "O&" converter, from an integer to a pointer of any type. */
static int read_address(PyObject *number, void *pointer) {
    void *address = PyLong_AsVoidPtr(number);
    memcpy(pointer, &address, sizeof address);
    return address || !PyErr_Occurred();
}

static int read_size(PyObject *number, void *size) {
    *(size_t *)size = PyLong_AsSize_t(number);
    return *(size_t *)size != SIZE_MAX || !PyErr_Occurred();
}

static PyObject *cuda_reserve(Cuda *self, PyObject *arguments) {
    Vocab *vocab;
    tokdraw_cuda_capacity capacity = TOKDRAW_CUDA_CAPACITY_INIT;
    if (!PyArg_ParseTuple(arguments, "O!O&O&O&O&:reserve", vocab_type, &vocab, read_size,
                          &capacity.slots, read_size, &capacity.rows, read_size, &capacity.history,
                          read_size, &capacity.list_bytes))
        return NULL;
    if (self->in_use) return raise_in_use("CudaSlots");
    capacity.vocab = vocab->vocab;
    tokdraw_error error;
    return none_or_raise(tokdraw_cuda_reserve(self->cuda, &capacity, &error), &error);
}

static PyObject *cuda_admit(Cuda *self, PyObject *arguments) {
    size_t slot;
    PyObject *given;
    struct CUstream_st *stream;
    if (!PyArg_ParseTuple(arguments, "O&OO&:admit", read_size, &slot, &given, read_address,
                          &stream))
        return NULL;
    if (given != Py_None && !PyObject_TypeCheck(given, sequence_type))
        return raise_wrong_type("sequence", "a Sequence or None", given);
    if (self->in_use) return raise_in_use("CudaSlots");
    Sequence *sequence = given == Py_None ? NULL : (Sequence *)given;
    if (sequence && !begin_reading(sequence)) return NULL;
    tokdraw_error error;
    self->in_use = true;
    PyThreadState *thread = PyEval_SaveThread();
    tokdraw_status status =
        tokdraw_cuda_admit(self->cuda, slot, sequence ? sequence->sequence : NULL, stream, &error);
    PyEval_RestoreThread(thread);
    self->in_use = false;
    if (sequence) end_reading(sequence);
    return none_or_raise(status, &error);
}

/* Takes addresses, which CudaSlots has checked: DLPack would cost more than the launch. The GIL
 * stays held, since nothing here waits and winning it back may take milliseconds. */
static PyObject *cuda_step(Cuda *self, PyObject *arguments) {
    tokdraw_cuda_rows rows = TOKDRAW_CUDA_ROWS_INIT;
    struct CUstream_st *stream;
    int dtype;
    if (!PyArg_ParseTuple(arguments, "O&O&iO&O&O&O&O&O&O&O&O&O&O&O&O&O&O&:step", read_address,
                          &stream, read_address, &rows.logits, &dtype, read_size, &rows.count,
                          read_size, &rows.columns, read_size, &rows.row_stride, read_address,
                          &rows.slots, read_address, &rows.drafts, read_address, &rows.positions,
                          read_address, &rows.masks, read_size, &rows.mask_words, read_address,
                          &rows.tokens, read_address, &rows.tokens64, read_address, &rows.statuses,
                          read_address, &rows.logprobs, read_address, &rows.top_logprobs, read_size,
                          &rows.top_count, read_address, &rows.adaptive))
        return NULL;
    if (self->in_use) return raise_in_use("CudaSlots");
    rows.dtype = (tokdraw_dtype)dtype;
    tokdraw_error error;
    return none_or_raise(tokdraw_cuda_step(self->cuda, &rows, stream, &error), &error);
}

/* ---- Host masks ---- */

static PyObject *copy_words(const tensor *mask) {
    /* torch cannot wrap an empty buffer, and a word of zeros allows just as little. */
    size_t size = mask->columns * sizeof(uint32_t), stride = size ? size : sizeof(uint32_t);
    PyObject *words = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(mask->rows * stride));
    for (size_t row = 0; words && row < mask->rows; row++) {
        char *to = PyByteArray_AsString(words) + row * stride;
        memset(to, 0, stride);
        if (size) memcpy(to, mask->data + (Py_ssize_t)row * mask->row_stride, size);
    }
    return words;
}

static PyObject *read_host_mask(PyObject *Py_UNUSED(nothing), PyObject *object) {
    tensor mask = {0};
    PyObject *words = borrow_mask(object, 0, &mask) ? copy_words(&mask) : NULL, *pair = NULL;
    if (words && mask.dimensions == 1) pair = Py_BuildValue("NO", words, Py_None);
    if (words && mask.dimensions == 2) pair = Py_BuildValue("Nn", words, (Py_ssize_t)mask.rows);
    release_tensor(&mask);
    return pair;
}

static PyMethodDef methods[] = {
    {"enqueue", AS_METHOD(cuda_enqueue), METH_VARARGS, NULL},
    {"collect", AS_METHOD(cuda_collect), METH_NOARGS, NULL},
    {"ready", AS_METHOD(cuda_ready), METH_NOARGS, NULL},
    {"pending", AS_METHOD(cuda_pending), METH_NOARGS, NULL},
    {"reserve", AS_METHOD(cuda_reserve), METH_VARARGS, NULL},
    {"admit", AS_METHOD(cuda_admit), METH_VARARGS, NULL},
    {"step", AS_METHOD(cuda_step), METH_VARARGS, NULL},
    {"read_host_mask", read_host_mask, METH_O | METH_STATIC,
     "A mask's words, packed, and its rows; None for one dimension."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, cuda_new},
    {Py_tp_dealloc, cuda_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec cuda_spec = {"tokdraw._core.Cuda", sizeof(Cuda), 0, Py_TPFLAGS_DEFAULT, slots};
