/* Selection without a sort: where a running count or mass reaches a target. Histograms narrow the
 * tokens down until there is a thread for each, and each thread then ranks its own. */
#ifndef TKD_CUDA_SELECT_CUH
#define TKD_CUDA_SELECT_CUH

#include "cuda/kernel/histogram.cuh"
#include "cuda/kernel/visit.cuh"

/* A weight and its moment both round to 0 below this score. */
constexpr double TKD_WEIGHTLESS_SCORE = -34;

/* The logits that a first histogram spreads over. It only has to be a fair guess. */
constexpr double TKD_USUAL_SPAN = 32;

enum tkd_order { TKD_BY_RANK, TKD_BY_DISTANCE, TKD_BY_ID };

/* Tokens are taken in ascending order of a key. Those still in question lie in the window, have a
 * key from `lowest` to `highest` and, once a histogram has been taken, fall in `bin`. */
struct tkd_selection {
    tkd_order order;
    bool by_mass;
    double centre;
    uint64_t target, before;
    tkd_window window;
    double lowest, highest;
    tkd_bins bins;
    uint32_t bin;
};

constexpr uint32_t TKD_ANY_BIN = TKD_BINS;

/* Shared rather than passed along, which keeps the visiting loops within their registers. */
__shared__ tkd_selection tkd_selecting;
__shared__ uint32_t tkd_candidate_count;
__shared__ tkd_entry tkd_candidates[TKD_THREADS];
__shared__ int64_t tkd_candidate_keys[TKD_THREADS];
__shared__ uint64_t tkd_candidate_amounts[TKD_THREADS];

TKD_INLINE double tkd_key(const tkd_band *band, float logit, int32_t token) {
    TKD_COUNT_DOUBLE();
    if (tkd_selecting.order == TKD_BY_RANK) return -(double)logit;
    if (tkd_selecting.order == TKD_BY_ID) return token;
    return fabs(tkd_score(band->scale, logit) - tkd_selecting.centre);
}

/* Calls visit(logit, token, key, bin) for each token in question. */
template <class Visit> TKD_INLINE void tkd_visit_selection(tkd_band *band, Visit visit) {
    const tkd_selection &selection = tkd_selecting;
    tkd_visit_as_listed(band, selection.window.low, [&](float logit, int32_t token) {
        if (logit > selection.window.high) return;
        double key = tkd_key(band, logit, token);
        if (key < selection.lowest || key > selection.highest) return;
        uint32_t bin = tkd_bin_of(selection.bins, key);
        if (selection.bin == TKD_ANY_BIN || bin == selection.bin) visit(logit, token, key, bin);
    });
}

/* No token with a key up to `limit` has a lower logit. */
TKD_OUTLINE float tkd_low_for_key(const tkd_band *band, double limit) {
    if (tkd_selecting.order == TKD_BY_RANK) return tkd_saturate(-limit);
    if (tkd_selecting.order == TKD_BY_ID || limit == DBL_MAX) return -FLT_MAX;
    return tkd_lowest_logit(band->scale, tkd_selecting.centre, -limit, false);
}

/* Takes a histogram, and leaves in question only the bin that reaches the target. */
TKD_OUTLINE void tkd_narrow(tkd_band *band) {
    tkd_selection &selection = tkd_selecting;
    tkd_histogram_clear();
    const tkd_scale &scale = band->scale;
    tkd_visit_selection(band, [&](float logit, int32_t, double, uint32_t bin) {
        tkd_histogram_add(bin, selection.by_mass ? tkd_weight(scale, logit) : 1);
    });
    tkd_bin_crossing crossing = tkd_histogram_search(selection.target - selection.before);
    tkd_block_update([&] {
        float low = tkd_low_for_key(band, tkd_bin_limit(selection.bins, crossing.bin));
        selection.window.low = tkd_higher(selection.window.low, low);
        selection.bin = crossing.bin;
        selection.before += crossing.before;
    });
}

TKD_INLINE void tkd_add_candidate(float logit, int32_t token) {
    uint32_t at = atomicAdd(&tkd_candidate_count, 1u);
    if (at < TKD_THREADS) tkd_candidates[at] = {logit, token};
}

struct tkd_key_range {
    double lowest, highest;
};

/* Counts the tokens in question and keeps as many as fit. Returns this thread's range of keys. */
TKD_OUTLINE tkd_key_range tkd_gather_candidates(tkd_band *band) {
    tkd_block_update([] { tkd_candidate_count = 0; });
    tkd_key_range range = {DBL_MAX, -DBL_MAX};
    tkd_visit_selection(band, [&](float logit, int32_t token, double key, uint32_t) {
        tkd_add_candidate(logit, token);
        range = {tkd_min(range.lowest, key), tkd_max(range.highest, key)};
    });
    __syncthreads();
    return range;
}

struct tkd_selected {
    tkd_entry entry; /* a logit of -inf if the target is out of reach */
    uint64_t before;
    uint32_t ties;
};

TKD_INLINE tkd_selected tkd_nothing_selected() { return {{-INFINITY, -1}, 0, 0}; }

/* Numbers the keys in order, as many GPUs compare doubles far slower than integers. */
TKD_INLINE int64_t tkd_key_ordinal(double key) {
    int64_t magnitude = (int64_t)(tkd_double_bits(key) & INT64_MAX);
    return tkd_double_bits(key) >> 63 ? -magnitude : magnitude;
}

