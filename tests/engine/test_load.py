"""Many clients at once, some of them rude."""

import collections
import json
import os
import random
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import toy
from running import PROGRAM, events, raw_request, read_reply, serving, text_of, wait_until
from toy import ID

# This would run for minutes, so it wants slots until its client leaves.
ENDLESS = {"prompt": "a", "n": 64, "max_tokens": 4000}
# About 7 MB of events: more than the sockets hold.
BULKY = {"messages": [{"role": "user", "content": ""}], "max_tokens": 300, "n": 16}
BULKY |= {"stream": True, "top_logprobs": 20}


def good_request(server, chance, name):
    """The reply can only be this client's own, whoever shares its batches."""
    start = chance.choice([{"prompt": name}, {"messages": [{"role": "user", "content": name}]}])
    constraint = chance.choice([{"choices": [name]}, {"grammar": f'root ::= "{name}"'}])
    count, stream = chance.randint(1, 3), chance.random() < 0.5
    reply = server.complete(**start, **constraint, n=count, stream=stream, max_tokens=60)
    texts = [""] * count
    for chunk in reply if stream else [reply]:
        for choice in chunk["choices"]:
            texts[choice["index"]] += text_of(choice)
    assert texts == [name] * count
    return "completed"


def bad_request(server, chance, name):
    huge = {"n": 128, "max_tokens": 1000, "logprobs": 20}
    server.refusal(
        prompt=name, **chance.choice([{"tools": [1]}, {"top_p": 7}, {"grammar": "("}, huge])
    )
    return "refused"


def failing_row(server, chance, name):
    cause = chance.choice([{"choices": ["X"], "allowed_token_ids": [ID["Y"]]}, {"regex": "("}])
    server.refusal(prompt=name, **cause, n=chance.randint(1, 2))
    return "failed"


def disconnect(server, chance, name):
    with server.send(prompt=name, max_tokens=900, n=32, stream=True) as connection:
        connection.recv(1)
        if chance.random() < 0.5:  # a reset, not a polite close
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return "left"


def leave_at_once(server, chance, name):
    more = {"stream": chance.random() < 0.5, "regex": chance.choice([None, "a{900}"])}
    server.send(prompt=name, max_tokens=900, n=32, **more).close()
    return "left"


def half_a_request(server, chance, name):
    request = raw_request({"prompt": name})
    with server.connect() as connection:
        connection.sendall(request[: chance.randrange(len(request))])
    return "unseen"


def storm(server, rounds):
    habits = [good_request] * 5 + [bad_request, failing_row, disconnect, leave_at_once]
    habits.append(half_a_request)

    def client(number):
        chance = random.Random(number)
        names = [f"client {number} asks the {turn}th time" for turn in range(rounds)]
        return [chance.choice(habits)(server, chance, name) for name in names]

    with ThreadPoolExecutor(32) as pool:
        tally = collections.Counter(kind for kinds in pool.map(client, range(32)) for kind in kinds)
    server.wait_idle()
    return tally


def open_files(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def resident_bytes(server):
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def test_32_clients_lose_no_reply_and_leak_nothing(toy_model):
    with serving(toy_model, "--slots", 8, "--context", 1024, "--memory", 800) as server:
        files = open_files(server)
        tally = storm(server, rounds=20)
        assert min(tally.values()) > 20
        assert server.outcomes("refused") == tally["refused"]
        assert server.outcomes("failed") == tally["failed"]
        assert server.outcomes("completed") == tally["completed"]
        assert server.outcomes("disconnected") == tally["left"]
        metrics = server.metrics()
        assert metrics["drawn_tokens_total"] > 2 * metrics["steps_total"]
        server.wait_for(requests_memory_bytes=0)
        wait_until(lambda: len(server.descendants()) == 1)

        with server.send(**ENDLESS | {"max_tokens": 1000}):
            server.wait_for(slots_busy=8)
        server.http.close()
        wait_until(lambda: open_files(server) == files)


def test_memory_stays_level(toy_model):
    """The sanitizer misses what is held until the exit and freed then."""
    with serving(
        toy_model, "--slots", 8, "--context", 1024, "--memory", 800, program=PROGRAM
    ) as server:
        storm(server, rounds=10)
        warm = resident_bytes(server)
        storm(server, rounds=30)
        assert resident_bytes(server) - warm < 2 * 2**20  # 2 KiB a request


def test_a_batch_does_not_change_the_draw(server):
    """The model's logits vary a little with the batch, so a rare token may differ."""

    def ask(seed):
        return server.text(prompt="hello", seed=seed, max_tokens=8, min_p=0.05)

    alone = [ask(seed) for seed in range(32)]
    with ThreadPoolExecutor(32) as pool:
        together = list(pool.map(ask, range(32)))
    assert len(set(alone)) > 25
    assert sum(a == b for a, b in zip(alone, together, strict=True)) >= 30


@pytest.mark.parametrize("recurrent", [False, True])
def test_slots_that_share_beginnings_get_their_own_logits(tmp_path, recurrent):
    def ask(prompt, **more):
        forced = {"choices": ["AB"], "logprobs": 0, **more}
        choices = server.complete(prompt=prompt, **forced)["choices"]
        return [score for choice in choices for score in choice["logprobs"]["token_logprobs"]]

    chance = random.Random(1)
    stems = ["".join(chance.choices("AB", k=chance.choice([1, 3, 8]))) for _ in range(60)]
    prompts = [chance.choice(["", "Q" * 600]) + stem for stem in stems[:8]] + stems[8:]
    with serving(toy.write(tmp_path / "m.gguf", recurrent=recurrent), "--slots", 5) as server:
        alone = [ask(prompt, cache_prompt=False) for prompt in prompts]
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(lambda prompt: ask(prompt, n=2), prompts))
        assert server.metrics()["cached_tokens_total"] > 0
    for expected, scores in zip(alone, together, strict=True):
        assert scores == pytest.approx(expected * 2, abs=0.1)


