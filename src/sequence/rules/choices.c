/* `choices`: allows only the tokens that keep the answer on its way to one of some strings. */
#include "sequence/rule.h"

#include <stdlib.h>

typedef struct choices_table {
    tkd_trie strings;
    tkd_trie pieces; /* the tokens that may be part of a choice */
    bool *continues; /* for each node of `strings`: tokens lead from it to a longer choice */
} choices_table;

typedef struct choices_state {
    size_t start;  /* the answer's first position; SIZE_MAX while the model thinks */
    uint32_t node; /* TKD_NO_NODE once the caller has accepted a token that leaves every choice */
    bool picked;   /* an end token followed a whole choice */
} choices_state;

static bool has_choices(const tkd_settings *settings) { return settings->choices.count > 0; }

static bool is_choice(const choices_table *table, uint32_t node) {
    return node != TKD_NO_NODE && table->strings.nodes[node].pattern_count > 0;
}

/* ---- The tokens that lead on from a node ---------------------------------------------------- */

/* Walks the two tries together, breadth first. */
typedef struct piece_walk {
    const choices_table *table;
    tkd_step_scratch *scratch; /* its work is a queue of pairs of nodes */
    size_t next, end;
    bool failed;
} piece_walk;

static void enqueue_pair(piece_walk *walk, uint32_t node, uint32_t piece) {
    tkd_step_scratch *scratch = walk->scratch;
    if (!TKD_RESERVE(scratch->work, scratch->work_capacity, walk->end + 2)) {
        walk->failed = true;
        return;
    }
    scratch->work[walk->end++] = node;
    scratch->work[walk->end++] = piece;
}

static piece_walk start_walk(const choices_table *table, uint32_t node, tkd_step_scratch *scratch) {
    piece_walk walk = {.table = table, .scratch = scratch};
    if (node != TKD_NO_NODE) enqueue_pair(&walk, node, TKD_ROOT);
    return walk;
}

/* The next node of `pieces` whose tokens lead to a choice, or NULL. */
static const tkd_trie_node *next_piece(piece_walk *walk) {
    const choices_table *table = walk->table;
    while (walk->next < walk->end && !walk->failed) {
        uint32_t node = walk->scratch->work[walk->next++];
        uint32_t piece = walk->scratch->work[walk->next++];
        const tkd_trie_node *parent = &table->strings.nodes[node];
        for (uint32_t i = 0; i < parent->child_count; i++) {
            uint32_t child = parent->first_child + i;
            uint32_t longer =
                tkd_trie_child(&table->pieces, piece, table->strings.nodes[child].symbol);
            if (longer != TKD_NO_NODE) enqueue_pair(walk, child, longer);
        }
        const tkd_trie_node *found = &table->pieces.nodes[piece];
        if (found->pattern_count && (table->continues[node] || is_choice(table, node)))
            return found;
    }
    return NULL;
}

/* ---- The table ------------------------------------------------------------------------------ */

/* Where a decoder drops the first space, a word's natural first token has one. */
static bool add_spaced_choices(tkd_arena *arena, tkd_strings *choices) {
    tkd_strings both = {tkd_arena_array(arena, 2 * choices->count, sizeof(tkd_span)), 0};
    for (size_t i = 0; both.strings && i < choices->count; i++) {
        tkd_span choice = both.strings[both.count++] = choices->strings[i];
        if (choice.bytes[0] == ' ') continue;
        char *spaced = tkd_arena_array(arena, choice.length + 1, 1);
        if (!spaced) return false;
        spaced[0] = ' ';
        memcpy(spaced + 1, choice.bytes, choice.length);
        both.strings[both.count++] = (tkd_span){spaced, choice.length + 1};
    }
    *choices = both;
    return both.strings != NULL;
}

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

static bool filter_passes(const byte_filter *filter, tkd_span text) {
    const unsigned char *bytes = (const unsigned char *)text.bytes;
    if (text.length <= 1) return text.length == 1 && filter->bytes[bytes[0]];
    for (size_t i = 1; i < text.length; i++) {
        if (!(filter->pairs[bytes[i - 1]][bytes[i] / 32] >> bytes[i] % 32 & 1)) return false;
    }
    return true;
}

static bool build_pieces(tokdraw_sampler *sampler, choices_table *table, tkd_strings choices) {
    byte_filter filter = {0};
    for (size_t i = 0; i < choices.count; i++) filter_add(&filter, choices.strings[i]);
    tkd_pattern *found = NULL;
    size_t count = 0, capacity = 0;
    bool has_room = true;
    for (int32_t token = 0; token < sampler->vocab->size && has_room; token++) {
        tkd_span text = tkd_token_text(sampler->vocab, token);
        if (!filter_passes(&filter, text) || text.length > tkd_trie_depth(&table->strings) ||
            !tkd_token_adds_text(sampler, token)) {
            continue;
        }
        has_room = TKD_RESERVE(found, capacity, count + 1);
        if (has_room)
            found[count++] =
                (tkd_pattern){text.bytes, NULL, (uint32_t)text.length, (uint32_t)token};
    }
    tkd_pattern *pieces =
        has_room ? tkd_arena_copy(&sampler->arena, found, count, sizeof *found) : NULL;
    free(found);
    return tkd_trie_build(&table->pieces, &sampler->arena, pieces, count);
}

