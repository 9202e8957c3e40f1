"""`tokdraw generate`, on the toy model."""

import os
import pty
import re
import signal
import subprocess

import pytest
from running import CHECKED_PROGRAM, PROGRAM, run
from toy import ID


@pytest.fixture
def generate(toy_model):
    def call(*arguments, model=toy_model, stdin=b""):
        ran = run("generate", "--model", model, *arguments, stdin=stdin)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.decode(), ran.stderr.decode()

    return call


def test_the_summary_has_a_seed_that_repeats_the_text(generate, server):
    text, summary = generate("hello", "--max-tokens", 20, "--top-k", 30)
    found = re.fullmatch(
        r"seed (\d+), 20 tokens \(length\), [\d.]+ tokens/s, "
        r"sampling [\d.]+ ms \(\d+ us a token\)\n",
        summary,
    )
    assert found
    assert generate("hello", "--max-tokens", 20, "--top-k", 30, "--seed", found[1])[0] == text


@pytest.mark.parametrize(
    ("flags", "fields"),
    [
        (["--min-p", 0.1, "--dry-multiplier", 1], {"min_p": 0.1, "dry_multiplier": 1}),
        (["--suffix", "C", "--regenerate", 2], {"suffix": "C", "regenerate": 2}),
        (["--suffix", ""], {"suffix": ""}),
        (["--min-confidence", 0.06], {"min_confidence": 0.06}),
        (["--json-object"], {"response_format": {"type": "json_object"}}),
        (["--grammar", "root ::= [0-9]+"], {"grammar": "root ::= [0-9]+"}),
        (["--json-schema", "{}"], {"json_schema": {}}),
        (["--json-schema", '{"type": "array"}'], {"json_schema": {"type": "array"}}),
        (["--regex", r"\d+/"], {"regex": r"\d+/"}),
        (["--stop-brackets", "--choices", "(a)b"], {"stop_brackets": True, "choices": ["(a)b"]}),
        (["--stop-indent", "--choices", "\n a\nb"], {"stop_indent": True, "choices": ["\n a\nb"]}),
    ],
)
def test_it_writes_what_the_server_would(generate, server, flags, fields):
    expected = server.text(prompt="AB", seed=5, max_tokens=12, cache_prompt=False, **fields)
    assert generate("AB", "--seed", 5, "--max-tokens", 12, *flags)[0] == expected


def test_a_chat_remembers_its_turns(generate, server):
    flags = ["--chat", "--system", "be brief", "--seed", 1, "--grammar", "root ::= [A-Z]{6}"]
    first, second = generate(*flags, stdin=b"one\r\n\ntwo")[0].splitlines()
    turns = [("system", "be brief"), ("user", "one"), ("assistant", first), ("user", "two")]
    messages = [{"role": role, "content": content} for role, content in turns]
    assert second == server.text(messages=messages, seed=1, grammar="root ::= [A-Z]{6}")
    assert generate(*flags, "one")[0] == first + "\n"


def test_presets_in_order(generate, bare_model, tmp_path):
    def text(*flags):
        return generate("a", "--seed", 1, "--max-tokens", 20, *flags, model=bare_model)[0]

    preset = tmp_path / "preset.yaml"
    preset.write_text("top_k: 9\n")
    spelled = ["--dialect", "llama.cpp", "--temperature", 1.5]
    assert text("--model-preset") == text(*spelled, "--top-k", 3) != text()
    assert text("--model-preset", "--preset", preset) == text(*spelled, "--top-k", 9)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(generate, tmp_path, encoding):
    grammar = '# letters\r\nroot ::= "é" rest\r\nrest ::= [a-z]{5}\r\n'
    flags = []
    for name, content in {"prompt": "né", "suffix": "ü", "grammar": grammar}.items():
        (tmp_path / name).write_bytes(content.encode(encoding))
        flags += [f"--{name}-file", tmp_path / name]
    assert generate(*flags)[0] == generate("né", "--suffix", "ü", "--grammar", grammar)[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schema_file(generate, tmp_path, encoding):
    (tmp_path / "schema").write_bytes('{\r\n  "const": "né"\r\n}\r\n'.encode(encoding))
    assert generate("a", "--json-schema-file", tmp_path / "schema")[0] == '"né"'


def test_a_terminal_gets_no_control_characters(toy_model, generate):
    flags = ["a", "--choices", "\x1b[2J\n"]
    assert generate(*flags)[0] == "\x1b[2J\n"
    screen, terminal = pty.openpty()
    words = [CHECKED_PROGRAM, "generate", "--model", toy_model, "--threads", "1", *flags]
    subprocess.run(words, stdout=terminal, check=True)
    os.close(terminal)
    assert os.read(screen, 100).startswith(b"\\x1b[2J\r\n")
    os.close(screen)


def test_control_c_and_a_closed_pipe_end_it_early(toy_model):
    words = [CHECKED_PROGRAM, "generate", "--model", toy_model, "--threads", "1", "a"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert b"(interrupted)" in process.communicate()[1]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"tokens" not in process.stderr.read()
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a prompt"),
        (["a", "--prompt-file", "x"], "not both"),
        (["--prompt-file", "nonesuch"], "nonesuch: "),
        (["a", "--chat", "--suffix", "b"], "--suffix"),
        (["a", "--system", "b"], "--chat"),
        (["a", "--min-confidence", "high"], "high"),
        (["a", "--grammar", "root ::= \x1b[2J"], "1b[2J"),
        (["a", "--json-schema", "{"], "json-schema"),
        (["a", "--json-object", "--regex", "b"], "not both"),
        (["a" * 50, "--context", 8], "context of 8"),
        ([os.fsdecode(b"a\xff")], "UTF-8"),
        (["a", "--logit-bias", f"{ID['<nan>']}=100"], "NaN"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(toy_model, arguments, cause):
    ran = run("generate", "--model", toy_model, *arguments)
    (line,) = ran.stderr.decode().splitlines()
    assert (ran.returncode, cause in line) == (1, True)


def test_bad_model_files(toy_model, tmp_path):
    whole = toy_model.read_bytes()
    files = {"not a GGUF": b"version 1", "cannot load": whole[:100], "corrupted": whole[:-1000]}
    for cause, content in files.items():
        (tmp_path / "m.gguf").write_bytes(content)
        ran = run("generate", "--model", tmp_path / "m.gguf", "a")
        assert (ran.returncode, cause in ran.stderr.decode()) == (1, True)
    assert b"directory" in run("generate", "--model", tmp_path, "a").stderr
    assert b"--model" in run("generate", "a").stderr


@pytest.mark.skipif(CHECKED_PROGRAM == PROGRAM, reason="there is no build with sanitizers")
def test_the_leak_check_excuses_only_the_openmp_runtime(toy_model, tmp_path):
    arguments = ["generate", "--model", toy_model, "--max-tokens", 1, "X" * 100]  # enough for BLAS
    assert run(*arguments).returncode == 0

    forgetful = tmp_path / "forgetful.so"  # as if the program never freed its batch
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", forgetful]
    subprocess.run(compiler, input=b"void llama_batch_free(void) {}", check=True)
    ran = run(*arguments, LD_PRELOAD=forgetful, ASAN_OPTIONS="verify_asan_link_order=0")
    assert ran.returncode != 0
    assert b"in llama_batch_init" in ran.stderr
