/* The FILE operand of the commands that work on saved logits, and the options that go with it. */
#ifndef TOKDRAW_CLI_INPUT_H
#define TOKDRAW_CLI_INPUT_H

#include "cli/command.h"
#include "formats/recording.h"

/* For a command's option table. */
/* clang-format off */
#define CLI_INPUT_OPTIONS \
    {"row", "N", "Use only this row, counting from 0.", 0}, \
    {"tensor", "NAME", "The tensor to read, where the file holds several.", 0}, \
    {"prompt-ids", "IDS", "The tokens so far, such as 5,17,5, for the penalties.", 0}, \
    {"vocab-size", "N", "The vocabulary's size, where the rows are padded.", 0}
/* clang-format on */

typedef struct cli_input {
    recording file;            /* --prompt-ids has replaced its prompts */
    size_t first_row, end_row; /* all, or the one of --row */
} cli_input;

/* Reads operand 0, or standard input if there is none. Free `file` also after a failure. */
bool cli_input_open(const cli_args *args, cli_input *input, tokdraw_error *error);

/* The first of the options above that was given, or NULL. */
const char *cli_input_option(const cli_args *args);

#endif
