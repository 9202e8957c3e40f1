/* The parameter table. Validation, introspection and the reference in docs/ all come from it. */
#ifndef TKD_PARAMS_TABLE_H
#define TKD_PARAMS_TABLE_H

#include "params/settings.h"

typedef enum tkd_param {
    TKD_TEMPERATURE,
    TKD_TOP_K,
    TKD_TOP_K_TIES,
    TKD_TOP_P,
    TKD_MIN_P,
    TKD_TYPICAL_P,
    TKD_TOP_N_SIGMA,
    TKD_TOP_H,
    TKD_EPSILON_CUTOFF,
    TKD_ETA_CUTOFF,
    TKD_TOP_A,
    TKD_P_LESS,
    TKD_DYNATEMP_RANGE,
    TKD_DYNATEMP_EXPONENT,
    TKD_SMOOTHING_FACTOR,
    TKD_XTC_PROBABILITY,
    TKD_XTC_THRESHOLD,
    TKD_XTC_PROTECT_IDS,
    TKD_XTC_PROTECT_EOS,
    TKD_XTC_PROTECT_NEWLINE,
    TKD_ORDER,
    TKD_MIN_KEEP,

    TKD_SEED,
    TKD_CHOICE_INDEX,
    TKD_POSITION_OFFSET,
    TKD_MIROSTAT,
    TKD_MIROSTAT_TAU,
    TKD_MIROSTAT_ETA,
    TKD_ADAPTIVE_TARGET,
    TKD_ADAPTIVE_DECAY,

    TKD_REPETITION_PENALTY,
    TKD_REPETITION_SCOPE,
    TKD_FREQUENCY_PENALTY,
    TKD_PRESENCE_PENALTY,
    TKD_FREQUENCY_SCOPE,
    TKD_PENALTY_LAST_N,
    TKD_PENALTY_EXEMPT_IDS,
    TKD_DRY_MULTIPLIER,
    TKD_DRY_BASE,
    TKD_DRY_ALLOWED_LENGTH,
    TKD_DRY_PENALTY_LAST_N,
    TKD_DRY_SEQUENCE_BREAKERS,
    TKD_NO_REPEAT_NGRAM_SIZE,
    TKD_ENCODER_REPETITION_PENALTY,
    TKD_ENCODER_NO_REPEAT_NGRAM_SIZE,
    TKD_ENCODER_TOKENS,

    TKD_LOGIT_BIAS,
    TKD_SEQUENCE_BIAS,
    TKD_BAD_WORDS_IDS,
    TKD_BAD_WORDS_SCOPE,
    TKD_BAD_WORDS_SKIP_EOS,
    TKD_SUPPRESS_TOKENS,
    TKD_BEGIN_SUPPRESS_TOKENS,
    TKD_BAN_EOS,
    TKD_ALLOWED_TOKEN_IDS,
    TKD_CHOICES,
    TKD_FORCED_BOS_TOKEN_ID,
    TKD_FORCED_EOS_TOKEN_ID,
    TKD_THINKING_BUDGET,
    TKD_THINKING_START_IDS,
    TKD_THINKING_END_IDS,
    TKD_THINKING_MESSAGE_IDS,

    TKD_MAX_TOKENS,
    TKD_MIN_TOKENS,
    TKD_MAX_LENGTH,
    TKD_MIN_LENGTH,
    TKD_LENGTH_DECAY,
    TKD_STOP,
    TKD_STOP_TIES,
    TKD_STOP_TOKEN_IDS,
    TKD_EOS_TOKEN_ID,
    TKD_IGNORE_EOS,
    TKD_INCLUDE_STOP_STR_IN_OUTPUT,
    TKD_INCLUDE_STOP_TOKEN_IN_OUTPUT,
    TKD_SKIP_SPECIAL_TOKENS,
    TKD_FRESH_TEXT,

    TKD_TOP_LOGPROBS,
    TKD_LOGPROBS_MODE,
    TKD_NAN,

    /* Other engines' forms, which tkd_resolve rewrites as the plain parameters above. */
    TKD_PLAIN_COUNT,
    TKD_DO_SAMPLE = TKD_PLAIN_COUNT,
    TKD_SAMPLER_PRIORITY,
    TKD_SAMPLERS,
    TKD_SAMPLER_ORDER,
    TKD_TEMPERATURE_LAST,
    TKD_DYNATEMP,
    TKD_DYNATEMP_MIN,
    TKD_DYNATEMP_MAX,
    TKD_LOGPROBS,
    TKD_POST_SAMPLING_PROBS,
    TKD_PARAM_COUNT
} tkd_param;

/* A feature is on or off as a whole, with all of its parameters. Each tkd_stage is one, and so are
 * these. */
enum {
    TKD_FEATURE_DYNATEMP = TKD_STAGE_COUNT,
    TKD_FEATURE_PENALTIES,
    TKD_FEATURE_DRY,
    TKD_FEATURE_MIROSTAT,
    TKD_FEATURE_ADAPTIVE_P,
    TKD_FEATURE_THINKING,
    TKD_FEATURE_BAD_WORDS,
    TKD_FEATURE_COUNT
};
typedef uint32_t tkd_feature_set;
#define TKD_FEATURE_BIT(feature) ((tkd_feature_set)1 << (feature))

typedef enum tkd_type {
    TKD_TYPE_NUMBER,
    TKD_TYPE_INTEGER,
    TKD_TYPE_SEED,
    TKD_TYPE_BOOLEAN,
    TKD_TYPE_KEYWORD,
    TKD_TYPE_PAIR,
    TKD_TYPE_IDS,
    TKD_TYPE_ID_LISTS,
    TKD_TYPE_BIAS,
    TKD_TYPE_SEQUENCE_BIAS,
    TKD_TYPE_STRINGS,
    TKD_TYPE_BREAKERS,
    TKD_TYPE_ORDER
} tkd_type;

/* The parts that a type does not use are empty. */
typedef struct tkd_lists {
    tkd_id_list ids; /* for an order, its features */
    tkd_id_lists sequences;
    double *biases; /* one for each id or each sequence */
    tkd_strings strings;
} tkd_lists;

/* A parameter's value. A keyword is its index, and a pair is both `integer` and `number`. */
typedef struct tkd_datum {
    double number;
    int64_t integer;
    bool is_unsigned;       /* a seed above INT64_MAX */
    const tkd_lists *lists; /* NULL for the types that come before TKD_TYPE_IDS */
} tkd_datum;

enum { TKD_SCOPE_ALL, TKD_SCOPE_OUTPUT };

typedef struct tkd_row {
    tkd_datum initial;
    tkd_type type;
    tkd_feature_set feature; /* whose being off makes this idle; 0 for none */
    double low, high;        /* the range, where they differ */
    const char *keywords[2]; /* each with its synonyms */
    tokdraw_param_info info;
} tkd_row;

extern const tkd_row tkd_table[TKD_PARAM_COUNT];

static inline const char *tkd_param_name(tkd_param param) { return tkd_table[param].info.name; }

#endif
