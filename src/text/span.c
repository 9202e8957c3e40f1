#include "text/span.h"

tkd_span tkd_trim(tkd_span span) {
    while (span.length && tkd_is_one_of(span.bytes[0], TKD_SPACE)) span = tkd_span_after(span, 1);
    while (span.length && tkd_is_one_of(span.bytes[span.length - 1], TKD_SPACE)) span.length--;
    return span;
}

bool tkd_next_word(tkd_span *rest, const char *separators, tkd_span *word) {
    size_t start = 0;
    while (start < rest->length && tkd_is_one_of(rest->bytes[start], separators)) start++;
    size_t end = start;
    while (end < rest->length && !tkd_is_one_of(rest->bytes[end], separators)) end++;
    *word = (tkd_span){rest->bytes + start, end - start};
    *rest = tkd_span_after(*rest, end);
    return end > start;
}

bool tkd_same_name(tkd_span a, tkd_span b) {
    if (a.length != b.length) return false;
    for (size_t i = 0; i < a.length; i++) {
        if (tkd_fold(a.bytes[i]) != tkd_fold(b.bytes[i])) return false;
    }
    return true;
}

bool tkd_is_among(tkd_span name, const char *words) {
    for (const char *space; (space = strchr(words, ' ')) != NULL; words = space + 1) {
        if (tkd_same_name(name, (tkd_span){words, (size_t)(space - words)})) return true;
    }
    return tkd_same_name(name, tkd_span_of(words));
}

bool tkd_starts_with(tkd_span span, const char *prefix) {
    tkd_span part = tkd_span_of(prefix);
    return span.length >= part.length && tkd_same_name((tkd_span){span.bytes, part.length}, part);
}

bool tkd_ends_with(tkd_span span, const char *suffix) {
    tkd_span part = tkd_span_of(suffix);
    return span.length >= part.length &&
           tkd_same_name(tkd_span_after(span, span.length - part.length), part);
}

tkd_span tkd_without_fence(tkd_span text) {
    static const char fence[] = "```";
    tkd_span block = tkd_trim(text);
    const char *line_end = memchr(block.bytes, '\n', block.length);
    if (!line_end || !tkd_starts_with(block, fence) || !tkd_ends_with(block, fence)) return text;
    block.length -= strlen(fence);
    return tkd_span_after(block, (size_t)(line_end - block.bytes));
}

static bool is_gap(char c) { return c == '_' || c == '-' || c == ' '; }

bool tkd_similar_name(tkd_span a, tkd_span b) {
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.length && is_gap(a.bytes[i])) i++;
        while (j < b.length && is_gap(b.bytes[j])) j++;
        if (i == a.length || j == b.length) return i == a.length && j == b.length;
        if (tkd_fold(a.bytes[i]) != tkd_fold(b.bytes[j])) return false;
    }
}

bool tkd_is_called(tkd_span text, const char *name, const char *synonyms) {
    tkd_span word = tkd_span_of(name), rest = tkd_span_of(synonyms);
    do {
        if (tkd_similar_name(text, word)) return true;
    } while (tkd_next_word(&rest, " ", &word));
    return false;
}
