/* Prints the least microseconds a token for some settings on each tier, with only the C library, so
 * that it runs wherever tokdraw does. The row is 128,256 logits with an exponential tail. */
#include "support/check.h"
#include "support/random.h"
#include "support/sampling.h"

#include <math.h>
#include <time.h>

enum { SIZE = 128256, ROUNDS = 6, STEPS = 8 };

static const char *const settings[][2] = {
    {"top-k 40", "{\"top_k\": 40}"},
    {"top-p 0.9", "{\"top_p\": 0.9}"},
    {"log-probabilities", "{\"top_k\": 40, \"top_logprobs\": 5}"},
    {"dynamic temperature", "{\"dynatemp_range\": 0.5}"},
    {"adaptive-p", "{\"adaptive_target\": 0.3}"},
};

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double least_time(const char *tier, const char *json, const float *row) {
    tokdraw_context *context = context_on(tier, 1, true);
    tokdraw_sequence *sequence = sequence_with(json, SIZE, NULL, 0);
    tokdraw_logprob top[5];
    tokdraw_request request = {.sequence = sequence, .top_logprobs = top};
    double least = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = microseconds();
        for (uint64_t seed = 0; seed < STEPS; seed++) {
            tokdraw_sequence_set_seed(sequence, seed, 0);
            assert_int_equal(sample_row(context, request, row, SIZE).status, TOKDRAW_OK);
        }
        least = fmin(least, (microseconds() - start) / STEPS);
    }
    tokdraw_sequence_free(sequence);
    tokdraw_context_free(context);
    return least;
}

int main(void) {
    static _Alignas(64) float row[SIZE]; /* or its place would favour one build */
    rng random = {1};
    for (size_t i = 0; i < SIZE; i++) {
        row[i] = (float)(-1.5 * log((double)(random_bits(&random) >> 11 | 1) * 0x1p-53));
    }
    const char *tiers[MOST_TIERS];
    size_t tier_count = available_tiers(tiers);
    for (size_t tier = 0; tier < tier_count; tier++) {
        for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
            printf("%s\t%s\t%f\n", tiers[tier], settings[i][0],
                   least_time(tiers[tier], settings[i][1], row));
        }
    }
    return 0;
}
