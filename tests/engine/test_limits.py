"""No request can stall, starve or end the server."""

import json
import os
import re
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import toy
from running import PROGRAM, events, read_reply, serving, wait_until
from toy import ID

CHAT = [{"role": "user", "content": "hello"}]
MIB = 2**20


def status_bytes(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s*(\d+) kB", status)[1]) * 1024


@pytest.fixture
def capped(toy_model):
    """It ends if it takes the 512 MiB of --memory beyond what it has once warm."""
    with serving(toy_model, "--context", 1024, program=PROGRAM) as server:
        server.complete(prompt="X" * 600, n=4)
        most = status_bytes(server, "VmSize") + 512 * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (most, most))
        yield server


@pytest.fixture(scope="module")
def cramped(toy_model):
    with serving(toy_model, "--context", 1024, "--memory", 1, program=PROGRAM) as server:
        yield server


def chain_of_references(count):
    links = {str(i): {"items": {"$ref": f"#/d/{i + 1}"}} for i in range(count)}
    return {"$ref": "#/d/0", "d": links | {str(count): {}}}


@pytest.mark.parametrize(
    ("field", "value", "causes"),
    [
        ("regex", "a?" * 30_000, "too long|256 MiB"),
        ("regex", r"(?i:\pL)" * 8000, "too long|256 MiB"),
        ("json_schema", chain_of_references(1500), "too deep"),
        ("grammar", "root ::= " + '"a"?' * 16_000, "too long"),
    ],
    ids=["time", "memory", "stack", "ambiguity"],
)
def test_a_costly_grammar_ends_only_its_request(capped, field, value, causes):
    error = capped.refusal(prompt="a", **{field: value}, logit_bias={ID["a"]: 100})
    assert (error["param"], bool(re.search(causes, error["message"]))) == (field, True)
    assert capped.text(prompt="a", regex="fine") == "fine"
    wait_until(lambda: len(capped.descendants()) == 1)


def test_a_long_literal_repeated_is_cheap(capped):
    grammar = 'root ::= "' + "XY" * 30_000 + '"{1999}'
    choices = capped.complete(prompt="a", grammar=grammar, n=4)["choices"]
    assert [choice["text"] for choice in choices] == ["XY" * 8] * 4


def test_nobody_waits_for_a_slow_grammar(capped):
    (host,) = capped.descendants()
    os.kill(host, signal.SIGSTOP)  # so the mask takes as long as this test likes
    try:
        slow = capped.send(prompt="a", regex="late")
        capped.wait_for(slots_busy=1)
        assert capped.complete(prompt="a")["usage"]["completion_tokens"] == 16
    finally:
        os.kill(host, signal.SIGCONT)
    with slow:
        assert json.loads(read_reply(slow)[1])["choices"][0]["text"] == "late"


WORDS = [f"{number:x}~" for number in range(60_000)]


@pytest.mark.parametrize(
    "body",
    [
        {"messages": CHAT, "n": 128, "max_tokens": 60, "top_logprobs": 20},
        {"messages": CHAT, "n": 16, "max_tokens": 100, "top_logprobs": 20, "stream": True},
        {"prompt": [list(range(32, 232)) * 5] * 4, "echo": True, "logprobs": 20, "max_tokens": 1},
        {"prompt": "aX" * 500, "n": 128, "dry_multiplier": 1, "no_repeat_ngram_size": 3},
        {"prompt": "a", "stop": "~" * 1_000_000},
        {"prompt": "a", "n": 128, "choices": WORDS},
        {
            "prompt": "a",
            "n": 128,
            "bad_words_ids": [list(word.encode()) for word in WORDS[:40_000]],
        },
        {"prompt": "aX" * 500, "num_beams": 4, "dry_multiplier": 1, "no_repeat_ngram_size": 3},
    ],
    ids=["scores", "events", "echo", "history", "stop", "choices", "bad words", "beams"],
)
def test_a_large_request_takes_no_more_than_its_estimate(capped, cramped, body):
    estimate = int(re.search(r"may take (\d+) MiB", cramped.refusal(**body)["message"])[1])
    before = status_bytes(capped, "VmRSS")
    assert capped.post(**body).status_code == 200
    assert estimate / 16 < (status_bytes(capped, "VmHWM") - before) / MIB + 1 < estimate + 2


