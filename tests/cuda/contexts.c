/* No call leaves a context current on a thread that had none, or makes one on another device. This
 * must be a process of its own, as it needs a CUDA that nothing has touched. */
#include "mirror.h"

#include <stdio.h>
#include <string.h>

static void find(const char *name, void *function_address) {
    void *found = NULL;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, NULL);
#else
    cudaGetDriverEntryPoint(name, &found, cudaEnableDefault, NULL);
#endif
    mirror_require(found, name);
    memcpy(function_address, (const void *)&found, sizeof found);
}

int main(void) {
    int count = 0, (*get_current)(void **context),
        (*get_state)(int device, unsigned *flags, int *on);
    mirror_require(!cudaGetDeviceCount(&count), "no device");
    tokdraw_vocab *vocab = mirror_vocab(10);
    tokdraw_sequence *sequence = mirror_sequence(vocab, "{}", NULL, 0);
    tokdraw_cuda_capacity capacity = {sizeof capacity, vocab, .slots = 1};
    tokdraw_batch empty = TOKDRAW_BATCH_INIT;
    tokdraw_error error = {TOKDRAW_OK, ""};
    tokdraw_cuda *cuda = tokdraw_cuda_new(count - 1, &error);
    bool worked = cuda && !tokdraw_cuda_reserve(cuda, &capacity, &error) &&
                  !tokdraw_cuda_admit(cuda, 0, sequence, NULL, &error) &&
                  !tokdraw_cuda_enqueue(cuda, &empty, NULL, NULL, &error) &&
                  tokdraw_cuda_ready(cuda) && !tokdraw_cuda_collect(cuda, &error);
    mirror_require(worked, error.message);
    tokdraw_cuda_free(cuda);
    tokdraw_sequence_free(sequence);
    tokdraw_vocab_free(vocab);

    find("cuCtxGetCurrent", (void *)&get_current);
    find("cuDevicePrimaryCtxGetState", (void *)&get_state);
    void *context = NULL;
    unsigned flags;
    int is_on = 0;
    mirror_require(!get_current(&context) && !context, "a context was left current");
    mirror_require(!get_state(0, &flags, &is_on) && is_on == (count == 1),
                   "device 0 has a context");
    printf("%s\n", count > 1 ? "2 passed" : "1 passed, 1 skipped: that needs a second GPU");
    return 0;
}
