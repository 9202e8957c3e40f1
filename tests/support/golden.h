#ifndef TESTS_SUPPORT_GOLDEN_H
#define TESTS_SUPPORT_GOLDEN_H

#include "support/trial.h"

/* Fails the test unless `sample` gives every line of tests/golden/generations.txt. */
void check_golden_generations(trial_sample_fn *sample, tokdraw_context *context);

/* The same for watermarks.txt, which only the CPU can give. */
void check_golden_watermarks(tokdraw_context *context);

#endif
