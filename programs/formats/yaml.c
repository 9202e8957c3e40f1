/* YAML becomes a tree of values, in which an alias is a shared node, and that becomes JSON.
 * python/tokdraw/_presets.py reads it alike, and tests/cli/yaml_cases.json holds both to that. */
#include "formats/readers.h"

#include <errno.h>
#include <yaml.h>

enum { MAX_DEPTH = 64, MAX_VALUES = 1 << 20 };

/* What has been read so far, with aliases expanded. A search counts each value that it passes. */
typedef struct cost {
    size_t values, bytes;
} cost;

typedef struct anchor {
    const struct anchor *older;
    const char *name;
    tkd_value value;
    cost size;
} anchor;

typedef struct converter {
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    tkd_arena arena;
    const anchor *anchors;
    cost spent;
    tokdraw_error *error;
} converter;

#define FAIL_HERE(in, ...)                                                                         \
    (error_set((in)->error, __VA_ARGS__),                                                          \
     FAIL_IN((in)->error, "line %zu", (in)->event.start_mark.line + 1))

static bool advance(converter *in) {
    yaml_event_delete(&in->event);
    if (yaml_parser_parse(&in->parser, &in->event)) return true;
    if (!in->parser.problem) return FAIL_MEMORY(in->error);
    if (in->parser.error == YAML_READER_ERROR)
        return FAIL_INPUT(in->error, "not YAML: %s at byte %zu", in->parser.problem,
                          in->parser.problem_offset);
    /* libyaml does not mention the two causes that an editor does not show. */
    const char *hint = strstr(in->text, "\u00a0") ? "; the file has no-break spaces"
                       : strstr(in->text, "\n\t") ? "; indent with spaces, not tabs"
                                                  : "";
    return FAIL_INPUT(in->error, "not YAML: %s at line %zu%s", in->parser.problem,
                      in->parser.problem_mark.line + 1, hint);
}

static bool spend(converter *in, cost more) {
    in->spent = (cost){in->spent.values + more.values, in->spent.bytes + more.bytes};
    return (in->spent.values <= MAX_VALUES && in->spent.bytes <= MAX_PRESET_SIZE) ||
           FAIL_HERE(in, TOKDRAW_LIMIT, "it expands past the limit of %zu MiB or %d values",
                     MAX_PRESET_SIZE / MIB, MAX_VALUES);
}

/* Gives a scalar without quotes its type. Underscores may group a number's digits. */
static bool resolve(converter *in, const char *text, tkd_value *value) {
    char digits[128] = "", *end;
    const char *size = text + tkd_is_one_of(*text, "+-");
    if (!*text || tkd_is_among(tkd_span_of(text), "true yes on false no off null ~"))
        *value = tkd_unquoted(value);
    if (!tkd_is_one_of(*size, ".0123456789") || strlen(text) >= sizeof digits) return true;
    for (end = digits; *text; text++)
        if (*text != '_') *end++ = *text;
    if (tkd_parse_number(tkd_span_of(digits), value) && *size != '0') return true;
    errno = 0;
    int64_t prefixed = strtoll(digits, &end, 0); /* 0x is hexadecimal, and 0 octal */
    if (*end || errno) return true;
    if (value->kind == TKD_INTEGER && value->integer != prefixed)
        return FAIL_HERE(in, TOKDRAW_BAD_INPUT,
                         "%s is octal in YAML 1.1 and decimal in 1.2; drop the zero, or quote it",
                         tkd_may_hold_keys(tkd_span_of(in->text)) ? "a number" : digits);
    *value = (tkd_value){.kind = TKD_INTEGER, .integer = prefixed};
    return true;
}

static bool read_scalar(converter *in, bool is_key, tkd_value *value) {
    const char *tag = (const char *)in->event.data.scalar.tag;
    size_t length = in->event.data.scalar.length;
    char *text = tkd_arena_string(&in->arena, (const char *)in->event.data.scalar.value, length);
    if (!text) return FAIL_MEMORY(in->error);
    *value = tkd_string_value((tkd_span){text, length});
    if (tag && !tkd_is_among(tkd_span_of(tag), YAML_STR_TAG " " YAML_INT_TAG " " YAML_FLOAT_TAG
                                                            " " YAML_BOOL_TAG " " YAML_NULL_TAG))
        return FAIL_HERE(in, TOKDRAW_BAD_INPUT, "the tag %.80s is not read", tag);
    bool is_string = tag ? !strcmp(tag, YAML_STR_TAG) : !in->event.data.scalar.plain_implicit;
    return spend(in, (cost){0, length}) && (is_key || is_string || resolve(in, text, value));
}

static bool has_key(const tkd_value *items, size_t count, const tkd_value *key) {
    for (size_t i = 0; i < count; i += 2)
        if (items[i].count == key->count && !memcmp(items[i].bytes, key->bytes, key->count))
            return true;
    return false;
}

