/* A row of logits as the sampler sees it. The caller's memory is read in place, and widened and
 * masked on the way; only the tokens that have edits come from elsewhere. */
#ifndef TKD_CUDA_ROW_CUH
#define TKD_CUDA_ROW_CUH

#include "cuda/kernel/block.cuh"
#include "rules/dtype.h"
#include "rules/score.h"

#include <cuda_fp16.h>

/* A thread loads a piece: 16 or 32 adjacent bytes. Eight adjacent threads cover a group. */
constexpr uint32_t TKD_PIECE = 8, TKD_PIECES_PER_GROUP = TKD_GROUP / TKD_PIECE;

struct alignas(16) tkd_piece {
    float logit[TKD_PIECE];
};

struct tkd_row {
    const void *logits;
    tokdraw_dtype dtype;
    uint32_t size, groups;
    bool in_scratch;    /* the kernel wrote `logits` itself, as whole groups of f32 */
    bool only_edited;   /* all other tokens read as -inf, and `allowed` does not apply */
    bool only_infinite; /* +inf reads as 0, and all else as -inf */
    uint32_t mask_words;
    const uint32_t *mask, *allowed; /* either may be NULL */
    uint32_t *edited;               /* a bit for each token whose logit is in `values`; or NULL */
    float *values;
    float *maxima; /* of each group */
    /* NULL, or each group's sum of 2^-x and of x 2^-x, where x is `rate` times a token's distance
     * below the group's maximum. estimate.cuh says how good they are. */
    float *masses, *moments;
    float rate;
};

/* How many bits a logit lies below a higher one, held where every weight is 0 anyway. */
TKD_INLINE float tkd_bits_below(float highest, float logit, float rate) {
    return fminf((highest - logit) * rate, -(float)TKD_LOWEST_EXPONENT);
}

/* ---- The caller's logits. __ldg is right for these alone, as the kernel never writes them ---- */

template <tokdraw_dtype DTYPE> TKD_INLINE float tkd_widen(uint32_t bits) {
    if (DTYPE == TOKDRAW_F32) return tkd_bits_float(bits);
    if (DTYPE == TOKDRAW_BF16) return tkd_widen_bf16((uint16_t)bits);
    return __half2float(__ushort_as_half((uint16_t)bits));
}

/* A piece that starts `skew` bytes into its first vector takes one vector more, which its
 * neighbour loads too, and is shifted into place. */
template <tokdraw_dtype DTYPE, bool SKEWED>
TKD_INLINE tkd_piece tkd_load_vectors(const uint4 *aligned, uint32_t skew, uint32_t index,
                                      bool wanted) {
    constexpr uint32_t vectors = DTYPE == TOKDRAW_F32 ? 2 : 1, count = 4 * (vectors + SKEWED);
    uint32_t words[count];
    for (uint32_t i = 0; i < count; i += 4) {
        uint4 vector = {};
        if (wanted) vector = __ldg(aligned + (size_t)index * vectors + i / 4);
        words[i] = vector.x;
        words[i + 1] = vector.y;
        words[i + 2] = vector.z;
        words[i + 3] = vector.w;
    }
    if (SKEWED) {
        for (uint32_t i = 0; i + 2 < count; i++) words[i] = skew & 8 ? words[i + 2] : words[i];
        for (uint32_t i = 0; i + 1 < count; i++) words[i] = skew & 4 ? words[i + 1] : words[i];
        for (uint32_t i = 0; i + 1 < count; i++) {
            words[i] = __funnelshift_r(words[i], words[i + 1], skew % 4 * 8);
        }
    }
    tkd_piece piece;
    for (uint32_t i = 0; i < TKD_PIECE; i++) {
        piece.logit[i] = tkd_widen<DTYPE>(vectors == 2 ? words[i] : words[i / 2] >> i % 2 * 16);
    }
    return piece;
}

/* For the pieces at a row's ends, whose vectors would reach outside it. It shifts logits in one at
 * a time, which takes the least code and the fewest registers. */
