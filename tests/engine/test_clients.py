"""The bodies that other programs send, field for field as their source builds them."""

import json
import math

import pytest
from running import serving, text_of
from toy import ID

PROMPT = "XYZ XYZ XY"
STOPS = ["\nUser:", "<|im_end|>"]


def sillytavern(api_type, **changed):
    """From createTextGenGenerationData in textgen-settings.js, with DRY and XTC on."""
    body = {"prompt": PROMPT, "model": "toy.gguf", "max_new_tokens": 20, "max_tokens": 20}
    body |= {"temperature": 0.7, "top_p": 0.5, "typical_p": 1, "typical": 1, "min_p": 0}
    body |= {"repetition_penalty": 1.2, "frequency_penalty": 0, "presence_penalty": 0}
    body |= {"top_k": 40, "skew": 0, "min_tokens": 0, "add_bos_token": True, "sampler_seed": 5}
    body |= {"smoothing_factor": 0, "smoothing_curve": 1, "dry_allowed_length": 2}
    body |= {"dry_multiplier": 0.8, "dry_base": 1.75, "dry_penalty_last_n": 0}
    body |= {"dry_sequence_breakers": json.dumps(["\n", ":", '"', "*"]), "max_tokens_second": 0}
    body |= {"stopping_strings": STOPS, "stop": STOPS, "truncation_length": 8192}
    body |= {"ban_eos_token": False, "skip_special_tokens": True, "include_reasoning": True}
    body |= {"top_a": 0, "tfs": 1, "mirostat_mode": 0, "mirostat_tau": 5, "mirostat_eta": 0.1}
    body |= {"custom_token_bans": "", "banned_strings": [], "api_type": api_type}
    body |= {"api_server": "http://127.0.0.1:8080", "xtc_threshold": 0.1, "xtc_probability": 0.5}
    body |= {"nsigma": 0, "top_n_sigma": 0, "min_keep": 0, "stream": True, "seed": 5}
    body |= {"adaptive_target": -0.01, "adaptive_decay": 0.9}
    if api_type in ["vllm", "aphrodite"]:
        body |= {"n": 1, "ignore_eos": False, "spaces_between_special_tokens": True}
    else:
        body |= {"rep_pen": 1.2, "rep_pen_range": 0, "repetition_penalty_range": 0}
        body |= {"guidance_scale": 1, "negative_prompt": "", "repeat_penalty": 1.2}
        body |= {"repeat_last_n": 0, "n_predict": 20, "num_predict": 20, "num_ctx": 8192}
        body |= {"mirostat": 0, "ignore_eos": False, "rep_pen_slope": 1}
    if api_type == "aphrodite":
        body |= {"temperature_last": True, "eta_cutoff": 0, "epsilon_cutoff": 0}
        body |= {"early_stopping": False, "include_stop_str_in_output": False}
        body |= {"custom_token_bans": [], "no_repeat_ngram_size": 0}
    if api_type == "tabby":
        body |= {"n": 1, "repetition_decay": 0, "temperature_last": True}
        body |= {"speculative_ngram": False}
    if api_type == "ooba":
        body |= {"min_length": 0, "num_beams": 1, "length_penalty": 1, "early_stopping": False}
        body |= {"epsilon_cutoff": 0, "eta_cutoff": 0, "encoder_repetition_penalty": 1}
        body |= {"no_repeat_ngram_size": 0, "penalty_alpha": 0, "temperature_last": True}
        body["do_sample"] = True
        order = """repetition_penalty presence_penalty frequency_penalty dry temperature
            dynamic_temperature quadratic_sampling top_n_sigma top_k top_p typical_p epsilon_cutoff
            eta_cutoff tfs top_a min_p adaptive_p mirostat xtc encoder_repetition_penalty
            no_repeat_ngram"""
        body["sampler_priority"] = order.split()
    return body | changed


@pytest.fixture(scope="module")
def tavern(toy_model):
    with serving(toy_model, "--dialect", "sillytavern", "--eta-cutoff", 3) as running:
        yield running


