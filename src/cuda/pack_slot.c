/* Turns a sequence into a slot. The biases and bans become edits with conditions; the kernel works
 * the other rules out from the history, in kernel/history.cuh. */
#include "cuda/pack.h"
#include "sequence/rule.h"
#include "sequence/watermark.h"

#define RULE_BIT(NAME) (UINT32_C(1) << TKD_RULE_##NAME)
#define SEARCHING_RULES                                                                            \
    (RULE_BIT(ENCODER_REPETITION) | RULE_BIT(REPETITION) | RULE_BIT(FREQUENCY) | RULE_BIT(DRY) |   \
     RULE_BIT(NO_REPEAT_NGRAM) | RULE_BIT(ENCODER_NO_REPEAT_NGRAM))
#define MATCHING_RULES (RULE_BIT(SEQUENCE_BIAS) | RULE_BIT(BAD_WORDS_IDS))
#define EDITING_RULES                                                                              \
    (SEARCHING_RULES | MATCHING_RULES | RULE_BIT(LOGIT_BIAS) | RULE_BIT(LENGTH_DECAY) |            \
     RULE_BIT(SUPPRESS) | RULE_BIT(BAN_EOS) | RULE_BIT(MIN_TOKENS) | RULE_BIT(FORCE))
#define KNOWN_RULES                                                                                \
    (EDITING_RULES | RULE_BIT(ALLOWED_IDS) | RULE_BIT(TOP_P_DECAY) | RULE_BIT(WATERMARK))

const char *tkd_slot_objection(const tokdraw_sequence *sequence) {
    uint32_t unknown = sequence->sampler->rules_on & ~KNOWN_RULES;
    if (!unknown) return NULL;
    if (unknown & RULE_BIT(THINKING)) return "thinking_budget";
    if (unknown & RULE_BIT(HEALING)) return "token_healing";
    if (unknown & RULE_BIT(LOOP_STOP)) return "repetition_detection";
#define RULE_NAME(NAME, name) #name,
    static const char *const names[] = {TKD_RULES(RULE_NAME)};
    return names[__builtin_ctz(unknown)];
}

/* A length or a window. As unsigned, the -1 that means everything is past any history too. */
static uint32_t history_length(uint64_t length) {
    return length > TKD_MAX_HISTORY ? TKD_MAX_HISTORY + 1 : (uint32_t)length;
}

static tkd_list pack_ids(tkd_packer *packer, const int32_t *ids, size_t count) {
    return tkd_pack(packer, ids, count, sizeof *ids);
}

/* ---- Edits with conditions ------------------------------------------------------------------- */

/* It goes over the rules twice too: once to count, when `total` is 0, and once to write. */
typedef struct edit_packer {
    tkd_packer *packer;
    tkd_slot *slot;
    size_t total, edits, beginnings;
} edit_packer;

static const tkd_condition ALWAYS = {0, UINT32_MAX, 0, 0};

/* Biases or bans the last token of a list, when the history ends with the others. */
static void pack_bias(edit_packer *to, tkd_rule rule, tkd_id_list list, double bias,
                      tkd_condition when) {
    when.first = (uint32_t)to->beginnings;
    when.length = (uint32_t)list.count - 1;
    when.least += when.length;
    if (to->total) {
        bool bans = bias == -INFINITY;
        tkd_edit edit = {list.ids[when.length], bans ? 0 : tkd_saturate(bias),
                         bans ? TKD_EDIT_BAN : TKD_EDIT_ADD, (uint8_t)rule};
        uint32_t place = tkd_pack_edit(to->packer, &to->slot->job, to->edits, to->total, edit);
        ((tkd_condition *)(to->packer->bytes + to->slot->conditions))[place] = when;
        int32_t *beginnings = (int32_t *)(to->packer->bytes + to->slot->beginnings);
        memcpy(beginnings + when.first, list.ids, when.length * sizeof *list.ids);
    }
    to->edits++;
    to->beginnings += when.length;
}

