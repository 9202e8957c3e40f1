#include "params/dialects.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

/* clang-format off */
#define ORDER(...) .order = {__VA_ARGS__}, .order_count = sizeof(uint8_t[]){__VA_ARGS__}
#define CLAUSES(...) .clauses = (const tkd_clause[]){__VA_ARGS__, {.kind = TKD_CLAUSE_END}}
#define DEFAULT(param, value) {TKD_CLAUSE_DEFAULT, param, .result = (value)}
#define MEANS(param, low_, high, value) {TKD_CLAUSE_MEANS, param, .low = (low_), high, .result = (value)}
#define ZERO_MEANS(param, name, value) \
    {TKD_CLAUSE_MEANS, param, .result = (value), .spelling = (name)}
#define UNITS_IN_ONE(param, count) {TKD_CLAUSE_UNIT, param, .result = (count)}
#define RANGE(param, low_, high) {TKD_CLAUSE_RANGE, param, .low = (low_), high}
#define CLAMP(param, low_, high) {TKD_CLAUSE_CLAMP, param, .low = (low_), high}
#define STANDS_FOR(param, other_) {TKD_CLAUSE_STANDS_FOR, param, .other = (other_)}
#define ALSO_SETS(param, other_) {TKD_CLAUSE_ALSO_SETS, param, .other = (other_)}
#define UNSUPPORTED(param_) {TKD_CLAUSE_UNSUPPORTED, .param = (param_)}

enum { NO_LIMIT = -1, NO_SEED = -1, NO_TARGET = -1, UNTIL_CONTEXT_IS_FULL = -2 };
enum { ALL_TIES = 1, PROCESSED = 1 };

/* Ollama hands its settings to llama.cpp's server. */
#define LLAMA_ORDER \
    ORDER(TKD_STAGE_TOP_N_SIGMA, TKD_STAGE_TOP_K, TKD_STAGE_TYPICAL_P, TKD_STAGE_TOP_P, \
          TKD_STAGE_MIN_P, TKD_STAGE_XTC, TKD_STAGE_TEMPERATURE)
#define LLAMA_CLAUSES \
    DEFAULT(TKD_PENALTY_LAST_N, 64), DEFAULT(TKD_FREQUENCY_SCOPE, TKD_SCOPE_ALL), \
    MEANS(TKD_TEMPERATURE, -INFINITY, 0, 0), MEANS(TKD_SEED, UINT32_MAX, UINT32_MAX, NO_SEED)

/* SillyTavern sends one preset to either of these two, and to others. */
#define WEBUI_CLAUSES \
    DEFAULT(TKD_XTC_PROTECT_EOS, true), DEFAULT(TKD_XTC_PROTECT_NEWLINE, true), \
    MEANS(TKD_PENALTY_LAST_N, 0, 0, NO_LIMIT), MEANS(TKD_DRY_PENALTY_LAST_N, 0, 0, NO_LIMIT), \
    UNITS_IN_ONE(TKD_EPSILON_CUTOFF, 1e4), UNITS_IN_ONE(TKD_ETA_CUTOFF, 1e4), \
    MEANS(TKD_ADAPTIVE_TARGET, 0, 0, NO_TARGET), DEFAULT(TKD_FREQUENCY_SCOPE, TKD_SCOPE_ALL)
#define TABBY_CLAUSES \
    STANDS_FOR(TKD_MAX_LENGTH, TKD_MAX_TOKENS), STANDS_FOR(TKD_MIN_LENGTH, TKD_MIN_TOKENS), \
    MEANS(TKD_ADAPTIVE_TARGET, 1, 1, NO_TARGET)