@pytest.mark.parametrize("api_type", ["ooba", "tabby", "vllm", "aphrodite"])
def test_sillytavern_connects_in_each_text_mode(server, tavern, api_type):
    dynamic = {"dynamic_temperature": True, "dynatemp_low": 0.4, "dynatemp_high": 1.0}
    dynamic |= {"dynatemp_range": 0.3, "dynatemp_exponent": 1, "logprobs": 10, "n_probs": 10}
    for running in [server, tavern]:
        for more in [{}, dynamic]:
            chunks = running.complete(**sillytavern(api_type, **more))
            assert "truncation_length has no effect on this server" in chunks[0]["warnings"]
            assert chunks[-1]["choices"][0]["finish_reason"] == "length"
    assert tavern.text(**sillytavern(api_type, grammar_string='root ::= "yes"')) == "yes"


def test_a_dialect_gives_requests_and_flags_all_its_meanings(server, tavern):
    def survivors(running, **settings):
        asked = {
            "max_tokens": 1,
            "logprobs": 20,
            "logprobs_mode": "processed",
            "seed": 1,
            **settings,
        }
        return running.choice(prompt="hello", **asked)["logprobs"]["top_logprobs"][0]

    assert survivors(tavern) == pytest.approx(survivors(server, eta_cutoff=3e-4), abs=1e-3)
    assert survivors(tavern, eta_cutoff=0, epsilon_cutoff=300).keys() == (
        survivors(server, epsilon_cutoff=0.03).keys()
    )
    looping = {"logit_bias": {ID["Z"]: 30}, "top_k": 1, "xtc_probability": 0, "dry_multiplier": 50}
    assert not tavern.text(**sillytavern("ooba", **looping)).startswith("Z")  # a range of 0 is all
    assert tavern.text(**sillytavern("ooba", **looping | {"dry_multiplier": 0})).startswith("Z")
    assert tavern.post(prompt="a", temperature=5).status_code == 200


def test_continue(server):
    """From toChatBody and toCompleteBody in openaiTypeConverters.ts, with its 4096 tokens."""
    turns = [("system", "You help."), ("user", "hello"), ("assistant", " "), ("user", "X" * 900)]
    messages = [{"role": role, "content": content} for role, content in turns]
    common = {"model": "toy.gguf", "max_tokens": 4096, "stream": True}
    chunks = server.complete(messages=messages, stream_options={"include_usage": True}, **common)
    assert chunks[-1]["usage"]["total_tokens"] == 1024
    assert "capped" in chunks[0]["warnings"][0]

    common |= {"temperature": 0.01, "stop": ["<fim_prefix>", "/src/", "#- coding: utf-8", "```"]}
    assert server.text(prompt="X" * 1000, **common) != ""


@pytest.mark.parametrize("ends", [False, True])
def test_lm_eval_scores_the_whole_answer(server, ends):
    """As LocalCompletionsAPI of 0.4.13, which drops the last entry as the token that was drawn."""
    context, answer = list(b"XYZ"), list(b"AB")
    body = {"model": "toy.gguf", "temperature": 0, "max_tokens": 1, "logprobs": 1, "seed": 1234}
    body |= {"prompt": [context + answer], "echo": True}
    if ends:
        body["logit_bias"] = {ID["<|im_end|>"]: 100}
    scores = server.choice(**body)["logprobs"]
    assert scores["tokens"][len(context) : -1] == ["A", "B"]
    drawn = server.choice(prompt=context, choices=["AB"], logprobs=0)["logprobs"]["token_logprobs"]
    assert math.isclose(sum(scores["token_logprobs"][len(context) : -1]), sum(drawn), abs_tol=0.05)


def test_lm_eval_generates(server):
    body = {"model": "toy.gguf", "max_tokens": 256, "temperature": 0, "seed": 1234}
    body["stop"] = ["Question:", "</s>", "<|im_end|>"]
    choices = server.complete(prompt=[[88], [89, 90]], **body)["choices"]
    assert [choice["index"] for choice in choices] == [0, 1]
    assert text_of(server.choice(messages=[{"role": "user", "content": "X"}], **body)) != ""
