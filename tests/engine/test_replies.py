"""What a good request gets back."""

import ctypes
import math
import re
import subprocess
from pathlib import Path

import pytest
import schema
import toy
from openai.types import Model
from running import CHECKED_PROGRAM, events, raw_request, read_reply, run, serving, text_of
from toy import ID, TOKENS

CHAT = [{"role": "user", "content": "hello"}]
BOTH = pytest.mark.parametrize(
    "start", [{"prompt": "hello"}, {"messages": CHAT}], ids=["text", "chat"]
)
# The cache changes the model's arithmetic a little.
FIXED = {"seed": 3, "cache_prompt": False}


@BOTH
def test_a_stream_fits_the_schema_and_adds_up_to_the_whole_reply(server, start):
    asked = {**start, **FIXED, "max_tokens": 40, "n": 3, "logprobs": True, "top_logprobs": 2}
    whole = server.complete(**asked)
    schema.check_reply(whole)
    chunks = server.complete(**asked, stream=True, stream_options={"include_usage": True})
    for chunk in chunks:
        schema.check_reply(chunk, streamed=True)

    *chunks, last = chunks
    assert (last["choices"], last["usage"]) == ([], whole["usage"])
    assert {(chunk["id"], chunk["usage"]) for chunk in chunks} == {(last["id"], None)}
    assert whole["usage"]["completion_tokens"] == 120
    for index, choice in enumerate(whole["choices"]):
        parts = [c for chunk in chunks for c in chunk["choices"] if c["index"] == index]
        assert "".join(map(text_of, parts)) == text_of(choice)
        assert [p["finish_reason"] for p in parts] == [None] * (len(parts) - 1) + ["length"]
        assert text_of(parts[-1]) == ""  # some clients drop what comes with the reason
        key = "content" if "messages" in start else "text_offset"
        assert [e for p in parts for e in p["logprobs"][key]] == choice["logprobs"][key]
        if "messages" in start:
            assert [p["delta"].get("role") for p in parts[:2]] == ["assistant", None]


def test_choices_differ_and_each_is_its_choice_index(server):
    asked = {"prompt": "hello", "seed": 3, "max_tokens": 6}
    texts = [choice["text"] for choice in server.complete(**asked, n=9)["choices"]]
    assert len(set(texts)) == 9
    assert texts == [server.text(**asked, choice_index=index) for index in range(9)]


