/* Binds resolved parameters to a vocabulary, and copies them out of the builder. */
#include "params/settings.h"

#include "base/float_mode.h"
#include "params/resolve.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct compiler {
    tkd_resolved r;
    const tokdraw_vocab *vocab;
    tkd_arena *arena;
    bool out_of_memory; /* checked once, when all is copied */
} compiler;

/* A rule that is off holds its defaults. */
static const tkd_datum *value_of(const compiler *c, tkd_param param) {
    return tkd_is_idle(&c->r, param) ? &tkd_table[param].initial : &c->r.values[param];
}

static double number(const compiler *c, tkd_param param) { return value_of(c, param)->number; }
static int64_t integer(const compiler *c, tkd_param param) { return value_of(c, param)->integer; }
static bool flag(const compiler *c, tkd_param param) { return integer(c, param) != 0; }
static const tkd_lists *lists(const compiler *c, tkd_param param) {
    return value_of(c, param)->lists;
}

/* No history is this long, and a sum of a few such counts cannot overflow. */
static int64_t capped(int64_t count) { return count < INT64_C(1) << 40 ? count : INT64_C(1) << 40; }
static int64_t count_of(const compiler *c, tkd_param param) { return capped(integer(c, param)); }

static int32_t at_most_vocab(const compiler *c, tkd_param param) {
    return integer(c, param) < c->vocab->size ? (int32_t)integer(c, param) : c->vocab->size;
}

static void *copy(compiler *c, const void *items, size_t count, size_t item_size) {
    if (!count) return NULL;
    void *kept = tkd_arena_copy(c->arena, items, count, item_size);
    c->out_of_memory |= !kept;
    return kept;
}

static tkd_id_list copy_ids(compiler *c, tkd_id_list ids) {
    return (tkd_id_list){copy(c, ids.ids, ids.count, sizeof *ids.ids), ids.count};
}

static tkd_id_lists copy_sequences(compiler *c, tkd_param param) {
    tkd_id_lists kept = lists(c, param)->sequences;
    kept.lists = copy(c, kept.lists, kept.count, sizeof *kept.lists);
    for (size_t i = 0; kept.lists && i < kept.count; i++)
        kept.lists[i] = copy_ids(c, kept.lists[i]);
    return kept;
}

static tkd_strings copy_strings(compiler *c, tkd_strings kept) {
    kept.strings = copy(c, kept.strings, kept.count, sizeof *kept.strings);
    for (size_t i = 0; kept.strings && i < kept.count; i++) {
        kept.strings[i].bytes = copy(c, kept.strings[i].bytes, kept.strings[i].length + 1, 1);
    }
    return kept;
}

static double *copy_biases(compiler *c, tkd_param param) {
    const tkd_lists *given = lists(c, param);
    size_t count = given->ids.count + given->sequences.count;
    double *biases = copy(c, given->biases, count, sizeof *biases);
    for (size_t i = 0; biases && i < count; i++) {
        if (isfinite(biases[i])) biases[i] = fmax(-FLT_MAX, fmin(biases[i], FLT_MAX));
    }
    return biases;
}

static tkd_id_set union_of(compiler *c, tkd_id_set set, tkd_id_set more) {
    size_t count = set.count + more.count;
    if (!count) return (tkd_id_set){0};
    int32_t *ids = tkd_arena_array(c->arena, count, sizeof *ids);
    c->out_of_memory |= !ids;
    if (!ids) return (tkd_id_set){0};
    if (set.count) memcpy(ids, set.ids, set.count * sizeof *ids);
    if (more.count) memcpy(ids + set.count, more.ids, more.count * sizeof *ids);
    return tkd_id_set_from(ids, count);
}

static tkd_id_set id_set(compiler *c, tkd_param param) {
    tkd_id_list ids = lists(c, param)->ids;
    return union_of(c, (tkd_id_set){ids.ids, ids.count}, (tkd_id_set){0});
}

static tokdraw_status check_ids(const compiler *c, tkd_param param, tkd_id_list ids) {
    for (size_t i = 0; i < ids.count; i++) {
        if (ids.ids[i] >= 0 && ids.ids[i] < c->vocab->size) continue;
        return TKD_REFUSE(c->r.error,
                          "%s: token %" PRId32 " is outside the vocabulary; allowed: 0 to %" PRId32,
                          tkd_name_given(&c->r, param).text, ids.ids[i], c->vocab->size - 1);
    }
    return TOKDRAW_OK;
}

