"""An unmodified llama-server and llama-cli, with and without the preload."""

import json
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llama_server
import numpy as np
import pytest
import tokdraw
from scipy import stats

LLAMA = Path(os.environ["LLAMA"])
SERVER = llama_server.program(LLAMA, "llama-server")
PRELOAD = Path(os.environ["TOKDRAW_BUILD"]).resolve() / "libtokdraw-llama.so"
FLAGS = ["--threads", 1, "--parallel", 4, "--ctx-size", 8192, "--no-warmup"]
STORY = "The cat sat on the mat. The dog sat on the rug. The cat sat on the"
OPEN = "My favourite thing in the whole world is"
NO_CUTS = {"top_k": 0, "top_p": 1, "min_p": 0, "temperature": 1}
STAGES = ["top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]
ONLY_THE_DRAW = "tokdraw only the draw"


def stock_server(model, *flags):
    return llama_server.serving(LLAMA, model, *FLAGS, *flags)


def our_server(model, *flags, **environment):
    return llama_server.serving(LLAMA, model, *FLAGS, *flags, LD_PRELOAD=PRELOAD, **environment)


@pytest.fixture(scope="module")
def real(real_model):
    with stock_server(real_model) as stock, our_server(real_model) as ours:
        yield stock, ours


@pytest.fixture(scope="module")
def toy(toy_model):
    with stock_server(toy_model) as stock, our_server(toy_model) as ours:
        yield stock, ours


def run(command, **environment):
    variables = os.environ | {"LD_PRELOAD": str(PRELOAD)} | environment
    return subprocess.run(
        [str(word) for word in command],
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=200,
    )


def ids_of(server, text):
    return server.call("/tokenize", {"content": text})["tokens"]


def steps(server, **body):
    """Each token drawn, with the distribution that it was drawn from."""
    body = {
        "n_predict": 1,
        "n_probs": 400,
        "post_sampling_probs": True,
        "id_slot": 0,
        "seed": 1,
    } | body
    return [
        (step["id"], {each["id"]: each["prob"] for each in step["top_probs"]})
        for step in server.complete(**body)["completion_probabilities"]
    ]


def distance(one, other):
    return sum(abs(one.get(token, 0) - other.get(token, 0)) for token in one | other) / 2


def assert_drawn_from(tokens, probs):
    assert set(tokens) <= set(probs)
    counts = Counter(tokens)
    observed = [counts[token] for token in probs]
    expected = np.array(list(probs.values())) * len(tokens) / sum(probs.values())
    assert stats.chisquare(observed, expected).pvalue > 1e-3


def random_settings(rng, likely):
    choices = {
        "top_n_sigma": [3.0, 5.0],
        "typical_p": [0.5, 0.9],
        "top_p": [0.5, 0.8, 0.9],
        "min_p": [0.02, 0.2],
        "xtc_probability": [1.0],  # the two toss different coins
        "temperature": [0.5, 0.8, 1.6],
        "dynatemp_range": [0.4],
        "repeat_penalty": [0.9, 1.3],
        "frequency_penalty": [0.4],
        "presence_penalty": [-0.5, 0.7],
        "repeat_last_n": [0, 6, 1000],
        "dry_multiplier": [0.8],
        "dry_penalty_last_n": [5, 1000],
        "dry_sequence_breakers": [["sat"], ["\n", "."]],
        "logit_bias": [[[likely[0], -1.5], [likely[3], 2], [likely[3], 0.5]], [[likely[1], False]]],
        "min_keep": [3],
    }
    settings = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}
    others = rng.sample([stage for stage in STAGES if stage != "top_k"], len(STAGES) - 1)
    # Over a whole row, llama.cpp's sums in f32 move the edge of a cut: see docs/parity.md.
    order = ["penalties", "dry", "top_k", *others]
    return NO_CUTS | {"top_k": rng.choice([20, 200]), "samplers": order} | settings


