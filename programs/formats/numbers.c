/* Logits as text: typed, printed, or saved by a spreadsheet. A place in a row is a token's id, so
 * whatever might shift one, such as an empty cell or a column of labels, is refused. */
#include "formats/readers.h"

#include <ctype.h>
#include <math.h>

#define DIGITS "0123456789"

typedef struct row_builder {
    tkd_buffer values;
    size_t rows, columns;
    size_t pending; /* numbers in the row that is still open */
} row_builder;

static bool holds(tkd_span text, char c) { return memchr(text.bytes, c, text.length) != NULL; }

static tkd_span skip(tkd_span text, const char *characters) {
    while (text.length && tkd_is_one_of(*text.bytes, characters)) text = tkd_span_after(text, 1);
    return text;
}

/* Takes what precedes the first of `separators` off `*rest`, and that separator too. */
static tkd_span split(tkd_span *rest, const char *separators) {
    tkd_span head = {rest->bytes, 0};
    while (head.length < rest->length && !tkd_is_one_of(head.bytes[head.length], separators))
        head.length++;
    *rest = tkd_span_after(*rest, head.length + (head.length < rest->length));
    return head;
}

/* The word may be in quotes, and have a decimal comma. */
static bool read_number(tkd_span word, float *number) {
    if (word.length >= 2 && tkd_is_one_of(*word.bytes, "\"'") &&
        word.bytes[word.length - 1] == *word.bytes)
        word = tkd_trim((tkd_span){word.bytes + 1, word.length - 2});
    char copy[64];
    const char *comma = memchr(word.bytes, ',', word.length);
    if (comma && word.length <= sizeof copy) {
        size_t at = (size_t)(comma - word.bytes);
        word.bytes = memcpy(copy, word.bytes, word.length);
        copy[at] = '.';
    }
    tkd_value value;
    double wide = NAN;
    if (!tkd_parse_number(word, &value)) return false;
    tkd_as_number(&value, &wide);
    *number = (float)wide;
    return true;
}

static bool add_logit(row_builder *out, tkd_span word, tokdraw_error *error) {
    float logit;
    if (read_number(word, &logit)) {
        out->pending++;
        return tkd_put_bytes(&out->values, &logit, sizeof logit) || FAIL_MEMORY(error);
    }
    if (!skip(word, "\"").length) return FAIL_INPUT(error, "a number is missing");
    bool is_first = !out->rows && !out->pending && isalpha((unsigned char)*word.bytes);
    const char *hint = is_first ? "; only a single column of numbers may have a heading" : "";
    if (tkd_spells(word, "...")) hint = "; this print left numbers out, so save the array";
    if (tkd_spells(word, "null")) hint = "; for a banned token write \"-inf\"";
    return FAIL_INPUT(error, "%s is not a number%s", tkd_show_text(word).text, hint);
}

static bool end_row(row_builder *out, tokdraw_error *error) {
    if (out->rows && out->pending != out->columns)
        return FAIL_INPUT(error, "row %zu has a length of %zu, and row 0 of %zu", out->rows,
                          out->pending, out->columns);
    *out = (row_builder){out->values, out->rows + 1, out->pending, 0};
    return true;
}

/* Hands the rows to `table` if `ok`, and frees them if not. */
static bool finish(row_builder *out, bool ok, logits_table *table, tokdraw_error *error) {
    if (ok && !out->values.length) ok = FAIL_INPUT(error, "holds no logits");
    if (ok) *table = (logits_table){out->values.bytes, TOKDRAW_F32, out->rows, out->columns};
    if (!ok) tkd_buffer_free(&out->values);
    return ok;
}

