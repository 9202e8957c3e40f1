#include "sequence/sequence.h"

#include "base/array.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/sized.h"
#include "base/system.h"
#include "sequence/step.h"

#include <inttypes.h>
#include <stdlib.h>

#define FAIL_NULL(error, name) TKD_FAIL((error), TOKDRAW_BAD_INPUT, name " is NULL")

/* ---- Life cycle ----------------------------------------------------------------------------- */

/* 53 bits, so that it survives a JSON reader that has only doubles. */
static uint64_t system_seed(const tokdraw_sequence *sequence) {
    return tkd_random_bits(sequence) >> 11;
}

static void reset_adaptive(tokdraw_sequence *sequence) {
    tkd_float_mode host = tkd_float_mode_enter();
    tkd_initial_adaptive(tkd_sequence_plan(sequence), sequence->adaptive);
    tkd_float_mode_leave(host);
    sequence->adaptive_count = 0;
}

tokdraw_sequence *tokdraw_sequence_new(const tokdraw_sampler *sampler, const int32_t *prompt,
                                       size_t count, tokdraw_error *error) {
    if (!sampler) {
        (void)FAIL_NULL(error, "sampler");
        return NULL;
    }
    tokdraw_sequence *sequence = calloc(1, sizeof *sequence);
    if (!sequence) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    const tkd_settings *settings = &sampler->settings;
    sequence->sampler = tkd_sampler_retain(sampler);
    sequence->seed = settings->is_on[TKD_SEED] ? settings->seed : system_seed(sequence);
    sequence->seed_from_system = !settings->is_on[TKD_SEED];
    sequence->choice_index = settings->choice_index;
    reset_adaptive(sequence);
    if (tokdraw_sequence_append_prompt(sequence, prompt, count, error) != TOKDRAW_OK) {
        tokdraw_sequence_free(sequence);
        return NULL;
    }
    return sequence;
}

/* Gives a shallow copy arrays of its own. On failure it can be freed. */
static bool unshare(tokdraw_sequence *copy) {
    bool copied = true;
    tkd_sampler_retain(copy->sampler);
    copy->tokens = tkd_copy(copy->tokens, copy->count, copy->capacity, sizeof(int32_t), &copied);
    copy->earlier_adaptive = tkd_copy(copy->earlier_adaptive, copy->adaptive_count,
                                      copy->adaptive_capacity, sizeof copy->adaptive, &copied);
    copy->backtracks = tkd_copy(copy->backtracks, copy->backtrack_count, copy->backtrack_capacity,
                                sizeof *copy->backtracks, &copied);
    copy->history = tkd_history_copy(copy, &copied);
    copy->text = tkd_text_copy(&copy->text, &copied);
    return copied;
}

tokdraw_sequence *tokdraw_sequence_clone(const tokdraw_sequence *sequence, uint32_t choice_index,
                                         tokdraw_error *error) {
    if (!sequence) {
        (void)FAIL_NULL(error, "sequence");
        return NULL;
    }
    tokdraw_sequence *copy = malloc(sizeof *copy);
    if (copy) {
        *copy = *sequence;
        copy->choice_index = choice_index;
        if (unshare(copy)) return copy;
    }
    tokdraw_sequence_free(copy);
    (void)TKD_FAIL_MEMORY(error);
    return NULL;
}

void tokdraw_sequence_free(tokdraw_sequence *sequence) {
    if (!sequence) return;
    free(sequence->tokens);
    free(sequence->earlier_adaptive);
    free(sequence->backtracks);
    tkd_history_free(&sequence->history);
    tkd_text_free(&sequence->text);
    tokdraw_sampler_free(sequence->sampler);
    free(sequence);
}

/* ---- Reading and setting -------------------------------------------------------------------- */

void tokdraw_sequence_get_info(const tokdraw_sequence *sequence, tokdraw_sequence_info *info) {
    const tkd_span *stop_string = sequence->finish.stop_string;
    tokdraw_sequence_info own = {.size = sizeof own,
                                 .seed = sequence->seed,
                                 .choice_index = sequence->choice_index,
                                 .position = tkd_position(sequence),
                                 .prompt = sequence->tokens,
                                 .prompt_count = sequence->prompt_count,
                                 .output = sequence->tokens + sequence->prompt_count,
                                 .output_count = tkd_output_count(sequence),
                                 .text = sequence->text.bytes ? sequence->text.bytes : "",
                                 .text_length = sequence->text.length,
                                 .finish_reason = sequence->finish.reason,
                                 .stop_token = sequence->finish.stop_token,
                                 .stop_string = stop_string ? stop_string->bytes : NULL,
                                 .stop_string_length = stop_string ? stop_string->length : 0,
                                 .adaptive = {sequence->adaptive[0], sequence->adaptive[1]},
                                 .seed_from_system = sequence->seed_from_system,
                                 .must_backtrack =
                                     sequence->finish.reason ? 0 : sequence->finish.take_back};
    /* A struct that was only zeroed does not say its size, but has at least the first fields. */
    size_t size = info->size ? info->size : TKD_END_OF(tokdraw_sequence_info, adaptive);
    tkd_write_sized(info, size, &own, sizeof own);
}

