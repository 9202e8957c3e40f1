#include "formats/recording.h"

#include "formats/fail.h"
#include "formats/file.h"

#include <sys/stat.h>

#define MAX_NOTES_SIZE (256 * MIB)

static bool read_text(const tkd_value *value, tkd_arena *arena, const char **text,
                      tokdraw_error *error) {
    *text = value->bytes;
    if (value->kind != TKD_LIST) return value_expect(value, TKD_STRING, error);
    char *bytes = tkd_arena_array(arena, value->count, 1);
    if (!bytes) return FAIL_MEMORY(error);
    for (size_t i = 0, byte; i < value->count; i++) {
        if (!value_size(&value->items[i], 0, UINT8_MAX, &byte, error)) return false;
        bytes[i] = (char)byte;
    }
    *text = bytes;
    return true;
}

static bool read_texts(const tkd_value *given, tkd_arena *arena, tokdraw_vocab_spec *spec,
                       tokdraw_error *error) {
    size_t size = spec->token_count;
    bool by_id = given->kind == TKD_OBJECT;
    if (!by_id && !value_expect(given, TKD_LIST, error)) return false;
    if (!by_id && given->count > size)
        return FAIL_INPUT(error, "more than the vocabulary's %zu", size);
    const char **texts = tkd_arena_array(arena, size, sizeof *texts);
    size_t *lengths = tkd_arena_array(arena, size, sizeof *lengths);
    if (!texts || !lengths) return FAIL_MEMORY(error);
    for (size_t id = 0; id < size; id++) texts[id] = "", lengths[id] = 0;
    for (size_t i = 0, id = 0; i < given->count; id = ++i) {
        const tkd_value *text = by_id ? tkd_member_at(given, i) : &given->items[i];
        if (by_id && !value_size(text - 1, 0, size - 1, &id, error)) return FAIL_IN(error, "an id");
        if (!read_text(text, arena, &texts[id], error)) return FAIL_IN(error, "token %zu", id);
        lengths[id] = text->count;
    }
    spec->texts = texts;
    spec->text_lengths = lengths;
    return true;
}

tokdraw_vocab *vocab_from_json(size_t size, const tkd_value *texts, const tkd_value *about,
                               tkd_arena *arena, tokdraw_error *error) {
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    spec.token_count = size;
    bool ok = field_ids(about, "eos", arena, &spec.end_ids, &spec.end_count, error) &&
              field_ids(about, "special", arena, &spec.special_ids, &spec.special_count, error) &&
              field_flag(about, "drops_first_space", &spec.drops_first_space, error) &&
              (!size || texts->kind == TKD_NULL || read_texts(texts, arena, &spec, error) ||
               FAIL_IN(error, "the vocab's texts"));
    return ok ? tokdraw_vocab_new(&spec, error) : NULL;
}

/* A JSON file of the same name may be something else, such as a preset. Then `notes` stays null. */
static bool load_notes(const char *path, tkd_arena *arena, tkd_value *notes, tokdraw_error *error) {
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode)) return true;
    tkd_buffer file = {0};
    tkd_value found = {0};
    bool ok = file_read_text(path, MAX_NOTES_SIZE, &file, error);
    if (ok && (strstr(file.bytes, "\"prompts\"") || strstr(file.bytes, "\"tokens\""))) {
        tkd_span text = {tkd_arena_copy(arena, file.bytes, file.length, 1), file.length};
        ok = text.bytes ? value_parse(text, arena, &found, error) : FAIL_MEMORY(error);
    }
    if (ok && (field_is_given(&found, "prompts") || tkd_get(&found, "tokens")->kind == TKD_OBJECT))
        *notes = found;
    tkd_buffer_free(&file);
    return ok;
}

static bool read_prompts(const tkd_value *list, recording *out, tokdraw_error *error) {
    size_t rows = out->logits.rows;
    if (list->kind == TKD_NULL) return true;
    if (!value_expect(list, TKD_LIST, error)) return false;
    if (list->count != rows)
        return FAIL_INPUT(error, "there are %u for %zu rows", list->count, rows);
    for (size_t row = 0; row < rows; row++) {
        const tkd_value *entry = &list->items[row], *text = tkd_get(entry, "text");
        recorded_prompt *prompt = &out->prompts[row];
        if (!value_expect(entry, TKD_OBJECT, error) ||
            !field_ids(entry, "ids", &out->arena, &prompt->ids, &prompt->id_count, error) ||
            (text->kind != TKD_NULL && !value_expect(text, TKD_STRING, error)))
            return false;
        if (text->kind == TKD_STRING) prompt->text = tkd_text_of(text);
    }
    return true;
}

bool recording_read(const char *path, const char *tensor, size_t vocab_size, recording *out,
                    tokdraw_error *error) {
    *out = (recording){0};
    tkd_arena_init(&out->arena);
    if (!logits_read(path, tensor, &out->logits, error)) return false;
    if (vocab_size > out->logits.columns)
        return FAIL_INPUT(error, "%s: rows of %zu logits are too short for a vocabulary of %zu",
                          file_label(path), out->logits.columns, vocab_size);
    out->prompts = calloc(out->logits.rows, sizeof *out->prompts);
    char *beside = tkd_arena_array(&out->arena, strlen(path) + sizeof ".json", 1);
    if (!out->prompts || !beside) return FAIL_MEMORY(error);
    const char *name = strrchr(path, '/'), *suffix = strrchr(name ? name : path, '.');
    snprintf(beside, strlen(path) + sizeof ".json", "%.*s.json", suffix ? (int)(suffix - path) : -1,
             path);

    tkd_value notes = {0};
    if (strcmp(path, "-") != 0 && !load_notes(beside, &out->arena, &notes, error))
        return FAIL_IN(error, "%s", beside);
    if (!read_prompts(tkd_get(&notes, "prompts"), out, error))
        return FAIL_IN(error, "%s: prompts", beside);
    out->vocab = vocab_from_json(vocab_size ? vocab_size : out->logits.columns,
                                 tkd_get(&notes, "tokens"), &notes, &out->arena, error);
    return out->vocab || FAIL_IN(error, "%s", notes.kind ? beside : file_label(path));
}

void recording_free(recording *recorded) {
    free(recorded->prompts);
    tokdraw_vocab_free(recorded->vocab);
    logits_free(&recorded->logits);
    tkd_arena_release(&recorded->arena);
}
