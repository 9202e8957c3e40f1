/* A value as it was given, in JSON's shapes, before a parameter's type is applied to it. */
#ifndef TKD_TEXT_VALUE_H
#define TKD_TEXT_VALUE_H

#include "text/span.h"

typedef enum tkd_kind {
    TKD_NULL,
    TKD_BOOLEAN,  /* in `integer` */
    TKD_INTEGER,  /* fits int64_t */
    TKD_UNSIGNED, /* above INT64_MAX; its bits are in `integer` */
    TKD_NUMBER,
    TKD_STRING,
    TKD_LIST,
    TKD_OBJECT /* `count` members, each a key and then its value in `items` */
} tkd_kind;

typedef struct tkd_value {
    tkd_kind kind;
    uint32_t count; /* of bytes, items or members */
    union {
        int64_t integer;
        double number;
        const char *bytes; /* not terminated */
        const struct tkd_value *items;
    };
} tkd_value;

/* No text is longer, so that every count fits. */
enum { TKD_MAX_VALUE_BYTES = 1 << 28 };

static inline tkd_value tkd_string_value(tkd_span text) {
    return (tkd_value){.kind = TKD_STRING, .count = (uint32_t)text.length, .bytes = text.bytes};
}

static inline tkd_value tkd_list_value(const tkd_value *items, size_t count) {
    return (tkd_value){.kind = TKD_LIST, .count = (uint32_t)count, .items = items};
}

static inline tkd_span tkd_text_of(const tkd_value *string) {
    return (tkd_span){string->bytes, string->count};
}

static inline tkd_span tkd_key_at(const tkd_value *object, size_t index) {
    return tkd_text_of(&object->items[2 * index]);
}

static inline const tkd_value *tkd_member_at(const tkd_value *object, size_t index) {
    return &object->items[2 * index + 1];
}

/* The last member under any of the space-separated `names`, folded. NULL if there is none. */
const tkd_value *tkd_member(const tkd_value *object, const char *names);

/* The last member under exactly this key. A null value if there is none, or no object. */
const tkd_value *tkd_get(const tkd_value *object, const char *key);

/* Null, or a string, list or object with nothing in it. */
bool tkd_is_empty(const tkd_value *value);

/* What a string spells, if that is a number, a boolean or null; otherwise the value itself. */
tkd_value tkd_unquoted(const tkd_value *value);

/* These see through quotes, and return false for a value of another kind. 40.0 is whole. */
bool tkd_as_number(const tkd_value *value, double *number);
bool tkd_as_whole(const tkd_value *value, int64_t *whole);
bool tkd_as_boolean(const tkd_value *value, bool *truth);

/* Numbers are correctly rounded whatever the locale and rounding mode. This reads all of `text`:
 * JSON's numbers, and also "+1", ".5", "1.", "inf", "-Infinity" and "NaN". Digits alone stay an
 * exact integer while they fit 64 bits. */
bool tkd_parse_number(tkd_span text, tkd_value *value);

enum { TKD_NUMBER_BYTES = 48 };

/* Short text that reads back as the same double or float; "inf", "-inf" or "nan" for those. */
void tkd_format_number(double number, bool is_float, char text[TKD_NUMBER_BYTES]);

#endif
