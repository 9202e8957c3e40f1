#include "tensor.h"

#include <math.h>

/* ---- Shape ---- */

static bool check_dimensions(const char *name, int dimensions) {
    if (dimensions == 1 || dimensions == 2) return true;
    raise_status(TOKDRAW_BAD_INPUT, "%s must have 1 or 2 dimensions, not %d%s", name, dimensions,
                 dimensions == 3 ? "; take the last position with [:, -1]" : "");
    return false;
}

static bool check_adjacent(const char *name, const tensor *array, bool adjacent) {
    if (adjacent || array->columns <= 1) return true;
    raise_status(TOKDRAW_BAD_INPUT,
                 "%s must be contiguous in the last dimension; use .contiguous() or "
                 "numpy.ascontiguousarray",
                 name);
    return false;
}

/* ---- The buffer protocol ---- */

/* `lanes` is 0 for a format that has no DLPack equivalent in this machine's byte order. */
static dl_dtype buffer_dtype(const Py_buffer *buffer) {
    const char *format = buffer->format ? buffer->format : "B";
    if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>')) format++;
    if (!format[0] || format[1] || buffer->itemsize > 16) return (dl_dtype){0};

    uint8_t bits = (uint8_t)(buffer->itemsize * 8);
    if (strchr("efdg", *format)) return (dl_dtype){DL_FLOAT, bits, 1};
    if (strchr("bhilqn", *format)) return (dl_dtype){DL_INT, bits, 1};
    if (strchr("BHILQN", *format)) return (dl_dtype){DL_UINT, bits, 1};
    return (dl_dtype){DL_BOOL, bits, *format == '?'};
}

static bool view_buffer(const char *name, tensor *out) {
    const Py_buffer *buffer = &out->buffer;
    if (!check_dimensions(name, buffer->ndim)) return false;
    int last = buffer->ndim - 1;
    out->data = buffer->buf;
    out->device.type = DL_CPU;
    out->dtype = buffer_dtype(buffer);
    out->dimensions = buffer->ndim;
    out->rows = last ? (size_t)buffer->shape[0] : 1;
    out->columns = (size_t)buffer->shape[last];
    out->row_stride =
        last && buffer->strides ? buffer->strides[0] : buffer->shape[last] * buffer->itemsize;
    return check_adjacent(name, out, !buffer->strides || buffer->strides[last] == buffer->itemsize);
}

/* ---- DLPack ---- */

static bool view_dlpack(const char *name, const dl_tensor *source, tensor *out) {
    if (!check_dimensions(name, source->ndim)) return false;
    int last = source->ndim - 1;
    out->data = source->data ? (const char *)source->data + source->byte_offset : NULL;
    out->device = source->device;
    out->dtype = source->dtype;
    out->dimensions = source->ndim;
    out->rows = last ? (size_t)source->shape[0] : 1;
    out->columns = (size_t)source->shape[last];
    int64_t row_elements = last && source->strides ? source->strides[0] : source->shape[last];
    out->row_stride = (Py_ssize_t)row_elements * (source->dtype.bits / 8);
    return check_adjacent(name, out, !source->strides || source->strides[last] == 1);
}

static bool view_versioned(const char *name, const dl_versioned *source, tensor *out) {
    if (source->version.major == DL_MAJOR_VERSION) return view_dlpack(name, &source->tensor, out);
    raise_status(TOKDRAW_BAD_INPUT, "%s uses DLPack %u, and tokdraw reads only version 1", name,
                 source->version.major);
    return false;
}

/* The type's C table, or NULL. torch's __dlpack__ method is Python code that takes 4 microseconds,
 * and it refuses tensors that require a gradient. */
static const dl_exchange *exchange_table(PyObject *object) {
    static PyObject *attribute;
    if (!attribute) attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    PyObject *capsule = attribute ? PyObject_GetAttr((PyObject *)Py_TYPE(object), attribute) : NULL;
    const dl_exchange *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule); /* the table is static */
    if (!table) PyErr_Clear();
    return table && table->version.major == DL_MAJOR_VERSION ? table : NULL;
}

