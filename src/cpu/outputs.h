/* The outputs that describe a band's distribution. */
#ifndef TKD_CPU_OUTPUTS_H
#define TKD_CPU_OUTPUTS_H

#include "cpu/prepare.h"

/* ln of the sum of e^z: a token's log-probability is its score less this. */
double tkd_log_partition(tkd_band *band);

/* The same for the raw row, by tkd_raw_weight. */
double tkd_raw_log_partition(tkd_band *band);

/* Finite for every survivor, however unlikely, and -inf for the dead. */
float tkd_logprob_of(tkd_scale scale, double log_partition, float logit);

/* One entry for each token. Either array may be NULL. */
void tkd_write_distribution(tkd_band *band, double log_partition, float *probs, float *logprobs);

/* The first `count` survivors, or as many as there are. Returns how many. */
size_t tkd_write_ranked(tkd_band *band, double log_partition, size_t count,
                        tokdraw_logprob *ranked);

/* Fills the request's top_logprobs and queries from the band. */
void tkd_write_logprobs(const tkd_cpu_job *job, double log_partition, tokdraw_result *result);

#endif
