/* The listening socket, and libevent's HTTP server on it. */
#ifndef TOKDRAW_SERVER_LISTEN_H
#define TOKDRAW_SERVER_LISTEN_H

#include "server/server.h"

typedef struct listener {
    struct evhttp *http; /* the caller's to free, also after a failure */
    char url[96];
    bool is_loopback;
} listener;

/* Port 0 takes a free one. */
bool listen_start(server *owner, const char *host, uint16_t port, listener *out,
                  tokdraw_error *error);

#endif
