#include "formats/readers.h"
#include "text/utf8.h"

#include <math.h>

#define MAX_FILE_SIZE (2048 * MIB)

static const char *const dtype_names[] = {"f32", "f16", "bf16"};

void logits_free(logits_table *table) {
    free(table->data);
    *table = (logits_table){0};
}

tokdraw_batch logits_batch(const logits_table *table, const tokdraw_request *requests,
                           tokdraw_result *results, size_t count) {
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = table->data;
    batch.dtype = table->dtype;
    batch.rows = table->rows;
    batch.columns = table->columns;
    batch.requests = requests;
    batch.results = results;
    batch.count = count;
    return batch;
}

const void *logits_row(const logits_table *table, size_t row) {
    size_t item_size = table->dtype == TOKDRAW_F32 ? sizeof(float) : sizeof(uint16_t);
    return (const char *)table->data + row * table->columns * item_size;
}

const char *logits_dtype_name(tokdraw_dtype dtype) { return dtype_names[dtype]; }

static uint16_t nearest_f16(float value) {
    if (isnan(value)) return 0x7e00;
    int sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (magnitude >= 65520.0f) return (uint16_t)(sign | 0x7c00);
    /* In units of the last place. One that rounds up to 2048 carries into the exponent. */
    int exponent = magnitude < 0x1p-14f ? -14 : ilogbf(magnitude);
    int units = (int)rintf(ldexpf(magnitude, 10 - exponent));
    return (uint16_t)(sign | ((exponent + 14) * 1024 + units));
}

static uint16_t nearest_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

bool logits_convert(logits_table *table, const char *name, tokdraw_error *error) {
    if (!name) return true;
    tokdraw_dtype dtype = TOKDRAW_F32;
    while (!tkd_is_among(tkd_span_of(name), dtype_names[dtype]))
        if (dtype++ == TOKDRAW_BF16)
            return FAIL_INPUT(error, "expected f32, f16 or bf16, not \"%s\"", name);
    if (table->dtype == dtype) return true;
    if (table->dtype != TOKDRAW_F32)
        return FAIL_INPUT(error, "the logits are %s already", dtype_names[table->dtype]);
    for (size_t i = 0; i < table->rows * table->columns; i++) {
        uint16_t narrow =
            (dtype == TOKDRAW_F16 ? nearest_f16 : nearest_bf16)(((float *)table->data)[i]);
        memcpy((char *)table->data + i * sizeof narrow, &narrow, sizeof narrow);
    }
    table->dtype = dtype;
    return true;
}

const tkd_value *choose_tensor(const tkd_value *object, const char *name, tokdraw_error *error) {
    const tkd_value *named = tkd_get(object, name ? name : "logits"), *only = NULL;
    if (named->kind != TKD_NULL) return named;
    char names[300] = "";
    size_t count = 0;
    for (size_t i = 0; i < object->count; i++) {
        tkd_span key = tkd_key_at(object, i);
        if (tkd_spells(key, "__metadata__")) continue;
        only = tkd_member_at(object, i);
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%.*s", count++ ? ", " : "",
                 (int)key.length, key.bytes);
    }
    if (count == 1 && !name) return only;
    error_set(error, TOKDRAW_BAD_INPUT, "no tensor is named \"%s\"; %s%s", name ? name : "logits",
              count ? "name one of: " : "it holds no tensors", names);
    return NULL;
}

static bool parse_object(tkd_span text, const char *name, logits_table *table,
                         tokdraw_error *error) {
    tkd_arena arena;
    tkd_value object;
    tkd_arena_init(&arena);
    const tkd_value *list =
        value_split(text, &arena, &object, error) ? choose_tensor(&object, name, error) : NULL;
    bool ok = list && lists_parse(tkd_text_of(list), table, error);
    tkd_arena_release(&arena);
    return ok;
}

static void replace_all(tkd_buffer *text, const char *old, char replacement) {
    char *from = strstr(text->bytes, old), *to = from;
    if (!from) return;
    while (*from) {
        bool matches = !strncmp(from, old, strlen(old));
        *to++ = (char)(matches ? replacement : *from);
        from += matches ? strlen(old) : 1;
    }
    tkd_cut_at(text, (size_t)(to - text->bytes));
}

static bool parse_text(tkd_buffer *file, const char *name, logits_table *table,
                       tokdraw_error *error) {
    if (tkd_decode_text(file, error))
        return FAIL_IN(error, "not .npy or safetensors, and as JSON or plain numbers");
    replace_all(file, "\u00a0", ' ');  /* pasted text has no-break spaces */
    replace_all(file, "\u2212", '-');  /* and a typographer's minus */
    replace_all(file, "\r\r\n", '\n'); /* Python's csv module on Windows */
    tkd_unify_line_ends(file);
    tkd_span lines = tkd_without_fence(tkd_contents(file)), text = tkd_trim(lines);
    if (tkd_starts_with(tkd_json_start(text), "{")) return parse_object(lines, name, table, error);
    if (name) return FAIL_INPUT(error, "has no named tensors, so none is named \"%s\"", name);
    if (tkd_starts_with(text, "tensor([") || tkd_starts_with(text, "array([")) {
        const char *list = strchr(text.bytes, '['), *closer = strrchr(list, ']');
        text = (tkd_span){list, closer ? (size_t)(closer + 1 - list) : strlen(list)};
    }
    return tkd_starts_with(text, "[") ? lists_parse(text, table, error)
                                      : lines_parse(tkd_contents(file), table, error);
}

static bool parse(tkd_buffer *file, const char *name, logits_table *table, tokdraw_error *error) {
    tkd_span bytes = tkd_contents(file);
    /* safetensors has no magic string, but no text has the NULs of a 64-bit length. */
    if (bytes.length > 8 && !memcmp(bytes.bytes + 4, "\0\0\0\0{", 5))
        return safetensors_parse(bytes, name, table, error);
    if (tkd_starts_with(bytes, "\x93NUMPY"))
        return name ? FAIL_INPUT(error, "a .npy file has no tensor named \"%s\"", name)
                    : npy_parse(bytes, table, error);
    if (tkd_starts_with(bytes, "PK\3\4"))
        return FAIL_INPUT(error, "a zip archive (.npz, .pt or .xlsx); save the logits with "
                                 "numpy.save, as safetensors or as plain numbers");
    if (tkd_starts_with(bytes, "\x1f\x8b")) return FAIL_INPUT(error, "compressed; gunzip it");
    if (tkd_starts_with(bytes, "GGUF")) return FAIL_INPUT(error, "a GGUF model, not logits");
    return parse_text(file, name, table, error);
}

bool logits_read(const char *path, const char *name, logits_table *table, tokdraw_error *error) {
    tkd_buffer file = {0};
    bool ok = file_read(path, MAX_FILE_SIZE, &file, error) && parse(&file, name, table, error);
    tkd_buffer_free(&file);
    if (ok && table->columns == 1 && table->rows > 1) {
        ok = FAIL_INPUT(error,
                        "holds %zu rows of one logit; the last dimension is the vocabulary, "
                        "so transpose the array",
                        table->rows);
        logits_free(table);
    }
    return ok || FAIL_IN(error, "%s", file_label(path));
}
