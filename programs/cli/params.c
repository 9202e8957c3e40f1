#include "cli/args.h"
#include "cli/report.h"
#include "formats/file.h"
#include "formats/value.h"

enum { MAX_COLUMN = 36 };

static size_t show_text(const tkd_value *string) {
    return file_put_text(stdout, tkd_text_of(string), TKD_AS_LINE);
}

/* The width of a value as JSON, which is also shown unless the file is NULL. */
static size_t json_width(const tkd_value *value, FILE *out_or_null) {
    tkd_buffer json = {0};
    tkd_json_value(&json, NULL, value);
    size_t width =
        out_or_null ? file_put_text(out_or_null, tkd_contents(&json), TKD_AS_LINE) : json.length;
    tkd_buffer_free(&json);
    return width;
}

static void pad(size_t used, size_t width) {
    printf("%*s  ", used < width ? (int)(width - used) : 0, "");
}

static void show_settings(const tkd_value *settings) {
    size_t name_width = 0, value_width = 0;
    for (size_t i = 0; i < settings->count; i++) {
        size_t name = tkd_get(&settings->items[i], "name")->count;
        size_t value = json_width(tkd_get(&settings->items[i], "value"), NULL);
        if (name > name_width) name_width = name;
        if (value > value_width && value <= MAX_COLUMN) value_width = value;
    }
    puts(settings->count ? "Settings:" : "Settings: none, which samples the plain softmax");
    for (size_t i = 0; i < settings->count; i++) {
        const tkd_value *setting = &settings->items[i];
        const tkd_value *name = tkd_get(setting, "name"), *given_as = tkd_get(setting, "given_as");
        fputs("  ", stdout);
        pad(show_text(name), name_width);
        pad(json_width(tkd_get(setting, "value"), stdout), value_width);
        fputs("from ", stdout);
        show_text(tkd_get(setting, "source"));
        if (given_as->count && !tkd_same_name(tkd_text_of(given_as), tkd_text_of(name)))
            printf(", as %.*s", (int)given_as->count, given_as->bytes);
        putchar('\n');
    }
}

static void show_list(const char *title, const tkd_value *list, const char *first,
                      const char *between) {
    printf("%s:%s", title, list->count ? "" : " none");
    for (size_t i = 0; i < list->count; i++) {
        fputs(i ? between : first, stdout);
        show_text(&list->items[i]);
    }
    putchar('\n');
}

static void show_report(const tkd_value *report) {
    const tkd_value *dialect = tkd_get(report, "dialect");
    show_list("Dialect", &(tkd_value){TKD_LIST, dialect->kind != TKD_NULL, .items = dialect}, " ",
              "");
    show_settings(tkd_get(report, "settings"));
    show_list("Stages", tkd_get(report, "order"), " ", ", then ");
    show_list("Warnings", tkd_get(report, "warnings"), "\n  ", "\n  ");
}

/* A member a line. */
static bool write_clean(const char *path, const tkd_value *params, tokdraw_error *error) {
    tkd_buffer text = {0};
    for (size_t i = 0; i < params->count; i++) {
        tkd_put(&text, i ? ",\n  " : "{\n  ");
        tkd_json_text(&text, NULL, tkd_key_at(params, i));
        tkd_put(&text, ": ");
        tkd_json_value(&text, NULL, tkd_member_at(params, i));
    }
    bool ok = tkd_put(&text, params->count ? "\n}\n" : "{}\n") || FAIL_MEMORY(error);
    if (ok && !strcmp(path, "-"))
        fputs(text.bytes, stdout);
    else if (ok)
        ok = file_replace(path, tkd_contents(&text), error);
    tkd_buffer_free(&text);
    return ok || FAIL_IN(error, "cannot write %s", path);
}

static bool present(const cli_args *args, const char *json, tkd_arena *arena,
                    tokdraw_error *error) {
    tkd_value report;
    const char *path = cli_value(args, "write"), *warning;
    if (!json || !value_parse(tkd_span_of(json), arena, &report, error)) return false;
    if (path && !write_clean(path, tkd_get(&report, "params"), error)) return false;
    if (path && !strcmp(path, "-")) {
        const tkd_value *warnings = tkd_get(&report, "warnings");
        for (size_t i = 0; i < warnings->count; i++) {
            if (!value_name(&warnings->items[i], arena, &warning, error)) return false;
            cli_warn(warning);
        }
    } else if (cli_flag(args, "json")) {
        puts(json);
    } else {
        show_report(&report);
    }
    return true;
}

static int run(const cli_args *args) {
    tokdraw_error error;
    tkd_arena arena;
    tkd_arena_init(&arena);
    tokdraw_params *params = tokdraw_params_new(cli_value(args, "dialect"), &error);
    bool ok = params != NULL;
    /* It reports for any engine, and shows the report. */
    if (ok) tokdraw_params_declare(params, UINT32_MAX & ~(uint32_t)TOKDRAW_CAN_GUARD_KEYS);
    for (size_t i = 0; ok && i < args->operand_count; i++)
        ok = preset_load(args->operands[i], params, &error);
    ok = ok && cli_apply_params(args, params, &error) &&
         present(args, tokdraw_params_report(params, &error), &arena, &error);
    tokdraw_params_free(params);
    tkd_arena_release(&arena);
    return ok ? CLI_SUCCESS : cli_fail(&error);
}

static const cli_option options[] = {{"json", NULL, "Print the report as JSON.", 0},
                                     {"write", "FILE",
                                      "Save the settings as plain parameters that need no dialect. "
                                      "With -, print them in place of the report.",
                                      0},
                                     {0}};

const cli_command params_command = {
    .name = "params",
    .operands = "[FILE...]",
    .max_operands = SIZE_MAX,
    .summary = "Show what a preset's settings become, and write them as clean JSON",
    .description = "Each FILE is read like --preset. The report gives every setting with its "
                   "source, the stages in the order that they run, "
                   "and a warning for each key that is not used.",
    .examples = "tokdraw params generation_config.json\n"
                "tokdraw params preset.yaml --top-k 40 --write clean.json\n"
                "tokdraw params --dialect llama.cpp --temp 0.8 --repeat-penalty 1.1\n",
    .options = options,
    .takes_params = true,
    .run = run,
};
