/* Drawing the full row's token while most logits are unknown.
 *
 * There are two rows. Both hold the logits that are known; for the rest, the lower row has -inf and
 * the upper row a bound (head/copy.c). The ordinary path masks, edits, cuts and races them.
 *
 * 1. Adding, penalising and banning keep the order of a token's possible logits, and tokens with
 * any other edit are worked out first. So lower <= true <= upper still holds once they are edited.
 * 2. Greedy, top-k, top-p and min-p each keep a prefix of the ranking. More tokens can only add to
 *    the count and the mass ahead of a token, and raise the best. So what the lower row's cut
 * drops, the true cut drops too, provided that top-p takes its share of the upper row's mass. Call
 * that the wide cut, and the winner of its race the leader.
 * 3. A token's result in the race depends on its own logit and noise, and on the best logit, which
 *    is known once no unknown bound reaches it. An unknown token is a rival if its bound is within
 *    the wide cut and, with its noise, matches the leader's result. If there is none, the leader
 *    beats every true survivor, and so wins if it survives itself.
 * 4. Under min-p it does, as the best is known. Under top-k it does once no unknown bound reaches
 *    its logit, as all the tokens ahead of it are then known. Under top-p it must besides survive
 * the share of the lower row's mass, which is at most the true mass: the narrow cut.
 *
 * Until 3 and 4 hold, more tokens are worked out, at least one a round, and a row with all of them
 * is the full row. The order and the numbers in which they are taken change only the speed. */
#include "cpu/draw.h"
#include "cpu/race.h"
#include "head/head.h"
#include "rules/stages.h"

/* Weights rise with their logits only to within 1e-10 and a unit each, of a mass of at least 2^40
 * units over at most 2^22 tokens. A share is moved by this much, relatively, to allow for that. */
#define SHARE_MARGIN 0x1p-15

/* Where the stage comes in the plan, or -1. */
static int32_t place_of(const tkd_plan *plan, tkd_stage stage) {
    for (int32_t i = 0; i < plan->stage_count; i++) {
        if (plan->stages[i] == stage) return i;
    }
    return -1;
}

static bool has_stage(const tkd_plan *plan, tkd_stage stage) { return place_of(plan, stage) >= 0; }

/* ---- Whether to prune ------------------------------------------------------------------------ */

static bool is_prunable(const tkd_plan *plan) {
    int32_t covered = has_stage(plan, TKD_STAGE_TEMPERATURE) + has_stage(plan, TKD_STAGE_TOP_K) +
                      has_stage(plan, TKD_STAGE_TOP_P) + has_stage(plan, TKD_STAGE_MIN_P);
    return covered == plan->stage_count && plan->dynatemp_range == 0 &&
           plan->draw == TKD_DRAW_PLAIN && !plan->watermark;
}

/* Asks for every token that the masks allow, if that reads less than the copy would. */
static bool want_few_allowed(tkd_product *product, const tkd_cpu_job *job) {
    /* The rules from min_tokens on may give way. */
    const uint32_t *mask = tkd_combine_masks(job, TKD_RULE_MIN_TOKENS);
    size_t groups = tkd_groups_for(product->size), allowed = 0;
    if (!mask) return false;
    for (size_t i = 0; i < 2 * groups; i++) allowed += (size_t)__builtin_popcount(mask[i]);
    if (allowed * 8 * tkd_dtype_size(product->head->matrix.dtype) > product->size * TKD_PLANES) {
        return false;
    }
    for (size_t i = 0; i < groups; i++) {
        tkd_product_want(product, i, mask[2 * i] | (uint64_t)mask[2 * i + 1] << 32);
    }
    return true;
}

/* The deviation of the bounds of a few tiles from all over the vocabulary. */
static double probe_deviation(const tkd_product *product) {
    enum { PROBES = 24 };
    size_t tiles = tkd_tiles_for(product->size);
    double count = 0, mean = 0, squares = 0;
    for (size_t tile = 0; tile < tiles; tile += tiles / PROBES + 1) {
        tkd_product_bound(product, tile, 1);
        for (size_t lane = 0; lane < TKD_TILE; lane++) {
            double bound = product->upper[tile * TKD_TILE + lane], off = bound - mean;
            if (bound == -INFINITY) continue;
            mean += off / ++count;
            squares += off * (bound - mean);
        }
    }
    return count > 0 ? sqrt(squares / count) : 0;
}

