/* Token healing. A prompt that ends within a token's text, as "http:" does within "://", leads the
 * model astray. So its last tokens are taken off, and the output must begin with their bytes. */
#include "sequence/rule.h"

static bool has_healing(const tkd_settings *settings) { return settings->token_healing; }

static bool can_heal_with(const tokdraw_sampler *sampler, int32_t token) {
    return tkd_token_adds_text(sampler, token) &&
           !tkd_id_set_has(sampler->vocab->special_ids, token);
}

/* The bytes that the output has yet to repeat. */
static tkd_span unhealed_bytes(const tokdraw_sequence *sequence) {
    const tkd_healing *healing = &sequence->healing;
    tkd_span text = tkd_token_text(sequence->sampler->vocab, healing->token);
    return (tkd_span){text.bytes + healing->length - healing->left, healing->left};
}

/* A token whose text begins with that of the prompt from `start` on, and is longer; or -1. */
static int32_t longer_token(const tokdraw_sequence *sequence, tkd_vocab_range tokens, size_t start,
                            size_t *length) {
    *length = 0;
    for (size_t i = start; i < sequence->count && tokens.count; i++) {
        tkd_span text = tkd_token_text(sequence->sampler->vocab, sequence->tokens[i]);
        if (!text.length || !can_heal_with(sequence->sampler, sequence->tokens[i])) return -1;
        tokens = tkd_tokens_beginning(tokens, text);
        *length += text.length;
    }
    for (size_t i = 0; i < tokens.count; i++) {
        tkd_vocab_entry entry = tokens.entries[i];
        if (entry.length > *length && can_heal_with(sequence->sampler, entry.token))
            return entry.token;
    }
    return -1;
}

tokdraw_status tokdraw_sequence_heal(tokdraw_sequence *sequence, size_t *removed,
                                     tokdraw_error *error) {
    if (!sequence || !removed)
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the sequence or `removed` is NULL");
    if (tkd_output_count(sequence) > 0) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "a prompt cannot be healed once a token has been accepted");
    }
    *removed = 0;
    if (!sequence->sampler->settings.token_healing || sequence->healing.was_asked)
        return TOKDRAW_OK;
    tkd_vocab_range all;
    if (!tkd_sorted_vocab(sequence->sampler->vocab, &all)) return TKD_FAIL_MEMORY(error);

    /* One token stays, for the model to read. */
    tkd_healing healing = {.was_asked = true};
    for (size_t length; *removed + 1 < sequence->count && !sequence->finish.reason; ++*removed) {
        int32_t token = longer_token(sequence, all, sequence->count - *removed - 1, &length);
        if (token < 0) break;
        healing = (tkd_healing){true, token, length, .left = length};
    }
    sequence->healing = healing;
    tkd_history_pop(sequence, *removed);
    return TOKDRAW_OK;
}

void tkd_follow_healing(tokdraw_sequence *sequence, size_t known) {
    tkd_healing *healing = &sequence->healing;
    if (known > sequence->count) {
        healing->left = healing->length;
        healing->token_count = 0;
    }
    /* A token that the caller chose, and that does not fit, ends the healing. */
    while (healing->left && healing->token_count < tkd_output_count(sequence)) {
        tkd_span text = tkd_output_bytes(sequence, sequence->prompt_count + healing->token_count);
        size_t common = tkd_smaller(text.length, healing->left);
        bool fits = !memcmp(text.bytes, unhealed_bytes(sequence).bytes, common);
        healing->token_count++;
        healing->last_bytes = fits ? common : 0;
        healing->left = fits ? healing->left - common : 0;
    }
}

/* The other rules on text see only what a token adds after the healed bytes. */
static bool may_follow_healing(const tokdraw_sequence *sequence, tkd_vocab_entry entry,
                               size_t healed) {
    if (!can_heal_with(sequence->sampler, entry.token)) return false;
    tkd_span added = {entry.bytes + healed, entry.length - healed};
    TKD_FOR_EACH_RULE(rule, sequence->sampler->rules_on) {
        if (tkd_rules[rule]->allows && !tkd_rules[rule]->allows(tkd_view_of(sequence, rule), added))
            return false;
    }
    return true;
}

/* Whether a token can come next when `bytes` are left: one that covers them all, or a first part of
 * them after which another can. With a mask, allows each. `can_go_on` is by the bytes left. */
static bool find_healing_tokens(const tokdraw_sequence *sequence, tkd_vocab_range tokens,
                                tkd_span bytes, const uint32_t *can_go_on, uint32_t *mask) {
    bool found = false;
    for (size_t length = 1; length <= bytes.length; length++) {
        tokens = tkd_tokens_beginning(tokens, (tkd_span){bytes.bytes + length - 1, 1});
        bool covers = length == bytes.length;
        for (size_t i = 0; i < tokens.count && (covers || tokens.entries[i].length == length);
             i++) {
            if (!(covers || can_go_on[bytes.length - length])) break;
            if (!may_follow_healing(sequence, tokens.entries[i], length)) continue;
            if (!mask) return true;
            tkd_mask_allow(mask, tokens.entries[i].token);
            found = true;
        }
    }
    return found;
}

static bool write_healing(tkd_rule_view view, tkd_step_writer *writer) {
    if (!view.sequence->healing.left) return true;
    tkd_span bytes = unhealed_bytes(view.sequence);
    tkd_step_scratch *scratch = writer->scratch;
    tkd_vocab_range all;
    uint32_t *mask = tkd_put_empty_mask(writer);
    if (!mask || !tkd_sorted_vocab(view.sampler->vocab, &all) ||
        !TKD_RESERVE(scratch->work, scratch->work_capacity, bytes.length + 1)) {
        return false;
    }
    for (size_t left = 1; left <= bytes.length; left++) {
        scratch->work[left] =
            find_healing_tokens(view.sequence, all, tkd_span_after(bytes, bytes.length - left),
                                scratch->work, left == bytes.length ? mask : NULL);
    }
    return true;
}

const tkd_rule_ops tkd_healing_rule = {"token_healing", has_healing, .write = write_healing};
