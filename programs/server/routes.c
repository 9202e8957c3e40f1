#include "server/routes.h"

#include "formats/fail.h"
#include "server/exchange.h"

#include <event2/buffer.h>
#include <inttypes.h>

#define REFUSE(fault, http_status, name, ...)                                                      \
    ((fault)->status = (http_status), (fault)->code = (name),                                      \
     FAIL_INPUT(&(fault)->error, __VA_ARGS__))

/* Either replies, or fills in the problem and returns false. */
typedef bool handler(server *owner, struct evhttp_request *http, problem *fault);

static const char model_folder[] = "/v1/models/";

static const char *path_of(struct evhttp_request *http) {
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    return path ? path : "";
}

static bool check_not_draining(const server *owner, problem *fault) {
    return !owner->draining || REFUSE(fault, 503, "shutting_down", "the server is shutting down");
}

static bool check_capacity(const server *owner, struct evhttp_request *http, problem *fault) {
    if (evbuffer_get_length(evhttp_request_get_input_buffer(http)) > SERVER_MOST_BODY_BYTES)
        return REFUSE(fault, 413, "body_too_large", "the body is past the limit of %d bytes",
                      SERVER_MOST_BODY_BYTES);
    if (owner->unfinished < owner->model->slots + owner->queue_length) return true;
    return REFUSE(fault, 429, "queue_full", "all %zu slots and the queue of %zu requests are full",
                  owner->model->slots, owner->queue_length);
}

static bool generate(server *owner, struct evhttp_request *http, bool chat, problem *fault) {
    bool started = check_not_draining(owner, fault) && check_capacity(owner, http, fault) &&
                   exchange_start(owner, http, chat, fault);
    owner->outcomes[OUTCOME_REFUSED] += !started;
    return started;
}

static bool post_completion(server *owner, struct evhttp_request *http, problem *fault) {
    return generate(owner, http, false, fault);
}

static bool post_chat(server *owner, struct evhttp_request *http, problem *fault) {
    return generate(owner, http, true, fault);
}

static void write_model(const server *owner, tkd_buffer *json) {
    tkd_json_raw(json, NULL, "{\"object\": \"model\", \"owned_by\": \"tokdraw\"");
    tkd_json_name(json, "id", owner->model_name);
    tkd_json_integer(json, "created", owner->started);
    tkd_put(json, "}");
}

static bool get_models(server *owner, struct evhttp_request *http, problem *fault) {
    (void)fault;
    tkd_buffer json = {0};
    tkd_put(&json, "{\"object\": \"list\", \"data\": [");
    write_model(owner, &json);
    tkd_put(&json, "]}");
    respond_json(http, HTTP_OK, &json);
    return true;
}

static bool get_model(server *owner, struct evhttp_request *http, problem *fault) {
    char *name = evhttp_uridecode(path_of(http) + strlen(model_folder), false, NULL);
    bool found = name && strcmp(name, owner->model_name) == 0;
    free(name);
    if (!found) return REFUSE(fault, 404, "model_not_found", "the model is %s", owner->model_name);
    tkd_buffer json = {0};
    write_model(owner, &json);
    respond_json(http, HTTP_OK, &json);
    return true;
}

static bool get_health(server *owner, struct evhttp_request *http, problem *fault) {
    if (!check_not_draining(owner, fault)) return false;
    evbuffer_add_printf(evhttp_request_get_output_buffer(http), "{\"status\":\"ok\"}\n");
    respond_buffered(http, HTTP_OK, "application/json");
    return true;
}

/* In Prometheus's text format. */
static void describe_metric(struct evbuffer *out, const char *name, const char *help) {
    evbuffer_add_printf(out, "# HELP tokdraw_%s %s\n# TYPE tokdraw_%s %s\n", name, help, name,
                        strstr(name, "_total") ? "counter" : "gauge");
}