TKD_INLINE tkd_piece tkd_load_bytes(const tkd_row *row, uint32_t index) {
    tkd_piece piece = {};
    TKD_NO_UNROLL
    for (uint32_t token = index * TKD_PIECE; token < (index + 1) * TKD_PIECE; token++) {
        for (uint32_t i = 0; i + 1 < TKD_PIECE; i++) piece.logit[i] = piece.logit[i + 1];
        piece.logit[TKD_PIECE - 1] =
            token < row->size ? tkd_read_logit(row->logits, row->dtype, token) : -INFINITY;
    }
    return piece;
}

/* Whether a piece's vectors lie within the row. */
TKD_INLINE bool tkd_is_inner(const tkd_row *row, uint32_t index, bool skewed) {
    uint32_t whole = row->size / TKD_PIECE;
    return skewed ? index > 0 && index + 1 < whole : index < whole;
}

template <tokdraw_dtype DTYPE, bool SKEWED, uint32_t COUNT>
TKD_INLINE void tkd_load_as(const tkd_row *row, uint32_t first, tkd_piece (&pieces)[COUNT]) {
    uint32_t skew = (uint32_t)((uintptr_t)row->logits % sizeof(uint4));
    const uint4 *aligned = (const uint4 *)((uintptr_t)row->logits - skew);
    TKD_UNROLL
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t index = first + i * TKD_THREADS;
        pieces[i] =
            tkd_load_vectors<DTYPE, SKEWED>(aligned, skew, index, tkd_is_inner(row, index, SKEWED));
    }
}

template <bool SKEWED, uint32_t COUNT>
TKD_INLINE void tkd_load_inner(const tkd_row *row, uint32_t first, tkd_piece (&pieces)[COUNT]) {
    if (row->dtype == TOKDRAW_F32) return tkd_load_as<TOKDRAW_F32, SKEWED>(row, first, pieces);
    if (row->dtype == TOKDRAW_F16) return tkd_load_as<TOKDRAW_F16, SKEWED>(row, first, pieces);
    return tkd_load_as<TOKDRAW_BF16, SKEWED>(row, first, pieces);
}

/* Loads every TKD_THREADS-th piece from `first`. Past the row's end is -inf, and is not read. */
template <uint32_t COUNT>
TKD_INLINE void tkd_load_pieces(const tkd_row *row, uint32_t first, tkd_piece (&pieces)[COUNT]) {
    bool skewed = (uintptr_t)row->logits % sizeof(uint4);
    if (skewed) {
        tkd_load_inner<true>(row, first, pieces);
    } else {
        tkd_load_inner<false>(row, first, pieces);
    }
    TKD_UNROLL
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t index = first + i * TKD_THREADS;
        if (tkd_is_inner(row, index, skewed)) continue;
        for (float &logit : pieces[i].logit) logit = -INFINITY;
        if (index * TKD_PIECE < row->size) pieces[i] = tkd_load_bytes(row, index);
    }
}

/* ---- Masks and edits, as a piece's bits ------------------------------------------------------ */

/* The request's own mask. */
TKD_INLINE uint32_t tkd_mask_bits(const tkd_row *row, uint32_t index) {
    if (!row->mask) return 0xFF;
    return index / 4 < row->mask_words ? __ldg(row->mask + index / 4) >> index % 4 * 8 & 0xFF : 0;
}

TKD_INLINE uint32_t tkd_edited_bits(const tkd_row *row, uint32_t index) {
    if (!row->edited || index * TKD_PIECE >= row->size) return 0;
    return row->edited[index / 4] >> index % 4 * 8 & 0xFF;
}

TKD_INLINE uint32_t tkd_allowed_bits(const tkd_row *row, uint32_t index, uint32_t edited) {
    if (row->only_edited) return edited;
    uint32_t bits = tkd_mask_bits(row, index);
    if (!row->allowed || index * TKD_PIECE >= row->size) return bits;
    return bits & __ldg(row->allowed + index / 4) >> index % 4 * 8;
}

TKD_INLINE tkd_piece tkd_with_edits(tkd_piece piece, const float *values, uint32_t index,
                                    uint32_t edited) {
    for (uint32_t i = 0; i < TKD_PIECE; i++) {
        if (edited >> i & 1) piece.logit[i] = values[index * TKD_PIECE + i];
    }
    return piece;
}

