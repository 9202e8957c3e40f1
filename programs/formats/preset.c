#include "formats/preset.h"

#include "formats/readers.h"
#include "text/utf8.h"

/* By the file's name, or by a first line that is a YAML marker or `key: ...`. A Modelfile has a
 * space before any colon. python/tokdraw/_presets.py has the same test. */
static bool is_yaml(const char *path, const char *text) {
    text += strspn(text, TKD_SPACE);
    if (*text == '{' && text[1 + strspn(text + 1, TKD_SPACE)] == '"') return false;
    if (tkd_ends_with(tkd_span_of(path), ".yaml") || tkd_ends_with(tkd_span_of(path), ".yml"))
        return true;
    for (; *text == '#'; text += strspn(text, TKD_SPACE)) text += strcspn(text, "\n");
    if (!strncmp(text, "---", 3) || !strncmp(text, "%YAML", 5)) return true;
    text += strcspn(text, TKD_SPACE ":{[/");
    return text[strspn(text, " ")] == ':';
}

static bool read_text(FILE *file, const char *path, tkd_buffer *text, tokdraw_error *error) {
    char magic[5] = "";
    size_t length = fread(magic, 1, 4, file);
    if (!strcmp(magic, "GGUF")) return gguf_to_json(file, text, error);
    tkd_put_bytes(text, magic, length);
    if (!file_read_rest(file, MAX_PRESET_SIZE, text, error) || tkd_decode_text(text, error))
        return false;
    tkd_unify_line_ends(text);
    tkd_span block = tkd_without_fence(tkd_contents(text));
    memmove(text->bytes, block.bytes, block.length);
    tkd_cut_at(text, block.length);
    if (!is_yaml(path, text->bytes)) return true;
    tkd_buffer yaml = *text;
    *text = (tkd_buffer){0};
    bool ok = yaml_to_json(tkd_contents(&yaml), text, error);
    tkd_buffer_free(&yaml);
    return ok;
}

bool preset_read(const char *path, preset *out, tokdraw_error *error) {
    tkd_buffer text = {0};
    FILE *file = file_open(path, error);
    bool ok = file && read_text(file, path, &text, error);
    file_close(file);
    if (!ok) tkd_buffer_free(&text);
    *out = (preset){path, text.bytes, text.length};
    return ok || FAIL_IN(error, "%s", file_label(path));
}

bool preset_apply(const preset *loaded, tokdraw_params *params, tokdraw_error *error) {
    return tokdraw_params_load_preset(params, file_label(loaded->path), loaded->text,
                                      loaded->length, error) == TOKDRAW_OK;
}

bool preset_load(const char *path, tokdraw_params *params, tokdraw_error *error) {
    preset loaded;
    bool ok = preset_read(path, &loaded, error) && preset_apply(&loaded, params, error);
    preset_free(&loaded);
    return ok;
}

void preset_free(preset *loaded) {
    free(loaded->text);
    *loaded = (preset){0};
}
