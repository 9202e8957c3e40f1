/* The commands' descriptions of themselves, for a terminal. */
#ifndef TOKDRAW_CLI_HELP_H
#define TOKDRAW_CLI_HELP_H

#include "cli/command.h"

/* Every command, ending with NULL. main.c defines it. */
extern const cli_command *const cli_commands[];

extern const cli_command manual_command, completion_command;

extern const char help_tagline[], help_for_isa[];

void help_overview(void);
void help_command(const cli_command *command);

/* A parameter's help with its range, default and synonyms. Holds until the next call. */
const char *help_for_param(const tokdraw_param_info *info);

#endif
