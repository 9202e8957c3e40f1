/* The rules that read a slot's history: sequence/rules/, for a thread block. Each step goes through
 * a rule's window afresh, so nothing has to be kept up, or taken back after a draft. */
#ifndef TKD_CUDA_HISTORY_CUH
#define TKD_CUDA_HISTORY_CUH

#include "cuda/kernel/edit.cuh"
#include "cuda/kernel/visit.cuh"

/* The tokens from `first` up to `end` of an array. */
struct tkd_window_of_tokens {
    const int32_t *tokens;
    uint32_t first, end;
};

TKD_INLINE const int32_t *tkd_history_of(const tkd_request *request) {
    return tkd_listed<int32_t>(request, request->slot.history);
}

/* The ids are in ascending order. */
TKD_OUTLINE bool tkd_is_listed(const tkd_request *request, tkd_list list, int32_t token) {
    const int32_t *ids = tkd_listed<int32_t>(request, list.at);
    for (uint32_t low = 0, high = (uint32_t)list.count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (ids[middle] == token) return true;
        if (ids[middle] < token) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return false;
}

/* How many tokens before `follower` equal the history's last, given that `length` do. */
TKD_INLINE uint32_t tkd_match_length(const tkd_request *request, const int32_t *follower,
                                     uint32_t length, uint32_t limit) {
    const int32_t *end = tkd_history_of(request) + request->slot.count;
    while (length < limit && *(follower - length - 1) == *(end - length - 1)) length++;
    return length;
}

/* ---- DRY's breakers -------------------------------------------------------------------------- */

TKD_INLINE bool tkd_has_text(const tkd_request *request, int32_t token) {
    return (uint32_t)token < request->row.size;
}

/* Whether the text before `byte`, which lies in tokens[last], ends with this breaker. */
TKD_INLINE bool tkd_text_ends_with(const tkd_request *request, const int32_t *tokens, uint32_t last,
                                   size_t byte, const tkd_breaker *breaker) {
    const tkd_texts &texts = request->texts;
    for (uint32_t left = breaker->length; left > 0; left--) {
        while (byte == texts.offsets[tokens[last]]) {
            if (last == 0 || !tkd_has_text(request, tokens[--last])) return false;
            byte = texts.offsets[tokens[last] + 1];
        }
        if (texts.bytes[--byte] != breaker->bytes[left - 1]) return false;
    }
    return true;
}

/* Whether a breaker ends in the last of these tokens. It may begin in earlier ones. */
TKD_OUTLINE bool tkd_ends_breaker(const tkd_request *request, const int32_t *tokens,
                                  uint32_t last) {
    const tkd_slot_dry &dry = request->slot.dry;
    if (tkd_is_listed(request, dry.breaker_ids, tokens[last])) return true;
    if (dry.breakers.count == 0 || !tkd_has_text(request, tokens[last])) return false;
    const size_t *offsets = request->texts.offsets + tokens[last];
    for (size_t byte = offsets[0]; byte < offsets[1]; byte++) {
        uint8_t value = (uint8_t)request->texts.bytes[byte];
        if (!(dry.last_bytes[value / 32] >> value % 32 & 1)) continue;
        for (size_t i = 0; i < dry.breakers.count; i++) {
            const tkd_breaker *breaker = tkd_listed<tkd_breaker>(request, dry.breakers.at) + i;
            if (tkd_text_ends_with(request, tokens, last, byte + 1, breaker)) return true;
        }
    }
    return false;
}

/* The longest repeat to look for: it crosses no breaker, and no id outside the vocabulary. */
TKD_OUTLINE uint32_t tkd_dry_reach(const tkd_request *request) {
    const tkd_slot &slot = request->slot;
    uint32_t most = min(slot.dry.longest, slot.count - slot.placeholder_end), reach = most;
    for (uint32_t start = 0; start < most && reach == most; start += TKD_THREADS) {
        uint32_t back = start + threadIdx.x;
        bool breaks = back < most &&
                      tkd_ends_breaker(request, tkd_history_of(request), slot.count - 1 - back);
        reach = tkd_block_least(breaks ? back : most);
    }
    return reach;
}

/* ---- The tally: a hash table in shared memory, for one class of tokens at a time ------------- */

constexpr uint32_t TKD_NO_TOKEN = UINT32_MAX, TKD_TALLY_BITS = 11, TKD_MOST_PROBES = 32;
static_assert(1 << TKD_TALLY_BITS == TKD_LIST_MOST, "the tally fills its room");

/* The tokens whose hash starts with these `bits` bits. */
struct tkd_token_class {
    uint32_t bits, prefix;
    bool overflowed; /* on this thread */
};

/* The token's count, which starts at 0; or NULL if it is not of this class, or there is no room. */
TKD_INLINE uint32_t *tkd_tally_enter(const tkd_request *request, tkd_token_class &tokens,
                                     int32_t token) {
    uint64_t hash = (uint64_t)((uint32_t)token * 0x9E3779B1u) << tokens.bits;
    if (!tkd_is_in_range(request, token) || hash >> 32 != tokens.prefix) return NULL;
    uint32_t home = (uint32_t)hash >> (32 - TKD_TALLY_BITS);
    for (uint32_t probe = 0; probe < TKD_MOST_PROBES && !tokens.overflowed; probe++) {
        tkd_tallied *entry = &tkd_room.tally[(home + probe) % TKD_LIST_MOST];
        uint32_t found = atomicCAS(&entry->token, TKD_NO_TOKEN, (uint32_t)token);
        if (found == TKD_NO_TOKEN || found == (uint32_t)token) return &entry->count;
    }
    tokens.overflowed = true;
    return NULL;
}

/* Counts each token of the window. These two return whether this thread ran out of room. */
TKD_OUTLINE bool tkd_tally_tokens(const tkd_request *request, tkd_token_class tokens,
                                  tkd_window_of_tokens window) {
    constexpr uint32_t in_flight = 4;
    for (uint32_t at = window.first + threadIdx.x; at < window.end && !tokens.overflowed;) {
        int32_t loaded[in_flight];
        TKD_UNROLL
        for (uint32_t i = 0; i < in_flight; i++, at += TKD_THREADS) {
            loaded[i] = at < window.end ? window.tokens[at] : -1;
        }
        TKD_UNROLL
        for (uint32_t i = 0; i < in_flight; i++) {
            uint32_t *count = tkd_tally_enter(request, tokens, loaded[i]);
            if (count) atomicAdd(count, 1u);
        }
    }
    return tokens.overflowed;
}

/* Gives each token the length of the longest repeat that it has followed. The latest positions go
 * first, so that in a loop the earlier ones find that they cannot do better. */
TKD_OUTLINE bool tkd_tally_repeats(const tkd_request *request, tkd_token_class tokens,
                                   tkd_window_of_tokens window, uint32_t longest) {
    uint32_t allowed = request->slot.dry.allowed;
    for (uint32_t back = 1 + threadIdx.x; window.first + back < window.end; back += TKD_THREADS) {
        const int32_t *follower = window.tokens + window.end - back;
        uint32_t limit = min(window.end - back - window.first, longest);
        if (tkd_match_length(request, follower, 0, min(limit, allowed)) < allowed) continue;
        uint32_t *length = tkd_tally_enter(request, tokens, *follower);
        if (!length || atomicMax(length, allowed) >= limit) continue;
        atomicMax(length, tkd_match_length(request, follower, allowed, limit));
    }
    return tokens.overflowed;
}

/* Turns an entry's count into its edit's value, or strikes it out. */
TKD_OUTLINE void tkd_value_entry(const tkd_request *request, tkd_rule rule, tkd_tallied *entry) {
    const tkd_slot &slot = request->slot;
    int32_t token = (int32_t)entry->token;
    float value = slot.encoder_repetition;
    bool spared = false;
    if (rule == TKD_RULE_DRY) {
        value = tkd_dry_bias(slot.dry.multiplier, slot.dry.base, entry->count - slot.dry.allowed);
        spared = tkd_ends_breaker(request, (const int32_t *)&entry->token, 0);
    } else if (rule != TKD_RULE_ENCODER_REPETITION) {
        value = slot.repetition;
        if (rule == TKD_RULE_FREQUENCY) {
            value = tkd_frequency_bias(entry->count, slot.frequency, slot.presence);
        }
        spared = tkd_is_listed(request, slot.exempt_ids, token);
    }
    *entry = {spared ? TKD_NO_TOKEN : entry->token, tkd_float_bits(value)};
}

/* Each token is one thread's, which has all its loads in flight together. */
TKD_INLINE void tkd_apply_tally(const tkd_request *request, tkd_rule rule) {
    constexpr uint32_t count = TKD_LIST_MOST / TKD_THREADS;
    const tkd_row *row = &request->row;
    tkd_tallied *entries = &tkd_room.tally[threadIdx.x];
    TKD_NO_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        tkd_tallied *entry = &entries[i * TKD_THREADS];
        if (entry->token != TKD_NO_TOKEN) tkd_value_entry(request, rule, entry);
    }
    float given[count] = {};
    bool again[count] = {};
    TKD_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        int32_t token = (int32_t)entries[i * TKD_THREADS].token;
        if (token < 0) continue;
        given[i] = tkd_given_logit(row, token);
        again[i] = tkd_mark_edited(row, token);
    }
    bool adds = rule == TKD_RULE_FREQUENCY || rule == TKD_RULE_DRY;
    TKD_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        tkd_tallied entry = entries[i * TKD_THREADS];
        if (entry.token == TKD_NO_TOKEN) continue;
        tkd_edit edit = {0, tkd_bits_float(entry.count),
                         (uint8_t)(adds ? TKD_EDIT_ADD : TKD_EDIT_PENALISE), 0};
        float *value = &row->values[entry.token];
        *value = tkd_apply_edit(again[i] ? *value : given[i], edit);
    }
}

