/* Text files as editors and shells save them. */
#ifndef TKD_TEXT_ENCODING_H
#define TKD_TEXT_ENCODING_H

#include "text/message.h"

/* Replaces `text` by a copy in UTF-8, with LF line ends and no byte-order mark. It may be UTF-8 or
 * UTF-16; anything else is taken for Windows-1252, with a warning. */
tokdraw_status tkd_decode_text(tkd_span *text, const char *label, tkd_arena *arena,
                               tkd_warnings *warnings, tokdraw_error *error);

#endif
