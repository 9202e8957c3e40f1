"""The loop that takes tokens back: drafts that fail, and banned strings.

A batch's rows share the cache's columns. So when one goes back they all do, and the others then
repeat the tokens that they have, until the batch has caught up with them.
"""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from transformers import LogitsProcessor, LogitsProcessorList
from transformers.generation import GenerateDecoderOnlyOutput, GenerateEncoderDecoderOutput
from transformers.generation.configuration_utils import GenerationMode

from .._core import BadParameterError, Context, Sequence
from ._decoder import Decoder
from ._hooks import Draw, Stop


class _Guess(LogitsProcessor):
    """Has an assistant draw under the sequence's own rules and noise, so that the two agree."""

    def __init__(self) -> None:
        self.sequence: Sequence | None = None
        self._context = Context()

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self.sequence is None:
            return scores
        [result] = self._context.sample(scores.cpu(), [self.sequence])
        if result.error is not None:  # its guesses have reached a finish, say
            return scores
        self.sequence.accept(result)
        # It trades places with the best, which leaves the assistant's confidence as it was.
        scores, best = scores.clone(), scores.argmax()
        most = scores[0, best].nextafter(scores.new_tensor(torch.inf))
        scores[0, best] = scores[0, result.token]
        scores[0, result.token] = most
        return scores


class Drafter:
    """transformers' own candidate generator: an assistant, an early exit or prompt lookup."""

    def __init__(
        self, decoder: Decoder, inputs: torch.Tensor, given: Mapping[str, Any], tokenizer: Any
    ) -> None:
        if len(decoder.prompts) > 1:
            raise BadParameterError("assisted decoding and prompt lookup take one row at a time")
        self._decoder, self._guess = decoder, _Guess()
        others = {
            name: given[name]
            for name in ("assistant_model", "assistant_tokenizer")
            if given.get(name) is not None
        }
        decoder.model._validate_generation_mode(
            GenerationMode.ASSISTED_GENERATION,
            decoder.config,
            others | ({} if tokenizer is None else {"tokenizer": tokenizer}),
        )
        decoder.expect_drafts()
        config = copy.copy(decoder.config)
        config.watermarking_config = None
        shares_tokens = not config.prompt_lookup_num_tokens and "assistant_tokenizer" not in others
        self._arguments = others | {
            "generation_config": config,
            "inputs_tensor": inputs,
            "target_tokenizer": tokenizer,
            "logits_processor": LogitsProcessorList([self._guess] if shares_tokens else []),
        }
        self._generator: Any = None

    def draft(self, ids: torch.Tensor, sequence: Sequence | None) -> torch.Tensor:
        """The ids with drafts after them."""
        if self._generator is None:
            self._generator = self._decoder.model._get_candidate_generator(
                input_ids=ids, model_kwargs=self._decoder.kwargs_for(ids), **self._arguments
            )
        self._guess.sequence = None if sequence is None else sequence.clone()
        drafted: torch.Tensor = self._generator.get_candidates(ids)[0]
        return drafted.to(ids.device)

    def learn(self, ids: torch.Tensor, logits: torch.Tensor, matches: int | None) -> None:
        """`matches` is None after a backtrack, which generators do not expect."""
        if matches is None:
            self._generator = None
        else:
            self._generator.update_candidate_strategy(ids, logits, matches)


def decode(
    decoder: Decoder,
    processors: LogitsProcessorList,
    draw: Draw,
    stop: Stop,
    drafter: Drafter | None,
    streamer: Any,
) -> Any:
    ids, width = decoder.prompts, decoder.prompts.shape[1]
    pad = int(decoder.config._pad_token_tensor)
    steps: list[dict[str, Any]] = []
    streamed = 0
    while not draw.is_over(len(steps)):
        drafted = ids
        if drafter is not None:
            drafted = drafter.draft(ids, draw.rows[0].sequence if draw.rows else None)
        count = drafted.shape[1] - ids.shape[1] + 1
        outputs = decoder.run(drafted, count)
        rows = outputs.logits[:, -count:].to(ids.device, torch.float32, copy=True)

        # Each token is drawn as in plain decoding. A draft only saves the wait for its row.
        matches: int | None = 0
        for matches, logits in enumerate(rows.unbind(1)):
            fields = decoder.fields_of_step(outputs, logits)
            tokens = draw.advance(processors(ids, logits), len(steps), pad)
            if (landing := draw.go_back()) is not None:
                del steps[landing:]
                ids, matches = ids[:, : width + landing], None
                break
            steps.append(fields)
            ids = torch.cat([ids, ids.new_tensor(tokens)[:, None]], dim=1)
            stop(ids, None)
            if draw.is_over(len(steps)) or not torch.equal(ids, drafted[:, : ids.shape[1]]):
                break
        if drafter is not None:
            drafter.learn(ids, rows, matches)
        if streamer is not None:
            for column in range(streamed, draw.settled(len(steps))):
                streamer.put(ids[:, width + column].cpu())
                streamed += 1
    if streamer is not None:
        streamer.end()
    if steps:
        decoder.cut(ids.shape[1] - 1)
    if not decoder.config.return_dict_in_generate:
        return ids
    is_encoder_decoder = decoder.model.config.is_encoder_decoder
    kind = GenerateEncoderDecoderOutput if is_encoder_decoder else GenerateDecoderOnlyOutput
    scores = None if draw.scores is None else tuple(draw.scores[: len(steps)])
    return kind(sequences=ids, scores=scores, **decoder.fields_for_output(steps))
