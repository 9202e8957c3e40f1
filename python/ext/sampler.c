/* _core.Sampler. The subclass in _settings.py takes keywords and issues the warnings. */
#include "binding.h"

static PyObject *sampler_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"vocab", "params", NULL};
    Vocab *vocab = NULL;
    Params *params = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!O!:Sampler", names, vocab_type, &vocab,
                                     params_type, &params))
        return NULL;
    Sampler *self = (Sampler *)new_object(type);
    if (!self) return NULL;

    tokdraw_error error;
    self->sampler = tokdraw_sampler_new(params->params, vocab->vocab, &error);
    self->vocab = (Vocab *)Py_NewRef((PyObject *)vocab);
    self->dialect = Py_NewRef(params->dialect);
    self->calls = self->sampler ? PyList_AsTuple(params->calls) : raise_error(&error);
    if (!self->calls) Py_CLEAR(self);
    return (PyObject *)self;
}

static void sampler_dealloc(Sampler *self) {
    tokdraw_sampler_free(self->sampler);
    Py_DECREF(self->vocab);
    Py_DECREF(self->dialect);
    Py_XDECREF(self->calls);
    free_object((PyObject *)self);
}

static PyObject *get_warnings(Sampler *self, void *Py_UNUSED(closure)) {
    size_t count = 0;
    while (tokdraw_sampler_warning(self->sampler, count)) count++;
    PyObject *warnings = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; warnings && i < count; i++) {
        const char *message = tokdraw_sampler_warning(self->sampler, i);
        PyObject *text = new_text(message, strlen(message));
        if (!text || PyTuple_SetItem(warnings, (Py_ssize_t)i, text) < 0) Py_CLEAR(warnings);
    }
    return warnings;
}

static PyObject *get_is_greedy(Sampler *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(tokdraw_sampler_is_greedy(self->sampler));
}

static PyObject *sampler_detect(Sampler *self, PyObject *tokens) {
    id_array array = {0};
    PyObject *found = NULL;
    if (read_ids(tokens, "tokens", &array)) {
        tokdraw_error error;
        tokdraw_detection detection = TOKDRAW_DETECTION_INIT;
        PyThreadState *thread = PyEval_SaveThread();
        tokdraw_status status =
            tokdraw_detect(self->sampler, array.ids, array.count, &detection, &error);
        PyEval_RestoreThread(thread);
        found = status ? raise_error(&error)
                       : Py_BuildValue("ddn", detection.score, detection.p_value,
                                       (Py_ssize_t)detection.scored_count);
    }
    PyMem_Free(array.ids);
    return found;
}

static PyMethodDef methods[] = {{"_detect", AS_METHOD(sampler_detect), METH_O, NULL}, {0}};

static PyObject *get_num_beams(Sampler *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(tokdraw_sampler_beams(self->sampler));
}

static PyGetSetDef properties[] = {
    {"warnings", (getter)get_warnings, NULL, "Messages about settings that have no effect.", NULL},
    {"is_greedy", (getter)get_is_greedy, NULL, "True if the seed cannot change the token.", NULL},
    {"num_beams", (getter)get_num_beams, NULL, "Above 1, tokens come from a Beams.", NULL},
    {0},
};

static PyMemberDef members[] = {
    {"vocab", T_OBJECT, offsetof(Sampler, vocab), READONLY, "The Vocab that it was compiled for."},
    {"_dialect", T_OBJECT, offsetof(Sampler, dialect), READONLY, NULL},
    {"_calls", T_OBJECT, offsetof(Sampler, calls), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, sampler_new},   {Py_tp_dealloc, sampler_dealloc}, {Py_tp_methods, methods},
    {Py_tp_getset, properties}, {Py_tp_members, members},         {0},
};

PyType_Spec sampler_spec = {"tokdraw._core.Sampler", sizeof(Sampler), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
