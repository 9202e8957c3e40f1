/* What a sampler makes of its watermark's settings: the rule's table, which detection reads too. */
#ifndef TKD_SEQUENCE_WATERMARK_H
#define TKD_SEQUENCE_WATERMARK_H

#include "rules/watermark.h"

typedef struct tkd_watermark_table {
    uint32_t width; /* of a context */
    /* Gumbel: a step takes the second key with this chance, which is 0 if there is only one. */
    uint64_t keys[2];
    double second_share;
    tkd_green_list green_list;
    tkd_synthid synthid;
} tkd_watermark_table;

#endif
