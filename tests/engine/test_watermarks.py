"""An operator's watermark: requests carry it, cannot tune it, and never see its key."""

import json
import subprocess

import pytest
from running import BUILD, PROGRAM, run, serving
from toy import ID

KEY = "8675309112358"
MARKS = {
    "gumbel": ["--watermark-key", KEY],
    "greenlist": ["--watermark-hashing-key", KEY],
    "synthid": ["--watermark-keys", f"{KEY},5,6,7"],
}
ASKED = {"prompt": "XY", "max_tokens": 30, "seed": 1, "cache_prompt": False}


@pytest.mark.parametrize("dialect", [[], ["--dialect", "vllm"]], ids=["openai", "vllm"])
@pytest.mark.parametrize("mark", MARKS.values(), ids=MARKS)
def test_the_key_marks_every_request_and_appears_nowhere(toy_model, server, mark, dialect):
    ran = run("generate", "-m", toy_model, "XY", "--max-tokens", 30, "--seed", 1, *mark, *dialect)
    with serving(toy_model, "--context", 1024, "--verbose", *mark, *dialect) as marked:
        plain = server.text(**ASKED)
        assert marked.text(**ASKED) == ran.stdout.decode() != plain
        assert marked.text(**ASKED, watermarking=False) == plain

        shown = [marked.http.get(path) for path in ["/health", "/metrics", "/v1/models", "/props"]]
        shown += [marked.post(**ASKED | more) for more in [{"temperature": 0}, {"logprobs": 2}]]
        for param, more in {
            "watermark_key": {"watermark_key": 1},
            "watermark_bias": {"watermark_bias": 100},
            "watermark_algorithm": {"watermark_algorithm": "none"},
            "watermark_config": {"watermark_config": {"key": 1}},
            "watermarking_config": {"watermarking_config": {"hashing_key": None}},
            "logprobs_mode": {"logprobs_mode": "processed_logprobs", "logprobs": 5},
            "num_beams": {"num_beams": 2},
        }.items():
            shown.append(marked.post(**ASKED, **more))
            assert (shown[-1].status_code, shown[-1].json()["error"]["param"]) == (400, param)
        said = [f"{reply.headers} {reply.text}" for reply in shown]
        assert KEY not in json.dumps([*said, marked.log.read_text(), ran.stderr.decode()])


def p_value(model, text, *mark):
    words = [PROGRAM, "detect", "-m", model, "--json", *mark]
    found = json.loads(subprocess.check_output(list(map(str, words)), input=text.encode()))
    return found["p_value"]


@pytest.mark.parametrize("mark", MARKS.values(), ids=MARKS)
def test_detect_finds_the_mark_in_a_reply(toy_model, mark):
    # Capitals are in no pair, so the text splits into the tokens that were drawn.
    capitals = [ID[chr(letter)] for letter in range(ord("A"), ord("Z") + 1)]
    asked = ASKED | {"max_tokens": 200, "temperature": 2, "allowed_token_ids": capitals}
    with serving(toy_model, *mark) as marked:
        text, plain = marked.text(**asked), marked.text(**asked, watermarking=False)
    assert p_value(toy_model, text, *mark) < 1e-6
    assert p_value(toy_model, plain, *mark) > 1e-3


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
def test_detect_finds_a_presets_mark_in_the_real_models_reply(tmp_path):
    model, secret = BUILD / "models/test.gguf", tmp_path / "secret.json"
    secret.write_text(json.dumps({"watermark_key": KEY}))
    with serving(model, "--context", 256, "--preset", secret, program=PROGRAM) as marked:
        asked = {"model": "any", "prompt": "Once upon a time", "max_tokens": 40, "seed": 1}
        reply = marked.openai.completions.create(**asked, extra_body={"min_tokens": 40})
    assert p_value(model, reply.choices[0].text, "--preset", secret) < 1e-6
    assert p_value(model, reply.choices[0].text, "--watermark-key", 1) > 1e-4


def test_a_request_may_bring_its_own_key_to_a_server_with_none(toy_model, server):
    flags = ["--max-tokens", 30, "--seed", 1, *MARKS["gumbel"]]
    reply = server.post(**ASKED, watermark_config={"key": int(KEY)})
    text = reply.json()["choices"][0]["text"]
    assert text == run("generate", "-m", toy_model, "XY", *flags).stdout.decode()
    assert KEY not in reply.text + json.dumps(server.refusal(**ASKED, watermark_key=KEY + "x"))


@pytest.mark.parametrize("command", [["serve", "--port", 0], ["generate", "a"]])
def test_a_mistyped_key_is_not_repeated(toy_model, command):
    ran = run(*command, "-m", toy_model, "--watermark-key", KEY + "x")
    assert ran.returncode != 0
    assert b"watermark_key" in ran.stderr.replace(b"-", b"_")
    assert KEY.encode() not in ran.stderr
