"""Healing, banned strings, drafts, schemas and loop stops, alone and in transformers."""

import copy
import json
import pickle

import jsonschema
import pytest
import tokdraw
import torch
import transformers
from tokdraw.transformers import enable, generate

pytestmark = pytest.mark.filterwarnings(
    "error::tokdraw.SettingsWarning", "ignore:Using the model-agnostic"
)

FULL = {"return_dict_in_generate": True, "output_logits": True}
PADDED = torch.tensor([[5, 6, 7, 8], [0, 0, 9, 5], [0, 3, 3, 4]])
SIZES = {"vocab_size": 24, "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3}
SIZES |= {"pad_token_id": 0, "eos_token_id": 1}
ATTENTION = {"intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
BANNED = [a + b for a in "abcdefgh" for b in "ABCDEFGHIJK"] + ["lmn"]


@pytest.fixture(scope="module")
def letters():
    """A tokenizer for the small models."""
    import tokenizers

    pieces = ["<pad>", "</s>", "<s>", *"abcdefghijklmnopqrs", "ab", "abc"]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({p: i for i, p in enumerate(pieces)}, []))
    backend.decoder = tokenizers.decoders.Fuse()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "bos_token": "<s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)


@pytest.fixture
def sliding():
    torch.manual_seed(0)
    config = transformers.MistralConfig(**SIZES, **ATTENTION, sliding_window=6)
    return transformers.MistralForCausalLM(config).eval()


@pytest.fixture
def recurrent():
    torch.manual_seed(0)
    return transformers.MambaForCausalLM(transformers.MambaConfig(**SIZES)).eval()


class Streamer(list):
    def put(self, ids):
        self.append(ids.view(len(ids), -1))

    def end(self):
        self.ids = torch.cat(self, dim=1)


def without_a_cache(model, sampler, ids):
    """What a plain loop over one row gives, and how often it went back."""
    is_t5 = model.config.is_encoder_decoder
    sequence, context, backtracks = (
        tokdraw.Sequence(sampler, [0] if is_t5 else ids),
        tokdraw.Context(),
        0,
    )
    sequence.heal()
    while not sequence.finish_reason:
        history = torch.tensor([sequence.prompt + sequence.output])
        inputs = (
            {"input_ids": torch.tensor([ids]), "decoder_input_ids": history}
            if is_t5
            else {"input_ids": history}
        )
        context.next(model(**inputs, use_cache=False).logits[0, -1], sequence)
        if sequence.must_backtrack:
            sequence.backtrack(sequence.must_backtrack)
            backtracks += 1
    return sequence.output, backtracks


@pytest.mark.parametrize(
    ("name", "value", "can"),
    [
        ("token_healing", True, "heal"),
        ("banned_strings", ["b"], "backtrack"),
        ("num_beams", 2, "search_beams"),
    ],
)
def test_a_caller_says_what_it_can_do(name, value, can):
    vocab = tokdraw.Vocab(["a", "b", "ab"])
    with pytest.raises(tokdraw.BadParameterError, match=f"(?s){name}.*can="):
        tokdraw.Sampler(vocab, **{name: value})
    with pytest.warns(tokdraw.SettingsWarning, match=name):
        skipped = tokdraw.Sampler(vocab, preset={name: value}, temperature=0)
    assert tokdraw.Context().next([0.0, 1.0, 0.0], tokdraw.Sequence(skipped, [1, 0])) == 1
    able = tokdraw.Sampler(vocab, preset={name: value}, can=[can])
    assert pickle.loads(pickle.dumps(able)).warnings == ()
    with pytest.raises(tokdraw.BadParameterError, match="can takes heal"):
        tokdraw.Params(can="fly")


def test_a_sequence_waits_to_be_taken_back():
    sampler = tokdraw.Sampler(
        tokdraw.Vocab("abc"[i] for i in range(3)), banned_strings="BC", can="backtrack"
    )
    sequence = tokdraw.Sequence(sampler)
    for token in range(3):
        sequence.accept(token)
    assert (sequence.must_backtrack, sequence.text) == (2, "a")
    with pytest.raises(tokdraw.CallerMustActError):
        tokdraw.Context().next([0.0] * 3, sequence)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("small", {}),
        ("small", {"use_cache": False}),
        ("small", {"cache_implementation": "static"}),
        ("small", {"token_healing": True}),
        ("small_t5", {}),
        ("small_t5", {"cache_implementation": "static"}),
        ("sliding", {}),
        ("recurrent", {}),
    ],
    ids=str,
)
def test_banned_strings_take_the_cache_back(request, letters, kind, options):
    model, streamer, deltas = request.getfixturevalue(kind), Streamer(), ["", "", ""]

    def on_text(row, delta):
        deltas[row] += delta

    output = generate(
        model,
        PADDED,
        attention_mask=(PADDED != 0).long(),
        tokenizer=letters,
        banned_strings=BANNED,
        suppress_tokens=[0, 1, 2],
        do_sample=True,
        temperature=3 if kind == "recurrent" else 1,
        seed=[1, 2, 3],
        per_row=[{"max_tokens": 20}, {"max_tokens": 9}, {"max_tokens": 20}],
        streamer=streamer,
        on_text=on_text,
        **options,
        **FULL,
    )
    assert torch.equal(streamer.ids, output.sequences) and len(output.logits) == 20
    total = 0
    for row, sequence in enumerate(output.tokdraw):
        expected, backtracks = without_a_cache(
            model, sequence.sampler, PADDED[row][PADDED[row] != 0].tolist()
        )
        assert output.sequences[row, -20:].tolist() == (expected + [0] * 20)[:20]
        assert deltas[row] == sequence.text
        assert not any(each.lower() in sequence.text for each in BANNED)
        total += backtracks
    assert total > 3


