#include "text/writer.h"

#include "text/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Controls, line and paragraph separators, and the marks that reorder what follows them. */
static bool is_control(uint32_t c) {
    return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

void tkd_escape_next(tkd_span *text, tkd_style style, char escaped[8]) {
    static const char meant[] = "\"\\\n\t\r", written[] = "\"\\ntr";
    const char *kept = style == TKD_AS_PROSE ? "\"\\\n\t" : style == TKD_AS_LINE ? "\"\\" : "";
    tkd_character next = tkd_read_character(*text);
    char first = text->bytes[0];
    if (next.kind != TKD_UTF8_WHOLE && style == TKD_AS_JSON) {
        memcpy(escaped, TKD_REPLACEMENT, sizeof TKD_REPLACEMENT);
    } else if (tkd_is_one_of(first, kept) ||
               !(is_control(next.code_point) || first == '"' || first == '\\')) {
        memcpy(escaped, text->bytes, next.length);
        escaped[next.length] = '\0';
    } else if (tkd_is_one_of(first, meant)) {
        snprintf(escaped, 8, "\\%c", written[strchr(meant, first) - meant]);
    } else if (style == TKD_AS_JSON || next.code_point >= 0x80) {
        snprintf(escaped, 8, "\\u%04x", (unsigned)(next.code_point & 0xFFFF));
    } else {
        snprintf(escaped, 8, "\\x%02x", (unsigned char)first);
        next.length = 1;
    }
    *text = tkd_span_after(*text, next.length);
}

void tkd_json_raw(tkd_buffer *out, const char *key, const char *json) {
    if (out->length && !tkd_is_one_of(out->bytes[out->length - 1], "[{ ")) tkd_put(out, ", ");
    if (key) {
        tkd_json_name(out, NULL, key);
        tkd_put(out, ": ");
    }
    tkd_put(out, json);
}

void tkd_json_text(tkd_buffer *out, const char *key, tkd_span text) {
    tkd_json_raw(out, key, "\"");
    for (char escaped[8]; text.length; tkd_put(out, escaped)) {
        tkd_escape_next(&text, TKD_AS_JSON, escaped);
    }
    tkd_put(out, "\"");
}

void tkd_json_name(tkd_buffer *out, const char *key, const char *name) {
    if (name) tkd_json_text(out, key, tkd_span_of(name));
    if (!name) tkd_json_raw(out, key, "null");
}

void tkd_json_integer(tkd_buffer *out, const char *key, int64_t integer) {
    char digits[TKD_NUMBER_BYTES];
    snprintf(digits, sizeof digits, "%" PRId64, integer);
    tkd_json_raw(out, key, digits);
}

void tkd_json_unsigned(tkd_buffer *out, const char *key, uint64_t integer) {
    char digits[TKD_NUMBER_BYTES];
    snprintf(digits, sizeof digits, "%" PRIu64, integer);
    tkd_json_raw(out, key, digits);
}

void tkd_json_number(tkd_buffer *out, const char *key, double number) {
    char digits[TKD_NUMBER_BYTES];
    tkd_format_number(number, false, digits);
    (isfinite(number) ? tkd_json_raw : tkd_json_name)(out, key, digits);
}

void tkd_json_float(tkd_buffer *out, const char *key, float number) {
    char digits[TKD_NUMBER_BYTES];
    tkd_format_number(number, true, digits);
    (isfinite(number) ? tkd_json_raw : tkd_json_name)(out, key, digits);
}

void tkd_json_value(tkd_buffer *out, const char *key, const tkd_value *value) {
    switch (value->kind) {
    case TKD_NULL: tkd_json_raw(out, key, "null"); break;
    case TKD_BOOLEAN: tkd_json_raw(out, key, value->integer ? "true" : "false"); break;
    case TKD_INTEGER: tkd_json_integer(out, key, value->integer); break;
    case TKD_UNSIGNED: tkd_json_unsigned(out, key, (uint64_t)value->integer); break;
    case TKD_NUMBER: tkd_json_number(out, key, value->number); break;
    case TKD_STRING: tkd_json_text(out, key, tkd_text_of(value)); break;
    case TKD_LIST:
        tkd_json_raw(out, key, "[");
        for (size_t i = 0; i < value->count; i++) tkd_json_value(out, NULL, &value->items[i]);
        tkd_put(out, "]");
        break;
    case TKD_OBJECT:
        tkd_json_raw(out, key, "{");
        for (size_t i = 0; i < value->count; i++) {
            tkd_json_text(out, NULL, tkd_key_at(value, i));
            tkd_put(out, ": ");
            tkd_json_value(out, NULL, tkd_member_at(value, i));
        }
        tkd_put(out, "}");
    }
}