/* A class that overflows is split in two. That ends, as the hash is one to one: from 21 bits on,
 * every token has a home of its own. `longest` is for DRY. */
TKD_OUTLINE void tkd_penalise(const tkd_request *request, tkd_rule rule,
                              tkd_window_of_tokens window, uint32_t longest) {
    if (window.first >= window.end) return;
    for (tkd_token_class tokens = {}; tokens.prefix >> tokens.bits == 0;) {
        for (uint32_t i = threadIdx.x; i < TKD_LIST_MOST; i += TKD_THREADS) {
            tkd_room.tally[i] = {TKD_NO_TOKEN, 0};
        }
        __syncthreads();
        if (__syncthreads_or(rule == TKD_RULE_DRY
                                 ? tkd_tally_repeats(request, tokens, window, longest)
                                 : tkd_tally_tokens(request, tokens, window))) {
            tokens = {tokens.bits + 1, 2 * tokens.prefix, false};
        } else {
            tkd_apply_tally(request, rule);
            tokens.prefix++;
        }
    }
    __syncthreads();
}

/* ---- The rules ------------------------------------------------------------------------------- */

/* The history's last `length` tokens. */
TKD_INLINE tkd_window_of_tokens tkd_recent(const tkd_request *request, uint32_t length,
                                           bool has_prompt) {
    const tkd_slot &slot = request->slot;
    uint32_t first = slot.count - min(length, slot.count);
    return {tkd_history_of(request), has_prompt ? first : max(first, slot.prompt_count),
            slot.count};
}

