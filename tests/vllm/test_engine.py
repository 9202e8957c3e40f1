"""Both processors in a running engine: vLLM's front end, scheduler, model runner and sampler."""

import json

import pretend
import pytest
import toy
from engines import asking, finish, no_waiting, outputs_of, run, running, scheduler_of
from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.v1.worker.gpu.sample import sampler as stock_sampler


@pytest.fixture(scope="module", params=["legacy", "host", "slots"])
def llm(request, engine_options):
    with running(request.param, engine_options) as llm:
        yield llm


def test_requests_come_and_go_and_each_gets_its_own_tokens(llm):
    prompts, params, expected = [], [], []
    for index in range(8):
        prompt, count, settings = [1 + index] * (1 + index % 3), 3 + index * 5 % 8, index % 5
        prompts.append(prompt)
        if settings < len(toy.SETTINGS):
            params.append(asking(toy.SETTINGS[settings], seed=index, max_tokens=count))
            expected.append(toy.alone(prompt, count, seed=index, **toy.SETTINGS[settings]))
        else:
            params.append(SamplingParams(temperature=0, max_tokens=count))
            expected.append(toy.alone(prompt, count, temperature=0))
    with no_waiting(llm):
        assert run(llm, prompts, params) == expected


def test_slots_replace_vllms_draw(llm, monkeypatch):
    params = asking({"top_a": 0.1}, top_k=5, presence_penalty=1, seed=1, max_tokens=4)
    if llm.kind != "slots":
        pytest.skip("only slots do")
    monkeypatch.delattr(stock_sampler.Sampler, "apply_sampling_params")
    monkeypatch.delattr(stock_sampler, "gumbel_sample")
    launches = pretend.shim.launches
    with pretend.no_waiting():
        tokens = run(llm, [[4], [4]], params)
    assert tokens == [toy.alone([4], 4, top_a=0.1, top_k=5, presence_penalty=1, seed=1)] * 2
    assert pretend.shim.launches == launches + 4


def test_the_requests_own_settings_apply_once(llm):
    own = {"temperature": 1.7, "top_k": 9, "top_p": 0.9, "repetition_penalty": 1.6, "seed": 3}
    tokens = run(llm, [[4, 5]], asking(json.dumps({"top_a": 0.1}), max_tokens=10, **own))
    assert tokens == [toy.alone([4, 5], 10, top_a=0.1, **own)]


def test_a_setting_overrides_the_requests_penalty(llm):
    for value in (0, 0.6):
        params = asking({"frequency_penalty": value}, frequency_penalty=0.6, seed=2, max_tokens=12)
        assert run(llm, [[4]], params) == [toy.alone([4], 12, frequency_penalty=value, seed=2)]
    with pytest.raises(VLLMValidationError, match=r"logit_bias.*twice"):
        run(llm, [[4]], asking({"logit_bias": {"3": 1}}, logit_bias={3: 1}))


def test_vllms_bias_bans_and_log_probabilities_hold(llm):
    own = {"logit_bias": {3: 4.0}, "allowed_token_ids": [1, 2, 3, 4], "presence_penalty": 1.5}
    params = [asking({}, seed=1, max_tokens=6, logprobs=0, **each) for each in (own, {})]
    for output, each in zip(outputs_of(llm, [[4]] * 2, params), (own, {}), strict=True):
        assert list(output.token_ids) == toy.alone([4], 6, seed=1, **each)
        token, raw = output.token_ids[0], toy.logits_after([4]).log_softmax(-1)
        assert output.logprobs[0][token].logprob == pytest.approx(raw[token].item(), abs=1e-5)


def test_choices_differ_with_a_seed_and_without(llm):
    seeded = run(llm, [[4]], asking({}, n=3, seed=7, max_tokens=6))
    assert seeded == [toy.alone([4], 6, seed=seed) for seed in (7, 8, 9)]
    assert len({tuple(each) for each in run(llm, [[4]], asking({}, n=3, max_tokens=6))}) > 1


