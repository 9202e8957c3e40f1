import gc
import weakref

import numpy
import pytest
import tokdraw
import torch
from pretend import CudaTensor, OtherArray, Stream, cuda, exported_for, shim, shim_only

pytestmark = pytest.mark.filterwarnings("ignore:rows that share one seed")

SIZE = 1000


@pytest.fixture(scope="module")
def context():
    return tokdraw.CudaContext()


def start(count=4, **settings):
    sampler = tokdraw.Sampler(tokdraw.Vocab(SIZE), top_p=0.95, repetition_penalty=1.5, **settings)
    return [tokdraw.Sequence(sampler, [1, 2, 3], seed=seed) for seed in range(count)]


def tokens_of(results):
    return [result.token for result in results]


def on_cpu(logits, sequences, **options):
    return tokens_of(tokdraw.Context().sample(logits, sequences, **options))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_every_output_is_the_cpus(context, logits, dtype):
    logits, sequences = logits.to(dtype), start(3, top_logprobs=2)
    options = {"rows": [3, 0, 3], "queries": [[5], None, [6, 7]], "statistics": True}
    options["edits"] = [{5: 3.0}, {6: -torch.inf}, None]
    expected = tokdraw.Context().sample(logits, sequences, probs=True, logprobs=True, **options)
    probs, logprobs = cuda(torch.zeros(2, 3, SIZE + 5))
    results = context.sample(cuda(logits), sequences, probs=probs, logprobs=logprobs, **options)
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        for name in ("token", "logprob", "top_logprobs", "queries", "survivors", "entropy"):
            assert getattr(result, name) == getattr(wanted, name)
        assert probs[index, :SIZE].tolist() == wanted.probs.tolist()
        assert logprobs[index, :SIZE].tolist() == wanted.logprobs.tolist()


@shim_only
def test_tokens_arrive_on_torchs_current_stream(context, logits, current_stream):
    tokens, sequences, waits = cuda(torch.full((4,), -7, dtype=torch.int32)), start(), shim.waits
    context.enqueue(cuda(logits), sequences, tokens=tokens)
    assert shim.waits == waits and not context.ready and tokens.tolist() == [-7] * 4
    assert exported_for == [current_stream.cuda_stream] * 2
    current_stream.synchronize()
    assert context.ready and tokens.tolist() == on_cpu(logits, sequences)
    assert tokens_of(context.collect()) == tokens.tolist()


@shim_only
def test_a_given_stream_is_used(context, logits):
    stream = Stream()
    for given in (stream, stream.cuda_stream):
        context.sample(cuda(logits), start(), stream=given)
        assert shim.last_launch_stream == exported_for.pop() == stream.cuda_stream


@shim_only
def test_other_arrays_use_the_default_stream(context, logits):
    mask = torch.tensor([0b1010], dtype=torch.int32)
    results = context.sample(OtherArray(logits), start(), masks=OtherArray(mask))
    assert tokens_of(results) == on_cpu(logits, start(), masks=mask)
    assert exported_for == [1, 1] and shim.last_launch_stream is None
    assert tokdraw.sample(OtherArray(logits), seed=1) == tokdraw.sample(logits, seed=1)
    with pytest.raises(tokdraw.BadInputError, match="a mask must be on a CUDA device"):
        context.sample(OtherArray(logits), start(), masks=mask)


def test_masks_may_be_anywhere(context, logits):
    words = torch.randint(1, 1 << 31, (4, 32), dtype=torch.int32)
    mixed = [tokdraw.pack_mask([4, 900]), None, words[2].numpy().astype(numpy.uint32), words[3]]
    for masks in (words, words[0], words.numpy()[::-1], mixed):
        expected = on_cpu(logits, start(), masks=masks)
        assert tokens_of(context.sample(cuda(logits), start(), masks=masks)) == expected
    mixed[3] = cuda(words[3])
    assert tokens_of(context.sample(cuda(logits), start(), masks=mixed)) == expected
    for nothing in (b"", cuda(words[0, :0])):
        with pytest.raises(tokdraw.NoTokenAllowedError):
            context.next(cuda(logits[0]), start()[0], nothing)


def test_views_and_gradients_are_read_in_place(context, logits):
    wide = cuda(torch.cat([logits, logits], dim=1)).requires_grad_()
    for view in (wide[:, 1 : SIZE + 1], wide[1, :SIZE].expand(4, SIZE)):
        assert tokens_of(context.sample(view, start())) == on_cpu(view.tolist(), start())


