#include "cli/draw.h"

#include "formats/fail.h"

#include <stdio.h>

bool draw_request_init(tokdraw_request *request, const tokdraw_sampler *sampler, size_t vocab_size,
                       tkd_arena *arena, tokdraw_error *error) {
    int32_t top = tokdraw_sampler_top_logprobs(sampler);
    tokdraw_logprob *best = tkd_arena_array(arena, top < 0 ? 0 : (size_t)top, sizeof *best);
    float *both = tkd_arena_array(arena, 2 * vocab_size, sizeof *both);
    if (!best || !both) return FAIL_MEMORY(error);
    *request = (tokdraw_request){.top_logprobs = top < 0 ? NULL : best,
                                 .probs = vocab_size ? both : NULL,
                                 .logprobs = vocab_size ? both + vocab_size : NULL};
    return true;
}

bool draw_set_queries(tokdraw_request *request, const int32_t *ids, size_t count, tkd_arena *arena,
                      tokdraw_error *error) {
    request->queries = tkd_arena_array(arena, count, sizeof *request->queries);
    request->query_count = count;
    if (!request->queries) return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) request->queries[i] = (tokdraw_logprob){ids[i], 0};
    return true;
}

bool draw_one(tokdraw_context *context, const logits_table *logits, const tokdraw_request *request,
              tokdraw_result *result, tokdraw_error *error) {
    tokdraw_batch batch = logits_batch(logits, request, result, 1);
    return tokdraw_sample(context, &batch, error) == TOKDRAW_OK;
}

tokdraw_sequence_info draw_info(const tokdraw_sequence *sequence) {
    tokdraw_sequence_info info = TOKDRAW_SEQUENCE_INFO_INIT;
    tokdraw_sequence_get_info(sequence, &info);
    return info;
}

tkd_span draw_text_of(const tokdraw_vocab *vocab, int32_t token) {
    size_t length;
    const char *bytes = tokdraw_vocab_text(vocab, token, &length);
    return (tkd_span){bytes, length};
}

static int by_rank(const void *left, const void *right) {
    const tokdraw_logprob *a = left, *b = right;
    if (a->logprob != b->logprob) return a->logprob > b->logprob ? -1 : 1;
    return (a->token > b->token) - (a->token < b->token);
}

void draw_rank(tokdraw_logprob *tokens, size_t count) {
    qsort(tokens, count, sizeof *tokens, by_rank);
}

bool draw_fail_in_row(tokdraw_error *error, size_t row) {
    if (error->code == TOKDRAW_NAN_LOGITS || error->code == TOKDRAW_NO_TOKEN_ALLOWED) return false;
    return FAIL_IN(error, "row %zu", row);
}

const char *draw_finish_name(tokdraw_finish_reason reason) {
    return reason == TOKDRAW_FINISH_STOP         ? "stop"
           : reason == TOKDRAW_FINISH_LENGTH     ? "length"
           : reason == TOKDRAW_FINISH_REPETITION ? "repetition"
                                                 : NULL;
}

void draw_write_pairs(tkd_buffer *out, const char *key, const tokdraw_logprob *pairs,
                      size_t count) {
    tkd_json_raw(out, key, "[");
    for (size_t i = 0; i < count; i++) {
        tkd_json_raw(out, NULL, "[");
        tkd_json_integer(out, NULL, pairs[i].token);
        tkd_json_float(out, NULL, pairs[i].logprob);
        tkd_put(out, "]");
    }
    tkd_put(out, "]");
}

void draw_write_logprobs(tkd_buffer *out, const tokdraw_request *request,
                         const tokdraw_result *result) {
    if (!request->top_logprobs) return;
    tkd_json_float(out, "logprob", result->logprob);
    draw_write_pairs(out, "top_logprobs", request->top_logprobs, result->top_count);
}

void draw_write_warnings(tkd_buffer *out, const tokdraw_sampler *sampler,
                         const char *one_more_or_empty) {
    const char *warning;
    tkd_json_raw(out, "warnings", "[");
    for (size_t i = 0; (warning = tokdraw_sampler_warning(sampler, i)); i++)
        tkd_json_name(out, NULL, warning);
    if (*one_more_or_empty) tkd_json_name(out, NULL, one_more_or_empty);
    tkd_put(out, "]");
}

void draw_write_error(tkd_buffer *out, const tokdraw_error *error) {
    tkd_json_raw(out, "error", "{");
    tkd_json_name(out, "code", tokdraw_status_name(error->code));
    tkd_json_name(out, "message", error->message);
    tkd_put(out, "}");
}

void draw_write_finish(tkd_buffer *out, const tokdraw_sequence_info *info) {
    tkd_json_name(out, "finish_reason", draw_finish_name(info->finish_reason));
    if (info->stop_string)
        tkd_json_text(out, "stop_reason", (tkd_span){info->stop_string, info->stop_string_length});
    else if (info->finish_reason == TOKDRAW_FINISH_REPETITION)
        tkd_json_name(out, "stop_reason", "repetition_detected");
    else if (info->stop_token >= 0)
        tkd_json_integer(out, "stop_reason", info->stop_token);
    else
        tkd_json_raw(out, "stop_reason", "null");
}

bool draw_print(tkd_buffer *out, tokdraw_error *error) {
    bool whole = tkd_put(out, "}");
    if (whole) puts(out->bytes);
    tkd_buffer_free(out);
    return whole || FAIL_MEMORY(error);
}
