/* The fuzz targets. Each takes any bytes, and fails through cmocka if a promise is broken. */
#ifndef TESTS_FUZZ_TARGETS_H
#define TESTS_FUZZ_TARGETS_H

#include "fuzz/input.h"

typedef struct fuzz_target {
    const char *name; /* of its corpus too */
    void (*run)(fuzz_input input);
    bool (*start)(void); /* may be NULL; false if this build or machine cannot run it */
} fuzz_target;

/* From index 0; NULL past the last. */
const fuzz_target *fuzz_target_at(size_t index);

void fuzz_npy(fuzz_input input);
void fuzz_safetensors(fuzz_input input);
void fuzz_numbers(fuzz_input input);
void fuzz_preset(fuzz_input input);
void fuzz_gguf(fuzz_input input);
void fuzz_values(fuzz_input input);
void fuzz_run(fuzz_input input);
void fuzz_server(fuzz_input input);
bool fuzz_server_start(void);
void fuzz_stop(fuzz_input input);
void fuzz_stages(fuzz_input input);
void fuzz_head(fuzz_input input);
void fuzz_saved(fuzz_input input);

#endif
