/* Shell completion, from the same tables as --help. */
#include "cli/args.h"
#include "cli/help.h"
#include "cli/report.h"

#include <stdio.h>
#include <string.h>

static void put_commands(void) {
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf("%s ", (*command)->name);
}

static void put_dialects(void) {
    for (size_t i = 0; tokdraw_dialect_at(i); i++) printf("%s ", tokdraw_dialect_at(i));
}

static void put_options(const cli_option *option) {
    for (; option && option->name; option++) printf("--%s ", option->name);
}

static void put_params(void) {
    put_options(cli_params_options);
    for (size_t i = 0; tokdraw_param_at(i); i++)
        printf("--%s ", cli_flag_name(tokdraw_param_at(i)));
}

/* The lines, alike in bash and zsh, that set `offer` from `first`, `previous` and `current`. */
static void put_choice(const char *on_first_word) {
    fputs("    local offer= params='", stdout);
    put_params();
    printf("'\n    if %s; then\n        offer='", on_first_word);
    put_commands();
    fputs("--help --version'\n    elif [[ $previous == --dialect ]]; then\n        offer='",
          stdout);
    put_dialects();
    puts("'\n    elif [[ $current == -* ]]; then\n        case $first in");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        printf("        %s) offer=\"", (*command)->name);
        put_options((*command)->options);
        printf("%s--help\" ;;\n", (*command)->takes_params ? "$params" : "");
    }
    puts("        esac\n    fi");
}

static void put_bash(void) {
    puts("_tokdraw() {\n    local first=${COMP_WORDS[1]} current=$2 previous=$3");
    put_choice("((COMP_CWORD == 1))");
    puts("    COMPREPLY=($(compgen -W \"$offer\" -- \"$current\"))\n}\n"
         "complete -o default -F _tokdraw tokdraw");
}

static void put_zsh(void) {
    puts("#compdef tokdraw\n_tokdraw() {\n"
         "    local first=$words[2] current=$words[CURRENT] previous=$words[CURRENT-1]");
    put_choice("((CURRENT == 2))");
    puts("    if [[ -n $offer ]]; then compadd -- ${=offer}; else _files; fi\n}\n"
         "if [[ $funcstack[1] == _tokdraw ]]; then _tokdraw; else compdef _tokdraw tokdraw; fi");
}

static void put_fish(void) {
    fputs("complete -c tokdraw -n __fish_use_subcommand -f -a '", stdout);
    put_commands();
    fputs("'\ncomplete -c tokdraw -l dialect -x -a '", stdout);
    put_dialects();
    puts("'");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        fputs("for flag in ", stdout);
        put_options((*command)->options);
        if ((*command)->takes_params) put_params();
        printf("--help\n    complete -c tokdraw -n '__fish_seen_subcommand_from %s' -l (string sub "
               "-s 3 -- $flag)\nend\n",
               (*command)->name);
    }
}

static int run(const cli_args *args) {
    static const char *const shells[] = {"bash", "zsh", "fish"};
    static void (*const writers[])(void) = {put_bash, put_zsh, put_fish};
    const char *name = cli_operand(args, 0);
    for (size_t i = 0; i < sizeof shells / sizeof *shells; i++) {
        if (strcmp(name, shells[i]) != 0) continue;
        writers[i]();
        return CLI_SUCCESS;
    }
    tokdraw_error error;
    error_set(&error, TOKDRAW_BAD_INPUT, "no completion for \"%s\"; expected bash, zsh or fish",
              name);
    return cli_fail(&error);
}

const cli_command completion_command = {
    .name = "completion",
    .operands = "SHELL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print a completion script for bash, zsh or fish",
    .examples = "source <(tokdraw completion bash)\n",
    .run = run,
};
