/* tokdraw.Sequence. */
#include "binding.h"

/* ---- Sharing between threads ---- */

bool begin_reading(Sequence *sequence) {
    if (sequence->readers < 0) return raise_in_use("Sequence");
    sequence->readers++;
    return true;
}

void end_reading(Sequence *sequence) { sequence->readers--; }

/* Enough for a change made under the GIL, provided that no Python code runs in between. */
static bool check_unused(const Sequence *sequence) {
    return sequence->readers == 0 || raise_in_use("Sequence");
}

bool begin_writing(Sequence *sequence) {
    if (!check_unused(sequence)) return false;
    sequence->readers = -1;
    return true;
}

void end_writing(Sequence *sequence) { sequence->readers = 0; }

/* ---- Life ---- */

static tokdraw_sequence_info info_of(const Sequence *self) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(self->sequence, &info);
    return info;
}

/* A negative seed is taken modulo 2^64, as the parameter is. */
static bool read_seed(PyObject *object, uint64_t *seed) {
    PyObject *integer = PyNumber_Index(object);
    if (!integer) return raise_wrong_type("seed", "an integer", object);
    int overflow = 0;
    *seed = (uint64_t)PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow) *seed = PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
    return raise_status(TOKDRAW_BAD_PARAMETER, "seed must fit in 64 bits, and %S does not", object);
}

/* None keeps the value in use. So does a seed of -1, which everywhere means "no seed". */
static bool reseed(Sequence *self, PyObject *seed_object, PyObject *choice_object) {
    uint64_t seed = 0;
    int64_t choice = 0;
    bool has_seed = seed_object != Py_None, has_choice = choice_object != Py_None;
    if (has_seed && !read_seed(seed_object, &seed)) return false;
    if (has_seed && seed == UINT64_MAX) {
        int overflow = 0;
        has_seed = PyLong_AsLongLongAndOverflow(seed_object, &overflow) != -1 || overflow;
    }
    if (has_choice && !read_integer(choice_object, "choice_index", 0, UINT32_MAX, &choice))
        return false;
    if (!check_unused(self)) return false;

    tokdraw_sequence_info info = info_of(self);
    tokdraw_sequence_set_seed(self->sequence, has_seed ? seed : info.seed,
                              has_choice ? (uint32_t)choice : info.choice_index);
    return true;
}

/* With nothing of the library's in it yet. */
static Sequence *new_sequence(Sampler *sampler) {
    Sequence *self = (Sequence *)new_object(sequence_type);
    if (self) self->sampler = (Sampler *)Py_NewRef((PyObject *)sampler);
    return self;
}

static PyObject *sequence_new(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                              PyObject *keywords) {
    static char *names[] = {"sampler", "prompt", "seed", "choice_index", NULL};
    Sampler *sampler = NULL;
    PyObject *prompt_object = NULL, *seed = Py_None, *choice = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!|O$OO:Sequence", names, sampler_type,
                                     &sampler, &prompt_object, &seed, &choice))
        return NULL;
    Sequence *self = new_sequence(sampler);
    if (!self) return NULL;

    id_array prompt;
    if (read_ids(prompt_object, "prompt", &prompt)) {
        tokdraw_error error;
        self->sequence = tokdraw_sequence_new(sampler->sampler, prompt.ids, prompt.count, &error);
        if (!self->sequence) raise_error(&error);
    }
    PyMem_Free(prompt.ids);
    bool reseeded = seed != Py_None || choice != Py_None;
    if (!self->sequence || (reseeded && !reseed(self, seed, choice))) Py_CLEAR(self);
    return (PyObject *)self;
}

static void sequence_dealloc(Sequence *self) {
    tokdraw_sequence_free(self->sequence);
    Py_DECREF(self->sampler);
    free_object((PyObject *)self);
}

static PyObject *sequence_clone(Sequence *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"choice_index", NULL};
    PyObject *choice_object = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:clone", names, &choice_object))
        return NULL;
    int64_t choice = -1;
    if (choice_object != Py_None &&
        !read_integer(choice_object, "choice_index", 0, UINT32_MAX, &choice))
        return NULL;
    Sequence *clone = new_sequence(self->sampler);
    if (!clone) return NULL;
    if (begin_reading(self)) {
        tokdraw_error error;
        uint32_t index = choice < 0 ? info_of(self).choice_index : (uint32_t)choice;
        clone->sequence = tokdraw_sequence_clone(self->sequence, index, &error);
        end_reading(self);
        if (!clone->sequence) raise_error(&error);
    }
    if (!clone->sequence) Py_CLEAR(clone);
    return (PyObject *)clone;
}

