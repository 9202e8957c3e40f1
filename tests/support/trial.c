#include "support/trial.h"

#include "reference/edits.h"
#include "rules/dtype.h"
#include "support/check.h"
#include "support/rows.h"
#include "support/sampling.h"

#include <stdlib.h>

static float *make_row(trial *made, rng *random, size_t most) {
    float *logits = allocate_or_abort(most ? most : REAL_ROW_MOST, sizeof *logits);
    made->size = most ? random_row_size(random, most)
                      : real_row(random_below(random, REAL_ROW_COUNT), logits);
    if (most) random_row(random, logits, made->size);
    if (random_chance(random, 0.1)) add_extremes(random, logits, made->size);
    if (random_chance(random, 0.04)) logits[random_below(random, made->size)] = NAN;

    made->dtype = random_chance(random, 0.6) ? TOKDRAW_F32 : 1 + (unsigned)random_below(random, 2);
    size_t misalignment = random_chance(random, 0.2) ? random_below(random, 8) : 0;
    made->storage = allocate_or_abort(misalignment + made->size * tkd_dtype_size(made->dtype), 1);
    made->row = made->storage + misalignment;
    store_row(logits, made->size, made->dtype, made->storage + misalignment);
    return logits;
}

static void make_mask(trial *made, rng *random) {
    if (random_chance(random, 0.75)) return;
    size_t words = (made->size + 31) / 32;
    made->mask_words = random_chance(random, 0.7) ? words : random_below(random, words + 3);
    made->mask = allocate_or_abort(made->mask_words, sizeof *made->mask);
    double allowed = RANDOM_PICK(random, 0.02, 0.5, 0.995);
    for (size_t bit = 0; bit < 32 * made->mask_words; bit++) {
        made->mask[bit / 32] |= (uint32_t)random_chance(random, allowed) << bit % 32;
    }
}

static void make_history(trial *made, rng *random, const float *logits) {
    /* Repeating the best token and a few others makes the edits matter. Token 0 may stop. */
    int32_t common[4] = {1, 1, 1, 1};
    for (size_t i = 1; i < made->size; i++) {
        if (logits[i] > logits[common[0]]) common[0] = (int32_t)i;
        if (random_below(random, i) < 3) common[1 + random_below(random, 3)] = (int32_t)i;
    }
    made->history_count = made->size > 1 ? random_below(random, TRIAL_HISTORY_ROOM) : 0;
    made->prompt_count = random_chance(random, 0.3) ? made->history_count
                                                    : random_below(random, made->history_count + 1);
    for (size_t i = 0; i < made->history_count; i++) {
        made->history[i] = common[random_below(random, 4)];
    }
}

static void start_sequence(trial *made) {
    made->sequence = sequence_with(made->json, made->size, made->history, made->prompt_count);
    for (size_t i = made->prompt_count; i < made->history_count; i++) {
        assert_int_equal(tokdraw_accept(made->sequence, made->history[i], NULL, NULL), TOKDRAW_OK);
    }
    tokdraw_vocab_spec spec = TOKDRAW_VOCAB_SPEC_INIT;
    spec.token_count = made->size;
    made->vocab = tokdraw_vocab_new(&spec, NULL);
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    assert_false(tokdraw_params_set_json(params, NULL, made->json, strlen(made->json), NULL));
    assert_false(tkd_settings_compile(&made->settings, params, made->vocab, NULL));
    tokdraw_params_free(params);
}

static void edit(trial *made, const float *logits) {
    size_t words = (made->size + 31) / 32;
    uint32_t *whole_mask = allocate_or_abort(words, sizeof *whole_mask);
    for (size_t i = 0; i < words && i < made->mask_words; i++) whole_mask[i] = made->mask[i];
    reference_history history = {&made->settings, made->vocab, made->history, made->prompt_count,
                                 .count = made->history_count};
    made->edited = allocate_or_abort(made->size, sizeof *made->edited);
    reference_edit(history, logits, made->mask ? whole_mask : NULL, made->edited);
    free(whole_mask);
}

static tokdraw_status work_out(trial *made, float *logits) {
    const tkd_settings *settings = &made->settings;
    for (size_t i = 0; i < made->size; i++) {
        if (!isnan(logits[i])) continue;
        if (!settings->plan.nan_bans) return TOKDRAW_NAN_LOGITS;
        logits[i] = -INFINITY;
    }
    edit(made, logits);
    made->raw = reference_band_of(logits, made->size);
    made->band = reference_band_of(made->edited, made->size);
    if (made->band.count == 0) return TOKDRAW_NO_TOKEN_ALLOWED;

    uint32_t position = (uint32_t)(settings->position_offset + made->history_count);
    made->noise = (tkd_noise){settings->seed, position, settings->choice_index};
    tkd_initial_adaptive(&settings->plan, made->adaptive);
    reference_cut(&made->band, &settings->plan, made->noise, made->adaptive);
    made->winner = reference_race(&made->band, made->noise, TKD_PURPOSE_DRAW);
    reference_adapt(&made->band, &settings->plan, made->winner, made->adaptive);
    return TOKDRAW_OK;
}

void trial_complete(trial *made, float *logits) {
    start_sequence(made);
    made->status = work_out(made, logits);
}

void trial_begin(trial *made, uint64_t number, size_t most) {
    *made = (trial){.number = number};
    rng random = {number * 1000003};
    float *logits = make_row(made, &random, most);
    make_mask(made, &random);
    make_history(made, &random, logits);
    random_settings(&random, made->size, made->json);
    trial_complete(made, logits);
    free(logits);
}

void trial_end(trial *made) {
    reference_band_free(&made->band);
    reference_band_free(&made->raw);
    free(made->edited);
    free(made->mask);
    free(made->storage);
    tokdraw_sequence_free(made->sequence);
    tkd_settings_release(&made->settings);
    tokdraw_vocab_free(made->vocab);
}

size_t scaled_trials(size_t count) {
    const char *percent = getenv("TOKDRAW_TRIALS");
    return percent ? count * strtoul(percent, NULL, 10) / 100 + 1 : count;
}
