#include "defaults.h"

#include "host.h"
#include "text/writer.h"

typedef struct flag {
    const char *parameter, *name;
    const char *off; /* for a cut that llama.cpp turns on by itself */
} flag;

static const flag flags[] = {
    {"temperature", "--temp", "1"},
    {"top_k", "--top-k", "0"},
    {"top_p", "--top-p", "1"},
    {"min_p", "--min-p", "0"},
    {"typical_p", "--typical", NULL},
    {"top_n_sigma", "--top-nsigma", NULL},
    {"dynatemp_range", "--dynatemp-range", NULL},
    {"dynatemp_exponent", "--dynatemp-exp", NULL},
    {"xtc_probability", "--xtc-probability", NULL},
    {"xtc_threshold", "--xtc-threshold", NULL},
    {"seed", "--seed", NULL},
    {"mirostat", "--mirostat", NULL},
    {"mirostat_tau", "--mirostat-ent", NULL},
    {"mirostat_eta", "--mirostat-lr", NULL},
    {"adaptive_target", "--adaptive-target", NULL},
    {"adaptive_decay", "--adaptive-decay", NULL},
    {"repetition_penalty", "--repeat-penalty", NULL},
    {"frequency_penalty", "--frequency-penalty", NULL},
    {"presence_penalty", "--presence-penalty", NULL},
    {"penalty_last_n", "--repeat-last-n", NULL},
    {"dry_multiplier", "--dry-multiplier", NULL},
    {"dry_base", "--dry-base", NULL},
    {"dry_allowed_length", "--dry-allowed-length", NULL},
    {"dry_penalty_last_n", "--dry-penalty-last-n", NULL},
};
enum { FLAG_COUNT = sizeof flags / sizeof *flags };

/* These have no flag that gives a request the same default. */
static const char left_to_llama[] =
    "min_keep choice_index dry_sequence_breakers logit_bias ban_eos "
    "ignore_eos max_tokens max_length stop top_logprobs logprobs_mode";

/* In llama.cpp's own order. */
static const char stages[] = "top_n_sigma top_k typical_p top_p min_p xtc temperature";

bool is_llamas_own(tkd_span name) {
    for (size_t i = 0; i < FLAG_COUNT; i++)
        if (tkd_spells(name, flags[i].parameter)) return true;
    return tkd_is_among(name, left_to_llama) || tkd_is_among(name, stages) ||
           tkd_spells(name, "order");
}

/* Words with spaces between them. They last as long as the process. */
static tkd_buffer arguments, not_taken;

static void add_word(tkd_buffer *words, const char *word) {
    if (words->length) tkd_put(words, " ");
    if (!tkd_put(words, word)) refuse("out of memory");
}

static const tkd_value *given_value(const tkd_value *report, const char *parameter) {
    const tkd_value *settings = tkd_get(report, "settings");
    for (size_t i = 0; i < settings->count; i++)
        if (tkd_spells(tkd_text_of(tkd_get(&settings->items[i], "name")), parameter))
            return tkd_get(&settings->items[i], "value");
    return NULL;
}

static void add_flag(flag which, const tkd_value *report) {
    /* The plain parameters leave out what is off or idle. */
    const tkd_value *plain = tkd_get(tkd_get(report, "params"), which.parameter);
    if (!given_value(report, which.parameter)) return;
    tkd_buffer value = {0};
    if (plain->kind != TKD_NULL) tkd_json_value(&value, NULL, plain);
    const char *text = value.length ? value.bytes : which.off;
    if (text) {
        add_word(&arguments, which.name);
        add_word(&arguments, text);
    }
    tkd_buffer_free(&value);
}

static void add_sampler(tkd_buffer *samplers, tkd_span stage) {
    if (tkd_spells(stage, "typical_p")) stage = tkd_span_of("typ_p");
    tkd_put(samplers, ";");
    tkd_put_bytes(samplers, stage.bytes, stage.length);
}

