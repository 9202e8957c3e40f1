/* The loop stop: finishes once the output ends in one pattern, repeated often enough. */
#include "sequence/rule.h"

static bool has_loop_stop(const tkd_settings *settings) {
    return tkd_is_on(settings, TKD_LOOP_MAX_PATTERN_SIZE);
}

static size_t shortest_period(const tkd_settings *settings) {
    return tkd_larger((size_t)settings->loop_min_pattern_size, 1);
}

/* For each period, the state holds how many of the last tokens equal the one a period before. */
static bool build_loop_stop(tokdraw_sampler *sampler, void *table) {
    (void)table;
    size_t periods = (size_t)sampler->settings.loop_max_pattern_size + 1;
    tkd_ask_for_state(sampler, periods * sizeof(uint32_t));
    return true;
}

/* The run that makes a loop. Counting stops there, so a rollback need not look further back. */
static uint32_t run_needed(const tkd_settings *settings, size_t period) {
    double repeats = (double)period * (double)(settings->loop_min_count - 1);
    double span = (double)settings->loop_min_span - (double)period;
    return (uint32_t)tkd_min(tkd_max(repeats, span), TKD_MAX_HISTORY);
}

static void follow_loops(tkd_rule_view view, size_t known) {
    const tokdraw_sequence *sequence = view.sequence;
    uint32_t *runs = view.state;
    const int32_t *end = sequence->tokens + sequence->count;
    size_t output = tkd_output_count(sequence);
    size_t longest = (size_t)view.settings->loop_max_pattern_size;
    bool is_one_more = output > 0 && known + 1 == sequence->count;
    for (size_t period = shortest_period(view.settings); period <= longest; period++) {
        const int32_t *earlier = end - tkd_smaller(period, output);
        if (period >= output || end[-1] != earlier[-1]) {
            runs[period] = 0;
            continue;
        }
        size_t most = tkd_smaller(run_needed(view.settings, period), output - period), run = 1;
        if (is_one_more) run = tkd_smaller(runs[period] + 1, most);
        while (!is_one_more && run < most && *(end - run - 1) == *(earlier - run - 1)) run++;
        runs[period] = (uint32_t)run;
    }
}

/* As in vLLM, the limits on length come first. */
static tkd_ending end_at_loop(tkd_rule_view view) {
    const uint32_t *runs = view.state;
    size_t longest = (size_t)view.settings->loop_max_pattern_size;
    bool loops = false;
    for (size_t period = shortest_period(view.settings); period <= longest; period++) {
        loops |= runs[period] && runs[period] == run_needed(view.settings, period);
    }
    loops = loops && tkd_tokens_to_min(view.sequence) == 0 && tkd_tokens_to_max(view.sequence) > 0;
    return (tkd_ending){loops ? TOKDRAW_FINISH_REPETITION : TOKDRAW_FINISH_NONE, false};
}

const tkd_rule_ops tkd_loop_stop_rule = {NULL, has_loop_stop, .build = build_loop_stop,
                                         .follow = follow_loops, .ends = end_at_loop};
