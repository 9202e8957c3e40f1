/* Finding where a count or a mass is reached, by selection: nothing is sorted but a short answer.
 */
#include "cpu/band.h"

typedef struct selection {
    const tkd_kernels *kernels;
    tkd_search search;
    tkd_scale scale;
    const float *logits; /* the candidates, all finite */
    size_t count;
    uint64_t before;   /* the count or mass ahead of them */
    float *buffers[2]; /* the second may be where the candidates start */
    uint32_t random_state;
} selection;

static float random_candidate(selection *state) {
    state->random_state = state->random_state * 1664525u + 1013904223u;
    return state->logits[(uint64_t)state->random_state * state->count >> 32];
}

static double distance(const selection *state, float logit) {
    if (!state->search.by_distance) return -logit;
    return fabs(tkd_score(state->scale, logit) - state->search.centre);
}

/* The median of three candidates. Which one it is affects only the time taken. */
static float choose_pivot(selection *state) {
    float a = random_candidate(state), b = random_candidate(state), c = random_candidate(state);
    double to_a = distance(state, a), to_b = distance(state, b), to_c = distance(state, c);
    float b_or_c = (to_a < to_b) == (to_b < to_c) ? b : c;
    return (to_b < to_a) == (to_a < to_c) ? a : b_or_c;
}

/* Quickselect. The candidates reach the target between them. */
static tkd_crossing select_crossing(selection *state) {
    const tkd_kernels *kernels = state->kernels;
    for (;;) {
        float *other = state->buffers[state->logits == state->buffers[0]];
        float pivot = choose_pivot(state);
        tkd_window window = tkd_search_window(state->search, state->scale, pivot, false);
        size_t nearer = kernels->inside(state->logits, state->count, window, other);
        bool pivot_is_last = nearer == state->count;
        if (pivot_is_last) {
            window = tkd_search_window(state->search, state->scale, pivot, true);
            nearer = kernels->inside(state->logits, state->count, window, other);
        }
        uint64_t amount =
            state->search.by_mass ? kernels->weigh(other, nearer, &state->scale).mass : nearer;

        if (state->before + amount >= state->search.target) {
            state->count = nearer;
        } else if (pivot_is_last) {
            return (tkd_crossing){pivot, state->count - nearer, state->before + amount};
        } else {
            state->before += amount;
            state->count = kernels->outside(state->logits, state->count, window, other);
        }
        state->logits = other;
    }
}

static selection selection_among(tkd_band *band, tkd_search search, tkd_logits logits) {
    band->spare_holds_old_logits = false;
    selection state = {
        band->row->kernels,          search, band->scale, logits.values, logits.count, 0,
        {band->spare, band->packed}, 1};
    if (2 * logits.count + TKD_SLACK <= band->row->size)
        state.buffers[1] = band->spare + logits.count + TKD_SLACK;
    return state;
}

/* Selects among finite logits. A short band->packed survives it. */
static tkd_crossing finish_selection(tkd_band *band, selection *state) {
    if (!state->search.by_mass && state->before + state->count < state->search.target) {
        return (tkd_crossing){-INFINITY, 0, 0};
    }
    if (state->buffers[1] == band->packed) band->packed_floor = NAN;
    return select_crossing(state);
}

enum { SAMPLE = 256, WORTH_SAMPLING = 16 * SAMPLE };

/* The logit at this rank, from 1, of a sample; beyond its ends, the finite extremes. */
static float sample_at(const selection *of, const float sample[SAMPLE], double rank) {
    if (rank < 1 || rank > SAMPLE) return rank < 1 ? FLT_MAX : -FLT_MAX;
    float buffers[2][SAMPLE + TKD_SLACK];
    selection state = {of->kernels, {.target = (uint64_t)rank}, of->scale, sample, SAMPLE,
                       0,           {buffers[0], buffers[1]},   1};
    return select_crossing(&state).logit;
}

/* For a count by rank among many logits, which may include -inf: a sample brackets the answer, so
 * that two passes leave few candidates. Returns false if the bracket missed. */
static bool narrow_by_sample(selection *state) {
    float sample[SAMPLE];
    for (size_t i = 0; i < SAMPLE; i++) sample[i] = tkd_saturate(random_candidate(state));
    double share = tkd_min((double)state->search.target / (double)state->count, 1);
    double margin = 1 + 2.5 * sqrt(SAMPLE * share * (1 - share));
    tkd_window window = {sample_at(state, sample, share * SAMPLE + margin + 1),
                         sample_at(state, sample, share * SAMPLE - margin)};
    size_t above = state->kernels->count(state->logits, state->count,
                                         tkd_at_least(tkd_next_above(window.high)));
    size_t within = state->kernels->inside(state->logits, state->count, window, state->buffers[0]);
    if (above >= state->search.target || above + within < state->search.target) return false;
    state->logits = state->buffers[0];
    state->count = within;
    state->before = above;
    return true;
}

