#include "params/builder.h"

#include "base/array.h"
#include "params/convert.h"

#include <stdio.h>

tokdraw_status tkd_begin_source(tokdraw_params *params, tkd_source source, tokdraw_error *error) {
    source.label = tkd_arena_string(&params->arena, source.label, strlen(source.label));
    source.rank = params->given.source->rank + 1;
    const tkd_source *kept = tkd_arena_copy(&params->arena, &source, 1, sizeof source);
    if (!kept || !source.label) return TKD_FAIL_MEMORY(error);
    params->given.source = kept;
    return TOKDRAW_OK;
}

static bool is_synonym(const tkd_name *name) {
    return name->kind == TKD_NAME_PARAMETER && name->spelling.bytes != tkd_param_name(name->index);
}

tkd_subject tkd_subject_of(const tkd_name *name, const tkd_source *source) {
    tkd_subject subject;
    bool preset = source->is_preset, synonym = is_synonym(name);
    snprintf(subject.text, sizeof subject.text, "%s%s%.*s%s%s%s",
             preset ? tkd_show_label(tkd_span_of(source->label)).text : "", preset ? ": " : "",
             (int)name->spelling.length, name->spelling.bytes, synonym ? " (" : "",
             synonym ? tkd_param_name(name->index) : "", synonym ? ")" : "");
    return subject;
}

static tokdraw_status set_unsupported(tkd_given *given, const tkd_name *name,
                                      const tkd_value *value, tokdraw_error *error) {
    const tkd_unsupported *rule = &tkd_unsupported_rules[name->index];
    if (tkd_unsupported_is_off(rule, value)) return TOKDRAW_OK;
    tkd_subject subject = tkd_subject_of(name, given->source);
    tkd_value plain = tkd_unquoted(value);
    if (plain.kind != TKD_BOOLEAN && tkd_may_hold_keys(name->spelling))
        plain = tkd_string_value(tkd_span_of(TKD_HIDDEN));
    /* Skipping what else is said of a watermark could leave the text unmarked. */
    if (!given->source->is_preset || tkd_starts_with(name->spelling, "watermark_")) {
        return TKD_REFUSE(error, "%s = %s is not supported: %s", subject.text,
                          tkd_show_value(&plain).text, rule->advice);
    }
    tkd_warn(&given->warnings, "%s = %s is not supported and is skipped: %s", subject.text,
             tkd_show_value(&plain).text, rule->advice);
    return TOKDRAW_OK;
}

/* Two values for one parameter in one source: a synonym must agree, and a repeat replaces. */
static tokdraw_status check_rival(const tkd_conversion *c, const tkd_origin *rival,
                                  const tkd_origin *origin) {
    if (tkd_same_datum(&rival->datum, &origin->datum)) return TOKDRAW_OK;
    if (rival->name != origin->name) {
        return TKD_REFUSE(
            c->error, "%s = %s disagrees with %.*s = %s; give one, or make them agree", c->subject,
            tkd_show_datum(c->param, &origin->datum).text, (int)rival->name->spelling.length,
            rival->name->spelling.bytes, tkd_show_datum(c->param, &rival->datum).text);
    }
    if (rival->change == origin->change) {
        tkd_warn(c->warnings, "%s is given twice; the last counts", c->subject);
    }
    return TOKDRAW_OK;
}

static tokdraw_status store_origin(tokdraw_params *params, const tkd_name *name,
                                   const tkd_conversion *c) {
    const tkd_source *source = params->given.source;
    const tkd_origin **slot = &params->given.origins[c->param];
    const tkd_origin *rival = *slot && (*slot)->source == source ? *slot : NULL;
    tkd_origin origin = {c->datum, name, source, params->change_count,
                         rival ? rival->overridden : *slot};
    if (c->is_unset) {
        if (rival && rival->name == name) *slot = rival->overridden;
        return TOKDRAW_OK;
    }
    if (rival) TKD_TRY(check_rival(c, rival, &origin));
    *slot = tkd_arena_copy(&params->arena, &origin, 1, sizeof origin);
    return *slot ? TOKDRAW_OK : TKD_FAIL_MEMORY(c->error);
}

/* The member's name, if it is known and not an object again. */
static const tkd_name *name_of_member(const tkd_conversion *c, tkd_span key) {
    char spelling[64];
    int length = snprintf(spelling, sizeof spelling, "%s%.*s", tkd_table[c->param].member_prefix,
                          (int)tkd_smaller(key.length, sizeof spelling), key.bytes);
    const tkd_name *name =
        (size_t)length < sizeof spelling ? tkd_find_name(tkd_span_of(spelling)) : NULL;
    if (!name || name->kind == TKD_NAME_UNRELATED) return NULL;
    bool is_object =
        name->kind == TKD_NAME_PARAMETER && tkd_table[name->index].type == TKD_TYPE_OBJECT;
    return is_object ? NULL : name;
}

