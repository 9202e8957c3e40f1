"""What may be passed as logits and masks."""

import array
import ctypes
import gc
import sys
import tracemalloc

import numpy as np
import pytest
import tokdraw
import torch

pytestmark = pytest.mark.filterwarnings("ignore:rows that share one seed")

SETTINGS = {"temperature": 3.0, "seed": 5}


class Exporter:
    """An array that offers only DLPack, as JAX's and CuPy's do."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__()


class DeviceExporter(OldExporter):
    """Claims that its memory is on a device, by rewriting DLTensor.device."""

    device_type = 8  # Metal

    def __dlpack__(self, stream=None):
        capsule = super().__dlpack__()
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(address + 8).value = self.device_type
        return capsule


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Exporter, OldExporter])
def test_torch_dtypes_draw_as_their_values_do(rows, dtype, wrap):
    narrow = rows.to(dtype)
    expected = tokdraw.sample(narrow.tolist(), **SETTINGS)
    assert tokdraw.sample(wrap(narrow), **SETTINGS) == expected
    assert tokdraw.sample(wrap(narrow[1]), **SETTINGS) == expected[1]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_numpy_dtypes_draw_as_their_values_do(rows, dtype):
    narrow = rows.numpy().astype(dtype)
    narrow.flags.writeable = False
    assert tokdraw.sample(narrow, **SETTINGS) == tokdraw.sample(narrow.tolist(), **SETTINGS)


def test_buffers_of_the_standard_library():
    for row in (array.array("f", [1, 3, 2]), (ctypes.c_float * 3)(1, 3, 2), (1, 3, 2)):
        assert tokdraw.sample(row, temperature=0) == 1


VIEWS = {
    "last position": lambda base: base.reshape(4, 3, 100)[:, -1],
    "every other row": lambda base: base[::2],
    "some columns": lambda base: base[:, 7:90],
    "one column": lambda base: base[:, ::100],
    "reversed": lambda base: base[::-1],
    "broadcast": lambda base: np.broadcast_to(base[3], (5, 100)),
    "unaligned": lambda base: np.frombuffer(b"x" + base.tobytes(), "f", offset=1).reshape(12, 100),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_numpy_views(view):
    logits = view(np.random.default_rng(1).normal(size=(12, 100)).astype(np.float32))
    assert tokdraw.sample(logits, temperature=0) == logits.argmax(-1).tolist()


def test_torch_views_and_tensors_that_require_a_gradient():
    base = torch.randn(4, 3, 100, generator=torch.Generator().manual_seed(1), requires_grad=True)
    for logits in (base[:, -1], base[1, :, 5:], base[2, 1].expand(3, 100), (base * 2)[0]):
        assert tokdraw.sample(logits, temperature=0) == logits.argmax(-1).tolist()


def test_nothing_is_copied():
    # A copy of these broadcast rows would take 256 GiB or more.
    row = torch.zeros(1 << 22, dtype=torch.bfloat16)
    row[12345] = 1
    sequence = tokdraw.Sequence(tokdraw.Sampler(tokdraw.Vocab(len(row)), temperature=0))
    context, shape = tokdraw.Context(), (1 << 15, len(row))
    for logits in (row.expand(shape), np.broadcast_to(row.float().numpy(), shape)):
        assert context.sample(logits, sequence, rows=[9999]).token == 12345


def test_tensors_are_let_go():
    base = np.zeros(64, np.float32)
    before = sys.getrefcount(base)
    for wrap in (torch.from_numpy, Exporter, OldExporter, lambda same: same):
        tokdraw.sample(wrap(base))
        with pytest.raises(tokdraw.BadInputError):
            tokdraw.sample(wrap(base[::2]))
    gc.collect()
    assert sys.getrefcount(base) == before


def test_calls_do_not_leak():
    logits, mask = np.zeros((2, 64), np.float32), tokdraw.pack_mask([1, 2])
    context = tokdraw.Context()

    def work():
        vocab = tokdraw.Vocab([b"a"] * 64, end_ids=[5])
        sequence = tokdraw.Sequence(tokdraw.Sampler(vocab, top_logprobs=2, stop=["b"]), [1000])
        outputs = {"probs": True, "logprobs": True, "trace": True, "queries": [[1], [2]]}
        context.sample(logits, [sequence, sequence.clone(1)], masks=[mask, b""], **outputs)
        context.verify(
            logits.tolist(), sequence, [1], draft_probs=[[1 / 64] * 64], draft_position=1
        )
        tokdraw.sample(logits[0], [1000], logit_bias={1: 2.0})
        context.guide(logits[0], logits[1], 2)
        with pytest.raises(tokdraw.Error):
            context.sample(logits, [sequence] * 2, rows=[0, 2], **outputs)

    def bytes_after(count):
        for _ in range(count):
            work()
        gc.collect()
        sys._clear_type_cache()  # it keeps the names that C code has looked up
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = bytes_after(50)
        assert bytes_after(1000) - before < 4000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("logits", "error", "message"),
    [
        (np.zeros(4), TypeError, "not float64"),
        (np.zeros(4, ">f4"), TypeError, "byte order"),
        (torch.zeros(4, dtype=torch.int64), TypeError, "not int64"),
        (torch.zeros(4, dtype=torch.float8_e5m2), TypeError, "must be float32"),
        (b"abcd", TypeError, "not uint8"),
        ("text", TypeError, "not str"),
        (None, TypeError, "not NoneType"),
        ([1.0, "2"], TypeError, "a number, not str"),
        ([[1.0], [1.0, 2.0]], tokdraw.BadInputError, "every row"),
        ([], tokdraw.BadInputError, "vocabulary"),
        (torch.zeros(1, 2, 4), tokdraw.BadInputError, r"not 3.*\[:, -1\]"),
        (torch.tensor(1.0), tokdraw.BadInputError, "not 0"),
        (torch.zeros(4, 3).T, tokdraw.BadInputError, "contiguous"),
        (np.zeros(4, "f")[::-1], tokdraw.BadInputError, "contiguous"),
        (DeviceExporter(torch.zeros(4)), tokdraw.BadInputError, "Metal.*cpu"),
        (torch.zeros(4, device="meta"), BufferError, "meta"),
        (torch.zeros(4).to_sparse(), BufferError, "layout"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_logits_are_explained(logits, error, message):
    with pytest.raises(error, match=message):
        tokdraw.sample(logits)


def test_masks():
    logits, words = np.zeros((2, 40), np.float32), np.array([[4, 0], [0, 2]], np.int32)
    for mask in (words, words.view(np.uint32), torch.from_numpy(words), list(words)):
        assert tokdraw.sample(logits, mask=mask) == [2, 33]
    assert tokdraw.sample(logits, mask=words[::-1]) == [33, 2]
    assert tokdraw.sample(logits, mask=words[1].tobytes()) == [33, 33]
    assert tokdraw.sample(logits, mask=[None, words[1]], temperature=0) == [0, 33]
    assert tokdraw.sample(logits[0], mask=words[:1]) == 2


@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        (np.ones(8, bool), TypeError, "not bool.*pack_mask"),
        (np.ones(8, np.uint8), TypeError, "not uint8"),
        ([1, 2], TypeError, "pack_mask"),
        (b"abc", tokdraw.BadInputError, "whole"),
        (np.frombuffer(bytes(5), np.int32, offset=1), tokdraw.BadInputError, "aligned"),
        (np.ones((2, 1), np.int32), tokdraw.BadInputError, "rows of masks"),
        (b"", tokdraw.NoTokenAllowedError, None),
    ],
)
def test_wrong_masks_are_explained(mask, error, message):
    with pytest.raises(error, match=message):
        tokdraw.sample([0.0] * 8, mask=mask)


def test_a_build_without_cuda_says_how_to_get_it():
    with pytest.raises(tokdraw.UnavailableError, match="TOKDRAW_CUDA=ON"):
        tokdraw.CudaContext()


@pytest.mark.parametrize("entries", [4, 1000, 990])
@pytest.mark.parametrize("kind", [np.int32, np.uint32, bytes, torch.from_numpy])
def test_a_flag_for_each_token_is_not_read_as_bits(entries, kind):
    entries = 8 if kind is bytes and entries == 4 else entries  # four bytes are one word
    flags = np.arange(entries, dtype=np.int32) % 2
    mask = bytes(flags.tolist()) if kind is bytes else kind(flags)
    logits = np.zeros((2, 1000 if entries > 8 else entries), np.float32)
    for given in (mask, [None, mask]):
        with pytest.raises(tokdraw.BadInputError, match=f"{entries} entries.*pack_mask"):
            tokdraw.sample(logits, mask=given)


def test_a_mask_may_be_longer_than_its_row():
    assert tokdraw.sample([0.0] * 4, mask=tokdraw.pack_mask([2, 900])) == 2
    assert tokdraw.sample([0.0] * 1000, mask=tokdraw.pack_mask([32, 2048])) == 32


def test_masked_entries_are_banned():
    logits = np.ma.array(np.float32([3, 2, 1]), mask=[1, 0, 0])
    assert tokdraw.sample(logits, temperature=0) == 1
    assert tokdraw.sample(np.ma.stack([logits] * 2), temperature=0) == [1, 1]
    assert tokdraw.sample([logits, logits.astype(float)], temperature=0) == [1, 1]
    assert logits.data[0] == 3
    words = np.ma.array(np.int32([-1, 2]), mask=[1, 0])
    assert tokdraw.sample([0.0] * 64, mask=words) == 33


def test_a_list_of_rows(rows):
    half = rows[2].half()
    listed = [rows[0].numpy(), rows[1], half, rows[3].double().numpy(), rows[4].tolist()]
    listed[1] = rows[1].clone().requires_grad_()
    expected = [tokdraw.sample(row, **SETTINGS) for row in (*rows[:2], half, *rows[3:5])]
    assert tokdraw.sample(listed, temperature=3.0, seed=[5] * 5) == expected
    assert tokdraw.sample(list(torch.tensor([1.0, 3.0, 2.0])), temperature=0) == 1
    with pytest.raises(tokdraw.BadInputError, match="every row"):
        tokdraw.sample([rows[0], rows[1, :9]])
