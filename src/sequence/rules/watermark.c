/* Decides whether a step is marked, and hashes its context. It keeps no state: which contexts have
 * been used is read from the history's repeat index. */
#include "sequence/watermark.h"

#include "base/sha256.h"
#include "sequence/rule.h"

#include <stdlib.h>

static bool has_watermark(const tkd_settings *settings) {
    return settings->plan.watermark != TKD_WATERMARK_NONE;
}

/* ---- The tables ----------------------------------------------------------------------------- */

static uint64_t derive_key(uint64_t key, char which) {
    unsigned char message[13] = {'k', 'e', 'y', '_', (unsigned char)which};
    for (int i = 0; i < 8; i++) message[5 + i] = (unsigned char)(key >> (56 - 8 * i));
    return tkd_sha256_prefix(message, sizeof message);
}

static void build_gumbel(tokdraw_sampler *sampler, tkd_watermark_table *table) {
    const tkd_settings *settings = &sampler->settings;
    uint64_t key = table->keys[0] = settings->watermark_key.values[0];
    if (settings->plan.watermark == TKD_WATERMARK_DUAL_KEY_GUMBEL) {
        table->keys[0] = derive_key(key, 'a');
        table->keys[1] = derive_key(key, 'b');
        table->second_share = settings->watermark_alpha;
    }
    if (settings->watermark_deduplicate_contexts != TKD_CONTEXTS_NONE)
        tkd_ask_for_repeats(sampler, table->width);
}

static bool build_green_list(tokdraw_sampler *sampler, tkd_watermark_table *table) {
    const uint64_t transformers_key = 15485863;
    const tkd_settings *settings = &sampler->settings;
    tkd_keys given = settings->watermark_hashing_key;
    uint32_t size = (uint32_t)settings->plan.vocab_size;
    tkd_green_list *list = &table->green_list;
    *list = (tkd_green_list){.key = given.count ? given.values[0] : transformers_key,
                             .vocab_size = size,
                             .count = (uint32_t)(size * settings->watermark_greenlist_ratio),
                             .width = table->width,
                             .bias = (float)settings->watermark_bias};
    if (!settings->watermark_seeding_scheme) return true;

    uint32_t *entries = malloc(TKD_SELFHASH_TABLE * sizeof *entries);
    uint32_t wanted = (uint32_t)tkd_smaller(size, TKD_SELFHASH_TABLE);
    if (!entries) return false;
    tkd_shuffle_first((uint32_t)list->key, entries, TKD_SELFHASH_TABLE, wanted);
    list->shuffled = tkd_arena_copy(&sampler->arena, entries, wanted, sizeof *entries);
    free(entries);
    return list->shuffled != NULL;
}

static bool build_synthid(tokdraw_sampler *sampler, tkd_watermark_table *table) {
    const tkd_settings *settings = &sampler->settings;
    uint32_t size = settings->watermark_sampling_table_size;
    uint8_t *coins = tkd_arena_array(&sampler->arena, size, 1);
    if (!coins) return false;
    tkd_twister twister;
    tkd_twister_seed(&twister, settings->watermark_sampling_table_seed);
    for (uint32_t i = 0; i < size; i++) coins[i] = tkd_twister_next(&twister) & 1;
    table->width = settings->watermark_ngram_len - 1;
    table->synthid = (tkd_synthid){settings->watermark_keys.values,
                                   (uint32_t)settings->watermark_keys.count, size, coins};
    tkd_ask_for_repeats(sampler, table->width);
    return true;
}

static bool build_watermark(tokdraw_sampler *sampler, void *memory) {
    tkd_watermark_table *table = memory;
    table->width = sampler->settings.watermark_context_width;
    switch (sampler->settings.plan.watermark) {
    case TKD_WATERMARK_GREEN_LIST: return build_green_list(sampler, table);
    case TKD_WATERMARK_SYNTHID: return build_synthid(sampler, table);
    default: build_gumbel(sampler, table); return true;
    }
}

/* ---- A step --------------------------------------------------------------------------------- */

/* Whether the history's last `width` tokens also preceded one of its last `reach` tokens, without
 * starting before `start`. False if memory ran out. */
