/* A preset file, in a form that tokdraw_params_load_preset reads. */
#ifndef TOKDRAW_FORMATS_PRESET_H
#define TOKDRAW_FORMATS_PRESET_H

#include "tokdraw.h"

typedef struct preset {
    const char *path; /* borrowed */
    char *text;       /* YAML and GGUF have become JSON */
    size_t length;
} preset;

/* "-" is standard input. */
bool preset_read(const char *path, preset *out, tokdraw_error *error);
bool preset_apply(const preset *loaded, tokdraw_params *params, tokdraw_error *error);
void preset_free(preset *loaded);

/* All three. */
bool preset_load(const char *path, tokdraw_params *params, tokdraw_error *error);

#endif
