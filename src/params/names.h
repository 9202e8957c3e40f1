/* Every name that tokdraw knows: parameters, their synonyms, and other engines' keys. */
#ifndef TKD_PARAMS_NAMES_H
#define TKD_PARAMS_NAMES_H

#include "params/table.h"

/* A rule that tokdraw leaves out. It is accepted while it is off. */
typedef struct tkd_unsupported {
    const char *names;      /* separated by spaces; NULL after the last rule */
    const char *off_values; /* likewise; null and empty values are always off */
    const char *advice;
} tkd_unsupported;

extern const tkd_unsupported tkd_unsupported_rules[];
bool tkd_unsupported_is_off(const tkd_unsupported *rule, const tkd_value *value);

/* Keys that are not about sampling, separated by spaces. A preset's are skipped. */
extern const char tkd_unrelated_names[];

typedef enum tkd_name_kind {
    TKD_NAME_PARAMETER,
    TKD_NAME_UNSUPPORTED,
    TKD_NAME_UNRELATED
} tkd_name_kind;

typedef struct tkd_name {
    tkd_span spelling;
    tkd_name_kind kind;
    unsigned index; /* in tkd_table or tkd_unsupported_rules */
} tkd_name;

/* Each spelling has one static record. NULL if there is none. */
const tkd_name *tkd_find_name(tkd_span text);

/* Also finds "topK" and "Top K". */
const tkd_name *tkd_find_similar_name(tkd_span text);

/* The parameter that `text` is most likely a slip for. `is_close` says whether to believe it. */
tkd_param tkd_nearest_param(tkd_span text, bool *is_close);
const char *tkd_nearest_stage(tkd_span text);

#endif
