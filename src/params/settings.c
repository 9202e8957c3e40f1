/* Binds resolved parameters to a vocabulary, and copies them out of the builder. */
#include "params/settings.h"

#include "base/float_mode.h"
#include "base/hash.h"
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

static const tkd_datum *datum_of(const compiler *c, tkd_param param) {
    return tkd_is_idle(&c->r, param) ? &tkd_table[param].initial : &c->r.values[param];
}

static void *keep(compiler *c, const void *items, size_t count, size_t item_size) {
    void *kept = count ? tkd_arena_copy(c->arena, items, count, item_size) : NULL;
    c->out_of_memory |= count && !kept;
    return kept;
}

static tkd_id_set union_of(compiler *c, tkd_id_set set, tkd_id_set more) {
    size_t count = set.count + more.count;
    int32_t *ids = count ? tkd_arena_array(c->arena, count, sizeof *ids) : NULL;
    c->out_of_memory |= count && !ids;
    if (!ids) return (tkd_id_set){0};
    if (set.count) memcpy(ids, set.ids, set.count * sizeof *ids);
    if (more.count) memcpy(ids + set.count, more.ids, more.count * sizeof *ids);
    return tkd_id_set_from(ids, count);
}

static tkd_id_list keep_ids(compiler *c, tkd_id_list ids) {
    return (tkd_id_list){keep(c, ids.ids, ids.count, sizeof *ids.ids), ids.count};
}

static tkd_strings keep_strings(compiler *c, tkd_strings kept) {
    kept.strings = keep(c, kept.strings, kept.count, sizeof *kept.strings);
    for (size_t i = 0; kept.strings && i < kept.count; i++) {
        kept.strings[i].bytes = keep(c, kept.strings[i].bytes, kept.strings[i].length + 1, 1);
    }
    return kept;
}

/* One function for each type of field. */

static int64_t as_integer(compiler *c, tkd_param param) { return datum_of(c, param)->integer; }
static double as_number(compiler *c, tkd_param param) { return datum_of(c, param)->number; }
static bool as_flag(compiler *c, tkd_param param) { return as_integer(c, param) != 0; }
static uint64_t as_bits(compiler *c, tkd_param param) { return (uint64_t)as_integer(c, param); }
static uint32_t as_word(compiler *c, tkd_param param) { return (uint32_t)as_integer(c, param); }

/* No history is this long, and a sum of a few such counts cannot overflow. */
static int64_t as_count(compiler *c, tkd_param param) {
    return as_integer(c, param) < INT64_C(1) << 40 ? as_integer(c, param) : INT64_C(1) << 40;
}

static int32_t as_token_count(compiler *c, tkd_param param) {
    return as_integer(c, param) < c->vocab->size ? (int32_t)as_integer(c, param) : c->vocab->size;
}

static tkd_decay as_decay(compiler *c, tkd_param param) {
    return (tkd_decay){as_count(c, param), as_number(c, param)};
}

static tkd_id_list as_id_list(compiler *c, tkd_param param) {
    return keep_ids(c, datum_of(c, param)->lists->ids);
}

static tkd_id_set as_id_set(compiler *c, tkd_param param) {
    tkd_id_list ids = datum_of(c, param)->lists->ids;
    return union_of(c, (tkd_id_set){ids.ids, ids.count}, (tkd_id_set){0});
}

static tkd_id_lists as_id_lists(compiler *c, tkd_param param) {
    tkd_id_lists kept = datum_of(c, param)->lists->sequences;
    kept.lists = keep(c, kept.lists, kept.count, sizeof *kept.lists);
    for (size_t i = 0; kept.lists && i < kept.count; i++)
        kept.lists[i] = keep_ids(c, kept.lists[i]);
    return kept;
}

/* The default breakers are left out if their rule is off, or the tokens have no texts. */
static tkd_strings as_strings(compiler *c, tkd_param param) {
    if (tkd_is_idle(&c->r, param) || !c->vocab->offsets) return (tkd_strings){0};
    return keep_strings(c, c->r.values[param].lists->strings);
}

static tkd_breakers as_breakers(compiler *c, tkd_param param) {
    return (tkd_breakers){as_id_set(c, param), as_strings(c, param)};
}

static tkd_keys as_keys(compiler *c, tkd_param param) {
    tkd_keys keys = datum_of(c, param)->lists->keys;
    return (tkd_keys){keep(c, keys.values, keys.count, sizeof *keys.values), keys.count};
}

static tkd_lists as_biases(compiler *c, tkd_param param) {
    tkd_lists kept = {.ids = as_id_list(c, param), .sequences = as_id_lists(c, param)};
    size_t count = kept.ids.count + kept.sequences.count;
    double *biases = kept.biases =
        keep(c, datum_of(c, param)->lists->biases, count, sizeof *biases);
    for (size_t i = 0; biases && i < count; i++) {
        if (biases[i] > -INFINITY) biases[i] = fmax(-FLT_MAX, fmin(biases[i], FLT_MAX));
    }
    return kept;
}