static bool find_context(tkd_rule_view view, tkd_step_writer *writer, size_t start, size_t reach,
                         bool *is_used) {
    const tokdraw_sequence *sequence = view.sequence;
    size_t width = ((const tkd_watermark_table *)view.table)->width;
    start = tkd_larger(start, tkd_back_by(sequence->count, reach + width));
    tkd_token_range history = {&sequence->history.index, sequence->tokens, start, sequence->count};
    tkd_repeats *repeats = &writer->scratch->repeats;
    if (!tkd_find_repeats(repeats, history, NULL, width, width)) return false;
    *is_used = repeats->followers.count > 0;
    return true;
}

/* After a backtrack the context is one that has been used, and its key would choose the same tokens
 * again. So the seed alone draws until the context is all new. */
static bool is_retrying(const tokdraw_sequence *sequence, size_t width) {
    for (size_t i = sequence->backtrack_count; i--;) {
        size_t start = sequence->backtracks[i].start;
        if (start <= sequence->count)
            return start >= sequence->prompt_count && sequence->count - start < width;
    }
    return false;
}

static bool write_gumbel(tkd_rule_view view, tkd_step_writer *writer) {
    const tkd_watermark_table *table = view.table;
    const tokdraw_sequence *sequence = view.sequence;
    int64_t scope = view.settings->watermark_deduplicate_contexts;
    int64_t reach = view.settings->watermark_deduplicate_contexts_max_history;
    bool is_used = false;
    if (tkd_output_count(sequence) < table->width) return true;
    if (scope != TKD_CONTEXTS_NONE &&
        !find_context(view, writer, scope == TKD_CONTEXTS_ALL ? 0 : sequence->prompt_count,
                      reach < 0 || reach > TKD_MAX_HISTORY ? TKD_MAX_HISTORY : (size_t)reach,
                      &is_used)) {
        return false;
    }
    if (is_used) return true;
    tkd_step *step = writer->step;
    bool takes_second = tkd_coin(step->noise, TKD_COIN_SECOND_KEY) < table->second_share;
    const int32_t *context = sequence->tokens + sequence->count - table->width;
    step->mark =
        (tkd_mark){TKD_WATERMARK_GUMBEL,
                   .keyed = tkd_gumbel_noise(table->keys[takes_second], context, table->width)};
    return true;
}

/* The context of the output's token `index`, which never reaches into the prompt. */
static uint64_t synthid_context_at(const tokdraw_sequence *sequence, size_t index, uint32_t width) {
    return tkd_synthid_context(sequence->tokens + sequence->prompt_count + index, width,
                               (uint32_t)tkd_back_by(width, index));
}

static bool write_synthid(tkd_rule_view view, tkd_step_writer *writer) {
    const tkd_watermark_table *table = view.table;
    const tokdraw_sequence *sequence = view.sequence;
    size_t output = tkd_output_count(sequence);
    size_t reach = view.settings->watermark_context_history_size;
    bool skips_short = view.settings->watermark_skip_first_ngram_calls, is_used = false;
    if (output < table->width) {
        if (skips_short) return true;
    } else if (!find_context(view, writer, sequence->prompt_count, reach, &is_used)) {
        return false;
    }
    /* The index knows nothing of the first contexts, whose zeros look like a token 0. */
    uint64_t context = synthid_context_at(sequence, output, table->width);
    size_t short_ones = skips_short ? 0 : tkd_smaller(output, table->width);
    for (size_t i = tkd_back_by(output, reach); i < short_ones; i++)
        is_used |= synthid_context_at(sequence, i, table->width) == context;
    if (is_used) return true;
    writer->step->mark =
        (tkd_mark){TKD_WATERMARK_SYNTHID, .synthid = &table->synthid, .context_hash = context};
    return true;
}

static bool write_watermark(tkd_rule_view view, tkd_step_writer *writer) {
    const tkd_watermark_table *table = view.table;
    const tokdraw_sequence *sequence = view.sequence;
    tkd_watermark kind = view.settings->plan.watermark;
    if (kind != TKD_WATERMARK_GREEN_LIST) {
        if (is_retrying(sequence, table->width)) return true;
        return kind == TKD_WATERMARK_SYNTHID ? write_synthid(view, writer)
                                             : write_gumbel(view, writer);
    }
    if (sequence->count - sequence->placeholder_end < table->width) return true;
    writer->step->mark = (tkd_mark){kind, .green_list = &table->green_list,
                                    .context_end = sequence->tokens + sequence->count};
    return true;
}

const tkd_rule_ops tkd_watermark_rule = {NULL, has_watermark, sizeof(tkd_watermark_table),
                                         .build = build_watermark, .write = write_watermark};