static void pack_bans(edit_packer *to, tkd_rule rule, tkd_id_set tokens, uint32_t most) {
    for (size_t i = 0; i < tokens.count; i++) {
        pack_bias(to, rule, (tkd_id_list){&tokens.ids[i], 1}, -INFINITY,
                  (tkd_condition){.most = most});
    }
}

/* Sums of floats depend on their order, which is the longest list first. */
static void pack_sequence_bias(edit_packer *to, tkd_id_lists lists, const double *biases) {
    for (size_t length = SIZE_MAX, shorter = 0; length > 0; length = shorter, shorter = 0) {
        for (size_t i = 0; i < lists.count; i++) {
            tkd_id_list list = lists.lists[i];
            if (list.count < length) shorter = tkd_larger(shorter, list.count);
            if (list.count == length)
                pack_bias(to, TKD_RULE_SEQUENCE_BIAS, list, biases[i], ALWAYS);
        }
    }
}

/* Nothing undoes a ban, so it does not matter that these all come before the penalties. */
static void pack_biases_and_bans(edit_packer *to, const tokdraw_sequence *sequence) {
    const tkd_settings *settings = &sequence->sampler->settings;
    uint32_t prompt_count = (uint32_t)sequence->prompt_count;
    for (size_t i = 0; i < settings->logit_bias.ids.count; i++) {
        pack_bias(to, TKD_RULE_LOGIT_BIAS, (tkd_id_list){&settings->logit_bias.ids.ids[i], 1},
                  settings->logit_bias.biases[i], ALWAYS);
    }
    pack_sequence_bias(to, settings->sequence_bias.sequences, settings->sequence_bias.biases);
    tkd_condition in_scope = ALWAYS;
    if (settings->bad_words_scope != TKD_SCOPE_ALL) in_scope.least = prompt_count;
    for (size_t i = 0; i < settings->bad_words_ids.count; i++) {
        pack_bias(to, TKD_RULE_BAD_WORDS_IDS, settings->bad_words_ids.lists[i], -INFINITY,
                  in_scope);
    }
    pack_bans(to, TKD_RULE_SUPPRESS, settings->suppress_tokens, UINT32_MAX);
    pack_bans(to, TKD_RULE_SUPPRESS, settings->begin_suppress_tokens, prompt_count);
    if (settings->ban_eos) pack_bans(to, TKD_RULE_BAN_EOS, settings->end_ids, UINT32_MAX);
    uint32_t to_min = history_length(tkd_tokens_to_min(sequence));
    if (to_min == 0) return;
    uint32_t last_held = (uint32_t)sequence->count + to_min - 1;
    pack_bans(to, TKD_RULE_MIN_TOKENS, settings->end_ids, last_held);
    pack_bans(to, TKD_RULE_MIN_TOKENS, settings->stop_token_ids, last_held);
}

static void pack_edits(tkd_packer *packer, tkd_slot *slot, const tokdraw_sequence *sequence) {
    edit_packer counted = {packer, slot, 0, 0, 0};
    pack_biases_and_bans(&counted, sequence);
    slot->job.edits = tkd_pack(packer, NULL, counted.edits, sizeof(tkd_linked_edit)).at;
    slot->conditions = tkd_pack(packer, NULL, counted.edits, sizeof(tkd_condition)).at;
    slot->beginnings = pack_ids(packer, NULL, counted.beginnings).at;
    edit_packer written = {packer, slot, counted.edits, 0, 0};
    if (packer->bytes) pack_biases_and_bans(&written, sequence);
}

/* ---- The other rules ------------------------------------------------------------------------- */

static void pack_allowed(tkd_packer *packer, tkd_job *job, tkd_id_set allowed) {
    size_t words = allowed.count ? tkd_mask_words(&job->plan) : 0;
    job->allowed = tkd_pack(packer, NULL, words, sizeof(uint32_t)).at;
    if (!packer->bytes) return;
    uint32_t *mask = memset(packer->bytes + job->allowed, 0, words * sizeof *mask);
    for (size_t i = 0; i < allowed.count; i++) tkd_mask_allow(mask, allowed.ids[i]);
}

