/* Samples a batch that lies in host memory through the CUDA back end, real or shimmed. */
#ifndef TESTS_CUDA_MIRROR_H
#define TESTS_CUDA_MIRROR_H

#include "tokdraw_cuda.h"

/* Aborts unless it holds, with CUDA's last error. */
void mirror_require(bool holds, const char *otherwise);

/* To the bit, but for which NaN it is. */
bool mirror_same(double a, double b);

/* A device copy of `size` bytes, or rubbish if `bytes` is NULL. Free it with cudaFree. */
void *mirror_upload(const void *bytes, size_t size);
void mirror_download(void *bytes, const void *device, size_t size);

/* As tokdraw_sample. The rows keep their alignment and nothing follows the last, so that an overrun
 * is seen. It aborts if the tokens left on the device are not those of the results. */
tokdraw_status mirror_sample(tokdraw_cuda *cuda, const tokdraw_batch *batch, tokdraw_error *error);

#endif