/* The stages that the order leaves out follow it, so that a request can still turn them on. */
static void add_samplers(const tkd_value *plain) {
    const tkd_value *order = tkd_get(plain, "order");
    bool has_adaptive_p = tkd_get(plain, "adaptive_target")->kind != TKD_NULL;
    if (order->kind != TKD_LIST && !has_adaptive_p) return;
    tkd_buffer samplers = {0};
    tkd_put(&samplers, "penalties;dry");
    for (size_t i = 0; i < order->count; i++)
        if (tkd_is_among(tkd_text_of(&order->items[i]), stages))
            add_sampler(&samplers, tkd_text_of(&order->items[i]));
    for (tkd_span rest = tkd_span_of(stages), stage; tkd_next_word(&rest, " ", &stage);)
        if (index_in(order, stage) == order->count) add_sampler(&samplers, stage);
    if (!tkd_put(&samplers, has_adaptive_p ? ";adaptive_p" : "")) refuse("out of memory");
    add_word(&arguments, "--samplers");
    add_word(&arguments, samplers.bytes);
    tkd_buffer_free(&samplers);
}

size_t index_in(const tkd_value *order, tkd_span stage) {
    size_t index = 0;
    while (index < order->count && !tkd_same_name(tkd_text_of(&order->items[index]), stage))
        index++;
    return index;
}

/* Recent llama.cpp has no window of everything. */
static void check_window(const tkd_value *report, const char *window, const char *its_rules) {
    const tkd_value *given = given_value(report, window);
    if (given && given->kind == TKD_INTEGER && given->integer < 0 &&
        tkd_member(tkd_get(report, "params"), its_rules))
        add_word(&not_taken, window);
}

void defaults_load(const tkd_value *report) {
    const tkd_value *plain = tkd_get(report, "params");
    for (size_t i = 0; i < FLAG_COUNT; i++) add_flag(flags[i], report);
    add_samplers(plain);
    check_window(report, "penalty_last_n", "repetition_penalty frequency_penalty presence_penalty");
    check_window(report, "dry_penalty_last_n", "dry_multiplier");
    for (size_t i = 0; i < plain->count; i++) {
        tkd_span name = tkd_key_at(plain, i);
        if (!tkd_is_among(name, left_to_llama)) continue;
        add_word(&not_taken, "");
        tkd_put_bytes(&not_taken, name.bytes, name.length);
    }
}

void defaults_log(void) {
    if (arguments.length)
        log_once(GGML_LOG_LEVEL_INFO, "unless a flag or a request says otherwise: %s",
                 arguments.bytes);
    if (not_taken.length)
        log_once(GGML_LOG_LEVEL_WARN, "not taken, so give them to llama.cpp itself: %s",
                 not_taken.bytes);
}

static bool has_argument(int count, char **given, const char *name) {
    for (int i = 1; i < count; i++)
        if (!strcmp(given[i], name)) return true;
    return false;
}

/* The last of two flags wins, but with a warning, so one that the user has given is left out. */
EXPORT bool common_params_parse(int count, char **given, struct common_params *params, int program,
                                void (*print_usage)(int, char **)) {
    const stock_calls *calls = stock();
    char *words = strdup(tkd_contents(&arguments).bytes), *rest = NULL;
    char **all = calloc((size_t)count + 2 * ((size_t)FLAG_COUNT + 1) + 1, sizeof *all);
    if (!words || !all) refuse("out of memory");
    int total = 0;
    all[total++] = given[0];
    for (char *name = strtok_r(words, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *value = strtok_r(NULL, " ", &rest);
        if (has_argument(count, given, name)) continue;
        all[total++] = name;
        all[total++] = value;
    }
    for (int i = 1; i < count; i++) all[total++] = given[i];
    bool ok = calls->common_params_parse(total, all, params, program, print_usage);
    free(all);
    free(words);
    return ok;
}
