/* Finds where the end of the history has occurred before, for DRY and the n-gram bans.
 *
 * An index chains together the positions whose preceding few tokens hash alike, so a search visits
 * only likely matches. It measures them with the Z algorithm, so it stays linear even where every
 * position matches. */
#ifndef TKD_SEQUENCE_REPEATS_H
#define TKD_SEQUENCE_REPEATS_H

#include "sequence/tally.h"

enum { TKD_LONGEST_KEY = 4 };

/* It starts zeroed but for its key length, the shortest match that it can find. */
typedef struct tkd_repeat_index {
    size_t key_length;
    size_t capacity;
    uint32_t *latest;  /* for each hash, the last position that has it */
    uint32_t *earlier; /* for each position, the one before it in its chain; follows `latest` */
} tkd_repeat_index;

/* How many words an index of this capacity takes. */
size_t tkd_repeat_index_words(size_t capacity);

/* Indexes `count` tokens in the caller's memory, which then is the index's `latest`. */
tkd_repeat_index tkd_repeat_index_in(uint32_t *words, size_t capacity, size_t key_length,
                                     const int32_t *tokens, size_t count);

/* Positions come and go in the order of a stack. */
void tkd_repeat_index_push(tkd_repeat_index *index, const int32_t *tokens, size_t position);
void tkd_repeat_index_pop(tkd_repeat_index *index, const int32_t *tokens, size_t position);

/* The tokens from `start` up to `end` of an array. Without an index, a search reads them all. */
typedef struct tkd_token_range {
    const tkd_repeat_index *index;
    const int32_t *tokens;
    size_t start, end;
} tkd_token_range;

/* The `length` tokens before position `follower` equal the last of the history. */
typedef struct tkd_match {
    uint32_t follower, length;
} tkd_match;

/* A search's memory and its answer. It starts zeroed. */
typedef struct tkd_repeats {
    tkd_tally followers; /* each token that followed a match, and its longest match's length */
    tkd_match *matches;  /* latest first */
    size_t count, capacity;
} tkd_repeats;

/* Finds where `source`, or if that is NULL the history itself, holds the history's last `shortest`
 * tokens or more, measuring up to `longest`. False if memory ran out. */
bool tkd_find_repeats(tkd_repeats *repeats, tkd_token_range history, const tkd_token_range *source,
                      size_t shortest, size_t longest);

#endif
