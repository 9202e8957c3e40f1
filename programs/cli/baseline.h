/* The least that any sampler must do: one vector maximum over the row. */
#ifndef TOKDRAW_CLI_BASELINE_H
#define TOKDRAW_CLI_BASELINE_H

#include "tokdraw.h"

/* Uses the widest vectors that the CPU has. For a 16-bit row it is the maximum of the bits as
 * signed integers, which reads the same memory and skips the widening. */
float baseline_maximum(const void *row, tokdraw_dtype dtype, size_t count);

#endif
