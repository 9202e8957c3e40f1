/* In this order: the dialect's clauses, other engines' forms, the order of the stages, the checks,
 * and whether to sample at all. */
#include "params/resolve.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define STAGE_BIT(id) TKD_FEATURE_BIT(TKD_STAGE_##id)
#define OTHER_BIT(id) TKD_FEATURE_BIT(TKD_FEATURE_##id)

/* What a sampler runs on the edited row. */
static const tkd_feature_set row_features = (TKD_FEATURE_BIT(TKD_STAGE_COUNT) - 1) |
                                            OTHER_BIT(DYNATEMP) | OTHER_BIT(MIROSTAT) |
                                            OTHER_BIT(ADAPTIVE_P);

tkd_subject tkd_name_given(const tkd_resolved *r, tkd_param param) {
    const tkd_origin *origin = r->origins[param];
    const tkd_name *name =
        origin ? origin->name : tkd_find_name(tkd_span_of(tkd_param_name(param)));
    return tkd_subject_of(name, origin ? origin->source : &(tkd_source){0});
}

static tkd_shown value_given(const tkd_resolved *r, tkd_param param) {
    return tkd_show_datum(param, &r->values[param]);
}

/* Whether the parameter only tunes its rule, and yet turns it off, as a window of 0 does. */
static bool vetoes(const tkd_resolved *r, tkd_param param) {
    const tkd_param_row *row = &tkd_table[param];
    return row->role == TKD_TUNES && row->is_off && tkd_is_off(param, &r->values[param]);
}

/* To be called after any change of a value that may turn a rule on or off. */
static void update_rules(tkd_resolved *r) {
    bool is_started[TKD_PARAM_COUNT] = {0}, is_vetoed[TKD_PARAM_COUNT] = {0};
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        tkd_param leader = tkd_leader_of(param);
        if (tkd_table[param].role != TKD_TUNES)
            is_started[leader] |= !tkd_is_off(param, &r->values[param]);
        is_vetoed[leader] |= vetoes(r, param);
        r->rule_is_on[leader] = is_started[leader] && !is_vetoed[leader];
    }
    r->features_on = r->rule_is_on[TKD_DYNATEMP_RANGE] ? STAGE_BIT(TEMPERATURE) : 0;
    if (r->rule_is_on[TKD_TOP_P_DECAY]) r->features_on |= STAGE_BIT(TOP_P);
    for (int feature = 0; feature < TKD_FEATURE_COUNT; feature++) {
        if (r->rule_is_on[tkd_features[feature].leader]) r->features_on |= TKD_FEATURE_BIT(feature);
    }
}

static bool feature_is_on(const tkd_resolved *r, int feature) {
    return r->features_on & TKD_FEATURE_BIT(feature);
}

/* Returns these features to their defaults, with a warning for each that is on. */
static void switch_off(tkd_resolved *r, tkd_feature_set features, const char *reason) {
    for (int feature = 0; feature < TKD_FEATURE_COUNT; feature++) {
        tkd_param leader = tkd_features[feature].leader;
        if (!(features & TKD_FEATURE_BIT(feature)) || !r->rule_is_on[leader]) continue;
        const char *verb = feature == TKD_FEATURE_PENALTIES
                               ? "(repetition_penalty, frequency_penalty, presence_penalty) are"
                               : "is";
        tkd_warn(&r->warnings, "%s %s off: %s", tkd_features[feature].name, verb, reason);
        for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
            if (tkd_leader_of(param) == leader) r->values[param] = tkd_table[param].initial;
        }
    }
    update_rules(r);
}

tokdraw_status tkd_cannot_use(tkd_resolved *r, tkd_param param, const char *reason) {
    if (!r->origins[param] || !r->origins[param]->source->is_preset) {
        return TKD_BLAME(r, param, " %s", reason);
    }
    TKD_WARN_OF(r, param, " %s; it is skipped", reason);
    r->values[param] = tkd_table[param].initial;
    update_rules(r);
    return TOKDRAW_OK;
}

/* Whether `a` was given in a later source than `b`. Being given is later than not being given. */
static bool is_later(const tkd_resolved *r, tkd_param a, tkd_param b) {
    const tkd_origin *first = r->origins[b], *second = r->origins[a];
    return second && (!first || second->source->rank > first->source->rank);
}

