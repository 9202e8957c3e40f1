#include "reference/edits.h"

#include "reference/decoding.h"
#include "rules/edit.h"

static float edit(float logit, tkd_edit_kind kind, double value) {
    return tkd_apply_edit(logit, (tkd_edit){.value = tkd_saturate(value), .kind = (uint8_t)kind});
}

static float add_bias(float logit, double bias) {
    return bias == -INFINITY ? -INFINITY : edit(logit, TKD_EDIT_ADD, bias);
}

static float penalise(float logit, double penalty) {
    return edit(logit, TKD_EDIT_PENALISE, fmax(penalty, FLT_TRUE_MIN));
}

static int64_t accepted(reference_history history) {
    return (int64_t)(history.count - history.prompt_count);
}

static size_t occurrences(const int32_t *tokens, size_t start, size_t end, int32_t token) {
    size_t count = 0;
    for (size_t i = start; i < end; i++) count += tokens[i] == token;
    return count;
}

static size_t window_start(reference_history history, int64_t last_n) {
    return last_n < 0 || (uint64_t)last_n > history.count ? 0 : history.count - (size_t)last_n;
}

/* How many of the tokens from `start` up to `end` equal the last of the history. An id outside the
 * vocabulary equals nothing. */
static size_t shared_suffix(reference_history history, const int32_t *tokens, size_t start,
                            size_t end) {
    size_t length = 0;
    for (; length < end - start && length < history.count; length++) {
        int32_t token = history.tokens[history.count - 1 - length];
        if (token != tokens[end - 1 - length] || token < 0 || token >= history.vocab->size) break;
    }
    return length;
}

static bool ends_with(reference_history history, const int32_t *tokens, size_t count) {
    return shared_suffix(history, tokens, 0, count) == count;
}

static bool completes(reference_history history, tkd_id_list list, int32_t token) {
    return list.ids[list.count - 1] == token && ends_with(history, list.ids, list.count - 1);
}

static tkd_id_list encoder_tokens(reference_history history) {
    if (history.settings->is_on[TKD_ENCODER_TOKENS]) return history.settings->encoder_tokens;
    return (tkd_id_list){(int32_t *)history.tokens, history.prompt_count};
}

/* ---- Biases and penalties ------------------------------------------------------------------- */

static float apply_biases(reference_history history, int32_t token, float logit) {
    const tkd_settings *settings = history.settings;
    for (size_t i = 0; i < settings->logit_bias.ids.count; i++) {
        if (settings->logit_bias.ids.ids[i] == token)
            logit = add_bias(logit, settings->logit_bias.biases[i]);
    }
    for (size_t length = history.count + 1; length > 0; length--) {
        for (size_t i = 0; i < settings->sequence_bias.sequences.count; i++) {
            tkd_id_list list = settings->sequence_bias.sequences.lists[i];
            if (list.count == length && completes(history, list, token)) {
                logit = add_bias(logit, settings->sequence_bias.biases[i]);
            }
        }
    }
    return logit;
}

static size_t penalty_count(reference_history history, int32_t token, bool counts_prompt) {
    if (tkd_id_set_has(history.settings->penalty_exempt_ids, token)) return 0;
    size_t start = window_start(history, history.settings->penalty_last_n);
    if (!counts_prompt && start < history.prompt_count) start = history.prompt_count;
    return occurrences(history.tokens, start, history.count, token);
}

static float apply_penalties(reference_history history, int32_t token, float logit) {
    const tkd_settings *settings = history.settings;
    tkd_id_list encoder = encoder_tokens(history);
    if (occurrences(encoder.ids, 0, encoder.count, token)) {
        logit = penalise(logit, 1 / settings->encoder_repetition_penalty);
    }
    if (penalty_count(history, token, settings->repetition_scope == TKD_SCOPE_ALL)) {
        logit = penalise(logit, settings->repetition_penalty);
    }
    double count =
        (double)penalty_count(history, token, settings->frequency_scope == TKD_SCOPE_ALL);
    if (count == 0) return logit;
    return edit(logit, TKD_EDIT_ADD,
                -(count * settings->frequency_penalty + settings->presence_penalty));
}

