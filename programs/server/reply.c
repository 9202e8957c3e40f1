#include "server/reply.h"

#include "text/utf8.h"

#include <event2/util.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

static const float openai_least_logprob = -9999;

void reply_init(reply *out, const server *owner, const request *asked) {
    *out = (reply){.asked = asked, .model_name = owner->model_name, .created = time(NULL)};
    uint64_t random[2];
    evutil_secure_rng_get_bytes(random, sizeof random);
    snprintf(out->id, sizeof out->id, "%s-%016" PRIx64 "%016" PRIx64,
             asked->chat ? "chatcmpl" : "cmpl", random[0], random[1]);
}

static tkd_span piece_of(const choice *one, int32_t token) {
    tkd_span piece;
    piece.bytes = tokdraw_vocab_text(one->job->model->vocab, token, &piece.length);
    return piece;
}

static size_t count_characters(tkd_span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) count += ((unsigned char)text.bytes[i] & 0xc0) != 0x80;
    return count;
}

/* As OpenAI names a token: a byte that is part of no character is spelled like \xe2, and then
 * `mark` comes first. */
static void write_token(tkd_buffer *json, const char *key, tkd_span piece, const char *mark) {
    tkd_buffer name = {0};
    tkd_put(&name, tkd_is_utf8(piece) ? "" : mark);
    for (size_t whole = 0; piece.length; piece = tkd_span_after(piece, whole ? whole : 1)) {
        char spelled[8];
        snprintf(spelled, sizeof spelled, "\\x%02x", (unsigned char)piece.bytes[0]);
        whole = tkd_utf8_length(piece);
        tkd_put_bytes(&name, whole ? piece.bytes : spelled, whole ? whole : strlen(spelled));
    }
    tkd_json_text(json, key, tkd_contents(&name));
    json->out_of_memory |= name.out_of_memory;
    tkd_buffer_free(&name);
}

static void write_logprob(tkd_buffer *json, const char *key, float logprob) {
    if (isnan(logprob)) tkd_json_raw(json, key, "null");
    if (!isnan(logprob)) tkd_json_float(json, key, fmaxf(logprob, openai_least_logprob));
}

/* Leaves the object open. */
static void start_chat_score(tkd_buffer *json, const choice *one, tokdraw_logprob scored) {
    tkd_span piece = piece_of(one, scored.token);
    tkd_json_raw(json, NULL, "{");
    write_token(json, "token", piece, "");
    write_logprob(json, "logprob", scored.logprob);
    tkd_json_raw(json, "bytes", "[");
    for (size_t i = 0; i < piece.length; i++)
        tkd_json_integer(json, NULL, (unsigned char)piece.bytes[i]);
    tkd_put(json, "]");
}

static void write_chat_scores(tkd_buffer *json, const choice *one, size_t first) {
    tkd_json_raw(json, "logprobs", "{\"refusal\": null, \"content\": [");
    for (size_t i = first; i < one->score_count; i++) {
        const tokdraw_logprob *score = choice_score(one, i);
        start_chat_score(json, one, score[0]);
        tkd_json_raw(json, "top_logprobs", "[");
        for (int32_t rank = 1; rank <= one->job->top_logprobs && score[rank].token >= 0; rank++) {
            start_chat_score(json, one, score[rank]);
            tkd_put(json, "}");
        }
        tkd_put(json, "]}");
    }
    tkd_put(json, "]}");
}

/* The best tokens, and then the one that was drawn. Names are keys here, so each stands once. */
static void write_best(tkd_buffer *json, const choice *one, const tokdraw_logprob *score) {
    tkd_span seen[JOB_MOST_TOP_LOGPROBS + 1];
    size_t width = (size_t)one->job->top_logprobs + 1;
    tkd_json_raw(json, NULL, "{");
    for (size_t rank = 1, count = 0; rank <= width; rank++) {
        tokdraw_logprob scored = score[rank % width];
        tkd_span piece = piece_of(one, scored.token);
        bool is_new = scored.token >= 0;
        for (size_t i = 0; is_new && i < count; i++)
            is_new = seen[i].length != piece.length ||
                     memcmp(seen[i].bytes, piece.bytes, piece.length) != 0;
        if (!is_new) continue;
        seen[count++] = piece;
        write_token(json, NULL, piece, "bytes:");
        tkd_put(json, ": ");
        write_logprob(json, NULL, scored.logprob);
    }
    tkd_put(json, "}");
}

static void write_completion_scores(tkd_buffer *json, const choice *one, reply_progress *sent) {
    tkd_json_raw(json, "logprobs", "{\"tokens\": [");
    for (size_t i = sent->score_count; i < one->score_count; i++)
        write_token(json, NULL, piece_of(one, choice_score(one, i)->token), "bytes:");
    tkd_put(json, "], \"token_logprobs\": [");
    for (size_t i = sent->score_count; i < one->score_count; i++)
        write_logprob(json, NULL, choice_score(one, i)->logprob);
    tkd_put(json, "], \"top_logprobs\": [");
    for (size_t i = sent->score_count; i < one->score_count; i++) {
        const tokdraw_logprob *score = choice_score(one, i);
        if (isnan(score->logprob)) tkd_json_raw(json, NULL, "null");
        if (!isnan(score->logprob)) write_best(json, one, score);
    }
    tkd_put(json, "], \"text_offset\": [");
    for (size_t i = sent->score_count; i < one->score_count; i++) {
        tkd_json_unsigned(json, NULL, sent->text_offset);
        sent->text_offset += count_characters(piece_of(one, choice_score(one, i)->token));
    }
    tkd_put(json, "]}");
}

