#include "mirror.h"

#include "batch/batch.h"
#include "rules/dtype.h"
#include "sequence/step.h"

#include <stdio.h>
#include <stdlib.h>

void mirror_require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "mirror: %s (%s)\n", otherwise, cudaGetErrorString(cudaGetLastError()));
    abort();
}

bool mirror_same(double a, double b) {
    return tkd_double_bits(a) == tkd_double_bits(b) || (isnan(a) && isnan(b));
}

tokdraw_cuda *mirror_cuda(void) {
    tokdraw_error error = {TOKDRAW_OK, ""};
    tokdraw_cuda *cuda = tokdraw_cuda_new(-1, &error);
    mirror_require(cuda, error.message);
    return cuda;
}

tokdraw_vocab *mirror_vocab(size_t size) {
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    spec.token_count = size;
    tokdraw_vocab *vocab = tokdraw_vocab_new(&spec, NULL);
    mirror_require(vocab, "no vocabulary");
    return vocab;
}

tokdraw_sequence *mirror_sequence(const tokdraw_vocab *vocab, const char *json,
                                  const int32_t *prompt, size_t count) {
    tokdraw_error error = {TOKDRAW_OK, ""};
    tokdraw_params *params = tokdraw_params_new(NULL, &error);
    bool set = params && !tokdraw_params_set_json(params, NULL, json, strlen(json), &error);
    tokdraw_sampler *sampler = set ? tokdraw_sampler_new(params, vocab, &error) : NULL;
    tokdraw_sequence *sequence =
        sampler ? tokdraw_sequence_new(sampler, prompt, count, &error) : NULL;
    mirror_require(sequence, error.message);
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    return sequence;
}

static void copy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    mirror_require(!cudaMemcpyAsync(to, from, size, kind, NULL) && !cudaStreamSynchronize(NULL),
                   "a copy failed");
}

void *mirror_upload(const void *bytes, size_t size) {
    void *device = NULL;
    mirror_require(!cudaMalloc(&device, size ? size : 1), "no device memory");
    if (bytes) copy(device, bytes, size, cudaMemcpyHostToDevice);
    return device;
}

void mirror_download(void *bytes, const void *device, size_t size) {
    copy(bytes, device, size, cudaMemcpyDeviceToHost);
}

static size_t output_size(const tokdraw_request *request) {
    if (!request->sequence) return 0;
    return (size_t)tkd_sequence_plan(request->sequence)->vocab_size * sizeof(float);
}

static tokdraw_request upload_request(tokdraw_request request) {
    if (request.mask) {
        request.mask = mirror_upload(request.mask, request.mask_words * sizeof *request.mask);
    }
    if (request.probs) request.probs = mirror_upload(request.probs, output_size(&request));
    if (request.logprobs) request.logprobs = mirror_upload(request.logprobs, output_size(&request));
    return request;
}

static void download_request(tokdraw_request host, tokdraw_request device) {
    if (host.probs) mirror_download(host.probs, device.probs, output_size(&host));
    if (host.logprobs) mirror_download(host.logprobs, device.logprobs, output_size(&host));
    cudaFree((void *)device.mask);
    cudaFree(device.probs);
    cudaFree(device.logprobs);
}

static void check_tokens(const tokdraw_batch *batch, const int32_t *device_tokens) {
    for (size_t i = 0; i < batch->count; i++) {
        int32_t token;
        mirror_download(&token, device_tokens + i, sizeof token);
        mirror_require(token == batch->results[i].token, "the device holds another token");
    }
}

tokdraw_status mirror_sample(tokdraw_cuda *cuda, const tokdraw_batch *batch, tokdraw_error *error) {
    tokdraw_batch moved;
    tokdraw_status status = tkd_batch_read(&moved, batch, error);
    if (status || moved.count == 0) return status;

    size_t size = (moved.rows - 1) * moved.row_stride + moved.columns * tkd_dtype_size(moved.dtype);
    size_t shift = (uintptr_t)batch->logits % 16;
    char *logits = mirror_upload(NULL, shift + size);
    int32_t *tokens = mirror_upload(NULL, moved.count * sizeof *tokens);
    tokdraw_request *requests = calloc(moved.count, sizeof *requests);
    mirror_require(requests, "no memory");
    for (size_t i = 0; i < moved.count; i++) requests[i] = upload_request(batch->requests[i]);
    moved.logits = logits + shift;
    moved.requests = requests;

    cudaStream_t stream = NULL;
    mirror_require(
        !cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) &&
            !cudaMemcpyAsync(logits + shift, batch->logits, size, cudaMemcpyHostToDevice, stream),
        "a copy failed");
    status = tokdraw_cuda_enqueue(cuda, &moved, tokens, stream, error);
    if (!status) {
        status = tokdraw_cuda_collect(cuda, error);
        check_tokens(&moved, tokens);
    }
    for (size_t i = 0; i < moved.count; i++) download_request(batch->requests[i], requests[i]);
    free(requests);
    cudaStreamDestroy(stream);
    cudaFree(tokens);
    cudaFree(logits);
    return status;
}
