/* Ends a completion of source code where its brackets close or its indented block does. It reads
 * the text as it grows, and the result does not depend on how that is cut into pieces. */
#ifndef TOKDRAW_ENGINE_CODE_STOP_H
#define TOKDRAW_ENGINE_CODE_STOP_H

#include "text/span.h"

typedef struct code_stop_rules {
    bool brackets, indent;
    char suffix_start; /* the first character after the gap that is not a space, or 0 */
} code_stop_rules;

typedef struct code_stop {
    bool stopped;
    size_t visible; /* the length that is safe to show; once stopped, the final one */

    code_stop_rules rules;
    size_t scanned;
    size_t depth; /* of the brackets that the completion has opened */
    char quote;   /* that opened the string being read, or 0 */
    bool escaped;
    bool in_margin;      /* the line holds only spaces so far, */
    size_t margin;       /* this many */
    size_t line_end;     /* of the last line that was not blank */
    size_t lines;        /* not blank, the cursor's included */
    size_t least_margin; /* a line with less is outside the block */
    bool may_be_header;  /* if the second line is deeper than the first, it starts the block */
} code_stop;

code_stop code_stop_new(code_stop_rules rules, tkd_span prompt_text);

/* `text` is the whole completion so far. Returns `stopped`. */
bool code_stop_scan(code_stop *stop, const char *text, size_t length);

#endif