def test_a_callers_cache_ends_up_holding_the_output(sliding, letters):
    cache = transformers.DynamicCache(config=sliding.config)
    sliding(PADDED[:1, :2], past_key_values=cache)
    options = {"tokenizer": letters, "banned_strings": BANNED, "ban_eos": True}
    options |= {"do_sample": True, "seed": 1}
    ids = generate(sliding, PADDED[:1], past_key_values=cache, **options)
    assert torch.equal(ids, generate(sliding, PADDED[:1], **options))
    torch.testing.assert_close(
        sliding(ids[:, -1:], past_key_values=cache).logits[:, -1], sliding(ids).logits[:, -1]
    )


def test_a_phrase_is_avoided_or_left_out(gpt2, tokenizer):
    options = {**tokenizer("Once upon a time,", return_tensors="pt"), "tokenizer": tokenizer}
    options |= {"max_new_tokens": 5, **FULL}
    assert generate(gpt2, **options).tokdraw[0].text == " the world was a place"
    for rule in ({"banned_strings": ["WORLD was"]}, {"bad_words": ["world was"]}):
        [sequence] = generate(gpt2, **options, **rule).tokdraw
        assert "world was" not in sequence.text and sequence.finish_reason == "length"
    streamer = Streamer()
    output = generate(
        gpt2, **options, banned_strings=["world was"], banned_strings_retries=0, streamer=streamer
    )
    assert output.tokdraw[0].stop_reason == "world was"
    assert (
        tokenizer.decode(output.sequences)
        == tokenizer.decode(streamer.ids)
        == ["Once upon a time, the"]
    )


def test_healing_in_a_batch_and_with_beams(gpt2, tokenizer):
    prompts = ["The link is http:", "Hello world, and goodbye.<|endoftext|>", "The capital of Fra"]
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    inputs["attention_mask"][1, -1] = 1
    options = {"tokenizer": tokenizer, "token_healing": True, "max_new_tokens": 2, **FULL}
    for more in ({}, {"num_beams": 2}):
        output = generate(gpt2, **inputs, **options, **more)
        texts = tokenizer.decode(output.sequences, skip_special_tokens=True)
        assert texts[0].startswith("The link is http://") and output.tokdraw[0].text[:2] == "//"
        for prompt, text, sequence in zip(prompts, texts, output.tokdraw, strict=True):
            assert text == prompt.removesuffix("<|endoftext|>") + sequence.text
            alone = generate(gpt2, **tokenizer(prompt, return_tensors="pt"), **options, **more)
            assert alone.tokdraw[0].output == sequence.output


def test_a_loop_ends_its_row(gpt2, tokenizer):
    inputs = tokenizer(["no no no no", "Once upon a"], return_tensors="pt", padding=True)
    rule = {"max_pattern_size": 4, "min_count": 3}
    output = generate(gpt2, **inputs, repetition_detection=rule, max_new_tokens=5, **FULL)
    assert [sequence.finish_reason for sequence in output.tokdraw] == ["repetition", "length"]
    assert tokenizer.decode(output.tokdraw[0].output) == " no no no"


def test_kept_sets_under_top_p_decay(small):
    options = {
        "do_sample": True,
        "top_p": 0.9,
        "top_p_decay": 0.5,
        "ban_eos": True,
        "seed": [1, 2, 3],
        **FULL,
    }
    options |= {"per_row": [{"max_tokens": 6}, {"max_tokens": 2}, {"max_tokens": 6}]}
    output = generate(small, PADDED, **options, kept=True, logprobs_mode="processed")
    dense = torch.stack(generate(small, PADDED, **options, output_scores=True).scores, 1)
    counts = output.kept_counts
    assert counts[0, 0] > 1 == counts[0, -1] and counts[1, 2:].tolist() == [0] * 4
    for row, sequence in enumerate(output.tokdraw):
        steps = torch.arange(6).repeat_interleave(counts[row])
        rebuilt = torch.full((6, 24), -torch.inf)
        rebuilt[steps, output.kept_tokens[row, : len(steps)]] = output.kept_logprobs[
            row, : len(steps)
        ]
        length = len(sequence.output)
        torch.testing.assert_close(rebuilt[:length], dense[row, :length])
        torch.testing.assert_close(
            output.token_logprobs[row, :length], rebuilt[range(length), sequence.output]
        )
    capped = generate(small, PADDED, **options, kept=1)
    assert torch.equal(capped.kept_counts, counts) and capped.kept_tokens.shape == (3, 6)