static tkd_param later_of(const tkd_resolved *r, tkd_param a, tkd_param b) {
    return is_later(r, b, a) ? b : a;
}

/* A later source may override in silence. */
static void warn_of_loser(tkd_resolved *r, tkd_param loser, tkd_param winner) {
    if (!r->origins[loser] || is_later(r, winner, loser)) return;
    TKD_WARN_OF(r, loser, " is not used, because %s is given too", tkd_param_name(winner));
}

/* Gives a parameter the value of another that stands for it, unless it has a better one. */
static void stand_in(tkd_resolved *r, tkd_param other, tkd_param param) {
    if (tkd_is_off(other, &r->values[other]) || is_later(r, param, other)) return;
    if (is_later(r, other, param) || tkd_is_off(param, &r->values[param])) {
        warn_of_loser(r, param, other);
        r->values[param] = r->values[other];
        r->origins[param] = r->origins[other];
    } else if (!tkd_same_datum(&r->values[param], &r->values[other])) {
        warn_of_loser(r, other, param);
    }
}

static tokdraw_status check_range(tkd_resolved *r, tkd_param param) {
    const tkd_param_row *row = &tkd_table[param];
    double amount = tkd_amount_of(param, &r->values[param]);
    bool starts_early = row->type == TKD_TYPE_PAIR && r->values[param].integer < 0;
    if (row->low == row->high || (amount >= row->low && amount <= row->high && !starts_early)) {
        return TOKDRAW_OK;
    }
    bool beyond_float = amount > 0 ? row->high == FLT_MAX && !starts_early : amount < -FLT_MAX;
    return TKD_BLAME(r, param, " = %s is out of range; allowed: %s%s", value_given(r, param).text,
                     row->info.range, beyond_float ? ", within what a 32-bit float holds" : "");
}

/* The dialect */

/* A value keeps the meaning that it has in the preset that it came from. */
static const tkd_dialect *dialect_of(const tkd_resolved *r, tkd_param param) {
    const tkd_dialect *implied = r->origins[param]->source->dialect;
    return implied ? implied : r->dialect;
}

static void set_amount(tkd_resolved *r, tkd_param param, double amount) {
    if (tkd_table[param].type == TKD_TYPE_NUMBER) {
        r->values[param].number = amount;
    } else {
        r->values[param].integer = (int64_t)amount;
    }
}

/* The lists that were given stay as they are, so a change needs a copy. */
static bool replace_lists(tkd_resolved *r, tkd_param param, tkd_lists lists) {
    return (r->values[param].lists = tkd_arena_copy(r->warnings.arena, &lists, 1, sizeof lists));
}

/* Holds a number, or each bias, to the clause's range. */
static tokdraw_status apply_range(tkd_resolved *r, const tkd_clause *clause) {
    tkd_param param = clause->param;
    tkd_datum *value = &r->values[param];
    double *amounts = &value->number;
    if (value->lists) {
        tkd_lists held = *value->lists;
        amounts = held.biases =
            tkd_arena_copy(r->warnings.arena, held.biases, held.ids.count, sizeof *amounts);
        if (!amounts || !replace_lists(r, param, held)) return TKD_FAIL_MEMORY(r->error);
    }
    for (size_t i = 0; i < (value->lists ? value->lists->ids.count : 1); i++) {
        double held = fmax(clause->low, fmin(amounts[i], clause->high));
        if (clause->kind == TKD_CLAUSE_CLAMP && amounts[i] > -INFINITY) amounts[i] = held;
        if (clause->kind == TKD_CLAUSE_CLAMP || amounts[i] == held) continue;
        return TKD_BLAME(r, param, " = %s is out of range; allowed in the %s dialect: %s to %s",
                         tkd_show_number(amounts[i]).text, dialect_of(r, param)->name,
                         tkd_show_number(clause->low).text, tkd_show_number(clause->high).text);
    }
    if (tkd_same_datum(value, &r->origins[param]->datum)) return TOKDRAW_OK;
    TKD_WARN_OF(r, param, " is clamped to %s either way", tkd_show_number(clause->high).text);
    return TOKDRAW_OK;
}

