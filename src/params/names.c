#include "params/names.h"

#include "base/system.h"
#include <assert.h>

enum { NAME_SLOTS = 2048, COMPARED_BYTES = 40 };

/* An open-addressed table, under half full, which is filled once and then only read. */
static tkd_name name_slots[NAME_SLOTS];

/* Similar names hash alike, so that one table serves both searches. */
static size_t first_slot(tkd_span text) {
    uint32_t hash = 0;
    for (size_t i = 0; i < text.length; i++) {
        char c = tkd_fold(text.bytes[i]);
        if (c != '_' && c != ' ') hash = hash * 33 + (unsigned char)c;
    }
    return (hash * 0x9E3779B1u >> 16) % NAME_SLOTS;
}

static void add_names(const char *names, tkd_name_kind kind, unsigned index) {
    for (tkd_span rest = tkd_span_of(names), word; tkd_next_word(&rest, " ", &word);) {
        size_t slot = first_slot(word);
        while (name_slots[slot].spelling.bytes) {
            slot = (slot + 1) % NAME_SLOTS;
            assert((slot - first_slot(word)) % NAME_SLOTS < NAME_SLOTS / 32); /* or add slots */
        }
        name_slots[slot] = (tkd_name){word, kind, index};
    }
}

static void fill_slots(void) {
    for (unsigned i = 0; i < TKD_PARAM_COUNT; i++) {
        add_names(tkd_table[i].info.name, TKD_NAME_PARAMETER, i);
        add_names(tkd_table[i].info.synonyms, TKD_NAME_PARAMETER, i);
    }
    for (unsigned i = 0; tkd_unsupported_rules[i].names; i++) {
        add_names(tkd_unsupported_rules[i].names, TKD_NAME_UNSUPPORTED, i);
    }
    add_names(tkd_unrelated_names, TKD_NAME_UNRELATED, 0);
}

static const tkd_name *find_name_by(tkd_span text, bool (*matches)(tkd_span, tkd_span)) {
    TKD_ONCE(fill_slots);
    for (size_t slot = first_slot(text); name_slots[slot].spelling.bytes;
         slot = (slot + 1) % NAME_SLOTS) {
        if (matches(name_slots[slot].spelling, text)) return &name_slots[slot];
    }
    return NULL;
}

const tkd_name *tkd_find_name(tkd_span text) { return find_name_by(text, tkd_same_name); }
const tkd_name *tkd_find_similar_name(tkd_span text) {
    return find_name_by(text, tkd_similar_name);
}

static size_t lesser(size_t a, size_t b) { return a < b ? a : b; }

/* The number of insertions, deletions, changes and swaps between the starts of two names. */
static size_t name_distance(tkd_span a, tkd_span b) {
    size_t rows = lesser(a.length, COMPARED_BYTES), columns = lesser(b.length, COMPARED_BYTES);
    size_t cost[COMPARED_BYTES + 1][COMPARED_BYTES + 1];
    for (size_t j = 0; j <= columns; j++) cost[0][j] = j;
    for (size_t i = 1; i <= rows; i++) {
        cost[i][0] = i;
        for (size_t j = 1; j <= columns; j++) {
            char x = tkd_fold(a.bytes[i - 1]), y = tkd_fold(b.bytes[j - 1]);
            size_t best = lesser(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = lesser(best, cost[i - 1][j - 1] + (x != y));
            if (i > 1 && j > 1 && x == tkd_fold(b.bytes[j - 2]) && y == tkd_fold(a.bytes[i - 2])) {
                best = lesser(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

tkd_param tkd_nearest_param(tkd_span text, bool *is_close) {
    tkd_param nearest = TKD_TEMPERATURE;
    size_t nearest_distance = SIZE_MAX;
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        tkd_span word = tkd_span_of(tkd_param_name(param));
        tkd_span rest = tkd_span_of(tkd_table[param].info.synonyms);
        do {
            size_t distance = tkd_similar_name(text, word) ? 0 : name_distance(text, word);
            if (distance < nearest_distance) {
                nearest = param;
                nearest_distance = distance;
            }
        } while (tkd_next_word(&rest, " ", &word));
    }
    *is_close = nearest_distance <= 1 + lesser(text.length, COMPARED_BYTES) / 5;
    return nearest;
}

const char *tkd_nearest_stage(tkd_span text) {
    tkd_span nearest = tkd_span_of(tkd_features[0].name);
    for (int stage = 1; stage < TKD_STAGE_COUNT; stage++) {
        tkd_span name = tkd_span_of(tkd_features[stage].name);
        if (name_distance(text, name) < name_distance(text, nearest)) nearest = name;
    }
    return nearest.bytes;
}
