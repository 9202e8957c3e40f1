/* The report is strict JSON, which any library reads: an infinity, or a seed too large for a signed
 * integer, is written as a string, and that loads back as the same number. */
#include "params/report.h"

#include "base/array.h"
#include "params/convert.h"
#include "params/resolve.h"
#include "text/utf8.h"
#include "text/writer.h"

#include <math.h>
#include <stdlib.h>

typedef struct writer {
    char *text;
    size_t length, capacity;
    bool out_of_memory; /* checked once, at the end */
} writer;

static void put(writer *w, const char *text) {
    size_t length = strlen(text);
    if (w->out_of_memory || !TKD_RESERVE(w->text, w->capacity, w->length + length + 1)) {
        w->out_of_memory = true;
        return;
    }
    memcpy(w->text + w->length, text, length + 1);
    w->length += length;
}

/* Starts an item of the list or object that is open. */
static void put_separator(writer *w) {
    if (!w->out_of_memory && !tkd_is_one_of(w->text[w->length - 1], "[{")) put(w, ", ");
}

static void put_integer(writer *w, int64_t integer) {
    put(w, tkd_show_value(&(tkd_value){.kind = TKD_INTEGER, .integer = integer}).text);
}

static void put_string(writer *w, tkd_span text) {
    char escaped[8];
    put(w, "\"");
    while (text.length) {
        tkd_escape_next(&text, TKD_AS_JSON, escaped);
        put(w, escaped);
    }
    put(w, "\"");
}

static void put_name(writer *w, const char *name) { put_string(w, tkd_span_of(name)); }

static void put_key(writer *w, const char *key) {
    put_separator(w);
    put_name(w, key);
    put(w, ": ");
}

static void put_number(writer *w, double number) {
    (isfinite(number) ? put : put_name)(w, tkd_show_number(number).text);
}

static void put_bytes(writer *w, tkd_span bytes) {
    if (tkd_is_utf8(bytes)) {
        put_string(w, bytes);
        return;
    }
    put(w, "{\"bytes\": [");
    for (size_t i = 0; i < bytes.length; i++) {
        put_separator(w);
        put_integer(w, (unsigned char)bytes.bytes[i]);
    }
    put(w, "]}");
}

static void put_sequence(writer *w, tkd_id_list ids) {
    put(w, "[");
    for (size_t i = 0; i < ids.count; i++) {
        put_separator(w);
        put_integer(w, ids.ids[i]);
    }
    put(w, "]");
}

/* A bias is written as a pair, since an id may have two and an object would lose one. */
static void put_token_items(writer *w, const tkd_lists *lists) {
    for (size_t i = 0; i < lists->ids.count + lists->sequences.count; i++) {
        put_separator(w);
        if (lists->biases) put(w, "[");
        if (lists->ids.count) {
            put_integer(w, lists->ids.ids[i]);
        } else {
            put_sequence(w, lists->sequences.lists[i]);
        }
        if (!lists->biases) continue;
        put_separator(w);
        put_number(w, lists->biases[i]);
        put(w, "]");
    }
}

static void put_lists(writer *w, tkd_type type, const tkd_lists *lists) {
    put(w, "[");
    if (type != TKD_TYPE_ORDER) put_token_items(w, lists);
    for (size_t i = 0; type == TKD_TYPE_ORDER && i < lists->ids.count; i++) {
        put_separator(w);
        put_name(w, tkd_feature_name(lists->ids.ids[i]));
    }
    for (size_t i = 0; i < lists->strings.count; i++) {
        put_separator(w);
        put_bytes(w, (tkd_span){lists->strings.strings[i].bytes, lists->strings.strings[i].length});
    }
    /* An empty list would load back as the default breakers. */
    if (type == TKD_TYPE_BREAKERS && !lists->ids.count && !lists->strings.count) put_name(w, "");
    put(w, "]");
}

