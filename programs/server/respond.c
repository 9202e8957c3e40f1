#include "server/respond.h"

#include <event2/buffer.h>
#include <event2/http.h>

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

/* Adds all of the text to the request's output buffer, or none. */
static bool hand_over(struct evhttp_request *http, tkd_buffer *text, const char *ending) {
    bool whole = tkd_put(text, ending) && evbuffer_add(evhttp_request_get_output_buffer(http),
                                                       text->bytes, text->length) == 0;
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
    tkd_buffer json = {0};
    problem_write(fault, &json);
    respond_json(http, problem_status(fault), &json);
}

void respond_start_events(struct evhttp_request *http) {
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
