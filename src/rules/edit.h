/* Edit records: the plain form of every rule that changes logits before the stages. */
#ifndef TKD_RULES_EDIT_H
#define TKD_RULES_EDIT_H

#include "rules/maths.h"

/* The history rules, in the order in which they apply. X(NAME, name) gives TKD_RULE_NAME, and
 * expects a tkd_name_rule in sequence/rules/. */
#define TKD_RULES(X)                                                                               \
    X(THINKING, thinking) /* only watches, for choices and forcing */                              \
    X(REQUEST_EDITS, request_edits)                                                                \
    X(LOGIT_BIAS, logit_bias)                                                                      \
    X(SEQUENCE_BIAS, sequence_bias)                                                                \
    X(ENCODER_REPETITION, encoder_repetition)                                                      \
    X(REPETITION, repetition)                                                                      \
    X(FREQUENCY, frequency) /* and presence */                                                     \
    X(DRY, dry)                                                                                    \
    X(LENGTH_DECAY, length_decay)                                                                  \
    X(NO_REPEAT_NGRAM, no_repeat_ngram)                                                            \
    X(ENCODER_NO_REPEAT_NGRAM, encoder_no_repeat_ngram)                                            \
    X(BAD_WORDS_IDS, bad_words_ids)                                                                \
    X(BANNED_STRINGS, banned_strings)                                                              \
    X(SUPPRESS, suppress)                                                                          \
    X(BAN_EOS, ban_eos)                                                                            \
    X(MASK, mask)                                                                                  \
    X(ALLOWED_IDS, allowed_ids)                                                                    \
    X(HEALING, healing)                                                                            \
    X(BAD_WORDS, bad_words)                                                                        \
    X(CHOICES, choices)                                                                            \
    X(MIN_TOKENS, min_tokens) /* the last to write edits, as they give way if nothing is left */   \
    X(FORCE, force)                                                                                \
    X(TOP_P_DECAY, top_p_decay)                                                                    \
    X(LOOP_STOP, loop_stop)                                                                        \
    X(WATERMARK, watermark)

#define TKD_RULE_ENUMERATOR(NAME, name) TKD_RULE_##NAME,
typedef enum tkd_rule { TKD_RULES(TKD_RULE_ENUMERATOR) TKD_RULE_COUNT } tkd_rule;

typedef enum tkd_edit_kind {
    TKD_EDIT_ADD,      /* l + value */
    TKD_EDIT_PENALISE, /* l > 0 ? l / value : l * value, for a value above 0 */
    TKD_EDIT_BOOST,    /* l + |l| * value */
    TKD_EDIT_BAN
} tkd_edit_kind;

typedef struct tkd_edit {
    int32_t token; /* within the vocabulary */
    float value;   /* finite */
    uint8_t kind;  /* tkd_edit_kind */
    uint8_t rule;  /* tkd_rule */
} tkd_edit;

/* Infinite logits are left alone, except by a ban, and finite ones stay finite. */
TKD_RULE float tkd_apply_edit(float logit, tkd_edit edit) {
    if (edit.kind == TKD_EDIT_BAN) return -INFINITY;
    if (!(fabsf(logit) <= FLT_MAX)) return logit;
    float edited;
    if (edit.kind == TKD_EDIT_ADD) {
        edited = logit + edit.value;
    } else if (edit.kind == TKD_EDIT_PENALISE) {
        edited = logit > 0 ? logit / edit.value : logit * edit.value;
    } else {
        edited = fmaf(fabsf(logit), edit.value, logit);
    }
    return edited > FLT_MAX ? FLT_MAX : edited < -FLT_MAX ? -FLT_MAX : edited;
}

#endif
