/* Random generations in mixed batches, and then in slots: the device must return all that the CPU
 * does, to the bit. It needs no test library, so that it builds wherever there is a GPU.
 *
 * usage: parity [ROUNDS [FIRST]] */
#include "loop.h"
#include "mirror.h"
#include "rules/dtype.h"
#include "support/rows.h"
#include "support/trial.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS = LOOP_ROWS,
    STEPS = 2,
    SLOT_STEPS = 3,
    PROMPT_MOST = 1500,
    QUERIES = 3,
    TOP_MOST = 700
};

typedef struct round_state {
    rng random;
    size_t columns, count;
    tokdraw_dtype dtype;
    char *storage;
    tokdraw_batch batch;
} round_state;

/* What one back end is asked for and gives, for one request. */
typedef struct answer {
    tokdraw_logprob top[TOP_MOST], kept[TOP_MOST], queries[QUERIES];
    uint32_t ranks[QUERIES];
    float *probs, *logprobs;
} answer;

typedef struct generation {
    char json[TRIAL_JSON_ROOM];
    size_t size;
    tokdraw_sequence *sequence;
    uint32_t *mask;
    tokdraw_edit edits[QUERIES];
    answer on[2];
} generation;

enum { CPU, DEVICE };

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) abort();
    return memory;
}

/* Large vocabularies in small batches, and the reverse. A span of groups ends at 131,072. */
static void choose_shape(round_state *round, uint64_t number) {
    rng *random = &round->random;
    if (number % 4 == 0) {
        round->columns = (size_t)RANDOM_PICK(random, 50257, 128256, 131072, 131073, 262208);
        round->count = 1 + random_below(random, 4);
    } else if (number % 4 == 1) {
        round->columns = 1 + random_below(random, 400);
        round->count = 1 + random_below(random, number % 64 == 1 ? 300 : 20);
    } else {
        round->columns = (size_t)RANDOM_PICK(random, 2049, 8192, 8193, 16383, 32000, 40001);
        round->count = 1 + random_below(random, 10);
    }
    round->dtype = (tokdraw_dtype)random_below(random, 3);
}

static void make_rows(round_state *round) {
    rng *random = &round->random;
    size_t element = tkd_dtype_size(round->dtype);
    size_t stride = round->columns * element + (size_t)RANDOM_PICK(random, 0, 0, 0, 1, 4, 48);
    round->storage = allocate(ROWS, stride);
    float *logits = allocate(round->columns, sizeof *logits);
    for (size_t row = 0; row < ROWS; row++) {
        if (round->columns == REAL_ROW_MOST) {
            real_row(random_below(random, REAL_ROW_COUNT), logits);
        } else {
            random_row(random, logits, round->columns);
        }
        if (random_chance(random, 0.1)) add_extremes(random, logits, round->columns);
        if (random_chance(random, 0.05)) logits[random_below(random, round->columns)] = NAN;
        store_row(logits, round->columns, round->dtype, round->storage + row * stride);
    }
    free(logits);
    round->batch = (tokdraw_batch)TOKDRAW_BATCH_INIT;
    round->batch.logits = round->storage;
    round->batch.dtype = round->dtype;
    round->batch.rows = ROWS;
    round->batch.columns = round->columns;
    round->batch.row_stride = stride;
    round->batch.count = round->count;
}

static void begin(generation *made, round_state *round) {
    rng *random = &round->random;
    size_t size =
        random_chance(random, 0.8) ? round->columns : 1 + random_below(random, round->columns);
    made->size = size;
    random_settings(random, size, made->json);
    int32_t prompt[PROMPT_MOST];
    size_t prompt_count = (size_t)RANDOM_PICK(random, 0, 10, PROMPT_MOST);
    for (size_t i = 0; i < prompt_count; i++) prompt[i] = (int32_t)random_below(random, size);

    tokdraw_vocab *vocab = mirror_vocab(size);
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    if (tokdraw_params_set_json(params, NULL, made->json, strlen(made->json), NULL)) abort();
    if (random_chance(random, 0.1)) {
        /* The kernel ranks these in pages of 256. */
        int64_t top = (int64_t)RANDOM_PICK(random, 256, 257, 512, TOP_MOST);
        tokdraw_params_begin_source(params, "long list", NULL);
        if (tokdraw_params_set_integer(params, "top_logprobs", top, NULL)) abort();
    }
    tokdraw_sampler *sampler = tokdraw_sampler_new(params, vocab, NULL);
    made->sequence = tokdraw_sequence_new(sampler, prompt, prompt_count, NULL);
    if (!made->sequence) abort();
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);

    made->mask = allocate(size / 32 + 2, sizeof *made->mask);
    for (int side = CPU; side <= DEVICE; side++) {
        made->on[side].probs = allocate(2 * size, sizeof(float));
        made->on[side].logprobs = made->on[side].probs + size;
    }
}

