/* Parameters after dialects, synonyms and checks: what a sampler is made from. A rule that is off
 * holds its defaults. Every id lies within the vocabulary, but for those of encoder_tokens. Strings
 * are terminated too, and none is empty. A _length is off if its _tokens was given. */
#ifndef TKD_PARAMS_SETTINGS_H
#define TKD_PARAMS_SETTINGS_H

#include "params/table.h"

typedef struct tkd_breakers {
    tkd_id_set ids;
    tkd_strings strings;
} tkd_breakers;

typedef struct tkd_decay {
    int64_t start;
    double factor;
} tkd_decay;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields follow the list */
typedef struct tkd_settings {
#define SETTING(id, name, c_type, ...) c_type name;
#define PLANNED(...)
#define FORM(...)
#include "params/parameters.def"

    tkd_plan plan;
    bool is_on[TKD_PARAM_COUNT]; /* the parameter is not off, and neither is its rule */
    bool greedy;                 /* the seed cannot change the token */
    tkd_id_set end_ids;          /* the vocabulary's and eos_token_id, also under ignore_eos */
    uint64_t fingerprint;        /* of all but the seed, choice_index, keys and log-probabilities */
    tkd_strings warnings;
    struct tkd_arena *arena; /* owns all of the above */
    tkd_span culprit;        /* after a refusal, the setting at fault as it was spelled; static */
} tkd_settings;

static inline bool tkd_is_on(const tkd_settings *settings, tkd_param param) {
    return settings->is_on[param];
}

/* On failure nothing is left to release, and only `culprit` may be set. */
tokdraw_status tkd_settings_compile(tkd_settings *settings, const tokdraw_params *params,
                                    const tokdraw_vocab *vocab, tokdraw_error *error);
void tkd_settings_release(tkd_settings *settings);

#endif
