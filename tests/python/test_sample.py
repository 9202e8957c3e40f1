"""tokdraw.sample and the parameter table."""

import collections
import inspect
import math
import pickle
import pydoc
import warnings

import numpy as np
import pytest
import tokdraw
import torch


def test_a_row_gives_an_int_and_a_batch_a_list(rows):
    best = rows.argmax(-1).tolist()
    assert type(tokdraw.sample(rows[0], temperature=0)) is int
    assert tokdraw.sample(rows[0], temperature=0) == best[0]
    assert tokdraw.sample(rows, temperature=0) == best
    assert tokdraw.sample(rows[:1], temperature=0) == best[:1]
    assert tokdraw.sample(rows[:0], temperature=0) == []


def test_draws_follow_the_softmax():
    probabilities, draws = [0.5, 0.3, 0.2], 4000
    logits = np.broadcast_to(np.log(np.float32(probabilities)), (draws, 3))
    counts = collections.Counter(tokdraw.sample(logits, seed=1, choice_index=range(draws)))
    for token, p in enumerate(probabilities):
        assert abs(counts[token] - draws * p) < 4 * math.sqrt(draws * p * (1 - p))


def test_without_a_seed_calls_and_rows_differ():
    flat = np.zeros((20, 1000), np.float32)
    assert len(set(tokdraw.sample(flat))) > 10
    assert len({tokdraw.sample(flat[0]) for _ in range(20)}) > 10


def test_a_row_draws_the_same_alone_and_in_a_batch(rows):
    prompts = [[index] * index for index in range(len(rows))]
    per_row = [{"temperature": 1 + index} for index in range(len(rows))]
    seeds = [10 + index for index in range(len(rows))]
    alone = [
        tokdraw.sample(row, prompt, seed=seed, top_p=0.99, **own)
        for row, prompt, seed, own in zip(rows, prompts, seeds, per_row, strict=True)
    ]
    assert tokdraw.sample(rows, prompts, seed=seeds, top_p=0.99, per_row=per_row) == alone
    assert alone != rows.argmax(-1).tolist()


def test_the_short_way_for_one_row_agrees_with_the_general_one(rows):
    for seed, row in enumerate([*rows, rows[0, :99], rows[1].bfloat16()]):
        settings = {"temperature": 3, "dry_multiplier": 1.0, "seed": seed}
        general = tokdraw.sample(row, [1, 2, 1], output=[], **settings)
        assert tokdraw.sample(row, iter([1, 2, 1]), **settings) == general
    for extra in ({}, {"output": []}):
        with pytest.raises(tokdraw.FinishedError):
            tokdraw.sample([1.0], max_tokens=0, **extra)
        with pytest.raises(tokdraw.NanLogitsError):
            tokdraw.sample([math.nan], **extra)


def test_prompt_and_output_are_the_history():
    logits = [1.0, 0.9, 0.8]
    assert tokdraw.sample(logits, [0], temperature=0, repetition_penalty=2) == 1
    assert tokdraw.sample(logits, [0], temperature=0, presence_penalty=1) == 0
    assert tokdraw.sample(logits, output=np.array([0, 1]), temperature=0, presence_penalty=1) == 2
    for prompts in ([[0], [1]], torch.tensor([[0], [1]]), [np.array([0]), np.array([1, 2])]):
        assert tokdraw.sample([logits] * 2, prompts, temperature=0, rep_pen=2) == [1, 0]
    assert tokdraw.sample([logits] * 2, [0, 1], temperature=0, rep_pen=2) == [2, 2]


@pytest.mark.parametrize("name", ["prompt", "output"])
def test_an_iterator_is_every_rows_history(name):
    def sample(ids):
        return tokdraw.sample([[0.0, 1.0, 1.5]] * 3, **{name: ids}, temperature=0, rep_pen=9)

    assert sample(map(int, ["2"])) == [1, 1, 1]
    assert sample(iter([[2], [1], [2]])) == [1, 2, 1]
    assert sample([iter([2]), iter([]), map(int, "2")]) == [1, 2, 1]
    with pytest.raises(TypeError, match=r"token.* must be an integer, not str"):
        sample([[2], ["2"], [2]])


def test_an_error_within_an_iterator_is_the_callers_own():
    broken = (len(each) for each in [None])
    with pytest.raises(TypeError, match="NoneType"):
        tokdraw.sample([1.0], broken)
    with pytest.raises(TypeError, match="NoneType"):
        tokdraw.Context().sample([[1.0]], (len(each) for each in [None]))


def test_one_seed_for_a_batch_keeps_its_tokens_and_warns():
    flat = np.zeros((3, 1000), np.float32)
    with pytest.warns(tokdraw.SettingsWarning, match=r"seed=tokdraw.seeds\(5\)"):
        assert tokdraw.sample(flat, seed=5) == [tokdraw.sample(flat[0], seed=5)] * 3
    with warnings.catch_warnings(action="error"):
        tokdraw.sample(flat)
        tokdraw.sample(flat, seed=[5, 5, 5])
        tokdraw.sample(flat, seed=5, temperature=0)
        tokdraw.sample(flat, seed=5, choice_index=range(3))
        tokdraw.sample(flat, [[], [1], [1, 1]], seed=5)