static void end(generation *made) {
    tokdraw_sequence_free(made->sequence);
    free(made->mask);
    free(made->on[CPU].probs);
    free(made->on[DEVICE].probs);
}

/* The same `random` asks for the same things, of either side. */
static tokdraw_request ask(generation *made, int side, rng random) {
    answer *out = &made->on[side];
    memset(out->kept, 0, sizeof out->kept);
    memset(out->ranks, 0, sizeof out->ranks);
    tokdraw_request request = {.sequence = made->sequence, .top_logprobs = out->top};
    request.row = random_below(&random, ROWS);
    request.statistics = random_chance(&random, 0.5);
    if (random_chance(&random, 0.2)) request.probs = out->probs;
    if (random_chance(&random, 0.2)) request.logprobs = out->logprobs;
    if (random_chance(&random, 0.2)) {
        request.queries = out->queries;
        request.query_count = QUERIES;
        if (random_chance(&random, 0.5)) request.query_ranks = out->ranks;
    }
    if (random_chance(&random, 0.1)) {
        request.kept = out->kept;
        request.kept_capacity = (size_t)RANDOM_PICK(&random, 0, 1, 30, 256, TOP_MOST);
    }
    request.no_draw = random_chance(&random, 0.1);
    for (size_t i = 0; i < QUERIES; i++) {
        made->edits[i] = (tokdraw_edit){(int32_t)random_below(&random, made->size),
                                        (float)RANDOM_PICK(&random, 9, -INFINITY)};
    }
    request.edits = made->edits;
    request.edit_count = random_chance(&random, 0.1) ? QUERIES : 0;
    for (size_t i = 0; i < request.query_count; i++) {
        out->queries[i] = (tokdraw_logprob){(int32_t)random_below(&random, made->size), 0};
    }
    if (random_chance(&random, 0.25)) {
        request.mask = made->mask;
        request.mask_words = made->size / 32 + 2 - random_below(&random, 3);
    }
    for (size_t i = 0; i < request.mask_words; i++) made->mask[i] = (uint32_t)random_bits(&random);
    return request;
}

static bool same_logprobs(const tokdraw_logprob *a, const tokdraw_logprob *b, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (a[i].token != b[i].token || !mirror_same(a[i].logprob, b[i].logprob)) return false;
    }
    return true;
}

/* What differs, or NULL. */
static const char *difference(const generation *made, const tokdraw_result *a,
                              const tokdraw_result *b) {
    const answer *cpu = &made->on[CPU], *device = &made->on[DEVICE];
    if (a->status != b->status) return "status";
    if (a->token != b->token || a->xtc_fired != b->xtc_fired) return "token";
    if (a->survivors != b->survivors || !mirror_same(a->entropy, b->entropy)) return "statistics";
    if (a->position != b->position || a->stamp != b->stamp) return "stamp";
    if (!mirror_same(a->adaptive[0], b->adaptive[0]) ||
        !mirror_same(a->adaptive[1], b->adaptive[1]))
        return "adaptive state";
    if (!mirror_same(a->logprob, b->logprob) || a->top_count != b->top_count) return "logprob";
    if (a->status) return NULL;
    if (!same_logprobs(cpu->top, device->top, a->top_count)) return "top logprobs";
    if (!same_logprobs(cpu->kept, device->kept, TOP_MOST)) return "kept";
    if (memcmp(cpu->ranks, device->ranks, sizeof cpu->ranks) != 0) return "ranks";
    for (size_t i = 0; i < 2 * made->size; i++) {
        if (!mirror_same(cpu->probs[i], device->probs[i])) return "distribution";
    }
    return NULL;
}