size_t tkd_backtracks_up_to(const tokdraw_sequence *sequence, size_t position) {
    size_t made = sequence->backtrack_count;
    while (made > 0 && sequence->backtracks[made - 1].start > position) made--;
    return made;
}

uint64_t tkd_noise_seed(const tokdraw_sequence *sequence) {
    size_t made = tkd_backtracks_up_to(sequence, sequence->count);
    return made ? tkd_backtrack_seed(sequence->seed, sequence->backtracks[made - 1].nth)
                : sequence->seed;
}

uint64_t tkd_stamp(const tokdraw_sequence *sequence) {
    const uint64_t parts[] = {sequence->token_hash,
                              sequence->prompt_count,
                              tkd_position(sequence),
                              tkd_noise_seed(sequence),
                              sequence->choice_index,
                              tkd_double_bits(sequence->adaptive[0]),
                              tkd_double_bits(sequence->adaptive[1])};
    uint64_t stamp = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) stamp = tkd_hash(stamp, parts[i]);
    return stamp;
}

void tokdraw_sequence_set_seed(tokdraw_sequence *sequence, uint64_t seed, uint32_t choice_index) {
    sequence->seed = seed;
    sequence->choice_index = choice_index;
    sequence->seed_from_system = false;
    /* The text up to where the last backtrack landed may have been shown. */
    size_t made = tkd_backtracks_up_to(sequence, sequence->count - (sequence->finish.cut > 0));
    if (made)
        sequence->phrases_start =
            tkd_larger(sequence->phrases_start, sequence->backtracks[made - 1].start);
    sequence->backtrack_count = 0;
}

const char *tkd_adaptive_fault(const tokdraw_sequence *sequence, const double adaptive[2]) {
    tkd_draw draw = tkd_sequence_plan(sequence)->draw;
    if (!isfinite(adaptive[0]) || !isfinite(adaptive[1])) return "both numbers must be finite";
    if (draw == TKD_DRAW_ADAPTIVE_P) {
        return adaptive[1] > 0 ? NULL : "adaptive-p's total weight must be above 0";
    }
    if (draw != TKD_DRAW_PLAIN) return adaptive[1] == 0 ? NULL : "mirostat's second number is 0";
    if (adaptive[0] == 0 && adaptive[1] == 0) return NULL;
    return "both numbers are 0 without mirostat or adaptive-p";
}

tokdraw_status tokdraw_sequence_set_adaptive(tokdraw_sequence *sequence, const double adaptive[2],
                                             tokdraw_error *error) {
    if (!sequence) return FAIL_NULL(error, "sequence");
    if (!adaptive) return FAIL_NULL(error, "adaptive");
    tkd_float_mode host = tkd_float_mode_enter();
    const char *fault = tkd_adaptive_fault(sequence, adaptive);
    tkd_float_mode_leave(host);
    if (fault) return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "adaptive state: %s", fault);
    memcpy(sequence->adaptive, adaptive, sizeof sequence->adaptive);
    return TOKDRAW_OK;
}

static bool are_same_strings(tkd_strings a, tkd_strings b) {
    bool same = a.count == b.count;
    for (size_t i = 0; same && i < a.count; i++) {
        same = a.strings[i].length == b.strings[i].length &&
               !memcmp(a.strings[i].bytes, b.strings[i].bytes, a.strings[i].length);
    }
    return same;
}

static tokdraw_status check_new_sampler(const tokdraw_sequence *sequence,
                                        const tokdraw_sampler *sampler, tokdraw_error *error) {
    if (!sequence) return FAIL_NULL(error, "sequence");
    if (!sampler) return FAIL_NULL(error, "sampler");
    if (!tkd_vocabs_equal(sampler->vocab, sequence->sampler->vocab)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the sampler has another vocabulary than the sequence");
    }
    if (sequence->finish.reason && sequence->finish.reason != TOKDRAW_FINISH_LENGTH) {
        return TKD_FAIL(error, TOKDRAW_FINISHED,
                        "the sequence has finished; roll it back or start its next turn first");
    }
    const tkd_settings *old = &sequence->sampler->settings, *given = &sampler->settings;
    const char *differs =
        old->skip_special_tokens != given->skip_special_tokens ? "skip_special_tokens"
        : old->position_offset != given->position_offset       ? "position_offset"
        : old->fresh_text != given->fresh_text && sampler->vocab->drops_first_space ? "fresh_text"
                                                                                    : NULL;
    if (!differs || tkd_output_count(sequence) == 0) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER, "%s cannot change once a turn has output",
                    differs);
}

