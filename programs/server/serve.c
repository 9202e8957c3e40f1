/* tokdraw serve: start-up, signals and shutdown. */
#include "cli/report.h"
#include "formats/value.h"
#include "server/exchange.h"
#include "server/listen.h"
#include "server/request.h"
#include "server/worker.h"

#include <event2/event.h>
#include <event2/http.h>
#include <signal.h>
#include <time.h>

enum { MOST_SLOTS = 256, MOST_QUEUE = 65536, MOST_TIMEOUT = 86400, SIGNAL_COUNT = 2 };
enum { DEFAULT_MEMORY_MIB = 512, MOST_MEMORY_MIB = 1 << 20 };

typedef struct service {
    server state;
    size_t port, slots, timeout, memory_mib;
    listener listening;
    struct event *signals[SIGNAL_COUNT];
    bool cut_short;
} service;

static bool read_options(const cli_args *args, service *run, tokdraw_error *error) {
    server *state = &run->state;
    const char *path = cli_value(args, "model");
    state->model_name = cli_value(args, "name");
    if (!state->model_name && path)
        state->model_name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    state->args = args;
    state->cors = cli_value(args, "cors");
    state->chat_template = cli_value(args, "chat-template");
    state->api_key = cli_value(args, "api-key");
    if (!state->api_key) state->api_key = getenv("TOKDRAW_API_KEY");
    /* An unset shell variable must not leave a server open that was meant to have a key. */
    if (state->api_key && !*state->api_key) return FAIL_INPUT(error, "the API key is empty");
    return cli_size(args, "port", 0, UINT16_MAX, &run->port, error) &&
           cli_size(args, "slots", 1, MOST_SLOTS, &run->slots, error) &&
           cli_size(args, "queue", 0, MOST_QUEUE, &state->queue_length, error) &&
           cli_size(args, "memory", 1, MOST_MEMORY_MIB, &run->memory_mib, error) &&
           cli_size(args, "timeout", 1, MOST_TIMEOUT, &run->timeout, error);
}

/* A report always has a temperature, but one of 1 would ask every beam search to sample. */
static void write_defaults(const tkd_value *params, tkd_buffer *json) {
    tkd_put(json, "{");
    for (size_t i = 0; i < params->count; i++) {
        const tkd_value *value = tkd_member_at(params, i);
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)tkd_key_at(params, i).length,
                 tkd_key_at(params, i).bytes);
        double number = 0;
        if (strcmp(name, "temperature") != 0 || !tkd_as_number(value, &number) || number != 1)
            tkd_json_value(json, name, value);
    }
    tkd_put(json, "}");
}

/* As plain parameters, the presets and flags keep their meaning under the requests' dialect. */
static bool read_defaults(const cli_args *args, server *state, tokdraw_error *error) {
    tokdraw_params *params = options_params(args, state->model, 0, error);
    if (params) tokdraw_params_declare(params, JOB_ABILITIES | TOKDRAW_CAN_GUARD_KEYS);
    const char *text = params ? tokdraw_params_report(params, error) : NULL;
    state->sampler = text ? tokdraw_sampler_new(params, state->model->vocab, error) : NULL;
    tkd_arena arena;
    tkd_arena_init(&arena);
    tkd_value report;
    bool ok = state->sampler &&
              options_read_model_preset(args, state->model, &state->model_preset, error) &&
              value_parse(tkd_span_of(text), &arena, &report, error);
    if (ok) {
        cli_warn_all(state->sampler);
        state->is_marked = request_is_marked(tkd_get(&report, "params"));
        write_defaults(tkd_get(&report, "params"), &state->defaults);
    }
    tkd_arena_release(&arena);
    tokdraw_params_free(params);
    return ok && (!state->defaults.out_of_memory || FAIL_MEMORY(error));
}

/* Finds now what would otherwise fail every request. */
static bool try_request(const server *state, bool chat, tokdraw_error *error) {
    const char *body = chat ? "{\"messages\": [{\"role\": \"user\", \"content\": \"\"}]}"
                            : "{\"prompt\": [0], \"max_tokens\": -1}";
    request trial = {.chat = chat};
    problem fault = {0};
    bool ok = request_read(state, tkd_span_of(body), &trial, &fault);
    request_clear(&trial);
    if (!ok) *error = fault.error;
    return ok;
}

static bool load(const cli_args *args, service *run, tokdraw_error *error) {
    server *state = &run->state;
    state->model = options_load_model(args, run->slots, error);
    state->memory = SIZE_MAX; /* for the trials */
    if (!state->model || !read_defaults(args, state, error) || !try_request(state, false, error) ||
        !grammar_set_model(state->grammar_host, state->model, error))
        return false;
    if (!try_request(state, true, error)) {
        if (state->chat_template) return false;
        error_place(error, "chat will not work");
        cli_warn(error->message);
    }
    options_warn(state->model, true);
    /* By default, a full queue of plain requests fits, at a KiB for each token of the context. */
    size_t plain = (run->slots + state->queue_length) * state->model->context >> 10;
    if (!run->memory_mib) run->memory_mib = plain > DEFAULT_MEMORY_MIB ? plain : DEFAULT_MEMORY_MIB;
    state->memory = run->memory_mib << 20;
    state->engine = scheduler_new(state->model, error);
    if (state->engine) state->worker = worker_new(state, exchanges_advance, error);
    return state->worker != NULL;
}

