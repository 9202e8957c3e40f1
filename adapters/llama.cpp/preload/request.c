#include "request.h"

#include "built_for.h"
#include "extras.h"
#include "text/writer.h"

#include <math.h>
#include <string.h>

static _Thread_local request *current;

static void check(translation *into, tokdraw_status status) {
    if (status != TOKDRAW_OK) into->obstacle = REFUSED_VALUE;
}

void request_begin(request *noted, bool withholds_breakers) {
    *noted = (request){.withholds_breakers = withholds_breakers};
    noted->whole.params = extras_params(&noted->whole.error);
    noted->draw.params = extras_params(&noted->draw.error);
    current = noted;
}

void request_end(void) { current = NULL; }

void request_free(request *noted) {
    request_end();
    tokdraw_params_free(noted->whole.params);
    tokdraw_params_free(noted->draw.params);
}

static void set_in(translation *into, const char *name, double value) {
    check(into, tokdraw_params_set_number(into->params, name, value, &into->error));
}

static void set(const char *name, double value) { set_in(&current->whole, name, value); }

static void set_for_draw(const char *name, double value) {
    set_in(&current->whole, name, value);
    set_in(&current->draw, name, value);
}

static void cannot(const char *obstacle) { current->whole.obstacle = obstacle; }

/* Whether the sampler's settings are to be noted. llama.cpp names one that is off "?name". */
static bool note(const struct llama_sampler *sampler, step_part part) {
    if (!current || !sampler) return false;
    if (current->count < MAX_SAMPLERS) current->samplers[current->count] = sampler;
    if (++current->count > MAX_SAMPLERS && part != DRAW) return false;
    if (llama_sampler_name(sampler)[0] == '?') return false;
    if (part < current->reached || (part == current->reached && part != STAGES))
        cannot("penalties or DRY after another sampler");
    current->reached = part;
    return true;
}

static void add_stage(translation *into, const char *name) {
    if (into->stage_count < MAX_SAMPLERS) into->stages[into->stage_count++] = name;
}

static bool note_stage(const struct llama_sampler *sampler, const char *name) {
    if (!note(sampler, STAGES) || current->has_one_left) return false;
    for (size_t i = 0; i < current->whole.stage_count; i++)
        if (!strcmp(current->whole.stages[i], name)) cannot("a sampler that is listed twice");
    add_stage(&current->whole, name);
    return true;
}

/* ---- Edits ---------------------------------------------------------------------------------- */

static void set_logit_bias(const llama_logit_bias *biases, size_t count) {
    tkd_buffer json = {0};
    tkd_put(&json, "[");
    for (size_t i = 0; i < count; i++) {
        tkd_json_raw(&json, NULL, "[");
        tkd_json_integer(&json, NULL, biases[i].token);
        tkd_json_float(&json, NULL, biases[i].bias);
        tkd_put(&json, "]");
    }
    translation *whole = &current->whole;
    check(whole, tkd_put(&json, "]")
                     ? tokdraw_params_set_json(whole->params, "logit_bias", json.bytes, json.length,
                                               &whole->error)
                     : TOKDRAW_NO_MEMORY);
    tkd_buffer_free(&json);
}

EXPORT struct llama_sampler *llama_sampler_init_logit_bias(int32_t n_vocab, int32_t n_logit_bias,
                                                           const llama_logit_bias *logit_bias) {
    struct llama_sampler *sampler =
        stock()->llama_sampler_init_logit_bias(n_vocab, n_logit_bias, logit_bias);
    if (note(sampler, LOGIT_BIAS)) set_logit_bias(logit_bias, (size_t)n_logit_bias);
    return sampler;
}

/* The compiler checks these two against llama.h, as it does all the others. */
#if PENALTIES_TAKE_N_VOCAB
#define N_VOCAB(type) type n_vocab,
#else
#define N_VOCAB(type)
#endif
#if DRY_TAKES_N_CTX_TRAIN
#define N_CTX_TRAIN(type) type n_ctx_train,
#else
#define N_CTX_TRAIN(type)
#endif

EXPORT struct llama_sampler *llama_sampler_init_penalties(N_VOCAB(int32_t) int32_t penalty_last_n,
                                                          float penalty_repeat, float penalty_freq,
                                                          float penalty_present) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_penalties(
        N_VOCAB() penalty_last_n, penalty_repeat, penalty_freq, penalty_present);
    if (!note(sampler, PENALTIES)) return sampler;
    set("penalty_last_n", penalty_last_n);
    set("repetition_penalty", penalty_repeat);
    set("frequency_penalty", penalty_freq);
    set("presence_penalty", penalty_present);
    return sampler;
}

EXPORT struct llama_sampler *
llama_sampler_init_dry(const struct llama_vocab *vocab, N_CTX_TRAIN(int32_t) float dry_multiplier,
                       float dry_base, int32_t dry_allowed_length, int32_t dry_penalty_last_n,
                       const char **seq_breakers, size_t num_breakers) {
    bool withholds = current && current->withholds_breakers;
    struct llama_sampler *sampler = stock()->llama_sampler_init_dry(
        vocab, N_CTX_TRAIN() dry_multiplier, dry_base, dry_allowed_length, dry_penalty_last_n,
        seq_breakers, withholds ? 0 : num_breakers);
    if (!note(sampler, DRY)) return sampler;
    current->lacks_breakers = withholds && num_breakers;
#if DRY_TAKES_N_CTX_TRAIN
    if (dry_penalty_last_n == -1) dry_penalty_last_n = n_ctx_train;
#endif
    set("dry_multiplier", dry_multiplier);
    set("dry_base", dry_base);
    set("dry_allowed_length", dry_allowed_length);
    set("dry_penalty_last_n", dry_penalty_last_n);
    static const char *const none[] = {""}; /* an empty list would mean tokdraw's default */
    translation *whole = &current->whole;
    check(whole, tokdraw_params_set_strings(whole->params, "dry_sequence_breakers",
                                            num_breakers ? seq_breakers : none,
                                            num_breakers ? num_breakers : 1, &whole->error));
    return sampler;
}