static tokdraw_status apply_clause(tkd_resolved *r, const tkd_clause *clause) {
    tkd_param param = clause->param;
    double amount = tkd_amount_of(param, &r->values[param]);
    char reason[256];
    if (clause->spelling && !tkd_is_among(r->origins[param]->name->spelling, clause->spelling)) {
        return TOKDRAW_OK;
    }
    switch (clause->kind) {
    case TKD_CLAUSE_MEANS:
        if (amount >= clause->low && amount <= clause->high) set_amount(r, param, clause->result);
        break;
    case TKD_CLAUSE_UNIT: set_amount(r, param, amount / clause->result); break;
    case TKD_CLAUSE_RANGE:
    case TKD_CLAUSE_CLAMP: return apply_range(r, clause);
    case TKD_CLAUSE_STANDS_FOR:
        if (tkd_is_off(param, &r->values[param])) break;
        stand_in(r, param, clause->other);
        r->values[param] = tkd_table[param].initial;
        r->origins[param] = NULL;
        break;
    case TKD_CLAUSE_ALSO_SETS:
        if (r->origins[clause->other]) break;
        r->is_lent[param] = true;
        r->values[clause->other] = r->values[param];
        if (clause->result != 0) set_amount(r, clause->other, clause->result);
        return check_range(r, param);
    case TKD_CLAUSE_UNSUPPORTED:
        snprintf(reason, sizeof reason, "= %s is not supported in the %s dialect (only 0 is)",
                 value_given(r, param).text, dialect_of(r, param)->name);
        return amount != 0 ? tkd_cannot_use(r, param, reason) : TOKDRAW_OK;
    default: break;
    }
    return TOKDRAW_OK;
}

static tokdraw_status apply_dialect(tkd_resolved *r) {
    for (const tkd_clause *clause = r->dialect->clauses; clause->kind; clause++) {
        if (clause->kind == TKD_CLAUSE_DEFAULT && !r->origins[clause->param]) {
            set_amount(r, clause->param, clause->result);
        }
    }
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        if (!r->origins[param]) continue;
        for (const tkd_clause *clause = dialect_of(r, param)->clauses; clause->kind; clause++) {
            if (clause->param == param && r->origins[param]) TKD_TRY(apply_clause(r, clause));
        }
    }
    return TOKDRAW_OK;
}

/* Other engines' forms */

static tokdraw_status move_stop_ids(tkd_resolved *r) {
    tkd_lists stop = *r->values[TKD_STOP].lists;
    tkd_id_list given = r->values[TKD_STOP_TOKEN_IDS].lists->ids;
    if (!stop.ids.count) return TOKDRAW_OK;
    size_t count = given.count + stop.ids.count;
    int32_t *ids = tkd_arena_array(r->warnings.arena, count, sizeof *ids);
    if (!ids || !replace_lists(r, TKD_STOP, (tkd_lists){.strings = stop.strings}) ||
        !replace_lists(r, TKD_STOP_TOKEN_IDS, (tkd_lists){.ids = {ids, count}})) {
        return TKD_FAIL_MEMORY(r->error);
    }
    for (size_t i = 0; i < count; i++)
        ids[i] = i < given.count ? given.ids[i] : stop.ids.ids[i - given.count];
    if (!given.count) r->origins[TKD_STOP_TOKEN_IDS] = r->origins[TKD_STOP];
    return TOKDRAW_OK;
}

static tokdraw_status rewrite_logprobs(tkd_resolved *r) {
    int64_t count = r->values[TKD_LOGPROBS].integer;
    stand_in(r, TKD_POST_SAMPLING_PROBS, TKD_LOGPROBS_MODE);
    if (r->origins[TKD_LOGPROBS] && r->values[TKD_TOP_LOGPROBS].integer == -1 &&
        !is_later(r, TKD_TOP_LOGPROBS, TKD_LOGPROBS)) {
        r->values[TKD_TOP_LOGPROBS].integer = count;
        r->origins[TKD_TOP_LOGPROBS] = r->origins[TKD_LOGPROBS];
    } else if (count > 1 && count != r->values[TKD_TOP_LOGPROBS].integer) { /* 1 may be "true" */
        warn_of_loser(r, TKD_LOGPROBS, TKD_TOP_LOGPROBS);
    }
    return check_range(r, TKD_LOGPROBS);
}

/* A bound that neither the user nor the dialect gave is the temperature. So is the upper bound
 * beside dynamic_temperature_low, a name from the time when that was the only bound. */
