#include "cli/report.h"

#include "cli/command.h"
#include "formats/file.h"

#include <errno.h>
#include <string.h>

static void say(const char *prefix, const char *message) {
    fputs(prefix, stderr);
    file_put_text(stderr, tkd_span_of(message), TKD_AS_LINE);
    fputc('\n', stderr);
}

int cli_fail(const tokdraw_error *error) {
    cli_flush(); /* so that the message follows what was printed before it */
    say("tokdraw: ", error->message);
    return CLI_FAILURE;
}

void cli_warn(const char *message) { say("tokdraw: warning: ", message); }

void cli_warn_all(const tokdraw_sampler *sampler) {
    const char *warning;
    for (size_t i = 0; (warning = tokdraw_sampler_warning(sampler, i)); i++) cli_warn(warning);
}

bool cli_flush(void) {
    static bool lost;
    if (lost) return false;
    lost = fflush(stdout) != 0 || ferror(stdout);
    if (lost) say("tokdraw: cannot write the output: ", strerror(errno));
    return !lost;
}
