/* The command line. getopt_long will not do: the library, not a fixed table, knows which names are
 * parameters, and abbreviations would break whenever one is added. */
#include "cli/args.h"

#include "formats/fail.h"
#include "text/span.h"

#include <ctype.h>

const cli_option cli_params_options[] = {
    {"preset", "FILE",
     "Load settings from a generation_config.json, a request body, a Modelfile, a JSON or YAML "
     "preset, or a GGUF model. May repeat; later ones and flags override.",
     0},
    {"dialect", "NAME", "Give names and values the meaning that they have in another engine.", 0},
    {"params", "JSON", "Settings as a JSON object. They override presets.", 0},
    {0}};

static const cli_option help_options[] = {{"help", NULL, "", 'h'}, {0}};

typedef struct parser {
    cli_args *args;
    char **next, **end;
    tokdraw_error *error;
} parser;

/* The command's options, then those that it shares; NULL past the last. */
static const cli_option *option_at(const cli_command *command, size_t index) {
    const cli_option *tables[] = {command->options,
                                  command->takes_params ? cli_params_options : NULL, help_options};
    for (size_t i = 0; i < sizeof tables / sizeof(void *); i++)
        for (const cli_option *option = tables[i]; option && option->name; option++)
            if (index-- == 0) return option;
    return NULL;
}

static bool same_name(const char *a, const char *b) {
    return tkd_same_name(tkd_span_of(a), tkd_span_of(b));
}

bool cli_is_near(const char *typed, const char *meant) {
    const char *a = typed, *b = meant;
    while (*a && tkd_fold(*a) == tkd_fold(*b)) a++, b++;
    if ((*a && same_name(a + 1, b)) || (*b && same_name(a, b + 1))) return true;
    if (!*a || !*b) return *a == *b;
    return same_name(a + 1, b + 1) || (a[0] == b[1] && a[1] == b[0] && same_name(a + 2, b + 2));
}

static const cli_option *find_option(const cli_command *command, const char *name,
                                     bool (*matches)(const char *, const char *)) {
    const cli_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        if (matches(name, option->name)) break;
    return option;
}

static bool add_option(parser *in, const cli_option *option, const char *value) {
    if (!option->value && value) return FAIL_INPUT(in->error, "--%s takes no value", option->name);
    if (option->value && !value) {
        if (in->next == in->end)
            return FAIL_INPUT(in->error, "--%s needs a value: %s", option->name, option->value);
        value = *in->next++;
    }
    in->args->options[in->args->option_count++] = (cli_word){option->name, value ? value : ""};
    return true;
}

static bool is_switch(const tokdraw_param_info *info) { return info && !cli_flag_value(info); }

/* Gives a flag without "=" its value, and takes the "no_" off a switch. */
static bool find_value(parser *in, cli_word *flag) {
    const char *next = in->next < in->end ? *in->next : NULL;
    const tokdraw_param_info *info = cli_find_param(flag->name);
    if (!info && !strncmp(flag->name, "no_", 3) && is_switch(cli_find_param(flag->name + 3))) {
        *flag = (cli_word){flag->name + 3, "false"};
        return true;
    }
    bool takes_next = next != NULL;
    if (next && !info) takes_next = strncmp(next, "--", 2) != 0; /* its type is unknown */
    if (next && is_switch(info)) takes_next = tkd_is_among(tkd_span_of(next), "true false");
    if (!takes_next && info && !is_switch(info))
        return FAIL_INPUT(in->error, "--%s needs a value: %s", cli_flag_name(info),
                          cli_flag_value(info));
    flag->value = takes_next ? *in->next++ : "true";
    return true;
}

static bool parse_long(parser *in, const char *word) {
    const cli_command *command = in->args->command;
    int length = (int)strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : NULL;
    char *name = tkd_arena_string(&in->args->arena, word, (size_t)length);
    if (!name) return FAIL_MEMORY(in->error);
    const cli_option *option = find_option(command, name, same_name);
    if (option) return add_option(in, option, value);
    for (char *at = name; (at = strchr(at, '-'));) *at = '_';
    option = command->takes_params && cli_find_param(name)
                 ? NULL
                 : find_option(command, name, cli_is_near);
    if (option)
        return FAIL_INPUT(in->error, "unknown option --%.*s; did you mean --%s?", length, word,
                          option->name);
    if (!command->takes_params)
        return FAIL_INPUT(in->error, "%s has no option --%.*s", command->name, length, word);
    cli_word *flag = &in->args->flags[in->args->flag_count++];
    *flag = (cli_word){name, value};
    return value || find_value(in, flag);
}

static bool parse_short(parser *in, const char *word) {
    const cli_option *option;
    for (size_t i = 0; (option = option_at(in->args->command, i)); i++)
        if (option->letter == word[1] && (!word[2] || isdigit((unsigned char)word[2])))
            return add_option(in, option, word[2] ? word + 2 : NULL);
    return FAIL_INPUT(in->error, "%s has no option %s%s", in->args->command->name, word,
                      isalpha((unsigned char)word[1]) && word[2] ? "; long names take two dashes"
                                                                 : "");
}

static bool parse_words(parser *in) {
    bool only_operands = false;
    while (in->next < in->end) {
        const char *word = *in->next++;
        if (only_operands || word[0] != '-' || !word[1]) {
            in->args->operands[in->args->operand_count++] = word;
        } else if (!strcmp(word, "--")) {
            only_operands = true;
        } else if (!(word[1] == '-' ? parse_long(in, word + 2) : parse_short(in, word))) {
            return false;
        }
    }
    return true;
}

bool cli_parse(const cli_command *command, int count, char **words, cli_args *args,
               tokdraw_error *error) {
    *args = (cli_args){.command = command};
    tkd_arena_init(&args->arena);
    args->operands = tkd_arena_array(&args->arena, (size_t)count, sizeof *args->operands);
    args->options = tkd_arena_array(&args->arena, (size_t)count, sizeof *args->options);
    args->flags = tkd_arena_array(&args->arena, (size_t)count, sizeof *args->flags);
    args->presets = tkd_arena_array(&args->arena, (size_t)count, sizeof *args->presets);
    if (!args->operands || !args->options || !args->flags || !args->presets)
        return FAIL_MEMORY(error);
    if (!parse_words(&(parser){args, words, words + count, error})) return false;
    if (cli_flag(args, "help")) return true;
    if (args->operand_count > command->max_operands)
        return FAIL_INPUT(error, "unexpected \"%s\"", args->operands[command->max_operands]);
    return args->operand_count >= command->min_operands ||
           FAIL_INPUT(error, "%s needs %s", command->name, command->operands);
}

void cli_args_free(cli_args *args) {
    for (size_t i = 0; i < args->preset_count; i++) preset_free(&args->presets[i]);
    tkd_arena_release(&args->arena);
}
