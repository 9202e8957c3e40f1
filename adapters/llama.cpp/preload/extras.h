/* The settings that TOKDRAW_PRESET and TOKDRAW_PARAMS add to every request: those that llama.cpp
 * lacks. */
#ifndef TOKDRAW_PRELOAD_EXTRAS_H
#define TOKDRAW_PRELOAD_EXTRAS_H

#include "tokdraw.h"

/* Reads the environment, once, and refuses what is wrong in it. */
void extras_load(void);

/* Logs what was added, and what was not. */
void extras_log(void);

/* New parameters that hold them, in no dialect. */
tokdraw_params *extras_params(tokdraw_error *error);

/* Sets the order to a request's stages and the added ones. These go where the environment's order
 * has them, or last if it gives none. */
tokdraw_status extras_set_order(tokdraw_params *params, const char *const *stages, size_t count,
                                tokdraw_error *error);

#endif
