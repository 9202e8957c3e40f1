/* A trie of byte strings or of token lists, with Aho-Corasick links. A search's whole state is one
 * node. */
#ifndef TKD_SEQUENCE_TRIE_H
#define TKD_SEQUENCE_TRIE_H

#include "params/settings.h"
#include "text/arena.h"

#define TKD_ROOT UINT32_C(0)
#define TKD_NO_NODE UINT32_MAX

/* Its symbols are `bytes`, or `tokens` if that is NULL. */
typedef struct tkd_pattern {
    const char *bytes;
    const int32_t *tokens;
    uint32_t length;
    uint32_t id;
} tkd_pattern;

typedef struct tkd_trie_node {
    int32_t symbol; /* on the edge from its parent */
    uint32_t depth;
    uint32_t first_child, child_count;     /* in the order of their symbols */
    uint32_t first_pattern, pattern_count; /* that end here, in the order of their ids */
    uint32_t fallback;                     /* the longest proper suffix that is a node */
    uint32_t match;      /* the longest suffix that is a pattern, or TKD_NO_NODE */
    uint32_t open_depth; /* the length of the longest suffix that a pattern continues */
} tkd_trie_node;

/* All zero when it has no patterns. */
typedef struct tkd_trie {
    tkd_trie_node *nodes; /* breadth first */
    uint32_t node_count;
    tkd_pattern *patterns;
    uint64_t starts[4]; /* a bit for the low byte of each first symbol */
} tkd_trie;

/* These return false if memory ran out, as it has if `patterns` is NULL. The trie borrows the
 * patterns and their symbols. */
bool tkd_trie_build(tkd_trie *trie, tkd_arena *arena, tkd_pattern *patterns, size_t count);

/* A pattern's id is its index. A string is cut to `longest` bytes, and a list loses its last
 * `left_off` tokens. */
bool tkd_trie_of_strings(tkd_trie *trie, tkd_arena *arena, tkd_strings strings, size_t longest);
bool tkd_trie_of_lists(tkd_trie *trie, tkd_arena *arena, tkd_id_lists lists, size_t left_off);

/* The longest pattern's length. No symbol further back than this can move a search. */
static inline size_t tkd_trie_depth(const tkd_trie *trie) {
    return trie->nodes ? trie->nodes[trie->node_count - 1].depth : 0;
}

/* TKD_NO_NODE if there is none. */
static inline uint32_t tkd_trie_child(const tkd_trie *trie, uint32_t node, int32_t symbol) {
    uint32_t low = trie->nodes[node].first_child, high = low + trie->nodes[node].child_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (trie->nodes[middle].symbol == symbol) return middle;
        if (trie->nodes[middle].symbol < symbol) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return TKD_NO_NODE;
}

/* The longest suffix that is a node, after one more symbol. */
static inline uint32_t tkd_trie_next(const tkd_trie *trie, uint32_t node, int32_t symbol) {
    for (; node != TKD_ROOT; node = trie->nodes[node].fallback) {
        uint32_t child = tkd_trie_child(trie, node, symbol);
        if (child != TKD_NO_NODE) return child;
    }
    uint8_t low_byte = (uint8_t)symbol;
    if (!(trie->starts[low_byte / 64] >> low_byte % 64 & 1)) return TKD_ROOT;
    uint32_t child = tkd_trie_child(trie, TKD_ROOT, symbol);
    return child == TKD_NO_NODE ? TKD_ROOT : child;
}

/* The longest pattern that a search at `node` has just completed, or NULL. */
static inline const tkd_pattern *tkd_trie_match(const tkd_trie *trie, uint32_t node) {
    uint32_t match = trie->nodes[node].match;
    return match == TKD_NO_NODE ? NULL : &trie->patterns[trie->nodes[match].first_pattern];
}

/* The pattern that ends at the next shorter suffix of a matching node, or TKD_NO_NODE. */
static inline uint32_t tkd_trie_shorter_match(const tkd_trie *trie, uint32_t match) {
    return match == TKD_ROOT ? TKD_NO_NODE : trie->nodes[trie->nodes[match].fallback].match;
}

/* Follows bytes without falling back. TKD_NO_NODE once they leave the trie. */
uint32_t tkd_trie_descend(const tkd_trie *trie, uint32_t node, tkd_span text);

/* Moves a search over bytes, and says whether a pattern ended among them. */
bool tkd_trie_scan(const tkd_trie *trie, uint32_t *node, tkd_span text);

#endif
