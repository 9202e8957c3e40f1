#include "cpu/trace.h"

#include "base/array.h"
#include "cpu/outputs.h"
#include "cpu/reweigh.h"
#include "rules/stages.h"

/* Each token's logit and log-probability after the last step reported. */
typedef struct snapshot {
    float *logits, *logprobs;
} snapshot;

/* Counts what changed since the snapshot, and brings its logits up to date. */
static void compare(tkd_band *band, snapshot last, tokdraw_trace_step *step) {
    tkd_row *row = band->row;
    const float *group = NULL;
    for (size_t token = 0; token < row->size; token++) {
        if (token % TKD_GROUP == 0) {
            bool has_survivors = row->maxima[token / TKD_GROUP] >= tkd_band_floor(band);
            group = has_survivors ? tkd_row_open(row, token / TKD_GROUP) : NULL;
        }
        bool alive = group && group[token % TKD_GROUP] >= tkd_band_floor(band);
        float logit = alive ? group[token % TKD_GROUP] : -INFINITY;
        step->survivors += alive;
        if (step->kind != TOKDRAW_TRACE_INPUT) {
            bool moved = logit != last.logits[token];
            step->changed += moved && (step->kind == TOKDRAW_TRACE_EDIT || !alive);
            if (alive) step->mass_kept += tkd_exp(last.logprobs[token]);
        }
        last.logits[token] = logit;
    }
    step->mass_kept = step->changed ? tkd_min(step->mass_kept, 1) : 1;
}

static void report(const tkd_cpu_job *job, snapshot last, tokdraw_trace_kind kind,
                   const char *name) {
    tkd_band *band = &job->workspace->band;
    tokdraw_trace_step step = {.size = sizeof step, .kind = kind, .name = name};
    compare(band, last, &step);
    tkd_totals totals = tkd_totals_alive(band);
    step.entropy = tkd_entropy(totals);
    tkd_write_distribution(band, tkd_log(tkd_partition(totals.mass)), NULL, last.logprobs);
    step.logprobs = last.logprobs;
    job->request->trace(&step, job->request->trace_data);
}

static tokdraw_status trace_stages(const tkd_cpu_job *job, snapshot last) {
    const tkd_plan *plan = job->step.plan;
    tkd_band *band = &job->workspace->band;
    for (int32_t i = 0; i <= plan->stage_count; i++) {
        if (i == tkd_stages_before_mark(plan) && plan->watermark) {
            if (!tkd_reweigh(job->workspace, &job->step.mark)) return TOKDRAW_NO_MEMORY;
            report(job, last, TOKDRAW_TRACE_STAGE, job->step.mark.kind ? "watermark" : "unmarked");
        }
        if (i == plan->stage_count) break;
        tkd_run_stage(band, plan, plan->stages[i], job->step.noise);
        report(job, last, TOKDRAW_TRACE_STAGE, tkd_stage_name(plan->stages[i]));
    }
    if (plan->draw == TKD_DRAW_PLAIN) return TOKDRAW_OK;
    tkd_band_apply_adaptive(band, plan, job->step.adaptive);
    report(job, last, TOKDRAW_TRACE_STAGE,
           plan->draw == TKD_DRAW_ADAPTIVE_P ? "adaptive_p" : "mirostat");
    return TOKDRAW_OK;
}

tokdraw_status tkd_trace(const tkd_cpu_job *job) {
    tkd_workspace *workspace = job->workspace;
    size_t size = (size_t)job->step.plan->vocab_size;
    if (!TKD_RESERVE(workspace->dense, workspace->dense_capacity, 2 * size)) {
        return TOKDRAW_NO_MEMORY;
    }
    snapshot last = {workspace->dense, workspace->dense + size};

    tokdraw_status status = tkd_prepare(job, 0);
    if (status) return status;
    report(job, last, TOKDRAW_TRACE_INPUT, "input");
    uint32_t rules = job->step.rules_on | (job->request->mask ? 1u << TKD_RULE_MASK : 0);
    for (unsigned rule = 0; rule < TKD_RULE_COUNT; rule++) {
        /* A rule that leaves nothing is not reported, but forcing may yet revive the row. */
        if (!(rules >> rule & 1) || !tkd_rule_name(rule) || tkd_prepare(job, rule + 1)) continue;
        report(job, last, TOKDRAW_TRACE_EDIT, tkd_rule_name(rule));
    }
    status = tkd_prepare(job, TKD_RULE_COUNT);
    return status ? status : trace_stages(job, last);
}
