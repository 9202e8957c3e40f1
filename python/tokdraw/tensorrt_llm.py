"""A logits processor that gives TensorRT-LLM the stages that it lacks, such as typical-p.

It was written from TensorRT-LLM's source, and has never run there.
"""

import functools
import json
import logging
import threading
from typing import Any

import torch

from ._core import BadParameterError, Sequence
from ._settings import Params, Sampler
from ._table import CANONICAL_NAMES, PARAMETERS
from ._torch import Drawer
from ._vocab import Vocab

__all__ = ["TokdrawProcessor"]

_logger = logging.getLogger(__name__)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.drawer = Drawer()


_per_thread = _PerThread()


@functools.lru_cache(maxsize=256)
def _start(settings: str, columns: int) -> Sequence:
    return Sequence(Sampler(Vocab(columns), **json.loads(settings)), seed=0)


class TokdrawProcessor:
    """For SamplingParams(logits_processor=...). It applies stages, and TensorRT-LLM draws.

    Only stages that depend on the row alone are taken. The processor is not told where the prompt
    ends or when a request does, and ranks share no seed with it.
    """

    def __init__(self, **settings: Any) -> None:
        plain = Params(**settings).report()["params"]
        for name in settings:
            row = PARAMETERS.get(CANONICAL_NAMES.get(name, ""))
            if row is None or row.group != "Stages" or row.name.startswith("xtc_"):
                raise BadParameterError(
                    f"{name} cannot run in TensorRT-LLM: only stages can, and XTC cannot"
                )
        self._settings = json.dumps(plain)  # which is all that a pickle takes to the workers

    def __call__(
        self,
        req_id: int,
        logits: torch.Tensor,
        token_ids: list[list[int]],
        stream_ptr: int | None,
        client_id: int | None,
    ) -> None:
        """Turns each beam's row into log-probabilities, with -inf for the tokens that were cut."""
        stream = None if stream_ptr is None else torch.cuda.ExternalStream(stream_ptr)
        with torch.cuda.StreamContext(stream):
            rows = logits.view(-1, logits.shape[-1])
            sequences = [_start(self._settings, rows.shape[1])] * len(rows)
            cut = torch.empty_like(rows, dtype=torch.float32)
            results = _per_thread.drawer.draw(rows, list(range(len(rows))), sequences, logprobs=cut)
            for row, new, result in zip(rows, cut, results, strict=True):
                if result.error is None:
                    row.copy_(new)
                else:  # an exception would fail the whole batch
                    _logger.error("Request %s keeps its logits: %s", req_id, result.error)
