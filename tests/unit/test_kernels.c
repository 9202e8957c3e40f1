/* Each instruction set's kernels against the scalar ones, and the bounds that shortcuts rely on. */
#include "cpu/kernels.h"
#include "rules/dtype.h"
#include "support/check.h"
#include "support/rows.h"
#include "support/sampling.h"

enum { MOST = 64 * 40, ROUNDS = 400 };

static const tkd_kernels *tables[MOST_TIERS];
static size_t table_count;
static const tkd_kernels *const scalar = &tkd_kernels_scalar;

typedef struct sample {
    float logits[MOST];
    size_t count;
    tkd_scale scale;
    tkd_window window;
} sample;

static void make_sample(rng *random, sample *made) {
    made->count = random_row_size(random, MOST);
    random_row(random, made->logits, MOST);
    made->logits[0] = 1;
    float best = scalar->maximum(made->logits, MOST);
    made->scale = tkd_divided(tkd_plain_scale(best), RANDOM_PICK(random, 1, 0.3, 7, 1e-12));
    float a = fmaxf(made->logits[random_below(random, MOST)], -FLT_MAX);
    float b = fmaxf(made->logits[random_below(random, MOST)], -FLT_MAX);
    made->window = (tkd_window){fminf(a, b), fmaxf(a, b)};
}

static void assert_same_floats(const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i++) assert_true(a[i] == b[i]);
}

TEST(scans_agree_and_find_a_nan_in_any_lane) {
    rng random = {1};
    static sample made;
    static unsigned char stored[sizeof made.logits + 1];
    for (size_t round = 0; round < ROUNDS; round++) {
        make_sample(&random, &made);
        size_t groups = 1 + random_below(&random, MOST / TKD_GROUP);
        bool has_nan = round % 2;
        if (has_nan)
            made.logits[random_below(&random, groups) * TKD_GROUP + round / 2 % TKD_GROUP] =
                round % 4 == 1 ? NAN : -NAN;
        tokdraw_dtype dtype = (tokdraw_dtype)random_below(&random, 3);
        store_row(made.logits, MOST, dtype, stored + 1);
        uint32_t words[MOST / 32];
        for (size_t i = 0; i < MOST / 32; i++) words[i] = (uint32_t)random_bits(&random);
        const uint32_t *mask = random_chance(&random, 0.5) ? words : NULL;

        float wanted[MOST / TKD_GROUP], got[MOST / TKD_GROUP];
        for (size_t i = 0; i < MOST; i++) {
            if (i % TKD_GROUP == 0) wanted[i / TKD_GROUP] = -INFINITY;
            if (mask && !(mask[i / 32] >> i % 32 & 1)) continue;
            wanted[i / TKD_GROUP] = fmaxf(wanted[i / TKD_GROUP], made.logits[i]);
        }
        for (size_t tier = 0; tier < table_count; tier++) {
            const tkd_kernels *kernels = tables[tier];
            assert_int_equal(kernels->scan(stored + 1, dtype, groups, mask, got), has_nan);
            if (!has_nan) assert_same_floats(got, wanted, groups);
        }
    }
}

/* 16-bit rows are compared as integers, so every pattern is tried: above a row of -inf, and
 * against a positive and a negative neighbour. */
TEST(scans_order_every_16_bit_pattern) {
    if (table_count == 1) skip(); /* no vector tier */
    enum { GROUPS = 16, SIZE = GROUPS * TKD_GROUP };
    const struct {
        tokdraw_dtype dtype;
        uint16_t filling;
    } rows[] = {{TOKDRAW_F16, 0xFC00},  {TOKDRAW_F16, 0xBC00},  {TOKDRAW_F16, 0x3C00},
                {TOKDRAW_BF16, 0xFF80}, {TOKDRAW_BF16, 0xBF80}, {TOKDRAW_BF16, 0x3F80}};
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        tokdraw_dtype dtype = rows[row].dtype;
        uint16_t halves[SIZE];
        for (size_t i = 0; i < SIZE; i++) halves[i] = rows[row].filling;
        float filling = tkd_read_logit((const void *)halves, dtype, 0), got[GROUPS];
        for (size_t bits = 0; bits <= UINT16_MAX; bits++) {
            size_t token = bits * 37 % SIZE;
            halves[token] = (uint16_t)bits;
            float logit = tkd_read_logit((const void *)halves, dtype, token);
            for (size_t tier = 0; tier < table_count; tier++) {
                if (tables[tier] == scalar) continue; /* slow, and it reads as this test does */
                bool has_nan = tables[tier]->scan(halves, dtype, GROUPS, NULL, got);
                assert_int_equal(has_nan, isnan(logit) != 0);
                assert_true(has_nan || got[token / TKD_GROUP] == fmaxf(logit, filling));
            }
            halves[token] = rows[row].filling;
        }
    }
}

