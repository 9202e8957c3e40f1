/* The band's state, and the one way to go through its tokens: from a short list in shared memory
 * if they are few, else from those groups of the row whose maximum is high enough. */
#ifndef TKD_CUDA_VISIT_CUH
#define TKD_CUDA_VISIT_CUH

#include "cuda/kernel/row.cuh"

/* The stages name these in dozens of places. One copy of each keeps the kernel small, and a step
 * after a forward pass finds none of it in a cache. */
#define TKD_ONE_COPY [[maybe_unused]] static __host__ __device__ __noinline__
TKD_ONE_COPY double tkd_one_log(double x) { return tkd_log(x); }
TKD_ONE_COPY double tkd_one_exp(double x) { return tkd_exp(x); }
TKD_ONE_COPY float tkd_one_lowest_logit(tkd_scale scale, double centre, double offset,
                                        bool strict) {
    return tkd_lowest_logit(scale, centre, offset, strict);
}
#define tkd_log tkd_one_log
#define tkd_exp tkd_one_exp
#define tkd_lowest_logit tkd_one_lowest_logit

#define TKD_BAND_OP static __device__
#include "rules/cuts.h"

constexpr uint32_t TKD_LIST_MOST = 2048;

struct alignas(8) tkd_entry {
    float logit;
    int32_t token;
};

/* A token and what a rule has counted for it, which then becomes its edit's value. */
struct tkd_tallied {
    uint32_t token, count;
};

/* The edits are over before the band begins. */
__shared__ union {
    tkd_entry list[TKD_LIST_MOST];
    tkd_tallied tally[TKD_LIST_MOST];
} tkd_room;

/* One for the block, in shared memory. All threads run the stages alike and read this same state,
 * so they take the same branches and meet at the same barriers. */
struct tkd_band {
    tkd_row row;
    tkd_scale scale;
    tkd_edge head, tail; /* alive is what lies before the tail but not before the head */
    bool weighed;        /* `totals` holds for the band as it is now */
    tkd_totals totals;

    /* The row's masses are under this divisor, and may stand in for the first cut's. */
    double estimate_divisor;
    bool may_defer, is_deferred;
    tkd_stage deferred_stage;
    double deferred_share;

    float listed_low;  /* the list has every live token from this logit up, and maybe dead ones */
    float crowded_low; /* from this logit up they are known to be too many */
    uint32_t list_count;

    uint32_t open_count;
    uint16_t open[TKD_SPAN];

    tkd_entry first[TKD_THREADS]; /* what tkd_rank_first found */
    float first_logits[TKD_FIRST_MOST];
};

/* The edges of a whole row. */
TKD_INLINE tkd_edge tkd_top_edge() { return tkd_edge_after(INFINITY, TKD_ALL_TIES); }
TKD_INLINE tkd_edge tkd_bottom_edge() { return tkd_edge_after(-FLT_MAX, TKD_ALL_TIES); }

/* `best` is the row's, and finite. */
TKD_OUTLINE void tkd_band_start(tkd_band *band, const tkd_row *row, float best) {
    tkd_block_update([&] {
        band->row = *row;
        band->scale = tkd_plain_scale(best);
        band->head = tkd_top_edge();
        band->tail = tkd_bottom_edge();
        band->weighed = band->is_deferred = false;
        band->listed_low = INFINITY;
        band->crowded_low = -INFINITY;
        band->list_count = 0;
    });
}

TKD_INLINE bool tkd_is_between(float logit, int32_t token, tkd_edge head, tkd_edge tail) {
    return tkd_is_before(logit, token, tail) && !tkd_is_before(logit, token, head);
}

/* Tokens below this logit score less than `score`. Not worth working out for a listed band. */
TKD_OUTLINE float tkd_low_for_score(const tkd_band *band, tkd_scale scale, double score) {
    if (band->listed_low <= band->tail.logit) return band->tail.logit;
    return tkd_higher(band->tail.logit, tkd_lowest_logit(scale, 0, score, false));
}

