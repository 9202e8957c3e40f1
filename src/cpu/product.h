/* What the kernels of a matrix product read. head/ makes these, and head/copy.c has the maths. */
#ifndef TKD_CPU_PRODUCT_H
#define TKD_CPU_PRODUCT_H

#include "rules/dtype.h"

/* Rows and states are taken this many values at a time, padded with zeros. */
enum { TKD_BLOCK = 32 };

typedef struct tkd_matrix {
    const unsigned char *weights;
    const void *bias; /* or NULL */
    tokdraw_dtype dtype;
    size_t width, row_stride;
} tkd_matrix;

/* Tokens lie side by side in a tile, so that each has a lane and no sum crosses lanes. */
enum { TKD_TILE = 16, TKD_PLANES = 5 };

/* A block's five-bit codes. Byte j of a token's word in each of the five planes holds codes j,
 * 4 + j, ... 28 + j. The first five fill the low bits of their own planes, and so cost one
 * operation to unpack. The other three are pieced together from the top bits. */
typedef struct tkd_tile_block {
    uint32_t planes[TKD_PLANES][TKD_TILE];
} tkd_tile_block;

typedef struct tkd_tile {
    float steps[TKD_TILE], errors[TKD_TILE], biases[TKD_TILE];
    tkd_tile_block blocks[];
} tkd_tile;

static inline size_t tkd_tile_bytes(size_t blocks) {
    return sizeof(tkd_tile) + blocks * sizeof(tkd_tile_block);
}

/* A state, made ready to bound logits. A token's bound is
 *
 *     step (unit (start + its codes . factors) + per_step) + error per_error + common + bias */
typedef struct tkd_query {
    const int8_t *factors; /* -127 to 127 */
    size_t blocks;
    uint32_t start; /* keeps the sum from going below 0 */
    float unit, per_step, per_error, common;
} tkd_query;

#endif
