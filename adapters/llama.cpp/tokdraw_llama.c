#define TOKDRAW_LLAMA_INTERNAL
#include "tokdraw_llama.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* ---- Turns ---------------------------------------------------------------------------------- */

/* The library sorts a list of survivors, which is quick for a few. For many, a row is quicker. */
enum { FEW = 256 };

/* llama.cpp tells a sampler only of tokens, never where a prompt or a reply ends, and gives it no
 * way to stop a reply but an end token. So this part works out the turns from the calls. */
typedef struct adapter {
    const struct llama_vocab *vocab;
    size_t columns;
    tokdraw_sequence *start, *sequence;
    tokdraw_sequence *last_reply; /* as it finished, for the caller, until the next one begins */
    bool has_selected;            /* since the last accept */
    bool is_ending;               /* the reply has finished or failed, and had no end token yet */
    tokdraw_result drawn;         /* the last selection; not TOKDRAW_OK if that was no draw */
    tokdraw_error failure;
    bool is_alone; /* the preload's */
    /* Made at the first need, since a server clones a sampler at every step and draws from few. */
    tokdraw_context *context;
    float *row, *probs;
    tokdraw_logprob few[FEW];
    bool keeps_many; /* more than FEW tokens survived the last time */
} adapter;

static tokdraw_sequence_info info_of(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return info;
}

static tokdraw_sequence *copy_sequence(const tokdraw_sequence *sequence, tokdraw_error *error) {
    return tokdraw_sequence_clone(sequence, info_of(sequence).choice_index, error);
}

static void forget_last_reply(adapter *self) {
    tokdraw_sequence_free(self->last_reply);
    self->last_reply = NULL;
}

static void begin_turn_if_finished(adapter *self) {
    tokdraw_sequence_info info = info_of(self->sequence);
    if (info.finish_reason == TOKDRAW_FINISH_NONE || !info.output_count) return;
    forget_last_reply(self);
    self->last_reply = copy_sequence(self->sequence, &self->failure);
    tokdraw_sequence_next_turn(self->sequence, NULL, 0, &self->failure);
}

/* A grammar aborts the process if it is given a token that it has banned. */
static llama_token allowed_end_token(const adapter *self, const float *row) {
    for (llama_token token = 0; (size_t)token < self->columns; token++)
        if (row[token] != -INFINITY && llama_vocab_is_eog(self->vocab, token)) return token;
    return LLAMA_TOKEN_NULL;
}

static llama_token best_token(const adapter *self, const float *row) {
    size_t best = 0;
    for (size_t id = 1; id < self->columns; id++)
        if (row[id] > row[best] || (row[best] == -INFINITY && isnan(row[id]))) best = id;
    return (llama_token)best;
}

/* `outputs` is the request, but for its sequence. */
static tokdraw_status sample(adapter *self, tokdraw_context *context, const float *row,
                             tokdraw_request outputs, tokdraw_error *error) {
    outputs.sequence = self->sequence;
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = row;
    batch.rows = 1;
    batch.columns = self->columns;
    batch.count = 1;
    batch.requests = &outputs;
    batch.results = &self->drawn;
    return tokdraw_sample(context, &batch, error);
}

/* Adds nothing to the history, since llama.cpp selects again when a grammar rejects the token. */
static llama_token select_token(adapter *self, tokdraw_context *context, const float *row,
                                tokdraw_request outputs) {
    self->has_selected = true;
    self->drawn.status = TOKDRAW_FINISHED;
    llama_token end = self->is_ending ? allowed_end_token(self, row) : LLAMA_TOKEN_NULL;
    if (end != LLAMA_TOKEN_NULL) return end;

    begin_turn_if_finished(self);
    if (!self->is_ending) forget_last_reply(self);
    tokdraw_error error;
    tokdraw_status status = sample(self, context, row, outputs, &error);
    if (status == TOKDRAW_OK) return self->drawn.token;

    if (status != TOKDRAW_FINISHED) self->failure = error;
    self->is_ending = true;
    end = allowed_end_token(self, row);
    return end != LLAMA_TOKEN_NULL ? end : best_token(self, row);
}

