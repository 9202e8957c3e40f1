#include "cpu/draw.h"

#include "base/array.h"
#include "batch/batch.h"
#include "cpu/outputs.h"
#include "cpu/race.h"
#include "cpu/reweigh.h"
#include "cpu/trace.h"
#include "rules/dtype.h"
#include "rules/stages.h"

static bool wants_logprobs(const tkd_cpu_job *job) {
    return job->step.plan->top_logprobs >= 0 || job->request->query_count;
}

static bool wants_final_distribution(const tkd_cpu_job *job) {
    const tokdraw_request *request = job->request;
    return request->probs || request->logprobs || request->statistics || request->kept ||
           (wants_logprobs(job) && job->step.plan->processed_logprobs);
}

bool tkd_wants_only_token(const tkd_cpu_job *job) {
    return !wants_logprobs(job) && !wants_final_distribution(job) && !job->request->trace &&
           !job->request->no_draw;
}

/* The model's own softmax, kept for the token that is yet to be drawn. */
typedef struct raw_softmax {
    tkd_scale scale;
    double log_partition;
    bool has_infinity;
} raw_softmax;

static float raw_logprob(const tkd_cpu_job *job, raw_softmax raw, int32_t token) {
    float logit = tkd_read_logit(job->logits, job->dtype, (size_t)token);
    if (raw.has_infinity) logit = logit == INFINITY ? 0 : -INFINITY;
    return tkd_logprob_of(raw.scale, raw.log_partition, logit);
}

static bool needs_stages(const tkd_cpu_job *job) {
    return !job->request->no_draw || wants_final_distribution(job);
}

/* Starts the band on the edited row, reporting raw log-probabilities on the way if need be. */
static tokdraw_status start(const tkd_cpu_job *job, raw_softmax *raw, tokdraw_result *result) {
    if (wants_logprobs(job) && !job->step.plan->processed_logprobs) {
        tokdraw_status status = tkd_prepare(job, 0);
        if (status) return status;
        tkd_band *band = &job->workspace->band;
        /* Nothing but an infinity changes the raw row. */
        *raw = (raw_softmax){band->scale, tkd_raw_log_partition(band), band->row->has_changes};
        tkd_write_logprobs(job, raw->log_partition, result);
        if (tkd_is_unedited(job) || !needs_stages(job)) return TOKDRAW_OK;
    }
    return tkd_prepare(job, TKD_RULE_COUNT);
}

static bool has_keyed_noise(const tkd_cpu_job *job) {
    return job->step.mark.kind == TKD_WATERMARK_GUMBEL;
}

static tkd_race race_for(const tkd_cpu_job *job, uint32_t purpose) {
    return (tkd_race){.band = &job->workspace->band,
                      .noise = job->step.noise,
                      .purpose = purpose,
                      .keyed = has_keyed_noise(job) ? &job->step.mark.keyed : NULL,
                      .bounds = job->workspace->bounds};
}

static int32_t draw_plainly(const tkd_cpu_job *job, uint32_t purpose) {
    tkd_race race = race_for(job, purpose);
    tkd_race_band(&race);
    return race.token;
}

static int32_t draw_by_ratio(const tkd_cpu_job *job, const tkd_draft *draft) {
    tkd_band *band = &job->workspace->band;
    double partition = tkd_partition(tkd_totals_alive(band).mass);
    double p = tkd_exp(tkd_score(band->scale, tkd_band_logit(band, draft->token))) / partition;
    if (tkd_coin(job->step.noise, TKD_COIN_RATIO) * draft->probs[draft->token] < p) {
        return draft->token;
    }
    tkd_race race = race_for(job, TKD_PURPOSE_REDRAW);
    race.subtracted = draft->probs;
    race.partition = partition;
    tkd_race_band(&race);
    return race.token >= 0 ? race.token : draw_plainly(job, TKD_PURPOSE_REDRAW);
}

static void advance_adaptive(const tkd_cpu_job *job, tokdraw_result *result) {
    const tkd_plan *plan = job->step.plan;
    tkd_band *band = &job->workspace->band;
    if (plan->draw == TKD_DRAW_ADAPTIVE_P) {
        double old = tkd_old_probability(band->adaptation, tkd_band_old_logit(band, result->token));
        tkd_adaptive_p_update(plan, old, result->adaptive);
    } else if (plan->draw != TKD_DRAW_PLAIN) {
        double score = tkd_score(band->scale, tkd_band_logit(band, result->token));
        tkd_mirostat_update(plan, score - tkd_log_partition(band), result->adaptive);
    }
}

