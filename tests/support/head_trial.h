/* A random matrix and state, and checks that hold a head to the full row. */
#ifndef TESTS_SUPPORT_HEAD_TRIAL_H
#define TESTS_SUPPORT_HEAD_TRIAL_H

#include "support/random.h"
#include "tokdraw_head.h"

typedef struct head_trial {
    size_t tokens, width;
    float *weights, *state, *bias; /* the bias may be NULL */
    tokdraw_dtype dtype, state_dtype;

    /* From head_trial_build. */
    unsigned char *stored_weights, *stored_bias, *stored_state;
    tokdraw_head *head;
    float *row; /* the reference's */
} head_trial;

/* Normal weights and state, in f32, whose logits have a deviation of about 3. */
head_trial head_trial_plain(rng *random, size_t tokens, size_t width);

/* Of any size and type, with what makes bounds hard: equal rows, huge columns, sums that cancel,
 * and scales near a float's limits. */
head_trial head_trial_hostile(rng *random, size_t most_tokens);

/* Rounds the arrays to their types, and stores the weights misaligned and with gaps. */
void head_trial_build(head_trial *made, tokdraw_context *context);
/* After a change of `state`. */
void head_trial_restate(head_trial *made);
void head_trial_end(head_trial *made);

/* Fails unless the logits are the reference's to the bit, and no bound is below its logit. Returns
 * the least that a bound exceeds its logit by, or NaN if there are no bounds. */
double head_trial_check_logits(const head_trial *made, tokdraw_context *context);

/* Fails unless the head's result is that of the reference's row. Returns the logits worked out. */
size_t head_trial_check_draw(const head_trial *made, tokdraw_context *context,
                             tokdraw_request request, const char *label);

/* The same for these settings, with a random prompt, mask and edits. */
size_t head_trial_check_settings(const head_trial *made, tokdraw_context *context, rng *random,
                                 const char *json);

#endif