static void adapter_accept(struct llama_sampler *sampler, llama_token token) {
    adapter *self = sampler->ctx;
    begin_turn_if_finished(self);
    /* What a grammar draws out of a finished reply is history, but no part of any reply. */
    bool is_overrun = self->is_ending && self->has_selected;
    bool is_prompt = (is_overrun || !self->has_selected) && !info_of(self->sequence).output_count;
    bool was_drawn = self->has_selected && self->drawn.status == TOKDRAW_OK;
    bool has_finished = false;
    if (is_prompt) {
        tokdraw_sequence_append_prompt(self->sequence, &token, 1, &self->failure);
    } else {
        bool has_failed = tokdraw_accept(self->sequence, token, was_drawn ? &self->drawn : NULL,
                                         &self->failure) != TOKDRAW_OK;
        has_finished = has_failed || info_of(self->sequence).finish_reason != TOKDRAW_FINISH_NONE;
    }
    self->is_ending = (is_overrun || has_finished) && !llama_vocab_is_eog(self->vocab, token);
    self->has_selected = false;
}

/* llama.cpp's seeds have 32 bits, so take one of its own, which a user can give back to it. */
static uint32_t random_seed(void) {
    struct llama_sampler *dist = llama_sampler_init_dist(LLAMA_DEFAULT_SEED);
    uint32_t seed = llama_sampler_get_seed(dist);
    llama_sampler_free(dist);
    return seed;
}

static void adapter_reset(struct llama_sampler *sampler) {
    adapter *self = sampler->ctx;
    forget_last_reply(self);
    self->has_selected = self->is_ending = false;
    self->drawn.status = TOKDRAW_FINISHED;
    self->failure.code = TOKDRAW_OK;
    tokdraw_sequence *fresh = copy_sequence(self->start, &self->failure);
    if (!fresh) return;
    tokdraw_sequence_free(self->sequence);
    self->sequence = fresh;
    tokdraw_sequence_info info = info_of(self->start);
    if (info.seed_from_system) tokdraw_sequence_set_seed(fresh, random_seed(), info.choice_index);
}

/* ---- Candidate arrays ----------------------------------------------------------------------- */

static bool has_scratch(adapter *self) {
    if (!self->context) self->context = tokdraw_context_new(NULL, &self->failure);
    if (!self->row) self->row = malloc(self->columns * sizeof *self->row);
    if (!self->probs) self->probs = calloc(self->columns, sizeof *self->probs);
    if (!self->row || !self->probs) report(&self->failure, TOKDRAW_NO_MEMORY, "out of memory");
    return self->context && self->row && self->probs;
}

/* Moves the logits of as many candidates as are in order of id to the array's own start, and
 * returns their number. After a decode, the array is all that is in the cache: to write a row
 * anywhere else would take longer than the draw. */
static size_t pack_logits(llama_token_data *data, size_t count) {
    size_t done = 0;
    for (; done < count && (size_t)data[done].id == done; done++)
        memmove((char *)data + done * sizeof(float), &data[done].logit, sizeof(float));
    return done;
}

/* Uses the array up. Earlier samplers may have cut or reordered it, and what they cut is banned. */
static const float *as_row(adapter *self, llama_token_data_array *candidates) {
    llama_token_data *data = candidates->data;
    size_t columns = self->columns, count = candidates->size;
    size_t packed = pack_logits(data, count < columns ? count : columns);
    if (packed == columns) return (const float *)data;
    memcpy(self->row, data, packed * sizeof(float));
    for (size_t id = packed; id < columns; id++) self->row[id] = -INFINITY;
    for (size_t i = packed; i < count; i++)
        if ((size_t)data[i].id < columns) self->row[data[i].id] = data[i].logit;
    return self->row;
}

static tokdraw_request ask_for_survivors(adapter *self) {
    if (self->keeps_many) return (tokdraw_request){.probs = self->probs};
    return (tokdraw_request){.kept = self->few, .kept_capacity = FEW};
}

static void add_survivor(llama_token_data_array *kept, llama_token token, float p) {
    if (token == kept->data[0].id)
        kept->data[0].p = p;
    else
        kept->data[kept->size++] = (llama_token_data){token, -INFINITY, p};
}

/* Follows a selection with ask_for_survivors. The token comes first. The others keep their p, for
 * whoever reports or verifies, but get a logit of -inf, so that no later sampler can select one. */
