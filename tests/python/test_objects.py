"""Vocab, Params, Sampler, Sequence and Context."""

import gc
import math

import numpy as np
import pytest
import tokdraw
import torch
from tokdraw import Context, Params, Sampler, Sequence, Vocab

LOGITS = np.log(np.float32([0.4, 0.3, 0.2, 0.1]))


def start(vocab=None, prompt=(), **settings):
    return Sequence(Sampler(vocab or Vocab(4), **settings), prompt)


def test_vocab():
    vocab = Vocab(["é", b"\xff\0", ""])
    assert (len(vocab), vocab.text(0), vocab.text(1)) == (3, "é".encode(), b"\xff\0")
    assert (len(Vocab(np.int64(5))), Vocab(5).text(4)) == (5, None)
    for wrong in ("abc", {"a": 0}, [1, 2], 2.5):
        with pytest.raises(TypeError):
            Vocab(wrong)
    with pytest.raises(tokdraw.BadInputError, match="from 0 to 2"):
        vocab.text(3)
    with pytest.raises(tokdraw.LimitError):
        Vocab(2**40)
    with pytest.raises(tokdraw.BadInputError):
        Vocab(3, end_ids=[3])


def test_params_are_layered_and_reported():
    params = Params(dialect="llama.cpp", temp=0.5, top_k=3)
    params.update({"temperature": 0.7}, "the user")
    params.set_text("logit_bias", "1=2.5")
    report = params.report()
    sources = {setting["name"]: setting["source"] for setting in report["settings"]}
    assert (report["dialect"], report["order"]) == ("llama.cpp", ["top_k", "temperature"])
    assert (sources["top_k"], sources["temperature"]) == ("keywords", "the user")

    probs = [
        Context().sample(LOGITS, Sequence(sampler), probs=True).probs.tolist()
        for sampler in (Sampler(Vocab(4), params), Sampler(Vocab(4), **report["params"]))
    ]
    assert probs[0] == probs[1]
    assert probs[0][1] > 0.9
    with pytest.raises(TypeError, match="not both"):
        Sampler(Vocab(4), params, top_p=0.5)


def test_sampler_properties():
    assert Sampler(Vocab(4), temperature=0).is_greedy
    assert not Sampler(Vocab(4)).is_greedy
    with pytest.warns(tokdraw.SettingsWarning):
        assert "top_p" in Sampler(Vocab(4), do_sample=False, top_p=0.5).warnings[0]


def test_a_sequence_outlives_its_sampler_and_vocabulary():
    sequence = start(Vocab(list("abcd")), temperature=0)
    gc.collect()
    assert (Context().next(LOGITS, sequence), sequence.text) == (0, "a")