/* Without `encoder_tokens`, the prompt stands in for them. */
TKD_INLINE tkd_window_of_tokens tkd_encoder_input(const tkd_request *request) {
    const tkd_slot &slot = request->slot;
    if (!slot.has_encoder_tokens) return {tkd_history_of(request), 0, slot.prompt_count};
    return {tkd_listed<int32_t>(request, slot.encoder_tokens.at), 0,
            (uint32_t)slot.encoder_tokens.count};
}

TKD_OUTLINE void tkd_decay_length(const tkd_request *request) {
    const tkd_slot &slot = request->slot;
    double past = (double)(slot.count - slot.prompt_count) - slot.decay_start;
    for (size_t i = threadIdx.x; past > 0 && i < slot.end_ids.count; i += TKD_THREADS) {
        int32_t token = tkd_listed<int32_t>(request, slot.end_ids.at)[i];
        if (!tkd_is_in_range(request, token)) continue;
        const tkd_row *row = &request->row;
        float logit =
            tkd_mark_edited(row, token) ? row->values[token] : tkd_given_logit(row, token);
        row->values[token] = tkd_apply_edit(
            logit, {token, tkd_length_boost(slot.decay_factor, past), TKD_EDIT_BOOST, 0});
    }
    __syncthreads();
}

/* Bans each token of the source that follows the history's last `context` tokens. */
TKD_OUTLINE void tkd_ban_ngrams(const tkd_request *request, tkd_window_of_tokens source,
                                uint32_t context) {
    if (context > request->slot.count - request->slot.placeholder_end) return;
    for (uint32_t at = context + threadIdx.x; at < source.end; at += TKD_THREADS) {
        const int32_t *follower = source.tokens + at;
        if (tkd_is_in_range(request, *follower) &&
            tkd_match_length(request, follower, 0, context) == context) {
            tkd_set_logit(&request->row, *follower, -INFINITY);
        }
    }
    __syncthreads();
}

