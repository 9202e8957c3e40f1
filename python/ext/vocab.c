/* _core.Vocab. The subclass in _vocab.py reads tokenizers. */
#include "binding.h"

static bool read_text(PyObject *token, const char **text, size_t *length) {
    Py_ssize_t size = 0;
    if (PyBytes_Check(token)) {
        *text = PyBytes_AsString(token);
        size = PyBytes_Size(token);
    } else if (PyUnicode_Check(token)) {
        *text = PyUnicode_AsUTF8AndSize(token, &size);
    } else {
        raise_wrong_type("a token's text", "bytes or a string", token);
        return false;
    }
    *length = (size_t)size;
    return *text != NULL;
}

static tokdraw_vocab *build(const tokdraw_vocab_spec *spec) {
    tokdraw_error error;
    tokdraw_vocab *vocab = tokdraw_vocab_new(spec, &error);
    if (!vocab) raise_error(&error);
    return vocab;
}

static tokdraw_vocab *build_from_texts(tokdraw_vocab_spec spec, PyObject *tokens) {
    PyObject *tuple = PySequence_Tuple(tokens);
    if (!tuple) return NULL;
    spec.token_count = (size_t)PyTuple_Size(tuple);
    const char **texts = PyMem_Calloc(spec.token_count, sizeof *texts);
    size_t *lengths = PyMem_Calloc(spec.token_count, sizeof *lengths);
    spec.texts = texts;
    spec.text_lengths = lengths;

    bool ok = (texts && lengths) || raise_no_memory();
    for (size_t i = 0; ok && i < spec.token_count; i++)
        ok = read_text(PyTuple_GetItem(tuple, (Py_ssize_t)i), &texts[i], &lengths[i]);
    tokdraw_vocab *vocab = ok ? build(&spec) : NULL;
    PyMem_Free(texts);
    PyMem_Free(lengths);
    Py_DECREF(tuple);
    return vocab;
}

static tokdraw_vocab *build_from_tokens(tokdraw_vocab_spec spec, PyObject *tokens) {
    /* A dict would be read in its order of insertion, which need not be that of its ids. */
    if (PyUnicode_Check(tokens) || PyDict_Check(tokens) || PyAnySet_Check(tokens)) {
        raise_wrong_type("tokens", "a size or a list of texts in order of id", tokens);
        return NULL;
    }
    if (PySequence_Check(tokens) || !PyIndex_Check(tokens)) return build_from_texts(spec, tokens);
    int64_t size = 0;
    if (!read_integer(tokens, "a vocabulary's size", 0, INT64_MAX, &size)) return NULL;
    spec.token_count = (size_t)size;
    return build(&spec);
}

static PyObject *vocab_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"tokens", "end_ids", "special_ids", "drops_first_space", NULL};
    PyObject *tokens = NULL, *end_ids = NULL, *special_ids = NULL;
    int drops_first_space = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|$OOp:Vocab", names, &tokens, &end_ids,
                                     &special_ids, &drops_first_space))
        return NULL;
    Vocab *self = (Vocab *)new_object(type);
    if (!self) return NULL;

    id_array ends = {0}, specials = {0};
    if (read_ids(end_ids, "end_ids", &ends) && read_ids(special_ids, "special_ids", &specials)) {
        tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
        spec.end_ids = ends.ids;
        spec.end_count = ends.count;
        spec.special_ids = specials.ids;
        spec.special_count = specials.count;
        spec.drops_first_space = drops_first_space;
        self->vocab = build_from_tokens(spec, tokens);
    }
    if (self->vocab) {
        self->keywords = Py_BuildValue("{sNsNsO}", names[1], new_id_list(ends.ids, ends.count),
                                       names[2], new_id_list(specials.ids, specials.count),
                                       names[3], drops_first_space ? Py_True : Py_False);
    }
    PyMem_Free(ends.ids);
    PyMem_Free(specials.ids);
    if (!self->keywords) Py_CLEAR(self);
    return (PyObject *)self;
}

static void vocab_dealloc(Vocab *self) {
    tokdraw_vocab_free(self->vocab);
    Py_XDECREF(self->keywords);
    free_object((PyObject *)self);
}

static Py_ssize_t vocab_length(Vocab *self) { return (Py_ssize_t)tokdraw_vocab_size(self->vocab); }

static PyObject *vocab_text(Vocab *self, PyObject *token) {
    int64_t id = 0;
    if (!read_integer(token, "the token", 0, vocab_length(self) - 1, &id)) return NULL;
    size_t length = 0;
    const char *text = tokdraw_vocab_text(self->vocab, (int32_t)id, &length);
    return text ? PyBytes_FromStringAndSize(text, (Py_ssize_t)length) : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"text", AS_METHOD(vocab_text), METH_O,
     "text($self, token, /)\n--\n\nA token's bytes, or None if the vocabulary has no texts."},
    {0},
};

static PyMemberDef members[] = {
    {"_keywords", T_OBJECT, offsetof(Vocab, keywords), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, vocab_new},   {Py_tp_dealloc, vocab_dealloc}, {Py_tp_methods, methods},
    {Py_tp_members, members}, {Py_mp_length, vocab_length},   {0},
};

PyType_Spec vocab_spec = {"tokdraw._core.Vocab", sizeof(Vocab), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
