/* Writing any bytes so that they stay text, for a terminal or as strict JSON on one line. */
#ifndef TKD_TEXT_WRITER_H
#define TKD_TEXT_WRITER_H

#include "text/buffer.h"
#include "text/value.h"

/* Each escapes whatever a terminal would obey. A malformed byte is \xff, or U+FFFD in JSON. */
typedef enum tkd_style {
    TKD_AS_PROSE, /* keeps newlines and tabs */
    TKD_AS_LINE,
    TKD_AS_QUOTED, /* escapes quotes and backslashes too, as does JSON */
    TKD_AS_JSON
} tkd_style;

/* Takes one character off `text`, and writes it terminated. */
void tkd_escape_next(tkd_span *text, tkd_style style, char escaped[8]);

/* Each adds a member to the object that is open or, with a NULL key, an item to the list. The
 * comma comes by itself. Open with tkd_json_raw(out, key, "{"), and close with tkd_put(out, "}").
 */
void tkd_json_raw(tkd_buffer *out, const char *key, const char *json);
void tkd_json_text(tkd_buffer *out, const char *key, tkd_span text);
void tkd_json_name(tkd_buffer *out, const char *key, const char *name); /* null for NULL */
void tkd_json_integer(tkd_buffer *out, const char *key, int64_t integer);
void tkd_json_unsigned(tkd_buffer *out, const char *key, uint64_t integer);
/* These three write the strings "inf", "-inf" and "nan", which read back as numbers. */
void tkd_json_number(tkd_buffer *out, const char *key, double number);
void tkd_json_float(tkd_buffer *out, const char *key, float number);
void tkd_json_value(tkd_buffer *out, const char *key, const tkd_value *value);

#endif
