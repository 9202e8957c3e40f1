"""The logits processor and the stopping criterion that put tokdraw in the stock loop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import LogitsProcessor, StoppingCriteria

from .._core import Context, Sequence
from .._torch import Drawer, leave_only

MaskFunction = Callable[[int, Sequence], object]
TextFunction = Callable[[int, str], object]


@dataclass
class Row:
    sequence: Sequence
    greedy: bool  # as transformers means it: no stage runs
    shown: int = 0  # characters given to on_text
    # For each step, the drawn token's and the best tokens'.
    logprobs: list[tuple[float, list[tuple[int, float]]]] = field(default_factory=list)


def _edited(context: Context, logits: torch.Tensor, sequence: Sequence, mask: Any) -> torch.Tensor:
    """A row after the edits and before the stages, which is what greedy decoding reports."""
    row = logits.cpu()
    mask = mask.cpu() if isinstance(mask, torch.Tensor) else mask
    trace = context.sample(row, sequence, masks=mask, trace=True, draw=False).trace or []
    edits = [step for step in trace if step.kind == "edit" and step.changed]
    if not edits:
        return logits
    logprobs = torch.frombuffer(edits[-1].logprobs, dtype=torch.float32)
    if edits[-1].survivors == 1:  # transformers gives a forced token 0
        return logprobs
    # The trace is normalised. The tokens that no edit moved show by how much.
    return logprobs + (row - logprobs)[logprobs.isfinite()].nanmedian()


class Draw(LogitsProcessor):
    """Draws and accepts each row's token."""

    def __init__(
        self,
        start: Callable[[int], list[Row]],
        mask: MaskFunction | None,
        on_text: TextFunction | None,
        config: Any,
        drawer: Drawer,
    ) -> None:
        self._start, self._mask, self._on_text = start, mask, on_text
        self._renormalize = config.renormalize_logits
        self._drawer = drawer
        self.rows: list[Row] = []
        keep_scores = config.return_dict_in_generate and config.output_scores
        self.scores: list[torch.Tensor] | None = [] if keep_scores else None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.rows = self.rows or self._start(scores.shape[-1])
        live = [index for index, row in enumerate(self.rows) if row.sequence.finish_reason is None]
        sequences = [self.rows[index].sequence for index in live]
        masks = list(map(self._mask, live, sequences)) if self._mask else None
        reported = None if self.scores is None else torch.zeros_like(scores)
        results = self._drawer.draw(scores, live, sequences, masks, reported)
        if self.scores is not None and reported is not None:
            self._fill_greedy_rows(reported, scores, dict(zip(live, masks or [], strict=False)))
            self.scores.append(reported)

        tokens = [0] * len(self.rows)  # the loop pads a finished row itself
        for index, result in zip(live, results, strict=True):
            row = self.rows[index]
            row.sequence.accept(result)
            tokens[index] = result.token
            if result.logprob is not None:
                row.logprobs.append((result.logprob, result.top_logprobs or []))
            self._show_text(index)

        # A new tensor, since the loop keeps the old one for output_logits.
        decided = torch.empty_like(scores)
        leave_only(decided, list(range(len(tokens))), tokens)
        return decided

    def _fill_greedy_rows(
        self, reported: torch.Tensor, scores: torch.Tensor, masks: dict[int, object]
    ) -> None:
        for index, row in enumerate(self.rows):
            if row.greedy:
                edited = scores[index]
                if row.sequence.finish_reason is None:
                    edited = _edited(self._drawer.context, edited, row.sequence, masks.get(index))
                reported[index] = edited.log_softmax(-1) if self._renormalize else edited

    def _show_text(self, index: int) -> None:
        if self._on_text is not None:
            row = self.rows[index]
            delta = row.sequence.text[row.shown :]
            row.shown += len(delta)
            if delta:
                self._on_text(index, delta)

    def finish(self, index: int) -> None:
        self.rows[index].sequence.finish()
        self._show_text(index)


class Stop(StoppingCriteria):
    """Ends the rows that tokdraw has finished, and tells it of those that other criteria end."""

    eos_token_id = None  # the loop pads finished rows only if a criterion has this attribute

    def __init__(self, draw: Draw, others: Iterable[Any]) -> None:
        self._draw, self._others = draw, list(others)

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        if self._draw.scores is not None:
            scores = tuple(self._draw.scores)
        done = torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)
        for criterion in self._others:
            done |= criterion(input_ids, scores, **kwargs)
        for index in done.nonzero().flatten().tolist():
            self._draw.finish(index)
        return done.new_tensor([row.sequence.finish_reason is not None for row in self._draw.rows])
