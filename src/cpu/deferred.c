/* Stages that wait, such as top-p (nucleus) and typical. Finding a cut's exact edge takes the whole
 * row in double precision, and a draw needs far less.
 *
 * 1. A token's Gumbel-max result depends only on its own score and noise. So if the winner of the
 *    uncut band lies inside the cut, it is also the winner of the cut band.
 * 2. Every cut keeps one run of the ranking. So a winner that lies outside rules out every token
 *    beyond it too, and step 1 applies again to those that are left.
 * 3. A token is inside if the exact mass ahead of it, in the cut's order, is below the share of the
 *    whole. An estimate of a mass is within TKD_ESTIMATE_ERROR of the sum of unrounded weights, and
 *    rounding moves each weight by less than one unit, so at_least and at_most bracket the exact
 *    integer sum. Each verdict takes the end of every bracket that is least in its favour.
 *
 * 4. A cutoff, such as eta's or top-n-sigma's, moves steadily with the sums that it comes from, so
 *    their brackets give two logits that it lies between. Tokens below the one are dropped at once,
 * and a winner that reaches the other is inside.
 * 5. Dynamic temperature is bracketed likewise. The gap between two tokens' results is linear in 1
 * / T, so a token that wins at both ends of the bracket wins everywhere within it.
 *
 * So a verdict of INSIDE, TOO_LOW or TOO_HIGH is the exact cut's, and on UNSURE the exact cut is
 * made. Estimates differ between instruction sets, but only in how often they are unsure. */
#include "cpu/race.h"
#include "rules/stages.h"

bool tkd_band_defer(tkd_band *band, tkd_stage stage, double share) {
    tkd_band_settle(band);
    /* A small share would turn down winner after winner. */
    if (!band->may_defer || !tkd_allows_estimates(band->scale) || share < 0.05) return false;
    band->deferred =
        (tkd_deferred_cut){true, stage, band->floor, band->scale.divisor, .share = share};
    return true;
}

/* Scores between which a cutoff lies. */
typedef struct score_range {
    double low, high;
} score_range;

static score_range bracket_cutoff(tkd_band *band, tkd_cutoff cutoff, double value) {
    tkd_bracket totals = tkd_bracket_above(band, band->scale, band->floor, true, NULL);
    double a = tkd_cutoff_score(cutoff, value, totals.light),
           b = tkd_cutoff_score(cutoff, value, totals.heavy);
    return (score_range){tkd_min(a, b), tkd_max(a, b)};
}

/* The stage's own rounding moves the variance by less than 2^-39 of the worst depth's square, which
 * is at most the sum of the squares. Each of the two estimates here adds its own error. */
static score_range bracket_sigmas(tkd_band *band, double sigmas) {
    tkd_logits logits = tkd_band_view(band, band->floor);
    size_t count;
    tkd_estimate sums =
        band->row->kernels->estimate_depths(logits.values, logits.count, band->scale.best, &count);
    if (!(sums.other < FLT_MAX)) return (score_range){-DBL_MAX, 0};
    double mean = sums.mass / (double)count, square = sums.other / (double)count;
    double variance = square - mean * mean, error = square * TKD_ESTIMATE_ERROR + FLT_MIN;
    double per_sigma = -sigmas / band->scale.divisor;
    return (score_range){per_sigma * sqrt(tkd_max(variance + error, 0)),
                         per_sigma * sqrt(tkd_max(variance - error, 0))};
}

/* Whether the stages after this one would leave a deferred stage waiting. */
static bool may_wait_for_draw(const tkd_plan *plan, int32_t index) {
    if (plan->draw != TKD_DRAW_PLAIN || plan->min_keep > 1) return false;
    if (plan->stages[index] == TKD_STAGE_TEMPERATURE) return index + 1 == plan->stage_count;
    while (++index < plan->stage_count) {
        bool only_divides = plan->stages[index] == TKD_STAGE_TEMPERATURE &&
                            plan->dynatemp_range == 0 && plan->temperature > 0;
        if (!only_divides && plan->stages[index] != TKD_STAGE_MIN_P) return false;
    }
    return true;
}

bool tkd_band_defer_stage(tkd_band *band, const tkd_plan *plan, int32_t index) {
    tkd_stage stage = plan->stages[index];
    bool is_cutoff = stage == TKD_STAGE_EPSILON_CUTOFF || stage == TKD_STAGE_ETA_CUTOFF ||
                     stage == TKD_STAGE_TOP_A || stage == TKD_STAGE_TOP_N_SIGMA;
    if (!(is_cutoff || (stage == TKD_STAGE_TEMPERATURE && plan->dynatemp_range > 0)) ||
        !band->may_defer || !may_wait_for_draw(plan, index) ||
        !tkd_band_is_worth_estimating(band)) {
        return false;
    }
    tkd_deferred_cut cut = {true, stage, band->floor, band->scale.divisor, .plan = plan};
    if (is_cutoff) {
        score_range range =
            stage == TKD_STAGE_TOP_N_SIGMA  ? bracket_sigmas(band, plan->top_n_sigma)
            : stage == TKD_STAGE_ETA_CUTOFF ? bracket_cutoff(band, TKD_CUTOFF_ETA, plan->eta_cutoff)
            : stage == TKD_STAGE_TOP_A
                ? bracket_cutoff(band, TKD_CUTOFF_TOP_A, plan->top_a)
                : bracket_cutoff(band, TKD_CUTOFF_PROBABILITY, plan->epsilon_cutoff);
        /* Every cutoff keeps the best token, whose score is 0. */
        const double rounding = 1e-12;
        float low = tkd_lowest_logit(band->scale, 0, tkd_min(range.low - rounding, 0), false);
        cut.sure = tkd_lowest_logit(band->scale, 0, tkd_min(range.high + rounding, 0), false);
        if (low > band->floor) band->floor = low;
    }
    band->deferred = cut;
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
    } else if (cut->stage == TKD_STAGE_TYPICAL_P) {
        tkd_keep_typical(band, cut->share, 1);
    } else {
        (void)tkd_run_stage(band, cut->plan, cut->stage, (tkd_noise){0});
    }
    if (cut->stage != TKD_STAGE_TEMPERATURE) band->scale.divisor = divisor;
    if (floor > band->floor) band->floor = floor;
}

