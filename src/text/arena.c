#include "text/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 16384, ALIGNMENT = alignof(uint64_t) };

struct tkd_arena_block {
    struct tkd_arena_block *older;
    max_align_t bytes[];
};

void tkd_arena_init(tkd_arena *arena) {
    arena->next = (char *)arena->first_block;
    arena->left = sizeof arena->first_block;
    arena->blocks = NULL;
}

void tkd_arena_release(tkd_arena *arena) {
    while (arena->blocks) {
        struct tkd_arena_block *older = arena->blocks->older;
        free(arena->blocks);
        arena->blocks = older;
    }
    tkd_arena_init(arena);
}

static char *add_block(tkd_arena *arena, size_t size) {
    struct tkd_arena_block *block = malloc(sizeof *block + size);
    if (!block) return NULL;
    block->older = arena->blocks;
    arena->blocks = block;
    return (char *)block->bytes;
}

void *tkd_arena_array(tkd_arena *arena, size_t count, size_t item_size) {
    if (count > SIZE_MAX / 2 / item_size) return NULL;
    size_t size = (count * item_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > arena->left) {
        /* A large piece gets a block of its own, so that little of any block is wasted. */
        if (size > BLOCK_BYTES / 4) return add_block(arena, size);
        char *block = add_block(arena, BLOCK_BYTES);
        if (!block) return NULL;
        arena->next = block;
        arena->left = BLOCK_BYTES;
    }
    char *piece = arena->next;
    arena->next += size;
    arena->left -= size;
    return piece;
}

void *tkd_arena_copy(tkd_arena *arena, const void *items, size_t count, size_t item_size) {
    void *copy = tkd_arena_array(arena, count, item_size);
    if (copy && count) memcpy(copy, items, count * item_size);
    return copy;
}

char *tkd_arena_string(tkd_arena *arena, const char *bytes, size_t length) {
    char *copy = tkd_arena_array(arena, length + 1, 1);
    if (!copy) return NULL;
    if (length) memcpy(copy, bytes, length);
    copy[length] = '\0';
    return copy;
}