static bool get_metrics(server *owner, struct evhttp_request *http, problem *fault) {
    (void)fault;
    struct evbuffer *out = evhttp_request_get_output_buffer(http);
    static const char *const outcome_names[OUTCOME_COUNT] = {"completed", "refused", "failed",
                                                             "disconnected"};
    describe_metric(out, "requests_total", "Requests for text, by how they ended.");
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        evbuffer_add_printf(out, "tokdraw_requests_total{outcome=\"%s\"} %" PRIu64 "\n",
                            outcome_names[i], owner->outcomes[i]);

    const scheduler_counts *counts = &owner->counts;
    const struct {
        const char *name, *help;
        double value;
    } metrics[] = {
        {"requests_unfinished", "Requests that are waiting or running.", (double)owner->unfinished},
        {"requests_memory_bytes", "Memory set aside for them.", (double)owner->memory_held},
        {"slots", "Choices that can run together.", (double)owner->model->slots},
        {"slots_busy", "Choices that are running.", (double)counts->busy_slots},
        {"steps_total", "Decodes, each with one batched sample.", (double)counts->steps},
        {"prompt_tokens_total", "Prompt tokens decoded.", (double)counts->prompt_tokens},
        {"cached_tokens_total", "Prompt tokens found in the cache.", (double)counts->cached_tokens},
        {"drawn_tokens_total", "Tokens drawn.", (double)counts->drawn_tokens},
        {"decode_seconds_total", "Time in the model.", counts->decode_seconds},
        {"grammar_seconds_total", "Time waiting for grammars' masks.", counts->grammar_seconds},
        {"sample_seconds_total", "Time sampling and accepting.", counts->sample_seconds},
    };
    for (size_t i = 0; i < sizeof metrics / sizeof *metrics; i++) {
        describe_metric(out, metrics[i].name, metrics[i].help);
        evbuffer_add_printf(out, "tokdraw_%s %.15g\n", metrics[i].name, metrics[i].value);
    }
    respond_buffered(http, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
    return true;
}

static const struct route {
    const char *path; /* one that ends in a slash stands for all that lies under it */
    bool is_post;
    handler *handle;
} routes[] = {
    {"/v1/completions", true, post_completion},
    {"/v1/chat/completions", true, post_chat},
    {"/v1/models", false, get_models},
    {model_folder, false, get_model},
    {"/health", false, get_health},
    {"/metrics", false, get_metrics},
};

static const struct route *find_route(const char *path) {
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        size_t length = strlen(routes[i].path);
        if (strncmp(path, routes[i].path, length) == 0 &&
            (!path[length] || path[length - 1] == '/'))
            return &routes[i];
    }
    return NULL;
}

/* The time that it takes does not depend on how much of the key is right. */
bool routes_has_key(const server *owner, tkd_span authorization) {
    static const char scheme[] = "Bearer ";
    if (!tkd_starts_with(authorization, scheme)) return false;
    tkd_span given = tkd_span_after(authorization, sizeof scheme - 1);
    size_t length = strlen(owner->api_key);
    unsigned difference = given.length != length;
    for (size_t i = 0; i < given.length; i++)
        difference |= (unsigned char)(given.bytes[i] ^ owner->api_key[i % length]);
    return difference == 0;
}

static const char *header_of(struct evhttp_request *http, const char *name) {
    const char *value = evhttp_find_header(evhttp_request_get_input_headers(http), name);
    return value ? value : "";
}

/* Lets a web page read the reply, if --cors names its origin. */
static bool allow_origin(const server *owner, struct evhttp_request *http) {
    const char *origin = header_of(http, "Origin");
    if (!owner->cors) return false;
    respond_header(http, "Vary", "Origin");
    for (tkd_span rest = tkd_span_of(owner->cors), allowed; tkd_next_word(&rest, ", ", &allowed);) {
        if (!tkd_spells(allowed, "*") && !tkd_spells(allowed, origin)) continue;
        respond_header(http, "Access-Control-Allow-Origin", *allowed.bytes == '*' ? "*" : origin);
        respond_header(http, "Access-Control-Expose-Headers", "Tokdraw-Seed, Retry-After");
        return true;
    }
    return false;
}

/* A browser's question before a request, which it sends without the key. */
static void answer_preflight(struct evhttp_request *http) {
    respond_header(http, "Access-Control-Allow-Methods", "GET, HEAD, POST");
    respond_header(http, "Access-Control-Allow-Headers",
                   header_of(http, "Access-Control-Request-Headers"));
    evhttp_send_reply(http, HTTP_NOCONTENT, NULL, NULL);
}

static bool check_key(const server *owner, struct evhttp_request *http, problem *fault) {
    if (!owner->api_key || routes_has_key(owner, tkd_span_of(header_of(http, "Authorization"))))
        return true;
    respond_header(http, "WWW-Authenticate", "Bearer");
    return REFUSE(fault, 401, "invalid_api_key",
                  "send this server's API key in the header \"Authorization: Bearer KEY\"");
}

static bool dispatch(server *owner, struct evhttp_request *http, problem *fault) {
    const struct route *route = find_route(path_of(http));
    if (!route)
        return REFUSE(fault, 404, "unknown_url",
                      "there is no %.200s: try /v1/completions or /v1/chat/completions",
                      path_of(http));
    if (route->handle != get_health && !check_key(owner, http, fault)) return false;
    int allowed = route->is_post ? EVHTTP_REQ_POST : EVHTTP_REQ_GET | EVHTTP_REQ_HEAD;
    if ((int)evhttp_request_get_command(http) & allowed) return route->handle(owner, http, fault);
    const char *methods = route->is_post ? "POST" : "GET, HEAD";
    respond_header(http, "Allow", methods);
    return REFUSE(fault, 405, "method_not_allowed", "%s takes %s", route->path, methods);
}

void routes_dispatch(struct evhttp_request *http, void *data) {
    problem fault = {0};
    if (allow_origin(data, http) && evhttp_request_get_command(http) == EVHTTP_REQ_OPTIONS) {
        answer_preflight(http);
    } else if (!dispatch(data, http, &fault)) {
        respond_problem(http, &fault);
    }
}
