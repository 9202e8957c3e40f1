#include "cpu/row.h"

#include "base/array.h"

static size_t group_bytes(const tkd_row *row) { return TKD_GROUP * tkd_dtype_size(row->dtype); }

/* Copies the short group at the row's end, so that no kernel reads past it. Returns its tokens. */
static uint64_t copy_tail(const tkd_row *row, unsigned char padded[TKD_GROUP * sizeof(float)]) {
    size_t count = row->size % TKD_GROUP;
    memset(padded, 0, TKD_GROUP * sizeof(float));
    memcpy(padded, row->source + row->size / TKD_GROUP * group_bytes(row),
           count * tkd_dtype_size(row->dtype));
    return (UINT64_C(1) << count) - 1;
}

void tkd_row_widen(const tkd_row *row, size_t group, float *logits) {
    uint64_t allowed = tkd_row_allowed(row, group);
    if (group < row->size / TKD_GROUP) {
        row->kernels->widen(row->source + group * group_bytes(row), row->dtype, allowed, logits);
    } else {
        unsigned char padded[TKD_GROUP * sizeof(float)];
        allowed &= copy_tail(row, padded);
        row->kernels->widen(padded, row->dtype, allowed, logits);
    }
    if (!row->has_nan) return;
    uint64_t numbers = row->kernels->match(logits, (tkd_window){-INFINITY, INFINITY});
    row->kernels->widen(logits, TOKDRAW_F32, numbers, logits);
}

static bool scan_tail(tkd_row *row) {
    size_t group = row->size / TKD_GROUP;
    unsigned char padded[TKD_GROUP * sizeof(float)];
    uint64_t allowed = copy_tail(row, padded) & tkd_row_allowed(row, group);
    uint32_t mask[2] = {(uint32_t)allowed, (uint32_t)(allowed >> 32)};
    return row->kernels->scan(padded, row->dtype, 1, mask, row->maxima + group);
}

bool tkd_row_load(tkd_row *row, const void *source, tokdraw_dtype dtype, size_t size,
                  const uint32_t *mask) {
    row->source = source;
    row->dtype = dtype;
    row->size = size;
    row->group_count = tkd_groups_for(size);
    row->mask = mask;
    row->copy_count = 0;
    row->has_changes = false;
    for (size_t i = row->group_count; i < tkd_padded_groups_for(size); i++) {
        row->maxima[i] = -INFINITY;
    }

    bool has_nan = row->kernels->scan(source, dtype, size / TKD_GROUP, mask, row->maxima);
    if (size % TKD_GROUP) has_nan |= scan_tail(row);
    row->has_nan = has_nan;
    row->source_is_plain =
        dtype == TOKDRAW_F32 && (uintptr_t)source % sizeof(float) == 0 && !has_nan;
    for (size_t group = 0; has_nan && group < row->group_count; group++) {
        row->maxima[group] = row->kernels->maximum(tkd_row_open(row, group), TKD_GROUP);
    }
    return has_nan;
}

static void begin_changes(tkd_row *row) {
    if (!row->has_changes) memset(row->states, 0, row->group_count * sizeof *row->states);
    row->has_changes = true;
}

float *tkd_row_make_copy(tkd_row *row, size_t group) {
    begin_changes(row);
    /* The waiting edits are linked latest first, so turn the list round. */
    uint32_t first = 0;
    for (uint32_t link = row->states[group]; link;) {
        uint32_t earlier = row->earlier_edits[link - TKD_WAITING];
        row->earlier_edits[link - TKD_WAITING] = first;
        first = link;
        link = earlier;
    }
    assert(row->copy_count < row->group_count);
    row->states[group] = ++row->copy_count;
    float *logits = tkd_row_copy(row, group);
    tkd_row_widen(row, group, logits);
    for (uint32_t link = first; link; link = row->earlier_edits[link - TKD_WAITING]) {
        tkd_edit edit = row->edits[link - TKD_WAITING];
        float *logit = logits + (size_t)edit.token % TKD_GROUP;
        *logit = tkd_apply_edit(*logit, edit);
    }
    return logits;
}

