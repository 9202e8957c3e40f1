import pytest
import tokdraw
import torch
from pretend import cuda, gpu_only, no_waiting, shim, shim_only
from tokdraw.vllm._device import Drawn

SIZE = 1000
VOCAB = tokdraw.Vocab(SIZE)
SETTINGS = [
    {"top_p": 0.9, "repetition_penalty": 1.5, "frequency_penalty": 0.5},
    {"mirostat": 2},
    {"typical_p": 0.8, "dry_multiplier": 2, "dry_allowed_length": 1, "dry_sequence_breakers": []},
    {"top_k": 3, "no_repeat_ngram_size": 1},
]


def ints(values, dtype=torch.int32):
    return cuda(torch.tensor(values, dtype=dtype))


def start(index, **more):
    return tokdraw.Sequence(tokdraw.Sampler(VOCAB, **SETTINGS[index], **more), [1, 2], seed=index)


@pytest.fixture
def slots():
    return tokdraw.CudaSlots(VOCAB, 5, rows=8, history=32)


@pytest.fixture
def sequences(slots):
    sequences = [start(index, top_logprobs=2) for index in range(4)]
    for slot, sequence in enumerate(sequences):
        slots.admit(slot, sequence)
    return sequences


def draw_on_cpu(logits, sequences, **options):
    results = tokdraw.Context().sample(logits, sequences, **options)
    for sequence, result in zip(sequences, results, strict=True):
        sequence.accept(result)
    return results


@pytest.mark.parametrize(
    ("dtype", "token_dtype"),
    [(torch.float32, torch.int32), (torch.float16, torch.int64), (torch.bfloat16, torch.int64)],
)
def test_steps_give_the_cpus_tokens_and_never_wait(
    slots, sequences, logits, dtype, token_dtype, current_stream
):
    logits, order = logits.to(dtype), [2, 0, 3, 1]
    padded = cuda(torch.cat([logits, logits[:, :7]], dim=1))[:, :SIZE]
    numbers, tokens = ints(order), ints([[0] * 4] * 3, token_dtype)
    current_stream.synchronize()
    with no_waiting():
        for row in tokens:
            slots.step(padded, numbers, row)
    current_stream.synchronize()
    for row in tokens.tolist():
        assert row == [each.token for each in draw_on_cpu(logits, [sequences[n] for n in order])]


@shim_only
def test_a_step_is_one_launch_and_no_copy(slots, sequences, logits, current_stream):
    current_stream.synchronize()
    numbers, tokens = ints([0, 1, 2, 3]), ints([0] * 4)
    launches, copied = shim.launches, shim.bytes_copied
    slots.step(cuda(logits), numbers, tokens)
    current_stream.synchronize()
    assert (shim.launches, shim.bytes_copied) == (launches + 1, copied) and tokens.any()
    assert shim.last_launch_stream == current_stream.cuda_stream


def test_masks_and_every_output(slots, sequences, logits, current_stream):
    masks = torch.randint(1 << 31, (4, 32), dtype=torch.int32, generator=torch.manual_seed(1))
    inputs = cuda(logits), ints([0, 1, 2, 3]), (tokens := ints([0] * 4))
    out = {
        "masks": cuda(masks),
        "statuses": ints([9] * 4),
        "logprobs": cuda(torch.zeros(4)),
        "top_logprobs": cuda(torch.zeros(4, 2, 2, dtype=torch.int32)),
        "adaptive": cuda(torch.zeros(4, 2, dtype=torch.float64)),
    }
    slots.step(*inputs, **out)
    current_stream.synchronize()
    results = draw_on_cpu(logits, sequences, masks=masks)
    top = out["top_logprobs"]
    top = zip(top[..., 0].tolist(), top.view(torch.float32)[..., 1].tolist(), strict=True)
    assert tokens.tolist() == [each.token for each in results]
    assert out["statuses"].tolist() == [0] * 4
    assert out["logprobs"].tolist() == [each.logprob for each in results]
    assert [list(zip(*row, strict=True)) for row in top] == [each.top_logprobs for each in results]
    assert tuple(out["adaptive"][1].tolist()) == sequences[1].adaptive


