#include "batch.h"
#include "trace.h"

#include <float.h>
#include <math.h>

typedef struct request_storage {
    tensor mask;
    tokdraw_edit *edits;
    PyObject *probs, *logprobs;
    trace_log trace;
    int32_t top_logprobs; /* what the request has room for */
} request_storage;

static bool is_given(const PyObject *option) { return option && option != Py_None; }

static bool check_count(const batch *self, const char *name, size_t count) {
    if (count == self->call.count) return true;
    return raise_status(TOKDRAW_BAD_INPUT, "%s: got %zu, and the call needs %zu", name, count,
                        self->call.count);
}

Sequence *batch_sequence(const batch *self, size_t index) {
    return (Sequence *)PyTuple_GetItem(self->sequences, (Py_ssize_t)index);
}

/* Gives each request its own item of a list. */
static bool set_each(batch *self, const char *name, PyObject *list,
                     bool (*set)(batch *self, size_t index, PyObject *item)) {
    PyObject *items = read_tuple(list, name, "a list with an item for each sequence");
    if (!items) return false;
    size_t count = (size_t)PyTuple_Size(items);
    bool ok = true; /* a wrong kind of item says more than a wrong count */
    for (size_t i = 0; ok && i < count && i < self->call.count; i++)
        ok = set(self, i, PyTuple_GetItem(items, (Py_ssize_t)i));
    Py_DECREF(items);
    return ok && check_count(self, name, count);
}

/* ---- Logits ---- */

/* The library's strides are positive, and an array's need not be. A reversed array is described
 * from its last row, and a broadcast one as its only row. */
static void describe_logits(batch *self) {
    const tensor *logits = &self->logits;
    Py_ssize_t stride = logits->rows > 1 ? logits->row_stride : 0;
    self->call.logits =
        stride < 0 ? logits->data + stride * (Py_ssize_t)(logits->rows - 1) : logits->data;
    self->call.dtype = float_dtype(logits);
    self->call.rows = stride ? logits->rows : 1;
    self->call.columns = logits->columns;
    self->call.row_stride = (size_t)(stride < 0 ? -stride : stride);
}

static bool set_row(batch *self, size_t index, int64_t row) {
    const tensor *logits = &self->logits;
    if (row < 0 || (size_t)row >= logits->rows)
        return raise_status(TOKDRAW_BAD_INPUT, "there is no row %lld in logits of %zu rows",
                            (long long)row, logits->rows);
    size_t stored = logits->row_stride < 0 ? logits->rows - 1 - (size_t)row : (size_t)row;
    self->requests[index].row = logits->row_stride ? stored : 0;
    return true;
}

static bool set_rows(batch *self, PyObject *rows_object) {
    id_array rows = {0};
    bool ok = is_given(rows_object)
                  ? read_ids(rows_object, "rows", &rows) && check_count(self, "rows", rows.count)
                  : check_count(self, "rows of logits", self->logits.rows);
    for (size_t i = 0; ok && i < self->call.count; i++)
        ok = set_row(self, i, rows.ids ? rows.ids[i] : (int64_t)i);
    PyMem_Free(rows.ids);
    return ok;
}

static bool set_head(batch *self, PyObject *head) {
    if (!is_given(head)) return true;
    if (!Py_IS_TYPE(head, head_type)) return raise_wrong_type("head", "a Head", head);
    self->head = (Head *)Py_NewRef(head);
    return true;
}

/* ---- Masks ---- */

static size_t row_length(const batch *self) {
    return self->head ? self->head->weights.rows : self->logits.columns;
}

static void set_mask(tokdraw_request *request, const tensor *masks, size_t row) {
    static const uint32_t nothing_allowed = 0;
    const void *words = masks->columns ? masks->data + (Py_ssize_t)row * masks->row_stride
                                       : (void *)&nothing_allowed;
    request->mask = words;
    request->mask_words = masks->columns;
}

