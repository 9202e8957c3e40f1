/* Short ways to the CUDA back end, real or shimmed, that need no test library. */
#ifndef TESTS_CUDA_MIRROR_H
#define TESTS_CUDA_MIRROR_H

#include "support/rows.h"
#include "tokdraw_cuda.h"

#include <cuda_runtime_api.h>

/* Aborts unless it holds, with CUDA's last error. */
void mirror_require(bool holds, const char *otherwise);

/* To the bit, but for which NaN it is. */
bool mirror_same(double a, double b);

/* These abort on failure. The vocabulary has no texts or end tokens. */
tokdraw_cuda *mirror_cuda(void);
tokdraw_vocab *mirror_vocab(size_t size);
tokdraw_sequence *mirror_sequence(const tokdraw_vocab *vocab, const char *json,
                                  const int32_t *prompt, size_t count);

enum { LARGE_ROW = 128256 };

/* A row from data/, repeated to the length of Llama 3's. That makes it flatter than a real one. */
static inline void large_real_row(size_t index, float logits[LARGE_ROW]) {
    size_t size = real_row(index, logits);
    for (size_t i = size; i < LARGE_ROW; i++) logits[i] = logits[i - size];
}

/* A device copy of `size` bytes, or rubbish if `bytes` is NULL. Free it with cudaFree. */
void *mirror_upload(const void *bytes, size_t size);
void mirror_download(void *bytes, const void *device, size_t size);

/* As tokdraw_sample, on a batch in host memory, with no wait before the launch. The rows keep their
 * alignment and nothing follows the last, so that an overrun is seen. It aborts if the tokens left
 * on the device are not those of the results. */
tokdraw_status mirror_sample(tokdraw_cuda *cuda, const tokdraw_batch *batch, tokdraw_error *error);

#endif
