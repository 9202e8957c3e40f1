"""Sampling in one call."""

import functools
import itertools
import operator
import threading
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsIndex

from . import _core, _cuda
from ._core import BadInputError, BadParameterError, Context, Sequence
from ._seeds import warn_of_shared_noise
from ._settings import Params, Preset, warn_about
from ._table import takes_settings

_MAX_VOCAB_SIZE = 1 << 22  # the library's limit


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.context = Context()


_per_thread: _PerThread | None = None
_plain_vocab = functools.lru_cache(maxsize=8)(_core.Vocab)


def _thread_context() -> Context:
    # Made late, so that a bad TOKDRAW_ISA fails a call and not the import.
    global _per_thread
    if _per_thread is None:
        _per_thread = _PerThread()
    return _per_thread.context


def _one_for_each(name: str, values: Iterable[Any], rows: int) -> list[Any]:
    values = list(values)
    if len(values) != rows:
        raise BadInputError(
            f"{name} must have one entry for each of {rows} rows, not {len(values)}"
        )
    return values


def is_many(value: Any) -> bool:
    """Whether a seed or a choice index is given for each row."""
    return isinstance(value, (list, tuple, range, Iterator)) or getattr(value, "ndim", 0) > 0


def listed(per_row: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    if isinstance(per_row, Mapping):
        raise TypeError("per_row must be a list with a dict for each row, not one dict")
    return list(per_row)


def settings_by_row(
    rows: int, settings: dict[str, Any], per_row: Iterable[Mapping[str, Any]] | None
) -> list[dict[str, Any]]:
    """What each row sets for itself. Lists of seeds and choice indices move out of `settings`."""
    own: list[dict[str, Any]] = [{} for _ in range(rows)]
    for name in ("seed", "choice_index"):
        value: Any = settings.get(name)
        if value is not None and is_many(value):
            del settings[name]
            values = itertools.islice(value, rows) if isinstance(value, Iterator) else value
            for row, item in zip(own, _one_for_each(name, values, rows), strict=True):
                row[name] = item
    if per_row is not None:
        for row, given in zip(own, _one_for_each("per_row", listed(per_row), rows), strict=True):
            row.update(given)
    return own


def _ids_by_row(name: str, ids: Any, rows: int) -> list[Any]:
    """One list for every row, or a list for each."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if hasattr(ids, "__iter__") and not isinstance(ids, (str, bytes)):
        ids = list(ids)  # an iterator would serve only the first row
        if ids and hasattr(ids[0], "__iter__") and getattr(ids[0], "ndim", 1) > 0:
            return _one_for_each(name, ids, rows)
    return [ids] * rows


def _compile(
    vocab: _core.Vocab,
    preset: Preset | None,
    dialect: str | None,
    settings: dict[str, Any],
    own: dict[str, Any] | None = None,
) -> _core.Sampler:
    # The base classes spare the keyword handling, which would be most of this module's overhead.
    params = _core.Params(dialect) if preset is None else Params(preset=preset, dialect=dialect)
    params._add_source(settings, "keywords")
    if own:
        params._add_source(own, "per_row")
    sampler = _core.Sampler(vocab, params)
    if sampler.warnings:
        warn_about(sampler.warnings)
    return sampler


def _start(sampler: _core.Sampler, prompt: Any, output: Any) -> Sequence:
    sequence = Sequence(sampler, prompt)
    if output is not None:
        for token in output.tolist() if hasattr(output, "tolist") else output:
            sequence.accept(token)
    return sequence


@takes_settings
def sample(
    logits: Any,
    prompt: Any = None,
    *,
    output: Any = None,
    mask: Any = None,
    per_row: Iterable[Mapping[str, Any]] | None = None,
    vocab: _core.Vocab | None = None,
    preset: Preset | None = None,
    dialect: str | None = None,
    **settings: Any,
) -> Any:
    """Draws the next token: an int for a row of logits, a list for a batch.

    `logits` is a float32, float16 or bfloat16 array or tensor, read in place, or a list. `prompt`
    and `output` are the ids given and generated so far. The noise depends on their total length,
    so a loop with a fixed seed must pass them. `mask` allows only some tokens; see `pack_mask`.

    In a batch, `prompt`, `output`, `mask`, `seed` and `choice_index` are each one value for all
    rows or a list with one for each, and `per_row` holds each row's own settings. A row draws what
    it would draw alone, so rows with one seed share their noise: see `seeds`.
    """
    device = _cuda.cuda_device(logits) if _cuda.BUILT else None
    plain = output is None and mask is None and per_row is None and vocab is None
    if device is None and plain and preset is None and dialect is None:
        try:
            token = _thread_context()._try_one_call(logits, prompt, settings)
            if token is not None:
                return token
        except BadParameterError:
            if not isinstance(settings.get("seed"), Iterator):
                raise

    context = _thread_context() if device is None else _cuda.thread_context(device)
    rows, columns = _core.shape(logits) if device is None else _cuda.shape(logits)
    if vocab is None:
        vocab = _plain_vocab(columns)
    if rows is None:
        if per_row is not None:
            raise BadInputError("per_row needs a batch, and these logits have one dimension")
        if isinstance(settings.get("seed"), Iterator):
            settings |= settings_by_row(1, {"seed": settings["seed"]}, None)[0]
        sequence = _start(_compile(vocab, preset, dialect, settings), prompt, output)
        return context.next(logits, sequence, mask)

    own = settings_by_row(rows, settings, per_row)
    shared = None if own and all(own) else _compile(vocab, preset, dialect, settings)
    samplers = [
        _compile(vocab, preset, dialect, settings, row) if row or shared is None else shared
        for row in own
    ]
    prompts, outputs = _ids_by_row("prompt", prompt, rows), _ids_by_row("output", output, rows)
    sequences = list(map(_start, samplers, prompts, outputs))
    warn_of_shared_noise(sequences, own, steps=1)
    return [result.token for result in context.sample(logits, sequences, masks=mask)]


def pack_mask(allowed: Iterable[SupportsIndex]) -> bytes:
    """The bit mask that allows only these token ids."""
    items = allowed.tolist() if hasattr(allowed, "tolist") else allowed
    tokens = list(items)
    if any(isinstance(token, bool) for token in tokens):
        raise TypeError("pack_mask takes token ids, not booleans; use .nonzero() to get them")
    ids = [operator.index(token) for token in tokens]
    for extreme in (min(ids, default=0), max(ids, default=0)):
        if not 0 <= extreme < _MAX_VOCAB_SIZE:
            raise BadInputError(
                f"a token id must be from 0 to {_MAX_VOCAB_SIZE - 1}, not {extreme}"
            )
    words = array("I", [0]) * (max(ids, default=0) // 32 + 1)
    for token in ids:
        words[token // 32] |= 1 << token % 32
    return words.tobytes()
