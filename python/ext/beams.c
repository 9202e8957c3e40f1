/* tokdraw.Beams and tokdraw.Beam. */
#include "batch.h"
#include "context.h"

typedef struct {
    PyObject ob_base;
    tokdraw_beams *beams;
    Sequence *start; /* a copy of our own, which stands for each beam in a batch */
    bool in_use;
} Beams;

static PyTypeObject *beam_type;

bool add_beam_type(PyObject *module) {
    static PyStructSequence_Field fields[] = {
        {"sequence", "a copy of its Sequence"},
        {"parent", "its index among the live beams before its last token, for the KV cache"},
        {"token", "its last; -1 before the first step"},
        {"logprob", "the sum over its tokens"},
        {"score", "that sum, under the length penalty once finished; if sampled, a Gumbel value"},
        {0},
    };
    static PyStructSequence_Desc description = {"tokdraw.Beam", "One beam of a search.", fields, 5};
    beam_type = PyStructSequence_NewType(&description);
    return beam_type && PyModule_AddType(module, beam_type) == 0;
}

static void beams_dealloc(Beams *self) {
    tokdraw_beams_free(self->beams);
    Py_XDECREF((PyObject *)self->start);
    free_object((PyObject *)self);
}

static PyObject *beams_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"start", NULL};
    PyObject *start = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!:Beams", names, sequence_type, &start))
        return NULL;
    Beams *self = (Beams *)new_object(type);
    if (!self) return NULL;
    self->start = (Sequence *)PyObject_CallMethod(start, "clone", NULL);
    if (self->start) {
        tokdraw_error error;
        self->beams = tokdraw_beams_new(self->start->sequence, &error);
        if (!self->beams) raise_error(&error);
    }
    if (!self->beams) Py_CLEAR(self);
    return (PyObject *)self;
}

/* Held across Python code too, which could otherwise step the search under a caller. */
static bool take_beams(Beams *self) {
    if (self->in_use) return raise_in_use("Beams");
    self->in_use = true;
    return true;
}

static PyObject *step_batch(Beams *self, Context *context, const batch *work) {
    PyThreadState *thread = enter_context(context);
    if (!thread) return NULL;
    tokdraw_error error;
    tokdraw_status status = tokdraw_beams_step(context->context, self->beams, &work->call, &error);
    leave_context(context, thread);
    return none_or_raise(status, &error);
}

static PyObject *beams_step(Beams *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"context", "logits", "rows", "masks", "edits", NULL};
    PyObject *context = NULL, *logits = NULL;
    batch_options options = {0};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!O|$OOO:step", names, context_type,
                                     &context, &logits, &options.rows, &options.masks,
                                     &options.edits) ||
        !take_beams(self))
        return NULL;
    size_t count = 0;
    (void)tokdraw_beams_live(self->beams, &count);
    PyObject *sequences = count ? new_repeats((PyObject *)self->start, count)
                                : raise_status(TOKDRAW_FINISHED, "the beam search has finished");
    batch work = {0};
    bool built = sequences && borrow_floats(logits, "logits", &work.logits) &&
                 build_batch(&work, sequences, &options);
    PyObject *outcome = built ? step_batch(self, (Context *)context, &work) : NULL;
    free_batch(&work);
    Py_XDECREF(sequences);
    self->in_use = false;
    return outcome;
}

static PyObject *new_beam(const Beams *self, const tokdraw_beam *beam) {
    PyObject *sequence = copy_sequence(self->start->sampler, beam->sequence);
    if (!sequence) return NULL;
    return PyObject_CallFunction((PyObject *)beam_type, "((NIidd))", sequence,
                                 (unsigned)beam->parent, (int)beam->token, beam->logprob,
                                 beam->score);
}

typedef const tokdraw_beam *beam_lister(const tokdraw_beams *beams, size_t *count);

static PyObject *get_beams(Beams *self, void *lister) {
    if (!take_beams(self)) return NULL;
    size_t count = 0;
    const tokdraw_beam *beams = ((beam_lister *)lister)(self->beams, &count);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        if (!append_new(list, new_beam(self, &beams[i]))) Py_CLEAR(list);
    self->in_use = false;
    return list;
}

static PyGetSetDef properties[] = {
    {"live", (getter)get_beams, NULL,
     "The beams that go on, best first. The search is over when there is none.",
     tokdraw_beams_live},
    {"finished", (getter)get_beams, NULL, "The best beams that have finished, best first.",
     tokdraw_beams_finished},
    {0},
};

static PyMethodDef methods[] = {
    {"step", AS_METHOD(beams_step), METH_VARARGS | METH_KEYWORDS,
     "step($self, /, context, logits, *, rows=None, masks=None, edits=None)\n--\n\n"
     "Adds a token to the beams, given a row of logits for each live one.\n\n"
     "`rows`, `masks` and `edits` are as in Context.sample."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Beams(start)\n--\n\n"
                "A beam search from a copy of a Sequence, under all of that sequence's settings."},
    {Py_tp_new, beams_new},
    {Py_tp_dealloc, beams_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec beams_spec = {"tokdraw.Beams", sizeof(Beams), 0, Py_TPFLAGS_DEFAULT, slots};