/* Gives the job a Gumbel watermark's noise, unless its context is short or has been used. */
TKD_OUTLINE void tkd_key_noise(tkd_request *request) {
    const tkd_slot &slot = request->slot;
    const tkd_slot_mark &mark = slot.mark;
    if (!(slot.rules_on >> TKD_RULE_WATERMARK & 1) || slot.count < mark.from) return;
    const int32_t *history = tkd_history_of(request);
    uint32_t first = max(mark.start + mark.width, slot.count - min(mark.reach, slot.count));
    bool is_used = false;
    for (uint32_t at = first + threadIdx.x; at < slot.count; at += TKD_THREADS) {
        is_used |= tkd_match_length(request, history + at, 0, mark.width) == mark.width;
    }
    if (__syncthreads_or(is_used)) return;
    tkd_block_update([&] {
        tkd_job &job = request->job;
        bool takes_second = tkd_coin(job.noise, TKD_COIN_SECOND_KEY) < mark.second_share;
        job.is_keyed = true;
        job.keyed = tkd_gumbel_noise(mark.keys[takes_second], history + slot.count - mark.width,
                                     mark.width);
    });
}

/* In the order of TKD_RULES. */
TKD_INLINE void tkd_apply_history_rules(const tkd_request *request) {
    const tkd_slot &slot = request->slot;
    auto has = [&](tkd_rule rule) { return slot.rules_on >> rule & 1; };
    if (has(TKD_RULE_ENCODER_REPETITION)) {
        tkd_penalise(request, TKD_RULE_ENCODER_REPETITION, tkd_encoder_input(request), 0);
    }
    if (has(TKD_RULE_REPETITION)) {
        tkd_penalise(request, TKD_RULE_REPETITION,
                     tkd_recent(request, slot.penalty_window, slot.repetition_has_prompt), 0);
    }
    if (has(TKD_RULE_FREQUENCY)) {
        tkd_penalise(request, TKD_RULE_FREQUENCY,
                     tkd_recent(request, slot.penalty_window, slot.frequency_has_prompt), 0);
    }
    if (has(TKD_RULE_DRY)) {
        uint32_t reach = tkd_dry_reach(request);
        if (reach >= slot.dry.allowed) {
            tkd_penalise(request, TKD_RULE_DRY, tkd_recent(request, slot.dry.window, true), reach);
        }
    }
    if (has(TKD_RULE_LENGTH_DECAY)) tkd_decay_length(request);
    if (has(TKD_RULE_NO_REPEAT_NGRAM)) {
        tkd_ban_ngrams(request, tkd_recent(request, UINT32_MAX, true), slot.ngram_context);
    }
    if (has(TKD_RULE_ENCODER_NO_REPEAT_NGRAM)) {
        tkd_ban_ngrams(request, tkd_encoder_input(request), slot.encoder_ngram_context);
    }
}

#endif
