/* Top-p (nucleus) and typical cuts that wait. Finding a cut's exact edge takes the whole row in
 * double precision, and a draw needs far less.
 *
 * 1. A token's Gumbel-max result depends only on its own score and noise. So if the winner of the
 *    uncut band lies inside the cut, it is also the winner of the cut band.
 * 2. Both cuts keep one run of the ranking. So a winner that lies outside rules out every token
 *    beyond it too, and step 1 applies again to those that are left.
 * 3. A token is inside if the exact mass ahead of it, in the cut's order, is below the share of the
 *    whole. An estimate of a mass is within TKD_ESTIMATE_ERROR of the sum of unrounded weights, and
 *    rounding moves each weight by less than one unit, so at_least and at_most bracket the exact
 *    integer sum. Each verdict takes the end of every bracket that is least in its favour.
 *
 * So a verdict of INSIDE, TOO_LOW or TOO_HIGH is the exact cut's, and on UNSURE the exact cut is
 * made. Estimates differ between instruction sets, but only in how often they are unsure. */
#include "cpu/race.h"

bool tkd_band_defer(tkd_band *band, tkd_stage stage, double share) {
    tkd_band_settle(band);
    /* A small share would turn down winner after winner. */
    if (!band->may_defer || !tkd_allows_estimates(band->scale) || share < 0.05) return false;
    band->deferred = (tkd_deferred_cut){true, stage, share, band->floor, band->scale.divisor};
    return true;
}

void tkd_band_settle(tkd_band *band) {
    tkd_deferred_cut *cut = &band->deferred;
    if (!cut->pending) return;
    cut->pending = false;
    float floor = band->floor;
    double divisor = band->scale.divisor;
    band->floor = cut->floor;
    band->scale.divisor = cut->divisor;
    if (cut->stage == TKD_STAGE_TOP_P) {
        tkd_keep_mass(band, cut->share, 1);
    } else {
        tkd_keep_typical(band, cut->share, 1);
    }
    band->scale.divisor = divisor;
    if (floor > band->floor) band->floor = floor;
}

typedef enum verdict { INSIDE, TOO_LOW, TOO_HIGH, UNSURE } verdict;

/* The band as the deferred cut sees it. Masses are sums of e^z. */
typedef struct judge {
    tkd_band *band;
    tkd_scale scale;
    float floor;
    double share;
    double rounding; /* the most that rounding every weight to an integer adds up to */
    /* For typical. */
    double mass;
    double least_mean, most_mean;
} judge;

static double at_most(const judge *by, double estimate) {
    return estimate * (1 + TKD_ESTIMATE_ERROR) + by->rounding;
}

static double at_least(const judge *by, double estimate) {
    return estimate * (1 - TKD_ESTIMATE_ERROR) - by->rounding;
}

static double estimate_within(const judge *by, tkd_logits logits, tkd_window window) {
    return by->band->row->kernels->estimate_within(logits.values, logits.count,
                                                   tkd_slope_of(by->scale), window);
}

/* Logits of the band that include all from `low` up: those alone if they lie in few groups. */
static tkd_logits logits_from(const judge *by, float low, bool *whole) {
    tkd_row *row = by->band->row;
    *whole = low <= by->floor || tkd_band_is_short(by->band, by->floor) ||
             tkd_row_find(row, low).count > row->group_count / 2;
    return *whole ? tkd_band_view(by->band, by->floor) : tkd_band_pack(by->band, low);
}

static double mass_within(const judge *by, tkd_window window) {
    if (window.low > window.high) return 0;
    bool whole;
    return estimate_within(by, logits_from(by, window.low, &whole), window);
}

/* A token is inside if the mass ahead of it is below the share: ahead (1 - P) < P rest. `reach` is
 * the mass of it, its ties and all better tokens. */
static bool is_within_share(const judge *by, double reach, double below, double own) {
    return (at_most(by, reach) - own) * (1 - by->share) < (at_least(by, below) + own) * by->share;
}