/* A logit that at least k tokens reach: the kth greatest of the groups' maxima or, which is cheaper
 * and nearly as high, of a few times k maxima of maxima. */
static float floor_for_count(tkd_band *band, size_t k) {
    const tkd_row *row = band->row;
    if (k >= row->group_count) return tkd_band_floor(band);
    size_t width = tkd_groups_for(3 * k) * TKD_GROUP, padded = tkd_padded_groups_for(row->size);
    if (width > padded) width = padded;
    band->packed_floor = NAN;
    row->kernels->fold(row->maxima, padded, width, band->packed);
    size_t count =
        row->kernels->inside(band->packed, width, tkd_at_least(tkd_band_floor(band)), band->packed);
    selection state =
        selection_among(band, (tkd_search){.target = k}, (tkd_logits){band->packed, count});
    return finish_selection(band, &state).logit;
}

/* Even a whole row of tokens below this logit would fit in the mass left over. */
static float floor_for_mass(const tkd_band *band, tkd_search search) {
    double weight = (double)(search.mass - search.target) / (double)band->row->size - 1;
    if (weight <= 0) return tkd_band_floor(band);
    return tkd_lowest_logit(band->scale, 0, tkd_log(weight / TKD_UNIT) - 1e-6, false);
}

/* A logit that the crossing is known to reach, so that what lies below need not be read. */
static float floor_for(tkd_band *band, tkd_search search) {
    if (search.by_distance || tkd_band_is_short(band, tkd_band_floor(band)))
        return tkd_band_floor(band);
    float floor = search.by_mass ? floor_for_mass(band, search)
                                 : floor_for_count(band, (size_t)search.target);
    return floor > tkd_band_floor(band) ? floor : tkd_band_floor(band);
}

tkd_crossing tkd_band_search(tkd_band *band, tkd_search search) {
    tkd_band_settle(band);
    float floor = floor_for(band, search);
    if (!search.by_mass && !search.by_distance) {
        selection state = selection_among(band, search, tkd_band_view(band, floor));
        if (state.count > WORTH_SAMPLING && narrow_by_sample(&state))
            return finish_selection(band, &state);
    }
    selection state = selection_among(band, search, tkd_band_pack(band, floor));
    return finish_selection(band, &state);
}

static bool ranks_later(tokdraw_logprob a, tokdraw_logprob b) {
    return a.logprob < b.logprob || (a.logprob == b.logprob && a.token > b.token);
}

static void sift_down(tokdraw_logprob *heap, size_t parent, size_t count) {
    tokdraw_logprob sinking = heap[parent];
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && ranks_later(heap[child + 1], heap[child])) child++;
        if (!ranks_later(heap[child], sinking)) break;
        heap[parent] = heap[child];
    }
    heap[parent] = sinking;
}

/* Heapsort, as qsort may allocate. */
static void sort_by_rank(tokdraw_logprob *entries, size_t count) {
    for (size_t parent = count / 2; parent-- > 0;) sift_down(entries, parent, count);
    while (count > 1) {
        tokdraw_logprob last = entries[0];
        entries[0] = entries[--count];
        entries[count] = last;
        sift_down(entries, 0, count);
    }
}

size_t tkd_band_rank(tkd_band *band, size_t count, tokdraw_logprob *ranked) {
    if (count == 0) return 0;
    tkd_edge edge = tkd_edge_at_count(band, count);
    tkd_window window =
        tkd_at_least(edge.logit > tkd_band_floor(band) ? edge.logit : tkd_band_floor(band));
    tkd_row *row = band->row;
    tkd_groups found = tkd_row_find(row, window.low);
    size_t written = 0;
    for (size_t i = 0; i < found.count && written < count; i++) {
        size_t first_token = (size_t)tkd_group_at(row, found, i) * TKD_GROUP;
        const float *logits = tkd_row_open(row, tkd_group_at(row, found, i));
        for (uint64_t bits = row->kernels->match(logits, window); bits; bits &= bits - 1) {
            size_t lane = tkd_lowest_bit(bits);
            tokdraw_logprob entry = {(int32_t)(first_token + lane), logits[lane]};
            if (tkd_is_before(entry.logprob, entry.token, edge)) ranked[written++] = entry;
        }
    }
    sort_by_rank(ranked, written);
    return written;
}

const float *tkd_band_first(tkd_band *band, size_t *count) {
    tokdraw_logprob ranked[TKD_FIRST_MOST];
    *count = tkd_band_rank(band, *count, ranked);
    for (size_t i = 0; i < *count; i++) band->first[i] = ranked[i].logprob;
    return band->first;
}
