/* A trial: a random row, settings, history and mask, with what the reference makes of them. Any
 * back end can be held against it. */
#ifndef TESTS_SUPPORT_TRIAL_H
#define TESTS_SUPPORT_TRIAL_H

#include "params/settings.h"
#include "reference/stages.h"
#include "support/random.h"

enum { TRIAL_JSON_ROOM = 2048, TRIAL_HISTORY_ROOM = 48 };

typedef struct trial {
    uint64_t number;
    char json[TRIAL_JSON_ROOM];
    tokdraw_vocab *vocab;
    tkd_settings settings;
    tokdraw_sequence *sequence;
    int32_t history[TRIAL_HISTORY_ROOM];
    size_t prompt_count, history_count;

    size_t size;
    tokdraw_dtype dtype;
    unsigned char *storage;
    const void *row; /* in `storage`, perhaps misaligned, and ending where it ends */
    uint32_t *mask;  /* or NULL */
    size_t mask_words;

    /* Expected. The rest holds only if the status is TOKDRAW_OK. */
    tokdraw_status status;
    tkd_noise noise;
    float *edited;
    reference_band raw, band;
    size_t winner; /* its place in the band */
    double adaptive[2];
} trial;

/* The percentage of `count` that TOKDRAW_TRIALS asks for, as under an emulator. */
size_t scaled_trials(size_t count);

/* Writes settings with random stages in a random order, as one JSON object. */
void random_settings(rng *random, size_t vocab_size, char json[TRIAL_JSON_ROOM]);

/* The same with only the stages that a head prunes under, and no outputs. */
void random_prunable_settings(rng *random, size_t vocab_size, char json[TRIAL_JSON_ROOM]);

/* The trial with this number, on a row of at most `most` tokens; or on a real row if that is 0. */
void trial_begin(trial *made, uint64_t number, size_t most);
void trial_end(trial *made);

/* In place of trial_begin, for a caller that has filled in the settings' JSON, the history, the row
 * and the mask. `logits` is the row as f32, and is used up. */
void trial_complete(trial *made, float *logits);

/* Samples through `sample`, asking for the token alone or for every output, and fails the test
 * unless all is exactly as expected. */
typedef tokdraw_status trial_sample_fn(tokdraw_context *context, const tokdraw_batch *batch,
                                       tokdraw_error *error);
void trial_check(const trial *made, trial_sample_fn *sample, tokdraw_context *context,
                 bool with_outputs);

#endif
