#define _XOPEN_SOURCE 700 /* realpath */

#include "formats/file.h"

#include "formats/fail.h"
#include "text/utf8.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define FAIL_SYSTEM(error) FAIL_INPUT(error, "%s", strerror(errno))

const char *file_label(const char *path) { return strcmp(path, "-") ? path : "standard input"; }

FILE *file_open(const char *path, tokdraw_error *error) {
    FILE *file = strcmp(path, "-") ? fopen(path, "rb") : stdin;
    if (!file) error_set(error, TOKDRAW_BAD_INPUT, "%s", strerror(errno));
    return file;
}

void file_close(FILE *file) {
    if (file && file != stdin) fclose(file);
}

bool file_read_rest(FILE *file, size_t limit, tkd_buffer *out, tokdraw_error *error) {
    struct stat about;
    bool too_large = fstat(fileno(file), &about) == 0 && S_ISREG(about.st_mode) &&
                     (uintmax_t)about.st_size > limit;
    char block[1 << 16];
    while (!too_large) {
        size_t count = fread(block, 1, sizeof block, file);
        if (ferror(file)) return FAIL_SYSTEM(error);
        too_large = out->length + count > limit;
        if (too_large) break;
        if (!tkd_put_bytes(out, block, count)) return FAIL_MEMORY(error);
        if (count < sizeof block) return true;
    }
    return FAIL(error, TOKDRAW_LIMIT, "larger than the limit of %zu MiB", limit / MIB);
}

bool file_read(const char *path, size_t limit, tkd_buffer *out, tokdraw_error *error) {
    FILE *file = file_open(path, error);
    bool ok = file && file_read_rest(file, limit, out, error);
    file_close(file);
    return ok;
}

bool file_read_text(const char *path, size_t limit, tkd_buffer *out, tokdraw_error *error) {
    return file_read(path, limit, out, error) && tkd_decode_text(out, error) == TOKDRAW_OK;
}

size_t file_put_text(FILE *file, tkd_span text, tkd_style style) {
    const char *quote = style >= TKD_AS_QUOTED ? "\"" : "";
    size_t characters = 2 * strlen(quote);
    fputs(quote, file);
    for (char escaped[8]; text.length; fputs(escaped, file)) {
        tkd_escape_next(&text, style, escaped);
        characters += *escaped == '\\' ? strlen(escaped) : 1;
    }
    fputs(quote, file);
    return characters;
}

static bool write_and_close(FILE *file, tkd_span text) {
    if (!file) return false;
    bool written = fwrite(text.bytes, 1, text.length, file) == text.length;
    return fclose(file) == 0 && written;
}

/* Writes beside the file and renames, which either happens whole or not at all. */
bool file_replace(const char *path, tkd_span text, tokdraw_error *error) {
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return write_and_close(fopen(path, "wb"), text) || FAIL_SYSTEM(error);
    char target[PATH_MAX], beside[PATH_MAX + 8];
    if (access(path, W_OK) != 0 || !realpath(path, target)) return FAIL_SYSTEM(error);
    snprintf(beside, sizeof beside, "%s.XXXXXX", target);
    int descriptor = mkstemp(beside);
    bool ok = (descriptor >= 0 && write_and_close(fdopen(descriptor, "wb"), text) &&
               chmod(beside, about.st_mode & 0777) == 0 && rename(beside, target) == 0) ||
              FAIL_SYSTEM(error);
    if (!ok && descriptor >= 0) unlink(beside);
    return ok;
}