@pytest.mark.filterwarnings("error")
def test_seeds_gives_each_row_its_own_however_the_rows_are_batched():
    flat = np.zeros((6, 100_000), np.float32)
    whole = tokdraw.sample(flat, seed=tokdraw.seeds(1))
    seeds = tokdraw.seeds(1)
    first = tokdraw.sample(flat[0], seed=seeds)
    assert [
        first,
        *tokdraw.sample(flat[:2], seed=seeds),
        *tokdraw.sample(flat[:3], seed=seeds),
    ] == whole
    assert len({*whole, *tokdraw.sample(flat, seed=tokdraw.seeds(2))}) == 12
    assert next(tokdraw.seeds(1)) == 0x1E3779B97F4A7C15  # seeded results depend on it
    with pytest.raises(tokdraw.BadInputError, match="seed must have one entry for each of 6"):
        tokdraw.sample(flat, seed=iter([1]))


@pytest.mark.parametrize(
    ("settings", "token"),
    [
        ({"logit_bias": {2: 5.0}}, 2),
        ({"logit_bias": {np.int64(2): np.float32(5)}}, 2),
        ({"logit_bias": {0: -math.inf}}, 1),
        ({"logit_bias": [(2, 5)]}, 2),
        ({"sequence_bias": {(1, 2): 5.0}}, 2),
        ({"suppress_tokens": {0, 1}}, 2),
        ({"suppress_tokens": range(2)}, 2),
        ({"suppress_tokens": torch.tensor([0])}, 1),
        ({"bad_words_ids": [np.array([1, 0])]}, 1),
        ({"top_k": np.int32(1), "top_p": None, "p_less": np.True_}, 0),
        ({"seed": 2**64 - 1}, 0),
    ],
)
@pytest.mark.filterwarnings("ignore::tokdraw.SettingsWarning")
def test_values_may_be_any_natural_python_type(settings, token):
    assert tokdraw.sample([3.0, 2.0, 1.0], [1], temperature=0, **settings) == token


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"top_pp": 0.9}, "top_p"),
        ({"top_p": 1.5}, "top_p.*1.5"),
        ({"top_k": 1.5}, "top_k"),
        ({"top_p": math.nan}, "top_p"),
        ({"seed": 2**64}, "seed"),
        ({"top_p": object()}, "top_p.*object"),
        ({"stop": "\ud800"}, "stop"),
        ({"top_p\0x": 0.5}, "unknown"),
        ({"dialect": "vlm"}, "vllm"),
        ({"suppress_tokens": [3]}, "suppress_tokens"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(tokdraw.BadParameterError, match=message):
        tokdraw.sample([1.0, 2.0, 3.0], **settings)


def test_a_value_that_contains_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(tokdraw.BadParameterError, match="nested"):
        tokdraw.sample([1.0], bad_words_ids=endless)


@pytest.mark.parametrize(
    "arguments", [{"seed": [1, 2, 3]}, {"per_row": [{}]}, {"prompt": [[1]]}, {"mask": [None]}]
)
def test_lists_for_rows_must_match_the_batch(arguments):
    with pytest.raises(tokdraw.BadInputError, match="2"):
        tokdraw.sample([[1.0, 2.0]] * 2, **arguments)


def test_errors_have_a_code_and_a_builtin_base_and_cross_processes():
    with pytest.raises(ValueError) as caught:
        tokdraw.sample([[1.0, 2.0], [1.0, math.nan]])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert type(copy) is tokdraw.NanLogitsError
    assert (copy.code, str(copy)) == ("nan_logits", str(caught.value))


def test_every_error_class_is_exported():
    assert {error.__name__ for error in tokdraw.Error.__subclasses__()} <= set(tokdraw.__all__)


def test_a_warning_points_to_the_caller():
    with pytest.warns(tokdraw.SettingsWarning, match="top_p") as caught:
        tokdraw.sample([1.0, 2.0], do_sample=False, top_p=0.5)
    assert caught[0].filename == __file__


def test_the_table_gives_keywords_and_help():
    assert tokdraw.PARAMETERS["top_p"].default == 1
    assert "rep_pen" in tokdraw.PARAMETERS["repetition_penalty"].synonyms
    assert "llama.cpp" in tokdraw.DIALECTS
    for target in (tokdraw.sample, tokdraw.Sampler, tokdraw.Params):
        assert tokdraw.PARAMETERS.keys() <= inspect.signature(target).parameters.keys()
        words = " ".join(pydoc.plaintext.document(target).replace("|", " ").split())
        assert tokdraw.PARAMETERS["top_k"].help in words


def test_pack_mask():
    assert np.frombuffer(tokdraw.pack_mask([0, 33, 63]), np.uint32).tolist() == [1, 2 + 2**31]
    with pytest.raises(tokdraw.NoTokenAllowedError):
        tokdraw.sample([1.0], mask=tokdraw.pack_mask([]))
    with pytest.raises(tokdraw.BadInputError, match="-1"):
        tokdraw.pack_mask([3, -1])
    with pytest.raises(TypeError, match="booleans"):
        tokdraw.pack_mask(np.array([True, False]))