# ---- On a real model ----


def test_random_settings_and_orders_give_stocks_distribution(real):
    stock, ours = real
    rng = random.Random(1)
    steps(ours, prompt=STORY)  # so that both have the prompt cached, and equal logits
    likely = list(steps(stock, prompt=STORY, **NO_CUTS)[0][1])
    for _ in range(40):
        settings = random_settings(rng, likely)
        [(_, expected)] = steps(stock, prompt=STORY, **settings)
        [(token, found)] = steps(ours, prompt=STORY, **settings)
        assert distance(found, expected) < 1e-4, settings
        assert token in expected


@pytest.mark.parametrize(
    "settings",
    [
        {},
        NO_CUTS,
        NO_CUTS | {"top_p": 0.6},
        NO_CUTS | {"top_n_sigma": 1.5},
        {"temperature": 0},
        {"temperature": -1},
        {"top_k": 1},
        {"ignore_eos": True},
        {"mirostat": 1, "mirostat_tau": 3},
        {"mirostat": 2, "mirostat_tau": 3},
        {"samplers": ["min_p", "adaptive_p"], "adaptive_target": 0.1},
        {"samplers": ["min_p", "adaptive_p"]},
        {"samplers": ["temperature", "xtc"], "temperature": 0, "xtc_probability": 1},
        {"samplers": []},
    ],
    ids=json.dumps,
)
def test_these_are_taken_over_whole(real, settings):
    stock, ours = real
    before = ours.log().count("tokdraw:")
    [(_, expected)] = steps(stock, prompt=OPEN, **settings)
    [(_, found)] = steps(ours, prompt=OPEN, **settings)
    assert distance(found, expected) < 1e-3
    assert ours.log().count("tokdraw:") == before


def test_the_draws_follow_stocks_distribution(real):
    stock, ours = real
    body = {"prompt": OPEN, "n_predict": 1, "top_k": 6, "temperature": 0.6}
    [(_, expected)] = steps(stock, **body)
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda seed: ours.complete(seed=seed, **body), range(160))
        assert_drawn_from([reply["tokens"][0] for reply in replies], expected)


def test_every_token_is_the_librarys_for_that_seed(real):
    """Also shows that n_probs gives the model's own probabilities, from which the rows come."""
    _, ours = real
    prompt = ids_of(ours, OPEN)
    settings = {"top_k": 30, "top_p": 0.95, "min_p": 0.01, "temperature": 1.5, "seed": 7}
    reply = ours.complete(prompt=prompt, n_predict=12, n_probs=30, **settings)
    output = []
    for step in reply["completion_probabilities"]:
        row = np.full(2**16, -np.inf, np.float32)
        for each in step["top_logprobs"]:
            row[each["id"]] = each["logprob"]
        output.append(tokdraw.sample(row, prompt=prompt + output, dialect="llama.cpp", **settings))
    assert reply["tokens"] == output


def test_penalties_see_the_output(real):
    body = {"prompt": STORY, "n_predict": 10, "temperature": 0}
    settings = {"dry_multiplier": 2, "frequency_penalty": 0.5}
    stock, ours = (server.complete(**body, **settings)["content"] for server in real)
    assert ours == stock != real[1].complete(**body)["content"]