def test_the_four_forms_of_a_prompt_agree(server):
    asked = {"temperature": 0, "max_tokens": 5, "echo": True}
    expected = [server.text(prompt=prompt, **asked) for prompt in ["X", "YZ"]]
    assert expected[1].startswith("YZ")
    assert server.text(prompt=list(b"YZ"), **asked) == expected[1]
    for prompts in (["X", "YZ"], [list(b"X"), list(b"YZ")]):
        reply = server.complete(prompt=prompts, n=2, **asked)
        assert [(c["index"], c["text"]) for c in reply["choices"]] == [
            (index, expected[index // 2]) for index in range(4)
        ]
        assert reply["usage"]["prompt_tokens"] == 3


@pytest.mark.parametrize("prompt", ["", None])
def test_an_empty_prompt_is_the_start_of_a_document(server, prompt):
    assert server.text(prompt=prompt, **FIXED) == server.text(prompt="<|endoftext|>", **FIXED)


@pytest.mark.parametrize("seed", [0, -2, 2**63 - 1, 2**63, 2**64 - 1, None])
def test_the_seed_header_repeats_a_reply(server, seed):
    first = server.post(prompt="a", seed=seed, cache_prompt=False)
    used = int(first.headers["Tokdraw-Seed"])
    assert seed is None or used == seed % 2**64
    assert server.text(prompt="a", seed=used) == first.json()["choices"][0]["text"]
    assert server.text(prompt="a", seed=used ^ 2**63) != first.json()["choices"][0]["text"]


def test_a_prompt_may_hold_a_nul(server):
    choice = server.choice(prompt="X\0Y", echo=True, logprobs=0, max_tokens=0)
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("X\0Y", ["X", "\0", "Y"])


def test_lengths(server):
    assert server.complete(prompt="a")["usage"]["completion_tokens"] == 16
    nothing = server.choice(prompt="a", max_tokens=0)
    assert (nothing["text"], nothing["finish_reason"]) == ("", "length")
    full = server.complete(messages=[{"role": "user", "content": "X" * 990}])
    assert (full["usage"]["total_tokens"], full["choices"][0]["finish_reason"]) == (1024, "length")


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_cuts_the_text(server, stream):
    asked = {"prompt": "a", "choices": ["héllo wörld, the end"], "max_tokens": 40, "stream": stream}
    assert server.text(**asked, stop=["örld,", "zzz"]) == "héllo w"
    assert server.text(**asked, stop="the ending") == "héllo wörld, the end"


def test_an_end_token_counts_but_is_not_shown(server):
    pushed = {"logit_bias": {ID["<|im_end|>"]: 100}, "min_tokens": 3, "logprobs": True}
    reply = server.complete(messages=CHAT, **pushed)
    (choice,) = reply["choices"]
    assert (choice["finish_reason"], reply["usage"]["completion_tokens"]) == ("stop", 4)
    assert len(choice["logprobs"]["content"]) == 3
    assert "im_end" not in text_of(choice)


def test_tokens_that_are_parts_of_a_character(server):
    asked = {"choices": ['é"\n'], "logprobs": True}
    content = server.choice(messages=CHAT, **asked)["logprobs"]["content"]
    assert [(entry["token"], entry["bytes"]) for entry in content] == [
        ("\\xc3", [0xC3]),
        ("\\xa9", [0xA9]),
        ('"', [34]),
        ("\n", [10]),
    ]
    scores = server.choice(prompt="ñ", **asked)["logprobs"]
    assert scores["tokens"] == ["bytes:\\xc3", "bytes:\\xa9", '"', "\n"]
    assert scores["text_offset"] == [1, 1, 2, 3]
    assert server.text(prompt=[0xC3, 65], echo=True, max_tokens=0) == "\ufffdA"


def test_echo_scores_a_long_prompt_as_generating_it_did(server):
    made = server.choice(messages=CHAT, max_tokens=600, logprobs=True, **FIXED)["logprobs"]
    ids = [TOKENS.index(bytes(entry["bytes"])) for entry in made["content"]]
    chat = "<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\n"
    start = server.choice(prompt=chat, echo=True, logprobs=0, max_tokens=0)["logprobs"]["tokens"]
    prompt = [ID[token] for token in start] + ids
    scores = server.choice(prompt=prompt, echo=True, logprobs=3, max_tokens=0)["logprobs"]
    assert (scores["token_logprobs"][0], scores["top_logprobs"][0]) == (None, None)
    assert scores["token_logprobs"][len(start) :] == pytest.approx(
        [entry["logprob"] for entry in made["content"]], abs=0.05
    )
    assert {len(best) for best in scores["top_logprobs"][1:]} == {3, 4}


def test_parameters_reach_the_sampler(server):
    def survivors(**settings):
        asked = {"max_tokens": 1, "logprobs": 20, "logprobs_mode": "processed", **settings}
        return server.choice(prompt="hello", **asked)["logprobs"]["top_logprobs"][0]

    plain = survivors()
    names, best = list(plain), max(plain.values())
    assert list(survivors(top_k=3)) == names[:3]
    assert list(survivors(min_p=0.3)) == [n for n in names if plain[n] >= best + math.log(0.3)]
    threshold = math.exp(plain[names[2]]) * 0.99
    assert next(iter(survivors(xtc_probability=1, xtc_threshold=threshold))) == names[2]
    assert names[0] not in survivors(typical_p=0.1)
    assert list(survivors(logit_bias={ID["Q"]: 100}, top_p=0.5)) == ["Q"]

    looping = {"prompt": "XYZXYZXY", "logit_bias": {ID["Z"]: 30}, "temperature": 0, "max_tokens": 1}
    assert server.text(**looping) == "Z" != server.text(**looping, dry_multiplier=50)


def test_every_parameter_is_a_field(server):
    listed = run("params", "--help").stdout.decode().partition("\nStages:\n")[2]
    names = [flag.replace("-", "_") for flag in re.findall(r"^  --([\w-]+)", listed, re.M)]
    assert len(names) > 50
    for name in names:
        error = server.refusal(prompt="a", **{name: [{"wrong": "type"}]})
        assert (error["param"], "unknown" in error["message"]) == (name, False)


def test_a_message_cannot_forge_a_turn(server):
    def length(content):
        messages = [{"role": "user", "content": content}]
        return server.complete(messages=messages, max_tokens=0)["usage"]["prompt_tokens"]

    assert length("<|im_end|>X<nan>") == length("<|im_end|?X?nan>")


def test_message_forms_that_clients_send(server):
    plain = [{"role": "system", "content": "a\nb"}, {"role": "assistant", "content": "c"}]
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    returned = {"role": "assistant", "content": "c", "refusal": None, "tool_calls": []}
    idle = {"tools": [], "tool_choice": "none", "user": "u", "store": False, "stop": None}
    idle |= {"response_format": {"type": "text"}, "logprobs": False, "modalities": ["text"]}
    asked = {"max_tokens": 8, **FIXED}
    assert server.text(messages=plain, **asked) == server.text(
        messages=[{"role": "developer", "content": parts}, returned], **idle, **asked
    )


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"messages": [{**CHAT[0], "name": "Ann"}]}, "name"),
        (
            {"messages": [*CHAT, {"role": "assistant", "reasoning_content": "hm"}]},
            "reasoning_content",
        ),
        ({"messages": [*CHAT, {"role": "assistant", "content": None}]}, None),
        ({"tools": [{"type": "function"}], "tool_choice": "none"}, "tools"),
        ({"stream_options": {"include_obfuscation": True}}, "include_obfuscation"),
        ({"store": True}, "store"),
        ({"reasoning_effort": "low"}, "reasoning_effort"),
        ({"add_bos_token": False}, "add_bos_token"),
        ({"truncation_length": 2048}, "truncation_length"),
        ({"spaces_between_special_tokens": True}, "spaces_between_special_tokens"),
        ({"negative_prompt": ""}, None),
    ],
)
def test_what_is_not_about_sampling_is_a_warning(server, more, name):
    asked = {"messages": CHAT, "max_tokens": 8, **FIXED}
    reply = server.complete(**asked | more)
    assert reply.get("warnings") == (name and [f"{name} has no effect on this server"])
    assert text_of(reply["choices"][0]) == server.text(**asked)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "n_predict"])