static tokdraw_status check_all_ids(const compiler *c) {
    for (tkd_param param = 0; param < TKD_PLAIN_COUNT; param++) {
        if (!c->r.origins[param] || param == TKD_ORDER || param == TKD_ENCODER_TOKENS) continue;
        const tkd_lists *given = lists(c, param);
        if (!given) continue;
        TKD_TRY(check_ids(c, param, given->ids));
        for (size_t i = 0; i < given->sequences.count; i++) {
            TKD_TRY(check_ids(c, param, given->sequences.lists[i]));
        }
    }
    int32_t first = (int32_t)integer(c, TKD_FORCED_BOS_TOKEN_ID);
    return check_ids(c, TKD_FORCED_BOS_TOKEN_ID, (tkd_id_list){&first, first >= 0});
}

static tokdraw_status check_texts(compiler *c) {
    static const tkd_param textual[] = {TKD_STOP, TKD_CHOICES, TKD_DRY_SEQUENCE_BREAKERS};
    if (c->vocab->offsets) return TOKDRAW_OK;
    for (size_t i = 0; i < sizeof textual / sizeof *textual; i++) {
        if (!c->r.origins[textual[i]] || !lists(c, textual[i])->strings.count) continue;
        TKD_TRY(tkd_cannot_use(&c->r, textual[i],
                               "needs the text of each token, which this vocabulary lacks"));
    }
    if (flag(c, TKD_XTC_PROTECT_NEWLINE)) {
        tkd_warn(&c->r.warnings, "xtc_protect_newline needs the text of each token, which this "
                                 "vocabulary lacks; give the newline's id in xtc_protect_ids");
    }
    return TOKDRAW_OK;
}

static tkd_draw draw_of(const compiler *c) {
    if (tkd_takes_best(&c->r)) return TKD_DRAW_PLAIN;
    if (tkd_feature_is_on(&c->r, TKD_FEATURE_ADAPTIVE_P)) return TKD_DRAW_ADAPTIVE_P;
    if (!flag(c, TKD_MIROSTAT)) return TKD_DRAW_PLAIN;
    return integer(c, TKD_MIROSTAT) == 1 ? TKD_DRAW_MIROSTAT_1 : TKD_DRAW_MIROSTAT_2;
}

static void fill_plan(compiler *c, tkd_id_set end_ids, tkd_plan *plan) {
    tkd_id_set protected = id_set(c, TKD_XTC_PROTECT_IDS);
    if (flag(c, TKD_XTC_PROTECT_EOS)) protected = union_of(c, protected, end_ids);
    if (flag(c, TKD_XTC_PROTECT_NEWLINE)) protected = union_of(c, protected, c->vocab->newline_ids);
    *plan = (tkd_plan){
        .vocab_size = c->vocab->size,
        .nan_bans = flag(c, TKD_NAN),
        .stage_count = (int32_t)c->r.stage_count,
        .min_keep = flag(c, TKD_MIN_KEEP) ? at_most_vocab(c, TKD_MIN_KEEP) : 1,
        .temperature = number(c, TKD_TEMPERATURE),
        .dynatemp_range = number(c, TKD_DYNATEMP_RANGE),
        .dynatemp_exponent = number(c, TKD_DYNATEMP_EXPONENT),
        .smoothing_factor = number(c, TKD_SMOOTHING_FACTOR),
        .top_n_sigma = number(c, TKD_TOP_N_SIGMA),
        .top_h = number(c, TKD_TOP_H),
        .top_k = at_most_vocab(c, TKD_TOP_K),
        .top_k_keeps_ties = flag(c, TKD_TOP_K_TIES),
        .top_p = number(c, TKD_TOP_P),
        .min_p = number(c, TKD_MIN_P),
        .typical_p = number(c, TKD_TYPICAL_P),
        .epsilon_cutoff = number(c, TKD_EPSILON_CUTOFF),
        .eta_cutoff = number(c, TKD_ETA_CUTOFF),
        .top_a = number(c, TKD_TOP_A),
        .xtc_probability = number(c, TKD_XTC_PROBABILITY),
        .xtc_threshold = number(c, TKD_XTC_THRESHOLD),
        .xtc_protected = protected.ids,
        .xtc_protected_count = protected.count,
        .draw = draw_of(c),
        .mirostat_tau = number(c, TKD_MIROSTAT_TAU),
        .mirostat_eta = number(c, TKD_MIROSTAT_ETA),
        .adaptive_target = number(c, TKD_ADAPTIVE_TARGET),
        .adaptive_decay = number(c, TKD_ADAPTIVE_DECAY),
        .top_logprobs = at_most_vocab(c, TKD_TOP_LOGPROBS),
        .processed_logprobs = flag(c, TKD_LOGPROBS_MODE),
    };
    memcpy(plan->stages, c->r.stages, c->r.stage_count);
}

