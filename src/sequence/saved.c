/* A sequence as bytes. Only what cannot be worked out again is saved, so no damage can yield a
 * state that the calls could not have reached. docs/c-api.md has the format. */
#include "base/array.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/hash.h"
#include "base/limits.h"
#include "sequence/sequence.h"
#include "sequence/step.h"

#include <inttypes.h>
#include <stdlib.h>

#define SAVED_MAGIC UINT64_C(0x00776172646B6F74) /* "tokdraw" and a zero */
enum { SAVED_FORMAT = 1 };

/* The header's words, of eight bytes each. */
enum {
    SAVED_AT_MAGIC,
    SAVED_AT_FORMAT,
    SAVED_AT_RESULTS_VERSION,
    SAVED_AT_VOCAB,
    SAVED_AT_SETTINGS,
    SAVED_AT_SEED,
    SAVED_AT_SEED_FROM_SYSTEM,
    SAVED_AT_CHOICE_INDEX,
    SAVED_AT_FINISH,
    SAVED_AT_PROMPT_COUNT,
    SAVED_AT_COUNT,
    SAVED_AT_STOP_START,
    SAVED_AT_CHOICES_START,
    SAVED_AT_PHRASES_START,
    SAVED_AT_HEALING_WAS_ASKED,
    SAVED_AT_HEALING_TOKEN,
    SAVED_AT_HEALING_LENGTH,
    SAVED_AT_ADAPTIVE_COUNT,
    SAVED_AT_BACKTRACK_COUNT,
    SAVED_WORDS
};

static uint64_t saved_size(const uint64_t header[SAVED_WORDS]) {
    return 8 * (uint64_t)SAVED_WORDS + 4 * header[SAVED_AT_COUNT] +
           16 * (header[SAVED_AT_ADAPTIVE_COUNT] + 1) + 20 * header[SAVED_AT_BACKTRACK_COUNT] + 8;
}

static void put_little_endian(unsigned char **next, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++) *(*next)++ = (unsigned char)(value >> 8 * i);
}

static uint64_t take_little_endian(const unsigned char **next, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value |= (uint64_t) * (*next)++ << 8 * i;
    return value;
}

size_t tokdraw_sequence_save(const tokdraw_sequence *sequence, void *bytes, size_t capacity) {
    const uint64_t header[SAVED_WORDS] = {SAVED_MAGIC,
                                          SAVED_FORMAT,
                                          TOKDRAW_RESULTS_VERSION,
                                          sequence->sampler->vocab->fingerprint,
                                          sequence->sampler->settings.fingerprint,
                                          sequence->seed,
                                          sequence->seed_from_system,
                                          sequence->choice_index,
                                          sequence->finish.reason,
                                          sequence->prompt_count,
                                          sequence->count,
                                          sequence->stop_start,
                                          sequence->choices_start,
                                          sequence->phrases_start,
                                          sequence->healing.was_asked,
                                          (uint64_t)sequence->healing.token,
                                          sequence->healing.length,
                                          sequence->adaptive_count,
                                          sequence->backtrack_count};
    size_t size = (size_t)saved_size(header);
    if (!bytes || capacity < size) return size;

    unsigned char *next = bytes;
    for (size_t i = 0; i < SAVED_WORDS; i++) put_little_endian(&next, header[i], 8);
    for (size_t i = 0; i < sequence->count; i++)
        put_little_endian(&next, (uint32_t)sequence->tokens[i], 4);
    for (size_t i = 0; i < sequence->backtrack_count; i++) {
        put_little_endian(&next, sequence->backtracks[i].start, 4);
        put_little_endian(&next, sequence->backtracks[i].nth, 4);
        put_little_endian(&next, (uint32_t)sequence->backtracks[i].banned, 4);
        put_little_endian(&next, sequence->backtracks[i].history_hash, 8);
    }
    for (size_t i = 0; i <= sequence->adaptive_count; i++) {
        const double *state =
            i < sequence->adaptive_count ? sequence->earlier_adaptive[i] : sequence->adaptive;
        put_little_endian(&next, tkd_double_bits(state[0]), 8);
        put_little_endian(&next, tkd_double_bits(state[1]), 8);
    }
    put_little_endian(&next, tkd_hash_bytes(0, bytes, size - 8), 8);
    return size;
}

#define FAIL_DAMAGED(error, how)                                                                   \
    TKD_FAIL((error), TOKDRAW_BAD_INPUT, "the saved sequence is damaged: %s", how)

