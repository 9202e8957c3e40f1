#include "engine/prompt.h"

#include "formats/fail.h"
#include "text/arena.h"
#include "text/utf8.h"

#include <llama.h>

/* Two bytes that no UTF-8 holds. libllama's chat formats take C strings, and do not say which part
 * of their output is a message's. So its words go in between two fences, with a stand-in for NUL.
 */
#define FENCE "\xff"
#define STAND_IN '\xfe'

void prompt_free(prompt *freed) {
    free(freed->tokens.ids);
    tkd_buffer_free(&freed->text);
    *freed = (prompt){0};
}

static bool add_text(const language_model *model, tkd_span text, unsigned how, prompt *out,
                     tokdraw_error *error) {
    return model_tokenize(model, text.bytes, text.length, how, &out->tokens, error);
}

static bool complete(const language_model *model, tkd_span text, prompt *out,
                     tokdraw_error *error) {
    if (out->tokens.count == 0) { /* the start of a document */
        int32_t start = llama_vocab_bos(model->tokenizer);
        if (start < 0) return FAIL_INPUT(error, "the prompt is empty");
        if (!token_list_add(&out->tokens, start, error)) return false;
    }
    if (out->tokens.count >= model->context)
        return FAIL(error, TOKDRAW_LIMIT,
                    "a prompt of %zu tokens leaves no room in the context of %zu",
                    out->tokens.count, model->context);
    tkd_put_utf8(&out->text, text);
    return !out->text.out_of_memory || FAIL_MEMORY(error);
}

bool prompt_from_text(const language_model *model, tkd_span text, prompt *out,
                      tokdraw_error *error) {
    return add_text(model, text, MODEL_TEXT_STARTS | MODEL_TEXT_SPECIALS, out, error) &&
           complete(model, text, out, error);
}

bool prompt_from_ids(const language_model *model, prompt *out, tokdraw_error *error) {
    tkd_buffer bytes = {0};
    for (size_t i = 0, size = 0; i < out->tokens.count && i < model->context; i++) {
        const char *piece = tokdraw_vocab_text(model->vocab, out->tokens.ids[i], &size);
        tkd_put_bytes(&bytes, piece, size);
    }
    bool ok = bytes.out_of_memory ? FAIL_MEMORY(error)
                                  : complete(model, tkd_contents(&bytes), out, error);
    tkd_buffer_free(&bytes);
    return ok;
}

bool prompt_can_fill_gap(const language_model *model) {
    return llama_vocab_fim_pre(model->tokenizer) >= 0 &&
           llama_vocab_fim_suf(model->tokenizer) >= 0 && llama_vocab_fim_mid(model->tokenizer) >= 0;
}

bool prompt_from_gap(const language_model *model, tkd_span prefix, tkd_span suffix, prompt *out,
                     tokdraw_error *error) {
    if (!prompt_can_fill_gap(model))
        return FAIL_INPUT(error, "suffix needs a model with infill tokens, and this one has none");
    return add_text(model, tkd_span_of(""), MODEL_TEXT_STARTS, out, error) &&
           token_list_add(&out->tokens, llama_vocab_fim_pre(model->tokenizer), error) &&
           add_text(model, prefix, 0, out, error) &&
           token_list_add(&out->tokens, llama_vocab_fim_suf(model->tokenizer), error) &&
           add_text(model, suffix, 0, out, error) &&
           token_list_add(&out->tokens, llama_vocab_fim_mid(model->tokenizer), error) &&
           complete(model, prefix, out, error);
}

/* The space around the words stays outside the fences, as some formats trim it. */
static const char *fence(tkd_span content, tkd_arena *arena) {
    char *fenced = tkd_arena_array(arena, content.length + 3, 1);
    if (!fenced) return NULL;
    tkd_span words = tkd_trim(content);
    char *end = fenced;
    for (const char *c = content.bytes; c < content.bytes + content.length; c++) {
        if (words.length && c == words.bytes) *end++ = *FENCE;
        *end++ = (char)(*c ? *c : STAND_IN);
        if (words.length && c == words.bytes + words.length - 1) *end++ = *FENCE;
    }
    *end = '\0';
    return fenced;
}

