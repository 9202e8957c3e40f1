#include "server/exchange.h"

#include "formats/fail.h"
#include "server/reply.h"
#include "server/worker.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <inttypes.h>
#include <sys/socket.h>

typedef enum job_phase { JOB_ARRIVED, JOB_SCHEDULED, JOB_OVER } job_phase;

typedef struct exchange {
    server *owner;
    struct evhttp_request *http; /* NULL once the reply has gone or the client has */
    struct event *hangup;
    job_phase phase;
    bool streaming;
    size_t memory; /* its part of the server's memory_held */
    request asked;
    reply answer;
    struct exchange *next;
} exchange;

static struct bufferevent *channel_of(struct evhttp_request *http) {
    return evhttp_connection_get_bufferevent(evhttp_request_get_connection(http));
}

/* Lets go of the HTTP request without freeing it. */
static void detach(exchange *one) {
    struct evhttp_connection *connection = evhttp_request_get_connection(one->http);
    if (connection) {
        evhttp_connection_set_closecb(connection, NULL, NULL);
        bufferevent_set_timeouts(channel_of(one->http), &one->owner->timeout, &one->owner->timeout);
    }
    evhttp_request_set_on_complete_cb(one->http, NULL, NULL);
    event_free(one->hangup);
    one->http = NULL;
}

static void hang_up(exchange *one) {
    struct evhttp_connection *connection = evhttp_request_get_connection(one->http);
    detach(one);
    evhttp_connection_free(connection);
}

static void on_reply_sent(struct evhttp_request *http, void *data) {
    (void)http;
    exchange *one = data;
    detach(one);
    exchanges_advance(one->owner);
}

static void on_connection_closed(struct evhttp_connection *connection, void *data) {
    (void)connection;
    exchange *one = data;
    struct evhttp_request *http = one->http;
    detach(one);
    /* libevent frees a request with its connection, unless the reply was unfinished. */
    if (!evhttp_request_get_connection(http)) evhttp_request_free(http);
    exchanges_advance(one->owner);
}

/* libevent does not read while a reply is pending, so it would miss a client's leaving until the
 * next write. Bytes that arrive instead are the client's next request, and end the watch. */
static void on_readable(evutil_socket_t socket, short what, void *data) {
    (void)what;
    exchange *one = data;
    char byte = 0;
    ssize_t count = recv(socket, &byte, 1, MSG_PEEK);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        event_add(one->hangup, NULL);
    } else if (count <= 0) {
        hang_up(one);
        exchanges_advance(one->owner);
    }
}

static bool attach(exchange *one, struct evhttp_request *http, tokdraw_error *error) {
    one->hangup = event_new(one->owner->events, bufferevent_getfd(channel_of(http)), EV_READ,
                            on_readable, one);
    if (!one->hangup) return FAIL_MEMORY(error);
    event_add(one->hangup, NULL);
    one->http = http;
    /* A client that waits for its reply has nothing to say, however long the model takes. */
    bufferevent_set_timeouts(channel_of(http), NULL, &one->owner->timeout);
    evhttp_connection_set_closecb(evhttp_request_get_connection(http), on_connection_closed, one);
    evhttp_request_set_on_complete_cb(http, on_reply_sent, one);
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, one->asked.work.seed);
    respond_header(http, "Tokdraw-Seed", seed);
    return true;
}

bool exchange_start(server *owner, struct evhttp_request *http, bool chat, problem *fault) {
    struct evbuffer *input = evhttp_request_get_input_buffer(http);
    size_t length = evbuffer_get_length(input);
    const char *body = length ? (const char *)evbuffer_pullup(input, -1) : "";
    exchange *one = body ? calloc(1, sizeof *one) : NULL;
    if (!one) return FAIL_MEMORY(&fault->error);
    one->owner = owner;
    one->asked.chat = chat;
    if (!request_read(owner, (tkd_span){body, length}, &one->asked, fault) ||
        !attach(one, http, &fault->error)) {
        request_clear(&one->asked);
        free(one);
        return false;
    }
    reply_init(&one->answer, owner, &one->asked);
    exchange **link = &owner->exchanges;
    while (*link) link = &(*link)->next;
    *link = one;
    owner->unfinished++;
    owner->memory_held += one->memory = one->asked.memory;
    evbuffer_drain(input, length);
    exchanges_advance(owner);
    return true;
}

