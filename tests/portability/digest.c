/* Prints a digest of every output's bits for each golden setting, on each tier. Tokens alone would
 * hide most wrong roundings. Any two builds must print the same digests.
 *
 * usage: digest THREADS < generations.txt */
#include "support/check.h"
#include "support/random.h"
#include "support/rows.h"
#include "support/sampling.h"
#include "tokdraw_head.h"

#include <fenv.h>
#include <math.h>

enum { MOST_TOKENS = 1100, STEPS = 15, REQUESTS = 2 };

static uint64_t digest;

static void add_bytes(const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        digest = (digest ^ ((const uint8_t *)bytes)[i]) * 0x100000001B3;
}

/* Neither a zero's sign nor a NaN's is promised. */
static void add_number(double number) {
    number = isnan(number) ? 1e300 : number + 0.0;
    add_bytes(&number, sizeof number);
}

/* Random bits with magnitudes below 16, and in the last steps an infinity or a NaN among them. */
static void fill_row(rng *random, tokdraw_dtype dtype, size_t size, int step, void *row) {
    static const uint32_t infinity[] = {0x7F800000, 0x7C00, 0x7F80};
    static const uint32_t sixteen[] = {0x41800000, 0x4C00, 0x4180},
                          sign[] = {1u << 31, 1u << 15, 1u << 15};
    static const uint32_t span[] = {6 << 23, 6 << 10, 6 << 7};
    size_t width = dtype == TOKDRAW_F32 ? 4 : 2;
    for (size_t i = 0; i < size; i++) {
        uint64_t bits = random_bits(random);
        uint32_t logit =
            (sixteen[dtype] - 1 - (uint32_t)bits % span[dtype]) | (bits >> 63 ? sign[dtype] : 0);
        if (i % 97 == 50) logit = infinity[dtype] | sign[dtype];
        if (i == size / 2 && step >= STEPS - 3) logit = infinity[dtype] + (step == STEPS - 1);
        memcpy((char *)row + i * width, &logit, width);
    }
}

static void add_generation(tokdraw_context *context, const char *json, size_t size) {
    static float row[MOST_TOKENS], probs[MOST_TOKENS], logprobs[MOST_TOKENS];
    uint32_t mask[MOST_TOKENS / 32 + 1];
    tokdraw_logprob top[3];
    rng random = {size};
    tokdraw_sequence *sequence = sequence_with(json, size, NULL, 0);
    for (int step = 0; step < STEPS; step++) {
        tokdraw_dtype dtype = (tokdraw_dtype)(step % 3);
        fill_row(&random, dtype, size, step, row);
        for (size_t i = 0; i <= size / 32; i++) mask[i] = (uint32_t)random_bits(&random);
        /* The first request may take the shortcuts, and the second asks for everything. */
        tokdraw_request requests[REQUESTS] = {{.sequence = sequence, .top_logprobs = top}};
        if (step % 2) requests[0].mask = mask, requests[0].mask_words = size / 32 + 1;
        requests[1] = requests[0];
        requests[1].top_logprobs = NULL;
        requests[1].probs = probs;
        requests[1].logprobs = logprobs;
        requests[1].statistics = true;
        tokdraw_result results[REQUESTS];
        tokdraw_batch batch = batch_of(row, dtype, 1, size, requests, results, REQUESTS);
        add_number(tokdraw_sample(context, &batch, NULL));
        for (size_t i = 0; i < REQUESTS; i++) {
            assert_true((results[i].status == TOKDRAW_OK) == (results[i].token >= 0));
            add_number(results[i].token);
            add_number(results[i].logprob);
            add_number(results[i].entropy);
            add_number(results[i].adaptive[0]);
        }
        if (results[1].status) continue;
        for (size_t i = 0; i < results[0].top_count; i++) add_number(top[i].logprob);
        for (size_t i = 0; i < size; i++) add_number(probs[i]), add_number(logprobs[i]);
        assert_int_equal(tokdraw_accept(sequence, results[1].token, &results[1], NULL), TOKDRAW_OK);
    }
    tokdraw_sequence_free(sequence);
}

/* The scalar tier takes the full product, so this also holds the others' bounds to it. */
static void add_head(tokdraw_context *context, tokdraw_dtype dtype) {
    enum { WIDTH = 253, WEIGHTS = MOST_TOKENS * WIDTH };
    static float weights[WEIGHTS], values[WIDTH], row[MOST_TOKENS];
    rng random = {dtype};
    for (size_t i = 0; i < WEIGHTS; i++) weights[i] = (float)random_between(&random, -1, 1);
    static unsigned char stored[sizeof weights];
    store_row(weights, WEIGHTS, dtype, stored);
    tokdraw_head_spec spec = {sizeof spec, stored, stored, dtype, MOST_TOKENS, WIDTH, 0};
    tokdraw_head *head = tokdraw_head_new(context, &spec, NULL);
    tokdraw_sequence *sequence =
        sequence_with("{\"seed\": 1, \"top_p\": 0.9}", MOST_TOKENS, NULL, 0);
    for (int step = 0; step < STEPS; step++) {
        for (size_t i = 0; i < WIDTH; i++) values[i] = (float)random_between(&random, -0.5, 0.5);
        tokdraw_request request = {.sequence = sequence};
        tokdraw_result result;
        tokdraw_batch batch = batch_of(values, TOKDRAW_F32, 1, WIDTH, &request, &result, 1);
        assert_int_equal(tokdraw_head_sample(context, head, &batch, NULL, NULL), TOKDRAW_OK);
        assert_int_equal(tokdraw_head_logits(context, head, values, TOKDRAW_F32, row, NULL),
                         TOKDRAW_OK);
        assert_int_equal(tokdraw_next(context, sequence, row, MOST_TOKENS, NULL), result.token);
        add_bytes(row, sizeof row);
    }
    tokdraw_sequence_free(sequence);
    tokdraw_head_free(head);
}

int main(int argc, char **argv) {
    assert_int_equal(argc, 2);
    const char *tiers[MOST_TIERS];
    size_t tier_count = available_tiers(tiers);
    uint32_t threads = (uint32_t)strtoul(argv[1], NULL, 10);
    char line[1024], json[1100];
    while (fgets(line, sizeof line, stdin)) {
        size_t size = strtoul(line, NULL, 10) % MOST_TOKENS + 1;
        *strrchr(line, '\t') = '\0';
        snprintf(json, sizeof json, "{\"top_logprobs\": 3, %s", strchr(line, '{') + 1);
        for (size_t i = 0; i < tier_count; i++) {
            tokdraw_context *context = context_on(tiers[i], threads, true);
            digest = 0;
#ifdef FE_UPWARD /* a host's rounding mode changes nothing either */
            fesetround(i % 2 ? FE_UPWARD : FE_TONEAREST);
#endif
            add_generation(context, json, size);
            printf("%s %016llx %s\n", tiers[i], (unsigned long long)digest, json);
            tokdraw_context_free(context);
        }
    }
    for (size_t i = 0; i < tier_count; i++) {
        tokdraw_context *context = context_on(tiers[i], threads, true);
        digest = 0;
        for (int dtype = 0; dtype <= TOKDRAW_BF16; dtype++) add_head(context, (tokdraw_dtype)dtype);
        printf("%s %016llx head\n", tiers[i], (unsigned long long)digest);
        tokdraw_context_free(context);
    }
    return 0;
}
