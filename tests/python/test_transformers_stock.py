"""What worked in stock transformers means the same with tokdraw, or is refused by name."""

import copy

import pytest
import tokdraw
import torch
import transformers
from tokdraw.transformers import enable, generate
from transformers import GenerationConfig

pytestmark = pytest.mark.filterwarnings(
    "error::tokdraw.SettingsWarning", "ignore:Using the model-agnostic", "ignore:Unfeasible length"
)

EOS = 1
PROMPTS = torch.tensor([[5, 6, 7, 8], [3, 4, 9, 5]])
PADDED = torch.tensor([[5, 6, 7, 8], [0, 0, 9, 5]])
SCORES = {"return_dict_in_generate": True, "output_scores": True}


def shift(ids, scores):
    return scores + 4


def end_at_once(ids, scores):
    return scores.index_fill(1, torch.tensor([EOS]), 99)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_length": 9},
        {"repetition_penalty": 1.8},
        {"no_repeat_ngram_size": 1},
        {"bad_words_ids": [[3], [5, 4]], "suppress_tokens": [7], "begin_suppress_tokens": [2, 9]},
        {"sequence_bias": [[[EOS], 9.0]], "min_new_tokens": 3},
        {"sequence_bias": [[[EOS], 9.0]], "min_length": 7},
        {"sequence_bias": [[[EOS], 9.0]], "min_length": 70, "max_new_tokens": 4},
        {"forced_eos_token_id": EOS, "max_new_tokens": 5},
        {"exponential_decay_length_penalty": (2, 1.5)},
        {"eos_token_id": [4, 9, 13, 17]},
        {"guidance_scale": 2.0},
        {"prefix_allowed_tokens_fn": lambda row, ids: [3 + row, 11, 12]},
        {"cache_implementation": "static"},
        {"use_cache": False},
        {"forced_bos_token_id": 7},
        {"stopping_criteria": [transformers.EosTokenCriteria(9)]},
        {"prefill_chunk_size": 2},
        {"remove_invalid_values": True},
        {"renormalize_logits": True, "repetition_penalty": 1.8},
        {"length_penalty": 2.0, "early_stopping": True},
        {"logits_processor": [shift], "repetition_penalty": 1.8},
        {"logits_processor": [end_at_once], "min_new_tokens": 3},
        {"prefix_allowed_tokens_fn": lambda *_: [3], "forced_eos_token_id": EOS},
        {"stopping_criteria": [transformers.MaxLengthCriteria(30)], "suppress_tokens": [EOS]},
    ],
    ids=lambda options: "-".join(options),
)
def test_stock_options_keep_their_meaning(small, options):
    expected = small.generate(PROMPTS, **options)
    assert torch.equal(generate(small, PROMPTS, **options), expected)
    if GenerationConfig().to_dict().keys() >= options.keys():
        assert torch.equal(generate(small, PROMPTS, GenerationConfig(**options)), expected)
        small.generation_config.update(**options)
        assert torch.equal(generate(small, PROMPTS), expected)


def test_embeddings_no_prompt_and_bf16(small):
    embedded = {"inputs_embeds": small.get_input_embeddings()(PADDED), "max_length": 9}
    assert torch.equal(generate(small, **embedded), small.generate(**embedded))
    assert torch.equal(generate(small), small.generate())
    assert torch.equal(generate(small.bfloat16(), PADDED), small.generate(PADDED))


@pytest.mark.parametrize(
    "options",
    [
        {"max_length": 6},
        {"encoder_repetition_penalty": 3.0, "repetition_penalty": 1.2},
        {"encoder_no_repeat_ngram_size": 1, "no_repeat_ngram_size": 2},
        {"forced_bos_token_id": 7},
        {"forced_bos_token_id": 7, "begin_suppress_tokens": list(range(2, 20))},
        {"forced_bos_token_id": 7, "decoder_input_ids": PROMPTS[:, :2]},
    ],
    ids=str,
)
def test_an_encoder_decoder(small_t5, options):
    expected = small_t5.generate(PROMPTS, **options)
    assert torch.equal(generate(small_t5, PROMPTS, **options), expected)


