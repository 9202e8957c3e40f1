#include "sequence/trie.h"

#include <stdlib.h>

static int32_t symbol_at(const tkd_pattern *pattern, uint32_t index) {
    return pattern->bytes ? (unsigned char)pattern->bytes[index] : pattern->tokens[index];
}

static int compare_patterns(const void *left, const void *right) {
    const tkd_pattern *a = left, *b = right;
    for (uint32_t i = 0; i < a->length && i < b->length; i++) {
        if (symbol_at(a, i) != symbol_at(b, i)) return symbol_at(a, i) < symbol_at(b, i) ? -1 : 1;
    }
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Until a node is expanded, its patterns are all those that pass through it. */
static void add_child(tkd_trie *trie, uint32_t parent, int32_t symbol, uint32_t first,
                      uint32_t end) {
    tkd_trie_node child = {.symbol = symbol,
                           .depth = trie->nodes[parent].depth + 1,
                           .first_pattern = first,
                           .pattern_count = end - first,
                           .fallback = TKD_ROOT};
    if (parent == TKD_ROOT) {
        uint8_t low_byte = (uint8_t)symbol;
        trie->starts[low_byte / 64] |= UINT64_C(1) << low_byte % 64;
    } else {
        child.fallback = tkd_trie_next(trie, trie->nodes[parent].fallback, symbol);
    }
    trie->nodes[trie->node_count++] = child;
}

/* Every shallower node has been expanded, so its links can be read. */
static void expand(tkd_trie *trie, uint32_t index) {
    tkd_trie_node *node = &trie->nodes[index];
    uint32_t next = node->first_pattern, end = next + node->pattern_count;
    while (next < end && trie->patterns[next].length == node->depth) next++;
    node->pattern_count = next - node->first_pattern;

    node->first_child = trie->node_count;
    while (next < end) {
        uint32_t first = next;
        int32_t symbol = symbol_at(&trie->patterns[first], node->depth);
        while (next < end && symbol_at(&trie->patterns[next], node->depth) == symbol) next++;
        add_child(trie, index, symbol, first, next);
    }
    node->child_count = trie->node_count - node->first_child;

    const tkd_trie_node *fallback = &trie->nodes[node->fallback];
    node->match = node->pattern_count ? index : fallback->match;
    node->open_depth = node->child_count ? node->depth : fallback->open_depth;
}

bool tkd_trie_build(tkd_trie *trie, tkd_arena *arena, tkd_pattern *patterns, size_t count) {
    *trie = (tkd_trie){.patterns = patterns};
    if (!patterns) return false;
    size_t most_nodes = 1;
    for (size_t i = 0; i < count; i++) most_nodes += patterns[i].length;
    if (most_nodes >= TKD_NO_NODE / sizeof *trie->nodes) return false;
    trie->nodes = tkd_arena_array(arena, most_nodes, sizeof *trie->nodes);
    if (!trie->nodes) return false;

    qsort(patterns, count, sizeof *patterns, compare_patterns);
    trie->nodes[TKD_ROOT] = (tkd_trie_node){.pattern_count = (uint32_t)count, .match = TKD_NO_NODE};
    trie->node_count = 1;
    for (uint32_t index = 0; index < trie->node_count; index++) expand(trie, index);
    return true;
}

bool tkd_trie_of_strings(tkd_trie *trie, tkd_arena *arena, tkd_strings strings, size_t longest) {
    if (strings.count == 0) return true;
    tkd_pattern *patterns = tkd_arena_array(arena, strings.count, sizeof *patterns);
    for (size_t i = 0; patterns && i < strings.count; i++) {
        tkd_span string = strings.strings[i];
        size_t length = string.length < longest ? string.length : longest;
        patterns[i] = (tkd_pattern){string.bytes, NULL, (uint32_t)length, (uint32_t)i};
    }
    return tkd_trie_build(trie, arena, patterns, strings.count);
}

bool tkd_trie_of_lists(tkd_trie *trie, tkd_arena *arena, tkd_id_lists lists, size_t left_off) {
    if (lists.count == 0) return true;
    tkd_pattern *patterns = tkd_arena_array(arena, lists.count, sizeof *patterns);
    for (size_t i = 0; patterns && i < lists.count; i++) {
        tkd_id_list list = lists.lists[i];
        patterns[i] = (tkd_pattern){NULL, list.ids, (uint32_t)(list.count - left_off), (uint32_t)i};
    }
    return tkd_trie_build(trie, arena, patterns, lists.count);
}

uint32_t tkd_trie_descend(const tkd_trie *trie, uint32_t node, tkd_span text) {
    for (size_t i = 0; i < text.length && node != TKD_NO_NODE; i++) {
        node = tkd_trie_child(trie, node, (unsigned char)text.bytes[i]);
    }
    return node;
}

bool tkd_trie_scan(const tkd_trie *trie, uint32_t *node, tkd_span text) {
    bool matched = false;
    uint32_t at = *node;
    for (size_t i = 0; i < text.length; i++) {
        at = tkd_trie_next(trie, at, (unsigned char)text.bytes[i]);
        matched |= trie->nodes[at].match != TKD_NO_NODE;
    }
    *node = at;
    return matched;
}
