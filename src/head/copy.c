/* Why the copy bounds every logit.
 *
 * Let w be a token's weights and h the state. Take any vector m, any scales s, one for each column,
 * and any rotation R. With x = R((w - m) / s) and y = R(h s),
 *
 *     w.h = m.h + x.y
 *
 * The copy rounds x to x' = step (code - 15.5), and a query rounds y to y' = unit factor. Then
 * x.y = x'.y' + (x - x').y' + x.(y - y'), and so by Cauchy-Schwarz
 *
 *     w.h  <=  m.h + x'.y' + |x - x'| |y'| + |x| |y - y'|
 *
 * x'.y' comes from a sum of small integers, which is exact. |x - x'| is measured and stored as the
 * token's error, and |x| is at most `reach` steps, as that is how the step is chosen.
 *
 * Rounding. With u = 2^-24, the logit of docs/arithmetic.md, before its bias, is within
 * (blocks + 6) u sum |w_k h_k| of w.h, and that sum is at most A = sum |m_k h_k| + |x| |y|. The
 * kernel's terms come to less than 14 A, with |x| at its reach, and each meets at most 7 roundings.
 * The doubles here err far less than that, and can neither overflow nor underflow, as they start
 * from floats. So 2 (blocks + 128) u A covers it all. A float that underflows errs by 2^-150, and
 * is multiplied by less than 2^50, which TINY covers. A state that could overflow is turned down.
 * The bias is added last to logit and bound alike, and rounding keeps their order.
 *
 * Why it is tight. m, s and R change only the speed, and come from the weights alone. m and s are
 * each column's mean and deviation: a model that has a few huge entries in its states has learned
 * to keep those columns nearly constant, so h s has none. R, made of Hadamard transforms with
 * random signs, leaves each row's entries nearly normal, so that one step serves the whole row. */
#include "head/copy.h"

#include "base/array.h"

#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#define TINY 0x1p-80
#define HUGE_LOGIT 0x1p100 /* two such still add up to a float */
/* No entry lies more than the root of the token count from its mean, in deviations. */
#define LONGEST_ROW 0x1p20
#define MIDDLE_CODE 15.5
/* In deviations of a normal value: the even step that errs least with 32 levels (Max, 1960). */
#define BEST_STEP 0.1881

static size_t padded_width(const tkd_weight_copy *copy) { return copy->blocks * TKD_BLOCK; }
static double reach(const tkd_weight_copy *copy) {
    return sqrt((double)padded_width(copy)) / BEST_STEP;
}

/* ---- The rotation ---------------------------------------------------------------------------- */

static size_t span_of(const tkd_weight_copy *copy) {
    size_t span = TKD_BLOCK;
    while (2 * span <= padded_width(copy)) span *= 2;
    return span;
}

static void butterflies(double *restrict low, double *restrict high, size_t count) {
    for (size_t i = 0; i < count; i++) {
        double a = low[i], b = high[i];
        low[i] = a + b;
        high[i] = a - b;
    }
}

static void hadamard(double *values, const double *signs, size_t span) {
    for (size_t i = 0; i < span; i++) values[i] *= signs[i];
    /* With constant counts the short stages compile to straight code. */
    for (size_t i = 0; i < span; i += 2) butterflies(values + i, values + i + 1, 1);
    for (size_t i = 0; i < span; i += 4) butterflies(values + i, values + i + 2, 2);
    for (size_t i = 0; i < span; i += 8) butterflies(values + i, values + i + 4, 4);
    for (size_t half = 8; half < span; half *= 2) {
        for (size_t i = 0; i < span; i += 2 * half)
            butterflies(values + i, values + i + half, half);
    }
}

/* A transform spans a power of two, so two that overlap cover any width. */
static void rotate(const tkd_weight_copy *copy, double *values) {
    size_t span = span_of(copy);
    hadamard(values, copy->signs, span);
    if (span < padded_width(copy)) hadamard(values + padded_width(copy) - span, copy->signs, span);
}

static void choose_signs(tkd_weight_copy *copy) {
    size_t span = span_of(copy);
    for (uint32_t i = 0; i < span; i++) {
        bool flips = tkd_philox((tkd_noise){0, 0, 0}, i, 0).first & 1;
        copy->signs[i] = (flips ? -1 : 1) / sqrt((double)span);
    }
}

/* ---- Making the copy ------------------------------------------------------------------------- */

typedef struct copying {
    tkd_weight_copy *copy;
    const tkd_matrix *matrix;
    size_t token_count;
    double *inverses; /* of the deviations; 0 for a constant column, which needs no codes */
    double *rows;     /* one for each thread */
} copying;