static void put_datum(writer *w, tkd_param param, const tkd_datum *datum) {
    const tkd_row *row = &tkd_table[param];
    tkd_span words, keyword;
    switch (row->type) {
    case TKD_TYPE_NUMBER: put_number(w, datum->number); break;
    case TKD_TYPE_BOOLEAN: put(w, datum->integer ? "true" : "false"); break;
    case TKD_TYPE_INTEGER:
    case TKD_TYPE_SEED:
        if (datum->is_unsigned) {
            put_name(w, tkd_show_value(&(tkd_value){TKD_UNSIGNED, .integer = datum->integer}).text);
        } else {
            put_integer(w, datum->integer);
        }
        break;
    case TKD_TYPE_KEYWORD:
        words = tkd_span_of(row->keywords[datum->integer]);
        tkd_next_word(&words, " ", &keyword);
        put_string(w, keyword);
        break;
    case TKD_TYPE_PAIR:
        put(w, "[");
        put_integer(w, datum->integer);
        put_separator(w);
        put_number(w, datum->number);
        put(w, "]");
        break;
    default: put_lists(w, row->type, datum->lists);
    }
}

static void put_stages(writer *w, const uint8_t *stages, size_t count) {
    put(w, "[");
    for (size_t i = 0; i < count; i++) {
        put_separator(w);
        put_name(w, tkd_feature_name(stages[i]));
    }
    put(w, "]");
}

static bool has_effect(const tkd_resolved *r, tkd_param param) {
    return !tkd_is_idle(r, param) && !tkd_same_datum(&r->values[param], &tkd_table[param].initial);
}

static void put_setting(writer *w, const tkd_resolved *r, tkd_param param) {
    const tkd_entry *origin = r->origins[param];
    put_separator(w);
    put(w, "{");
    put_key(w, "name");
    put_name(w, tkd_param_name(param));
    put_key(w, "value");
    put_datum(w, param, &r->values[param]);
    put_key(w, "source");
    if (origin) {
        put_name(w, origin->source->label);
    } else {
        put(w, "\"the ");
        put(w, r->dialect->name);
        put(w, " dialect\"");
    }
    put_key(w, "given_as");
    put_string(w, origin ? origin->name->spelling : tkd_span_of(tkd_param_name(param)));
    put(w, "}");
}

static void put_warnings(writer *w, const tkd_warnings *warnings) {
    tkd_strings list = tkd_list_warnings(warnings);
    w->out_of_memory |= !list.strings;
    if (list.strings) put_lists(w, TKD_TYPE_STRINGS, &(tkd_lists){.strings = list});
}

static bool has_default_order(const tkd_resolved *r) {
    for (size_t i = 0; i < TKD_STAGE_COUNT; i++) {
        if (r->order[i] != i) return false;
    }
    return true;
}

/* The temperature is always there, so that the object is recognised as a preset. The order is
 * whole, so that a later source can turn on any stage. */
static void put_plain_params(writer *w, const tkd_resolved *r) {
    put(w, "{");
    for (tkd_param param = 0; param < TKD_PLAIN_COUNT; param++) {
        if (param == TKD_ORDER || (param != TKD_TEMPERATURE && !has_effect(r, param))) continue;
        put_key(w, tkd_param_name(param));
        put_datum(w, param, &r->values[param]);
    }
    if (!has_default_order(r)) {
        put_key(w, tkd_param_name(TKD_ORDER));
        put_stages(w, r->order, TKD_STAGE_COUNT);
    }
    put(w, "}");
}

static void put_report(writer *w, const tkd_resolved *r) {
    put(w, "{\"dialect\": ");
    if (r->dialect == &tkd_dialects[TKD_OWN_DIALECT]) {
        put(w, "null");
    } else {
        put_name(w, r->dialect->name);
    }
    put_key(w, "settings");
    put(w, "[");
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        if (r->origins[param] || has_effect(r, param)) put_setting(w, r, param);
    }
    put(w, "]");
    put_key(w, "order");
    put_stages(w, r->stages, r->stage_count);
    put_key(w, "warnings");
    put_warnings(w, &r->warnings);
    put_key(w, "params");
    put_plain_params(w, r);
    put(w, "}");
}

char *tkd_write_report(const tokdraw_params *params, tokdraw_error *error) {
    tkd_arena scratch;
    tkd_resolved resolved;
    writer w = {0};
    tkd_arena_init(&scratch);
    if (!tkd_resolve(&resolved, params, TKD_NO_VOCAB, &scratch, error)) put_report(&w, &resolved);
    tkd_arena_release(&scratch);
    if (!w.out_of_memory) return w.text;
    free(w.text);
    (void)TKD_FAIL_MEMORY(error);
    return NULL;
}