static void on_signal(evutil_socket_t number, short what, void *data) {
    (void)number, (void)what;
    service *run = data;
    if (run->state.draining) {
        run->cut_short = true;
        event_base_loopbreak(run->state.events);
        return;
    }
    fprintf(stderr, "Finishing %zu requests. Signal again to stop at once.\n",
            run->state.unfinished);
    run->state.draining = true;
    exchanges_advance(&run->state);
}

static bool watch_signals(service *run, tokdraw_error *error) {
    static const int numbers[SIGNAL_COUNT] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        run->signals[i] = evsignal_new(run->state.events, numbers[i], on_signal, run);
        if (!run->signals[i] || event_add(run->signals[i], NULL) != 0) return FAIL_MEMORY(error);
    }
    return true;
}

/* It listens before it loads, so that a port in use is found at once. */
static bool start(const cli_args *args, service *run, tokdraw_error *error) {
    const char *host = cli_value(args, "host");
    run->state.grammar_host = grammar_new_host(error);
    if (!run->state.grammar_host) return false;
    run->state.timeout.tv_sec = (time_t)run->timeout;
    run->state.events = event_base_new();
    if (!run->state.events) return FAIL_MEMORY(error);
    if (!listen_start(&run->state, host ? host : "127.0.0.1", (uint16_t)run->port, &run->listening,
                      error) ||
        !load(args, run, error) || !watch_signals(run, error))
        return false;
    if (!run->listening.is_loopback && !run->state.api_key)
        cli_warn("other machines can reach this server, and it has no --api-key");
    fprintf(stderr, "Listening on %s/v1 with %zu slots of %zu tokens\n", run->listening.url,
            run->slots, run->state.model->context);
    return true;
}

static void stop(service *run) {
    server *state = &run->state;
    worker_free(state->worker);
    exchanges_abandon(state);
    if (run->listening.http) evhttp_free(run->listening.http);
    for (size_t i = 0; i < SIGNAL_COUNT; i++)
        if (run->signals[i]) event_free(run->signals[i]);
    if (state->events) event_base_free(state->events);
    scheduler_free(state->engine);
    tokdraw_sampler_free(state->sampler);
    preset_free(&state->model_preset);
    grammar_free(state->grammar_host);
    model_free(state->model);
    tkd_buffer_free(&state->defaults);
}

static int serve(const cli_args *args) {
    tokdraw_error error;
    service run = {.state = {.queue_length = 64, .started = time(NULL)},
                   .port = 8080,
                   .slots = 4,
                   .timeout = 60};
    bool ok = read_options(args, &run, &error) && start(args, &run, &error);
    if (ok && event_base_dispatch(run.state.events) < 0)
        ok = FAIL(&error, TOKDRAW_UNAVAILABLE, "the event loop failed");
    if (ok && run.cut_short && run.state.exchanges)
        ok = FAIL(&error, TOKDRAW_UNAVAILABLE, "stopped with replies unsent");
    stop(&run);
    return ok ? CLI_SUCCESS : cli_fail(&error);
}

static const cli_option options[] = {
    ENGINE_OPTIONS,
    {"host", "ADDRESS", "Where to listen. Default: 127.0.0.1, this machine only.", 0},
    {"port", "N", "Default: 8080. 0 takes a free one.", 0},
    {"api-key", "KEY", "Require this bearer token. Default: $TOKDRAW_API_KEY, if it is set.", 0},
    {"name", "NAME", "The model's name in replies. Default: the file's.", 0},
    {"slots", "N", "Choices that run together, each with a whole context. Default: 4.", 0},
    {"queue", "N", "Requests that may wait beyond those. Default: 64.", 0},
    {"timeout", "SECONDS", "Drop a client that stalls for this long. Default: 60.", 0},
    {"memory", "MIB",
     "For the requests in progress, of which one may take half. Default: 512 or more.", 0},
    {"cors", "ORIGINS", "Let web pages call from these, separated by commas, or * for any.", 0},
    {0}};

const cli_command serve_command = {
    .name = "serve",
    .operands = "--model FILE",
    .summary = "Serve a GGUF model through OpenAI's API",
    .description =
        "Answers /v1/completions, /v1/chat/completions, /v1/models, /health and "
        "/metrics. Every parameter is a request field. Presets and parameter flags given "
        "here are the defaults, which a request overrides. Requests are read in --dialect, or else "
        "as OpenAI's. SIGTERM or Control-C finishes "
        "the requests in progress and then exits.",
    .examples = "tokdraw serve --model m.gguf --port 8080 --min-p 0.05\n",
    .options = options,
    .takes_params = true,
    .run = serve};