/* A guess, made before the copy is read. */
static bool may_pay(const tkd_product *product, const tkd_plan *plan) {
    if (!product->kernels->bound_logits) return false;
    double deviation = probe_deviation(product);
    double excess = tkd_typical_excess(&product->head->copy, &product->query);
    /* The best logit stands four to seven deviations above the mean, and most bounds must not. */
    if (!(excess < 4.5 * deviation)) return false;

    /* A wide cut by rank needs the bounds to be below the winner too. Under normal logits, that
     * lies deviation^2 / temperature above the mean. Greedy's 0 passes. */
    bool is_wide = has_stage(plan, TKD_STAGE_TOP_K) ? (size_t)plan->top_k > product->size / 4
                                                    : has_stage(plan, TKD_STAGE_TOP_P);
    if (!is_wide || has_stage(plan, TKD_STAGE_MIN_P)) return true;
    return 0.7 * excess * plan->temperature < deviation * deviation;
}

/* ---- The leader ------------------------------------------------------------------------------ */

typedef struct leader {
    tokdraw_result result;
    float logit;
    tkd_scale scale;
    float floor; /* of the wide cut */
    bool is_in_narrow_cut;
} leader;

static tokdraw_result draw_lower(const tkd_product *product, tkd_cpu_job job,
                                 const tkd_plan *plan) {
    job.logits = product->lower;
    job.step.plan = plan;
    return tkd_draw_job(&job);
}

/* Starts the workspace's band on one of the two rows, edited. */
static tkd_band *band_on(tkd_cpu_job job, const float *row) {
    job.logits = row;
    return tkd_prepare(&job, TKD_RULE_COUNT) ? NULL : &job.workspace->band;
}

static double mass_before_top_p(tkd_cpu_job job, const float *row) {
    const tkd_plan *plan = job.step.plan;
    tkd_band *band = band_on(job, row);
    for (int32_t i = 0; plan->stages[i] != TKD_STAGE_TOP_P; i++) {
        (void)tkd_run_stage(band, plan, plan->stages[i], job.step.noise);
    }
    return (double)tkd_totals_alive(band).mass;
}

/* The share of the lower row's mass that is top-p's share of the upper row's. Until the best logit
 * is known the two are in different units, but no such round can be the last. */
static double wide_share(const tkd_product *product, tkd_cpu_job job) {
    double upper = mass_before_top_p(job, product->upper);
    double lower = mass_before_top_p(job, product->lower);
    return job.step.plan->top_p * (1 + SHARE_MARGIN) * upper / lower;
}

/* The plan with another share for top-p. From 1 up that cuts nothing. */
static tkd_plan with_share(tkd_plan plan, double share) {
    int32_t place = place_of(&plan, TKD_STAGE_TOP_P);
    plan.top_p = share;
    if (place >= 0 && share >= 1) {
        plan.stage_count--;
        memmove(plan.stages + place, plan.stages + place + 1, (size_t)(plan.stage_count - place));
    }
    return plan;
}

static leader lead_with(const tkd_product *product, tkd_cpu_job job, double share) {
    tkd_plan plan = with_share(*job.step.plan, share);
    tkd_band *band = &job.workspace->band;
    leader found = {.result = draw_lower(product, job, &plan), .is_in_narrow_cut = true};
    assert(found.result.status == TOKDRAW_OK);
    found.logit = tkd_band_logit(band, found.result.token);
    found.scale = band->scale;
    found.floor = tkd_band_floor(band);
    return found;
}

static leader find_leader(const tkd_product *product, tkd_cpu_job job) {
    const tkd_plan *plan = job.step.plan;
    leader found = lead_with(product, job, 1);
    if (!has_stage(plan, TKD_STAGE_TOP_P)) return found;
    tkd_plan narrow = with_share(*plan, plan->top_p * (1 - SHARE_MARGIN));
    int32_t narrow_token = draw_lower(product, job, &narrow).token;
    /* Any cut wider than the wide one will do, and mostly none at all does. */
    if (found.result.token != narrow_token)
        found = lead_with(product, job, wide_share(product, job));
    found.is_in_narrow_cut = found.result.token == narrow_token;
    return found;
}

