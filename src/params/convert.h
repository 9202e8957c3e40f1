/* Applies a parameter's type to a value. A string is read as the text that a person would type. */
#ifndef TKD_PARAMS_CONVERT_H
#define TKD_PARAMS_CONVERT_H

#include "params/table.h"

typedef struct tkd_conversion {
    tkd_param param;
    const char *subject; /* the name as it was given, for messages */
    bool in_preset;
    bool mixes_ids;     /* token ids may stand among the strings */
    tkd_arena *arena;   /* for the result */
    tkd_arena *scratch; /* for what only the conversion needs */
    tkd_warnings *warnings;
    tokdraw_error *error;

    tkd_datum datum;
    tkd_lists lists;      /* as they grow; the datum gets a copy */
    size_t list_bytes;    /* of the types that have a limit */
    bool is_unset;        /* the value was null or empty */
    bool needs_tokenizer; /* it failed because it gives tokens as text */
} tkd_conversion;

tokdraw_status tkd_convert(tkd_conversion *c, const tkd_value *value);

/* For an object. One that is off has no members. */
tokdraw_status tkd_convert_members(const tkd_conversion *c, const tkd_value *value,
                                   tkd_value *object);

#endif
