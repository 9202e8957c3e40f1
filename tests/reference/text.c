#include "reference/text.h"

#include "reference/decoding.h"

#include <stdlib.h>

static void append(reference_bytes *text, const char *bytes, size_t length) {
    if (text->length + length > REFERENCE_TEXT_CAPACITY) abort();
    if (length) memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
}

static bool begins_with(tkd_span string, const char *bytes, size_t length) {
    return string.length >= length && (length == 0 || !memcmp(string.bytes, bytes, length));
}

static const tkd_span *find_string(tkd_strings strings, const char *bytes, size_t length) {
    for (size_t i = 0; i < strings.count; i++) {
        const tkd_span *string = &strings.strings[i];
        if (string->length == length && begins_with(*string, bytes, length)) return string;
    }
    return NULL;
}

/* ---- UTF-8 ---------------------------------------------------------------------------------- */

/* The well-formed byte sequences, from table 3-7 of the Unicode Standard. */
static const struct {
    size_t length;
    unsigned char ranges[4][2];
} forms[] = {{1, {{0x00, 0x7F}}},
             {2, {{0xC2, 0xDF}, {0x80, 0xBF}}},
             {3, {{0xE0, 0xE0}, {0xA0, 0xBF}, {0x80, 0xBF}}},
             {3, {{0xE1, 0xEC}, {0x80, 0xBF}, {0x80, 0xBF}}},
             {3, {{0xED, 0xED}, {0x80, 0x9F}, {0x80, 0xBF}}},
             {3, {{0xEE, 0xEF}, {0x80, 0xBF}, {0x80, 0xBF}}},
             {4, {{0xF0, 0xF0}, {0x90, 0xBF}, {0x80, 0xBF}, {0x80, 0xBF}}},
             {4, {{0xF1, 0xF3}, {0x80, 0xBF}, {0x80, 0xBF}, {0x80, 0xBF}}},
             {4, {{0xF4, 0xF4}, {0x80, 0x8F}, {0x80, 0xBF}, {0x80, 0xBF}}}};

/* How many bytes from `at` on fit a form, and whether they complete it. */
static size_t fitting_bytes(const reference_bytes *text, size_t at, bool *whole) {
    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
        size_t fit = 0;
        for (; fit < forms[form].length && at + fit < text->length; fit++) {
            unsigned char byte = (unsigned char)text->bytes[at + fit];
            if (byte < forms[form].ranges[fit][0] || byte > forms[form].ranges[fit][1]) break;
        }
        *whole = fit == forms[form].length;
        if (fit) return fit;
    }
    return 0;
}

/* Decodes the characters and broken parts that end by `end`. */
static reference_bytes decode(const reference_bytes *raw, size_t end, bool finished) {
    reference_bytes text = {0};
    for (size_t at = 0; at < end;) {
        bool whole;
        size_t fit = fitting_bytes(raw, at, &whole), length = fit ? fit : 1;
        if (at + length > end || (!whole && at + fit == raw->length && !finished)) break;
        append(&text, whole ? raw->bytes + at : "\xEF\xBF\xBD", whole ? length : 3);
        at += length;
    }
    return text;
}

size_t reference_unfinished_bytes(const reference_bytes *text) {
    for (size_t count = 1; count <= 3 && count <= text->length; count++) {
        bool whole;
        if (fitting_bytes(text, text->length - count, &whole) == count && !whole) return count;
    }
    return 0;
}

/* ---- Tokens --------------------------------------------------------------------------------- */

static bool is_hidden(reference_history history, int32_t token) {
    return history.settings->skip_special_tokens &&
           tkd_id_set_has(history.vocab->special_ids, token);
}

static bool is_end(reference_history history, int32_t token) {
    return !history.settings->ignore_eos && tkd_id_set_has(history.settings->end_ids, token);
}

