"""One decoding loop: transformers' own, choosing from rows in which tokdraw has left one token."""

import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList, StopStringCriteria
from transformers.generation import EosTokenCriteria

from .. import _core
from .._core import BadInputError, BadParameterError, Sequence
from .._sample import settings_by_row
from .._seeds import warn_of_shared_noise
from .._settings import Sampler, warn_about
from ._head import drawer_for
from ._hooks import Draw, Row, Stop
from ._options import DEFAULT_NEW_TOKENS, Options
from ._text import opens_a_reply, vocab_of


def _unpadded(ids: torch.Tensor, mask: torch.Tensor | None) -> list[list[int]]:
    """The rows without their padding. The mask may also cover a cache that precedes the ids."""
    rows: list[list[int]] = ids.tolist()
    if mask is None or not 0 < ids.shape[1] <= mask.shape[1]:
        return rows
    return [
        [token for token, keep in zip(row, keeps, strict=True) if keep]
        for row, keeps in zip(rows, mask[:, -ids.shape[1] :].tolist(), strict=True)
    ]


@dataclasses.dataclass
class _Batch:
    """What transformers has prepared for a loop."""

    prompts: list[list[int]]
    encoder_inputs: list[list[int]] | None
    width: int  # the prompts' padded length, which max_length and min_length count
    config: Any
    room: int  # for new tokens
    end_ids: torch.Tensor | None


