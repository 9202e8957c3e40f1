/* Turns what was given, under its dialect, into checked plain parameters and an order of stages.
 * It needs no vocabulary, so a sampler and a report both start from it. */
#ifndef TKD_PARAMS_RESOLVE_H
#define TKD_PARAMS_RESOLVE_H

#include "params/builder.h"

typedef struct tkd_resolved {
    const tkd_dialect *dialect;
    tkd_datum values[TKD_PARAM_COUNT];
    const tkd_origin *origins[TKD_PARAM_COUNT]; /* NULL for a default, the dialect's included */
    bool is_lent[TKD_PARAM_COUNT];              /* the dialect gave its value to another too */
    bool rule_is_on[TKD_PARAM_COUNT];           /* by the leading parameter */
    tkd_feature_set features_on;

    uint8_t order[TKD_STAGE_COUNT];  /* every stage */
    uint8_t stages[TKD_STAGE_COUNT]; /* those that run, as in tkd_plan */
    size_t stage_count, placed_count;
    tkd_feature_set placed; /* in `order` so far, or held back for its end */

    tkd_warnings warnings;
    tokdraw_error *error;
    const tkd_origin *culprit; /* of a refusal */
} tkd_resolved;

enum { TKD_NO_VOCAB = INT32_MAX };

/* Fills a zeroed `r`, which then points into `params` and `arena`. A top_k from `vocab_size` up is
 * off. */
tokdraw_status tkd_resolve(tkd_resolved *r, const tokdraw_params *params, int32_t vocab_size,
                           tkd_arena *arena, tokdraw_error *error);

/* Whether the parameter belongs to a rule that is off. */
static inline bool tkd_is_idle(const tkd_resolved *r, tkd_param param) {
    return !r->rule_is_on[tkd_leader_of(param)];
}

static inline bool tkd_takes_best(const tkd_resolved *r) {
    return r->values[TKD_TEMPERATURE].number == 0 && !r->rule_is_on[TKD_DYNATEMP_RANGE];
}

/* How a message names the parameter: as the user spelled it. */
tkd_subject tkd_name_given(const tkd_resolved *r, tkd_param param);

/* A refusal and a warning that open with that name. */
#define TKD_BLAME(r, param, format, ...)                                                           \
    ((r)->culprit = (r)->origins[param],                                                           \
     TKD_REFUSE((r)->error, "%s" format, tkd_name_given(r, param).text, __VA_ARGS__))
#define TKD_WARN_OF(r, param, format, ...)                                                         \
    tkd_warn(&(r)->warnings, "%s" format, tkd_name_given(r, param).text, __VA_ARGS__)

/* Refuses a parameter that cannot be honoured. A preset's is reset, with a warning. */
tokdraw_status tkd_cannot_use(tkd_resolved *r, tkd_param param, const char *reason);

/* watermark.c: gives watermark_algorithm its value. The rules that are on must be known. */
tokdraw_status tkd_settle_watermark(tkd_resolved *r);

#endif