static tkd_param bound_or_temperature(const tkd_resolved *r, tkd_param bound) {
    const tkd_origin *low = r->origins[TKD_DYNATEMP_MIN];
    bool is_old = low && tkd_is_among(low->name->spelling, "dynamic_temperature_low");
    return r->origins[bound] || (r->values[bound].number != 0 && !is_old) ? bound : TKD_TEMPERATURE;
}

/* Dynamic temperature by its two bounds becomes their midpoint and half their span. */
static tokdraw_status rewrite_bounds(tkd_resolved *r) {
    tkd_datum *v = r->values;
    tkd_param bounds = later_of(r, TKD_DYNATEMP_MIN, TKD_DYNATEMP_MAX);
    tkd_param lower = bound_or_temperature(r, TKD_DYNATEMP_MIN);
    tkd_param upper = bound_or_temperature(r, TKD_DYNATEMP_MAX);
    double low = v[lower].number, high = v[upper].number;
    if (!v[TKD_DYNATEMP].integer) {
        if (!is_later(r, TKD_DYNATEMP_RANGE, TKD_DYNATEMP)) v[TKD_DYNATEMP_RANGE].number = 0;
        if (r->origins[bounds] && !r->origins[TKD_DYNATEMP] && low != high) {
            TKD_WARN_OF(r, bounds, " does nothing without %s", "dynamic_temperature");
        }
        return TOKDRAW_OK;
    }
    if (!r->origins[bounds]) {
        if (!r->origins[TKD_DYNATEMP] || v[TKD_DYNATEMP_RANGE].number != 0) return TOKDRAW_OK;
        return tkd_cannot_use(r, TKD_DYNATEMP, "needs dynatemp_min and dynatemp_max");
    }
    /* Engines that have no switch give equal bounds for off. */
    if (!r->origins[TKD_DYNATEMP] && low == high) return TOKDRAW_OK;

    tkd_param plain = later_of(r, TKD_TEMPERATURE, TKD_DYNATEMP_RANGE);
    const tkd_origin *origin = r->origins[bounds];
    if (is_later(r, plain, later_of(r, bounds, TKD_DYNATEMP))) {
        TKD_WARN_OF(r, plain, " replaces the dynamic temperature bounds of %s",
                    tkd_show_label(tkd_span_of(origin->source->label)).text);
        return TOKDRAW_OK;
    }
    TKD_TRY(check_range(r, lower));
    TKD_TRY(check_range(r, upper));
    if (low > high) {
        return TKD_BLAME(r, lower, " = %s is above %s = %s", value_given(r, lower).text,
                         tkd_name_given(r, upper).text, value_given(r, upper).text);
    }
    /* A front end's preset holds a temperature whether it is used or not. */
    bool is_used =
        lower == plain || upper == plain || v[TKD_TEMPERATURE].number == (low + high) / 2;
    if (!is_used && !origin->source->is_preset) warn_of_loser(r, plain, bounds);
    v[TKD_TEMPERATURE].number = (low + high) / 2;
    v[TKD_DYNATEMP_RANGE].number = (high - low) / 2;
    r->origins[TKD_TEMPERATURE] = r->origins[TKD_DYNATEMP_RANGE] = origin;
    return TOKDRAW_OK;
}

/* A count of new tokens wins over a length that includes the prompt. */
static void prefer_tokens(tkd_resolved *r, tkd_param tokens, tkd_param length) {
    if (!r->origins[tokens] || tkd_is_off(length, &r->values[length])) return;
    warn_of_loser(r, length, tokens);
    r->values[length] = tkd_table[length].initial;
}

/* The order of the stages */

static void place_stage(tkd_resolved *r, int stage) {
    if (stage >= TKD_STAGE_COUNT || r->placed & TKD_FEATURE_BIT(stage)) return;
    r->order[r->placed_count++] = (uint8_t)stage;
    r->placed |= TKD_FEATURE_BIT(stage);
}

/* The latest source wins, and within a source the first of these forms. A front end's preset has
 * one for each of its back ends, so only elsewhere is a second one worth a warning. */
