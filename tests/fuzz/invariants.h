/* What must hold whatever the input was. */
#ifndef TESTS_FUZZ_INVARIANTS_H
#define TESTS_FUZZ_INVARIANTS_H

#include "tokdraw.h"

void expect_utf8(const char *text, size_t length);
void expect_one_line_of_json(const char *text);

/* A refusal has a code and a message, and no small input runs out of memory. */
void expect_refusal(const tokdraw_error *error);

/* Settings are refused, or they sample. Their report is JSON, and the plain parameters in it give
 * the same distributions. */
void expect_usable(tokdraw_params *params);

/* One that the targets share. */
tokdraw_context *fuzz_context(void);

#endif
