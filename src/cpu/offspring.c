#include "cpu/offspring.h"

#include "base/array.h"
#include "batch/batch.h"
#include "cpu/outputs.h"
#include "cpu/race.h"
#include "rules/stages.h"
#include "sequence/sequence.h"

/* Taking a winner out changes no other token's arrival, so the race can simply be run again. */
static tokdraw_status race_offspring(tkd_cpu_job *job, tkd_offspring *offspring, size_t *count) {
    tokdraw_status status = tkd_prepare(job, TKD_RULE_COUNT);
    if (status) return status;
    const tkd_plan *plan = job->step.plan;
    tkd_noise noise = job->step.noise;
    tkd_band *band = &job->workspace->band;
    band->may_estimate = job->workspace->shortcuts;
    for (int32_t i = 0; i < plan->stage_count; i++)
        (void)tkd_run_stage(band, plan, plan->stages[i], noise);
    double log_partition = tkd_log_partition(band);

    *count = tkd_smaller(*count, tkd_count_alive(band));
    tkd_race race = {.band = band,
                     .noise = noise,
                     .purpose = TKD_PURPOSE_DRAW,
                     .bounds = job->workspace->bounds};
    for (size_t i = 0; i < *count; i++) {
        tkd_race_run(&race, tkd_at_least(tkd_band_floor(band)));
        if (race.token < 0) return TOKDRAW_BAD_INPUT; /* the row changed under the call */
        uint32_t token = (uint32_t)race.token;
        double logprob = tkd_log_probability(band->scale, log_partition, race.logit);
        double arrival = tkd_arrival(tkd_group_bits(noise, TKD_PURPOSE_DRAW, token / TKD_GROUP),
                                     tkd_token_bits(noise, TKD_PURPOSE_DRAW, token), token);
        offspring[i] = (tkd_offspring){race.token, logprob, logprob - tkd_log(arrival)};
        tkd_row_ban(band->row, token / TKD_GROUP, UINT64_C(1) << token % TKD_GROUP);
    }
    return TOKDRAW_OK;
}

/* Whether the edits treat logits and log-probabilities alike, which differ by a constant. */
static bool edits_only_add(const tkd_step *step) {
    for (size_t i = 0; i < step->edit_count; i++) {
        if (step->edits[i].kind != TKD_EDIT_ADD && step->edits[i].kind != TKD_EDIT_BAN)
            return false;
    }
    return step->forced_count == 0;
}

/* `logprobs` has room for whole groups. */
static void write_log_softmax(tkd_band *band, float log_partition, float *logprobs) {
    float best = band->scale.best;
    for (size_t group = 0; group < band->row->group_count; group++, logprobs += TKD_GROUP) {
        if (band->row->maxima[group] == -INFINITY) tkd_row_ban(band->row, group, UINT64_MAX);
        const float *restrict logits = tkd_row_open(band->row, group);
        for (size_t i = 0; i < TKD_GROUP; i++) logprobs[i] = logits[i] - best - log_partition;
    }
}

static tokdraw_status rank_offspring(tkd_cpu_job *job, bool renormalises, tkd_offspring *offspring,
                                     size_t *count) {
    tkd_workspace *workspace = job->workspace;
    tkd_band *band = &workspace->band;
    tokdraw_status status = tkd_prepare(job, 0);
    if (status) return status;
    size_t row_size = band->row->group_count * TKD_GROUP;
    *count = tkd_smaller(*count, band->row->size);
    if (!TKD_RESERVE(workspace->dense, workspace->dense_capacity, row_size) ||
        !TKD_RESERVE(workspace->ranked, workspace->ranked_capacity, *count)) {
        return TOKDRAW_NO_MEMORY;
    }
    double best = band->scale.best, log_partition = tkd_raw_log_partition(band);
    /* The raw row has changes only if it had an infinity. */
    if (!edits_only_add(&job->step) || band->row->has_changes) {
        write_log_softmax(band, (float)log_partition, workspace->dense);
        job->logits = workspace->dense;
        job->dtype = TOKDRAW_F32;
        best = log_partition = 0;
    }
    if (job->logits == workspace->dense || !tkd_is_unedited(job))
        status = tkd_prepare(job, TKD_RULE_COUNT);
    if (status) return status;
    if (renormalises) {
        best = band->scale.best;
        log_partition = tkd_log_partition(band);
    }
    *count = tkd_band_rank(band, *count, workspace->ranked);
    for (size_t i = 0; i < *count; i++) {
        tokdraw_logprob entry = workspace->ranked[i];
        offspring[i] =
            (tkd_offspring){entry.token, .logprob = entry.logprob - best - log_partition};
    }
    return TOKDRAW_OK;
}

tokdraw_status tkd_find_offspring(tkd_workspace *workspace, const tokdraw_batch *batch,
                                  const tokdraw_request *request, const uint64_t *seed,
                                  tkd_offspring *offspring, size_t *count) {
    const tkd_settings *settings = &request->sequence->sampler->settings;
    if (!tkd_workspace_reserve(workspace, (size_t)settings->plan.vocab_size))
        return TOKDRAW_NO_MEMORY;
    tkd_cpu_job job = {workspace, tkd_batch_row(batch, request), batch->dtype, .request = request};
    tokdraw_status status = tkd_request_step(request, &workspace->step_scratch, &job.step);
    if (status) return status;
    if (!seed) return rank_offspring(&job, settings->renormalize_logits, offspring, count);
    job.step.noise.seed = *seed;
    return race_offspring(&job, offspring, count);
}
