/* UTF-8, and how the bytes of a file become it. */
#ifndef TKD_TEXT_UTF8_H
#define TKD_TEXT_UTF8_H

#include "text/buffer.h"

#define TKD_REPLACEMENT "\xEF\xBF\xBD" /* U+FFFD */

/* A character, or else the longest start of one that the bytes hold, and at least one byte: what
 * Unicode calls a maximal subpart, and replaces by one U+FFFD. */
typedef struct tkd_character {
    enum { TKD_UTF8_WHOLE, TKD_UTF8_MALFORMED, TKD_UTF8_INCOMPLETE } kind;
    uint32_t code_point; /* if it is whole */
    size_t length;
} tkd_character;

/* The text is not empty. */
tkd_character tkd_read_character(tkd_span text);

/* Writes up to four bytes, and returns their number. */
size_t tkd_put_character(char *out, uint32_t code_point);

/* The length of the longest start of the text that is UTF-8. */
size_t tkd_utf8_length(tkd_span text);
static inline bool tkd_is_utf8(tkd_span text) { return tkd_utf8_length(text) == text.length; }

/* Adds the bytes, with U+FFFD for each part that is not UTF-8. */
void tkd_put_utf8(tkd_buffer *out, tkd_span bytes);

/* Makes a file's bytes UTF-8 with no byte-order mark and no NUL. They are UTF-8, or UTF-16 where a
 * mark says so and libc has iconv. Anything else is TOKDRAW_BAD_INPUT, which names the line. */
tokdraw_status tkd_decode_text(tkd_buffer *text, tokdraw_error *error);

/* Turns CR LF, and CR alone, into LF. */
void tkd_unify_line_ends(tkd_buffer *text);

#endif
