/* Memory that is handed out in pieces and freed all at once. */
#ifndef TKD_TEXT_ARENA_H
#define TKD_TEXT_ARENA_H

#include <stddef.h>

/* It points into itself, so it must not be moved. */
typedef struct tkd_arena {
    char *next;
    size_t left;
    struct tkd_arena_block *blocks;
    max_align_t first_block[960 / sizeof(max_align_t)]; /* enough for a usual request */
} tkd_arena;

void tkd_arena_init(tkd_arena *arena);
void tkd_arena_release(tkd_arena *arena);

/* Each returns NULL only when memory runs out. */
void *tkd_arena_array(tkd_arena *arena, size_t count, size_t item_size);
void *tkd_arena_copy(tkd_arena *arena, const void *items, size_t count, size_t item_size);
char *tkd_arena_string(tkd_arena *arena, const char *bytes, size_t length); /* terminated */

#endif