static void read_weights(const copying *job, size_t token, double *values) {
    const unsigned char *row = job->matrix->weights + token * job->matrix->row_stride;
    size_t width = job->matrix->width;
    /* One loop for each type, so that the compiler can use vectors. */
    switch (job->matrix->dtype) {
    case TOKDRAW_F32:
        for (size_t i = 0; i < width; i++) values[i] = tkd_read_logit(row, TOKDRAW_F32, i);
        break;
    case TOKDRAW_F16:
        for (size_t i = 0; i < width; i++) values[i] = tkd_read_logit(row, TOKDRAW_F16, i);
        break;
    case TOKDRAW_BF16:
        for (size_t i = 0; i < width; i++) values[i] = tkd_read_logit(row, TOKDRAW_BF16, i);
        break;
    }
}

static float bias_of(const copying *job, size_t token) {
    return job->matrix->bias ? tkd_read_logit(job->matrix->bias, job->matrix->dtype, token) : 0;
}

/* Returns false if a logit could be NaN or +inf whatever the state. */
static bool calibrate(const copying *job) {
    tkd_weight_copy *copy = job->copy;
    /* Summing differences from the first row keeps a nearly constant column's variance. */
    double *first = job->inverses, *sums = copy->means, *squares = copy->deviations;
    read_weights(job, 0, first);
    for (size_t token = 0; token < job->token_count; token++) {
        float bias = bias_of(job, token);
        if (!(fabsf(bias) < HUGE_LOGIT || bias == -INFINITY)) return false;
        read_weights(job, token, job->rows);
        for (size_t i = 0; i < copy->width; i++) {
            double difference = job->rows[i] - first[i];
            sums[i] += difference;
            squares[i] += difference * difference;
        }
    }
    for (size_t i = 0; i < copy->width; i++) {
        if (!isfinite(squares[i])) return false;
        double shift = sums[i] / (double)job->token_count;
        copy->means[i] = first[i] + shift;
        copy->deviations[i] = sqrt(squares[i] / (double)job->token_count - shift * shift);
        job->inverses[i] = copy->deviations[i] > 0 ? 1 / copy->deviations[i] : 0;
    }
    return true;
}

static double length_of(const double *values, size_t count) {
    double sums[8] = {0}, sum = 0;
    for (size_t i = 0; i < count; i += 8) {
        for (size_t j = 0; j < 8; j++) sums[j] += values[i + j] * values[i + j];
    }
    for (size_t j = 0; j < 8; j++) sum += sums[j];
    return sqrt(sum);
}

/* Rounds a block to codes, and leaves its errors in `values`. cpu/product.h has the layout. */
static void encode_block(double *values, double step, tkd_tile_block *block, size_t lane) {
    uint8_t bytes[TKD_BLOCK];
    for (size_t i = 0; i < TKD_BLOCK; i++) {
        int code = (int)(values[i] * (1 / step) + (MIDDLE_CODE + 0.5));
        code = code < 0 ? 0 : code > 31 ? 31 : code;
        values[i] -= step * (code - MIDDLE_CODE);
        bytes[i] = (uint8_t)code;
    }
    uint32_t codes[TKD_BLOCK / 4];
    memcpy(codes, bytes, sizeof codes);
    for (size_t i = 0; i < 3; i++) {
        block->planes[i][lane] = codes[i] | (codes[5 + i] & 0x07070707u) << 5;
    }
    block->planes[3][lane] =
        codes[3] | (codes[5] & 0x18181818u) << 2 | (codes[7] & 0x08080808u) << 4;
    block->planes[4][lane] =
        codes[4] | (codes[6] & 0x18181818u) << 2 | (codes[7] & 0x10101010u) << 3;
}

static tkd_tile *tile_at(const tkd_weight_copy *copy, size_t index) {
    return (void *)(copy->tiles + index * tkd_tile_bytes(copy->blocks));
}

static void encode_tile(void *data, size_t thread, size_t index) {
    const copying *job = data;
    const tkd_weight_copy *copy = job->copy;
    size_t padded = padded_width(copy);
    double *x = job->rows + thread * padded;
    tkd_tile *tile = tile_at(copy, index);
    for (size_t lane = 0; lane < TKD_TILE; lane++) {
        /* The last token fills the last tile. */
        size_t token = tkd_smaller(index * TKD_TILE + lane, job->token_count - 1);
        read_weights(job, token, x);
        for (size_t i = 0; i < padded; i++) x[i] = (x[i] - copy->means[i]) * job->inverses[i];
        rotate(copy, x);
        assert(length_of(x, padded) < LONGEST_ROW);
        float step = (float)tkd_max(length_of(x, padded) / reach(copy), 0x1p-60);
        for (size_t i = 0; i < copy->blocks; i++) {
            encode_block(x + i * TKD_BLOCK, step, &tile->blocks[i], lane);
        }
        tile->steps[lane] = step;
        tile->errors[lane] = (float)length_of(x, padded);
        tile->biases[lane] = bias_of(job, token);
    }
}

