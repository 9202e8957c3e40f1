#include "text/encoding.h"

typedef enum encoding { UTF_8, UTF_16_LITTLE, UTF_16_BIG, WINDOWS_1252 } encoding;

/* Takes the byte-order mark off. Without one, an ASCII first character gives UTF-16 away. */
static encoding detect(tkd_span *text) {
    static const char *const marks[] = {
        [UTF_8] = "\xEF\xBB\xBF", [UTF_16_LITTLE] = "\xFF\xFE", [UTF_16_BIG] = "\xFE\xFF"};
    for (encoding marked = UTF_8; marked <= UTF_16_BIG; marked++) {
        if (!tkd_starts_with(*text, marks[marked])) continue;
        *text = tkd_span_after(*text, strlen(marks[marked]));
        if (marked != UTF_8) return marked;
    }
    if (text->length >= 2 && !text->bytes[0] != !text->bytes[1]) {
        return text->bytes[0] ? UTF_16_LITTLE : UTF_16_BIG;
    }
    return tkd_is_utf8(*text) ? UTF_8 : WINDOWS_1252;
}

static uint32_t unit_at(tkd_span text, size_t at, bool big) {
    if (at + 2 > text.length) return 0;
    const unsigned char *pair = (const unsigned char *)text.bytes + at;
    return (uint32_t)pair[!big] << 8 | pair[big];
}

static size_t from_utf16(tkd_span text, bool big, char *out) {
    size_t length = 0;
    for (size_t at = 0; at + 2 <= text.length; at += 2) {
        uint32_t unit = unit_at(text, at, big);
        uint32_t joined = tkd_join_surrogates(unit, unit_at(text, at + 2, big));
        if (joined) at += 2;
        length += tkd_put_character(out + length, joined ? joined : unit);
    }
    return length;
}

static size_t from_windows_1252(tkd_span text, char *out) {
    /* The bytes 0x80 to 0x9F. Every other is its own code point. */
    static const uint16_t extras[32] = {
        0x20AC, 0x81,   0x201A, 0x192,  0x201E, 0x2026, 0x2020, 0x2021, 0x2C6,  0x2030, 0x160,
        0x2039, 0x152,  0x8D,   0x17D,  0x8F,   0x90,   0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x2DC,  0x2122, 0x161,  0x203A, 0x153,  0x9D,   0x17E,  0x178};
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.bytes[i];
        length += tkd_put_character(out + length, byte >> 5 == 4 ? extras[byte & 31] : byte);
    }
    return length;
}

static size_t unify_line_ends(char *text, size_t length) {
    size_t kept = 0;
    bool after_return = false;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (c != '\n' || !after_return) text[kept++] = (char)(c == '\r' ? '\n' : c);
        after_return = c == '\r';
    }
    return kept;
}

tokdraw_status tkd_decode_text(tkd_span *text, const char *label, tkd_arena *arena,
                               tkd_warnings *warnings, tokdraw_error *error) {
    encoding found = detect(text);
    size_t length = text->length;
    char *out = tkd_arena_array(arena, length, found == UTF_8 ? 1 : 3);
    if (!out) return TKD_FAIL_MEMORY(error);
    if (found == UTF_8) {
        memcpy(out, text->bytes, length);
    } else if (found == WINDOWS_1252) {
        length = from_windows_1252(*text, out);
        tkd_warn(warnings, "%s is not UTF-8, and is read as Windows-1252", label);
    } else {
        length = from_utf16(*text, found == UTF_16_BIG, out);
    }
    if (memchr(out, '\0', length)) {
        return TKD_REFUSE(error, "%s is not text in UTF-8 or UTF-16: it holds zero bytes", label);
    }
    *text = (tkd_span){out, unify_line_ends(out, length)};
    return TOKDRAW_OK;
}
