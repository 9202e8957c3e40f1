/* The loops that run on vectors. Each instruction set compiles kernels/ into one table, and all
 * tables give the same results, except that estimates may differ within their stated error. */
#ifndef TKD_CPU_KERNELS_H
#define TKD_CPU_KERNELS_H

#include "base/array.h"
#include "cpu/product.h"
#include "rules/adaptive.h"
#include "rules/dtype.h"
#include "rules/noise.h"
#include "tokdraw.h"

/* A kernel that packs its output may write this many entries past the last that counts. */
enum { TKD_SLACK = 16 };

/* How far, relatively, an estimate may lie from the sum of the unrounded weights. */
#define TKD_ESTIMATE_ERROR 2e-4

/* A rough estimate lies above that sum by up to this factor, besides that error. */
#define TKD_ROUGH_EXCESS 1.0616

typedef struct tkd_estimate {
    double mass; /* a sum of e^z */
    double other;
} tkd_estimate;

/* The slope from logits to exponents, in single precision. */
typedef struct tkd_slope {
    float best, rate;
} tkd_slope;

/* Arrays of logits have any length and may hold -inf, but no NaN, unless a comment says otherwise.
 */
typedef struct tkd_kernels {
    const char *name;

    /* Writes the maximum of each whole group of a caller's row, under a mask unless that is NULL.
     * If it returns true it saw a NaN, masked or not, and the maxima mean nothing. */
    bool (*scan)(const void *row, tokdraw_dtype dtype, size_t groups, const uint32_t *mask,
                 float *maxima);
    /* Widens one whole group, in place if need be, with -inf for each token whose bit is clear. */
    void (*widen)(const void *group, tokdraw_dtype dtype, uint64_t allowed, float *logits);

    /* `count` is a positive multiple of 64. */
    float (*maximum)(const float *logits, size_t count);
    /* maxima[i] is the greatest of values[i], values[i + width] and so on. Both are multiples
     * of 64. */
    void (*fold)(const float *values, size_t count, size_t width, float *maxima);
    float (*minimum)(const float *logits, size_t count);
    /* A NaN is not counted. */
    size_t (*count)(const float *logits, size_t count, tkd_window window);
    /* One bit for each logit of a group that lies in the window, which a NaN never does. */
    uint64_t (*match)(const float *group, tkd_window window);
    /* Packs the indexes of the values that are at least `low`, and returns how many. `count` is a
     * multiple of 64. */
    size_t (*find)(const float *values, size_t count, float low, uint32_t *indexes);
    /* Pack the finite logits inside or outside a window, in place if need be. */
    size_t (*inside)(const float *logits, size_t count, tkd_window window, float *packed);
    size_t (*outside)(const float *logits, size_t count, tkd_window window, float *packed);

    /* The arithmetic of rules/, to the bit. `spread` takes finite logits only. */
    tkd_totals (*weigh)(const float *logits, size_t count, const tkd_scale *scale);
    uint64_t (*weigh_raw)(const float *logits, size_t count, float best);
    tkd_spread (*spread)(const float *logits, size_t count, const tkd_scale *scale,
                         double per_depth);
    /* Replaces a group's logits; those below `floor` become -inf. */
    void (*adapt)(float *group, float floor, const tkd_adaptation *adaptation);
    /* A group's log-probabilities, and unless `probs` is NULL its probabilities. */
    void (*normalise)(const float *group, float floor, const tkd_scale *scale, double log_partition,
                      float *probs, float *logprobs);

    /* The mass, and the sum of e^z times minus the exponent. */
    tkd_estimate (*estimate_moment)(const float *logits, size_t count, tkd_slope slope);
    /* The same, roughly. Unless it is NULL, `has_bans` gets whether any logit is -inf. */
    tkd_estimate (*estimate_roughly)(const float *logits, size_t count, tkd_slope slope,
                                     bool *has_bans);
    /* The sum of the finite logits' depths, that of their squares, and their number. Each sum is
     * within a fifth of the usual error. */
    tkd_estimate (*estimate_depths)(const float *logits, size_t count, float best, size_t *finite);
    /* The mass from `low` up, and the mass below it. */
    tkd_estimate (*estimate_split)(const float *logits, size_t count, tkd_slope slope, float low);
    double (*estimate_within)(const float *logits, size_t count, tkd_slope slope,
                              tkd_window window);
    /* For each group, a bound in bits on its tokens' z - ln E; -inf if its maximum is below
     * `floor`. `groups` is a multiple of 64. */
    void (*bound_race)(const float *maxima, size_t groups, float floor, tkd_slope slope,
                       tkd_noise noise, uint32_t purpose, float *bounds);

    /* Writes logits[token] for each of the tokens: the product of docs/arithmetic.md, to the bit.
     */
    void (*multiply)(const tkd_matrix *matrix, const float *state, const uint32_t *tokens,
                     size_t count, float *logits);
    /* A bound for each token of `count` tiles. NULL without vectors, where unpacking a weight costs
     * more than multiplying it. */
    void (*bound_logits)(const unsigned char *tiles, size_t count, const tkd_query *query,
                         float *bounds);
} tkd_kernels;

extern const tkd_kernels tkd_kernels_scalar;
#if defined(__x86_64__)
extern const tkd_kernels tkd_kernels_avx2, tkd_kernels_avx512;
#elif defined(__aarch64__)
extern const tkd_kernels tkd_kernels_neon;
#elif defined(__wasm_simd128__)
extern const tkd_kernels tkd_kernels_simd128;
#endif

/* The named instruction set's table, or for NULL the best that this CPU has. */
tokdraw_status tkd_choose_kernels(const char *name, const tkd_kernels **kernels,
                                  tokdraw_error *error);

#endif
