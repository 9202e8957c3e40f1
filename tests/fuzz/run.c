/* A request of `tokdraw run`. What follows its line is the content of any file that it names. */
#include "fuzz/targets.h"

#include "cli/run.h"
#include "fuzz/invariants.h"

#include <stdlib.h>

enum { MOST_STEPS = 12 };

void fuzz_run(fuzz_input input) {
    char *line = input_as_string(take_until(&input, '\n'));
    run_backend backend = {NULL, fuzz_context(), tokdraw_sample, MOST_STEPS};
    tokdraw_error error = {0};
    tkd_buffer reply = {0};
    serve_as_any_file(&input);
    bool ok = run_line(&backend, tkd_span_of(line), &reply, &error);
    serve_as_any_file(NULL);
    if (!ok) expect_refusal(&error);
    expect_one_line_of_json(reply.bytes);
    tkd_buffer_free(&reply);
    free(line);
}
