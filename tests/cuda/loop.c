#include "loop.h"

#include "mirror.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The outputs have no padding, so that they can be compared as bytes. */
typedef struct loop_arrays {
    int64_t positions[LOOP_ROWS];
    int32_t slots[LOOP_ROWS], drafts[LOOP_ROWS];
    int64_t tokens64[LOOP_ROWS];
    double adaptive[LOOP_ROWS][2];
    int32_t tokens[LOOP_ROWS], statuses[LOOP_ROWS];
    float logprobs[LOOP_ROWS];
    tokdraw_logprob top[LOOP_ROWS][LOOP_TOP];
} loop_arrays;

enum { UNTOUCHED = 0x77 };

static size_t mask_bytes(const slot_loop *loop) {
    return LOOP_ROWS * loop->rows.mask_words * sizeof(uint32_t);
}

static void capture_step(slot_loop *loop) {
    cudaGraph_t graph = NULL;
    mirror_require(!cudaStreamBeginCapture(loop->stream, cudaStreamCaptureModeGlobal) &&
                       !tokdraw_cuda_step(loop->cuda, &loop->rows, loop->stream, NULL) &&
                       !cudaStreamEndCapture(loop->stream, &graph) &&
                       !cudaGraphInstantiate(&loop->graph, graph, 0) && !cudaGraphDestroy(graph),
                   "a step could not be captured");
}

void loop_begin(slot_loop *loop, rng *random, tokdraw_context *cpu, const tokdraw_vocab *vocab,
                tokdraw_batch logits) {
    *loop = (slot_loop){.cpu = cpu, .logits = logits, .vocab_size = tokdraw_vocab_size(vocab)};
    tokdraw_cuda_capacity capacity = {sizeof capacity, vocab,        LOOP_SLOTS,
                                      LOOP_ROWS,       LOOP_HISTORY, 0};
    loop->cuda = mirror_cuda();
    mirror_require(!tokdraw_cuda_reserve(loop->cuda, &capacity, NULL) &&
                       !cudaStreamCreateWithFlags(&loop->stream, cudaStreamNonBlocking),
                   "no slots");
    loop_arrays *device = loop->device = mirror_upload(NULL, sizeof *device);
    loop->device_logits = mirror_upload(NULL, LOOP_ROWS * logits.row_stride);
    loop->rows = (tokdraw_cuda_rows){.size = sizeof loop->rows,
                                     .count = LOOP_ROWS,
                                     .logits = loop->device_logits,
                                     .dtype = logits.dtype,
                                     .columns = logits.columns,
                                     .row_stride = logits.row_stride,
                                     .slots = device->slots,
                                     .drafts = device->drafts,
                                     .tokens = device->tokens,
                                     .tokens64 = device->tokens64,
                                     .statuses = device->statuses,
                                     .logprobs = device->logprobs,
                                     .top_logprobs = device->top[0],
                                     .top_count = LOOP_TOP,
                                     .adaptive = device->adaptive[0]};
    if (random_chance(random, 0.7)) loop->rows.positions = device->positions;
    if (random_chance(random, 0.3)) {
        loop->rows.mask_words = loop->vocab_size / 32 + 1 + random_below(random, 2);
        loop->rows.masks = mirror_upload(NULL, mask_bytes(loop));
    }
    loop->host = malloc(sizeof *loop->host);
    loop->masks = malloc(mask_bytes(loop) + 1);
    mirror_require(loop->host && loop->masks, "no memory");
    if (random_chance(random, 0.5)) capture_step(loop);
}

void loop_end(slot_loop *loop) {
    if (loop->graph) cudaGraphExecDestroy(loop->graph);
    tokdraw_cuda_free(loop->cuda);
    cudaStreamDestroy(loop->stream);
    cudaFree(loop->device);
    cudaFree(loop->device_logits);
    cudaFree((void *)loop->rows.masks);
    free(loop->host);
    free(loop->masks);
    for (size_t i = 0; i < LOOP_SLOTS; i++) tokdraw_sequence_free(loop->sequences[i]);
}

tokdraw_status loop_admit(slot_loop *loop, size_t slot, tokdraw_sequence *sequence,
                          tokdraw_error *error) {
    tokdraw_status status = tokdraw_cuda_admit(loop->cuda, slot, sequence, loop->stream, error);
    if (status || loop->sequences[slot] == sequence) return status;
    tokdraw_sequence_free(loop->sequences[slot]);
    loop->sequences[slot] = sequence;
    return TOKDRAW_OK;
}

static tokdraw_sequence_info info_about(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return info;
}

/* Draws a row on the CPU, and has the sequence catch up as tokdraw_cuda.h says. */
static tokdraw_status expect_draw(slot_loop *loop, tokdraw_sequence *sequence, size_t row) {
    static tokdraw_logprob top[1024];
    tokdraw_request request = {.sequence = sequence, .row = row, .top_logprobs = top};
    request.mask_words = loop->rows.mask_words;
    request.mask = request.mask_words ? loop->masks + row * request.mask_words : NULL;
    tokdraw_result result;
    tokdraw_batch batch = loop->logits;
    batch.count = 1;
    batch.requests = &request;
    batch.results = &result;
    if (tokdraw_sample(loop->cpu, &batch, NULL)) return result.status;

    loop_arrays *host = loop->host;
    host->tokens[row] = result.token;
    host->logprobs[row] = result.logprob;
    memcpy(host->adaptive[row], result.adaptive, sizeof result.adaptive);
    for (size_t i = 0; i < LOOP_TOP; i++) {
        host->top[row][i] = i < result.top_count ? top[i] : (tokdraw_logprob){-1, -INFINITY};
    }
    mirror_require(!tokdraw_accept(sequence, result.token, NULL, NULL) &&
                       !tokdraw_sequence_set_adaptive(sequence, result.adaptive, NULL),
                   "the sequence did not catch up");
    loop->accepted++;
    return TOKDRAW_OK;
}

