/* _core.Params. The subclass in _settings.py adds files and nested values. */
#include "binding.h"

static PyObject *params_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"dialect", NULL};
    const char *dialect = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|z:Params", names, &dialect))
        return NULL;
    Params *self = (Params *)new_object(type);
    if (!self) return NULL;

    tokdraw_error error;
    self->params = tokdraw_params_new(dialect, &error);
    self->dialect = self->params ? Py_BuildValue("z", dialect) : raise_error(&error);
    self->calls = self->dialect ? PyList_New(0) : NULL;
    if (!self->calls) Py_CLEAR(self);
    return (PyObject *)self;
}

static void params_dealloc(Params *self) {
    tokdraw_params_free(self->params);
    Py_XDECREF(self->dialect);
    Py_XDECREF(self->calls);
    free_object((PyObject *)self);
}

static const char *read_name(PyObject *object) {
    if (!PyUnicode_Check(object)) {
        raise_wrong_type("a parameter's name", "a string", object);
        return NULL;
    }
    Py_ssize_t length = 0;
    const char *name = PyUnicode_AsUTF8AndSize(object, &length);
    if (name && strlen(name) == (size_t)length) return name;
    PyErr_Clear();
    raise_status(TOKDRAW_BAD_PARAMETER, "unknown parameter %R", object);
    return NULL;
}

/* The JSON that the package's encoder makes of a value. */
static PyObject *encode(PyObject *name, PyObject *value) {
    static PyObject *encoder;
    if (!encoder) {
        PyObject *module = PyImport_ImportModule("tokdraw._json");
        encoder = module ? PyObject_GetAttrString(module, "encode_setting") : NULL;
        Py_XDECREF(module);
    }
    return encoder ? PyObject_CallFunctionObjArgs(encoder, name, value, NULL) : NULL;
}

/* Plain numbers take the typed setters, for speed. The library reads all else from JSON. Returns
 * the number or the JSON. */
static PyObject *set_value(tokdraw_params *params, PyObject *key, PyObject *value) {
    const char *name = read_name(key);
    if (!name) return NULL;
    int overflow = 1;
    long long integer =
        PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;

    tokdraw_error error;
    tokdraw_status status = TOKDRAW_OK;
    PyObject *json = NULL;
    if (!overflow) {
        status = tokdraw_params_set_integer(params, name, integer, &error);
    } else if (PyFloat_CheckExact(value)) {
        status = tokdraw_params_set_number(params, name, PyFloat_AsDouble(value), &error);
    } else {
        json = encode(key, value);
        if (!json) return NULL;
        status = tokdraw_params_set_json(params, name, PyBytes_AsString(json),
                                         (size_t)PyBytes_Size(json), &error);
    }
    if (status == TOKDRAW_OK) return json ? json : Py_NewRef(value);
    Py_XDECREF(json);
    return raise_error(&error);
}

bool add_source(tokdraw_params *params, PyObject *settings, const char *label, PyObject *taken) {
    tokdraw_error error;
    bool ok =
        tokdraw_params_begin_source(params, label, &error) == TOKDRAW_OK || raise_error(&error);
    PyObject *key = NULL, *value = NULL;
    for (Py_ssize_t at = 0; ok && PyDict_Next(settings, &at, &key, &value);) {
        /* The encoder is Python code, during which the dict could drop them. */
        Py_INCREF(key);
        Py_INCREF(value);
        PyObject *set = set_value(params, key, value);
        ok = set && (!taken || PyDict_SetItem(taken, key, set) == 0);
        Py_XDECREF(set);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    return ok;
}

static PyObject *params_add_source(Params *self, PyObject *arguments) {
    PyObject *settings = NULL;
    const char *label = NULL;
    if (!PyArg_ParseTuple(arguments, "O!s", &PyDict_Type, &settings, &label)) return NULL;
    /* Recorded first, since the items before a bad one stay set. */
    PyObject *taken = PyDict_New();
    bool ok = taken &&
              append_new(self->calls, Py_BuildValue("s(Os)", "_add_source", taken, label)) &&
              add_source(self->params, settings, label, taken);
    Py_XDECREF(taken);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *record_or_raise(Params *self, const char *method, PyObject *arguments,
                                 tokdraw_status status, const tokdraw_error *error) {
    if (status != TOKDRAW_OK) return raise_error(error);
    return append_new(self->calls, Py_BuildValue("sO", method, arguments)) ? Py_NewRef(Py_None)
                                                                           : NULL;
}

static PyObject *params_set_text(Params *self, PyObject *arguments) {
    const char *name = NULL, *text = NULL;
    if (!PyArg_ParseTuple(arguments, "ss:set_text", &name, &text)) return NULL;
    tokdraw_error error;
    tokdraw_status status = tokdraw_params_set_text(self->params, name, text, &error);
    return record_or_raise(self, "set_text", arguments, status, &error);
}

static PyObject *params_load_text(Params *self, PyObject *arguments) {
    const char *file_name = NULL, *text = NULL;
    Py_ssize_t length = 0;
    if (!PyArg_ParseTuple(arguments, "yy#", &file_name, &text, &length)) return NULL;
    tokdraw_error error;
    tokdraw_status status =
        tokdraw_params_load_preset(self->params, file_name, text, (size_t)length, &error);
    return record_or_raise(self, "_load_text", arguments, status, &error);
}

static PyObject *params_declare(Params *self, PyObject *arguments) {
    unsigned abilities = 0;
    if (!PyArg_ParseTuple(arguments, "I", &abilities)) return NULL;
    tokdraw_params_declare(self->params, abilities);
    return record_or_raise(self, "_declare", arguments, TOKDRAW_OK, NULL);
}

static PyObject *params_report_json(Params *self, PyObject *Py_UNUSED(ignored)) {
    tokdraw_error error;
    const char *report = tokdraw_params_report(self->params, &error);
    return report ? new_text(report, strlen(report)) : raise_error(&error);
}

static PyMethodDef methods[] = {
    {"set_text", AS_METHOD(params_set_text), METH_VARARGS,
     "set_text($self, name, text, /)\n--\n\n"
     "Sets a value as a person types it, such as \"0.9\", \"1,2,3\" or \"5=-1.5,9=2\"."},
    {"_add_source", AS_METHOD(params_add_source), METH_VARARGS, NULL},
    {"_declare", AS_METHOD(params_declare), METH_VARARGS, NULL},
    {"_load_text", AS_METHOD(params_load_text), METH_VARARGS, NULL},
    {"_report_json", AS_METHOD(params_report_json), METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_dialect", T_OBJECT, offsetof(Params, dialect), READONLY, NULL},
    {"_calls", T_OBJECT, offsetof(Params, calls), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, params_new},
    {Py_tp_dealloc, params_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec params_spec = {"tokdraw._core.Params", sizeof(Params), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
