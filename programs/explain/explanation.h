/* What a sampler did to one row of logits, gathered from the library's trace. */
#ifndef TOKDRAW_EXPLAIN_EXPLANATION_H
#define TOKDRAW_EXPLAIN_EXPLANATION_H

#include "formats/recording.h"

enum { EXPLAIN_MOVES = 3 };

/* The row to explain. All of it is borrowed. */
typedef struct explain_subject {
    logits_table logits;
    size_t row;
    const tokdraw_vocab *vocab;
    recorded_prompt prompt;
} explain_subject;

/* A token's log-probability at two points; -inf where it is dead. */
typedef struct token_move {
    int32_t token;
    float before, after;
} token_move;

typedef struct explained_step {
    tokdraw_trace_kind kind;
    const char *name;
    size_t changed, survivors;
    double mass_kept; /* of what the step before left */
    double mass_left; /* the survivors' probability in the input */
    double entropy;
    bool idle;                       /* it left the distribution as it was */
    token_move moves[EXPLAIN_MOVES]; /* the largest that it made */
    size_t move_count;
} explained_step;

typedef struct explained_token {
    token_move move;        /* from the input to the draw */
    size_t rank;            /* in the input, from 1 */
    const char *removed_by; /* NULL for a survivor */
} explained_token;

typedef struct explanation {
    const explain_subject *subject;
    explained_step *steps; /* the input, then each edit and stage */
    size_t step_count, step_capacity;
    /* The best before, the best after, and the one drawn, in the order of their ranks. */
    explained_token *tokens;
    size_t token_count;
    int32_t drawn;
    uint64_t seed;
    tkd_arena arena;
} explanation;

/* Lists the `top` best tokens. Free it also after a failure. */
bool explain(tokdraw_context *context, const tokdraw_sampler *sampler,
             const explain_subject *subject, size_t top, explanation *out, tokdraw_error *error);
void explanation_free(explanation *explained);

typedef struct explain_style {
    bool colour;
    bool unicode; /* block characters for the bars */
} explain_style;

/* For a reader, in 80 columns. */
void explanation_write_text(const explanation *explained, explain_style style);

/* For a program, on one line. */
bool explanation_write_json(const explanation *explained, tokdraw_error *error);

#endif
