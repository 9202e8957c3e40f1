/* What the commands that draw share: room for a row's outputs, and their JSON. */
#ifndef TOKDRAW_CLI_DRAW_H
#define TOKDRAW_CLI_DRAW_H

#include "formats/logits.h"
#include "text/arena.h"
#include "text/writer.h"

/* A request with room for the log-probabilities that the sampler reports, and for the distribution
 * unless `vocab_size` is 0. */
bool draw_request_init(tokdraw_request *request, const tokdraw_sampler *sampler, size_t vocab_size,
                       tkd_arena *arena, tokdraw_error *error);
bool draw_set_queries(tokdraw_request *request, const int32_t *ids, size_t count, tkd_arena *arena,
                      tokdraw_error *error);

bool draw_one(tokdraw_context *context, const logits_table *logits, const tokdraw_request *request,
              tokdraw_result *result, tokdraw_error *error);
tokdraw_sequence_info draw_info(const tokdraw_sequence *sequence);
tkd_span draw_text_of(const tokdraw_vocab *vocab, int32_t token);

/* Sorts best first, and equals by their ids. */
void draw_rank(tokdraw_logprob *tokens, size_t count);

/* Makes the message name the row, which the library does for a fault of the logits. Returns false.
 */
bool draw_fail_in_row(tokdraw_error *error, size_t row);

/* "stop", "length", "repetition" or NULL. */
const char *draw_finish_name(tokdraw_finish_reason reason);

/* Each adds to the JSON object that is open. */
void draw_write_pairs(tkd_buffer *out, const char *key, const tokdraw_logprob *pairs, size_t count);
void draw_write_logprobs(tkd_buffer *out, const tokdraw_request *request,
                         const tokdraw_result *result);
void draw_write_warnings(tkd_buffer *out, const tokdraw_sampler *sampler,
                         const char *one_more_or_empty);
void draw_write_error(tkd_buffer *out, const tokdraw_error *error);
void draw_write_finish(tkd_buffer *out, const tokdraw_sequence_info *info);

/* Closes that object, prints it as a line, and frees it. */
bool draw_print(tkd_buffer *out, tokdraw_error *error);

#endif
