"""What tokdraw learns from a tokenizer."""

import weakref
from typing import Any

import torch

from .._vocab import Vocab

_vocabs: weakref.WeakKeyDictionary[Any, dict[object, Vocab]] = weakref.WeakKeyDictionary()


def vocab_of(tokenizer: Any, size: int, ends: torch.Tensor | None) -> Vocab:
    # Some configurations name an end token that the model cannot produce.
    end_ids = [] if ends is None else [end for end in ends.flatten().tolist() if 0 <= end < size]
    if tokenizer is None:
        return Vocab(size, end_ids=end_ids)
    known, key = _vocabs.setdefault(tokenizer, {}), (size, len(tokenizer), *end_ids)
    if key not in known:
        known[key] = Vocab.from_tokenizer(tokenizer, size=size, end_ids=end_ids)
    return known[key]


def opens_a_reply(tokenizer: Any, vocab: Vocab, prompt: list[int]) -> bool:
    """Whether a prompt ends as the chat template does before a reply, where that matters."""
    if not vocab._keywords["drops_first_space"] or not getattr(tokenizer, "chat_template", None):
        return False
    mark = "MESSAGE"
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": mark}], add_generation_prompt=True, tokenize=False
    )
    # Spaces next to special tokens do not survive encoding and decoding.
    opening = "".join(chat.rpartition(mark)[2].split())
    ending = [token for token in prompt[-2 * len(opening) :] if 0 <= token < len(tokenizer)]
    return bool(opening) and "".join(tokenizer.decode(ending).split()).endswith(opening)