/* ---- What to work out next. Each of these reads the upper row's band. ------------------------ */

/* The unknown tokens whose bounds reach `low`, but only the best of them if they are many, as those
 * may change the leader. Returns whether there is any. */
static bool want_from(tkd_product *product, tkd_band *band, float low) {
    float last = tkd_edge_at_count(band, 2 * product->known_count + 32).logit;
    if (last > low) low = last;
    tkd_row *row = band->row;
    tkd_groups found = tkd_row_find(row, low);
    for (size_t i = 0; i < found.count; i++) {
        size_t group = tkd_group_at(row, found, i);
        tkd_product_want(product, group,
                         row->kernels->match(tkd_row_open(row, group), tkd_at_least(low)));
    }
    return product->wanted_count > 0;
}

static void want_token(void *product, int32_t token) {
    tkd_product_want(product, (size_t)token / TKD_GROUP, UINT64_C(1) << token % TKD_GROUP);
}

static bool want_rivals(tkd_product *product, const tkd_cpu_job *job, const leader *first) {
    tkd_race race = {.band = &job->workspace->band,
                     .noise = job->step.noise,
                     .purpose = TKD_PURPOSE_DRAW,
                     .bounds = job->workspace->bounds};
    assert(race.band->scale.best == first->scale.best);
    race.band->scale = first->scale;
    tkd_race_find_rivals(&race, tkd_at_least(first->floor), (uint32_t)first->result.token,
                         first->logit, want_token, product);
    return product->wanted_count > 0;
}

/* Those that step 1 does not cover. */
static void want_forced_and_boosted(tkd_product *product, const tkd_step *step) {
    for (size_t i = 0; i < step->forced_count; i++) want_token(product, step->forced[i]);
    for (size_t i = 0; i < step->edit_count; i++) {
        tkd_edit_kind kind = step->edits[i].kind;
        if (kind != TKD_EDIT_ADD && kind != TKD_EDIT_PENALISE && kind != TKD_EDIT_BAN) {
            want_token(product, step->edits[i].token);
        }
    }
}

static tokdraw_result search(tkd_product *product, tkd_cpu_job job) {
    const tkd_plan *plan = job.step.plan;
    bool needs_rank =
        has_stage(plan, TKD_STAGE_TOP_K) || has_stage(plan, TKD_STAGE_TOP_P) || plan->min_keep > 1;
    tkd_band *upper = band_on(job, product->upper);
    bool wants_more = upper && want_from(product, upper, -FLT_MAX);
    while (wants_more) {
        tkd_product_work_out(product);
        leader first = find_leader(product, job);
        upper = band_on(job, product->upper);
        if (want_from(product, upper, needs_rank ? first.logit : first.scale.best)) continue;
        if (want_rivals(product, &job, &first)) continue;
        if (first.is_in_narrow_cut) return first.result;
        wants_more = want_from(product, upper, -FLT_MAX);
    }
    return draw_lower(product, job, plan); /* every token that is not banned is known */
}

tokdraw_result tkd_draw_pruned(tkd_product *product, tkd_cpu_job job) {
    assert(tkd_wants_only_token(&job));
    const tkd_weight_copy *copy = &product->head->copy;
    /* A query also shows that no logit is NaN, which would fail the row even if it were masked. */
    bool prunes =
        job.workspace->shortcuts && copy->tiles && is_prunable(job.step.plan) &&
        tkd_make_query(copy, product->state, product->work, product->factors, &product->query);
    if (prunes && want_few_allowed(product, &job)) {
        want_forced_and_boosted(product, &job.step);
        tkd_product_work_out(product);
    } else if (prunes && may_pay(product, job.step.plan)) {
        tkd_product_bound_all(product);
        want_forced_and_boosted(product, &job.step);
        tkd_product_work_out(product);
        return search(product, job);
    } else {
        tkd_product_complete(product);
    }
    return draw_lower(product, job, job.step.plan);
}
