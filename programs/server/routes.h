/* Who may ask for what, and the replies that need no model. */
#ifndef TOKDRAW_SERVER_ROUTES_H
#define TOKDRAW_SERVER_ROUTES_H

#include "server/server.h"

#include <event2/http.h>

/* libevent's callback for every request. `data` is the server. */
void routes_dispatch(struct evhttp_request *http, void *data);

/* For a server that has a key: whether the value of an Authorization header gives it. */
bool routes_has_key(const server *owner, tkd_span authorization);

#endif