static void fill_fields(compiler *c, tkd_settings *s) {
    /* clang-format off */
#define FILL_FIELD(field, param) \
    (field) = _Generic((field), double: as_number, bool: as_flag, uint64_t: as_bits, \
                       uint32_t: as_word, int64_t: as_count, int32_t: as_token_count, \
                       tkd_decay: as_decay, tkd_id_list: as_id_list, tkd_id_set: as_id_set, \
                       tkd_id_lists: as_id_lists, tkd_strings: as_strings, \
                       tkd_breakers: as_breakers, tkd_keys: as_keys, \
                       tkd_lists: as_biases)(c, param); \
    s->is_on[param] = !tkd_is_idle(&c->r, param) && !tkd_is_off(param, &c->r.values[param]);
    /* clang-format on */
#define SETTING(id, name, ...) FILL_FIELD(s->name, TKD_##id)
#define PLANNED(id, name, field, ...) FILL_FIELD(s->plan.field, TKD_##id)
#define FORM(...)
#include "params/parameters.def"
}

static tokdraw_status check_ids(compiler *c, tkd_param param, tkd_id_list ids) {
    for (size_t i = 0; i < ids.count; i++) {
        if (ids.ids[i] >= 0 && ids.ids[i] < c->vocab->size) continue;
        return TKD_BLAME(&c->r, param,
                         ": token %" PRId32 " is outside the vocabulary; allowed: 0 to %" PRId32,
                         ids.ids[i], c->vocab->size - 1);
    }
    return TOKDRAW_OK;
}

static tokdraw_status check_against_vocab(compiler *c) {
    const char *needs_texts = "needs the text of each token, which this vocabulary lacks";
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        const tkd_lists *given = c->r.values[param].lists;
        if (!given || !c->r.origins[param] || tkd_is_idle(&c->r, param)) continue;
        if (!tkd_table[param].is_plain || param == TKD_ENCODER_TOKENS) continue;
        TKD_TRY(check_ids(c, param, given->ids));
        for (size_t i = 0; i < given->sequences.count; i++) {
            TKD_TRY(check_ids(c, param, given->sequences.lists[i]));
        }
        if (!given->strings.count || c->vocab->offsets) continue;
        TKD_TRY(tkd_cannot_use(&c->r, param, needs_texts));
    }
    if (!tkd_is_idle(&c->r, TKD_TOKEN_HEALING) && !c->vocab->offsets) {
        TKD_TRY(tkd_cannot_use(&c->r, TKD_TOKEN_HEALING, needs_texts));
    }
    int32_t first = (int32_t)as_integer(c, TKD_FORCED_BOS_TOKEN_ID);
    return check_ids(c, TKD_FORCED_BOS_TOKEN_ID, (tkd_id_list){&first, first >= 0});
}

static void apply_end_ids(compiler *c, tkd_settings *s) {
    static const tkd_param needy[] = {TKD_BAN_EOS, TKD_LENGTH_DECAY};
    s->end_ids = union_of(c, c->vocab->end_ids, s->eos_token_id);
    for (size_t i = 0; !s->end_ids.count && i < TKD_COUNT_OF(needy); i++) {
        if (!s->is_on[needy[i]]) continue;
        TKD_WARN_OF(&c->r, needy[i], " does nothing without %s", "an end token; see eos_token_id");
    }
    tkd_id_lists words = s->bad_words_ids;
    if (!s->bad_words_skip_eos || c->out_of_memory) return;
    s->bad_words_ids.count = 0;
    for (size_t i = 0; i < words.count; i++) {
        if (words.lists[i].count == 1 && tkd_id_set_has(s->end_ids, *words.lists[i].ids)) continue;
        words.lists[s->bad_words_ids.count++] = words.lists[i];
    }
    s->is_on[TKD_BAD_WORDS_IDS] = s->bad_words_ids.count > 0;
    if (s->bad_words_ids.count == words.count) return;
    TKD_WARN_OF(&c->r, TKD_BAD_WORDS_IDS, ": a word that is just an end token is skipped; see %s",
                "ban_eos");
}

static void finish_plan(compiler *c, tkd_settings *s) {
    tkd_plan *plan = &s->plan;
    plan->vocab_size = c->vocab->size;
    plan->stage_count = (int32_t)c->r.stage_count;
    memcpy(plan->stages, c->r.stages, c->r.stage_count);
    if (s->mirostat) plan->draw = s->mirostat == 1 ? TKD_DRAW_MIROSTAT_1 : TKD_DRAW_MIROSTAT_2;
    if (s->is_on[TKD_ADAPTIVE_TARGET]) plan->draw = TKD_DRAW_ADAPTIVE_P;
    if (tkd_takes_best(&c->r)) plan->draw = TKD_DRAW_PLAIN;
    plan->watermark = (tkd_watermark)s->watermark_algorithm;

    tkd_id_set spared = s->xtc_protect_ids;
    if (s->xtc_protect_eos) spared = union_of(c, spared, s->end_ids);
    if (s->xtc_protect_newline) spared = union_of(c, spared, c->vocab->newline_ids);
    plan->xtc_protected = spared.ids;
    plan->xtc_protected_count = spared.count;
    if (!s->xtc_protect_newline || c->vocab->offsets) return;
    tkd_warn(&c->r.warnings, "xtc_protect_newline needs the text of each token, which this "
                             "vocabulary lacks; give the newline's id in xtc_protect_ids");
}

