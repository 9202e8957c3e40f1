/* A command describes itself. Parsing, --help, the manual page and completion all read that. */
#ifndef TOKDRAW_CLI_COMMAND_H
#define TOKDRAW_CLI_COMMAND_H

#include "tokdraw.h"

enum { CLI_SUCCESS = 0, CLI_FAILURE = 1, CLI_USAGE = 2 };

typedef struct cli_args cli_args;

typedef struct cli_option {
    const char *name;  /* without its dashes; it hides a parameter of the same name */
    const char *value; /* such as "N" or "FILE"; NULL for a switch */
    const char *help;
    char letter; /* a short form, or 0 */
} cli_option;

typedef struct cli_command {
    const char *name;
    const char *operands; /* for the usage line, such as "FILE" */
    size_t min_operands, max_operands;
    const char *summary;       /* one line */
    const char *description;   /* paragraphs, wrapped when shown; may be NULL */
    const char *examples;      /* command lines, each ending in a newline; may be NULL */
    const cli_option *options; /* ends with {0}; may be NULL */
    bool takes_params;         /* --preset, --dialect and a flag for each parameter */
    /* Returns the exit status. main flushes standard output and reports a failure to write it.
     * SIGPIPE is ignored, so a long loop should stop once cli_flush fails. */
    int (*run)(const cli_args *args);
} cli_command;

extern const cli_command sample_command, run_command, params_command, bench_command;
extern const cli_command explain_command, detect_command, generate_command, serve_command;

#endif