PyObject *copy_sequence(Sampler *sampler, const tokdraw_sequence *sequence) {
    Sequence *copy = new_sequence(sampler);
    if (!copy) return NULL;
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    tokdraw_error error;
    copy->sequence = tokdraw_sequence_clone(sequence, info.choice_index, &error);
    if (copy->sequence) return (PyObject *)copy;
    Py_DECREF(copy);
    return raise_error(&error);
}

static PyObject *sequence_save(Sequence *self, PyObject *Py_UNUSED(ignored)) {
    if (!begin_reading(self)) return NULL;
    size_t size = tokdraw_sequence_save(self->sequence, NULL, 0);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (bytes) tokdraw_sequence_save(self->sequence, PyBytes_AsString(bytes), size);
    end_reading(self);
    return bytes;
}

static PyObject *sequence_restore(PyObject *Py_UNUSED(type), PyObject *arguments) {
    Sampler *sampler = NULL;
    Py_buffer saved;
    if (!PyArg_ParseTuple(arguments, "O!y*:restore", sampler_type, &sampler, &saved)) return NULL;
    Sequence *self = new_sequence(sampler);
    if (self) {
        tokdraw_error error;
        self->sequence =
            tokdraw_sequence_restore(sampler->sampler, saved.buf, (size_t)saved.len, &error);
        if (!self->sequence) {
            Py_CLEAR(self);
            raise_error(&error);
        }
    }
    PyBuffer_Release(&saved);
    return (PyObject *)self;
}

/* ---- Changes ---- */

static bool accept_token(Sequence *self, int32_t token, const tokdraw_result *result) {
    tokdraw_error error;
    if (!check_unused(self)) return false;
    return tokdraw_accept(self->sequence, token, result, &error) == TOKDRAW_OK ||
           raise_error(&error);
}

bool accept_result(Sequence *sequence, const Result *result) {
    return check_drawn(result) && accept_token(sequence, result->result.token, &result->result);
}