def test_drafts_positions_and_empty_slots(slots, sequences, logits, current_stream):
    first, second = (draw_on_cpu(row[None], sequences[:1])[0].token for row in logits[:2])
    slots.admit(2, None)
    inputs = cuda(logits[[0, 1, 2, 3, 3]]), ints([0, 0, 0, 1, 2]), (tokens := ints([-7] * 5))
    drafts, positions = ints([2, first, second + 1, 1, 2]), ints([1, 2, 3, 0, 1], torch.int64)
    slots.step(*inputs, drafts=drafts, positions=positions, statuses=(statuses := ints([0] * 5)))
    current_stream.synchronize()
    assert tokens.tolist() == [first, second, -1, -1, -7]
    assert statuses.tolist() == [0, 0, 8, 8, 0]


@gpu_only
def test_a_graph_replays_a_step(slots, sequences, logits):
    inputs = cuda(logits), ints([0, 1, 2, 3]), (tokens := ints([0] * 4))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        slots.step(*inputs)
    for _ in range(5):
        graph.replay()
        assert tokens.tolist() == [each.token for each in draw_on_cpu(logits, sequences)]


def test_the_vllm_adapters_tensor_work_never_waits(logits):
    drawn, rows = Drawn(ints([5, 6, 0, -1], torch.int64), ints([0, 0, 8, 0])), cuda(logits.clone())
    bounds = ints([0, 3, 4])
    with no_waiting():
        drawn.leave_only(rows)
        by_request, counts = drawn.by_request(bounds, 3)
    assert rows.isfinite().sum(1).tolist() == [1, 1, 1, SIZE] and rows[1, 6] == 0
    assert rows[3].tolist() == logits[3].tolist()
    assert by_request.tokens[0, :2].tolist() == [5, 6] and counts.tolist() == [2, 1]


def test_what_a_slot_cannot_hold_is_named(slots):
    forcing = {"thinking_budget": 1, "thinking_start_ids": [1], "thinking_end_ids": [2]}
    with pytest.raises(tokdraw.BadParameterError, match="thinking_budget"):
        slots.admit(0, start(0, **forcing))
    with pytest.raises(tokdraw.LimitError, match="history"):
        slots.admit(0, tokdraw.Sequence(start(2).sampler, [1] * 40))
    for slot in (-1, 5):
        with pytest.raises(tokdraw.BadInputError, match="slot"):
            slots.admit(slot, start(0))
    with pytest.raises(TypeError, match="a Sequence or None"):
        slots.admit(0, [1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"logits": torch.zeros(4, SIZE)}, "logits must be on CUDA device 0"),
        ({"logits": [[0.0] * SIZE] * 4}, "logits must be a torch tensor"),
        ({"logits": cuda(torch.zeros(4, SIZE).double())}, "float32, float16 or bfloat16"),
        ({"logits": cuda(torch.zeros(SIZE))}, "2 dimensions"),
        ({"logits": cuda(torch.zeros(SIZE, 4)).T}, "contiguous rows"),
        ({"logits": cuda(torch.zeros(SIZE)).expand(4, SIZE)}, "do not overlap"),
        ({"logits": cuda(torch.zeros(4, SIZE - 1))}, "fewer columns"),
        ({"slots": ints([0] * 4, torch.int64)}, "slots must be torch.int32"),
        ({"slots": ints([0] * 8)[::2]}, "slots must be contiguous"),
        ({"tokens": ints([0] * 3)}, r"the shape \(4,\)"),
        ({"tokens": None}, "tokens"),
        ({"masks": ints([[1] * SIZE] * 4)}, "a bit for each"),
    ],
)
def test_bad_arguments_are_named(slots, logits, options, words):
    good = {"logits": cuda(logits), "slots": ints([0, 1, 2, 3]), "tokens": ints([0] * 4)}
    with pytest.raises((TypeError, tokdraw.BadInputError), match=words):
        slots.step(**good | options)