static bool set_own_mask(batch *self, size_t index, PyObject *object) {
    if (object == Py_None) return true;
    if (PyLong_Check(object))
        return PyErr_Format(PyExc_TypeError, "a mask holds bits, not token ids; "
                                             "tokdraw.pack_mask makes one from token ids");
    tensor *mask = &self->storage[index].mask;
    mask->stream = self->logits.stream;
    if (!borrow_mask(object, row_length(self), mask)) return false;
    if (mask->rows != 1)
        return raise_status(TOKDRAW_BAD_INPUT, "a mask in a list must have 1 row, not %zu",
                            mask->rows);
    set_mask(&self->requests[index], mask, 0);
    return true;
}

static bool set_masks(batch *self, PyObject *masks) {
    if (!is_given(masks)) return true;
    if (is_list(masks)) return set_each(self, "masks", masks, set_own_mask);
    self->masks.stream = self->logits.stream;
    if (!borrow_mask(masks, row_length(self), &self->masks)) return false;
    bool shared = self->masks.dimensions == 1;
    if (!shared && !check_count(self, "rows of masks", self->masks.rows)) return false;
    for (size_t i = 0; i < self->call.count; i++)
        set_mask(&self->requests[i], &self->masks, shared ? 0 : i);
    return true;
}

/* ---- Edits ---- */

static bool read_edit(PyObject *pair, tokdraw_edit *edit) {
    PyObject *token = NULL, *bias = NULL;
    if (!PyArg_ParseTuple(pair, "OO", &token, &bias) ||
        !read_id(token, "an edit's token", &edit->token))
        return false;
    if (PyBool_Check(bias)) /* logit_bias takes False as a ban, and here it would do nothing */
        return raise_wrong_type("an edit's bias", "a number, -inf for a ban", bias);
    double value = PyFloat_AsDouble(bias);
    edit->bias = (float)(isfinite(value) ? fmax(-FLT_MAX, fmin(value, FLT_MAX)) : value);
    return !PyErr_Occurred();
}

static bool set_own_edits(batch *self, size_t index, PyObject *mapping) {
    if (mapping == Py_None) return true;
    if (!PyDict_Check(mapping) && !PyObject_HasAttrString(mapping, "items"))
        return raise_wrong_type("edits", "a dict from token to bias", mapping);
    PyObject *pairs = PyMapping_Items(mapping); /* a list of our own */
    if (!pairs) return false;
    size_t count = (size_t)PyList_Size(pairs);
    tokdraw_edit *edits = self->storage[index].edits = PyMem_Calloc(count, sizeof *edits);
    bool ok = edits || raise_no_memory();
    for (size_t i = 0; ok && i < count; i++)
        ok = read_edit(PyList_GetItem(pairs, (Py_ssize_t)i), &edits[i]);
    self->requests[index].edits = edits;
    self->requests[index].edit_count = count;
    Py_DECREF(pairs);
    return ok;
}

static bool set_edits(batch *self, PyObject *edits) {
    if (!is_given(edits)) return true;
    if (is_list(edits)) return set_each(self, "edits", edits, set_own_edits);
    if (self->call.count && !set_own_edits(self, 0, edits)) return false;
    for (size_t i = 1; i < self->call.count; i++) {
        self->requests[i].edits = self->requests[0].edits;
        self->requests[i].edit_count = self->requests[0].edit_count;
    }
    return true;
}

/* ---- Outputs ---- */

static bool set_own_queries(batch *self, size_t index, PyObject *object) {
    tokdraw_request *request = &self->requests[index];
    id_array tokens;
    bool ok = read_ids(object, "queries", &tokens);
    if (ok) request->queries = PyMem_Calloc(tokens.count, sizeof *request->queries);
    ok = ok && (request->queries || raise_no_memory());
    for (size_t i = 0; ok && i < tokens.count; i++) request->queries[i].token = tokens.ids[i];
    request->query_count = tokens.count;
    PyMem_Free(tokens.ids);
    return ok;
}

