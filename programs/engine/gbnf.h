/* llama.cpp's GBNF, rewritten in the Lark syntax that llguidance reads. */
#ifndef TOKDRAW_ENGINE_GBNF_H
#define TOKDRAW_ENGINE_GBNF_H

#include "text/buffer.h"

/* `text` is terminated. The caller checks `lark` for lack of memory. */
bool gbnf_to_lark(const char *text, tkd_buffer *lark, tokdraw_error *error);

#endif