static tkd_slot_dry pack_dry(tkd_packer *packer, const tkd_settings *settings) {
    tkd_id_set ids = settings->dry_sequence_breakers.ids;
    tkd_strings strings = settings->dry_sequence_breakers.strings;
    tkd_slot_dry dry = {.multiplier = settings->dry_multiplier,
                        .base = settings->dry_base,
                        .window = history_length((uint64_t)settings->dry_penalty_last_n),
                        .allowed = history_length((uint64_t)settings->dry_allowed_length)};
    dry.longest = (uint32_t)tkd_dry_longest(dry.base, dry.allowed, dry.window);
    dry.breaker_ids = pack_ids(packer, ids.ids, ids.count);
    dry.breakers = tkd_pack(packer, NULL, strings.count, sizeof(tkd_breaker));
    for (size_t i = 0; packer->bytes && i < strings.count; i++) {
        tkd_breaker *breaker = (tkd_breaker *)(packer->bytes + dry.breakers.at) + i;
        breaker->length = (uint8_t)tkd_smaller(strings.strings[i].length, TKD_LONGEST_BREAKER);
        memcpy(breaker->bytes, strings.strings[i].bytes, breaker->length);
        tkd_mask_allow(dry.last_bytes, (uint8_t)breaker->bytes[breaker->length - 1]);
    }
    return dry;
}

static void pack_penalties(tkd_packer *packer, tkd_slot *slot, const tkd_settings *settings) {
    tkd_id_set exempt = settings->penalty_exempt_ids;
    tkd_id_list encoder = settings->encoder_tokens;
    slot->exempt_ids = pack_ids(packer, exempt.ids, exempt.count);
    slot->encoder_tokens = pack_ids(packer, encoder.ids, encoder.count);
    slot->has_encoder_tokens = settings->is_on[TKD_ENCODER_TOKENS];
    slot->repetition_has_prompt = settings->repetition_scope == TKD_SCOPE_ALL;
    slot->frequency_has_prompt = settings->frequency_scope == TKD_SCOPE_ALL;
    slot->penalty_window = history_length((uint64_t)settings->penalty_last_n);
    slot->ngram_context = history_length((uint64_t)settings->no_repeat_ngram_size - 1);
    slot->encoder_ngram_context =
        history_length((uint64_t)settings->encoder_no_repeat_ngram_size - 1);
    slot->repetition = tkd_positive_float(settings->repetition_penalty);
    slot->encoder_repetition = tkd_positive_float(1 / settings->encoder_repetition_penalty);
    slot->frequency = settings->frequency_penalty;
    slot->presence = settings->presence_penalty;
    slot->decay_start = (double)settings->exponential_decay_length_penalty.start;
    slot->decay_factor = settings->exponential_decay_length_penalty.factor;
    if (slot->rules_on & RULE_BIT(DRY)) slot->dry = pack_dry(packer, settings);
}

static void pack_stopping(tkd_packer *packer, tkd_slot *slot, const tkd_settings *settings) {
    tkd_id_set ends = settings->end_ids, stops = settings->stop_token_ids;
    tkd_id_set forced = settings->forced_eos_token_id;
    int32_t first = (int32_t)settings->forced_bos_token_id;
    slot->end_ids = pack_ids(packer, ends.ids, ends.count);
    slot->finishing_ids[0] = settings->ignore_eos ? (tkd_list){0, 0} : slot->end_ids;
    slot->finishing_ids[1] = pack_ids(packer, stops.ids, stops.count);
    slot->job.forced = pack_ids(packer, forced.ids, forced.count);
    slot->forced_bos = pack_ids(packer, &first, first >= 0).at;
}

static tkd_slot_decay pack_top_p_decay(tkd_packer *packer, const tokdraw_sequence *sequence) {
    tkd_rule_view view = tkd_view_of(sequence, TKD_RULE_TOP_P_DECAY);
    tkd_id_set resets = view.settings->top_p_reset_ids;
    return (tkd_slot_decay){
        view.settings->top_p_decay, view.settings->top_p_min,
        pack_ids(packer, resets.ids, resets.count),
        (uint32_t)tkd_larger(*(const size_t *)view.state, sequence->prompt_count)};
}

