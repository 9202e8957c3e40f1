/* The settings of TOKDRAW_PRESET and TOKDRAW_PARAMS that llama.cpp has as well.
 *
 * It gives each a value for every request, and we cannot tell one that the client chose from a
 * default. So to apply ours would overrule the client. Instead they go before the program's own
 * flags, where they become its defaults. */
#ifndef TOKDRAW_PRELOAD_DEFAULTS_H
#define TOKDRAW_PRELOAD_DEFAULTS_H

#include "text/value.h"

/* Whether llama.cpp has this parameter or stage. */
bool is_llamas_own(tkd_span name);

/* A stage's place in a list of stages, or the length of the list. */
size_t index_in(const tkd_value *order, tkd_span stage);

/* Takes them from what tokdraw_params_report has said. */
void defaults_load(const tkd_value *report);

void defaults_log(void);

#endif
