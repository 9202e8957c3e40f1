#include "reference/watermarks.h"

#include "base/sha256.h"
#include "rules/watermark.h"

#include <stdlib.h>

static void *zeroed(size_t count, size_t size) {
    void *items = calloc(count, size);
    if (!items) abort();
    return items;
}

/* The token `back` places before a position, or 0 if that lies before `start`. */
static int32_t token_before(reference_history h, size_t start, size_t position, size_t back) {
    return position >= start + back ? h.tokens[position - back] : 0;
}

/* Whether the next token's context was also that of one of the last `reach`, from `first` on. */
static bool is_used(reference_history h, size_t start, size_t first, size_t width, int64_t reach) {
    for (size_t earlier = first; earlier < h.count; earlier++) {
        bool same = reach < 0 || h.count - earlier <= (size_t)reach;
        for (size_t back = 1; back <= width; back++)
            same &= token_before(h, start, earlier, back) == token_before(h, start, h.count, back);
        if (same) return true;
    }
    return false;
}

static bool is_retrying(reference_history h, size_t width) {
    for (size_t i = 0; i < h.backtrack_count; i++) {
        size_t start = h.backtracks[i].start;
        if (start >= h.prompt_count && start <= h.count && h.count < start + width) return true;
    }
    return false;
}

/* The survivors' scores by token id, with -inf for the rest. */
static float *scores_of(const reference_band *band, size_t size) {
    float *scores = zeroed(size, sizeof *scores);
    for (size_t id = 0; id < size; id++) scores[id] = -INFINITY;
    for (size_t i = 0; i < band->count; i++)
        scores[band->tokens[i].id] = tkd_saturate(tkd_score(band->scale, band->tokens[i].logit));
    return scores;
}

static void restart(reference_band *band, float *scores, size_t size) {
    reference_band_free(band);
    *band = reference_band_of(scores, size);
    free(scores);
}

static uint32_t *permutation(uint32_t seed, size_t size, size_t wanted) {
    uint32_t *entries = zeroed(size, sizeof *entries);
    tkd_shuffle_first(seed, entries, (uint32_t)size, (uint32_t)wanted);
    return entries;
}

static void green_list(reference_band *band, reference_history h) {
    const tkd_settings *s = h.settings;
    size_t size = (size_t)h.vocab->size;
    for (size_t back = 1; back <= s->watermark_context_width; back++) {
        if (back > h.count || !tkd_in_vocab(h.vocab, h.tokens[h.count - back])) return;
    }
    bool selfhash = s->watermark_seeding_scheme;
    tkd_green_list list = {s->watermark_hashing_key.count ? *s->watermark_hashing_key.values
                                                          : 15485863,
                           .width = s->watermark_context_width};
    uint32_t *shuffled =
        selfhash ? permutation((uint32_t)list.key, TKD_SELFHASH_TABLE, size) : NULL;
    uint32_t *order = NULL;
    list.shuffled = shuffled;
    float *scores = scores_of(band, size);
    for (size_t i = 0; i < band->count && (!selfhash || i < 40); i++) {
        int32_t id = band->tokens[i].id;
        if (selfhash || !order) {
            free(order);
            order = permutation(tkd_green_seed(&list, h.tokens + h.count, id), size, size);
        }
        for (size_t j = 0; j < (size_t)((double)size * s->watermark_greenlist_ratio); j++) {
            if (order[j] != (uint32_t)id) continue;
            scores[id] = tkd_saturate(scores[id] + (float)s->watermark_bias);
        }
    }
    free(order);
    free(shuffled);
    restart(band, scores, size);
}

