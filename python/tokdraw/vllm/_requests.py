"""What both interfaces share: starting a request, and drawing for it on the host's terms."""

import enum
import random
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._core import BadParameterError, Error, Result, Sequence
from .._settings import Sampler
from .._torch import Drawer, leave_only
from .._vocab import Vocab
from ._extend import has_plugin, logger
from ._settings import TAKEN_OVER, given_names, read_params, watermark_settings


class Ending(enum.IntEnum):
    """Why a row got an end token that was not drawn. A slot's reasons are its tokdraw_status."""

    FAILED = 2  # the host has logged the cause
    NAN_LOGITS = 3
    NO_TOKEN_ALLOWED = 4
    LIMIT = 5
    FINISHED = 7
    OUT_OF_STEP = 8


class Request:
    """A sequence that is told vLLM's tokens, which need not be those that it drew.

    vLLM discards what is drawn during a chunked prefill, rejects drafts, forces tokens of its own,
    and replays a request's output after preempting it.
    """

    def __init__(self, sequence: Sequence | None, end_token: int) -> None:
        self.sequence = sequence  # None once it has failed
        self.end_token = end_token
        self.ending: Ending | None = None  # why its last row got the end token, if it did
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

    def record(self, result: Result) -> int:
        if result.error is not None:
            self.fail(result.error)
            self.ending = Ending.FAILED
            return self.end_token
        self._drawn = result
        return result.token

    def fail(self, error: Exception) -> None:
        """An exception would stop the engine, and every other request with it."""
        logger.error("A request failed in tokdraw, ending it: %r", str(error))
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

    def __init__(self, vllm_config: Any, taken_over: Mapping[str, float] = TAKEN_OVER) -> None:
        self.taken_over = taken_over
        self.vocab = _load_vocab(vllm_config.model_config)
        self._watermark = getattr(vllm_config, "watermark_config", None)
        self._drawer = Drawer()
        self._stops_loops = not has_plugin(vllm_config)  # whose scheduler would
        parallel = vllm_config.parallel_config
        self.is_sharded = bool(getattr(parallel, "enable_batch_sharded_sampling", False))
        # Every tensor-parallel rank samples, and all must agree, so the system cannot pick seeds.
        # Replicas must differ, and those of a dense model all have a data_parallel_rank of 0.
        replica = getattr(parallel, "data_parallel_index", parallel.data_parallel_rank)
        self._seeds = random.Random(f"{vllm_config.model_config.seed} {replica}")

    def compile(self, sampling_params: Any) -> Sampler:
        params = read_params(sampling_params, self.taken_over, self._stops_loops)
        if self.is_sharded:  # a request's ranks take turns, and each would hold its own state
            for name in given_names(sampling_params) & {"mirostat", "adaptive_target"}:
                raise BadParameterError(f"{name} cannot run with batch-sharded sampling")
        if self._must_mark(sampling_params):
            for name in given_names(sampling_params):
                if name.startswith("watermark"):
                    raise BadParameterError(f"{name}: the engine's watermark_config decides that")
            params.update(watermark_settings(self._watermark), "the engine")
        return Sampler(self.vocab, params)

    def _must_mark(self, sampling_params: Any) -> bool:
        """vLLM skips a request with a temperature of 0, which tokdraw's settings may override."""
        return self._watermark is not None and (
            sampling_params.watermarking is not False
            or getattr(sampling_params, "_watermarking_skipped", False)
            or getattr(self._watermark, "enforce", False)
        )

    def start(self, sampling_params: Any, prompt: Iterable[int] | None) -> Request:
        # With ignore_eos the last of these ends nothing, but it keeps the text as it is.
        ends = [sampling_params.eos_token_id, *(sampling_params.stop_token_ids or [])]
        ends += sorted(getattr(sampling_params, "all_stop_token_ids", ()))
        request = Request(None, next(filter(self._is_token, ends), 0))
        seed = self._seeds.getrandbits(63) if sampling_params.seed is None else sampling_params.seed
        try:
            request.sequence = Sequence(self.compile(sampling_params), prompt, seed=seed)
        except Error as error:
            request.fail(error)
        return request

    def _is_token(self, token: int | None) -> bool:
        return token is not None and 0 <= token < len(self.vocab)

    def decide(self, logits: torch.Tensor, requests: Mapping[int, Request]) -> None:
        """Leaves one token in each request's row: the one drawn, or an end token if it is over."""
        tokens, live = {}, {}
        for row, request in requests.items():
            tokens[row], request.ending = request.end_token, None
            if request.sequence is None:
                request.ending = Ending.FAILED
            elif request.sequence.finish_reason is not None:
                request.ending = Ending.FINISHED
            else:
                live[row] = request.sequence
        if live:
            results = self._drawer.draw(logits, list(live), list(live.values()))
            for row, result in zip(live, results, strict=True):
                tokens[row] = requests[row].record(result)
        if tokens:
            leave_only(logits, list(tokens), list(tokens.values()))
