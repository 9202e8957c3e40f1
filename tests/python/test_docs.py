"""Runs the examples in the docs. Those for vLLM and llama.cpp run with their own tests."""

import re
import subprocess
import sys
from pathlib import Path

import jsonschema

DOCS = Path(__file__).parents[2] / "docs"


def run_examples(text):
    examples, names = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE), {}
    assert examples
    for example in examples:
        exec(example, names)
    return names


def test_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples((DOCS / "python.md").read_text())
    assert all(sequence.finish_reason for sequence in names["sequences"])


def test_transformers_section():
    names = run_examples((DOCS / "integrations.md").read_text())
    jsonschema.validate(names["city"], names["schema"])
    assert names["output"].tokdraw[0].finish_reason == "stop"


def test_the_stubs_match_the_extension(tmp_path):
    allowed = tmp_path / "allowed"
    # A struct sequence is typed as the named tuple that it acts like. Cuda is optional.
    allowed.write_text(
        "tokdraw._core.TraceStep.*\ntokdraw._core.Beam(\\..*)?\ntokdraw._core.Cuda\n"
    )
    command = [sys.executable, "-m", "mypy.stubtest", "tokdraw._core", "--allowlist", allowed]
    outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout
