/* As much of SHA-256 (FIPS 180-4) as vLLM's dual-key watermark needs to derive its keys. */
#ifndef TKD_BASE_SHA256_H
#define TKD_BASE_SHA256_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

static inline uint32_t tkd_rotate_right(uint32_t word, int by) {
    return word >> by | word << (32 - by);
}

/* The digest's first eight bytes, big-endian, for a message that fits one block. */
static inline uint64_t tkd_sha256_prefix(const unsigned char *bytes, size_t length) {
    static const uint32_t rounds[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2};
    static const uint32_t start[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                      0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    assert(length < 56);
    uint32_t w[64] = {[15] = 8 * (uint32_t)length}, s[8];
    for (size_t i = 0; i <= length; i++)
        w[i / 4] |= (uint32_t)(i < length ? bytes[i] : 0x80) << (24 - i % 4 * 8);
    for (int i = 16; i < 64; i++) {
        uint32_t early = w[i - 15], late = w[i - 2];
        w[i] = w[i - 16] + (tkd_rotate_right(early, 7) ^ tkd_rotate_right(early, 18) ^ early >> 3) +
               w[i - 7] + (tkd_rotate_right(late, 17) ^ tkd_rotate_right(late, 19) ^ late >> 10);
    }
    for (int i = 0; i < 8; i++) s[i] = start[i];
    for (int i = 0; i < 64; i++) {
        uint32_t a = s[0], e = s[4];
        uint32_t first =
            s[7] + (tkd_rotate_right(e, 6) ^ tkd_rotate_right(e, 11) ^ tkd_rotate_right(e, 25)) +
            ((e & s[5]) ^ (~e & s[6])) + rounds[i] + w[i];
        uint32_t second =
            (tkd_rotate_right(a, 2) ^ tkd_rotate_right(a, 13) ^ tkd_rotate_right(a, 22)) +
            ((a & s[1]) ^ (a & s[2]) ^ (s[1] & s[2]));
        for (int j = 7; j > 0; j--) s[j] = s[j - 1];
        s[4] += first;
        s[0] = first + second;
    }
    return (uint64_t)(s[0] + start[0]) << 32 | (uint32_t)(s[1] + start[1]);
}

#endif
