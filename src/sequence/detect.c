/* Tests tokens for a watermark. To text that was written without the key, each keyed number is a
 * fresh random one, so a sum of them has a known distribution. That holds only if none is counted
 * twice, as repeated text would have it. So each is scored the first time that it comes. */
#include "base/float_mode.h"
#include "base/hash.h"
#include "base/sized.h"
#include "sequence/rule.h"
#include "sequence/watermark.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Tails of distributions ----------------------------------------------------------------- */

/* Stirling's series, from far enough up that it is good to 1e-13. */
static double log_gamma(double x) {
    const double half_log_two_pi = 0.91893853320467274;
    double steps = 1;
    while (x < 15) steps *= x++;
    double r = 1 / (x * x);
    double series = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / x;
    return (x - 0.5) * tkd_log(x) - x + half_log_two_pi + series - tkd_log(steps);
}

/* The chance that a Gamma(shape, 1) variable reaches x. */
static double gamma_tail(double shape, double x) {
    if (shape <= 0 || x <= 0) return 1;
    double front = tkd_exp(shape * tkd_log(x) - x - log_gamma(shape));
    if (x < shape + 1) { /* the other tail, by its power series */
        double term = 1 / shape, sum = term;
        for (int n = 1; term > sum * 1e-17; n++) sum += term *= x / (shape + n);
        return tkd_max(1 - front * sum, 0);
    }
    /* Legendre's continued fraction, from a depth at which it has long settled. */
    double fraction = 0;
    for (int n = 100 + 8 * (int)sqrt(shape); n > 0; n--)
        fraction = n * (n - shape) / (x + 2 * n + 1 - shape - fraction);
    return front / (x + 1 - shape - fraction);
}

/* The chance of at least `hits` in so many trials. */
static double binomial_tail(double trials, double chance, double hits) {
    if (hits <= 0 || chance >= 1) return 1;
    if (chance <= 0) return 0;
    /* The terms must fall, so below the mean it takes the other tail. */
    bool counts_misses = hits < trials * chance;
    if (counts_misses) {
        hits = trials - hits + 1;
        chance = 1 - chance;
    }
    double term =
        tkd_exp(log_gamma(trials + 1) - log_gamma(hits + 1) - log_gamma(trials - hits + 1) +
                hits * tkd_log(chance) + (trials - hits) * tkd_log(1 - chance));
    double sum = 0;
    while (term > sum * 1e-17) {
        sum += term;
        term *= (trials - hits) / (hits + 1) * chance / (1 - chance);
        hits++;
    }
    return tkd_clamp(counts_misses ? 1 - sum : sum, 0, 1);
}

/* ---- The schemes ---------------------------------------------------------------------------- */

typedef struct detector {
    const tkd_watermark_table *table;
    const int32_t *tokens;
    size_t count;
    uint64_t *seen; /* a set, at most half full, in which 0 is a free slot */
    size_t slots;
    tokdraw_detection found;
} detector;

/* Counts a trial as scored, unless it has come before. */
static bool is_new_trial(detector *d, uint64_t trial) {
    uint64_t hash = tkd_hash(0, trial) | 1;
    size_t slot = (size_t)((hash >> 32) % d->slots);
    while (d->seen[slot] && d->seen[slot] != hash) slot = (slot + 1) % d->slots;
    if (d->seen[slot]) return false;
    d->seen[slot] = hash;
    d->found.scored_count++;
    return true;
}

/* As vLLM does it, so the first tokens are scored too, after a context filled up with -1. */
static void detect_gumbel(detector *d) {
    const tkd_watermark_table *table = d->table;
    double shares[2] = {1 - table->second_share, table->second_share};
    int32_t context[TKD_MAX_MARK_CONTEXT];
    memset(context, 0xFF, sizeof context);
    for (size_t i = 0; i < d->count; i++) {
        uint32_t token = (uint32_t)d->tokens[i];
        bool is_new = is_new_trial(d, tkd_hash_bytes(0, context, table->width * sizeof *context));
        for (int key = 0; is_new && key < 2; key++) {
            tkd_keyed_noise keyed = tkd_gumbel_noise(table->keys[key], context, table->width);
            double uniform = tkd_keyed_uniform(tkd_keyed_block(keyed, token), token);
            d->found.score -= shares[key] * tkd_log(1 - uniform);
        }
        memmove(context, context + 1, (table->width - 1) * sizeof *context);
        context[table->width - 1] = d->tokens[i];
    }
    /* With two keys, this is the gamma distribution that has the sum's mean and variance. */
    double variance = shares[0] * shares[0] + shares[1] * shares[1];
    d->found.p_value =
        gamma_tail((double)d->found.scored_count / variance, d->found.score / variance);
}

