/* tokdraw._core: the library's objects and tables. */
#include "tensor.h"
#include "trace.h"

PyTypeObject *params_type, *vocab_type, *sampler_type, *sequence_type, *result_type;
PyTypeObject *context_type, *head_type;
static PyTypeObject *beams_type;

static PyObject *parameter_rows(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *rows = PyList_New(0);
    for (size_t i = 0; rows && tokdraw_param_at(i); i++) {
        const tokdraw_param_info *row = tokdraw_param_at(i);
        if (!append_new(rows, Py_BuildValue("ssssssss", row->name, row->type, row->group,
                                            row->default_value, row->off_value, row->range,
                                            row->synonyms, row->help)))
            Py_CLEAR(rows);
    }
    return rows;
}

static PyObject *dialects(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && tokdraw_dialect_at(i); i++)
        if (!append_new(names, PyUnicode_FromString(tokdraw_dialect_at(i)))) Py_CLEAR(names);
    return names;
}

static PyObject *shape(PyObject *Py_UNUSED(module), PyObject *object) {
    tensor logits = {0};
    PyObject *sizes = NULL;
    if (borrow_floats(object, "logits", &logits)) {
        Py_ssize_t rows = (Py_ssize_t)logits.rows, columns = (Py_ssize_t)logits.columns;
        sizes = logits.dimensions == 2 ? Py_BuildValue("nn", rows, columns)
                                       : Py_BuildValue("On", Py_None, columns);
    }
    release_tensor(&logits);
    return sizes;
}

static PyMethodDef functions[] = {
    {"parameter_rows", parameter_rows, METH_NOARGS, "The rows of the parameter table."},
    {"dialects", dialects, METH_NOARGS, "The names of the dialects."},
    {"shape", shape, METH_O, "(rows, columns) of logits; rows is None for one dimension."},
    {"restore_result", AS_METHOD(restore_result), METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool fill_module(PyObject *module) {
#ifdef TOKDRAW_HAVE_CUDA
    static PyTypeObject *cuda_type;
    if (!add_type(module, &cuda_spec, &cuda_type)) return false;
#endif
    return add_errors(module) && add_trace_step_type(module) &&
           add_type(module, &params_spec, &params_type) &&
           add_type(module, &vocab_spec, &vocab_type) &&
           add_type(module, &sampler_spec, &sampler_type) &&
           add_type(module, &sequence_spec, &sequence_type) &&
           add_type(module, &result_spec, &result_type) &&
           add_type(module, &context_spec, &context_type) &&
           add_type(module, &head_spec, &head_type) && add_type(module, &beams_spec, &beams_type) &&
           add_beam_type(module) &&
           PyModule_AddStringConstant(module, "VERSION", tokdraw_version()) == 0 &&
           PyModule_AddIntConstant(module, "RESULTS_VERSION", TOKDRAW_RESULTS_VERSION) == 0;
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tokdraw._core", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
