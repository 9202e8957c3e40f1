/* Runs of bytes, read without the locale. */
#ifndef TKD_TEXT_SPAN_H
#define TKD_TEXT_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct tkd_span {
    const char *bytes;
    size_t length;
} tkd_span;

typedef struct tkd_strings {
    tkd_span *strings;
    size_t count;
} tkd_strings;

#define TKD_SPACE " \t\r\n"

static inline tkd_span tkd_span_of(const char *text) { return (tkd_span){text, strlen(text)}; }

static inline tkd_span tkd_span_after(tkd_span text, size_t count) {
    return (tkd_span){text.bytes + count, text.length - count};
}

static inline bool tkd_spells(tkd_span text, const char *word) {
    return text.length == strlen(word) && (!text.length || !memcmp(text.bytes, word, text.length));
}

static inline bool tkd_is_one_of(char c, const char *set) { return c && strchr(set, c); }
static inline bool tkd_is_digit(char c) { return c >= '0' && c <= '9'; }

/* Names compare without regard to case, and with '-' for '_'. */
static inline char tkd_fold(char c) {
    if (c >= 'A' && c <= 'Z') return (char)(c - 'A' + 'a');
    return (char)(c == '-' ? '_' : c);
}

tkd_span tkd_trim(tkd_span span);

/* What is copied from a model card or a chat comes in a Markdown code block. Keeps line numbers. */
tkd_span tkd_without_fence(tkd_span text);

/* Takes the next run of bytes that are not `separators` off `rest`. False if there is none. */
bool tkd_next_word(tkd_span *rest, const char *separators, tkd_span *word);

/* These fold both sides. `words` are separated by spaces. */
bool tkd_same_name(tkd_span a, tkd_span b);
bool tkd_is_among(tkd_span name, const char *words);
bool tkd_starts_with(tkd_span span, const char *prefix);
bool tkd_ends_with(tkd_span span, const char *suffix);

/* Also overlooks underscores and spaces, so that "topK" is "top_k". */
bool tkd_similar_name(tkd_span a, tkd_span b);
bool tkd_is_called(tkd_span text, const char *name, const char *synonyms);

#endif