def test_positional_arguments(small):
    arguments = (PROMPTS, GenerationConfig(max_new_tokens=3), [end_at_once])
    assert torch.equal(generate(small, *arguments), small.generate(*arguments))
    with pytest.raises(TypeError, match="inputs"):
        generate(small, PROMPTS, inputs=PROMPTS)


def test_without_do_sample_a_stock_call_is_greedy(small):
    expected = small.generate(PROMPTS)
    with pytest.warns(tokdraw.SettingsWarning, match="temperature"):
        assert torch.equal(generate(small, PROMPTS, temperature=9.0), expected)
    small.generation_config.temperature = 9.0
    assert torch.equal(generate(small, PROMPTS), expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"repetition_penalty": 1.8, "sequence_bias": [[[3], -2.0]], "suppress_tokens": [EOS]},
        {"forced_eos_token_id": 9, "min_new_tokens": 2},
        {"renormalize_logits": True, "suppress_tokens": [2, 3]},
    ],
    ids=str,
)
def test_greedy_scores_are_the_edited_logits(small, options):
    options |= SCORES | {"max_new_tokens": 4}
    expected = small.generate(PROMPTS, **options).scores
    torch.testing.assert_close(generate(small, PROMPTS, **options).scores, expected)


def test_sampled_scores_are_stocks_once_normalised(small):
    options = SCORES | {"do_sample": True, "max_new_tokens": 1, "temperature": 0.7}
    for cut in ({"top_k": 9, "top_p": 0.8}, {"top_k": 1}, {"top_p": 0.0}):
        [expected] = small.generate(PROMPTS, **options, **cut, renormalize_logits=True).scores
        torch.testing.assert_close(generate(small, PROMPTS, **options, **cut).scores[0], expected)


def test_transition_scores_and_what_a_stopping_criterion_sees(gpt2, batch):
    def run(call):
        seen = []

        def watch(ids, scores, **_):
            seen.append(scores[-1])
            return torch.zeros(len(ids), dtype=torch.bool)

        output = call(**batch, **SCORES, stopping_criteria=[watch], max_new_tokens=3)
        return seen, gpt2.compute_transition_scores(output.sequences, output.scores, None, True)

    ours = run(lambda **options: generate(gpt2, **options))
    torch.testing.assert_close(ours, run(gpt2.generate), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("prompt", "options"),
    [
        ("Once upon a", {"stop_strings": "a time"}),
        ("Once upon a", {"stop_strings": [" time"], "min_new_tokens": 3}),
    ],
    ids=str,
)
def test_options_that_need_the_tokenizer(gpt2, tokenizer, prompt, options):
    options = {**tokenizer(prompt, return_tensors="pt"), **options, "max_new_tokens": 4}
    expected = gpt2.generate(**options, tokenizer=tokenizer)
    assert torch.equal(generate(gpt2, **options, tokenizer=tokenizer), expected)


def test_a_streamer_gets_the_prompt_and_each_token(small):
    class Streamer(list):
        def put(self, ids):
            self.append(ids.tolist())

        def end(self):
            self.append("end")

    ours, theirs = Streamer(), Streamer()
    generate(small, PROMPTS, streamer=ours)
    small.generate(PROMPTS, streamer=theirs)
    assert ours == theirs and len(ours) > 2


