/* tokdraw.sample for one row of host logits. Making a Python object of each step would cost as much
 * as the library's own work, so the usual case makes none. _sample.py handles all the others. */
#include "context.h"
#include "tensor.h"

static const tokdraw_vocab *plain_vocab(Context *self, size_t size) {
    if (self->plain_vocab && tokdraw_vocab_size(self->plain_vocab) == size)
        return self->plain_vocab;
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    spec.token_count = size;
    tokdraw_error error;
    tokdraw_vocab_free(self->plain_vocab);
    self->plain_vocab = tokdraw_vocab_new(&spec, &error);
    if (!self->plain_vocab) raise_error(&error);
    return self->plain_vocab;
}

static tokdraw_sampler *compile(Context *self, PyObject *settings, size_t vocab_size) {
    tokdraw_error error;
    tokdraw_params *params = tokdraw_params_new(NULL, &error);
    if (!params) return (tokdraw_sampler *)raise_error(&error);
    const tokdraw_vocab *vocab =
        add_source(params, settings, "keywords", NULL) ? plain_vocab(self, vocab_size) : NULL;
    tokdraw_sampler *sampler = vocab ? tokdraw_sampler_new(params, vocab, &error) : NULL;
    if (vocab && !sampler) raise_error(&error);
    tokdraw_params_free(params);
    return sampler;
}

static PyObject *draw(Context *self, const tensor *logits, const tokdraw_sequence *sequence) {
    tokdraw_request request = {.sequence = sequence};
    tokdraw_result result;
    tokdraw_batch call = TOKDRAW_BATCH_INIT;
    call.logits = logits->data;
    call.dtype = float_dtype(logits);
    call.rows = call.count = 1;
    call.columns = logits->columns;
    call.requests = &request;
    call.results = &result;

    tokdraw_error error;
    if (!call_sample(self, &call, &error)) return NULL;
    return error.code == TOKDRAW_OK ? PyLong_FromLong(result.token) : raise_error(&error);
}

static PyObject *start_and_draw(Context *self, const tensor *logits, const tokdraw_sampler *sampler,
                                PyObject *prompt_object) {
    id_array prompt;
    PyObject *token = NULL;
    if (read_ids(prompt_object, "prompt", &prompt)) {
        tokdraw_error error;
        tokdraw_sequence *sequence =
            tokdraw_sequence_new(sampler, prompt.ids, prompt.count, &error);
        token = sequence ? draw(self, logits, sequence) : raise_error(&error);
        tokdraw_sequence_free(sequence);
    }
    PyMem_Free(prompt.ids);
    return token;
}

static PyObject *sample_row(Context *self, const tensor *logits, PyObject *prompt,
                            PyObject *settings) {
    tokdraw_sampler *sampler = compile(self, settings, logits->columns);
    if (!sampler) return NULL;
    PyObject *token = tokdraw_sampler_warning(sampler, 0)
                          ? Py_NewRef(Py_None)
                          : start_and_draw(self, logits, sampler, prompt);
    tokdraw_sampler_free(sampler);
    return token;
}

PyObject *context_try_one_call(Context *self, PyObject *arguments) {
    PyObject *logits_object = NULL, *prompt = NULL, *settings = NULL, *token = NULL;
    if (!PyArg_ParseTuple(arguments, "OOO!", &logits_object, &prompt, &PyDict_Type, &settings))
        return NULL;
    tensor logits = {0};
    if (borrow_floats(logits_object, "logits", &logits) && logits.dimensions == 1) {
        token = sample_row(self, &logits, prompt, settings);
    } else if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
        token = Py_NewRef(Py_None);
    }
    release_tensor(&logits);
    return token;
}