/* Returns how many requests differ. */
static size_t step(round_state *round, generation *all, tokdraw_context *cpu, tokdraw_cuda *cuda) {
    size_t count = round->count, failed = 0;
    tokdraw_request *requests = allocate(count, sizeof *requests);
    tokdraw_result *results = allocate(2 * count, sizeof *results);
    tokdraw_error errors[2] = {{TOKDRAW_OK, ""}, {TOKDRAW_OK, ""}};
    uint64_t seed = random_bits(&round->random);
    round->batch.requests = requests;
    for (int side = CPU; side <= DEVICE; side++) {
        for (size_t i = 0; i < count; i++) requests[i] = ask(&all[i], side, (rng){seed + i});
        round->batch.results = results + (size_t)side * count;
        if (side == CPU) tokdraw_sample(cpu, &round->batch, &errors[side]);
        if (side == DEVICE) mirror_sample(cuda, &round->batch, &errors[side]);
    }
    for (size_t i = 0; i < count; i++) {
        const tokdraw_result *drawn = &results[count + i];
        const char *differs = difference(&all[i], &results[i], drawn);
        size_t queries = drawn->status ? 0 : requests[i].query_count;
        if (!same_logprobs(all[i].on[CPU].queries, requests[i].queries, queries))
            differs = "queries";
        if (i == 0 && strcmp(errors[CPU].message, errors[DEVICE].message) != 0) differs = "message";
        if (drawn->token >= 0 && tokdraw_accept(all[i].sequence, drawn->token, drawn, NULL)) {
            differs = "acceptance";
        }
        if (differs)
            printf("%s of request %zu, on %zu tokens: %s\n", differs, i, all[i].size, all[i].json);
        failed += differs != NULL;
    }
    free(requests);
    free(results);
    return failed;
}

/* The sequences of the full vocabulary go on from where they are, in slots. */
static size_t step_in_slots(round_state *round, generation *all, tokdraw_context *cpu,
                            size_t *draws) {
    tokdraw_vocab *vocab = mirror_vocab(round->columns);
    slot_loop loop;
    loop_begin(&loop, &round->random, cpu, vocab, round->batch);
    tokdraw_vocab_free(vocab);
    for (size_t i = 0; i < round->count && i < LOOP_SLOTS; i++) {
        if (all[i].size != round->columns) continue;
        mirror_require(!loop_admit(&loop, i, all[i].sequence, NULL), all[i].json);
        all[i].sequence = NULL;
    }
    const char *differs = NULL;
    for (int i = 0; i < SLOT_STEPS && !differs; i++) differs = loop_step(&loop, &round->random);
    for (size_t i = 0; differs && i < LOOP_SLOTS; i++) {
        if (loop.sequences[i]) printf("%s in a slot, perhaps this: %s\n", differs, all[i].json);
    }
    *draws += loop.accepted;
    loop_end(&loop);
    return differs != NULL;
}

static bool run_round(uint64_t number, tokdraw_context *cpu, tokdraw_cuda *cuda, size_t *draws) {
    round_state round = {.random = {number * 7919 + 1}};
    choose_shape(&round, number);
    make_rows(&round);
    generation *all = allocate(round.count, sizeof *all);
    for (size_t i = 0; i < round.count; i++) begin(&all[i], &round);
    size_t failed = 0;
    for (int i = 0; i < STEPS && !failed; i++) failed = step(&round, all, cpu, cuda);
    if (!failed) failed = step_in_slots(&round, all, cpu, draws);
    if (failed) printf("FAILED round %llu\n", (unsigned long long)number);
    *draws += STEPS * round.count;
    for (size_t i = 0; i < round.count; i++) end(&all[i]);
    free(all);
    free(round.storage);
    return !failed;
}

int main(int argc, char **argv) {
    uint64_t rounds = argc > 1 ? strtoull(argv[1], NULL, 10) : 100;
    uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    tokdraw_error error;
    tokdraw_context *cpu = tokdraw_context_new(NULL, &error);
    tokdraw_cuda *cuda = cpu ? tokdraw_cuda_new(-1, &error) : NULL;
    size_t failed = 0, draws = 0;
    for (uint64_t i = 0; cuda && i < rounds; i++)
        failed += !run_round(first + i, cpu, cuda, &draws);
    if (cuda) {
        printf("%zu draws in %llu rounds\n", draws, (unsigned long long)rounds);
        printf("%d passed, %d failed\n", !failed, failed > 0);
    } else {
        fprintf(stderr, "parity: %s\n", error.message);
    }
    bool passed = cuda && !failed;
    tokdraw_cuda_free(cuda);
    tokdraw_context_free(cpu);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
