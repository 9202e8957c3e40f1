/* Names from other engines' requests and presets that are not tokdraw's parameters. */
#ifndef TKD_PARAMS_FOREIGN_H
#define TKD_PARAMS_FOREIGN_H

#include "text/value.h"

/* A rule that tokdraw leaves out. It is accepted while it is off. */
typedef struct tkd_unsupported {
    const char *names;      /* separated by spaces */
    const char *off_values; /* likewise; null and empty values are always off */
    const char *advice;
} tkd_unsupported;

extern const tkd_unsupported tkd_unsupported_rules[];
extern const size_t tkd_unsupported_count;

bool tkd_unsupported_is_off(const tkd_unsupported *rule, const tkd_value *value);

/* Keys that are not about sampling, separated by spaces. A preset's are skipped. */
extern const char tkd_unrelated_names[];

#endif
