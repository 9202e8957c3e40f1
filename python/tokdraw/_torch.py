"""What the adapters do to an engine's logits."""

import warnings

import torch

from . import _cuda
from ._core import BadParameterError, Context, NoMemoryError, Result, Sequence, UnavailableError


class Drawer:
    """Draws from torch logits: on their GPU if it can, else from a copy on the host."""

    def __init__(self) -> None:
        self.context = Context()
        self._failed_devices: set[int] = set()
        self._warned_of: set[type] = set()

    def draw(
        self,
        logits: torch.Tensor,
        rows: list[int],
        sequences: list[Sequence],
        masks: list[object] | None = None,
        logprobs: torch.Tensor | None = None,
    ) -> list[Result]:
        """A result for each sequence, from its row. Fills the same rows of `logprobs`."""
        device = _cuda.cuda_device(logits)
        if device is None or device in self._failed_devices:
            return self._draw_on_host(logits, rows, sequences, masks, logprobs)
        try:
            results = self._draw_on_cuda(device, logits, rows, sequences, masks, logprobs)
        except (NoMemoryError, UnavailableError) as error:
            # The host draws the same tokens, and an exception would stop a whole engine.
            if isinstance(error, UnavailableError):  # memory may be there for the next batch
                self._failed_devices.add(device)
            self._warn_of_copy(error)
            return self._draw_on_host(logits, rows, sequences, masks, logprobs)
        for index, result in enumerate(results):
            if isinstance(result.error, BadParameterError):  # a rule that the kernel lacks
                self._warn_of_copy(result.error)
                one = slice(index, index + 1)
                mask = None if masks is None else masks[one]
                results[one] = self._draw_on_host(logits, rows[one], sequences[one], mask, logprobs)
        return results

    def _warn_of_copy(self, cause: Exception) -> None:
        if type(cause) not in self._warned_of:
            self._warned_of.add(type(cause))
            warnings.warn(f"tokdraw will copy logits to the host: {cause}", stacklevel=1)

    def _draw_on_cuda(
        self,
        device: int,
        logits: torch.Tensor,
        rows: list[int],
        sequences: list[Sequence],
        masks: list[object] | None,
        logprobs: torch.Tensor | None,
    ) -> list[Result]:
        logits = logits if logits.stride(-1) == 1 else logits.contiguous()
        filled = None
        if logprobs is not None:
            filled = logits.new_empty((len(rows), logits.shape[-1]), dtype=torch.float32)
        context = _cuda.thread_context(device)
        results = context.sample(logits, sequences, rows=rows, masks=masks, logprobs=filled)
        if logprobs is not None and filled is not None:
            logprobs[rows] = filled.to(logprobs.dtype)
        return results

    def _draw_on_host(
        self,
        logits: torch.Tensor,
        rows: list[int],
        sequences: list[Sequence],
        masks: list[object] | None,
        logprobs: torch.Tensor | None,
    ) -> list[Result]:
        read = rows
        if not logits.is_cpu or logits.stride(-1) != 1:
            logits, read = logits[rows].cpu().contiguous(), list(range(len(rows)))
            if masks is not None:
                masks = [mask.cpu() if isinstance(mask, torch.Tensor) else mask for mask in masks]
        wanted = logprobs is not None
        results = self.context.sample(logits, sequences, rows=read, masks=masks, logprobs=wanted)
        for row, result in zip(rows, results, strict=True):
            if logprobs is not None and result.error is None:
                logprobs[row] = torch.frombuffer(result.logprobs, dtype=torch.float32)
        return results


def leave_only(logits: torch.Tensor, rows: list[int], tokens: list[int]) -> None:
    """Leaves one finite logit in each of these rows, so that any sampler picks that token."""
    row_index, token_index = torch.tensor([rows, tokens], dtype=torch.long, device=logits.device)
    logits.index_fill_(0, row_index, -torch.inf)
    logits[row_index, token_index] = 0.0
