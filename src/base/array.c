#include "base/array.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool tkd_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size) {
    if (needed > SIZE_MAX / 2 / item_size) return false;
    size_t grown = *capacity ? *capacity : 16;
    while (grown < needed) grown *= 2;

    void *items;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items) return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return true;
}

void *tkd_copy(const void *items, size_t used, size_t capacity, size_t item_size, bool *copied) {
    if (capacity == 0) return NULL;
    void *copy = malloc(capacity * item_size);
    *copied &= copy != NULL;
    return copy ? memcpy(copy, items, used * item_size) : NULL;
}
