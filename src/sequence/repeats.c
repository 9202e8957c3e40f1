#include "sequence/repeats.h"

#include "base/array.h"

#include <assert.h>
#include <string.h>

#define NO_POSITION UINT32_MAX

/* ---- The index ------------------------------------------------------------------------------ */

/* A few keys share a chain. That lengthens a search very little, and there is less to clone. */
static size_t chain_count(size_t capacity) { return capacity / 4 + 1; }

size_t tkd_repeat_index_words(size_t capacity) { return chain_count(capacity) + capacity; }

/* The head of the chain for the key that ends at `end`. Keys that collide only lengthen a search,
 * which is linear at worst, so a plain hash will do. */
static uint32_t *chain_of(const tkd_repeat_index *index, const int32_t *end) {
    uint64_t hash = 0;
    for (const int32_t *token = end - index->key_length; token < end; token++) {
        hash = (hash + (uint32_t)*token) * UINT64_C(0x9E3779B97F4A7C15);
    }
    return &index->latest[(hash >> 32) * chain_count(index->capacity) >> 32];
}

void tkd_repeat_index_push(tkd_repeat_index *index, const int32_t *tokens, size_t position) {
    assert(position < index->capacity);
    index->earlier[position] = NO_POSITION;
    if (position < index->key_length) return;
    uint32_t *latest = chain_of(index, tokens + position);
    index->earlier[position] = *latest;
    *latest = (uint32_t)position;
}

void tkd_repeat_index_pop(tkd_repeat_index *index, const int32_t *tokens, size_t position) {
    if (position < index->key_length) return;
    assert(*chain_of(index, tokens + position) == position);
    *chain_of(index, tokens + position) = index->earlier[position];
}

tkd_repeat_index tkd_repeat_index_in(uint32_t *words, size_t capacity, size_t key_length,
                                     const int32_t *tokens, size_t count) {
    tkd_repeat_index index = {key_length, capacity, words, words + chain_count(capacity)};
    for (size_t i = 0; i < chain_count(capacity); i++) words[i] = NO_POSITION;
    for (size_t i = 0; i < count; i++) tkd_repeat_index_push(&index, tokens, i);
    return index;
}

/* ---- The search ----------------------------------------------------------------------------- */

/* The Z algorithm, run backwards. Of the matches so far, take the one that reaches furthest back in
 * the source: the Z box. It is a copy of the history's end, so a position inside it matches just as
 * its mirror, the same place in the history's end, does, at least as far as the box goes. Comparing
 * then starts from there, and each comparison that succeeds moves the box back. */
typedef struct repeat_search {
    tkd_token_range history, source;
    size_t shortest, longest;
    tkd_repeats *found; /* the history's matches with itself come first: they are the mirrors */
    size_t box_start, box_end;
    size_t mirror_count, next_mirror;
} repeat_search;

/* How many tokens before `a` equal those before `b`, given that `length` do. */
static size_t extend_match(const int32_t *a, const int32_t *b, size_t length, size_t limit) {
    enum { BLOCK = 64 };
    while (length < limit && *(a - length - 1) == *(b - length - 1)) {
        if (++length % BLOCK) continue;
        while (limit - length >= BLOCK &&
               !memcmp(a - length - BLOCK, b - length - BLOCK, BLOCK * sizeof *a)) {
            length += BLOCK;
        }
    }
    return length;
}

/* How much of a match is known without comparing. A mirror that is not listed is short of a key. */
static size_t known_length(repeat_search *search, size_t follower) {
    if (follower <= search->box_start) return 0;
    size_t mirror = search->history.end - (search->box_end - follower);
    const tkd_match *mirrors = search->found->matches;
    size_t next = search->next_mirror;
    while (next < search->mirror_count && mirrors[next].follower > mirror) next++;
    search->next_mirror = next;
    if (next == search->mirror_count || mirrors[next].follower != mirror) return 0;
    return tkd_smaller(mirrors[next].length, follower - search->box_start);
}

