"""Sampling logits that stay on an NVIDIA GPU."""

import contextlib
import operator
import sys
import threading
from collections.abc import Iterable
from typing import Any, SupportsIndex, overload

from . import _core
from ._core import BadInputError, Result, Sequence, UnavailableError

BUILT = hasattr(_core, "Cuda")
NOT_BUILT = (
    "this tokdraw was built without CUDA; with nvcc on the PATH, reinstall it from source with "
    "TOKDRAW_CUDA=ON in the environment"
)
_DLPACK_CUDA = 2


def cuda_device(array: Any) -> int | None:
    """The number of the CUDA device that holds an array, or None."""
    if getattr(array, "is_cuda", True) and hasattr(array, "__dlpack_device__"):
        kind, number = array.__dlpack_device__()
        if kind == _DLPACK_CUDA:
            return int(number)
    return None


def shape(logits: Any) -> tuple[int | None, int]:
    """(rows, columns) of device logits; rows is None for one dimension."""
    sizes = tuple(logits.shape)
    if len(sizes) not in (1, 2):
        advice = "; take the last position with [:, -1]" if len(sizes) == 3 else ""
        raise BadInputError(f"logits must have 1 or 2 dimensions, not {len(sizes)}{advice}")
    return (sizes[0] if len(sizes) == 2 else None), sizes[-1]


def _is_torch_cuda(array: Any) -> bool:
    torch = sys.modules.get("torch")  # loaded, if the caller has a tensor
    return torch is not None and isinstance(array, torch.Tensor) and array.is_cuda


def _upload(masks: Iterable[Any], like: Any) -> list[Any]:
    """The masks, with those in host memory moved to the device of a torch tensor in one copy."""
    moved = list(masks)
    on_host = {
        index: _core.Cuda.read_host_mask(mask)
        for index, mask in enumerate(moved)
        if mask is not None and not isinstance(mask, int) and cuda_device(mask) is None
    }
    joined = bytearray().join(words for words, _ in on_host.values())
    if not joined:
        return moved
    torch = sys.modules["torch"]
    host = torch.frombuffer(joined, dtype=torch.int32)
    device = like.new_empty(len(host), dtype=torch.int32).copy_(host, non_blocking=True)
    parts = device.split([len(words) // 4 for words, _ in on_host.values()])
    for (index, (_, rows)), part in zip(on_host.items(), parts, strict=True):
        moved[index] = part.view(rows, -1) if rows else part
    return moved


def open_device(device: SupportsIndex | None) -> "_core.Cuda":
    if not BUILT:
        raise UnavailableError(NOT_BUILT)
    return _core.Cuda(-1 if device is None else operator.index(device))


def stream_handle(stream: Any) -> int:
    return operator.index(getattr(stream, "cuda_stream", stream))


class CudaContext:
    """Like Context, for logits on a CUDA device, and with the same results.

    It holds one batch at a time, for one Python thread at a time. `device` is a device's number, by
    default the current one. Raises UnavailableError if this build has no CUDA, there is no such
    device, or the device fails a check against the CPU.
    """

    def __init__(self, device: SupportsIndex | None = None) -> None:
        self._cuda = open_device(device)
        self._device = device

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._device,)

    def enqueue(
        self,
        logits: Any,
        sequences: Iterable[Sequence],
        *,
        rows: Iterable[SupportsIndex] | None = None,
        masks: Any = None,
        edits: Any = None,
        queries: Iterable[Iterable[SupportsIndex] | None] | None = None,
        statistics: bool = False,
        tokens: Any = None,
        probs: Any = None,
        logprobs: Any = None,
        stream: Any = None,
    ) -> None:
        """Starts drawing a token for each sequence, and returns without waiting.

        The first options are as in Context.sample. With torch logits, masks may be in host
        memory. `tokens` (int32, one for each sequence) and `probs` and `logprobs` (float32, a row
        for each) are device tensors to fill; a failed row's token is -1. `stream` is a torch stream
        or a handle. By default it is torch's current one, or for other arrays CUDA's default one.
        """
        if not isinstance(sequences, Iterable):
            raise TypeError(f"sequences must be a list, not {type(sequences).__name__}")
        with contextlib.ExitStack() as stack:
            if _is_torch_cuda(logits):
                cuda = sys.modules["torch"].cuda
                # torch exports only from its current device, and only without a gradient.
                stack.enter_context(cuda.device(logits.device))
                logits = logits.detach()
                stream = cuda.current_stream() if stream is None else stream
                listed = isinstance(masks, (list, tuple))
                masks = _upload(masks, logits) if listed else _upload([masks], logits)[0]
            handle = 0 if stream is None else stream_handle(stream)
            options = (rows, masks, edits, queries, statistics, tokens, probs, logprobs)
            self._cuda.enqueue(logits, tuple(sequences), handle, *options)

    @property
    def ready(self) -> bool:
        """Whether `collect` would return without waiting."""
        return self._cuda.ready()

    def collect(self) -> list[Result]:
        """Waits for the batch and returns its results, in which a row fails alone."""
        return self._cuda.collect()

    @overload
    def sample(self, logits: Any, sequences: Sequence, **options: Any) -> Result: ...
    @overload
    def sample(
        self, logits: Any, sequences: Iterable[Sequence], **options: Any
    ) -> list[Result]: ...
    def sample(self, logits: Any, sequences: Any, **options: Any) -> Result | list[Result]:
        """`enqueue`, then `collect`. One Sequence gives a Result, or raises."""
        if not isinstance(sequences, Sequence):
            self.enqueue(logits, sequences, **options)
            return self.collect()
        if options.get("queries") is not None:
            options["queries"] = [options["queries"]]
        [result] = self.sample(logits, [sequences], **options)
        if result.error is not None:
            raise result.error
        return result

    def next(self, logits: Any, sequence: Sequence, mask: Any = None, *, edits: Any = None) -> int:
        """Samples one row, accepts the token and returns it."""
        result = self.sample(logits, sequence, masks=mask, edits=edits)
        sequence.accept(result)
        return result.token


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.contexts: dict[int, CudaContext] = {}


_per_thread = _PerThread()


def thread_context(device: int) -> CudaContext:
    """Kept, since a new context checks the device and waits for it."""
    if device not in _per_thread.contexts:
        _per_thread.contexts[device] = CudaContext(device)
    context = _per_thread.contexts[device]
    if context._cuda.pending():  # KeyboardInterrupt came between enqueueing and collecting
        context.collect()
    return context
