"""Grammars, filling a gap, the stops for code, and retries."""

import json
import math
import random
import re

import jsonschema
import pytest
from toy import ID


def test_every_json_object_parses(server):
    pushed = {ID[character]: 5 for character in "{[]},\\:"} | {ID['"']: 7}
    asked = {"response_format": {"type": "json_object"}, "logit_bias": pushed}
    choices = server.complete(prompt="a", n=48, seed=1, max_tokens=200, **asked)["choices"]
    objects = [json.loads(c["text"]) for c in choices if c["finish_reason"] == "stop"]
    assert all(isinstance(value, dict) for value in objects)
    assert sum(len(value) > 0 for value in objects) > 5


@pytest.mark.parametrize("cut", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}, {"typical_p": 0.01}, {}])
def test_a_grammar_comes_before_every_cut(server, cut):
    grammar = 'root ::= ("yes" | "no") ", " [à-ü]{2} # a comment with ((( in it'
    for choice in server.complete(prompt=["a", "b"], n=3, grammar=grammar, **cut)["choices"]:
        assert re.fullmatch("(yes|no), [à-ü]{2}", choice["text"])
        assert choice["finish_reason"] == "stop"


def test_the_mask_is_exactly_the_legal_tokens(server):
    asked = {"max_tokens": 1, "logprobs": 20, "logprobs_mode": "processed"}
    scores = server.choice(prompt="a", grammar='root ::= "the" | "()x" | [0-1]', **asked)[
        "logprobs"
    ]
    assert scores["top_logprobs"][0].keys() == {"t", "th", "(", "()", "0", "1"}


def random_pattern(chance, depth):
    """The same language as GBNF and as a regular expression of Python's."""
    if depth == 0:
        return chance.choice(
            [('"a"', "a"), ('"ab"', "ab"), ('"é"', "é"), ('""', ""), ("[a-b]", "[ab]"),
             ("[^a!]", "[^a!]"), (r"[\x62\u00e9\uD800-\uDFFF-]", "[bé-]")]
        )  # fmt: skip
    (left, left_re), (right, right_re) = (random_pattern(chance, depth - 1) for _ in range(2))
    marks = chance.choices(["*", "+", "?", "{2}", "{1,}", "{0,2}"], k=chance.choice([0, 1, 1, 2]))
    joint = chance.choice(["", "|"])
    pattern = "(" * len(marks) + f"({left_re}{joint}{right_re})" + "".join(m + ")" for m in marks)
    return f"({left} {joint}\n{right}){''.join(marks)}", pattern


def test_gbnf_matches_what_the_same_regular_expression_does(server):
    chance, verdicts = random.Random(1), []
    for _ in range(40):
        gbnf, pattern = random_pattern(chance, 2)
        for _ in range(6):
            text = "".join(chance.choices("aabé", k=chance.randrange(5)))
            reply = server.post(prompt="a", grammar=f'root ::= {gbnf} "!"', choices=[text + "!"])
            verdicts.append(re.fullmatch(pattern, text) is not None)
            assert (reply.status_code == 200) == verdicts[-1], (gbnf, text, reply.text)
    assert 60 < sum(verdicts) < 180


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        ('root ::= ("a" | "ab") "bc"', "abc"),  # a longest-match lexer would lose this
        ('root ::= a A\na ::= "x"\nA ::= "y"\na ::= "z"', "zy"),
        ('root ::= root "a" | "b"', "baa"),
        ("root ::= " + "(" * 256 + '"a"' + ")" * 256, "a"),
        ('root ::= [] . [/^\\]] "/\\"\\t"', '\n^/"\t'),
        ("root ::=" + " [a-z ]?" * 30, "thirty letters or fewer"),
        ('root ::= "X" root "Y" | "X" root "Z" | ""', "X" * 40 + "Z" * 40),
    ],
    ids=range(7),
)
def test_corners_of_gbnf(server, grammar, text):
    assert server.text(prompt="a", grammar=grammar, choices=[text], max_tokens=99) == text


