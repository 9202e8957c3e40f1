/* The parameters of parameters.def as data, and the types of their values. */
#ifndef TKD_PARAMS_TABLE_H
#define TKD_PARAMS_TABLE_H

#include "params/vocab.h"
#include "rules/plan.h"
#include "text/message.h"

#define TKD_COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef enum tkd_param {
#define SETTING(id, ...) TKD_##id,
#define PLANNED(id, ...) TKD_##id,
#define FORM(id, ...) TKD_##id,
#include "params/parameters.def"
    TKD_PARAM_COUNT
} tkd_param;

enum { TKD_SCOPE_ALL, TKD_SCOPE_OUTPUT };
enum { TKD_STOP_LONGEST, TKD_STOP_FIRST };
enum { TKD_EARLY_NO, TKD_EARLY_YES, TKD_EARLY_NEVER };
enum { TKD_CONTEXTS_NONE, TKD_CONTEXTS_SINGLE_TURN, TKD_CONTEXTS_ALL };
enum { TKD_UNSET = -1 }; /* a boolean that was not given, where that is neither value */

/* How a value is read and written. */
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
    TKD_TYPE_ORDER,
    TKD_TYPE_KEYS,  /* secret: no message or report shows them */
    TKD_TYPE_OBJECT /* has no value: its members set other parameters */
} tkd_type;

typedef struct tkd_id_list {
    int32_t *ids;
    size_t count;
} tkd_id_list;

typedef struct tkd_id_lists {
    tkd_id_list *lists; /* none is empty */
    size_t count;
} tkd_id_lists;

/* There are none if what was given is TKD_HIDDEN, a report's word for them. */
typedef struct tkd_keys {
    uint64_t *values;
    size_t count;
} tkd_keys;
#define TKD_HIDDEN "(hidden)"

/* The parts that a type does not use are empty. */
typedef struct tkd_lists {
    tkd_id_list ids; /* for an order, its features */
    tkd_id_lists sequences;
    double *biases; /* one for each id or each sequence: finite, or -inf for a ban */
    tkd_strings strings;
    tkd_keys keys;
} tkd_lists;

/* A parameter's value. A keyword is its index, and a pair is both `integer` and `number`. */
typedef struct tkd_datum {
    double number;
    int64_t integer;
    bool is_unsigned;       /* a seed above INT64_MAX */
    const tkd_lists *lists; /* NULL unless the type is a kind of list */
} tkd_datum;

/* A rule is named by its leading parameter, and is on or off as a whole. It is on if that parameter
 * or one that joins it is not off, unless one that tunes it fails a test for off of its own. */
typedef enum tkd_role { TKD_LEADS, TKD_JOINS, TKD_TUNES } tkd_role;

typedef struct tkd_param_row {
    tkd_datum initial;
    tkd_type type;
    tkd_role role;
    tkd_param leader;              /* unless it leads */
    bool is_plain;                 /* it has a field */
    bool (*is_off)(double amount); /* NULL: at its default */
    double low, high;              /* the range, where they differ */
    const char *const *keywords;   /* each with its synonyms; NULL follows the last */
    const char *member_prefix;     /* of an object: what makes a key a parameter's name */
    tokdraw_param_info info;
} tkd_param_row;

extern const tkd_param_row tkd_table[TKD_PARAM_COUNT];

static inline const char *tkd_param_name(tkd_param param) { return tkd_table[param].info.name; }

static inline tkd_param tkd_leader_of(tkd_param param) {
    return tkd_table[param].role == TKD_LEADS ? param : tkd_table[param].leader;
}

/* The number that ranges and tests for off look at; a pair's is its factor. */
double tkd_amount_of(tkd_param param, const tkd_datum *datum);
bool tkd_is_off(tkd_param param, const tkd_datum *datum);
bool tkd_same_datum(const tkd_datum *a, const tkd_datum *b);

/* Any datum but a list, as messages and reports show it. A pair is put in `parts`. */
tkd_value tkd_plain_value(tkd_param param, const tkd_datum *datum, tkd_value parts[2]);
tkd_shown tkd_show_datum(tkd_param param, const tkd_datum *datum);

/* A feature is a rule that some engine's order of samplers can name: each tkd_stage, and these. */
#define TKD_OTHER_FEATURES(ROW)                                                                    \
    ROW(DYNATEMP, "dynamic_temperature", DYNATEMP_RANGE, "dynatemp", 0)                            \
    ROW(PENALTIES, "penalties", REPETITION_PENALTY,                                                \
        "repetition_penalty presence_penalty frequency_penalty", 'e')                              \
    ROW(DRY, "dry", DRY_MULTIPLIER, "", 'd')                                                       \
    ROW(MIROSTAT, "mirostat", MIROSTAT, "", 0)                                                     \
    ROW(ADAPTIVE_P, "adaptive_p", ADAPTIVE_TARGET, "", 'a')

#define TKD_FEATURE_ID(id, ...) TKD_FEATURE_##id,
enum { TKD_LAST_STAGE = TKD_STAGE_COUNT - 1, TKD_OTHER_FEATURES(TKD_FEATURE_ID) TKD_FEATURE_COUNT };

typedef uint32_t tkd_feature_set;
#define TKD_FEATURE_BIT(feature) ((tkd_feature_set)1 << (feature))
_Static_assert(TKD_FEATURE_COUNT < 32, "a tkd_feature_set holds every feature");

typedef struct tkd_feature {
    const char *name;
    tkd_param leader;
    const char *synonyms;
    char letter;
} tkd_feature;

extern const tkd_feature tkd_features[TKD_FEATURE_COUNT];

#endif
