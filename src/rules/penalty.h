/* The values that depend on the history, which a GPU works out too. */
#ifndef TKD_RULES_PENALTY_H
#define TKD_RULES_PENALTY_H

#include "rules/maths.h"

enum { TKD_LONGEST_BREAKER = 40 }; /* bytes; llama.cpp cuts DRY's breakers there too */

/* For TKD_EDIT_PENALISE, which needs a value above 0. */
TKD_RULE float tkd_positive_float(double penalty) {
    return tkd_saturate(tkd_max(penalty, 0x1p-149));
}

TKD_RULE float tkd_frequency_bias(uint32_t count, double frequency, double presence) {
    return tkd_saturate(-(count * frequency + presence));
}

/* `excess` is a repeat's length less the allowed length. */
TKD_RULE float tkd_dry_bias(double multiplier, double base, size_t excess) {
    return tkd_saturate(-multiplier * tkd_pow(base, (double)excess));
}

/* A longer repeat costs no more, or does not fit the window. The exponent stops where the power
 * would pass the largest float, which is e^88.7228391. */
TKD_RULE size_t tkd_dry_longest(double base, size_t allowed, size_t window) {
    double exponent = base > 1.000001 ? trunc(88.7228391 / tkd_log(base)) : DBL_MAX;
    return (size_t)tkd_min((double)allowed + exponent, (double)window);
}

/* `past` counts the tokens since the decay began. */
TKD_RULE float tkd_length_boost(double factor, double past) {
    return tkd_saturate(tkd_pow(factor, past) - 1);
}

/* `age` counts the tokens since the output began, or since a reset token. */
TKD_RULE double tkd_decayed_top_p(double top_p, double decay, double least, size_t age) {
    return age ? tkd_max(top_p * tkd_pow(decay, (double)age), least) : top_p;
}

#endif