static verdict judge_top_p(const judge *by, float logit) {
    const tkd_row *row = by->band->row;
    double own = (double)tkd_weight(by->scale, logit) / TKD_UNIT;

    /* To show that it is inside, part of the mass below it is usually enough: the tokens a little
     * way down, and below those only each group's best. The distances affect only the speed. */
    const double nats_down = 2.5;
    tkd_estimate split = {0, 0};
    bool whole = false;
    for (int attempt = 0; !whole; attempt++) {
        float low =
            attempt < 2 ? tkd_saturate(logit - nats_down * attempt * by->scale.divisor) : by->floor;
        tkd_logits logits = logits_from(by, low, &whole);
        split = row->kernels->estimate_split(logits.values, logits.count, tkd_slope_of(by->scale),
                                             logit);
        if (is_within_share(by, split.mass, split.other, own)) return INSIDE;
        if (whole) break;
        tkd_logits maxima = {row->maxima, row->group_count};
        double lower = estimate_within(by, maxima, (tkd_window){by->floor, tkd_next_below(low)});
        if (is_within_share(by, split.mass, split.other + lower, own)) return INSIDE;
    }

    /* It and all its ties are out if the better tokens alone fill the share. */
    double better = at_least(by, mass_within(by, tkd_at_least(tkd_next_above(logit))));
    double rest = at_most(by, split.mass) + at_most(by, split.other) - better;
    return better * (1 - by->share) > rest * by->share ? TOO_LOW : UNSURE;
}

static void estimate_mean(judge *by) {
    tkd_logits logits = tkd_band_view(by->band, by->floor);
    tkd_estimate sums = by->band->row->kernels->estimate_moment(logits.values, logits.count,
                                                                tkd_slope_of(by->scale));
    by->mass = sums.mass;
    by->least_mean = -TKD_LN2 * at_most(by, sums.other) / at_least(by, by->mass);
    by->most_mean = -TKD_LN2 * at_least(by, sums.other) / at_most(by, by->mass);
}

/* The logits with scores between z and its mirror image in the mean, less `inset` at both ends. */
static tkd_window nearer_than(const judge *by, double z, double mean, double inset) {
    return tkd_around(by->scale, mean, fabs(z - mean) - inset, false);
}

/* A token is inside if the tokens nearer to the mean score hold less than the share. The mean is
 * only bracketed: the end that is further from the token gives the most such tokens, and the other
 * the fewest. The inset covers the rounding of the scores. */
static verdict judge_typical(const judge *by, float logit) {
    const double inset = 1e-9;
    double z = tkd_score(by->scale, logit);
    bool above = z == 0 || z > by->most_mean + inset;
    if (!above && z >= by->least_mean - inset) return UNSURE;
    double far_mean = above ? by->least_mean : by->most_mean;
    double near_mean = above ? tkd_min(by->most_mean, 0) : by->least_mean;

    tkd_window widest = nearer_than(by, z, far_mean, -inset);
    if (above) {
        widest.high = tkd_next_below(logit);
    } else {
        widest.low = tkd_next_above(logit);
    }
    if (at_most(by, mass_within(by, widest)) < by->share * at_least(by, by->mass)) return INSIDE;

    double surely_nearer = mass_within(by, nearer_than(by, z, near_mean, inset));
    if (at_least(by, surely_nearer) < by->share * at_most(by, by->mass)) return UNSURE;
    return above ? TOO_HIGH : TOO_LOW;
}

/* Returns false if only the exact cut can tell. */
static bool race_uncut(tkd_race *race) {
    tkd_band *band = race->band;
    bool typical = band->deferred.stage == TKD_STAGE_TYPICAL_P;
    judge by = {.band = band,
                .scale = band->scale,
                .floor = band->deferred.floor,
                .share = band->deferred.share,
                .rounding = (double)(band->row->size + 1) / TKD_UNIT};
    by.scale.divisor = band->deferred.divisor;
    if (typical) estimate_mean(&by);

    /* A winner lies inside with a chance of at least the share, and each that does not raises that
     * chance. The limit on rounds only bounds the time. */
    enum { MOST_ROUNDS = 8 };
    tkd_window runners = tkd_at_least(band->floor);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        tkd_race_run(race, runners);
        /* Typical may drop the best token, and scores from another base round otherwise. */
        if (typical && race->close) return false;
        switch (typical ? judge_typical(&by, race->logit) : judge_top_p(&by, race->logit)) {
        case INSIDE: return true;
        case TOO_LOW: runners.low = tkd_next_above(race->logit); break;
        case TOO_HIGH: runners.high = tkd_next_below(race->logit); break;
        case UNSURE: return false;
        }
    }
    return false;
}

void tkd_race_band(tkd_race *race) {
    tkd_band *band = race->band;
    race->has_bounds = false;
    if (band->deferred.pending && race_uncut(race)) return;
    tkd_band_settle(band);
    race->has_bounds = false;
    tkd_race_run(race, tkd_at_least(band->floor));
}
