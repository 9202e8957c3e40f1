/* Errors and warnings about settings. Whatever a user wrote is shown escaped and shortened, so a
 * message is always one line of valid UTF-8 that is safe to print. */
#ifndef TKD_TEXT_MESSAGE_H
#define TKD_TEXT_MESSAGE_H

#include "base/error.h"
#include "text/arena.h"
#include "text/value.h"

#define TKD_REFUSE(error, ...) TKD_FAIL((error), TOKDRAW_BAD_PARAMETER, __VA_ARGS__)

/* Returns from the calling function if `call` fails. */
#define TKD_TRY(call)                                                                              \
    do {                                                                                           \
        tokdraw_status tried = (call);                                                             \
        if (tried) return tried;                                                                   \
    } while (0)

/* Returned by value, to be used as an argument: tkd_show_number(x).text. */
typedef struct tkd_shown {
    char text[128];
} tkd_shown;

tkd_shown tkd_show_number(double number);
tkd_shown tkd_show_text(tkd_span text); /* in quotes */
tkd_shown tkd_show_label(tkd_span text);
tkd_shown tkd_show_value(const tkd_value *value);

/* Whether the text speaks of a watermark. A message then shows none of it, nor a value of that
 * name, as a key might be there by mistake. */
bool tkd_may_hold_keys(tkd_span text);

typedef struct tkd_warning {
    const struct tkd_warning *older;
    char *text;
} tkd_warning;

/* A copy of this struct is a snapshot. */
typedef struct tkd_warnings {
    tkd_arena *arena;
    const tkd_warning *newest;
    size_t count;
    size_t most, left_out; /* from `most` on they are only counted */
    bool out_of_memory;    /* checked once, when the work is done */
} tkd_warnings;

void tkd_warn(tkd_warnings *warnings, const char *format, ...) TKD_PRINTF(2);

/* Oldest first, in the warnings' arena; the texts are not copied. NULL if memory has run out. */
tkd_strings tkd_list_warnings(const tkd_warnings *warnings);

#endif
