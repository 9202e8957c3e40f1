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

void reply_clear(reply *out) {
    for (size_t i = 0; i < JOB_MOST_CHOICES; i++) tkd_buffer_free(&out->sent[i].entry);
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

static void write_chat_scores(tkd_buffer *json, const choice *one, size_t first, size_t end) {
    tkd_json_raw(json, "logprobs", "{\"refusal\": null, \"content\": [");
    for (size_t i = first; i < end; i++) {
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

/* How much of the prompt's text a token stands for: none if the tokeniser added it. */
static size_t length_in_prompt(const choice *one, int32_t token, tkd_span rest) {
    tkd_span piece = piece_of(one, token);
    if (piece.length <= rest.length && !memcmp(piece.bytes, rest.bytes, piece.length))
        return piece.length;
    if (piece.length == 0 || model_is_special(one->job->model, token)) return 0;
    if (tkd_starts_with(rest, TKD_REPLACEMENT)) return strlen(TKD_REPLACEMENT);
    size_t length = piece.length - (piece.bytes[0] == ' ');
    return length < rest.length ? length : rest.length;
}

static size_t prompt_scores(const choice *one) {
    return one->job->options.score_prompt ? one->prompt_count : 0;
}

/* The characters at the prompt's end that healing took off, and that the output has yet to repeat
 * when its token `index` starts. */
static size_t characters_unhealed(const choice *one, size_t index) {
    const token_list *tokens = &one->prompt->tokens;
    tkd_span text = tkd_contents(&one->prompt->text);
    size_t left = 0;
    for (size_t i = one->prompt_count; i < tokens->count; i++)
        left += piece_of(one, tokens->ids[i]).length;
    for (size_t i = 0; left > 0 && i < index; i++) {
        size_t length = piece_of(one, choice_score(one, prompt_scores(one) + i)->token).length;
        left -= length < left ? length : left;
    }
    return count_characters(tkd_span_after(text, left < text.length ? text.length - left : 0));
}

/* Where a scored token starts in the prompt's text and then the output's, in characters. The calls
 * come in order, so each counts only what lies since the last. */
static size_t text_offset(const choice *one, size_t index, reply_progress *sent) {
    tkd_span rest = tkd_contents(&one->prompt->text);
    size_t unhealed = 0;
    if (index < prompt_scores(one)) {
        rest = tkd_span_after(rest, sent->offset_bytes);
        rest.length = index ? length_in_prompt(one, one->prompt->tokens.ids[index - 1], rest) : 0;
    } else {
        if (index == prompt_scores(one)) {
            sent->offset_bytes = 0;
            sent->offset_characters = count_characters(rest);
        }
        size_t at = tokdraw_sequence_text_offset(one->sequence, index - prompt_scores(one));
        rest = (tkd_span){one->text, at < one->text_length ? at : one->text_length};
        rest = tkd_span_after(rest, sent->offset_bytes);
        unhealed = characters_unhealed(one, index - prompt_scores(one));
    }
    sent->offset_bytes += rest.length;
    sent->offset_characters += count_characters(rest);
    return sent->offset_characters - unhealed;
}

/* A completion's score waits for its text, which a stop string may be holding back. So does any
 * that a banned string may take back. */
static size_t scores_ready(const request *asked, const choice *one) {
    size_t count = one->score_count;
    bool waits = !asked->chat || asked->work.may_take_back;
    while (waits && one->state != CHOICE_FINISHED && count > prompt_scores(one) &&
           tokdraw_sequence_text_offset(one->sequence, count - 1 - prompt_scores(one)) >=
               one->text_length)
        count--;
    return count;
}

static void write_completion_scores(tkd_buffer *json, const choice *one, reply_progress *sent,
                                    size_t end) {
    tkd_json_raw(json, "logprobs", "{\"tokens\": [");
    for (size_t i = sent->score_count; i < end; i++)
        write_token(json, NULL, piece_of(one, choice_score(one, i)->token), "bytes:");
    tkd_put(json, "], \"token_logprobs\": [");
    for (size_t i = sent->score_count; i < end; i++)
        write_logprob(json, NULL, choice_score(one, i)->logprob);
    tkd_put(json, "], \"top_logprobs\": [");
    for (size_t i = sent->score_count; i < end; i++) {
        const tokdraw_logprob *score = choice_score(one, i);
        if (isnan(score->logprob)) tkd_json_raw(json, NULL, "null");
        if (!isnan(score->logprob)) write_best(json, one, score);
    }
    tkd_put(json, "], \"text_offset\": [");
    for (size_t i = sent->score_count; i < end; i++)
        tkd_json_unsigned(json, NULL, text_offset(one, i, sent));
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
static void write_news(tkd_buffer *json, reply *out, size_t index, bool ended) {
    const request *asked = out->asked;
    const choice *one = &asked->work.choices[index];
    reply_progress *sent = &out->sent[index];
    size_t scores = scores_ready(asked, one);
    tkd_json_raw(json, NULL, "{");
    tkd_json_unsigned(json, "index", index);
    write_text(json, asked, one, sent);
    if (asked->work.top_logprobs < 0) {
        tkd_json_raw(json, "logprobs", "null");
    } else if (asked->chat) {
        write_chat_scores(json, one, sent->score_count, scores);
    } else {
        write_completion_scores(json, one, sent, scores);
    }
    tkd_json_name(json, "finish_reason", ended ? one->finish_reason : NULL);
    tkd_put(json, "}");
    sent->started = true;
    sent->ended = ended;
    sent->text_length = one->text_length;
    sent->score_count = scores;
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
        read += one->prompt_count;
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

size_t reply_prepare_whole(reply *out) {
    const job *work = &out->asked->work;
    size_t held = 0;
    for (size_t i = 0; i < work->choice_count; i++) {
        if (work->choices[i].finish_reason && !out->sent[i].ended)
            write_news(&out->sent[i].entry, out, i, true);
        held += out->sent[i].entry.length;
    }
    return held;
}

void reply_whole(reply *out, tkd_buffer *json) {
    start_envelope(json, out);
    for (size_t i = 0; i < out->asked->work.choice_count; i++) {
        tkd_buffer *entry = &out->sent[i].entry;
        if (entry->length) tkd_json_raw(json, NULL, entry->bytes);
        json->out_of_memory |= entry->out_of_memory;
        tkd_buffer_free(entry);
    }
    end_with_usage(json, &out->asked->work);
}

bool reply_chunk(reply *out, size_t index, tkd_buffer *json) {
    const choice *one = &out->asked->work.choices[index];
    const reply_progress *sent = &out->sent[index];
    bool has_news =
        one->text_length > sent->text_length || scores_ready(out->asked, one) > sent->score_count;
    if (!has_news && (!one->finish_reason || sent->ended)) return false;
    start_envelope(json, out);
    /* Some clients drop any text that comes with the finish reason. */
    write_news(json, out, index, !has_news && sent->started);
    tkd_put(json, out->asked->stream_usage ? "], \"usage\": null}" : "]}");
    return true;
}

void reply_usage_chunk(reply *out, tkd_buffer *json) {
    start_envelope(json, out);
    end_with_usage(json, &out->asked->work);
}
