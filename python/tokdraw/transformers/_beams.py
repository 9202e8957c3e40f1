"""Beam search. Each input has `num_beams` rows of the batch, and its live beams take the first."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import LogitsProcessorList
from transformers.generation import GenerateBeamDecoderOnlyOutput, GenerateBeamEncoderDecoderOutput

from .._core import Beam, Beams, Context, Sequence
from .._settings import warn_about
from ._decoder import Decoder
from ._head import unbanned
from ._hooks import MaskFunction, Row, both_masks, edited_row


class Search:
    """One input's search."""

    def __init__(self, start: Sequence, first_row: int) -> None:
        self.beams, self.first_row = Beams(start), first_row
        self.live = self.beams.live
        self.samples = not start.sampler.is_greedy
        self._parents: list[list[int]] = []  # of each step's live beams

    def step(self, context: Context, logits: torch.Tensor, masks: Any, edits: Any) -> None:
        rows = range(self.first_row, self.first_row + len(self.live))
        self.beams.step(context, logits, rows=rows, masks=masks, edits=edits)
        self.live = self.beams.live
        self._parents.append([beam.parent for beam in self.live])

    def rows_behind(self, beam: Beam) -> list[int]:
        """The row of the batch that each of a beam's tokens came from."""
        path = [beam.parent]
        for parents in reversed(self._parents[: len(beam.sequence.output) - 1]):
            path.append(parents[path[-1]])
        return [self.first_row + index for index in reversed(path)]


def _changes(before: torch.Tensor, after: torch.Tensor) -> list[dict[int, float]]:
    """What processors did to each row, apart from bans, as edits."""
    moved = (after - before).nan_to_num(0, 0, 0)
    return [
        dict(zip(row.nonzero().flatten().tolist(), row[row != 0].tolist(), strict=True))
        for row in moved
    ]


def _scores(
    context: Context, search: Search, rows: torch.Tensor, masks: list[Any], renormalize: bool
) -> list[torch.Tensor]:
    """The log-probabilities that each live beam's tokens get."""
    scores = []
    for row, beam, mask in zip(rows, search.live, masks, strict=False):
        if search.samples:
            [result] = context.sample(row, [beam.sequence], masks=mask, logprobs=True, draw=False)
            if result.error is None:
                scores.append(torch.frombuffer(result.logprobs, dtype=torch.float32))
                continue
        edited = edited_row(context, row, beam.sequence, mask)
        scores.append(edited.log_softmax(-1) if renormalize else edited)
    return scores


def search(
    decoder: Decoder,
    processors: LogitsProcessorList,
    start: Callable[[int], list[Row]],
    mask: MaskFunction | None,
    renormalize: bool,
) -> tuple[Any, list[Sequence | None]]:
    """transformers' output, and the sequence of each row in it."""
    config, ids, context = decoder.config, decoder.prompts, Context()
    width = config.num_beams
    wants_scores = config.return_dict_in_generate and config.output_scores
    searches: list[Search] = []
    steps: list[dict[str, Any]] = []
    while True:
        outputs = decoder.run(ids)
        logits = outputs.logits[:, -1].to(ids.device, torch.float32)
        steps.append(decoder.fields_of_step(outputs, logits))
        if not searches:
            starts = enumerate(start(logits.shape[-1]))
            searches = [Search(row.sequence, index * width) for index, row in starts]
        # transformers' processors see log-probabilities here, and what they take is lost.
        logprobs = processed = logits.log_softmax(-1) if processors or wants_scores else logits
        if processors:
            processed = processors(ids, logprobs.clone())
        logits, logprobs, processed = (each.cpu() for each in (logits, logprobs, processed))
        scores = processed.clone() if wants_scores else None

        parents, tokens = list(range(len(ids))), ids[:, -1:].flatten().tolist() or [0] * len(ids)
        for index, each in enumerate(searches):
            if not each.live:
                continue
            own = slice(each.first_row, each.first_row + len(each.live))
            masks = [mask and mask(index, beam.sequence) for beam in each.live]
            edits = None
            if scores is not None:
                found = _scores(context, each, processed[own], masks, renormalize)
                spare = found[:1] * (width - len(found))
                scores[each.first_row : each.first_row + width] = torch.stack(found + spare)
            if processors:
                masks = list(map(both_masks, unbanned(processed[own]), masks))
                edits = _changes(logprobs[own], processed[own])
            each.step(context, logits, masks, edits)
            # A row without a beam follows the best one.
            for row, beam in enumerate((each.live + each.live[:1] * width)[:width], each.first_row):
                parents[row], tokens[row] = each.first_row + beam.parent, beam.token
        if scores is not None:
            steps[-1]["scores"] = scores.to(ids.device)
        if not any(each.live for each in searches):
            return _output(decoder, searches, steps)
        order = ids.new_tensor(parents)
        decoder.reorder(order)
        ids = torch.cat([ids[order], ids.new_tensor(tokens)[:, None]], dim=1)


def _output(
    decoder: Decoder, searches: list[Search], steps: list[dict[str, Any]]
) -> tuple[Any, list[Sequence | None]]:
    config, count = decoder.config, decoder.config.num_return_sequences
    found = {
        index * count + rank: (each, beam)
        for index, each in enumerate(searches)
        for rank, beam in enumerate(each.beams.finished[:count])
    }
    prompts = decoder.prompts[:: config.num_beams].repeat_interleave(count, 0)
    if len(found) < len(prompts):
        warn_about(["fewer than num_return_sequences exist, so some rows are empty and score -inf"])

    # transformers pads beams with the end token also where the padding token is 0.
    ends = config._eos_token_tensor
    fill = int(config._pad_token_tensor) or (0 if ends is None else int(ends[0]))
    longest = max(len(beam.sequence.output) for _, beam in found.values())
    tokens = prompts.new_full((len(prompts), longest), fill)
    indices = torch.full_like(tokens, -1, dtype=torch.int32)
    totals = torch.full((len(prompts),), -torch.inf, device=prompts.device)
    sequences: list[Sequence | None] = [None] * len(prompts)
    for row, (each, beam) in found.items():
        path = each.rows_behind(beam)
        tokens[row, : len(path)] = tokens.new_tensor(beam.sequence.output)
        indices[row, : len(path)] = indices.new_tensor(path)
        totals[row] = beam.logprob if each.samples else beam.score
        sequences[row] = beam.sequence

    ids = torch.cat([prompts, tokens], dim=1)
    if not config.return_dict_in_generate:
        return ids, sequences
    is_encoder_decoder = decoder.model.config.is_encoder_decoder
    kind = GenerateBeamEncoderDecoderOutput if is_encoder_decoder else GenerateBeamDecoderOnlyOutput
    return kind(
        sequences=ids,
        sequences_scores=totals if config.output_scores else None,
        beam_indices=indices,
        **decoder.fields_for_output(steps),
    ), sequences
