/* Editing single tokens. A block edits only those of its own slice, before it scans them, so the
 * scan sees the row as the stages will. */
#ifndef TKD_CUDA_EDIT_CUH
#define TKD_CUDA_EDIT_CUH

#include "cuda/kernel/request.cuh"

/* False for an id outside the vocabulary too. */
TKD_INLINE bool tkd_is_in_range(const tkd_request *request, int32_t token) {
    return (uint32_t)token - request->edit_first < request->edit_count;
}

TKD_INLINE float tkd_given_logit(const tkd_row *row, int32_t token) {
    return tkd_read_logit(row->logits, row->dtype, (size_t)token);
}

/* Returns whether it was edited already. */
TKD_INLINE bool tkd_mark_edited(const tkd_row *row, int32_t token) {
    uint32_t bit = 1u << token % 32;
    return atomicOr(&row->edited[token / 32], bit) & bit;
}

/* Several threads may set one token at once, to the same value. */
TKD_INLINE void tkd_set_logit(const tkd_row *row, int32_t token, float logit) {
    tkd_mark_edited(row, token);
    atomicExch(&row->values[token], logit);
}

TKD_INLINE bool tkd_holds(const tkd_request *request, uint32_t place) {
    if (!request->is_slot) return true;
    const tkd_slot &slot = request->slot;
    tkd_condition when = tkd_listed<tkd_condition>(request, slot.conditions)[place];
    if (slot.count < when.least || slot.count > when.most) return false;
    for (uint32_t i = when.length; i-- > 0;) {
        int32_t token = tkd_listed<int32_t>(request, slot.history)[slot.count - when.length + i];
        if (token != tkd_listed<int32_t>(request, slot.beginnings)[when.first + i]) return false;
    }
    return true;
}

/* The edits that the host has listed. They come before any others. */
TKD_OUTLINE void tkd_apply_chains(const tkd_request *request) {
    const tkd_linked_edit *links = tkd_listed<tkd_linked_edit>(request, request->job.edits);
    for (uint32_t chain = threadIdx.x; chain < request->job.chain_count; chain += TKD_THREADS) {
        int32_t token = links[chain].edit.token;
        if (!tkd_is_in_range(request, token)) continue;
        float logit = tkd_given_logit(&request->row, token);
        uint32_t place = chain;
        do {
            tkd_edit edit = links[place].edit;
            bool gives_way = request->without_min_tokens && edit.rule == TKD_RULE_MIN_TOKENS;
            if (!gives_way && tkd_holds(request, place)) logit = tkd_apply_edit(logit, edit);
        } while ((place = links[place].next));
        tkd_set_logit(&request->row, token, logit);
    }
    __syncthreads();
}

/* Returns whether the input and the request's mask allow a forced token, in any slice. The row then
 * holds nothing else. */
TKD_OUTLINE bool tkd_force(tkd_request *request) {
    tkd_row *row = &request->row;
    bool possible = false;
    for (size_t i = threadIdx.x; i < request->job.forced.count; i += TKD_THREADS) {
        int32_t token = tkd_listed<int32_t>(request, request->job.forced.at)[i];
        bool allowed = tkd_mask_bits(row, (uint32_t)token / TKD_PIECE) >> token % TKD_PIECE & 1;
        if (!allowed || !(tkd_given_logit(row, token) > -INFINITY)) continue;
        possible = true;
        if (tkd_is_in_range(request, token)) tkd_set_logit(row, token, 0);
    }
    if (!__syncthreads_or(possible)) return false;
    tkd_block_update([&] { row->only_edited = true; });
    return true;
}

#endif