def test_history_text_and_rollback():
    sequence = start(Vocab(["a", "b", "c", "$"], end_ids=[3]), [2], stop="bc", position_offset=10)
    sequence.append_prompt(torch.tensor([-100, 1]))
    for token in (0, np.int64(1)):
        sequence.accept(token)
    assert (sequence.prompt, sequence.output, sequence.position) == ([2, -100, 1], [0, 1], 15)
    assert (sequence.text, sequence.finish_reason) == ("a", None)

    sequence.accept(2)
    assert (sequence.text, sequence.finish_reason, sequence.stop_reason) == ("a", "stop", "bc")
    with pytest.raises(tokdraw.FinishedError):
        sequence.accept(0)
    sequence.rollback(1)
    sequence.finish()
    assert (sequence.text, sequence.finish_reason, sequence.stop_reason) == ("ab", "caller", None)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda sequence: sequence.accept(4), tokdraw.BadInputError),
        (lambda sequence: sequence.accept(2**32), tokdraw.BadInputError),
        (lambda sequence: sequence.accept(1.0), TypeError),
        (lambda sequence: sequence.rollback(-1), tokdraw.BadInputError),
        (lambda sequence: sequence.rollback(2), tokdraw.BadInputError),
        (lambda sequence: sequence.append_prompt([1]), tokdraw.BadInputError),
        (lambda sequence: sequence.append_prompt("text"), TypeError),
        (lambda sequence: sequence.append_prompt([[1]]), TypeError),
        (lambda sequence: sequence.set_seed(2**64), tokdraw.BadParameterError),
        (lambda sequence: sequence.set_seed(1, -1), tokdraw.BadInputError),
        (lambda sequence: sequence.clone(2**32), tokdraw.BadInputError),
        (lambda sequence: Context().sample(LOGITS, [sequence, sequence]), tokdraw.BadInputError),
        (lambda sequence: Context().sample(LOGITS, [sequence], rows=[1]), tokdraw.BadInputError),
        (lambda sequence: Context().sample(LOGITS, [None]), TypeError),
        (lambda sequence: Context().sample(LOGITS, 7), TypeError),
        (lambda sequence: Context().next(LOGITS[:3], sequence), tokdraw.BadInputError),
        (lambda sequence: Context().sample(LOGITS, sequence, queries=[4]), tokdraw.BadInputError),
        (lambda sequence: Context().verify(LOGITS, sequence, [1]), tokdraw.BadInputError),
        (lambda sequence: tokdraw.Result(), TypeError),
        (lambda sequence: Context(isa="mmx"), tokdraw.Error),
        (lambda sequence: Context(threads=0), tokdraw.BadInputError),
    ],
)
def test_misuse_raises_and_changes_nothing(misuse, error):
    sequence = start(seed=3)
    sequence.accept(1)
    with pytest.raises(error):
        misuse(sequence)
    assert (sequence.output, sequence.seed) == ([1], 3)
    sequence.accept(2)


@pytest.mark.parametrize("seed", [0, -2, 2**63, 2**64 - 1, np.uint64(2**64 - 1)])
def test_a_seed_means_the_same_as_a_setting_and_as_an_argument(seed):
    assert Sequence(Sampler(Vocab(4)), seed=seed).seed == start(seed=seed).seed == int(seed) % 2**64


def test_a_chosen_seed_can_be_read_back_and_replayed():
    flat, context, sampler = np.zeros(999, np.float32), Context(), Sampler(Vocab(999))
    first = Sequence(sampler, seed=-1)
    assert first.seed != Sequence(sampler, seed=-1).seed
    replay, twin, other = Sequence(sampler, seed=first.seed), first.clone(), first.clone(1)
    for sequence in (first, replay, twin, other) * 5:
        context.next(flat, sequence)
    assert first.output == replay.output == twin.output != other.output
    other.set_seed(9)
    assert (other.seed, other.choice_index) == (9, 1)


def test_only_a_fresh_result_is_accepted_and_it_moves_mirostat():
    sequence, context = start(mirostat=2), Context()
    sequence.accept(0)
    assert sequence.adaptive == (10, 0)
    result = context.sample(LOGITS, sequence)
    sequence.accept(result)
    assert sequence.adaptive[0] > 10
    with pytest.raises(tokdraw.StaleResultError):
        sequence.accept(result)

    moved = start(mirostat=2)
    moved.set_adaptive(list(sequence.adaptive))
    assert moved.adaptive == sequence.adaptive


def test_outputs():
    sequence = start(top_k=2, top_logprobs=3, seed=1)
    result = Context().sample(
        LOGITS, sequence, probs=True, logprobs=True, statistics=True, trace=True, queries=[3]
    )
    assert np.asarray(result.probs) == pytest.approx([4 / 7, 3 / 7, 0, 0])
    assert np.exp(result.logprobs) == pytest.approx([4 / 7, 3 / 7, 0, 0])
    assert result.logprob == pytest.approx(LOGITS[result.token])
    assert dict(result.top_logprobs) == pytest.approx(dict(enumerate(LOGITS[:3])))
    assert result.queries == [(3, pytest.approx(LOGITS[3]))]
    assert (result.survivors, result.position, result.xtc_fired) == (2, 0, False)
    assert result.entropy == pytest.approx(0.682908, abs=1e-5)

    first, last = result.trace
    assert (first.kind, last.kind, last.name, last.changed) == ("input", "stage", "top_k", 2)
    assert (last.survivors, last.mass_kept) == (2, pytest.approx(0.7))
    assert np.asarray(first.logprobs) == pytest.approx(LOGITS)