def test_a_chat_follows_a_json_schema(real):
    properties = {"animal": {"enum": ["cat", "dog"]}, "tame": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    body = {
        "messages": [{"role": "user", "content": "Name a pet."}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
        "seed": 1,
        "max_tokens": 60,
    }
    reply = real[1].call("/v1/chat/completions", body)["choices"][0]["message"]["content"]
    assert json.loads(reply)["animal"] in ("cat", "dog")


def test_the_log_says_once_that_tokdraw_is_in_use(real):
    stock, ours = real
    ours.complete(prompt=OPEN, n_predict=1)
    assert ours.log().count("is in use") == 1
    assert "tokdraw:" not in stock.log()


# ---- On a toy model ----

LONG = {"prompt": "abc", "n_predict": 100, "temperature": 3, "repeat_penalty": 1.3}
# The best two of the tokens allowed, evenly, from a, b, c.
A_OR_B = NO_CUTS | {"prompt": "abc", "n_predict": 1200, "top_k": 2, "temperature": 1e7}
A_OR_B["logit_bias"] = [[ord("a"), 3000], [ord("b"), 2000], [ord("c"), 1000]]


def tokens_of(server, **body):
    return server.complete(**LONG | body)["tokens"]


def test_a_seed_repeats_in_any_slot_cached_or_not(toy):
    _, ours = toy
    alone = [tokens_of(ours, seed=seed, cache_prompt=False) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda seed: tokens_of(ours, seed=seed), range(8))) == alone
    assert len({tuple(tokens) for tokens in alone}) == 8
    assert tokens_of(ours) != tokens_of(ours)

    # The noise goes by position, so a reply can be resumed from the cache.
    tokens_of(ours, seed=0, id_slot=1)
    resumed = ours.complete(
        **LONG | {"prompt": ids_of(ours, "abc") + alone[0][:50]}, seed=0, id_slot=1
    )
    assert resumed["timings"]["cache_n"] >= 50
    assert resumed["tokens"][:50] == alone[0][50:]


def test_several_choices_differ(toy):
    replies = toy[1].complete(**LONG, n_cmpl=3, seed=1)
    assert len({reply["content"] for reply in replies}) == 3


@pytest.mark.parametrize("settings", [{}, {"mirostat": 2}, {"xtc_probability": 0.5}], ids=str)
def test_asking_for_probabilities_changes_no_token(toy, settings):
    _, ours = toy
    drawn = steps(ours, **LONG, **settings, seed=3, n_probs=1000)
    assert [token for token, _ in drawn] == tokens_of(ours, seed=3, **settings)
    assert all(
        token in probs and sum(probs.values()) == pytest.approx(1, 1e-4) for token, probs in drawn
    )


def test_after_a_grammar_refuses_the_second_draw_is_independent(toy):
    """The first draw is of a or b. A refused a is followed by a draw of b or c."""
    for server in toy:
        tokens = server.complete(**A_OR_B, grammar="root ::= [bc]+", seed=1)["tokens"]
        assert len(tokens) == 1200
        assert_drawn_from(tokens, {ord("b"): 0.75, ord("c"): 0.25})


def test_an_exception_passes_through_and_the_server_goes_on(toy):
    _, ours = toy
    before = tokens_of(ours, seed=1)
    with pytest.raises(llama_server.RefusedError, match="Failed to initialize samplers"):
        bad_pattern = [{"type": 2, "value": "("}]
        tokens_of(ours, grammar='root ::= "a"', grammar_lazy=True, grammar_triggers=bad_pattern)
    assert tokens_of(ours, seed=1) == before


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"samplers": ["top_k", "infill"]}, 'the sampler "infill"'),
        ({"samplers": ["top_k", "penalties"], "top_k": 5}, "penalties or DRY after"),
        ({"samplers": ["temperature", "top_k", "temperature"]}, "listed twice"),
        ({"top_n_sigma": 1, "dynatemp_range": 1}, "after top-n-sigma"),
        ({"top_n_sigma": 0.1, "min_keep": 9}, "min_keep with top-n-sigma"),
        ({"dry_multiplier": -1}, "outside tokdraw's range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_it_lacks_is_left_to_stock_and_logged_once(toy, settings, reason):
    stock, ours = toy
    body = LONG | {"prompt": "abcabcab", "n_predict": 1} | settings
    for _ in range(2):
        assert distance(steps(ours, **body)[0][1], steps(stock, **body)[0][1]) < 1e-4
    [line] = [line for line in ours.log().splitlines() if reason in line]
    assert ONLY_THE_DRAW in line


def test_dry_that_is_left_to_stock_has_its_breakers(toy):
    stock, ours = toy
    body = NO_CUTS | {"prompt": "1:23 1:2", "temperature": 9, "n_probs": 1000, "dry_multiplier": 9}
    not_text = [[byte, False] for byte in range(128, 256)]
    body |= {"samplers": ["temperature", "dry"], "logit_bias": not_text}
    [(_, expected)], [(_, found)] = steps(stock, **body), steps(ours, **body)
    [(_, unbroken)] = steps(stock, **body, dry_sequence_breakers=["#"])
    assert found[ord("3")] == pytest.approx(expected[ord("3")], 1e-3)
    assert unbroken[ord("3")] < expected[ord("3")] / 100


def test_back_end_sampling_gives_way(toy_model, toy):
    with our_server(toy_model, "--backend-sampling") as server:
        assert tokens_of(server, seed=1) == tokens_of(toy[1], seed=1)


def test_a_model_that_is_unloaded_and_loaded_again(toy_model, toy):
    with our_server(toy_model, "--sleep-idle-seconds", 1) as server:
        deadline = time.monotonic() + 120
        while not server.call("/props")["is_sleeping"]:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        assert tokens_of(server, seed=1) == tokens_of(toy[1], seed=1)
        assert server.log().count("is in use") == 1


def drafting(model):
    return ["--spec-type", "draft-simple", "--model-draft", model, "--spec-draft-p-min", 0]


def test_drafts_change_no_token(toy_model, toy):
    with our_server(toy_model, *drafting(toy_model)) as server:
        for settings in ({"temperature": 1}, {"temperature": 1, "grammar": "root ::= [a-m]+"}):
            reply = server.complete(**LONG | settings, seed=1)
            assert 0 < reply["timings"]["draft_n_accepted"] < reply["timings"]["draft_n"]
            assert reply["tokens"] == tokens_of(toy[1], seed=1, **settings)


def test_sampled_drafts_are_verified_by_their_probabilities(toy_model):
    """The drafter draws a, b or c, and the model a or b. Matching would pass only a third."""
    if "--spec-draft-sampling" not in run([SERVER, "--help"]).stdout:
        pytest.skip("this llama.cpp verifies drafts only by matching")
    flags = [
        *drafting(toy_model),
        "--spec-draft-sampling",
        "probabilistic",
        "--spec-draft-n-max",
        1,
    ]
    with our_server(
        toy_model, *flags, TOKDRAW_PARAMS='{"allowed_token_ids": [97, 98, 99]}'
    ) as ours:
        reply = ours.complete(**A_OR_B, seed=1)
    assert_drawn_from(reply["tokens"], {ord("a"): 0.5, ord("b"): 0.5})
    timings = reply["timings"]
    assert timings["draft_n_accepted"] / timings["draft_n"] == pytest.approx(2 / 3, abs=0.06)


TOOLS_TEMPLATE = """\
{% if tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}\
{% for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking %}<think>{% endif %}{% endif %}"""


@pytest.mark.parametrize("tool_choice", ["required", "auto"])
def test_a_thinking_budget_and_then_a_tool_call(toy_model, tool_choice):
    """The model is led to open the call, and the grammar must do the rest."""
    opening = list(b"k><tool_call>\n")
    lead = {"sequence_bias": [[opening[:end], 100] for end in range(3, len(opening) + 1)]}
    city = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
    body = {
        "messages": [{"role": "user", "content": "Weather?"}],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": city}}],
        "tool_choice": tool_choice,
        "seed": 1,
        "max_tokens": 300,
    }
    flags = ["--chat-template", TOOLS_TEMPLATE, "--reasoning", "on", "--reasoning-budget", 5]
    with our_server(toy_model, "--jinja", *flags, TOKDRAW_PARAMS=json.dumps(lead)) as server:
        message = server.call("/v1/chat/completions", body)["choices"][0]["message"]
    assert 0 < len(message["reasoning_content"]) <= 12
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"city": "Oslo"}


