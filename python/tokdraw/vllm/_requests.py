"""What both interfaces share: a request's settings, and a sequence that follows vLLM's tokens."""

import json
import logging
import random
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._core import BadParameterError, Error, Result, Sequence
from .._settings import Params, Sampler
from .._table import CANONICAL_NAMES
from .._torch import Drawer, leave_only
from .._vocab import Vocab

logger = logging.getLogger("vllm.tokdraw")  # under vLLM's, to share its handler

# vLLM applies these after any logits processor, when they could no longer change the token.
STAGES = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
PENALTIES = {"repetition_penalty": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}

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


def _read_params(sampling_params: Any, taken_over: Mapping[str, float]) -> Params:
    """The request's own values of `taken_over`, under its "tokdraw" argument."""
    given = _given_settings(sampling_params)
    for name in given:
        if CANONICAL_NAMES.get(name) in _LEFT_TO_VLLM:
            raise BadParameterError(f"{name} is vLLM's to apply: set it in the request itself")
        if CANONICAL_NAMES.get(name) == "seed":  # vLLM gives each of n choices its own
            raise BadParameterError(f"{name}: set seed in the request itself")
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


def validate(sampling_params: Any, taken_over: Mapping[str, float]) -> None:
    if asks_for_tokdraw(sampling_params):
        _read_params(sampling_params, taken_over).report()


class Request:
    """A sequence that is told vLLM's tokens, which need not be those that it drew.

    vLLM discards what is drawn during a chunked prefill, rejects drafts, forces tokens of its own,
    and replays a request's output after preempting it.
    """

    def __init__(self, sequence: Sequence | None, end_token: int | None) -> None:
        self.sequence = sequence  # None once it has failed
        self.end_token = end_token
        self.confirmed = 0  # output tokens that vLLM has committed
        self._drafts: list[int] = []  # accepted after those, on trial
        self._drawn: Result | None = None  # for the sequence as it stands

    def commit(self, tokens: list[int]) -> None:
        """Adds to the committed output, and drops the drafts that it does not bear out."""
        kept = 0
        while kept < min(len(tokens), len(self._drafts)) and tokens[kept] == self._drafts[kept]:
            kept += 1
        if self.sequence is not None and kept < len(self._drafts):
            self.sequence.rollback(len(self._drafts) - kept)
            self._drawn = None
        self._drafts.clear()
        self.confirmed += len(tokens)
        for token in tokens[kept:]:
            self._accept(token)

    def try_draft(self, token: int) -> bool:
        """Accepts a draft if it is the token drawn. vLLM will reject any other."""
        if self._drawn is None or self._drawn.token != token:
            return False
        self._accept(token)
        self._drafts.append(token)
        return True

    def _accept(self, token: int) -> None:
        drawn, self._drawn = self._drawn, None
        if self.sequence is not None and self.sequence.finish_reason is None:
            try:
                # A token's own result moves mirostat and adaptive-p.
                self.sequence.accept(drawn if drawn is not None and drawn.token == token else token)
            except Error as error:
                self.fail(error)

    def record(self, result: Result) -> int | None:
        if result.error is not None:
            self.fail(result.error)
            return self.end_token
        self._drawn = result
        return result.token

    def fail(self, error: Exception) -> None:
        """An exception would stop the engine, and every other request with it."""
        outcome = "vLLM samples the rest" if self.end_token is None else "ending it"
        logger.error("A request failed in tokdraw, %s: %r", outcome, str(error))
        self.sequence = None


def _load_vocab(model_config: Any) -> Vocab:
    from vllm.tokenizers import cached_tokenizer_from_config

    size = model_config.get_vocab_size()
    tokenizer = cached_tokenizer_from_config(model_config)
    configured = model_config.try_get_generation_config().get("eos_token_id")
    ends = [*(configured if isinstance(configured, list) else [configured])]
    ends.append(getattr(tokenizer, "eos_token_id", None))
    end_ids = sorted({token for token in ends if token is not None and 0 <= token < size})
    if tokenizer is not None:
        try:
            return Vocab.from_tokenizer(tokenizer, size=size, end_ids=end_ids)
        except Error as error:
            logger.warning("`choices` and DRY's string breakers will not work: %s", error)
    return Vocab(size, end_ids=end_ids)


class Engine:
    """Starts requests and decides their rows."""

    def __init__(self, vllm_config: Any, taken_over: Mapping[str, float]) -> None:
        self._taken_over = taken_over
        self._vocab = _load_vocab(vllm_config.model_config)
        self._drawer = Drawer()
        # Every tensor-parallel rank samples, and all must agree, so the system cannot pick seeds.
        replica = vllm_config.parallel_config.data_parallel_rank
        self._seeds = random.Random(f"{vllm_config.model_config.seed} {replica}")

    def start(self, sampling_params: Any, prompt: Iterable[int] | None) -> Request:
        ends = [sampling_params.eos_token_id, *(sampling_params.stop_token_ids or [])]
        request = Request(None, next(filter(self._is_token, ends), None))
        seed = self._seeds.getrandbits(63) if sampling_params.seed is None else sampling_params.seed
        try:
            sampler = Sampler(self._vocab, _read_params(sampling_params, self._taken_over))
            request.sequence = Sequence(sampler, prompt, seed=seed)
        except Error as error:
            request.fail(error)
        return request

    def _is_token(self, token: int | None) -> bool:
        return token is not None and 0 <= token < len(self._vocab)

    def decide(self, logits: torch.Tensor, requests: Mapping[int, Request]) -> None:
        """Leaves one token in each request's row: the one drawn, or an end token if it is over."""
        tokens = {row: request.end_token for row, request in requests.items()}
        live = {
            row: request.sequence
            for row, request in requests.items()
            if request.sequence is not None and request.sequence.finish_reason is None
        }
        if live:
            results = self._drawer.draw(logits, list(live), list(live.values()))
            for row, result in zip(live, results, strict=True):
                tokens[row] = requests[row].record(result)
        decided = {row: token for row, token in tokens.items() if token is not None}
        if decided:
            leave_only(logits, list(decided), list(decided.values()))
