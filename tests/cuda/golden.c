/* The golden generations, from slots. Each line's twelve steps are on the stream before the host
 * looks at any. It needs no test library, so that it builds wherever there is a GPU. */
#include "mirror.h"
#include "rules/maths.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 12 };

/* TOKDRAW_BAD_PARAMETER if the settings cannot run in a slot. */
static tokdraw_status generate(size_t size, const char *settings, int32_t tokens[STEPS]) {
    float *logits = malloc(size * sizeof *logits);
    mirror_require(logits, "no memory");
    for (uint32_t i = 0; i < size; i++) {
        logits[i] = (float)(-1.25 * tkd_log((((i + 1) * 2654435761u >> 16) + 0.5) / 65536) - 2);
    }
    tokdraw_vocab *vocab = mirror_vocab(size);
    tokdraw_sequence *sequence = mirror_sequence(vocab, settings, NULL, 0);
    tokdraw_cuda *cuda = mirror_cuda();
    tokdraw_cuda_capacity capacity = {sizeof capacity, vocab, 1, .history = STEPS};
    void *device_logits = mirror_upload(logits, size * sizeof *logits);
    int32_t slot_and_tokens[1 + STEPS] = {0};
    int32_t *device = mirror_upload(slot_and_tokens, sizeof slot_and_tokens);

    tokdraw_status status = tokdraw_cuda_reserve(cuda, &capacity, NULL);
    if (!status) status = tokdraw_cuda_admit(cuda, 0, sequence, NULL, NULL);
    tokdraw_cuda_rows rows = {sizeof rows, 1, device_logits, .columns = size, .slots = device};
    for (size_t step = 0; step < STEPS && !status; step++) {
        rows.tokens = device + 1 + step;
        status = tokdraw_cuda_step(cuda, &rows, NULL, NULL);
    }
    mirror_download(tokens, device + 1, STEPS * sizeof *tokens);
    tokdraw_cuda_free(cuda);
    cudaFree(device);
    cudaFree(device_logits);
    tokdraw_sequence_free(sequence);
    tokdraw_vocab_free(vocab);
    free(logits);
    return status;
}

static int passed, failed, skipped;

static void check_file(const char *path) {
    FILE *file = fopen(path, "r");
    mirror_require(file, path);
    for (char line[1024], *settings; fgets(line, sizeof line, file);) {
        size_t size = strtoul(line, &settings, 10);
        char *wanted = strchr(settings + 1, '\t');
        *wanted++ = '\0';
        int32_t tokens[STEPS];
        tokdraw_status status = generate(size, settings, tokens);
        bool same = !status;
        for (size_t step = 0; step < STEPS; step++)
            same &= tokens[step] == strtol(wanted, &wanted, 10);
        bool refused = status == TOKDRAW_BAD_PARAMETER;
        if (!same) printf("%s%s\n", refused ? "SKIPPED, as no slot takes it:" : "FAILED", settings);
        ++*(same ? &passed : refused ? &skipped : &failed);
    }
    mirror_require(!fclose(file), path);
}

int main(void) {
    check_file(TOKDRAW_SOURCE_DIR "/tests/golden/generations.txt");
    check_file(TOKDRAW_SOURCE_DIR "/tests/golden/watermarks.txt");
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed || passed < 50;
}
