/* What other engines mean by their settings. docs/dialects.md names the version of each. */
#ifndef TKD_PARAMS_DIALECTS_H
#define TKD_PARAMS_DIALECTS_H

#include "params/table.h"

/* When an engine samples, and so when it is greedy. `do_sample: true` samples in all of them. */
typedef enum tkd_sampling {
    TKD_SAMPLES_UNLESS_TOLD,    /* by do_sample: false */
    TKD_SAMPLES_IF_TOLD,        /* or, with a warning, if it is not told and a stage is on */
    TKD_SAMPLES_IF_STAGE_ON,    /* even under do_sample: false */
    TKD_SAMPLES_IF_STAGE_GIVEN, /* even at its off value */
} tkd_sampling;

typedef enum tkd_clause_kind {
    TKD_CLAUSE_END,
    TKD_CLAUSE_DEFAULT,    /* unset, it is `result` */
    TKD_CLAUSE_MEANS,      /* from `low` to `high`, it is `result` */
    TKD_CLAUSE_UNIT,       /* it counts in units of 1 / `result` */
    TKD_CLAUSE_RANGE,      /* it must lie from `low` to `high` */
    TKD_CLAUSE_CLAMP,      /* its finite biases are brought within that range */
    TKD_CLAUSE_STANDS_FOR, /* it is a name for `other` */
    TKD_CLAUSE_ALSO_SETS,  /* `other`, if unset, has its value too, or `result` if that is not 0 */
    TKD_CLAUSE_UNSUPPORTED /* it must be off */
} tkd_clause_kind;

/* One thing that a dialect says about one parameter. */
typedef struct tkd_clause {
    tkd_clause_kind kind;
    tkd_param param, other;
    double low, high, result;
    const char *spelling; /* if set, only under this name */
} tkd_clause;

/* What becomes of a stage that is on, but missing from `samplers` or its like. */
typedef enum tkd_unlisted {
    TKD_UNLISTED_FOLLOWS,
    TKD_UNLISTED_IS_ERROR,
    TKD_UNLISTED_IS_OFF
} tkd_unlisted;

typedef struct tkd_dialect {
    const char *name, *synonyms;
    uint8_t order[TKD_STAGE_COUNT]; /* the stages that come first; the rest follow */
    size_t order_count;
    tkd_sampling sampling;
    tkd_unlisted unlisted;
    bool mirostat_runs_alone;
    bool stop_takes_ids;
    const tkd_clause *clauses;
} tkd_dialect;

enum {
    TKD_OPENAI,
    TKD_TRANSFORMERS,
    TKD_TGI,
    TKD_VLLM,
    TKD_TENSORRT_LLM,
    TKD_LLAMA_CPP,
    TKD_OLLAMA,
    TKD_SILLYTAVERN,
    TKD_WEBUI,
    TKD_TABBYAPI,
    TKD_OWN_DIALECT /* last, and not listed */
};

extern const tkd_dialect tkd_dialects[TKD_OWN_DIALECT + 1];

tokdraw_status tkd_find_dialect(tkd_span name, const tkd_dialect **dialect, tokdraw_error *error);

#endif
