"""Beam search on the toy models, against one that scores each text from its start."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import toy
from running import run, serving, text_of
from toy import ID

LETTERS = "ABCDE"
ONLY_LETTERS = {"allowed_token_ids": [ID[letter] for letter in LETTERS]}
ENDLESS = {"prompt": "a", "n": 128, "max_tokens": 4000, "logit_bias": {ID["X"]: 100}}


def texts(server, **asked):
    return [text_of(choice) for choice in server.complete(**asked)["choices"]]


def expected_beams(server, prompt, width, length):
    beams = [""]
    for _ in range(length):
        longer = [prompt + beam + letter for beam in beams for letter in LETTERS]
        scored = server.complete(prompt=longer, echo=True, logprobs=0, max_tokens=0)["choices"]
        scored.sort(key=lambda one: -sum(one["logprobs"]["token_logprobs"][len(prompt) :]))
        beams = [one["text"].removeprefix(prompt) for one in scored[:width]]
    return beams


@pytest.mark.parametrize("recurrent", [False, True])
def test_beams_are_the_best_with_any_share_of_the_slots(tmp_path, recurrent):
    asked = {"prompt": ["XY", "QRS"], "num_beams": 4, "n": 4, "max_tokens": 5, **ONLY_LETTERS}
    with serving(toy.write(tmp_path / "m.gguf", recurrent=recurrent)) as server:
        expected = expected_beams(server, "XY", 4, 5) + expected_beams(server, "QRS", 4, 5)
        assert texts(server, **asked) == expected
        with server.send(**ENDLESS):  # which leaves two slots, and with two more of them, one
            server.wait_for(slots_busy=4)
            assert texts(server, **asked) == expected
            with server.send(**ENDLESS), server.send(**ENDLESS):
                server.wait_for(requests_unfinished=3)
                assert texts(server, **asked) == expected


def test_a_beam_copies_its_parent_instead_of_decoding_it(server):
    before = server.metrics()
    usage = server.complete(prompt="R" * 50, num_beams=4, n=2, max_tokens=20, cache_prompt=False)
    after = server.metrics()
    assert after["steps_total"] - before["steps_total"] == 20
    assert after["prompt_tokens_total"] - before["prompt_tokens_total"] == 50
    assert (usage["usage"]["prompt_tokens"], usage["usage"]["completion_tokens"]) == (50, 40)


def test_a_short_request_does_not_wait_for_a_search(toy_model):
    long = {"prompt": "a", "num_beams": 4, "max_tokens": 4000, **ONLY_LETTERS}
    with serving(toy_model) as server:
        with server.send(**long):
            server.wait_for(slots_busy=4)
            server.complete(prompt="b", max_tokens=1)
            assert server.metrics()["requests_unfinished"] == 1
        server.wait_idle()


def test_nan_in_one_search_spares_the_others(server):
    asked = {"num_beams": 3, "max_tokens": 6, "cache_prompt": False, **ONLY_LETTERS}
    expected = server.text(prompt="XY", **asked)
    with ThreadPoolExecutor(4) as pool:
        replies = list(
            pool.map(lambda text: server.post(prompt=text, **asked), ["XY", "<nan>"] * 6)
        )
    assert [reply.json()["choices"][0]["text"] for reply in replies[::2]] == [expected] * 6
    assert [reply.json()["error"]["code"] for reply in replies[1::2]] == ["nan_logits"] * 6


def test_vllms_spelling_never_samples(server):
    asked = {"prompt": "XY", "max_tokens": 6, **ONLY_LETTERS}
    expected = texts(server, **asked, num_beams=3, n=3)
    assert texts(server, **asked, use_beam_search=True, n=3, temperature=1) == expected
    assert texts(server, **asked, use_beam_search=True, best_of=3) == expected[:1]
    assert texts(server, **asked, use_beam_search=True) == texts(server, **asked, temperature=0)


def test_sampled_beams_differ_and_follow_the_seed(server):
    asked = {"prompt": "XY", "max_tokens": 5, "num_beams": 4, "n": 4, "temperature": 1}
    first = texts(server, **asked, seed=1, **ONLY_LETTERS)
    assert len(set(first)) == 4
    assert texts(server, **asked, seed=1, **ONLY_LETTERS) == first
    assert texts(server, **asked, seed=2, **ONLY_LETTERS) != first


def test_too_few_texts_make_fewer_choices_and_the_length_penalty_ranks_them(server):
    asked = {"prompt": ["X", "Y"], "choices": ["A", "BCDEF"], "num_beams": 4, "n": 3}
    assert texts(server, **asked, length_penalty=-5) == ["A", "BCDEF"] * 2
    assert texts(server, **asked, length_penalty=5, early_stopping="never") == ["BCDEF", "A"] * 2
    streamed = [chunk["choices"][0] for chunk in server.complete(**asked, stream=True)]
    assert [one["index"] for one in streamed if one["finish_reason"] == "stop"] == [0, 1, 3, 4]


def test_a_search_ends_with_the_context_or_at_once(server):
    asked = {"prompt": "X" * 1020, "num_beams": 2, **ONLY_LETTERS}
    for max_tokens, length in [(0, 0), (-1, 4), (99, 4)]:
        choice = server.choice(**asked, max_tokens=max_tokens)
        assert (len(choice["text"]), choice["finish_reason"]) == (length, "length")


def test_beams_start_from_a_healed_prompt(server):
    asked = {"num_beams": 2, "max_tokens": 2, "logit_bias": {ID["th"]: 100}}
    assert server.text(prompt="XYt", token_healing=True, **asked) == "hth"


@pytest.mark.parametrize("width", [3, 20])
def test_generate_prints_the_best_beam(toy_model, server, width):
    allowed = ",".join(map(str, ONLY_LETTERS["allowed_token_ids"]))
    flags = ["--num-beams", width, "--max-tokens", 5, "--allowed-token-ids", allowed]
    ran = run("generate", "-m", toy_model, "--context", 64, "XY", *flags)
    assert ran.stdout.decode() == expected_beams(server, "XY", width, 5)[0]


@pytest.mark.parametrize(
    ("more", "param"),
    [
        ({"num_beams": 5}, "num_beams"),
        ({"num_beams": None, "use_beam_search": True, "n": 5}, "use_beam_search"),
        ({"n": 3}, "n"),
        ({"logprobs": 1}, "logprobs"),
        ({"regex": "a"}, "regex"),
        ({"regenerate": 1}, "regenerate"),
        ({"stop_brackets": True}, "stop_brackets"),
        ({"stop_indent": True}, "stop_indent"),
        ({"min_confidence": 0.1}, "min_confidence"),
        ({"banned_strings": ["a"]}, "banned_strings"),
    ],
)
def test_what_a_search_cannot_do_is_refused_by_name(server, more, param):
    error = server.refusal(**{"prompt": "a", "num_beams": 2} | more)
    assert error["param"] == param
    assert error["message"].startswith(param)


def test_generate_refuses_by_name_too(toy_model):
    ran = run("generate", "-m", toy_model, "a", "--num-beams", 2, "--json-object")
    assert (ran.returncode != 0, ran.stdout) == (True, b"")
    assert b"json-object does not go with num_beams" in ran.stderr


def test_a_search_counts_against_the_memory(toy_model):
    with serving(toy_model, "--memory", 8) as server:
        asked = {"prompt": "a", "max_tokens": 2000, "stop": list(LETTERS), **ONLY_LETTERS}
        assert server.post(**asked).status_code == 200
        assert server.refusal(**asked, num_beams=4)["code"] == "request_too_large"
