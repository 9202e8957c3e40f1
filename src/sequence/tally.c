#include "sequence/tally.h"

#include "base/array.h"
#include "base/hash.h"

#include <assert.h>
#include <stdlib.h>

static size_t slot_mask(const tkd_tally *tally) { return 2 * tally->capacity - 1; }

static size_t home_slot(const tkd_tally *tally, int32_t token) {
    return (size_t)tkd_hash(tally->salt, (uint32_t)token) & slot_mask(tally);
}

/* The token's slot, or the empty one where it belongs. */
static size_t find_slot(const tkd_tally *tally, int32_t token) {
    size_t slot = home_slot(tally, token);
    while (tally->slots[slot] && tally->entries[tally->slots[slot] - 1].token != token) {
        slot = (slot + 1) & slot_mask(tally);
    }
    return slot;
}

bool tkd_tally_reserve(tkd_tally *tally, size_t distinct) {
    if (distinct <= tally->capacity) return true;
    size_t capacity = 64;
    while (capacity < distinct) capacity *= 2;
    tkd_tally grown = {.entries = malloc(capacity * sizeof *grown.entries),
                       .capacity = capacity,
                       .slots = calloc(2 * capacity, sizeof *grown.slots)};
    if (!grown.entries || !grown.slots) {
        tkd_tally_release(&grown);
        return false;
    }
    /* A prompt's author cannot know this address, and so cannot choose ids that collide. The
     * entries' order does not depend on it. */
    grown.salt = tkd_hash(0, (uintptr_t)grown.slots);
    for (size_t i = 0; i < tally->count; i++) {
        *tkd_tally_enter(&grown, tally->entries[i].token) = tally->entries[i];
    }
    tkd_tally_release(tally);
    *tally = grown;
    return true;
}

tkd_tally tkd_tally_copy(const tkd_tally *tally, bool *copied) {
    tkd_tally copy = *tally;
    size_t slots = 2 * copy.capacity;
    copy.entries = tkd_copy(copy.entries, copy.count, copy.capacity, sizeof *copy.entries, copied);
    copy.slots = tkd_copy(copy.slots, slots, slots, sizeof *copy.slots, copied);
    return copy;
}

void tkd_tally_release(tkd_tally *tally) {
    free(tally->entries);
    free(tally->slots);
}

tkd_tally_entry *tkd_tally_enter(tkd_tally *tally, int32_t token) {
    size_t slot = find_slot(tally, token);
    if (!tally->slots[slot]) {
        assert(tally->count < tally->capacity);
        tally->entries[tally->count++] = (tkd_tally_entry){token, 0};
        tally->slots[slot] = (uint32_t)tally->count;
    }
    return &tally->entries[tally->slots[slot] - 1];
}

bool tkd_tally_has(const tkd_tally *tally, int32_t token) {
    return tally->count && tally->slots[find_slot(tally, token)];
}

/* Moves back each later slot whose probe passed through the gap. */
static void close_gap(tkd_tally *tally, size_t gap) {
    size_t mask = slot_mask(tally);
    for (size_t slot = (gap + 1) & mask; tally->slots[slot]; slot = (slot + 1) & mask) {
        size_t home = home_slot(tally, tally->entries[tally->slots[slot] - 1].token);
        if (((slot - home) & mask) >= ((slot - gap) & mask)) {
            tally->slots[gap] = tally->slots[slot];
            gap = slot;
        }
    }
    tally->slots[gap] = 0;
}

static void forget(tkd_tally *tally, size_t slot) {
    uint32_t number = tally->slots[slot];
    tkd_tally_entry last = tally->entries[--tally->count];
    tally->slots[find_slot(tally, last.token)] = number;
    tally->entries[number - 1] = last;
    close_gap(tally, slot);
}

void tkd_tally_decrement(tkd_tally *tally, int32_t token) {
    size_t slot = find_slot(tally, token);
    assert(tally->slots[slot]);
    if (--tally->entries[tally->slots[slot] - 1].count == 0) forget(tally, slot);
}

void tkd_tally_clear(tkd_tally *tally) {
    /* A token's slot lies in the run of full slots from its home, so these runs cover them all. */
    for (size_t i = 0; i < tally->count; i++) {
        size_t slot = home_slot(tally, tally->entries[i].token);
        for (; tally->slots[slot]; slot = (slot + 1) & slot_mask(tally)) tally->slots[slot] = 0;
    }
    tally->count = 0;
}
