/* The manual page, in roff, from the same tables as --help. */
#include "cli/args.h"
#include "cli/help.h"

#include <stdio.h>
#include <string.h>

/* A newline in the text becomes `newline`. \& keeps a line from being taken for a request. */
static void put_escaped(const char *text, const char *newline) {
    static const char special[] = "\\-'`", *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga"};
    for (fputs("\\&", stdout); *text; text++) {
        if (*text == '\n')
            printf("%s\\&", text[1] ? newline : "");
        else if (strchr(special, *text))
            fputs(escapes[strchr(special, *text) - special], stdout);
        else
            putchar(*text);
    }
}

static void put_text(const char *text) {
    put_escaped(text, "\n.PP\n");
    putchar('\n');
}

static void put_examples(const char *lines) {
    if (!lines) return;
    puts(".PP\n.RS\n.EX");
    put_escaped(lines, "\n");
    puts("\n.EE\n.RE");
}

static void put_flag(char letter, const char *name, const char *value, const char *help) {
    puts(".TP");
    if (letter) printf("\\fB\\-%c\\fR, ", letter);
    fputs("\\fB\\-\\-", stdout);
    put_escaped(name, " ");
    printf("\\fR \\fI%s\\fR\n", value ? value : "");
    put_text(help);
}

static void put_options(const cli_option *option) {
    for (; option && option->name; option++)
        put_flag(option->letter, option->name, option->value, option->help);
}

static void put_command(const cli_command *command) {
    printf(".SS \"%s %s\"\n", command->name, command->operands ? command->operands : "");
    put_escaped(command->summary, " ");
    puts(command->takes_params ? ". Takes the PARAMETERS below." : ".");
    if (command->description) put_text(command->description);
    put_examples(command->examples);
    put_options(command->options);
}

static void put_params(void) {
    puts(".SH PARAMETERS");
    put_options(cli_params_options);
    fputs(".PP\nThe dialects are", stdout);
    for (size_t i = 0; tokdraw_dialect_at(i); i++)
        printf("%s \\fB%s\\fR", i ? "," : "", tokdraw_dialect_at(i));
    puts(".");
    const char *group = "";
    const tokdraw_param_info *info;
    for (size_t i = 0; (info = tokdraw_param_at(i)); i++) {
        if (strcmp(group, info->group) != 0) printf(".SS \"%s\"\n", group = info->group);
        put_flag(0, cli_flag_name(info), cli_flag_value(info), help_for_param(info));
    }
}

static int run(const cli_args *args) {
    (void)args;
    printf(".TH TOKDRAW 1 \"\" \"tokdraw %s\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\ntokdraw \\- "
           "%s\n",
           tokdraw_version(), help_tagline);
    puts(".SH SYNOPSIS\n.B tokdraw\n.I COMMAND\n.RI [ OPTION ...]\n.br\n"
         ".B tokdraw\n.BR \\-\\-help \" | \" \\-\\-version\n.SH COMMANDS");
    for (const cli_command *const *command = cli_commands; *command; command++)
        put_command(*command);
    put_params();
    printf(".SH ENVIRONMENT\n.TP\n.B TOKDRAW_ISA\n%s\n", help_for_isa);
    puts(".SH \"EXIT STATUS\"\n.TP\n.B 0\nEverything succeeded.\n.TP\n.B 1\n"
         "A file, setting, row or request was refused, or the output could not be written.\n"
         ".TP\n.B 2\nThe command line could not be understood.");
    return CLI_SUCCESS;
}

const cli_command manual_command = {
    .name = "manual",
    .summary = "Print the manual page, in roff",
    .examples = "tokdraw manual | man -l -\n",
    .run = run,
};
