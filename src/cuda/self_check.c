/* A compiler flag or a faulty device could change tokens without any error. So a device must match
 * the CPU to the bit on a few rows before it is used. */
#include "base/error.h"
#include "cuda/context.h"
#include "rules/dtype.h"

/* Two tiles, so that blocks share a row, and a ragged end. */
enum { VOCAB_SIZE = TKD_TILE + 1003, PROMPT_SIZE = 64, ROW_BYTES = (VOCAB_SIZE + 1) * 4 };

/* Row 1 is subnormal, which a device that flushes to zero sees as all equal. */
static const struct {
    size_t row;
    const char *settings;
} CHECKS[] = {
    {0, "{\"temperature\": 0.8, \"top_k\": 50, \"top_p\": 0.9, \"repetition_penalty\": 1.3}"},
    {0, "{\"temperature\": 3, \"top_p\": 0.95, \"top_logprobs\": 0}"},
    {0, "{\"typical_p\": 0.6, \"dynatemp_range\": 0.5, \"top_n_sigma\": 3}"},
    {0, "{\"top_p\": 0.5}"}, /* DEFERRED: it asks for no statistics */
    {0, "{\"mirostat\": 2, \"smoothing_factor\": 0.3}"},
    {0, "{\"min_p\": 0.02, \"adaptive_target\": 0.3}"},
    {1, "{\"temperature\": 0}"},
};
enum { ROWS = 2, DEFERRED = 3, CHECK_COUNT = sizeof CHECKS / sizeof *CHECKS };

typedef struct self_check {
    tokdraw_cuda *cuda;
    tokdraw_context *cpu;
    cudaStream_t stream;
    tkd_area logits;
    tokdraw_sequence *sequences[CHECK_COUNT];
} self_check;

static uint64_t random_bits(uint32_t index, uint32_t purpose) {
    return tkd_philox((tkd_noise){0}, index, purpose).first;
}

/* Made of bits, so that no conversion is needed: either sign, and from 1/2 up to 8. */
static void write_logit(char *row, tokdraw_dtype dtype, uint32_t token, bool subnormal) {
    uint64_t random = random_bits(token, dtype);
    uint32_t width = dtype == TOKDRAW_F32 ? 32 : 16, bias = dtype == TOKDRAW_F16 ? 15 : 127;
    uint32_t fraction_width = dtype == TOKDRAW_F32 ? 23 : dtype == TOKDRAW_F16 ? 10 : 7;
    uint32_t exponent = subnormal ? 0 : bias - 1 + (uint32_t)(random >> 32) % 4;
    uint32_t bits = (uint32_t)(random >> 63) << (width - 1) | exponent << fraction_width |
                    (uint32_t)random % (1u << fraction_width);
    if (width == 32) {
        ((uint32_t *)row)[token] = bits;
    } else {
        ((uint16_t *)row)[token] = (uint16_t)bits;
    }
}

static tokdraw_sequence *new_sequence(const tokdraw_vocab *vocab, const char *settings,
                                      tokdraw_error *error) {
    int32_t prompt[PROMPT_SIZE];
    for (uint32_t i = 0; i < PROMPT_SIZE; i++)
        prompt[i] = (int32_t)(random_bits(i, 0) % VOCAB_SIZE);
    tokdraw_params *params = tokdraw_params_new(NULL, error);
    bool set = params && !tokdraw_params_set_integer(params, "seed", 1, error) &&
               !tokdraw_params_set_json(params, NULL, settings, strlen(settings), error);
    tokdraw_sampler *sampler = set ? tokdraw_sampler_new(params, vocab, error) : NULL;
    tokdraw_sequence *sequence =
        sampler ? tokdraw_sequence_new(sampler, prompt, PROMPT_SIZE, error) : NULL;
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    return sequence;
}

