"""A model and its cache, for the loops that do not simply go forward."""

import copy
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from transformers import GenerationMixin, cache_utils
from transformers.generation.utils import ALL_CACHE_NAMES

from .._core import BadParameterError


def _by_column(model: Any, kwargs: Mapping[str, Any]) -> list[str]:
    """The model's arguments that have an entry for each column of the ids."""
    side = "decoder_" if model.config.is_encoder_decoder else ""
    names = [f"{side}attention_mask", f"{side}position_ids", "token_type_ids", "mm_token_type_ids"]
    return [name for name in names if kwargs.get(name) is not None]


def _resized(model: Any, kwargs: Mapping[str, Any], change: int) -> dict[str, Any]:
    """The model's arguments for ids with so many more columns."""
    resized = dict(kwargs)
    if change < 0:
        resized |= {name: kwargs[name][..., :change] for name in _by_column(model, kwargs)}
    for _ in range(change):
        GenerationMixin._update_model_kwargs_for_generation(
            model, {}, resized, model.config.is_encoder_decoder
        )
    return resized


def _cache_in(kwargs: Mapping[str, Any]) -> Any:
    return next((kwargs[name] for name in ALL_CACHE_NAMES if kwargs.get(name) is not None), None)


def _holds_every_token(cache: Any, for_ever: bool = False) -> bool:
    """Whether a cache can be cut anywhere. A sliding window can until it is full."""
    layers = getattr(getattr(cache, "self_attention_cache", cache), "layers", [None])
    return all(
        type(layer) is cache_utils.DynamicLayer
        or (
            type(layer) is cache_utils.DynamicSlidingWindowLayer
            and not for_ever
            and layer.get_seq_length() < layer.sliding_window
        )
        for layer in layers
    )


def _copied(cache: Any) -> Any:
    """deepcopy alone refuses a cache that was filled while gradients were on."""
    layers = getattr(getattr(cache, "self_attention_cache", cache), "layers", [])
    held = [value for layer in layers for value in vars(layer).values() if torch.is_tensor(value)]
    return copy.deepcopy(cache, {id(each): each.detach().clone() for each in held})


def shorten_prompts(
    model: Any, ids: torch.Tensor, kwargs: Mapping[str, Any], removed: list[int], pad: int
) -> tuple[torch.Tensor, dict[str, Any]]:
    """Takes so many tokens off each row's end. A row that loses more than others gets padding."""
    least, cache = min(removed), _cache_in(kwargs)
    cached = cache.get_seq_length() if getattr(cache, "_is_user_defined", False) else 0
    mask = kwargs.get("attention_mask")
    length = ids.shape[1] if mask is None or model.config.is_encoder_decoder else mask.shape[1]
    uneven = max(removed) > least
    if max(removed) and kwargs.get("inputs_embeds") is not None:
        raise BadParameterError("token_healing cannot shorten inputs_embeds")
    if cached and (uneven or cached >= length - least):
        raise BadParameterError("token_healing would change tokens that past_key_values holds")
    if uneven and (model.config.is_encoder_decoder or mask is None):
        raise BadParameterError("token_healing cannot pad this model's rows; give it one at a time")

    def shorten(tensor: torch.Tensor, fill: int) -> torch.Tensor:
        width = tensor.shape[-1]
        if not uneven:
            return tensor[..., : width - least]
        rows = tensor.expand(*tensor.shape[:-2], len(removed), width).unbind(-2)
        padded = [
            torch.nn.functional.pad(row[..., : width - count], (count - least, 0), value=fill)
            for row, count in zip(rows, removed, strict=True)
        ]
        return torch.stack(padded, -2)

    shortened = {name: shorten(kwargs[name], 0) for name in _by_column(model, kwargs)}
    return shorten(ids, pad), {**kwargs, **shortened}


