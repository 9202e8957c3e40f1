#include "server/respond.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <stdio.h>
#include <strings.h>

enum { LONG_TEXT = 64 << 10 };

void problem_set_param(problem *fault, tkd_span name) {
    snprintf(fault->param, sizeof fault->param, "%.*s", (int)name.length,
             name.length ? name.bytes : "");
}

int problem_status(const problem *fault) {
    if (fault->status) return fault->status;
    switch (fault->error.code) {
    case TOKDRAW_BAD_PARAMETER:
    case TOKDRAW_BAD_INPUT:
    case TOKDRAW_NO_TOKEN_ALLOWED:
    case TOKDRAW_LIMIT: return 400;
    default: return 500;
    }
}

void problem_write(const problem *fault, tkd_buffer *json) {
    tkd_put(json, "{\"error\": {");
    tkd_json_name(json, "message", fault->error.message);
    tkd_json_name(json, "type",
                  problem_status(fault) >= 500 ? "server_error" : "invalid_request_error");
    tkd_json_name(json, "param", fault->param[0] ? fault->param : NULL);
    tkd_json_name(json, "code", fault->code ? fault->code : tokdraw_status_name(fault->error.code));
    tkd_put(json, "}}");
}

static void release(const void *bytes, size_t length, void *memory) {
    (void)bytes, (void)length;
    free(memory);
}

/* Adds all of the text to the request's output buffer, or none. A long one is not copied. */
static bool hand_over(struct evhttp_request *http, tkd_buffer *text, const char *ending) {
    struct evbuffer *output = evhttp_request_get_output_buffer(http);
    bool whole = tkd_put(text, ending);
    if (whole && text->length < LONG_TEXT) {
        whole = evbuffer_add(output, text->bytes, text->length) == 0;
    } else if (whole) {
        whole =
            evbuffer_add_reference(output, text->bytes, text->length, release, text->bytes) == 0;
        if (whole) text->bytes = NULL;
    }
    tkd_buffer_free(text);
    return whole;
}

void respond_header(struct evhttp_request *http, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(http), name, value);
}

void respond_buffered(struct evhttp_request *http, int status, const char *content_type) {
    struct evbuffer *body = evhttp_request_get_output_buffer(http);
    /* libevent would send it all the same. */
    if (evhttp_request_get_command(http) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    respond_header(http, "Content-Type", content_type);
    evhttp_send_reply(http, status, status == 429 ? "Too Many Requests" : NULL, NULL);
}

void respond_json(struct evhttp_request *http, int status, tkd_buffer *json) {
    respond_buffered(http, hand_over(http, json, "\n") ? status : 500, "application/json");
}

void respond_problem(struct evhttp_request *http, const problem *fault) {
    if (fault->status == 429) respond_header(http, "Retry-After", "1");
    tkd_buffer json = {0};
    problem_write(fault, &json);
    respond_json(http, problem_status(fault), &json);
}

void respond_start_events(struct evhttp_request *http) {
    /* HTTP/1.0 ends a stream by closing, and libevent would promise it a length of 0 instead. To
     * HTTP/1.1, the header says nothing new. */
    struct evkeyvalq *given = evhttp_request_get_input_headers(http);
    const char *wish = evhttp_find_header(given, "Connection");
    if (wish && strncasecmp(wish, "keep-alive", 10) == 0) evhttp_remove_header(given, "Connection");
    respond_header(http, "Content-Type", "text/event-stream; charset=utf-8");
    respond_header(http, "Cache-Control", "no-cache");
    evhttp_send_reply_start(http, HTTP_OK, NULL);
}

bool respond_event(struct evhttp_request *http, tkd_buffer *data) {
    struct evbuffer *buffer = evhttp_request_get_output_buffer(http); /* a stream leaves it idle */
    evbuffer_add_printf(buffer, "data: ");
    if (!hand_over(http, data, "\n\n")) return false;
    evhttp_send_reply_chunk(http, buffer);
    return true;
}
