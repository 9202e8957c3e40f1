/* Ollama's Modelfile. */
#ifndef TKD_PARAMS_MODELFILE_H
#define TKD_PARAMS_MODELFILE_H

#include "text/message.h"

/* Whether the first line that is not a comment starts with one of its instructions. */
bool tkd_is_modelfile(tkd_span text);

/* Makes an object of the PARAMETER lines, with all the stop strings in one list. Lines end in LF.
 * The object points into `text` and `arena`. */
tokdraw_status tkd_parse_modelfile(tkd_span text, const char *label, tkd_arena *arena,
                                   tkd_value *object, tkd_warnings *warnings, tokdraw_error *error);

#endif
