#include "cli/args.h"
#include "cli/help.h"
#include "cli/report.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

const cli_command *const cli_commands[] = {
    &sample_command,   &explain_command, &detect_command,     &params_command,
    &run_command,
#ifdef TOKDRAW_HAVE_ENGINE
    &generate_command, &serve_command,
#endif
    &bench_command,    &manual_command,  &completion_command, NULL,
};

static bool is(const char *word, const char *text) { return strcmp(word, text) == 0; }

static int fail_usage(const tokdraw_error *error, const cli_command *command) {
    cli_fail(error);
    fprintf(stderr, "See `tokdraw %s%s--help`.\n", command ? command->name : "",
            command ? " " : "");
    return CLI_USAGE;
}

static const cli_command *find_command(const char *name,
                                       bool (*matches)(const char *, const char *)) {
    const cli_command *const *command = cli_commands;
    while (*command && !matches(name, (*command)->name)) command++;
    return *command;
}

static int fail_unknown(const char *name) {
    tokdraw_error error;
    if (!find_command("serve", is) &&
        (cli_is_near(name, "generate") || cli_is_near(name, "serve"))) {
        error_set(
            &error, TOKDRAW_UNAVAILABLE,
            "%s needs libllama, which this build lacks. Run `make engine` in the source folder.",
            cli_is_near(name, "serve") ? "serve" : "generate");
        return cli_fail(&error);
    }
    const cli_command *near = find_command(name, cli_is_near);
    error_set(&error, TOKDRAW_BAD_INPUT, "\"%s\" is not a command%s%s%s", name,
              near ? "; did you mean " : "", near ? near->name : "", near ? "?" : "");
    return fail_usage(&error, NULL);
}

static int start(const cli_command *command, int count, char **words) {
    tokdraw_error error;
    cli_args args;
    int status = CLI_SUCCESS;
    if (!cli_parse(command, count, words, &args, &error))
        status = fail_usage(&error, command);
    else if (cli_flag(&args, "help"))
        help_command(command);
    else
        status = cli_read_presets(&args, &error) ? command->run(&args) : cli_fail(&error);
    cli_args_free(&args);
    return status;
}

static int dispatch(int count, char **words) {
    if (count > 0 && (is(words[0], "--version") || is(words[0], "-V"))) {
        printf("tokdraw %s (results version %d)\n", tokdraw_version(), TOKDRAW_RESULTS_VERSION);
        return CLI_SUCCESS;
    }
    bool asks_help =
        count < 1 || is(words[0], "help") || is(words[0], "--help") || is(words[0], "-h");
    if (asks_help && count < 2) {
        help_overview();
        return count < 1 ? CLI_USAGE : CLI_SUCCESS;
    }
    const char *name = words[asks_help ? 1 : 0];
    const cli_command *command = find_command(name, is);
    if (!command) return fail_unknown(name);
    if (!asks_help) return start(command, count - 1, words + 1);
    help_command(command);
    return CLI_SUCCESS;
}

int main(int argc, char **argv) {
    /* A closed pipe or a file-size limit then fails the write, which is reported like a full disk.
     */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int status = dispatch(argc - 1, argv + 1);
    return cli_flush() ? status : CLI_FAILURE;
}
