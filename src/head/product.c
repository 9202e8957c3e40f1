/* Working out and bounding logits, on the context's threads. */
#include "base/array.h"
#include "head/head.h"

#include <stdlib.h>

/* A thread's share at a time: enough that the first rows, which nothing prefetches, hardly count.
 */
enum { ROWS_A_TASK = 512, TILES_A_TASK = 128 };

static size_t tasks_for(size_t count, size_t each) { return (count + each - 1) / each; }

static void *carve(unsigned char **next, size_t bytes) {
    void *array = *next;
    *next += bytes;
    return array;
}

bool tkd_product_start(tkd_product *product, tokdraw_context *context, const tokdraw_head *head,
                       const void *state, tokdraw_dtype dtype, size_t size) {
    size_t width = head->matrix.width, padded = tkd_blocks_for(width) * TKD_BLOCK;
    size_t groups = tkd_groups_for(size), tokens = groups * TKD_GROUP;
    size_t bytes = 3 * tokens * sizeof(float) + groups * sizeof(uint64_t) +
                   padded * (sizeof(float) + sizeof(double) + sizeof(int8_t));
    if (bytes > context->head_scratch_size) {
        void *larger = malloc(bytes + TKD_HEAD_ALIGNMENT);
        if (!larger) return false;
        free(context->head_scratch);
        context->head_scratch = larger;
        context->head_scratch_size = bytes;
    }
    unsigned char *next = tkd_rounded_up(context->head_scratch, TKD_HEAD_ALIGNMENT);
    *product = (tkd_product){.context = context,
                             .kernels = context->workspaces[0].row.kernels,
                             .head = head,
                             .size = size};
    product->lower = carve(&next, tokens * sizeof(float));
    product->upper = carve(&next, tokens * sizeof(float));
    product->wanted = carve(&next, tokens * sizeof(uint32_t));
    product->state = carve(&next, padded * sizeof(float));
    product->work = carve(&next, padded * sizeof(double));
    product->known = carve(&next, groups * sizeof(uint64_t));
    product->factors = carve(&next, padded);

    for (size_t i = 0; i < padded; i++) {
        product->state[i] = i < width ? tkd_read_logit(state, dtype, i) : 0;
    }
    for (size_t i = 0; i < size; i++) product->lower[i] = -INFINITY;
    memset(product->known, 0, groups * sizeof(uint64_t));
    if (size % TKD_GROUP) product->known[groups - 1] = UINT64_MAX << size % TKD_GROUP;
    return true;
}

void tkd_product_want(tkd_product *product, size_t group, uint64_t tokens) {
    tokens &= ~product->known[group];
    product->known[group] |= tokens;
    for (; tokens; tokens &= tokens - 1) {
        product->wanted[product->wanted_count++] =
            (uint32_t)(group * TKD_GROUP + tkd_lowest_bit(tokens));
    }
}

static void work_out_some(void *data, size_t thread, size_t index) {
    (void)thread;
    const tkd_product *product = data;
    const uint32_t *tokens = product->wanted + index * ROWS_A_TASK;
    size_t count = tkd_smaller(ROWS_A_TASK, product->wanted_count - index * ROWS_A_TASK);
    product->kernels->multiply(&product->head->matrix, product->state, tokens, count,
                               product->lower);
    for (size_t i = 0; i < count; i++) product->upper[tokens[i]] = product->lower[tokens[i]];
}

void tkd_product_work_out(tkd_product *product) {
    tkd_pool_run(product->context->pool, work_out_some, product,
                 tasks_for(product->wanted_count, ROWS_A_TASK));
    product->known_count += product->wanted_count;
    product->wanted_count = 0;
}

void tkd_product_complete(tkd_product *product) {
    for (size_t group = 0; group < tkd_groups_for(product->size); group++) {
        tkd_product_want(product, group, UINT64_MAX);
    }
    tkd_product_work_out(product);
}

void tkd_product_bound(const tkd_product *product, size_t first, size_t count) {
    const tkd_weight_copy *copy = &product->head->copy;
    product->kernels->bound_logits(copy->tiles + first * tkd_tile_bytes(copy->blocks), count,
                                   &product->query, product->upper + first * TKD_TILE);
}

static void bound_some(void *data, size_t thread, size_t index) {
    (void)thread;
    const tkd_product *product = data;
    size_t first = index * TILES_A_TASK;
    tkd_product_bound(product, first,
                      tkd_smaller(TILES_A_TASK, tkd_tiles_for(product->size) - first));
}

void tkd_product_bound_all(tkd_product *product) {
    assert(product->known_count == 0);
    tkd_pool_run(product->context->pool, bound_some, product,
                 tasks_for(tkd_tiles_for(product->size), TILES_A_TASK));
}
