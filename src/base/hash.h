#ifndef TKD_BASE_HASH_H
#define TKD_BASE_HASH_H

#include <stdint.h>

/* Folds a value into a hash. Either argument maps one to one onto the result. No token depends on
 * it. */
static inline uint64_t tkd_hash(uint64_t hash, uint64_t value) {
    uint64_t bits = (hash + value + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return bits ^ bits >> 32;
}

#endif