static void write_text(tkd_buffer *json, const request *asked, const choice *one,
                       const reply_progress *sent) {
    tkd_buffer text = {0};
    if (asked->echo && !sent->started)
        tkd_put_bytes(&text, one->prompt->text.bytes, one->prompt->text.length);
    tkd_put_bytes(&text, one->text + sent->text_length, one->text_length - sent->text_length);
    if (asked->chat) tkd_json_raw(json, asked->stream ? "delta" : "message", "{");
    if (asked->chat && !sent->started) tkd_json_name(json, "role", "assistant");
    tkd_json_text(json, asked->chat ? "content" : "text", tkd_contents(&text));
    if (asked->chat) tkd_put(json, asked->stream ? "}" : ", \"refusal\": null}");
    json->out_of_memory |= text.out_of_memory;
    tkd_buffer_free(&text);
}

/* The entry of `choices` for all that has not gone out yet. */
static void write_news(tkd_buffer *json, reply *out, size_t index) {
    const request *asked = out->asked;
    const choice *one = &asked->work.choices[index];
    reply_progress *sent = &out->sent[index];
    bool ended = one->state == CHOICE_FINISHED;
    tkd_json_raw(json, NULL, "{");
    tkd_json_unsigned(json, "index", index);
    write_text(json, asked, one, sent);
    if (!sent->started && !asked->echo)
        sent->text_offset = count_characters(tkd_contents(&one->prompt->text));
    if (asked->work.top_logprobs < 0) {
        tkd_json_raw(json, "logprobs", "null");
    } else if (asked->chat) {
        write_chat_scores(json, one, sent->score_count);
    } else {
        write_completion_scores(json, one, sent);
    }
    tkd_json_name(json, "finish_reason", !ended ? NULL : one->out_of_tokens ? "length" : "stop");
    tkd_put(json, "}");
    *sent = (reply_progress){true, ended, one->text_length, one->score_count, sent->text_offset};
}

/* Leaves `choices` open. */
static void start_envelope(tkd_buffer *json, reply *out) {
    const request *asked = out->asked;
    const char *chat_kind = asked->stream ? "chat.completion.chunk" : "chat.completion";
    tkd_put(json, "{");
    tkd_json_name(json, "id", out->id);
    tkd_json_name(json, "object", asked->chat ? chat_kind : "text_completion");
    tkd_json_integer(json, "created", out->created);
    tkd_json_name(json, "model", out->model_name);
    if (!out->has_warned && asked->warnings.length) {
        tkd_json_raw(json, "warnings", "[");
        tkd_put(json, asked->warnings.bytes);
        tkd_put(json, "]");
    }
    out->has_warned = true;
    tkd_json_raw(json, "choices", "[");
}

static void end_with_usage(tkd_buffer *json, const job *work) {
    size_t read = 0;
    size_t cached = 0;
    size_t written = 0;
    for (size_t i = 0; i < work->choice_count; i++) {
        const choice *one = &work->choices[i];
        written += one->token_count;
        if (one->rank > 0) continue;
        read += one->prompt->tokens.count;
        cached += one->cached_tokens;
    }
    tkd_put(json, "], \"usage\": {");
    tkd_json_unsigned(json, "prompt_tokens", read);
    tkd_json_unsigned(json, "completion_tokens", written);
    tkd_json_unsigned(json, "total_tokens", read + written);
    tkd_json_raw(json, "prompt_tokens_details", "{");
    tkd_json_unsigned(json, "cached_tokens", cached);
    tkd_put(json, "}}}");
}

void reply_whole(reply *out, tkd_buffer *json) {
    start_envelope(json, out);
    for (size_t i = 0; i < out->asked->work.choice_count; i++) write_news(json, out, i);
    end_with_usage(json, &out->asked->work);
}

bool reply_chunk(reply *out, size_t index, tkd_buffer *json) {
    const choice *one = &out->asked->work.choices[index];
    const reply_progress *sent = &out->sent[index];
    if (one->text_length == sent->text_length && one->score_count == sent->score_count &&
        (one->state == CHOICE_FINISHED) == sent->ended)
        return false;
    start_envelope(json, out);
    write_news(json, out, index);
    tkd_put(json, out->asked->stream_usage ? "], \"usage\": null}" : "]}");
    return true;
}

void reply_usage_chunk(reply *out, tkd_buffer *json) {
    start_envelope(json, out);
    end_with_usage(json, &out->asked->work);
}