TEST(filters_and_sums_agree) {
    rng random = {2};
    static sample made;
    static float wanted[MOST + TKD_SLACK], got[MOST + TKD_SLACK];
    for (size_t round = 0; round < ROUNDS; round++) {
        make_sample(&random, &made);
        const float *logits = made.logits;
        size_t count = made.count;
        if (round % 3 == 0) made.scale = tkd_smoothed(made.scale, 0.5);
        for (size_t tier = 0; tier < table_count; tier++) {
            const tkd_kernels *kernels = tables[tier];
            size_t inside = scalar->inside(logits, count, made.window, wanted);
            assert_int_equal(kernels->count(logits, count, made.window), inside);
            assert_int_equal(kernels->inside(logits, count, made.window, got), inside);
            assert_same_floats(got, wanted, inside);
            size_t outside = scalar->outside(logits, count, made.window, wanted);
            assert_int_equal(kernels->outside(logits, count, made.window, got), outside);
            assert_same_floats(got, wanted, outside);
            assert_true(kernels->minimum(logits, count) == scalar->minimum(logits, count));

            tkd_totals totals = {0, 0}, weighed = kernels->weigh(logits, count, &made.scale);
            uint64_t raw = 0;
            for (size_t i = 0; i < count; i++) {
                tkd_add_to_totals(&totals, made.scale, logits[i]);
                raw += tkd_raw_weight(made.scale.best, logits[i]);
            }
            assert_true(weighed.mass == totals.mass && weighed.moment == totals.moment);
            assert_true(kernels->weigh_raw(logits, count, made.scale.best) == raw);
        }
    }
}

static void assert_estimates(double estimate, double exact) {
    /* With room to spare, as the shortcuts would be wrong at the limit. */
    assert_true(fabs(estimate - exact) <= 0.6 * TKD_ESTIMATE_ERROR * exact + 1e-12);
}

TEST(estimates_keep_their_stated_error) {
    rng random = {3};
    static sample made;
    for (size_t round = 0; round < ROUNDS; round++) {
        make_sample(&random, &made);
        double below = 0, within = 0, above = 0, moment = 0;
        for (size_t i = 0; i < made.count; i++) {
            float logit = made.logits[i];
            double exponent = tkd_exponent(made.scale, logit), weight = exp2(exponent);
            *(logit < made.window.low    ? &below
              : logit > made.window.high ? &above
                                         : &within) += weight;
            moment -= weight * exponent;
        }
        tkd_slope slope = {made.scale.best, (float)tkd_rate(made.scale)};
        for (size_t tier = 0; tier < table_count; tier++) {
            const tkd_kernels *kernels = tables[tier];
            tkd_estimate all = kernels->estimate_moment(made.logits, made.count, slope);
            tkd_estimate split =
                kernels->estimate_split(made.logits, made.count, slope, made.window.low);
            assert_estimates(all.mass, below + within + above);
            assert_estimates(all.other, moment);
            bool has_bans;
            tkd_estimate rough =
                kernels->estimate_roughly(made.logits, made.count, slope, &has_bans);
            assert_estimates(
                tkd_clamp(below + within + above, rough.mass / TKD_ROUGH_EXCESS, rough.mass),
                below + within + above);
            assert_estimates(tkd_clamp(moment, rough.other / TKD_ROUGH_EXCESS, rough.other),
                             moment);
            size_t finite;
            (void)kernels->estimate_depths(made.logits, made.count, slope.best, &finite);
            assert_int_equal(finite,
                             kernels->count(made.logits, made.count, tkd_at_least(-FLT_MAX)));
            assert_int_equal(has_bans, finite < made.count);
            assert_estimates(split.mass, within + above);
            assert_estimates(split.other, below);
            assert_estimates(kernels->estimate_within(made.logits, made.count, slope, made.window),
                             within);
        }
    }
}

TEST(race_bounds_hold_and_are_tight) {
    rng random = {4};
    static sample made;
    static float bounds[MOST];
    for (size_t round = 0; round < ROUNDS / 10; round++) {
        make_sample(&random, &made);
        tkd_noise noise = {random_bits(&random), (uint32_t)random_bits(&random), (uint32_t)round};
        tkd_slope slope = {made.scale.best, (float)tkd_rate(made.scale)};
        for (size_t tier = 0; tier < table_count; tier++) {
            const tkd_kernels *kernels = tables[tier];
            kernels->bound_race(made.logits, MOST, made.window.low, slope, noise,
                                TKD_PURPOSE_REDRAW, bounds);
            for (uint32_t group = 0; group < MOST; group++) {
                if (made.logits[group] < made.window.low) {
                    assert_true(bounds[group] == -INFINITY);
                    continue;
                }
                double u = tkd_uniform(tkd_group_bits(noise, TKD_PURPOSE_REDRAW, group));
                double exact =
                    tkd_score(made.scale, made.logits[group]) / log(2) - log2(u / TKD_GROUP);
                assert_true(bounds[group] >= exact &&
                            bounds[group] < exact + 0.2 + 1e-3 * fabs(exact));
            }
        }
    }
}

int main(void) {
    const char *tiers[MOST_TIERS];
    table_count = available_tiers(tiers);
    for (size_t i = 0; i < table_count; i++) {
        if (tkd_choose_kernels(tiers[i], &tables[i], NULL)) return 1;
        print_message("tier: %s\n", tiers[i]);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_agree_and_find_a_nan_in_any_lane),
        cmocka_unit_test(scans_order_every_16_bit_pattern),
        cmocka_unit_test(filters_and_sums_agree),
        cmocka_unit_test(estimates_keep_their_stated_error),
        cmocka_unit_test(race_bounds_hold_and_are_tight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