static PyObject *export_keywords(uintptr_t stream) {
    if (!stream) return Py_BuildValue("{s(ii)}", "max_version", 1, 0);
    return Py_BuildValue("{s(ii)sK}", "max_version", 1, 0, "stream", (unsigned long long)stream);
}

static PyObject *export_capsule(PyObject *object, uintptr_t stream) {
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    PyObject *positional = method ? PyTuple_New(0) : NULL;
    PyObject *keywords = positional ? export_keywords(stream) : NULL;
    PyObject *capsule = keywords ? PyObject_Call(method, positional, keywords) : NULL;
    if (!capsule && keywords && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* a producer from before DLPack 1.0 */
        if (PyDict_DelItemString(keywords, "max_version") == 0)
            capsule = PyObject_Call(method, positional, keywords);
    }
    Py_XDECREF(method);
    Py_XDECREF(positional);
    Py_XDECREF(keywords);
    return capsule;
}

/* A producer on the CPU would take offence at a stream, and not say what is wrong. */
static bool check_device_early(PyObject *object, const char *name, tensor *out) {
    PyObject *pair = PyObject_CallMethod(object, "__dlpack_device__", NULL);
    bool read = pair && PyArg_Parse(pair, "(ii)", &out->device.type, &out->device.id);
    Py_XDECREF(pair);
    return read && check_device(name, out);
}

/* The capsule is never marked as used, so its own destructor lets the tensor go. */
static bool borrow_capsule(PyObject *object, const char *name, tensor *out) {
    if (out->stream && !check_device_early(object, name, out)) return false;
    out->capsule = export_capsule(object, out->stream);
    if (!out->capsule) return false;
    if (PyCapsule_IsValid(out->capsule, "dltensor_versioned"))
        return view_versioned(name, PyCapsule_GetPointer(out->capsule, "dltensor_versioned"), out);
    const dl_managed *managed = PyCapsule_GetPointer(out->capsule, "dltensor");
    return managed && view_dlpack(name, &managed->tensor, out);
}

bool borrow_tensor(PyObject *object, const char *name, tensor *out) {
    if (PyObject_CheckBuffer(object)) {
        if (PyObject_GetBuffer(object, &out->buffer, PyBUF_RECORDS_RO) == 0)
            return view_buffer(name, out);
        PyErr_Clear(); /* bf16 and device memory have no buffer format */
    }
    const dl_exchange *table = out->stream ? NULL : exchange_table(object); /* it takes no stream */
    if (table) {
        if (table->export_tensor(object, &out->exported) == 0)
            return view_versioned(name, out->exported, out);
        PyErr_Clear(); /* the method says more plainly what is wrong */
    }
    if (PyObject_HasAttrString(object, "__dlpack__")) return borrow_capsule(object, name, out);
    raise_wrong_type(name, "an array or a tensor", object);
    return false;
}

void release_tensor(tensor *borrowed) {
    if (borrowed->buffer.obj) PyBuffer_Release(&borrowed->buffer);
    if (borrowed->exported && borrowed->exported->deleter)
        borrowed->exported->deleter(borrowed->exported);
    Py_XDECREF(borrowed->capsule);
    PyMem_Free(borrowed->copy);
}

/* ---- Masked arrays ---- */

/* A NumPy masked array's buffer shows the masked entries as if they were valid, so they are
 * replaced in a copy. Any other object comes back as it is. */
static PyObject *without_masked(PyObject *object, double fill) {
    /* Its class is written in Python, unlike a plain array's, which so pays for no look-up. */
    bool masked = PyType_GetFlags(Py_TYPE(object)) & Py_TPFLAGS_HEAPTYPE &&
                  PyObject_CheckBuffer(object) && PyObject_HasAttrString(object, "filled");
    return masked ? PyObject_CallMethod(object, "filled", "d", fill) : Py_NewRef(object);
}

static bool borrow_filled(PyObject *object, const char *name, double fill, tensor *out) {
    PyObject *filled = without_masked(object, fill);
    bool ok = filled && borrow_tensor(filled, name, out) && check_device(name, out);
    Py_XDECREF(filled);
    return ok;
}