/* Gives a slot some rows from `first`, with what they should come to. Returns the next row. */
static size_t expect_slot(slot_loop *loop, rng *random, size_t slot, size_t first) {
    loop_arrays *host = loop->host;
    tokdraw_sequence *sequence = loop->sequences[slot];
    host->slots[first] = (int32_t)slot;
    if (!sequence) return first + 1;
    tokdraw_sequence_info info = info_about(sequence);
    bool is_due = !loop->rows.positions || random_chance(random, 0.9);
    host->positions[first] = (int64_t)(info.prompt_count + info.output_count) - (is_due ? 1 : 2);

    tokdraw_status stopped = is_due ? TOKDRAW_OK : TOKDRAW_STALE_RESULT;
    size_t row = first, end = first + (size_t)RANDOM_PICK(random, 1, 1, 2, 4);
    for (; row < end && row < LOOP_ROWS; row++) {
        info = info_about(sequence);
        if (row > first && info.stop_string) break; /* of which the device knows nothing */
        host->slots[row] = (int32_t)slot;
        if (row > first) {
            int32_t other = (int32_t)random_below(random, loop->vocab_size + 2) - 1;
            host->drafts[row] = random_chance(random, 0.75) ? host->tokens[row - 1] : other;
            if (host->drafts[row] != host->tokens[row - 1]) stopped = TOKDRAW_STALE_RESULT;
        }
        if (info.finish_reason) stopped = TOKDRAW_FINISHED;
        host->tokens[row] = -1;
        host->statuses[row] = (int32_t)(stopped ? stopped : expect_draw(loop, sequence, row));
        host->tokens64[row] = host->tokens[row];
        if (host->statuses[row]) stopped = TOKDRAW_STALE_RESULT;
        loop->drafts_accepted += row > first && !stopped;
    }
    return row;
}

static const char *difference(const loop_arrays *expected, const loop_arrays *got, size_t row) {
#define DIFFERS(array)                                                                             \
    (memcmp((const char *)&expected->array[row], (const char *)&got->array[row],                   \
            sizeof got->array[row]) != 0)
    if (DIFFERS(statuses)) return "status";
    if (DIFFERS(tokens) || DIFFERS(tokens64)) return "token";
    if (got->tokens[row] == -1) return NULL;
    if (!mirror_same(expected->logprobs[row], got->logprobs[row])) return "logprob";
    if (DIFFERS(top)) return "top logprobs";
    return DIFFERS(adaptive) ? "adaptive state" : NULL;
}

static void upload(const slot_loop *loop, const void *to, const void *from, size_t size) {
    mirror_require(!cudaMemcpyAsync((void *)to, from, size, cudaMemcpyHostToDevice, loop->stream),
                   "a copy failed");
}

const char *loop_step(slot_loop *loop, rng *random) {
    loop_arrays *host = loop->host;
    memset(host, UNTOUCHED, sizeof *host);
    loop_arrays got = *host;
    for (size_t i = 0; i < LOOP_ROWS * loop->rows.mask_words; i++) {
        loop->masks[i] = (uint32_t)random_bits(random);
        loop->masks[i] |= (uint32_t)random_bits(random);
    }
    size_t start = random_below(random, LOOP_SLOTS), row = 0;
    for (size_t i = 0; i < LOOP_SLOTS && row < LOOP_ROWS; i++) {
        if (random_chance(random, 0.1)) {
            host->slots[row++] = -1;
        } else {
            row = expect_slot(loop, random, (start + i) % LOOP_SLOTS, row);
        }
    }
    memcpy(&got, host, offsetof(loop_arrays, tokens64));
    upload(loop, loop->device, &got, sizeof got);
    upload(loop, loop->device_logits, loop->logits.logits, LOOP_ROWS * loop->logits.row_stride);
    if (loop->rows.masks) upload(loop, loop->rows.masks, loop->masks, mask_bytes(loop));
    bool launched = loop->graph ? !cudaGraphLaunch(loop->graph, loop->stream)
                                : !tokdraw_cuda_step(loop->cuda, &loop->rows, loop->stream, NULL);
    mirror_require(launched && !cudaStreamSynchronize(loop->stream), "the step failed");
    mirror_download(&got, loop->device, sizeof got);

    for (size_t slot = 0; slot < LOOP_SLOTS; slot++) {
        tokdraw_sequence *sequence = loop->sequences[slot];
        if (sequence && info_about(sequence).stop_string) loop_admit(loop, slot, sequence, NULL);
    }
    const char *differs = NULL;
    for (row = 0; row < LOOP_ROWS && !differs; row++) differs = difference(host, &got, row);
    return differs;
}
