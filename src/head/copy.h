/* A five-bit copy of a matrix, which bounds each of its logits from above. */
#ifndef TKD_HEAD_COPY_H
#define TKD_HEAD_COPY_H

#include "cpu/context.h"

typedef struct tkd_weight_copy {
    void *memory;
    unsigned char *tiles; /* NULL if the matrix has no copy */
    size_t width, blocks;
    double *means, *deviations; /* of each column */
    double *signs;              /* of the rotation */
    double mean_step, mean_error;
} tkd_weight_copy;

/* Allocations have this much to spare and are rounded up, as Windows has no aligned_alloc. */
enum { TKD_HEAD_ALIGNMENT = 64 };
static inline unsigned char *tkd_rounded_up(void *address, size_t alignment) {
    return (unsigned char *)address + -(uintptr_t)address % alignment;
}

static inline size_t tkd_blocks_for(size_t width) { return (width + TKD_BLOCK - 1) / TKD_BLOCK; }
static inline size_t tkd_tiles_for(size_t tokens) { return (tokens + TKD_TILE - 1) / TKD_TILE; }

/* Returns false if memory runs out. A matrix gets no copy if that would take more than six bits a
 * weight, or if it holds values that no bound could cover. Release the copy in any case. */
bool tkd_weight_copy_make(tkd_weight_copy *copy, tokdraw_context *context, const tkd_matrix *matrix,
                          size_t token_count);
void tkd_weight_copy_release(tkd_weight_copy *copy);

/* Returns false for a state whose logits might overflow or be NaN. `work` and `factors` have room
 * for the copy's blocks. */
bool tkd_make_query(const tkd_weight_copy *copy, const float *state, double *work, int8_t *factors,
                    tkd_query *query);

/* How far a typical token's bound lies above its logit. */
double tkd_typical_excess(const tkd_weight_copy *copy, const tkd_query *query);

#endif
