/* Decimal numbers in and out, correctly rounded whatever the host's locale and rounding mode. */
#ifndef TKD_TEXT_NUMBER_H
#define TKD_TEXT_NUMBER_H

#include "text/value.h"

/* Reads all of `text`: JSON's numbers, and also "+1", ".5", "1.", "inf", "-Infinity" and "NaN".
 * Digits alone stay an exact integer while they fit 64 bits. */
bool tkd_parse_number(tkd_span text, tkd_value *value);

enum { TKD_NUMBER_BYTES = 48 };

/* Short text that reads back as the same number; "inf", "-inf" or "nan" for those. */
void tkd_format_number(double number, char text[TKD_NUMBER_BYTES]);
void tkd_format_float(float number, char text[TKD_NUMBER_BYTES]);

#endif
