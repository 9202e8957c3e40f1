/* The reader of each format. Use them through logits.h and preset.h. */
#ifndef TOKDRAW_FORMATS_READERS_H
#define TOKDRAW_FORMATS_READERS_H

#include "formats/fail.h"
#include "formats/file.h"
#include "formats/logits.h"
#include "formats/value.h"

#define MAX_PRESET_SIZE (16 * MIB)

bool npy_parse(tkd_span file, logits_table *table, tokdraw_error *error);
bool safetensors_parse(tkd_span file, const char *name, logits_table *table, tokdraw_error *error);

/* Numbers in brackets, as JSON, Python, NumPy and PyTorch write them. */
bool lists_parse(tkd_span text, logits_table *table, tokdraw_error *error);

/* A row a line, or one column. Lines end in LF. */
bool lines_parse(tkd_span text, logits_table *table, tokdraw_error *error);

/* The member of a JSON object that holds logits: `name`, else "logits", else the only one.
 * NULL on failure. */
const tkd_value *choose_tensor(const tkd_value *object, const char *name, tokdraw_error *error);

/* `text` is terminated. `file` is just past the magic, and only general.sampling.* is taken. */
bool yaml_to_json(tkd_span text, tkd_buffer *json, tokdraw_error *error);
bool gguf_to_json(FILE *file, tkd_buffer *json, tokdraw_error *error);

static inline uint64_t load_unsigned(const char *bytes, size_t size, bool big_endian) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (unsigned char)bytes[big_endian ? i : size - 1 - i];
    return value;
}

/* Of 4 or 8 bytes. */
static inline double float_of_bits(uint64_t bits, size_t size) {
    float narrow;
    double wide;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return size == 4 ? narrow : wide;
}

#endif
