#include "text/value.h"

#include "text/number.h"

#include <math.h>

const tkd_value *tkd_member(const tkd_value *object, const char *names) {
    if (object->kind != TKD_OBJECT) return NULL;
    for (size_t i = object->count; i-- > 0;) {
        if (tkd_is_among(tkd_key_at(object, i), names)) return tkd_member_at(object, i);
    }
    return NULL;
}

const tkd_value *tkd_get(const tkd_value *object, const char *key) {
    static const tkd_value absent = {.kind = TKD_NULL};
    for (size_t i = object->kind == TKD_OBJECT ? object->count : 0; i-- > 0;) {
        if (tkd_spells(tkd_key_at(object, i), key)) return tkd_member_at(object, i);
    }
    return &absent;
}

bool tkd_is_empty(const tkd_value *value) {
    return value->kind == TKD_NULL || (value->kind >= TKD_STRING && value->count == 0);
}

tkd_value tkd_unquoted(const tkd_value *value) {
    if (value->kind != TKD_STRING) return *value;
    tkd_span text = tkd_trim(tkd_text_of(value));
    tkd_value number;
    if (tkd_parse_number(text, &number)) return number;
    if (tkd_is_among(text, "true yes on")) return (tkd_value){.kind = TKD_BOOLEAN, .integer = 1};
    if (tkd_is_among(text, "false no off")) return (tkd_value){.kind = TKD_BOOLEAN};
    if (!text.length || tkd_is_among(text, "null none ~")) return (tkd_value){.kind = TKD_NULL};
    return *value;
}

bool tkd_as_number(const tkd_value *value, double *number) {
    tkd_value plain = tkd_unquoted(value);
    switch (plain.kind) {
    case TKD_INTEGER: *number = (double)plain.integer; return true;
    case TKD_UNSIGNED: *number = (double)(uint64_t)plain.integer; return true;
    case TKD_NUMBER: *number = plain.number; return !isnan(plain.number);
    default: return false;
    }
}

bool tkd_as_whole(const tkd_value *value, int64_t *whole) {
    tkd_value plain = tkd_unquoted(value);
    if (plain.kind == TKD_INTEGER) {
        *whole = plain.integer;
        return true;
    }
    /* From 2^53 up, a double may not be the number that was written. */
    if (plain.kind != TKD_NUMBER || !(fabs(plain.number) < 0x1p53)) return false;
    *whole = (int64_t)plain.number;
    return (double)*whole == plain.number;
}

bool tkd_as_boolean(const tkd_value *value, bool *truth) {
    tkd_value plain = tkd_unquoted(value);
    int64_t whole = plain.integer;
    if (plain.kind != TKD_BOOLEAN && !tkd_as_whole(&plain, &whole)) return false;
    *truth = whole == 1;
    return whole == 0 || whole == 1;
}