# ---- The environment ----


def test_a_preset_and_params_give_defaults_and_what_llama_lacks(toy_model, toy, tmp_path):
    [(_, plain)] = steps(toy[0], **NO_CUTS | {"prompt": "abc", "temperature": 4, "n_probs": 1000})
    row = 4 * np.log(np.float32([plain[token] for token in range(1000)]))

    def expected(**settings):
        sequence = tokdraw.Sequence(tokdraw.Sampler(tokdraw.Vocab(1000), **settings))
        return dict(enumerate(tokdraw.Context().sample(row, sequence, probs=True).probs))

    preset = tmp_path / "preset.yaml"
    lines = [
        "temperature: 5",
        "top_k: 0",
        "top_p: 1",
        "top_a: 0.0002",
        "typical_p: 0.2",
        "min_keep: 2",
    ]
    preset.write_text("\n".join(lines), encoding="utf-16")
    order = ["top_a", "temperature", "typical_p", "top_k"]
    added = {"suppress_tokens": [next(iter(plain))], "order": order}
    variables = {"TOKDRAW_PRESET": preset, "TOKDRAW_PARAMS": json.dumps(added | {"min_p": 0})}
    with our_server(toy_model, "--typical", 0.9, **variables) as server:
        [(_, by_default)] = steps(server, prompt="abc", n_probs=1000)
        [(_, asked)] = steps(server, prompt="abc", n_probs=1000, temperature=2, top_k=5)
        log = server.log()
    added |= {"top_a": 0.0002, "typical_p": 0.9}
    assert len(by_default) > 40
    assert distance(by_default, expected(**added, temperature=5)) < 1e-4
    assert distance(asked, expected(**added, temperature=2, top_k=5)) < 1e-4
    assert "also has: top_a suppress_tokens" in log
    assert "to llama.cpp itself: min_keep" in log


