/* A row of logits as all later code sees it: groups of 64 f32 values, and each group's maximum.
 * Loading only reads the caller's row. A group is widened when it is opened, and copied when it is
 * changed, so a step costs one pass plus the few groups that matter. */
#ifndef TKD_CPU_ROW_H
#define TKD_CPU_ROW_H

#include "cpu/kernels.h"
#include "rules/dtype.h"
#include "rules/edit.h"

#include <assert.h>

/* Up to this many edits for each group of a row may wait until their group is opened. */
enum { TKD_WAITING_PER_GROUP = 8 };
#define TKD_WAITING 0x80000000u

typedef struct tkd_row {
    const tkd_kernels *kernels;
    const unsigned char *source;
    tokdraw_dtype dtype;
    size_t size;
    size_t group_count;
    const uint32_t *mask; /* NULL, or two words for each group */
    bool has_nan;
    bool source_is_plain; /* aligned f32 with no NaN, so it can be read in place */

    /* Padded with -inf to a multiple of 64 groups. Setting one to -inf bans its whole group. */
    float *maxima;
    /* Of each group: 0; or its copy's number, from 1; or TKD_WAITING plus the index of its latest
     * waiting edit. */
    uint32_t *states;
    bool has_changes; /* until it does, `states` holds rubbish */
    float *copies;
    uint32_t copy_count;
    const tkd_edit *edits;
    uint32_t *earlier_edits; /* for a waiting edit, its group's state before it */
    uint32_t *found;         /* the latest tkd_groups, */
    uint32_t found_serial;   /* and how many there have been */
    float opened[TKD_GROUP];
} tkd_row;

static inline size_t tkd_groups_for(size_t size) { return (size + TKD_GROUP - 1) / TKD_GROUP; }
static inline size_t tkd_padded_groups_for(size_t size) {
    return tkd_groups_for(tkd_groups_for(size)) * TKD_GROUP;
}

/* Returns whether the row holds a NaN, masked or not. Each NaN reads as -inf. */
bool tkd_row_load(tkd_row *row, const void *source, tokdraw_dtype dtype, size_t size,
                  const uint32_t *mask);

void tkd_row_widen(const tkd_row *row, size_t group, float *logits);

static inline uint64_t tkd_row_allowed(const tkd_row *row, size_t group) {
    return row->mask ? row->mask[2 * group] | (uint64_t)row->mask[2 * group + 1] << 32 : UINT64_MAX;
}

static inline uint32_t tkd_row_state(const tkd_row *row, size_t group) {
    return row->has_changes ? row->states[group] : 0;
}

static inline bool tkd_is_copy(uint32_t state) { return state - 1 < TKD_WAITING - 1; }

static inline float *tkd_row_copy(const tkd_row *row, size_t group) {
    return row->copies + (size_t)(row->states[group] - 1) * TKD_GROUP;
}

/* Copies a group that has no copy yet, and applies its waiting edits. */
float *tkd_row_make_copy(tkd_row *row, size_t group);

/* A group's logits to change. The caller then refreshes its maximum. */
static inline float *tkd_row_change(tkd_row *row, size_t group) {
    return tkd_is_copy(tkd_row_state(row, group)) ? tkd_row_copy(row, group)
                                                  : tkd_row_make_copy(row, group);
}

/* A group's logits, valid until another is opened. */
static inline const float *tkd_row_open(tkd_row *row, size_t group) {
    if (tkd_row_state(row, group)) return tkd_row_change(row, group);
    if (row->source_is_plain && group < row->size / TKD_GROUP &&
        tkd_row_allowed(row, group) == UINT64_MAX) {
        return (const float *)(const void *)row->source + group * TKD_GROUP;
    }
    tkd_row_widen(row, group, row->opened);
    return row->opened;
}

/* Says that a group will be opened soon. By then the load has pushed it out of the nearest cache.
 */
static inline void tkd_row_prefetch(const tkd_row *row, size_t group) {
    size_t bytes = TKD_GROUP * tkd_dtype_size(row->dtype);
    if (group >= row->size / TKD_GROUP) return;
    for (size_t line = 0; line < bytes; line += 64)
        __builtin_prefetch(row->source + group * bytes + line);
}

/* Applies edits to a row that has just been loaded. They must outlive its use. */
void tkd_row_edit(tkd_row *row, const tkd_edit *edits, size_t count);

/* Whether the caller's row is an array of exactly these logits. */
static inline bool tkd_row_is_source(const tkd_row *row) {
    return row->source_is_plain && !row->mask && !row->has_changes;
}

static inline void tkd_row_refresh_maximum(tkd_row *row, size_t group) {
    row->maxima[group] = row->kernels->maximum(tkd_row_copy(row, group), TKD_GROUP);
}

/* Copies out the logits that reach `floor`, and returns how many. */
size_t tkd_row_pack(tkd_row *row, float floor, float *packed);

/* Bans the tokens of a group whose bits are set. */
void tkd_row_ban(tkd_row *row, size_t group, uint64_t tokens);

static inline float tkd_row_best(const tkd_row *row) {
    return row->kernels->maximum(row->maxima, tkd_padded_groups_for(row->size));
}

/* A list of groups. A row has room for one, so it holds only until the next is made. */
typedef struct tkd_groups {
    size_t count;
    uint32_t serial;
} tkd_groups;

/* Lists in order the groups whose value, of one for each, reaches a finite `low` or +inf. */
static inline tkd_groups tkd_row_find_by(tkd_row *row, const float *values, float low) {
    size_t count = row->kernels->find(values, tkd_padded_groups_for(row->size), low, row->found);
    return (tkd_groups){count, ++row->found_serial};
}

static inline tkd_groups tkd_row_find(tkd_row *row, float low) {
    return tkd_row_find_by(row, row->maxima, low);
}

static inline uint32_t tkd_group_at(const tkd_row *row, tkd_groups groups, size_t index) {
    assert(groups.serial == row->found_serial && index < groups.count);
    (void)groups;
    return row->found[index];
}

/* For assertions: each changed group's maximum is right, or bans the whole group. */
bool tkd_row_maxima_are_fresh(const tkd_row *row);

static inline size_t tkd_lowest_bit(uint64_t bits) { return (size_t)__builtin_ctzll(bits); }

#endif
