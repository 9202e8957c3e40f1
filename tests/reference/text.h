/* The text and stop rules, worked out from the whole history each time. */
#ifndef TESTS_REFERENCE_TEXT_H
#define TESTS_REFERENCE_TEXT_H

#include "sequence/sequence.h"

/* A generation so far. Only its last token may finish it. */
typedef struct reference_history {
    const tkd_settings *settings;
    const tokdraw_vocab *vocab;
    const int32_t *tokens; /* the prompt, then the output */
    size_t prompt_count, count;
    size_t stop_start, choices_start, phrases_start; /* where another sampler changed these, or 0 */
    tkd_span healed;                                 /* the bytes that were taken off the prompt */
    const tkd_backtrack *backtracks;
    size_t backtrack_count;
} reference_history;

enum { REFERENCE_TEXT_CAPACITY = 1 << 14 };

typedef struct reference_bytes {
    size_t length;
    char bytes[REFERENCE_TEXT_CAPACITY];
} reference_bytes;

typedef struct reference_outcome {
    tokdraw_finish_reason finish_reason;
    int32_t stop_token;
    const tkd_span *stop_string;
    size_t must_backtrack;
    reference_bytes text; /* all that may be shown */
} reference_outcome;

/* `abandoned` stands for tokdraw_finish. The last token meets the stop rules if it is `judged`,
 * which one that was accepted under another sampler is not. */
reference_outcome reference_text(reference_history history, bool abandoned, bool judged);

/* Where a token of the output starts, if no text is held back or cut off. */
size_t reference_text_offset(reference_history history, size_t index);

/* The limits on the output's length; the greatest is INT64_MAX if there is none. */
int64_t reference_min_tokens(reference_history history);
int64_t reference_max_tokens(reference_history history);

/* The bytes of the output's visible tokens, less a first space that the decoder drops. */
reference_bytes reference_visible_bytes(reference_history history);

/* Of a character that the text ends within. */
size_t reference_unfinished_bytes(const reference_bytes *text);

/* The output's bytes from a position on, less the hidden and the healed. */
reference_bytes reference_bytes_from(reference_history history, size_t start);

/* The healed bytes that the output has yet to repeat. */
tkd_span reference_unhealed(reference_history history);

/* Whether a token is neither hidden nor ends the generation. */
bool reference_adds_text(reference_history history, int32_t token);

/* Whether tokens, or none at all, can make the text one of the choices. */
bool reference_may_become_choice(reference_history history, const reference_bytes *text);

/* The position after the latest thinking tag, or 0, and whether that tag opened a block. */
size_t reference_last_tag(reference_history history, bool *thinking);

/* The visible bytes that `choices` looks at. */
reference_bytes reference_answer(reference_history history);
bool reference_is_choice(reference_history history, const reference_bytes *text);

/* Whether the token, and perhaps others after it, can make the text one of the choices. */
bool reference_leads_to_choice(reference_history history, const reference_bytes *text,
                               int32_t token);

#endif