tokdraw_status tokdraw_sequence_set_sampler(tokdraw_sequence *sequence,
                                            const tokdraw_sampler *sampler, tokdraw_error *error) {
    tokdraw_status status = check_new_sampler(sequence, sampler, error);
    if (status != TOKDRAW_OK) return status;
    const tkd_settings *old = &sequence->sampler->settings, *given = &sampler->settings;
    tokdraw_sequence changed = *sequence;
    changed.sampler = (tokdraw_sampler *)sampler;
    if (!are_same_strings(old->stop, given->stop) ||
        old->include_stop_str_in_output != given->include_stop_str_in_output) {
        changed.stop_start = changed.count;
    }
    if (!are_same_strings(old->choices, given->choices)) changed.choices_start = changed.count;
    if (!are_same_strings(old->banned_strings, given->banned_strings))
        changed.phrases_start = changed.count;
    if (old->plan.draw != given->plan.draw) reset_adaptive(&changed);
    if (!tkd_history_hand_over(sequence, &changed)) return TKD_FAIL_MEMORY(error);

    tkd_sampler_retain(sampler);
    tokdraw_sampler_free(sequence->sampler);
    *sequence = changed;
    tkd_reopen(sequence);
    return TOKDRAW_OK;
}

/* ---- Moving on and back --------------------------------------------------------------------- */

static tokdraw_status check_history_limit(const tokdraw_sequence *sequence, size_t added,
                                          tokdraw_error *error) {
    if (added <= TKD_MAX_HISTORY - sequence->count) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_LIMIT,
                    "a history is limited to %d tokens; this one has %zu and was given %zu more",
                    TKD_MAX_HISTORY, sequence->count, added);
}

/* Any output joins the prompt first. */
static tokdraw_status add_to_prompt(tokdraw_sequence *sequence, const int32_t *tokens, size_t count,
                                    tokdraw_error *error) {
    if (!tokens && count > 0) return FAIL_NULL(error, "the prompt");
    tokdraw_status status = check_history_limit(sequence, count, error);
    if (status != TOKDRAW_OK) return status;
    /* These may be the sequence's own tokens, from tokdraw_sequence_get_info, and about to move. */
    size_t own = ((uintptr_t)tokens - (uintptr_t)sequence->tokens) / sizeof *tokens;
    if (!tkd_history_reserve(sequence, count, true)) return TKD_FAIL_MEMORY(error);
    if (own < sequence->count) tokens = sequence->tokens + own;

    if (tkd_output_count(sequence) > 0 || sequence->healing.was_asked)
        tkd_history_end_turn(sequence);
    tkd_history_push(sequence, tokens, count, true);
    return TOKDRAW_OK;
}

tokdraw_status tokdraw_sequence_append_prompt(tokdraw_sequence *sequence, const int32_t *tokens,
                                              size_t count, tokdraw_error *error) {
    if (!sequence) return FAIL_NULL(error, "sequence");
    if (tkd_output_count(sequence) > 0) {
        return TKD_FAIL(
            error, TOKDRAW_BAD_INPUT,
            "the prompt cannot grow once a token has been accepted; start the next turn");
    }
    if (sequence->healing.was_asked)
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the prompt cannot grow once it has been healed");
    tokdraw_status status = add_to_prompt(sequence, tokens, count, error);
    if (status == TOKDRAW_OK && !sequence->finish.reason) tkd_reopen(sequence);
    return status;
}

tokdraw_status tokdraw_sequence_next_turn(tokdraw_sequence *sequence, const int32_t *tokens,
                                          size_t count, tokdraw_error *error) {
    if (!sequence) return FAIL_NULL(error, "sequence");
    tokdraw_status status = add_to_prompt(sequence, tokens, count, error);
    if (status != TOKDRAW_OK) return status;
    sequence->adaptive_count = 0;
    tkd_text_clear(&sequence->text);
    tkd_reopen(sequence);
    return TOKDRAW_OK;
}

static tokdraw_status check_result(const tokdraw_sequence *sequence, const tokdraw_result *result,
                                   tokdraw_error *error) {
    if (result->size < TKD_END_OF(tokdraw_result, adaptive)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the result's size is %zu, so tokdraw_sample did not write it",
                        result->size);
    }
    if (result->status != TOKDRAW_OK) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the result is of a row that failed with %s",
                        tokdraw_status_name(result->status));
    }
    if (result->stamp == tkd_stamp(sequence)) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_STALE_RESULT,
                    "the result was drawn for another sequence or state (at position %" PRIu64
                    "; this sequence is at %" PRIu64 ")",
                    result->position, tkd_position(sequence));
}

