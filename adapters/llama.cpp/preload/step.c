/* Draws a token from the row where it lies.
 *
 * common_sampler_sample copies the row into an array of candidates, which alone takes longer than
 * all of tokdraw's work. Then it applies the reasoning budget and the chain, and asks the grammar
 * about the token. If that is refused it starts again, with the grammar before the chain.
 *
 * We keep all of that logic and spare it the copy. It first asks whether a GPU back end has already
 * cut the row, and we answer with one placeholder. When our chain is applied to the placeholder, we
 * read the real row. Any other sampler gets the real candidates, which we then write ourselves.
 *
 * Most requests have no sampler but the chain. Once a step has shown that, the later ones leave out
 * common_sampler_sample: its code is cold after a decode, and takes a tenth of the time. */
#include "host.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A thread's scratch memory, which all its slots share so that it stays in the cache, and its
 * latest call of common_sampler_sample. */
typedef struct step {
    tokdraw_context *context;
    llama_token_data *room;
    size_t room_size;

    const struct common_sampler *common;
    struct llama_context *llama;
    int index;
    struct llama_sampler *chain, *ours;
    uint32_t draws;
    bool offers_placeholder;
    bool saw_other_sampler;
    llama_token_data drawn;
    bool lacks_kept; /* the candidates hold only the token */
} step;

static _Thread_local step *this_thread;
static _Thread_local step *running; /* the same, during common_sampler_sample */
static pthread_key_t at_thread_exit;

static void free_step(void *state) {
    step *self = state;
    tokdraw_context_free(self->context);
    free(self->room);
    free(self);
}

__attribute__((constructor)) static void make_key(void) {
    pthread_key_create(&at_thread_exit, free_step);
}

/* NULL if memory is short. The room's pages cost nothing until they are written. */
static step *step_for(size_t columns) {
    if (!this_thread) {
        if (!(this_thread = calloc(1, sizeof *this_thread))) return NULL;
        pthread_setspecific(at_thread_exit, this_thread);
    }
    step *self = this_thread;
    self->lacks_kept = false;
    if (!self->context) self->context = tokdraw_context_new(NULL, NULL);
    if (self->room_size < columns) {
        free(self->room);
        self->room = malloc(columns * sizeof *self->room);
        self->room_size = self->room ? columns : 0;
    }
    return self->context && self->room ? self : NULL;
}

static struct llama_sampler *last_if_ours(struct llama_sampler *chain) {
    struct llama_sampler *last = llama_sampler_chain_get(chain, llama_sampler_chain_n(chain) - 1);
    return tkd_llama_is_sampler(last) ? last : NULL;
}

static const float *row_of(const step *self) {
    const float *row = llama_get_logits_ith(self->llama, self->index);
    if (!row) GGML_ABORT("output %d has no logits", self->index); /* as llama.cpp does here */
    return row;
}

static llama_token draw_in_place(step *self, llama_token_data_array *candidates) {
    llama_token token = tkd_llama_select(self->ours, self->context, row_of(self));
    self->drawn = (llama_token_data){.id = token, .p = 1};
    self->lacks_kept = true;
    *candidates = (llama_token_data_array){&self->drawn, 1, 0, true};
    return token;
}

static void stop_running(step **self) {
    (void)self;
    running = NULL;
}

static llama_token draw_through_llama(step *self, struct common_sampler *common,
                                      bool grammar_first) {
    self->draws = 0;
    self->saw_other_sampler = false;
    self->offers_placeholder = llama_sampler_chain_n(self->chain) == 1;
    step *until_return __attribute__((cleanup(stop_running))) = self; /* a grammar may throw */
    running = until_return;
    llama_token token =
        stock()->common_sampler_sample(common, self->llama, self->index, grammar_first);
    *tkd_llama_is_alone(self->ours) =
        self->offers_placeholder && self->draws == 1 && !self->saw_other_sampler;
    return token;
}

EXPORT llama_token common_sampler_sample(struct common_sampler *common, struct llama_context *llama,
                                         int index, bool grammar_first) {
    const stock_calls *calls = stock();
    struct llama_sampler *chain = calls->common_sampler_get(common), *ours = last_if_ours(chain);
    step *self = ours ? step_for(tkd_llama_columns(ours)) : NULL;
    if (!self) return calls->common_sampler_sample(common, llama, index, grammar_first);
    self->common = common;
    self->llama = llama;
    self->index = index;
    self->chain = chain;
    self->ours = ours;
    llama_token token =
        *tkd_llama_is_alone(ours)
            ? draw_in_place(self, calls->common_sampler_get_candidates(common, false))
            : draw_through_llama(self, common, grammar_first);
    tokdraw_status status = tokdraw_llama_sampler_status(ours, NULL);
    if (status != TOKDRAW_OK)
        log_once(GGML_LOG_LEVEL_ERROR, "a reply is ended early: %s", tokdraw_status_name(status));
    return token;
}