static void report_final_distribution(const tkd_cpu_job *job, tokdraw_result *result) {
    const tokdraw_request *request = job->request;
    tkd_band *band = &job->workspace->band;
    tkd_totals totals = tkd_totals_alive(band);
    double log_partition = tkd_log(tkd_partition(totals.mass));
    if (request->statistics || request->kept) result->survivors = (uint32_t)tkd_count_alive(band);
    if (request->statistics) result->entropy = tkd_entropy(totals);
    if (request->kept) {
        size_t count = tkd_smaller(request->kept_capacity, result->survivors);
        (void)tkd_write_ranked(band, log_partition, count, request->kept);
    }
    if (request->probs || request->logprobs) {
        tkd_write_distribution(band, log_partition, request->probs, request->logprobs);
    }
    if (!job->step.plan->processed_logprobs) return;
    tkd_write_logprobs(job, log_partition, result);
    if (job->step.plan->top_logprobs >= 0 && !request->no_draw) {
        result->logprob =
            tkd_logprob_of(band->scale, log_partition, tkd_band_logit(band, result->token));
    }
}

static tokdraw_status draw(const tkd_cpu_job *job, const tkd_draft *draft, tokdraw_result *result) {
    const tkd_plan *plan = job->step.plan;
    raw_softmax raw = {0};
    tokdraw_status status = job->request->trace ? tkd_trace(job) : TOKDRAW_OK;
    if (!status) status = start(job, &raw, result);
    if (status) return status;
    result->position = job->step.position;
    result->stamp = job->step.stamp;
    memcpy(result->adaptive, job->step.adaptive, sizeof result->adaptive);
    if (!needs_stages(job)) return TOKDRAW_OK;

    tkd_band *band = &job->workspace->band;
    band->may_estimate = job->workspace->shortcuts;
    band->may_defer = band->may_estimate && !wants_final_distribution(job);
    int32_t before_mark = tkd_stages_before_mark(plan);
    for (int32_t i = 0; i < before_mark; i++) {
        if (tkd_band_defer_stage(band, plan, i)) continue;
        result->xtc_fired |= tkd_run_stage(band, plan, plan->stages[i], job->step.noise);
    }
    if (job->step.mark.kind && !tkd_reweigh(job->workspace, &job->step.mark))
        return TOKDRAW_NO_MEMORY;
    if (before_mark < plan->stage_count) tkd_stage_temperature(band, plan);
    tkd_band_apply_adaptive(band, plan, job->step.adaptive);
    if (!job->request->no_draw) {
        /* The ratio test would pass drafts that the key has not chosen, so they must match. */
        result->token = draft && !has_keyed_noise(job) ? draw_by_ratio(job, draft)
                                                       : draw_plainly(job, TKD_PURPOSE_DRAW);
        /* Only logits that changed under the call can leave the race without a winner. */
        if (result->token < 0) return TOKDRAW_BAD_INPUT;
        advance_adaptive(job, result);
        if (plan->top_logprobs >= 0 && !plan->processed_logprobs) {
            result->logprob = raw_logprob(job, raw, result->token);
        }
    }
    if (wants_final_distribution(job)) report_final_distribution(job, result);
    return TOKDRAW_OK;
}

tokdraw_result tkd_draw_job(const tkd_cpu_job *job) {
    tokdraw_result result = tkd_blank_result(TOKDRAW_OK);
    tokdraw_status status = draw(job, NULL, &result);
    return status ? tkd_blank_result(status) : result;
}

tokdraw_result tkd_draw_request(tkd_workspace *workspace, const tokdraw_batch *batch,
                                const tokdraw_request *request, const tkd_draft *draft) {
    int32_t vocab_size = tkd_sequence_plan(request->sequence)->vocab_size;
    if (!tkd_workspace_reserve(workspace, (size_t)vocab_size)) {
        return tkd_blank_result(TOKDRAW_NO_MEMORY);
    }
    tkd_cpu_job job = {.workspace = workspace,
                       .logits = tkd_batch_row(batch, request),
                       .dtype = batch->dtype,
                       .request = request};
    tokdraw_result result = tkd_blank_result(TOKDRAW_OK);
    tokdraw_status status = tkd_request_step(request, &workspace->step_scratch, &job.step);
    if (status == TOKDRAW_FINISHED && request->no_draw) status = TOKDRAW_OK;
    if (status == TOKDRAW_FINISHED && request->query_count) {
        tokdraw_request answers = *request;
        answers.no_draw = true;
        job.request = &answers;
        tokdraw_status failure = draw(&job, NULL, &result);
        return tkd_blank_result(failure ? failure : status);
    }
    if (!status) status = draw(&job, draft, &result);
    return status ? tkd_blank_result(status) : result;
}
