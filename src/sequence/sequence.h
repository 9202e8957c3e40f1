/* A sequence's state. Whatever is of fixed size is in one tkd_state, saved before each accepted
 * token. The rest can be undone from the tokens alone. */
#ifndef TKD_SEQUENCE_SEQUENCE_H
#define TKD_SEQUENCE_SEQUENCE_H

#include "sequence/sampler.h"
#include "sequence/text.h"

typedef struct tkd_state {
    uint64_t history_hash;
    double adaptive[2];
    tkd_text_mark text;
    /* Places in the sampler's tries. The last is in thinking_end while thinking. */
    uint32_t bias_node, bad_word_node, breaker_node, stop_node, choice_node, thinking_node;
    uint32_t breaker_end;    /* the position after the latest DRY breaker */
    uint32_t thinking_start; /* the position after thinking_start_ids, or 0 when not thinking */
} tkd_state;

typedef struct tkd_finish {
    tokdraw_finish_reason reason;
    int32_t stop_token;
    const tkd_span *stop_string;
    size_t cut;         /* the raw bytes that the stop string takes off the end */
    size_t text_length; /* with all that was held back */
} tkd_finish;

struct tokdraw_sequence {
    tokdraw_sampler *sampler;
    uint64_t seed;
    uint32_t choice_index;
    tkd_state now;
    tkd_finish finish;

    int32_t *tokens; /* the prompt, then the output; never NULL */
    size_t count, prompt_count, capacity;
    size_t placeholder_end; /* the position after the last prompt id outside the vocabulary */
    tkd_state *before;      /* each token of the output */
    size_t before_capacity;

    tkd_tally tallies[TKD_COUNTERS];
    tkd_repeat_index index;
    tkd_text text;
};

static inline size_t tkd_output_count(const tokdraw_sequence *sequence) {
    return sequence->count - sequence->prompt_count;
}

static inline uint64_t tkd_position(const tokdraw_sequence *sequence) {
    return sequence->sampler->settings.position_offset + sequence->count;
}

/* ---- history.c: the tokens, and what the edits need to know of them ---- */

/* Makes room to push `added` tokens. */
bool tkd_history_reserve(tokdraw_sequence *sequence, size_t added, bool is_prompt);
void tkd_history_push(tokdraw_sequence *sequence, const int32_t *tokens, size_t count,
                      bool is_prompt);

/* Takes back the last token of the output, except for what it did to `now`. */
void tkd_history_pop(tokdraw_sequence *sequence);

uint64_t tkd_stamp(const tokdraw_sequence *sequence);

/* ---- stopping.c: the text and the finish ---- */

/* Tokens to go until a limit that is given for the output or for the whole position. */
uint64_t tkd_tokens_to_min(const tokdraw_sequence *sequence);
uint64_t tkd_tokens_to_max(const tokdraw_sequence *sequence); /* UINT64_MAX with no limit */

/* Adds the text of the token just pushed, and finishes if a rule says so. Stop strings count only
 * if `past_min`. Room for its bytes has been reserved. */
void tkd_apply_stop_rules(tokdraw_sequence *sequence, int32_t token, bool past_min);

/* Finishes with `length` if no token may be added, and otherwise takes back any finish. */
void tkd_reset_finish(tokdraw_sequence *sequence);

void tkd_finish_with(tokdraw_sequence *sequence, tokdraw_finish_reason reason);

/* ---- edits.c ---- */

/* Writes the step's records to the scratch. False if memory ran out. */
bool tkd_write_edits(const tokdraw_sequence *sequence, tkd_step_scratch *scratch, size_t *count);

#endif
