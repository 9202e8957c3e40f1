#include "engine/model.h"

#include "formats/fail.h"
#include "formats/file.h"
#include "text/utf8.h"
#include "tokdraw_llama.h"

#include <errno.h>
#include <unistd.h>

enum { DEFAULT_CONTEXT = 4096, DEFAULT_MOST_THREADS = 8 };

/* libllama says why a model failed to load only in its log, which is one for the whole process. */
static struct {
    bool verbose, loading;
    char first_error[300];
} llama_log;

static void on_log(enum ggml_log_level level, const char *text, void *data) {
    (void)data;
    if (llama_log.verbose) file_put_text(stderr, tkd_span_of(text), TKD_AS_PROSE);
    if (llama_log.loading && level == GGML_LOG_LEVEL_ERROR && !llama_log.first_error[0])
        snprintf(llama_log.first_error, sizeof llama_log.first_error, "%.*s",
                 (int)strcspn(text, "\n"), text);
}

static bool check_magic(const char *path, tokdraw_error *error) {
    FILE *file = fopen(path, "rb");
    if (!file) return FAIL_INPUT(error, "%s", strerror(errno));
    char magic[4] = {0};
    int cause = fread(magic, 1, sizeof magic, file) == 0 && ferror(file) ? errno : 0;
    fclose(file);
    if (cause) return FAIL_INPUT(error, "%s", strerror(cause));
    if (memcmp(magic, "GGUF", sizeof magic) != 0) return FAIL_INPUT(error, "not a GGUF file");
    return true;
}

static bool load_weights(language_model *model, const model_spec *spec, tokdraw_error *error) {
    struct llama_model_params params = llama_model_default_params();
    if (spec->cpu_only) params.n_gpu_layers = 0;
    model->weights = llama_model_load_from_file(spec->path, params);
    if (!model->weights)
        return FAIL_INPUT(error, "libllama cannot load it: %s", llama_log.first_error);
    model->tokenizer = llama_model_get_vocab(model->weights);
    if (llama_model_has_encoder(model->weights) ||
        llama_vocab_type(model->tokenizer) == LLAMA_VOCAB_TYPE_NONE)
        return FAIL_INPUT(error, "not a decoder-only model with a tokeniser");
    model->vocab_size = (size_t)llama_vocab_n_tokens(model->tokenizer);
    const char *template = llama_model_chat_template(model->weights, NULL);
    model->thinks = template && strstr(template, "<think>");
    model->vocab = tokdraw_llama_vocab_new(model->tokenizer, error);
    return model->vocab != NULL;
}

static int32_t thread_count(const model_spec *spec) {
    if (spec->threads) return (int32_t)spec->threads;
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    return cpus < 1 ? 1 : cpus > DEFAULT_MOST_THREADS ? DEFAULT_MOST_THREADS : (int32_t)cpus;
}

static bool start_decoder(language_model *model, const model_spec *spec, tokdraw_error *error) {
    size_t trained = (size_t)llama_model_n_ctx_train(model->weights);
    if (spec->context > trained)
        return FAIL_INPUT(error, "a context of %zu tokens is past the model's own %zu",
                          spec->context, trained);
    model->context = trained < DEFAULT_CONTEXT ? trained : DEFAULT_CONTEXT;
    if (spec->context) model->context = spec->context;
    model->threads = thread_count(spec);
    return model_set_slots(model, spec->slots ? spec->slots : 1, error);
}

bool model_set_slots(language_model *model, size_t slots, tokdraw_error *error) {
    model->slots = slots;
    struct llama_context_params params = llama_context_default_params();
    /* Room for every slot to be full, so that a decode never finds the cache short. */
    params.n_ctx = (uint32_t)(model->context * model->slots);
    if (params.n_ctx < MODEL_BATCH_TOKENS) params.n_ctx = MODEL_BATCH_TOKENS;
    params.n_seq_max = (uint32_t)model->slots;
    params.n_batch = params.n_ubatch = MODEL_BATCH_TOKENS;
    /* In one cache, any set of slots makes one pass over the weights, and a shared prefix is
     * stored once. */
    params.kv_unified = true;
    params.n_threads = params.n_threads_batch = model->threads;
    llama_free(model->decoder);
    llama_log.loading = true;
    model->decoder = llama_init_from_model(model->weights, params);
    llama_log.loading = false;
    if (!model->decoder)
        return FAIL_INPUT(error, "libllama cannot start %zu slots of %zu tokens: %s", model->slots,
                          model->context, llama_log.first_error);
    if (!llama_get_memory(model->decoder))
        return FAIL_INPUT(error, "not a model that generates text");
    return true;
}

language_model *model_load(const model_spec *spec, tokdraw_error *error) {
    language_model *model = calloc(1, sizeof *model);
    if (!model) {
        error_set(error, TOKDRAW_NO_MEMORY, "out of memory");
        return NULL;
    }
    model->path = spec->path;
    llama_log.verbose = spec->verbose;
    llama_log.loading = true;
    llama_log.first_error[0] = '\0';
    llama_log_set(on_log, NULL);
    llama_backend_init();
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all(); /* a build with plug-in back ends */
    bool loaded = check_magic(spec->path, error) && load_weights(model, spec, error) &&
                  start_decoder(model, spec, error);
    llama_log.loading = false;
#ifdef __x86_64__
    model->lacks_avx2 = (spec->cpu_only || !llama_supports_gpu_offload()) &&
                        __builtin_cpu_supports("avx2") &&
                        !strstr(llama_print_system_info(), "AVX2 = 1");
#endif
    if (loaded) return model;
    error_place(error, "%s", spec->path);
    model_free(model);
    return NULL;
}