/* Lists a span's groups whose key is in the window, in any order, and returns how many. */
TKD_OUTLINE uint32_t tkd_open_groups(tkd_band *band, const float *keys, tkd_window window,
                                     uint32_t start) {
    tkd_block_update([&] { band->open_count = 0; });
    tkd_visit_span(keys, band->row.groups, start, [&](float key, uint32_t group) {
        if (key < window.low || key > window.high) return;
        band->open[atomicAdd(&band->open_count, 1u)] = (uint16_t)(group - start);
    });
    __syncthreads();
    return band->open_count;
}

/* Calls visit(piece, first token) for each piece of the groups whose key is in the window. It gives
 * up and returns false if a span has more than `most` such groups. */
template <class Visit>
TKD_INLINE bool tkd_visit_pieces(tkd_band *band, const float *keys, tkd_window window,
                                 uint32_t most, Visit visit) {
    for (uint32_t start = 0; start < band->row.groups; start += TKD_SPAN) {
        uint32_t count = tkd_open_groups(band, keys, window, start);
        if (count > most) return false;
        for (uint32_t at = threadIdx.x; at < count * TKD_PIECES_PER_GROUP; at += TKD_THREADS) {
            uint32_t group = start + band->open[at / TKD_PIECES_PER_GROUP];
            uint32_t index = group * TKD_PIECES_PER_GROUP + at % TKD_PIECES_PER_GROUP;
            visit(tkd_read_piece(&band->row, index), (int32_t)(index * TKD_PIECE));
        }
    }
    return true;
}

/* The same, but it calls visit(logit, token) for each live token from `low` up. */
template <class Visit>
TKD_INLINE bool tkd_visit_groups(tkd_band *band, const float *keys, tkd_window window, float low,
                                 uint32_t most, Visit visit) {
    return tkd_visit_pieces(band, keys, window, most, [&](tkd_piece piece, int32_t first) {
        tkd_edge head = band->head, tail = band->tail;
        TKD_UNROLL
        for (int32_t i = 0; i < (int32_t)TKD_PIECE; i++) {
            float logit = piece.logit[i];
            if (logit >= low && tkd_is_between(logit, first + i, head, tail))
                visit(logit, first + i);
        }
    });
}

/* Tries to get the live tokens from `low` up into the list, and returns whether they are there. */
TKD_OUTLINE bool tkd_list_from(tkd_band *band, float low) {
    low = tkd_higher(low, band->tail.logit);
    if (low >= band->listed_low) return true;
    if (low <= band->crowded_low) return false;

    tkd_block_update([&] { band->list_count = 0; });
    auto append = [&](float logit, int32_t token) {
        uint32_t at = atomicAdd(&band->list_count, 1u);
        if (at < TKD_LIST_MOST) tkd_room.list[at] = {logit, token};
    };
    /* That many groups are unlikely to fit, and reading them to find out would double the work. */
    constexpr uint32_t most_groups = TKD_LIST_MOST / 4;
    bool seen =
        tkd_visit_groups(band, band->row.maxima, tkd_at_least(low), low, most_groups, append);
    tkd_block_update([&] {
        if (seen && band->list_count <= TKD_LIST_MOST) {
            band->listed_low = low;
        } else {
            band->listed_low = INFINITY;
            band->crowded_low = low;
            band->list_count = 0;
        }
    });
    return low >= band->listed_low;
}

template <class Visit> TKD_INLINE void tkd_visit_list(tkd_band *band, float low, Visit visit) {
    for (uint32_t at = threadIdx.x; at < band->list_count; at += TKD_THREADS) {
        tkd_entry entry = tkd_room.list[at];
        bool alive = tkd_is_between(entry.logit, entry.token, band->head, band->tail);
        if (alive && entry.logit >= low) visit(entry.logit, entry.token);
    }
}

/* Calls visit(logit, token) for each live token from `low` up, on any thread and in any order. */
template <class Visit> TKD_INLINE void tkd_visit_as_listed(tkd_band *band, float low, Visit visit) {
    low = tkd_higher(low, band->tail.logit);
    if (low >= band->listed_low) {
        tkd_visit_list(band, low, visit);
    } else {
        tkd_visit_groups(band, band->row.maxima, tkd_at_least(low), low, TKD_SPAN, visit);
    }
}

/* The same, after listing them if they fit. */
template <class Visit> TKD_INLINE void tkd_visit(tkd_band *band, float low, Visit visit) {
    tkd_list_from(band, low);
    tkd_visit_as_listed(band, low, visit);
}

#endif
