#include "server/listen.h"

#include "formats/fail.h"
#include "server/routes.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    MOST_HEADER_BYTES = 64 << 10,
    /* Past this, libevent refuses a body unread, but its reply is not JSON. */
    MOST_BYTES_READ = 4 * SERVER_MOST_BODY_BYTES,
    MOST_BYTES_READ_WITHOUT_KEY = 64 << 10,
    ACCEPT_PAUSE_MICROSECONDS = 100000
};

static void resume_accepting(evutil_socket_t socket, short what, void *acceptor) {
    (void)socket, (void)what;
    evconnlistener_enable(acceptor);
}

/* Out of file descriptors, the loop would otherwise spin. */
static void pause_accepting(struct evconnlistener *acceptor, void *data) {
    (void)data;
    const struct timeval pause = {0, ACCEPT_PAUSE_MICROSECONDS};
    struct event_base *events = evconnlistener_get_base(acceptor);
    if (event_base_once(events, -1, EV_TIMEOUT, resume_accepting, acceptor, &pause) == 0)
        evconnlistener_disable(acceptor);
}

static const server *keyed; /* for watch_for_key, whose one argument is taken */

/* libevent 2.1 reads a whole body before it shows the headers. So a connection starts with a small
 * limit, and this looks at what arrives, ahead of libevent, for its first Authorization line. */
static void watch_for_key(struct evbuffer *input, const struct evbuffer_cb_info *change,
                          void *channel) {
    static const char name[] = "Authorization:";
    if (change->n_added == 0) return;
    tkd_span rest = {(const char *)evbuffer_pullup(input, -1), evbuffer_get_length(input)};
    for (tkd_span line; rest.bytes && tkd_next_word(&rest, "\n", &line) && rest.length > 0;) {
        if (!tkd_starts_with(line, name)) continue;
        void *connection = NULL;
        bufferevent_getcb(channel, NULL, NULL, NULL, &connection);
        if (routes_has_key(keyed, tkd_trim(tkd_span_after(line, sizeof name - 1))))
            evhttp_connection_set_max_body_size(connection, MOST_BYTES_READ);
        evbuffer_remove_cb(input, watch_for_key, channel);
        return;
    }
}

static struct bufferevent *new_watched_channel(struct event_base *events, void *owner) {
    struct bufferevent *channel = bufferevent_socket_new(events, -1, BEV_OPT_CLOSE_ON_FREE);
    keyed = owner;
    if (channel) evbuffer_add_cb(bufferevent_get_input(channel), watch_for_key, channel);
    return channel;
}

static bool describe(evutil_socket_t socket, listener *out, tokdraw_error *error) {
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char host[64];
    char port[8];
    if (getsockname(socket, (struct sockaddr *)&address, &length) != 0 ||
        getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return FAIL(error, TOKDRAW_UNAVAILABLE, "cannot read the socket's address");
    bool is_six = strchr(host, ':') != NULL;
    snprintf(out->url, sizeof out->url, "http://%s%s%s:%s", is_six ? "[" : "", host,
             is_six ? "]" : "", port);
    out->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    return true;
}

static struct evconnlistener *open_socket(server *owner, const char *host, uint16_t port,
                                          tokdraw_error *error) {
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int status = getaddrinfo(host, service, &hints, &found);
    struct evconnlistener *acceptor = NULL;
    for (struct addrinfo *at = found; at && !acceptor; at = at->ai_next)
        acceptor = evconnlistener_new_bind(owner->events, NULL, NULL,
                                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC |
                                               LEV_OPT_REUSEABLE,
                                           SOMAXCONN, at->ai_addr, (int)at->ai_addrlen);
    if (!acceptor)
        error_set(error, TOKDRAW_UNAVAILABLE, "cannot listen on %s, port %u: %s", host, port,
                  status ? gai_strerror(status) : strerror(errno));
    if (found) freeaddrinfo(found);
    return acceptor;
}

bool listen_start(server *owner, const char *host, uint16_t port, listener *out,
                  tokdraw_error *error) {
    out->http = evhttp_new(owner->events);
    if (!out->http) return FAIL_MEMORY(error);
    evhttp_set_gencb(out->http, routes_dispatch, owner);
    /* The routes refuse most of these, but in JSON. */
    evhttp_set_allowed_methods(out->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                              EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE |
                                              EVHTTP_REQ_OPTIONS);
    evhttp_set_max_headers_size(out->http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(out->http,
                             owner->api_key ? MOST_BYTES_READ_WITHOUT_KEY : MOST_BYTES_READ);
    if (owner->api_key) evhttp_set_bevcb(out->http, new_watched_channel, owner);
    evhttp_set_timeout_tv(out->http, &owner->timeout);

    struct evconnlistener *acceptor = open_socket(owner, host, port, error);
    if (!acceptor) return false;
    if (!evhttp_bind_listener(out->http, acceptor)) {
        evconnlistener_free(acceptor);
        return FAIL_MEMORY(error);
    }
    evconnlistener_set_error_cb(acceptor, pause_accepting);
    /* Connections inherit this. Without it, a token would wait for the last one's ACK. */
    evutil_socket_t socket = evconnlistener_get_fd(acceptor);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return describe(socket, out, error);
}
