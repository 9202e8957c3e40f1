/* A sequence. But for the noise and the adaptive state, all that it keeps follows from its sampler
 * and its tokens, so a rollback works the earlier state out again, and nothing is saved for each
 * token. */
#ifndef TKD_SEQUENCE_SEQUENCE_H
#define TKD_SEQUENCE_SEQUENCE_H

#include "sequence/repeats.h"
#include "sequence/sampler.h"

/* What the sampler's rules know of the tokens. */
typedef struct tkd_history {
    tkd_tally tallies[TKD_MAX_WINDOWS];
    tkd_repeat_index index;
    unsigned char *states; /* never NULL */
} tkd_history;

/* The output as valid UTF-8. The bytes that are held back are not stored: they lie in the tokens,
 * from a cursor on. */
typedef struct tkd_text {
    char *bytes;
    size_t length, capacity;
    uint32_t *offsets; /* where each token's text starts, up to the cursor's token */
    size_t offset_capacity;
    size_t token_count; /* of the output, less an end token */
    size_t cursor_token, cursor_byte;
    size_t held;       /* bytes from the cursor on */
    size_t first_text; /* 1 + the index of the first token that has text, or 0 */
    bool drops_space;  /* that token loses its first byte */
    uint32_t stop_node;
} tkd_text;

typedef struct tkd_finish {
    tokdraw_finish_reason reason;
    int32_t stop_token;
    const tkd_span *stop_string;
    size_t take_back,
        cut; /* the tokens of a banned string, and the bytes that a finish leaves off */
} tkd_finish;

/* From `start` tokens of history on, the noise is that of the sequence's nth backtrack. */
typedef struct tkd_backtrack {
    uint32_t start, nth;
    int32_t banned;        /* the token there that began a banned string, or -1 */
    uint64_t history_hash; /* of what came before it */
} tkd_backtrack;

/* The output must begin with `length` bytes that were taken off the prompt. */
typedef struct tkd_healing {
    bool was_asked;
    int32_t token; /* whose text begins with them */
    size_t length;
    size_t left; /* that the output lacks so far */
    size_t token_count,
        last_bytes; /* that have repeated them, and how many the last of those did */
} tkd_healing;

struct tokdraw_sequence {
    tokdraw_sampler *sampler;
    uint64_t seed;
    uint32_t choice_index;
    bool seed_from_system;
    tkd_backtrack *backtracks; /* in order of `start`; a plain rollback keeps them all */
    size_t backtrack_count, backtrack_capacity;

    int32_t *tokens; /* the prompt, then the output; never NULL */
    size_t count, prompt_count, capacity;
    size_t placeholder_end; /* the position after the last prompt id outside the vocabulary */
    size_t stop_start, choices_start, phrases_start; /* where another sampler last changed these */
    uint64_t token_hash;                             /* a sum over the positions */

    double adaptive[2];
    /* As it was before each of the last tokens; empty under a plain draw. */
    double (*earlier_adaptive)[2];
    size_t adaptive_count, adaptive_capacity;

    tkd_healing healing;
    tkd_history history;
    tkd_text text;
    tkd_finish finish;
};

static inline size_t tkd_output_count(const tokdraw_sequence *sequence) {
    return sequence->count - sequence->prompt_count;
}

static inline uint64_t tkd_position(const tokdraw_sequence *sequence) {
    return sequence->sampler->settings.position_offset + sequence->count;
}

/* How many backtracks landed at a position or before it. */
size_t tkd_backtracks_up_to(const tokdraw_sequence *sequence, size_t position);

/* The seed of the next token's noise. */
uint64_t tkd_noise_seed(const tokdraw_sequence *sequence);

/* What is wrong with an adaptive state for this sequence, or NULL. */
const char *tkd_adaptive_fault(const tokdraw_sequence *sequence, const double adaptive[2]);

/* What a result must carry to be accepted. */
uint64_t tkd_stamp(const tokdraw_sequence *sequence);

/* ---- history.c: the tokens, and what the rules know of them ---- */

/* Makes room to push `added` tokens. Taking tokens back never needs any. */
bool tkd_history_reserve(tokdraw_sequence *sequence, size_t added, bool is_prompt);
void tkd_history_push(tokdraw_sequence *sequence, const int32_t *tokens, size_t count,
                      bool is_prompt);
void tkd_history_pop(tokdraw_sequence *sequence, size_t count);

/* Of the tokens before `end`. It costs those after it. */
uint64_t tkd_history_hash(const tokdraw_sequence *sequence, size_t end);

/* Makes the output part of the prompt. Making room for prompt tokens has made room for this. */
void tkd_history_end_turn(tokdraw_sequence *sequence);

/* Gives `changed`, a shallow copy of `sequence` with another sampler, a history of its own, and
 * frees the old one. It takes over what it can. If memory runs out, the old one is as it was. */
bool tkd_history_hand_over(tokdraw_sequence *sequence, tokdraw_sequence *changed);

tkd_history tkd_history_copy(const tokdraw_sequence *sequence, bool *copied);
void tkd_history_free(tkd_history *history);

/* ---- text.c: the output's bytes as UTF-8 ---- */

/* What the output's token at a position adds: nothing that is hidden or healed. A first space is
 * still there. */
tkd_span tkd_output_bytes(const tokdraw_sequence *sequence, size_t position);

/* The same by its index in the output, less a first space that the text drops. */
tkd_span tkd_shown_bytes(const tokdraw_sequence *sequence, size_t index);

/* The last position from which the output up to `end` has so many bytes, or else its first. */
size_t tkd_position_before(const tokdraw_sequence *sequence, size_t end, size_t bytes);

/* Makes room for `tokens` more tokens of so many bytes in all, and to release everything. */
tokdraw_status tkd_text_reserve(tokdraw_sequence *sequence, size_t tokens, uint64_t bytes,
                                tokdraw_error *error);
void tkd_text_clear(tkd_text *text);
tkd_text tkd_text_copy(const tkd_text *text, bool *copied);
void tkd_text_free(tkd_text *text);

/* Adds the output's next token, held back, and returns the bytes that it adds. */
tkd_span tkd_text_append(tokdraw_sequence *sequence);

/* Releases all but the last `kept` bytes, of which the last `unsure` may be taken back. A character
 * that is not whole waits, or at a finish becomes U+FFFD. */
void tkd_text_release(tokdraw_sequence *sequence, size_t kept, size_t unsure);

/* After a rollback, cuts the text back to a position or before it. The caller appends the tokens
 * from there again. */
void tkd_text_rewind(tokdraw_sequence *sequence, size_t position);

bool tkd_text_ends_mid_character(const tokdraw_sequence *sequence);

/* ---- stopping.c: the finish ---- */

/* Tokens to go until a limit that is given for the output or for the whole position. */
uint64_t tkd_tokens_to_min(const tokdraw_sequence *sequence);
uint64_t tkd_tokens_to_max(const tokdraw_sequence *sequence); /* UINT64_MAX with no limit */

/* Adds the text of the token just pushed, and finishes if a rule says so. Stop strings count only
 * if `past_min`. */
void tkd_apply_stop_rules(tokdraw_sequence *sequence, bool past_min);

/* Brings the text in line with an output in which no token stops, and takes back any finish, unless
 * no token may be added. */
void tkd_reopen(tokdraw_sequence *sequence);

#endif