static bool allocate_tiles(tkd_weight_copy *copy, size_t bytes) {
    copy->memory = malloc(bytes + TKD_HEAD_ALIGNMENT);
    if (!copy->memory) return false;
    copy->tiles = tkd_rounded_up(copy->memory, TKD_HEAD_ALIGNMENT);
#ifdef MADV_HUGEPAGE
    /* Every step reads all of this, and huge pages make that about a tenth faster. */
    const size_t page = 1 << 21;
    if (bytes >= 2 * page) {
        unsigned char *first = tkd_rounded_up(copy->tiles, page);
        size_t pages = (size_t)(copy->tiles + bytes - first) / page;
        (void)madvise(first, pages * page, MADV_HUGEPAGE);
    }
#endif
    return true;
}

static bool encode(copying *job, tkd_pool *pool) {
    tkd_weight_copy *copy = job->copy;
    size_t tiles = tkd_tiles_for(job->token_count);
    if (!allocate_tiles(copy, tiles * tkd_tile_bytes(copy->blocks))) return false;
    choose_signs(copy);
    tkd_pool_run(pool, encode_tile, job, tiles);
    for (size_t i = 0; i < tiles; i++) {
        copy->mean_step += tile_at(copy, i)->steps[0] / (double)tiles;
        copy->mean_error += tile_at(copy, i)->errors[0] / (double)tiles;
    }
    return true;
}

bool tkd_weight_copy_make(tkd_weight_copy *copy, tokdraw_context *context, const tkd_matrix *matrix,
                          size_t token_count) {
    *copy = (tkd_weight_copy){.width = matrix->width, .blocks = tkd_blocks_for(matrix->width)};
    size_t padded = padded_width(copy);
    uint64_t bytes = (uint64_t)tkd_tiles_for(token_count) * tkd_tile_bytes(copy->blocks) +
                     3 * padded * sizeof(double);
    if (8 * bytes > 6 * (uint64_t)token_count * matrix->width) return true;

    copy->means = calloc(3 * padded, sizeof(double));
    double *work = calloc((1 + context->thread_count) * padded, sizeof(double));
    bool made = copy->means && work;
    if (made) {
        copy->deviations = copy->means + padded;
        copy->signs = copy->means + 2 * padded;
        copying job = {copy, matrix, token_count, work, work + padded};
        if (calibrate(&job)) made = encode(&job, context->pool);
    }
    free(work);
    return made;
}

void tkd_weight_copy_release(tkd_weight_copy *copy) {
    free(copy->memory);
    free(copy->means);
}

/* ---- Queries --------------------------------------------------------------------------------- */

bool tkd_make_query(const tkd_weight_copy *copy, const float *state, double *work, int8_t *factors,
                    tkd_query *query) {
    size_t padded = padded_width(copy);
    double *y = work, common = 0, common_size = 0, largest = 0;
    for (size_t i = 0; i < padded; i++) {
        common += copy->means[i] * state[i];
        common_size += fabs(copy->means[i] * state[i]);
        y[i] = state[i] * copy->deviations[i];
    }
    if (!(common_size + LONGEST_ROW * length_of(y, padded) < HUGE_LOGIT)) return false;

    rotate(copy, y);
    for (size_t i = 0; i < padded; i++) largest = tkd_max(largest, fabs(y[i]));
    double unit = largest > 0 ? largest / 127 : 1, squares = 0;
    uint32_t sizes = 0, negatives = 0;
    for (size_t i = 0; i < padded; i++) {
        int factor = (int)(y[i] / unit + 127.5) - 127;
        factors[i] = (int8_t)factor;
        y[i] -= unit * factor;
        squares += factor * factor;
        sizes += (uint32_t)abs(factor);
        negatives += factor < 0 ? (uint32_t)-factor : 0;
    }
    double length = unit * sqrt(squares), lost = length_of(y, padded);
    double rounding = (double)(copy->blocks + 128) * 0x1p-23;
    double per_reach = lost + rounding * (length + lost);
    /* (code - 15.5) . factors is the kernel's sum, less 15.5 times the factors' sizes. */
    *query = (tkd_query){.factors = factors,
                         .blocks = copy->blocks,
                         .start = 31 * negatives,
                         .unit = (float)unit,
                         .per_step = (float)(reach(copy) * per_reach - unit * MIDDLE_CODE * sizes),
                         .per_error = (float)length,
                         .common = (float)(common + rounding * common_size + TINY)};
    return true;
}

double tkd_typical_excess(const tkd_weight_copy *copy, const tkd_query *query) {
    return copy->mean_error * query->per_error;
}
