#include "formats/fail.h"

#include "text/utf8.h"

#include <stdarg.h>
#include <stdio.h>

/* A message may quote any bytes and may be cut anywhere, yet must be UTF-8. */
void error_set(tokdraw_error *error, tokdraw_status code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
    for (char *at = error->message; *(at += tkd_utf8_length(tkd_span_of(at)));) *at = '?';
    error->code = code;
}

void error_place(tokdraw_error *error, const char *format, ...) {
    char place[200];
    va_list values;
    va_start(values, format);
    vsnprintf(place, sizeof place, format, values);
    va_end(values);
    tokdraw_error cause = *error;
    error_set(error, cause.code, "%s: %s", place, cause.message);
}
