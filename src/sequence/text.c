#include "base/array.h"
#include "base/error.h"
#include "sequence/sequence.h"
#include "text/utf8.h"

#include <assert.h>
#include <stdlib.h>

enum { REPLACEMENT_BYTES = sizeof TKD_REPLACEMENT - 1 };

tkd_span tkd_output_bytes(const tokdraw_sequence *sequence, size_t position) {
    assert(sequence->prompt_count <= position && position < sequence->count);
    const tkd_healing *healing = &sequence->healing;
    int32_t token = sequence->tokens[position];
    size_t nth = position - sequence->prompt_count + 1;
    if (nth < healing->token_count || tkd_token_is_hidden(sequence->sampler, token))
        return (tkd_span){"", 0};
    return tkd_span_after(tkd_token_text(sequence->sampler->vocab, token),
                          nth == healing->token_count ? healing->last_bytes : 0);
}

size_t tkd_position_before(const tokdraw_sequence *sequence, size_t end, size_t bytes) {
    while (bytes > 0 && end > sequence->prompt_count) {
        bytes = tkd_back_by(bytes, tkd_output_bytes(sequence, --end).length);
    }
    return end;
}

tkd_span tkd_shown_bytes(const tokdraw_sequence *sequence, size_t index) {
    const tkd_text *text = &sequence->text;
    tkd_span bytes = tkd_output_bytes(sequence, sequence->prompt_count + index);
    if (!text->drops_space || text->first_text != index + 1) return bytes;
    assert(bytes.length && bytes.bytes[0] == ' ');
    return tkd_span_after(bytes, 1);
}

/* Whether the output starts a text, rather than continuing the prompt's. */
static bool is_fresh_text(const tokdraw_sequence *sequence) {
    const tkd_settings *settings = &sequence->sampler->settings;
    const tokdraw_vocab *vocab = sequence->sampler->vocab;
    if (sequence->healing.length) return false;
    if (settings->fresh_text >= 0) return settings->fresh_text;
    for (size_t i = sequence->prompt_count; i-- > 0;) {
        int32_t token = sequence->tokens[i];
        if (tkd_token_text(vocab, token).length && !tkd_id_set_has(vocab->special_ids, token)) {
            return false;
        }
    }
    return settings->position_offset == 0; /* which stands for a prompt that was not given */
}

tokdraw_status tkd_text_reserve(tokdraw_sequence *sequence, size_t tokens, uint64_t bytes,
                                tokdraw_error *error) {
    tkd_text *text = &sequence->text;
    if (!sequence->sampler->vocab->offsets) return TOKDRAW_OK;
    /* Any byte may become U+FFFD, and after a rollback so may a character that is whole now. */
    uint64_t most = text->length + ((uint64_t)text->held + bytes + 1) * REPLACEMENT_BYTES;
    if (most > UINT32_MAX) return TKD_FAIL(error, TOKDRAW_LIMIT, "a text is limited to 4 GiB");
    if (!TKD_RESERVE(text->bytes, text->capacity, (size_t)most) ||
        !TKD_RESERVE(text->offsets, text->offset_capacity, text->token_count + tokens + 1)) {
        return TKD_FAIL_MEMORY(error);
    }
    text->offsets[0] = 0;
    return TOKDRAW_OK;
}

void tkd_text_clear(tkd_text *text) {
    *text = (tkd_text){text->bytes, 0, text->capacity, text->offsets,
                       .offset_capacity = text->offset_capacity};
}

tkd_text tkd_text_copy(const tkd_text *text, bool *copied) {
    tkd_text copy = *text;
    copy.bytes = tkd_copy(copy.bytes, copy.length, copy.capacity, 1, copied);
    copy.offsets = tkd_copy(copy.offsets, copy.cursor_token + 1, copy.offset_capacity,
                            sizeof *copy.offsets, copied);
    return copy;
}

void tkd_text_free(tkd_text *text) {
    free(text->bytes);
    free(text->offsets);
}

tkd_span tkd_text_append(tokdraw_sequence *sequence) {
    tkd_text *text = &sequence->text;
    assert(text->token_count < tkd_output_count(sequence));
    tkd_span added = tkd_shown_bytes(sequence, text->token_count++);
    if (added.length && !text->first_text) {
        text->first_text = text->token_count;
        text->drops_space = sequence->sampler->vocab->drops_first_space && added.bytes[0] == ' ' &&
                            is_fresh_text(sequence);
        added = tkd_span_after(added, text->drops_space);
    }
    text->held += added.length;
    return added;
}

