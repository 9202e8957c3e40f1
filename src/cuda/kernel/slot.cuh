/* From a step's rows to requests, and from their outcomes back into the slots. */
#ifndef TKD_CUDA_SLOT_CUH
#define TKD_CUDA_SLOT_CUH

#include "cuda/kernel/history.cuh"

/* The rows of one slot: its next token's, and one for each draft. */
struct tkd_slot_rows {
    uint32_t first, count;
    bool is_malformed; /* then each row stands alone, and fails */
};

/* Where the block is. It is shared, as any register that is held across the sampling is one that
 * the sampling cannot use. */
__shared__ struct {
    tkd_slot *slot;
    tkd_slot_rows rows;
    uint32_t row;
    uint32_t count; /* the slot's, before this step */
    /* Under mirostat or adaptive-p a row needs the last one's state, so one block takes them all.
     */
    bool in_turn;
} tkd_stepping;

TKD_INLINE tkd_slot *tkd_slot_at(const tkd_launch &launch, uint32_t number) {
    return (tkd_slot *)(launch.input + number * launch.slot_bytes);
}

/* It looks at every row, since two that shared a slot unawares would race to advance it. */
TKD_INLINE tkd_slot_rows tkd_find_rows(const int32_t *slots, uint32_t count, uint32_t row,
                                       bool has_drafts) {
    struct extent {
        uint32_t first, end, count;
    } found = {UINT32_MAX, 0, 0};
    for (uint32_t other = threadIdx.x; other < count; other += TKD_THREADS) {
        if (slots[other] == slots[row])
            found = {min(found.first, other), other + 1, found.count + 1};
    }
    found = tkd_block_reduce(found, [](extent a, extent b) {
        return extent{min(a.first, b.first), max(a.end, b.end), a.count + b.count};
    });
    if (found.end - found.first != found.count || (found.count > 1 && !has_drafts)) {
        return {row, 1, true};
    }
    return {found.first, found.count, false};
}

TKD_INLINE tokdraw_status tkd_check_row(const tkd_slot &slot, const tokdraw_cuda_rows &rows,
                                        tkd_slot_rows own, uint32_t depth) {
    if (own.is_malformed) return TOKDRAW_BAD_INPUT;
    if (slot.state == TKD_SLOT_FINISHED) return TOKDRAW_FINISHED;
    if (rows.positions && rows.positions[own.first] != (int64_t)slot.count - 1) {
        return TOKDRAW_STALE_RESULT;
    }
    return slot.count + depth < slot.capacity ? TOKDRAW_OK : TOKDRAW_LIMIT;
}

/* For one thread. Moves the block's copy of the slot past the drafts before its row. */
TKD_INLINE void tkd_assume_drafts(tkd_request *request, const int32_t *drafts, uint32_t depth) {
    tkd_slot &slot = request->slot;
    /* All the blocks that write here write the same, past the history's end. */
    int32_t *history = tkd_listed<int32_t>(request, slot.history);
    tkd_slot_decay &decay = slot.top_p_decay;
    for (uint32_t i = 0; i < depth; i++) {
        if (history) atomicExch(&history[slot.count], drafts[i]);
        slot.count++;
        if (tkd_is_listed(request, decay.reset_ids, drafts[i])) decay.since = slot.count;
    }
    if (slot.rules_on >> TKD_RULE_TOP_P_DECAY & 1) {
        double &top_p = slot.job.plan.top_p;
        top_p = tkd_decayed_top_p(top_p, decay.factor, decay.least, slot.count - decay.since);
    }
    slot.job.noise.position += slot.count;
    const tkd_later_seed *later = tkd_listed<tkd_later_seed>(request, slot.later_seeds.at);
    for (size_t i = 0; i < slot.later_seeds.count && later[i].start <= slot.count; i++) {
        slot.job.noise.seed = later[i].seed;
        slot.mark.from = later[i].start + slot.mark.width;
    }
    if (slot.job.forced.count == 0 || slot.count + 1 != slot.max_count) {
        slot.job.forced = {slot.forced_bos, slot.forced_bos && slot.count == slot.prompt_count};
    }
}