/* Deepest first, so that a token into a dead end is never allowed. */
static bool find_continuations(tkd_arena *arena, choices_table *table) {
    table->continues = tkd_arena_array(arena, table->strings.node_count, sizeof(bool));
    tkd_step_scratch scratch = {0};
    bool failed = !table->continues;
    for (uint32_t node = table->strings.node_count; node-- > 0 && !failed;) {
        piece_walk walk = start_walk(table, node, &scratch);
        table->continues[node] = next_piece(&walk) != NULL;
        failed = walk.failed;
    }
    tkd_step_scratch_release(&scratch);
    return !failed;
}

static bool build_choices(tokdraw_sampler *sampler, void *own) {
    choices_table *table = own;
    tkd_strings choices = sampler->settings.choices;
    if (sampler->vocab->drops_first_space && !add_spaced_choices(&sampler->arena, &choices))
        return false;
    return tkd_trie_of_strings(&table->strings, &sampler->arena, choices, SIZE_MAX) &&
           build_pieces(sampler, table, choices) && find_continuations(&sampler->arena, table);
}

static const char *object_to_choices(const void *own) {
    const choices_table *table = own;
    return table->continues[TKD_ROOT] ? NULL : "the vocabulary's tokens cannot spell any of them";
}

/* ---- A sequence ----------------------------------------------------------------------------- */

static size_t choice_start(tkd_rule_view view) {
    const tokdraw_sequence *sequence = view.sequence;
    size_t start = sequence->prompt_count;
    /* A forced tag, such as a target language's, is no part of the answer even where it shows. */
    start += sequence->count > start &&
             sequence->tokens[start] == view.settings->forced_bos_token_id &&
             tkd_id_set_has(view.sampler->vocab->special_ids, sequence->tokens[start]);
    return tkd_larger(tkd_larger(start, sequence->choices_start), tkd_answer_start(sequence));
}

static void follow_choices(tkd_rule_view view, size_t known) {
    const choices_table *table = view.table;
    choices_state *state = view.state;
    size_t start = choice_start(view), count = view.sequence->count;
    if (start != state->start || known > count || known < start) {
        *state = (choices_state){.start = start};
        known = start;
    }
    for (; known < count && state->node != TKD_NO_NODE; known++) {
        int32_t token = view.sequence->tokens[known];
        /* Even under ignore_eos, since nothing else can pick a choice that begins a longer one. */
        state->picked =
            is_choice(table, state->node) && tkd_id_set_has(view.settings->end_ids, token);
        if (state->picked) continue;
        state->node =
            tkd_trie_descend(&table->strings, state->node, tkd_output_bytes(view.sequence, known));
    }
}

static bool write_choices(tkd_rule_view view, tkd_step_writer *writer) {
    const choices_table *table = view.table;
    const choices_state *state = view.state;
    if (state->start == SIZE_MAX || view.sequence->healing.left) return true;
    uint32_t *mask = tkd_put_empty_mask(writer);
    if (!mask) return false;
    tkd_id_set end_ids = view.settings->end_ids;
    for (size_t i = 0; is_choice(table, state->node) && i < end_ids.count; i++) {
        tkd_mask_allow(mask, end_ids.ids[i]);
    }
    piece_walk walk = start_walk(table, state->node, writer->scratch);
    for (const tkd_trie_node *piece; (piece = next_piece(&walk));) {
        const tkd_pattern *tokens = &table->pieces.patterns[piece->first_pattern];
        for (uint32_t i = 0; i < piece->pattern_count; i++)
            tkd_mask_allow(mask, (int32_t)tokens[i].id);
    }
    return !walk.failed;
}

static bool allows_in_choice(tkd_rule_view view, tkd_span text) {
    const choices_table *table = view.table;
    const choices_state *state = view.state;
    uint32_t node = tkd_trie_descend(&table->strings, state->node, text);
    return state->start == SIZE_MAX || is_choice(table, node) ||
           (node != TKD_NO_NODE && table->continues[node]);
}

static tkd_ending end_at_choice(tkd_rule_view view) {
    const choices_table *table = view.table;
    const choices_state *state = view.state;
    bool ends = state->picked || (is_choice(table, state->node) && !table->continues[state->node]);
    return (tkd_ending){ends ? TOKDRAW_FINISH_STOP : TOKDRAW_FINISH_NONE, state->picked};
}

const tkd_rule_ops tkd_choices_rule = {
    "choices",         has_choices,    sizeof(choices_table), sizeof(choices_state), build_choices,
    object_to_choices, follow_choices, write_choices,         allows_in_choice,      end_at_choice};
