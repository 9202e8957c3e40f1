"""The logits processor and the stopping criterion that put tokdraw in the stock loop."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy
import torch
from transformers import LogitsProcessor, StoppingCriteria

from .._core import Context, Result, Sequence
from .._torch import Drawer, leave_only

MaskFunction = Callable[[int, Sequence], object]
TextFunction = Callable[[int, str], object]


@dataclass
class Row:
    sequence: Sequence
    greedy: bool  # as transformers means it: no stage runs
    banned: frozenset[str]  # its banned_strings
    shown: int = 0  # characters given to on_text
    # One for each of its tokens in the ids, without the dense rows.
    drawn: list["Drawn"] = field(default_factory=list)

    def begun(self) -> int:
        """How many tokens show in the text, wholly or in part. They cannot be taken back."""
        length = len(self.sequence.text)
        return sum(offset < length for offset in self.sequence.text_offsets)

    def before_ban(self) -> int:
        """How many tokens precede the banned string that has finished the row."""
        count, sequence = self.begun(), self.sequence
        last = sequence.sampler.vocab.text(sequence.output[count - 1]) or b""
        return count if not count or sequence.text.encode().endswith(last) else count - 1


@dataclass
class Drawn:
    token: int
    logprob: float | None
    best: list[tuple[int, float]]
    kept: Result | None


def both_masks(first: Any, second: Any) -> Any:
    """The mask that allows what both do. The second may be None."""
    if second is None:
        return first
    second = second.cpu().numpy() if isinstance(second, torch.Tensor) else second
    one, other = (numpy.frombuffer(mask, "u4") for mask in (first, second))
    return one[: len(other)] & other[: len(one)]


def edited_row(
    context: Context, logits: torch.Tensor, sequence: Sequence, mask: Any
) -> torch.Tensor:
    """A row after the edits and before the stages, which is what greedy decoding reports."""
    row = logits.cpu()
    mask = mask.cpu() if isinstance(mask, torch.Tensor) else mask
    [result] = context.sample(row, [sequence], masks=mask, trace=True, draw=False)
    if result.error is not None:  # a beam that dies
        return torch.full_like(logits, -torch.inf)
    edits = [step for step in result.trace or [] if step.kind == "edit" and step.changed]
    if not edits:
        return logits
    logprobs = torch.frombuffer(edits[-1].logprobs, dtype=torch.float32)
    # transformers gives a forced token 0. A beam pays for one that is merely the last left.
    is_forced = sequence.sampler.num_beams == 1 or edits[-1].name == "forced_token"
    if edits[-1].survivors == 1 and is_forced:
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
        kept: int,
        config: Any,
        drawer: Drawer,
    ) -> None:
        self._start, self._mask, self._on_text = start, mask, on_text
        self._kept, self._steps = kept, 0
        self._renormalize = config.renormalize_logits
        self._drawer = drawer
        self.rows: list[Row] = []
        keep_scores = config.return_dict_in_generate and config.output_scores
        self.scores: list[torch.Tensor] | None = [] if keep_scores else None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        tokens = self.advance(scores, self._steps, pad=0)  # the loop pads a finished row itself
        self._steps += 1
        # A new tensor, since the loop keeps the old one for output_logits.
        decided = torch.empty_like(scores)
        leave_only(decided, list(range(len(tokens))), tokens)
        return decided

    def advance(self, scores: torch.Tensor, step: int, pad: int) -> list[int]:
        """Each row's token at this step. A row that has been there before draws none."""
        self.rows = self.rows or self._start(scores.shape[-1])
        live = [
            index
            for index, row in enumerate(self.rows)
            if row.sequence.finish_reason is None and len(row.drawn) == step
        ]
        sequences = [self.rows[index].sequence for index in live]
        masks = list(map(self._mask, live, sequences)) if self._mask else None
        if self.scores is not None and step == len(self.scores):
            self.scores.append(torch.zeros_like(scores))
        reported = None if self.scores is None else self.scores[step]
        results = self._drawer.draw(scores, live, sequences, masks, reported)
        if reported is not None:
            self._fill_greedy_rows(reported, scores, live, masks)

        for index, result, kept in zip(
            live, results, self._kept_sets(scores, live, masks), strict=False
        ):
            row = self.rows[index]
            row.sequence.accept(result)
            row.drawn.append(Drawn(result.token, result.logprob, result.top_logprobs or [], kept))
            self._show_text(index)
        return [row.drawn[step].token if step < len(row.drawn) else pad for row in self.rows]

    def go_back(self) -> int | None:
        """Takes back the banned strings that rows have completed. Returns the step to redo."""
        landings = []
        for index, row in enumerate(self.rows):
            sequence, count = row.sequence, len(row.drawn)
            if sequence.must_backtrack:
                count -= sequence.must_backtrack
                sequence.backtrack(sequence.must_backtrack)
            elif sequence.stop_reason in row.banned:  # out of retries
                count, row.banned = row.before_ban(), frozenset()
            if count < len(row.drawn):
                del row.drawn[count:]
                for scores in (self.scores or [])[count:]:
                    scores[index] = 0
                landings.append(count)
        return min(landings, default=None)

    def is_over(self, step: int) -> bool:
        return bool(self.rows) and all(
            row.sequence.finish_reason and len(row.drawn) <= step for row in self.rows
        )

    def settled(self, step: int) -> int:
        """How many of the steps before this one no row can take back."""
        unsure = [row for row in self.rows if row.banned and row.sequence.finish_reason is None]
        return min([step, *(row.begun() for row in unsure)])

    def _kept_sets(self, scores: torch.Tensor, live: list[int], masks: Any) -> Iterable[Any]:
        if not self._kept:
            return itertools.repeat(None)
        masks = masks and [each.cpu() if isinstance(each, torch.Tensor) else each for each in masks]
        sequences = [self.rows[index].sequence for index in live]
        return self._drawer.context.sample(
            scores.cpu(), sequences, rows=live, masks=masks, kept=self._kept, draw=False
        )

    def _fill_greedy_rows(
        self, reported: torch.Tensor, scores: torch.Tensor, live: list[int], masks: Any
    ) -> None:
        mask_of = dict(zip(live, masks or itertools.repeat(None), strict=False))
        for index, row in enumerate(self.rows):
            if row.greedy and (index in mask_of or not reported[index].any()):
                edited = scores[index]
                if index in mask_of:
                    edited = edited_row(self._drawer.context, edited, row.sequence, mask_of[index])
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