class Decoder:
    """Runs the model over ids that may grow, shrink or swap rows, and keeps its cache in step."""

    def __init__(
        self, model: Any, prompts: torch.Tensor, config: Any, kwargs: Mapping[str, Any]
    ) -> None:
        self.model, self.prompts, self.config = model, prompts, config
        self._first_kwargs = self._kwargs = dict(kwargs)
        self._width = prompts.shape[1]  # the columns that _kwargs describe
        self._cached: int | None = None  # the columns that the cache holds, once there are any
        self._guessed: int | None = None  # the drafts among them, if the cache records its past
        self._first_cache: Any = None
        self._first_outputs: Any = None

    @property
    def cache(self) -> Any:
        return _cache_in(self._kwargs)

    def expect_drafts(self) -> None:
        if self.cache is None or self.cache.is_compileable:
            raise BadParameterError("assisted decoding and prompt lookup need a dynamic cache")
        self.cache.activate_past_recording()
        self._guessed = 0

    def expect_backtracks(self) -> None:
        if self.cache is not None and not _holds_every_token(self.cache, for_ever=True):
            self._first_cache = _copied(self.cache)

    def kwargs_for(self, ids: torch.Tensor) -> dict[str, Any]:
        return _resized(self.model, self._kwargs, ids.shape[1] - self._width)

    def run(self, ids: torch.Tensor, count: int = 1) -> Any:
        """The model's outputs for the last `count` columns. The others are as it last saw them."""
        model, width = self.model, ids.shape[1]
        is_prompt = width == self.prompts.shape[1]
        self.cut(width if is_prompt else width - count)
        if is_prompt and self._cached is not None:  # which may be embeddings, or end in an image
            return self._first_outputs
        kwargs = self.kwargs_for(ids)
        if "logits_to_keep" in kwargs:
            kwargs["logits_to_keep"] = count
        if self._cached is None:
            outputs = model._prefill(ids, self.config, kwargs)
        else:
            inputs = model.prepare_inputs_for_generation(
                ids, next_sequence_length=count if kwargs["use_cache"] else None, **kwargs
            )
            outputs = model(**inputs, return_dict=True)
        self._kwargs = model._update_model_kwargs_for_generation(
            outputs, kwargs, is_encoder_decoder=model.config.is_encoder_decoder
        )
        self._width, self._cached = width + 1, width
        if self._guessed is not None:
            self._guessed = count - 1
        if is_prompt:
            self._first_outputs = outputs
        return outputs

    def cut(self, width: int) -> None:
        """Leaves so many columns in the cache, or else empties it, to be filled again."""
        if self._cached is None or self.cache is None:
            return
        excess, self._cached = self._cached - width, width
        if self._guessed is not None and excess <= self._guessed:
            self.cache.crop(-excess)  # even by 0, which lets go of the recorded past
        elif excess and _holds_every_token(self.cache):
            self.cache.crop(-excess)
        elif excess:
            self._start_over()

    def _start_over(self) -> None:
        if self._kwargs.get("inputs_embeds") is not None:
            name = type(self.cache).__name__
            raise BadParameterError(f"banned_strings cannot rebuild a {name} from inputs_embeds")
        if self._first_cache is not None:  # in place, since it may be the caller's
            vars(_cache_in(self._first_kwargs)).update(vars(copy.deepcopy(self._first_cache)))
        self._kwargs, self._width, self._cached = self._first_kwargs, self.prompts.shape[1], None

    def reorder(self, parents: torch.Tensor) -> None:
        """Gives each row the cache of its parent."""
        for name in ALL_CACHE_NAMES:
            if (cache := self._kwargs.get(name)) is None:
                continue
            if hasattr(self.model, "_reorder_cache"):
                self._kwargs[name] = self.model._reorder_cache(cache, parents)
            elif hasattr(cache, "reorder_cache"):
                cache.reorder_cache(parents)
            else:
                raise BadParameterError(f"num_beams cannot reorder a {type(cache).__name__}")

    def fields_for_output(self, steps: list[dict[str, Any]]) -> dict[str, Any]:
        """What all of transformers' kinds of output have, given each step's `fields_of_step`."""
        by_name = defaultdict(list)
        for step in steps:
            for name, value in step.items():
                by_name[name].append(value)
        fields: dict[str, Any] = {name: tuple(values) for name, values in by_name.items()}
        if self.model.config.is_encoder_decoder:
            for name in ("attentions", "hidden_states"):
                if getattr(self.config, f"output_{name}"):
                    fields[f"encoder_{name}"] = self._kwargs["encoder_outputs"].get(name)
        return fields | {"past_key_values": self.cache}

    def fields_of_step(self, outputs: Any, logits: torch.Tensor) -> dict[str, Any]:
        config, names = self.config, []
        if not config.return_dict_in_generate:
            return {}
        side = "decoder_" if self.model.config.is_encoder_decoder else ""
        if config.output_attentions:
            names += [f"{side}attentions", *(["cross_attentions"] if side else [])]
        if config.output_hidden_states:
            names.append(f"{side}hidden_states")
        fields = {name: getattr(outputs, name) for name in names}
        return fields | ({"logits": logits.clone()} if config.output_logits else {})
