#include "support/generation.h"

#include "sequence/sequence.h"
#include "sequence/step.h"
#include "support/check.h"
#include "support/sampling.h"

static tokdraw_vocab *build_vocab(const tokdraw_vocab_spec *spec) {
    tokdraw_vocab *vocab = tokdraw_vocab_new(spec, NULL);
    assert_non_null(vocab);
    return vocab;
}

tokdraw_vocab *vocab_of_texts(const char *texts) {
    enum { MOST = 64 };
    const char *starts[MOST];
    size_t lengths[MOST];
    int32_t ends[MOST], specials[MOST];
    tokdraw_vocab_spec spec = {sizeof spec, 0,       ends,           0, specials, 0,
                               starts,      lengths, texts[0] == '^'};
    texts += spec.drops_first_space;
    do {
        assert_true(spec.token_count < MOST);
        int32_t token = (int32_t)spec.token_count++;
        starts[token] = texts;
        lengths[token] = strcspn(texts, "|");
        if (texts[0] == '<') specials[spec.special_count++] = token;
        if (!strncmp(texts, "</s>", 4)) ends[spec.end_count++] = token;
        texts += lengths[token];
    } while (*texts++);
    return build_vocab(&spec);
}

tokdraw_vocab *vocab_of_size(size_t size) {
    int32_t end = (int32_t)size - 1;
    return build_vocab(&(tokdraw_vocab_spec){
        .size = sizeof(tokdraw_vocab_spec), .token_count = size, .end_ids = &end, .end_count = 1});
}

tokdraw_sampler *sampler_of(tokdraw_vocab *vocab, const char *json, tokdraw_error *error) {
    char quoted[4096];
    size_t length = strlen(json);
    assert_true(length < sizeof quoted);
    for (size_t i = 0; i < length; i++) quoted[i] = (char)(json[i] == '\'' ? '"' : json[i]);
    tokdraw_params *params = tokdraw_params_new(NULL, error);
    tokdraw_sampler *sampler = NULL;
    if (params) tokdraw_params_declare(params, UINT32_MAX);
    if (params && tokdraw_params_set_json(params, NULL, quoted, length, error) == TOKDRAW_OK) {
        sampler = tokdraw_sampler_new(params, vocab, error);
    }
    tokdraw_params_free(params);
    tokdraw_vocab_free(vocab);
    return sampler;
}

tokdraw_sequence *begin_generation(tokdraw_vocab *vocab, const char *json, const int32_t *prompt,
                                   size_t count) {
    tokdraw_error error;
    tokdraw_sampler *sampler = sampler_of(vocab, json, &error);
    if (!sampler) fail_msg("%s: %s", json, error.message);
    tokdraw_sequence *sequence = tokdraw_sequence_new(sampler, prompt, count, NULL);
    tokdraw_sampler_free(sampler);
    assert_non_null(sequence);
    return sequence;
}

void accept_tokens(tokdraw_sequence *sequence, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(tokdraw_accept(sequence, tokens[i], NULL, NULL), TOKDRAW_OK);
    }
}

size_t heal_prompt(tokdraw_sequence *sequence) {
    size_t removed;
    assert_int_equal(tokdraw_sequence_heal(sequence, &removed, NULL), TOKDRAW_OK);
    return removed;
}

tokdraw_sequence_info info_of(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return info;
}

reference_history history_of(const tokdraw_sequence *sequence) {
    return (reference_history){
        &sequence->sampler->settings,
        sequence->sampler->vocab,
        sequence->tokens,
        sequence->prompt_count,
        sequence->count,
        sequence->stop_start,
        sequence->choices_start,
        sequence->phrases_start,
        {tkd_token_text(sequence->sampler->vocab, sequence->healing.token).bytes,
         sequence->healing.length},
        sequence->backtracks,
        sequence->backtrack_count};
}

tokdraw_sequence *restored_copy(const tokdraw_sequence *sequence, const tokdraw_sampler *sampler,
                                tokdraw_error *error) {
    unsigned char bytes[8192];
    size_t length = tokdraw_sequence_save(sequence, bytes, sizeof bytes);
    assert_true(length <= sizeof bytes);
    return tokdraw_sequence_restore(sampler, bytes, length, error);
}

tokdraw_result sample_request(tokdraw_context *context, tokdraw_request request,
                              const float *logits, size_t columns) {
    tokdraw_result result;
    tokdraw_batch batch = batch_of(logits, TOKDRAW_F32, 1, columns, &request, &result, 1);
    tokdraw_sample(context, &batch, NULL);
    return result;
}

/* ---- Applying a step ------------------------------------------------------------------------ */

/* Returns how many tokens are left. */
static size_t apply_records(const tkd_step *step, tkd_rule last, const float *input, float *row) {
    size_t size = (size_t)step->plan->vocab_size, alive = 0;
    memcpy(row, input, size * sizeof *row);
    for (size_t i = 0; i < step->edit_count && step->edits[i].rule <= last; i++) {
        tkd_edit edit = step->edits[i];
        assert_true(edit.token >= 0 && (size_t)edit.token < size && isfinite(edit.value));
        assert_true(step->rules_on >> edit.rule & 1);
        assert_true(i == 0 || step->edits[i - 1].rule <= edit.rule);
        row[edit.token] = tkd_apply_edit(row[edit.token], edit);
    }
    for (size_t token = 0; token < size; token++) {
        uint32_t allowed = UINT32_MAX;
        for (size_t i = 0; i < step->mask_count; i++) allowed &= step->masks[i].words[token / 32];
        if (!(allowed >> token % 32 & 1)) row[token] = -INFINITY;
        alive += row[token] > -INFINITY;
    }
    return alive;
}

static bool apply_forcing(const tkd_step *step, const float *input, float *row) {
    bool forced = false;
    for (int32_t token = 0; token < step->plan->vocab_size; token++) row[token] = -INFINITY;
    for (size_t i = 0; i < step->forced_count; i++) {
        if (input[step->forced[i]] == -INFINITY) continue;
        row[step->forced[i]] = 0;
        forced = true;
    }
    return forced;
}

double edit_row(const tokdraw_sequence *sequence, const float *input, float *edited) {
    tkd_step_scratch scratch = {0};
    tkd_step step;
    assert_int_equal(tkd_request_step(&(tokdraw_request){.sequence = sequence}, &scratch, &step),
                     TOKDRAW_OK);
    if (!apply_forcing(&step, input, edited) &&
        apply_records(&step, TKD_RULE_MIN_TOKENS, input, edited) == 0) {
        apply_records(&step, TKD_RULE_CHOICES, input, edited);
    }
    double top_p = step.plan->top_p;
    tkd_step_scratch_release(&scratch);
    return top_p;
}
