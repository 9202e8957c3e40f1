#include "tokdraw_llama.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void report(tokdraw_error *error, tokdraw_status code, const char *format, ...) {
    if (!error) return;
    va_list arguments;
    va_start(arguments, format);
    error->code = code;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

/* ---- Vocabulary ----------------------------------------------------------------------------- */

static size_t piece_length(const struct llama_vocab *vocab, llama_token token) {
    char none = 0;
    return (size_t)abs(llama_token_to_piece(vocab, token, &none, 0, 0, true)); /* minus the need */
}

static bool is_special(const struct llama_vocab *vocab, llama_token token) {
    int hidden = LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN;
    return ((int)llama_vocab_get_attr(vocab, token) & hidden) != 0;
}

/* llama.h has no call that tells, so decode a token that starts a word and see. WordPiece's own
 * decoder drops the space, though llama.cpp's keeps it. */
static bool drops_first_space(const struct llama_vocab *vocab, const tokdraw_vocab_spec *spec) {
    if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_WPM) return true;
    for (llama_token token = 0; (size_t)token < spec->token_count; token++) {
        const char *text = spec->texts[token];
        char decoded[64];
        if (spec->text_lengths[token] > 1 && text[0] == ' ' && (unsigned char)text[1] >= 'A' &&
            llama_detokenize(vocab, &token, 1, decoded, sizeof decoded, false, false) > 0)
            return decoded[0] != ' ';
    }
    return false;
}

tokdraw_vocab *tokdraw_llama_vocab_new(const struct llama_vocab *vocab, tokdraw_error *error) {
    if (!vocab || llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_NONE) {
        report(error, TOKDRAW_BAD_INPUT, "the model has no vocabulary");
        return NULL;
    }
    llama_token count = llama_vocab_n_tokens(vocab);
    size_t total = 0, room = (size_t)count + 1;
    for (llama_token token = 0; token < count; token++) total += piece_length(vocab, token);

    char *bytes = malloc(total + 1);
    const char **texts = calloc(room, sizeof *texts);
    size_t *lengths = calloc(room, sizeof *lengths);
    int32_t *ends = calloc(room, sizeof *ends), *specials = calloc(room, sizeof *specials);
    tokdraw_vocab *built = NULL;
    if (bytes && texts && lengths && ends && specials) {
        tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
        char *next = bytes;
        for (llama_token token = 0; token < count; next += lengths[token++]) {
            texts[token] = next;
            lengths[token] = piece_length(vocab, token);
            llama_token_to_piece(vocab, token, next, (int32_t)lengths[token], 0, true);
            if (llama_vocab_is_eog(vocab, token)) ends[spec.end_count++] = token;
            if (is_special(vocab, token)) specials[spec.special_count++] = token;
        }
        spec.token_count = (size_t)count;
        spec.texts = texts;
        spec.text_lengths = lengths;
        spec.end_ids = ends;
        spec.special_ids = specials;
        spec.drops_first_space = drops_first_space(vocab, &spec);
        built = tokdraw_vocab_new(&spec, error);
    } else {
        report(error, TOKDRAW_NO_MEMORY, "out of memory");
    }
    free(bytes);
    free(texts);
    free(lengths);
    free(ends);
    free(specials);
    return built;
}

/* ---- The direct call ------------------------------------------------------------------------ */

llama_token tokdraw_llama_next(tokdraw_context *context, tokdraw_sequence *sequence,
                               struct llama_context *llama, int32_t index, tokdraw_error *error) {
    const float *logits = llama ? llama_get_logits_ith(llama, index) : NULL;
    if (!logits) {
        report(error, TOKDRAW_BAD_INPUT, "llama.cpp has no logits for output %d", (int)index);
        return LLAMA_TOKEN_NULL;
    }
    int32_t columns = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(llama)));
    int32_t token = tokdraw_next(context, sequence, logits, (size_t)columns, error);
    return token < 0 ? LLAMA_TOKEN_NULL : token;
}

/* ---- The llama_sampler ---------------------------------------------------------------------- */

typedef struct adapter {
    const struct llama_vocab *vocab;
    tokdraw_context *context;
    tokdraw_sequence *start, *sequence;
    float *row; /* the candidates, put back in order of id */
    size_t columns;
    tokdraw_result drawn;
    bool has_drawn; /* `drawn` is for the sequence as it stands */
    tokdraw_error failure;
} adapter;

static struct llama_sampler *wrap(const struct llama_vocab *vocab, const tokdraw_sequence *start,
                                  const tokdraw_sequence *sequence, tokdraw_error *error);

static tokdraw_sequence *copy_sequence(const tokdraw_sequence *sequence, tokdraw_error *error) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return tokdraw_sequence_clone(sequence, info.choice_index, error);
}

static bool is_running(const adapter *self) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(self->sequence, &info);
    return info.finish_reason == TOKDRAW_FINISH_NONE && self->failure.code == TOKDRAW_OK;
}

/* Earlier samplers may have cut or reordered the array. What they cut is banned. */
static void fill_row(adapter *self, const llama_token_data_array *candidates) {
    const llama_token_data *data = candidates->data;
    size_t in_place = 0, count = candidates->size;
    for (size_t most = count < self->columns ? count : self->columns;
         in_place < most && (size_t)data[in_place].id == in_place; in_place++)
        self->row[in_place] = data[in_place].logit;
    for (size_t id = in_place; id < self->columns; id++) self->row[id] = -INFINITY;
    for (size_t i = in_place; i < count; i++)
        if ((size_t)data[i].id < self->columns) self->row[data[i].id] = data[i].logit;
}

