#include "reference/product.h"

float reference_logit(const float *weights, const float *state, size_t width, const float *bias) {
    float sums[32] = {0};
    for (size_t k = 0; k < width; k++) sums[k % 32] += weights[k] * state[k];
    for (size_t half = 16; half > 0; half /= 2) {
        for (size_t j = 0; j < half; j++) sums[j] += sums[j + half];
    }
    return bias ? sums[0] + *bias : sums[0];
}
