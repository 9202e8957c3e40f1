#include "engine/grammar.h"

#include "engine/gbnf.h"
#include "engine/matcher.h"
#include "formats/fail.h"
#include "text/writer.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Space is bounded in both, so that a model cannot spend its tokens on nothing. */
static const char schema_options[] = "{\"whitespace_pattern\": \" |\\\\n[ \\\\t]{0,24}\"}";
static const char json_object[] =
    "start: object\n"
    "object: \"{\" SPACE? (member (\",\" SPACE? member)*)? \"}\"\n"
    "member: STRING SPACE? \":\" SPACE? value\n"
    "list: \"[\" SPACE? (value (\",\" SPACE? value)*)? \"]\"\n"
    "value: (object | list | STRING | NUMBER | \"true\" | \"false\" | \"null\") SPACE?\n"
    "STRING: /\"([^\"\\\\\\x00-\\x1f]|\\\\([\"\\\\\\/bfnrt]|u[0-9a-fA-F]{4}))*\"/\n"
    "NUMBER: /-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][-+]?[0-9]+)?/\n"
    "SPACE: / |\\n[ \\t]{0,24}/\n";

struct grammar {
    const language_model *model;
    int socket;
    pid_t host_process; /* 0 unless this is the host */
    bool is_asked;      /* an answer is on its way */
    matcher_word word;  /* of the last answer, */
    tkd_buffer answer;  /* which is empty if the process has ended */
};

static void write_schema(const tkd_value *schema, tkd_buffer *text) {
    tkd_json_value(text, NULL, schema);
    if (text->out_of_memory || tkd_get(schema, "x-guidance")->kind != TKD_NULL) return;
    tkd_cut_at(text, text->length - 1);
    tkd_json_raw(text, "x-guidance", schema_options);
    tkd_put(text, "}");
}

static bool write_source(const grammar_spec *spec, tkd_buffer *text, tokdraw_error *error) {
    const tkd_value *source = &spec->source;
    if (spec->kind == GRAMMAR_JSON_OBJECT) {
        tkd_put(text, json_object);
    } else if (spec->kind == GRAMMAR_JSON_SCHEMA) {
        if (source->kind != TKD_OBJECT) return FAIL_INPUT(error, "a schema must be an object");
        write_schema(source, text);
    } else {
        if (source->kind != TKD_STRING || memchr(source->bytes, '\0', source->count))
            return FAIL_INPUT(error, "must be a string with no NUL");
        tkd_put_bytes(text, source->bytes, source->count);
    }
    if (text->out_of_memory) return FAIL_MEMORY(error);
    return text->length <= GRAMMAR_MOST_BYTES ||
           FAIL(error, TOKDRAW_LIMIT, "past the limit of %d bytes", GRAMMAR_MOST_BYTES);
}

bool grammar_translate(const grammar_spec *spec, tkd_buffer *program, tokdraw_error *error) {
    const char *kind = spec->kind == GRAMMAR_REGEX         ? "regex"
                       : spec->kind == GRAMMAR_JSON_SCHEMA ? "json_schema"
                                                           : "lark";
    tkd_buffer text = {0};
    tkd_put_bytes(program, kind, strlen(kind) + 1);
    bool ok = write_source(spec, &text, error);
    if (ok && spec->kind == GRAMMAR_GBNF) ok = gbnf_to_lark(text.bytes, program, error);
    if (ok && spec->kind != GRAMMAR_GBNF) tkd_put(program, text.bytes);
    tkd_buffer_free(&text);
    return ok ? !program->out_of_memory || FAIL_MEMORY(error) : FAIL_IN(error, "%s", spec->name);
}

/* Starts a process: a copy of the parent's or, without one, of this. */
static grammar *start(const grammar *parent, tokdraw_error *error) {
    int sockets[2] = {-1, -1};
    grammar *rules = calloc(1, sizeof *rules);
    bool ok = rules && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0;
    if (ok && parent) {
        rules->model = parent->model;
        ok = matcher_send(parent->socket, MATCHER_FORK, tkd_span_of(""), sockets[1]);
    } else if (ok && (rules->host_process = fork()) == 0) {
        close(sockets[0]);
        matcher_serve(sockets[1]);
    }
    if (ok && rules->host_process >= 0) {
        rules->socket = sockets[0];
    } else {
        error_set(error, TOKDRAW_UNAVAILABLE, "cannot start a grammar's process: %s",
                  strerror(errno));
        if (sockets[0] >= 0) close(sockets[0]);
        free(rules);
        rules = NULL;
    }
    if (sockets[1] >= 0) close(sockets[1]);
    return rules;
}