typedef enum verdict { INSIDE, TOO_LOW, TOO_HIGH, UNSURE } verdict;

/* The band as the deferred cut sees it. Masses are sums of e^z. */
typedef struct judge {
    tkd_band *band;
    tkd_scale scale;
    float floor;
    double share;
    double rounding;    /* the most that rounding every weight to an integer adds up to */
    tkd_bracket totals; /* for typical */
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
    double least_mean = tkd_mean_score(by->totals.light),
           most_mean = tkd_mean_score(by->totals.heavy);
    double least_mass = tkd_partition(by->totals.light.mass) - by->rounding;
    double most_mass = tkd_partition(by->totals.heavy.mass) + by->rounding;
    bool above = z == 0 || z > most_mean + inset;
    if (!above && z >= least_mean - inset) return UNSURE;

    tkd_window widest = nearer_than(by, z, above ? least_mean : most_mean, -inset);
    if (above) {
        widest.high = tkd_next_below(logit);
    } else {
        widest.low = tkd_next_above(logit);
    }
    /* The tokens above that window lie in few groups, and often hold all that the share leaves. */
    if (at_least(by, mass_within(by, tkd_at_least(tkd_next_above(widest.high)))) >
            (1 - by->share) * most_mass ||
        at_most(by, mass_within(by, widest)) < by->share * least_mass) {
        return INSIDE;
    }
    double surely_nearer =
        mass_within(by, nearer_than(by, z, above ? most_mean : least_mean, inset));
    if (at_least(by, surely_nearer) < by->share * most_mass) return UNSURE;
    return above ? TOO_HIGH : TOO_LOW;
}

static verdict judge_winner(judge *by, float logit) {
    const tkd_deferred_cut *cut = &by->band->deferred;
    if (cut->stage == TKD_STAGE_TOP_P) return judge_top_p(by, logit);
    if (cut->stage != TKD_STAGE_TYPICAL_P) return logit >= cut->sure ? INSIDE : UNSURE;
    verdict first = judge_typical(by, logit);
    if (first != UNSURE || !by->totals.is_rough) return first;
    by->totals = tkd_bracket_above(by->band, by->scale, by->floor, false, NULL);
    return judge_typical(by, logit);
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
    if (typical) by.totals = tkd_bracket_above(band, by.scale, by.floor, true, NULL);

    /* A winner lies inside with a chance of at least the share, and each that does not raises that
     * chance. The limit on rounds only bounds the time. */
    enum { MOST_ROUNDS = 8 };
    tkd_window runners = tkd_at_least(band->floor);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        tkd_race_run(race, runners);
        /* Typical may drop the best token, and scores from another base round otherwise. */
        if (race->token < 0 || (typical && race->close)) return false;
        switch (judge_winner(&by, race->logit)) {
        case INSIDE: return true;
        case TOO_LOW: runners.low = tkd_next_above(race->logit); break;
        case TOO_HIGH: runners.high = tkd_next_below(race->logit); break;
        case UNSURE: return false;
        }
    }
    return false;
}

static bool wins_clearly_at(tkd_race *race, double temperature, float floor) {
    tkd_band *band = race->band;
    tkd_scale scale = band->scale;
    band->scale = tkd_divided(scale, temperature);
    race->has_bounds = false;
    tkd_race_run(race, tkd_at_least(floor));
    band->scale = scale;
    return race->token >= 0 && !race->close;
}

/* Returns false if only the exact temperature can tell. */
static bool race_under_dynamic_temperature(tkd_race *race) {
    tkd_band *band = race->band;
    const tkd_plan *plan = band->deferred.plan;
    const double rounding = 1e-9;
    for (tkd_bracket totals = {.is_rough = true}; totals.is_rough;) {
        size_t alive;
        totals = tkd_bracket_above(band, band->scale, band->floor, totals.light.mass == 0, &alive);
        if (alive < 2) return false;
        double least = tkd_log(tkd_partition(totals.light.mass)) - tkd_mean_score(totals.heavy);
        double most = tkd_log(tkd_partition(totals.heavy.mass)) - tkd_mean_score(totals.light);
        double cold = tkd_dynamic_temperature(plan, least * (1 - rounding), alive) * (1 - rounding);
        double hot = tkd_dynamic_temperature(plan, most * (1 + rounding), alive) * (1 + rounding);
        if (!wins_clearly_at(race, hot, band->floor)) return false;
        /* Cooling can only help the tokens that rank above the winner. */
        int32_t winner = race->token;
        if (wins_clearly_at(race, cold, race->logit) && race->token == winner) return true;
    }
    return false;
}

void tkd_race_band(tkd_race *race) {
    tkd_band *band = race->band;
    race->has_bounds = false;
    bool is_temperature = band->deferred.stage == TKD_STAGE_TEMPERATURE;
    if (band->deferred.pending &&
        (is_temperature ? race_under_dynamic_temperature(race) : race_uncut(race)))
        return;
    tkd_band_settle(band);
    race->has_bounds = false;
    tkd_race_run(race, tkd_at_least(band->floor));
}
