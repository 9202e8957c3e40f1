"""One decoding loop. Where it can, that is transformers' own, choosing from rows in which tokdraw
has left one token."""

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
from .._table import PARAMETERS
from ._beams import search
from ._decoder import Decoder, shorten_prompts
from ._head import drawer_for
from ._hooks import Draw, Row, Stop
from ._options import DEFAULT_NEW_TOKENS, Options, is_synced
from ._outputs import kept_tensors, logprob_tensors
from ._rewinding import Drafter, decode
from ._schema import SchemaMask
from ._text import opens_a_reply, vocab_of

_NEED_TEXT = {"stop", "choices", "on_text", "banned_strings", "token_healing", "json_schema"}
_CLASHES = {
    "num_beams": ("streamer", "on_text", "top_logprobs", "kept"),
    "banned_strings": (
        "guidance_scale",
        "synced_gpus",
    ),  # which keep a cache, and a pace, of their own
    "token_healing": ("json_schema",),
}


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


def _is_on(plain: Mapping[str, Any], name: str) -> bool:
    return bool(plain[name] != PARAMETERS[name].off)


class Loop:
    """The `custom_generate` of one call. Whisper calls it for each segment and each retry."""

    def __init__(self, options: Options, tokenizer: Any, head: bool) -> None:
        self._options, self._tokenizer, self._head = options, tokenizer, head
        self.runs: list[list[Row]] = []  # the rows that each loop started with
        self._sequences: list[Sequence | None] = []  # of the last loop's output
        rows, own = options.plain_rows(), options.own
        self._asked = {name for row in rows for name in row if _is_on(row, name)}
        self._asked |= {
            name for name in ("on_text", "json_schema", "kept") if own[name] is not None
        }
        self._asked |= {
            name
            for name in ("streamer", "guidance_scale")
            if options.given.get(name) not in (None, 1)
        }
        if tokenizer is None and (needy := sorted(self._asked & _NEED_TEXT)):
            raise BadInputError(f"{needy[0]} needs the tokens' texts: give the tokenizer argument")
        self._renormalize = "renormalize_logits" in self._asked
        self._mask = own["mask"]
        if own["json_schema"] is not None:
            self._mask = SchemaMask(own["json_schema"], tokenizer, own["mask"])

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
        self.shape = {"max_new_tokens": new}
        if new is None and total is not None:
            self.shape["max_length"] = total
        if "search_beams" in options.can and not options.sets_temperature:
            self.shape["num_beams"], *others = {row.get("num_beams", 1) for row in rows}
            if others:
                raise BadParameterError("num_beams must be the same for every row")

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
        given, config = self._options.given, self._greedy(generation_config)
        self._refuse_clashes(model, config)
        batch = _read_batch(
            model, input_ids, inputs_tensor, stopping_criteria, generation_config, model_kwargs
        )
        self.runs.append([])
        start = functools.cache(functools.partial(self._start, batch))
        if "token_healing" in self._asked:
            rows = start(model.config.get_text_config(decoder=True).vocab_size)
            lengths = [len(row.sequence.prompt) for row in rows for _ in range(config.num_beams)]
            removed = [len(old) - new for old, new in zip(batch.prompts, lengths, strict=True)]
            pad = int(config._pad_token_tensor)
            input_ids, model_kwargs = shorten_prompts(model, input_ids, model_kwargs, removed, pad)
        # With a custom loop, transformers passes on neither the tokenizer nor the streamer.
        streamer = given.get("streamer")
        if streamer is not None:
            streamer.put(input_ids.cpu())

        processors = LogitsProcessorList(self._kept(logits_processor))
        decoder = Decoder(model, input_ids, config, model_kwargs)
        if config.num_beams > 1:
            renormalize = self._renormalize or config.renormalize_logits
            output, self._sequences = search(decoder, processors, start, self._mask, renormalize)
            return output

        own, goes_back = self._options.own, "banned_strings" in self._asked
        is_plain = not goes_back and not self._options.drafter
        head = self._head and is_plain and not own["kept"]
        with drawer_for(
            model, head, processors, config, len(input_ids), bool(self._mask)
        ) as drawer:
            draw = Draw(start, self._mask, own["on_text"], own["kept"], config, drawer)
            stop = self._stop(stopping_criteria, draw)
            if is_plain:
                output = model._sample(
                    input_ids,
                    logits_processor=LogitsProcessorList([*processors, draw]),
                    stopping_criteria=StoppingCriteriaList([stop]),
                    generation_config=config,
                    synced_gpus=is_synced(model, given),
                    streamer=streamer,
                    **model_kwargs,
                )
                if draw.scores is not None:
                    output.scores = tuple(draw.scores[: len(output.scores)])
            else:
                drafter = None
                if self._options.drafter:
                    drafter = Drafter(decoder, inputs_tensor, given, self._tokenizer)
                if goes_back:
                    decoder.expect_backtracks()
                output = decode(decoder, processors, draw, stop, drafter, streamer)
        self._sequences = [row.sequence for row in draw.rows]
        return output

    def _refuse_clashes(self, model: Any, config: Any) -> None:
        asked = self._asked | ({"num_beams"} if config.num_beams > 1 else set())
        if is_synced(model, self._options.given):
            asked.add("synced_gpus")
        for name, others in _CLASHES.items():
            for other in others:
                if asked >= {name, other}:
                    raise BadParameterError(f"{other} does not work with {name}")
        if 1 < config.num_beams < config.num_return_sequences:
            raise BadParameterError("num_return_sequences must be at most num_beams")

    def _kept(self, processors: Any) -> list[Any]:
        replaced = self._options.replaced_processors()
        callers = self._options.given.get("logits_processor") or []
        return [p for p in processors if type(p).__name__ not in replaced or p in callers]

    def _stop(self, criteria: Any, draw: Draw) -> Stop:
        kept = [each for each in criteria if type(each) is not EosTokenCriteria]
        if self._stop_strings:
            kept.append(StopStringCriteria(self._tokenizer, self._stop_strings))
        return Stop(draw, kept)

    @staticmethod
    def _greedy(config: Any) -> Any:
        config = copy.copy(config)
        config.do_sample = False
        if config._pad_token_tensor is None:
            config._pad_token_tensor = torch.tensor(0)
        return config

    def _own_settings(self, count: int, choices: int) -> tuple[list[dict[str, Any]], int]:
        """Each input's own settings, and how many sequences it has."""
        options = self._options
        if len(self.runs) == 1 or count == len(self.runs[0]):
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
        config = batch.config
        params = self._options.params(own, self._options.from_model(config))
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
        if self._options.own["kept"] and "top_logprobs" not in plain:
            missing["top_logprobs"] = 0
        params.update(missing, "defaults")
        sampler = _core.Sampler.__new__(Sampler, vocab, params)
        retries = isinstance(self._options.given.get("temperature"), (list, tuple))
        if config.do_sample or not retries:  # else the stages that are idle wait for a retry
            warn_about(sampler.warnings)
        greedy = plain.get("temperature") == 0 and sampler.is_greedy
        banned = frozenset(plain.get("banned_strings", ())) - {*plain.get("stop", ())}
        return Row(Sequence(sampler, batch.prompts[index]), greedy, banned)

    def _start(self, batch: _Batch, size: int) -> list[Row]:
        """Sequences start at the first step, which shows the vocabulary's size."""
        beams = batch.config.num_beams  # an input's beams all start from one sequence
        choices = 1 if beams > 1 else self._options.given.get("num_return_sequences") or 1
        own, choices = self._own_settings(len(batch.prompts) // beams, choices)
        # A retry, or the next segment, has the same positions and needs other noise.
        earlier = sum(map(len, self.runs[:-1]))
        rows = self.runs[-1] = []
        for index, prompt in enumerate(batch.prompts[::beams]):
            if index % choices == 0:
                row = first = self._first_choice(batch, index * beams, own[index // choices], size)
                base = first.sequence.choice_index
            else:
                row = Row(Sequence(first.sequence.sampler, prompt), first.greedy, first.banned)
            row.sequence.set_seed(None, base + (earlier + index if earlier else index % choices))
            row.sequence.heal()
            rows.append(row)
        firsts = [row.sequence for row in rows[::choices]]
        warn_of_shared_noise(firsts, own, batch.room)
        return rows

    def add_to(self, output: Any) -> None:
        """Adds tokdraw's own results to a dict that the model made from one loop."""
        wanted = sorted(self._asked & {"top_logprobs", "kept"})
        if len(self.runs) == 1 and isinstance(output, dict):
            if type(output) is not dict:
                output.tokdraw = self._sequences  # type: ignore[attr-defined]
            tensors = logprob_tensors(self.runs[0]) if wanted else {}
            tensors |= kept_tensors(self.runs[0]) if "kept" in wanted else {}
            for name, tensor in tensors.items():
                output[name] = tensor
        elif wanted:
            warn_about(
                [f"{wanted[0]} needs return_dict_in_generate=True, and a model that decodes once"]
            )
