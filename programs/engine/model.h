/* A GGUF model, loaded by libllama, with its vocabulary in tokdraw's form. */
#ifndef TOKDRAW_ENGINE_MODEL_H
#define TOKDRAW_ENGINE_MODEL_H

#include "tokdraw.h"

/* The most tokens that one decode takes. */
enum { MODEL_BATCH_TOKENS = 512 };

/* Ends a message about what the engine leaves out. */
#define USE_LLAMA_SERVER "use llama-server with libtokdraw-llama.so preloaded (docs/llama.cpp.md)"

/* Starts zeroed. The owner frees `ids`. */
typedef struct token_list {
    int32_t *ids;
    size_t count, capacity;
} token_list;

/* Zero is each field's default. */
typedef struct model_spec {
    const char *path;
    size_t context; /* tokens for each slot: 4096, or the model's own limit if that is less */
    size_t slots;   /* sequences that can be decoded together: 1 */
    size_t threads; /* up to 8, one for each CPU */
    bool cpu_only;  /* else libllama uses a GPU if it has one */
    bool verbose;   /* pass libllama's log to standard error */
} model_spec;

/* Read-only for its users. */
typedef struct language_model {
    const char *path; /* the spec's */
    tokdraw_vocab *vocab;
    size_t vocab_size;
    size_t context, slots;
    int32_t threads;
    bool lacks_avx2; /* it runs on a CPU that has AVX2, in a libllama built without */
    bool thinks;     /* its chat template mentions <think> */
    struct llama_model *weights;
    struct llama_context *decoder;
    const struct llama_vocab *tokenizer;
} language_model;

/* NULL on failure. */
language_model *model_load(const model_spec *spec, tokdraw_error *error);
void model_free(language_model *model);

/* Starts again with an empty cache. After a failure the model can only be freed. */
bool model_set_slots(language_model *model, size_t slots, tokdraw_error *error);

/* How to tokenise; they combine. */
enum {
    MODEL_TEXT_STARTS = 1,  /* add the start token, if the model wants one that is not spelled */
    MODEL_TEXT_SPECIALS = 2 /* "<|im_end|>" is that token, not its characters */
};

/* Appends the tokens of UTF-8 text. Text that is sure to overflow the context is a TOKDRAW_LIMIT.
 */
bool model_tokenize(const language_model *model, const char *text, size_t length, unsigned how,
                    token_list *tokens, tokdraw_error *error);

bool token_list_add(token_list *tokens, int32_t id, tokdraw_error *error);

bool model_is_end(const language_model *model, int32_t token);
bool model_is_special(const language_model *model, int32_t token);

/* For a model with a single sequence: continues it by `count` tokens, and returns the
 * `vocab_size` logits that follow. They hold until the next call. NULL on failure. */
const float *model_feed(language_model *model, const int32_t *ids, size_t count,
                        tokdraw_error *error);

#endif
