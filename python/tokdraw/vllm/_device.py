"""Model Runner V2's requests whose sequences live on the GPU. Nothing here waits for it."""

from typing import Any, NamedTuple

import torch

from .. import _cuda
from .._core import Error, Vocab
from .._slots import CudaSlots
from ._extend import logger
from ._requests import Request


class Drawn(NamedTuple):
    """One step, by row."""

    tokens: torch.Tensor  # the one drawn, else an end token; -1 for a request that is not here
    statuses: torch.Tensor  # not 0 where it is such an end token

    def leave_only(self, logits: torch.Tensor) -> None:
        """Leaves one finite logit in each row that has a token, so that any sampler picks it."""
        ours, columns = (self.tokens >= 0)[:, None], self.tokens.clamp_min(0)[:, None]
        kept = logits.gather(1, columns).masked_fill_(ours, 0)
        logits.masked_fill_(ours, -torch.inf).scatter_(1, columns, kept)

    def by_request(self, bounds: torch.Tensor, width: int) -> tuple["Drawn", torch.Tensor]:
        """Each request's tokens, `width` to a row, and its status; and how many tokens count.

        Request i has rows bounds[i] to bounds[i + 1]. A failure after its first row shows as fewer
        tokens, and comes again at the next step.
        """
        rows = bounds[:-1, None] + torch.arange(width, device=bounds.device)
        inside = rows < bounds[1:, None]
        rows.clamp_max_(len(self.tokens) - 1)
        statuses = self.statuses[rows]
        counts = ((statuses == 0) & inside).sum(1, dtype=torch.int32).clamp_min_(1)
        return Drawn(self.tokens[rows], statuses[:, 0]), counts


def cuda_index(device: torch.device) -> int | None:
    if device.type != "cuda":
        return None
    return torch.cuda.current_device() if device.index is None else device.index


class DeviceRequests:
    """A slot here for each of vLLM's."""

    def __init__(self, slots: CudaSlots, count: int, device: torch.device) -> None:
        self._slots = slots
        self.occupied: set[int] = set()
        # -1 for an empty slot. The extra one at the end serves vLLM's slot -1, which is padding.
        self._end_tokens = torch.full((count + 1,), -1, dtype=torch.int64, device=device)

    @classmethod
    def reserve(cls, vocab: Vocab, vllm_config: Any, req_states: Any) -> "DeviceRequests | None":
        """Called as the model loads, so that vLLM sizes its KV cache by the memory that is left."""
        device, count = cuda_index(req_states.device), req_states.max_num_reqs
        if device is None:
            return None
        drafts = getattr(vllm_config.speculative_config, "num_speculative_tokens", 0)
        history = vllm_config.model_config.max_model_len + drafts + 1
        try:
            _cuda.thread_context(device)  # for the requests that a slot cannot hold
            slots = CudaSlots(
                vocab, count, rows=count * (drafts + 1), history=history, device=device
            )
        except Error as error:
            logger.warning("Each step that uses tokdraw will wait for the GPU: %s", error)
            return None
        return cls(slots, count, req_states.device)

    def admit(self, slot: int, request: Request) -> bool:
        try:
            self._slots.admit(slot, request.sequence)
        except Error as error:  # a rule that slots lack, or lists that do not fit
            logger.debug("A request's steps will wait for the GPU: %s", error)
            return False
        self._end_tokens[slot].fill_(request.end_token)
        self.occupied.add(slot)
        return True

    def vacate(self, slot: int) -> None:
        if slot in self.occupied:
            self.occupied.remove(slot)
            self._slots.admit(slot, None)
            self._end_tokens[slot].fill_(-1)

    def step(
        self, logits: torch.Tensor, slots: torch.Tensor, fed: torch.Tensor, positions: torch.Tensor
    ) -> Drawn:
        # New tensors, since vLLM is still copying the last step's to the host.
        ends = self._end_tokens[slots]
        tokens, statuses = ends.clone(), torch.zeros_like(ends, dtype=torch.int32)
        slots, fed, positions = slots.int().contiguous(), fed.contiguous(), positions.contiguous()
        self._slots.step(logits, slots, tokens, drafts=fed, positions=positions, statuses=statuses)
        # vLLM feeds the token to the model before the host has seen it, so it must be a real one.
        return Drawn(torch.where(tokens < 0, ends, tokens), statuses)
