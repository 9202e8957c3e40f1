"""tokdraw.llama_cpp, in the installed llama-cpp-python."""

import json
import re
from collections import Counter
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
import tokdraw
from scipy import stats
from tokdraw.llama_cpp import enable

SMALL = {"n_ctx": 512, "n_threads": 1, "n_threads_batch": 1, "verbose": False}


@pytest.fixture
def llm(toy_model):
    return llama_cpp.Llama(str(toy_model), **SMALL)


def text(llm, **call):
    return llm(**{"prompt": "abc", "max_tokens": 40} | call)["choices"][0]["text"]


def test_the_example_in_the_docs(real_model, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/llama.cpp.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "model.gguf").symlink_to(real_model)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example.replace('"model.gguf"', '"model.gguf", **SMALL'), {"SMALL": SMALL}, names)
    assert re.search(r"[a-z]+ [a-z]+", names["reply"]["choices"][0]["message"]["content"])


def test_greedy_with_penalties_is_stocks_text(llm):
    call = {"temperature": 0, "repeat_penalty": 1.5, "frequency_penalty": 0.3, "max_tokens": 150}
    stock, plain = text(llm, **call), text(llm, temperature=0, max_tokens=150)
    enable(llm)
    assert text(llm, **call) == stock != plain
    enable(llm, penalty_exempt_ids=list(range(1000)))
    assert text(llm, **call) == plain


@pytest.mark.parametrize(
    "call",
    [{"temp": 3, "top_k": 6, "min_p": 0.01}, {"temp": 2, "mirostat_mode": 2, "mirostat_tau": 2}],
    ids=str,
)
def test_the_draws_follow_stocks(llm, call):
    llm.eval(list(b"abc"))

    def draws():
        return Counter(llm.set_seed(seed) or llm.sample(**call) for seed in range(1500))

    stock = draws()
    enable(llm)
    ours = draws()
    assert set(ours) == set(stock) and len(ours) > 1 and ours != stock
    table = [[counts[token] for token in stock] for counts in (stock, ours)]
    assert stats.chi2_contingency(table).pvalue > 1e-3


def test_a_seed_gives_the_librarys_token(llm):
    enable(llm, top_a=0.1)
    llm.eval(list(b"abc"))
    row = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(llm.ctx, -1), (1000,))
    for seed in range(20):
        llm.set_seed(seed)
        expected = tokdraw.sample(row, prompt=list(b"abc"), seed=seed, temperature=4, top_a=0.1)
        assert llm.sample(temp=4, top_k=0, top_p=1, min_p=0) == expected


def test_grammars_and_logits_processors_apply(llm):
    enable(llm)
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
    grammar = llama_cpp.LlamaGrammar.from_json_schema(json.dumps(schema), verbose=False)
    assert json.loads(text(llm, grammar=grammar, seed=1, max_tokens=200))["a"] in (1, 2)
    assert text(llm, logit_bias={ord("Q"): 99}, max_tokens=5) == "QQQQQ"


def test_a_stop_rule_ends_the_call_but_not_inside_a_grammar(llm):
    enable(llm, choices=["yes", "no"])
    assert {text(llm, seed=seed) for seed in range(4)} <= {"yes", "no"}
    enable(llm, stop_token_ids=[ord("1")])
    assert text(llm, grammar=llama_cpp.LlamaGrammar.from_string('root ::= "123" "4"*')) == "123"
    del llm._init_sampler
    assert text(llm, logit_bias={ord("1"): 99}, max_tokens=3) == "111"


def test_mistakes_show_when_it_is_enabled(llm):
    with pytest.warns(tokdraw.SettingsWarning, match="give them there: temperature"):
        enable(llm, temp=0.5)
    with pytest.raises(tokdraw.BadParameterError, match="suppress_tokens"):
        enable(llm, suppress_tokens=[1000])
    with pytest.raises(TypeError, match="needs a Llama"):
        enable("model.gguf")


def test_a_watermarks_key_reaches_each_call(llm):
    enable(llm, watermark_key=42)
    draws = llm.generate(list(b"abc"), temp=4, top_k=0, top_p=1, min_p=0)
    tokens = [next(draws) for _ in range(60)]
    assert tokdraw.Sampler(tokdraw.Vocab(1000), watermark_key=42).detect(tokens).p_value < 1e-6
