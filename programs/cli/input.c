#include "cli/input.h"

#include "cli/args.h"
#include "formats/fail.h"

#include <unistd.h>

bool cli_input_open(const cli_args *args, cli_input *input, tokdraw_error *error) {
    *input = (cli_input){0};
    const char *path = cli_operand(args, 0);
    if (!path && isatty(STDIN_FILENO))
        return FAIL_INPUT(error, "name a file of logits, or - to type them");
    size_t vocab_size = 0;
    if (!cli_size(args, "vocab-size", 1, INT32_MAX, &vocab_size, error) ||
        !recording_read(path ? path : "-", cli_value(args, "tensor"), vocab_size, &input->file,
                        error))
        return false;
    size_t rows = input->file.logits.rows;
    if (!cli_size(args, "row", 0, rows - 1, &input->first_row, error)) return false;
    input->end_row = cli_flag(args, "row") ? input->first_row + 1 : rows;
    recorded_prompt given = {0};
    if (!cli_ids(args, "prompt-ids", &input->file.arena, &given.ids, &given.id_count, error))
        return false;
    for (size_t row = 0; given.ids && row < rows; row++) input->file.prompts[row] = given;
    return true;
}

const char *cli_input_option(const cli_args *args) {
    static const cli_option options[] = {CLI_INPUT_OPTIONS, {0}};
    const cli_option *option = options;
    while (option->name && !cli_flag(args, option->name)) option++;
    return option->name;
}
