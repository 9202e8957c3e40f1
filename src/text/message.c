#include "text/message.h"

#include "text/writer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { SHOWN_TEXT_BYTES = 60, SHOWN_ITEMS_BYTES = 40 };

static void append(tkd_shown *shown, const char *text) {
    size_t length = strlen(shown->text);
    snprintf(shown->text + length, sizeof shown->text - length, "%s", text);
}

tkd_shown tkd_show_number(double number) {
    tkd_shown shown;
    tkd_format_number(number, false, shown.text);
    return shown;
}

tkd_shown tkd_show_text(tkd_span text) {
    tkd_shown shown = {"\""};
    char escaped[8];
    while (text.length && strlen(shown.text) < SHOWN_TEXT_BYTES) {
        tkd_escape_next(&text, TKD_AS_JSON, escaped);
        append(&shown, escaped);
    }
    append(&shown, text.length ? "...\"" : "\"");
    return shown;
}

/* A label is often a path, of which a long one keeps its last part. */
tkd_shown tkd_show_label(tkd_span text) {
    tkd_shown shown = {""};
    char escaped[8];
    size_t kept = sizeof shown.text - 2 * sizeof escaped;
    if (text.length > kept) {
        append(&shown, "...");
        text = tkd_span_after(text, text.length - kept);
        size_t last_slash = text.length - 1;
        while (last_slash && text.bytes[last_slash] != '/') last_slash--;
        text = tkd_span_after(text, last_slash);
    }
    while (text.length && strlen(shown.text) + sizeof escaped < sizeof shown.text) {
        tkd_escape_next(&text, TKD_AS_JSON, escaped);
        append(&shown, tkd_is_among(tkd_span_of(escaped), "\\\\ \\\"") ? escaped + 1 : escaped);
    }
    return shown;
}

static tkd_shown show_item(const tkd_value *value) {
    tkd_shown shown = {""};
    switch (value->kind) {
    case TKD_NULL: append(&shown, "null"); break;
    case TKD_BOOLEAN: append(&shown, value->integer ? "true" : "false"); break;
    case TKD_INTEGER: snprintf(shown.text, sizeof shown.text, "%" PRId64, value->integer); break;
    case TKD_UNSIGNED:
        snprintf(shown.text, sizeof shown.text, "%" PRIu64, (uint64_t)value->integer);
        break;
    case TKD_NUMBER: return tkd_show_number(value->number);
    case TKD_STRING: return tkd_show_text(tkd_text_of(value));
    case TKD_LIST: append(&shown, value->count ? "[...]" : "[]"); break;
    case TKD_OBJECT: append(&shown, value->count ? "{...}" : "{}"); break;
    }
    return shown;
}

tkd_shown tkd_show_value(const tkd_value *value) {
    if (value->kind != TKD_LIST) return show_item(value);
    tkd_shown shown = {"["};
    size_t count = 0;
    for (; count < value->count && strlen(shown.text) < SHOWN_ITEMS_BYTES; count++) {
        if (count) append(&shown, ", ");
        append(&shown, show_item(&value->items[count]).text);
    }
    append(&shown, count < value->count ? ", ...]" : "]");
    return shown;
}

bool tkd_may_hold_keys(tkd_span text) {
    tkd_span word = tkd_span_of("watermark");
    for (size_t i = 0; i + word.length <= text.length; i++) {
        if (tkd_same_name((tkd_span){text.bytes + i, word.length}, word)) return true;
    }
    return false;
}

void tkd_warn(tkd_warnings *warnings, const char *format, ...) {
    if (warnings->count >= warnings->most) {
        warnings->left_out++;
        return;
    }
    char text[1024]; /* more than any message needs, as its parts are shortened */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    tkd_warning warning = {warnings->newest, tkd_arena_string(warnings->arena, text, strlen(text))};
    const tkd_warning *kept = tkd_arena_copy(warnings->arena, &warning, 1, sizeof warning);
    if (!kept || !warning.text) {
        warnings->out_of_memory = true;
        return;
    }
    warnings->newest = kept;
    warnings->count++;
}

tkd_strings tkd_list_warnings(const tkd_warnings *warnings) {
    size_t count = warnings->count;
    tkd_span *texts = tkd_arena_array(warnings->arena, count, sizeof *texts);
    if (!texts || warnings->out_of_memory) return (tkd_strings){0};
    for (const tkd_warning *warning = warnings->newest; warning; warning = warning->older) {
        texts[--count] = (tkd_span){warning->text, strlen(warning->text)};
    }
    return (tkd_strings){texts, warnings->count};
}
