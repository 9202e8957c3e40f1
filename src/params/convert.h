/* Applies a parameter's type to a value. A string is read as the text that a person would type. */
#ifndef TKD_PARAMS_CONVERT_H
#define TKD_PARAMS_CONVERT_H

#include "params/table.h"
#include "text/message.h"

typedef struct tkd_conversion {
    tkd_param param;
    const char *subject; /* the name as it was given, for messages */
    bool in_preset;
    tkd_arena *arena;   /* for the result */
    tkd_arena *scratch; /* for what only the conversion needs */
    tkd_warnings *warnings;
    tokdraw_error *error;

    tkd_datum datum;
    bool is_unset;        /* the value was null or empty */
    bool needs_tokenizer; /* it failed because it gives tokens as text */
} tkd_conversion;

tokdraw_status tkd_convert(tkd_conversion *c, const tkd_value *value);
bool tkd_same_datum(const tkd_datum *a, const tkd_datum *b);

/* A stage's or another feature's name. */
const char *tkd_feature_name(int feature);

/* The rest is shared by the files that convert. */

tokdraw_status tkd_wrong_type(const tkd_conversion *c, const char *wanted, const tkd_value *value);

/* Makes a list of a string's words, or of one scalar. A list stays as it is. */
tokdraw_status tkd_split(const tkd_conversion *c, const tkd_value *value, const char *separators,
                         tkd_value *list);

tokdraw_status tkd_convert_ids(tkd_conversion *c, const tkd_value *value, tkd_id_list *ids);
tokdraw_status tkd_convert_id_lists(tkd_conversion *c, const tkd_value *value, tkd_lists *lists);
tokdraw_status tkd_convert_biases(tkd_conversion *c, const tkd_value *value, tkd_lists *lists);
tokdraw_status tkd_convert_strings(tkd_conversion *c, const tkd_value *value, tkd_lists *lists);
tokdraw_status tkd_convert_order(tkd_conversion *c, const tkd_value *value, tkd_id_list *order);

tokdraw_status tkd_check_list_bytes(const tkd_conversion *c, size_t bytes);

#endif