static tokdraw_status check_accept(const tokdraw_sequence *sequence, int32_t token,
                                   const tokdraw_result *result, tokdraw_error *error) {
    if (!sequence) return FAIL_NULL(error, "sequence");
    if (sequence->finish.reason != TOKDRAW_FINISH_NONE) {
        return TKD_FAIL(error, TOKDRAW_FINISHED, "the sequence has finished");
    }
    if (sequence->finish.take_back)
        return TKD_FAIL(error, TOKDRAW_CALLER_MUST_ACT, "%s", tkd_awaited_call(sequence, false));
    tokdraw_status status = result ? check_result(sequence, result, error) : TOKDRAW_OK;
    if (status != TOKDRAW_OK) return status;
    const tokdraw_vocab *vocab = sequence->sampler->vocab;
    if (!tkd_in_vocab(vocab, token)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "token %" PRId32 " is outside the vocabulary, whose ids are 0 to %" PRId32,
                        token, vocab->size - 1);
    }
    return check_history_limit(sequence, 1, error);
}

tokdraw_status tokdraw_accept(tokdraw_sequence *sequence, int32_t token,
                              const tokdraw_result *result, tokdraw_error *error) {
    tokdraw_status status = check_accept(sequence, token, result, error);
    if (status != TOKDRAW_OK) return status;
    bool adapts = tkd_sequence_plan(sequence)->draw != TKD_DRAW_PLAIN;
    if (!tkd_history_reserve(sequence, 1, false) ||
        !TKD_RESERVE(sequence->earlier_adaptive, sequence->adaptive_capacity,
                     sequence->adaptive_count + adapts)) {
        return TKD_FAIL_MEMORY(error);
    }
    status = tkd_text_reserve(sequence, 1, tkd_token_text(sequence->sampler->vocab, token).length,
                              error);
    if (status != TOKDRAW_OK) return status;

    if (adapts) {
        size_t size = sizeof sequence->adaptive;
        memcpy(sequence->earlier_adaptive[sequence->adaptive_count++], sequence->adaptive, size);
        if (result && result->token == token) memcpy(sequence->adaptive, result->adaptive, size);
    }
    bool past_min = tkd_tokens_to_min(sequence) == 0;
    tkd_history_push(sequence, &token, 1, false);
    tkd_apply_stop_rules(sequence, past_min);
    return TOKDRAW_OK;
}

static tokdraw_status check_going_back(const tokdraw_sequence *sequence, size_t count,
                                       tokdraw_error *error) {
    if (!sequence) return FAIL_NULL(error, "sequence");
    if (count <= tkd_output_count(sequence)) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "cannot roll back %zu tokens: %zu have been accepted",
                    count, tkd_output_count(sequence));
}

static void take_back(tokdraw_sequence *sequence, size_t count) {
    if (count == 0 && sequence->finish.reason && sequence->finish.reason != TOKDRAW_FINISH_CALLER)
        return;
    if (count > sequence->adaptive_count) {
        reset_adaptive(sequence);
    } else if (count > 0) {
        sequence->adaptive_count -= count;
        memcpy(sequence->adaptive, sequence->earlier_adaptive[sequence->adaptive_count],
               sizeof sequence->adaptive);
    }
    tkd_history_pop(sequence, count);
    tkd_reopen(sequence);
}

tokdraw_status tokdraw_rollback(tokdraw_sequence *sequence, size_t count, tokdraw_error *error) {
    tokdraw_status status = check_going_back(sequence, count, error);
    if (status == TOKDRAW_OK) take_back(sequence, count);
    return status;
}

tokdraw_status tokdraw_backtrack(tokdraw_sequence *sequence, size_t count, tokdraw_error *error) {
    tokdraw_status status = check_going_back(sequence, count, error);
    if (status != TOKDRAW_OK) return status;
    size_t made = sequence->backtrack_count, start = sequence->count - count;
    uint32_t nth = made ? sequence->backtracks[made - 1].nth + 1 : 1;
    if (nth == 0) return TKD_FAIL(error, TOKDRAW_LIMIT, "a sequence can backtrack 2^32 - 1 times");
    if (!TKD_RESERVE(sequence->backtracks, sequence->backtrack_capacity, made + 1))
        return TKD_FAIL_MEMORY(error);

    /* Of the earlier ones that landed here or later, only the bans at this place still matter. */
    made = tkd_backtracks_up_to(sequence, start);
    if (made && sequence->backtracks[made - 1].start == start &&
        sequence->backtracks[made - 1].banned < 0)
        made--;
    bool bans = count > 0 && count == sequence->finish.take_back;
    sequence->backtracks[made] =
        (tkd_backtrack){(uint32_t)start, nth, bans ? sequence->tokens[start] : -1,
                        tkd_history_hash(sequence, start)};
    sequence->backtrack_count = made + 1;
    take_back(sequence, count);
    return TOKDRAW_OK;
}
