/* Asks for threads and a preset, and prints the refusals. */
#include "tokdraw.h"

#include <stdio.h>

static void show(const tokdraw_error *error) {
    printf("%s: %s\n", tokdraw_status_name(error->code), error->message);
}

int main(void) {
    tokdraw_error error;
    tokdraw_context_spec spec = TOKDRAW_CONTEXT_SPEC_INIT;
    spec.threads = 2;
    tokdraw_context *context = tokdraw_context_new(&spec, &error);
    if (!context) show(&error);
    tokdraw_params *params = tokdraw_params_new(NULL, NULL);
    if (tokdraw_params_load_preset(params, NULL, "{}", 2, &error)) show(&error);
    tokdraw_params_free(params);
    tokdraw_context_free(context);
    return 0;
}