def test_nan_fails_only_the_request_that_made_it(server):
    """In a batch of prompts, libllama spreads one sequence's NaN to the others."""

    def ask(number):
        prompt = ("<nan>" if number % 3 == 0 else chr(65 + number)) * (number * 9 + 1)
        return server.post(prompt=prompt, echo=True, logprobs=0, max_tokens=number % 4 * 9).json()

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(ask, range(1, 26)))
    for number, reply in enumerate(replies, 1):
        if number % 3 == 0:
            assert reply["error"]["code"] == "nan_logits"
        else:
            scores = reply["choices"][0]["logprobs"]["token_logprobs"]
            assert len(scores) == number * 9 + 1 + number % 4 * 9
    assert server.refusal(500, prompt="<nan>" * 400)["code"] == "nan_logits"
    assert server.post(prompt="~" * 100, cache_prompt=False).status_code == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_a_disconnect_frees_its_place(toy_model, stream):
    with serving(toy_model, "--slots", 1, "--queue", 1) as server:
        running = server.send(**ENDLESS, stream=stream)
        server.wait_for(slots_busy=1)
        with server.send(**ENDLESS, stream=stream):
            server.wait_for(requests_unfinished=2)
            reply = server.post(prompt="a")
            assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
        server.wait_for(requests_unfinished=1)
        with server.send(prompt="a") as waiting:
            running.close()
            assert read_reply(waiting)[0] == 200
        assert server.outcomes("disconnected") == 2


def test_a_slow_reader_holds_no_slot_and_loses_nothing(toy_model):
    with serving(toy_model, program=PROGRAM) as server, server.send(**BULKY) as slow:
        wait_until(lambda: server.outcomes("completed") == 1)
        assert server.post(prompt="a").status_code == 200
        chunks = events(read_reply(slow)[1])
        assert sum(len(c["choices"][0]["logprobs"]["content"]) for c in chunks) == 16 * 300


def test_a_reader_that_never_reads_is_dropped(toy_model):
    with serving(toy_model, "--timeout", 2) as server:
        files = open_files(server)
        with server.send(**BULKY) as stuck:
            stuck.recv(1)
            wait_until(lambda: open_files(server) == files)
        server.wait_for(requests_memory_bytes=0)


@pytest.mark.parametrize("stream", [False, True])
def test_waiting_for_the_model_is_not_a_timeout(toy_model, stream):
    """After its first token the text is hidden, so the server has nothing to say."""
    quiet = {"forced_bos_token_id": ID["X"], "logit_bias": {ID["<pre>"]: 100}}
    with (
        serving(toy_model, "--timeout", 1) as server,
        server.send(prompt="a", max_tokens=1500, **quiet, stream=stream) as waiting,
    ):
        wait_until(lambda: server.metrics()["drawn_tokens_total"] > 1)
        server.process.send_signal(signal.SIGSTOP)  # as a long step would
        time.sleep(1.5)
        server.process.send_signal(signal.SIGCONT)
        status, text = read_reply(waiting)
        reply = events(text)[-1] if stream else json.loads(text)
        assert (status, reply["choices"][0]["finish_reason"]) == (200, "length")
        assert waiting.recv(1) == b""  # now it is idle, and the timeout is back


def test_two_requests_on_one_connection(server):
    with server.connect() as connection, connection.makefile("rb") as replies:
        connection.sendall(raw_request({"prompt": "a", "max_tokens": 200, "stream": True}))
        assert replies.readline().startswith(b"HTTP/1.1 200")
        connection.sendall(raw_request({"prompt": "a", "choices": ["the second"]}))
        assert any(b"[DONE]" in line for line in replies)
        assert any(b"the second" in line for line in replies)


def test_sigterm_drains(toy_model):
    with serving(toy_model, "--slots", 1) as server:
        blocker = server.send(**ENDLESS)
        server.wait_for(slots_busy=1)
        asked = {"prompt": "a", "max_tokens": 5, "n": 10, "regex": "[a-z]{99}"}
        queued = [server.send(**asked, stream=stream) for stream in [False, True]]
        server.wait_for(requests_unfinished=3)
        for process in server.descendants():  # as Control-C or systemd would
            os.kill(process, signal.SIGTERM)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.http.get("/health").status_code == 503)
        assert server.refusal(503, prompt="a")["code"] == "shutting_down"
        blocker.close()
        assert json.loads(read_reply(queued[0])[1])["usage"]["completion_tokens"] == 50
        assert events(read_reply(queued[1])[1])[-1]["choices"][0]["finish_reason"] == "length"
        assert server.process.wait(60) == 0
        for connection in queued:
            connection.close()


def test_a_second_signal_stops_at_once(toy_model):
    with serving(toy_model, status=1) as server, server.send(**ENDLESS, stream=True):
        server.wait_for(slots_busy=4)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: server.http.get("/health").status_code == 503)
        server.process.send_signal(signal.SIGINT)
        server.process.wait(60)
        assert server.log.read_text().endswith("stopped with replies unsent\n")
