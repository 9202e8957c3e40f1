"""Runs the vLLM examples of docs/vllm.md, with the toy in place of the model."""

import json
import re
from pathlib import Path

import toy
import vllm
from vllm.entrypoints.openai.completion.protocol import CompletionRequest

PAGE = (Path(__file__).parents[2] / "docs" / "vllm.md").read_text()
SECTION = PAGE.split("\n## vLLM")[1].split("\n## ")[0]


def test_the_examples(engine_options, monkeypatch, capsys):
    real_llm = vllm.LLM
    monkeypatch.setenv("VLLM_USE_V2_MODEL_RUNNER", "1")
    monkeypatch.setattr(vllm, "LLM", lambda name, **options: real_llm(**engine_options, **options))
    code, body = re.findall(r"^```\w+\n(.*?)^```", SECTION, re.DOTALL | re.MULTILINE)
    names, prompt = {}, [toy.TEXTS.index(letter) for letter in "once"]

    exec(code, names)
    tokens = toy.alone(prompt, 16, temperature=0.8, seed=1, **names["settings"])
    assert capsys.readouterr().out.splitlines()[-1] == "".join(toy.TEXTS[t] for t in tokens)

    request = CompletionRequest(**json.loads(body))
    [output] = names["llm"].generate(request.prompt, request.to_sampling_params(5))
    assert list(output.outputs[0].token_ids) == toy.alone(prompt, 5, typical_p=0.9, seed=1)
