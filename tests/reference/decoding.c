#include "reference/decoding.h"

#include "base/hash.h"

bool reference_loops(reference_history history) {
    const tkd_settings *settings = history.settings;
    for (int64_t period = 1; period <= settings->loop_max_pattern_size; period++) {
        int64_t span = period * settings->loop_min_count;
        if (span < settings->loop_min_span) span = settings->loop_min_span;
        if (period < settings->loop_min_pattern_size ||
            span > (int64_t)(history.count - history.prompt_count))
            continue;
        const int32_t *start = history.tokens + history.count - span;
        if (!memcmp(start, start + period, (size_t)(span - period) * sizeof *start)) return true;
    }
    return false;
}

double reference_top_p(reference_history history) {
    const tkd_settings *settings = history.settings;
    double share = settings->plan.top_p;
    for (size_t i = history.prompt_count; i < history.count && settings->top_p_decay < 1; i++) {
        bool resets = tkd_id_set_has(settings->top_p_reset_ids, history.tokens[i]);
        share = resets ? settings->plan.top_p
                       : fmax(share * settings->top_p_decay, settings->top_p_min);
    }
    return share;
}

/* ---- banned_strings ------------------------------------------------------------------------- */

static char lower(const char *bytes, size_t at) {
    if (at > 0 && bytes[at - 1] == '\xC3' && bytes[at] == '\x89') return '\xA9';
    return (char)(bytes[at] >= 'A' && bytes[at] <= 'Z' ? bytes[at] + 32 : bytes[at]);
}

static size_t common_length(const reference_bytes *text, size_t start, tkd_span phrase) {
    size_t length = 0;
    while (length < phrase.length && start + length < text->length &&
           lower(text->bytes, start + length) == lower(phrase.bytes, length)) {
        length++;
    }
    return length;
}

/* How often a token, or with -1 any, began a banned string at a position of this very history. */
static size_t times_banned(reference_history history, size_t position, int32_t token) {
    uint64_t hash = 0;
    for (size_t i = 0; i < position; i++)
        hash += tkd_hash((uint64_t)i << 32, (uint32_t)history.tokens[i]);
    size_t count = 0;
    for (size_t i = 0; i < history.backtrack_count; i++) {
        tkd_backtrack made = history.backtracks[i];
        count += made.start == position && made.history_hash == hash && made.banned >= 0 &&
                 (token < 0 || made.banned == token);
    }
    return count;
}

reference_phrase reference_banned_string(reference_history history) {
    tkd_strings phrases = history.settings->banned_strings;
    reference_phrase found = {.start = history.count};
    if (!phrases.count || history.count == history.prompt_count) return found;
    reference_bytes text = reference_bytes_from(history, 0);
    size_t last_token = text.length - reference_bytes_from(history, history.count - 1).length;

    /* A character that is not whole may become any, so a match may be open just before it. */
    size_t whole = text.length - reference_unfinished_bytes(&text), open = text.length - whole;
    for (size_t start = 0; start < whole; start++) {
        for (size_t i = 0; i < phrases.count; i++) {
            size_t length = common_length(&text, start, phrases.strings[i]);
            bool is_whole = length == phrases.strings[i].length;
            if (!is_whole && start + length >= whole && text.length - start > open)
                open = text.length - start;
            if (!is_whole || start + length <= last_token || history.phrases_start >= history.count)
                continue;
            if (found.string &&
                (text.length - start < found.bytes || length >= found.string->length))
                continue;
            found.string = &phrases.strings[i];
            found.bytes = text.length - start;
        }
    }
    while (reference_bytes_from(history, found.start).length < (found.string ? found.bytes : open))
        found.start--;
    if (found.start < history.phrases_start) found.start = history.phrases_start;
    for (size_t i = 0; i < history.backtrack_count; i++) {
        size_t landing = history.backtracks[i].start;
        if (landing > found.start && landing + (found.string != NULL) <= history.count)
            found.start = landing;
    }
    found.is_last_try =
        (int64_t)times_banned(history, found.start, -1) >= history.settings->banned_strings_retries;
    return found;
}

/* ---- bad_words and healing ------------------------------------------------------------------ */

static bool completes_bad_word(reference_history history, tkd_span added) {
    reference_bytes text = reference_bytes_from(history, 0);
    memcpy(text.bytes + text.length, added.bytes, added.length);
    for (size_t end = text.length + 1; end <= text.length + added.length; end++) {
        for (size_t i = 0; i < history.settings->bad_words.count; i++) {
            tkd_span word = history.settings->bad_words.strings[i];
            if (word.length <= end &&
                !memcmp(text.bytes + end - word.length, word.bytes, word.length))
                return true;
        }
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): the bytes left are few, and fewer at each level */
static bool heals(reference_history history, tkd_span left, int32_t token) {
    tkd_span text = tkd_token_text(history.vocab, token);
    size_t common = text.length < left.length ? text.length : left.length;
    if (!common || memcmp(text.bytes, left.bytes, common) != 0 ||
        !reference_adds_text(history, token) || tkd_id_set_has(history.vocab->special_ids, token)) {
        return false;
    }
    tkd_span added = tkd_span_after(text, common);
    bool thinking;
    reference_last_tag(history, &thinking);
    if (history.settings->choices.count && !thinking) {
        reference_bytes answer = reference_answer(history);
        memcpy(answer.bytes + answer.length, added.bytes, added.length);
        answer.length += added.length;
        if (!reference_may_become_choice(history, &answer)) return false;
    }
    if (common == left.length) return !completes_bad_word(history, added);
    for (int32_t next = 0; next < history.vocab->size; next++) {
        if (heals(history, tkd_span_after(left, common), next)) return true;
    }
    return false;
}

bool reference_bans_by_text(reference_history history, int32_t token) {
    if (history.settings->banned_strings.count && times_banned(history, history.count, token))
        return true;
    tkd_span left = reference_unhealed(history);
    if (left.length) return !heals(history, left, token);
    return history.settings->bad_words.count && reference_adds_text(history, token) &&
           completes_bad_word(history, tkd_token_text(history.vocab, token));
}
