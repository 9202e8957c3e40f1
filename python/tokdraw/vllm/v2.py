"""For vLLM's Model Runner V2: --logits-processors tokdraw.vllm.v2:TokdrawProcessor"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from vllm.utils.gpu_sync_debug import gpu_sync_allowed
from vllm.v1.worker.gpu.sample.logits_processor import (
    LogitsContext,
    LogitsProcessor,
    LogitsProcRequestState,
)

from . import _samplers
from ._device import DeviceRequests, Drawn
from ._host import HostRequests
from ._requests import Engine
from ._settings import STAGES, asks_for_tokdraw, validate


class TokdrawProcessor(LogitsProcessor):
    """Samples for the requests that have extra_args={"tokdraw": {...}}."""

    def __init__(self, vllm_config: Any, req_states: LogitsProcRequestState) -> None:
        # This runner applies its penalties before the processors, unless _samplers turns them off.
        self.engine = Engine(vllm_config, STAGES)
        self.host = HostRequests(self.engine, req_states)
        self.device = None
        # A slot must see all of its request's rows, and have the last word on their tokens.
        drafting = vllm_config.speculative_config
        if not (self.engine.is_sharded or getattr(drafting, "enable_adaptive_verification", False)):
            self.device = DeviceRequests.reserve(self.engine.vocab, vllm_config, req_states)
        self._states = req_states
        self._kept: list[Drawn] | None = None
        self._write_rows = True
        self._newest_tokens: Any = ()
        self._watch_tokens(req_states.all_token_ids)
        _samplers.install()

    def _watch_tokens(self, all_token_ids: Any) -> None:
        """Sees a new request's tokens on their way to the device. To read them there would wait."""
        stage_write = all_token_ids.stage_write

        def note_and_stage(index: int, start: int, x: Any) -> None:
            self._newest_tokens = x
            stage_write(index, start, x)

        all_token_ids.stage_write = note_and_stage

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        validate(sampling_params)

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self.host.requests.pop(req_idx, None)
        if not asks_for_tokdraw(sampling_params):
            if self.device:
                self.device.vacate(req_idx)
            return False
        tokens, prompt_length = self._newest_tokens, int(self._states.prompt_len.np[req_idx])
        request = self.engine.start(sampling_params, tokens[:prompt_length])
        request.commit([int(token) for token in tokens[prompt_length:]])  # after a preemption
        is_forced = sampling_params.thinking_token_budget is not None or getattr(
            sampling_params, "trace_decode_token_ids", None
        )
        may_go = request.sequence is not None and not is_forced
        if not (self.device and may_go and self.device.admit(req_idx, request)):
            self.host.requests[req_idx] = request
            if self.device:
                self.device.vacate(req_idx)
        return True

    def is_on_device(self, slot: int) -> bool:
        return self.device is not None and slot in self.device.occupied

    @contextlib.contextmanager
    def keeping_tokens(self, write_rows: bool) -> Iterator[list[Drawn]]:
        """Has `apply` add the slots' tokens to a list, for a caller that will put them in place."""
        self._kept, self._write_rows = [], write_rows
        try:
            yield self._kept
        finally:
            self._kept, self._write_rows = None, True

    def apply(self, logits: torch.Tensor, ctx: LogitsContext) -> torch.Tensor:
        slots = ctx.idx_mapping_np.tolist()
        if self.device and not self.device.occupied.isdisjoint(slots):
            drawn = self.device.step(logits, ctx.expanded_idx_mapping, ctx.input_ids, ctx.pos)
            if self._kept is not None:
                self._kept.append(drawn)
            if self._write_rows:
                drawn.leave_only(logits)
        if not self.host.requests.keys().isdisjoint(slots):
            with gpu_sync_allowed():
                self.host.decide(logits, ctx)
        return logits