/* Appends the output's bytes from `start` on, and returns what is still to be healed. */
static tkd_span read_output(reference_history history, size_t start, reference_bytes *text) {
    tkd_span unhealed = history.healed;
    for (size_t i = history.prompt_count; i < history.count; i++) {
        tkd_span own = tkd_token_text(history.vocab, history.tokens[i]);
        if (is_hidden(history, history.tokens[i])) continue;
        size_t common = own.length < unhealed.length ? own.length : unhealed.length;
        if (!begins_with(own, unhealed.bytes, common)) unhealed.length = common = 0;
        if (common) unhealed = tkd_span_after(unhealed, common);
        if (i >= start) append(text, own.bytes + common, own.length - common);
    }
    return unhealed;
}

reference_bytes reference_bytes_from(reference_history history, size_t start) {
    reference_bytes text;
    text.length = 0;
    read_output(history, start, &text);
    return text;
}

tkd_span reference_unhealed(reference_history history) {
    return read_output(history, SIZE_MAX, NULL);
}

bool reference_adds_text(reference_history history, int32_t token) {
    return !is_hidden(history, token) && !is_end(history, token) &&
           !tkd_id_set_has(history.settings->stop_token_ids, token);
}

static bool is_fresh(reference_history history) {
    if (history.healed.length) return false;
    if (history.settings->fresh_text >= 0) return history.settings->fresh_text;
    size_t shown = history.settings->position_offset, length;
    for (size_t i = 0; i < history.prompt_count; i++) {
        tokdraw_vocab_text(history.vocab, history.tokens[i], &length);
        if (!tkd_id_set_has(history.vocab->special_ids, history.tokens[i])) shown += length;
    }
    return shown == 0;
}

reference_bytes reference_visible_bytes(reference_history history) {
    reference_bytes text = reference_bytes_from(history, history.prompt_count);
    if (history.vocab->drops_first_space && is_fresh(history) && text.length &&
        text.bytes[0] == ' ') {
        memmove(text.bytes, text.bytes + 1, --text.length);
    }
    return text;
}

size_t reference_last_tag(reference_history history, bool *thinking) {
    const tkd_settings *settings = history.settings;
    size_t since = 0;
    *thinking = false;
    for (size_t end = 1; settings->thinking_budget >= 0 && end <= history.count; end++) {
        tkd_id_list tag = *thinking ? settings->thinking_end_ids : settings->thinking_start_ids;
        if (end - since < tag.count) continue;
        if (memcmp(history.tokens + end - tag.count, tag.ids, tag.count * sizeof *tag.ids) != 0)
            continue;
        *thinking = !*thinking;
        since = end;
    }
    return since;
}

static int64_t prompt_positions(reference_history history) {
    return (int64_t)(history.settings->position_offset + history.prompt_count);
}

int64_t reference_min_tokens(reference_history history) {
    const tkd_settings *settings = history.settings;
    if (settings->min_length == 0) return settings->min_tokens;
    return settings->min_length - prompt_positions(history);
}

int64_t reference_max_tokens(reference_history history) {
    const tkd_settings *settings = history.settings;
    if (settings->max_length >= 0) return settings->max_length - prompt_positions(history);
    return settings->max_tokens >= 0 ? settings->max_tokens : INT64_MAX;
}

/* ---- Choices -------------------------------------------------------------------------------- */

reference_bytes reference_answer(reference_history history) {
    bool thinking;
    size_t start = history.prompt_count, tag = reference_last_tag(history, &thinking);
    if (start < history.count && history.tokens[start] == history.settings->forced_bos_token_id &&
        tkd_id_set_has(history.vocab->special_ids, history.tokens[start])) {
        start++;
    }
    if (start < history.choices_start) start = history.choices_start;
    return reference_bytes_from(history, thinking ? history.count : tag > start ? tag : start);
}

/* Each choice has two spellings, of which the second may have a space before it. */
static tkd_span spelling(reference_history history, size_t number, reference_bytes *room) {
    tkd_span choice = history.settings->choices.strings[number / 2];
    room->length = 0;
    append(room, " ", number % 2 && history.vocab->drops_first_space && choice.bytes[0] != ' ');
    append(room, choice.bytes, choice.length);
    return (tkd_span){room->bytes, room->length};
}

