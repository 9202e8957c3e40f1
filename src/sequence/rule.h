/* What a history rule is, and what it can call. A rule reads the settings and the history, and
 * writes edit records, a mask or forced tokens for the next step. Each is one tkd_rule_ops in
 * rules/, listed in TKD_RULES. */
#ifndef TKD_SEQUENCE_RULE_H
#define TKD_SEQUENCE_RULE_H

#include "base/array.h"
#include "base/error.h"
#include "base/limits.h"
#include "sequence/sequence.h"
#include "sequence/step.h"

#include <assert.h>

/* One rule's view of one sequence. */
typedef struct tkd_rule_view {
    const tokdraw_sequence *sequence;
    const tokdraw_sampler *sampler;
    const tkd_settings *settings;
    const void *table;
    void *state; /* only `follow` may change it */
} tkd_rule_view;

typedef struct tkd_step_writer {
    tkd_rule rule;
    tkd_step *step;
    tkd_step_scratch *scratch;
} tkd_step_writer;

/* How a rule finishes a sequence. */
typedef struct tkd_ending {
    tokdraw_finish_reason reason;
    bool by_end_token; /* which stays out of the text */
} tkd_ending;

/* Any function may be NULL. Those that return a bool, but for is_on, fail for lack of memory. */
typedef struct tkd_rule_ops {
    const char *name; /* in a trace; NULL for a rule that edits nothing */
    bool (*is_on)(const tkd_settings *settings);

    /* The table is the sampler's, and the state each sequence's. Both start zeroed. Whatever the
     * table points to comes from the sampler's arena, so a rule frees nothing. */
    size_t table_size, state_size;
    bool (*build)(tokdraw_sampler *sampler, void *table);
    /* Why settings that have been built cannot work with this vocabulary, or NULL. */
    const char *(*objection)(const void *table);

    /* Brings the state, which describes the first `known` tokens, up to date with the history.
     * After a rollback `known` is more than the history holds. The state must depend on the history
     * alone, since no earlier states are kept: that is what makes a clone cheap. */
    void (*follow)(tkd_rule_view view, size_t known);

    bool (*write)(tkd_rule_view view, tkd_step_writer *writer);

    /* For a rule on the output's text: whether these bytes may come next. Healing asks this, and
     * until it is over the rule writes no mask. */
    bool (*allows)(tkd_rule_view view, tkd_span text);

    /* Asked after each accepted token. */
    tkd_ending (*ends)(tkd_rule_view view);
} tkd_rule_ops;

#define TKD_DECLARE_RULE(NAME, name) extern const tkd_rule_ops tkd_##name##_rule;
TKD_RULES(TKD_DECLARE_RULE)
extern const tkd_rule_ops *const tkd_rules[TKD_RULE_COUNT];

/* Runs the next statement for each rule of a set. */
#define TKD_FOR_EACH_RULE(rule, rules)                                                             \
    for (uint32_t rest = (rules), (rule); rest && ((rule) = (uint32_t)__builtin_ctz(rest), 1);     \
         rest &= rest - 1)

static inline tkd_rule_view tkd_view_of(const tokdraw_sequence *sequence, tkd_rule rule) {
    const tokdraw_sampler *sampler = sequence->sampler;
    return (tkd_rule_view){sequence, sampler, &sampler->settings, sampler->tables[rule],
                           sequence->history.states + sampler->state_offsets[rule]};
}

/* ---- For `build` ---- */

/* Has each sequence count the tokens in a window. Returns the index of its tally. */
size_t tkd_ask_for_counts(tokdraw_sampler *sampler, tkd_count_window window);

/* Has each sequence index its history, for repeats of this many tokens or more. */
void tkd_ask_for_repeats(tokdraw_sampler *sampler, size_t shortest);

/* Lengthens the state of the rule that is being built. */
void tkd_ask_for_state(tokdraw_sampler *sampler, size_t size);

/* A mask of no tokens in the sampler's arena, or NULL. */
uint32_t *tkd_new_mask(tokdraw_sampler *sampler);

/* ---- For `follow` ---- */

/* For a state that depends on the output's last `context` bytes. Returns whether it must start
 * over, and then moves `*known` to the position to start from. */
bool tkd_starts_over(const tokdraw_sequence *sequence, size_t *known, size_t context);

/* ---- For `write` ---- */

bool tkd_room_for_edits(tkd_step_writer *writer, size_t added);

static inline void tkd_put_edit(tkd_step_writer *writer, int32_t token, tkd_edit_kind kind,
                                float value) {
    assert(writer->step->edit_count < writer->scratch->edit_capacity);
    writer->scratch->edits[writer->step->edit_count++] =
        (tkd_edit){token, value, (uint8_t)kind, (uint8_t)writer->rule};
}

/* A bias of -inf bans. */
static inline void tkd_put_bias(tkd_step_writer *writer, int32_t token, double bias) {
    bool bans = bias == -INFINITY;
    tkd_put_edit(writer, token, bans ? TKD_EDIT_BAN : TKD_EDIT_ADD, bans ? 0 : tkd_saturate(bias));
}

/* These make their own room. */
bool tkd_edit_each(tkd_step_writer *writer, tkd_id_set tokens, tkd_edit_kind kind, float value);
bool tkd_edit_tallied(tkd_step_writer *writer, const tkd_tally *tally, tkd_edit_kind kind,
                      float value);

static inline bool tkd_ban_each(tkd_step_writer *writer, tkd_id_set tokens) {
    return tkd_edit_each(writer, tokens, TKD_EDIT_BAN, 0);
}

/* Allows only the mask's tokens. The second gives a mask of none to fill in, or NULL. */
void tkd_put_mask(tkd_step_writer *writer, const uint32_t *mask);
uint32_t *tkd_put_empty_mask(tkd_step_writer *writer);

static inline void tkd_mask_allow(uint32_t *mask, int32_t token) {
    mask[token / 32] |= UINT32_C(1) << token % 32;
}

static inline void tkd_mask_ban(uint32_t *mask, int32_t token) {
    mask[token / 32] &= ~(UINT32_C(1) << token % 32);
}

/* The plan, to change for this step alone. */
tkd_plan *tkd_change_plan(tkd_step_writer *writer);

/* ---- What rules know of each other ---- */

/* The position after the latest thinking block, 0 if there is none, or SIZE_MAX while one is open.
 */
size_t tkd_answer_start(const tokdraw_sequence *sequence);

/* The token that a spent thinking budget forces next, or NULL. */
const int32_t *tkd_thinking_forces(const tokdraw_sequence *sequence);

/* Where the output stands with `banned_strings`. */
typedef struct tkd_phrase {
    size_t start;           /* tokens from this position on may be taken back */
    const tkd_span *string; /* the one that the last token completed, if any; then they must be */
    size_t bytes;           /* from its start to the output's end */
    bool is_last_try;
} tkd_phrase;
tkd_phrase tkd_phrase_under_way(const tokdraw_sequence *sequence);

/* Healing outlives a change of sampler, so its state is the sequence's own. */
void tkd_follow_healing(tokdraw_sequence *sequence, size_t known);

/* The distinct tokens of `encoder_tokens` that the vocabulary has. False if memory ran out. */
bool tkd_encoder_set(tokdraw_sampler *sampler, tkd_id_set *set);

#endif
