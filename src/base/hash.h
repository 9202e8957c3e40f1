#ifndef TKD_BASE_HASH_H
#define TKD_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Folds a value into a hash. Either argument maps one to one onto the result. No token depends on
 * it, but saved sequences do. */
static inline uint64_t tkd_hash(uint64_t hash, uint64_t value) {
    uint64_t bits = (hash + value + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return bits ^ bits >> 32;
}

/* Folds in bytes, eight at a time and the same way on every machine, and then their number. */
static inline uint64_t tkd_hash_bytes(uint64_t hash, const void *bytes, size_t length) {
    uint64_t word = 0;
    for (size_t i = 0; i < length; i++) {
        word = word << 8 | ((const unsigned char *)bytes)[i];
        if (i % 8 == 7 || i + 1 == length) hash = tkd_hash(hash, word);
    }
    return tkd_hash(hash, length);
}

#endif
