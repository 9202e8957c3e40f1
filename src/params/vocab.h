#ifndef TKD_PARAMS_VOCAB_H
#define TKD_PARAMS_VOCAB_H

#include "text/span.h"
#include "tokdraw.h"

#include <stdatomic.h>

/* Ids in ascending order, each once. */
typedef struct tkd_id_set {
    int32_t *ids;
    size_t count;
} tkd_id_set;

static inline bool tkd_id_set_has(tkd_id_set set, int32_t id) {
    size_t low = 0, high = set.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set.ids[middle] == id) return true;
        if (set.ids[middle] < id) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return false;
}

static inline bool tkd_id_sets_equal(tkd_id_set a, tkd_id_set b) {
    return a.count == b.count && (!a.count || !memcmp(a.ids, b.ids, a.count * sizeof *a.ids));
}

/* Sorts `ids` in place and drops the repeats. */
tkd_id_set tkd_id_set_from(int32_t *ids, size_t count);

typedef struct tkd_vocab_entry {
    const char *bytes;
    uint32_t length;
    int32_t token;
} tkd_vocab_entry;

/* Tokens in the order of their texts, which share their first `depth` bytes. */
typedef struct tkd_vocab_range {
    const tkd_vocab_entry *entries;
    size_t count, depth;
} tkd_vocab_range;

struct tokdraw_vocab {
    atomic_size_t references;
    int32_t size;
    bool drops_first_space;
    tkd_id_set end_ids;
    tkd_id_set special_ids;
    tkd_id_set newline_ids; /* whose whole text is one newline */
    /* Token i is bytes[offsets[i]] up to bytes[offsets[i + 1]]. Both are NULL without texts. */
    char *bytes;
    size_t *offsets;
    uint64_t fingerprint;              /* of all but the end ids; saved sequences hold it */
    _Atomic(tkd_vocab_entry *) sorted; /* made when it is first asked for */
};

static inline bool tkd_in_vocab(const tokdraw_vocab *vocab, int32_t token) {
    return token >= 0 && token < vocab->size;
}

/* Empty if the vocabulary has no texts, or no such token. */
static inline tkd_span tkd_token_text(const tokdraw_vocab *vocab, int32_t token) {
    if (!vocab->offsets || !tkd_in_vocab(vocab, token)) return (tkd_span){"", 0};
    size_t start = vocab->offsets[token];
    return (tkd_span){vocab->bytes + start, vocab->offsets[token + 1] - start};
}

/* All the tokens. False if memory ran out. */
bool tkd_sorted_vocab(const tokdraw_vocab *vocab, tkd_vocab_range *all);

/* Those of a range whose texts go on with these bytes. */
tkd_vocab_range tkd_tokens_beginning(tkd_vocab_range range, tkd_span bytes);

bool tkd_vocabs_equal(const tokdraw_vocab *a, const tokdraw_vocab *b);

/* Adds a reference, which tokdraw_vocab_free drops. */
tokdraw_vocab *tkd_vocab_retain(const tokdraw_vocab *vocab);

#endif
