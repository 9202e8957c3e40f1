#define _XOPEN_SOURCE 700 /* realpath */

#include "formats/file.h"

#include "formats/fail.h"
#include "text/utf8.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define FAIL_SYSTEM(error) FAIL_INPUT(error, "%s", strerror(errno))

const char *file_label(const char *path) { return strcmp(path, "-") ? path : "standard input"; }

bool file_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), tail = strlen(suffix);
    return length >= tail && strcasecmp(path + length - tail, suffix) == 0;
}

FILE *file_open(const char *path, tokdraw_error *error) {
    FILE *file = strcmp(path, "-") ? fopen(path, "rb") : stdin;
    if (!file) error_set(error, TOKDRAW_BAD_INPUT, "%s", strerror(errno));
    return file;
}

void file_close(FILE *file) {
    if (file && file != stdin) fclose(file);
}

bool file_read_rest(FILE *file, size_t limit, buffer *out, tokdraw_error *error) {
    struct stat about;
    bool too_large = fstat(fileno(file), &about) == 0 && S_ISREG(about.st_mode) &&
                     (uintmax_t)about.st_size > limit;
    char block[1 << 16];
    while (!too_large) {
        size_t count = fread(block, 1, sizeof block, file);
        if (ferror(file)) return FAIL_SYSTEM(error);
        too_large = out->length + count > limit;
        if (too_large) break;
        if (!buffer_add(out, block, count, error)) return false;
        if (count < sizeof block) return true;
    }
    return FAIL(error, TOKDRAW_LIMIT, "larger than the limit of %zu MiB", limit / MIB);
}

bool file_read(const char *path, size_t limit, buffer *out, tokdraw_error *error) {
    FILE *file = file_open(path, error);
    bool ok = file && file_read_rest(file, limit, out, error);
    file_close(file);
    return ok;
}

static bool convert_utf16(buffer *text, tokdraw_error *error) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1) return FAIL_INPUT(error, "UTF-16 text; save it as UTF-8");
    buffer converted = {0};
    size_t left = text->length, room = left / 2 * 3;
    bool ok = buffer_reserve(&converted, room, error);
    char *from = text->bytes, *to = converted.bytes;
    if (ok && iconv(converter, &from, &left, &to, &room) == (size_t)-1)
        ok = FAIL_INPUT(error, "broken UTF-16 at byte %zu", text->length - left);
    iconv_close(converter);
    if (ok) {
        *to = '\0';
        converted.length = (size_t)(to - converted.bytes);
    }
    buffer_free(text);
    *text = converted;
    return ok;
}

bool file_to_utf8(buffer *text, tokdraw_error *error) {
    if (text->length < 2) return true;
    if (!memcmp(text->bytes, "\xff\xfe", 2) || !memcmp(text->bytes, "\xfe\xff", 2))
        return convert_utf16(text, error);
    if (text->length >= 3 && !memcmp(text->bytes, "\xef\xbb\xbf", 3)) {
        text->length -= 3;
        memmove(text->bytes, text->bytes + 3, text->length + 1);
    }
    return true;
}

bool file_read_text(const char *path, size_t limit, tkd_buffer *out, tokdraw_error *error) {
    buffer bytes = {0};
    bool ok = file_read(path, limit, &bytes, error);
    *out = (tkd_buffer){bytes.bytes, bytes.length, bytes.capacity, false};
    return ok && tkd_decode_text(out, error) == TOKDRAW_OK;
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

static bool write_and_close(FILE *file, const char *bytes, size_t length, tokdraw_error *error) {
    if (!file) return FAIL_SYSTEM(error);
    bool written = fwrite(bytes, 1, length, file) == length;
    return (fclose(file) == 0 && written) || FAIL_SYSTEM(error);
}

/* Writes beside the file and renames, which either happens whole or not at all. */
static bool swap_in(const char *path, mode_t mode, const char *bytes, size_t length,
                    tokdraw_error *error) {
    buffer name = {0};
    bool ok =
        buffer_add(&name, path, strlen(path), error) && buffer_add(&name, ".XXXXXX", 7, error);
    int descriptor = ok ? mkstemp(name.bytes) : -1;
    if (descriptor >= 0) {
        ok =
            write_and_close(fdopen(descriptor, "wb"), bytes, length, error) &&
            ((chmod(name.bytes, mode) == 0 && rename(name.bytes, path) == 0) || FAIL_SYSTEM(error));
        if (!ok) unlink(name.bytes);
    } else if (ok) {
        ok = FAIL_SYSTEM(error);
    }
    buffer_free(&name);
    return ok;
}

bool file_replace(const char *path, const char *bytes, size_t length, tokdraw_error *error) {
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return write_and_close(fopen(path, "wb"), bytes, length, error);
    if (access(path, W_OK) != 0) return FAIL_SYSTEM(error);
    char *target = realpath(path, NULL);
    if (!target) return FAIL_SYSTEM(error);
    bool ok = swap_in(target, about.st_mode & 0777, bytes, length, error);
    free(target);
    return ok;
}
