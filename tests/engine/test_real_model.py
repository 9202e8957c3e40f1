"""The real model of `make test-model`, through the official client."""

import json
import re
from typing import Literal

import gguf
import openai
import pydantic
import pytest
from running import BUILD, PROGRAM, run, serving

# OpenAI no longer serves /v1/completions, and its client says so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

MODEL = BUILD / "models/test.gguf"
QUESTION = [{"role": "user", "content": "Is the sky blue? Answer yes or no."}]


@pytest.fixture(scope="module")
def client():
    with serving(MODEL, "--context", 256, "--chat-template", "chatml", program=PROGRAM) as running:
        yield running.openai


def test_a_completion_is_the_same_streamed_whole_and_from_generate(client):
    asked = {"model": "any", "prompt": "Once upon a time", "max_tokens": 16, "seed": 7}
    asked["extra_body"] = {"min_p": 0.05, "cache_prompt": False}
    whole = client.completions.create(**asked)
    chunks = list(client.completions.create(**asked, stream=True))
    text = whole.choices[0].text
    assert "".join(chunk.choices[0].text for chunk in chunks) == text
    assert len(chunks) > 8
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (4, 16)

    flags = ["--max-tokens", 16, "--seed", 7, "--min-p", 0.05, "--context", 256]
    assert run("generate", "-m", MODEL, *flags, asked["prompt"], program=PROGRAM).stdout == (
        text.encode()
    )


def test_a_chat_is_the_same_streamed_and_whole(client):
    asked = {"model": "any", "messages": QUESTION, "max_completion_tokens": 12, "seed": 1}
    asked |= {"top_p": 0.9, "extra_body": {"cache_prompt": False}}
    whole = client.chat.completions.create(**asked)
    with client.chat.completions.stream(**asked) as stream:
        pieces = [event.delta for event in stream if event.type == "content.delta"]
    assert "".join(pieces) == whole.choices[0].message.content != ""


@pytest.fixture(scope="module")
def original():
    """The tokeniser and the model that the file was converted from."""
    import torch
    import transformers

    name = gguf.GGUFReader(MODEL).get_field("general.name").contents()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return transformers.AutoTokenizer.from_pretrained(name), model.requires_grad_(False)


def test_log_probabilities_match_transformers(client, original):
    tokenizer, model = original
    prompt = "In 1969, naïve travellers said:\n  “The capital of France is"
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    expected = model(ids).logits[0].log_softmax(-1)

    reply = client.completions.create(
        model="any", prompt=prompt, echo=True, logprobs=5, max_tokens=1, temperature=0
    )
    scores = reply.choices[0].logprobs
    assert reply.usage.prompt_tokens == ids.shape[1]
    # libllama keeps keys and values in f16.
    of_prompt = expected[:-1].gather(1, ids[0, 1:, None])[:, 0].tolist()
    assert scores.token_logprobs[1:-1] == pytest.approx(of_prompt, abs=0.05)
    best = list(scores.top_logprobs[-1].values())
    assert best == pytest.approx(expected[-1].topk(5).values.tolist(), abs=0.05)


@pytest.mark.parametrize(
    "constraint", [{"grammar": 'root ::= "ja" | "nee"'}, {"choices": ["ja", "nee"]}]
)
def test_top_k_1_answers_under_a_constraint_that_the_model_would_never_choose(client, constraint):
    reply = client.chat.completions.create(
        model="any", messages=QUESTION, extra_body={"top_k": 1, **constraint}
    )
    assert reply.choices[0].message.content in ["ja", "nee"]
    assert reply.choices[0].finish_reason == "stop"


def test_json_object(client):
    reply = client.completions.create(
        model="any",
        prompt='{"city": "Paris"}\n{"city": "Rome"}\n{"city": "Oslo"}\n',
        temperature=0,
        extra_body={"response_format": {"type": "json_object"}},
    )
    assert json.loads(reply.choices[0].text).keys() == {"city"}


class Place(pydantic.BaseModel):
    """A city, and where it lies."""

    city: str = pydantic.Field(max_length=20)
    continent: Literal["Europe", "Asia", "Africa"]
    is_capital: bool


PARIS = [{"role": "user", "content": "Describe Paris in JSON."}]


def test_openais_parse(client):
    reply = client.chat.completions.parse(
        model="any", messages=PARIS, response_format=Place, temperature=0
    )
    assert isinstance(reply.choices[0].message.parsed, Place)
    returned = [*PARIS, reply.choices[0].message, *PARIS]
    assert client.chat.completions.create(model="any", messages=returned, max_tokens=0).choices


def test_langchains_structured_output(client):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(
        model="any",
        base_url=str(client.base_url),
        api_key="none",
        temperature=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )
    assert isinstance(model.with_structured_output(Place).invoke(PARIS), Place)


def test_retries_of_a_line_of_code_all_differ(client):
    reply = client.completions.create(
        model="any",
        prompt="import os\n\nfiles = os.listdir(path)\nprint",
        n=3,
        max_tokens=10,
        extra_body={"regenerate": 0, "stop_brackets": True},
    )
    texts = [choice.text for choice in reply.choices]
    assert len(set(texts)) == 3
    assert re.fullmatch(r"\(.*\)", texts[0])


def test_the_client_raises_its_own_errors_and_lists_the_model(client):
    with pytest.raises(openai.BadRequestError, match="infill") as raised:
        client.completions.create(model="any", prompt="a", suffix="b")
    assert raised.value.param == "suffix"
    (model,) = client.models.list()
    assert client.models.retrieve(model.id).id == "test.gguf"


def test_beams_match_transformers(client, original):
    tokenizer, model = original
    prompt = tokenizer("The capital of France is", return_tensors="pt")
    rows = model.generate(**prompt, num_beams=4, num_return_sequences=4, max_new_tokens=6)
    expected = tokenizer.batch_decode(
        rows[:, prompt.input_ids.shape[1] :], skip_special_tokens=True
    )

    asked = {"model": "any", "prompt": "The capital of France is", "max_tokens": 6, "n": 4}
    reply = client.completions.create(**asked, extra_body={"use_beam_search": True})
    # The four scores lie closer together than libllama's f16 cache can tell.
    assert sorted(choice.text for choice in reply.choices) == sorted(expected)


def test_healing_finishes_a_word(client):
    asked = {"model": "any", "prompt": "The capital of France is Par", "max_tokens": 1}
    asked |= {"temperature": 0, "logprobs": 0, "extra_body": {"token_healing": True}}
    (choice,) = client.completions.create(**asked).choices
    assert (choice.text, choice.logprobs.tokens) == ("is", [" Paris"])


def test_a_banned_phrase_is_never_streamed(client):
    asked = {"model": "any", "prompt": "one, two, three,", "max_tokens": 6, "temperature": 0}
    assert "four, five" in client.completions.create(**asked).choices[0].text
    banned = {"banned_strings": ["Four, Five"]}
    chunks = client.completions.create(**asked, stream=True, extra_body=banned)
    text = "".join(chunk.choices[0].text for chunk in chunks)
    assert text and not text.startswith(" four")
    assert "four, five" not in text
