/* Small values between Python and C. */
#include "binding.h"

bool read_integer(PyObject *object, const char *name, int64_t low, int64_t high, int64_t *value) {
    int overflow = 0;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (*value == -1 && PyErr_Occurred()) {
        if (PyErr_ExceptionMatches(PyExc_TypeError)) raise_wrong_type(name, "an integer", object);
        return false;
    }
    if (!overflow && *value >= low && *value <= high) return true;
    raise_status(TOKDRAW_BAD_INPUT, "%s must be from %lld to %lld, not %S", name, (long long)low,
                 (long long)high, object);
    return false;
}

bool read_id(PyObject *object, const char *name, int32_t *id) {
    int64_t value = 0;
    if (!read_integer(object, name, INT32_MIN, INT32_MAX, &value)) return false;
    *id = (int32_t)value;
    return true;
}

PyObject *read_tuple(PyObject *object, const char *name, const char *wanted) {
    if (is_list(object)) return PySequence_Tuple(object);
    PyObject *iterator = PyObject_GetIter(object);
    if (!iterator)
        return PyErr_ExceptionMatches(PyExc_TypeError) ? raise_wrong_type(name, wanted, object)
                                                       : NULL;
    PyObject *tuple = PySequence_Tuple(iterator); /* an error from within is the caller's own */
    Py_DECREF(iterator);
    return tuple;
}

PyObject *plain_items(PyObject *object) {
    bool is_array = !is_list(object) && PyObject_HasAttrString(object, "tolist");
    return is_array ? PyObject_CallMethod(object, "tolist", NULL) : Py_NewRef(object);
}

static PyObject *id_tuple(PyObject *object, const char *name) {
    if (PyUnicode_Check(object) || PyBytes_Check(object))
        return raise_wrong_type(name, "a list of token ids", object);
    PyObject *items = plain_items(object);
    PyObject *tuple = items ? read_tuple(items, name, "a list of token ids") : NULL;
    Py_XDECREF(items);
    return tuple;
}

bool read_ids(PyObject *object, const char *name, id_array *array) {
    *array = (id_array){0};
    if (!object || object == Py_None) return true;
    PyObject *tuple = id_tuple(object, name);
    if (!tuple) return false;

    Py_ssize_t count = PyTuple_Size(tuple);
    array->count = (size_t)count;
    array->ids = PyMem_Malloc(array->count * sizeof *array->ids);
    bool ok = array->ids || raise_no_memory();
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = read_id(PyTuple_GetItem(tuple, i), "a token id", &array->ids[i]);
    Py_DECREF(tuple);
    return ok;
}

PyObject *new_repeats(PyObject *item, size_t count) {
    PyObject *once = PyTuple_Pack(1, item);
    PyObject *tuple = once ? PySequence_Repeat(once, (Py_ssize_t)count) : NULL;
    Py_XDECREF(once);
    return tuple;
}

PyObject *new_id_list(const int32_t *ids, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *id = PyLong_FromLong(ids[i]);
        if (!id || PyList_SetItem(list, (Py_ssize_t)i, id) < 0) Py_CLEAR(list);
    }
    return list;
}

PyObject *new_text(const char *bytes, size_t length) {
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)length, "replace");
}

PyObject *new_float_view(size_t count, float **values) {
    PyObject *storage = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(float)));
    if (!storage) return NULL;
    *values = (float *)(void *)PyByteArray_AsString(storage);
    PyObject *bytes = PyMemoryView_FromObject(storage);
    PyObject *floats = bytes ? PyObject_CallMethod(bytes, "cast", "s", "f") : NULL;
    Py_XDECREF(bytes);
    Py_DECREF(storage);
    return floats;
}

bool append_new(PyObject *list, PyObject *item) {
    bool ok = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return ok;
}

PyObject *new_object(PyTypeObject *type) {
    allocfunc allocate = (allocfunc)PyType_GetSlot(type, Py_tp_alloc);
    return allocate(type, 0);
}

void free_object(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    freefunc release = (freefunc)PyType_GetSlot(type, Py_tp_free);
    release(self);
    Py_DECREF(type);
}