void model_free(language_model *model) {
    if (!model) return;
    tokdraw_vocab_free(model->vocab);
    llama_free(model->decoder);
    llama_model_free(model->weights);
    llama_backend_free();
    free(model);
}

bool model_is_end(const language_model *model, int32_t token) {
    return llama_vocab_is_eog(model->tokenizer, token);
}

bool model_is_special(const language_model *model, int32_t token) {
    return llama_vocab_get_attr(model->tokenizer, token) &
           (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN);
}

static bool make_room(token_list *tokens, size_t extra, tokdraw_error *error) {
    return TKD_RESERVE(tokens->ids, tokens->capacity, tokens->count + extra) || FAIL_MEMORY(error);
}

bool token_list_add(token_list *tokens, int32_t id, tokdraw_error *error) {
    if (!make_room(tokens, 1, error)) return false;
    tokens->ids[tokens->count++] = id;
    return true;
}

static bool tokenize(const language_model *model, const char *text, size_t length, unsigned how,
                     token_list *tokens, tokdraw_error *error) {
    /* A token a byte is nearly always enough. If not, libllama returns the need, negated. */
    for (int32_t room = (int32_t)length + 4, count = 0;; room = -count) {
        if (!make_room(tokens, (size_t)room, error)) return false;
        count = llama_tokenize(model->tokenizer, text, (int32_t)length, tokens->ids + tokens->count,
                               room, how & MODEL_TEXT_STARTS, how & MODEL_TEXT_SPECIALS);
        if (count >= 0) {
            tokens->count += (size_t)count;
            return true;
        }
    }
}

/* Tokenising is slow, so long text is first counted a piece at a time, until it is plainly too
 * long. */
static bool check_fit(const language_model *model, const char *text, size_t length, unsigned how,
                      size_t before, tokdraw_error *error) {
    enum { PIECE_BYTES = 8192, MOST_TOKENS_FROM_A_CUT = 32 };
    bool fits = before <= model->context && length < INT32_MAX / 4;
    size_t allowed = model->context;
    token_list counted = {0};
    for (size_t at = 0, end = 0; fits && length > model->context && length - at > PIECE_BYTES;
         at = end) {
        end = at + PIECE_BYTES;
        while (((unsigned char)text[end] & 0xc0) == 0x80) end--;
        if (!tokenize(model, text + at, end - at, how, &counted, error)) break;
        allowed += MOST_TOKENS_FROM_A_CUT;
        fits = before + counted.count <= allowed;
    }
    free(counted.ids);
    return fits || FAIL(error, TOKDRAW_LIMIT, "the prompt is past the context of %zu tokens",
                        model->context);
}

bool model_tokenize(const language_model *model, const char *text, size_t length, unsigned how,
                    token_list *tokens, tokdraw_error *error) {
    size_t whole = tkd_utf8_length((tkd_span){text, length});
    if (whole < length) return FAIL_INPUT(error, "the prompt is not UTF-8, at byte %zu", whole);
    size_t size = 0;
    const char *start = tokdraw_vocab_text(model->vocab, llama_vocab_bos(model->tokenizer), &size);
    if (how & MODEL_TEXT_SPECIALS && size > 0 && size <= length && !memcmp(text, start, size))
        how = MODEL_TEXT_SPECIALS;
    return check_fit(model, text, length, how, tokens->count, error) &&
           tokenize(model, text, length, how, tokens, error);
}

static bool feed(language_model *model, const int32_t *ids, size_t count, tokdraw_error *error) {
    llama_pos last = llama_memory_seq_pos_max(llama_get_memory(model->decoder), 0);
    size_t total = count + (last < 0 ? 0 : (size_t)last + 1);
    if (count == 0) return FAIL_INPUT(error, "the prompt is empty");
    if (total > model->context)
        return FAIL(error, TOKDRAW_LIMIT, "%zu tokens are past the context of %zu", total,
                    model->context);
    int32_t piece[MODEL_BATCH_TOKENS];
    for (size_t done = 0, size = 0; done < count; done += size) {
        size = count - done < MODEL_BATCH_TOKENS ? count - done : MODEL_BATCH_TOKENS;
        memcpy(piece, ids + done, size * sizeof *piece);
        int32_t status = llama_decode(model->decoder, llama_batch_get_one(piece, (int32_t)size));
        if (status != 0) return FAIL_INPUT(error, "libllama failed to decode (status %d)", status);
    }
    return true;
}

const float *model_feed(language_model *model, const int32_t *ids, size_t count,
                        tokdraw_error *error) {
    return feed(model, ids, count, error) ? llama_get_logits_ith(model->decoder, -1) : NULL;
}
