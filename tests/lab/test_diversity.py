import math
from itertools import product

import pytest
from pytest import approx
from tokdraw.lab.diversity import distinct, ends_in_loop, repetition, self_bleu, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat,  the CAT.", ["the", "cat", ",", "the", "cat", "."]),
        ("我爱cats", ["我", "爱", "cats"]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया", "।"]),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


def test_distinct_ngrams_pool_the_texts_but_do_not_span_them():
    assert distinct(["a b a", "b c"], 1) == 3 / 5
    assert distinct(["a b c", "a b d"], 2) == 3 / 4
    assert math.isnan(distinct(["a", "b"], 2))


def test_self_bleu():
    assert self_bleu(["a b c d e"] * 3) == approx(1)
    assert self_bleu(["a b c d e", "f g h i j"]) == 0
    assert self_bleu(["a b c d e", "a b c d x"]) == approx((4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)
    assert math.isnan(self_bleu(["a b c d e", " "]))


def test_repetition():
    assert repetition([1, 2, 3, 4, 5, 6]) == 0
    assert repetition([1, 2, 3, 4, 1, 2, 3, 4]) == approx(1 / 5)
    assert math.isnan(repetition([1, 2, 3]))


def test_every_text_that_ends_in_a_loop_has_repetition():
    texts = [tokens for length in range(10) for tokens in product(range(3), repeat=length)]
    looping = list(filter(ends_in_loop, texts))
    assert len(looping) > 100 and all(repetition(tokens) > 0 for tokens in looping)


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [("9121212", True), ("912312312312", True), ("91212", False), ("1212129", False), ("", False)],
)
def test_loops(tokens, expected):
    assert ends_in_loop([int(token) for token in tokens]) is expected
