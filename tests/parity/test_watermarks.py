"""A real model's text, marked by tokdraw, before transformers' own processors and detectors."""

import ctypes as c
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as hf
from library import CONTEXT, POINTER, SIZE, Tokdraw, bind, compile_sampler, free, struct

MODEL, LENGTH = "distilbert/distilgpt2", 48
KEYS = [654, 400, 836, 123, 340, 443, 597, 160, 57, 29, 590, 639, 13, 715, 468, 990, 966, 226]
CUT = {"temperature": 1.2, "min_p": 0.01}

Detection = struct(size=SIZE, scored_count=SIZE, score=c.c_double, p_value=c.c_double)
next_token = bind("next", c.c_int32, POINTER, POINTER, POINTER, SIZE)
tokdraw_detect = bind("detect", c.c_int, POINTER, POINTER, SIZE, POINTER)


@pytest.fixture(scope="module")
def model():
    return hf.AutoModelForCausalLM.from_pretrained(MODEL).eval()


@pytest.fixture(scope="module")
def prompt():
    return hf.AutoTokenizer.from_pretrained(MODEL).encode("The old lighthouse keeper said that")


def detect(config, tokens, size=50257):
    sampler = compile_sampler("", {"watermarking_config": config.to_dict()}, size, (), None)
    found, ids = Detection(c.sizeof(Detection)), np.array(tokens, np.int32)
    tokdraw_detect(sampler, ids.ctypes.data, len(ids), c.byref(found))
    free("sampler", sampler)
    return found


def binomial_tail(trials, chance, hits):
    ways = (
        math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        for k in range(hits, trials + 1)
    )
    return sum(
        math.exp(log + k * math.log(chance) + (trials - k) * math.log(1 - chance))
        for k, log in enumerate(ways, hits)
    )


def generate(config, rows, prompt, size, length, settings):
    """tokdraw's tokens. At each step its distribution must be transformers'."""
    ours = Tokdraw("", settings | {"watermarking_config": config.to_dict()}, size, prompt)
    theirs = hf.LogitsProcessorList([config.construct_processor(size, "cpu")])
    if "min_p" in settings:
        theirs[:0] = (
            hf.TemperatureLogitsWarper(CUT["temperature"]),
            hf.MinPLogitsWarper(CUT["min_p"]),
        )
    tokens = list(prompt)
    for _ in range(length):
        row = rows(tokens)
        scores = theirs(torch.tensor([tokens]), torch.from_numpy(row).double()[None])[0]
        probs = ours.distribution(row).probs
        tokens.append(next_token(CONTEXT, ours.sequence, row.ctypes.data, size))
        if settings.get("temperature") == 0:
            assert tokens[-1] == scores.argmax()
        else:
            assert np.abs(probs - scores.softmax(0).numpy()).sum() < 1e-4
    return tokens[len(prompt) :]


def rows_of(model):
    cache = hf.DynamicCache()

    @torch.no_grad()
    def row(tokens):
        new = torch.tensor([tokens[cache.get_seq_length() :]])
        return model(new, past_key_values=cache).logits[0, -1].numpy().copy()

    return row


@pytest.mark.parametrize(("scheme", "width"), [("lefthash", 1), ("selfhash", 3)])
def test_transformers_finds_the_green_list(scheme, width, model, prompt):
    config = hf.WatermarkingConfig(0.25, 2.5, 2**40 + 7, scheme, width)
    tokens = generate(config, rows_of(model), prompt, 50257, LENGTH, CUT)
    detector = hf.WatermarkDetector(model.config, "cpu", config)
    assert detector(torch.tensor([tokens]))[0]
    assert detect(config, tokens).p_value < 1e-4
    assert detect(hf.WatermarkingConfig(0.25, 2.5, 1, scheme, width), tokens).p_value > 1e-3

    # transformers counts repeats, so the scores are equal on a text without any.
    distinct = list(dict.fromkeys(tokens))
    theirs, ours = detector(torch.tensor([distinct]), return_dict=True), detect(config, distinct)
    assert ours.scored_count == theirs.num_tokens_scored[0]
    assert ours.score == pytest.approx(theirs.z_score[0], abs=1e-3)
    tail = binomial_tail(ours.scored_count, 12564 / 50257, int(theirs.num_green_tokens[0]))
    assert ours.p_value == pytest.approx(tail, rel=1e-9)


def test_transformers_finds_synthid(model, prompt):
    config = hf.SynthIDTextWatermarkingConfig(5, KEYS)
    tokens = generate(config, rows_of(model), prompt, 50257, LENGTH, CUT)
    processor = config.construct_processor(50257, "cpu")
    # This detector's weights are meant to be trained. Those that it starts with are enough here.
    torch.manual_seed(0)
    weights = hf.BayesianDetectorModel(hf.BayesianDetectorConfig(len(KEYS)))
    detector = hf.SynthIDTextWatermarkDetector(weights, processor, SimpleNamespace(eos_token_id=-1))
    for text, is_marked in (tokens, True), (tokens[::-1], False):
        ids, ours = torch.tensor([text]), detect(config, text)
        assert (detector(ids)[0].item() > 0.95) == (ours.p_value < 1e-4) == is_marked
        g = processor.compute_g_values(ids)[processor.compute_context_repetition_mask(ids)]
        assert (ours.scored_count, ours.score) == (len(g), pytest.approx(g.double().mean().item()))
        chance = processor.sampling_table.double().mean().item()
        assert ours.p_value == pytest.approx(
            binomial_tail(g.numel(), chance, int(g.sum())), rel=1e-8
        )


@pytest.mark.parametrize("settings", [{}, CUT, {"temperature": 0}], ids=["plain", "cut", "greedy"])
@pytest.mark.parametrize(
    "config",
    [
        hf.WatermarkingConfig(),
        hf.WatermarkingConfig(0.6, -1.0, 2**64 - 59, context_width=4),
        hf.WatermarkingConfig(0.5, 1.0, 2**62 + 1, "selfhash", 2),
        hf.SynthIDTextWatermarkingConfig(3, [1, -2, 2**63 - 1], 4, 7, 1000),
        hf.SynthIDTextWatermarkingConfig(3, KEYS, skip_first_ngram_calls=True),
        hf.SynthIDTextWatermarkingConfig(2, KEYS[:4], context_history_size=2),
    ],
)
def test_each_option_means_what_it_does_in_transformers(config, settings):
    """A few tokens are likely, 0 among them, so that contexts repeat and look like padding."""
    random = np.random.default_rng(0)
    shape = np.where(np.arange(60) < 3, 6, 0)
    generate(
        config, lambda _: (shape + random.normal(size=60)).astype("f"), [5, 0], 60, 40, settings
    )