PET = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 4},
        "legs": {"type": "integer", "minimum": 0, "maximum": 8},
        "friends": {"type": "array", "items": {"$ref": "#/$defs/kind"}, "maxItems": 2},
    },
    "required": ["name", "legs"],
    "additionalProperties": False,
    "$defs": {"kind": {"enum": ["cat", "émeu", None]}},
}


@pytest.mark.parametrize(
    "asked",
    [
        {"response_format": {"type": "json_schema", "json_schema": {"name": "p", "schema": PET}}},
        {"response_format": {"type": "json_object", "schema": PET}},
        {"json_schema": PET},
        {"guided_json": PET, "logit_bias": {ID[" "]: 100, ID["\n"]: 100}},  # space is bounded
    ],
)
def test_every_reply_fits_its_schema(server, asked):
    for choice in server.complete(prompt="a", n=8, seed=1, max_tokens=900, **asked)["choices"]:
        assert choice["finish_reason"] == "stop"
        jsonschema.validate(json.loads(choice["text"]), PET)


@pytest.mark.parametrize("name", ["regex", "guided_regex"])
def test_a_regular_expression_matches_the_whole_text(server, name):
    pattern = r"[0-9]{2}/(ab|é)+\."
    asked = {name: pattern, "logit_bias": {ID["."]: 5}, "max_tokens": 99}
    for choice in server.complete(prompt="a", n=8, seed=1, **asked)["choices"]:
        assert re.fullmatch(pattern, choice["text"])


def test_a_grammar_with_every_kind_of_item_passes_the_checks(server):
    grammar = r"""
        # root ::= root {2,1} <a>
        root ::= (
            term ("+" | "<=") space root |  # recursion, but not on the left
            term
        )
        term ::= space ("(" root ")" | [0-9]{1,2} | "\"{3,1}" [\]<]{ 2, })
        space ::= | " "
    """
    assert server.text(prompt="a", grammar=grammar, choices=["(1<= 22)+3"]) == "(1<= 22)+3"


def test_a_hidden_token_cannot_satisfy_a_grammar(server):
    pushed = {"logit_bias": {ID["<pre>"]: 100}, "grammar": 'root ::= "<pre>"'}
    assert server.text(prompt="a", **pushed) == "<pre>"


def test_a_finished_grammar_survives_rules_that_keep_going(server):
    asked = {"prompt": "a", "grammar": 'root ::= "X"', "max_tokens": 5}
    assert server.text(**asked, min_tokens=4) == "X"
    assert server.text(**asked, ignore_eos=True) == "X"
    assert server.text(**asked, forced_bos_token_id=ID["Y"]) == "X"


def test_a_gap_is_prefix_suffix_middle_and_greedy_by_default(server):
    asked = {"logprobs": 2, "cache_prompt": False}
    filled = server.choice(prompt="AB", suffix="C", **asked)
    spelled = server.choice(prompt="<pre>AB<suf>C<mid>", temperature=0, **asked)
    assert filled["text"] == spelled["text"]
    assert filled["logprobs"]["top_logprobs"] == spelled["logprobs"]["top_logprobs"]
    assert server.text(prompt="AB", suffix="C", temperature=1, seed=1) != filled["text"]
    assert server.post(prompt="<nan>", suffix="<nan>").status_code == 200  # code is only text