static int64_t index_of(const llama_token_data_array *candidates, llama_token token) {
    if ((size_t)token < candidates->size && candidates->data[token].id == token) return token;
    for (size_t i = 0; i < candidates->size; i++)
        if (candidates->data[i].id == token) return (int64_t)i;
    return -1;
}

static int64_t index_to_end_with(const adapter *self, const llama_token_data_array *candidates) {
    for (size_t i = 0; i < candidates->size; i++)
        if (llama_vocab_is_eog(self->vocab, candidates->data[i].id)) return (int64_t)i;
    return 0;
}

/* With one candidate left, no later sampler in the chain can select another. */
static void select_only(llama_token_data_array *candidates, int64_t index) {
    candidates->data[0] = (llama_token_data){.id = candidates->data[index].id, .p = 1};
    candidates->size = 1;
    candidates->selected = 0;
    candidates->sorted = true;
}

/* Changes no history, since llama.cpp applies a chain again when a grammar rejects its token. */
static void adapter_apply(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    adapter *self = sampler->ctx;
    self->has_drawn = false;
    if (is_running(self)) {
        fill_row(self, candidates);
        tokdraw_request request = {.sequence = self->sequence};
        tokdraw_batch batch = TOKDRAW_BATCH_INIT;
        batch.logits = self->row;
        batch.rows = 1;
        batch.columns = self->columns;
        batch.count = 1;
        batch.requests = &request;
        batch.results = &self->drawn;
        self->has_drawn = tokdraw_sample(self->context, &batch, &self->failure) == TOKDRAW_OK;
    }
    int64_t index = self->has_drawn ? index_of(candidates, self->drawn.token) : -1;
    if (candidates->size)
        select_only(candidates, index < 0 ? index_to_end_with(self, candidates) : index);
}

static void adapter_accept(struct llama_sampler *sampler, llama_token token) {
    adapter *self = sampler->ctx;
    if (is_running(self))
        tokdraw_accept(self->sequence, token, self->has_drawn ? &self->drawn : NULL,
                       &self->failure);
    self->has_drawn = false;
}

static void adapter_reset(struct llama_sampler *sampler) {
    adapter *self = sampler->ctx;
    self->has_drawn = false;
    self->failure.code = TOKDRAW_OK;
    tokdraw_sequence *fresh = copy_sequence(self->start, &self->failure);
    if (!fresh) return;
    tokdraw_sequence_free(self->sequence);
    self->sequence = fresh;
}

static struct llama_sampler *adapter_clone(const struct llama_sampler *sampler) {
    const adapter *self = sampler->ctx;
    struct llama_sampler *clone = wrap(self->vocab, self->start, self->sequence, NULL);
    if (!clone) return NULL;
    adapter *copy = clone->ctx;
    copy->drawn = self->drawn;
    copy->has_drawn = self->has_drawn;
    copy->failure = self->failure;
    return clone;
}

static void free_adapter(adapter *self) {
    if (!self) return;
    tokdraw_context_free(self->context);
    tokdraw_sequence_free(self->start);
    tokdraw_sequence_free(self->sequence);
    free(self->row);
    free(self);
}

static void adapter_free(struct llama_sampler *sampler) { free_adapter(sampler->ctx); }

static const char *adapter_name(const struct llama_sampler *sampler) {
    (void)sampler;
    return "tokdraw";
}

/* Not const, as recent builds of llama_sampler_init do not take that. */
static struct llama_sampler_i interface = {
    .name = adapter_name,
    .accept = adapter_accept,
    .apply = adapter_apply,
    .reset = adapter_reset,
    .clone = adapter_clone,
    .free = adapter_free,
};

static struct llama_sampler *wrap(const struct llama_vocab *vocab, const tokdraw_sequence *start,
                                  const tokdraw_sequence *sequence, tokdraw_error *error) {
    size_t columns = (size_t)llama_vocab_n_tokens(vocab);
    adapter *self = calloc(1, sizeof *self);
    if (self) self->row = calloc(columns + 1, sizeof *self->row);
    if (!self || !self->row) {
        report(error, TOKDRAW_NO_MEMORY, "out of memory");
        free_adapter(self);
        return NULL;
    }
    self->vocab = vocab;
    self->columns = columns;
    self->context = tokdraw_context_new(NULL, error);
    if (self->context) self->start = copy_sequence(start, error);
    if (self->start) self->sequence = copy_sequence(sequence, error);
    if (self->sequence) return llama_sampler_init(&interface, self);
    free_adapter(self);
    return NULL;
}

struct llama_sampler *tokdraw_llama_sampler_new(const struct llama_vocab *vocab,
                                                const tokdraw_sequence *start,
                                                tokdraw_error *error) {
    if (vocab && start) return wrap(vocab, start, start, error);
    report(error, TOKDRAW_BAD_INPUT, "%s is NULL", vocab ? "start" : "vocab");
    return NULL;
}

const tokdraw_sequence *tokdraw_llama_sampler_sequence(const struct llama_sampler *sampler) {
    if (!sampler || sampler->iface != &interface) return NULL;
    return ((const adapter *)sampler->ctx)->sequence;
}

tokdraw_status tokdraw_llama_sampler_status(const struct llama_sampler *sampler,
                                            tokdraw_error *error) {
    if (!tokdraw_llama_sampler_sequence(sampler)) {
        report(error, TOKDRAW_BAD_INPUT, "the sampler is not from tokdraw_llama_sampler_new");
        return TOKDRAW_BAD_INPUT;
    }
    const adapter *self = sampler->ctx;
    if (error && self->failure.code != TOKDRAW_OK) *error = self->failure;
    return self->failure.code;
}
