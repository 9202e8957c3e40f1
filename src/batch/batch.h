/* Reading a caller's batch and writing its results, the same way for every back end. */
#ifndef TKD_BATCH_BATCH_H
#define TKD_BATCH_BATCH_H

#include "tokdraw.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Checks the batch as a whole, and copies it with its row stride filled in. On failure every
 * result that can be written holds the status. */
tokdraw_status tkd_batch_read(tokdraw_batch *batch, const tokdraw_batch *given,
                              tokdraw_error *error);

tokdraw_request tkd_batch_request(const tokdraw_batch *batch, size_t index);

/* `index` is for the message. */
tokdraw_status tkd_batch_check_request(const tokdraw_batch *batch, const tokdraw_request *request,
                                       size_t index, tokdraw_error *error);

const void *tkd_batch_row(const tokdraw_batch *batch, const tokdraw_request *request);

/* A result with no token and no outputs. */
tokdraw_result tkd_blank_result(tokdraw_status status);

void tkd_batch_write(const tokdraw_batch *batch, size_t index, const tokdraw_result *result);
void tkd_batch_fail_all(const tokdraw_batch *batch, tokdraw_status status);
tokdraw_status tkd_batch_status(const tokdraw_batch *batch, size_t index);

/* Puts a request's failure into words, and returns `status`. It does not read the logits. */
tokdraw_status tkd_batch_explain(const tokdraw_batch *batch, const tokdraw_request *request,
                                 size_t index, tokdraw_status status, tokdraw_error *error);

/* The same for a request that passed tkd_batch_check_request, and whose sequence may be gone. */
tokdraw_status tkd_batch_explain_status(size_t row, size_t index, tokdraw_status status,
                                        tokdraw_error *error);

#ifdef __cplusplus
}
#endif
#endif
