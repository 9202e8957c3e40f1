"""Healing, bans on text, the loop stop and top-p decay, through the engine's cache."""

import re

import pytest
import toy
from running import run, serving, text_of
from toy import ID

LETTERS = {"allowed_token_ids": [ID[letter] for letter in "ABCD"], "seed": 1, "temperature": 2}
CHAT = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_banned_string_leaves_the_cache_the_text_and_the_scores(tmp_path, recurrent):
    asked = {"prompt": "XY", "max_tokens": 60, "logprobs": 0, "n": 3, **LETTERS}
    with serving(toy.write(tmp_path / "m.gguf", recurrent=recurrent), "--slots", 2) as server:
        assert re.search("ABC|CC", server.text(**asked | {"n": 1}))
        before = server.metrics()["drawn_tokens_total"]
        reply = server.complete(**asked, banned_strings=["abc", "cc"])
        assert reply["usage"]["completion_tokens"] == 180
        assert server.metrics()["drawn_tokens_total"] - before > 200
        for choice in reply["choices"]:
            text, scores = choice["text"], choice["logprobs"]
            assert "".join(scores["tokens"]) == text
            assert not re.search("ABC|CC", text)
            fresh = server.choice(prompt="XY" + text, echo=True, logprobs=0, max_tokens=0)
            expected = fresh["logprobs"]["token_logprobs"][2:]
            assert scores["token_logprobs"] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("start", [{"prompt": "XY"}, {"messages": CHAT}], ids=["text", "chat"])
def test_a_stream_never_shows_what_is_taken_back(server, start):
    asked = {**start, "max_tokens": 60, "top_logprobs": 0, "cache_prompt": False, **LETTERS}
    asked["banned_strings"] = ["ABC", "CC", "BAAB"]
    text = tokens = ""
    for chunk in server.complete(**asked, stream=True):
        (choice,) = chunk["choices"]
        scores = choice["logprobs"]
        text += text_of(choice)
        tokens += "".join(scores.get("tokens", [one["token"] for one in scores.get("content", [])]))
        assert tokens == text
    assert text == server.text(**asked)
    assert len(text) == 60
    assert not re.search("ABC|CC|BAAB", text)


def test_a_grammar_goes_back_with_a_banned_string(server):
    asked = {"prompt": "a", "regex": "([A-D][A-D][0-1]-){12}", "max_tokens": 99, "temperature": 2}
    for seed in range(3):
        choice = server.choice(**asked, seed=seed, banned_strings=["A0-", "B1", "CD0", "DD"])
        assert re.fullmatch(asked["regex"], choice["text"])
        assert not re.search("A0-|B1|CD0|DD", choice["text"])


def test_a_bracket_that_is_taken_back_stops_nothing(server):
    asked = {"prompt": "a", "choices": ["(X)Y", "[X]Y"], "stop_brackets": True}
    for seed in range(4):
        assert server.text(**asked, seed=seed, banned_strings=["(X)Y"]) == "[X]"


def test_after_its_retries_a_choice_stops_before_the_string(server):
    asked = {"prompt": "a", "choices": ["XYZ"], "logprobs": 0, "banned_strings_retries": 0}
    choice = server.choice(**asked, banned_strings=["yz"])
    assert (choice["text"], choice["finish_reason"]) == ("X", "stop")
    assert choice["logprobs"]["tokens"] == ["X"]


def test_endless_retries_are_cut_short(server):
    firsts = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    # Each letter is followed by the 60 digits that complete a banned string.
    asked = {"prompt": "a", "regex": "[A-Z]0{60}", "max_tokens": 99, "logprobs": 0}
    asked |= {"banned_strings": [first + "0" * 60 for first in firsts]}
    choice = server.choice(**asked, banned_strings_retries=10**9)
    assert (choice["text"], choice["finish_reason"]) == ("", "length")
    assert choice["logprobs"]["tokens"] == []


def test_a_healed_prompt_is_read_without_its_last_token(server):
    asked = {"max_tokens": 3, "logprobs": 0, "echo": True, "logit_bias": {ID["th"]: 100}}
    server.complete(prompt="XYtZ")  # for the cache to hold the token
    reply = server.complete(prompt="XYt", token_healing=True, **asked)
    (healed,) = reply["choices"]
    plain = server.choice(prompt="XY", **asked)
    assert healed["text"] == plain["text"] == "XYththth"
    assert healed["logprobs"]["text_offset"] == [0, 1, 2, 4, 6]
    assert healed["logprobs"]["token_logprobs"] == pytest.approx(
        plain["logprobs"]["token_logprobs"], abs=0.01
    )
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (2, 3)
    cached = server.choice(prompt="XYt", token_healing=True, **asked | {"echo": False})
    assert cached["text"] == "hthth"
    assert cached["logprobs"]["token_logprobs"] == pytest.approx(
        plain["logprobs"]["token_logprobs"][2:], abs=0.01
    )


def test_healing_by_default_spares_a_grammar_and_a_reply(toy_model, server):
    error = server.refusal(prompt="XYt", token_healing=True, regex="A")
    assert error["param"] == "token_healing"
    with serving(toy_model, "--token-healing", "true") as healing:
        assert healing.complete(prompt="XYt")["usage"]["prompt_tokens"] == 2
        assert healing.text(prompt="XYt", regex="A") == "A"
        asked = {"messages": CHAT, "max_tokens": 1}
        usage = [one.complete(**asked)["usage"]["prompt_tokens"] for one in (healing, server)]
        assert usage[0] == usage[1]


def test_bad_words_never_appear(server):
    asked = {"prompt": "XY", "max_tokens": 80, **LETTERS}
    assert "AB" in server.text(**asked)
    assert not re.search("AB|CCC", server.text(**asked, bad_words=["AB", "CCC"]))


def test_top_p_decays_to_one_token(server):
    asked = {"prompt": "XY", "max_tokens": 12, "logprobs": 0, "logprobs_mode": "processed"}
    scores = server.choice(**asked, top_p_decay=0.1, seed=1)["logprobs"]["token_logprobs"]
    assert scores[0] < 0
    assert scores[3:] == [0] * 9


def test_a_loop_ends_with_repetition(toy_model, server):
    loop = {"max_pattern_size": 4, "min_count": 5}
    asked = {"logit_bias": {ID["X"]: 100}, "repetition_detection": loop}
    choice = server.choice(prompt="a", **asked)
    assert (choice["text"], choice["finish_reason"]) == ("XXXXX", "repetition")
    last = server.complete(messages=CHAT, stream=True, **asked)[-1]
    assert last["choices"][0]["finish_reason"] == "repetition"
    flags = ["--logit-bias", f"{ID['X']}=100", "--loop-max-pattern-size", 4, "--loop-min-count", 5]
    ran = run("generate", "-m", toy_model, "a", *flags)
    assert (ran.stdout, b"5 tokens (repetition)" in ran.stderr) == (b"XXXXX", True)


def test_generate_heals_and_goes_back_as_the_server_does(toy_model, server):
    flags = ["--token-healing", "true", "--bad-words", "a"]
    flags += ["--banned-strings", "e", "--banned-strings", "t"]
    ran = run("generate", "-m", toy_model, "XYs", "--seed", 1, "--max-tokens", 40, *flags)
    asked = {"token_healing": True, "banned_strings": ["e", "t"], "bad_words": ["a"]}
    text = server.text(prompt="XYs", seed=1, max_tokens=40, cache_prompt=False, **asked)
    assert ran.stdout.decode() == text != ""
    assert not re.search("[aeEtT]", text)
