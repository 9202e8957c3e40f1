#include "cli/help.h"

#include "cli/args.h"

#include <stdio.h>
#include <string.h>

enum { WIDTH = 80, HELP_COLUMN = 28 };

const char help_tagline[] = "turn a language model's logits into its next token";

static const char help_examples[] =
    "echo 2.0 1.5 0.3 -1 | tokdraw sample --top-p 0.9 --seed 7\n"
    "tokdraw sample logits.npy --temperature 0.8 --min-p 0.05\n"
    "tokdraw sample logits.safetensors --preset generation_config.json --json\n"
    "tokdraw params Modelfile\n";

const char help_for_isa[] =
    "Force an instruction set: scalar, avx2, avx512 or neon. Tokens do not change.";

/* Continues a line at `column`. A newline in the text starts a paragraph. */
static void wrap(const char *text, int column, int indent) {
    while (*text) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (column > indent)
            column += printf(" ");
        column += printf("%.*s", length, text);
        text += length;
        if (*text == '\n' && text[1]) column = printf("\n\n%*s", indent, "") - 2;
        text += strspn(text, " \n");
    }
    putchar('\n');
}

/* Follows a term that has taken `used` columns. */
static void define(int used, int column, const char *text) {
    if (used + 2 > column) used = printf("\n") - 1;
    printf("%*s", column - used, "");
    wrap(text, column, column);
}

static void show_flag(char letter, const char *name, const char *value, const char *text) {
    int used = letter ? printf("  -%c, ", letter) : printf("  ");
    used += printf("--%s%s%s", name, value ? " " : "", value ? value : "");
    define(used, HELP_COLUMN, text);
}

static void show_options(const cli_option *option) {
    for (; option && option->name; option++)
        show_flag(option->letter, option->name, option->value, option->help);
}

static void show_examples(const char *lines) {
    if (lines) puts("\nExamples:");
    while (lines && *lines) {
        int length = (int)strcspn(lines, "\n");
        printf("  %.*s\n", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

const char *help_for_param(const tokdraw_param_info *info) {
    static char text[1024];
    const char *parts[][2] = {
        {"Range", info->range}, {"Default", info->default_value}, {"Also", info->synonyms}};
    size_t length = strlen(info->help);
    snprintf(text, sizeof text, "%s%s", info->help,
             length && info->help[length - 1] == '.' ? "" : ".");
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (!*parts[i][1] || !strcmp(parts[i][1], "null") || !strcmp(parts[i][1], "[]")) continue;
        length = strlen(text);
        snprintf(text + length, sizeof text - length, " %s: %s.", parts[i][0], parts[i][1]);
    }
    return text;
}

static void show_params(void) {
    fputs("\nDialects:\n ", stdout);
    for (size_t i = 0; tokdraw_dialect_at(i); i++) printf(" %s", tokdraw_dialect_at(i));
    putchar('\n');
    const char *group = "";
    const tokdraw_param_info *info;
    for (size_t i = 0; (info = tokdraw_param_at(i)); i++) {
        if (strcmp(group, info->group) != 0) printf("\n%s:\n", group = info->group);
        show_flag(0, cli_flag_name(info), cli_flag_value(info), help_for_param(info));
    }
}

void help_command(const cli_command *command) {
    const char *operands = command->operands ? command->operands : "";
    printf("Usage: tokdraw %s%s%s%s\n\n%s.\n", command->name, *operands ? " " : "", operands,
           command->options || command->takes_params ? " [OPTION...]" : "", command->summary);
    if (command->description) {
        putchar('\n');
        wrap(command->description, 0, 0);
    }
    show_examples(command->examples);
    if (command->options || command->takes_params) puts("\nOptions:");
    show_options(command->options);
    if (!command->takes_params) return;
    show_options(cli_params_options);
    if (command == &params_command)
        show_params();
    else
        puts("\nEvery sampling parameter is a flag too, such as --temperature X, --top-p X and\n"
             "--seed N. `tokdraw params --help` lists them all, and the dialects.");
}

void help_overview(void) {
    printf("tokdraw: %s\n\nUsage: tokdraw COMMAND [OPTION...]\n\nCommands:\n", help_tagline);
    for (const cli_command *const *command = cli_commands; *command; command++)
        define(printf("  %s", (*command)->name), 15, (*command)->summary);
    show_examples(help_examples);
    puts("\nEnvironment:");
    define(printf("  TOKDRAW_ISA"), 15, help_for_isa);
    puts("\n`tokdraw COMMAND --help` lists a command's options; those of `params` include\n"
         "every sampling parameter.\n"
         "`tokdraw --version` prints the version.");
}
