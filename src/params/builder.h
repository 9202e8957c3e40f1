/* tokdraw_params: what was given, typed but not yet interpreted, with where it came from. */
#ifndef TKD_PARAMS_BUILDER_H
#define TKD_PARAMS_BUILDER_H

#include "params/dialects.h"
#include "params/names.h"

typedef struct tkd_source {
    const char *label;
    size_t rank;                /* a higher one overrides a lower */
    bool is_preset;             /* what cannot be used is then a warning, not an error */
    const tkd_dialect *dialect; /* that of a preset's own values, if it implies one */
} tkd_source;

/* A value, and who gave it under which name. */
typedef struct tkd_origin {
    tkd_datum datum;
    const tkd_name *name;
    const tkd_source *source;
    size_t change;                       /* the number of the call that gave it */
    const struct tkd_origin *overridden; /* of an earlier source */
} tkd_origin;

/* Origins and sources never change, so a copy of this is a snapshot that a failure can restore. */
typedef struct tkd_given {
    const tkd_origin *origins[TKD_PARAM_COUNT];
    const tkd_source *source;
    const tkd_dialect *dialect; /* NULL until one is named or implied */
    tkd_warnings warnings;
} tkd_given;

struct tokdraw_params {
    tkd_given given;
    size_t change_count;
    uint32_t abilities; /* TOKDRAW_CAN_ */
    bool dialect_is_named;
    char *report;
    tkd_arena arena;
};

/* The label of what is set before any source is begun, or after a preset. */
#define TKD_DIRECT_LABEL "params"

static inline tokdraw_status tkd_need(const void *argument, const char *name,
                                      tokdraw_error *error) {
    return argument ? TOKDRAW_OK : TKD_FAIL(error, TOKDRAW_BAD_INPUT, "%s is NULL", name);
}

/* Like the public setters, for a member of an object that has been read already. Calls in a row
 * count as one, so a key that comes twice gets its warning. */
tokdraw_status tkd_params_set_value(tokdraw_params *params, tkd_span name, const tkd_value *value,
                                    tokdraw_error *error);

/* After a failure these may leave `given` changed; the public calls restore it. */
tokdraw_status tkd_begin_source(tokdraw_params *params, tkd_source source, tokdraw_error *error);
tokdraw_status tkd_set_by_name(tokdraw_params *params, tkd_span name, const tkd_value *value,
                               tkd_arena *scratch, tokdraw_error *error);
tokdraw_status tkd_set_known(tokdraw_params *params, const tkd_name *name, const tkd_value *value,
                             tkd_arena *scratch, tokdraw_error *error);

/* How a message names a setting: as it was spelled, with its parameter and its preset. */
typedef struct tkd_subject {
    char text[224];
} tkd_subject;
tkd_subject tkd_subject_of(const tkd_name *name, const tkd_source *source);

#endif
