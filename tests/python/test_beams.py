"""Beam search: live against stock transformers, and with tokdraw's own rules."""

import random

import numpy as np
import pytest
import tokdraw
import torch
import transformers
from tokdraw.transformers import generate

pytestmark = pytest.mark.filterwarnings(
    "error::tokdraw.SettingsWarning", "ignore:Using the model-agnostic", "ignore:Unfeasible length"
)

FULL = {"return_dict_in_generate": True, "output_scores": True}
BANS = {"no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "bad_words_ids"}
BANS |= {"prefix_allowed_tokens_fn"}
PADDED = torch.tensor([[5, 6, 7, 8], [0, 0, 9, 5], [0, 3, 3, 4]])


@pytest.fixture
def small_bart():
    """A small T5 hardly knows its tokens' order, so its beams tie, and torch ranks ties freely."""
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
    config = transformers.BartConfig(
        vocab_size=24, d_model=16, init_std=0.4, forced_eos_token_id=None, **sizes
    )
    return transformers.BartForConditionalGeneration(config).eval()


def same_as_stock(model, **options):
    """Returns the output, after comparing its tokens, scores and parents."""
    theirs, ours = model.generate(**options, **FULL), generate(model, **options, **FULL)
    assert ours.sequences.tolist() == theirs.sequences.tolist(), str(options)
    assert ours.beam_indices.tolist() == theirs.beam_indices.tolist(), options
    close = {"atol": 1e-4, "rtol": 1e-4, "msg": lambda problem: f"{problem}\n{options}"}
    torch.testing.assert_close(ours.sequences_scores, theirs.sequences_scores, **close)
    # A row's offset is found from the tokens that no edit moved, and a toy vocabulary has too few.
    if model.config.vocab_size < 99 and "repetition_penalty" in options:
        return ours
    by_token = [
        model.compute_transition_scores(each.sequences, each.scores, each.beam_indices)
        for each in (ours, theirs)
    ]
    torch.testing.assert_close(*by_token, **close)
    return ours


def random_options(pick, prompt_width):
    beams = pick.randint(2, 5)
    options = {
        "num_beams": beams,
        "num_return_sequences": pick.randint(1, beams),
        "length_penalty": pick.choice([-1.0, 0.0, 0.6, 1.0, 2.0]),
        "early_stopping": pick.choice([False, True, "never"]),
        "eos_token_id": pick.sample(range(1, 24), pick.randint(1, 3)),
    }
    length = pick.randint(3, 14)
    options |= pick.choice([{"max_new_tokens": length}, {"max_length": prompt_width + length}])
    rules = {
        **pick.choice([{"min_new_tokens": 2}, {"min_length": prompt_width + 3}]),
        "repetition_penalty": pick.choice([0.8, 1.6]),
        "no_repeat_ngram_size": 2,
        "bad_words_ids": [[11, 12], [13, 13]],
        "sequence_bias": [[[14], 1.5], [[5, 15], -2.0]],
        "suppress_tokens": [0, 16],
        "begin_suppress_tokens": [17],
        "forced_eos_token_id": options["eos_token_id"][0],
        "exponential_decay_length_penalty": (3, 1.3),
        "renormalize_logits": True,
        "prefix_allowed_tokens_fn": lambda row, ids: [t for t in range(24) if t != ids[-1] + row],
        "logits_processor": [lambda ids, scores: scores * 1.3 + 0.2],
        "use_cache": False,
    }
    return options | {name: value for name, value in rules.items() if pick.random() < 0.15}


@pytest.mark.parametrize("kind", ["small", "small_bart"])
def test_random_settings_give_stocks_tokens_and_scores(request, kind):
    model, pick, reasons = request.getfixturevalue(kind), random.Random(kind), set()
    for _ in range(75):
        ids = torch.tensor([pick.sample(range(2, 24), 4) for _ in range(pick.randint(1, 3))])
        options = random_options(pick, 1 if model.config.is_encoder_decoder else 4)
        if model.config.is_encoder_decoder and pick.random() < 0.3:
            # Not encoder_repetition_penalty, which stock applies to only the batch's first rows.
            options["encoder_no_repeat_ngram_size"] = 2
        if options.keys() & BANS:  # stock decays a banned end token to NaN
            options.pop("exponential_decay_length_penalty", None)
        output = same_as_stock(model, inputs=ids, **options)
        reasons |= {sequence.finish_reason for sequence in output.tokdraw}
    assert reasons == {"stop", "length"}


@pytest.mark.parametrize("options", [{}, {"cache_implementation": "static"}], ids=str)
def test_padding_embeddings_and_caches(small, options):
    options |= {"num_beams": 3, "max_new_tokens": 6, "attention_mask": (PADDED != 0).long()}
    same_as_stock(small, inputs=PADDED, **options)
    same_as_stock(small, inputs_embeds=small.get_input_embeddings()(PADDED), **options)


def test_the_models_other_outputs(small_t5):
    small_t5.set_attn_implementation("eager")
    asked = dict.fromkeys(["output_logits", "output_attentions", "output_hidden_states"], True)
    options = {"num_beams": 2, "max_new_tokens": 3, "min_new_tokens": 3, **asked, **FULL}
    ours, theirs = generate(small_t5, PADDED, **options), small_t5.generate(PADDED, **options)
    assert type(ours) is type(theirs) and ours.keys() == theirs.keys()
    for name in ours.keys() - {"past_key_values"}:
        torch.testing.assert_close(ours[name], theirs[name])


def test_gpt2(gpt2, tokenizer, batch):
    options = {**batch, "num_beams": 4, "num_return_sequences": 2, "max_new_tokens": 6}
    same_as_stock(gpt2, **options, no_repeat_ngram_size=2, early_stopping=True)
    output = same_as_stock(gpt2, **options, stop_strings=[" of", ","], tokenizer=tokenizer)
    assert any(sequence.stop_reason for sequence in output.tokdraw)


def test_flan_t5_translates():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    texts = [f"translate English to German: {each}" for each in ("How old are you?", "Thanks.")]
    inputs = tokenizer(texts, return_tensors="pt", padding=True)
    for early_stopping in (False, "never"):
        options = {"num_beams": 4, "num_return_sequences": 3, "length_penalty": 0.6}
        same_as_stock(model, **inputs, **options, early_stopping=early_stopping, max_new_tokens=12)


def test_choices_are_ranked_by_their_probability(gpt2, tokenizer):
    inputs = tokenizer("The capital of France is", return_tensors="pt")
    options = {"num_beams": 4, "num_return_sequences": 2, "length_penalty": 0, **FULL}
    output = generate(gpt2, **inputs, **options, tokenizer=tokenizer, choices=[" Rome", " Paris"])
    assert [sequence.text for sequence in output.tokdraw] == [" Paris", " Rome"]
    logprobs = gpt2(**inputs).logits[0, -1].log_softmax(-1)
    torch.testing.assert_close(output.sequences_scores, logprobs[tokenizer.encode(" Paris Rome")])
    by_token = gpt2.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    torch.testing.assert_close(by_token.sum(1), output.sequences_scores)


def test_each_beam_has_its_own_history(small):
    options = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 30, "ban_eos": True}

    def repeats(**more):
        rows = generate(small, PADDED[:1], **options, **more).tolist()
        return [len(row) - 2 - len(set(zip(row, row[1:], row[2:], strict=False))) for row in rows]

    assert min(repeats()) > 0
    assert repeats(dry_multiplier=99, dry_sequence_breakers=[]) == [0, 0, 0]