# The prompt, then the completion with | where it should be cut, then the suffix.
BRACKETS = [
    ("x = ", "f(a, [b], {c})| + g()", None),
    ("x = ", "f(\n  a,\n  b\n)|\ny = 1", None),
    ("x = ", 'f(")", \')\', "\\")")|;', None),
    ('f("a ', 'b)" + g(1)|)', None),
    ("f(", "a, b)|;", None),
    ("f(", "a, b|);", " );\n"),
    ("f(", "g(a)|)", ")"),
    ("x = ", "{ # don't\n}| y", None),
    ("x = ", "no brackets\n|", None),
]
INDENTS = [
    ("def f():\n    ", "a\n\n    b|\n\n\ndef g():", None),
    ("def f():\n", "    if a:\n        b\n    c|\nd", None),
    ("def f():", "\n    a\n    b|\nc", None),
    ("def f", "(a):\n\tif a:\n\t\tb|\n\nc", None),
    ("def f():\n    a = ", "1\n    b = 2|\r\n\r\nc", None),
    ("def f():\n    ", "|\n\ndef g():", None),
    ("def f():\n    ", "a = [\n1,\n]\n    b|\nc", None),
    ("int f() {\n    ", "if (a) {\n        b;\n    }\n    c;|\n}", "\n}"),
    ("    if (a", ") {\n        b;\n    }|\n    c;", None),
    ("", "a\nb\n\nc\n|", None),
    ("def f():\n    ", "a\n  \n  |", None),
]


@pytest.mark.parametrize(
    ("field", "prompt", "marked", "suffix"),
    [("stop_brackets", *case) for case in BRACKETS] + [("stop_indent", *case) for case in INDENTS],
)
def test_code_stops_however_the_text_is_cut_into_tokens(server, field, prompt, marked, suffix):
    asked = {"prompt": prompt, "suffix": suffix, "choices": [marked.replace("|", "")], field: True}
    asked |= {"max_tokens": 99, "temperature": 2}
    for seed in range(4):
        assert server.text(**asked, seed=seed, stream=seed > 0) == marked.split("|")[0]


def test_a_code_stop_ends_the_decoding(server):
    reply = server.complete(prompt="a", choices=["[X]" + "Y" * 50], stop_brackets=True)
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (
        3,
        "stop",
    )


def test_confidence_stops_before_the_first_doubtful_step(server):
    asked = {"prompt": "hello", "seed": 2, "max_tokens": 30, "logprobs": 1, "cache_prompt": False}
    scores = server.choice(**asked)["logprobs"]
    confidences = [math.exp(max(best.values())) for best in scores["top_logprobs"]]
    for step in range(30):
        threshold = confidences[step] * 1.0001
        kept = next(i for i, confidence in enumerate(confidences) if confidence < threshold)
        cut = server.choice(**asked, min_confidence=threshold)
        assert (cut["logprobs"]["tokens"], cut["finish_reason"]) == (
            scores["tokens"][:kept],
            "stop",
        )


@pytest.mark.parametrize("suffix", [None, "C"])
def test_retries_are_greedy_under_ever_stronger_xtc(server, suffix):
    asked = {"prompt": "AB", "suffix": suffix, "max_tokens": 6, "cache_prompt": False}
    choices = server.complete(**asked, regenerate=0, n=17, logprobs=0)["choices"]
    texts = [choice["text"] for choice in choices]
    assert len(set(texts)) == 17
    assert texts[0] == server.text(**asked, temperature=0)
    assert texts[5] == server.text(**asked, regenerate=5, stream=True)

    # The first retry takes the likeliest runner-up of the greedy completion's steps.
    steps = server.choice(**asked, temperature=0, logprobs=2)["logprobs"]["top_logprobs"]
    threshold = math.exp(max(min(best.values()) for best in steps)) * 0.99
    assert texts[1] == server.text(
        **asked, temperature=0, xtc_probability=1, xtc_threshold=threshold
    )


def test_retries_differ_in_text_and_say_when_none_is_left(server):
    asked = {"prompt": "a", "choices": ["the", "that", "sheet"]}  # each has several tokenisations
    texts = [c["text"] for c in server.complete(**asked, regenerate=0, n=2)["choices"]]
    assert len(set(texts)) == 2
    error = server.refusal(prompt="a", grammar='root ::= "X" | "Y"', regenerate=2)
    assert "no more than 2" in error["message"]
