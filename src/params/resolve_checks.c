/* Checks ranges, and the combinations that cannot work. */
#include "params/resolve.h"

#include <float.h>
#include <inttypes.h>

static tkd_shown show_amount(const tkd_resolved *r, tkd_param param) {
    tkd_value parts[] = {{.kind = TKD_INTEGER, .integer = r->values[param].integer},
                         {.kind = TKD_NUMBER, .number = r->values[param].number}};
    tkd_value pair = tkd_list_value(parts, 2);
    tkd_type type = tkd_table[param].type;
    return tkd_show_value(type == TKD_TYPE_PAIR ? &pair : &parts[type == TKD_TYPE_NUMBER]);
}

tokdraw_status tkd_check_range(const tkd_resolved *r, tkd_param param) {
    const tkd_row *row = &tkd_table[param];
    const tkd_datum *value = &r->values[param];
    double amount = row->type == TKD_TYPE_INTEGER ? (double)value->integer : value->number;
    bool starts_early = row->type == TKD_TYPE_PAIR && value->integer < 0 && amount != 1;
    if (row->low == row->high || (amount >= row->low && amount <= row->high && !starts_early)) {
        return TOKDRAW_OK;
    }
    bool beyond_float = amount > 0 ? row->high == FLT_MAX && !starts_early : amount < -FLT_MAX;
    return TKD_REFUSE(r->error, "%s = %s is out of range; allowed: %s%s",
                      tkd_name_given(r, param).text, show_amount(r, param).text, row->info.range,
                      beyond_float ? ", within what a 32-bit float holds" : "");
}

tokdraw_status tkd_check_dialect_range(const tkd_resolved *r, const tkd_dialect *dialect,
                                       const tkd_clause *range) {
    const tkd_datum *value = &r->values[range->param];
    const double *amounts = value->lists ? value->lists->biases : &value->number;
    size_t count = value->lists ? value->lists->ids.count : 1;
    for (size_t i = 0; i < count; i++) {
        if (amounts[i] >= range->low && amounts[i] <= range->high) continue;
        return TKD_REFUSE(r->error, "%s = %s is out of range; allowed in the %s dialect: %s to %s",
                          tkd_name_given(r, range->param).text, tkd_show_number(amounts[i]).text,
                          dialect->name, tkd_show_number(range->low).text,
                          tkd_show_number(range->high).text);
    }
    return TOKDRAW_OK;
}

static tokdraw_status check_not_above(const tkd_resolved *r, tkd_param least, tkd_param most) {
    int64_t low = r->values[least].integer, high = r->values[most].integer;
    if (high < 0 || low <= high) return TOKDRAW_OK;
    return TKD_REFUSE(r->error, "%s = %" PRId64 " is above %s = %" PRId64,
                      tkd_name_given(r, least).text, low, tkd_name_given(r, most).text, high);
}

/* Settings that would do nothing, for a reason that the user may not have seen. */
static void warn_of_idle_features(tkd_resolved *r) {
    const tkd_datum *v = r->values;
    if (v[TKD_DRY_MULTIPLIER].number != 0 && !tkd_feature_is_on(r, TKD_FEATURE_DRY)) {
        tkd_warn(&r->warnings, "%s does nothing, because %s",
                 tkd_name_given(r, TKD_DRY_MULTIPLIER).text,
                 v[TKD_DRY_BASE].number < 1 ? "dry_base is below 1"
                                            : "dry_penalty_last_n is 0; -1 is everything");
    }
    static const tkd_param penalties[] = {TKD_REPETITION_PENALTY, TKD_FREQUENCY_PENALTY,
                                          TKD_PRESENCE_PENALTY};
    for (size_t i = 0; i < 3 && v[TKD_PENALTY_LAST_N].integer == 0; i++) {
        if (v[penalties[i]].number == tkd_table[penalties[i]].initial.number) continue;
        tkd_warn(&r->warnings, "%s does nothing, because penalty_last_n is 0; -1 is everything",
                 tkd_name_given(r, penalties[i]).text);
    }
    if (r->origins[TKD_FORCED_EOS_TOKEN_ID] && v[TKD_MAX_TOKENS].integer < 0 &&
        v[TKD_MAX_LENGTH].integer < 0) {
        tkd_warn(&r->warnings, "%s does nothing without max_tokens or max_length",
                 tkd_name_given(r, TKD_FORCED_EOS_TOKEN_ID).text);
    }
}

tokdraw_status tkd_check_values(tkd_resolved *r) {
    for (tkd_param param = 0; param < TKD_PLAIN_COUNT; param++) {
        if (r->origins[param] && !tkd_is_idle(r, param)) TKD_TRY(tkd_check_range(r, param));
    }
    TKD_TRY(check_not_above(r, TKD_MIN_TOKENS, TKD_MAX_TOKENS));
    TKD_TRY(check_not_above(r, TKD_MIN_LENGTH, TKD_MAX_LENGTH));
    if (tkd_feature_is_on(r, TKD_FEATURE_MIROSTAT) &&
        tkd_feature_is_on(r, TKD_FEATURE_ADAPTIVE_P)) {
        return TKD_REFUSE(r->error, "%s and %s each replace the draw; turn one of them off",
                          tkd_name_given(r, TKD_MIROSTAT).text,
                          tkd_name_given(r, TKD_ADAPTIVE_TARGET).text);
    }
    if (tkd_feature_is_on(r, TKD_FEATURE_THINKING) &&
        !(r->origins[TKD_THINKING_START_IDS] && r->origins[TKD_THINKING_END_IDS])) {
        TKD_TRY(tkd_cannot_use(r, TKD_THINKING_BUDGET,
                               "needs thinking_start_ids and thinking_end_ids"));
    }
    if (r->origins[TKD_THINKING_MESSAGE_IDS] && !r->origins[TKD_THINKING_END_IDS]) {
        TKD_TRY(tkd_cannot_use(r, TKD_THINKING_MESSAGE_IDS, "needs thinking_end_ids"));
    }
    warn_of_idle_features(r);
    return TOKDRAW_OK;
}