/* Whether some stage leaves one token before any coin is tossed. */
static bool plan_is_greedy(const tkd_plan *plan) {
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

static uint64_t hash_text(uint64_t hash, tkd_span text) {
    for (size_t i = 0; i < text.length; i++) hash = tkd_hash(hash, (unsigned char)text.bytes[i]);
    return tkd_hash(hash, text.length);
}

static uint64_t hash_id_list(uint64_t hash, tkd_id_list list) {
    for (size_t i = 0; i < list.count; i++) hash = tkd_hash(hash, (uint32_t)list.ids[i]);
    return tkd_hash(hash, list.count);
}

static uint64_t hash_double(uint64_t hash, double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return tkd_hash(hash, bits);
}

static uint64_t hash_datum(uint64_t hash, tkd_param param, const tkd_datum *datum) {
    const tkd_lists *lists = datum->lists;
    tkd_value parts[2], value = tkd_plain_value(param, datum, parts);
    if (value.kind == TKD_STRING) return hash_text(hash, tkd_text_of(&value));
    if (!lists) return hash_double(tkd_hash(hash, (uint64_t)datum->integer), datum->number);
    hash = hash_id_list(hash, lists->ids);
    for (size_t i = 0; i < lists->sequences.count; i++)
        hash = hash_id_list(hash, lists->sequences.lists[i]);
    for (size_t i = 0; i < lists->strings.count; i++)
        hash = hash_text(hash, lists->strings.strings[i]);
    for (size_t i = 0; lists->biases && i < lists->ids.count + lists->sequences.count; i++)
        hash = hash_double(hash, lists->biases[i]);
    return hash;
}

/* Users' files hold it, so it rests on names and on values that are not the default: a parameter
 * that a later release adds, anywhere in the list, changes nothing. No key enters
 * it, as the hash can be undone. */
static uint64_t fingerprint_of(const compiler *c, const tkd_settings *s) {
    uint64_t sum = 0;
    for (size_t i = 0; i < c->r.stage_count; i++)
        sum = hash_text(sum, tkd_span_of(tkd_stage_name(c->r.stages[i])));
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        const tkd_datum *datum = &c->r.values[param];
        bool may_differ = param == TKD_SEED || param == TKD_CHOICE_INDEX ||
                          param == TKD_TOP_LOGPROBS || param == TKD_LOGPROBS_MODE ||
                          tkd_table[param].type == TKD_TYPE_KEYS;
        if (may_differ || !s->is_on[param] || tkd_same_datum(datum, &tkd_table[param].initial))
            continue;
        sum += hash_datum(hash_text(0, tkd_span_of(tkd_param_name(param))), param, datum);
    }
    return sum;
}

static tokdraw_status bind_to_vocab(compiler *c, tkd_settings *s) {
    TKD_TRY(check_against_vocab(c));
    fill_fields(c, s);
    apply_end_ids(c, s);
    finish_plan(c, s);
    s->greedy = plan_is_greedy(&s->plan);
    s->fingerprint = fingerprint_of(c, s);
    tkd_strings warnings = tkd_list_warnings(&c->r.warnings);
    s->warnings = keep_strings(c, warnings);
    return c->out_of_memory || !warnings.strings ? TKD_FAIL_MEMORY(c->r.error) : TOKDRAW_OK;
}

tokdraw_status tkd_settings_compile(tkd_settings *settings, const tokdraw_params *params,
                                    const tokdraw_vocab *vocab, tokdraw_error *error) {
    *settings = (tkd_settings){.arena = malloc(sizeof *settings->arena)};
    if (!settings->arena) return TKD_FAIL_MEMORY(error);
    tkd_arena_init(settings->arena);

    compiler c = {.vocab = vocab, .arena = settings->arena};
    tkd_float_mode host = tkd_float_mode_enter();
    tokdraw_status status = tkd_resolve(&c.r, params, vocab->size, c.arena, error);
    if (!status) status = bind_to_vocab(&c, settings);
    tkd_float_mode_leave(host);
    if (status) tkd_settings_release(settings);
    if (c.r.culprit) settings->culprit = c.r.culprit->name->spelling;
    return status;
}

void tkd_settings_release(tkd_settings *settings) {
    if (settings->arena) tkd_arena_release(settings->arena);
    free(settings->arena);
    *settings = (tkd_settings){0};
}
