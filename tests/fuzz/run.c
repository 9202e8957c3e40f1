/* A request of `tokdraw run`. What follows its line is the content of any file that it names. */
#include "fuzz/targets.h"

#include "cli/draw.h"
#include "cli/run_job.h"
#include "fuzz/invariants.h"
#include "support/check.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STEPS = 12 };

static bool answer(const run_backend *backend, run_job *job, FILE *out, tokdraw_error *error) {
    if (job->steps > MOST_STEPS) job->steps = MOST_STEPS;
    buffer members = {0};
    FILE *stream = buffer_open(&members, error);
    bool ok = buffer_close(&members, stream, run_job_answer(backend, job, stream, error), error);
    if (ok) fwrite(members.bytes, 1, members.length, out);
    buffer_free(&members);
    return ok;
}

static void expect_one_line_of_json(const buffer *reply) {
    tokdraw_error error;
    span value;
    if (!span_parse(reply->bytes, reply->length, &value, &error)) {
        fail_msg("%s: %s", error.message, reply->bytes);
    }
    assert_int_equal(strcspn(reply->bytes, "\r\n"), reply->length);
    expect_utf8(reply->bytes, reply->length);
}

void fuzz_run(fuzz_input input) {
    char *line = input_as_string(take_until(&input, '\n'));
    run_backend backend = {NULL, fuzz_context(), tokdraw_sample};
    run_job job = {0};
    tokdraw_error error = {0};
    serve_as_any_file(&input);
    bool ok = run_job_read(&backend, (span){line, strlen(line)}, &job, &error);
    serve_as_any_file(NULL);

    buffer reply = {0};
    FILE *out = buffer_open(&reply, &error);
    fputs("{\"id\": ", out);
    span_write(out, job.id);
    if (!ok || !answer(&backend, &job, out, &error)) {
        expect_refusal(&error);
        draw_write_error(out, &error);
    }
    fputc('}', out);
    assert_true(buffer_close(&reply, out, true, &error));
    expect_one_line_of_json(&reply);
    buffer_free(&reply);
    run_job_free(&job);
    free(line);
}