static tkd_param choose_order_form(tkd_resolved *r) {
    static const tkd_param forms[] = {TKD_SAMPLER_PRIORITY, TKD_SAMPLERS, TKD_SAMPLER_ORDER};
    tkd_param chosen = TKD_ORDER;
    for (size_t i = 0; i < TKD_COUNT_OF(forms); i++) {
        chosen = later_of(r, chosen, forms[i]);
        const tkd_origin *origin = r->origins[forms[i]];
        if (chosen == forms[i] || !origin || origin->source->is_preset) continue;
        warn_of_loser(r, forms[i], chosen);
    }
    return chosen;
}

/* Places the stages of a list, and returns the features that it names. */
static tkd_feature_set place_listed(tkd_resolved *r, tkd_id_list list) {
    tkd_feature_set listed = 0;
    for (size_t i = 0; i < list.count; i++) listed |= TKD_FEATURE_BIT(list.ids[i]);
    /* text-generation-webui has one place for each kind of temperature. */
    bool dynamic = listed & r->features_on & OTHER_BIT(DYNATEMP);
    for (size_t i = 0; i < list.count; i++) {
        if (dynamic && list.ids[i] == TKD_STAGE_TEMPERATURE) continue;
        place_stage(r, dynamic && list.ids[i] == TKD_FEATURE_DYNATEMP ? TKD_STAGE_TEMPERATURE
                                                                      : list.ids[i]);
    }
    listed |= r->placed;
    return listed & STAGE_BIT(TEMPERATURE) ? listed | OTHER_BIT(DYNATEMP) : listed;
}

/* Another engine may run a penalty among its stages, which tokdraw cannot. */
static void warn_of_late_edits(tkd_resolved *r, tkd_param form, tkd_id_list list) {
    const char *earlier_stage = NULL;
    for (size_t i = 0; i < list.count; i++) {
        int feature = list.ids[i];
        if (!feature_is_on(r, feature)) continue;
        if (feature < TKD_STAGE_COUNT) earlier_stage = tkd_features[feature].name;
        if (!earlier_stage || row_features & TKD_FEATURE_BIT(feature)) continue;
        TKD_WARN_OF(r, form, " puts %s after %s, but edits always come before the stages",
                    tkd_features[feature].name, earlier_stage);
    }
}

static tokdraw_status follow_list(tkd_resolved *r, tkd_param form, int32_t vocab_size) {
    tkd_feature_set listed = place_listed(r, r->values[form].lists->ids);
    tkd_unlisted unlisted = form == TKD_ORDER ? TKD_UNLISTED_IS_ERROR : TKD_UNLISTED_FOLLOWS;
    if (form == TKD_SAMPLERS) unlisted = dialect_of(r, form)->unlisted;
    if (r->values[TKD_TOP_K].integer >= vocab_size) listed |= STAGE_BIT(TOP_K);
    for (int stage = 0; unlisted == TKD_UNLISTED_IS_ERROR && stage < TKD_STAGE_COUNT; stage++) {
        if (!feature_is_on(r, stage) || listed & TKD_FEATURE_BIT(stage)) continue;
        return TKD_BLAME(r, form, " leaves out %s, which is on; add it, or turn it off%s",
                         tkd_features[stage].name,
                         form == TKD_SAMPLERS ? " as the llama.cpp dialect would" : "");
    }
    if (unlisted == TKD_UNLISTED_IS_OFF && !r->rule_is_on[TKD_MIROSTAT]) {
        switch_off(r, ~listed, "samplers does not name it");
    }
    warn_of_late_edits(r, form, r->values[form].lists->ids);
    return TOKDRAW_OK;
}

static tokdraw_status settle_order(tkd_resolved *r, int32_t vocab_size) {
    bool defers =
        r->values[TKD_TEMPERATURE_LAST].integer && !is_later(r, TKD_ORDER, TKD_TEMPERATURE_LAST);
    tkd_feature_set last = r->placed = defers ? STAGE_BIT(TEMPERATURE) | STAGE_BIT(SMOOTHING) : 0;
    tkd_param form = choose_order_form(r);
    if (r->origins[form]) TKD_TRY(follow_list(r, form, vocab_size));
    for (size_t i = 0; i < r->dialect->order_count; i++) place_stage(r, r->dialect->order[i]);
    for (int stage = 0; stage < TKD_STAGE_COUNT; stage++) place_stage(r, stage);
    r->placed &= ~last;
    place_stage(r, TKD_STAGE_TEMPERATURE);
    place_stage(r, TKD_STAGE_SMOOTHING);
    return TOKDRAW_OK;
}

