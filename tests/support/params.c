#include "support/params.h"

#include "support/check.h"
#include "support/generation.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ROOM = 1 << 17 };

const char *requoted(const char *text) {
    static char changed[ROOM];
    assert_true(strlen(text) < sizeof changed);
    for (size_t i = 0; i == 0 || text[i - 1]; i++)
        changed[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    return changed;
}

tokdraw_status set_members(tokdraw_params *params, const char *json, tokdraw_error *error) {
    return tokdraw_params_set_json(params, NULL, requoted(json), strlen(json), error);
}

tokdraw_status load_text(tokdraw_params *params, const char *file_name, const char *text,
                         tokdraw_error *error) {
    return tokdraw_params_load_preset(params, file_name, requoted(text), strlen(text), error);
}

tokdraw_params *params_of(const char *dialect, const char *json) {
    tokdraw_error error;
    tokdraw_params *params = tokdraw_params_new(dialect, &error);
    if (!params || set_members(params, json, &error)) fail_msg("%s: %s", json, error.message);
    return params;
}

tokdraw_status compile_for_ten(const tokdraw_params *params, bool with_texts,
                               tkd_settings *settings, tokdraw_error *error) {
    tokdraw_vocab *vocab =
        with_texts ? vocab_of_texts("\n|a|b|\n\n|\n|c|d|e|f|</s>") : vocab_of_size(10);
    tokdraw_status status = tkd_settings_compile(settings, params, vocab, error);
    tokdraw_vocab_free(vocab);
    return status;
}

static void dump_number(FILE *out, double number) { fprintf(out, "%.17g", number); }
static void dump_bits(FILE *out, uint64_t bits) { fprintf(out, "%" PRIu64, bits); }
static void dump_decay(FILE *out, tkd_decay d) {
    fprintf(out, "%" PRId64 ",%g", d.start, d.factor);
}

static void dump_ids(FILE *out, tkd_id_list list) {
    for (size_t i = 0; i < list.count; i++) {
        fprintf(out, "%s%" PRId32 "%s", i ? "," : "[", list.ids[i], i + 1 < list.count ? "" : "]");
    }
}

static void dump_keys(FILE *out, tkd_keys keys) {
    for (size_t i = 0; i < keys.count; i++)
        fprintf(out, "%s%" PRIu64, i ? "," : "", keys.values[i]);
}

static void dump_set(FILE *out, tkd_id_set set) {
    dump_ids(out, (tkd_id_list){set.ids, set.count});
}

static void dump_sequences(FILE *out, tkd_id_lists lists) {
    for (size_t i = 0; i < lists.count; i++) dump_ids(out, lists.lists[i]);
}

static void dump_biases(FILE *out, tkd_lists lists) {
    dump_ids(out, lists.ids);
    dump_sequences(out, lists.sequences);
    for (size_t i = 0; i < lists.ids.count + lists.sequences.count; i++) {
        fprintf(out, "/%.17g", lists.biases[i]);
    }
}

static void dump_strings(FILE *out, tkd_strings list) {
    for (size_t i = 0; i < list.count; i++) {
        fputs("<", out);
        for (size_t j = 0; j < list.strings[i].length; j++) {
            unsigned char byte = (unsigned char)list.strings[i].bytes[j];
            fprintf(out, byte >= ' ' && byte < 0x7F ? "%c" : "%%%02X", byte);
        }
        fputs(">", out);
    }
}

static void dump_breakers(FILE *out, tkd_breakers breakers) {
    dump_set(out, breakers.ids);
    dump_strings(out, breakers.strings);
}

static void dump_integer(FILE *out, int64_t integer) { fprintf(out, "%" PRId64, integer); }

char *dump_settings(const tkd_settings *s) {
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    assert_non_null(out);
    fputs(" stages=", out);
    for (int32_t i = 0; i < s->plan.stage_count; i++)
        fprintf(out, "%s>", tkd_stage_name(s->plan.stages[i]));
        /* clang-format off */
#define DUMP(name, field) \
    fputs(" " name "=", out); \
    _Generic((field), double: dump_number, uint64_t: dump_bits, tkd_decay: dump_decay, tkd_keys: dump_keys, \
        \
             tkd_id_list: dump_ids, tkd_id_set: dump_set, tkd_id_lists: dump_sequences, \
             tkd_lists: dump_biases, tkd_strings: dump_strings, tkd_breakers: dump_breakers, \
             default: dump_integer)(out, field);
        /* clang-format on */
#define SETTING(id, name, ...) DUMP(#name, s->name)
#define PLANNED(id, name, field, ...) DUMP(#name, s->plan.field)
#define FORM(...)
#include "params/parameters.def"
    tkd_id_list spared = {(int32_t *)s->plan.xtc_protected, s->plan.xtc_protected_count};
    DUMP("xtc_protected", spared)
    DUMP("end_ids", s->end_ids)
    fprintf(out, " draw=%d greedy=%d has_seed=%d ", s->plan.draw, s->greedy, s->is_on[TKD_SEED]);
    assert_int_equal(fclose(out), 0);
    return text;
}

/* The length of the JSON value that starts here. */
static size_t value_length(const char *json) {
    size_t length = 0;
    bool in_string = false;
    for (int depth = 0; in_string || depth || !strchr(",]}", json[length]); length++) {
        char c = json[length];
        if (c == '"') in_string = !in_string;
        if (in_string && c == '\\') length++;
        if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    }
    return length;
}

const char *reported(tokdraw_params *params, const char *member) {
    static char text[ROOM];
    tokdraw_error error;
    const char *report = tokdraw_params_report(params, &error);
    if (!report) fail_msg("no report: %s", error.message);
    for (const char *at = report ? report + 1 : ""; *at == '"'; at += value_length(at) + 2) {
        if (strncmp(at + 1, member, strlen(member)) != 0) continue;
        at += strlen(member) + strlen("\"\": ");
        snprintf(text, sizeof text, "%.*s", (int)value_length(at), at);
        return text;
    }
    fail_msg("no %s in the report", member);
    return "";
}

void expect_meaning(tokdraw_params *params, const char *plain, const char *stages) {
    static char text[ROOM];
    static const char neutral[] = "\"temperature\": 1";
    snprintf(text, sizeof text, "%s", reported(params, "params"));
    char *order = strstr(text, ", \"order\": ["), *start = text + 1;
    *(order ? order : strrchr(text, '}')) = '\0';
    if (!strncmp(start, neutral, strlen(neutral)) && strchr(",", start[strlen(neutral)])) {
        start += strlen(neutral) + strspn(start + strlen(neutral), ", ");
    }
    assert_string_equal(start, requoted(plain));
    if (!stages) return;

    size_t length = 0;
    for (const char *c = reported(params, "order"); *c; c++) {
        if (!strchr("[]\",", *c)) text[length++] = *c;
    }
    text[length] = '\0';
    assert_string_equal(text, stages);
}

void expect_parts(const char *text, const char *parts) {
    char part[256];
    for (parts = requoted(parts); *parts; parts += strspn(parts, "|")) {
        parts += snprintf(part, sizeof part, "%.*s", (int)strcspn(parts, "|"), parts);
        if (!strstr(text, part)) fail_msg("no <%s> in: %s", part, text);
    }
}

void expect_warnings(tokdraw_params *params, const char *parts) {
    const char *warnings = reported(params, "warnings");
    size_t expected = parts != NULL, count = 0;
    for (const char *c = parts ? parts : ""; *c; c++) expected += *c == '|';
    for (const char *at = warnings + 1; *at == '"'; at += strspn(at, ", ")) {
        at += value_length(at);
        count++;
    }
    if (count != expected) fail_msg("expected %zu warnings, got %s", expected, warnings);
    if (parts) expect_parts(warnings, parts);
}

void expect_refusal(const char *dialect, const char *json, const char *message_parts) {
    tokdraw_error error = {0};
    tkd_settings settings;
    tokdraw_params *params = tokdraw_params_new(dialect, NULL);
    tokdraw_status status = set_members(params, json, &error);
    if (!status) status = compile_for_ten(params, true, &settings, &error);
    tokdraw_params_free(params);
    if (status != TOKDRAW_BAD_PARAMETER) fail_msg("%s gave %s", json, tokdraw_status_name(status));
    assert_int_equal(error.code, status);
    expect_parts(error.message, message_parts);
}
