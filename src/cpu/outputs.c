#include "cpu/outputs.h"

double tkd_log_partition(tkd_band *band) {
    return tkd_log(tkd_partition(tkd_totals_alive(band).mass));
}

double tkd_raw_log_partition(tkd_band *band) {
    tkd_logits logits = tkd_band_view(band, tkd_band_floor(band));
    return tkd_log(tkd_partition(
        band->row->kernels->weigh_raw(logits.values, logits.count, band->scale.best)));
}

float tkd_logprob_of(tkd_scale scale, double log_partition, float logit) {
    return logit > -INFINITY ? (float)tkd_log_probability(scale, log_partition, logit) : -INFINITY;
}

static void fill(float *values, size_t count, float value) {
    for (size_t i = 0; i < count; i++) values[i] = value;
}

void tkd_write_distribution(tkd_band *band, double log_partition, float *probs, float *logprobs) {
    tkd_row *row = band->row;
    for (size_t group = 0; group < row->group_count; group++) {
        size_t first = group * TKD_GROUP;
        size_t count = row->size - first < TKD_GROUP ? row->size - first : TKD_GROUP;
        if (row->maxima[group] < tkd_band_floor(band)) {
            if (probs) fill(probs + first, count, 0);
            if (logprobs) fill(logprobs + first, count, -INFINITY);
            continue;
        }
        float group_probs[TKD_GROUP], group_logprobs[TKD_GROUP];
        row->kernels->normalise(tkd_row_open(row, group), tkd_band_floor(band), &band->scale,
                                log_partition, probs ? group_probs : NULL, group_logprobs);
        if (probs) memcpy(probs + first, group_probs, count * sizeof *probs);
        if (logprobs) memcpy(logprobs + first, group_logprobs, count * sizeof *logprobs);
    }
}

size_t tkd_write_ranked(tkd_band *band, double log_partition, size_t count,
                        tokdraw_logprob *ranked) {
    count = tkd_band_rank(band, count, ranked);
    for (size_t i = 0; i < count; i++) {
        ranked[i].logprob = tkd_logprob_of(band->scale, log_partition, ranked[i].logprob);
    }
    return count;
}

void tkd_write_logprobs(const tkd_cpu_job *job, double log_partition, tokdraw_result *result) {
    tkd_band *band = &job->workspace->band;
    const tokdraw_request *request = job->request;
    for (size_t i = 0; i < request->query_count; i++) {
        float logit = tkd_band_logit(band, request->queries[i].token);
        request->queries[i].logprob = tkd_logprob_of(band->scale, log_partition, logit);
        if (request->query_ranks)
            request->query_ranks[i] = tkd_band_rank_of(band, request->queries[i].token);
    }
    if (!request->top_logprobs || job->step.plan->top_logprobs <= 0) return;
    result->top_count = (uint32_t)tkd_write_ranked(
        band, log_partition, (size_t)job->step.plan->top_logprobs, request->top_logprobs);
}
