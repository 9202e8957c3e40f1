/* All randomness: Philox4x32-10, keyed by the seed and counted by where a number is used. */
#ifndef TKD_RULES_NOISE_H
#define TKD_RULES_NOISE_H

#include "rules/maths.h"

enum { TKD_GROUP = 64 }; /* tokens that share an earliest arrival */

#define TKD_PHILOX_ROUNDS 10
#define TKD_PHILOX_MULTIPLIER_0 0xD2511F53u
#define TKD_PHILOX_MULTIPLIER_1 0xCD9E8D57u
#define TKD_PHILOX_KEY_STEP_0 0x9E3779B9u
#define TKD_PHILOX_KEY_STEP_1 0xBB67AE85u

/* A race uses its own purpose for the groups and the next one for the tokens. */
enum {
    TKD_PURPOSE_DRAW = 0,
    TKD_PURPOSE_COIN = 2,
    TKD_PURPOSE_REDRAW = 3,
    TKD_PURPOSE_RESEED = 5,
    TKD_PURPOSE_CHILD = 6
};
enum { TKD_COIN_XTC = 0, TKD_COIN_RATIO = 1, TKD_COIN_SECOND_KEY = 2 };

typedef struct tkd_noise {
    uint64_t seed;
    uint32_t position; /* modulo 2^32 */
    uint32_t choice_index;
} tkd_noise;

typedef struct tkd_random {
    uint64_t first, second;
} tkd_random;

TKD_RULE tkd_random tkd_philox(tkd_noise noise, uint32_t index, uint32_t purpose) {
    uint32_t key0 = (uint32_t)noise.seed, key1 = (uint32_t)(noise.seed >> 32);
    uint32_t word0 = index, word1 = purpose, word2 = noise.position, word3 = noise.choice_index;
    for (int round = 0; round < TKD_PHILOX_ROUNDS; round++) {
        uint64_t product0 = (uint64_t)TKD_PHILOX_MULTIPLIER_0 * word0;
        uint64_t product1 = (uint64_t)TKD_PHILOX_MULTIPLIER_1 * word2;
        word0 = (uint32_t)(product1 >> 32) ^ word1 ^ key0;
        word1 = (uint32_t)product1;
        word2 = (uint32_t)(product0 >> 32) ^ word3 ^ key1;
        word3 = (uint32_t)product0;
        key0 += TKD_PHILOX_KEY_STEP_0;
        key1 += TKD_PHILOX_KEY_STEP_1;
    }
    tkd_random random = {(uint64_t)word0 << 32 | word1, (uint64_t)word2 << 32 | word3};
    return random;
}

/* The seed for the positions that a sequence's nth backtrack, from 1, has given fresh noise. */
TKD_RULE uint64_t tkd_backtrack_seed(uint64_t seed, uint32_t nth) {
    tkd_noise noise = {seed, 0, 0};
    return tkd_philox(noise, nth, TKD_PURPOSE_RESEED).first;
}

/* In a stochastic beam search, the seed for what follows a prefix and then this token. */
TKD_RULE uint64_t tkd_child_seed(uint64_t seed, int32_t token) {
    tkd_noise noise = {seed, 0, 0};
    return tkd_philox(noise, (uint32_t)token, TKD_PURPOSE_CHILD).first;
}

/* Strictly between 0 and 1. Both it and 1 minus it are exact. */
TKD_RULE double tkd_uniform(uint64_t bits) {
    return ((double)(int64_t)(bits >> 12) + 0.5) * 0x1p-52;
}

TKD_RULE double tkd_exponential(uint64_t bits) { return -tkd_log(1 - tkd_uniform(bits)); }

TKD_RULE double tkd_coin(tkd_noise noise, uint32_t coin) {
    return tkd_uniform(tkd_philox(noise, coin, TKD_PURPOSE_COIN).first);
}

/* These bits say when a group's earliest token arrives, and which token that is. */
TKD_RULE uint64_t tkd_group_bits(tkd_noise noise, uint32_t purpose, uint32_t group) {
    tkd_random random = tkd_philox(noise, group / 2, purpose);
    return group % 2 ? random.second : random.first;
}

TKD_RULE uint64_t tkd_token_bits(tkd_noise noise, uint32_t purpose, uint32_t token) {
    return tkd_philox(noise, token, purpose + 1).first;
}

/* A token's arrival time, exponential with mean 1. */
TKD_RULE double tkd_arrival(uint64_t group_bits, uint64_t token_bits, uint32_t token) {
    double earliest = tkd_exponential(group_bits) / (double)TKD_GROUP;
    if (token % TKD_GROUP == group_bits % TKD_GROUP) return earliest;
    return earliest + tkd_exponential(token_bits);
}

#endif
