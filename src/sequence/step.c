#include "sequence/step.h"

#include "sequence/rule.h"

#include <stdlib.h>

/* Enough for most generations, so that a context is warm after its first step. */
enum { FIRST_EDITS = 4096, FIRST_MATCHES = 2048, FIRST_FOLLOWERS = 256, FIRST_WORK = 1024 };

bool tkd_step_scratch_warm(tkd_step_scratch *scratch) {
    if (scratch->edits) return true;
    return TKD_RESERVE(scratch->work, scratch->work_capacity, FIRST_WORK) &&
           TKD_RESERVE(scratch->repeats.matches, scratch->repeats.capacity, FIRST_MATCHES) &&
           tkd_tally_reserve(&scratch->repeats.followers, FIRST_FOLLOWERS) &&
           TKD_RESERVE(scratch->edits, scratch->edit_capacity, FIRST_EDITS);
}

void tkd_step_scratch_release(tkd_step_scratch *scratch) {
    free(scratch->edits);
    for (size_t i = 0; i < TKD_MAX_MASKS; i++) free(scratch->masks[i]);
    free(scratch->work);
    free(scratch->forced);
    free(scratch->repeats.matches);
    tkd_tally_release(&scratch->repeats.followers);
    *scratch = (tkd_step_scratch){0};
}

bool tkd_room_for_edits(tkd_step_writer *writer, size_t added) {
    tkd_step_scratch *scratch = writer->scratch;
    return TKD_RESERVE(scratch->edits, scratch->edit_capacity, writer->step->edit_count + added);
}

bool tkd_edit_each(tkd_step_writer *writer, tkd_id_set tokens, tkd_edit_kind kind, float value) {
    if (!tkd_room_for_edits(writer, tokens.count)) return false;
    for (size_t i = 0; i < tokens.count; i++) tkd_put_edit(writer, tokens.ids[i], kind, value);
    return true;
}

bool tkd_edit_tallied(tkd_step_writer *writer, const tkd_tally *tally, tkd_edit_kind kind,
                      float value) {
    size_t count = tally->count;
    if (!tkd_room_for_edits(writer, count)) return false;
    const tkd_tally_entry *entries = tally->entries;
    tkd_edit *edits = writer->scratch->edits + writer->step->edit_count,
             edit = {0, value, (uint8_t)kind, (uint8_t)writer->rule};
    for (size_t i = 0; i < count; i++) {
        edits[i] = edit;
        edits[i].token = entries[i].token;
    }
    writer->step->edit_count += count;
    return true;
}

void tkd_put_mask(tkd_step_writer *writer, const uint32_t *mask) {
    assert(writer->step->mask_count < TKD_MAX_MASKS);
    writer->step->masks[writer->step->mask_count++] = (tkd_rule_mask){writer->rule, mask};
}

uint32_t *tkd_put_empty_mask(tkd_step_writer *writer) {
    tkd_step_scratch *scratch = writer->scratch;
    size_t words = tkd_mask_words(writer->step->plan), slot = writer->step->mask_count;
    assert(slot < TKD_MAX_MASKS);
    if (!TKD_RESERVE(scratch->masks[slot], scratch->mask_capacities[slot], words)) return NULL;
    tkd_put_mask(writer, scratch->masks[slot]);
    return memset(scratch->masks[slot], 0, words * sizeof(uint32_t));
}

tkd_plan *tkd_change_plan(tkd_step_writer *writer) {
    writer->scratch->plan = *writer->step->plan;
    writer->step->plan = &writer->scratch->plan;
    return &writer->scratch->plan;
}

const char *tkd_awaited_call(const tokdraw_sequence *sequence, bool draws) {
    const tokdraw_sampler *sampler = sequence->sampler;
    if (sequence->finish.reason) return NULL;
    if (sequence->finish.take_back) {
        return "banned_strings: the output has completed one, and this engine has not gone back "
               "with tokdraw_backtrack";
    }
    if (tkd_sampler_has(sampler, TKD_RULE_HEALING) && !sequence->healing.was_asked &&
        tkd_output_count(sequence) == 0) {
        return "token_healing: this engine has not healed the prompt with tokdraw_sequence_heal";
    }
    return draws && sampler->settings.num_beams > 1
               ? "num_beams: the tokens come from tokdraw_beams_step"
               : NULL;
}

static bool write_request_edits(const tokdraw_request *request, tkd_step_writer writer) {
    if (request->edit_count) writer.step->rules_on |= UINT32_C(1) << writer.rule;
    if (!tkd_room_for_edits(&writer, request->edit_count)) return false;
    for (size_t i = 0; i < request->edit_count; i++) {
        tkd_put_bias(&writer, request->edits[i].token, request->edits[i].bias);
    }
    return true;
}

/* Forcing yields to a request's bans, as it does to -inf in the row. */
static bool drop_banned_forced(const tokdraw_request *request, tkd_step_scratch *scratch,
                               tkd_step *step) {
    if (!request->edit_count || !step->forced_count) return true;
    if (!TKD_RESERVE(scratch->forced, scratch->forced_capacity, step->forced_count)) return false;
    size_t count = 0;
    for (size_t i = 0; i < step->forced_count; i++) {
        bool banned = false;
        for (size_t j = 0; j < request->edit_count; j++) {
            banned |=
                request->edits[j].token == step->forced[i] && request->edits[j].bias == -INFINITY;
        }
        if (!banned) scratch->forced[count++] = step->forced[i];
    }
    step->forced = scratch->forced;
    step->forced_count = count;
    return true;
}

tokdraw_status tkd_request_step(const tokdraw_request *request, tkd_step_scratch *scratch,
                                tkd_step *step) {
    const tokdraw_sequence *sequence = request->sequence;
    const tokdraw_sampler *sampler = sequence->sampler;
    uint64_t position = tkd_position(sequence);
    uint32_t rules = sampler->rules_on | (uint32_t)(sequence->healing.left > 0) << TKD_RULE_HEALING;
    *step =
        (tkd_step){.plan = &sampler->settings.plan,
                   .noise = {tkd_noise_seed(sequence), (uint32_t)position, sequence->choice_index},
                   .position = position,
                   .stamp = tkd_stamp(sequence),
                   .adaptive = {sequence->adaptive[0], sequence->adaptive[1]},
                   .rules_on = rules};
    if (!tkd_step_scratch_warm(scratch) ||
        !write_request_edits(request, (tkd_step_writer){TKD_RULE_REQUEST_EDITS, step, scratch})) {
        return TOKDRAW_NO_MEMORY;
    }
    TKD_FOR_EACH_RULE(rule, rules) {
        tkd_step_writer writer = {rule, step, scratch};
        const tkd_rule_ops *ops = tkd_rules[rule];
        if (ops->write && !ops->write(tkd_view_of(sequence, rule), &writer))
            return TOKDRAW_NO_MEMORY;
    }
    if (!drop_banned_forced(request, scratch, step)) return TOKDRAW_NO_MEMORY;
    step->edits = scratch->edits;
    return sequence->finish.reason ? TOKDRAW_FINISHED : TOKDRAW_OK;
}

const tkd_plan *tkd_sequence_plan(const tokdraw_sequence *sequence) {
    return &sequence->sampler->settings.plan;
}

const char *tkd_rule_name(tkd_rule rule) { return tkd_rules[rule]->name; }