def test_a_reply_that_outgrows_its_estimate_cannot_outgrow_the_memory(toy_model):
    """Each chunk repeats the model's name, which the estimate leaves out."""
    with (
        serving(toy_model, "--memory", 2, "--name", "n" * 50_000) as server,
        server.send(prompt="a", max_tokens=1000, stream=True) as unread,
    ):
        wait_until(lambda: server.outcomes("failed") == 1)
        assert "outgrew" in events(read_reply(unread)[1])[-1]["error"]["message"]
        server.wait_for(requests_memory_bytes=0)


def test_memory_is_refused_before_it_is_spent(capped):
    before = status_bytes(capped, "VmHWM")
    error = capped.refusal(messages=CHAT, n=128, top_logprobs=20)
    assert (error["code"], "limit of 256" in error["message"]) == ("request_too_large", True)
    assert status_bytes(capped, "VmHWM") - before < MIB


def test_a_queue_of_large_requests_is_refused_while_memory_is_short(capped):
    large = {"prompt": "a", "stop": "~" * 1_000_000, "n": 128, "max_tokens": 1000}
    connections = [capped.send(**large) for _ in range(12)]
    wait_until(lambda: capped.outcomes("refused") + capped.metrics()["requests_unfinished"] == 12)
    assert 256 * MIB < capped.metrics()["requests_memory_bytes"] <= 512 * MIB
    reply = capped.post(**large)
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
    assert reply.json()["error"]["code"] == "memory_full"
    assert capped.post(prompt="a").status_code == 200
    for connection in connections:
        connection.close()
    capped.wait_for(requests_memory_bytes=0)


def test_a_short_request_does_not_wait_behind_n_128(toy_model):
    long = {"prompt": "a", "n": 128, "max_tokens": 4000, "logit_bias": {ID["X"]: 100}}
    with serving(toy_model, program=PROGRAM) as server, server.send(**long):
        server.wait_for(slots_busy=4)
        server.complete(prompt="b", max_tokens=1)
        assert server.metrics()["steps_total"] < 4000  # so no choice of the other has ended


def test_one_slot_is_taken_in_turns(toy_model):
    long = {"prompt": "a", "n": 128, "max_tokens": 1000}
    with serving(toy_model, "--slots", 1) as server, server.send(**long):
        server.wait_for(slots_busy=1)
        server.complete(prompt="b", max_tokens=1)
        assert server.metrics()["requests_unfinished"] == 1


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_choice_that_lent_its_slot_goes_on_from_its_own_tokens(tmp_path, recurrent):
    asked = {"prompt": "a", "n": 2, "max_tokens": 400, "logprobs": 0, "regex": "(AB|CDE)*~{500}"}
    asked |= {"logit_bias": {ID["~"]: -100}}
    model = toy.write(tmp_path / "m.gguf", recurrent=recurrent)
    with serving(model, "--slots", 2) as server, ThreadPoolExecutor(1) as pool:
        pending = pool.submit(server.complete, **asked)
        wait_until(lambda: server.metrics()["drawn_tokens_total"] > 20)
        for _ in range(3):
            server.complete(prompt="b", max_tokens=2)
        assert not pending.done()
        for choice in pending.result()["choices"]:
            assert re.fullmatch("(AB|CDE)*(A|CD?)?", choice["text"])
            again = server.choice(prompt="a" + choice["text"], echo=True, logprobs=0, max_tokens=0)
            assert choice["logprobs"]["token_logprobs"] == pytest.approx(
                again["logprobs"]["token_logprobs"][1:], abs=0.1
            )