static tokdraw_status read_saved_header(const tokdraw_sampler *sampler, const unsigned char **next,
                                        size_t length, uint64_t header[SAVED_WORDS],
                                        tokdraw_error *error) {
    const unsigned char *bytes = *next;
    for (size_t i = 0; i < SAVED_WORDS && i < length / 8; i++)
        header[i] = take_little_endian(next, 8);
    if (header[SAVED_AT_MAGIC] != SAVED_MAGIC) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the bytes are not a saved sequence");
    }
    const unsigned char *checksum = bytes + length - 8;
    if (length < 8 * (size_t)SAVED_WORDS ||
        take_little_endian(&checksum, 8) != tkd_hash_bytes(0, bytes, length - 8)) {
        return FAIL_DAMAGED(error, "it is cut short, or its checksum is wrong");
    }
    if (header[SAVED_AT_FORMAT] != SAVED_FORMAT ||
        header[SAVED_AT_RESULTS_VERSION] != TOKDRAW_RESULTS_VERSION) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the sequence was saved by a later tokdraw (format %" PRIu64
                        ", results version %" PRIu64 ")",
                        header[SAVED_AT_FORMAT], header[SAVED_AT_RESULTS_VERSION]);
    }
    bool same_vocab = header[SAVED_AT_VOCAB] == sampler->vocab->fingerprint;
    if (!same_vocab || header[SAVED_AT_SETTINGS] != sampler->settings.fingerprint) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the sequence was saved with %s than this sampler's",
                        same_vocab ? "other settings" : "another vocabulary");
    }
    uint64_t count = header[SAVED_AT_COUNT], prompt_count = header[SAVED_AT_PROMPT_COUNT];
    uint64_t most_adaptive =
        sampler->settings.plan.draw == TKD_DRAW_PLAIN ? 0 : count - prompt_count;
    bool agrees =
        count <= TKD_MAX_HISTORY && prompt_count <= count && header[SAVED_AT_STOP_START] <= count &&
        header[SAVED_AT_CHOICES_START] <= count &&
        header[SAVED_AT_ADAPTIVE_COUNT] <= most_adaptive &&
        header[SAVED_AT_BACKTRACK_COUNT] <= UINT32_MAX && header[SAVED_AT_PHRASES_START] <= count &&
        header[SAVED_AT_HEALING_WAS_ASKED] <= 1 &&
        header[SAVED_AT_HEALING_TOKEN] < (uint64_t)sampler->vocab->size &&
        header[SAVED_AT_HEALING_LENGTH] <=
            tkd_token_text(sampler->vocab, (int32_t)header[SAVED_AT_HEALING_TOKEN]).length *
                header[SAVED_AT_HEALING_WAS_ASKED] &&
        header[SAVED_AT_SEED_FROM_SYSTEM] <= 1 && header[SAVED_AT_CHOICE_INDEX] <= UINT32_MAX &&
        saved_size(header) == length;
    return agrees ? TOKDRAW_OK : FAIL_DAMAGED(error, "its header contradicts itself");
}

/* No token but the last can have stopped the sequence, so only that one meets the stop rules. */
static tokdraw_status replay_tokens(tokdraw_sequence *sequence, const uint64_t header[SAVED_WORDS],
                                    const int32_t *tokens, tokdraw_error *error) {
    size_t prompt_count = (size_t)header[SAVED_AT_PROMPT_COUNT],
           end = (size_t)header[SAVED_AT_COUNT];
    uint64_t finish = header[SAVED_AT_FINISH];
    bool stopped = end > prompt_count && finish != TOKDRAW_FINISH_NONE &&
                   finish != TOKDRAW_FINISH_LENGTH && finish != TOKDRAW_FINISH_CALLER;
    uint64_t bytes = 0;
    for (size_t i = prompt_count; i < end; i++) {
        if (!tkd_in_vocab(sequence->sampler->vocab, tokens[i]))
            return FAIL_DAMAGED(error, "a token does not exist");
        bytes += tkd_token_text(sequence->sampler->vocab, tokens[i]).length;
    }
    size_t count = end - stopped - prompt_count;
    tokdraw_status status = tokdraw_sequence_append_prompt(sequence, tokens, prompt_count, error);
    if (!status) status = tkd_text_reserve(sequence, count, bytes, error);
    if (!status && !tkd_history_reserve(sequence, count, false)) status = TKD_FAIL_MEMORY(error);
    if (status) return status;
    sequence->stop_start = tkd_smaller((size_t)header[SAVED_AT_STOP_START], end - stopped);
    sequence->choices_start = tkd_smaller((size_t)header[SAVED_AT_CHOICES_START], end - stopped);
    sequence->phrases_start = tkd_smaller((size_t)header[SAVED_AT_PHRASES_START], end - stopped);
    size_t healed = (size_t)header[SAVED_AT_HEALING_LENGTH];
    sequence->healing =
        (tkd_healing){header[SAVED_AT_HEALING_WAS_ASKED], (int32_t)header[SAVED_AT_HEALING_TOKEN],
                      healed, .left = healed};
    tkd_history_push(sequence, tokens + prompt_count, count, false);
    tkd_reopen(sequence);

    if (stopped && !sequence->finish.reason && !sequence->finish.take_back)
        status = tokdraw_accept(sequence, tokens[end - 1], NULL, error);
    if (status) return status;
    /* The caller may have finished it before its prompt reached max_length. */
    if (finish == TOKDRAW_FINISH_CALLER && count == 0)
        sequence->finish.reason = TOKDRAW_FINISH_NONE;
    if (finish == TOKDRAW_FINISH_CALLER) tokdraw_finish(sequence);
    return sequence->finish.reason == finish
               ? TOKDRAW_OK
               : FAIL_DAMAGED(error, "its tokens do not finish it so");
}