def test_next_generates_what_the_cpu_does(context, logits):
    [ours], [theirs], cpu = start(1, mirostat=2), start(1, mirostat=2), tokdraw.Context()
    for row in logits:
        assert context.next(cuda(row), ours) == cpu.next(row, theirs)
    assert ours.adaptive == theirs.adaptive


def test_the_one_call_form_stays_on_the_device(logits):
    options = {"seed": 4, "top_k": 30, "prompt": [1, 2], "mask": tokdraw.pack_mask(range(500))}
    for rows in (logits, logits[1]):
        assert tokdraw.sample(cuda(rows), **options) == tokdraw.sample(rows, **options)
    assert CudaTensor.copies_to_host == 0


def test_the_one_call_form_outlives_an_interrupt(logits, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tokdraw.CudaContext, "collect", interrupt)
        tokdraw.sample(cuda(logits), seed=1)
    assert tokdraw.sample(cuda(logits), seed=2) == tokdraw.sample(logits, seed=2)


def test_a_row_fails_alone(context, logits):
    logits[1, 5] = torch.nan
    tokens = cuda(torch.zeros(4, dtype=torch.int32))
    results = context.sample(cuda(logits), start(), tokens=tokens)
    assert isinstance(results[1].error, tokdraw.NanLogitsError) and tokens[1] == -1
    assert results[2].token == tokdraw.Context().sample(logits, start())[2].token


@shim_only
def test_tensors_are_held_until_collected(context, logits):
    array = logits.numpy().copy()
    alive = weakref.ref(array)
    context.enqueue(cuda(torch.from_numpy(array)), start())
    del array
    gc.collect()
    assert alive() is not None
    assert tokens_of(context.collect()) == on_cpu(logits, start())
    assert alive() is None


def test_dropping_a_context_waits_for_its_batch(logits):
    tokens, context = cuda(torch.zeros(4, dtype=torch.int32)), tokdraw.CudaContext()
    context.enqueue(cuda(logits), start(), tokens=tokens)
    del context
    assert tokens.tolist() == on_cpu(logits, start())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"logits": torch.zeros(4, SIZE)}, "logits must be on a CUDA device"),
        ({"logits": [[0.0] * SIZE] * 4}, "logits must be on a CUDA device"),
        ({"logits": cuda(torch.zeros(SIZE, 4)).T}, "contiguous"),
        ({"tokens": torch.zeros(4, dtype=torch.int32)}, "tokens must be on a CUDA device"),
        ({"tokens": cuda(torch.zeros(4, dtype=torch.int64))}, "tokens must be int32"),
        ({"tokens": cuda(torch.zeros(3, dtype=torch.int32))}, r"the shape \(4,\)"),
        ({"probs": True}, "probs must be an array or a tensor"),
        ({"probs": cuda(torch.zeros(4, SIZE - 1))}, "probs has 999 columns"),
        ({"logprobs": cuda(torch.zeros(SIZE)).expand(4, SIZE)}, "a row of its own"),
        ({"masks": [1, 2, 3, 4]}, "a mask holds bits"),
        ({"masks": torch.ones(SIZE, dtype=torch.bool)}, "a mask must be bits in int32"),
        ({"sequences": 5}, "sequences must be a list"),
    ],
)
def test_bad_arguments_are_named(context, logits, options, words):
    with pytest.raises((TypeError, tokdraw.BadInputError), match=words):
        context.sample(**{"logits": cuda(logits), "sequences": start(), **options})


def test_one_batch_at_a_time(context, logits):
    with pytest.raises(tokdraw.BadInputError, match="no batch to collect"):
        context.collect()
    context.enqueue(cuda(logits), start())
    with pytest.raises(tokdraw.BadInputError, match="has not been collected"):
        context.enqueue(cuda(logits.flip(0)), start())
    assert tokens_of(context.collect()) == on_cpu(logits, start())


@shim_only
def test_a_device_failure_raises(context, logits):
    with pytest.raises(tokdraw.UnavailableError, match="no CUDA device 9"):
        tokdraw.CudaContext(9)
    context.enqueue(cuda(logits), start())
    shim.calls_until_failure = 1
    with pytest.raises(tokdraw.UnavailableError, match="could not finish the batch"):
        context.collect()
