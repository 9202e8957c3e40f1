#include "engine/slots.h"

#include "formats/fail.h"

#include <llama.h>
#include <stdlib.h>
#include <string.h>

bool slots_init(slot_pool *pool, const language_model *model, tokdraw_error *error) {
    *pool = (slot_pool){.model = model, .slots = calloc(model->slots, sizeof *pool->slots)};
    pool->wanted.ids = calloc(model->context, sizeof(int32_t));
    if (!pool->slots || !pool->wanted.ids) return FAIL_MEMORY(error);
    pool->count = model->slots;
    for (size_t i = 0; i < pool->count; i++) {
        pool->slots[i] =
            (slot){.id = (int32_t)i, .tokens = calloc(model->context, sizeof(int32_t))};
        if (!pool->slots[i].tokens) return FAIL_MEMORY(error);
    }
    return true;
}

void slots_free(slot_pool *pool) {
    for (size_t i = 0; i < pool->count; i++) free(pool->slots[i].tokens);
    free(pool->slots);
    free(pool->wanted.ids);
}

void slots_forget(slot_pool *pool, slot *place) {
    llama_memory_seq_rm(llama_get_memory(pool->model->decoder), place->id, -1, -1);
    place->decoded = 0;
}

void slots_wipe(slot_pool *pool) {
    llama_memory_clear(llama_get_memory(pool->model->decoder), true);
    for (size_t i = 0; i < pool->count; i++) pool->slots[i].decoded = 0;
}

/* The last token is always decoded again, for its logits. */
static size_t reusable(const slot *place, const token_list *wanted) {
    size_t same = 0;
    while (same < place->decoded && same + 1 < wanted->count &&
           place->tokens[same] == wanted->ids[same])
        same++;
    return same;
}

/* Of equals, one that is free. */
static slot *closest(slot_pool *pool, const token_list *wanted) {
    slot *best = &pool->slots[0];
    size_t most = reusable(best, wanted);
    for (size_t i = 1; i < pool->count; i++) {
        size_t same = reusable(&pool->slots[i], wanted);
        if (same < most || (same == most && !best->choice)) continue;
        best = &pool->slots[i];
        most = same;
    }
    return best;
}

static slot *longest_unused(slot_pool *pool) {
    slot *oldest = &pool->slots[0];
    for (size_t i = 1; i < pool->count; i++) {
        slot *place = &pool->slots[i];
        if (!place->choice && (oldest->choice || place->claimed < oldest->claimed)) oldest = place;
    }
    return oldest;
}

slot *slots_claim(slot_pool *pool, choice *one, bool reuse_cache) {
    llama_memory_t cache = llama_get_memory(pool->model->decoder);
    tokdraw_sequence_info info = choice_info(one);
    token_list *wanted = &pool->wanted;
    wanted->count = one->prompt->tokens.count;
    memcpy(wanted->ids, one->prompt->tokens.ids, wanted->count * sizeof *wanted->ids);
    for (size_t i = 0; i < info.output_count; i++) wanted->ids[wanted->count++] = info.output[i];
    slot *source = closest(pool, wanted);
    size_t kept = reuse_cache ? reusable(source, wanted) : 0;

    /* Taking the source itself would throw away the rest of what it holds, perhaps a long chat. */
    slot *place = !source->choice && 2 * kept >= source->decoded ? source : longest_unused(pool);
    if (place != source) {
        slots_forget(pool, place);
        if (kept > 0) llama_memory_seq_cp(cache, source->id, place->id, -1, -1);
    }
    place->decoded = kept;
    /* A recurrent model cannot go back part of the way. */
    if (!llama_memory_seq_rm(cache, place->id, (llama_pos)kept, -1)) slots_forget(pool, place);

    memcpy(place->tokens, wanted->ids, wanted->count * sizeof *wanted->ids);
    place->count = wanted->count;
    place->choice = one;
    place->claimed = ++pool->clock;
    pool->busy++;
    one->job->slots_held++;
    return place;
}

void slots_release(slot_pool *pool, slot *place) {
    place->choice->job->slots_held--;
    place->choice->job->waiting_since = ++pool->clock;
    place->choice = NULL;
    place->suspect = false;
    pool->busy--;
}
