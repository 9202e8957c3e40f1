/* Checks that the tables in docs/parameters.md are those of the library. With --write, as `make
 * parameter-reference` runs it, it rewrites them. */
#include "params/names.h"
#include "support/check.h"
#include "tokdraw.h"

#include <stdio.h>
#include <stdlib.h>

static const char path[] = TOKDRAW_SOURCE_DIR "/docs/parameters.md";
static const char first_line[] =
    "<!-- Written by `make parameter-reference` from src/params. -->\n";
static const char last_line[] = "<!-- End of the generated part. -->\n";

static void put_names(FILE *out, const char *names) {
    const char *separator = "";
    for (tkd_span rest = tkd_span_of(names), word; tkd_next_word(&rest, " ", &word);) {
        fprintf(out, "%s`%.*s`", separator, (int)word.length, word.bytes);
        separator = ", ";
    }
}

static void put_row(FILE *out, const tokdraw_param_info *row) {
    fprintf(out, "| **`%s`**%s", row->name, *row->synonyms ? ", " : "");
    put_names(out, row->synonyms);
    fprintf(out, " | %s", row->type);
    /* The page says once that a list starts empty and a switch false. */
    if (!tkd_is_among(tkd_span_of(row->default_value), "[] {} false")) {
        fprintf(out, " `%s`", row->default_value);
    }
    fprintf(out, "%s%s | %s |\n", *row->range ? "; " : "", row->range, row->help);
}

static void put_tables(FILE *out) {
    const tokdraw_param_info *row;
    for (size_t i = 0; (row = tokdraw_param_at(i)) != NULL; i++) {
        if (!i || strcmp(row->group, tokdraw_param_at(i - 1)->group) != 0) {
            fprintf(out, "\n### %s\n\n| names | value | meaning |\n|---|---|---|\n", row->group);
        }
        put_row(out, row);
    }
    fputs("\n### Rules that are left out\n\n"
          "These are accepted while empty or off. Otherwise the error says what to use.\n\n",
          out);
    for (size_t i = 0; tkd_unsupported_rules[i].names; i++) {
        put_names(out, tkd_unsupported_rules[i].names);
        fputs(tkd_unsupported_rules[i + 1].names ? ";\n" : ".\n\n", out);
    }
}

static const char *read_page(void) {
    static char page[1 << 17];
    FILE *file = fopen(path, "rb");
    if (!file) return "";
    page[fread(page, 1, sizeof page - 1, file)] = '\0';
    fclose(file);
    return page;
}

/* The page with fresh tables between its two markers, for the caller to free; NULL without them. */
static char *regenerate(const char *page) {
    const char *first = strstr(page, first_line), *last = first ? strstr(first, last_line) : NULL;
    char *fresh = NULL;
    size_t length;
    FILE *out = last ? open_memstream(&fresh, &length) : NULL;
    if (!out) return NULL;
    fprintf(out, "%.*s%s", (int)(first - page), page, first_line);
    put_tables(out);
    fputs(last, out);
    fclose(out);
    return fresh;
}

static bool rewrite_page(void) {
    char *fresh = regenerate(read_page());
    FILE *file = fresh ? fopen(path, "wb") : NULL;
    bool written = file && fputs(fresh, file) >= 0;
    if (file && fclose(file)) written = false;
    free(fresh);
    if (!written) fprintf(stderr, "%s lacks its markers, or cannot be written\n", path);
    return written;
}

TEST(the_reference_is_current) {
    const char *page = read_page();
    char *fresh = regenerate(page);
    bool is_current = fresh && !strcmp(fresh, page);
    free(fresh);
    if (!is_current) fail_msg("%s is out of date; run make parameter-reference", path);
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "--write")) return rewrite_page() ? 0 : 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_reference_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
