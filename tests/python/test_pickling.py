"""Every object pickles, copies and crosses to another process."""

import copy
import math
import multiprocessing
import pickle

import pytest
import tokdraw
from tokdraw import Context, Params, Sampler, Sequence, Vocab

LOGITS = [1.0, 0.5, 0.2, -1.0]
VOCAB = Vocab([" a", b"\xff", "c", "</s>"], end_ids=[3], special_ids=[3], drops_first_space=True)


@pytest.fixture(scope="module")
def process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield pool


@pytest.fixture(params=["copy", "deepcopy", "pickle", "another process"])
def copied(request, process):
    return {
        "pickle": lambda value: pickle.loads(pickle.dumps(value, protocol=2)),
        "another process": lambda value: process.apply(copy.copy, [value]),
    }.get(request.param) or getattr(copy, request.param)


def test_vocab(copied):
    vocab = copied(VOCAB)
    assert type(vocab) is Vocab and vocab.text(1) == b"\xff"
    sequence = Sequence(Sampler(vocab))
    for token in (0, 0, 3):
        sequence.accept(token)
    assert (sequence.text, sequence.finish_reason) == ("a a", "stop")
    plain = copied(Vocab(9))
    assert (len(plain), plain.text(0)) == (9, None)


def test_params_keep_their_sources_and_are_independent(copied):
    stop = ["x"]
    params = Params(preset={"temp": 0.5, "unheard_of": 1}, dialect="llama.cpp", stop=stop)
    params.set_text("top_k", "3")
    with pytest.raises(tokdraw.BadParameterError):
        params.update({"logit_bias": {1: -math.inf}, "seed": 2**64 - 1, "top_pp": 1}, "mine")
    stop.append("changed later")
    report, other = params.report(), copied(params)
    assert other.report() == report
    other.update({"top_k": 1})
    assert params.report() == report


def test_a_sampler_is_as_it_was_compiled(copied):
    params = Params(top_k=2, seed=4)
    sampler = Sampler(VOCAB, params)
    params.update({"top_k": 1})
    other = copied(sampler)
    result = Context().sample(LOGITS, Sequence(other), statistics=True)
    assert type(other) is Sampler and (result.survivors, Sequence(other).seed) == (2, 4)


def test_a_context_is_a_fresh_one(copied):
    context = Context(threads=2, isa="scalar")
    other = copied(context)
    assert other is not context and other.isa == "scalar"


def test_results(copied):
    sequence = Sequence(Sampler(VOCAB, mirostat=2, top_logprobs=2, seed=1), [0])
    wanted = {"probs": True, "logprobs": True, "statistics": True, "trace": True}
    wanted |= {"ranks": True, "kept": True}
    result, failed = Context().sample(
        [LOGITS, [math.nan] * 4], [sequence] * 2, queries=[[2], None], **wanted
    )
    other = copied(result)
    for name in dir(result):
        assert name.startswith("__") or getattr(other, name) == getattr(result, name), name
    assert copied(result.trace[0]) == result.trace[0]
    before = sequence.adaptive
    sequence.accept(other)
    assert sequence.adaptive != before
    with pytest.raises(tokdraw.NanLogitsError, match="NaN"):
        sequence.accept(copied(failed))


def test_a_sequence_draws_and_rolls_back_as_the_original_does(copied):
    context, sequence = (
        Context(),
        Sequence(Sampler(VOCAB, mirostat=2, ban_eos=True, stop="cz"), [1]),
    )
    for _ in range(5):
        context.next(LOGITS, sequence)
    sequence.backtrack(1)
    pending = context.sample(LOGITS, sequence)

    def go_on(each):
        each.accept(pending)
        each.rollback(3)
        return [context.next(LOGITS, each) for _ in range(30)], each.text, each.adaptive

    assert go_on(copied(sequence)) == go_on(sequence)


def test_sequences_go_on_sharing_their_sampler(copied):
    sampler = Sampler(VOCAB)
    first, second = copied([Sequence(sampler), Sequence(sampler)])
    assert first.sampler is second.sampler
