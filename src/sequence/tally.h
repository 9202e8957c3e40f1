/* A count for each of some tokens, in memory that follows their number and not the vocabulary's. */
#ifndef TKD_SEQUENCE_TALLY_H
#define TKD_SEQUENCE_TALLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tkd_tally_entry {
    int32_t token;
    uint32_t count;
} tkd_tally_entry;

/* It starts zeroed. */
typedef struct tkd_tally {
    tkd_tally_entry *entries; /* packed, so that a step reads only these */
    size_t count, capacity;
    uint32_t *slots; /* a hash table of 2 * capacity: an entry's index + 1, or 0 */
    uint64_t salt;
} tkd_tally;

/* Makes room for this many distinct tokens. No other call allocates, and none gives room back. */
bool tkd_tally_reserve(tkd_tally *tally, size_t distinct);
tkd_tally tkd_tally_copy(const tkd_tally *tally, bool *copied);
void tkd_tally_release(tkd_tally *tally);

bool tkd_tally_has(const tkd_tally *tally, int32_t token);

/* A new token's count starts at 0. */
tkd_tally_entry *tkd_tally_enter(tkd_tally *tally, int32_t token);

/* Counts a token one time less, and forgets it at 0. */
void tkd_tally_decrement(tkd_tally *tally, int32_t token);

/* Costs the number of entries, whatever the capacity. */
void tkd_tally_clear(tkd_tally *tally);

#endif
