"""Vocab.from_tokenizer: joined token bytes must be the text that was encoded."""

import pytest
import tokdraw
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer

TEXT = "Hello, naïve world!\n\t 你好 🙂 it's <b>done</b> ."


def text_of(vocab, tokens, prompt=(), **settings):
    sequence = tokdraw.Sequence(tokdraw.Sampler(vocab, **settings), prompt)
    for token in tokens:
        sequence.accept(token)
    sequence.finish()
    return sequence.text


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_byte_level(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.add_tokens(["two words"])
    vocab = tokdraw.Vocab.from_tokenizer(tokenizer)
    tokens = tokenizer.encode(TEXT + "two words")
    assert len(vocab) == len(tokenizer)
    assert text_of(vocab, tokens) == TEXT + "two words"

    ended = [*tokens[:1], tokenizer.eos_token_id, *tokens[:1]]
    with pytest.raises(tokdraw.FinishedError):
        text_of(vocab, ended)
    assert text_of(vocab, ended, ignore_eos=True) == "HelloHello"
    shown = text_of(vocab, ended, ignore_eos=True, skip_special_tokens=False)
    assert shown == f"Hello{tokenizer.eos_token}Hello"

    each = tokenizer.batch_decode([[token] for token in range(0, len(vocab), 7)])
    assert [vocab.text(token).decode(errors="replace") for token in range(0, len(vocab), 7)] == each


def test_sentencepiece_with_byte_fallback():
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "w", "▁w"]
    model = models.BPE(
        {piece: n for n, piece in enumerate(pieces)}, [("▁", "w")], byte_fallback=True
    )
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    vocab = tokdraw.Vocab.from_tokenizer(tokenizer)
    assert vocab.text(258) == b" w"
    assert text_of(vocab, tokenizer.encode(TEXT).ids) == TEXT
    assert text_of(vocab, [258, 258]) == tokenizer.decode([258, 258]) == "w w"


@pytest.mark.parametrize(
    "name",
    [
        "google/flan-t5-small",
        "FacebookAI/xlm-roberta-base",
        "google-bert/bert-base-uncased",
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "openai/whisper-tiny",
    ],
)
def test_a_fresh_text_is_the_tokenizers_and_a_continuation_keeps_its_space(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    vocab = tokdraw.Vocab.from_tokenizer(tokenizer)
    prompt = tokenizer.encode("it is", add_special_tokens=False)
    for text in (" unbelievably cold, today.", "no"):
        tokens = tokenizer.encode(text)
        decoded = tokenizer.decode(tokens, skip_special_tokens=True)
        assert text_of(vocab, tokens, ignore_eos=True) == decoded
        assert text_of(vocab, tokens, prompt, ignore_eos=True, fresh_text=True) == decoded
        whole = tokenizer.decode(prompt + tokens, skip_special_tokens=True)
        assert "it is" + text_of(vocab, tokens, prompt, ignore_eos=True) == whole


def test_whispers_timestamps_are_hidden():
    tokenizer = AutoTokenizer.from_pretrained("openai/whisper-tiny")
    vocab = tokdraw.Vocab.from_tokenizer(tokenizer)
    tokens = tokenizer.convert_tokens_to_ids(["<|0.00|>", "ĠHello", "<|1.50|>"])
    assert text_of(vocab, tokens) == tokenizer.decode(tokens) == " Hello"
    assert text_of(vocab, tokens, skip_special_tokens=False) == "<|0.00|> Hello<|1.50|>"


@pytest.mark.parametrize("decoder", [decoders.BPEDecoder(), decoders.ByteLevel(), None])
def test_a_suffix_that_ends_a_word_is_a_space(decoder):
    pieces = {"un": 0, "done</w>": 1, "now</w>": 2}
    tokenizer = Tokenizer(models.BPE(pieces, [], end_of_word_suffix="</w>"))
    tokenizer.decoder = decoder
    assert text_of(tokdraw.Vocab.from_tokenizer(tokenizer), [0, 1, 2]) == "undone now "


def test_the_first_gpts_tokenizer():
    tokenizer = AutoTokenizer.from_pretrained("openai-community/openai-gpt")
    tokens = tokenizer.encode("unbelievably cold today")
    text = text_of(tokdraw.Vocab.from_tokenizer(tokenizer), tokens)
    assert text == tokenizer.decode(tokens) + " "


@pytest.mark.parametrize(
    ("pieces", "decoder"),
    [
        (["▁un", "done", "▁now"], decoders.Metaspace()),
        (["un", "##done", "now"], decoders.WordPiece()),
    ],
)
def test_marks_of_word_boundaries(pieces, decoder):
    tokenizer = Tokenizer(models.WordLevel({piece: n for n, piece in enumerate(pieces)}))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Whitespace(), decoder
    vocab = tokdraw.Vocab.from_tokenizer(tokenizer, size=5, end_ids=[4])
    assert [vocab.text(token) for token in range(5)] == [b" un", b"done", b" now", b"", b""]
    assert len(tokdraw.Vocab.from_tokenizer(tokenizer, size=2)) == 2


def test_another_kind_of_tokenizer_is_refused():
    with pytest.raises(tokdraw.BadInputError, match="give Vocab the texts"):
        tokdraw.Vocab.from_tokenizer(object())