/* A NaN becomes a ban. If the row is to fail instead, the scan sees to that. */
TKD_INLINE tkd_piece tkd_masked(tkd_piece piece, uint32_t bits) {
    for (uint32_t i = 0; i < TKD_PIECE; i++) {
        piece.logit[i] = bits >> i & 1 ? tkd_higher(-INFINITY, piece.logit[i]) : -INFINITY;
    }
    return piece;
}

TKD_INLINE float tkd_piece_max(tkd_piece piece) {
    float highest = -INFINITY;
    for (float logit : piece.logit) highest = tkd_higher(highest, logit);
    return highest;
}

/* ---- Reading ----------------------------------------------------------------------------------
 */

TKD_INLINE float tkd_if_infinite(float logit) { return logit == INFINITY ? 0 : -INFINITY; }

TKD_OUTLINE tkd_piece tkd_read_piece(const tkd_row *row, uint32_t index) {
    if (row->in_scratch) return ((const tkd_piece *)row->logits)[index];
    uint32_t edited = tkd_edited_bits(row, index), bits = tkd_allowed_bits(row, index, edited);
    tkd_piece pieces[1];
    tkd_load_pieces(row, index, pieces);
    pieces[0] = tkd_masked(tkd_with_edits(pieces[0], row->values, index, edited), bits);
    if (row->only_infinite) {
        for (float &logit : pieces[0].logit) logit = tkd_if_infinite(logit);
    }
    return pieces[0];
}

TKD_OUTLINE float tkd_read_token(const tkd_row *row, int32_t token) {
    return tkd_read_piece(row, (uint32_t)token / TKD_PIECE).logit[(uint32_t)token % TKD_PIECE];
}

/* ---- Group maxima -----------------------------------------------------------------------------
 */

/* Joins a value over a group's pieces. A whole warp must call this, each thread for the piece after
 * its neighbour's. All get the answer, and one stores it. */
template <class Join>
TKD_INLINE float tkd_store_for_group(float *array, uint32_t groups, uint32_t index, float value,
                                     Join join) {
    for (int distance = 1; distance < (int)TKD_PIECES_PER_GROUP; distance *= 2) {
        value = join(value, __shfl_xor_sync(TKD_ALL_LANES, value, distance));
    }
    uint32_t group = index / TKD_PIECES_PER_GROUP;
    if (index % TKD_PIECES_PER_GROUP == 0 && group < groups) array[group] = value;
    return value;
}

TKD_INLINE float tkd_store_maximum(float *maxima, uint32_t groups, uint32_t index,
                                   tkd_piece piece) {
    return tkd_store_for_group(maxima, groups, index, tkd_piece_max(piece),
                               [](float a, float b) { return tkd_higher(a, b); });
}

/* Groups that a block takes in one go: all of them, up to a vocabulary of 131,072. */
constexpr uint32_t TKD_SPAN = 2048;

/* Calls visit(value, group) for one span of a value for each group, after loading them all. */
template <class Visit>
TKD_INLINE void tkd_visit_span(const float *values, uint32_t groups, uint32_t start, Visit visit) {
    constexpr uint32_t count = TKD_SPAN / TKD_THREADS;
    float loaded[count];
    TKD_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        uint32_t group = start + i * TKD_THREADS + threadIdx.x;
        loaded[i] = group < groups ? values[group] : 0;
    }
    TKD_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        uint32_t group = start + i * TKD_THREADS + threadIdx.x;
        if (group < groups) visit(loaded[i], group);
    }
}

template <class Visit> TKD_INLINE void tkd_visit_maxima(const tkd_row *row, Visit visit) {
    for (uint32_t start = 0; start < row->groups; start += TKD_SPAN) {
        tkd_visit_span(row->maxima, row->groups, start, visit);
    }
}

TKD_OUTLINE float tkd_row_best(const tkd_row *row) {
    float best = -INFINITY;
    tkd_visit_maxima(row, [&](float maximum, uint32_t) { best = tkd_higher(best, maximum); });
    return tkd_block_max(best);
}

#endif
