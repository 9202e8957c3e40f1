#include "params/dialects.h"

#include "text/message.h"

#include <math.h>
#include <stdio.h>

/* clang-format off */
#define ORDER(...) .order = {__VA_ARGS__}, .order_count = sizeof(uint8_t[]){__VA_ARGS__}
#define DEFAULT(param, value) {TKD_CLAUSE_DEFAULT, (param), 0, 0, (value)}
#define MEANS(param, low, high, value) {TKD_CLAUSE_MEANS, (param), (low), (high), (value)}
#define UNITS_IN_ONE(param, count) {TKD_CLAUSE_UNIT, (param), 0, 0, (count)}
#define RANGE(param, low, high) {TKD_CLAUSE_RANGE, (param), (low), (high), 0}
#define UNSUPPORTED(param) {TKD_CLAUSE_UNSUPPORTED, (param), 0, 0, 0}

enum { OFF = -1, EVERYTHING = -1, UNTIL_CONTEXT_IS_FULL = -2, ALL_TIES = 1 };

const tkd_dialect tkd_dialects[] = {
    [TKD_OPENAI] = {
        .name = "openai", .synonyms = "",
        .unlisted = TKD_UNLISTED_FOLLOWS,
        .clauses = {RANGE(TKD_TEMPERATURE, 0, 2),
                    RANGE(TKD_FREQUENCY_PENALTY, -2, 2),
                    RANGE(TKD_PRESENCE_PENALTY, -2, 2),
                    RANGE(TKD_LOGIT_BIAS, -100, 100)}},
    [TKD_TRANSFORMERS] = {
        .name = "transformers", .synonyms = "hf huggingface",
        .sampling = TKD_SAMPLES_IF_TOLD,
        .unlisted = TKD_UNLISTED_FOLLOWS,
        .clauses = {DEFAULT(TKD_TOP_K_TIES, ALL_TIES),
                    DEFAULT(TKD_BAD_WORDS_SKIP_EOS, true)}},
    [TKD_TGI] = {
        .name = "tgi", .synonyms = "text-generation-inference",
        .sampling = TKD_SAMPLES_IF_STAGE_ON,
        .unlisted = TKD_UNLISTED_FOLLOWS,
        .clauses = {DEFAULT(TKD_TOP_K_TIES, ALL_TIES),
                    UNSUPPORTED(TKD_FREQUENCY_PENALTY)}},
    [TKD_VLLM] = {
        .name = "vllm", .synonyms = "",
        ORDER(TKD_STAGE_TEMPERATURE, TKD_STAGE_MIN_P, TKD_STAGE_TOP_K, TKD_STAGE_TOP_P),
        .unlisted = TKD_UNLISTED_FOLLOWS,
        .clauses = {DEFAULT(TKD_BAD_WORDS_SCOPE, TKD_SCOPE_OUTPUT),
                    MEANS(TKD_LOGPROBS, -1, -1, INT32_MAX)}},
    [TKD_TENSORRT_LLM] = {
        .name = "tensorrt-llm", .synonyms = "tensorrt trt-llm",
        ORDER(TKD_STAGE_TEMPERATURE, TKD_STAGE_MIN_P, TKD_STAGE_TOP_K, TKD_STAGE_TOP_P),
        .sampling = TKD_SAMPLES_IF_STAGE_GIVEN,
        .unlisted = TKD_UNLISTED_FOLLOWS,
        .clauses = {DEFAULT(TKD_FREQUENCY_SCOPE, TKD_SCOPE_ALL)}},
    [TKD_LLAMA_CPP] = {
        .name = "llama.cpp", .synonyms = "llama-cpp",
        ORDER(TKD_STAGE_TOP_N_SIGMA, TKD_STAGE_TOP_K, TKD_STAGE_TYPICAL_P, TKD_STAGE_TOP_P,
              TKD_STAGE_MIN_P, TKD_STAGE_XTC, TKD_STAGE_TEMPERATURE),
        .unlisted = TKD_UNLISTED_IS_OFF,
        .ignore_eos_bans = true,
        .mirostat_runs_alone = true,
        .clauses = {DEFAULT(TKD_PENALTY_LAST_N, 64),
                    DEFAULT(TKD_DRY_PENALTY_LAST_N, 64),
                    DEFAULT(TKD_FREQUENCY_SCOPE, TKD_SCOPE_ALL),
                    MEANS(TKD_TEMPERATURE, -INFINITY, 0, 0),
                    MEANS(TKD_MAX_TOKENS, UNTIL_CONTEXT_IS_FULL, OFF, OFF)}},
    [TKD_OLLAMA] = {
        .name = "ollama", .synonyms = "",
        ORDER(TKD_STAGE_TOP_K, TKD_STAGE_TEMPERATURE, TKD_STAGE_TOP_P, TKD_STAGE_MIN_P),
        .unlisted = TKD_UNLISTED_FOLLOWS,
        .clauses = {DEFAULT(TKD_PENALTY_LAST_N, 64),
                    DEFAULT(TKD_FREQUENCY_SCOPE, TKD_SCOPE_ALL),
                    MEANS(TKD_MAX_TOKENS, UNTIL_CONTEXT_IS_FULL, OFF, OFF),
                    UNSUPPORTED(TKD_MIROSTAT)}},
    [TKD_SILLYTAVERN] = {
        .name = "sillytavern", .synonyms = "text-generation-webui tabbyapi",
        .unlisted = TKD_UNLISTED_FOLLOWS,
        .clauses = {DEFAULT(TKD_XTC_PROTECT_EOS, true),
                    DEFAULT(TKD_XTC_PROTECT_NEWLINE, true),
                    MEANS(TKD_PENALTY_LAST_N, 0, 0, EVERYTHING),
                    MEANS(TKD_DRY_PENALTY_LAST_N, 0, 0, EVERYTHING),
                    UNITS_IN_ONE(TKD_EPSILON_CUTOFF, 1e4),
                    UNITS_IN_ONE(TKD_ETA_CUTOFF, 1e4),
                    MEANS(TKD_ADAPTIVE_TARGET, 0, 0, OFF),   /* text-generation-webui's */
                    MEANS(TKD_ADAPTIVE_TARGET, 1, 1, OFF)}}, /* tabbyAPI's */
    [TKD_OWN_DIALECT] = {.name = "tokdraw", .synonyms = ""},
};
/* clang-format on */

tokdraw_status tkd_find_dialect(tkd_span name, const tkd_dialect **dialect, tokdraw_error *error) {
    for (size_t i = 0; i <= TKD_OWN_DIALECT; i++) {
        if (!tkd_is_called(name, tkd_dialects[i].name, tkd_dialects[i].synonyms)) continue;
        *dialect = &tkd_dialects[i];
        return TOKDRAW_OK;
    }
    char known[256] = "";
    for (size_t i = 0; i < TKD_OWN_DIALECT; i++) {
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, i ? ", %s" : "%s", tkd_dialects[i].name);
    }
    return TKD_REFUSE(error, "unknown dialect %s; the dialects are %s", tkd_show_text(name).text,
                      known);
}
