#include "cuda/layout.h"

#include <stdlib.h>

static size_t words_for(size_t bits) { return (bits + 31) / 32; }

static tkd_job *job_at(const tkd_layout *layout, size_t index) {
    return (tkd_job *)layout->input.host + index;
}

const tkd_job *tkd_layout_job(const tkd_layout *layout, size_t index) {
    return job_at(layout, index);
}

static void *input_at(const tkd_layout *layout, tkd_offset offset) {
    return layout->input.host + offset;
}

static tkd_offset claim(tkd_area *area, size_t count, size_t item_size) {
    return count ? tkd_area_claim(area, count * item_size) : 0;
}

cudaError_t tkd_layout_begin(tkd_layout *layout, size_t count) {
    layout->input.used = layout->output.used = layout->scratch.used = 0;
    layout->most_tiles = 1;
    claim(&layout->input, count, sizeof(tkd_job));
    claim(&layout->output, count, sizeof(tkd_outcome));
    claim(&layout->scratch, 1, 1); /* an offset of 0 means none */
    layout->tallies = claim(&layout->input, count, sizeof(uint32_t));
    cudaError_t result = tkd_area_fit(&layout->input);
    if (result == cudaSuccess) memset(layout->input.host, 0, layout->input.used);
    return result;
}

void tkd_layout_refuse(tkd_layout *layout, size_t index, tokdraw_status status) {
    job_at(layout, index)->status = status;
}

/* ---- The input --------------------------------------------------------------------------------
 */

static void claim_input(tkd_area *input, tkd_job *job, const tkd_step *step) {
    size_t size = (size_t)job->plan.vocab_size, groups = tkd_groups_in(job->plan.vocab_size);
    if (step->mask_count) {
        job->allowed = claim(input, words_for(size), sizeof(uint32_t));
    }
    if (step->edit_count || step->forced_count) {
        job->copied = claim(input, words_for(groups), sizeof(tkd_copied));
    }
    job->edits = claim(input, step->edit_count, sizeof(tkd_linked_edit));
    job->forced = claim(input, step->forced_count, sizeof(int32_t));
    job->xtc_protected = claim(input, job->plan.xtc_protected_count, sizeof(int32_t));
    job->queries = claim(input, job->query_count, sizeof(int32_t));
}

static void write_allowed(uint32_t *allowed, const tkd_step *step) {
    size_t words = tkd_mask_words(step->plan);
    memcpy(allowed, step->masks[0].words, words * sizeof *allowed);
    for (size_t mask = 1; mask < step->mask_count; mask++) {
        for (size_t i = 0; i < words; i++) allowed[i] &= step->masks[mask].words[i];
    }
}

static void mark_group(tkd_copied *copied, int32_t token) {
    uint32_t group = (uint32_t)token / TKD_GROUP;
    copied[group / 32].bits |= 1u << group % 32;
}

/* Returns how many groups are copied. */
static uint32_t write_copied(tkd_copied *copied, const tkd_step *step) {
    size_t words = words_for(tkd_groups_in(step->plan->vocab_size));
    memset(copied, 0, words * sizeof *copied);
    for (size_t i = 0; i < step->edit_count; i++) mark_group(copied, step->edits[i].token);
    for (size_t i = 0; i < step->forced_count; i++) mark_group(copied, step->forced[i]);
    uint32_t count = 0;
    for (size_t i = 0; i < words; i++) {
        copied[i].before = count;
        count += (uint32_t)__builtin_popcount(copied[i].bits);
    }
    return count;
}

/* Puts each token's first edit at the front and its others at the back. Returns the chains. */
static uint32_t write_edits(tkd_linked_edit *links, uint32_t *chain_ends, const tkd_step *step) {
    uint32_t front = 0, back = (uint32_t)step->edit_count;
    for (size_t i = 0; i < step->edit_count; i++) {
        uint32_t *end = &chain_ends[step->edits[i].token];
        uint32_t place = *end ? --back : front++;
        if (*end) links[*end - 1].next = place;
        links[place] = (tkd_linked_edit){step->edits[i], 0};
        *end = place + 1;
    }
    for (uint32_t i = 0; i < front; i++) chain_ends[links[i].edit.token] = 0;
    return front;
}

static void write_ids(tkd_layout *layout, tkd_offset offset, const int32_t *ids, size_t count) {
    if (count) memcpy(input_at(layout, offset), ids, count * sizeof *ids);
}