def test_outputs_that_were_not_asked_for_are_none():
    result = Context().sample(LOGITS, start(temperature=0))
    names = "error logprob top_logprobs queries probs logprobs survivors entropy trace"
    assert {getattr(result, name) for name in names.split()} == {None}
    assert repr(result) == "Result(token=0)"


def test_a_bad_row_fails_alone():
    logits = np.float32([[math.nan] * 4, LOGITS, [-math.inf] * 4])
    sequences = [start(temperature=0) for _ in logits]
    first, good, last = Context().sample(logits, sequences)
    assert (first.error.code, good.token, last.error.code) == ("nan_logits", 0, "no_token_allowed")
    with pytest.raises(tokdraw.NanLogitsError):
        _ = first.token
    with pytest.raises(tokdraw.NoTokenAllowedError):
        sequences[2].accept(last)


def test_no_context_changes_a_token(rows):
    sequences = [start(Vocab(rows.shape[1]), seed=seed, top_p=0.95) for seed in range(12)]
    picks = [seed % len(rows) for seed in range(12)]
    contexts = [Context(), Context(threads=3), Context(isa="scalar", shortcuts=False)]
    drawn = [
        [
            (r.token, r.trace[-1].survivors)
            for r in c.sample(rows, sequences, rows=picks, trace=True)
        ]
        for c in contexts
    ]
    assert drawn[0] == drawn[1] == drawn[2]
    assert contexts[2].isa == "scalar"


def test_verify_gives_the_tokens_of_plain_decoding():
    logits, context = np.random.default_rng(0).normal(size=(4, 50)).astype("f"), Context()
    plain = start(Vocab(50), seed=2, repetition_penalty=1.5)
    drafted = plain.clone()
    tokens = [context.next(row, plain) for row in logits]
    results = context.verify(logits, drafted, [*tokens[:2], (tokens[2] + 1) % 50])
    assert [result.token for result in results] == drafted.output == tokens[:3]


def test_the_ratio_test():
    logits, context, probs = np.stack([LOGITS] * 2), Context(), np.exp(LOGITS)[None]
    for seed in range(20):  # q equals p, so every draft passes
        results = context.verify(logits, start(seed=seed), [3], draft_probs=probs, draft_position=0)
        assert [len(results), results[0].token] == [2, 3]
    for wrong in (
        {"draft_probs": probs},
        {"draft_probs": probs, "draft_position": 1},
        {"draft_probs": probs[:, :3], "draft_position": 0},
    ):
        with pytest.raises(tokdraw.BadInputError):
            context.verify(logits, start(), [3], **wrong)


def test_guidance(rows):
    cond, uncond = rows[:2].log_softmax(-1).numpy()
    guided = Context().guide(rows[0], rows[1], 1.5)
    np.testing.assert_allclose(guided, uncond + 1.5 * (cond - uncond), atol=1e-4)
    assert tokdraw.sample(guided, temperature=0) == np.argmax(guided)
    with pytest.raises(tokdraw.BadInputError, match="one length"):
        Context().guide(rows[0], rows[1, :9], 1.5)
    with pytest.raises(TypeError, match="same dtype"):
        Context().guide(rows[0], rows[1].half(), 1.5)


def test_a_finished_sequence_still_answers_queries():
    sequence = tokdraw.Sequence(tokdraw.Sampler(tokdraw.Vocab(2), max_tokens=0))
    result = tokdraw.Context().sample([0.0, 0.0], sequence, queries=[1])
    assert result.queries == [(1, pytest.approx(-0.693147))]
    assert isinstance(result.error, tokdraw.FinishedError)
