/* Puts tokdraw in the place of the samplers that llama.cpp has built for a request. It replaces all
 * of them if that keeps the distribution, else only the last one, which draws. */
#include "extras.h"
#include "request.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- One vocabulary for each model ---------------------------------------------------------- */

typedef struct known_model {
    const struct llama_model *model;
    tokdraw_vocab *vocab;
    struct known_model *next;
} known_model;

static known_model *known_models;
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

static known_model **place_of(const struct llama_model *model) {
    known_model **place = &known_models;
    while (*place && (*place)->model != model) place = &(*place)->next;
    return place;
}

/* llama.cpp builds its first chains as it loads its first model, so that is still start-up. */
static void greet(const tokdraw_vocab *vocab) {
    static bool has_greeted;
    if (has_greeted) return;
    has_greeted = true;
    tokdraw_error error;
    tokdraw_context *context = tokdraw_context_new(NULL, &error);
    if (!context) refuse("%s", error.message);
    tokdraw_params *params = extras_params(&error);
    tokdraw_sampler *sampler = params ? tokdraw_sampler_new(params, vocab, &error) : NULL;
    if (!sampler) refuse("TOKDRAW_PARAMS or TOKDRAW_PRESET: %s", error.message);
    tokdraw_sampler_free(sampler);
    tokdraw_params_free(params);
    log_once(GGML_LOG_LEVEL_INFO, "version %s (%s) is in use, and draws every token",
             tokdraw_version(), tokdraw_context_isa(context));
    tokdraw_context_free(context);
    extras_log();
}

static const tokdraw_vocab *vocab_of(const struct llama_model *model, tokdraw_error *error) {
    pthread_mutex_lock(&known_lock);
    known_model **place = place_of(model);
    if (!*place) {
        tokdraw_vocab *vocab = tokdraw_llama_vocab_new(llama_model_get_vocab(model), error);
        if (vocab && (*place = malloc(sizeof **place))) {
            **place = (known_model){model, vocab, NULL};
            greet(vocab);
        } else {
            tokdraw_vocab_free(vocab);
        }
    }
    const tokdraw_vocab *vocab = *place ? (*place)->vocab : NULL;
    pthread_mutex_unlock(&known_lock);
    return vocab;
}

/* The next model may get the same address. */
EXPORT void llama_model_free(struct llama_model *model) {
    pthread_mutex_lock(&known_lock);
    known_model **place = place_of(model), *known = *place;
    if (known) {
        *place = known->next;
        tokdraw_vocab_free(known->vocab);
        free(known);
    }
    pthread_mutex_unlock(&known_lock);
    stock()->llama_model_free(model);
}

/* ---- Taking over ---------------------------------------------------------------------------- */

static struct llama_sampler *compile(translation *from, const tokdraw_vocab *vocab,
                                     const struct llama_model *model) {
    if (from->obstacle) return NULL;
    tokdraw_error *error = &from->error;
    tokdraw_sampler *settings = NULL;
    if (extras_set_order(from->params, from->stages, from->stage_count, error) == TOKDRAW_OK)
        settings = tokdraw_sampler_new(from->params, vocab, error);
    tokdraw_sequence *start = settings ? tokdraw_sequence_new(settings, NULL, 0, error) : NULL;
    struct llama_sampler *sampler =
        start ? tokdraw_llama_sampler_new(llama_model_get_vocab(model), start, error) : NULL;
    tokdraw_sequence_free(start);
    tokdraw_sampler_free(settings);
    if (!sampler) from->obstacle = REFUSED_VALUE;
    llama_sampler_reset(sampler); /* which gives one with no seed a seed of 32 bits */
    return sampler;
}

/* The first sampler of the chain that is not the next one noted, or NULL. */
static const struct llama_sampler *first_unknown(struct llama_sampler *chain,
                                                 const request *noted) {
    for (int32_t i = 0; i < llama_sampler_chain_n(chain); i++) {
        const struct llama_sampler *sampler = llama_sampler_chain_get(chain, i);
        if (i >= MAX_SAMPLERS || sampler != noted->samplers[i]) return sampler;
    }
    return NULL;
}

/* False if llama.cpp's own samplers have stayed, all or some. */
static bool take_over(struct llama_sampler *chain, request *noted,
                      const struct llama_model *model) {
    tokdraw_error error = {TOKDRAW_NO_MEMORY, "out of memory"};
    const tokdraw_vocab *vocab = vocab_of(model, &error);
    if (!vocab) {
        log_once(GGML_LOG_LEVEL_WARN, "sampling is left to llama.cpp: %s", error.message);
        return false;
    }
    int32_t last = llama_sampler_chain_n(chain) - 1;
    const struct llama_sampler *unknown = first_unknown(chain, noted);
    if (unknown) {
        snprintf(noted->unknown_sampler, sizeof noted->unknown_sampler, "the sampler \"%s\"",
                 llama_sampler_name(unknown));
        noted->whole.obstacle = noted->unknown_sampler;
    }
    if (last < 0 || llama_sampler_chain_get(chain, last) != noted->draw_sampler)
        noted->whole.obstacle = noted->draw.obstacle = "a draw that tokdraw lacks";

    struct llama_sampler *ours = compile(&noted->whole, vocab, model);
    bool is_whole = ours != NULL;
    if (!is_whole) {
        ours = compile(&noted->draw, vocab, model);
        log_once(GGML_LOG_LEVEL_WARN, "with %s, %s", (ours ? noted->whole : noted->draw).obstacle,
                 ours ? "llama.cpp runs its own samplers and tokdraw only the draw"
                      : "sampling is left to llama.cpp");
    }
    if (!ours) return false;
    for (int32_t i = last; i >= (is_whole ? 0 : last); i--)
        llama_sampler_free(llama_sampler_chain_remove(chain, i));
    llama_sampler_chain_add(chain, ours);
    return is_whole;
}

/* NULL if the chain has turned out to need the breakers that were withheld. */
static struct common_sampler *build(const struct llama_model *model,
                                    struct common_params_sampling *params,
                                    bool withholds_breakers) {
    const stock_calls *calls = stock();
    /* llama.cpp throws through this frame for a bad grammar. */
    request noted __attribute__((cleanup(request_free)));
    request_begin(&noted, withholds_breakers);
    struct common_sampler *common = calls->common_sampler_init(model, params);
    request_end();
    if (!common || take_over(calls->common_sampler_get(common), &noted, model) ||
        !noted.lacks_breakers)
        return common;
    calls->common_sampler_free(common);
    return NULL;
}

EXPORT struct common_sampler *common_sampler_init(const struct llama_model *model,
                                                  struct common_params_sampling *params) {
    struct common_sampler *common = build(model, params, true);
    return common ? common : build(model, params, false);
}

EXPORT uint32_t llama_sampler_get_seed(const struct llama_sampler *smpl) {
    const stock_calls *calls = stock();
    uint32_t seed = tokdraw_llama_sampler_seed(smpl);
    return seed != LLAMA_DEFAULT_SEED ? seed : calls->llama_sampler_get_seed(smpl);
}
