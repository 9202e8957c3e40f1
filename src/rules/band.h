/* The band: the tokens still alive. Ranked by logit descending, then id ascending, they are always
 * one run of the row, and never none. The stages are written once against these operations, and
 * each back end implements them. */
#ifndef TKD_RULES_BAND_H
#define TKD_RULES_BAND_H

#include "rules/plan.h"
#include "rules/score.h"

/* A back end that keeps its operations in one translation unit gives them its own linkage. */
#ifndef TKD_BAND_OP
#define TKD_BAND_OP
#endif

typedef struct tkd_band tkd_band;

enum { TKD_FIRST_MOST = 100 }; /* the most that tkd_band_first is asked for */

/* A place in the ranking: just after this token, or with TKD_ALL_TIES after all of this logit. */
typedef struct tkd_edge {
    float logit;
    int32_t token;
} tkd_edge;
#define TKD_ALL_TIES INT32_MAX

/* Asks where a running count or mass reaches a target, taking the tokens by rank or by the distance
 * of their score from a centre. Tokens that tie in that order are taken together. */
typedef struct tkd_search {
    bool by_mass;
    bool by_distance;
    double centre;
    uint64_t target; /* at least 1; a mass is at most the band's */
    uint64_t mass;   /* the band's, if by_mass */
} tkd_search;

typedef struct tkd_crossing {
    float logit;     /* of a token that reaches the target; -inf if a count is more than the band */
    size_t ties;     /* how many tokens tie with it, itself included */
    uint64_t before; /* the count or mass ahead of them */
} tkd_crossing;

/* The logits that a search takes no later than `logit`; if `strict`, before it. */
TKD_RULE tkd_window tkd_search_window(tkd_search search, tkd_scale scale, float logit,
                                      bool strict) {
    if (!search.by_distance) return tkd_at_least(strict ? tkd_next_above(logit) : logit);
    return tkd_around(scale, search.centre, fabs(tkd_score(scale, logit) - search.centre), strict);
}

TKD_BAND_OP tkd_scale tkd_band_scale(tkd_band *band);
TKD_BAND_OP size_t tkd_band_count(tkd_band *band, tkd_window window);
TKD_BAND_OP tkd_totals tkd_band_weigh(tkd_band *band, tkd_scale scale);
TKD_BAND_OP tkd_spread tkd_band_spread(tkd_band *band, double per_depth);
TKD_BAND_OP float tkd_band_worst(tkd_band *band);
TKD_BAND_OP tkd_crossing tkd_band_search(tkd_band *band, tkd_search search);

/* A token's logit, or -inf if it is dead. */
TKD_BAND_OP float tkd_band_logit(tkd_band *band, int32_t token);
/* The token that is the nth, from 1, to have this logit. */
TKD_BAND_OP int32_t tkd_band_tie(tkd_band *band, float logit, size_t nth);
/* The first `*count` logits in rank order, or as many as there are. They belong to the band. */
TKD_BAND_OP const float *tkd_band_first(tkd_band *band, size_t *count);

TKD_BAND_OP void tkd_band_divide(tkd_band *band, double temperature);
TKD_BAND_OP void tkd_band_smooth(tkd_band *band, double factor);
/* Keeps what lies before the edge. Its logit need not be a token's, nor within the band. */
TKD_BAND_OP void tkd_band_keep(tkd_band *band, tkd_edge edge);
/* Drops what lies before the edge, which may be nothing, and rebases the scale. */
TKD_BAND_OP void tkd_band_drop(tkd_band *band, tkd_edge edge);

/* Bounds on the band's totals, if the back end has cheaper ones than the totals themselves. `light`
 * has at most the mass and at least the moment, and `heavy` the reverse. */
TKD_BAND_OP bool tkd_band_bracket(tkd_band *band, tkd_totals *light, tkd_totals *heavy);

/* Offers the back end a top-p or typical cut with a min_keep of 1. If it accepts, it makes the cut
 * itself once something needs the exact edge. */
TKD_BAND_OP bool tkd_band_defer(tkd_band *band, tkd_stage stage, double share);

#endif
