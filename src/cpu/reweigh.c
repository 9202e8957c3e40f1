#include "cpu/reweigh.h"

#include "base/array.h"

/* Turns each survivor's logit into its score and bans the rest. The maxima of the groups that it
 * lists are then stale, until restart_band. */
static tkd_groups take_scores(tkd_band *band) {
    tkd_band_settle(band);
    tkd_row *row = band->row;
    tkd_window alive = tkd_at_least(tkd_band_floor(band));
    tkd_groups groups = tkd_row_find(row, alive.low);
    for (size_t group = 0, end = row->group_count; group < end; group++)
        row->maxima[group] = -INFINITY;
    for (size_t i = 0; i < groups.count; i++) {
        if (i + 4 < groups.count) tkd_row_prefetch(row, tkd_group_at(row, groups, i + 4));
        uint32_t group = tkd_group_at(row, groups, i);
        float *logits = tkd_row_change(row, group);
        uint64_t lanes = row->kernels->match(logits, alive);
        row->kernels->widen(logits, TOKDRAW_F32, lanes, logits);
        for (; lanes; lanes &= lanes - 1) {
            float *logit = logits + tkd_lowest_bit(lanes);
            *logit = tkd_saturate(tkd_score(band->scale, *logit));
        }
        row->maxima[group] = 0;
    }
    return groups;
}

static void restart_band(tkd_band *band, tkd_groups groups) {
    for (size_t i = 0; i < groups.count; i++)
        tkd_row_refresh_maximum(band->row, tkd_group_at(band->row, groups, i));
    tkd_band_start(band, tkd_row_best(band->row));
}

static float *copy_of_token(const tkd_row *row, uint32_t token) {
    return tkd_row_copy(row, token / TKD_GROUP) + token % TKD_GROUP;
}

/* ---- The green list ------------------------------------------------------------------------- */

/* Under selfhash each token has a list of its own, so only the best few are tried. */
static size_t list_green(tkd_band *band, const tkd_mark *mark, uint32_t *green) {
    const tkd_green_list *list = mark->green_list;
    if (!list->shuffled) {
        uint32_t seed = tkd_lefthash_seed(list->key, mark->context_end[-1]);
        tkd_shuffle_first(seed, green, list->vocab_size, list->count);
        return list->count;
    }
    tokdraw_logprob best[TKD_SELFHASH_TRIED];
    size_t tried = tkd_band_rank(band, TKD_SELFHASH_TRIED, best), count = 0;
    for (size_t i = 0; i < tried; i++) {
        int32_t token = best[i].token;
        if (tkd_is_green(list, tkd_green_seed(list, mark->context_end, token), token))
            green[count++] = (uint32_t)token;
    }
    return count;
}

static bool favour_green(tkd_workspace *workspace, const tkd_mark *mark) {
    tkd_band *band = &workspace->band;
    if (!TKD_RESERVE(workspace->green, workspace->green_capacity, band->row->size)) return false;
    size_t count = list_green(band, mark, workspace->green);
    tkd_groups groups = take_scores(band);
    tkd_edit bias = {.value = mark->green_list->bias, .kind = TKD_EDIT_ADD};
    for (size_t i = 0; i < count; i++) {
        if (band->row->maxima[workspace->green[i] / TKD_GROUP] == -INFINITY) continue;
        float *score = copy_of_token(band->row, workspace->green[i]);
        *score = tkd_apply_edit(*score, bias);
    }
    restart_band(band, groups);
    return true;
}

/* ---- SynthID -------------------------------------------------------------------------------- */

struct tkd_entrant {
    double weight;
    uint64_t g_values;
    uint32_t token;
};

/* A loser's weight is squared at worst, so from here it cannot underflow, and a survivor stays one.
 */
#define LEAST_WEIGHT 0x1p-500

/* A layer is the outcome of a match between two tokens drawn from the last layer's distribution,
 * which a g-value of 1 wins. If those with a 0 hold the share q, that multiplies them by q and the
 * others by 1 + q. The textbook 1 + g - (1 - q) would cancel where q is tiny. */
static void play_layers(tkd_entrant *entrants, size_t count, uint32_t layers) {
    /* Each pass applies the last layer's factors, and sums for the next. */
    double factors[2] = {1, 1};
    for (uint32_t layer = 0; layer <= layers; layer++) {
        static const double is_zero[2] = {1, 0};
        uint32_t last = (layer - 1) % TKD_MAX_LAYERS, next = layer % TKD_MAX_LAYERS;
        double all = 0, zeros = 0;
        for (tkd_entrant *each = entrants; each < entrants + count; each++) {
            each->weight =
                tkd_max(each->weight * factors[each->g_values >> last & 1], LEAST_WEIGHT);
            all += each->weight;
            zeros += each->weight * is_zero[each->g_values >> next & 1];
        }
        factors[0] = zeros / all;
        factors[1] = 1 + factors[0];
    }
}

static bool hold_tournament(tkd_workspace *workspace, const tkd_mark *mark) {
    tkd_row *row = &workspace->row;
    if (!TKD_RESERVE(workspace->entrants, workspace->entrant_capacity, row->size)) return false;
    tkd_entrant *entrants = workspace->entrants;
    tkd_groups groups = take_scores(&workspace->band);
    size_t count = 0;
    for (size_t i = 0; i < groups.count; i++) {
        uint32_t group = tkd_group_at(row, groups, i);
        const float *scores = tkd_row_copy(row, group);
        uint64_t lanes = row->kernels->match(scores, tkd_at_least(-FLT_MAX));
        for (; lanes; lanes &= lanes - 1) {
            uint32_t lane = (uint32_t)tkd_lowest_bit(lanes), token = group * TKD_GROUP + lane;
            entrants[count++] = (tkd_entrant){
                tkd_exp(scores[lane]),
                tkd_g_values(mark->synthid, mark->context_hash, (int32_t)token), token};
        }
    }
    play_layers(entrants, count, mark->synthid->layers);
    for (size_t i = 0; i < count; i++)
        *copy_of_token(row, entrants[i].token) = (float)tkd_log(entrants[i].weight);
    restart_band(&workspace->band, groups);
    return true;
}

bool tkd_reweigh(tkd_workspace *workspace, const tkd_mark *mark) {
    if (mark->kind == TKD_WATERMARK_GREEN_LIST) return favour_green(workspace, mark);
    return mark->kind != TKD_WATERMARK_SYNTHID || hold_tournament(workspace, mark);
}
