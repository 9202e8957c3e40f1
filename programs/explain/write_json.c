#include "explanation.h"

#include "cli/draw.h"

#include <math.h>

static void write_text_or_null(tkd_buffer *out, const char *key, tkd_span text) {
    if (text.length) tkd_json_text(out, key, text);
    if (!text.length) tkd_json_raw(out, key, "null");
}

/* Leaves the object open. */
static void begin_move(tkd_buffer *out, const explanation *explained, const token_move *move) {
    tkd_json_raw(out, NULL, "{");
    tkd_json_integer(out, "token", move->token);
    write_text_or_null(out, "text", draw_text_of(explained->subject->vocab, move->token));
    tkd_json_float(out, "before", (float)exp((double)move->before));
    tkd_json_float(out, "after", (float)exp((double)move->after));
}

static void write_step(tkd_buffer *out, const explanation *explained, const explained_step *step) {
    static const char *const kinds[] = {"input", "edit", "stage"};
    tkd_json_raw(out, NULL, "{");
    tkd_json_name(out, "kind", kinds[step->kind]);
    tkd_json_name(out, "name", step->name);
    tkd_json_unsigned(out, "changed", step->changed);
    tkd_json_unsigned(out, "survivors", step->survivors);
    tkd_json_float(out, "mass_kept", (float)step->mass_kept);
    tkd_json_float(out, "mass_left", (float)step->mass_left);
    tkd_json_float(out, "entropy", (float)step->entropy);
    tkd_json_raw(out, "did_nothing", step->idle ? "true" : "false");
    tkd_json_raw(out, "moves", "[");
    for (size_t i = 0; i < step->move_count; i++) {
        begin_move(out, explained, &step->moves[i]);
        tkd_put(out, "}");
    }
    tkd_put(out, "]}");
}

bool explanation_write_json(const explanation *explained, tokdraw_error *error) {
    tkd_buffer out = {0};
    tkd_put(&out, "{");
    tkd_json_unsigned(&out, "row", explained->subject->row);
    write_text_or_null(&out, "prompt", explained->subject->prompt.text);
    tkd_json_unsigned(&out, "seed", explained->seed);
    tkd_json_integer(&out, "token", explained->drawn);
    tkd_json_raw(&out, "steps", "[");
    for (size_t i = 0; i < explained->step_count; i++)
        write_step(&out, explained, &explained->steps[i]);
    tkd_put(&out, "]");
    tkd_json_raw(&out, "tokens", "[");
    for (size_t i = 0; i < explained->token_count; i++) {
        const explained_token *token = &explained->tokens[i];
        begin_move(&out, explained, &token->move);
        tkd_json_unsigned(&out, "rank", token->rank);
        tkd_json_name(&out, "removed_by", token->removed_by);
        tkd_put(&out, "}");
    }
    tkd_put(&out, "]");
    return draw_print(&out, error);
}