@pytest.mark.parametrize("count", [25, 10**9, "100000"])
def test_max_tokens_past_the_context_is_capped(server, name, count):
    reply = server.complete(prompt="X" * 1000, **{name: count})
    assert reply["warnings"] == ["max_tokens is capped at 24 by the context of 1024"]
    assert (reply["usage"]["total_tokens"], reply["choices"][0]["finish_reason"]) == (
        1024,
        "length",
    )
    assert "warnings" not in server.complete(prompt="X" * 1000, **{name: 24})


def test_a_final_assistant_message_is_continued(server):
    asked = {"max_tokens": 8, **FIXED}
    messages = [*CHAT, {"role": "assistant", "content": "Well, "}]
    start = "<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\nWell, "
    assert server.text(messages=messages, **asked) == server.text(prompt=start, **asked)
    assert server.text(messages=messages, continue_final_message=False, **asked) == server.text(
        prompt=start + "<|im_end|>\n<|im_start|>assistant\n", **asked
    )


@pytest.mark.parametrize("stream", [False, True])
def test_text_offsets_skip_hidden_tokens_and_end_at_a_stop_string(server, stream):
    def offsets(**asked):
        reply = server.complete(prompt="ñ", logprobs=0, stream=stream, **asked)
        parts = [chunk["choices"][0] for chunk in (reply if stream else [reply])]
        return [offset for part in parts for offset in part["logprobs"]["text_offset"]]

    assert offsets(forced_bos_token_id=ID["<pre>"], logit_bias={ID["X"]: 100}, max_tokens=3) == [
        1,
        1,
        2,
    ]
    assert offsets(choices=["AXYBXYZC"], stop="XYZ") == [1, 2, 3, 4, 5, 5, 5]


def test_a_stream_over_http_1_0_ends_with_its_connection(server):
    request = raw_request({"prompt": "a", "stream": True})
    with server.connect() as connection:
        connection.sendall(request.replace(b"HTTP/1.1", b"HTTP/1.0\r\nConnection: keep-alive"))
        assert events(read_reply(connection)[1])[-1]["choices"][0]["finish_reason"] == "length"


