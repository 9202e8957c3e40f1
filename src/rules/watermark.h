/* The keyed functions of three watermarks, bit for bit those of the engines whose detectors must
 * accept the text. Marking and detection share them. docs/arithmetic.md defines each. */
#ifndef TKD_RULES_WATERMARK_H
#define TKD_RULES_WATERMARK_H

#include "rules/noise.h"
#include "rules/plan.h"

/* ---- Gumbel-max with keyed noise (Aaronson, 2022), as in vLLM -------------------------------- */

/* Philox's key and three words of its counter, for one context. The fourth counts the tokens. */
typedef struct tkd_keyed_noise {
    tkd_noise noise;
    uint32_t purpose;
} tkd_keyed_noise;

TKD_RULE tkd_keyed_noise tkd_gumbel_noise(uint64_t key, const int32_t *context, uint32_t width) {
    uint32_t state[4] = {0x574D4358u, width, 0, 0};
    for (uint32_t offset = 0; offset < width; offset += 4) {
        for (uint32_t i = 0; i < 4; i++)
            state[i] ^= offset + i < width ? (uint32_t)context[offset + i] : UINT32_MAX - i;
        tkd_noise rest = {key ^ offset, state[2], state[3]};
        tkd_random mixed = tkd_philox(rest, state[0], state[1]);
        state[0] = (uint32_t)(mixed.first >> 32);
        state[1] = (uint32_t)mixed.first;
        state[2] = (uint32_t)(mixed.second >> 32);
        state[3] = (uint32_t)mixed.second;
    }
    tkd_keyed_noise keyed = {{key ^ state[3] ^ UINT64_C(0x574D544B) << 32, state[1], state[2]},
                             state[0]};
    return keyed;
}

enum { TKD_KEYED_BLOCK = 4 }; /* tokens that share one call of Philox */

TKD_RULE tkd_random tkd_keyed_block(tkd_keyed_noise keyed, uint32_t token) {
    return tkd_philox(keyed.noise, token / TKD_KEYED_BLOCK, keyed.purpose);
}

/* A float from 2^-24 to 1 - 2^-24. The token's arrival time is minus its logarithm. */
TKD_RULE double tkd_keyed_uniform(tkd_random block, uint32_t token) {
    uint32_t word = (uint32_t)((token & 2 ? block.second : block.first) >> (token & 1 ? 0 : 32));
    return (float)((double)((word >> 8) + 1) / (0x1p24 + 1));
}

/* ---- MT19937, torch's generator on a CPU (Matsumoto and Nishimura, 1998) --------------------- */

enum { TKD_TWISTER_WORDS = 624, TKD_TWISTER_REACH = 397 };

typedef struct tkd_twister {
    uint32_t words[TKD_TWISTER_WORDS];
    int next;
} tkd_twister;

TKD_RULE void tkd_twister_seed(tkd_twister *twister, uint32_t seed) {
    for (uint32_t i = 0; i < TKD_TWISTER_WORDS; i++) {
        twister->words[i] = seed;
        seed = 1812433253u * (seed ^ seed >> 30) + i + 1;
    }
    twister->next = TKD_TWISTER_WORDS;
}

TKD_RULE uint32_t tkd_twisted(uint32_t word, uint32_t following, uint32_t distant) {
    uint32_t joined = (word & 0x80000000u) | (following & 0x7FFFFFFFu);
    return distant ^ joined >> 1 ^ ((0 - (joined & 1)) & 0x9908B0DFu);
}

TKD_RULE uint32_t tkd_twister_next(tkd_twister *twister) {
    enum { LAST = TKD_TWISTER_WORDS - 1, WRAP = TKD_TWISTER_WORDS - TKD_TWISTER_REACH };
    uint32_t *words = twister->words;
    if (twister->next == TKD_TWISTER_WORDS) {
        for (int i = 0; i < WRAP; i++)
            words[i] = tkd_twisted(words[i], words[i + 1], words[i + TKD_TWISTER_REACH]);
        for (int i = WRAP; i < LAST; i++)
            words[i] = tkd_twisted(words[i], words[i + 1], words[i - WRAP]);
        words[LAST] = tkd_twisted(words[LAST], words[0], words[LAST - WRAP]);
        twister->next = 0;
    }
    uint32_t word = words[twister->next++];
    word ^= word >> 11;
    word ^= word << 7 & 0x9D2C5680u;
    word ^= word << 15 & 0xEFC60000u;
    return word ^ word >> 18;
}

