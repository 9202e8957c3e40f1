/* tokdraw.Context: the calls that read logits, all made without the GIL. */
#include "context.h"
#include "batch.h"

static PyObject *context_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"threads", "isa", "shortcuts", NULL};
    tokdraw_context_spec spec = TOKDRAW_CONTEXT_SPEC_INIT;
    PyObject *threads_object = NULL;
    int shortcuts = 1;
    int64_t threads = 1;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$Ozp:Context", names, &threads_object,
                                     &spec.isa, &shortcuts))
        return NULL;
    if (threads_object && !read_integer(threads_object, "threads", 1, UINT32_MAX, &threads))
        return NULL;
    spec.threads = (uint32_t)threads;
    spec.no_shortcuts = !shortcuts;
    Context *self = (Context *)new_object(type);
    if (!self) return NULL;

    tokdraw_error error;
    self->context = tokdraw_context_new(&spec, &error);
    self->keywords = self->context ? Py_BuildValue("{sIszsi}", names[0], spec.threads, names[1],
                                                   spec.isa, names[2], shortcuts)
                                   : raise_error(&error);
    if (!self->keywords) Py_CLEAR(self);
    return (PyObject *)self;
}

static void context_dealloc(Context *self) {
    tokdraw_context_free(self->context);
    tokdraw_vocab_free(self->plain_vocab);
    Py_XDECREF(self->keywords);
    free_object((PyObject *)self);
}

PyThreadState *enter_context(Context *self) {
    if (self->in_use) return (PyThreadState *)raise_in_use("Context");
    self->in_use = true;
    return PyEval_SaveThread();
}

void leave_context(Context *self, PyThreadState *thread) {
    PyEval_RestoreThread(thread);
    self->in_use = false;
}

/* ---- Sampling ---- */

bool call_sample(Context *self, const tokdraw_batch *call, tokdraw_error *error) {
    PyThreadState *thread = enter_context(self);
    if (!thread) return false;
    error->code = tokdraw_sample(self->context, call, error);
    leave_context(self, thread);
    return true;
}

static PyObject *sample_batch(Context *self, batch *work) {
    tokdraw_error error;
    if (!begin_reading_batch(work)) return NULL;
    bool called = work->head ? call_head_sample(self, work->head, &work->call, &error)
                             : call_sample(self, &work->call, &error);
    end_reading_batch(work);
    return called ? take_results(work, &error) : NULL;
}

static PyObject *sample_many(Context *self, PyObject *logits, PyObject *sequences,
                             const batch_options *options) {
    PyObject *tuple = read_tuple(sequences, "sequences", "a Sequence or a list of them");
    if (!tuple) return NULL;
    batch work = {0};
    bool built =
        borrow_floats(logits, "logits", &work.logits) && build_batch(&work, tuple, options);
    PyObject *results = built ? sample_batch(self, &work) : NULL;
    free_batch(&work);
    Py_DECREF(tuple);
    return results;
}

/* Samples for one sequence, and raises if that fails with no query answered. */
static Result *sample_one(Context *self, PyObject *logits, PyObject *sequence,
                          batch_options options) {
    PyObject *sequences = PyTuple_Pack(1, sequence), *results = NULL;
    bool has_queries = options.queries && options.queries != Py_None;
    options.queries = has_queries && sequences ? PyTuple_Pack(1, options.queries) : NULL;
    if (sequences && (options.queries || !has_queries))
        results = sample_many(self, logits, sequences, &options);
    Py_XDECREF(options.queries);
    Py_XDECREF(sequences);
    if (!results) return NULL;

    Result *result = (Result *)Py_NewRef(PyList_GetItem(results, 0));
    Py_DECREF(results);
    if (!result->queries && !check_result(result)) Py_CLEAR(result);
    return result;
}

static PyObject *context_sample(Context *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"logits",     "sequences", "rows", "masks", "edits",
                            "queries",    "ranks",     "kept", "probs", "logprobs",
                            "statistics", "trace",     "draw", "head",  NULL};
    PyObject *logits = NULL, *sequences = NULL;
    batch_options options = {0};
    int draw = 1;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO|$OOOOpOpppppO:sample", names, &logits,
                                     &sequences, &options.rows, &options.masks, &options.edits,
                                     &options.queries, &options.ranks, &options.kept,
                                     &options.probs, &options.logprobs, &options.statistics,
                                     &options.trace, &draw, &options.head))
        return NULL;
    options.no_draw = !draw;
    if (Py_IS_TYPE(sequences, sequence_type))
        return (PyObject *)sample_one(self, logits, sequences, options);
    return sample_many(self, logits, sequences, &options);
}

