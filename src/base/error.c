#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tkd_describe(tokdraw_error *error, tokdraw_status code, const char *format, ...) {
    if (!error) return;
    error->code = code;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    if (length < (int)sizeof error->message) return;

    size_t end = sizeof error->message - sizeof "...";
    while (end > 0 && ((unsigned char)error->message[end] & 0xC0) == 0x80) end--;
    memcpy(error->message + end, "...", sizeof "...");
}

const char *tokdraw_version(void) { return TOKDRAW_VERSION; }
uint32_t tokdraw_results_version(void) { return TOKDRAW_RESULTS_VERSION; }

const char *tokdraw_status_name(tokdraw_status status) {
    switch (status) {
    case TOKDRAW_OK: return "ok";
    case TOKDRAW_BAD_PARAMETER: return "bad_parameter";
    case TOKDRAW_BAD_INPUT: return "bad_input";
    case TOKDRAW_NAN_LOGITS: return "nan_logits";
    case TOKDRAW_NO_TOKEN_ALLOWED: return "no_token_allowed";
    case TOKDRAW_LIMIT: return "limit";
    case TOKDRAW_NO_MEMORY: return "no_memory";
    case TOKDRAW_FINISHED: return "finished";
    case TOKDRAW_STALE_RESULT: return "stale_result";
    case TOKDRAW_UNAVAILABLE: return "unavailable";
    case TOKDRAW_CALLER_MUST_ACT: return "caller_must_act";
    }
    return "unknown";
}
