/* Growable arrays. */
#ifndef TKD_BASE_ARRAY_H
#define TKD_BASE_ARRAY_H

#include "base/compat.h"

#include <stdbool.h>
#include <stddef.h>

/* Doubles an allocation until it holds `needed` items. `items_address` is the address of the
 * array's pointer. On failure the array is as it was. */
bool tkd_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size);

#define TKD_RESERVE(items, capacity, needed)                                                       \
    ((needed) <= (capacity) || tkd_grow(&(items), &(capacity), (needed), sizeof *(items)))

/* A copy of an array's first `used` items, with room for `capacity`. A failure clears `*copied`, so
 * that several copies need one check. */
void *tkd_copy(const void *items, size_t used, size_t capacity, size_t item_size, bool *copied);

static inline size_t tkd_larger(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t tkd_smaller(size_t a, size_t b) { return a < b ? a : b; }

/* a - b, but not below 0. */
static inline size_t tkd_back_by(size_t a, size_t b) { return a > b ? a - b : 0; }

#endif
