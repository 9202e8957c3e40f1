/* Classifier-free guidance. */
#include "base/error.h"
#include "base/float_mode.h"
#include "base/limits.h"
#include "cpu/context.h"
#include "cpu/outputs.h"
#include "rules/dtype.h"

/* What to take from a row's logits to get their log-softmax. Only finite logits count. */
typedef struct offset {
    double best, log_partition;
} offset;

static offset offset_of(tkd_workspace *workspace, const void *logits, tokdraw_dtype dtype,
                        size_t count) {
    tkd_row *row = &workspace->row;
    (void)tkd_row_load(row, logits, dtype, count, NULL);
    tkd_groups infinite = tkd_row_find(row, INFINITY);
    for (size_t i = 0; i < infinite.count; i++) {
        const float *group = tkd_row_open(row, tkd_group_at(row, infinite, i));
        tkd_row_ban(row, tkd_group_at(row, infinite, i),
                    row->kernels->match(group, (tkd_window){INFINITY, INFINITY}));
    }
    float best = tkd_row_best(row);
    if (best == -INFINITY) return (offset){0, 0};
    tkd_band_start(&workspace->band, best);
    return (offset){best, tkd_log_partition(&workspace->band)};
}

static double log_softmax(const void *logits, tokdraw_dtype dtype, size_t token, offset by) {
    return tkd_read_logit(logits, dtype, token) - by.best - by.log_partition;
}

static float mix(double cond, double uncond, double scale) {
    if (isnan(cond) || isnan(uncond)) return NAN;
    if (isinf(cond)) return (float)cond;
    return tkd_saturate(isinf(uncond) ? cond : uncond + scale * (cond - uncond));
}

tokdraw_status tokdraw_guide(tokdraw_context *context, const void *cond, const void *uncond,
                             tokdraw_dtype dtype, size_t count, double scale, float *guided,
                             tokdraw_error *error) {
    if (!context || !cond || !uncond || !guided || count == 0 || (unsigned)dtype > TOKDRAW_BF16) {
        return TKD_FAIL(
            error, TOKDRAW_BAD_INPUT,
            "guidance needs a context, a known dtype and three rows that are not empty");
    }
    if (!isfinite(scale)) {
        return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER, "the guidance scale must be finite");
    }
    if (count > TKD_MAX_VOCAB) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "the rows have %zu logits, past the limit of %d",
                        count, TKD_MAX_VOCAB);
    }
    tkd_workspace *workspace = &context->workspaces[0];
    if (!tkd_workspace_reserve(workspace, count)) return TKD_FAIL_MEMORY(error);

    tkd_float_mode host = tkd_float_mode_enter();
    offset cond_offset = offset_of(workspace, cond, dtype, count);
    offset uncond_offset = offset_of(workspace, uncond, dtype, count);
    for (size_t token = 0; token < count; token++) {
        guided[token] = mix(log_softmax(cond, dtype, token, cond_offset),
                            log_softmax(uncond, dtype, token, uncond_offset), scale);
    }
    tkd_float_mode_leave(host);
    return TOKDRAW_OK;
}