/* A temperature of 0 ends the order, but an XTC that would follow still runs, just before it. */
static void list_stages(tkd_resolved *r) {
    for (size_t i = 0; i < TKD_STAGE_COUNT; i++) {
        bool ends = r->order[i] == TKD_STAGE_TEMPERATURE && tkd_takes_best(r);
        if (ends && feature_is_on(r, TKD_STAGE_XTC) && !memchr(r->order, TKD_STAGE_XTC, i)) {
            r->stages[r->stage_count++] = TKD_STAGE_XTC;
        }
        if (feature_is_on(r, r->order[i])) r->stages[r->stage_count++] = r->order[i];
        if (ends) return;
    }
}

/* The checks */

static tokdraw_status check_not_above(tkd_resolved *r, tkd_param least, tkd_param most) {
    int64_t low = r->values[least].integer, high = r->values[most].integer;
    if (high < 0 || low <= high) return TOKDRAW_OK;
    return TKD_BLAME(r, least, " = %s is above %s = %s", value_given(r, least).text,
                     tkd_name_given(r, most).text, value_given(r, most).text);
}

/* For a parameter that asks for something of a rule that is off. Whoever turned the rule off by
 * name, as presets do, knows that. */
static void warn_of_idle(tkd_resolved *r, tkd_param param) {
    bool only_tunes = tkd_table[param].role == TKD_TUNES;
    for (tkd_param other = 0; other < TKD_PARAM_COUNT; other++) {
        if (tkd_leader_of(other) != tkd_leader_of(param)) continue;
        if (only_tunes && r->origins[other] && tkd_table[other].role != TKD_TUNES) return;
        if (only_tunes || !vetoes(r, other)) continue;
        TKD_WARN_OF(r, param, " does nothing, because %s is %s; allowed: %s", tkd_param_name(other),
                    value_given(r, other).text, tkd_table[other].info.range);
        return;
    }
    if (r->is_lent[param] || tkd_same_datum(&r->values[param], &tkd_table[param].initial)) return;
    for (const tkd_clause *clause = r->dialect->clauses; clause->kind; clause++) {
        bool is_default = clause->kind == TKD_CLAUSE_DEFAULT && clause->param == param;
        if (is_default && clause->result == tkd_amount_of(param, &r->values[param])) return;
    }
    TKD_WARN_OF(r, param, " does nothing without %s", tkd_param_name(tkd_leader_of(param)));
}

static tokdraw_status check_abilities(tkd_resolved *r, uint32_t declared) {
    static const struct {
        tkd_param param;
        uint32_t ability;
        const char *reason;
    } needs[] = {
        {TKD_TOKEN_HEALING, TOKDRAW_CAN_HEAL,
         "is not supported here: it needs an engine that can shorten its prompt"},
        {TKD_BANNED_STRINGS, TOKDRAW_CAN_BACKTRACK,
         "is not supported here: it needs an engine that can take tokens back, unlike bad_words"},
        {TKD_NUM_BEAMS, TOKDRAW_CAN_SEARCH_BEAMS,
         "is not supported here: it needs an engine that runs beam search"}};
    for (size_t i = 0; i < TKD_COUNT_OF(needs); i++) {
        if (!r->rule_is_on[needs[i].param] || declared & needs[i].ability) continue;
        TKD_TRY(tkd_cannot_use(r, needs[i].param, needs[i].reason));
    }
    return TOKDRAW_OK;
}