def count_calls(model):
    calls = []
    model.register_forward_pre_hook(lambda *_: calls.append(1))
    return calls


@pytest.mark.parametrize("kind", ["small", "small_t5", "sliding"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"seed": 1, "top_p": 0.9, "dry_multiplier": 0.8},
        {"seed": 2, "mirostat": 2, "stop": "ab"},
        {"seed": 3, "banned_strings": BANNED},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_drafts_change_no_token(request, letters, kind, settings):
    model = request.getfixturevalue(kind)
    # transformers' own drafting fails in an assistant whose sliding window is full.
    assistant = request.getfixturevalue("small") if kind == "sliding" else model
    twin, rough = copy.deepcopy(assistant), copy.deepcopy(assistant)
    for weight in rough.parameters():
        weight.data += 0.2 * weight.data.std(unbiased=False) * torch.randn_like(weight)
    twin.generation_config.assistant_confidence_threshold = 0
    enable(rough)
    options = {
        "tokenizer": letters,
        "suppress_tokens": [0, 1, 2],
        "max_new_tokens": 30,
        **settings,
        **FULL,
    }
    options["do_sample"] = bool(settings)
    plain, calls = generate(model, PADDED[:1], **options), count_calls(model)
    for drafter in (
        {"prompt_lookup_num_tokens": 3},
        {"assistant_model": rough},
        {"assistant_model": twin},
    ):
        calls.clear()
        streamer = Streamer()
        output = generate(model, PADDED[:1], **options, **drafter, streamer=streamer)
        assert output.sequences.tolist() == plain.sequences.tolist() == streamer.ids.tolist()
        assert output.past_key_values.get_seq_length() == output.sequences.shape[1] - 1
        torch.testing.assert_close(output.logits, plain.logits, atol=1e-4, rtol=1e-4)
    if assistant is model and "banned_strings" not in settings:
        assert len(calls) <= 3  # the twin shares the noise, so its drafts hold


def test_prompt_lookup_saves_steps_on_gpt2(gpt2, tokenizer):
    inputs = tokenizer("one two three four five. one two three four five. one", return_tensors="pt")
    options = {
        **inputs,
        "do_sample": True,
        "seed": 1,
        "temperature": 0.7,
        "min_p": 0.3,
        "max_new_tokens": 10,
    }
    plain, calls = generate(gpt2, **options), []
    with gpt2.register_forward_pre_hook(lambda *_: calls.append(1)):
        assert torch.equal(generate(gpt2, **options, prompt_lookup_num_tokens=5), plain)
    assert len(calls) < 6


SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 8}, "big": {"type": "boolean"}},
    "required": ["city", "big"],
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True, "top_k": 3, "seed": 1, "num_return_sequences": 2},
        {"num_beams": 2, "num_return_sequences": 2},
        {"banned_strings": ["paris", "true"]},
        {"prompt_lookup_num_tokens": 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_json_schema(gpt2, tokenizer, options):
    inputs = tokenizer('{"city": "Paris", "big": true}\n', return_tensors="pt")
    output = generate(
        gpt2, **inputs, **options, **FULL, tokenizer=tokenizer, json_schema=SCHEMA, max_tokens=40
    )
    for sequence in output.tokdraw:
        jsonschema.validate(json.loads(sequence.text), SCHEMA)
        assert sequence.finish_reason == "stop"
        assert not any(each in sequence.text.lower() for each in options.get("banned_strings", []))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"banned_strings": ["a"], "tokenizer": None}, "banned_strings.*tokenizer"),
        ({"token_healing": True, "tokenizer": None}, "token_healing.*tokenizer"),
        ({"bad_words": ["a"], "tokenizer": None}, "bad_words.*text"),
        ({"banned_strings": ["a"], "guidance_scale": 2}, "guidance_scale.*banned_strings"),
        ({"banned_strings": ["a"], "num_beams": 2}, "banned_strings.*num_beams"),
        ({"json_schema": {"type": "colour"}}, "json_schema.*colour"),
        ({"json_schema": "{"}, "json_schema"),
        ({"json_schema": {}, "token_healing": True}, "json_schema.*token_healing"),
        ({"prompt_lookup_num_tokens": 2}, "one row at a time"),
        ({"kept": -1}, "kept"),
    ],
)
def test_refusals(small, letters, options, message):
    with pytest.raises(ValueError, match=message):
        generate(small, PADDED, **{"tokenizer": letters} | options)