static void write_input(tkd_layout *layout, tkd_job *job, const tokdraw_request *request,
                        const tkd_step *step) {
    if (job->allowed) write_allowed(input_at(layout, job->allowed), step);
    if (job->copied) {
        uint32_t copies = write_copied(input_at(layout, job->copied), step);
        job->copies = claim(&layout->scratch, copies, TKD_GROUP * sizeof(float));
    }
    job->chain_count = write_edits(input_at(layout, job->edits), layout->chain_ends, step);
    write_ids(layout, job->forced, step->forced, step->forced_count);
    write_ids(layout, job->xtc_protected, job->plan.xtc_protected, job->plan.xtc_protected_count);
    int32_t *queries = input_at(layout, job->queries);
    for (size_t i = 0; i < job->query_count; i++) queries[i] = request->queries[i].token;
}

static bool reserve_chain_ends(tkd_layout *layout, size_t vocab_size) {
    if (vocab_size <= layout->chain_end_capacity) return true;
    uint32_t *ends = calloc(vocab_size, sizeof *ends);
    if (!ends) return false;
    free(layout->chain_ends);
    layout->chain_ends = ends;
    layout->chain_end_capacity = vocab_size;
    return true;
}

/* ---- A job ------------------------------------------------------------------------------------
 */

static void claim_scratch(tkd_area *scratch, tkd_job *job) {
    size_t groups = tkd_groups_in(job->plan.vocab_size);
    job->maxima = claim(scratch, groups, sizeof(float));
    job->bounds = claim(scratch, groups, sizeof(float));
    bool wants_logprobs = job->plan.top_logprobs >= 0 || job->query_count;
    bool differs_from_raw = job->mask || job->allowed || job->copied;
    if (wants_logprobs && !job->plan.processed_logprobs && differs_from_raw) {
        job->raw_maxima = claim(scratch, groups, sizeof(float));
    }
    if (job->plan.draw == TKD_DRAW_ADAPTIVE_P) {
        job->adapted = claim(scratch, groups, TKD_GROUP * sizeof(float));
        job->adapted_maxima = claim(scratch, groups, sizeof(float));
    }
}

static void claim_output(tkd_area *output, tkd_job *job, const tokdraw_request *request) {
    if (request->top_logprobs && job->plan.top_logprobs > 0) {
        job->top = claim(output, (size_t)job->plan.top_logprobs, sizeof(tokdraw_logprob));
    }
    job->answers = claim(output, job->query_count, sizeof(float));
}

cudaError_t tkd_layout_add(tkd_layout *layout, size_t index, const tokdraw_request *request,
                           const void *logits, const tkd_step *step, bool is_finished) {
    size_t size = (size_t)step->plan->vocab_size, words = words_for(size);
    tkd_job job = {.plan = *step->plan,
                   .noise = step->noise,
                   .adaptive = {step->adaptive[0], step->adaptive[1]},
                   .statistics = request->statistics,
                   .is_finished = is_finished,
                   .logits = logits,
                   .mask = request->mask,
                   .mask_words =
                       (uint32_t)(request->mask_words < words ? request->mask_words : words),
                   .probs = request->probs,
                   .logprobs = request->logprobs,
                   .forced_count = step->forced_count,
                   .query_count = request->query_count};
    if (!reserve_chain_ends(layout, size)) return cudaErrorMemoryAllocation;
    claim_input(&layout->input, &job, step);
    cudaError_t result = tkd_area_fit(&layout->input);
    if (result != cudaSuccess) return result;

    write_input(layout, &job, request, step);
    claim_scratch(&layout->scratch, &job);
    claim_output(&layout->output, &job, request);
    *job_at(layout, index) = job;
    uint32_t tiles = (uint32_t)(size + TKD_TILE - 1) / TKD_TILE;
    if (tiles > layout->most_tiles) layout->most_tiles = tiles;
    return cudaSuccess;
}

cudaError_t tkd_layout_end(tkd_layout *layout) {
    cudaError_t result = tkd_area_fit(&layout->scratch);
    return result == cudaSuccess ? tkd_area_fit(&layout->output) : result;
}

void tkd_layout_release(tkd_layout *layout) {
    tkd_area_release(&layout->input);
    tkd_area_release(&layout->output);
    tkd_area_release(&layout->scratch);
    free(layout->chain_ends);
}