/* ---- Lists ---- */

static bool is_row(PyObject *object) {
    if (PyUnicode_Check(object) || PyDict_Check(object)) return false;
    if (PyObject_Length(object) >= 0) return true;
    PyErr_Clear(); /* a number, or an array of no dimensions */
    return false;
}

static bool copy_numbers(PyObject *numbers, size_t count, float *row) {
    for (size_t i = 0; i < count; i++) {
        PyObject *item = PySequence_GetItem(numbers, (Py_ssize_t)i);
        row[i] = item ? (float)PyFloat_AsDouble(item) : 0;
        if (item && PyErr_ExceptionMatches(PyExc_TypeError))
            raise_wrong_type("an item of a row", "a number", item);
        Py_XDECREF(item);
        if (PyErr_Occurred()) return false;
    }
    return true;
}

/* False, with no exception, unless the object is one row of `count` float32 on the host. */
static bool copy_if_float32(PyObject *object, size_t count, float *row) {
    tensor array = {0};
    bool fits = !is_list(object) && borrow_filled(object, "a row", -INFINITY, &array) &&
                has_dtype(&array, DL_FLOAT, 32) && array.dimensions == 1 && array.columns == count;
    if (fits && count) memcpy(row, array.data, count * sizeof *row);
    PyErr_Clear();
    release_tensor(&array);
    return fits;
}

static bool copy_row(PyObject *object, const char *name, size_t columns, float *row) {
    if (!is_row(object) || PyObject_Length(object) != (Py_ssize_t)columns)
        return raise_status(TOKDRAW_BAD_INPUT, "every row of %s must be a list of %zu numbers",
                            name, columns);
    if (copy_if_float32(object, columns, row)) return true;
    PyObject *filled = without_masked(object, -INFINITY);
    PyObject *numbers = filled ? plain_items(filled) : NULL;
    bool ok = numbers && copy_numbers(numbers, columns, row);
    Py_XDECREF(numbers);
    Py_XDECREF(filled);
    return ok;
}

static bool copy_rows(PyObject *items, const char *name, tensor *out) {
    bool nested = PyTuple_Size(items) > 0 && is_row(PyTuple_GetItem(items, 0));
    Py_ssize_t columns = PySequence_Size(nested ? PyTuple_GetItem(items, 0) : items);
    if (columns < 0) return false;
    out->device.type = DL_CPU;
    out->dtype = (dl_dtype){DL_FLOAT, 32, 1};
    out->dimensions = nested ? 2 : 1;
    out->rows = nested ? (size_t)PyTuple_Size(items) : 1;
    out->columns = (size_t)columns;
    out->row_stride = columns * (Py_ssize_t)sizeof(float);
    out->copy = PyMem_Calloc(out->rows, out->columns * sizeof(float));
    out->data = (const char *)out->copy;

    bool ok = out->copy || raise_no_memory();
    for (size_t row = 0; ok && row < out->rows; row++)
        ok = copy_row(nested ? PyTuple_GetItem(items, (Py_ssize_t)row) : items, name, out->columns,
                      out->copy + row * out->columns);
    return ok;
}

static bool copy_list(PyObject *list, const char *name, tensor *out) {
    PyObject *items = PySequence_Tuple(list);
    bool ok = items && copy_rows(items, name, out);
    Py_XDECREF(items);
    return ok;
}

/* ---- Types and devices ---- */

bool has_dtype(const tensor *array, uint8_t code, uint8_t bits) {
    return array->dtype.code == code && array->dtype.bits == bits && array->dtype.lanes == 1;
}

static bool refuse_dtype(const char *name, const char *wanted, dl_dtype given, const char *advice) {
    static const char *const kinds[] = {"int", "uint", "float", "opaque", "bfloat", "complex"};
    char text[48] = "another type or byte order";
    if (given.lanes == 1 && given.code == DL_BOOL) PyOS_snprintf(text, sizeof text, "bool");
    if (given.lanes == 1 && given.code < DL_BOOL)
        PyOS_snprintf(text, sizeof text, "%s%d", kinds[given.code], given.bits);
    PyErr_Format(PyExc_TypeError, "%s must be %s, not %s; %s", name, wanted, text, advice);
    return false;
}

