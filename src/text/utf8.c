#include "text/utf8.h"

#include <assert.h>

/* Windows and macOS keep iconv in a library of its own. A build that links it may define this. */
#if !defined(TKD_HAVE_ICONV) && !defined(_WIN32) && !defined(__APPLE__) && __has_include(<iconv.h>)
#define TKD_HAVE_ICONV 1
#endif
#if TKD_HAVE_ICONV
#include <iconv.h>
#endif

tkd_character tkd_read_character(tkd_span text) {
    assert(text.length);
    uint32_t lead = (unsigned char)text.bytes[0];
    if (lead < 0x80) return (tkd_character){TKD_UTF8_WHOLE, lead, 1};
    if (lead < 0xC2 || lead > 0xF4) return (tkd_character){TKD_UTF8_MALFORMED, 0, 1};
    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte rules out overlong forms, surrogates and all past U+10FFFF. */
    uint32_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint32_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    uint32_t code_point = lead & 0x7Fu >> length;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xBF) {
        if (i == text.length) return (tkd_character){TKD_UTF8_INCOMPLETE, 0, i};
        uint32_t byte = (unsigned char)text.bytes[i];
        if (byte < low || byte > high) return (tkd_character){TKD_UTF8_MALFORMED, 0, i};
        code_point = code_point << 6 | (byte & 0x3F);
    }
    return (tkd_character){TKD_UTF8_WHOLE, code_point, length};
}

/* Writes UTF-8, with U+FFFD for half of a surrogate pair, and returns its length. */
size_t tkd_put_character(char *out, uint32_t code_point) {
    static const unsigned char lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    if (code_point >> 11 == 0xD800 >> 11) code_point = 0xFFFD;
    size_t length = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6) {
        out[i] = (char)(0x80 | (code_point & 0x3F));
    }
    out[0] = (char)(lead[length] | code_point);
    return length;
}

size_t tkd_utf8_length(tkd_span text) {
    size_t at = 0;
    for (tkd_character next; at < text.length; at += next.length) {
        next = tkd_read_character(tkd_span_after(text, at));
        if (next.kind != TKD_UTF8_WHOLE) break;
    }
    return at;
}

void tkd_put_utf8(tkd_buffer *out, tkd_span bytes) {
    for (size_t good; good = tkd_utf8_length(bytes), tkd_put_bytes(out, bytes.bytes, good);) {
        bytes = tkd_span_after(bytes, good);
        if (!bytes.length) break;
        tkd_put(out, TKD_REPLACEMENT);
        bytes = tkd_span_after(bytes, tkd_read_character(bytes).length);
    }
}

/* Converts as much as is well formed, and says whether that was all. */
static bool convert_utf16(tkd_buffer *text, const char *encoding) {
    tkd_buffer converted = {0};
    size_t left = text->length;
#if TKD_HAVE_ICONV
    iconv_t converter = iconv_open("UTF-8", encoding);
    size_t room = left / 2 * 3;
    if (converter != (iconv_t)-1 && tkd_make_room(&converted, room)) {
        char *from = text->bytes, *to = converted.bytes;
        iconv(converter, &from, &left, &to, &room);
        tkd_cut_at(&converted, (size_t)(to - converted.bytes));
    }
    if (converter != (iconv_t)-1) iconv_close(converter);
#else
    (void)encoding;
#endif
    tkd_buffer_free(text);
    *text = converted;
    return left == 0;
}

tokdraw_status tkd_decode_text(tkd_buffer *text, tokdraw_error *error) {
    bool whole = true, little = tkd_starts_with(tkd_contents(text), "\xFF\xFE");
    if (little || tkd_starts_with(tkd_contents(text), "\xFE\xFF")) {
        whole = convert_utf16(text, little ? "UTF-16LE" : "UTF-16BE");
    }
    if (!tkd_make_room(text, 0)) return TKD_FAIL_MEMORY(error);
    if (tkd_starts_with(tkd_contents(text), "\xEF\xBB\xBF")) {
        memmove(text->bytes, text->bytes + 3, text->length - 3);
        tkd_cut_at(text, text->length - 3);
    }
    size_t good = tkd_utf8_length(tkd_span_of(text->bytes)), line = 1;
    if (whole && good == text->length) return TOKDRAW_OK;
    const char *cause = whole && !text->bytes[good] ? ", as it holds a NUL" : "";
    tkd_cut_at(text, good);
    tkd_unify_line_ends(text);
    for (const char *c = text->bytes; *c; c++) line += *c == '\n';
    return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                    "line %zu is not UTF-8 text%s; save the file as UTF-8", line, cause);
}

void tkd_unify_line_ends(tkd_buffer *text) {
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++) {
        char c = text->bytes[i];
        i += c == '\r' && text->bytes[i + 1] == '\n';
        text->bytes[kept++] = (char)(c == '\r' ? '\n' : c);
    }
    tkd_cut_at(text, kept);
}
