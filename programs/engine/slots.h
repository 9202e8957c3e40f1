/* The model's sequences. A slot keeps its tokens after its choice has left, so that a later prompt
 * with the same beginning need not decode them again. */
#ifndef TOKDRAW_ENGINE_SLOTS_H
#define TOKDRAW_ENGINE_SLOTS_H

#include "engine/job.h"

typedef struct slot {
    int32_t id;     /* libllama's */
    choice *choice; /* NULL if the slot is free */
    int32_t *tokens;
    size_t count;
    size_t decoded;   /* how many of them are in the model's cache */
    bool suspect;     /* it drew NaN in company, and has to run alone to show whose that was */
    uint64_t claimed; /* by the pool's clock */
} slot;

typedef struct slot_pool {
    const language_model *model;
    slot *slots;
    size_t count, busy;
    uint64_t clock;    /* ticks whenever a slot changes hands, or a job arrives */
    token_list wanted; /* scratch */
} slot_pool;

/* Free it also after a failure. */
bool slots_init(slot_pool *pool, const language_model *model, tokdraw_error *error);
void slots_free(slot_pool *pool);

/* Puts the choice, with its prompt and any output, in a free slot, of which there must be one. */
slot *slots_claim(slot_pool *pool, choice *one, bool reuse_cache);
void slots_release(slot_pool *pool, slot *place);

/* Gives a busy slot to another choice of the same job, with as much of it as any slot has cached.
 */
void slots_refill(slot_pool *pool, slot *place, choice *one);

/* Keeps the first `count` tokens, and has the last of them decoded again, for its logits. */
void slots_rewind(slot_pool *pool, slot *place, size_t count);

/* Drops what the slot has in the cache. */
void slots_forget(slot_pool *pool, slot *place);

/* Zeroes the whole cache. The busy slots then decode their tokens again. */
void slots_wipe(slot_pool *pool);

#endif
