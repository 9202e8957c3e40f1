/* A parsed command line. It is read-only, so threads may share it. */
#ifndef TOKDRAW_CLI_ARGS_H
#define TOKDRAW_CLI_ARGS_H

#include "cli/command.h"
#include "formats/preset.h"
#include "text/arena.h"

typedef struct cli_word {
    const char *name; /* of an option, or of a parameter with underscores */
    const char *value;
} cli_word;

struct cli_args {
    const cli_command *command;
    const char **operands;
    cli_word *options, *flags; /* the command's own; the parameters */
    preset *presets;
    size_t operand_count, option_count, flag_count, preset_count;
    tkd_arena arena;
};

/* The options of every command that takes parameters, ending with {0}. */
extern const cli_option cli_params_options[];

/* `words` follow the command's name. Free `args` also after a failure. */
bool cli_parse(const cli_command *command, int count, char **words, cli_args *args,
               tokdraw_error *error);
void cli_args_free(cli_args *args);

/* Reads the --preset files, once, before the command runs. */
bool cli_read_presets(cli_args *args, tokdraw_error *error);

/* NULL past the last. */
const char *cli_operand(const cli_args *args, size_t index);

/* An option's last value, "" for a switch, or NULL if it was not given. */
const char *cli_value(const cli_args *args, const char *name);
bool cli_flag(const cli_args *args, const char *name);

/* These leave their outputs alone if the option was not given. */
bool cli_size(const cli_args *args, const char *name, size_t least, size_t most, size_t *value,
              tokdraw_error *error);
bool cli_ids(const cli_args *args, const char *name, tkd_arena *arena, const int32_t **ids,
             size_t *count, tokdraw_error *error);

/* New params under --dialect, with cli_apply_params done. NULL on failure. */
tokdraw_params *cli_params(const cli_args *args, tokdraw_error *error);

/* Adds each --preset, each --params and then the parameter flags, as separate sources. */
bool cli_apply_params(const cli_args *args, tokdraw_params *params, tokdraw_error *error);

/* Frees `params`, which is NULL if making them failed, and prints the sampler's warnings. */
tokdraw_sampler *cli_compile(tokdraw_params *params, const tokdraw_vocab *vocab,
                             tokdraw_error *error);

/* A parameter's flag without its dashes, which holds until the next call; and what stands for its
 * value in help text, such as "N", or NULL for a switch. */
const char *cli_flag_name(const tokdraw_param_info *info);
const char *cli_flag_value(const tokdraw_param_info *info);

/* The parameter of a name or synonym. NULL for a name that only a dialect has, or none. */
const tokdraw_param_info *cli_find_param(const char *name);

/* At most one letter added, dropped or changed, or two swapped. */
bool cli_is_near(const char *typed, const char *meant);

#endif
