#include "cpu/workspace.h"

#include <stdlib.h>

enum { CACHE_LINE = 64 };

void tkd_workspace_init(tkd_workspace *workspace, const tkd_kernels *kernels, bool shortcuts) {
    *workspace = (tkd_workspace){.row.kernels = kernels, .shortcuts = shortcuts};
    workspace->band.row = &workspace->row;
}

/* The next array of four-byte entries. Every count is a multiple of a cache line's. */
static void *take(uint32_t **next, size_t count) {
    uint32_t *array = *next;
    *next += count + TKD_SLACK;
    return array;
}

bool tkd_workspace_reserve(tkd_workspace *workspace, size_t vocab_size) {
    if (vocab_size <= workspace->capacity) return true;
    size_t tokens = tkd_groups_for(vocab_size) * TKD_GROUP;
    size_t groups = tkd_padded_groups_for(vocab_size);
    size_t entries = 3 * (tokens + TKD_SLACK) + (6 + TKD_WAITING_PER_GROUP) * (groups + TKD_SLACK);
    char *memory =
        malloc(entries * sizeof(uint32_t) + CACHE_LINE); /* Windows has no aligned_alloc */
    if (!memory) return false;
    uint32_t *next = (uint32_t *)(memory + -(uintptr_t)memory % CACHE_LINE);

    free(workspace->memory);
    workspace->memory = memory;
    workspace->capacity = tokens;
    workspace->row.maxima = take(&next, groups);
    workspace->row.states = take(&next, groups);
    workspace->row.earlier_edits = take(&next, TKD_WAITING_PER_GROUP * groups);
    workspace->row.found = take(&next, groups);
    workspace->bounds = take(&next, groups);
    workspace->mask = take(&next, 2 * groups);
    workspace->row.copies = take(&next, tokens);
    workspace->band.packed = take(&next, tokens);
    workspace->band.spare = take(&next, tokens);
    return true;
}

void tkd_workspace_release(tkd_workspace *workspace) {
    free(workspace->memory);
    free(workspace->dense);
    free(workspace->ranked);
    free(workspace->green);
    free(workspace->entrants);
    tkd_step_scratch_release(&workspace->step_scratch);
}
