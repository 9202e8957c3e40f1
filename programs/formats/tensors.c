/* Arrays of floats in binary files: NumPy's .npy, and safetensors. */
#include "formats/readers.h"

enum { MAX_RANK = 8, MAX_HEADER_MIB = 16 };

typedef struct tensor {
    size_t item_size; /* 2, 4 or 8 */
    bool bf16, big_endian, column_major;
    size_t rank;
    uint64_t shape[MAX_RANK];
} tensor;

static bool add_dimension(tensor *layout, uint64_t size, tokdraw_error *error) {
    if (layout->rank == MAX_RANK)
        return FAIL(error, TOKDRAW_LIMIT, "more dimensions than the limit of %d", MAX_RANK);
    layout->shape[layout->rank++] = size;
    return true;
}

static bool check_size(const tensor *layout, size_t length, tokdraw_error *error) {
    if (!layout->rank) return FAIL_INPUT(error, "holds a single number, not a row of logits");
    double needed = (double)layout->item_size; /* cannot overflow, and is exact where it matters */
    for (size_t i = 0; i < layout->rank; i++) needed *= (double)layout->shape[i];
    if (needed == 0) return FAIL_INPUT(error, "holds no logits");
    if (needed == (double)length) return true;
    return FAIL_INPUT(error, "%s: the shape needs %.15g bytes of data, and there are %zu",
                      needed > (double)length ? "cut short" : "more than one array", needed,
                      length);
}

/* In column-major order the first index moves fastest, so a row's digits are reversed. */
static size_t column_major_start(const tensor *layout, size_t row) {
    size_t start = 0;
    for (size_t i = layout->rank - 1; i-- > 0;) {
        size_t size = (size_t)layout->shape[i];
        start = start * size + row % size;
        row /= size;
    }
    return start;
}

static bool load(const tensor *layout, tkd_span bytes, logits_table *table, tokdraw_error *error) {
    if (!check_size(layout, bytes.length, error)) return false;
    size_t size = layout->item_size, columns = (size_t)layout->shape[layout->rank - 1];
    size_t rows = bytes.length / size / columns, step = layout->column_major ? rows : 1;
    void *data = malloc(size == 8 ? bytes.length / 2 : bytes.length);
    if (!data) return FAIL_MEMORY(error);
    for (size_t row = 0, to = 0; row < rows; row++) {
        size_t from = layout->column_major ? column_major_start(layout, row) : to;
        for (size_t column = 0; column < columns; column++, from += step, to++) {
            uint64_t bits = load_unsigned(bytes.bytes + from * size, size, layout->big_endian);
            if (size == 2) ((uint16_t *)data)[to] = (uint16_t)bits;
            if (size > 2) ((float *)data)[to] = (float)float_of_bits(bits, size);
        }
    }
    tokdraw_dtype half = layout->bf16 ? TOKDRAW_BF16 : TOKDRAW_F16;
    *table = (logits_table){data, size == 2 ? half : TOKDRAW_F32, rows, columns};
    return true;
}

/* Where the key's value starts in a Python dict, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool read_npy_header(const char *header, tensor *layout, tokdraw_error *error) {
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    if (*type == '[') return FAIL_INPUT(error, "holds records, not an array of floats");
    size_t length = strcspn(type, "'\"");
    if (length != 3 || !strchr("<>", type[0]) || type[1] != 'f' || !strchr("248", type[2]))
        return FAIL_INPUT(error, "holds the type '%.*s'; logits are float16, float32 or float64",
                          (int)(length < 20 ? length : 20), type);
    layout->big_endian = type[0] == '>';
    layout->item_size = (size_t)(type[2] - '0');
    layout->column_major = !strncmp(order, "True", 4);
    const char *at = value_of(header, "shape");
    bool readable = *at == '(' && (layout->column_major || !strncmp(order, "False", 5));
    for (char *end; tkd_is_digit(*(at += strspn(at, "(L, "))); at = end) /* Python 2 wrote 3L */
        if (!add_dimension(layout, strtoull(at, &end, 10), error)) return false;
    return (readable && *at == ')') ||
           FAIL_INPUT(error, "the .npy header has no readable shape or fortran_order");
}

/* A magic string, a version, the length of a Python dict, that dict, the data. */
bool npy_parse(tkd_span file, logits_table *table, tokdraw_error *error) {
    if (file.length < 12) return FAIL_INPUT(error, "cut short in the .npy header");
    int version = (unsigned char)file.bytes[6];
    if (version < 1 || version > 3) return FAIL_INPUT(error, "unknown .npy version %d", version);
    size_t start = version == 1 ? 10 : 12;
    size_t size = (size_t)load_unsigned(file.bytes + 8, start - 8, false);
    if (size > file.length - start) return FAIL_INPUT(error, "cut short in the .npy header");
    char *header = strndup(file.bytes + start, size);
    tensor layout = {0};
    bool ok = header ? read_npy_header(header, &layout, error) : FAIL_MEMORY(error);
    free(header);
    return ok && load(&layout, tkd_span_after(file, start + size), table, error);
}

static bool load_entry(const tkd_value *entry, tkd_span data, logits_table *table,
                       tokdraw_error *error) {
    const tkd_value *type = tkd_get(entry, "dtype"), *shape = tkd_get(entry, "shape");
    const tkd_value *offsets = tkd_get(entry, "data_offsets");
    if (type->kind != TKD_STRING || !tkd_is_among(tkd_text_of(type), "F16 BF16 F32 F64"))
        return FAIL_INPUT(error, "holds the type %s; logits are F16, BF16, F32 or F64",
                          tkd_show_value(type).text);
    tensor layout = {.bf16 = type->count == 4};
    layout.item_size = type->bytes[1] == '6' ? 8 : type->bytes[1] == '3' ? 4 : 2;
    if (!value_expect(shape, TKD_LIST, error)) return FAIL_IN(error, "shape");
    for (size_t i = 0, size; i < shape->count; i++)
        if (!value_size(&shape->items[i], 0, SIZE_MAX, &size, error) ||
            !add_dimension(&layout, size, error))
            return FAIL_IN(error, "shape");
    size_t start, end;
    if (offsets->kind != TKD_LIST || offsets->count != 2 ||
        !value_size(&offsets->items[0], 0, SIZE_MAX, &start, error) ||
        !value_size(&offsets->items[1], start, SIZE_MAX, &end, error))
        return FAIL_INPUT(error, "the tensor has no readable data_offsets");
    if (end > data.length)
        return FAIL_INPUT(error, "cut short: the tensor ends past the file's end");
    return load(&layout, (tkd_span){data.bytes + start, end - start}, table, error);
}

/* The length of a JSON header, that header, the tensors' data. */
bool safetensors_parse(tkd_span file, const char *name, logits_table *table, tokdraw_error *error) {
    tkd_span text = {file.bytes + 8, (size_t)load_unsigned(file.bytes, 8, false)};
    if (text.length > file.length - 8)
        return FAIL_INPUT(error, "cut short in the safetensors header");
    if (text.length > MAX_HEADER_MIB * MIB)
        return FAIL(error, TOKDRAW_LIMIT, "a header past the limit of %d MiB", MAX_HEADER_MIB);
    tkd_arena arena;
    tkd_value header;
    tkd_arena_init(&arena);
    bool ok = value_parse(text, &arena, &header, error) || FAIL_IN(error, "the safetensors header");
    const tkd_value *entry = ok ? choose_tensor(&header, name, error) : NULL;
    ok = entry && load_entry(entry, tkd_span_after(file, 8 + text.length), table, error);
    tkd_arena_release(&arena);
    return ok;
}