/* Each innermost list is a row. Commas are optional, since NumPy prints none. */
static bool read_lists(tkd_span rest, row_builder *out, tokdraw_error *error) {
    size_t depth = 0;
    for (char last = 0; (rest = skip(rest, TKD_SPACE)).length;) {
        tkd_span ahead = rest, word = split(&ahead, "[]," TKD_SPACE);
        char c = *rest.bytes;
        if (word.length) {
            if (!add_logit(out, word, error))
                return FAIL_IN(error, "row %zu, token %zu", out->rows, out->pending);
            if (out->pending == 1 && last != '[')
                return FAIL_INPUT(error, "a number stands outside any row");
        } else if (c == ',') {
            if (last == ',' || last == '[') return FAIL_INPUT(error, "a number is missing");
        } else if (c == '[') {
            if (out->pending) return FAIL_INPUT(error, "a list holds both numbers and lists");
            depth++;
        } else {
            if (!depth--) return FAIL_INPUT(error, "a ] closes no list");
            if (last == '[') return FAIL_INPUT(error, "an empty list holds no logits");
            if (out->pending && !end_row(out, error)) return false;
        }
        last = c;
        rest = tkd_span_after(rest, word.length ? word.length : 1);
    }
    return !depth || FAIL_INPUT(error, "cut short: a list is not closed");
}

bool lists_parse(tkd_span text, logits_table *table, tokdraw_error *error) {
    row_builder out = {0};
    return finish(&out, read_lists(text, &out, error), table, error);
}

typedef struct line_reader {
    tkd_span rest;
    size_t number;      /* of the line last read */
    size_t blanks;      /* blank lines just before it */
    bool after_comment; /* a line of comment is among them */
} line_reader;

/* A spreadsheet's #N/A, #ЧИСЛО! or ######## is a cell, not a comment. */
static tkd_span without_comment(tkd_span line) {
    tkd_span rest = line, head = split(&rest, "#"), text = skip(rest, "#");
    if (!rest.length || *rest.bytes == ' ') return head;
    bool is_cell = head.length && tkd_is_one_of(head.bytes[head.length - 1], ",;\t\"");
    if (text.length < rest.length) {
        text = skip(text, " ");
        is_cell |= text.length ? tkd_is_one_of(*text.bytes, DIGITS "-#,;\t") : head.length > 0;
    } else if (text.length >= 2) {
        tkd_span word = split(&rest, " \t,;");
        is_cell |= holds(word, '!') || holds(word, '?') || holds(word, '/') ||
                   (isupper((unsigned char)text.bytes[0]) && isupper((unsigned char)text.bytes[1]));
    }
    return is_cell ? line : head;
}

/* The next line with content, without its comment and its trailing separators. A line of nothing
 * but # counts as blank: it is a rule between rows, or in a column a cell that was too narrow. */
static bool next_line(line_reader *in, tkd_span *line) {
    for (in->blanks = in->after_comment = 0; in->rest.length;) {
        tkd_span whole = split(&in->rest, "\n");
        in->number++;
        if (whole.length == 5 && tkd_starts_with(whole, "sep=")) continue;
        *line = skip(without_comment(whole), " ");
        while (line->length && tkd_is_one_of(line->bytes[line->length - 1], " \t,;\x1a"))
            line->length--;
        if (line->length) return true;
        bool is_comment = skip(whole, "# \t,;").length || tkd_spells(tkd_trim(whole), "#");
        in->blanks += !is_comment;
        in->after_comment |= is_comment;
    }
    return false;
}

/* A comma is a decimal point where semicolons or tabs do the separating. */
static const char *separator_of(tkd_span line) {
    if (holds(line, ';')) return ";";
    if (holds(line, ',')) return holds(line, '\t') && !holds(line, '.') ? "\t" : ",";
    return holds(line, ' ') ? " \t" : "\t";
}

static tkd_span next_cell(tkd_span *line, const char *separator) {
    const char *start = line->bytes;
    for (int quotes = tkd_starts_with(*line, "\"") ? 2 : 0; quotes; quotes--) split(line, "\"");
    tkd_span last = split(line, separator);
    return tkd_trim((tkd_span){start, (size_t)(last.bytes - start) + last.length});
}

/* Whether the cell is like -10,000, whose comma may as well group thousands. */
static bool may_group_digits(tkd_span cell) {
    tkd_span rest = skip(cell, "\"+- "), whole = split(&rest, ",");
    return whole.length && whole.length <= 3 && *whole.bytes != '0' &&
           rest.length - skip(rest, DIGITS).length == 3 && !skip(rest, DIGITS "\" ").length;
}