def first_token_loop(model, input_ids, **_):
    return input_ids[:, :1]


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 2, "max_time": 999},
        {"prompt_lookup_num_tokens": 3, "output_hidden_states": True},
        {"num_beams": 2, "watermarking_config": transformers.WatermarkingConfig()},
        {"custom_generate": first_token_loop},
    ],
    ids=lambda options: "-".join(options),
)
def test_other_ways_of_decoding_run_as_stock_or_are_refused(small, options):
    name = " with ".join(options)
    expected = small.generate(PROMPTS[:1], **options)
    enable(small)
    with pytest.warns(tokdraw.SettingsWarning, match=f"{name}.*without tokdraw"):
        assert torch.equal(small.generate(PROMPTS[:1], **options), expected)
    for ours in ("seed", "dry_multiplier"):
        with pytest.raises(tokdraw.BadParameterError, match=f"{name}.*cannot take {ours}"):
            small.generate(PROMPTS[:1], **options, **{ours: 1})


def test_a_greedy_green_list_gives_stocks_tokens(small):
    config = transformers.WatermarkingConfig(bias=4.0, hashing_key=7)
    expected = small.generate(PROMPTS, watermarking_config=config)
    assert expected.tolist() != small.generate(PROMPTS).tolist()
    assert torch.equal(generate(small, PROMPTS, watermarking_config=config), expected)
    assert torch.equal(
        generate(small, PROMPTS, GenerationConfig(watermarking_config=config)), expected
    )
    small.generation_config.watermarking_config = config
    assert torch.equal(generate(small, PROMPTS), expected)
    drafted = generate(small, PROMPTS[:1], prompt_lookup_num_tokens=2)
    assert torch.equal(drafted, small.generate(PROMPTS[:1]))


def test_stocks_synthid_finds_the_mark(small):
    config = transformers.SynthIDTextWatermarkingConfig(keys=[654, 400, 836, 123], ngram_len=4)
    options = {"do_sample": True, "temperature": 2.0, "seed": 1, "ban_eos": True, "max_tokens": 200}
    marked, plain = (
        config.construct_processor(24, "cpu").compute_g_values(ids).float().mean()
        for ids in (
            generate(small, PROMPTS[:1], **options, watermarking_config=each)
            for each in (config, None)
        )
    )
    assert marked > 0.65 > 0.57 > plain


def test_an_enabled_model_can_draft_for_another(small):
    drafter = copy.deepcopy(small)
    enable(drafter)
    expected = small.generate(PROMPTS[:1])
    assert torch.equal(small.generate(PROMPTS[:1], assistant_model=drafter), expected)


def test_continuous_batching_runs_as_stock_or_is_refused(small):
    def run(**options):
        sizes = transformers.ContinuousBatchingConfig(num_blocks=8, max_batch_tokens=16)
        config = GenerationConfig(max_new_tokens=3, eos_token_id=EOS, **options.pop("config", {}))
        results = small.generate_batch(PROMPTS.tolist(), config, sizes, **options)
        return [result.generated_tokens for result in results.values()]

    expected = small.generate(PROMPTS, max_new_tokens=3)[:, 4:].tolist()
    enable(small)
    with pytest.warns(tokdraw.SettingsWarning, match=r"generate_batch.*without tokdraw"):
        assert run() == expected
    for options in ({"dry_multiplier": 1}, {"config": {"dry_multiplier": 1}}):
        with pytest.raises(tokdraw.BadParameterError, match=r"generate_batch.*dry_multiplier"):
            run(**options)
    with pytest.raises(tokdraw.BadParameterError, match=r"paged.*seed"):
        small.generate(PROMPTS, cache_implementation="paged", seed=1)
    del small.generate
    assert run() == expected


@pytest.mark.parametrize(
    "own", [lambda _, inputs, top_k=0: top_k, lambda _, inputs, top_k=0, **ignored: top_k]
)
def test_a_model_that_never_runs_tokdraws_loop(small, own):
    small.__class__ = type("Own", (type(small),), {"generate": own})
    with pytest.warns(tokdraw.SettingsWarning, match=r"Own\.generate.*without tokdraw"):
        assert generate(small, PROMPTS, top_k=7) == 7
    with pytest.raises(tokdraw.BadParameterError, match=r"Own\.generate.*cannot take seed"):
        generate(small, PROMPTS, seed=1)