static bool render(const language_model *model, const char *format, const chat_message *messages,
                   size_t count, tkd_arena *arena, char **chat, tokdraw_error *error) {
    const char *chosen = format ? format : llama_model_chat_template(model->weights, NULL);
    if (!chosen)
        return FAIL_INPUT(error, "the model has no chat template: name a format, such as chatml, "
                                 "with --chat-template");
    llama_chat_message *fenced = tkd_arena_array(arena, count, sizeof *fenced);
    if (!fenced) return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        size_t whole = tkd_utf8_length(messages[i].content);
        if (whole < messages[i].content.length)
            return FAIL_INPUT(error, "a message is not UTF-8, at byte %zu", whole);
        fenced[i] = (llama_chat_message){messages[i].role, fence(messages[i].content, arena)};
        if (!fenced[i].content) return FAIL_MEMORY(error);
    }
    int32_t length = llama_chat_apply_template(chosen, fenced, count, true, NULL, 0);
    if (length < 0)
        return FAIL_INPUT(error,
                          "libllama does not know the chat template %s: name a format, such as "
                          "chatml or llama3, with --chat-template, or " USE_LLAMA_SERVER,
                          format ? format : "of this model");
    *chat = tkd_arena_array(arena, (size_t)length + 1, 1);
    if (!*chat) return FAIL_MEMORY(error);
    llama_chat_apply_template(chosen, fenced, count, true, *chat, length);
    (*chat)[length] = '\0';
    return true;
}

static bool has_attribute(const language_model *model, int32_t token, enum llama_token_attr which) {
    return token >= 0 && llama_vocab_get_attr(model->tokenizer, token) & which;
}

/* Adds the plain text that has gathered since the last special token, and then the next one, or -1.
 * libllama cuts text at the same places, so these are the tokens that it would give the whole. */
static bool add_run(const language_model *model, tkd_buffer *run, int32_t next, prompt *out,
                    tokdraw_error *error) {
    tkd_span text = tkd_contents(run);
    int32_t last = out->tokens.count ? out->tokens.ids[out->tokens.count - 1] : -1;
    if (has_attribute(model, last, LLAMA_TOKEN_ATTR_RSTRIP))
        text = tkd_span_after(text, strspn(text.bytes, TKD_SPACE));
    while (has_attribute(model, next, LLAMA_TOKEN_ATTR_LSTRIP) && text.length &&
           tkd_is_one_of(text.bytes[text.length - 1], TKD_SPACE))
        text.length--;
    bool ok = run->out_of_memory ? FAIL_MEMORY(error) : add_text(model, text, 0, out, error);
    tkd_cut_at(run, 0);
    bool is_second_start = out->tokens.count == 1 && next == last;
    return ok && (next < 0 || is_second_start || token_list_add(&out->tokens, next, error));
}

/* For what the format itself wrote: only here is a special token read as one. */
static bool add_markup(const language_model *model, const char *markup, tkd_buffer *run,
                       prompt *out, tokdraw_error *error) {
    token_list tokens = {0};
    bool ok = model_tokenize(model, markup, strlen(markup), MODEL_TEXT_SPECIALS, &tokens, error);
    for (size_t i = 0; ok && i < tokens.count; i++) {
        const char *name = llama_vocab_get_text(model->tokenizer, tokens.ids[i]);
        const char *found = model_is_special(model, tokens.ids[i]) ? strstr(markup, name) : NULL;
        if (!found) continue;
        tkd_put_bytes(run, markup, (size_t)(found - markup));
        markup = found + strlen(name);
        ok = add_run(model, run, tokens.ids[i], out, error);
    }
    tkd_put(run, markup);
    free(tokens.ids);
    return ok;
}

bool prompt_from_chat(const language_model *model, const char *format, const chat_message *messages,
                      size_t count, bool continues, prompt *out, tokdraw_error *error) {
    tkd_span begun = continues ? messages[--count].content : tkd_span_of("");
    tkd_arena arena;
    tkd_arena_init(&arena);
    tkd_buffer run = {0};
    char *part = NULL;
    bool ok = render(model, format, messages, count, &arena, &part, error) &&
              add_text(model, tkd_span_of(""), MODEL_TEXT_STARTS, out, error);
    for (bool is_markup = true, more = true; ok && more; is_markup = !is_markup) {
        char *end = part + strcspn(part, FENCE);
        more = *end != '\0';
        *end = '\0';
        if (is_markup) ok = add_markup(model, part, &run, out, error);
        for (; !is_markup && part < end; part++)
            tkd_put_bytes(&run, *part == STAND_IN ? "" : part, 1);
        part = end + 1;
    }
    tkd_put_bytes(&run, begun.bytes, begun.length);
    ok = ok && add_run(model, &run, -1, out, error) && complete(model, begun, out, error);
    tkd_buffer_free(&run);
    tkd_arena_release(&arena);
    return ok;
}
