"""The `vllm` dialect against stock vLLM: its own sampler, stop checks and detokenizer."""

import math
import random

import pytest
import tokdraw
import toy
from engines import scheduler_of
from vllm import LLM, SamplingParams
from vllm.v1.engine.input_processor import InputProcessor

LETTERS = range(1, toy.SIZE)


@pytest.fixture(scope="module")
def stock(engine_options):
    return LLM(**engine_options, logprobs_mode="processed_logprobs", max_logprobs=-1)


def generate(stock, prompts, requests):
    """`from_optional` is how vLLM's server reads a request."""
    params = [SamplingParams.from_optional(**request) for request in requests]
    inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
    return [each.outputs[0] for each in stock.generate(inputs, params, use_tqdm=False)]


def start(prompt, request):
    vocab = tokdraw.Vocab(toy.TEXTS, end_ids=[toy.EOS], special_ids=[toy.EOS])
    return tokdraw.Sequence(tokdraw.Sampler(vocab, dialect="vllm", **request), prompt)


def test_the_plugin_leaves_this_engine_alone(stock):
    assert hasattr(InputProcessor.__init__, "tokdraw_mixin")
    for part in (scheduler_of(stock), stock.llm_engine.input_processor):
        assert not any("tokdraw" in each.__module__ for each in type(part).__mro__)


def random_request(chance):
    choices = {
        "temperature": chance.choice([0.004, 0.5, 1.8]),
        "top_k": chance.randrange(2, 20),
        "top_p": chance.uniform(0.3, 0.95),
        "min_p": chance.uniform(0.01, 0.3),
        "repetition_penalty": chance.uniform(0.7, 2),
        "frequency_penalty": chance.uniform(-1, 2),
        "presence_penalty": chance.uniform(-1, 2),
        "logit_bias": {token: chance.choice([2, 101, 150]) for token in chance.sample(LETTERS, 3)},
        "allowed_token_ids": chance.sample(LETTERS, 12),
    }
    request = {name: value for name, value in choices.items() if chance.random() < 0.45}
    return request | {"seed": chance.randrange(1000), "max_tokens": 3, "logprobs": -1}


@pytest.mark.filterwarnings("ignore:logit_bias is clamped")
def test_each_step_has_vllms_distribution(stock):
    chance, context = random.Random(0), tokdraw.Context()
    requests = [random_request(chance) for _ in range(24)]
    prompts = [chance.choices(LETTERS, k=8) for _ in requests]
    outputs = generate(stock, prompts, requests)
    for prompt, request, output in zip(prompts, requests, outputs, strict=True):
        sequence = start(prompt, request)
        for token, listed in zip(output.token_ids, output.logprobs, strict=True):
            row = toy.logits_after(prompt + sequence.output)
            theirs = [math.exp(listed[each].logprob) for each in range(toy.SIZE)]
            ours = context.sample(row, sequence, probs=True).probs.tolist()
            assert ours == pytest.approx(theirs, abs=1e-3), request  # f32 at a temperature of 0.01
            sequence.accept(token)


def test_it_stops_where_vllm_does_with_the_same_text(stock):
    prompt, greedy = [4, 5], {"temperature": 0, "max_tokens": 6, "frequency_penalty": 2}
    [whole] = generate(stock, [prompt], [greedy])
    short, long, third = whole.text[3], whole.text[2:4], whole.token_ids[2]
    assert short not in whole.text[:3]
    stops = [{"stop": [short, long]}, {"stop": [long, short]}, {"stop_token_ids": [third]}]
    stops += [{"stop": [long], "min_tokens": count} for count in (3, 4)]
    stops += [{"stop": [whole.text[1:3]], "stop_token_ids": [third]}]
    requests = [
        greedy | stop | {"include_stop_str_in_output": keep}
        for stop in stops
        for keep in (False, True)
    ]
    outputs, context = generate(stock, [prompt] * len(requests), requests), tokdraw.Context()
    for request, output in zip(requests, outputs, strict=True):
        sequence = start(prompt, request)
        while sequence.finish_reason is None:
            context.next(toy.logits_after(prompt + sequence.output), sequence)
        ours = sequence.output, sequence.text, sequence.finish_reason, sequence.stop_reason
        theirs = list(output.token_ids), output.text, output.finish_reason, output.stop_reason
        assert ours == theirs, request