/* A stream starts with its first event, so that an early failure still gets its own status. */
static bool send_event(exchange *one, tkd_buffer *event) {
    if (!one->streaming) respond_start_events(one->http);
    one->streaming = true;
    if (!respond_event(one->http, event)) hang_up(one);
    return one->http != NULL;
}

/* A reply that outgrows its estimate, as one of very long tokens can, may take what is free. */
static void write_news(exchange *one) {
    server *owner = one->owner;
    job *work = &one->asked.work;
    tkd_buffer json = {0};
    for (size_t i = 0; one->asked.stream && i < work->choice_count; i++)
        while (reply_chunk(&one->answer, i, &json))
            if (!send_event(one, &json)) return;
    size_t held = one->asked.stream
                      ? evbuffer_get_length(bufferevent_get_output(channel_of(one->http)))
                      : reply_prepare_whole(&one->answer);
    if (held <= one->memory) return;
    owner->memory_held += held - one->memory;
    one->memory = held;
    if (owner->memory_held > owner->memory && !work->failed)
        work->failed = !FAIL(&work->error, TOKDRAW_LIMIT, "the reply outgrew the server's memory");
}

static void send_ending(exchange *one) {
    const job *work = &one->asked.work;
    problem fault = {.error = work->error};
    problem_set_param(&fault, work->culprit);
    tkd_buffer json = {0};
    if (work->failed) {
        problem_write(&fault, &json);
    } else if (!one->streaming) {
        reply_whole(&one->answer, &json);
    } else if (one->asked.stream_usage) {
        reply_usage_chunk(&one->answer, &json);
    }
    if (!one->streaming) {
        respond_json(one->http, work->failed ? problem_status(&fault) : HTTP_OK, &json);
    } else if (!json.length || send_event(one, &json)) {
        tkd_put(&json, "[DONE]");
        if (send_event(one, &json)) evhttp_send_reply_end(one->http);
    }
}

static void end_job(exchange *one, outcome how) {
    scheduler_remove(one->owner->engine, &one->asked.work);
    one->phase = JOB_OVER;
    one->owner->unfinished--;
    one->owner->outcomes[how]++;
}

static void advance(exchange *one) {
    job *work = &one->asked.work;
    if (one->phase == JOB_ARRIVED) {
        scheduler_add(one->owner->engine, work);
        one->phase = JOB_SCHEDULED;
    }
    if (one->phase == JOB_OVER) return;
    if (one->http) write_news(one);
    if (!one->http) {
        end_job(one, OUTCOME_DISCONNECTED);
    } else if (work->done || work->failed) {
        end_job(one, work->failed ? OUTCOME_FAILED : OUTCOME_COMPLETED);
        send_ending(one);
    }
}

static void advance_all(server *owner) {
    for (exchange **link = &owner->exchanges; *link;) {
        exchange *one = *link;
        advance(one);
        if (one->phase == JOB_OVER) {
            request_clear(&one->asked);
            reply_clear(&one->answer);
        }
        if (one->http) {
            link = &one->next;
        } else {
            *link = one->next;
            owner->memory_held -= one->memory;
            free(one);
        }
    }
}

void exchanges_advance(server *owner) {
    if (owner->advancing || worker_is_busy(owner->worker)) return;
    /* libevent may report a short reply as sent before it returns from sending it. */
    owner->advancing = true;
    advance_all(owner);
    owner->advancing = false;
    owner->counts = scheduler_get_counts(owner->engine);
    if (!scheduler_is_idle(owner->engine)) worker_start_step(owner->worker);
    if (owner->draining && !owner->exchanges) event_base_loopexit(owner->events, NULL);
}

void exchanges_abandon(server *owner) {
    for (exchange *one = owner->exchanges; one; one = one->next)
        if (one->http) hang_up(one);
    advance_all(owner);
}
