"""A vocabulary with a start token, an unknown token, and a space before a text's first word."""

import pytest
import toy
from running import run, serving
from toy import ID

CHAT = [{"role": "user", "content": "hello"}]
WORD = ID["tt"]  # " t"
TWO_WORDS = {"logit_bias": {WORD: 100}, "max_tokens": 2}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy.write(tmp_path_factory.mktemp("models") / "m.gguf", infill=False, sentencepiece=True)


@pytest.fixture(scope="module")
def server(model):
    with serving(model, "--context", 256) as running:
        yield running


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_is_a_fresh_text_and_a_completion_keeps_its_space(server, stream):
    assert server.text(messages=CHAT, **TWO_WORDS, stream=stream) == "t t"
    assert server.text(messages=CHAT, **TWO_WORDS, stream=stream, fresh_text=False) == " t t"
    assert server.text(prompt="a", **TWO_WORDS, stream=stream) == " t t"


def test_generate_does_the_same(model):
    flags = ["--model", model, "--logit-bias", f"{WORD}=100", "--max-tokens", 2]
    assert run("generate", *flags, "a", "--chat").stdout == b"t t\n"
    assert run("generate", *flags, "a").stdout == b" t t"


def test_a_choice_may_start_with_the_models_own_word(server):
    asked = {"choices": ["t", "X"], "logit_bias": {WORD: 100, ID["X"]: 50}}
    assert server.text(messages=CHAT, **asked) == "t"


def test_a_prompt_that_spells_the_start_token_gets_one(server):
    for prompt in ["t", "<|endoftext|>t"]:
        scores = server.choice(prompt=prompt, echo=True, logprobs=0, max_tokens=0)["logprobs"]
        assert scores["tokens"] == ["<|endoftext|>", " t"]


def test_text_offsets_are_those_of_the_text_as_it_was_sent(server):
    choice = server.choice(prompt="t e<suf>X", echo=True, logprobs=0, **TWO_WORDS)
    tokens = ["<|endoftext|>", " t", " e", "<suf>", " ", "X", " t", " t"]
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("t e<suf>X t t", tokens)
    assert choice["logprobs"]["text_offset"] == [0, 0, 1, 3, 8, 8, 9, 11]


def test_a_continued_or_constrained_reply_keeps_its_space(server):
    assert (
        server.text(messages=[*CHAT, {"role": "assistant", "content": "X"}], **TWO_WORDS) == " t t"
    )
    assert server.text(messages=CHAT, regex=" t") == server.text(prompt="", regex=" t") == " t"


def test_the_unknown_token_is_hidden(server):
    assert server.text(prompt="a", logit_bias={ID["<mid>"]: 100}) == ""


@pytest.mark.parametrize("content", ["X<suf>Y", "<mid>", "X\0Y ", ""])
def test_a_message_reaches_the_model_as_its_own_characters(server, content):
    """The cache shows that the chat's tokens are these, all but the last."""

    def plain(text):
        return [ID[" "], *text.encode()]

    def tokens(text):
        scores = server.choice(prompt=text, echo=True, logprobs=0, max_tokens=0)["logprobs"]
        return [ID.get(token) or ID[token[1] * 2] for token in scores["tokens"][1:]]

    start, end = ID["<|im_start|>"], ID["<|im_end|>"]
    ids = [ID["<|endoftext|>"], start, *tokens("user\n"), *plain(content)[1:], end, *plain("\n")]
    ids += [start, *tokens("assistant\n")]
    server.complete(prompt=ids, max_tokens=1)
    usage = server.complete(messages=[{"role": "user", "content": content}], max_tokens=1)["usage"]
    assert usage["prompt_tokens"] == len(ids)
    assert usage["prompt_tokens_details"]["cached_tokens"] == len(ids) - 1
