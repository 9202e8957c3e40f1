"""The commands from end to end, on a tiny model."""

import json
import os
import re
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path

import httpx
import pytest
from pytest import approx
from tokdraw.lab import compare
from tokdraw.lab.__main__ import main
from tokdraw.lab.store import Store, by_id, read_records
from tokdraw.lab.study import Study

GRID = {
    "greedy": {"temperature": 0},
    "temperature": [{"temperature": 1}, {"temperature": 0.4}],
    "top-k": [{"top_k": 12}, {"top_k": 2}],
}


@pytest.fixture
def lab(tiny_model, tmp_path, monkeypatch):
    """Gives a command's arguments, in a folder that has prompts, a grid and two presets."""
    monkeypatch.chdir(tmp_path)
    Path("prompts.txt").write_text("\n".join(map("".join, product("cdef", "ghij"))))
    Path("grid.json").write_text(json.dumps(GRID))
    Path("cool.json").write_text('{"do_sample": true, "temperature": 0.3, "max_new_tokens": 2}')
    Path("Modelfile").write_text("FROM any\nPARAMETER temperature 2\n")

    def arguments(command, *more):
        common = ["--model", tiny_model, "--prompts", "prompts.txt", "--max-tokens", "16"]
        return [command, *common, *(["--grid", "grid.json"] if command == "sweep" else []), *more]

    return arguments


def records(name="sweep.jsonl"):
    return read_records(Path(name))


def test_the_results_file_of_0_1_0_opens_whole(tmp_path, monkeypatch, capsys):
    """Its model is gone, so each command works only if it finds all of its results in the file."""
    written = (Path(__file__).parent / "results-0.1.0.jsonl").read_bytes()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "tokdraw.lab.model", None)
    monkeypatch.setattr("tokdraw.lab.server.BlindServer.serve_forever", lambda server: None)
    Path("r.jsonl").write_bytes(written)
    Path("p.txt").write_text("cg\ndh\n")
    Path("g.json").write_text('{"top-k": [{"top_k": 12}, {"top_k": 2}]}')
    Path("cool.json").write_text('{"temperature": 0.3}')
    Path("hot.json").write_text('{"temperature": 2}')
    common = ["--model", "tiny", "--prompts", "p.txt", "--max-tokens", "8", "--results", "r.jsonl"]
    for command, shown in [
        (["sweep", "--grid", "g.json", "--seeds", "2"], "+0.91 [-4.54, +6.35]"),
        (["blind", "cool.json", "hot.json", "--seeds", "1"], "1-0-1"),
        (["paths", "-k", "2"], "33glkkkk"),
    ]:
        assert main([*command, *common]) == 0
        assert shown in capsys.readouterr().out
    assert Path("r.jsonl").read_bytes() == written


def test_a_sweep_finds_a_real_difference_and_none_against_itself(lab, tiny_model, capsys):
    assert main(lab("sweep", "--judge", tiny_model, "--baseline", "temperature")) == 0
    printed = capsys.readouterr()
    assert "320/320" in printed.err
    assert re.search(r"temperature 0.4 +\| \+.* \| significant", printed.out)
    study = Study(records())
    assert [v.significant for v in compare.against_itself(study)] == [False] * 5

    greedy, plain, _, _, top_two = zip(*study.samples.values(), strict=True)
    assert all(s["surprise"] == 0 and s["text"] == ss[0]["text"] for ss in greedy for s in ss)
    assert all(s["surprise"] * 0.693147 == approx(-s["logprob"], 1e-4) for ss in plain for s in ss)
    assert 0.5 < study.estimates("surprise")[4].value < 1 and len(top_two) == 16

    assert main(["report", "sweep.jsonl", "--baseline", "temperature", "--plot", "plot.png"]) == 0
    assert capsys.readouterr().out == printed.out
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert "Quality against diversity" in Path("sweep.html").read_text()


@pytest.mark.parametrize("interrupted_at", [("sample", 25), ("score", 25)])
def test_an_interrupted_sweep_goes_on_to_the_same_results(lab, monkeypatch, capsys, interrupted_at):
    command = lab("sweep", "--limit", "4", "--seeds", "2", "--batch", "10")
    assert main([*command, "--results", "whole.jsonl"]) == 0
    append = Store.append

    def interrupting(store, kind, **fields):
        if (kind, len(by_id(store.records, kind)) if kind != "sweep" else 0) == interrupted_at:
            raise KeyboardInterrupt
        return append(store, kind, **fields)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "append", interrupting)
        assert main(command) == 130
    assert main(["report", "sweep.jsonl"]) == 0
    assert "only 2 of 4 prompts" in capsys.readouterr().out
    assert main(command) == 0
    resumed, whole = (by_id(records(name), "sample") for name in ("sweep.jsonl", "whole.jsonl"))
    assert {i: s["text"] for i, s in resumed.items()} == {i: s["text"] for i, s in whole.items()}
    assert len(records()) == 1 + 2 * 40


