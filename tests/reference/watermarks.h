/* The watermarks, written to be read: every earlier context is compared, and every list is shuffled
 * whole. It shares only the hashes with the library, and published vectors hold those. */
#ifndef TESTS_REFERENCE_WATERMARKS_H
#define TESTS_REFERENCE_WATERMARKS_H

#include "reference/stages.h"
#include "reference/text.h"

/* Runs the stages and the mark on a band of the edited row, and returns the token. */
int32_t reference_marked_token(reference_band *band, reference_history history, tkd_noise noise,
                               const double adaptive[2]);

#endif