static void synthid(reference_band *band, reference_history h) {
    const tkd_settings *s = h.settings;
    size_t size = (size_t)h.vocab->size, width = s->watermark_ngram_len - 1;
    size_t first = h.prompt_count + (s->watermark_skip_first_ngram_calls ? width : 0);
    if (h.count < first || is_retrying(h, width) ||
        is_used(h, h.prompt_count, first, width, s->watermark_context_history_size)) {
        return;
    }
    uint64_t context = 1;
    for (size_t back = width; back > 0; back--)
        context =
            tkd_synthid_step(context, (uint64_t)token_before(h, h.prompt_count, h.count, back));
    int64_t table_size = s->watermark_sampling_table_size;
    bool *table = zeroed((size_t)table_size, sizeof *table), *g = zeroed(size, sizeof *g);
    tkd_twister twister;
    tkd_twister_seed(&twister, s->watermark_sampling_table_seed);
    for (int64_t i = 0; i < table_size; i++) table[i] = tkd_twister_next(&twister) % 2;

    float *scores = scores_of(band, size);
    double *weights = zeroed(size, sizeof *weights);
    for (size_t id = 0; id < size; id++)
        weights[id] = scores[id] > -INFINITY ? fmax(tkd_exp(scores[id]), 0x1p-500) : 0;
    for (size_t layer = 0; layer < s->watermark_keys.count; layer++) {
        double all = 0, zeros = 0;
        for (size_t id = 0; id < size; id++) {
            int64_t hash = (int64_t)tkd_synthid_step(tkd_synthid_step(context, id),
                                                     s->watermark_keys.values[layer]);
            g[id] = table[(hash % table_size + table_size) % table_size];
            all += weights[id];
            if (!g[id]) zeros += weights[id];
        }
        for (size_t id = 0; id < size; id++)
            if (weights[id] > 0) weights[id] = fmax(weights[id] * (g[id] + zeros / all), 0x1p-500);
    }
    for (size_t id = 0; id < size; id++) scores[id] = (float)tkd_log(weights[id]);
    free(weights);
    free(table);
    free(g);
    restart(band, scores, size);
}

static bool gumbel_marks(reference_history h) {
    const tkd_settings *s = h.settings;
    size_t width = s->watermark_context_width;
    size_t start = s->watermark_deduplicate_contexts == TKD_CONTEXTS_ALL ? 0 : h.prompt_count;
    if (h.count < h.prompt_count + width || is_retrying(h, width)) return false;
    return s->watermark_deduplicate_contexts == TKD_CONTEXTS_NONE ||
           !is_used(h, start, start + width, width, s->watermark_deduplicate_contexts_max_history);
}

static int32_t gumbel(const reference_band *band, reference_history h, tkd_noise noise) {
    const tkd_settings *s = h.settings;
    uint64_t key = *s->watermark_key.values;
    if (s->plan.watermark == TKD_WATERMARK_DUAL_KEY_GUMBEL) {
        unsigned char message[13] = "key_a";
        if (tkd_coin(noise, TKD_COIN_SECOND_KEY) < s->watermark_alpha) message[4] = 'b';
        for (int i = 12; i >= 5; i--, key >>= 8) message[i] = (unsigned char)key;
        key = tkd_sha256_prefix(message, sizeof message);
    }
    uint32_t width = s->watermark_context_width;
    tkd_keyed_noise keyed = tkd_gumbel_noise(key, h.tokens + h.count - width, width);
    int32_t winner = -1;
    double best = -INFINITY;
    for (size_t i = 0; i < band->count; i++) {
        int32_t id = band->tokens[i].id;
        double u = tkd_keyed_uniform(tkd_keyed_block(keyed, (uint32_t)id), (uint32_t)id);
        double result = tkd_score(band->scale, band->tokens[i].logit) - tkd_log(-tkd_log(u));
        if (result > best || (result == best && id < winner)) {
            best = result;
            winner = id;
        }
    }
    return winner;
}

int32_t reference_marked_token(reference_band *band, reference_history history, tkd_noise noise,
                               const double adaptive[2]) {
    tkd_plan plan = history.settings->plan;
    bool takes_best = plan.temperature == 0 && plan.dynatemp_range == 0;
    plan.stage_count -= takes_best;
    reference_cut(band, &plan, noise, adaptive);
    if (plan.watermark == TKD_WATERMARK_GREEN_LIST) green_list(band, history);
    if (plan.watermark == TKD_WATERMARK_SYNTHID) synthid(band, history);
    if (takes_best) band->count = 1;
    if (plan.watermark >= TKD_WATERMARK_GUMBEL && gumbel_marks(history))
        return gumbel(band, history, noise);
    return band->tokens[reference_race(band, noise, TKD_PURPOSE_DRAW)].id;
}
