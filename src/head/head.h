/* A head, and the logits of one state as far as they have been worked out. */
#ifndef TKD_HEAD_HEAD_H
#define TKD_HEAD_HEAD_H

#include "cpu/prepare.h"
#include "head/copy.h"
#include "tokdraw_head.h"

struct tokdraw_head {
    tkd_matrix matrix;
    size_t token_count;
    tkd_weight_copy copy;
};

/* Its arrays lie in the context's scratch memory. */
typedef struct tkd_product {
    tokdraw_context *context;
    const tkd_kernels *kernels;
    const tokdraw_head *head;
    size_t size; /* the tokens that count */
    float *state;
    double *work;
    int8_t *factors;
    tkd_query query;

    /* A token is known once its logit has been worked out. Both rows then hold that. */
    float *lower;    /* -inf for the others */
    float *upper;    /* a bound for the others */
    uint64_t *known; /* a word for each group */
    size_t known_count;
    uint32_t *wanted; /* the tokens to work out next, which count as known already */
    size_t wanted_count;
} tkd_product;

/* Starts on a state with no token known. Returns false if memory runs out. */
bool tkd_product_start(tkd_product *product, tokdraw_context *context, const tokdraw_head *head,
                       const void *state, tokdraw_dtype dtype, size_t size);

/* Asks for those of a group's tokens whose bits are set, unless they are known. */
void tkd_product_want(tkd_product *product, size_t group, uint64_t tokens);

/* Works out the wanted tokens. */
void tkd_product_work_out(tkd_product *product);

/* Works out all that is left, so that `lower` is the full row. */
void tkd_product_complete(tkd_product *product);

/* Writes `upper` from the query, for `count` tiles from `first`. */
void tkd_product_bound(const tkd_product *product, size_t first, size_t count);
void tkd_product_bound_all(tkd_product *product);

/* Works out logits until the job's draw from `lower` is sure to be that from the full row, and
 * returns it. */
tokdraw_result tkd_draw_pruned(tkd_product *product, tkd_cpu_job job);

#endif
