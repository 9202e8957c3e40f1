/* The sampling settings in a GGUF model's metadata. The weights are never read. */
#include "formats/readers.h"

#include <inttypes.h>

enum { U8, I8, U16, I16, U32, I32, F32, BOOLEAN, STRING, ARRAY, U64, I64, F64, TYPE_COUNT };
static const size_t type_sizes[TYPE_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
enum { MAX_DEPTH = 8, MAX_TEXT = 1024 };

typedef struct gguf_reader {
    FILE *file;
    bool big_endian;
    tokdraw_error *error;
} gguf_reader;

static bool read_bytes(gguf_reader *in, void *bytes, size_t count) {
    return fread(bytes, 1, count, in->file) == count ||
           FAIL_INPUT(in->error, "cut short in the GGUF metadata");
}

static bool read_unsigned(gguf_reader *in, size_t size, uint64_t *value) {
    char bytes[8];
    if (!read_bytes(in, bytes, size)) return false;
    *value = load_unsigned(bytes, size, in->big_endian);
    return true;
}

static bool read_type(gguf_reader *in, uint64_t *type) {
    return read_unsigned(in, 4, type) &&
           (*type < TYPE_COUNT || FAIL_INPUT(in->error, "unknown GGUF value type %" PRIu64, *type));
}

/* `text` is whole only if the length is at most MAX_TEXT. A longer one is read past. */
static bool read_string(gguf_reader *in, char text[static MAX_TEXT], uint64_t *length) {
    if (!read_unsigned(in, 8, length)) return false;
    for (uint64_t left = *length, part; left; left -= part) {
        part = left < MAX_TEXT ? left : MAX_TEXT;
        if (!read_bytes(in, text, (size_t)part)) return false;
    }
    return true;
}

static bool skip_value(gguf_reader *in, uint64_t type, int depth) {
    char unused[MAX_TEXT];
    uint64_t count;
    if (type == STRING) return read_string(in, unused, &count);
    if (type != ARRAY) return read_bytes(in, unused, type_sizes[type]);
    if (depth == MAX_DEPTH)
        return FAIL(in->error, TOKDRAW_LIMIT, "arrays nested past the limit of %d", MAX_DEPTH);
    if (!read_type(in, &type) || !read_unsigned(in, 8, &count)) return false;
    for (; count; count--)
        if (!skip_value(in, type, depth + 1)) return false;
    return true;
}

static bool copy_value(gguf_reader *in, const char *key, uint64_t type, tkd_buffer *json) {
    char text[MAX_TEXT];
    uint64_t bits;
    if (type == ARRAY) return FAIL_INPUT(in->error, "expected a number or a string, not an array");
    if (type == STRING) {
        if (!read_string(in, text, &bits)) return false;
        if (bits > MAX_TEXT)
            return FAIL(in->error, TOKDRAW_LIMIT, "past the limit of %d bytes", MAX_TEXT);
        tkd_json_text(json, key, (tkd_span){text, (size_t)bits});
        return true;
    }
    if (!read_unsigned(in, type_sizes[type], &bits)) return false;
    uint64_t sign = UINT64_C(1) << (8 * type_sizes[type] - 1);
    if (type == F32) /* 0.95, as its author typed it, not 0.949999988 */
        tkd_json_float(json, key, (float)float_of_bits(bits, 4));
    else if (type == F64)
        tkd_json_number(json, key, float_of_bits(bits, 8));
    else if (type == I8 || type == I16 || type == I32 || type == I64)
        tkd_json_integer(json, key, (int64_t)((bits ^ sign) - sign));
    else
        tkd_json_value(
            json, key,
            &(tkd_value){type == BOOLEAN ? TKD_BOOLEAN : TKD_UNSIGNED, .integer = (int64_t)bits});
    return true;
}

static bool read_header(gguf_reader *in, uint64_t *key_count) {
    uint64_t version, tensor_count;
    if (!read_unsigned(in, 4, &version)) return false;
    in->big_endian = version && !(version & 0xffffff); /* nothing else marks the byte order */
    if (in->big_endian) version >>= 24;
    if (version != 2 && version != 3)
        return FAIL_INPUT(in->error, "GGUF version %" PRIu64 "; only 2 and 3 are read", version);
    return read_unsigned(in, 8, &tensor_count) && read_unsigned(in, 8, key_count);
}

bool gguf_to_json(FILE *file, tkd_buffer *json, tokdraw_error *error) {
    gguf_reader in = {file, false, error};
    uint64_t count, length, type;
    if (!read_header(&in, &count)) return false;
    for (tkd_put(json, "{"); count; count--) {
        char key[MAX_TEXT + 1] = "";
        if (!read_string(&in, key, &length) || !read_type(&in, &type)) return false;
        if (length > MAX_TEXT || !tkd_starts_with(tkd_span_of(key), "general.sampling.")) {
            if (!skip_value(&in, type, 0)) return false;
        } else if (!copy_value(&in, key, type, json)) {
            return FAIL_IN(error, "%s", key);
        }
        if (json->length > MAX_PRESET_SIZE)
            return FAIL(error, TOKDRAW_LIMIT, "settings past the limit of %zu MiB",
                        MAX_PRESET_SIZE / MIB);
    }
    if (!tkd_put(json, "}")) return FAIL_MEMORY(error);
    return json->length > 2 || FAIL_INPUT(error, "this GGUF model has no general.sampling.* keys");
}