def test_params_can_change_a_rule_that_only_the_request_turns_on(toy_model, toy):
    body = NO_CUTS | {"prompt": "abc", "logit_bias": [[97, 15]]}
    with our_server(toy_model, TOKDRAW_PARAMS='{"penalty_exempt_ids": [97]}') as server:
        assert tokens_of(server, **body, presence_penalty=99, n_predict=60, seed=1).count(97) > 5
    assert tokens_of(toy[1], **body, presence_penalty=99, n_predict=60, seed=1).count(97) == 0


def test_a_watermarks_key_reaches_the_requests_and_not_the_log(toy_model):
    mark = {"watermark_key": 2**64 - 987654321}
    letters = {"allowed_token_ids": list(range(97, 123))}  # the server refuses broken UTF-8
    with our_server(toy_model, TOKDRAW_PARAMS=json.dumps(mark | letters)) as server:
        body = NO_CUTS | {"prompt": "abc", "temperature": 4, "ignore_eos": True}
        tokens, log = tokens_of(server, **body, n_predict=60, seed=1), server.log()
    assert tokdraw.Sampler(tokdraw.Vocab(1000), **mark).detect(tokens).p_value < 1e-6
    assert "watermark_key" in log and str(mark["watermark_key"]) not in log


def test_a_stop_rule_ends_the_reply_but_not_inside_a_grammar(toy_model):
    with our_server(toy_model, TOKDRAW_PARAMS='{"choices": ["yes", "no"]}') as server:
        for seed in range(3):
            reply = server.complete(**LONG, seed=seed)
            assert reply["content"] in ("yes", "no") and reply["stop_type"] == "eos"
    with our_server(toy_model, TOKDRAW_PARAMS=f'{{"stop_token_ids": [{ord("1")}]}}') as server:
        assert server.complete(**LONG, grammar='root ::= "123" "4"*')["content"] == "123"


