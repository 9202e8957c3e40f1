/* Typed parts of the library's JSON values. A failure is TOKDRAW_BAD_INPUT and quotes the value. */
#ifndef TOKDRAW_FORMATS_VALUE_H
#define TOKDRAW_FORMATS_VALUE_H

#include "text/json.h"
#include "text/message.h"

/* As tkd_parse_json and tkd_split_json. */
bool value_parse(tkd_span text, tkd_arena *arena, tkd_value *value, tokdraw_error *error);
bool value_split(tkd_span text, tkd_arena *arena, tkd_value *value, tokdraw_error *error);

/* Not for numbers, which are of three kinds. */
bool value_expect(const tkd_value *value, tkd_kind kind, tokdraw_error *error);

/* The number may be quoted. No bound above 2^53 is reached. */
bool value_size(const tkd_value *value, size_t least, size_t most, size_t *size,
                tokdraw_error *error);

/* These copy into the arena, and give NULL for null. A name cannot hold a NUL. */
bool value_name(const tkd_value *value, tkd_arena *arena, const char **name, tokdraw_error *error);
bool value_ids(const tkd_value *list, tkd_arena *arena, const int32_t **ids, size_t *count,
               tokdraw_error *error);

/* Ids between commas, spaces or brackets. */
bool value_spelled_ids(tkd_span text, tkd_arena *arena, const int32_t **ids, size_t *count,
                       tokdraw_error *error);

/* The same for a member, whose key starts a message. One that is null or absent changes nothing. */
bool field_size(const tkd_value *object, const char *key, size_t least, size_t most, size_t *size,
                tokdraw_error *error);
bool field_flag(const tkd_value *object, const char *key, bool *flag, tokdraw_error *error);
bool field_ids(const tkd_value *object, const char *key, tkd_arena *arena, const int32_t **ids,
               size_t *count, tokdraw_error *error);

static inline bool field_is_given(const tkd_value *object, const char *key) {
    return tkd_get(object, key)->kind != TKD_NULL;
}

#endif
