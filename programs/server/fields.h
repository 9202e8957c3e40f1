/* Reading a request's fields. What has not been taken at the end can only be tokdraw's parameters.
 * Null is the same as absent, and leaves the output alone. A failure names the field. */
#ifndef TOKDRAW_SERVER_FIELDS_H
#define TOKDRAW_SERVER_FIELDS_H

#include "formats/fail.h"
#include "formats/value.h"
#include "server/respond.h"

enum { FIELDS_MOST = 1000 };

typedef struct fields {
    problem *fault;
    tkd_buffer *warnings; /* the items of a JSON list */
    tkd_arena arena;
    tkd_value body;
    bool taken[FIELDS_MOST];
} fields;

/* Needs `fault` and `warnings`. Release the arena also after a failure. */
bool fields_read(fields *from, tkd_span body);

/* Each returns false. The first is for an error that is set already, and `name` may be empty. The
 * second puts the name before its message. */
bool fields_blame(fields *from, tkd_span name);
PRINTF_LIKE(3, 4) bool fields_refuse(fields *from, const char *name, const char *format, ...);

/* Warns that the reply is made as if this had not been sent. */
void fields_ignore(fields *from, tkd_span name);

const tkd_value *fields_take(fields *from, const char *name);
bool fields_take_boolean(fields *from, const char *name, bool *value);
bool fields_take_string(fields *from, const char *name, tkd_span *value);
bool fields_take_probability(fields *from, const char *name, double *value);
bool fields_take_count(fields *from, const char *name, size_t least, size_t most, size_t *value);

/* Takes the fields for what this server lacks, and refuses any that the reply would depend on. */
bool fields_take_unsupported(fields *from);
bool fields_take_parameters(fields *from, tokdraw_params *params);

/* Refuses the fields that would tune a watermark. */
bool fields_spare_watermark(fields *from);

/* Null, false, or an empty string, list or object. */
bool fields_is_idle(const tkd_value *value);

#endif