/* Whether some stage leaves one token before any coin is tossed. */
static bool is_greedy(const tkd_plan *plan) {
    for (int32_t i = 0; i < plan->stage_count && plan->vocab_size > 1; i++) {
        tkd_stage stage = plan->stages[i];
        if (stage == TKD_STAGE_XTC && plan->xtc_probability < 1 && plan->xtc_threshold <= 0.5)
            break;
        if ((stage == TKD_STAGE_TEMPERATURE && plan->temperature + plan->dynatemp_range == 0) ||
            (stage == TKD_STAGE_TOP_K && plan->top_k == 1 && !plan->top_k_keeps_ties) ||
            (stage == TKD_STAGE_TOP_P && plan->top_p == 0 && plan->min_keep == 1)) {
            return true;
        }
    }
    return plan->vocab_size == 1;
}

static void fill_repetition(compiler *c, tkd_settings *s) {
    s->encoder_tokens = copy_ids(c, lists(c, TKD_ENCODER_TOKENS)->ids);
    s->has_encoder_tokens = s->encoder_tokens.count > 0;
    s->encoder_repetition_penalty = number(c, TKD_ENCODER_REPETITION_PENALTY);
    s->encoder_no_repeat_ngram_size = count_of(c, TKD_ENCODER_NO_REPEAT_NGRAM_SIZE);
    s->no_repeat_ngram_size = count_of(c, TKD_NO_REPEAT_NGRAM_SIZE);

    s->repetition_penalty = number(c, TKD_REPETITION_PENALTY);
    s->frequency_penalty = number(c, TKD_FREQUENCY_PENALTY);
    s->presence_penalty = number(c, TKD_PRESENCE_PENALTY);
    s->repetition_counts_prompt = integer(c, TKD_REPETITION_SCOPE) == TKD_SCOPE_ALL;
    s->frequency_counts_prompt = integer(c, TKD_FREQUENCY_SCOPE) == TKD_SCOPE_ALL;
    s->penalty_last_n = count_of(c, TKD_PENALTY_LAST_N);
    s->penalty_exempt_ids = id_set(c, TKD_PENALTY_EXEMPT_IDS);

    s->dry_multiplier = number(c, TKD_DRY_MULTIPLIER);
    s->dry_base = number(c, TKD_DRY_BASE);
    s->dry_allowed_length = count_of(c, TKD_DRY_ALLOWED_LENGTH);
    s->dry_penalty_last_n = count_of(c, TKD_DRY_PENALTY_LAST_N);
    s->dry_breaker_ids = id_set(c, TKD_DRY_SEQUENCE_BREAKERS);
    if (s->dry_multiplier != 0 && c->vocab->offsets) {
        s->dry_breaker_strings = copy_strings(c, lists(c, TKD_DRY_SEQUENCE_BREAKERS)->strings);
    }
}

static tkd_id_lists without_lone_ends(compiler *c, tkd_id_lists words, tkd_id_set end_ids) {
    size_t kept = 0;
    if (c->out_of_memory) return words;
    for (size_t i = 0; i < words.count; i++) {
        tkd_id_list word = words.lists[i];
        if (word.count > 1 || !tkd_id_set_has(end_ids, word.ids[0])) words.lists[kept++] = word;
    }
    if (kept < words.count) {
        tkd_warn(&c->r.warnings, "%s: a word that is just an end token is skipped; see ban_eos",
                 tkd_name_given(&c->r, TKD_BAD_WORDS_IDS).text);
    }
    return (tkd_id_lists){words.lists, kept};
}

static void fill_bans(compiler *c, tkd_settings *s) {
    s->bias_ids = copy_ids(c, lists(c, TKD_LOGIT_BIAS)->ids);
    s->bias_values = copy_biases(c, TKD_LOGIT_BIAS);
    s->bias_sequences = copy_sequences(c, TKD_SEQUENCE_BIAS);
    s->bias_sequence_values = copy_biases(c, TKD_SEQUENCE_BIAS);

    s->bad_words = copy_sequences(c, TKD_BAD_WORDS_IDS);
    if (flag(c, TKD_BAD_WORDS_SKIP_EOS))
        s->bad_words = without_lone_ends(c, s->bad_words, s->end_ids);
    s->bad_words_match_prompt = integer(c, TKD_BAD_WORDS_SCOPE) == TKD_SCOPE_ALL;
    s->suppress_tokens = id_set(c, TKD_SUPPRESS_TOKENS);
    s->begin_suppress_tokens = id_set(c, TKD_BEGIN_SUPPRESS_TOKENS);
    s->ban_eos = flag(c, TKD_BAN_EOS);
    s->allowed_token_ids = id_set(c, TKD_ALLOWED_TOKEN_IDS);
    s->choices = copy_strings(c, lists(c, TKD_CHOICES)->strings);

    s->forced_eos_ids = id_set(c, TKD_FORCED_EOS_TOKEN_ID);
    s->forced_bos_id = (int32_t)integer(c, TKD_FORCED_BOS_TOKEN_ID);
    s->thinking_budget = count_of(c, TKD_THINKING_BUDGET);
    s->thinking_start_ids = copy_ids(c, lists(c, TKD_THINKING_START_IDS)->ids);
    s->thinking_end_ids = copy_ids(c, lists(c, TKD_THINKING_END_IDS)->ids);
    s->thinking_message_ids = copy_ids(c, lists(c, TKD_THINKING_MESSAGE_IDS)->ids);
}

