/* The head's product, as docs/arithmetic.md defines it. */
#ifndef TESTS_REFERENCE_PRODUCT_H
#define TESTS_REFERENCE_PRODUCT_H

#include <stddef.h>

/* `bias` may be NULL. */
float reference_logit(const float *weights, const float *state, size_t width, const float *bias);

#endif