/* ---- Stages --------------------------------------------------------------------------------- */

static void needs_the_living_only(void) {
    if (current->has_top_n_sigma) cannot("typical-p or dynamic temperature after top-n-sigma");
}

/* llama.cpp gives every stage that takes one the same min_keep. */
static void set_cut(const char *name, float value, size_t min_keep) {
    set(name, value);
    set("min_keep", (double)min_keep);
    current->has_min_keep |= min_keep > 1;
}

EXPORT struct llama_sampler *llama_sampler_init_top_n_sigma(float n) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_top_n_sigma(n);
    if (!note_stage(sampler, "top_n_sigma")) return sampler;
    set("top_n_sigma", n);
    current->has_top_n_sigma = true;
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_top_k(int32_t k) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_top_k(k);
    if (!note_stage(sampler, "top_k")) return sampler;
    set("top_k", k);
    current->has_one_left = k == 1;
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_typical(float p, size_t min_keep) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_typical(p, min_keep);
    if (!note_stage(sampler, "typical_p")) return sampler;
    set_cut("typical_p", p, min_keep);
    needs_the_living_only();
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_top_p(float p, size_t min_keep) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_top_p(p, min_keep);
    if (note_stage(sampler, "top_p")) set_cut("top_p", p, min_keep);
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_min_p(float p, size_t min_keep) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_min_p(p, min_keep);
    if (note_stage(sampler, "min_p")) set_cut("min_p", p, min_keep);
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_xtc(float p, float t, size_t min_keep,
                                                    uint32_t seed) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_xtc(p, t, min_keep, seed);
    if (!note_stage(sampler, "xtc")) return sampler;
    set_cut("xtc_probability", p, min_keep);
    set("xtc_threshold", t);
    return sampler;
}

static void set_temperature(float temperature) {
    set("temperature", fmaxf(temperature, 0));
    current->has_one_left = temperature <= 0;
}

EXPORT struct llama_sampler *llama_sampler_init_temp(float t) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_temp(t);
    if (note_stage(sampler, "temperature")) set_temperature(t);
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_temp_ext(float t, float delta, float exponent) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_temp_ext(t, delta, exponent);
    if (!note_stage(sampler, "temperature")) return sampler;
    if (delta > 0) {
        set("temperature", t);
        set("dynatemp_range", delta);
        set("dynatemp_exponent", exponent);
        needs_the_living_only();
    } else {
        set_temperature(t);
    }
    return sampler;
}

/* ---- Draws ---------------------------------------------------------------------------------- */

static bool note_draw(const struct llama_sampler *sampler, uint32_t seed) {
    if (!note(sampler, DRAW)) return false;
    current->draw_sampler = sampler;
    if (seed != LLAMA_DEFAULT_SEED) set_for_draw("seed", seed);
    if (current->has_top_n_sigma && current->has_min_keep) cannot("min_keep with top-n-sigma");
    return true;
}

EXPORT struct llama_sampler *llama_sampler_init_greedy(void) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_greedy();
    if (!note_draw(sampler, LLAMA_DEFAULT_SEED)) return sampler;
    if (!current->has_one_left) cannot("a greedy draw among several tokens");
    add_stage(&current->draw, "temperature");
    set_in(&current->draw, "temperature", 0);
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_dist(uint32_t seed) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_dist(seed);
    note_draw(sampler, seed);
    return sampler;
}

static void set_mirostat(int version, float tau, float eta) {
    set_for_draw("mirostat", version);
    set_for_draw("mirostat_tau", tau);
    set_for_draw("mirostat_eta", eta);
}

EXPORT struct llama_sampler *llama_sampler_init_mirostat(int32_t n_vocab, uint32_t seed, float tau,
                                                         float eta, int32_t m) {
    struct llama_sampler *sampler =
        stock()->llama_sampler_init_mirostat(n_vocab, seed, tau, eta, m);
    /* tokdraw fits the best 100 tokens, as llama.cpp's programs all ask. */
    if (m == 100 && note_draw(sampler, seed)) set_mirostat(1, tau, eta);
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_mirostat_v2(uint32_t seed, float tau, float eta) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_mirostat_v2(seed, tau, eta);
    if (note_draw(sampler, seed)) set_mirostat(2, tau, eta);
    return sampler;
}

EXPORT struct llama_sampler *llama_sampler_init_adaptive_p(float target, float decay,
                                                           uint32_t seed) {
    struct llama_sampler *sampler = stock()->llama_sampler_init_adaptive_p(target, decay, seed);
    if (!note_draw(sampler, seed) || target < 0) return sampler;
    set_for_draw("adaptive_target", target);
    set_for_draw("adaptive_decay", fmin(fmax(decay, 0), 0.99)); /* as llama.cpp clamps it */
    return sampler;
}