static tokdraw_status check_values(tkd_resolved *r) {
    const bool *on = r->rule_is_on;
    if (r->origins[TKD_THINKING_MESSAGE_IDS] && !r->origins[TKD_THINKING_END_IDS]) {
        TKD_TRY(tkd_cannot_use(r, TKD_THINKING_MESSAGE_IDS, "needs thinking_end_ids"));
    }
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        if (!r->origins[param] || !tkd_table[param].is_plain) continue;
        if (!tkd_is_idle(r, param)) {
            TKD_TRY(check_range(r, param));
        } else if (!tkd_is_off(param, &r->values[param])) {
            warn_of_idle(r, param);
        }
    }
    TKD_TRY(check_not_above(r, TKD_MIN_TOKENS, TKD_MAX_TOKENS));
    TKD_TRY(check_not_above(r, TKD_MIN_LENGTH, TKD_MAX_LENGTH));
    if (on[TKD_LOOP_MAX_PATTERN_SIZE])
        TKD_TRY(check_not_above(r, TKD_LOOP_MIN_PATTERN_SIZE, TKD_LOOP_MAX_PATTERN_SIZE));
    static const tkd_param beamless[] = {TKD_MIROSTAT, TKD_ADAPTIVE_TARGET, TKD_BANNED_STRINGS};
    for (size_t i = 0; on[TKD_NUM_BEAMS] && i < TKD_COUNT_OF(beamless); i++) {
        if (on[beamless[i]])
            return TKD_BLAME(r, beamless[i], " does not work with %s", "num_beams");
    }
    if (on[TKD_MIROSTAT] && on[TKD_ADAPTIVE_TARGET]) {
        return TKD_BLAME(r, TKD_MIROSTAT, " and %s each replace the draw; turn one of them off",
                         tkd_name_given(r, TKD_ADAPTIVE_TARGET).text);
    }
    if (on[TKD_FORCED_EOS_TOKEN_ID] && !on[TKD_MAX_TOKENS] && !on[TKD_MAX_LENGTH]) {
        TKD_WARN_OF(r, TKD_FORCED_EOS_TOKEN_ID, " does nothing without %s",
                    "max_tokens or max_length");
    }
    bool has_tags = r->origins[TKD_THINKING_START_IDS] && r->origins[TKD_THINKING_END_IDS];
    if (!on[TKD_THINKING_BUDGET] || has_tags) return TOKDRAW_OK;
    return tkd_cannot_use(r, TKD_THINKING_BUDGET, "needs thinking_start_ids and thinking_end_ids");
}

/* Sampling, or taking the best token */

static tkd_subject name_features(tkd_feature_set features) {
    tkd_subject names = {""};
    for (int feature = 0; feature < TKD_FEATURE_COUNT; feature++) {
        if (!(features & TKD_FEATURE_BIT(feature))) continue;
        size_t length = strlen(names.text);
        snprintf(names.text + length, sizeof names.text - length, length ? ", %s" : "%s",
                 tkd_features[feature].name);
    }
    return names;
}

/* Whether the dialect, or do_sample, rules out sampling. */
static bool is_told_not_to_sample(tkd_resolved *r) {
    tkd_sampling sampling = r->dialect->sampling;
    tkd_feature_set on = r->features_on & row_features, given = 0;
    if (r->values[TKD_DO_SAMPLE].integer == true) return false;
    if (sampling == TKD_SAMPLES_IF_STAGE_ON) return !on;
    if (r->origins[TKD_DO_SAMPLE]) return !is_later(r, TKD_TEMPERATURE, TKD_DO_SAMPLE);
    if (sampling == TKD_SAMPLES_UNLESS_TOLD || tkd_takes_best(r)) return false;
    for (int feature = 0; feature < TKD_FEATURE_COUNT; feature++) {
        if (r->origins[tkd_features[feature].leader]) given |= TKD_FEATURE_BIT(feature);
    }
    if (sampling == TKD_SAMPLES_IF_STAGE_GIVEN) return !(given & row_features);
    if (on) {
        tkd_warn(&r->warnings,
                 "do_sample is not set, so transformers would take the best token; tokdraw "
                 "samples, because these are on: %s",
                 name_features(on).text);
    } else if (r->origins[TKD_TEMPERATURE]) {
        tkd_warn(&r->warnings, "do_sample is not set and no stage is on, so the best token is "
                               "taken; set do_sample to sample at temperature 1");
    }
    return !on;
}

/* Only XTC and typical can drop the best token. So at a temperature of 0 the token depends on
 * those, where they run, and on the stages before them. */
static tkd_feature_set idle_when_greedy(const tkd_resolved *r) {
    tkd_feature_set earlier = 0, effective = STAGE_BIT(XTC);
    for (size_t i = 0; r->order[i] != TKD_STAGE_TEMPERATURE; i++) {
        earlier |= TKD_FEATURE_BIT(r->order[i]);
        if (r->order[i] == TKD_STAGE_TYPICAL_P && r->rule_is_on[TKD_TYPICAL_P])
            effective |= earlier;
    }
    if (feature_is_on(r, TKD_STAGE_XTC)) effective |= earlier;
    if (tkd_takes_best(r)) effective |= STAGE_BIT(TEMPERATURE);
    return r->features_on & row_features & ~effective;
}