static bool set_queries(batch *self, const batch_options *options) {
    if (!is_given(options->queries))
        return !options->ranks || raise_status(TOKDRAW_BAD_INPUT, "ranks needs queries");
    if (!set_each(self, "lists of queries", options->queries, set_own_queries)) return false;
    for (size_t i = 0; options->ranks && i < self->call.count; i++) {
        tokdraw_request *request = &self->requests[i];
        request->query_ranks = PyMem_Calloc(request->query_count, sizeof *request->query_ranks);
        if (!request->query_ranks) return raise_no_memory();
    }
    return true;
}

static bool set_kept(batch *self, PyObject *kept) {
    if (!is_given(kept) || kept == Py_False) return true;
    int64_t most = INT32_MAX;
    if (kept != Py_True && !read_integer(kept, "kept", 0, INT32_MAX, &most)) return false;
    for (size_t i = 0; i < self->call.count; i++) {
        tokdraw_request *request = &self->requests[i];
        size_t size = vocab_size_of(batch_sequence(self, i));
        request->kept_capacity = (size_t)most < size ? (size_t)most : size;
        request->kept = PyMem_Malloc(request->kept_capacity * sizeof *request->kept);
        if (!request->kept) return raise_no_memory();
    }
    return true;
}

static bool set_sequence_and_outputs(batch *self, size_t index, const batch_options *options) {
    Sequence *sequence = batch_sequence(self, index);
    if (!Py_IS_TYPE((PyObject *)sequence, sequence_type))
        return raise_wrong_type("a sequence", "a tokdraw.Sequence", (PyObject *)sequence);
    tokdraw_request *request = &self->requests[index];
    request_storage *storage = &self->storage[index];
    request->sequence = sequence->sequence;
    request->statistics = options->statistics;
    request->no_draw = options->no_draw;

    if (options->trace) {
        storage->trace.vocab_size = vocab_size_of(sequence);
        request->trace = log_trace_step;
        request->trace_data = &storage->trace;
    }
    if (options->probs) {
        storage->probs = new_float_view(vocab_size_of(sequence), &request->probs);
        if (!storage->probs) return false;
    }
    if (options->logprobs) {
        storage->logprobs = new_float_view(vocab_size_of(sequence), &request->logprobs);
        if (!storage->logprobs) return false;
    }
    int32_t top_logprobs = tokdraw_sampler_top_logprobs(sequence->sampler->sampler);
    storage->top_logprobs = top_logprobs;
    if (top_logprobs < 0) return true;
    request->top_logprobs = PyMem_Calloc((size_t)top_logprobs, sizeof(tokdraw_logprob));
    return request->top_logprobs || raise_no_memory();
}

/* ---- The whole ---- */

bool build_batch(batch *self, PyObject *sequences, const batch_options *options) {
    size_t count = (size_t)PyTuple_Size(sequences);
    self->sequences = Py_NewRef(sequences);
    self->call = (tokdraw_batch)TOKDRAW_BATCH_INIT;
    self->call.results = PyMem_Calloc(count, sizeof *self->call.results);
    self->call.requests = self->requests = PyMem_Calloc(count, sizeof *self->requests);
    self->storage = PyMem_Calloc(count, sizeof *self->storage);
    if (!self->call.results || !self->requests || !self->storage) return raise_no_memory();
    self->call.count = count;

    describe_logits(self);
    for (size_t i = 0; i < count; i++)
        if (!set_sequence_and_outputs(self, i, options)) return false;
    return set_head(self, options->head) && set_rows(self, options->rows) &&
           set_masks(self, options->masks) && set_edits(self, options->edits) &&
           set_queries(self, options) && set_kept(self, options->kept);
}

void free_batch(batch *self) {
    for (size_t i = 0; i < self->call.count; i++) {
        PyMem_Free(self->requests[i].top_logprobs);
        PyMem_Free(self->requests[i].queries);
        PyMem_Free(self->requests[i].query_ranks);
        PyMem_Free(self->requests[i].kept);
        PyMem_Free(self->storage[i].edits);
        release_tensor(&self->storage[i].mask);
        Py_XDECREF(self->storage[i].probs);
        Py_XDECREF(self->storage[i].logprobs);
        free_trace_log(&self->storage[i].trace);
    }
    PyMem_Free(self->call.results);
    PyMem_Free(self->requests);
    PyMem_Free(self->storage);
    Py_XDECREF(self->sequences);
    Py_XDECREF((PyObject *)self->head);
    release_tensor(&self->logits);
    release_tensor(&self->masks);
}

