/* `banned_strings`: when the output completes one, in any case, the caller must go back to the
 * token in which it began. That token is then banned there, and the noise is fresh.
 *
 * It never goes back before the place where it last landed, even if the phrase began earlier. So
 * the text up to there can be shown, and the retries at one place, which are capped, are all there
 * are. */
#include "sequence/rule.h"
#include "text/utf8.h"

typedef struct phrase_state {
    uint32_t node;
    char unfinished[4]; /* a character is folded once it is whole */
    size_t unfinished_length;
    /* The phrase that the last token completed, and the bytes from its start to that token's end.
     */
    const tkd_pattern *found;
    size_t found_bytes;
} phrase_state;

static bool has_banned_strings(const tkd_settings *settings) {
    return tkd_is_on(settings, TKD_BANNED_STRINGS);
}

/* Unicode's simple case folding for Latin, Greek, Cyrillic and Armenian letters whose two cases
 * have the same length in UTF-8. A step of 2 is a block in which the cases alternate. */
static uint32_t folded_letter(uint32_t letter) {
    static const struct {
        uint16_t first, last, step, shift;
    } capitals[] = {
        {0x41, 0x5A, 1, 32},    {0xC0, 0xD6, 1, 32},   {0xD8, 0xDE, 1, 32},   {0x100, 0x12E, 2, 1},
        {0x132, 0x136, 2, 1},   {0x139, 0x147, 2, 1},  {0x14A, 0x176, 2, 1},  {0x179, 0x17D, 2, 1},
        {0x1A0, 0x1A4, 2, 1},   {0x1AF, 0x1AF, 1, 1},  {0x1CD, 0x1DB, 2, 1},  {0x1F8, 0x21E, 2, 1},
        {0x386, 0x386, 1, 38},  {0x388, 0x38A, 1, 37}, {0x38C, 0x38C, 1, 64}, {0x38E, 0x38F, 1, 63},
        {0x391, 0x3AB, 1, 32},  {0x3C2, 0x3C2, 1, 1},  {0x400, 0x40F, 1, 80}, {0x410, 0x42F, 1, 32},
        {0x460, 0x480, 2, 1},   {0x48A, 0x4BE, 2, 1},  {0x4D0, 0x52E, 2, 1},  {0x531, 0x556, 1, 48},
        {0x1E00, 0x1E94, 2, 1}, {0x1EA0, 0x1EFE, 2, 1}};
    for (size_t i = 0; i < sizeof capitals / sizeof *capitals && letter >= capitals[i].first; i++) {
        if (letter <= capitals[i].last && (letter - capitals[i].first) % capitals[i].step == 0) {
            return letter + capitals[i].shift;
        }
    }
    return letter;
}

/* Folds the first character in place, and returns its length, or 0 if more bytes may complete it.
 */
static size_t fold_character(char *bytes, size_t length) {
    tkd_character character = tkd_read_character((tkd_span){bytes, length});
    if (character.kind == TKD_UTF8_INCOMPLETE) return 0;
    if (character.kind == TKD_UTF8_WHOLE)
        (void)tkd_put_character(bytes, folded_letter(character.code_point));
    return character.length;
}

static bool build_banned_strings(tokdraw_sampler *sampler, void *table) {
    tkd_strings phrases = sampler->settings.banned_strings;
    phrases.strings =
        tkd_arena_copy(&sampler->arena, phrases.strings, phrases.count, sizeof(tkd_span));
    for (size_t i = 0; phrases.strings && i < phrases.count; i++) {
        size_t length = phrases.strings[i].length;
        char *folded = tkd_arena_copy(&sampler->arena, phrases.strings[i].bytes, length, 1);
        if (!folded) return false;
        for (size_t at = 0; at < length;)
            at += tkd_larger(fold_character(folded + at, length - at), 1);
        phrases.strings[i].bytes = folded;
    }
    return phrases.strings && tkd_trie_of_strings(table, &sampler->arena, phrases, SIZE_MAX);
}

