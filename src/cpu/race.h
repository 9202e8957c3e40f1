/* The Gumbel-max draw: the token with the greatest z - ln E wins, the lowest id on a tie. */
#ifndef TKD_CPU_RACE_H
#define TKD_CPU_RACE_H

#include "cpu/band.h"
#include "rules/watermark.h"

typedef void tkd_rival_fn(void *data, int32_t token);

typedef struct tkd_race {
    /* Set by the caller. */
    tkd_band *band;
    tkd_noise noise;
    uint32_t purpose;
    float *bounds; /* scratch, as long as the row's maxima */
    /* If not NULL, the race is on ln(p - q): it takes these q, times `partition`, from e^z. */
    const float *subtracted;
    double partition;
    const tkd_keyed_noise *keyed; /* if not NULL, a watermark's noise replaces the seed's */

    /* The outcome. */
    int32_t token; /* -1 if no token ran */
    float logit;
    double result;
    bool close; /* another token came so near that rebasing the scores might swap them */

    bool has_bounds;
    tkd_window runners;
    double to_beat; /* in bits, a little below `result` */
    tkd_rival_fn *on_rival;
    void *rival_data;
} tkd_race;

/* Races the row's tokens that lie in the window. It may be run again with a narrower one. */
void tkd_race_run(tkd_race *race, tkd_window runners);

/* Names every token in the window whose result might reach the leader's, and perhaps a few more. */
void tkd_race_find_rivals(tkd_race *race, tkd_window runners, uint32_t leader, float logit,
                          tkd_rival_fn *on_rival, void *data);

/* Races the band's tokens. A deferred cut is made only if estimates cannot tell the winner. */
void tkd_race_band(tkd_race *race);

#endif
