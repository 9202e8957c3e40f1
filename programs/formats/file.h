/* Whole files. "-" is standard input. A message gives the cause, and the caller adds the name. */
#ifndef TOKDRAW_FORMATS_FILE_H
#define TOKDRAW_FORMATS_FILE_H

#include "text/writer.h"

#include <stdio.h>

#define MIB ((size_t)1 << 20)

/* The path as a message should show it. */
const char *file_label(const char *path);

FILE *file_open(const char *path, tokdraw_error *error);
void file_close(FILE *file);

/* Adds the rest of a file to `out`, and fails if that would then hold more than `limit` bytes. */
bool file_read_rest(FILE *file, size_t limit, tkd_buffer *out, tokdraw_error *error);
bool file_read(const char *path, size_t limit, tkd_buffer *out, tokdraw_error *error);

/* Reads all of a file through tkd_decode_text. Free `out` also after a failure. */
bool file_read_text(const char *path, size_t limit, tkd_buffer *out, tokdraw_error *error);

/* Writes text escaped, in quotes if the style has them. Returns the number of characters. */
size_t file_put_text(FILE *file, tkd_span text, tkd_style style);

/* Writes a file. If that fails, one that was there is left as it was. */
bool file_replace(const char *path, tkd_span text, tokdraw_error *error);

#endif