static void match_phrases(const tkd_trie *phrases, phrase_state *state, tkd_span text) {
    state->found = NULL;
    state->found_bytes = 0;
    while (text.length) {
        state->unfinished[state->unfinished_length++] = text.bytes[0];
        text = tkd_span_after(text, 1);
        size_t length;
        while (state->unfinished_length &&
               (length = fold_character(state->unfinished, state->unfinished_length))) {
            for (size_t i = 0; i < length; i++) {
                state->node =
                    tkd_trie_next(phrases, state->node, (unsigned char)state->unfinished[i]);
                const tkd_pattern *phrase = tkd_trie_match(phrases, state->node);
                size_t after = --state->unfinished_length + text.length;
                if (!phrase || phrase->length + after <= state->found_bytes) continue;
                state->found = phrase;
                state->found_bytes = phrase->length + after;
            }
            memmove(state->unfinished, state->unfinished + length, state->unfinished_length);
        }
    }
}

static void follow_phrases(tkd_rule_view view, size_t known) {
    phrase_state *state = view.state;
    const tokdraw_sequence *sequence = view.sequence;
    /* Enough for a phrase that ends in the last token, however long that is. */
    size_t last =
        tkd_output_count(sequence) ? tkd_output_bytes(sequence, sequence->count - 1).length : 0;
    size_t context = tkd_trie_depth(view.table) + 2 * sizeof state->unfinished + last;
    if (tkd_starts_over(sequence, &known, context)) *state = (phrase_state){0};
    while (known < sequence->count)
        match_phrases(view.table, state, tkd_output_bytes(sequence, known++));
}

/* How many tokens are banned after the history's first `position`. With a writer, bans them. */
static size_t bans_at(const tokdraw_sequence *sequence, size_t position, tkd_step_writer *writer) {
    uint64_t history_hash = tkd_history_hash(sequence, position);
    size_t count = 0;
    for (size_t i = tkd_backtracks_up_to(sequence, position);
         i-- > 0 && sequence->backtracks[i].start == position;) {
        tkd_backtrack made = sequence->backtracks[i];
        if (made.banned < 0 || made.history_hash != history_hash) continue;
        if (writer) tkd_put_edit(writer, made.banned, TKD_EDIT_BAN, 0);
        count++;
    }
    return count;
}

static bool write_banned_starts(tkd_rule_view view, tkd_step_writer *writer) {
    size_t position = view.sequence->count;
    if (!tkd_room_for_edits(writer, bans_at(view.sequence, position, NULL))) return false;
    (void)bans_at(view.sequence, position, writer);
    return true;
}

const tkd_rule_ops tkd_banned_strings_rule = {"banned_strings",
                                              has_banned_strings,
                                              sizeof(tkd_trie),
                                              sizeof(phrase_state),
                                              build_banned_strings,
                                              .follow = follow_phrases,
                                              .write = write_banned_starts};

tkd_phrase tkd_phrase_under_way(const tokdraw_sequence *sequence) {
    tkd_phrase phrase = {.start = sequence->count};
    if (!tkd_sampler_has(sequence->sampler, TKD_RULE_BANNED_STRINGS)) return phrase;
    tkd_rule_view view = tkd_view_of(sequence, TKD_RULE_BANNED_STRINGS);
    const phrase_state *state = view.state;
    const tkd_trie *phrases = view.table;
    bool is_whole = state->found && sequence->phrases_start < sequence->count;
    size_t bytes = is_whole ? state->found_bytes
                            : phrases->nodes[state->node].open_depth + state->unfinished_length;

    size_t made = tkd_backtracks_up_to(sequence, sequence->count - is_whole);
    size_t landing =
        tkd_larger(made ? sequence->backtracks[made - 1].start : 0, sequence->phrases_start);
    phrase.start = tkd_larger(tkd_position_before(sequence, sequence->count, bytes), landing);
    if (!is_whole) return phrase;
    phrase.string = &view.settings->banned_strings.strings[state->found->id];
    phrase.bytes = bytes;
    phrase.is_last_try =
        bans_at(sequence, phrase.start, NULL) >= (uint64_t)view.settings->banned_strings_retries;
    return phrase;
}
