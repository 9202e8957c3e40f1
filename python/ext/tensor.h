/* Borrows a one- or two-dimensional array from a Python object, without copying it. */
#ifndef TOKDRAW_PYTHON_TENSOR_H
#define TOKDRAW_PYTHON_TENSOR_H

#include "binding.h"
#include "dlpack.h"

typedef struct tensor {
    /* Set before borrowing: 0 for host memory, or the CUDA stream that will use the array, as
     * DLPack numbers it. The producer then orders its own work before that stream's. */
    uintptr_t stream;

    const char *data;
    dl_device device;
    dl_dtype dtype;
    int dimensions;
    size_t rows; /* 1 for one dimension */
    size_t columns;
    Py_ssize_t row_stride; /* in bytes; may be zero or negative */

    /* What keeps the memory alive: at most one of these. */
    Py_buffer buffer;
    dl_versioned *exported;
    PyObject *capsule;
    float *copy;
} tensor;

/* Each of these fills a zeroed tensor, which the caller must release, also after a failure. `name`
 * is the argument's, for messages. */

/* An array of any type on any device, by the buffer protocol or DLPack. */
bool borrow_tensor(PyObject *object, const char *name, tensor *out);

/* f32, f16 or bf16, where `stream` says. Lists, of numbers or of rows, are copied. */
bool borrow_floats(PyObject *object, const char *name, tensor *out);

/* Aligned 32-bit words, where `stream` says, from integers of that width or from bytes. `tokens` is
 * the length of the row that it is for, or 0 if that is not known. */
bool borrow_mask(PyObject *object, size_t tokens, tensor *out);

void release_tensor(tensor *borrowed);

bool has_dtype(const tensor *array, uint8_t code, uint8_t bits);

/* That the array is where its `stream` says. */
bool check_device(const char *name, const tensor *array);

/* Of a tensor from borrow_floats. */
tokdraw_dtype float_dtype(const tensor *floats);

#endif
