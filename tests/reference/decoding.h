/* The loop stop, the bans on text, healing and top-p decay, worked out from the whole history. */
#ifndef TESTS_REFERENCE_DECODING_H
#define TESTS_REFERENCE_DECODING_H

#include "reference/text.h"

bool reference_loops(reference_history history);
double reference_top_p(reference_history history);

/* It knows the two cases of ASCII's letters and of "\u00E9" alone. */
typedef struct reference_phrase {
    size_t start;           /* the first position that may be taken back */
    const tkd_span *string; /* that the last token completed, or NULL */
    size_t bytes;           /* from its start on */
    bool is_last_try;
} reference_phrase;
reference_phrase reference_banned_string(reference_history history);

/* By `bad_words`, by healing, or for having begun a banned string here. */
bool reference_bans_by_text(reference_history history, int32_t token);

#endif