bool reference_is_choice(reference_history history, const reference_bytes *text) {
    reference_bytes room;
    for (size_t i = 0; i < 2 * history.settings->choices.count; i++) {
        tkd_span choice = spelling(history, i, &room);
        if (choice.length == text->length && begins_with(choice, text->bytes, text->length))
            return true;
    }
    return false;
}

/* The token's length if it may be written and `rest` begins with it, else 0. */
static size_t opening_length(reference_history history, tkd_span rest, int32_t token) {
    size_t length;
    const char *bytes = tokdraw_vocab_text(history.vocab, token, &length);
    bool opens = begins_with(rest, bytes, length) && reference_adds_text(history, token);
    return opens ? length : 0;
}

/* Whether `rest` can be spelled by tokens, of which the first is `token`. */
static bool spells(reference_history history, tkd_span rest, int32_t token) {
    if (rest.length > REFERENCE_TEXT_CAPACITY) abort();
    size_t first = opening_length(history, rest, token);
    if (first == 0) return false;
    bool reached[REFERENCE_TEXT_CAPACITY + 1] = {0};
    reached[first] = true;
    for (size_t at = first; at < rest.length; at++) {
        tkd_span left = {rest.bytes + at, rest.length - at};
        for (int32_t next = 0; reached[at] && next < history.vocab->size; next++) {
            reached[at + opening_length(history, left, next)] = true;
        }
    }
    return reached[rest.length];
}

bool reference_leads_to_choice(reference_history history, const reference_bytes *text,
                               int32_t token) {
    reference_bytes room;
    for (size_t i = 0; i < 2 * history.settings->choices.count; i++) {
        tkd_span choice = spelling(history, i, &room);
        if (!begins_with(choice, text->bytes, text->length)) continue;
        tkd_span rest = {choice.bytes + text->length, choice.length - text->length};
        if (spells(history, rest, token)) return true;
    }
    return false;
}

static bool can_grow_into_choice(reference_history history, const reference_bytes *text) {
    for (int32_t token = 0; token < history.vocab->size; token++) {
        if (reference_leads_to_choice(history, text, token)) return true;
    }
    return false;
}

bool reference_may_become_choice(reference_history history, const reference_bytes *text) {
    return reference_is_choice(history, text) || can_grow_into_choice(history, text);
}

static bool is_final_choice(reference_history history, const reference_bytes *text) {
    return reference_is_choice(history, text) && !can_grow_into_choice(history, text);
}

/* ---- Stopping ------------------------------------------------------------------------------- */

/* The first byte at which a stop string may begin. */
static size_t first_watched(reference_history history) {
    history.count = history.stop_start;
    return reference_visible_bytes(history).length;
}

/* Cuts the text at the first stop string that ends after `from`. */
static const tkd_span *cut_at_stop(reference_history history, reference_bytes *raw, size_t from) {
    const tkd_settings *settings = history.settings;
    for (size_t end = from + 1; end <= raw->length; end++) {
        const tkd_span *stop = NULL;
        for (size_t start = first_watched(history); start < end; start++) {
            const tkd_span *found = find_string(settings->stop, raw->bytes + start, end - start);
            if (found && (!stop || (settings->stop_ties == TKD_STOP_FIRST && found < stop)))
                stop = found;
        }
        if (!stop) continue;
        raw->length = settings->include_stop_str_in_output ? end : end - stop->length;
        return stop;
    }
    return NULL;
}

/* Where the earliest stop string that is still incomplete would begin. */
static size_t safe_length(reference_history history, const reference_bytes *raw) {
    const tkd_settings *settings = history.settings;
    if (settings->include_stop_str_in_output) return raw->length;
    for (size_t start = first_watched(history); start < raw->length; start++) {
        for (size_t i = 0; i < settings->stop.count; i++) {
            tkd_span stop = settings->stop.strings[i];
            size_t length = raw->length - start;
            if (stop.length > length && begins_with(stop, raw->bytes + start, length)) return start;
        }
    }
    return raw->length;
}

