#include "server/prompts.h"

#include <stdio.h>

/* For a failure of one of the prompt_from calls. */
static bool blame(fields *from, const char *name) {
    if (from->fault->error.code == TOKDRAW_LIMIT) from->fault->code = "context_length_exceeded";
    return fields_blame(from, tkd_span_of(name));
}

static bool read_ids(fields *from, const tkd_value *list, const language_model *model,
                     prompt *out) {
    tokdraw_error *error = &from->fault->error;
    for (size_t i = 0, id = 0; i < list->count; i++) {
        if (!value_size(&list->items[i], 0, model->vocab_size - 1, &id, error))
            return fields_refuse(from, "prompt", "item %zu is not a token id from 0 to %zu", i,
                                 model->vocab_size - 1);
        if (!token_list_add(&out->tokens, (int32_t)id, error)) return false;
    }
    return prompt_from_ids(model, out, error) || blame(from, "prompt");
}

static bool add_prompt(fields *from, const tkd_value *given, tkd_span suffix, job *work) {
    tokdraw_error *error = &from->fault->error;
    prompt *out = &work->prompts[work->prompt_count++];
    if (given->kind == TKD_LIST && suffix.bytes)
        return fields_refuse(from, "suffix", "needs a prompt of text, not of token ids");
    if (given->kind == TKD_LIST) return read_ids(from, given, work->model, out);
    if (given->kind != TKD_STRING)
        return fields_refuse(
            from, "prompt",
            "must be a string, a list of token ids, or a list of strings or of such lists");
    tkd_span text = tkd_text_of(given);
    if (!suffix.bytes)
        return prompt_from_text(work->model, text, out, error) || blame(from, "prompt");
    return prompt_from_gap(work->model, text, suffix, out, error) ||
           blame(from, error->code == TOKDRAW_LIMIT ? "prompt" : "suffix");
}

bool prompts_take_text(fields *from, tkd_span suffix, job *work) {
    const tkd_value *given = fields_take(from, "prompt");
    const tkd_value new_document = tkd_string_value(tkd_span_of("")); /* what null is to OpenAI */
    if (!tkd_member(&from->body, "prompt")) return fields_refuse(from, "prompt", "is required");
    if (given->kind == TKD_NULL) given = &new_document;
    if (given->kind != TKD_LIST || (given->count > 0 && given->items[0].kind < TKD_STRING))
        return add_prompt(from, given, suffix, work);
    if (given->count == 0 || given->count > JOB_MOST_CHOICES)
        return fields_refuse(from, "prompt", "must hold from 1 to %d prompts", JOB_MOST_CHOICES);
    for (size_t i = 0; i < given->count; i++)
        if (!add_prompt(from, &given->items[i], suffix, work)) return false;
    return true;
}

static bool is_word(const tkd_value *value, const char *word) {
    return value->kind == TKD_STRING && tkd_spells(tkd_text_of(value), word);
}

/* Refuses "messages[INDEX].MEMBER". */
static bool refuse_member(fields *from, size_t index, tkd_span member, const char *reason) {
    char name[sizeof from->fault->param];
    snprintf(name, sizeof name, "messages[%zu].%.*s", index, (int)member.length, member.bytes);
    return fields_refuse(from, name, "%s", reason);
}

static const char *role_of(const tkd_value *message) {
    static const char *const roles[] = {"system", "user", "assistant"};
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (is_word(tkd_get(message, "role"), roles[i])) return roles[i];
    return is_word(tkd_get(message, "role"), "developer") ? "system" : NULL;
}

static bool read_content(fields *from, size_t index, const tkd_value *content, tkd_span *out) {
    const tkd_span member = tkd_span_of("content");
    if (content->kind == TKD_STRING) *out = tkd_text_of(content);
    if (content->kind != TKD_LIST)
        return content->kind == TKD_STRING ||
               refuse_member(from, index, member, "must be a string or a list of text parts");
    tkd_buffer joined = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < content->count; i++) {
        const tkd_value *type = tkd_get(&content->items[i], "type");
        const tkd_value *text = tkd_get(&content->items[i], "text");
        if (is_word(type, "text") && text->kind == TKD_STRING) {
            tkd_put(&joined, i ? "\n" : "");
            tkd_put_bytes(&joined, text->bytes, text->count);
        } else {
            char reason[320];
            snprintf(reason, sizeof reason,
                     "takes only parts with text, and part %zu is of type %s: " USE_LLAMA_SERVER, i,
                     tkd_show_value(type).text);
            ok = refuse_member(from, index, member, reason);
        }
    }
    *out = (tkd_span){tkd_arena_string(&from->arena, joined.bytes, joined.length), joined.length};
    if (!out->bytes || joined.out_of_memory) ok = FAIL_MEMORY(&from->fault->error);
    tkd_buffer_free(&joined);
    return ok;
}

static bool read_message(fields *from, size_t index, const tkd_value *message, chat_message *out) {
    const tkd_value *role = tkd_get(message, "role");
    const tkd_value *content = tkd_get(message, "content");
    out->role = role_of(message);
    if (!out->role)
        return refuse_member(
            from, index, tkd_span_of("role"),
            "must be system, developer, user or assistant; for tools, " USE_LLAMA_SERVER);
    for (size_t i = 0; i < message->count; i++) {
        tkd_span key = tkd_key_at(message, i);
        const tkd_value *value = tkd_member_at(message, i);
        if (value == role || value == content || fields_is_idle(value)) continue;
        if (tkd_spells(key, "role") || tkd_spells(key, "content"))
            return refuse_member(from, index, key, "is given twice");
        if (tkd_is_among(key, "tool_calls function_call"))
            return refuse_member(from, index, key, "is not supported: " USE_LLAMA_SERVER);
        if (!tkd_is_among(key, "name reasoning reasoning_content reasoning_details refusal "
                               "annotations parsed cache_control"))
            return refuse_member(from, index, key, "is not supported");
        fields_ignore(from, key);
    }
    out->content = tkd_span_of("");
    if (content->kind == TKD_NULL && is_word(role, "assistant")) return true;
    return read_content(from, index, content, &out->content);
}

bool prompts_take_chat(fields *from, const char *format, job *work) {
    const tkd_value *given = fields_take(from, "messages");
    if (given->kind != TKD_LIST || given->count == 0)
        return fields_refuse(from, "messages", "must be a list of at least one message");
    chat_message *messages = tkd_arena_array(&from->arena, given->count, sizeof *messages);
    if (!messages) return FAIL_MEMORY(&from->fault->error);
    for (size_t i = 0; i < given->count; i++)
        if (!read_message(from, i, &given->items[i], &messages[i])) return false;
    bool continues = true;
    if (!fields_take_boolean(from, "continue_final_message", &continues)) return false;
    continues = continues && strcmp(messages[given->count - 1].role, "assistant") == 0;
    return prompt_from_chat(work->model, format, messages, given->count, continues,
                            &work->prompts[work->prompt_count++], &from->fault->error) ||
           blame(from, "messages");
}