/* The slot has been fetched. */
TKD_OUTLINE void tkd_load_slot_row(tkd_request *request, const tkd_launch &launch) {
    tkd_block_update([&] {
        const tokdraw_cuda_rows &rows = launch.rows;
        tkd_job &job = request->job;
        tkd_slot_rows own = tkd_stepping.rows;
        uint32_t row = tkd_stepping.row, depth = row - own.first;
        if (tkd_stepping.in_turn && depth > 0) {
            memcpy(job.adaptive, launch.outcomes[row - 1].adaptive, sizeof job.adaptive);
        }
        tkd_row given = {};
        given.logits = (const char *)rows.logits + row * rows.row_stride;
        given.dtype = rows.dtype;
        given.mask = rows.masks ? rows.masks + row * rows.mask_words : NULL;
        given.mask_words = rows.mask_words < UINT32_MAX ? (uint32_t)rows.mask_words : UINT32_MAX;
        tkd_set_up_request(request, tkd_check_row(request->slot, rows, own, depth), given,
                           (char *)tkd_stepping.slot,
                           launch.scratch +
                               row * tkd_scratch_before(TKD_PART_END, job.plan.vocab_size));
        if (!request->status) {
            tkd_assume_drafts(request, depth ? rows.drafts + own.first + 1 : NULL, depth);
        }
        request->is_slot = true;
        request->texts = launch.texts;
        request->probs = request->logprobs = NULL;
        request->kept_room = 0;
        request->top = rows.top_logprobs + row * rows.top_count;
        size_t wanted = job.plan.top_logprobs > 0 ? (size_t)job.plan.top_logprobs : 0;
        request->top_room = (uint32_t)(wanted < rows.top_count ? wanted : rows.top_count);
    });
}

TKD_INLINE void tkd_pad_top(tkd_request *request, size_t top_count) {
    if (top_count == 0) return;
    __syncthreads();
    for (size_t i = request->outcome.top_count + threadIdx.x; i < top_count; i += TKD_THREADS) {
        request->top[i] = {-1, -INFINITY};
    }
}

/* For one thread. Returns whether the token finishes the sequence. */
TKD_INLINE bool tkd_accept_token(const tkd_request *request, tkd_slot *slot, uint32_t count,
                                 const tkd_outcome &outcome) {
    const tkd_slot &own = request->slot;
    if (own.history) tkd_listed<int32_t>(request, own.history)[count] = outcome.token;
    slot->count = count + 1;
    if (tkd_is_listed(request, own.top_p_decay.reset_ids, outcome.token))
        slot->top_p_decay.since = count + 1;
    memcpy(slot->job.adaptive, outcome.adaptive, sizeof outcome.adaptive);
    bool finishes = count + 1 == own.max_count ||
                    tkd_is_listed(request, own.finishing_ids[0], outcome.token) ||
                    tkd_is_listed(request, own.finishing_ids[1], outcome.token);
    if (finishes) slot->state = TKD_SLOT_FINISHED;
    return finishes;
}

/* For one thread, once every block of these rows has been counted in: none will read the slot
 * again. It accepts each row's token for as long as the drafts match. */
TKD_OUTLINE void tkd_accept_rows(const tkd_request *request, const tkd_launch &launch) {
    tkd_slot_rows own = tkd_stepping.rows;
    uint32_t count = tkd_stepping.count;
    const tokdraw_cuda_rows &rows = launch.rows;
    tokdraw_status stopped = TOKDRAW_OK;
    for (uint32_t row = own.first, end = row + own.count; row < end; row++) {
        const tkd_outcome &outcome = own.count == 1 ? request->outcome : launch.outcomes[row];
        tokdraw_status status = stopped ? stopped : outcome.status;
        if (status) {
            stopped = status == TOKDRAW_FINISHED ? status : TOKDRAW_STALE_RESULT;
        } else if (tkd_accept_token(request, tkd_stepping.slot, count++, outcome)) {
            stopped = TOKDRAW_FINISHED;
        } else if (row + 1 < end && rows.drafts[row + 1] != outcome.token) {
            stopped = TOKDRAW_STALE_RESULT;
        }
        if (rows.tokens) rows.tokens[row] = status ? -1 : outcome.token;
        if (rows.tokens64) rows.tokens64[row] = status ? -1 : outcome.token;
        if (rows.statuses) rows.statuses[row] = status;
        if (rows.logprobs) rows.logprobs[row] = status ? NAN : outcome.logprob;
        for (size_t i = 0; rows.adaptive && i < 2; i++) {
            rows.adaptive[2 * (size_t)row + i] = outcome.adaptive[i];
        }
    }
}

#endif
