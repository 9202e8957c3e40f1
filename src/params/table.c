#include "params/table.h"

#include <float.h>

static const tkd_lists no_lists;
static tkd_span usual_breakers[] = {{"\n", 1}, {":", 1}, {"\"", 1}, {"*", 1}};
static const tkd_lists breaker_lists = {.strings = {usual_breakers, 4}};

/* clang-format off */
#define NAMED(name_, synonyms_) \
    .info.size = sizeof(tokdraw_param_info), .info.group = GROUP, .info.name = (name_), \
    .info.synonyms = (synonyms_)
#define HELP(text) .info.help = (text)
#define STAGE(stage) .feature = TKD_FEATURE_BIT(TKD_STAGE_##stage)
#define FEATURE(name) .feature = TKD_FEATURE_BIT(TKD_FEATURE_##name)

/* Types, each with its default. OFF_AT makes that the value at which the feature is off. */
#define TYPED(type_, name, default_, off) \
    .type = TKD_TYPE_##type_, .info.type = (name), .info.default_value = (default_), \
    .info.off_value = (off)
#define NUMBER(value) TYPED(NUMBER, "number", #value, ""), .initial.number = (value)
#define NUMBER_OFF_AT(value) TYPED(NUMBER, "number", #value, #value), .initial.number = (value)
#define INTEGER(value) TYPED(INTEGER, "integer", #value, ""), .initial.integer = (value)
#define INTEGER_OFF_AT(value) TYPED(INTEGER, "integer", #value, #value), .initial.integer = (value)
#define WINDOW \
    TYPED(INTEGER, "integer", "-1", "0"), .initial.integer = -1, \
    WITHIN(-1, FLT_MAX, "-1 for everything, 0 for off, or more")
#define SWITCH TYPED(BOOLEAN, "boolean", "false", "false"), ANY
#define UNSET(type_, name) TYPED(type_, name, "null", "")
#define KEYWORD(first, second, default_, index) \
    TYPED(KEYWORD, "keyword", "\"" default_ "\"", ""), .initial.integer = (index), \
    .info.range = first " or " second
#define EITHER(first, second) KEYWORD(first, second, first, 0), .keywords = {first, second}
#define SCOPE(default_, index) \
    KEYWORD("all", "output", default_, index), .keywords = {"all", "output"}
#define LIST(type_, name) TYPED(type_, name, "[]", "[]"), .initial.lists = &no_lists, ANY
#define UNSET_LIST(type_, name) UNSET(type_, name), .initial.lists = &no_lists, ANY

/* Ranges. Edits are f32, so "more" ends at the largest float. */
#define WITHIN(low_, high_, words) .low = (low_), .high = (high_), .info.range = (words)
#define BETWEEN(low_, high_) WITHIN(low_, high_, #low_ " to " #high_)
#define FROM(low_) WITHIN(low_, FLT_MAX, #low_ " or more")
#define POSITIVE WITHIN(FLT_MIN, FLT_MAX, "above 0")
#define FINITE WITHIN(-FLT_MAX, FLT_MAX, "any finite number")
#define COUNT_OR_OFF WITHIN(-1, FLT_MAX, "0 or more; -1 is off")
#define FRACTION_OR_OFF WITHIN(0, 1, "0 to 1; negative is off")
#define ANY .info.range = ""

