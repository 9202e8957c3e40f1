/* JSON as programs and people write it: with Python's Infinity and NaN, a byte-order mark,
 * comments, trailing commas and literals in any case. */
#ifndef TKD_TEXT_JSON_H
#define TKD_TEXT_JSON_H

#include "text/arena.h"
#include "text/value.h"
#include "tokdraw.h"

/* Reads one value in linear time. It points into `text` and `arena`. What follows it goes to
 * `rest`, or is an error if that is NULL. `subject`, which may be empty, starts a message. */
tokdraw_status tkd_parse_json(tkd_span text, const char *subject, tkd_arena *arena,
                              tkd_value *value, tkd_span *rest, tokdraw_error *error);

/* Checks all but the numbers, and builds only the outermost list or object, whose items are strings
 * that hold their JSON. A tree of logits would take several times the memory of their text. */
tokdraw_status tkd_split_json(tkd_span text, tkd_arena *arena, tkd_value *value,
                              tokdraw_error *error);

/* Skips a byte-order mark, space and comments. */
tkd_span tkd_json_start(tkd_span text);

#endif