static bool check_on_host(const char *name, const tensor *array) {
    const char *device = "another";
    switch (array->device.type) {
    case DL_CPU:
    case DL_CUDA_HOST:
    case DL_ROCM_HOST:
        if (array->data || !array->rows || !array->columns) return true;
        raise_status(TOKDRAW_BAD_INPUT, "%s has a shape but no memory", name);
        return false;
    case DL_CUDA: device = "a CUDA"; break;
    case DL_METAL: device = "a Metal"; break;
    case DL_ROCM: device = "a ROCm"; break;
    default: break;
    }
    raise_status(TOKDRAW_BAD_INPUT, "%s must be on the CPU, not on %s device; use .cpu()", name,
                 device);
    return false;
}

bool check_device(const char *name, const tensor *array) {
    if (!array->stream) return check_on_host(name, array);
    if (array->device.type == DL_CUDA) return true;
    raise_status(TOKDRAW_BAD_INPUT, "%s must be on a CUDA device", name);
    return false;
}

bool borrow_floats(PyObject *object, const char *name, tensor *out) {
    if (is_list(object)) return copy_list(object, name, out) && check_device(name, out);
    if (!borrow_filled(object, name, -INFINITY, out)) return false;
    return has_dtype(out, DL_FLOAT, 32) || has_dtype(out, DL_FLOAT, 16) ||
           has_dtype(out, DL_BFLOAT, 16) ||
           refuse_dtype(name, "float32, float16 or bfloat16", out->dtype,
                        "use .float() or .astype(\"float32\")");
}

tokdraw_dtype float_dtype(const tensor *floats) {
    if (floats->dtype.code == DL_BFLOAT) return TOKDRAW_BF16;
    return floats->dtype.bits == 16 ? TOKDRAW_F16 : TOKDRAW_F32;
}

/* A mask may be longer than its row needs, as for a padded vocabulary. But one that has about an
 * entry for each token, all 0 or 1, holds flags and not bits. A device's entries cannot be seen. */
static bool holds_flags(const tensor *mask, size_t tokens) {
    size_t entry_size = mask->dtype.bits / 8, needed = (tokens + 31) / 32 * 4 / entry_size;
    if (!tokens || !mask->rows || mask->columns <= needed || 2 * mask->columns < tokens)
        return false;
    for (size_t row = 0; !mask->stream && row < mask->rows; row++) {
        const char *entries = mask->data + (Py_ssize_t)row * mask->row_stride;
        for (size_t i = 0; i < mask->columns; i++) {
            uint32_t entry = 0;
            if (entry_size == 1) entry = (unsigned char)entries[i];
            if (entry_size == 4) memcpy(&entry, entries + 4 * i, 4);
            if (entry > 1) return false;
        }
    }
    return true;
}

bool borrow_mask(PyObject *object, size_t tokens, tensor *out) {
    if (!borrow_filled(object, "a mask", 0, out)) return false;
    bool is_bytes = PyBytes_Check(object) || PyByteArray_Check(object);
    if (!is_bytes && !has_dtype(out, DL_INT, 32) && !has_dtype(out, DL_UINT, 32))
        return refuse_dtype("a mask", "bits in int32, uint32 or bytes", out->dtype,
                            "tokdraw.pack_mask makes one from token ids");
    if (holds_flags(out, tokens))
        return raise_status(TOKDRAW_BAD_INPUT,
                            "a mask holds a bit for each token, and this one has %zu entries for "
                            "%zu tokens; tokdraw.pack_mask makes one from token ids",
                            out->columns, tokens);

    bool whole_words = !is_bytes || out->columns % 4 == 0;
    if (is_bytes) out->columns /= 4;
    bool aligned = (uintptr_t)out->data % 4 == 0 && out->row_stride % 4 == 0;
    if (whole_words && (aligned || !out->columns)) return true;
    raise_status(TOKDRAW_BAD_INPUT, "a mask must be whole, aligned 32-bit words");
    return false;
}
