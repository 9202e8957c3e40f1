"""A vocabulary, and how to get each token's bytes out of a Hugging Face tokenizer."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from . import _core
from ._core import BadInputError
from ._pickling import Immutable, make_vocab

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def _byte_level_alphabet() -> dict[str, int]:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and the rest from U+0100 on."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0x100)} - {0xAD}
    hidden = [byte for byte in range(256) if byte not in visible]
    return {chr(byte): byte for byte in visible} | {
        chr(0x100 + index): byte for index, byte in enumerate(hidden)
    }


def _flatten(decoder: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    if decoder and decoder["type"] == "Sequence":
        for inner in decoder["decoders"]:
            yield from _flatten(inner)
    elif decoder:
        yield decoder


def _piece_reader(backend: Any) -> Callable[[str], bytes]:
    """A function from a token's spelling to the bytes that it adds to a text."""
    state = json.loads(backend.decoder.__getstate__()) if backend.decoder else None
    steps = list(_flatten(state))
    kinds = {step["type"] for step in steps}
    alphabet = _byte_level_alphabet()
    word_end = getattr(backend.model, "end_of_word_suffix", None)
    word_end = word_end or next((step["suffix"] for step in steps if "suffix" in step), None)

    # Decoders treat the start of a text specially, so a token is decoded after another.
    def by_decoding(piece: str) -> bytes:
        if backend.decoder is None:
            return piece.encode() if word_end else b" " + piece.encode()
        lead = backend.decoder.decode(["a"])
        text: str = backend.decoder.decode(["a", piece])
        return text.removeprefix(lead).encode()

    # Decoding cannot give a token that is only a part of a character.
    def read(piece: str) -> bytes:
        if word_end and piece.endswith(word_end):
            return read(piece.removesuffix(word_end)) + b" "
        if "ByteLevel" in kinds and all(character in alphabet for character in piece):
            return bytes(alphabet[character] for character in piece)
        if "ByteFallback" in kinds and (match := _BYTE_PIECE.fullmatch(piece)):
            return bytes.fromhex(match[1])
        return by_decoding(piece)

    return read


def _drops_first_space(tokenizer: Any, texts: list[bytes]) -> bool:
    """Tried on a word, since a decoder's steps and the class around it can each drop the space."""
    for token, text in enumerate(texts):
        if text.startswith(b" ") and text[1:].isalpha():
            return not tokenizer.decode([token]).startswith(" ")
    return False


class Vocab(Immutable, _core.Vocab):
    """Vocab(tokens, *, end_ids=None, special_ids=None, drops_first_space=False)

    `tokens` is a size, or each token's text as bytes or a string. Sequence.text, `stop`, `choices`
    and string breakers need the texts. End tokens finish a generation, and the text hides special
    ones. `drops_first_space` says that the decoder drops a space that starts a text, as
    SentencePiece's does. Immutable, so threads may share it.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        tokens = len(self) if self.text(0) is None else list(map(self.text, range(len(self))))
        return make_vocab, (type(self), tokens, self._keywords), getattr(self, "__dict__", None)

    @classmethod
    def from_tokenizer(
        cls, tokenizer: Any, *, size: int | None = None, end_ids: Iterable[int] | None = None
    ) -> Self:
        """From a transformers tokenizer or a tokenizers.Tokenizer.

        `size` is the tokenizer's unless given; ids past the tokenizer's last have no text.
        `end_ids` is the tokenizer's end token unless given.
        """
        backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
        if not hasattr(backend, "get_added_tokens_decoder"):
            raise BadInputError(
                f"cannot read token bytes from a {type(tokenizer).__name__}: use a tokenizer that "
                "is backed by the tokenizers library, or give Vocab the texts"
            )
        pieces = backend.get_vocab(with_added_tokens=True)
        if size is None:
            size = max(pieces.values(), default=-1) + 1
        # Whisper's timestamps are not marked as special, but its decode hides them too.
        special = {
            token: added.content
            for token, added in backend.get_added_tokens_decoder().items()
            if token < size
            and (added.special or (added.content.strip() and not tokenizer.decode([token])))
        }

        read = _piece_reader(backend)
        texts = [b""] * size
        for piece, token in pieces.items():
            if token < size:
                texts[token] = special[token].encode() if token in special else read(piece)
        if end_ids is None:
            end = getattr(tokenizer, "eos_token_id", None)
            end_ids = [] if end is None else [end]
        drops = _drops_first_space(tokenizer, texts)
        return cls(texts, end_ids=end_ids, special_ids=special, drops_first_space=drops)
