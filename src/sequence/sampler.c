#include "sequence/sampler.h"

#include "base/float_mode.h"
#include "sequence/rule.h"

#include <stdalign.h>
#include <stdlib.h>

static_assert(TKD_RULE_COUNT <= 32, "a set of rules is a uint32_t");

/* A request's own edits and mask have a place in the order, and a name. */
const tkd_rule_ops tkd_request_edits_rule = {.name = "edits"};
const tkd_rule_ops tkd_mask_rule = {.name = "mask"};

#define RULE_ADDRESS(NAME, name) &tkd_##name##_rule,
const tkd_rule_ops *const tkd_rules[TKD_RULE_COUNT] = {TKD_RULES(RULE_ADDRESS)};

size_t tkd_ask_for_counts(tokdraw_sampler *sampler, tkd_count_window window) {
    assert(sampler->window_count < TKD_MAX_WINDOWS);
    sampler->windows[sampler->window_count] = window;
    return sampler->window_count++;
}

void tkd_ask_for_repeats(tokdraw_sampler *sampler, size_t shortest) {
    assert(shortest > 0);
    size_t longest_key = sampler->key_length ? sampler->key_length : TKD_LONGEST_KEY;
    sampler->key_length = tkd_smaller(shortest, longest_key);
}

void tkd_ask_for_state(tokdraw_sampler *sampler, size_t size) {
    size_t word = alignof(uint64_t);
    sampler->state_size += (size + word - 1) / word * word;
}

uint32_t *tkd_new_mask(tokdraw_sampler *sampler) {
    size_t size = tkd_mask_words(&sampler->settings.plan) * sizeof(uint32_t);
    void *mask = tkd_arena_array(&sampler->arena, size, 1);
    return mask ? memset(mask, 0, size) : NULL;
}

static tokdraw_status build_rule(tokdraw_sampler *sampler, tkd_rule rule, tokdraw_error *error) {
    const tkd_rule_ops *ops = tkd_rules[rule];
    if (!ops->is_on || !ops->is_on(&sampler->settings)) return TOKDRAW_OK;
    sampler->rules_on |= UINT32_C(1) << rule;
    sampler->state_offsets[rule] = sampler->state_size;
    tkd_ask_for_state(sampler, ops->state_size);
    if (!ops->build) return TOKDRAW_OK;

    void *table = sampler->tables[rule] = tkd_arena_array(&sampler->arena, ops->table_size, 1);
    if (!table || !ops->build(sampler, memset(table, 0, ops->table_size))) {
        return TKD_FAIL_MEMORY(error);
    }
    const char *objection = ops->objection ? ops->objection(table) : NULL;
    if (!objection) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER, "%s: %s", ops->name, objection);
}

static tokdraw_sampler *compile_sampler(const tokdraw_params *params, const tokdraw_vocab *vocab,
                                        tokdraw_error *error) {
    tokdraw_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    if (tkd_settings_compile(&sampler->settings, params, vocab, error) != TOKDRAW_OK) {
        free(sampler);
        return NULL;
    }
    atomic_init(&sampler->references, 1);
    sampler->vocab = tkd_vocab_retain(vocab);
    tkd_arena_init(&sampler->arena);
    bool built =
        tkd_trie_of_strings(&sampler->stop, &sampler->arena, sampler->settings.stop, SIZE_MAX);
    tokdraw_status status = built ? TOKDRAW_OK : TKD_FAIL_MEMORY(error);
    for (unsigned rule = 0; rule < TKD_RULE_COUNT && !status; rule++) {
        status = build_rule(sampler, rule, error);
    }
    if (!status) return sampler;
    tokdraw_sampler_free(sampler);
    return NULL;
}

tokdraw_sampler *tokdraw_sampler_new(const tokdraw_params *params, const tokdraw_vocab *vocab,
                                     tokdraw_error *error) {
    if (!params || !vocab) {
        tkd_describe(error, TOKDRAW_BAD_INPUT, "%s is NULL", params ? "vocab" : "params");
        return NULL;
    }
    tkd_float_mode host = tkd_float_mode_enter();
    tokdraw_sampler *sampler = compile_sampler(params, vocab, error);
    tkd_float_mode_leave(host);
    return sampler;
}

tokdraw_sampler *tkd_sampler_retain(const tokdraw_sampler *sampler) {
    tokdraw_sampler *shared = (tokdraw_sampler *)sampler; /* only the count ever changes */
    atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

void tokdraw_sampler_free(tokdraw_sampler *sampler) {
    if (!sampler) return;
    if (atomic_fetch_sub_explicit(&sampler->references, 1, memory_order_acq_rel) > 1) return;
    tkd_arena_release(&sampler->arena);
    tkd_settings_release(&sampler->settings);
    tokdraw_vocab_free(sampler->vocab);
    free(sampler);
}

const char *tokdraw_sampler_warning(const tokdraw_sampler *sampler, size_t index) {
    tkd_strings warnings = sampler->settings.warnings;
    return index < warnings.count ? warnings.strings[index].bytes : NULL;
}

int32_t tokdraw_sampler_beams(const tokdraw_sampler *sampler) {
    return (int32_t)sampler->settings.num_beams;
}

bool tokdraw_sampler_is_greedy(const tokdraw_sampler *sampler) { return sampler->settings.greedy; }

int32_t tokdraw_sampler_top_logprobs(const tokdraw_sampler *sampler) {
    return sampler->settings.plan.top_logprobs;
}
