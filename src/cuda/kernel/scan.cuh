/* The one pass over a whole row, which several blocks may share. It records each group's maximum,
 * and its mass if a cut will ask for that, and notices NaN. */
#ifndef TKD_CUDA_SCAN_CUH
#define TKD_CUDA_SCAN_CUH

#include "cuda/kernel/history.cuh"

constexpr uint32_t TKD_PIECES_IN_FLIGHT = TKD_TILE / TKD_PIECE / TKD_THREADS;

/* Edits whole groups, starting afresh from the caller's logits. */
TKD_OUTLINE void tkd_edit_range(tkd_request *request, uint32_t first, uint32_t count) {
    const tkd_row *row = &request->row;
    if (!row->edited) return;
    tkd_block_update([&] {
        request->edit_first = first;
        request->edit_count = min(count, row->size - first);
    });
    for (uint32_t i = threadIdx.x; i * 32 < request->edit_count; i += TKD_THREADS) {
        row->edited[first / 32 + i] = 0;
    }
    __syncthreads();
    if (request->job.forced.count > 0 && tkd_force(request)) return;
    if (request->job.chain_count > 0) tkd_apply_chains(request);
    if (request->is_slot) tkd_apply_history_rules(request);
}

TKD_INLINE void tkd_store_mass(const tkd_row *row, uint32_t index, tkd_piece piece, float maximum) {
    float mass = 0, moment = 0, rate = row->rate;
    for (float logit : piece.logit) {
        float bits = tkd_bits_below(maximum, logit, rate), weight = exp2f(-bits);
        mass += weight;
        moment = fmaf(weight, bits, moment);
    }
    auto add = [](float a, float b) { return a + b; };
    tkd_store_for_group(row->masses, row->groups, index, mass, add);
    tkd_store_for_group(row->moments, row->groups, index, moment, add);
}

/* Returns whether this thread met a NaN. `raw_maxima` may be NULL. */
TKD_INLINE bool tkd_scan_tile(const tkd_row *row, float *raw_maxima, uint32_t tile) {
    uint32_t first = tile * (TKD_TILE / TKD_PIECE) + threadIdx.x;
    uint32_t edited[TKD_PIECES_IN_FLIGHT], allowed[TKD_PIECES_IN_FLIGHT];
    tkd_piece pieces[TKD_PIECES_IN_FLIGHT];
    TKD_UNROLL
    for (uint32_t i = 0; i < TKD_PIECES_IN_FLIGHT; i++) {
        edited[i] = tkd_edited_bits(row, first + i * TKD_THREADS);
        allowed[i] = tkd_allowed_bits(row, first + i * TKD_THREADS, edited[i]);
    }
    tkd_load_pieces(row, first, pieces);

    bool met_nan = false;
    TKD_UNROLL
    for (uint32_t i = 0; i < TKD_PIECES_IN_FLIGHT; i++) {
        uint32_t index = first + i * TKD_THREADS;
        for (float logit : pieces[i].logit) met_nan |= logit != logit;
        if (raw_maxima) tkd_store_maximum(raw_maxima, row->groups, index, pieces[i]);
        if (edited[i]) pieces[i] = tkd_with_edits(pieces[i], row->values, index, edited[i]);
    }
    TKD_UNROLL
    for (uint32_t i = 0; i < TKD_PIECES_IN_FLIGHT; i++) {
        uint32_t index = first + i * TKD_THREADS;
        if (allowed[i] != 0xFF) pieces[i] = tkd_masked(pieces[i], allowed[i]);
        float maximum = tkd_store_maximum(row->maxima, row->groups, index, pieces[i]);
        if (row->masses) tkd_store_mass(row, index, pieces[i], maximum);
    }
    return met_nan;
}

/* Returns whether this thread met a NaN. */
TKD_OUTLINE bool tkd_scan_slice(tkd_request *request, uint32_t slice, uint32_t slices) {
    uint32_t tiles = (request->row.size + TKD_TILE - 1) / TKD_TILE;
    uint32_t first = slice * tiles / slices, end = (slice + 1) * tiles / slices;
    if (first == end) return false;
    tkd_edit_range(request, first * TKD_TILE, (end - first) * TKD_TILE);
    bool met_nan = false;
    for (uint32_t tile = first; tile < end; tile++) {
        met_nan |= tkd_scan_tile(&request->row, request->raw.maxima, tile);
    }
    return met_nan;
}

#endif