static float apply_length_decay(reference_history history, int32_t token, float logit) {
    const tkd_settings *settings = history.settings;
    double past =
        (double)accepted(history) - (double)settings->exponential_decay_length_penalty.start;
    if (past <= 0 || !tkd_id_set_has(settings->end_ids, token)) return logit;
    return edit(logit, TKD_EDIT_BOOST,
                tkd_pow(settings->exponential_decay_length_penalty.factor, past) - 1);
}

/* ---- DRY ------------------------------------------------------------------------------------ */

/* Whether the bytes of the tokens up to `last` hold `string`, ending `spare` bytes before the end
 * of that token. */
static bool string_ends_at(const tokdraw_vocab *vocab, const int32_t *tokens, size_t last,
                           size_t spare, tkd_span string) {
    size_t left = string.length < 40 ? string.length : 40;
    for (size_t i = last + 1; i-- > 0; spare = 0) {
        size_t length;
        const char *bytes = tokdraw_vocab_text(vocab, tokens[i], &length);
        if (tokens[i] < 0 || tokens[i] >= vocab->size) return false;
        for (length -= spare; length > 0; length--) {
            if (bytes[length - 1] != string.bytes[--left]) return false;
            if (left == 0) return true;
        }
    }
    return false;
}

static bool breaker_ends_in(reference_history history, const int32_t *tokens, size_t last) {
    tkd_strings breakers = history.settings->dry_sequence_breakers.strings;
    size_t length;
    tokdraw_vocab_text(history.vocab, tokens[last], &length);
    for (size_t spare = 0; spare < length; spare++) {
        for (size_t i = 0; i < breakers.count; i++) {
            if (string_ends_at(history.vocab, tokens, last, spare, breakers.strings[i]))
                return true;
        }
    }
    return tkd_id_set_has(history.settings->dry_sequence_breakers.ids, tokens[last]);
}

static size_t tokens_since_breaker(reference_history history) {
    size_t start = history.count;
    while (start > 0 && !breaker_ends_in(history, history.tokens, start - 1)) start--;
    return history.count - start;
}

static float apply_dry(reference_history history, int32_t token, float logit) {
    const tkd_settings *settings = history.settings;
    if (settings->dry_multiplier == 0 || breaker_ends_in(history, &token, 0)) return logit;
    size_t start = window_start(history, settings->dry_penalty_last_n);
    double longest = -1;
    for (size_t i = start + 1; i < history.count; i++) {
        if (history.tokens[i] != token) continue;
        longest = fmax(longest, (double)shared_suffix(history, history.tokens, start, i));
    }
    longest = fmin(longest, (double)tokens_since_breaker(history));
    double exponent = longest - (double)settings->dry_allowed_length;
    if (exponent < 0) return logit;
    if (settings->dry_base > 1.000001) {
        exponent = fmin(exponent, trunc(88.7228391 / tkd_log(settings->dry_base)));
    }
    return edit(logit, TKD_EDIT_ADD,
                -settings->dry_multiplier * tkd_pow(settings->dry_base, exponent));
}

/* ---- Bans ----------------------------------------------------------------------------------- */

static bool repeats_ngram(reference_history history, tkd_id_list source, int64_t size,
                          int32_t token) {
    for (size_t i = 0; size > 0 && i < source.count; i++) {
        if (source.ids[i] != token) continue;
        if ((int64_t)shared_suffix(history, source.ids, 0, i) >= size - 1) return true;
    }
    return false;
}

static bool is_bad_word(reference_history history, int32_t token) {
    const tkd_settings *settings = history.settings;
    for (size_t i = 0; i < settings->bad_words_ids.count; i++) {
        tkd_id_list word = settings->bad_words_ids.lists[i];
        bool reaches_prompt = (int64_t)word.count - 1 > accepted(history);
        if (reaches_prompt && settings->bad_words_scope != TKD_SCOPE_ALL) continue;
        if (completes(history, word, token)) return true;
    }
    return false;
}

static bool fits_choices(reference_history history, int32_t token) {
    bool thinking;
    reference_last_tag(history, &thinking);
    if (thinking || reference_unhealed(history).length) return true;
    reference_bytes text = reference_answer(history);
    if (tkd_id_set_has(history.settings->end_ids, token) && reference_is_choice(history, &text)) {
        return true;
    }
    return reference_leads_to_choice(history, &text, token);
}