/* Makes the first `wanted` of `size` entries those of torch.randperm: a Fisher-Yates shuffle. */
TKD_RULE void tkd_shuffle_first(uint32_t seed, uint32_t *entries, uint32_t size, uint32_t wanted) {
    tkd_twister twister;
    tkd_twister_seed(&twister, seed);
    for (uint32_t i = 0; i < size; i++) entries[i] = i;
    for (uint32_t i = 0; i < wanted && i < size; i++) {
        uint32_t other = i + tkd_twister_next(&twister) % (size - i), entry = entries[other];
        entries[other] = entries[i];
        entries[i] = entry;
    }
}

/* ---- The green list (Kirchenbauer et al., 2023), as in transformers -------------------------- */

enum { TKD_SELFHASH_TABLE = 1000003, TKD_SELFHASH_TRIED = 40 };

typedef struct tkd_green_list {
    uint64_t key;
    uint32_t vocab_size, count; /* a context makes `count` tokens green */
    uint32_t width;
    float bias;
    const uint32_t *shuffled; /* for selfhash; NULL for lefthash */
} tkd_green_list;

/* The product modulo 2^64 - 1, where a factor of 2^32 is a rotation and a carry comes round. */
TKD_RULE uint32_t tkd_lefthash_seed(uint64_t key, int32_t previous) {
    uint64_t high = (key >> 32) * (uint32_t)previous, low = (key & UINT32_MAX) * (uint32_t)previous;
    uint64_t sum = (high << 32 | high >> 32) + low;
    sum += sum < low;
    return sum == UINT64_MAX ? 0 : (uint32_t)sum;
}

/* The seed of the list on which `token` is looked up. Its context is the tokens before `end`. */
TKD_RULE uint32_t tkd_green_seed(const tkd_green_list *list, const int32_t *end, int32_t token) {
    if (!list->shuffled) return tkd_lefthash_seed(list->key, end[-1]);
    uint64_t own = list->key * (list->shuffled[token % TKD_SELFHASH_TABLE] + 1);
    int64_t least = INT64_MAX;
    for (uint32_t back = 0; back < list->width; back++) {
        int32_t other = back ? *(end - back) : token;
        int64_t product = (int64_t)(own * (list->shuffled[other % TKD_SELFHASH_TABLE] + 1));
        if (product < least) least = product;
    }
    return (uint32_t)least - (least < 0); /* modulo 2^64 - 1 again */
}

/* Follows the one token through the shuffle, which takes no memory. */
TKD_RULE bool tkd_is_green(const tkd_green_list *list, uint32_t seed, int32_t token) {
    tkd_twister twister;
    tkd_twister_seed(&twister, seed);
    uint32_t place = (uint32_t)token;
    for (uint32_t i = 0; i < list->count; i++) {
        uint32_t other = i + tkd_twister_next(&twister) % (list->vocab_size - i);
        if (other == place) return true;
        if (i == place) place = other;
    }
    return false;
}

/* ---- SynthID-Text (Dathathri et al., 2024), as in transformers ------------------------------- */

enum { TKD_MAX_LAYERS = 64 };

typedef struct tkd_synthid {
    const uint64_t *keys;
    uint32_t layers;
    uint32_t table_size;
    const uint8_t *table; /* of coins */
} tkd_synthid;

TKD_RULE uint64_t tkd_synthid_step(uint64_t hash, uint64_t value) {
    return (hash + value) * UINT64_C(6364136223846793005) + 1;
}

/* Zeros stand for the first `missing` tokens of the context. */
TKD_RULE uint64_t tkd_synthid_context(const int32_t *end, uint32_t width, uint32_t missing) {
    uint64_t hash = 1;
    for (uint32_t i = 0; i < width; i++)
        hash = tkd_synthid_step(hash, i < missing ? 0 : (uint64_t) * (end - (width - i)));
    return hash;
}

/* A token's g-values: bit n is that of layer n. */
TKD_RULE uint64_t tkd_g_values(const tkd_synthid *synthid, uint64_t context, int32_t token) {
    uint64_t hash = tkd_synthid_step(context, (uint64_t)token), values = 0;
    int64_t size = synthid->table_size;
    bool needs_division = size & (size - 1);
    for (uint32_t layer = synthid->layers; layer--;) {
        int64_t keyed = (int64_t)tkd_synthid_step(hash, synthid->keys[layer]);
        int64_t slot = needs_division ? (keyed % size + size) % size : keyed & (size - 1);
        values = values << 1 | synthid->table[slot];
    }
    return values;
}

/* ---- What a back end is told of one step ----------------------------------------------------- */

typedef struct tkd_mark {
    tkd_watermark kind; /* none, also if the sampler has a mark but this step goes without */
    tkd_keyed_noise keyed;
    const tkd_green_list *green_list;
    const int32_t *context_end;
    const tkd_synthid *synthid;
    uint64_t context_hash;
} tkd_mark;

#endif
