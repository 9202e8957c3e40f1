#include "engine/slots.h"

#include "formats/fail.h"

#include <assert.h>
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

static const token_list *want(slot_pool *pool, const choice *one) {
    tokdraw_sequence_info info = choice_info(one);
    token_list *wanted = &pool->wanted;
    wanted->count = info.prompt_count;
    memcpy(wanted->ids, info.prompt, wanted->count * sizeof *wanted->ids);
    for (size_t i = 0; i < info.output_count; i++) wanted->ids[wanted->count++] = info.output[i];
    return wanted;
}

/* A recurrent model cannot go back part of the way, and decodes it all again. */
static void cut_cache(slot_pool *pool, slot *place, size_t kept) {
    place->decoded = kept;
    if (!llama_memory_seq_rm(llama_get_memory(pool->model->decoder), place->id, (llama_pos)kept,
                             -1))
        slots_forget(pool, place);
}

/* With the wanted tokens, of which the first `kept` come from the source's cache. */
static void fill(slot_pool *pool, slot *place, choice *one, const slot *source, size_t kept) {
    if (place != source) {
        slots_forget(pool, place);
        if (kept > 0)
            llama_memory_seq_cp(llama_get_memory(pool->model->decoder), source->id, place->id, -1,
                                -1);
    }
    cut_cache(pool, place, kept);
    place->count = pool->wanted.count;
    memcpy(place->tokens, pool->wanted.ids, place->count * sizeof *place->tokens);
    place->choice = one;
}

void slots_refill(slot_pool *pool, slot *place, choice *one) {
    const token_list *wanted = want(pool, one);
    const slot *source = closest(pool, wanted);
    size_t kept = reusable(source, wanted);
    fill(pool, place, one, reusable(place, wanted) == kept ? place : source, kept);
}

void slots_rewind(slot_pool *pool, slot *place, size_t count) {
    assert(0 < count && count <= place->decoded);
    place->count = count;
    cut_cache(pool, place, count - 1);
}

slot *slots_claim(slot_pool *pool, choice *one, bool reuse_cache) {
    const token_list *wanted = want(pool, one);
    slot *source = closest(pool, wanted);
    size_t kept = reuse_cache ? reusable(source, wanted) : 0;

    /* Taking the source itself would throw away the rest of what it holds, perhaps a long chat. */
    slot *place = !source->choice && 2 * kept >= source->decoded ? source : longest_unused(pool);
    fill(pool, place, one, source, kept);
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
