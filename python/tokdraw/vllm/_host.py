"""Model Runner V2's requests whose sequences stay on the host. A step waits for the device."""

from collections import defaultdict
from typing import Any

import torch

from ._requests import Engine, Request


class HostRequests:
    def __init__(self, engine: Engine, req_states: Any) -> None:
        self._engine = engine
        self._states = req_states
        self.requests: dict[int, Request] = {}  # by slot

    def endings(self, slots: list[int]) -> list[int]:
        """Each slot's Ending at its last step, or 0."""
        return [(each.ending or 0) if (each := self.requests.get(slot)) else 0 for slot in slots]

    def _newly_committed(self, slot: int, length: int, last: int) -> list[int]:
        """The tokens that the request has not been told of, in a history that ends with `last`."""
        start = int(self._states.prompt_len.np[slot]) + self.requests[slot].confirmed
        if length - start <= 1:  # the usual step, which needs no read from the device
            return [last] * (length - start)
        return self._states.all_token_ids.gpu[slot, start:length].tolist()

    def decide(self, logits: torch.Tensor, ctx: Any) -> None:
        columns = (ctx.expanded_idx_mapping, ctx.expanded_local_pos, ctx.pos, ctx.input_ids)
        layout = torch.stack([column.long() for column in columns], dim=1).tolist()

        # A request has a row for each draft, and each row's history ends with the drafts before
        # it. So rows are decided in waves, one for each depth.
        waves: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        for row, (slot, depth, position, token) in enumerate(layout):
            if slot in self.requests and position + 1 >= self._states.prefill_len.np[slot]:
                waves[depth].append((row, slot, position, token))

        reached: set[int] = set()  # the slots whose drafts have all matched so far
        for depth in sorted(waves):
            wave = {}
            for row, slot, position, token in waves[depth]:
                request = self.requests[slot]
                if depth == 0:
                    request.commit(self._newly_committed(slot, position + 1, token))
                    reached.add(slot)
                elif slot in reached and not request.try_draft(token):
                    reached.remove(slot)
                if slot in reached:
                    wave[row] = request
            self._engine.decide(logits, wave)