static PyObject *context_next(Context *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"logits", "sequence", "mask", "edits", "head", NULL};
    PyObject *logits = NULL, *sequence = NULL;
    batch_options options = {0};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO!|O$OO:next", names, &logits,
                                     sequence_type, &sequence, &options.masks, &options.edits,
                                     &options.head))
        return NULL;
    Result *result = sample_one(self, logits, sequence, options);
    bool accepted = result && accept_result((Sequence *)sequence, result);
    PyObject *token = accepted ? PyLong_FromLong(result->result.token) : NULL;
    Py_XDECREF((PyObject *)result);
    return token;
}

/* ---- Speculation ---- */

static bool check_draft_probs(const tensor *probs, size_t drafts, size_t vocab_size) {
    if (float_dtype(probs) != TOKDRAW_F32)
        return PyErr_Format(PyExc_TypeError, "draft_probs must be float32");
    if (probs->rows != drafts || probs->columns != vocab_size)
        return raise_status(TOKDRAW_BAD_INPUT, "draft_probs must be %zu by %zu, not %zu by %zu",
                            drafts, vocab_size, probs->rows, probs->columns);
    bool packed = drafts <= 1 || probs->row_stride == (Py_ssize_t)(vocab_size * sizeof(float));
    if (packed && (uintptr_t)probs->data % sizeof(float) == 0) return true;
    return raise_status(TOKDRAW_BAD_INPUT, "draft_probs must be contiguous and aligned");
}

static bool set_ratio_test(tokdraw_drafts *drafts, PyObject *probs_object, PyObject *position,
                           size_t vocab_size, tensor *probs) {
    if ((probs_object == Py_None) != (position == Py_None))
        return raise_status(TOKDRAW_BAD_INPUT, "draft_probs and draft_position go together");
    if (probs_object == Py_None) return true;
    int64_t start = 0;
    if (!read_integer(position, "draft_position", 0, INT64_MAX, &start) ||
        !borrow_floats(probs_object, "draft_probs", probs) ||
        !check_draft_probs(probs, drafts->count, vocab_size))
        return false;
    drafts->probs = (const float *)(const void *)probs->data;
    drafts->position = (uint64_t)start;
    return true;
}

static PyObject *verify_batch(Context *self, Sequence *sequence, batch *work,
                              const tokdraw_drafts *drafts) {
    for (size_t i = 0; i < work->call.count; i++)
        if (!check_same_room(work, i)) return NULL;
    if (!begin_writing(sequence)) return NULL;
    tokdraw_error error;
    size_t accepted = 0;
    PyThreadState *thread = enter_context(self);
    if (thread) {
        error.code = tokdraw_verify(self->context, sequence->sequence, &work->call, drafts,
                                    &accepted, &error);
        leave_context(self, thread);
    }
    end_writing(sequence);
    if (!thread) return NULL;
    if (error.code != TOKDRAW_OK) return raise_error(&error);

    PyObject *results = PyList_New((Py_ssize_t)accepted);
    for (size_t i = 0; results && i < accepted; i++) {
        PyObject *result = take_result(work, i, NULL);
        if (!result || PyList_SetItem(results, (Py_ssize_t)i, result) < 0) Py_CLEAR(results);
    }
    return results;
}

static PyObject *context_verify(Context *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"logits",      "sequence",       "drafts", "rows", "masks",
                            "draft_probs", "draft_position", "edits",  NULL};
    PyObject *logits = NULL, *tokens_object = NULL, *probs_object = Py_None, *position = Py_None;
    Sequence *sequence = NULL;
    batch_options options = {0};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO!O|$OOOOO:verify", names, &logits,
                                     sequence_type, &sequence, &tokens_object, &options.rows,
                                     &options.masks, &probs_object, &position, &options.edits))
        return NULL;

    id_array tokens;
    PyObject *sequences = read_ids(tokens_object, "drafts", &tokens)
                              ? new_repeats((PyObject *)sequence, tokens.count + 1)
                              : NULL;
    tokdraw_drafts drafts = TOKDRAW_DRAFTS_INIT;
    drafts.tokens = tokens.ids;
    drafts.count = tokens.count;
    tensor probs = {0};
    batch work = {0};
    bool built = sequences &&
                 set_ratio_test(&drafts, probs_object, position, vocab_size_of(sequence), &probs) &&
                 borrow_floats(logits, "logits", &work.logits) &&
                 build_batch(&work, sequences, &options);
    PyObject *results = built ? verify_batch(self, sequence, &work, &drafts) : NULL;
    free_batch(&work);
    release_tensor(&probs);
    Py_XDECREF(sequences);
    PyMem_Free(tokens.ids);
    return results;
}