/* `<<: *base` or `<<: [*a, *b]` supplies the keys that a mapping lacks. */
static bool merge(converter *in, const tkd_value *source, tkd_buffer *members) {
    if (source->kind < TKD_LIST) return FAIL_HERE(in, TOKDRAW_BAD_INPUT, "<< takes mappings");
    for (size_t i = 0; i < source->count; i++) {
        size_t count = members->length / sizeof *source;
        if (source->kind == TKD_LIST ? !merge(in, &source->items[i], members)
                                     : !spend(in, (cost){count / 2, 0}))
            return false;
        if (source->kind == TKD_OBJECT &&
            !has_key((void *)members->bytes, count, &source->items[2 * i]))
            tkd_put_bytes(members, &source->items[2 * i], 2 * sizeof *source);
    }
    return true;
}

static bool read_node(converter *in, int depth, bool is_key, tkd_value *value);

static bool gather(converter *in, int depth, bool is_mapping, tkd_buffer *items) {
    tkd_value merged = tkd_list_value(NULL, 0), pair[2];
    while (advance(in)) {
        if (in->event.type == YAML_SEQUENCE_END_EVENT || in->event.type == YAML_MAPPING_END_EVENT)
            return merge(in, &merged, items);
        if (!read_node(in, depth, is_mapping, &pair[0])) return false;
        if (is_mapping && pair[0].kind != TKD_STRING)
            return FAIL_HERE(in, TOKDRAW_BAD_INPUT, "a key is not a name");
        if (is_mapping && !(advance(in) && read_node(in, depth, false, &pair[1]))) return false;
        if (is_mapping && tkd_spells(tkd_text_of(&pair[0]), "<<"))
            merged = pair[1];
        else
            tkd_put_bytes(items, pair, sizeof *pair << is_mapping);
    }
    return false;
}

static bool read_collection(converter *in, int depth, tkd_value *value) {
    if (depth > MAX_DEPTH)
        return FAIL_HERE(in, TOKDRAW_LIMIT, "nested deeper than the limit of %d", MAX_DEPTH);
    bool is_mapping = in->event.type == YAML_MAPPING_START_EVENT;
    tkd_buffer items = {0};
    bool ok = gather(in, depth, is_mapping, &items);
    *value = (tkd_value){is_mapping ? TKD_OBJECT : TKD_LIST,
                         (uint32_t)(items.length / sizeof *value >> is_mapping),
                         .items = tkd_arena_copy(&in->arena, items.bytes, items.length, 1)};
    if (ok && (items.out_of_memory || !value->items)) ok = FAIL_MEMORY(in->error);
    tkd_buffer_free(&items);
    return ok;
}

/* Reads the node that the current event starts. An anchor counts once its node is whole, so the
 * tree has no cycle. */
static bool read_node(converter *in, int depth, bool is_key, tkd_value *value) {
    const char *name = (const char *)in->event.data.alias.anchor; /* first in each kind of node */
    if (in->event.type == YAML_ALIAS_EVENT) {
        const anchor *found = in->anchors;
        for (; found && strcmp(found->name, name) != 0; found = found->older) in->spent.values++;
        if (!found)
            return FAIL_HERE(in, TOKDRAW_BAD_INPUT, "*%.60s follows no finished anchor", name);
        *value = found->value;
        return spend(in, found->size);
    }
    if (name && !(name = tkd_arena_string(&in->arena, name, strlen(name))))
        return FAIL_MEMORY(in->error);
    cost before = in->spent;
    if (!spend(in, (cost){1, 0}) ||
        !(in->event.type == YAML_SCALAR_EVENT ? read_scalar(in, is_key, value)
                                              : read_collection(in, depth + 1, value)))
        return false;
    if (!name) return true;
    anchor made = {in->anchors,
                   name,
                   *value,
                   {in->spent.values - before.values, in->spent.bytes - before.bytes}};
    in->anchors = tkd_arena_copy(&in->arena, &made, 1, sizeof made);
    return in->anchors || FAIL_MEMORY(in->error);
}

/* Empty documents, as a closing --- makes, do not count. */
static bool convert(converter *in, tkd_buffer *json) {
    for (tkd_value root; advance(in);) {
        if (in->event.type == YAML_STREAM_END_EVENT)
            return json->length || FAIL_INPUT(in->error, "holds no settings");
        if (in->event.type != YAML_DOCUMENT_START_EVENT) continue;
        if (!advance(in) || !read_node(in, 0, false, &root)) return false;
        if (root.kind == TKD_NULL) continue;
        if (json->length)
            return FAIL_INPUT(in->error, "holds several YAML documents, and a preset is one");
        tkd_json_value(json, NULL, &root);
        if (json->out_of_memory) return FAIL_MEMORY(in->error);
    }
    return false;
}

bool yaml_to_json(tkd_span text, tkd_buffer *json, tokdraw_error *error) {
    converter in = {.text = text.bytes, .error = error};
    if (!yaml_parser_initialize(&in.parser)) return FAIL_MEMORY(error);
    yaml_parser_set_input_string(&in.parser, (const unsigned char *)text.bytes, text.length);
    tkd_arena_init(&in.arena);
    bool ok = convert(&in, json);
    tkd_arena_release(&in.arena);
    yaml_event_delete(&in.event);
    yaml_parser_delete(&in.parser);
    return ok;
}