static bool set_up(self_check *check, tokdraw_error *error) {
    tokdraw_vocab_spec vocab_spec = TOKDRAW_VOCAB_SPEC_INIT;
    vocab_spec.token_count = VOCAB_SIZE;
    tokdraw_vocab *vocab = tokdraw_vocab_new(&vocab_spec, error);
    bool made = vocab;
    for (size_t i = 0; made && i < CHECK_COUNT; i++) {
        check->sequences[i] = new_sequence(vocab, CHECKS[i].settings, error);
        made = check->sequences[i];
    }
    tokdraw_vocab_free(vocab);

    tokdraw_context_spec cpu_spec = TOKDRAW_CONTEXT_SPEC_INIT;
    cpu_spec.isa = "scalar";
    if (made) check->cpu = tokdraw_context_new(&cpu_spec, error);
    if (!check->cpu) return false;

    tkd_area_claim(&check->logits, (size_t)ROWS * ROW_BYTES);
    cudaError_t result = tkd_area_fit(&check->logits);
    if (result == cudaSuccess)
        result = cudaStreamCreateWithFlags(&check->stream, cudaStreamNonBlocking);
    return !tkd_cuda_status(result, "set up the device", error);
}

static bool is_same(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

static bool agree(const tokdraw_result *a, const tokdraw_result *b) {
    return a->token == b->token && a->survivors == b->survivors &&
           is_same(a->entropy, b->entropy) && a->adaptive[0] == b->adaptive[0] &&
           is_same(a->logprob, b->logprob);
}

static bool compare(self_check *check, tokdraw_dtype dtype, tokdraw_error *error) {
    tkd_area *logits = &check->logits;
    for (size_t row = 0; row < ROWS; row++) {
        for (uint32_t token = 0; token < VOCAB_SIZE; token++) {
            write_logit(logits->host + row * ROW_BYTES, dtype, token, row == 1);
        }
    }
    tokdraw_request requests[CHECK_COUNT];
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        requests[i] = (tokdraw_request){
            .sequence = check->sequences[i], .row = CHECKS[i].row, .statistics = i != DEFERRED};
    }
    tokdraw_result on_cpu[CHECK_COUNT], on_device[CHECK_COUNT];
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = logits->host;
    batch.dtype = dtype;
    batch.rows = ROWS;
    batch.columns = VOCAB_SIZE;
    batch.row_stride = ROW_BYTES;
    batch.count = CHECK_COUNT;
    batch.requests = requests;
    batch.results = on_cpu;
    if (tokdraw_sample(check->cpu, &batch, error)) return false;

    batch.logits = logits->device;
    batch.results = on_device;
    cudaError_t copied = cudaMemcpyAsync(logits->device, logits->host, logits->used,
                                         cudaMemcpyHostToDevice, check->stream);
    if (tkd_cuda_status(copied, "copy to the device", error) ||
        tokdraw_cuda_enqueue(check->cuda, &batch, NULL, check->stream, error) ||
        tokdraw_cuda_collect(check->cuda, error) == TOKDRAW_UNAVAILABLE) {
        return false;
    }
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        if (agree(&on_cpu[i], &on_device[i])) continue;
        tkd_describe(error, TOKDRAW_UNAVAILABLE,
                     "CUDA device %d does not match the CPU on %s, so it will not be used. Was "
                     "the kernel built with fast-math, flush-to-zero or fused multiply-adds?",
                     check->cuda->device.number, CHECKS[i].settings);
        return false;
    }
    return true;
}

static void tear_down(self_check *check) {
    if (check->stream) {
        (void)cudaStreamSynchronize(check->stream);
        (void)cudaStreamDestroy(check->stream);
    }
    tkd_area_release(&check->logits);
    tokdraw_context_free(check->cpu);
    for (size_t i = 0; i < CHECK_COUNT; i++) tokdraw_sequence_free(check->sequences[i]);
}

tokdraw_status tkd_cuda_self_check(tokdraw_cuda *cuda, tokdraw_error *error) {
    self_check check = {.cuda = cuda, .logits.has_twin = true};
    tokdraw_error failure = {0};
    bool passed = set_up(&check, &failure);
    for (int dtype = TOKDRAW_F32; passed && dtype <= TOKDRAW_BF16; dtype++) {
        passed = compare(&check, (tokdraw_dtype)dtype, &failure);
    }
    tear_down(&check);
    return passed ? TOKDRAW_OK : TKD_FAIL(error, failure.code, "%s", failure.message);
}
