/* Rows of logits from a file: .npy, safetensors, JSON or plain numbers, told apart by content. */
#ifndef TOKDRAW_FORMATS_LOGITS_H
#define TOKDRAW_FORMATS_LOGITS_H

#include "tokdraw.h"

/* Packed rows in the host's byte order. f16 and bf16 stay as they are; f64 becomes f32. */
typedef struct logits_table {
    void *data;
    tokdraw_dtype dtype;
    size_t rows, columns;
} logits_table;

/* "-" is standard input. `name` is a tensor's in a safetensors file or a JSON object; NULL takes
 * "logits", or the only one. Leading dimensions are flattened into rows. */
bool logits_read(const char *path, const char *name, logits_table *table, tokdraw_error *error);

void logits_free(logits_table *table);

tokdraw_batch logits_batch(const logits_table *table, const tokdraw_request *requests,
                           tokdraw_result *results, size_t count);

const void *logits_row(const logits_table *table, size_t row);

/* Rounds an f32 table to "f16" or "bf16", ties to even. NULL, or its own type, does nothing. */
bool logits_convert(logits_table *table, const char *name, tokdraw_error *error);

const char *logits_dtype_name(tokdraw_dtype dtype);

#endif