def test_loops_bad_words_and_decay_apply_and_a_rewind_is_refused(toy_model):
    loops = {"max_pattern_size": 2, "min_count": 5}
    params = {"repetition_detection": loops, "bad_words": ["QR"]}
    with our_server(toy_model, TOKDRAW_PARAMS=json.dumps(params)) as server:
        reply = server.complete(**LONG, logit_bias=[["Q", 500]])
        assert (reply["content"], reply["stop_type"]) == ("QQQQQ", "eos")
        reply = server.complete(**A_OR_B | {"logit_bias": [["Q", 500], ["R", 500]]}, seed=1)
        assert "QQ" in reply["content"] and "QR" not in reply["content"]
    params = {"top_p_decay": 0.1, "top_p_min": 0.01}
    with our_server(toy_model, TOKDRAW_PARAMS=json.dumps(params)) as server:
        for top_p in (0.99, 1):
            drawn = steps(server, **LONG | {"n_predict": 4}, top_p=top_p)
            assert len(drawn[0][1]) > 5 and len(drawn[-1][1]) == 1
    done = cli(toy_model, TOKDRAW_PARAMS='{"banned_strings": ["abc"]}')
    assert done.returncode == 1 and "banned_strings" in done.stderr


def test_a_step_that_fails_ends_the_reply_and_is_logged(toy_model):
    with our_server(toy_model, TOKDRAW_PARAMS='{"allowed_token_ids": [97]}') as server:
        assert tokens_of(server, logit_bias=[[97, False]]) == [999]  # the end token
        assert tokens_of(server) == [97] * 100
        assert server.log().count("ended early: no_token_allowed") == 1


def cli(model, **environment):
    flags = ["--single-turn", "--prompt", "abc", "--predict", 20, "--threads", 1, "--fit", "off"]
    return run([llama_server.program(LLAMA, "llama-cli"), "--model", model, *flags], **environment)


def test_llama_cli_draws_through_it(toy_model):
    done = cli(toy_model, TOKDRAW_PARAMS=f'{{"allowed_token_ids": [{ord("Q")}]}}')
    assert "Q" * 20 in done.stdout
    assert done.stderr.count("is in use") == 1


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("TOKDRAW_PARAMS", '{"top_aa": 1}', "top_a"),
        ("TOKDRAW_PARAMS", "top_a=1", "TOKDRAW_PARAMS"),
        ("TOKDRAW_PARAMS", '{"suppress_tokens": [1000]}', "suppress_tokens"),
        ("TOKDRAW_PRESET", "missing.json", "missing.json"),
        ("TOKDRAW_ISA", "mmx", "TOKDRAW_ISA"),
    ],
)
def test_a_bad_setting_is_refused_at_the_start(toy_model, variable, value, message):
    done = cli(toy_model, **{variable: value})
    assert done.returncode == 1
    assert message in done.stderr.rpartition("tokdraw: ")[2]


def test_another_libllama_is_refused_at_load(tmp_path):
    folder = LLAMA / "lib" if (LLAMA / "lib/libllama.so").exists() else SERVER.parent
    other = tmp_path / "libllama.so"
    other.write_bytes((folder / "libllama.so").read_bytes() + b"\0")
    assert run([SERVER, "--version"]).returncode == 0
    done = run([SERVER, "--version"], LD_PRELOAD=f"{PRELOAD}:{other}", LD_LIBRARY_PATH=str(folder))
    assert done.returncode == 1
    assert f"{other} differs. Run `make llama-preload" in done.stderr


def test_a_launcher_is_left_alone_and_a_static_server_is_refused(tmp_path):
    done = run(["true"], TOKDRAW_PARAMS="bad")
    assert (done.returncode, done.stderr) == (0, "")
    done = run([shutil.copy(shutil.which("true"), tmp_path / "llama-server")])
    assert done.returncode == 1 and "linked statically" in done.stderr
