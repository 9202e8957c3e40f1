/* Finds which watermark is meant, and checks its settings together. Nothing here lets a preset off
 * with a warning, as text that is thought to be marked and is not would be worse than an error. */
#include "params/resolve.h"

#define SCHEME(id) (1u << TKD_WATERMARK_##id)
#define GUMBELS (SCHEME(GUMBEL) | SCHEME(DUAL_KEY_GUMBEL))

/* The schemes that have the parameter. parameters.def lists each one's together. */
static unsigned schemes_of(tkd_param param) {
    if (param == TKD_WATERMARK_CONTEXT_WIDTH) return GUMBELS | SCHEME(GREEN_LIST);
    if (param >= TKD_WATERMARK_KEYS) return SCHEME(SYNTHID);
    return param >= TKD_WATERMARK_HASHING_KEY ? SCHEME(GREEN_LIST) : GUMBELS;
}

static const tkd_param first_setting = TKD_WATERMARK_KEY,
                       last_setting = TKD_WATERMARK_SKIP_FIRST_NGRAM_CALLS;

/* Without watermark_algorithm, it is the first that has every setting that is not at its default.
 */
static tokdraw_status choose_scheme(tkd_resolved *r) {
    int64_t *scheme = &r->values[TKD_WATERMARK_ALGORITHM].integer;
    tkd_param chooser = TKD_WATERMARK_ALGORITHM;
    if (r->origins[chooser] && *scheme == TKD_WATERMARK_NONE) return TOKDRAW_OK;
    unsigned possible = r->origins[chooser] ? 1u << *scheme : ~0u;
    for (tkd_param param = first_setting; param <= last_setting; param++) {
        if (tkd_is_off(param, &r->values[param]) && !(r->origins[param] && r->values[param].lists))
            continue;
        if (!(possible & schemes_of(param))) {
            return TKD_BLAME(r, param, " belongs to another watermark than %s does",
                             tkd_name_given(r, chooser).text);
        }
        if (possible & ~schemes_of(param)) chooser = param;
        possible &= schemes_of(param);
    }
    if (!r->origins[chooser]) return TOKDRAW_OK;
    *scheme = __builtin_ctz(possible);
    r->origins[TKD_WATERMARK_ALGORITHM] = r->origins[chooser];
    return TOKDRAW_OK;
}

static tokdraw_status check_key(tkd_resolved *r, tkd_watermark scheme) {
    tkd_param key = scheme == TKD_WATERMARK_GREEN_LIST ? TKD_WATERMARK_HASHING_KEY
                    : scheme == TKD_WATERMARK_SYNTHID  ? TKD_WATERMARK_KEYS
                                                       : TKD_WATERMARK_KEY;
    if (r->values[key].lists->keys.count) return TOKDRAW_OK;
    if (r->origins[key]) {
        return TKD_BLAME(r, key, " is %s, as in every report and written file; give the key again",
                         "\"" TKD_HIDDEN "\"");
    }
    if (scheme == TKD_WATERMARK_GREEN_LIST) return TOKDRAW_OK; /* it has transformers' default */
    return TKD_BLAME(r, TKD_WATERMARK_ALGORITHM, " needs %s", tkd_param_name(key));
}

static tokdraw_status check_company(tkd_resolved *r, tkd_watermark scheme) {
    static const tkd_param rivals[] = {TKD_NUM_BEAMS, TKD_MIROSTAT, TKD_ADAPTIVE_TARGET};
    /* An adaptive draw steers the distribution, which the Gumbel mark alone leaves as it is. */
    for (size_t i = 0; i < (1u << scheme & GUMBELS ? 1 : TKD_COUNT_OF(rivals)); i++) {
        if (!r->rule_is_on[rivals[i]]) continue;
        return TKD_BLAME(
            r, rivals[i], " does not work with the watermark %s",
            tkd_show_datum(TKD_WATERMARK_ALGORITHM, &r->values[TKD_WATERMARK_ALGORITHM]).text);
    }
    return TOKDRAW_OK;
}

tokdraw_status tkd_settle_watermark(tkd_resolved *r) {
    tkd_datum *values = r->values;
    if (values[TKD_WATERMARKING].integer == false) {
        values[TKD_WATERMARK_ALGORITHM].integer = TKD_WATERMARK_NONE;
        r->origins[TKD_WATERMARK_ALGORITHM] = r->origins[TKD_WATERMARKING];
    }
    TKD_TRY(choose_scheme(r));
    tkd_watermark scheme = (tkd_watermark)values[TKD_WATERMARK_ALGORITHM].integer;
    if (scheme == TKD_WATERMARK_NONE) {
        if (values[TKD_WATERMARKING].integer != true) return TOKDRAW_OK;
        return tkd_cannot_use(r, TKD_WATERMARKING, "is true, but no watermark is set");
    }
    if (scheme != TKD_WATERMARK_SYNTHID && !r->origins[TKD_WATERMARK_CONTEXT_WIDTH])
        values[TKD_WATERMARK_CONTEXT_WIDTH].integer = scheme == TKD_WATERMARK_GREEN_LIST ? 1 : 4;
    if (values[TKD_WATERMARK_DEDUPLICATE_CONTEXTS_MAX_HISTORY].integer == 0) {
        return TKD_BLAME(r, TKD_WATERMARK_DEDUPLICATE_CONTEXTS_MAX_HISTORY, " is 0; allowed: %s",
                         tkd_table[TKD_WATERMARK_DEDUPLICATE_CONTEXTS_MAX_HISTORY].info.range);
    }
    TKD_TRY(check_key(r, scheme));
    return check_company(r, scheme);
}