static void list_survivors(adapter *self, tokdraw_context *context, const float *row,
                           llama_token token, llama_token_data_array *kept) {
    if (self->drawn.status == TOKDRAW_OK && !self->keeps_many && self->drawn.survivors > FEW) {
        self->keeps_many = true;
        sample(self, context, row, ask_for_survivors(self), &self->failure);
    }
    *kept = (llama_token_data_array){kept->data, 1, 0, false};
    kept->data[0] = (llama_token_data){.id = token, .p = 1};
    if (self->drawn.status != TOKDRAW_OK) return;
    if (self->keeps_many) {
        for (llama_token id = 0; (size_t)id < self->columns; id++)
            if (self->probs[id] > 0) add_survivor(kept, id, self->probs[id]);
        self->keeps_many = kept->size > FEW;
    } else {
        for (size_t i = 0; i < self->drawn.survivors; i++)
            add_survivor(kept, self->few[i].token, expf(self->few[i].logprob));
    }
}

static void adapter_apply(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    adapter *self = sampler->ctx;
    if (!candidates->size) return;
    if (has_scratch(self)) {
        const float *row = as_row(self, candidates);
        llama_token token = select_token(self, self->context, row, ask_for_survivors(self));
        list_survivors(self, self->context, row, token, candidates);
    } else {
        struct llama_sampler *greedy = llama_sampler_init_greedy();
        llama_sampler_apply(greedy, candidates);
        llama_sampler_free(greedy);
    }
}

/* ---- The llama_sampler ---------------------------------------------------------------------- */

static void adapter_free(struct llama_sampler *sampler) {
    adapter *self = sampler->ctx;
    tokdraw_sequence_free(self->start);
    tokdraw_sequence_free(self->sequence);
    tokdraw_sequence_free(self->last_reply);
    tokdraw_context_free(self->context);
    free(self->row);
    free(self->probs);
    free(self);
}

static const char *adapter_name(const struct llama_sampler *sampler) {
    (void)sampler;
    return "tokdraw";
}

static struct llama_sampler *adapter_clone(const struct llama_sampler *sampler);

/* Not const, as recent builds of llama_sampler_init do not take that. */
static struct llama_sampler_i adapter_calls = {
    .name = adapter_name,
    .accept = adapter_accept,
    .apply = adapter_apply,
    .reset = adapter_reset,
    .clone = adapter_clone,
    .free = adapter_free,
};

/* A sampler in the state of `from`, with sequences of its own and no scratch memory. */
static struct llama_sampler *copy_of(const adapter *from, tokdraw_error *error) {
    adapter *self = malloc(sizeof *self);
    if (!self) {
        report(error, TOKDRAW_NO_MEMORY, "out of memory");
        return NULL;
    }
    *self = *from;
    self->context = NULL;
    self->row = self->probs = NULL;
    self->start = copy_sequence(from->start, error);
    self->sequence = copy_sequence(from->sequence, error);
    if (from->last_reply) self->last_reply = copy_sequence(from->last_reply, error);
    struct llama_sampler *sampler = llama_sampler_init(&adapter_calls, self);
    if (self->start && self->sequence && !self->last_reply == !from->last_reply) return sampler;
    llama_sampler_free(sampler);
    return NULL;
}

static struct llama_sampler *adapter_clone(const struct llama_sampler *sampler) {
    return copy_of(sampler->ctx, NULL);
}

struct llama_sampler *tokdraw_llama_sampler_new(const struct llama_vocab *vocab,
                                                const tokdraw_sequence *start,
                                                tokdraw_error *error) {
    if (!vocab || !start) {
        report(error, TOKDRAW_BAD_INPUT, "%s is NULL", vocab ? "start" : "vocab");
        return NULL;
    }
    adapter blank = {.vocab = vocab, .columns = (size_t)llama_vocab_n_tokens(vocab)};
    blank.start = blank.sequence = (tokdraw_sequence *)start; /* only copied */
    blank.drawn.status = TOKDRAW_FINISHED;
    return copy_of(&blank, error);
}

/* The sampler itself, or the last of these in a chain. */
static adapter *find_adapter(const struct llama_sampler *sampler) {
    if (sampler && sampler->iface == &adapter_calls) return sampler->ctx;
    struct llama_sampler *chain = llama_sampler_chain_get((struct llama_sampler *)sampler, -1);
    for (int32_t i = chain ? llama_sampler_chain_n(chain) : 0; i-- > 0;) {
        adapter *found = find_adapter(llama_sampler_chain_get(chain, i));
        if (found) return found;
    }
    return NULL;
}

