"""`tokdraw detect --model`, on the text of a real model."""

import json

from running import BUILD, run


def test_a_saved_text_shows_its_mark_only_to_its_key(tmp_path):
    marked = ["--model", BUILD / "models/test.gguf", "--watermark-key", 42]
    flags = ["--seed", 1, "--max-tokens", 60, "--ignore-eos", "--min-p", 0.02]
    path = tmp_path / "story.txt"
    path.write_bytes(run("generate", *marked, *flags, "The old lighthouse keeper said").stdout)

    def p_value(*words):
        return json.loads(run("detect", path, "--json", *words).stdout)["p_value"]

    assert p_value(*marked) < 1e-4
    assert p_value(*marked[:-1], 43) > 1e-3