/* ---- Guidance ---- */

static PyObject *guide_rows(Context *self, const tensor *cond, const tensor *uncond, double scale) {
    if (cond->rows != 1 || uncond->rows != 1 || cond->columns != uncond->columns)
        return raise_status(TOKDRAW_BAD_INPUT,
                            "cond and uncond must be single rows of one length, not %zu by %zu "
                            "and %zu by %zu",
                            cond->rows, cond->columns, uncond->rows, uncond->columns);
    if (float_dtype(cond) != float_dtype(uncond))
        return PyErr_Format(PyExc_TypeError, "cond and uncond must have the same dtype");
    float *values = NULL;
    PyObject *guided = new_float_view(cond->columns, &values);
    PyThreadState *thread = guided ? enter_context(self) : NULL;
    if (thread) {
        tokdraw_error error;
        tokdraw_status status =
            tokdraw_guide(self->context, cond->data, uncond->data, float_dtype(cond), cond->columns,
                          scale, values, &error);
        leave_context(self, thread);
        if (status == TOKDRAW_OK) return guided;
        raise_error(&error);
    }
    Py_XDECREF(guided);
    return NULL;
}

static PyObject *context_guide(Context *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"cond", "uncond", "scale", NULL};
    PyObject *cond_object = NULL, *uncond_object = NULL, *guided = NULL;
    double scale = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OOd:guide", names, &cond_object,
                                     &uncond_object, &scale))
        return NULL;
    tensor cond = {0}, uncond = {0};
    if (borrow_floats(cond_object, "cond", &cond) &&
        borrow_floats(uncond_object, "uncond", &uncond))
        guided = guide_rows(self, &cond, &uncond, scale);
    release_tensor(&cond);
    release_tensor(&uncond);
    return guided;
}

/* ---- The type ---- */

static PyObject *get_isa(Context *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(tokdraw_context_isa(self->context));
}

static PyGetSetDef properties[] = {
    {"isa", (getter)get_isa, NULL, "The instruction set in use.", NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_keywords", T_OBJECT, offsetof(Context, keywords), READONLY, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"sample", AS_METHOD(context_sample), METH_VARARGS | METH_KEYWORDS,
     "sample($self, /, logits, sequences, *, rows=None, masks=None, edits=None, queries=None, "
     "ranks=False, kept=False, probs=False, logprobs=False, statistics=False, trace=False, "
     "draw=True, head=None)\n--\n\n"
     "Draws a token for each sequence and changes none of them.\n\n"
     "One Sequence gives a Result, or raises. A list gives a list, in which a row fails alone.\n"
     "Sequence i reads row i of the logits, or rows[i]. `masks` is one mask for all, a 2-D array,\n"
     "or a list of masks and Nones. `edits` is a dict, or a list of them, from token to a bias "
     "for\n"
     "this step; -inf bans. `queries` holds, for each sequence, the tokens whose "
     "log-probabilities\n"
     "are wanted. The flags fill the Result fields of their names, and `kept` may be the most to\n"
     "list. With draw=False there is no token, and a finished sequence will do.\n"
     "With a `head`, the logits are that Head's hidden states."},
    {"next", AS_METHOD(context_next), METH_VARARGS | METH_KEYWORDS,
     "next($self, /, logits, sequence, mask=None, *, edits=None, head=None)\n--\n\n"
     "Samples one row, accepts the token and returns it."},
    {"verify", AS_METHOD(context_verify), METH_VARARGS | METH_KEYWORDS,
     "verify($self, /, logits, sequence, drafts, *, rows=None, masks=None, draft_probs=None, "
     "draft_position=None, edits=None)\n--\n\n"
     "Checks k draft tokens against k + 1 rows, and returns the Results that it accepted.\n\n"
     "The tokens are exactly those of plain decoding. With the drafter's distributions and its\n"
     "position at the first draft, it is rejection sampling, which keeps only the distribution."},
    {"guide", AS_METHOD(context_guide), METH_VARARGS | METH_KEYWORDS,
     "guide($self, /, cond, uncond, scale)\n--\n\n"
     "Classifier-free guidance: a new row of logits, as a memoryview of float32."},
    {"_try_one_call", AS_METHOD(context_try_one_call), METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Context(*, threads=1, isa=None, shortcuts=True)\n--\n\n"
                "Scratch memory and worker threads, for one Python thread at a time.\n\n"
                "Nothing about a context changes a token."},
    {Py_tp_new, context_new},
    {Py_tp_dealloc, context_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    {0},
};

PyType_Spec context_spec = {"tokdraw.Context", sizeof(Context), 0, Py_TPFLAGS_DEFAULT, slots};