/* The character at the cursor, among the `available` bytes that are left. */
static tkd_character read_at_cursor(const tokdraw_sequence *sequence, tkd_span token,
                                    size_t available, char bytes[4]) {
    size_t count = tkd_smaller(available, 4), index = sequence->text.cursor_token;
    token = tkd_span_after(token, sequence->text.cursor_byte);
    for (size_t i = 0; i < count; i++, token = tkd_span_after(token, 1)) {
        while (token.length == 0) token = tkd_shown_bytes(sequence, ++index);
        bytes[i] = token.bytes[0];
    }
    return tkd_read_character((tkd_span){bytes, count});
}

/* Releases the run of ASCII at the cursor, within its token. False if there is none. */
static bool release_ascii(tkd_text *text, tkd_span token, size_t kept) {
    const char *from = token.bytes + text->cursor_byte;
    char *to = text->bytes + text->length;
    size_t most = tkd_smaller(token.length - text->cursor_byte, text->held - kept), count = 0;
    assert(text->length + most <= text->capacity);
    for (; count < most && (unsigned char)from[count] < 0x80; count++) to[count] = from[count];
    text->length += count;
    text->cursor_byte += count;
    text->held -= count;
    return count > 0;
}

void tkd_text_release(tokdraw_sequence *sequence, size_t kept, size_t unsure) {
    tkd_text *text = &sequence->text;
    bool at_finish = sequence->finish.reason != TOKDRAW_FINISH_NONE;
    assert(unsure <= kept && kept <= text->held);
    if (!text->offsets) return;
    size_t character_start = text->length;
    while (text->cursor_token < text->token_count) {
        tkd_span token = tkd_shown_bytes(sequence, text->cursor_token);
        while (text->cursor_byte < token.length) {
            if (text->held == kept) return;
            if (release_ascii(text, token, kept)) continue;
            /* A byte that is held for a stop string may show that a character is broken, which it
             * is however the text ends. */
            char bytes[4];
            size_t free_bytes = text->held - kept;
            tkd_character unit = read_at_cursor(sequence, token, text->held - unsure, bytes);
            if (!at_finish && (unit.kind == TKD_UTF8_INCOMPLETE || unit.length > free_bytes))
                return;

            bool whole = unit.kind == TKD_UTF8_WHOLE;
            size_t length = whole ? unit.length : REPLACEMENT_BYTES;
            assert(text->length + length <= text->capacity);
            character_start = text->length;
            for (size_t i = 0; i < length; i++) {
                text->bytes[text->length++] = (whole ? bytes : TKD_REPLACEMENT)[i];
            }
            text->cursor_byte += unit.length;
            text->held -= unit.length;
        }
        text->cursor_byte -= token.length;
        text->offsets[++text->cursor_token] =
            (uint32_t)(text->cursor_byte ? character_start : text->length);
    }
}

size_t tokdraw_sequence_text_offset(const tokdraw_sequence *sequence, size_t index) {
    const tkd_text *text = &sequence->text;
    return text->offsets && index <= text->cursor_token ? text->offsets[index] : text->length;
}

static bool is_continuation_byte(char byte) { return ((unsigned char)byte & 0xC0) == 0x80; }

void tkd_text_rewind(tokdraw_sequence *sequence, size_t position) {
    tkd_text *text = &sequence->text;
    assert(text->offsets);
    size_t index = tkd_smaller(position - sequence->prompt_count, text->cursor_token);
    /* Decoding can start again at any byte that cannot continue a character. */
    while (index > 0) {
        tkd_span token = tkd_shown_bytes(sequence, --index);
        if (token.length && !is_continuation_byte(token.bytes[0])) break;
    }
    text->token_count = text->cursor_token = index;
    text->cursor_byte = text->held = 0;
    text->length = text->offsets[index];
    if (text->first_text > index) text->first_text = 0;
}

bool tkd_text_ends_mid_character(const tokdraw_sequence *sequence) {
    char last[3];
    size_t count = 0, most = tkd_smaller(sequence->text.held, sizeof last);
    for (size_t index = sequence->text.token_count; count < most;) {
        tkd_span token = tkd_shown_bytes(sequence, --index);
        while (token.length && count < most) {
            char *start = last + sizeof last - ++count;
            *start = token.bytes[--token.length];
            if (tkd_read_character((tkd_span){start, count}).kind == TKD_UTF8_INCOMPLETE)
                return true;
        }
    }
    return false;
}