/* Building a batch can run Python code, and so let a sequence take another sampler. */
bool check_same_room(const batch *self, size_t index) {
    const tokdraw_sampler *sampler = batch_sequence(self, index)->sampler->sampler;
    return tokdraw_sampler_top_logprobs(sampler) == self->storage[index].top_logprobs ||
           raise_in_use("Sequence");
}

bool begin_reading_batch(const batch *self) {
    for (size_t i = 0; i < self->call.count; i++) {
        if (check_same_room(self, i) && begin_reading(batch_sequence(self, i))) continue;
        while (i > 0) end_reading(batch_sequence(self, --i));
        return false;
    }
    return true;
}

void end_reading_batch(const batch *self) {
    for (size_t i = 0; i < self->call.count; i++) end_reading(batch_sequence(self, i));
}

/* ---- Results ---- */

static PyObject *new_logprob_list(const tokdraw_logprob *entries, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *pair = Py_BuildValue("id", (int)entries[i].token, (double)entries[i].logprob);
        if (!pair || PyList_SetItem(list, (Py_ssize_t)i, pair) < 0) Py_CLEAR(list);
    }
    return list;
}

static bool attach_outputs(Result *result, const tokdraw_request *request,
                           const request_storage *storage) {
    result->probs = Py_XNewRef(storage->probs);
    result->logprobs = Py_XNewRef(storage->logprobs);
    if (request->top_logprobs) {
        result->top_logprobs = new_logprob_list(request->top_logprobs, result->result.top_count);
        if (!result->top_logprobs) return false;
    }
    if (request->kept) {
        size_t count = result->result.survivors, room = request->kept_capacity;
        result->kept = new_logprob_list(request->kept, count < room ? count : room);
        if (!result->kept) return false;
    }
    if (request->trace) result->trace = new_trace_list(&storage->trace);
    return !request->trace || result->trace;
}

static bool attach_answers(Result *result, const tokdraw_request *request) {
    result->queries = new_logprob_list(request->queries, request->query_count);
    if (!result->queries || !request->query_ranks) return result->queries != NULL;
    /* A rank is at most the vocabulary's size, so it reads the same as an id. */
    result->ranks = new_id_list((const int32_t *)request->query_ranks, request->query_count);
    return result->ranks != NULL;
}

PyObject *take_result(batch *self, size_t index, const tokdraw_error *error) {
    Result *result = (Result *)new_object(result_type);
    if (!result) return NULL;
    result->result = self->call.results[index];
    if (error) result->error = new_exception(error);
    const tokdraw_request *request = &self->requests[index];
    bool ok =
        error ? result->error != NULL : attach_outputs(result, request, &self->storage[index]);
    /* A finished sequence draws nothing, but it answers queries. */
    if (ok && request->queries && (!error || error->code == TOKDRAW_FINISHED))
        ok = attach_answers(result, request);
    if (!ok) Py_CLEAR(result);
    return (PyObject *)result;
}

/* A call words only its first failure. For the others, the status has to do. */
static void describe_later_failure(const batch *work, size_t index, tokdraw_error *error) {
    tokdraw_status status = work->call.results[index].status;
    error->code = status;
    PyOS_snprintf(error->message, sizeof error->message, "request %zu failed: %s", index,
                  tokdraw_status_name(status));
}

PyObject *take_results(batch *self, tokdraw_error *error) {
    PyObject *results = PyList_New((Py_ssize_t)self->call.count);
    bool worded = true;
    for (size_t i = 0; results && i < self->call.count; i++) {
        bool failed = self->call.results[i].status != TOKDRAW_OK;
        if (failed && !worded) describe_later_failure(self, i, error);
        if (failed) worded = false;
        PyObject *result = take_result(self, i, failed ? error : NULL);
        if (!result || PyList_SetItem(results, (Py_ssize_t)i, result) < 0) Py_CLEAR(results);
    }
    return results;
}