TKD_OUTLINE tkd_selected tkd_select_candidate(const tkd_band *band) {
    const tkd_selection &selection = tkd_selecting;
    uint32_t count = tkd_candidate_count, me = threadIdx.x;
    tkd_selected mine = {{}, selection.before, 0};
    if (me < count) {
        mine.entry = tkd_candidates[me];
        tkd_candidate_keys[me] = tkd_key_ordinal(tkd_key(band, mine.entry.logit, mine.entry.token));
        tkd_candidate_amounts[me] =
            selection.by_mass ? tkd_weight(band->scale, mine.entry.logit) : 1;
    }
    __syncthreads();

    bool chosen = false;
    if (me < count) {
        int64_t key = tkd_candidate_keys[me];
        uint64_t tied = 0;
        uint32_t last_tie = 0;
        for (uint32_t other = 0; other < count; other++) {
            if (tkd_candidate_keys[other] < key) mine.before += tkd_candidate_amounts[other];
            if (tkd_candidate_keys[other] != key) continue;
            tied += tkd_candidate_amounts[other];
            mine.ties++;
            last_tie = other;
        }
        chosen = last_tie == me && mine.before < selection.target &&
                 mine.before + tied >= selection.target;
    }
    return tkd_block_pick(chosen, mine, tkd_nothing_selected());
}

/* For more candidates than threads, all with one key. A mass is always within reach. */
TKD_INLINE tkd_selected tkd_select_tie() {
    const tkd_selection &selection = tkd_selecting;
    bool reached = selection.by_mass || selection.before + tkd_candidate_count >= selection.target;
    if (!reached) return tkd_nothing_selected();
    return {tkd_candidates[0], selection.before, tkd_candidate_count};
}

/* Runs tkd_selecting. It ends, because the lowest and the highest key never share a bin. */
TKD_INLINE tkd_selected tkd_select(tkd_band *band) {
    tkd_selection &selection = tkd_selecting;
    if (!tkd_list_from(band, selection.window.low)) tkd_narrow(band);
    for (;;) {
        /* From here, and not from the visits: they end the deepest chains of calls. */
        tkd_list_from(band, selection.window.low);
        tkd_key_range range = tkd_gather_candidates(band);
        if (tkd_candidate_count <= TKD_THREADS) return tkd_select_candidate(band);
        range = tkd_block_reduce(range, [](tkd_key_range a, tkd_key_range b) {
            return tkd_key_range{tkd_min(a.lowest, b.lowest), tkd_max(a.highest, b.highest)};
        });
        if (range.lowest == range.highest) return tkd_select_tie();
        tkd_block_update([&] {
            selection.lowest = range.lowest;
            selection.highest = range.highest;
            selection.bins = tkd_bins_over(range.lowest, range.highest - range.lowest);
            selection.bin = TKD_ANY_BIN;
        });
        tkd_narrow(band);
    }
}

TKD_INLINE void tkd_begin_selection(tkd_order order, tkd_search search, tkd_window window,
                                    tkd_bins bins) {
    tkd_block_update([&] {
        tkd_selecting = {order,  search.by_mass, search.centre, search.target, 0,
                         window, -DBL_MAX,       DBL_MAX,       bins,          TKD_ANY_BIN};
    });
}

/* A logit by which the ranking has surely reached this count or mass. A group's maximum is one of
 * its tokens, so the maxima alone give a bound: for top-k, one that opens about k groups. */
TKD_OUTLINE float tkd_low_for_target(tkd_band *band, bool by_mass, uint64_t target) {
    float tail = band->tail.logit, head = band->head.logit;
    if (band->listed_low <= tail || (!by_mass && target > band->row.groups)) return tail;
    const tkd_scale &scale = band->scale;
    constexpr float rate = (float)(TKD_BINS / TKD_USUAL_SPAN);
    tkd_histogram_clear();
    tkd_visit_maxima(&band->row, [&](float maximum, uint32_t) {
        /* A maximum that ties with an edge may be dead. */
        if (maximum <= tail || maximum >= head) return;
        tkd_histogram_add((uint32_t)fminf((scale.best - maximum) * rate, TKD_LAST_BIN),
                          by_mass ? tkd_weight(scale, maximum) : 1);
    });
    uint32_t bin = tkd_histogram_search(target).bin;
    /* The spare bin covers any rounding. */
    return bin == TKD_LAST_BIN ? tail : tkd_higher(tail, scale.best - (float)(bin + 2) / rate);
}

/* Puts the first `count` tokens, at most one for each thread, into band->first in rank order.
 * Returns how many there are. */
TKD_INLINE uint32_t tkd_rank_first(tkd_band *band, uint32_t count) {
    tkd_edge edge = tkd_edge_at_count(band, count);
    tkd_block_update([] { tkd_candidate_count = 0; });
    tkd_visit(band, edge.logit, [&](float logit, int32_t token) {
        if (tkd_is_before(logit, token, edge)) tkd_add_candidate(logit, token);
    });
    __syncthreads();
    count = tkd_candidate_count;
    if (threadIdx.x < count) {
        tkd_entry mine = tkd_candidates[threadIdx.x];
        uint32_t rank = 0;
        for (uint32_t other = 0; other < count; other++) {
            tkd_entry entry = tkd_candidates[other];
            rank += tkd_is_before(entry.logit, entry.token, tkd_edge_after(mine.logit, mine.token));
        }
        band->first[rank - 1] = mine;
    }
    __syncthreads();
    return count;
}

#endif