static PyObject *sequence_accept(Sequence *self, PyObject *token) {
    int32_t id = 0;
    bool ok = Py_IS_TYPE(token, result_type)
                  ? accept_result(self, (Result *)token)
                  : read_id(token, "the token", &id) && accept_token(self, id, NULL);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *add_tokens(Sequence *self, PyObject *tokens,
                            tokdraw_status (*add)(tokdraw_sequence *, const int32_t *, size_t,
                                                  tokdraw_error *)) {
    id_array prompt;
    PyObject *outcome = NULL;
    if (read_ids(tokens, "tokens", &prompt) && check_unused(self)) {
        tokdraw_error error;
        outcome = none_or_raise(add(self->sequence, prompt.ids, prompt.count, &error), &error);
    }
    PyMem_Free(prompt.ids);
    return outcome;
}

static PyObject *sequence_append_prompt(Sequence *self, PyObject *tokens) {
    return add_tokens(self, tokens, tokdraw_sequence_append_prompt);
}

static PyObject *sequence_next_turn(Sequence *self, PyObject *tokens) {
    return add_tokens(self, tokens, tokdraw_sequence_next_turn);
}

static PyObject *sequence_heal(Sequence *self, PyObject *Py_UNUSED(ignored)) {
    if (!check_unused(self)) return NULL;
    size_t removed = 0;
    tokdraw_error error;
    if (tokdraw_sequence_heal(self->sequence, &removed, &error)) return raise_error(&error);
    return PyLong_FromSize_t(removed);
}

static PyObject *take_back(Sequence *self, PyObject *count_object,
                           tokdraw_status (*take)(tokdraw_sequence *, size_t, tokdraw_error *)) {
    int64_t count = 0;
    if (!read_integer(count_object, "count", 0, INT32_MAX, &count) || !check_unused(self))
        return NULL;
    tokdraw_error error;
    return none_or_raise(take(self->sequence, (size_t)count, &error), &error);
}

static PyObject *sequence_rollback(Sequence *self, PyObject *count) {
    return take_back(self, count, tokdraw_rollback);
}

static PyObject *sequence_backtrack(Sequence *self, PyObject *count) {
    return take_back(self, count, tokdraw_backtrack);
}

static PyObject *sequence_finish(Sequence *self, PyObject *Py_UNUSED(ignored)) {
    if (!check_unused(self)) return NULL;
    tokdraw_finish(self->sequence);
    Py_RETURN_NONE;
}

static PyObject *sequence_set_seed(Sequence *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"seed", "choice_index", NULL};
    PyObject *seed = NULL, *choice = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O:set_seed", names, &seed, &choice))
        return NULL;
    return reseed(self, seed, choice) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *sequence_set_adaptive(Sequence *self, PyObject *arguments) {
    double state[2];
    if (!PyArg_ParseTuple(arguments, "(dd):set_adaptive", &state[0], &state[1])) return NULL;
    if (!check_unused(self)) return NULL;
    tokdraw_error error;
    return none_or_raise(tokdraw_sequence_set_adaptive(self->sequence, state, &error), &error);
}

/* ---- Properties ---- */

typedef PyObject *field_reader(const tokdraw_sequence_info *info);

/* Allocating can run the collector, and so any Python code, while `info` points into the sequence.
 */
static PyObject *get_field(Sequence *self, void *reader) {
    if (!begin_reading(self)) return NULL;
    tokdraw_sequence_info info = info_of(self);
    PyObject *value = ((field_reader *)reader)(&info);
    end_reading(self);
    return value;
}

static PyObject *seed(const tokdraw_sequence_info *info) {
    return PyLong_FromUnsignedLongLong(info->seed);
}

static PyObject *choice_index(const tokdraw_sequence_info *info) {
    return PyLong_FromUnsignedLong(info->choice_index);
}

static PyObject *position(const tokdraw_sequence_info *info) {
    return PyLong_FromUnsignedLongLong(info->position);
}

static PyObject *prompt(const tokdraw_sequence_info *info) {
    return new_id_list(info->prompt, info->prompt_count);
}

static PyObject *output(const tokdraw_sequence_info *info) {
    return new_id_list(info->output, info->output_count);
}

static PyObject *text(const tokdraw_sequence_info *info) {
    return new_text(info->text, info->text_length);
}

static PyObject *finish_reason(const tokdraw_sequence_info *info) {
    switch (info->finish_reason) {
    case TOKDRAW_FINISH_NONE: Py_RETURN_NONE;
    case TOKDRAW_FINISH_STOP: return PyUnicode_FromString("stop");
    case TOKDRAW_FINISH_LENGTH: return PyUnicode_FromString("length");
    case TOKDRAW_FINISH_REPETITION: return PyUnicode_FromString("repetition");
    default: return PyUnicode_FromString("caller");
    }
}

static PyObject *stop_reason(const tokdraw_sequence_info *info) {
    if (info->stop_string) return new_text(info->stop_string, info->stop_string_length);
    return info->stop_token >= 0 ? PyLong_FromLong(info->stop_token) : Py_NewRef(Py_None);
}

static PyObject *must_backtrack(const tokdraw_sequence_info *info) {
    return PyLong_FromSize_t(info->must_backtrack);
}

static PyObject *adaptive(const tokdraw_sequence_info *info) {
    return Py_BuildValue("dd", info->adaptive[0], info->adaptive[1]);
}

/* The library counts bytes, and a Python string is indexed by characters. */
static PyObject *get_text_offsets(Sequence *self, void *Py_UNUSED(closure)) {
    if (!begin_reading(self)) return NULL;
    tokdraw_sequence_info info = info_of(self);
    PyObject *offsets = PyList_New(0);
    for (size_t i = 0, byte = 0, characters = 0; offsets && i < info.output_count; i++) {
        for (size_t start = tokdraw_sequence_text_offset(self->sequence, i); byte < start; byte++)
            characters += (info.text[byte] & 0xC0) != 0x80;
        if (!append_new(offsets, PyLong_FromSize_t(characters))) Py_CLEAR(offsets);
    }
    end_reading(self);
    return offsets;
}

static PyObject *get_sampler(Sequence *self, void *Py_UNUSED(closure)) {
    return Py_NewRef((PyObject *)self->sampler);
}

static bool replace_sampler(Sequence *self, PyObject *sampler) {
    if (!sampler) return PyErr_Format(PyExc_AttributeError, "a Sequence always has a sampler");
    if (!PyObject_TypeCheck(sampler, sampler_type))
        return raise_wrong_type("sampler", "a tokdraw.Sampler", sampler);
    if (!check_unused(self)) return false;
    tokdraw_error error;
    if (tokdraw_sequence_set_sampler(self->sequence, ((Sampler *)sampler)->sampler, &error))
        return raise_error(&error);
    Sampler *old = self->sampler;
    self->sampler = (Sampler *)Py_NewRef(sampler);
    Py_DECREF(old);
    return true;
}

static int set_sampler(Sequence *self, PyObject *sampler, void *Py_UNUSED(closure)) {
    return replace_sampler(self, sampler) ? 0 : -1;
}

#define FIELD(name, doc)                                                                           \
    { #name, (getter)get_field, NULL, doc, name }

static PyGetSetDef properties[] = {
    FIELD(seed, "The seed in use, also when the system chose it."),
    FIELD(choice_index, "Tells apart the choices of one request, which share a seed."),
    FIELD(position, "position_offset + prompt tokens + accepted tokens."),
    FIELD(prompt, "A copy of the prompt's ids."),
    FIELD(output, "A copy of the accepted ids."),
    FIELD(text, "The text that is safe to show. Accepting only adds to it."),
    FIELD(finish_reason, "None, \"stop\", \"length\", \"repetition\" or \"caller\"."),
    FIELD(stop_reason, "The stop string, banned string or stop id that finished it, or None."),
    FIELD(must_backtrack, "How many tokens to `backtrack`, if they hold one of banned_strings."),
    FIELD(adaptive, "The two numbers that are the state of mirostat or adaptive-p."),
    {"text_offsets", (getter)get_text_offsets, NULL,
     "For each token of `output`, the index in `text` at which it starts.", NULL},
    {"sampler", (getter)get_sampler, (setter)set_sampler,
     "The Sampler in use. Assign another, of an equal vocabulary, to go on with its settings.",
     NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"accept", AS_METHOD(sequence_accept), METH_O,
     "accept($self, token, /)\n--\n\n"
     "Advances by a Result, or by any token id, and applies the stop rules.\n\n"
     "Mirostat and adaptive-p move only on a Result."},
    {"rollback", AS_METHOD(sequence_rollback), METH_O,
     "rollback($self, count, /)\n--\n\n"
     "Takes back the last `count` accepted tokens and all that they did."},
    {"backtrack", AS_METHOD(sequence_backtrack), METH_O,
     "backtrack($self, count, /)\n--\n\n"
     "A rollback with fresh noise, to try again because of what was drawn."},
    {"heal", AS_METHOD(sequence_heal), METH_NOARGS,
     "heal($self, /)\n--\n\n"
     "With token_healing, takes tokens off the prompt's end and returns how many.\n\n"
     "The output then begins with their bytes, which stay out of its text."},
    {"next_turn", AS_METHOD(sequence_next_turn), METH_O,
     "next_turn($self, tokens, /)\n--\n\n"
     "Starts a chat's next turn: the output joins the prompt, and these tokens follow it."},
    {"save", AS_METHOD(sequence_save), METH_NOARGS,
     "save($self, /)\n--\n\nThe sequence as bytes, without its sampler, for `restore`."},
    {"restore", sequence_restore, METH_VARARGS | METH_CLASS,
     "restore($type, sampler, saved, /)\n--\n\n"
     "A saved sequence, given a sampler with the same vocabulary and settings."},
    {"finish", AS_METHOD(sequence_finish), METH_NOARGS,
     "finish($self, /)\n--\n\nFinishes for the caller's own reason and releases held-back text."},
    {"clone", AS_METHOD(sequence_clone), METH_VARARGS | METH_KEYWORDS,
     "clone($self, /, choice_index=None)\n--\n\n"
     "A full copy. With another choice index it draws independently from here on."},
    {"append_prompt", AS_METHOD(sequence_append_prompt), METH_O,
     "append_prompt($self, tokens, /)\n--\n\nAdds to the prompt, before this turn's first token."},
    {"set_seed", AS_METHOD(sequence_set_seed), METH_VARARGS | METH_KEYWORDS,
     "set_seed($self, /, seed, choice_index=None)\n--\n\n"
     "Replaces the seed and the choice index. None keeps the one in use."},
    {"set_adaptive", AS_METHOD(sequence_set_adaptive), METH_VARARGS,
     "set_adaptive($self, state, /)\n--\n\nRestores `adaptive`."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Sequence(sampler, prompt=(), *, seed=None, choice_index=None)\n--\n\n"
                "One generation: its seed, history, text and stop state.\n\n"
                "`seed` and `choice_index` replace the sampler's, so one sampler can serve many\n"
                "requests."},
    {Py_tp_new, sequence_new},
    {Py_tp_dealloc, sequence_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec sequence_spec = {"tokdraw.Sequence", sizeof(Sequence), 0, Py_TPFLAGS_DEFAULT, slots};