llama_token tokdraw_llama_sample(struct llama_sampler *sampler, struct llama_context *llama,
                                 int32_t index) {
    struct llama_sampler *first = llama_sampler_chain_get(sampler, 0);
    if (!first) first = sampler;
    adapter *self = tkd_llama_is_sampler(first) ? first->ctx : NULL;
    const float *row = self && has_scratch(self) ? llama_get_logits_ith(llama, index) : NULL;
    if (!row) return llama_sampler_sample(sampler, llama, index);
    llama_token token = tkd_llama_select(first, self->context, row);
    llama_sampler_accept(sampler, token);
    return token;
}

const tokdraw_sequence *tokdraw_llama_sampler_sequence(const struct llama_sampler *sampler) {
    const adapter *self = find_adapter(sampler);
    if (!self) return NULL;
    return self->last_reply ? self->last_reply : self->sequence;
}

uint32_t tokdraw_llama_sampler_seed(const struct llama_sampler *sampler) {
    const adapter *self = find_adapter(sampler);
    if (!self) return LLAMA_DEFAULT_SEED;
    uint64_t seed = info_of(self->sequence).seed;
    return seed < LLAMA_DEFAULT_SEED ? (uint32_t)seed : LLAMA_DEFAULT_SEED;
}

tokdraw_status tokdraw_llama_sampler_status(const struct llama_sampler *sampler,
                                            tokdraw_error *error) {
    const adapter *self = find_adapter(sampler);
    if (!self) {
        report(error, TOKDRAW_BAD_INPUT, "the sampler is not from tokdraw_llama_sampler_new");
        return TOKDRAW_BAD_INPUT;
    }
    if (error && self->failure.code != TOKDRAW_OK) *error = self->failure;
    return self->failure.code;
}

/* ---- For the preload ------------------------------------------------------------------------ */

bool tkd_llama_is_sampler(const struct llama_sampler *sampler) {
    return sampler && sampler->iface == &adapter_calls;
}

llama_token tkd_llama_select(struct llama_sampler *sampler, tokdraw_context *context,
                             const float *row) {
    assert(tkd_llama_is_sampler(sampler));
    return select_token(sampler->ctx, context, row, (tokdraw_request){0});
}

size_t tkd_llama_columns(const struct llama_sampler *sampler) {
    assert(tkd_llama_is_sampler(sampler));
    return ((const adapter *)sampler->ctx)->columns;
}

bool *tkd_llama_is_alone(struct llama_sampler *sampler) {
    assert(tkd_llama_is_sampler(sampler));
    return &((adapter *)sampler->ctx)->is_alone;
}

void tkd_llama_set_choice(struct llama_sampler *sampler, uint32_t choice_index) {
    assert(tkd_llama_is_sampler(sampler));
    adapter *self = sampler->ctx;
    tokdraw_sequence_set_seed(self->sequence, info_of(self->sequence).seed, choice_index);
}

/* The noise depends only on the sequence, so going back a token draws that token again. */
bool tkd_llama_list_kept(struct llama_sampler *sampler, tokdraw_context *context, const float *row,
                         llama_token_data_array *kept) {
    assert(tkd_llama_is_sampler(sampler));
    adapter *self = sampler->ctx;
    if (self->drawn.status != TOKDRAW_OK || !has_scratch(self)) return false;
    tokdraw_sequence_info info = info_of(self->sequence);
    bool has_moved = info.position != self->drawn.position;
    if (has_moved && (info.position != self->drawn.position + 1 || !info.output_count))
        return false;
    llama_token accepted = has_moved ? info.output[info.output_count - 1] : LLAMA_TOKEN_NULL;
    if (has_moved) tokdraw_rollback(self->sequence, 1, &self->failure);
    bool ok = sample(self, context, row, ask_for_survivors(self), &self->failure) == TOKDRAW_OK;
    if (ok) list_survivors(self, context, row, self->drawn.token, kept);
    const tokdraw_result *drawn = self->drawn.status == TOKDRAW_OK ? &self->drawn : NULL;
    if (has_moved) tokdraw_accept(self->sequence, accepted, drawn, &self->failure);
    return ok;
}