static tkd_conversion conversion_for(tokdraw_params *params, const tkd_name *name,
                                     tkd_arena *scratch, tokdraw_error *error) {
    tkd_given *given = &params->given;
    const tkd_dialect *dialect = given->source->dialect ? given->source->dialect : given->dialect;
    return (tkd_conversion){.param = name->index,
                            .subject = tkd_param_name(name->index),
                            .in_preset = given->source->is_preset,
                            .mixes_ids =
                                name->index == TKD_STOP && dialect && dialect->stop_takes_ids,
                            .arena = &params->arena,
                            .scratch = scratch,
                            .warnings = &given->warnings,
                            .error = error};
}

static tokdraw_status set_parameter(tokdraw_params *params, const tkd_name *name,
                                    const tkd_value *value, tkd_arena *scratch,
                                    tokdraw_error *error) {
    tkd_given *given = &params->given;
    tokdraw_error problem;
    tkd_subject subject;
    tkd_conversion c = conversion_for(params, name, scratch, &problem);
    if (c.in_preset || is_synonym(name)) {
        subject = tkd_subject_of(name, given->source);
        c.subject = subject.text;
    }
    tokdraw_status status = tkd_convert(&c, value);
    if (!status) status = store_origin(params, name, &c);
    if (!status) return TOKDRAW_OK;
    if (!c.in_preset || !c.needs_tokenizer) return TKD_FAIL(error, status, "%s", problem.message);
    tkd_warn(&given->warnings, "%s; the whole list is skipped", problem.message);
    return TOKDRAW_OK;
}

/* The algorithm that a watermark's object means even if its members are all defaults, or NULL. */
static const char *implied_watermark(const tkd_name *name, const tkd_value *given,
                                     const tkd_value *object) {
    bool is_spelled =
        given->kind == TKD_STRING && tkd_starts_with(tkd_trim(tkd_text_of(given)), "{");
    if (name->index != TKD_WATERMARKING_CONFIG || (given->kind != TKD_OBJECT && !is_spelled))
        return NULL;
    if (tkd_member(object, "algorithm")) return NULL;
    if (tkd_member(object, "keys ngram_len")) return "synthid";
    return is_synonym(name) || tkd_member(object, "key") ? "gumbel" : "greenlist";
}

static tokdraw_status set_members(tokdraw_params *params, const tkd_name *name,
                                  const tkd_value *value, tkd_arena *scratch,
                                  tokdraw_error *error) {
    tkd_conversion c = conversion_for(params, name, scratch, error);
    tkd_value object;
    TKD_TRY(tkd_convert_members(&c, value, &object));
    for (size_t i = 0; i < object.count; i++) {
        tkd_span key = tkd_key_at(&object, i);
        const tkd_name *member = name_of_member(&c, key);
        if (!member)
            return TKD_REFUSE(error, "%s has no member %s", c.subject, tkd_show_text(key).text);
        tkd_value item = *tkd_member_at(&object, i);
        if (member->kind == TKD_NAME_UNSUPPORTED) {
            TKD_TRY(set_unsupported(&params->given, member, &item, error));
            continue;
        }
        /* In vLLM this null is no limit, rather than the default. */
        if (member->index == TKD_WATERMARK_DEDUPLICATE_CONTEXTS_MAX_HISTORY &&
            item.kind == TKD_NULL)
            item = (tkd_value){TKD_INTEGER, .integer = -1};
        TKD_TRY(set_parameter(params, member, &item, scratch, error));
    }
    const char *implied = implied_watermark(name, value, &object);
    if (!implied) return TOKDRAW_OK;
    tkd_value algorithm = tkd_string_value(tkd_span_of(implied));
    return set_parameter(params, name_of_member(&c, tkd_span_of("algorithm")), &algorithm, scratch,
                         error);
}

tokdraw_status tkd_set_known(tokdraw_params *params, const tkd_name *name, const tkd_value *value,
                             tkd_arena *scratch, tokdraw_error *error) {
    switch (name->kind) {
    case TKD_NAME_PARAMETER:
        if (tkd_table[name->index].type == TKD_TYPE_OBJECT)
            return set_members(params, name, value, scratch, error);
        return set_parameter(params, name, value, scratch, error);
    case TKD_NAME_UNSUPPORTED: return set_unsupported(&params->given, name, value, error);
    default:
        return TKD_REFUSE(error, "unknown parameter \"%.*s\": it is not about sampling",
                          (int)name->spelling.length, name->spelling.bytes);
    }
}

tokdraw_status tkd_set_by_name(tokdraw_params *params, tkd_span name, const tkd_value *value,
                               tkd_arena *scratch, tokdraw_error *error) {
    const tkd_name *known = tkd_find_name(name);
    if (known) return tkd_set_known(params, known, value, scratch, error);
    bool is_close;
    const char *nearest = tkd_param_name(tkd_nearest_param(name, &is_close));
    return TKD_REFUSE(error, "unknown parameter %s; %s %s%s", tkd_show_text(name).text,
                      is_close ? "did you mean" : "the nearest is", nearest, is_close ? "?" : "");
}