def test_a_changed_sweep_reuses_only_what_still_applies(lab, tiny_model):
    def added(*more):
        before = len(records()) if Path("sweep.jsonl").exists() else 0
        assert main(lab("sweep", "--limit", "1", "--seeds", "1", *more)) == 0
        kinds = [record["kind"] for record in records()[before:]]
        return kinds.count("sample"), kinds.count("score")

    assert added() == (5, 5)
    assert added() == (0, 0)
    assert added("--seeds", "2") == (5, 5)
    assert added("--judge", tiny_model) == (0, 5)
    assert added("--stop", "c") == (5, 5)
    assert not any("c" in sample["text"] for sample in Study(records()).all_samples())


def test_an_infinite_bias_and_a_name_that_the_locale_lacks(lab):
    Path("grid.json").write_text('{"caf\\u00e9": {"logit_bias": {"5": -Infinity}}}')
    assert main(lab("sweep", "--limit", "2")) == 0
    assert not any(5 in sample["tokens"] for sample in Study(records()).all_samples())
    command = [sys.executable, "-m", "tokdraw.lab", "report", "sweep.jsonl"]
    printed = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert rb"caf\xe9" in printed


def test_prompts_with_answers_are_scored_by_accuracy(lab):
    Path("prompts.txt").write_text('{"prompt": "c", "answer": 1}\n{"prompt": "d", "answer": 2}')
    Path("grid.json").write_text('{"one": {"choices": ["1"]}, "three": {"choices": ["3"]}}')
    assert main(lab("sweep")) == 0
    assert [estimate.value for estimate in Study(records()).estimates("quality")] == [0.5, 0]


@pytest.mark.parametrize(
    ("grid", "more", "message"),
    [
        ({"a": {"top_pp": 1}}, [], r"a \(top_pp 1\): .*top_p"),
        ({"a": {"top_p": 2}}, [], "top_p"),
        ({"a": {"n_predict": 5}}, [], "a sets max_tokens"),
        ({"\x1b[2J": {"seed": 5}}, [], r"\\x1b\[2J sets seed"),
        (GRID, ["--baseline", "x"], "baseline 'x'"),
        (GRID, ["--judge-url", "v1"], "needs --judge"),
        (GRID, ["--rubric", "prompts.txt"], "--judge-url"),
        (GRID, ["--prompts", "absent.txt"], "absent.txt"),
        (GRID, ["--results", "sweep.html"], "would overwrite"),
        (GRID, ["--results", "prompts.txt"], "not a lab result"),
        (GRID, ["--plot", "absent/plot.svg"], "no folder absent"),
    ],
)
def test_a_mistake_is_named_before_any_work(lab, capsys, grid, more, message):
    Path("grid.json").write_text(json.dumps(grid))
    assert main(lab("sweep", *more)) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not Path("sweep.jsonl").exists()


def test_a_folder_that_holds_no_model(lab, capsys):
    assert main(lab("sweep", "--model", ".")) == 1
    assert "cannot load ." in capsys.readouterr().err


def test_blind_serves_presets_until_it_is_interrupted(lab):
    command = [sys.executable, "-m", "tokdraw.lab", *lab("blind", "cool.json", "Modelfile")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background would pass on its deafness to the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, **pipes) as process:
        signal.signal(signal.SIGINT, earlier)
        try:
            url = re.search(r"http://127.0.0.1:\d+/", process.stdout.readline())[0]
            pair = httpx.get(f"{url}state").json()["pair"]
            httpx.post(f"{url}vote", json={"pair": pair["id"], "choice": "right"})
        finally:
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=60)
    *samples, vote = records("blind.jsonl")
    chosen = {s["sampler"]: s["text"] for s in samples if s["prompt"] == pair["prompt"]}
    assert [chosen[vote["left"]], chosen[vote["right"]]] == pair["texts"]
    assert process.returncode == 0 and re.search(rf"{vote['right']} +\| 1-0-0", out)
    assert "cool.json: max_tokens is not used" in err


def test_blind_needs_two_presets_that_differ(lab, capsys):
    assert main(lab("blind", "cool.json")) == main(lab("blind", "cool.json", "cool.json")) == 1
    assert re.search(r"(?s)two presets.*the same settings", capsys.readouterr().err)


def test_paths_are_saved_and_not_decoded_twice(lab, capsys):
    assert main(lab("paths", "-k", "3", "--limit", "2")) == 0
    first = capsys.readouterr().out
    assert main(lab("paths", "-k", "3", "--limit", "3")) == 0
    assert capsys.readouterr().out.startswith(first) and first.count("%") == 6
    assert [(r["prompt"], len(r["paths"])) for r in records("paths.jsonl")] == [
        (prompt, 3) for prompt in ("cg", "ch", "ci")
    ]
