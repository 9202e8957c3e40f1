"""Sequences that live on an NVIDIA GPU, for an engine whose tensors are torch's."""

import operator
from typing import TYPE_CHECKING, Any, SupportsIndex

from ._core import BadInputError, Sequence, Vocab
from ._cuda import open_device, stream_handle

if TYPE_CHECKING:
    from torch import Tensor


def _on_device(tensor: "Tensor", device: int) -> bool:
    return tensor.is_cuda and tensor.get_device() == device


def _size(name: str, value: SupportsIndex) -> int:
    if (size := operator.index(value)) < 0:
        raise BadInputError(f"{name} must be 0 or more, not {size}")
    return size


class CudaSlots:
    """Holds sequences on a CUDA device, where a step is one launch with no copy and no wait.

    All memory is taken here. `rows` is the most in one step, drafts included, by default `slots`.
    `history` is the most tokens, prompt and output, of a sequence whose rules read them.
    `list_bytes` is each slot's room for lists such as logit_bias, by default 64 KiB. `device` is a
    number, by default torch's current one. Raises UnavailableError as CudaContext does.

    Calls go on `stream`, a torch stream or a handle, by default torch's current one. They must run
    in order, so keep to one stream. A step's tensors are in use until that stream has passed it.
    """

    def __init__(
        self,
        vocab: Vocab,
        slots: SupportsIndex,
        *,
        history: SupportsIndex,
        rows: SupportsIndex = 0,
        list_bytes: SupportsIndex = 0,
        device: SupportsIndex | None = None,
    ) -> None:
        import torch

        sizes = {"slots": slots, "rows": rows, "history": history, "list_bytes": list_bytes}
        self._cuda = open_device(device)
        self._cuda.reserve(vocab, *(_size(*each) for each in sizes.items()))
        self._device = torch.cuda.current_device() if device is None else operator.index(device)
        self._torch = torch
        self._dtypes = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}  # tokdraw_dtype

    def admit(self, slot: SupportsIndex, sequence: Sequence | None, *, stream: Any = None) -> None:
        """Copies a sequence into a slot, or with None empties it. The Sequence stays as it is.

        BadParameterError names a rule that a slot cannot run, and LimitError what does not fit.
        """
        self._cuda.admit(_size("slot", slot), sequence, self._handle(stream))

    def step(
        self,
        logits: "Tensor",
        slots: "Tensor",
        tokens: "Tensor",
        *,
        drafts: "Tensor | None" = None,
        positions: "Tensor | None" = None,
        masks: "Tensor | None" = None,
        statuses: "Tensor | None" = None,
        logprobs: "Tensor | None" = None,
        top_logprobs: "Tensor | None" = None,
        adaptive: "Tensor | None" = None,
        stream: Any = None,
    ) -> None:
        """Draws and accepts a token for each row's slot. A CUDA graph may capture it.

        Every tensor is on the device and has an entry for each row, with the meaning that it has in
        tokdraw_cuda_rows. Read: `slots` and `drafts` (int32), `positions` (int64) and `masks`
        (int32, by words). Written, except for empty slots: `tokens` (int32 or int64; -1 for none),
        `statuses` (int32), `logprobs` (float32), `adaptive` (float64, by 2) and `top_logprobs`
        (int32, by n by 2: a token, and the bits of a float32).
        """
        torch, address = self._torch, self._address
        self._check_device("logits", logits)
        if logits.dtype not in self._dtypes:
            raise TypeError(f"logits must be float32, float16 or bfloat16, not {logits.dtype}")
        if logits.dim() != 2:
            raise BadInputError(f"logits must have 2 dimensions, not {logits.dim()}")
        (count, columns), (row_stride, column_stride) = logits.shape, logits.stride()
        if (column_stride != 1 and columns > 1) or (row_stride < columns and count > 1):
            raise BadInputError("logits must have contiguous rows that do not overlap")

        each = (count,)
        wide = getattr(tokens, "dtype", None) == torch.int64
        drawn = address("tokens", tokens, torch.int64 if wide else torch.int32, each)
        words = 0 if masks is None else masks.shape[-1]
        top_count = 0 if top_logprobs is None else top_logprobs.numel() // max(2 * count, 1)
        if masks is not None and not 0 < words <= max(columns // 2, 1):
            raise BadInputError(f"masks hold a bit for each of {columns} tokens, not {words} words")
        self._cuda.step(
            self._handle(stream),
            logits.data_ptr(),
            self._dtypes[logits.dtype],
            count,
            columns,
            max(row_stride, columns) * logits.element_size(),
            address("slots", slots, torch.int32, each),
            address("drafts", drafts, torch.int32, each),
            address("positions", positions, torch.int64, each),
            address("masks", masks, torch.int32, (count, words)),
            words,
            0 if wide else drawn,
            drawn if wide else 0,
            address("statuses", statuses, torch.int32, each),
            address("logprobs", logprobs, torch.float32, each),
            address("top_logprobs", top_logprobs, torch.int32, (count, top_count, 2)),
            top_count,
            address("adaptive", adaptive, torch.float64, (count, 2)),
        )

    def _handle(self, stream: Any) -> int:
        if stream is None:
            stream = self._torch.cuda.current_stream(self._device)
        return stream_handle(stream)

    def _check_device(self, name: str, tensor: "Tensor") -> None:
        if not isinstance(tensor, self._torch.Tensor):
            raise TypeError(f"{name} must be a torch tensor, not {type(tensor).__name__}")
        if not _on_device(tensor, self._device):
            raise BadInputError(f"{name} must be on CUDA device {self._device}")

    def _address(
        self, name: str, tensor: "Tensor | None", dtype: Any, shape: tuple[int, ...]
    ) -> int:
        if tensor is None:
            return 0
        self._check_device(name, tensor)
        if tensor.dtype != dtype:
            raise TypeError(f"{name} must be {dtype}, not {tensor.dtype}")
        if tensor.shape != shape or not tensor.is_contiguous():
            raise BadInputError(f"{name} must be contiguous and have the shape {shape}")
        return tensor.data_ptr()
