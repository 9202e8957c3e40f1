"""What a request to vLLM asks of tokdraw."""

import json
from collections.abc import Mapping
from typing import Any

from .._core import BadParameterError
from .._settings import Params
from .._table import CANONICAL_NAMES

# tokdraw applies the request's own values of these, so that its settings can override them. Each
# is listed with the value that turns it off.
STAGES = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
PENALTIES = {"repetition_penalty": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
TAKEN_OVER = STAGES | PENALTIES

# Unlike a ban, these would count twice if both vLLM and tokdraw applied them.
_CUMULATIVE = PENALTIES | {"logit_bias": None}

# A logits processor can neither cut the text nor add to the reply.
_LEFT_TO_VLLM = {
    "stop",
    "stop_token_ids",
    "include_stop_str_in_output",
    "include_stop_token_in_output",
    "stop_ties",
    "skip_special_tokens",
    "max_tokens",
    "max_length",
    "eos_token_id",
    "ignore_eos",
    "top_logprobs",
    "logprobs",
    "logprobs_mode",
    "post_sampling_probs",
}


def asks_for_tokdraw(sampling_params: Any) -> bool:
    return (sampling_params.extra_args or {}).get("tokdraw") is not None


def _given_settings(sampling_params: Any) -> dict[str, Any]:
    """The request's "tokdraw" argument. Over HTTP it is JSON text, as vllm_xargs cannot nest."""
    given = sampling_params.extra_args["tokdraw"]
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            raise BadParameterError(f"the tokdraw argument is not JSON: {error}") from None
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise BadParameterError('the tokdraw argument must be an object, such as {"top_a": 0.2}')
    return dict(given)


def given_names(sampling_params: Any) -> set[str]:
    return {CANONICAL_NAMES.get(name, name) for name in _given_settings(sampling_params)}


def _check_name(name: str, sampling_params: Any, taken_over: Mapping[str, float]) -> None:
    meant = CANONICAL_NAMES.get(name, name)
    if meant in _LEFT_TO_VLLM:
        raise BadParameterError(f"{name} is vLLM's to apply: set it in the request itself")
    if meant == "seed":  # vLLM gives each of n choices its own
        raise BadParameterError(f"{name}: set seed in the request itself")
    vllm_applies = meant in _CUMULATIVE and meant not in taken_over
    if vllm_applies and getattr(sampling_params, meant) not in (_CUMULATIVE[meant], {}):
        raise BadParameterError(f"{name} is in the request too, so it would apply twice")


def _stops_loops(name: str) -> bool:
    return name == "repetition_detection" or name.startswith("loop_")


def read_params(
    sampling_params: Any, taken_over: Mapping[str, float], stop_loops: bool = True
) -> Params:
    """The request's own values of `taken_over`, under its "tokdraw" argument."""
    given = _given_settings(sampling_params)
    for name in list(given):
        _check_name(name, sampling_params, taken_over)
        if _stops_loops(name) and not stop_loops:
            del given[name]
    dialect = given.pop("dialect", "vllm")
    if not isinstance(dialect, str):
        raise BadParameterError("dialect must be a name")

    own = {
        name: getattr(sampling_params, name)
        for name, off in taken_over.items()
        if getattr(sampling_params, name) != off
    }
    # For the rules that look at end tokens and at the length.
    own["stop_token_ids"] = sampling_params.stop_token_ids
    own["ignore_eos"] = sampling_params.ignore_eos
    own["max_tokens"] = sampling_params.max_tokens

    params = Params(dialect=dialect)
    params.update(own, "the request")
    params.update(given, "extra_args")
    return params


def loop_settings(sampling_params: Any) -> dict[str, Any]:
    """The settings of a sequence that only watches the request's tokens for loops, or none."""
    if not any(map(_stops_loops, given_names(sampling_params))):
        return {}
    plain = read_params(sampling_params, TAKEN_OVER).report()["params"]
    least = max(plain.get("min_tokens", 0), sampling_params.min_tokens)
    return {name: plain[name] for name in plain if _stops_loops(name)} | {"min_tokens": least}


def watermark_settings(config: Any) -> dict[str, Any]:
    """vLLM's draw would mark nothing, as it finds one token left. So tokdraw's draw marks."""
    if config.prf != "philox":
        raise BadParameterError(f"tokdraw cannot keep a watermark_config whose prf is {config.prf}")
    names = ["algorithm", "key", "context_width", "deduplicate_contexts"]
    names += ["alpha"] if config.algorithm == "dual_key_gumbel" else []
    members = {name: getattr(config, name) for name in names}
    members["deduplicate_contexts_max_history"] = config.deduplicate_contexts_max_history or -1
    return {"watermark_config": members}


def validate(sampling_params: Any) -> None:
    """Checks all that needs no knowledge of the engine."""
    if asks_for_tokdraw(sampling_params):
        read_params(sampling_params, TAKEN_OVER).report()