static tkd_slot_mark pack_gumbel_mark(const tokdraw_sequence *sequence) {
    tkd_rule_view view = tkd_view_of(sequence, TKD_RULE_WATERMARK);
    const tkd_watermark_table *table = view.table;
    int64_t scope = view.settings->watermark_deduplicate_contexts;
    uint64_t reach = (uint64_t)view.settings->watermark_deduplicate_contexts_max_history;
    /* A context lies within the output, and after the latest backtrack. */
    size_t fresh = sequence->prompt_count;
    for (size_t i = 0; i < sequence->backtrack_count; i++) {
        size_t start = sequence->backtracks[i].start;
        if (start <= sequence->count) fresh = tkd_larger(fresh, start);
    }
    return (tkd_slot_mark){{table->keys[0], table->keys[1]},
                           table->second_share,
                           table->width,
                           .from = (uint32_t)fresh + table->width,
                           .start =
                               scope == TKD_CONTEXTS_ALL ? 0 : (uint32_t)sequence->prompt_count,
                           .reach = scope == TKD_CONTEXTS_NONE ? 0 : history_length(reach)};
}

static tkd_list pack_later_seeds(tkd_packer *packer, const tokdraw_sequence *sequence) {
    size_t first = sequence->backtrack_count;
    while (first > 0 && sequence->backtracks[first - 1].start > sequence->count) first--;
    tkd_list list =
        tkd_pack(packer, NULL, sequence->backtrack_count - first, sizeof(tkd_later_seed));
    for (size_t i = 0; packer->bytes && i < list.count; i++) {
        tkd_backtrack later = sequence->backtracks[first + i];
        ((tkd_later_seed *)(packer->bytes + list.at))[i] =
            (tkd_later_seed){later.start, tkd_backtrack_seed(sequence->seed, later.nth)};
    }
    return list;
}

tkd_slot tkd_pack_slot(tkd_packer *packer, const tokdraw_sequence *sequence) {
    const tkd_settings *settings = &sequence->sampler->settings;
    uint32_t count = (uint32_t)sequence->count;
    tkd_slot slot = {
        .state = sequence->finish.reason ? TKD_SLOT_FINISHED : TKD_SLOT_OPEN,
        .count = count,
        .prompt_count = (uint32_t)sequence->prompt_count,
        .placeholder_end = (uint32_t)sequence->placeholder_end,
        .max_count = count + history_length(tkd_tokens_to_max(sequence)),
        .job = tkd_pack_plan(packer, &settings->plan,
                             settings->plan.processed_logprobs && settings->plan.top_logprobs >= 0),
        .rules_on = sequence->sampler->rules_on};
    slot.job.noise = (tkd_noise){tkd_noise_seed(sequence), (uint32_t)tkd_position(sequence) - count,
                                 sequence->choice_index};
    memcpy(slot.job.adaptive, sequence->adaptive, sizeof slot.job.adaptive);
    slot.job.has_edits = slot.rules_on & EDITING_RULES;
    slot.later_seeds = pack_later_seeds(packer, sequence);
    if (slot.rules_on & RULE_BIT(TOP_P_DECAY))
        slot.top_p_decay = pack_top_p_decay(packer, sequence);
    if (slot.rules_on & RULE_BIT(WATERMARK)) slot.mark = pack_gumbel_mark(sequence);
    pack_allowed(packer, &slot.job, settings->allowed_token_ids);
    pack_edits(packer, &slot, sequence);
    pack_penalties(packer, &slot, settings);
    pack_stopping(packer, &slot, settings);
    if (slot.rules_on & (SEARCHING_RULES | RULE_BIT(WATERMARK)) || slot.beginnings) {
        slot.history = pack_ids(packer, count ? sequence->tokens : NULL, count ? count : 1).at;
    }
    return slot;
}
