"""`tokdraw explain --model`, on the toy models."""

import json

import pytest
from running import run


def explain(model, *arguments):
    ran = run("explain", "--model", model, "--json", *arguments)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_it_explains_the_first_token_of_a_chats_reply(toy_model):
    flags = ["hello", "--chat", "--seed", 1, "--top-k", 5]
    found = explain(toy_model, *flags)
    [drawn] = [token["text"] for token in found["tokens"] if token["token"] == found["token"]]
    generated = run("generate", "--model", toy_model, "--max-tokens", 1, *flags).stdout.decode()
    assert generated == drawn + "\n"


@pytest.mark.parametrize("seed", [1, 2])
def test_it_explains_the_token_that_generate_draws(toy_model, seed):
    flags = ["hello", "--seed", seed, "--top-k", 5, "--repetition-penalty", 2]
    found = explain(toy_model, *flags)
    changed = {step["name"]: step["changed"] for step in found["steps"]}
    assert changed["repetition_penalty"] == len({"he", "l", "o"})
    assert found["steps"][-1]["survivors"] == 5
    [drawn] = [token["text"] for token in found["tokens"] if token["token"] == found["token"]]
    generated = run("generate", "--model", toy_model, "--max-tokens", 1, *flags).stdout.decode()
    assert generated.removesuffix("\n") == drawn


def test_it_explains_a_models_own_settings(bare_model):
    steps = explain(bare_model, "hello", "--model-preset")["steps"]
    assert [(s["name"], s["survivors"]) for s in steps[1:]] == [("top_k", 3), ("temperature", 3)]
