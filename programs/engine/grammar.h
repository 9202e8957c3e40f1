/* A grammar, a JSON schema or a regular expression, run by llguidance as a source of masks. */
#ifndef TOKDRAW_ENGINE_GRAMMAR_H
#define TOKDRAW_ENGINE_GRAMMAR_H

#include "engine/model.h"
#include "text/buffer.h"
#include "text/value.h"

enum { GRAMMAR_MOST_BYTES = 65536 };

typedef enum grammar_kind {
    GRAMMAR_NONE,
    GRAMMAR_GBNF,
    GRAMMAR_REGEX,
    GRAMMAR_JSON_SCHEMA,
    GRAMMAR_JSON_OBJECT
} grammar_kind;

typedef struct grammar_spec {
    grammar_kind kind;
    const char *name; /* of the field or option that gave it, for messages; static */
    tkd_value source; /* a string, or the schema */
} grammar_spec;

/* Appends what grammar_new takes. This finds a GBNF grammar's mistakes; others show in the mask. */
bool grammar_translate(const grammar_spec *spec, tkd_buffer *program, tokdraw_error *error);

typedef struct grammar grammar;

/* A grammar with no rules, for others to start from. It forks, so make it while the process is
 * small and has no other thread or socket, and give it the model later. NULL on failure. */
grammar *grammar_new_host(tokdraw_error *error);
bool grammar_set_model(grammar *host, const language_model *model, tokdraw_error *error);

/* NULL on failure. A clone is independent, and in the same state. */
grammar *grammar_new(grammar *host, tkd_span program, tokdraw_error *error);
grammar *grammar_clone(grammar *original, tokdraw_error *error);
void grammar_free(grammar *rules);

/* A grammar works out its next mask in the background. This waits for it, but no longer than told.
 * Every other call waits as long as it takes. */
bool grammar_is_ready(grammar *rules, int milliseconds);

/* Gives the request the tokens that may come next, until the grammar changes. A failure lasts. */
bool grammar_mask(grammar *rules, tokdraw_request *request, tokdraw_error *error);

/* The token must be one that the mask allows. */
void grammar_accept(grammar *rules, int32_t token);

/* Takes back these tokens, which were the last to be accepted. */
void grammar_rollback(grammar *rules, const int32_t *tokens, size_t count);

#endif
