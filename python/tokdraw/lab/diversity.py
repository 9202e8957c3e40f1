"""How varied the completions of one prompt are. NaN stands for too little text to tell."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from statistics import fmean

from sacrebleu.metrics.bleu import BLEU

# Thai, Lao, kana and Chinese characters, which are written without spaces, count one by one.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# Combining accents and the vowel signs of Indic scripts belong to their word, but are not in \w.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])+|\S")
_BLEU = BLEU(tokenize="none", effective_order=True)


def words(text: str) -> list[str]:
    """Words and punctuation marks, with case folded."""
    return _WORD.findall(text.casefold())


def _ngrams(text: str, n: int) -> list[tuple[str, ...]]:
    items = words(text)
    return [tuple(items[i : i + n]) for i in range(len(items) - n + 1)]


def distinct(texts: Sequence[str], n: int) -> float:
    """The share of all the texts' n-grams that is left when repeats are removed."""
    ngrams = [ngram for text in texts for ngram in _ngrams(text, n)]
    return len(set(ngrams)) / len(ngrams) if ngrams else math.nan


def self_bleu(texts: Sequence[str]) -> float:
    """Each text's BLEU-4 with the others as references, averaged: 0 is unrelated, 1 identical."""
    spaced = [joined for text in texts if (joined := " ".join(words(text)))]
    if len(spaced) < 2:
        return math.nan
    return fmean(
        _BLEU.sentence_score(text, spaced[:i] + spaced[i + 1 :]).score / 100
        for i, text in enumerate(spaced)
    )


def repetition(tokens: Sequence[int]) -> float:
    """The share of a text's 4-grams that stood earlier in it. These are of tokens, as loops are:
    words would miss a run of line breaks, or of letters within one word."""
    ngrams = [tuple(tokens[i : i + 4]) for i in range(len(tokens) - 3)]
    return 1 - len(set(ngrams)) / len(ngrams) if ngrams else math.nan


def ends_in_loop(tokens: Sequence[int]) -> bool:
    """Whether a phrase of two or more tokens stands three times in a row at the very end."""
    return any(
        tokens[-3 * length : -length] == tokens[-2 * length :]
        for length in range(2, len(tokens) // 3 + 1)
    )
