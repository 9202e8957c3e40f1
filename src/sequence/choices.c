#include "sequence/choices.h"

#include "base/array.h"

#include <stdlib.h>

/* The bytes, and the pairs of adjacent bytes, that occur in a choice. They rule out nearly all of a
 * vocabulary at a glance. */
typedef struct byte_filter {
    bool bytes[256];
    uint32_t pairs[256][256 / 32];
} byte_filter;

static void filter_add(byte_filter *filter, tkd_span string) {
    const unsigned char *bytes = (const unsigned char *)string.bytes;
    for (size_t i = 0; i < string.length; i++) {
        filter->bytes[bytes[i]] = true;
        if (i > 0) tkd_mask_allow(filter->pairs[bytes[i - 1]], bytes[i]);
    }
}

static bool filter_passes(const byte_filter *filter, tkd_bytes text) {
    const unsigned char *bytes = (const unsigned char *)text.bytes;
    if (text.length <= 1) return text.length == 1 && filter->bytes[bytes[0]];
    for (size_t i = 1; i < text.length; i++) {
        if (!(filter->pairs[bytes[i - 1]][bytes[i] / 32] >> bytes[i] % 32 & 1)) return false;
    }
    return true;
}

static bool adds_its_text(const tkd_settings *settings, const tokdraw_vocab *vocab, int32_t token) {
    return !tkd_token_is_hidden(settings, vocab, token) && !tkd_token_ends(settings, token) &&
           !tkd_id_set_has(settings->stop_token_ids, token);
}

static bool build_pieces(tkd_choices *choices, const tkd_settings *settings,
                         const tokdraw_vocab *vocab) {
    byte_filter filter = {0};
    for (size_t i = 0; i < settings->choices.count; i++) {
        filter_add(&filter, settings->choices.strings[i]);
    }
    size_t longest = choices->strings.nodes[choices->strings.node_count - 1].depth;

    tkd_pattern *pieces = NULL;
    size_t count = 0, capacity = 0;
    if (!TKD_RESERVE(pieces, capacity, 1)) return false;
    for (int32_t token = 0; token < vocab->size; token++) {
        tkd_bytes text = tkd_token_bytes(vocab, token);
        if (!filter_passes(&filter, text) || text.length > longest) continue;
        if (!adds_its_text(settings, vocab, token)) continue;
        if (!TKD_RESERVE(pieces, capacity, count + 1)) {
            free(pieces);
            return false;
        }
        pieces[count++] = (tkd_pattern){text.bytes, NULL, (uint32_t)text.length, (uint32_t)token};
    }
    return tkd_trie_build(&choices->pieces, pieces, count);
}

/* Walks the two tries together, breadth first, to list the tokens that lead on from a node. */
typedef struct piece_walk {
    const tkd_choices *choices;
    tkd_step_scratch *scratch; /* its work is a queue of pairs of nodes */
    size_t next, end;
    bool failed;
} piece_walk;

static void enqueue(piece_walk *walk, uint32_t node, uint32_t piece) {
    tkd_step_scratch *scratch = walk->scratch;
    if (!TKD_RESERVE(scratch->work, scratch->work_capacity, walk->end + 2)) {
        walk->failed = true;
        return;
    }
    scratch->work[walk->end++] = node;
    scratch->work[walk->end++] = piece;
}

/* The next node of `pieces` whose tokens lead to a choice, or NULL. */
static const tkd_trie_node *next_piece(piece_walk *walk) {
    const tkd_choices *choices = walk->choices;
    while (walk->next < walk->end && !walk->failed) {
        uint32_t node = walk->scratch->work[walk->next++];
        uint32_t piece = walk->scratch->work[walk->next++];
        const tkd_trie_node *parent = &choices->strings.nodes[node];
        for (uint32_t i = 0; i < parent->child_count; i++) {
            uint32_t child = parent->first_child + i;
            int32_t byte = choices->strings.nodes[child].symbol;
            uint32_t longer = tkd_trie_child(&choices->pieces, piece, byte);
            if (longer != TKD_NO_NODE) enqueue(walk, child, longer);
        }
        const tkd_trie_node *found = &choices->pieces.nodes[piece];
        if (found->pattern_count && (choices->continues[node] || tkd_is_choice(choices, node))) {
            return found;
        }
    }
    return NULL;
}

static piece_walk start_walk(const tkd_choices *choices, uint32_t node, tkd_step_scratch *scratch) {
    piece_walk walk = {.choices = choices, .scratch = scratch};
    enqueue(&walk, node, TKD_ROOT);
    return walk;
}

/* Deepest first, so that a token into a dead end is never allowed. */
static bool find_continuations(tkd_choices *choices) {
    choices->continues = calloc(choices->strings.node_count, sizeof *choices->continues);
    tkd_step_scratch scratch = {0};
    bool failed = !choices->continues;
    for (uint32_t node = choices->strings.node_count; node-- > 0 && !failed;) {
        piece_walk walk = start_walk(choices, node, &scratch);
        choices->continues[node] = next_piece(&walk) != NULL;
        failed = walk.failed;
    }
    tkd_step_scratch_release(&scratch);
    return !failed;
}

bool tkd_choices_build(tkd_choices *choices, const tkd_settings *settings,
                       const tokdraw_vocab *vocab) {
    return build_pieces(choices, settings, vocab) && find_continuations(choices);
}

void tkd_choices_release(tkd_choices *choices) {
    tkd_trie_release(&choices->strings);
    tkd_trie_release(&choices->pieces);
    free(choices->continues);
}

bool tkd_choices_allow(const tkd_choices *choices, uint32_t node, tkd_step_scratch *scratch) {
    if (node == TKD_NO_NODE) return true;
    piece_walk walk = start_walk(choices, node, scratch);
    for (const tkd_trie_node *piece; (piece = next_piece(&walk));) {
        const tkd_pattern *tokens = &choices->pieces.patterns[piece->first_pattern];
        for (uint32_t i = 0; i < piece->pattern_count; i++) {
            tkd_mask_allow(scratch->mask, (int32_t)tokens[i].id);
        }
    }
    return !walk.failed;
}