/* ---- The placeholder ------------------------------------------------------------------------ */

static bool offers_placeholder(void) { return running && running->offers_placeholder; }

static bool is_placeholder(const llama_token_data_array *candidates) {
    return candidates->size == 1 && candidates->data[0].id == LLAMA_TOKEN_NULL;
}

EXPORT llama_token llama_get_sampled_token_ith(struct llama_context *ctx, int32_t i) {
    return offers_placeholder() ? LLAMA_TOKEN_NULL : stock()->llama_get_sampled_token_ith(ctx, i);
}

EXPORT float *llama_get_sampled_probs_ith(struct llama_context *ctx, int32_t i) {
    return offers_placeholder() ? NULL : stock()->llama_get_sampled_probs_ith(ctx, i);
}

EXPORT float *llama_get_sampled_logits_ith(struct llama_context *ctx, int32_t i) {
    static float logit;
    return offers_placeholder() ? &logit : stock()->llama_get_sampled_logits_ith(ctx, i);
}

EXPORT llama_token *llama_get_sampled_candidates_ith(struct llama_context *ctx, int32_t i) {
    static llama_token token = LLAMA_TOKEN_NULL;
    return offers_placeholder() ? &token : stock()->llama_get_sampled_candidates_ith(ctx, i);
}

EXPORT uint32_t llama_get_sampled_logits_count_ith(struct llama_context *ctx, int32_t i) {
    return offers_placeholder() ? 1 : stock()->llama_get_sampled_logits_count_ith(ctx, i);
}

static void fill_candidates(step *self, llama_token_data_array *candidates) {
    const float *row = row_of(self);
    size_t columns = tkd_llama_columns(self->ours);
    for (size_t id = 0; id < columns; id++)
        self->room[id] = (llama_token_data){.id = (llama_token)id, .logit = row[id]};
    *candidates = (llama_token_data_array){self->room, columns, -1, false};
}

/* The reasoning budget runs at every step of a thinking model. It either does nothing, or bans all
 * tokens but one, and so the placeholder too. */
static bool is_idle_budget(struct llama_sampler *sampler, llama_token_data_array *placeholder) {
    if (strcmp(llama_sampler_name(sampler), "reasoning-budget") != 0) return false;
    stock()->llama_sampler_apply(sampler, placeholder);
    return placeholder->data[0].logit == 0;
}

EXPORT void llama_sampler_apply(struct llama_sampler *smpl, llama_token_data_array *cur_p) {
    step *self = running;
    if (self && smpl == self->chain) {
        /* llama.cpp's second draw is independent of the one that the grammar refused. With the
         * same noise, tokens that were outside the first cut would win too often. */
        tkd_llama_set_choice(self->ours, self->draws++);
        self->lacks_kept = false;
        if (is_placeholder(cur_p)) {
            draw_in_place(self, cur_p);
            return;
        }
    } else if (self && smpl) {
        self->saw_other_sampler = true;
        if (is_placeholder(cur_p)) {
            if (is_idle_budget(smpl, cur_p)) return;
            fill_candidates(self, cur_p);
        }
    }
    stock()->llama_sampler_apply(smpl, cur_p);
}

/* Only post_sampling_probs and drafts read the candidates, each right after the draw. To list them
 * needs the exact edge of every cut, which a draw mostly does without, so it waits until here. */
EXPORT llama_token_data_array *common_sampler_get_candidates(struct common_sampler *common,
                                                             bool sort) {
    const stock_calls *calls = stock();
    step *self = this_thread;
    if (self && self->lacks_kept && self->common == common) {
        self->lacks_kept = false;
        struct llama_sampler *ours = last_if_ours(calls->common_sampler_get(common));
        llama_token_data_array kept = {.data = self->room};
        if (ours && tkd_llama_list_kept(ours, self->context, row_of(self), &kept))
            *calls->common_sampler_get_candidates(common, false) = kept;
    }
    return calls->common_sampler_get_candidates(common, sort);
}