/* A beam search samples only if something asks for that, as a temperature of 1 does. */
static bool settle_plain_beams(tkd_resolved *r, bool is_told_not_to) {
    int64_t *samples = &r->values[TKD_SAMPLE_BEAMS].integer;
    if (!r->rule_is_on[TKD_NUM_BEAMS]) return false;
    bool is_asked = r->features_on & row_features || r->origins[TKD_TEMPERATURE] ||
                    r->values[TKD_DO_SAMPLE].integer == true;
    *samples =
        !is_told_not_to && !tkd_takes_best(r) && (*samples == TKD_UNSET ? is_asked : *samples);
    if (*samples) return false;
    tkd_feature_set unused =
        r->features_on & row_features & ~(tkd_takes_best(r) ? STAGE_BIT(TEMPERATURE) : 0);
    if (unused)
        TKD_WARN_OF(r, TKD_NUM_BEAMS, " does not sample here, so these do nothing: %s",
                    name_features(unused).text);
    return true;
}

static void settle_sampling(tkd_resolved *r) {
    bool is_told = is_told_not_to_sample(r), is_search = settle_plain_beams(r, is_told);
    tkd_param cause = is_told ? TKD_DO_SAMPLE : TKD_TEMPERATURE;
    tkd_feature_set idle = is_told || tkd_takes_best(r) ? idle_when_greedy(r) : 0;
    if (idle && !is_search) {
        TKD_WARN_OF(r, cause, " is %s, so the best token is taken and these do nothing: %s",
                    value_given(r, cause).text, name_features(idle).text);
    }
    if (!is_told && !is_search) return;
    r->values[TKD_TEMPERATURE].number = r->values[TKD_DYNATEMP_RANGE].number = 0;
    r->origins[TKD_TEMPERATURE] = r->origins[TKD_DO_SAMPLE];
    update_rules(r);
}

tokdraw_status tkd_resolve(tkd_resolved *r, const tokdraw_params *params, int32_t vocab_size,
                           tkd_arena *arena, tokdraw_error *error) {
    const tkd_given *given = &params->given;
    r->dialect = given->dialect ? given->dialect : &tkd_dialects[TKD_OWN_DIALECT];
    for (tkd_param param = 0; param < TKD_PARAM_COUNT; param++) {
        r->origins[param] = given->origins[param];
        r->values[param] = r->origins[param] ? r->origins[param]->datum : tkd_table[param].initial;
    }
    r->warnings = given->warnings;
    r->warnings.arena = arena;
    r->error = error;

    TKD_TRY(apply_dialect(r));
    TKD_TRY(move_stop_ids(r));
    TKD_TRY(rewrite_logprobs(r));
    TKD_TRY(rewrite_bounds(r));
    prefer_tokens(r, TKD_MAX_TOKENS, TKD_MAX_LENGTH);
    prefer_tokens(r, TKD_MIN_TOKENS, TKD_MIN_LENGTH);
    update_rules(r);
    if (r->dialect->mirostat_runs_alone && r->rule_is_on[TKD_MIROSTAT]) {
        switch_off(r, ~(STAGE_BIT(TEMPERATURE) | OTHER_BIT(MIROSTAT)),
                   "with mirostat, llama.cpp applies only bias and temperature");
    }
    TKD_TRY(check_abilities(r, params->abilities));
    TKD_TRY(tkd_settle_watermark(r));
    update_rules(r);
    TKD_TRY(settle_order(r, vocab_size));
    TKD_TRY(check_values(r));
    settle_sampling(r);
    if (tkd_takes_best(r) && r->values[TKD_WATERMARK_ALGORITHM].integer >= TKD_WATERMARK_GUMBEL)
        TKD_WARN_OF(r, TKD_WATERMARK_ALGORITHM, " marks nothing, %s", "as the best token is taken");
    if (r->values[TKD_TOP_K].integer >= vocab_size) {
        r->values[TKD_TOP_K].integer = 0;
        update_rules(r);
    }
    list_stages(r);
    return r->warnings.out_of_memory ? TKD_FAIL_MEMORY(error) : TOKDRAW_OK;
}