static tokdraw_status read_backtracks(tokdraw_sequence *sequence, size_t count,
                                      const unsigned char **next, tokdraw_error *error) {
    if (!TKD_RESERVE(sequence->backtracks, sequence->backtrack_capacity, count))
        return TKD_FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        tkd_backtrack *made = &sequence->backtracks[sequence->backtrack_count++];
        made->start = (uint32_t)take_little_endian(next, 4);
        made->nth = (uint32_t)take_little_endian(next, 4);
        made->banned = (int32_t)take_little_endian(next, 4);
        made->history_hash = take_little_endian(next, 8);
        bool ascends =
            i ? made->start >= made[-1].start && made->nth > made[-1].nth : made->nth > 0;
        if (!ascends || made->banned < -1 || made->banned >= sequence->sampler->vocab->size) {
            return FAIL_DAMAGED(error, "a backtrack is impossible");
        }
    }
    return TOKDRAW_OK;
}

static tokdraw_status read_adaptive_states(tokdraw_sequence *sequence, size_t count,
                                           const unsigned char **next, tokdraw_error *error) {
    if (!TKD_RESERVE(sequence->earlier_adaptive, sequence->adaptive_capacity, count))
        return TKD_FAIL_MEMORY(error);
    sequence->adaptive_count = count;
    for (size_t i = 0; i <= count; i++) {
        double *state = i < count ? sequence->earlier_adaptive[i] : sequence->adaptive;
        state[0] = tkd_bits_double(take_little_endian(next, 8));
        state[1] = tkd_bits_double(take_little_endian(next, 8));
        if (tkd_adaptive_fault(sequence, state))
            return FAIL_DAMAGED(error, "an adaptive state is impossible");
    }
    return TOKDRAW_OK;
}

tokdraw_sequence *tokdraw_sequence_restore(const tokdraw_sampler *sampler, const void *bytes,
                                           size_t length, tokdraw_error *error) {
    if (!sampler || (!bytes && length)) {
        tkd_describe(error, TOKDRAW_BAD_INPUT, "%s is NULL", sampler ? "bytes" : "sampler");
        return NULL;
    }
    const unsigned char *next = bytes;
    uint64_t header[SAVED_WORDS] = {0};
    if (read_saved_header(sampler, &next, length, header, error)) return NULL;
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, NULL, 0, error);
    if (!sequence) return NULL;

    size_t count = (size_t)header[SAVED_AT_COUNT];
    int32_t *tokens = calloc(count + 1, sizeof *tokens);
    for (size_t i = 0; tokens && i < count; i++) tokens[i] = (int32_t)take_little_endian(&next, 4);
    tkd_float_mode host = tkd_float_mode_enter();
    tokdraw_status status = tokens ? TOKDRAW_OK : TKD_FAIL_MEMORY(error);
    tokdraw_sequence_set_seed(sequence, header[SAVED_AT_SEED],
                              (uint32_t)header[SAVED_AT_CHOICE_INDEX]);
    sequence->seed_from_system = header[SAVED_AT_SEED_FROM_SYSTEM];
    if (!status)
        status = read_backtracks(sequence, (size_t)header[SAVED_AT_BACKTRACK_COUNT], &next, error);
    if (!status) status = replay_tokens(sequence, header, tokens, error);
    if (!status)
        status =
            read_adaptive_states(sequence, (size_t)header[SAVED_AT_ADAPTIVE_COUNT], &next, error);
    tkd_float_mode_leave(host);
    free(tokens);
    if (!status) return sequence;
    tokdraw_sequence_free(sequence);
    return NULL;
}