const tkd_row tkd_table[TKD_PARAM_COUNT] = {
#define GROUP "Stages"
    [TKD_TEMPERATURE] = {NAMED("temperature", "temp"),
        NUMBER_OFF_AT(1), FROM(0), STAGE(TEMPERATURE),
        HELP("Divide the scores by this; 0 takes the best token.")},
    [TKD_TOP_K] = {NAMED("top_k", ""),
        INTEGER_OFF_AT(0), WITHIN(0, FLT_MAX, "1 or more; 0 or negative is off"), STAGE(TOP_K),
        HELP("Keep this many of the best tokens.")},
    [TKD_TOP_K_TIES] = {NAMED("top_k_ties", ""),
        EITHER("lowest_id", "all"), STAGE(TOP_K),
        HELP("Which of the tokens that tie for the last place top_k keeps.")},
    [TKD_TOP_P] = {NAMED("top_p", ""),
        NUMBER_OFF_AT(1), BETWEEN(0, 1), STAGE(TOP_P),
        HELP("Keep the fewest best tokens whose probabilities add up to this.")},
    [TKD_MIN_P] = {NAMED("min_p", ""),
        NUMBER_OFF_AT(0), FRACTION_OR_OFF, STAGE(MIN_P),
        HELP("Keep tokens with at least this share of the best one's probability.")},
    [TKD_TYPICAL_P] = {NAMED("typical_p", "typical typ_p"),
        NUMBER_OFF_AT(1), BETWEEN(0, 1), STAGE(TYPICAL_P),
        HELP("Keep this much mass of the tokens whose surprise is nearest the entropy.")},
    [TKD_TOP_N_SIGMA] = {NAMED("top_n_sigma", "nsigma top_nsigma"),
        NUMBER_OFF_AT(0), WITHIN(0, FLT_MAX, "above 0; 0 or negative is off"), STAGE(TOP_N_SIGMA),
        HELP("Keep tokens within this many standard deviations of the best score.")},
    [TKD_TOP_H] = {NAMED("top_h", ""),
        NUMBER_OFF_AT(0), BETWEEN(0, 1), STAGE(TOP_H),
        HELP("Of the best 100 tokens, keep those that hold this share of their entropy.")},
    [TKD_EPSILON_CUTOFF] = {NAMED("epsilon_cutoff", ""),
        NUMBER_OFF_AT(0), BETWEEN(0, 1), STAGE(EPSILON_CUTOFF),
        HELP("Keep tokens with at least this probability.")},
    [TKD_ETA_CUTOFF] = {NAMED("eta_cutoff", ""),
        NUMBER_OFF_AT(0), BETWEEN(0, 1), STAGE(ETA_CUTOFF),
        HELP("Like epsilon_cutoff, with a bar that falls as the entropy rises.")},
    [TKD_TOP_A] = {NAMED("top_a", ""),
        NUMBER_OFF_AT(0), BETWEEN(0, 1), STAGE(TOP_A),
        HELP("Keep tokens with at least this times the square of the best probability.")},
    [TKD_P_LESS] = {NAMED("p_less", ""),
        SWITCH, STAGE(P_LESS),
        HELP("Keep tokens whose probability reaches the sum of the squared probabilities.")},
    [TKD_DYNATEMP_RANGE] = {NAMED("dynatemp_range", ""),
        NUMBER_OFF_AT(0), FROM(0), FEATURE(DYNATEMP),
        HELP("Let the entropy move the temperature this far either way.")},
    [TKD_DYNATEMP_EXPONENT] = {NAMED("dynatemp_exponent", "dynatemp_exp temp_exponent"),
        NUMBER(1), FROM(0), FEATURE(DYNATEMP),
        HELP("The power to which dynamic temperature raises the normalised entropy.")},
    [TKD_SMOOTHING_FACTOR] = {NAMED("smoothing_factor", ""),
        NUMBER_OFF_AT(0), FROM(0), STAGE(SMOOTHING),
        HELP("Replace each score's distance from the best by this times its square.")},
    [TKD_XTC_PROBABILITY] = {NAMED("xtc_probability", ""),
        NUMBER_OFF_AT(0), BETWEEN(0, 1), STAGE(XTC),
        HELP("The chance that a step drops all of its top choices but the least likely.")},
    [TKD_XTC_THRESHOLD] = {NAMED("xtc_threshold", ""),
        NUMBER(0.1), BETWEEN(0, 1), STAGE(XTC),
        HELP("The probability from which a token is a top choice for XTC.")},
    [TKD_XTC_PROTECT_IDS] = {NAMED("xtc_protect_ids", "xtc_special_tokens"),
        LIST(IDS, "ids"), STAGE(XTC),
        HELP("Skip XTC when it would drop one of these tokens.")},
    [TKD_XTC_PROTECT_EOS] = {NAMED("xtc_protect_eos", ""),
        SWITCH, STAGE(XTC),
        HELP("Add the end tokens to xtc_protect_ids.")},
    [TKD_XTC_PROTECT_NEWLINE] = {NAMED("xtc_protect_newline", ""),
        SWITCH, STAGE(XTC),
        HELP("Add the tokens whose whole text is one newline to xtc_protect_ids.")},
    [TKD_ORDER] = {NAMED("order", ""),
        UNSET_LIST(ORDER, "order"),
        HELP("The order of the stages; it must name each one that is on.")},
    [TKD_MIN_KEEP] = {NAMED("min_keep", "min_tokens_to_keep"),
        INTEGER_OFF_AT(1), FROM(0),
        HELP("The fewest tokens that a stage other than temperature and top_k leaves.")},
#undef GROUP

#define GROUP "The draw"
    [TKD_SEED] = {NAMED("seed", "sampler_seed random_seed"),
        TYPED(SEED, "integer", "-1", "-1"), .initial.integer = -1,
        .info.range = "any 64-bit integer, signed or unsigned",
        HELP("Equal seeds give equal tokens; -1 takes one from the system.")},
    [TKD_CHOICE_INDEX] = {NAMED("choice_index", ""),
        INTEGER(0), BETWEEN(0, 4294967295),
        HELP("Tells apart several generations that share a seed.")},
    [TKD_POSITION_OFFSET] = {NAMED("position_offset", ""),
        INTEGER(0), BETWEEN(0, 4294967295),
        HELP("The number of prompt tokens that come before those given.")},
    [TKD_MIROSTAT] = {NAMED("mirostat", "mirostat_mode"),
        INTEGER_OFF_AT(0), WITHIN(0, 2, "0, 1 or 2"), FEATURE(MIROSTAT),
        HELP("Steer the surprise of the text with this version of mirostat.")},
    [TKD_MIROSTAT_TAU] = {NAMED("mirostat_tau", "mirostat_ent"),
        NUMBER(5), FROM(0), FEATURE(MIROSTAT),
        HELP("The surprise that mirostat aims for, in bits.")},
    [TKD_MIROSTAT_ETA] = {NAMED("mirostat_eta", "mirostat_lr"),
        NUMBER(0.1), FROM(0), FEATURE(MIROSTAT),
        HELP("How fast mirostat corrects itself.")},
    [TKD_ADAPTIVE_TARGET] = {NAMED("adaptive_target", ""),
        NUMBER_OFF_AT(-1), FRACTION_OR_OFF, FEATURE(ADAPTIVE_P),
        HELP("Favour tokens whose probability is near this (adaptive-p).")},
    [TKD_ADAPTIVE_DECAY] = {NAMED("adaptive_decay", ""),
        NUMBER(0.9), BETWEEN(0, 0.99), FEATURE(ADAPTIVE_P),
        HELP("How long adaptive-p remembers the tokens that it drew.")},
#undef GROUP

#define GROUP "Repetition"
    [TKD_REPETITION_PENALTY] = {
        NAMED("repetition_penalty", "repeat_penalty rep_pen penalty_repeat"),
        NUMBER_OFF_AT(1), POSITIVE, FEATURE(PENALTIES),
        HELP("Divide a seen token's logit by this, or multiply it if it is negative.")},
    [TKD_REPETITION_SCOPE] = {NAMED("repetition_scope", ""),
        SCOPE("all", TKD_SCOPE_ALL), FEATURE(PENALTIES),
        HELP("Whether repetition_penalty sees the prompt too, or only the output.")},
    [TKD_FREQUENCY_PENALTY] = {
        NAMED("frequency_penalty", "freq_pen penalty_freq repetition_penalty_frequency"),
        NUMBER_OFF_AT(0), FINITE, FEATURE(PENALTIES),
        HELP("Subtract this from a token's logit for each time that it was seen.")},
    [TKD_PRESENCE_PENALTY] = {
        NAMED("presence_penalty", "presence_pen penalty_present repetition_penalty_presence"),
        NUMBER_OFF_AT(0), FINITE, FEATURE(PENALTIES),
        HELP("Subtract this from the logit of each token that was seen.")},
    [TKD_FREQUENCY_SCOPE] = {NAMED("frequency_scope", ""),
        SCOPE("output", TKD_SCOPE_OUTPUT), FEATURE(PENALTIES),
        HELP("Whether the frequency and presence penalties see the prompt too.")},
    [TKD_PENALTY_LAST_N] = {
        NAMED("penalty_last_n",
              "repeat_last_n rep_pen_range repetition_penalty_range penalty_range"),
        WINDOW, FEATURE(PENALTIES),
        HELP("How many of the latest tokens those three penalties see.")},
    [TKD_PENALTY_EXEMPT_IDS] = {NAMED("penalty_exempt_ids", ""),
        LIST(IDS, "ids"), FEATURE(PENALTIES),
        HELP("Tokens that those three penalties skip.")},
    [TKD_DRY_MULTIPLIER] = {NAMED("dry_multiplier", ""),
        NUMBER_OFF_AT(0), FROM(0), FEATURE(DRY),
        HELP("Subtract at least this from a token that would extend a repeat (DRY).")},
    [TKD_DRY_BASE] = {NAMED("dry_base", ""),
        NUMBER(1.75), WITHIN(1, FLT_MAX, "1 or more; less turns DRY off"), FEATURE(DRY),
        HELP("Multiply the DRY penalty by this for each further token of the repeat.")},
    [TKD_DRY_ALLOWED_LENGTH] = {NAMED("dry_allowed_length", ""),
        INTEGER(2), FROM(0), FEATURE(DRY),
        HELP("DRY penalises extending a repeat of at least this many tokens.")},
    [TKD_DRY_PENALTY_LAST_N] = {NAMED("dry_penalty_last_n", "dry_range"),
        WINDOW, FEATURE(DRY),
        HELP("How many of the latest tokens DRY sees.")},
    [TKD_DRY_SEQUENCE_BREAKERS] = {NAMED("dry_sequence_breakers", "dry_sequence_breaker"),
        TYPED(BREAKERS, "breakers", "[\"\\n\", \":\", \"\\\"\", \"*\"]", "[\"\"]"),
        .initial.lists = &breaker_lists, ANY, FEATURE(DRY),
        HELP("Strings or token ids at which a repeat ends.")},
    [TKD_NO_REPEAT_NGRAM_SIZE] = {NAMED("no_repeat_ngram_size", ""),
        INTEGER_OFF_AT(0), FROM(0),
        HELP("Ban a token that would repeat a run of this many tokens.")},
    [TKD_ENCODER_REPETITION_PENALTY] = {NAMED("encoder_repetition_penalty", "encoder_rep_pen"),
        NUMBER_OFF_AT(1), POSITIVE,
        HELP("Above 1, favour the tokens of encoder_tokens by this factor.")},
    [TKD_ENCODER_NO_REPEAT_NGRAM_SIZE] = {NAMED("encoder_no_repeat_ngram_size", ""),
        INTEGER_OFF_AT(0), FROM(0),
        HELP("Ban a token that would copy a run of this many from encoder_tokens.")},
    [TKD_ENCODER_TOKENS] = {NAMED("encoder_tokens", "encoder_input_ids"),
        UNSET_LIST(IDS, "ids"),
        HELP("The input that the two encoder rules see; the prompt if unset.")},
#undef GROUP

#define GROUP "Bias, bans and forcing"
    [TKD_LOGIT_BIAS] = {NAMED("logit_bias", ""),
        TYPED(BIAS, "bias", "{}", "{}"), .initial.lists = &no_lists, ANY,
        HELP("Add a number to each listed token's logit; -inf or false bans it.")},
    [TKD_SEQUENCE_BIAS] = {NAMED("sequence_bias", ""),
        LIST(SEQUENCE_BIAS, "sequence_bias"),
        HELP("Add a number to a sequence's last token when the history ends with the rest.")},
    [TKD_BAD_WORDS_IDS] = {NAMED("bad_words_ids", "bad_words_token_ids"),
        LIST(ID_LISTS, "id_lists"), FEATURE(BAD_WORDS),
        HELP("Ban a sequence's last token when the history ends with the rest.")},
    [TKD_BAD_WORDS_SCOPE] = {NAMED("bad_words_scope", ""),
        SCOPE("all", TKD_SCOPE_ALL), FEATURE(BAD_WORDS),
        HELP("Whether a bad word may begin in the prompt, or only in the output.")},
    [TKD_BAD_WORDS_SKIP_EOS] = {NAMED("bad_words_skip_eos", ""),
        SWITCH, FEATURE(BAD_WORDS),
        HELP("Pass over a bad word that is just an end token, so that the text can end.")},
    [TKD_SUPPRESS_TOKENS] = {NAMED("suppress_tokens", "banned_tokens custom_token_bans"),
        LIST(IDS, "ids"),
        HELP("Ban these tokens.")},
    [TKD_BEGIN_SUPPRESS_TOKENS] = {NAMED("begin_suppress_tokens", ""),
        LIST(IDS, "ids"),
        HELP("Ban these tokens as the first of the output.")},
    [TKD_BAN_EOS] = {NAMED("ban_eos", "ban_eos_token use_default_badwordsids"),
        SWITCH,
        HELP("Ban the end tokens.")},
    [TKD_ALLOWED_TOKEN_IDS] = {NAMED("allowed_token_ids", "allowed_tokens"),
        LIST(IDS, "ids"),
        HELP("Ban every token but these.")},
    [TKD_CHOICES] = {NAMED("choices", "guided_choice"),
        LIST(STRINGS, "strings"),
        HELP("Make the text one of these strings, then stop.")},
    [TKD_FORCED_BOS_TOKEN_ID] = {NAMED("forced_bos_token_id", ""),
        INTEGER_OFF_AT(-1), WITHIN(-1, INT32_MAX, "a token id; -1 is off"),
        HELP("Force this token first.")},
    [TKD_FORCED_EOS_TOKEN_ID] = {NAMED("forced_eos_token_id", ""),
        LIST(IDS, "ids"),
        HELP("Force one of these as the last token that max_tokens allows.")},
    [TKD_THINKING_BUDGET] = {
        NAMED("thinking_budget", "thinking_token_budget reasoning_budget reasoning_budget_tokens"),
        INTEGER_OFF_AT(-1), COUNT_OR_OFF, FEATURE(THINKING),
        HELP("Force thinking_end_ids once this many tokens follow thinking_start_ids.")},
    [TKD_THINKING_START_IDS] = {NAMED("thinking_start_ids", ""),
        UNSET_LIST(IDS, "ids"), FEATURE(THINKING),
        HELP("The tokens that open the model's thinking.")},
    [TKD_THINKING_END_IDS] = {NAMED("thinking_end_ids", ""),
        UNSET_LIST(IDS, "ids"), FEATURE(THINKING),
        HELP("The tokens that close the model's thinking.")},
    [TKD_THINKING_MESSAGE_IDS] = {NAMED("thinking_message_ids", "reasoning_budget_message_ids"),
        LIST(IDS, "ids"), FEATURE(THINKING),
        HELP("Tokens forced before thinking_end_ids when the budget is spent.")},
#undef GROUP

#define GROUP "Stopping and text"
    [TKD_MAX_TOKENS] = {
        NAMED("max_tokens", "max_new_tokens max_completion_tokens max_output_tokens "
                            "max_predicted_tokens n_predict num_predict genamt"),
        INTEGER_OFF_AT(-1), COUNT_OR_OFF,
        HELP("Finish after this many tokens.")},
    [TKD_MIN_TOKENS] = {NAMED("min_tokens", "min_new_tokens"),
        INTEGER_OFF_AT(0), FROM(0),
        HELP("Hold off end tokens, stop ids and stop strings for this many tokens.")},
    [TKD_MAX_LENGTH] = {NAMED("max_length", ""),
        INTEGER_OFF_AT(-1), COUNT_OR_OFF,
        HELP("Like max_tokens, which wins over it, but counting the prompt.")},
    [TKD_MIN_LENGTH] = {NAMED("min_length", ""),
        INTEGER_OFF_AT(0), FROM(0),
        HELP("Like min_tokens, which wins over it, but counting the prompt.")},
    [TKD_LENGTH_DECAY] = {NAMED("exponential_decay_length_penalty", ""),
        TYPED(PAIR, "pair", "null", "null"), .initial.number = 1,
        WITHIN(FLT_MIN, FLT_MAX, "a start of 0 or more and a factor above 0"),
        HELP("[start, factor]: from start on, raise the end tokens' logits ever faster.")},
    [TKD_STOP] = {
        NAMED("stop", "stop_strings stopping_strings stop_sequences stop_sequence antiprompt"),
        LIST(STRINGS, "strings"),
        HELP("Finish when the text holds one of these strings.")},
    [TKD_STOP_TIES] = {NAMED("stop_ties", ""),
        EITHER("longest", "first"),
        HELP("Which of the stop strings that end together counts.")},
    [TKD_STOP_TOKEN_IDS] = {NAMED("stop_token_ids", ""),
        LIST(IDS, "ids"),
        HELP("Finish at one of these tokens, even under ignore_eos.")},
    [TKD_EOS_TOKEN_ID] = {NAMED("eos_token_id", "eos_token_ids end_id"),
        LIST(IDS, "ids"),
        HELP("End tokens, besides the vocabulary's.")},
    [TKD_IGNORE_EOS] = {NAMED("ignore_eos", "ignore_eos_token"),
        SWITCH,
        HELP("Go on past an end token.")},
    [TKD_INCLUDE_STOP_STR_IN_OUTPUT] = {NAMED("include_stop_str_in_output", "no_stop_trim"),
        SWITCH,
        HELP("Keep the stop string in the text.")},
    [TKD_INCLUDE_STOP_TOKEN_IN_OUTPUT] = {NAMED("include_stop_token_in_output", ""),
        SWITCH,
        HELP("Keep the end token or stop id in the text.")},
    [TKD_SKIP_SPECIAL_TOKENS] = {NAMED("skip_special_tokens", ""),
        TYPED(BOOLEAN, "boolean", "true", ""), .initial.integer = 1, ANY,
        HELP("Leave special tokens out of the text.")},
    [TKD_FRESH_TEXT] = {NAMED("fresh_text", ""),
        UNSET(BOOLEAN, "boolean"), .initial.integer = -1, ANY,
        HELP("Whether the output starts a text; if unset, whether the prompt shows none.")},
#undef GROUP

#define GROUP "Input and output"
    [TKD_TOP_LOGPROBS] = {NAMED("top_logprobs", "n_probs top_n_tokens"),
        INTEGER_OFF_AT(-1), COUNT_OR_OFF,
        HELP("Report the drawn token's log-probability, and those of this many best tokens.")},
    [TKD_LOGPROBS_MODE] = {NAMED("logprobs_mode", ""),
        KEYWORD("raw", "processed", "raw", 0),
        .keywords = {"raw raw_logprobs", "processed processed_logprobs"},
        HELP("Report the model's own distribution, or the one drawn from.")},
    [TKD_NAN] = {NAMED("nan", ""),
        EITHER("error", "ban"),
        HELP("Whether a NaN logit fails the row or bans its token.")},
#undef GROUP

#define GROUP "Other engines' forms"
    [TKD_DO_SAMPLE] = {NAMED("do_sample", ""),
        UNSET(BOOLEAN, "boolean"), ANY,
        HELP("False is a temperature of 0.")},
    [TKD_SAMPLER_PRIORITY] = {NAMED("sampler_priority", ""),
        UNSET_LIST(ORDER, "order"),
        HELP("The order as text-generation-webui writes it; wins over samplers.")},
    [TKD_SAMPLERS] = {NAMED("samplers", "sampling_seq sampler_seq"),
        UNSET_LIST(ORDER, "order"),
        HELP("The order as llama.cpp writes it; wins over sampler_order.")},
    [TKD_SAMPLER_ORDER] = {NAMED("sampler_order", ""),
        UNSET_LIST(ORDER, "order"),
        HELP("The order as KoboldAI's numbers.")},
    [TKD_TEMPERATURE_LAST] = {NAMED("temperature_last", ""),
        SWITCH,
        HELP("Move temperature and smoothing to the end of the order.")},
    [TKD_DYNATEMP] = {NAMED("dynatemp", "dynamic_temperature"),
        UNSET(BOOLEAN, "boolean"), ANY,
        HELP("Switch dynamic temperature between dynatemp_min and dynatemp_max on or off.")},
    [TKD_DYNATEMP_MIN] = {NAMED("dynatemp_min", "min_temp dynatemp_low dynamic_temperature_low"),
        UNSET(NUMBER, "number"), FROM(0), FEATURE(DYNATEMP),
        HELP("The lowest dynamic temperature; temperature if unset.")},
    [TKD_DYNATEMP_MAX] = {NAMED("dynatemp_max", "max_temp dynatemp_high"),
        UNSET(NUMBER, "number"), FROM(0), FEATURE(DYNATEMP),
        HELP("The highest dynamic temperature; temperature if unset.")},
    [TKD_LOGPROBS] = {NAMED("logprobs", ""),
        UNSET(INTEGER, "integer"), WITHIN(-1, FLT_MAX, "true, false, or 0 or more"),
        HELP("Stands for top_logprobs if that is unset; true is 0.")},
    [TKD_POST_SAMPLING_PROBS] = {NAMED("post_sampling_probs", ""),
        SWITCH,
        HELP("True is a logprobs_mode of processed.")},
#undef GROUP
};
/* clang-format on */