static bool never_raises(tkd_edit edit) {
    return edit.kind == TKD_EDIT_PENALISE ? edit.value >= 1
                                          : edit.kind == TKD_EDIT_BAN || edit.value <= 0;
}

/* Lowering a token that is not its group's best leaves the maximum right. Most penalties are such,
 * and their groups are never opened. Returns the first edit from `next` on that cannot wait. */
static inline size_t let_edits_wait(const tkd_row *row, tokdraw_dtype dtype, size_t next,
                                    size_t end) {
    /* Locals, since for all the compiler knows a store to the states could change the row. */
    const tkd_edit *edits = row->edits;
    const unsigned char *source = row->source;
    const float *maxima = row->maxima;
    uint32_t *states = row->states, *earlier_edits = row->earlier_edits;
    for (; next < end; next++) {
        size_t token = (uint32_t)edits[next].token, group = token / TKD_GROUP;
        if (tkd_is_copy(states[group]) || !never_raises(edits[next]) ||
            !(tkd_read_logit(source, dtype, token) < maxima[group]))
            break;
        earlier_edits[next] = states[group];
        states[group] = TKD_WAITING + (uint32_t)next;
    }
    return next;
}

void tkd_row_edit(tkd_row *row, const tkd_edit *edits, size_t count) {
    if (count) begin_changes(row);
    row->edits = edits;
    size_t may_wait = tkd_smaller(count, row->group_count * TKD_WAITING_PER_GROUP);
    tkd_groups stale = {0, ++row->found_serial};
    for (size_t i = 0; i < count; i++) {
        i = row->dtype == TOKDRAW_F32 ? let_edits_wait(row, TOKDRAW_F32, i, may_wait)
                                      : let_edits_wait(row, row->dtype, i, may_wait);
        if (i == count) break;
        size_t token = (size_t)edits[i].token, group = token / TKD_GROUP;
        float highest = row->maxima[group];
        if (highest == -INFINITY) continue;
        float *logit = tkd_row_change(row, group) + token % TKD_GROUP;
        float old = *logit;
        *logit = tkd_apply_edit(old, edits[i]);
        if (old == highest || *logit > highest) {
            row->maxima[group] = NAN; /* stale: no comparison passes until it is refreshed below */
            row->found[stale.count++] = (uint32_t)group;
        }
    }
    for (size_t i = 0; i < stale.count; i++)
        tkd_row_refresh_maximum(row, tkd_group_at(row, stale, i));
}

bool tkd_row_maxima_are_fresh(const tkd_row *row) {
    for (size_t group = 0; group < row->group_count; group++) {
        if (row->maxima[group] == -INFINITY || !tkd_is_copy(tkd_row_state(row, group))) continue;
        if (row->maxima[group] != row->kernels->maximum(tkd_row_copy(row, group), TKD_GROUP))
            return false;
    }
    return true;
}

size_t tkd_row_pack(tkd_row *row, float floor, float *packed) {
    tkd_groups found = tkd_row_find(row, floor);
    size_t count = 0;
    for (size_t i = 0; i < found.count; i++) {
        if (i + 4 < found.count) tkd_row_prefetch(row, tkd_group_at(row, found, i + 4));
        count += row->kernels->inside(tkd_row_open(row, tkd_group_at(row, found, i)), TKD_GROUP,
                                      tkd_at_least(floor), packed + count);
    }
    return count;
}

void tkd_row_ban(tkd_row *row, size_t group, uint64_t tokens) {
    if (!tokens) return;
    float *logits = tkd_row_change(row, group);
    row->kernels->widen(logits, TOKDRAW_F32, ~tokens, logits);
    tkd_row_refresh_maximum(row, group);
}
