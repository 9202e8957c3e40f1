#include "base/error.h"
#include "base/float_mode.h"
#include "batch/batch.h"
#include "cpu/context.h"
#include "cpu/draw.h"

typedef struct task {
    tokdraw_context *context;
    tokdraw_batch batch;
} task;

static void sample_one(void *data, size_t thread, size_t index) {
    const task *shared = data;
    const tokdraw_batch *batch = &shared->batch;
    tokdraw_request request = tkd_batch_request(batch, index);
    tokdraw_status status = tkd_batch_check_request(batch, &request, index, NULL);
    tokdraw_result result =
        status ? tkd_blank_result(status)
               : tkd_draw_request(&shared->context->workspaces[thread], batch, &request, NULL);
    tkd_batch_write(batch, index, &result);
}

/* Any thread may get any row, so one batch warms them all. A row reports its own lack of memory. */
static void warm_threads(tokdraw_context *context, const tokdraw_batch *batch) {
    size_t largest = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const tokdraw_sequence *sequence = tkd_batch_request(batch, i).sequence;
        size_t size = sequence ? (size_t)tkd_sequence_plan(sequence)->vocab_size : 0;
        if (size > largest) largest = size;
    }
    for (size_t i = 0; i < context->thread_count; i++) {
        (void)tkd_workspace_reserve(&context->workspaces[i], largest);
        (void)tkd_step_scratch_warm(&context->workspaces[i].step_scratch);
    }
}

tokdraw_status tokdraw_sample(tokdraw_context *context, const tokdraw_batch *batch,
                              tokdraw_error *error) {
    task shared = {.context = context};
    tokdraw_status status = tkd_batch_read(&shared.batch, batch, error);
    if (status) return status;
    if (!context) {
        tkd_batch_fail_all(&shared.batch, TOKDRAW_BAD_INPUT);
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the context is NULL");
    }

    if (context->pool && shared.batch.count > 1) warm_threads(context, &shared.batch);
    tkd_float_mode host = tkd_float_mode_enter();
    tkd_pool_run(context->pool, sample_one, &shared, shared.batch.count);
    tkd_float_mode_leave(host);

    for (size_t i = 0; i < shared.batch.count; i++) {
        status = tkd_batch_status(&shared.batch, i);
        if (!status) continue;
        tokdraw_request request = tkd_batch_request(&shared.batch, i);
        return tkd_batch_explain(&shared.batch, &request, i, status, error);
    }
    return TOKDRAW_OK;
}

int32_t tokdraw_next(tokdraw_context *context, tokdraw_sequence *sequence, const float *logits,
                     size_t columns, tokdraw_error *error) {
    tokdraw_request request = {.sequence = sequence};
    tokdraw_result result = tkd_blank_result(TOKDRAW_OK);
    tokdraw_batch batch = TOKDRAW_BATCH_INIT;
    batch.logits = logits;
    batch.rows = batch.count = 1;
    batch.columns = columns;
    batch.requests = &request;
    batch.results = &result;
    if (tokdraw_sample(context, &batch, error)) return -1;
    return tokdraw_accept(sequence, result.token, &result, error) ? -1 : result.token;
}