static bool is_banned(reference_history history, int32_t token) {
    const tkd_settings *settings = history.settings;
    tkd_id_list whole = {(int32_t *)history.tokens, history.count};
    tkd_id_set allowed = settings->allowed_token_ids;
    return repeats_ngram(history, whole, settings->no_repeat_ngram_size, token) ||
           repeats_ngram(history, encoder_tokens(history), settings->encoder_no_repeat_ngram_size,
                         token) ||
           is_bad_word(history, token) || reference_bans_by_text(history, token) ||
           tkd_id_set_has(settings->suppress_tokens, token) ||
           (accepted(history) == 0 && tkd_id_set_has(settings->begin_suppress_tokens, token)) ||
           (settings->ban_eos && tkd_id_set_has(settings->end_ids, token)) ||
           (allowed.count > 0 && !tkd_id_set_has(allowed, token)) ||
           (settings->choices.count > 0 && !fits_choices(history, token));
}

static bool would_stop(const tkd_settings *settings, int32_t token) {
    return tkd_id_set_has(settings->end_ids, token) ||
           tkd_id_set_has(settings->stop_token_ids, token);
}

static void apply_min_tokens(reference_history history, float *row) {
    if (accepted(history) >= reference_min_tokens(history)) return;
    bool others = false;
    for (int32_t token = 0; token < history.vocab->size; token++) {
        others |= row[token] > -INFINITY && !would_stop(history.settings, token);
    }
    for (int32_t token = 0; others && token < history.vocab->size; token++) {
        if (would_stop(history.settings, token)) row[token] = -INFINITY;
    }
}

/* ---- Forcing -------------------------------------------------------------------------------- */

/* How much of a list, short of all, the history ends with from `since` on. */
static size_t begun(reference_history history, tkd_id_list list, size_t since) {
    size_t length = list.count - 1;
    while (length > history.count - since || !ends_with(history, list.ids, length)) length--;
    return length;
}

/* The next token of the message or the end tag if the budget is spent, else -1. */
static int32_t thinking_end_due(reference_history history) {
    const tkd_settings *settings = history.settings;
    bool thinking;
    size_t since = reference_last_tag(history, &thinking);
    if (!thinking || (int64_t)(history.count - since) < settings->thinking_budget) return -1;

    tkd_id_list due = settings->thinking_end_ids, message = settings->thinking_message_ids;
    size_t spent = since + (size_t)settings->thinking_budget, length = begun(history, due, since);
    bool said = message.count == 0;
    for (size_t i = spent; !said && i + message.count <= history.count; i++) {
        said = !memcmp(history.tokens + i, message.ids, message.count * sizeof *message.ids);
    }
    if (!said && (length == 0 || begun(history, message, spent) > 0)) {
        due = message;
        length = begun(history, message, spent);
    }
    reference_bytes text = reference_visible_bytes(history);
    return length == 0 && reference_unfinished_bytes(&text) ? -1 : due.ids[length];
}

static bool is_forced(reference_history history, int32_t token) {
    const tkd_settings *settings = history.settings;
    if (settings->forced_eos_token_id.count &&
        accepted(history) + 1 == reference_max_tokens(history)) {
        return tkd_id_set_has(settings->forced_eos_token_id, token);
    }
    if (settings->forced_bos_token_id >= 0 && accepted(history) == 0) {
        return token == settings->forced_bos_token_id;
    }
    return token == thinking_end_due(history);
}

static bool is_masked(const uint32_t *mask, int32_t token) {
    return mask && !(mask[token / 32] >> token % 32 & 1);
}

void reference_edit(reference_history history, const float *input, const uint32_t *mask,
                    float *edited) {
    bool forcing = false;
    for (int32_t token = 0; token < history.vocab->size; token++) {
        bool forced =
            input[token] > -INFINITY && !is_masked(mask, token) && is_forced(history, token);
        edited[token] = forced ? 0 : -INFINITY;
        forcing |= forced;
    }
    if (forcing) return;

    for (int32_t token = 0; token < history.vocab->size; token++) {
        float logit = apply_biases(history, token, input[token]);
        logit = apply_penalties(history, token, logit);
        logit = apply_dry(history, token, logit);
        logit = apply_length_decay(history, token, logit);
        edited[token] = is_masked(mask, token) || is_banned(history, token) ? -INFINITY : logit;
    }
    apply_min_tokens(history, edited);
}
