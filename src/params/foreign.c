/* Names from other engines' requests and presets that are not tokdraw's parameters. */
#include "params/names.h"

const tkd_unsupported tkd_unsupported_rules[] = {
    {"tfs_z tfs tail_free_sampling", "1", "tail-free sampling is left out; min_p does its job"},
    {"num_beam_groups", "1", "beam search has no groups"},
    {"use_beam_search", "0", "set num_beams"},
    {"diversity_penalty beam_width_array", "0", "beam search has one width and no groups"},
    {"beam_search_diversity_rate", "0 1", "beams are ranked by their scores alone"},
    {"penalty_alpha dola_layers", "0", "it needs the model's hidden states"},
    {"n n_cmpl best_of num_return_sequences", "1",
     "start one sequence for each choice, each with its own choice_index"},
    {"guidance_scale cfg_scale", "1", "guidance needs a second row of logits; see tokdraw_guide"},
    {"smoothing_curve", "1", "smoothing is quadratic"},
    {"skew", "0", "the draw cannot be skewed"},
    {"rep_pen_slope repetition_penalty_slope", "1 0",
     "penalties have one strength across penalty_last_n"},
    {"rep_pen_decay repetition_decay", "0", "penalties have one strength across penalty_last_n"},
    {"prompt_ignore_length", "0", "see frequency_scope and penalty_last_n"},
    {"penalize_newline penalize_nl", "1", "put the newline token in penalty_exempt_ids"},
    {"phrase_rep_pen", "0", "see dry_multiplier"},
    {"dry_max_ngram dry_max_occurrences dry_early_exit_match_len", "0",
     "DRY always finds the longest repeat"},
    {"math1_temp", "1 0", "NovelAI's unified sampler is left out"},
    {"math1_quad math1_quad_entropy_scale", "0", "NovelAI's unified sampler is left out"},
    {"reasoning_budget_start_tag reasoning_budget_end_tag reasoning_budget_end_tags "
     "reasoning_budget_message",
     "", "it needs a tokenizer; give thinking_start_ids and thinking_end_ids"},
    {"grammar grammar_string json_schema regex regex_pattern ebnf guided_json guided_regex "
     "guided_grammar structured_outputs response_format format structured "
     "force_words_ids constraints guided_decoding structural_tag grammar_triggers",
     "text", "pass the grammar's mask at each step, or see choices"},
    {"trim_stop", "1", "see include_stop_str_in_output"},
    {"reasoning_override", "", "use one sampler for the thinking and another after it"},
    {"stop_regex", "", "stop strings are matched as they are"},
    {"watermark", "0", "see watermarking_config"},
    {"watermark_prf", "philox", "the Gumbel watermark uses philox"},
    {"watermark_key_file", "", "put watermark_key in a preset of its own"},
    {"watermark_enforce watermark_allow_target_only_watermarking watermark_debug_mode", "0",
     "it is the engine's own switch"},
    {"max_time t_max_predict_ms", "0 -1", "there is no clock; see tokdraw_finish"},
    {"loop_detect_window", "0", "see loop_max_pattern_size and loop_min_span"},
    {"remove_invalid_values", "0", "set nan to \"ban\""},
    {"prompt_logprobs logprob_token_ids prompt_logprob_token_ids prompt_logprob_start", "",
     "see the queries of tokdraw_request"},
    {"logits_processors logits_processor embedding_bias apply_batched_logits_processor", "0",
     "edit the logits before sampling"},
    {NULL, NULL, NULL},
};

static bool is_same_scalar(const tkd_value *value, tkd_span word) {
    tkd_value off = tkd_string_value(word);
    double number, off_number;
    if (!tkd_as_number(&off, &off_number)) {
        return value->kind == TKD_STRING && tkd_same_name(tkd_text_of(value), word);
    }
    if (value->kind == TKD_BOOLEAN) return (double)value->integer == off_number;
    return tkd_as_number(value, &number) && number == off_number;
}

bool tkd_unsupported_is_off(const tkd_unsupported *rule, const tkd_value *value) {
    /* OpenAI's response_format is off as {"type": "text"}. */
    const tkd_value *type = value->count == 1 ? tkd_member(value, "type") : NULL;
    tkd_value plain = tkd_unquoted(type ? type : value);
    if (tkd_is_empty(&plain)) return true;
    if (plain.kind == TKD_STRING && tkd_is_among(tkd_text_of(&plain), "[] {}")) return true;
    for (tkd_span rest = tkd_span_of(rule->off_values), word; tkd_next_word(&rest, " ", &word);) {
        if (is_same_scalar(&plain, word)) return true;
    }
    return false;
}

const char tkd_unrelated_names[] =
    /* requests */
    "model prompt messages inputs input instructions suffix system template context images stream "
    "stream_options raw keep_alive think user metadata store service_tier tools tool_choice "
    "parallel_tool_calls functions function_call reasoning_effort modalities echo custom_id id "
    "method url details decoder_input_details return_full_text truncate adapter_id lora priority "
    "cache_prompt id_slot n_keep n_discard timings_per_token return_tokens backend_sampling "
    "chat_template chat_template_kwargs add_generation_prompt add_special_tokens detokenize "
    "truncate_prompt_tokens spaces_between_special_tokens request_id api_type api_server "
    "cache_salt continue_final_message documents kv_transfer_params mm_processor_kwargs "
    "return_token_ids return_tokens_as_token_ids stream_interval output_kind flat_logprobs "
    "skip_clone skip_reading_prefix_cache output_text_buffer_length truncation_side "
    "exclude_input_from_output return_context_logits return_generation_logits return_perf_metrics "
    "return_encoder_output additional_model_outputs lookahead_config generation_prompt "
    "reasoning_format reasoning_in_content speculative.types grammar_lazy preserved_tokens "
    "grammar_retain_state genkey quiet static_cache enable_thinking "
    /* loading and running a model */
    "num_ctx num_keep num_batch num_gpu main_gpu num_thread num_gqa numa low_vram f16_kv "
    "vocab_only use_mmap use_mlock logits_all embedding_only rope_frequency_base "
    "rope_frequency_scale draft_num_predict n_ctx n_batch n_threads n_gpu_layers load_params "
    "max_context max_context_length truncation_length generate_window speculative_ngram "
    "auto_max_new_tokens max_tokens_second "
    /* generation_config.json */
    "transformers_version _from_model_config _commit_hash _original_object_hash bos_token_id "
    "pad_token_id pad_id unk_token_id sep_token_id decoder_start_token_id use_cache "
    "cache_implementation cache_config compile_config disable_compile low_memory "
    "output_scores output_logits output_attentions output_hidden_states "
    "return_dict_in_generate num_assistant_tokens num_assistant_tokens_schedule "
    "assistant_confidence_threshold prompt_lookup_num_tokens trust_remote_code chat_format "
    "use_mtp max_cache_len is_assistant max_matching_ngram_size assistant_early_exit "
    "assistant_lookbehind target_lookbehind continuous_batching_config prefill_chunk_size "
    /* front ends */
    "dialect name description version preset identifier extensions add_bos_token negative_prompt "
    "rep_pen_size streaming include_reasoning input_prefix input_suffix pre_prompt "
    "pre_prompt_prefix pre_prompt_suffix $schema _comment comment changed load system_prompt "
    "prompt_template context_overflow_policy cpu_threads";