const tkd_dialect tkd_dialects[] = {
    [TKD_OPENAI] = {"openai", "",
        CLAUSES(RANGE(TKD_TEMPERATURE, 0, 2), RANGE(TKD_LOGIT_BIAS, -100, 100),
                RANGE(TKD_FREQUENCY_PENALTY, -2, 2), RANGE(TKD_PRESENCE_PENALTY, -2, 2))},
    [TKD_TRANSFORMERS] = {"transformers", "hf huggingface", .sampling = TKD_SAMPLES_IF_TOLD,
        CLAUSES(DEFAULT(TKD_TOP_K_TIES, ALL_TIES), DEFAULT(TKD_BAD_WORDS_SKIP_EOS, true))},
    [TKD_TGI] = {"tgi", "text-generation-inference", .sampling = TKD_SAMPLES_IF_STAGE_ON,
        CLAUSES(DEFAULT(TKD_TOP_K_TIES, ALL_TIES), UNSUPPORTED(TKD_FREQUENCY_PENALTY),
                {TKD_CLAUSE_ALSO_SETS, TKD_TOP_LOGPROBS, TKD_LOGPROBS_MODE, .result = PROCESSED},
                {TKD_CLAUSE_ALSO_SETS, TKD_LOGPROBS, TKD_LOGPROBS_MODE, .result = PROCESSED})},
    [TKD_VLLM] = {"vllm", "",
        ORDER(TKD_STAGE_TEMPERATURE, TKD_STAGE_MIN_P, TKD_STAGE_TOP_K, TKD_STAGE_TOP_P),
        CLAUSES(DEFAULT(TKD_BAD_WORDS_SCOPE, TKD_SCOPE_OUTPUT), DEFAULT(TKD_SAMPLE_BEAMS, false),
                DEFAULT(TKD_STOP_TIES, TKD_STOP_FIRST), CLAMP(TKD_LOGIT_BIAS, -100, 100),
                MEANS(TKD_TEMPERATURE, DBL_TRUE_MIN, 0.01, 0.01),
                MEANS(TKD_LOGPROBS, -1, -1, INT32_MAX),
                ALSO_SETS(TKD_INCLUDE_STOP_STR_IN_OUTPUT, TKD_INCLUDE_STOP_TOKEN_IN_OUTPUT))},
    [TKD_TENSORRT_LLM] = {"tensorrt-llm", "tensorrt trt-llm", .sampling = TKD_SAMPLES_IF_STAGE_GIVEN,
        ORDER(TKD_STAGE_TEMPERATURE, TKD_STAGE_MIN_P, TKD_STAGE_TOP_K, TKD_STAGE_TOP_P),
        CLAUSES(DEFAULT(TKD_FREQUENCY_SCOPE, TKD_SCOPE_ALL), MEANS(TKD_MIN_TOKENS, -INFINITY, 0, 0),
                MEANS(TKD_NO_REPEAT_NGRAM_SIZE, 1 << 30, 1 << 30, 0), DEFAULT(TKD_LENGTH_PENALTY, 0),
                DEFAULT(TKD_EARLY_STOPPING, TKD_EARLY_YES), DEFAULT(TKD_SAMPLE_BEAMS, false),
                DEFAULT(TKD_STOP_TIES, TKD_STOP_FIRST),
                ALSO_SETS(TKD_INCLUDE_STOP_STR_IN_OUTPUT, TKD_INCLUDE_STOP_TOKEN_IN_OUTPUT))},
    [TKD_LLAMA_CPP] = {"llama.cpp", "llama-cpp", LLAMA_ORDER,
        .unlisted = TKD_UNLISTED_IS_OFF, .mirostat_runs_alone = true,
        CLAUSES(LLAMA_CLAUSES, DEFAULT(TKD_DRY_PENALTY_LAST_N, 64),
                MEANS(TKD_MAX_TOKENS, UNTIL_CONTEXT_IS_FULL, NO_LIMIT, NO_LIMIT),
                MEANS(TKD_DRY_BASE, -INFINITY, 1 - DBL_EPSILON / 2, 1.75),
                ZERO_MEANS(TKD_TOP_LOGPROBS, "n_probs", -1), STANDS_FOR(TKD_IGNORE_EOS, TKD_BAN_EOS))},
    [TKD_OLLAMA] = {"ollama", "", LLAMA_ORDER,
        CLAUSES(LLAMA_CLAUSES, MEANS(TKD_MAX_TOKENS, -INFINITY, 0, NO_LIMIT),
                UNSUPPORTED(TKD_MIROSTAT))},
    [TKD_SILLYTAVERN] = {"sillytavern", "", CLAUSES(WEBUI_CLAUSES, TABBY_CLAUSES)},
    [TKD_WEBUI] = {"text-generation-webui", "textgen",
        ORDER(TKD_STAGE_TOP_N_SIGMA, TKD_STAGE_TEMPERATURE, TKD_STAGE_SMOOTHING, TKD_STAGE_TOP_K,
              TKD_STAGE_TOP_P, TKD_STAGE_TYPICAL_P, TKD_STAGE_EPSILON_CUTOFF, TKD_STAGE_ETA_CUTOFF,
              TKD_STAGE_TOP_A, TKD_STAGE_MIN_P),
        CLAUSES(WEBUI_CLAUSES, ALSO_SETS(TKD_PENALTY_LAST_N, TKD_DRY_PENALTY_LAST_N),
                DEFAULT(TKD_TOP_K_TIES, ALL_TIES), DEFAULT(TKD_STOP_TIES, TKD_STOP_FIRST),
                DEFAULT(TKD_DYNATEMP, false), DEFAULT(TKD_DYNATEMP_MIN, 1),
                DEFAULT(TKD_DYNATEMP_MAX, 1))},
    [TKD_TABBYAPI] = {"tabbyapi", "", .stop_takes_ids = true,
        CLAUSES(TABBY_CLAUSES, STANDS_FOR(TKD_IGNORE_EOS, TKD_BAN_EOS),
                DEFAULT(TKD_XTC_PROTECT_EOS, true), DEFAULT(TKD_XTC_PROTECT_NEWLINE, true),
                DEFAULT(TKD_FREQUENCY_SCOPE, TKD_SCOPE_ALL),
                ZERO_MEANS(TKD_DRY_PENALTY_LAST_N, "dry_range", NO_LIMIT))},
    [TKD_OWN_DIALECT] = {"tokdraw", "", .unlisted = TKD_UNLISTED_IS_ERROR,
        .clauses = &(const tkd_clause){.kind = TKD_CLAUSE_END}},
};
/* clang-format on */

const char *tokdraw_dialect_at(size_t index) {
    return index < TKD_OWN_DIALECT ? tkd_dialects[index].name : NULL;
}

tokdraw_status tkd_find_dialect(tkd_span name, const tkd_dialect **dialect, tokdraw_error *error) {
    char known[256] = "";
    for (size_t i = 0; i <= TKD_OWN_DIALECT; i++) {
        *dialect = &tkd_dialects[i];
        if (tkd_is_called(name, (*dialect)->name, (*dialect)->synonyms)) return TOKDRAW_OK;
        if (i == TKD_OWN_DIALECT) break;
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, i ? ", %s" : "%s", (*dialect)->name);
    }
    return TKD_REFUSE(error, "unknown dialect %s; the dialects are %s", tkd_show_text(name).text,
                      known);
}
