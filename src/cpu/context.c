#include "cpu/context.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/sized.h"

#include <stdlib.h>

static tokdraw_status read_spec(tokdraw_context_spec *spec, const tokdraw_context_spec *given,
                                tokdraw_error *error) {
    if (given && given->size < TKD_END_OF(tokdraw_context_spec, no_shortcuts)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the spec's size is too small: start from TOKDRAW_CONTEXT_SPEC_INIT");
    }
    if (given) tkd_read_sized(spec, sizeof *spec, given, given->size);
    if (spec->threads > TKD_MAX_THREADS) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "threads is %lu, past the limit of %d",
                        (unsigned long)spec->threads, TKD_MAX_THREADS);
    }
    if (spec->threads == 0) spec->threads = 1;
    if (!spec->isa) spec->isa = getenv("TOKDRAW_ISA");
    if (spec->isa && !*spec->isa) spec->isa = NULL;
    return TOKDRAW_OK;
}

tokdraw_context *tokdraw_context_new(const tokdraw_context_spec *spec, tokdraw_error *error) {
    tokdraw_context_spec own = TOKDRAW_CONTEXT_SPEC_INIT;
    const tkd_kernels *kernels = NULL;
    if (read_spec(&own, spec, error) || tkd_choose_kernels(own.isa, &kernels, error)) return NULL;

    tokdraw_context *context = malloc(sizeof *context + own.threads * sizeof(tkd_workspace));
    if (!context) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    *context = (tokdraw_context){.thread_count = own.threads};
    for (size_t i = 0; i < own.threads; i++) {
        tkd_workspace_init(&context->workspaces[i], kernels, !own.no_shortcuts);
    }
    if (own.threads > 1 && tkd_pool_new(own.threads, &context->pool, error)) {
        tokdraw_context_free(context);
        return NULL;
    }
    return context;
}

void tokdraw_context_free(tokdraw_context *context) {
    if (!context) return;
    tkd_pool_free(context->pool);
    for (size_t i = 0; i < context->thread_count; i++) {
        tkd_workspace_release(&context->workspaces[i]);
    }
    free(context->head_scratch);
    free(context);
}

const char *tokdraw_context_isa(const tokdraw_context *context) {
    return context->workspaces[0].row.kernels->name;
}
