/* The thinking budget. It watches for the tags round a thinking block, and once the block is too
 * long has a message forced, and then the end tag. */
#include "sequence/rule.h"

typedef struct thinking_table {
    tkd_trie start, end, message;
} thinking_table;

typedef struct thinking_state {
    bool is_open;
    size_t tag_end;     /* the position after the latest tag, or 0 */
    size_t message_end; /* the same for this block's message */
    uint32_t tag_node, message_node;
} thinking_state;

static bool has_thinking(const tkd_settings *settings) { return settings->thinking_budget >= 0; }

static bool build_tag(tkd_trie *trie, tokdraw_sampler *sampler, tkd_id_list ids) {
    return tkd_trie_of_lists(trie, &sampler->arena, (tkd_id_lists){&ids, ids.count > 0}, 0);
}

static bool build_thinking(tokdraw_sampler *sampler, void *own) {
    thinking_table *table = own;
    return build_tag(&table->start, sampler, sampler->settings.thinking_start_ids) &&
           build_tag(&table->end, sampler, sampler->settings.thinking_end_ids) &&
           build_tag(&table->message, sampler, sampler->settings.thinking_message_ids);
}

static bool is_spent(tkd_rule_view view, size_t position) {
    const thinking_state *state = view.state;
    return state->is_open && position - state->tag_end >= (uint64_t)view.settings->thinking_budget;
}

static bool completes_tag(const tkd_trie *tag, uint32_t *node, int32_t token) {
    *node = tkd_trie_next(tag, *node, token);
    return tkd_trie_match(tag, *node) != NULL;
}

static void follow_thinking(tkd_rule_view view, size_t known) {
    const thinking_table *table = view.table;
    thinking_state *state = view.state;
    size_t count = view.sequence->count;
    if (known > count) {
        /* Which tag is awaited depends on all the tags before, so taking one back costs a pass. */
        if (state->tag_end > count) *state = (thinking_state){0};
        if (state->message_end > count) state->message_end = 0;
        state->tag_node = state->message_node = TKD_ROOT;
        size_t context = tkd_trie_depth(&table->start) + tkd_trie_depth(&table->end) +
                         tkd_trie_depth(&table->message);
        known = state->tag_end ? tkd_larger(state->tag_end, tkd_back_by(count, context)) : 0;
    }
    for (size_t position = known; position < count; position++) {
        int32_t token = view.sequence->tokens[position];
        if (table->message.nodes && !state->message_end && is_spent(view, position) &&
            completes_tag(&table->message, &state->message_node, token)) {
            state->message_end = position + 1;
        }
        if (completes_tag(state->is_open ? &table->end : &table->start, &state->tag_node, token)) {
            *state = (thinking_state){!state->is_open, .tag_end = position + 1};
        }
    }
}

const tkd_rule_ops tkd_thinking_rule = {NULL,
                                        has_thinking,
                                        sizeof(thinking_table),
                                        sizeof(thinking_state),
                                        build_thinking,
                                        .follow = follow_thinking};

size_t tkd_answer_start(const tokdraw_sequence *sequence) {
    if (!tkd_sampler_has(sequence->sampler, TKD_RULE_THINKING)) return 0;
    const thinking_state *state = tkd_view_of(sequence, TKD_RULE_THINKING).state;
    return state->is_open ? SIZE_MAX : state->tag_end;
}

const int32_t *tkd_thinking_forces(const tokdraw_sequence *sequence) {
    if (!tkd_sampler_has(sequence->sampler, TKD_RULE_THINKING)) return NULL;
    tkd_rule_view view = tkd_view_of(sequence, TKD_RULE_THINKING);
    const thinking_table *table = view.table;
    const thinking_state *state = view.state;
    if (!is_spent(view, sequence->count)) return NULL;

    /* Each goes on from as much of it as the history ends with. A model that has begun its own end
     * tag gets no message. */
    const int32_t *ids = view.settings->thinking_end_ids.ids;
    size_t begun = table->end.nodes[state->tag_node].depth;
    if (table->message.nodes && !state->message_end && (state->message_node || !begun)) {
        ids = view.settings->thinking_message_ids.ids;
        begun = table->message.nodes[state->message_node].depth;
    }
    return begun == 0 && tkd_text_ends_mid_character(sequence) ? NULL : &ids[begun];
}