@pytest.mark.parametrize("ignore_eos", [False, True])
def test_a_finished_choice_ends_the_request(llm, ignore_eos):
    params = asking({"choices": ["yes", "no"]}, ignore_eos=ignore_eos, max_tokens=8)
    [output], [other] = (outputs_of(llm, [[1]], each) for each in (params, asking({}, seed=1)))
    assert output.text in ("yes", "no")
    assert output.finish_reason == ("length" if ignore_eos and llm.kind == "legacy" else "stop")
    assert list(other.token_ids) == toy.alone([1], 16, seed=1)


def test_a_loop_ends_with_its_own_reason(llm):
    settings = {"allowed_token_ids": [1, 2], "loop_min_span": 5}
    settings["repetition_detection"] = {"max_pattern_size": 2, "min_count": 2}
    with no_waiting(llm):
        [output] = outputs_of(llm, [[4]], asking(settings, seed=1, max_tokens=60))
    assert list(output.token_ids) == toy.alone([4], 60, seed=1, **settings)
    assert output.finish_reason == "repetition"


def test_bad_words_and_a_decaying_top_p(llm):
    plain = toy.alone([4], 10, seed=1, top_p=0.9)
    word = "".join(toy.TEXTS[token] for token in plain[2:4])
    settings = [{"bad_words": [word]}, {"top_p_decay": 0.5, "top_p_reset_ids": [plain[0]]}]
    expected = [toy.alone([4], 10, seed=1, top_p=0.9, **each) for each in settings]
    params = [asking(each, seed=1, top_p=0.9, max_tokens=10) for each in settings]
    assert run(llm, [[4]] * 2, params) == expected and plain not in expected


def test_a_preempted_request_resumes_where_it_was(llm):
    engine, settings = llm.llm_engine, toy.SETTINGS[0]
    if llm.kind == "legacy":
        pytest.skip("the legacy runner cannot resume a model that has no cache")
    engine.add_request("r", {"prompt_token_ids": [7]}, asking(settings, seed=2, max_tokens=12))
    for _ in range(3):
        engine.step()
    [preempted] = scheduler_of(llm).running
    llm.reset_prefix_cache(reset_running_requests=True)
    outputs = finish(engine)
    assert preempted.num_preemptions == 1
    assert list(outputs[-1].outputs[0].token_ids) == toy.alone([7], 12, seed=2, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"top_aa": 1}, "top_a"),
        ({"typical_p": 3}, "typical_p"),
        ({"preset": "preset.json"}, "preset"),
        ({"stop": "x"}, "request itself"),
        ({"seed": 1}, "request itself"),
        ({"suppress_tokens": [toy.SIZE]}, "suppress_tokens"),
        ({"token_healing": True}, "token_healing"),
        ({"banned_strings": ["a"]}, "banned_strings"),
        ({"num_beams": 2}, "num_beams"),
        ({"dialect": 3}, "dialect"),
        ("{", "not JSON"),
        ("[]", "object"),
    ],
)
def test_a_bad_request_is_refused_at_the_door(llm, settings, message):
    with pytest.raises(VLLMValidationError, match=message):
        run(llm, [[1]], asking(settings))


@pytest.mark.parametrize("ignore_eos", [False, True])
def test_a_request_that_fails_later_ends_alone_and_says_so(llm, ignore_eos):
    """Its third token has nothing left to be."""
    own = {"allowed_token_ids": [2, 3], "ignore_eos": ignore_eos, "max_tokens": 5}
    params = [asking({"no_repeat_ngram_size": 1}, **own), asking({}, seed=1, max_tokens=5)]
    failed, other = outputs_of(llm, [[1], [1]], params)
    assert sorted(failed.text) == ["b", "c"]
    assert llm.kind == "legacy" or (failed.finish_reason, len(failed.token_ids)) == ("error", 2)
    assert list(other.token_ids) == toy.alone([1], 5, seed=1)
