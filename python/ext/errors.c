/* One exception class for each of the library's statuses. */
#include "binding.h"

enum { MAX_STATUSES = 32 };

static PyObject *base_error, *in_use_error, *status_errors[MAX_STATUSES];

static PyObject *builtin_base(tokdraw_status status) {
    switch (status) {
    case TOKDRAW_BAD_PARAMETER:
    case TOKDRAW_BAD_INPUT:
    case TOKDRAW_NAN_LOGITS:
    case TOKDRAW_NO_TOKEN_ALLOWED:
    case TOKDRAW_LIMIT: return PyExc_ValueError;
    case TOKDRAW_NO_MEMORY: return PyExc_MemoryError;
    default: return PyExc_RuntimeError;
    }
}

/* Adds the class for a code: "bad_input" becomes tokdraw.BadInputError. */
static PyObject *add_error(PyObject *module, const char *code, PyObject *builtin) {
    char words[64] = "", name[96];
    size_t length = 0;
    for (const char *c = code; *c && length + 1 < sizeof words; c++) {
        bool starts_word = c == code || c[-1] == '_';
        if (*c != '_') words[length++] = (char)(starts_word ? *c - 'a' + 'A' : *c);
    }
    PyOS_snprintf(name, sizeof name, "tokdraw.%sError", words);

    PyObject *bases = PyTuple_Pack(2, base_error, builtin);
    PyObject *members = bases ? Py_BuildValue("{ss}", "code", code) : NULL;
    PyObject *type = members ? PyErr_NewException(name, bases, members) : NULL;
    Py_XDECREF(bases);
    Py_XDECREF(members);
    if (type && PyModule_AddType(module, (PyTypeObject *)type) < 0) Py_CLEAR(type);
    return type;
}

bool add_errors(PyObject *module) {
    base_error = PyErr_NewExceptionWithDoc(
        "tokdraw.Error", "The base of tokdraw's errors. `code` names the cause.", NULL, NULL);
    if (!base_error || PyModule_AddType(module, (PyTypeObject *)base_error) < 0) return false;

    for (int status = TOKDRAW_OK + 1; status < MAX_STATUSES; status++) {
        const char *code = tokdraw_status_name((tokdraw_status)status);
        if (strcmp(code, "unknown") == 0) break;
        status_errors[status] = add_error(module, code, builtin_base((tokdraw_status)status));
        if (!status_errors[status]) return false;
    }
    in_use_error = add_error(module, "in_use", PyExc_RuntimeError);
    return in_use_error != NULL;
}

static PyObject *error_type(tokdraw_status status) {
    bool known = (size_t)status < MAX_STATUSES && status_errors[status];
    return known ? status_errors[status] : base_error;
}

PyObject *new_exception(const tokdraw_error *error) {
    return PyObject_CallFunction(error_type(error->code), "N",
                                 PyUnicode_FromFormat("%s", error->message));
}

PyObject *raise_error(const tokdraw_error *error) {
    return PyErr_Format(error_type(error->code), "%s", error->message);
}

PyObject *raise_status(tokdraw_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(error_type(status), format, arguments);
    va_end(arguments);
    return NULL;
}

PyObject *raise_in_use(const char *object) {
    return PyErr_Format(in_use_error, "another thread is using this %s", object);
}

PyObject *raise_wrong_type(const char *name, const char *wanted, PyObject *given) {
    PyErr_Clear();
    PyObject *type_name = PyType_GetName(Py_TYPE(given));
    if (type_name) PyErr_Format(PyExc_TypeError, "%s must be %s, not %U", name, wanted, type_name);
    Py_XDECREF(type_name);
    return NULL;
}

PyObject *none_or_raise(tokdraw_status status, const tokdraw_error *error) {
    return status == TOKDRAW_OK ? Py_NewRef(Py_None) : raise_error(error);
}
