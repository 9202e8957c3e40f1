#include "cli/args.h"

#include "cli/report.h"
#include "formats/value.h"
#include "text/buffer.h"

#include <stdio.h>

const char *cli_operand(const cli_args *args, size_t index) {
    return index < args->operand_count ? args->operands[index] : NULL;
}

/* The values of an option that may repeat; NULL past the last. */
static const char *value_at(const cli_args *args, const char *name, size_t index) {
    for (size_t i = 0; i < args->option_count; i++)
        if (!strcmp(args->options[i].name, name) && index-- == 0) return args->options[i].value;
    return NULL;
}

const char *cli_value(const cli_args *args, const char *name) {
    for (size_t i = args->option_count; i-- > 0;)
        if (!strcmp(args->options[i].name, name)) return args->options[i].value;
    return NULL;
}

bool cli_flag(const cli_args *args, const char *name) { return cli_value(args, name) != NULL; }

bool cli_size(const cli_args *args, const char *name, size_t least, size_t most, size_t *value,
              tokdraw_error *error) {
    if (!cli_flag(args, name)) return true;
    tkd_value text = tkd_string_value(tkd_span_of(cli_value(args, name)));
    return value_size(&text, least, most, value, error) || FAIL_IN(error, "--%s", name);
}

bool cli_ids(const cli_args *args, const char *name, tkd_arena *arena, const int32_t **ids,
             size_t *count, tokdraw_error *error) {
    if (!cli_flag(args, name)) return true;
    return value_spelled_ids(tkd_span_of(cli_value(args, name)), arena, ids, count, error) ||
           FAIL_IN(error, "--%s", name);
}

bool cli_read_presets(cli_args *args, tokdraw_error *error) {
    for (const char *path; (path = value_at(args, "preset", args->preset_count));) {
        if (!preset_read(path, &args->presets[args->preset_count], error)) return false;
        args->preset_count++;
    }
    return true;
}

const tokdraw_param_info *cli_find_param(const char *name) {
    const tokdraw_param_info *info;
    for (size_t i = 0; (info = tokdraw_param_at(i)); i++)
        if (!strcmp(info->name, name) || (*name && tkd_is_among(tkd_span_of(name), info->synonyms)))
            break;
    return info;
}

const char *cli_flag_value(const tokdraw_param_info *info) {
    static const char *const by_type[][2] = {
        {"boolean", NULL}, {"number", "X"},     {"integer", "N"},     {"keyword", "WORD"},
        {"ids", "IDS"},    {"strings", "TEXT"}, {"bias", "ID=X,..."}, {"order", "STAGES"},
        {"pair", "N,X"},   {"key", "KEY"},      {"keys", "KEYS"}};
    for (size_t i = 0; i < sizeof by_type / sizeof *by_type; i++)
        if (!strcmp(info->type, by_type[i][0])) return by_type[i][1];
    return "JSON";
}

const char *cli_flag_name(const tokdraw_param_info *info) {
    static char spelling[64];
    snprintf(spelling, sizeof spelling, "%s", info->name);
    for (char *at = spelling; (at = strchr(at, '_'));) *at = '-';
    return spelling;
}

/* A repeated flag adds to a list, and replaces any other value. */
static bool set_flag(const char *name, const char **values, size_t count, tokdraw_params *params,
                     tokdraw_error *error) {
    const tokdraw_param_info *info = cli_find_param(name);
    tkd_span type = tkd_span_of(info && count > 1 ? info->type : "");
    if (tkd_is_among(type, "strings breakers"))
        return tokdraw_params_set_strings(params, name, values, count, error) == TOKDRAW_OK;
    if (tkd_is_among(type, "id_lists sequence_bias"))
        return FAIL(error, TOKDRAW_BAD_PARAMETER, "%s is given twice; give one JSON list", name);
    tkd_buffer text = {0};
    for (size_t i = tkd_is_among(type, "ids bias") ? 0 : count - 1; i < count; i++) {
        tkd_put(&text, values[i]);
        tkd_put(&text, i + 1 < count ? "," : "");
    }
    bool ok = text.out_of_memory
                  ? FAIL_MEMORY(error)
                  : tokdraw_params_set_text(params, name, text.bytes, error) == TOKDRAW_OK;
    tkd_buffer_free(&text);
    return ok;
}

static bool set_flags(const cli_word *flags, size_t count, tokdraw_params *params,
                      tokdraw_error *error) {
    const char **values = calloc(count, sizeof *values);
    bool ok = values || FAIL_MEMORY(error);
    for (size_t i = 0; ok && i < count; i++) {
        size_t found = 0, j = 0;
        while (strcmp(flags[j].name, flags[i].name) != 0) j++;
        if (j < i) continue; /* done with the first of its name */
        for (; j < count; j++)
            if (!strcmp(flags[j].name, flags[i].name)) values[found++] = flags[j].value;
        ok = set_flag(flags[i].name, values, found, params, error);
    }
    free(values);
    return ok;
}

bool cli_apply_params(const cli_args *args, tokdraw_params *params, tokdraw_error *error) {
    for (size_t i = 0; i < args->preset_count; i++)
        if (!preset_apply(&args->presets[i], params, error)) return false;
    const char *json;
    for (size_t i = 0; (json = value_at(args, "params", i)); i++)
        if (tokdraw_params_begin_source(params, "--params", error) != TOKDRAW_OK ||
            tokdraw_params_set_json(params, NULL, json, strlen(json), error) != TOKDRAW_OK)
            return FAIL_IN(error, "--params");
    if (!args->flag_count) return true;
    return tokdraw_params_begin_source(params, "command line", error) == TOKDRAW_OK &&
           set_flags(args->flags, args->flag_count, params, error);
}

tokdraw_params *cli_params(const cli_args *args, tokdraw_error *error) {
    tokdraw_params *params = tokdraw_params_new(cli_value(args, "dialect"), error);
    if (!params || cli_apply_params(args, params, error)) return params;
    tokdraw_params_free(params);
    return NULL;
}

tokdraw_sampler *cli_compile(tokdraw_params *params, const tokdraw_vocab *vocab,
                             tokdraw_error *error) {
    tokdraw_sampler *sampler = params ? tokdraw_sampler_new(params, vocab, error) : NULL;
    tokdraw_params_free(params);
    if (sampler) cli_warn_all(sampler);
    return sampler;
}
