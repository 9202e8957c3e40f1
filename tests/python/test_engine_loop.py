"""The calls that an engine needs beyond sample and accept."""

import collections
import math
from types import MappingProxyType

import numpy as np
import pytest
import tokdraw
from tokdraw import Context, Sampler, Sequence, Vocab

LOGITS = np.log(np.float32([0.4, 0.3, 0.2, 0.1]))
VOCAB = Vocab(["a", "é!", b"\xe6\x97", b"\xa5"])
GREEDY = Sampler(VOCAB, temperature=0, top_logprobs=0)


@pytest.fixture
def context():
    return Context()


def test_a_rollback_repeats_its_token_and_a_backtrack_draws_afresh(context):
    sequence, counts = Sequence(Sampler(VOCAB, seed=1)), collections.Counter()
    first = context.next(LOGITS, sequence)
    sequence.rollback(1)
    assert context.next(LOGITS, sequence) == first
    for _ in range(1000):
        sequence.backtrack(1)
        counts[context.next(LOGITS, sequence)] += 1
    assert [counts[token] for token in range(4)] == pytest.approx([400, 300, 200, 100], abs=60)


def test_another_sampler_sees_the_history_and_has_its_own_outputs(context):
    sequence = Sequence(Sampler(VOCAB), [0])
    sequence.sampler = other = Sampler(VOCAB, temperature=0, rep_pen=9, top_logprobs=4)
    result = context.sample(LOGITS, sequence)
    assert (result.token, len(result.top_logprobs)) == (1, 4)
    with pytest.raises(tokdraw.BadInputError, match="vocabulary"):
        sequence.sampler = Sampler(Vocab(5))
    with pytest.raises(TypeError, match="Sampler"):
        sequence.sampler = None
    with pytest.raises(AttributeError):
        del sequence.sampler
    assert sequence.sampler is other is sequence.clone().sampler


def test_a_sampler_that_changes_while_a_call_is_being_read_is_noticed(context):
    sequence = Sequence(GREEDY)

    def rows():
        sequence.sampler = Sampler(VOCAB, top_logprobs=4)
        yield 0

    with pytest.raises(tokdraw.InUseError):
        context.sample(LOGITS, sequence, rows=rows())


def test_next_turn(context):
    sequence = Sequence(Sampler(VOCAB, temperature=0, max_tokens=1), [1])
    context.next(LOGITS, sequence)
    sequence.next_turn(np.array([1, 1]))
    assert (sequence.prompt, sequence.text, sequence.finish_reason) == ([1, 0, 1, 1], "", None)
    assert (context.next(LOGITS, sequence), sequence.finish_reason) == (0, "length")


def test_edits_last_one_step_and_leave_raw_logprobs_raw(context):
    sequence = Sequence(GREEDY)
    result = context.sample(LOGITS, sequence, edits={0: -math.inf, np.int64(2): 1})
    assert (result.token, result.logprob) == (2, pytest.approx(math.log(0.2)))
    assert context.next(LOGITS, sequence, edits=MappingProxyType({3: 1e300})) == 3
    assert context.next(LOGITS, sequence) == 0

    for edits, tokens in (({1: 5}, [1, 1]), ([None, {2: 5}], [0, 2])):
        results = context.sample([LOGITS] * 2, [sequence] * 2, edits=edits)
        assert [result.token for result in results] == tokens
        results = context.verify([LOGITS] * 2, sequence, tokens[:1], edits=edits)
        assert [result.token for result in results] == tokens


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"edits": {4: 1}}, tokdraw.BadInputError, "outside the vocabulary"),
        ({"edits": {0: math.nan}}, tokdraw.BadInputError, "bias"),
        ({"edits": {0: False}}, TypeError, "-inf for a ban"),
        ({"edits": {"a": 1}}, TypeError, "token"),
        ({"edits": [(0, 1)]}, TypeError, "dict"),
        ({"edits": [{}, {}]}, tokdraw.BadInputError, "edits: got 2"),
        ({"ranks": True}, tokdraw.BadInputError, "queries"),
        ({"kept": -1}, tokdraw.BadInputError, "kept"),
    ],
)
def test_bad_options(context, options, error, message):
    with pytest.raises(error, match=message):
        context.sample(LOGITS, Sequence(GREEDY), **options)


def test_scoring_without_a_draw(context, rows):
    sequence = Sequence(Sampler(Vocab(rows.shape[1])))
    sequence.finish()
    tokens = [0, 13, 50256]
    result = context.sample(rows[0], sequence, queries=tokens, ranks=True, draw=False)
    assert result.ranks == [int((rows[0] > rows[0, token]).sum()) + 1 for token in tokens]
    expected = rows[0].double().log_softmax(-1)[tokens].tolist()
    assert [logprob for _, logprob in result.queries] == pytest.approx(expected, abs=1e-4)
    assert result.error is None
    for use in (lambda: result.token, lambda: sequence.accept(result)):
        with pytest.raises(tokdraw.BadInputError, match="draw=False"):
            use()


@pytest.mark.parametrize(("kept", "count"), [(True, 3), (99, 3), (2, 2), (0, 0)])
def test_the_kept_set(context, kept, count):
    result = context.sample(LOGITS, Sequence(Sampler(VOCAB, top_k=3)), kept=kept)
    expected = [(token, pytest.approx(math.log((4 - token) / 9))) for token in range(count)]
    assert (result.kept, result.survivors) == (expected, 3)
    assert context.sample(LOGITS, Sequence(GREEDY)).kept is None


def test_text_offsets_index_the_string():
    sequence = Sequence(GREEDY)
    for token in (1, 2, 3, 0):
        sequence.accept(token)
    assert (sequence.text, sequence.text_offsets) == ("é!日a", [0, 2, 2, 3])


def test_saved_bytes_are_checked():
    saved = Sequence(GREEDY, [1, 2]).save()
    assert Sequence.restore(GREEDY, memoryview(saved)).prompt == [1, 2]
    for sampler, data in ((GREEDY, saved[:-1]), (GREEDY, b""), (Sampler(VOCAB), saved)):
        with pytest.raises(tokdraw.BadInputError):
            Sequence.restore(sampler, data)