/* Like 1,5, 2,25. */
static bool mixes_commas(tkd_span line) {
    bool has_tight = false, has_spaced = false;
    for (split(&line, ","); line.length; split(&line, ",")) {
        has_tight |= tkd_is_digit(*line.bytes);
        has_spaced |= *line.bytes == ' ';
    }
    return has_tight && has_spaced;
}

static bool fail_commas(size_t line, tokdraw_error *error) {
    return FAIL_INPUT(error,
                      "line %zu: a comma here may be a decimal point or a separator; write 1.5 "
                      "for one number, or \"1, 5\" for two",
                      line);
}

static bool read_lines(line_reader in, row_builder *out, tokdraw_error *error) {
    bool has_point = holds(in.rest, '.'), has_decimal_comma = false;
    size_t lines_like_one_number = 0, grouped_line = 0;
    tkd_span grouped = {0};
    for (tkd_span line; next_line(&in, &line);) {
        const char *separator = separator_of(line);
        float unused;
        if (*separator == ',' && !holds(line, '.') && !holds(line, '"')) {
            lines_like_one_number += read_number(line, &unused);
            if (mixes_commas(line)) return fail_commas(in.number, error);
        }
        while (line.length) {
            if (*separator == ' ') line = skip(line, separator);
            tkd_span cell = next_cell(&line, separator);
            if (!add_logit(out, cell, error)) return FAIL_IN(error, "line %zu", in.number);
            if (!holds(cell, ',')) continue;
            has_decimal_comma |= !may_group_digits(cell);
            /* Semicolons are a sign of decimal commas, as is any cell like 0,5. */
            if (*separator != ';' || has_point) grouped = cell, grouped_line = in.number;
        }
        if (!end_row(out, error)) return FAIL_IN(error, "line %zu", in.number);
    }
    if (out->rows > 1 && lines_like_one_number == out->rows) return fail_commas(1, error);
    return !grouped_line || has_decimal_comma ||
           FAIL_INPUT(error,
                      "line %zu: the comma in %s may be a decimal point or group thousands; "
                      "save the numbers with points and no grouping",
                      grouped_line, tkd_show_text(grouped).text);
}

/* A single column may have a name above it, but no word for a missing number is one. */
static bool skip_heading(line_reader *in) {
    line_reader after = *in;
    tkd_span heading, word, first;
    if (!next_line(&after, &heading) || !tkd_next_word(&heading, " \t,;\"':", &word) ||
        !isalpha((unsigned char)*word.bytes) ||
        tkd_is_among(word,
                     "inf infinity nan na n/a n.a. none null nil undefined missing err error"))
        return false;
    line_reader ahead = after;
    if (!next_line(&ahead, &first)) return false;
    split(&first, " \t,;");
    if (!first.length) *in = after;
    return !first.length;
}

/* In a column a blank line is an empty cell, unless the whole file is double-spaced. */
static bool check_gaps(line_reader in, bool has_heading, size_t count, tokdraw_error *error) {
    tkd_span line;
    line_reader second = in;
    next_line(&second, &line);
    size_t spacing = count > 2 && next_line(&second, &line) ? second.blanks : 0;
    for (size_t i = 0; next_line(&in, &line); i++)
        if (i ? in.blanks != spacing : !in.after_comment && in.blanks > has_heading * spacing)
            return FAIL_INPUT(error,
                              "line %zu: the column has a gap, so a logit may be missing; "
                              "delete the line, or write -inf",
                              in.number - !!in.blanks);
    return true;
}

bool lines_parse(tkd_span text, logits_table *table, tokdraw_error *error) {
    line_reader in = {.rest = tkd_without_fence(text)};
    if (in.rest.bytes != text.bytes) in = (line_reader){tkd_span_after(in.rest, 1), .number = 1};
    row_builder out = {0};
    bool has_heading = skip_heading(&in), ok = read_lines(in, &out, error);
    if (ok && out.columns == 1) {
        ok = check_gaps(in, has_heading, out.rows, error);
        out = (row_builder){out.values, .rows = 1, .columns = out.rows};
    }
    return finish(&out, ok, table, error);
}
