/* Beam search for a job, one prompt at a time. Each live beam stands before the scheduler as a
 * paused choice that wants one row of logits. The rows are kept until all are in, so a search goes
 * on with however many slots are its share. */
#ifndef TOKDRAW_ENGINE_SEARCH_H
#define TOKDRAW_ENGINE_SEARCH_H

#include "engine/slots.h"

typedef struct search search;

/* Sets the job's `search`. Free that also after a failure. */
bool search_start(job *work, tokdraw_error *error);
void search_free(search *state);

/* A beam that needs a slot, or NULL. */
choice *search_waiting_beam(search *state);

/* The first choice of the prompt that is being searched. */
choice *search_first_choice(const search *state);

void search_take_row(choice *beam, const float *logits);

/* After each step. Adds a token if every row is in, and passes the job's slots on to the beams that
 * need them. When a prompt's search ends, its choices become the best beams. */
bool search_advance(search *state, tokdraw_context *context, slot_pool *pool, tokdraw_error *error);

#endif