def _read_batch(
    model: Any,
    ids: torch.Tensor,
    inputs: torch.Tensor,
    criteria: Any,
    config: Any,
    model_kwargs: Mapping[str, Any],
) -> _Batch:
    mask, encoder_inputs, width = model_kwargs.get("attention_mask"), None, ids.shape[1]
    if model.config.is_encoder_decoder:
        if inputs.dim() == 2 and not inputs.is_floating_point():
            encoder_inputs = _unpadded(inputs.repeat_interleave(len(ids) // len(inputs), 0), mask)
        mask = model_kwargs.get("decoder_attention_mask")
    elif model_kwargs.get("inputs_embeds") is not None:
        width = model_kwargs["inputs_embeds"].shape[1]
    # The criteria, and not the config, since one of the caller's replaces the stock one.
    room = criteria.max_length - ids.shape[1]
    ends = next((each.eos_token_id for each in criteria if type(each) is EosTokenCriteria), None)
    return _Batch(_unpadded(ids, mask), encoder_inputs, width, config, room, ends)


def _logprob_tensors(rows: list[Row]) -> dict[str, torch.Tensor]:
    """Tensors, since a pipeline passes on nothing else."""
    steps = max(len(row.logprobs) for row in rows)
    most = max((len(best) for row in rows for _, best in row.logprobs), default=0)
    drawn = torch.zeros(len(rows), steps)
    tokens = torch.full((len(rows), steps, most), -1)
    values = torch.full((len(rows), steps, most), -torch.inf)
    for index, row in enumerate(rows):
        for step, (logprob, best) in enumerate(row.logprobs):
            drawn[index, step] = logprob
            tokens[index, step, : len(best)] = torch.tensor([token for token, _ in best])
            values[index, step, : len(best)] = torch.tensor([value for _, value in best])
    return {"token_logprobs": drawn, "top_tokens": tokens, "top_logprobs": values}


class Loop:
    """The `custom_generate` of one call. Whisper calls it for each segment and each retry."""

    def __init__(self, options: Options, tokenizer: Any, head: bool) -> None:
        self._options, self._tokenizer, self._head = options, tokenizer, head
        self.draws: list[Draw] = []
        rows = options.plain_rows()
        uses_text = options.own["on_text"] or any(row.keys() & {"stop", "choices"} for row in rows)
        if uses_text and tokenizer is None:
            raise BadInputError("stop strings, choices and on_text need the tokenizer argument")
        self._reports_logprobs = any(row.get("top_logprobs", -1) >= 0 for row in rows)

        # transformers also matches one that begins in the prompt or ends within min_new_tokens.
        stop = options.given.get("stop_strings")
        stop = [stop] if isinstance(stop, str) else list(stop or [])
        self._stop_strings = stop if all(row.get("stop") == stop for row in rows) else []

        # transformers sizes the cache, so it is told the rows' limit, or a bound on them all.
        limits = {(row.get("max_tokens"), row.get("max_length")) for row in rows}
        self._rows_differ = len(limits) > 1
        new, total = next(iter(limits))
        if self._rows_differ:
            new = max(new or total or DEFAULT_NEW_TOKENS for new, total in limits)
        self.lengths = {"max_new_tokens": new}
        if new is None and total is not None:
            self.lengths["max_length"] = total

    def __call__(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        inputs_tensor: torch.Tensor,
        **model_kwargs: Any,
    ) -> Any:
        # With a custom loop, transformers passes on neither the tokenizer nor the streamer.
        given, config = self._options.given, generation_config
        if given.get("token_healing"):
            input_ids = model.heal_tokens(input_ids, self._tokenizer)
        if given.get("streamer") is not None:
            given["streamer"].put(input_ids.cpu())
        model_kwargs |= model._extract_generation_mode_kwargs(
            None, {}, given.get("synced_gpus"), None, given.get("streamer")
        )

        batch = _read_batch(
            model, input_ids, inputs_tensor, stopping_criteria, config, model_kwargs
        )
        own, kept = self._options.own, self._kept(logits_processor)
        start = functools.partial(self._start, batch)
        with drawer_for(
            model, self._head, kept, config, len(input_ids), bool(own["mask"])
        ) as drawer:
            draw = Draw(start, own["mask"], own["on_text"], config, drawer)
            self.draws.append(draw)
            output = model._sample(
                input_ids,
                logits_processor=LogitsProcessorList([*kept, draw]),
                stopping_criteria=self._criteria(stopping_criteria, draw),
                generation_config=self._greedy(config),
                **model_kwargs,
            )
        if draw.scores is not None:
            output.scores = tuple(draw.scores[: len(output.scores)])
        return output

    def _kept(self, processors: Any) -> list[Any]:
        replaced = self._options.replaced_processors()
        callers = self._options.given.get("logits_processor") or []
        return [p for p in processors if type(p).__name__ not in replaced or p in callers]

    def _criteria(self, criteria: Any, draw: Draw) -> StoppingCriteriaList:
        kept = [each for each in criteria if type(each) is not EosTokenCriteria]
        if self._stop_strings:
            kept.append(StopStringCriteria(self._tokenizer, self._stop_strings))
        return StoppingCriteriaList([Stop(draw, kept)])

    @staticmethod
    def _greedy(config: Any) -> Any:
        config = copy.copy(config)
        config.do_sample = False
        if config._pad_token_tensor is None:
            config._pad_token_tensor = torch.tensor(0)
        return config

    def _own_settings(self, count: int) -> tuple[list[dict[str, Any]], int]:
        """Each input's own settings, and how many sequences it has."""
        options = self._options
        if len(self.draws) == 1 or count == len(self.draws[0].rows):
            choices = options.given.get("num_return_sequences") or 1
            return settings_by_row(count // choices, dict(options.by_row), options.per_row), choices
        by_index = [name for name in ("per_row", "mask", "on_text") if options.own[name]]
        by_index += [f"a list as {k}" for k, v in options.by_row.items() if hasattr(v, "__len__")]
        if by_index:
            raise BadParameterError(
                f"this model goes on with a part of the batch, so {by_index[0]} cannot tell which "
                "row is which; give it one input at a time"
            )
        return settings_by_row(count, dict(options.by_row), None), 1

    def _first_choice(self, batch: _Batch, index: int, own: Mapping[str, Any], size: int) -> Row:
        config, from_model = batch.config, {}
        if self._options.sets_temperature:
            from_model = {"do_sample": config.do_sample}
            from_model["temperature"] = config.temperature if config.do_sample else 0
        params = self._options.params(own, from_model)
        plain = params.report()["params"]
        vocab = vocab_of(self._tokenizer, size, batch.end_ids)

        missing: dict[str, Any] = {}
        if "max_tokens" not in plain:
            end = plain.get("max_length", batch.width + DEFAULT_NEW_TOKENS)
            missing["max_tokens"] = end - batch.width if self._rows_differ else batch.room
            if missing["max_tokens"] <= 0:
                raise BadParameterError(f"max_length leaves no room after {batch.width} tokens")
        if plain.get("min_length") and "min_tokens" not in plain:
            most = (plain | missing)["max_tokens"]
            missing["min_tokens"] = max(0, min(plain["min_length"] - batch.width, most))
        if plain.get("seed", -1) == -1:
            missing["seed"] = int(torch.randint(1 << 62, (), device="cpu"))
        forced = self._options.given.get("forced_bos_token_id")
        if batch.width > 1 and forced is not None and plain.get("forced_bos_token_id") == forced:
            missing["forced_bos_token_id"] = -1  # transformers forces it only as the second token
        if batch.encoder_inputs is not None and "encoder_tokens" not in plain:
            missing["encoder_tokens"] = batch.encoder_inputs[index]
        if "fresh_text" not in plain and opens_a_reply(
            self._tokenizer, vocab, batch.prompts[index]
        ):
            missing["fresh_text"] = True
        params.update(missing, "defaults")
        sampler = _core.Sampler.__new__(Sampler, vocab, params)
        retries = isinstance(self._options.given.get("temperature"), (list, tuple))
        if config.do_sample or not retries:  # else the stages that are idle wait for a retry
            warn_about(sampler.warnings)
        greedy = plain.get("temperature") == 0 and sampler.is_greedy
        return Row(Sequence(sampler, batch.prompts[index]), greedy)

    def _start(self, batch: _Batch, size: int) -> list[Row]:
        """Sequences start at the first step, which shows the vocabulary's size."""
        own, choices = self._own_settings(len(batch.prompts))
        # A retry, or the next segment, has the same positions and needs other noise.
        earlier = sum(len(draw.rows) for draw in self.draws)
        rows = []
        for index, prompt in enumerate(batch.prompts):
            if index % choices == 0:
                row = first = self._first_choice(batch, index, own[index // choices], size)
                base = first.sequence.choice_index
            else:
                row = Row(Sequence(first.sequence.sampler, prompt), first.greedy)
            row.sequence.set_seed(None, base + (earlier + index if earlier else index % choices))
            rows.append(row)
        firsts = [row.sequence for row in rows[::choices]]
        warn_of_shared_noise(firsts, own, batch.room)
        return rows

    def add_to(self, output: Any) -> None:
        """Adds tokdraw's own results to a dict that the model made from one loop."""
        if len(self.draws) == 1 and isinstance(output, dict):
            rows = self.draws[0].rows
            if type(output) is not dict:
                output.tokdraw = [row.sequence for row in rows]  # type: ignore[attr-defined]
            if self._reports_logprobs:
                for name, tensor in _logprob_tensors(rows).items():
                    output[name] = tensor
        elif self._reports_logprobs:
            warn_about(
                ["top_logprobs needs return_dict_in_generate=True, and a model that decodes once"]
            )
