#include "formats/value.h"

#include "formats/fail.h"

#include <math.h>

static bool blame_input(tokdraw_status status, tokdraw_error *error) {
    if (status == TOKDRAW_BAD_PARAMETER) error->code = TOKDRAW_BAD_INPUT;
    return status == TOKDRAW_OK;
}

bool value_parse(tkd_span text, tkd_arena *arena, tkd_value *value, tokdraw_error *error) {
    return blame_input(tkd_parse_json(text, "", arena, value, NULL, error), error);
}

bool value_split(tkd_span text, tkd_arena *arena, tkd_value *value, tokdraw_error *error) {
    return blame_input(tkd_split_json(text, arena, value, error), error);
}

bool value_expect(const tkd_value *value, tkd_kind kind, tokdraw_error *error) {
    static const char *const names[] = {[TKD_BOOLEAN] = "true or false",
                                        [TKD_STRING] = "a string",
                                        [TKD_LIST] = "a list",
                                        [TKD_OBJECT] = "an object"};
    return value->kind == kind ||
           FAIL_INPUT(error, "expected %s, not %s", names[kind], tkd_show_value(value).text);
}

bool value_size(const tkd_value *value, size_t least, size_t most, size_t *size,
                tokdraw_error *error) {
    int64_t whole;
    double bound = fmin((double)most, 0x1p53);
    if (!tkd_as_whole(value, &whole) || whole < (int64_t)least || whole > (int64_t)bound)
        return FAIL_INPUT(error, "expected a whole number from %zu to %.0f, not %s", least, bound,
                          tkd_show_value(value).text);
    *size = (size_t)whole;
    return true;
}

bool value_name(const tkd_value *value, tkd_arena *arena, const char **name, tokdraw_error *error) {
    *name = NULL;
    if (value->kind == TKD_NULL) return true;
    if (!value_expect(value, TKD_STRING, error)) return false;
    *name = tkd_arena_string(arena, value->bytes, value->count);
    if (!*name) return FAIL_MEMORY(error);
    return strlen(*name) == value->count ||
           FAIL_INPUT(error, "%s holds a NUL", tkd_show_value(value).text);
}

bool value_ids(const tkd_value *list, tkd_arena *arena, const int32_t **ids, size_t *count,
               tokdraw_error *error) {
    *ids = NULL;
    *count = 0;
    if (list->kind == TKD_NULL) return true;
    if (!value_expect(list, TKD_LIST, error)) return false;
    int32_t *found = tkd_arena_array(arena, list->count, sizeof *found);
    if (!found) return FAIL_MEMORY(error);
    for (size_t i = 0; i < list->count; i++) {
        int64_t id;
        if (!tkd_as_whole(&list->items[i], &id) || id < INT32_MIN || id > INT32_MAX)
            return FAIL_INPUT(error, "%s is not a token's id",
                              tkd_show_value(&list->items[i]).text);
        found[i] = (int32_t)id;
    }
    *ids = found;
    *count = list->count;
    return true;
}

bool value_spelled_ids(tkd_span text, tkd_arena *arena, const int32_t **ids, size_t *count,
                       tokdraw_error *error) {
    tkd_span word;
    tkd_value *words = tkd_arena_array(arena, text.length / 2 + 1, sizeof *words);
    if (!words) return FAIL_MEMORY(error);
    tkd_value list = tkd_list_value(words, 0);
    while (tkd_next_word(&text, ",[]" TKD_SPACE, &word))
        words[list.count++] = tkd_string_value(word);
    return value_ids(&list, arena, ids, count, error);
}

bool field_size(const tkd_value *object, const char *key, size_t least, size_t most, size_t *size,
                tokdraw_error *error) {
    return !field_is_given(object, key) ||
           value_size(tkd_get(object, key), least, most, size, error) || FAIL_IN(error, "%s", key);
}

bool field_flag(const tkd_value *object, const char *key, bool *flag, tokdraw_error *error) {
    const tkd_value *value = tkd_get(object, key);
    if (value->kind == TKD_BOOLEAN) *flag = value->integer;
    return value->kind == TKD_NULL || value_expect(value, TKD_BOOLEAN, error) ||
           FAIL_IN(error, "%s", key);
}

bool field_ids(const tkd_value *object, const char *key, tkd_arena *arena, const int32_t **ids,
               size_t *count, tokdraw_error *error) {
    return value_ids(tkd_get(object, key), arena, ids, count, error) || FAIL_IN(error, "%s", key);
}