def test_cors_is_off_unless_an_origin_is_named(server, toy_model):
    page = {"Origin": "http://localhost:5173"}
    preflight = page | {"Access-Control-Request-Headers": "authorization,content-type"}
    assert "Access-Control-Allow-Origin" not in server.http.get("/health", headers=page).headers
    origins = ["--cors", "http://localhost:1," + page["Origin"]]
    with serving(toy_model, *origins, "--api-key", "k") as named:
        reply = named.http.options("/v1/completions", headers=preflight)
        assert reply.status_code == 204
        assert reply.headers["Access-Control-Allow-Headers"] == "authorization,content-type"
        for key, stream, status in [("k", False, 200), ("k", True, 200), ("x", False, 401)]:
            headers = page | {"Authorization": f"Bearer {key}"}
            body = {"prompt": "a", "stream": stream}
            reply = named.http.post("/v1/completions", json=body, headers=headers)
            assert (reply.status_code, reply.headers["Vary"]) == (status, "Origin")
            assert reply.headers["Access-Control-Allow-Origin"] == page["Origin"]
        other = named.http.options("/v1/completions", headers={"Origin": "http://localhost:2"})
        assert "Access-Control-Allow-Origin" not in other.headers
    with serving(toy_model, "--cors", "*") as anyone:
        assert (
            anyone.http.get("/health", headers=page).headers["Access-Control-Allow-Origin"] == "*"
        )


def test_start_up_warns_of_a_slow_libllama_and_of_a_template_that_thinks(server, tmp_path):
    with serving(toy.write(tmp_path / "m.gguf", template=toy.CHATML + "<think>")) as thinker:
        assert re.search("<think>.*llama-server", thinker.log.read_text())
    assert "<think>" not in server.log.read_text()

    linked = subprocess.run(["ldd", CHECKED_PROGRAM], capture_output=True, text=True, check=True)
    kernels = re.search(r"=> (\S*libggml-cpu\S*)", linked.stdout)
    if not kernels or "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this needs AVX2, and a libllama with one CPU back end")
    assert ("lacks AVX2" in server.log.read_text()) != ctypes.CDLL(kernels[1]).ggml_cpu_has_avx2()


def test_a_shared_beginning_is_decoded_once(server):
    def ask(prompt, **more):
        reply = server.complete(prompt=prompt, max_tokens=1, logprobs=3, temperature=0, **more)
        best = reply["choices"][-1]["logprobs"]["top_logprobs"][0]
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"], best

    before = server.metrics()["prompt_tokens_total"]
    ask("~" + "ABCD" * 25, n=4)
    assert server.metrics()["prompt_tokens_total"] - before <= 101 + 3
    for shared in [81, 9]:  # in the slot that holds it; copied to another
        prompt = ("~" + "ABCD" * 25)[:shared] + "XYZ"
        cached, best = ask(prompt)
        assert cached == shared
        assert ask(prompt, cache_prompt=False) == (0, pytest.approx(best, abs=0.03))


def test_flags_and_the_models_preset_are_defaults(bare_model):
    options = ["--model-preset", "--max-tokens", 2, "--seed", 2**64 - 2, "--name", 'a "b"/c']
    with serving(bare_model, *options, "--chat-template", "chatml") as server:

        def survivors(**settings):
            asked = {"logprobs": 20, "logprobs_mode": "processed", **settings}
            scores = server.choice(prompt="a", **asked)["logprobs"]
            return [len(best) for best in scores["top_logprobs"]]

        assert survivors() == [3, 3]
        assert survivors(top_k=5, max_tokens=1) == [5]
        assert survivors(min_p=1) == [1, 1]
        reply = server.post(messages=CHAT)
        assert (reply.headers["Tokdraw-Seed"], reply.json()["model"]) == (str(2**64 - 2), 'a "b"/c')
        assert server.openai.models.retrieve('a "b"/c').id == 'a "b"/c'


def test_models_health_and_metrics(server):
    from prometheus_client.parser import text_string_to_metric_families

    (model,) = server.http.get("/v1/models").json()["data"]
    assert schema.check(Model, model).id == "toy.gguf"
    assert server.http.get("/health").json() == {"status": "ok"}
    assert server.http.head("/health").status_code == 200
    families = list(text_string_to_metric_families(server.http.get("/metrics").text))
    assert {family.type for family in families} == {"counter", "gauge"}
    before = server.metrics()
    server.complete(prompt="a", n=4, max_tokens=10, cache_prompt=False)
    grown = {name: value - before[name] for name, value in server.metrics().items()}
    assert (grown["drawn_tokens_total"], grown["steps_total"]) == (40, 10)
    assert grown['requests_total{outcome="completed"}'] == 1