def test_too_few_sequences_leave_empty_rows(small):
    options = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 1, **FULL}
    with pytest.warns(tokdraw.SettingsWarning, match="fewer than num_return_sequences"):
        output = generate(small, PADDED[:1], allowed_token_ids=[3, 4], **options)
    assert output.sequences_scores.isfinite().tolist() == [True, True, False]
    assert output.tokdraw[2] is None


def test_sampled_beams_are_distinct_and_follow_the_seed(small):
    def run(seed, ids=PADDED[:1]):
        options = {"num_beams": 4, "num_return_sequences": 4, "max_new_tokens": 5, **FULL}
        return generate(small, ids, do_sample=True, temperature=0.5, seed=seed, **options)

    output = run(1)
    rows = output.sequences.tolist()
    assert len(set(map(tuple, rows))) == 4
    assert rows == run([1, 2], PADDED[:2]).sequences[:4].tolist() != run(2).sequences.tolist()
    by_token = small.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    torch.testing.assert_close(by_token.sum(1), output.sequences_scores)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"streamer": print}, "streamer.*num_beams"),
        ({"top_logprobs": 0}, "top_logprobs.*num_beams"),
        ({"mirostat": 2}, "mirostat.*num_beams"),
        ({"num_return_sequences": 3}, "num_return_sequences"),
        ({"per_row": [{"num_beams": 3}, {}, {}]}, "num_beams.*every row"),
        ({"max_time": 9, "seed": 1}, "num_beams with max_time.*seed"),
        ({"stopping_criteria": [print], "seed": 1}, "num_beams with stopping_criteria.*seed"),
    ],
)
def test_refusals(small, options, message):
    with pytest.raises(ValueError, match=message):
        generate(small, PADDED, num_beams=2, **options)


def test_a_presets_beams_wait_for_can(small):
    preset = {"num_beams": 3, "do_sample": False}
    with pytest.warns(tokdraw.SettingsWarning, match="num_beams"):
        assert torch.equal(generate(small, PADDED, preset=preset), small.generate(PADDED))
    searched = generate(small, PADDED, preset=preset, can="search_beams")
    assert searched.tolist() == small.generate(PADDED, num_beams=3).tolist()


def test_an_engines_own_search():
    # After 0 the likeliest token leads nowhere.
    table = np.log(
        np.float32([[1e-9, 0.6, 0.4, 1e-9], [0.3, 0.3, 0.3, 0.1], [0.01, 0.01, 0.01, 0.97]])
    )
    sampler = tokdraw.Sampler(
        tokdraw.Vocab(4, end_ids=[3]), num_beams=2, max_tokens=2, can="search_beams"
    )
    start, context = tokdraw.Sequence(sampler, [0]), tokdraw.Context()
    beams = tokdraw.Beams(start)
    assert sampler.num_beams == 2 and [beam.token for beam in beams.live] == [-1]
    with pytest.raises(tokdraw.NanLogitsError):
        beams.step(context, table[0] * np.nan)
    beams.step(context, table[0])
    with pytest.raises(tokdraw.BadInputError, match="got 3, and the call needs 2"):
        beams.step(context, table)
    beams.live[0].sequence.finish()  # only a copy
    beams.step(context, table, rows=[1, 2], edits={0: -np.inf}, masks=tokdraw.pack_mask([0, 2, 3]))
    assert [(beam.sequence.output, beam.parent) for beam in beams.finished] == [
        ([2, 3], 1),
        ([1, 2], 0),
    ]
    assert beams.finished[0].score == pytest.approx(np.log(0.4 * 0.97) / 2)
    assert not beams.live and not start.output
    with pytest.raises(tokdraw.FinishedError):
        beams.step(context, table[0])
