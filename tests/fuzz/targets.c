#include "fuzz/targets.h"

static const fuzz_target targets[] = {
    {"npy", fuzz_npy, NULL},         {"safetensors", fuzz_safetensors, NULL},
    {"numbers", fuzz_numbers, NULL}, {"preset", fuzz_preset, NULL},
    {"gguf", fuzz_gguf, NULL},       {"values", fuzz_values, NULL},
    {"run", fuzz_run, NULL},         {"server", fuzz_server, fuzz_server_start},
    {"stop", fuzz_stop, NULL},       {"stages", fuzz_stages, NULL},
    {"head", fuzz_head, NULL},       {"saved", fuzz_saved, NULL}};

const fuzz_target *fuzz_target_at(size_t index) {
    return index < sizeof targets / sizeof *targets ? &targets[index] : NULL;
}