/* Measures the match before a position, and lists it if it is as long as a key. */
static bool measure_match(repeat_search *search, size_t follower, size_t *length) {
    size_t limit = tkd_smaller(follower - search->source.start, search->longest);
    *length =
        extend_match(search->source.tokens + follower, search->history.tokens + search->history.end,
                     known_length(search, follower), limit);
    if (follower - *length < search->box_start) {
        search->box_start = follower - *length;
        search->box_end = follower;
        search->next_mirror = 0;
    }
    if (*length < tkd_smaller(search->shortest, TKD_LONGEST_KEY)) return true;
    tkd_repeats *found = search->found;
    if (!TKD_RESERVE(found->matches, found->capacity, found->count + 1)) return false;
    found->matches[found->count++] = (tkd_match){(uint32_t)follower, (uint32_t)*length};
    return true;
}

/* The latest position before `after` that may follow a match, or NO_POSITION. */
static size_t next_candidate(const repeat_search *search, size_t after) {
    tkd_token_range source = search->source;
    const int32_t *end = search->history.tokens + search->history.end;
    if (source.index) {
        size_t next =
            after == source.end ? *chain_of(source.index, end) : source.index->earlier[after];
        while (next != NO_POSITION && next >= source.end) next = source.index->earlier[next];
        return next > source.start ? next : NO_POSITION;
    }
    while (after-- > source.start + 1) {
        if (source.tokens[after - 1] == end[-1]) return after;
    }
    return NO_POSITION;
}

/* A history that ends in a loop matches the same way in each period. Given a match of the longest
 * length, this returns the same place in the earliest whole period. */
static size_t skip_periods(const repeat_search *search, size_t follower, size_t *loop_start) {
    tkd_token_range history = search->history;
    size_t period = history.end - follower;
    /* The first test keeps every mirror listed, and the second keeps the comparing linear. */
    if (period <= search->longest || follower > *loop_start) return follower;
    size_t length = extend_match(history.tokens + follower, history.tokens + history.end,
                                 search->longest, follower - history.start);
    *loop_start = follower - length;
    return follower - (length - search->longest) / period * period;
}

static bool list_matches(repeat_search search, bool within_history) {
    size_t loop_start = SIZE_MAX, follower = search.source.end, length;
    search.box_start = SIZE_MAX;
    search.mirror_count = search.found->count;
    while ((follower = next_candidate(&search, follower)) != NO_POSITION) {
        if (within_history) search.mirror_count = search.found->count;
        if (!measure_match(&search, follower, &length)) return false;
        if (within_history && length == search.longest) {
            follower = skip_periods(&search, follower, &loop_start);
        }
    }
    return true;
}

bool tkd_find_repeats(tkd_repeats *repeats, tkd_token_range history, const tkd_token_range *source,
                      size_t shortest, size_t longest) {
    assert(0 < shortest && shortest <= longest && longest <= history.end - history.start);
    assert(!history.index || history.index->key_length <= shortest);
    repeats->count = 0;
    /* Against another source, the history's own matches serve only as mirrors. */
    if (source) history.start = history.end - longest;
    repeat_search search = {history, history, shortest, longest, .found = repeats};
    if (!list_matches(search, true)) return false;
    size_t first = source ? repeats->count : 0;
    if (source) {
        search.source = *source;
        if (!list_matches(search, false)) return false;
    }

    tkd_tally *followers = &repeats->followers;
    tkd_tally_clear(followers);
    for (size_t i = first; i < repeats->count; i++) {
        tkd_match match = repeats->matches[i];
        if (match.length < shortest) continue;
        if (!tkd_tally_reserve(followers, followers->count + 1)) return false;
        tkd_tally_entry *entry = tkd_tally_enter(followers, search.source.tokens[match.follower]);
        if (entry->count < match.length) entry->count = match.length;
    }
    return true;
}