static void detect_green_list(detector *d) {
    const tkd_green_list *list = &d->table->green_list;
    double greens = 0;
    for (size_t i = list->width - (list->shuffled != NULL); i < d->count; i++) {
        uint32_t seed = tkd_green_seed(list, d->tokens + i, d->tokens[i]);
        if (!is_new_trial(d, (uint64_t)seed << 32 | (uint32_t)d->tokens[i])) continue;
        greens += tkd_is_green(list, seed, d->tokens[i]);
    }
    double trials = (double)d->found.scored_count, chance = (double)list->count / list->vocab_size;
    double deviation = sqrt(trials * chance * (1 - chance));
    d->found.score = deviation > 0 ? (greens - trials * chance) / deviation : 0;
    d->found.p_value = binomial_tail(trials, chance, greens);
}

/* A bit for each layer that does not read the table just where an earlier one does. */
static uint64_t distinct_layers(const tkd_synthid *synthid) {
    uint64_t layers = 0, size = synthid->table_size;
    for (uint32_t layer = 0; layer < synthid->layers; layer++) {
        uint32_t earlier = 0;
        while (synthid->keys[earlier] % size != synthid->keys[layer] % size) earlier++;
        layers |= (uint64_t)(earlier == layer) << layer;
    }
    return layers;
}

static void detect_synthid(detector *d) {
    const tkd_synthid *synthid = &d->table->synthid;
    uint64_t layers = distinct_layers(synthid);
    double ones = 0, ones_in_table = 0;
    for (size_t i = d->table->width; i < d->count; i++) {
        uint64_t context = tkd_synthid_context(d->tokens + i, d->table->width, 0);
        if (!is_new_trial(d, context)) continue;
        ones += __builtin_popcountll(tkd_g_values(synthid, context, d->tokens[i]) & layers);
    }
    /* The table's coins are not quite half ones, and a long text would show that. */
    for (uint32_t i = 0; i < synthid->table_size; i++) ones_in_table += synthid->table[i];
    double trials = (double)d->found.scored_count * __builtin_popcountll(layers);
    d->found.score = trials > 0 ? ones / trials : 0;
    d->found.p_value = binomial_tail(trials, ones_in_table / synthid->table_size, ones);
}

/* ---- The call ------------------------------------------------------------------------------- */

static tokdraw_status check_detection(const tokdraw_sampler *sampler, const int32_t *tokens,
                                      size_t count, const tokdraw_detection *detection,
                                      tokdraw_error *error) {
    if (!sampler || !detection || (count && !tokens)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the sampler, the tokens and the detection must not be NULL");
    }
    if (detection->size < TKD_END_OF(tokdraw_detection, p_value)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the detection's size is too small: start from TOKDRAW_DETECTION_INIT");
    }
    if (!tkd_sampler_has(sampler, TKD_RULE_WATERMARK)) {
        return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER,
                        "the settings have no watermark to look for; give watermark_key, "
                        "watermark_keys or watermark_hashing_key");
    }
    if (count > TKD_MAX_HISTORY) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "%zu tokens are more than the limit of %d", count,
                        TKD_MAX_HISTORY);
    }
    for (size_t i = 0; i < count; i++) {
        if (tkd_in_vocab(sampler->vocab, tokens[i])) continue;
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "token %zu is %" PRId32 ", but the vocabulary has %" PRId32 " tokens", i,
                        tokens[i], sampler->vocab->size);
    }
    return TOKDRAW_OK;
}

tokdraw_status tokdraw_detect(const tokdraw_sampler *sampler, const int32_t *tokens, size_t count,
                              tokdraw_detection *detection, tokdraw_error *error) {
    TKD_TRY(check_detection(sampler, tokens, count, detection, error));
    detector d = {sampler->tables[TKD_RULE_WATERMARK], tokens, count, .slots = 2 * count + 1,
                  .found.size = detection->size};
    if (!(d.seen = calloc(d.slots, sizeof *d.seen))) return TKD_FAIL_MEMORY(error);
    tkd_float_mode host = tkd_float_mode_enter();
    switch (sampler->settings.plan.watermark) {
    case TKD_WATERMARK_GREEN_LIST: detect_green_list(&d); break;
    case TKD_WATERMARK_SYNTHID: detect_synthid(&d); break;
    default: detect_gumbel(&d); break;
    }
    tkd_float_mode_leave(host);
    free(d.seen);
    memcpy(detection, &d.found, tkd_smaller(detection->size, sizeof d.found));
    return TOKDRAW_OK;
}
