#ifndef TKD_BASE_ERROR_H
#define TKD_BASE_ERROR_H

#include "base/compat.h"
#include "tokdraw.h"

/* Fills `error` unless it is NULL. A message that is too long is cut between characters. */
void tkd_describe(tokdraw_error *error, tokdraw_status code, const char *format, ...) TKD_PRINTF(3);

/* Describes a failure and yields its code. A macro, so that analysers see which code that is. */
#define TKD_FAIL(error, code, ...) (tkd_describe((error), (code), __VA_ARGS__), (code))
#define TKD_FAIL_MEMORY(error) TKD_FAIL((error), TOKDRAW_NO_MEMORY, "out of memory")

#endif
