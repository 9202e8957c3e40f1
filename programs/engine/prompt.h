/* The tokens that a generation starts from: plain text, ids, a chat, or the two sides of a gap. */
#ifndef TOKDRAW_ENGINE_PROMPT_H
#define TOKDRAW_ENGINE_PROMPT_H

#include "engine/model.h"
#include "text/buffer.h"

/* Starts zeroed. Free it also after a failure. A prompt that leaves the context no room for a
 * token is a TOKDRAW_LIMIT. */
typedef struct prompt {
    token_list tokens;
    tkd_buffer text; /* what the completion continues: UTF-8, empty for a reply */
} prompt;

typedef struct chat_message {
    const char *role;
    tkd_span content;
} chat_message;

/* The text may spell special tokens, so that a caller can apply a chat template of its own. */
bool prompt_from_text(const language_model *model, tkd_span text, prompt *out,
                      tokdraw_error *error);

/* For a prompt whose `tokens` the caller has filled with ids of the vocabulary. */
bool prompt_from_ids(const language_model *model, prompt *out, tokdraw_error *error);

bool prompt_can_fill_gap(const language_model *model);
bool prompt_from_gap(const language_model *model, tkd_span prefix, tkd_span suffix, prompt *out,
                     tokdraw_error *error);

/* `format` names one that is built into libllama; NULL takes the model's. What a message holds
 * stays text, even if it spells a special token. With `continues`, the completion goes on from the
 * last message, and otherwise it answers it. */
bool prompt_from_chat(const language_model *model, const char *format, const chat_message *messages,
                      size_t count, bool continues, prompt *out, tokdraw_error *error);

void prompt_free(prompt *freed);

#endif