grammar *grammar_new_host(tokdraw_error *error) {
    return matcher_check_version(error) ? start(NULL, error) : NULL;
}

bool grammar_set_model(grammar *host, const language_model *model, tokdraw_error *error) {
    uint32_t counts[2] = {(uint32_t)model->vocab_size, 0};
    tkd_buffer vocab = {0};
    tkd_buffer ends = {0};
    tkd_buffer bytes = {0};
    tkd_put_bytes(&vocab, counts, sizeof counts);
    for (int32_t id = 0; id < (int32_t)model->vocab_size; id++) {
        size_t size = 0;
        const char *piece = tokdraw_vocab_text(model->vocab, id, &size);
        /* The text hides these, so their characters must not satisfy a grammar. */
        bool hidden = model_is_special(model, id) || model_is_end(model, id);
        tkd_put(&bytes, hidden ? "\xff" : "");
        tkd_put_bytes(&bytes, piece, size);
        tkd_put_bytes(&vocab, &(uint32_t){(uint32_t)size + hidden}, sizeof(uint32_t));
        if (model_is_end(model, id)) counts[1] += tkd_put_bytes(&ends, &id, sizeof id);
    }
    bool ok = !ends.out_of_memory && !bytes.out_of_memory &&
              tkd_put_bytes(&vocab, ends.bytes, ends.length) &&
              tkd_put_bytes(&vocab, bytes.bytes, bytes.length);
    if (ok) memcpy(vocab.bytes, counts, sizeof counts);
    ok = ok && matcher_send(host->socket, MATCHER_VOCAB, tkd_contents(&vocab), -1);
    tkd_buffer_free(&vocab);
    tkd_buffer_free(&ends);
    tkd_buffer_free(&bytes);
    host->model = model;
    return ok || FAIL(error, TOKDRAW_UNAVAILABLE, "cannot give llguidance the vocabulary");
}

void grammar_free(grammar *rules) {
    if (!rules) return;
    close(rules->socket);
    if (rules->host_process) waitpid(rules->host_process, NULL, 0);
    tkd_buffer_free(&rules->answer);
    free(rules);
}

static void take_answer(grammar *rules) {
    int passed = -1;
    if (rules->is_asked && !matcher_receive(rules->socket, &rules->word, &rules->answer, &passed))
        tkd_cut_at(&rules->answer, 0);
    rules->is_asked = false;
}

/* If the process has ended, so has its socket, and the answer shows that. */
static void order(grammar *rules, matcher_word word, const void *bytes, size_t length) {
    take_answer(rules);
    if (rules->word == MATCHER_FAILURE) return;
    matcher_send(rules->socket, word, (tkd_span){bytes, length}, -1);
    rules->is_asked = true;
}

grammar *grammar_new(grammar *host, tkd_span program, tokdraw_error *error) {
    grammar *rules = start(host, error);
    if (rules) order(rules, MATCHER_COMPILE, program.bytes, program.length);
    return rules;
}

grammar *grammar_clone(grammar *original, tokdraw_error *error) {
    take_answer(original);
    grammar *rules = start(original, error);
    if (rules) order(rules, MATCHER_ROLLBACK, &(uint32_t){0}, sizeof(uint32_t)); /* for a mask */
    return rules;
}

bool grammar_is_ready(grammar *rules, int milliseconds) {
    if (rules->is_asked && poll(&(struct pollfd){rules->socket, POLLIN, 0}, 1, milliseconds) > 0)
        take_answer(rules);
    return !rules->is_asked;
}

bool grammar_mask(grammar *rules, tokdraw_request *request, tokdraw_error *error) {
    take_answer(rules);
    if (rules->answer.length == 0)
        return FAIL(error, TOKDRAW_LIMIT, "it nests too deep, or is past the limit of %d MiB",
                    MATCHER_MOST_MIB);
    if (rules->word == MATCHER_FAILURE) return FAIL_INPUT(error, "%s", rules->answer.bytes);
    request->mask = (const void *)rules->answer.bytes;
    request->mask_words = (rules->model->vocab_size + 31) / 32;
    return true;
}

/* llguidance never sees an end token, so under `ignore_eos` the text can go on. */
void grammar_accept(grammar *rules, int32_t token) {
    if (!model_is_end(rules->model, token)) order(rules, MATCHER_ACCEPT, &token, sizeof token);
}

void grammar_rollback(grammar *rules, const int32_t *tokens, size_t count) {
    uint32_t seen = 0;
    for (size_t i = 0; i < count; i++) seen += !model_is_end(rules->model, tokens[i]);
    order(rules, MATCHER_ROLLBACK, &seen, sizeof seen);
}