/* Adds the last token to the raw text, and says whether it stops the generation. */
static bool last_token_stops(reference_history history, reference_bytes *raw,
                             reference_outcome *outcome) {
    const tkd_settings *settings = history.settings;
    int32_t token = history.tokens[history.count - 1];
    reference_history before = history;
    before.count--;
    reference_bytes answer = reference_answer(history), earlier_answer = reference_answer(before);
    bool thinking,
        is_stop_id = !is_end(history, token) && tkd_id_set_has(settings->stop_token_ids, token);
    bool is_tag = reference_last_tag(history, &thinking) == history.count;
    bool picks = !is_tag && tkd_id_set_has(settings->end_ids, token) &&
                 reference_is_choice(history, &earlier_answer);
    bool by_token = is_end(history, token) || is_stop_id || picks;

    if (!by_token || settings->include_stop_token_in_output) {
        size_t from = raw->length, length;
        *raw = reference_visible_bytes(history);
        const char *bytes = tokdraw_vocab_text(history.vocab, token, &length);
        if ((int64_t)(history.count - history.prompt_count) > reference_min_tokens(history)) {
            outcome->stop_string = is_hidden(history, token)
                                       ? find_string(settings->stop, bytes, length)
                                       : cut_at_stop(history, raw, from);
        }
    }
    if (is_stop_id && !outcome->stop_string) outcome->stop_token = token;
    return by_token || outcome->stop_string || is_final_choice(history, &answer);
}

/* What may be shown of a generation that goes on, but may lose its tokens from `end` on. */
static reference_bytes safe_text(reference_history history, size_t end) {
    history.count = end;
    if (history.stop_start > end) history.stop_start = end;
    reference_bytes raw = reference_visible_bytes(history);
    return decode(&raw, safe_length(history, &raw), false);
}

/* The last token has completed a banned string. */
static reference_outcome outcome_at_phrase(reference_history history, reference_phrase phrase,
                                           bool abandoned) {
    reference_outcome outcome = {.stop_token = -1, .text = safe_text(history, phrase.start)};
    if (!phrase.is_last_try && !abandoned) {
        outcome.must_backtrack = history.count - phrase.start;
        return outcome;
    }
    outcome.finish_reason = phrase.is_last_try ? TOKDRAW_FINISH_STOP : TOKDRAW_FINISH_CALLER;
    if (phrase.is_last_try) outcome.stop_string = phrase.string;
    reference_bytes raw = reference_visible_bytes(history);
    raw.length -= phrase.bytes < raw.length ? phrase.bytes : raw.length;
    reference_bytes cut = decode(&raw, raw.length, true);
    if (cut.length > outcome.text.length) outcome.text = cut;
    return outcome;
}

reference_outcome reference_text(reference_history history, bool abandoned, bool judged) {
    reference_outcome outcome = {.stop_token = -1};
    size_t accepted = history.count - history.prompt_count;
    reference_history before = history;
    before.count -= judged;
    reference_bytes raw = reference_visible_bytes(before);
    int32_t last = judged ? history.tokens[history.count - 1] : -1;
    reference_phrase phrase = reference_banned_string(history);
    if (phrase.string && !is_end(history, last) &&
        !tkd_id_set_has(history.settings->stop_token_ids, last)) {
        return outcome_at_phrase(history, phrase, abandoned);
    }

    if (judged && last_token_stops(history, &raw, &outcome)) {
        outcome.finish_reason = TOKDRAW_FINISH_STOP;
    } else if ((int64_t)accepted >= reference_max_tokens(history)) {
        outcome.finish_reason = TOKDRAW_FINISH_LENGTH;
    } else if (judged && (int64_t)accepted >= reference_min_tokens(history) &&
               reference_loops(history)) {
        outcome.finish_reason = TOKDRAW_FINISH_REPETITION;
    } else if (abandoned) {
        outcome.finish_reason = TOKDRAW_FINISH_CALLER;
    }
    outcome.text =
        outcome.finish_reason ? decode(&raw, raw.length, true) : safe_text(history, phrase.start);
    return outcome;
}

size_t reference_text_offset(reference_history history, size_t index) {
    reference_bytes raw = reference_visible_bytes(history);
    history.count = history.prompt_count + index;
    return decode(&raw, reference_visible_bytes(history).length, true).length;
}
