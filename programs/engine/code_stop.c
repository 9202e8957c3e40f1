#include "engine/code_stop.h"

enum { TAB_WIDTH = 4 };

/* Returns true at a line's first character that is not a space. */
static bool leaves_margin(code_stop *stop, char c) {
    if (!stop->in_margin) return false;
    if (tkd_is_one_of(c, " \t")) {
        stop->margin += c == '\t' ? TAB_WIDTH - stop->margin % TAB_WIDTH : 1;
        return false;
    }
    stop->in_margin = false;
    return true;
}

/* Returns true for a character of a string, its quotes included. */
static bool in_string(code_stop *stop, char c) {
    if (!stop->quote) {
        if (tkd_is_one_of(c, "\"'`")) stop->quote = c;
        return stop->quote != 0;
    }
    if (c == stop->quote && !stop->escaped) stop->quote = 0;
    stop->escaped = c == '\\' && !stop->escaped;
    return true;
}

static bool line_ends_block(code_stop *stop) {
    stop->lines++;
    if (stop->lines == 1 && stop->margin >= stop->least_margin) {
        stop->least_margin = stop->margin;
        stop->may_be_header = stop->margin == 0;
    }
    if (stop->lines == 2 && stop->may_be_header && stop->margin > stop->least_margin)
        stop->least_margin++;
    return stop->depth == 0 && stop->margin < stop->least_margin;
}

code_stop code_stop_new(code_stop_rules rules, tkd_span prompt_text) {
    code_stop stop = {.rules = rules, .in_margin = true};
    size_t at = prompt_text.length;
    while (at > 0 && prompt_text.bytes[at - 1] != '\n') at--;
    for (; at < prompt_text.length; at++) {
        leaves_margin(&stop, prompt_text.bytes[at]);
        in_string(&stop, prompt_text.bytes[at]);
    }
    stop.least_margin = stop.margin;
    stop.lines = stop.in_margin ? 0 : 1;
    stop.may_be_header = !stop.in_margin;
    return stop;
}

static void stop_at(code_stop *stop, size_t length) {
    stop->stopped = true;
    stop->visible = length;
}

static void close_bracket(code_stop *stop, char c, size_t at) {
    bool suffix_has_it = stop->depth == 0 && c == stop->rules.suffix_start;
    if (stop->depth > 0) stop->depth--;
    if (stop->rules.brackets && stop->depth == 0) stop_at(stop, suffix_has_it ? at : at + 1);
}

static void read_character(code_stop *stop, char c, size_t at) {
    if (tkd_is_one_of(c, "\r\n")) {
        if (!stop->in_margin) stop->line_end = at;
        stop->in_margin = true;
        stop->margin = 0;
        stop->quote = 0; /* so an apostrophe in a comment hides only the rest of its line */
        stop->escaped = false;
    } else if (leaves_margin(stop, c) && stop->rules.indent && line_ends_block(stop)) {
        stop_at(stop, stop->line_end);
    } else if (!in_string(stop, c)) {
        if (tkd_is_one_of(c, "([{")) stop->depth++;
        if (tkd_is_one_of(c, ")]}")) close_bracket(stop, c, at);
    }
}

bool code_stop_scan(code_stop *stop, const char *text, size_t length) {
    for (; !stop->stopped && stop->scanned < length; stop->scanned++)
        read_character(stop, text[stop->scanned], stop->scanned);
    /* Blank space after a line is inside the block only if another line of the block follows. */
    if (!stop->stopped)
        stop->visible = stop->rules.indent && stop->in_margin ? stop->line_end : length;
    return stop->stopped;
}