static void fill_stopping(compiler *c, tkd_settings *s) {
    s->end_ids = union_of(c, c->vocab->end_ids, id_set(c, TKD_EOS_TOKEN_ID));
    s->ignore_eos = flag(c, TKD_IGNORE_EOS);
    s->stop_token_ids = id_set(c, TKD_STOP_TOKEN_IDS);
    s->stop = copy_strings(c, lists(c, TKD_STOP)->strings);
    s->include_stop_str_in_output = flag(c, TKD_INCLUDE_STOP_STR_IN_OUTPUT);
    s->include_stop_token_in_output = flag(c, TKD_INCLUDE_STOP_TOKEN_IN_OUTPUT);
    s->stop_ties = (int)integer(c, TKD_STOP_TIES);
    s->fresh_text = (int)integer(c, TKD_FRESH_TEXT);
    s->skip_special_tokens = flag(c, TKD_SKIP_SPECIAL_TOKENS);
    s->min_tokens = flag(c, TKD_MIN_TOKENS) ? count_of(c, TKD_MIN_TOKENS) : -1;
    s->min_length = flag(c, TKD_MIN_LENGTH) ? count_of(c, TKD_MIN_LENGTH) : -1;
    s->max_tokens = count_of(c, TKD_MAX_TOKENS);
    s->max_length = count_of(c, TKD_MAX_LENGTH);
    s->length_decay_factor = number(c, TKD_LENGTH_DECAY);
    s->length_decay_start = s->length_decay_factor != 1 ? count_of(c, TKD_LENGTH_DECAY) : 0;
}

static void fill_seed(const compiler *c, tkd_settings *s) {
    s->has_seed = integer(c, TKD_SEED) != -1 || value_of(c, TKD_SEED)->is_unsigned;
    s->seed = s->has_seed ? (uint64_t)integer(c, TKD_SEED) : 0;
    s->choice_index = (uint32_t)integer(c, TKD_CHOICE_INDEX);
    s->position_offset = (uint64_t)integer(c, TKD_POSITION_OFFSET);
}

static void fill_warnings(compiler *c, tkd_settings *s) {
    tkd_strings warnings = tkd_list_warnings(&c->r.warnings);
    c->out_of_memory |= !warnings.strings;
    s->warnings = copy_strings(c, warnings);
}

static tokdraw_status compile(compiler *c, const tokdraw_params *params, tkd_settings *s,
                              tokdraw_error *error) {
    TKD_TRY(tkd_resolve(&c->r, params, c->vocab->size, c->arena, error));
    TKD_TRY(check_all_ids(c));
    TKD_TRY(check_texts(c));
    fill_seed(c, s);
    fill_repetition(c, s);
    fill_stopping(c, s);
    fill_bans(c, s);
    fill_plan(c, s->end_ids, &s->plan);
    s->greedy = is_greedy(&s->plan);
    fill_warnings(c, s);
    return c->out_of_memory ? TKD_FAIL_MEMORY(error) : TOKDRAW_OK;
}

tokdraw_status tkd_settings_compile(tkd_settings *settings, const tokdraw_params *params,
                                    const tokdraw_vocab *vocab, tokdraw_error *error) {
    *settings = (tkd_settings){.arena = malloc(sizeof *settings->arena)};
    if (!settings->arena) return TKD_FAIL_MEMORY(error);
    tkd_arena_init(settings->arena);

    compiler c;
    c.vocab = vocab;
    c.arena = settings->arena;
    c.out_of_memory = false;
    tkd_float_mode host = tkd_float_mode_enter();
    tokdraw_status status = compile(&c, params, settings, error);
    tkd_float_mode_leave(host);
    if (status) tkd_settings_release(settings);
    return status;
}

void tkd_settings_release(tkd_settings *settings) {
    if (settings->arena) tkd_arena_release(settings->arena);
    free(settings->arena);
    *settings = (tkd_settings){0};
}
