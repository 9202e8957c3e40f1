"""For vLLM's older model runner: --logits-processors tokdraw.vllm.legacy:TokdrawProcessor"""

from typing import Any, NamedTuple

import torch
from vllm.v1.sample.logits_processor import BatchUpdate, LogitsProcessor, MoveDirectionality

from ._requests import Engine, Request
from ._settings import asks_for_tokdraw, validate


class _Entry(NamedTuple):
    request: Request
    output: list[int]  # vLLM's own list, which it keeps up to date


class TokdrawProcessor(LogitsProcessor):
    """Samples for the requests that have extra_args={"tokdraw": {...}}."""

    def __init__(self, vllm_config: Any, device: torch.device, is_pin_memory: bool) -> None:
        # This runner applies its stages and penalties after the processors, to no effect.
        self._engine = Engine(vllm_config)
        self._entries: dict[int, _Entry] = {}  # by row

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        validate(sampling_params)

    def is_argmax_invariant(self) -> bool:
        return False

    def _place(self, row: int, entry: _Entry | None) -> None:
        if entry is None:
            self._entries.pop(row, None)
        else:
            self._entries[row] = entry

    def update_state(self, batch_update: BatchUpdate | None) -> None:
        if batch_update is None:
            return
        for row in batch_update.removed:
            self._place(row, None)
        for row, sampling_params, prompt, output in batch_update.added:
            self._place(row, None)
            if asks_for_tokdraw(sampling_params):
                self._place(row, _Entry(self._engine.start(sampling_params, prompt), output))
        for source, target, direction in batch_update.moved:
            moved, displaced = self._entries.get(source), self._entries.get(target)
            self._place(source, displaced if direction == MoveDirectionality.SWAP else None)
            self._place(target, moved)

    def apply(self, logits: torch.Tensor) -> torch.Tensor:
        # The batch may shrink without naming the rows past its end.
        entries = {row: entry for row, entry in self._entries.items() if row < len(logits)}
        for request, output in entries.values():
            request.commit(output[request.confirmed :])
        self._engine.decide(logits, {row: entry.request for row, entry in entries.items()})
        return logits
