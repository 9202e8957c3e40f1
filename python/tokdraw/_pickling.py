"""How the extension's objects pickle and copy: each is made again as it was first made."""

import copyreg
import json
from collections.abc import Iterable
from typing import Any, TypeVar

from . import _core
from ._core import Context, Result, Sequence, TraceStep

_Params = TypeVar("_Params", bound=_core.Params)
_Sampler = TypeVar("_Sampler", bound=_core.Sampler)


class Immutable:
    """A copy is the object itself, as with a tuple, so that copied sequences share it."""

    __slots__ = ()

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self


# Pickles name the functions that follow, so they keep their names and arguments.


def make_vocab(kind: type[_core.Vocab], tokens: Any, keywords: dict[str, Any]) -> _core.Vocab:
    return _core.Vocab.__new__(kind, tokens, **keywords)


def make_params(kind: type[_Params], dialect: str | None, calls: Iterable[Any]) -> _Params:
    params = _core.Params.__new__(kind, dialect)
    for method, arguments in calls:
        if method == "_add_source":
            taken, label = arguments
            values = {k: json.loads(v) if isinstance(v, bytes) else v for k, v in taken.items()}
            params._add_source(values, label)
        else:
            getattr(params, method)(*arguments)
    return params


def make_sampler(
    kind: type[_Sampler], vocab: _core.Vocab, dialect: str | None, calls: Iterable[Any]
) -> _Sampler:
    return _core.Sampler.__new__(kind, vocab, make_params(_core.Params, dialect, calls))


def make_sequence(sampler: _core.Sampler, saved: bytes) -> Sequence:
    return Sequence.restore(sampler, saved)


def make_context(keywords: dict[str, Any]) -> Context:
    return Context(**keywords)


def make_result(fields: tuple[Any, ...], outputs: dict[str, Any]) -> Result:
    return _core.restore_result(fields, **{k: _as_row(v) for k, v in outputs.items()})


def make_trace_step(*fields: Any) -> TraceStep:
    return TraceStep(tuple(map(_as_row, fields)))  # type: ignore[call-arg, arg-type]


def _as_bytes(value: Any) -> Any:
    return value.tobytes() if isinstance(value, memoryview) else value


def _as_row(value: Any) -> Any:
    return memoryview(bytearray(value)).cast("f") if isinstance(value, bytes) else value


def _reduce_result(result: Result) -> Any:
    names = ("error", "probs", "logprobs", "top_logprobs", "queries", "trace", "ranks", "kept")
    return make_result, (result._fields, {k: _as_bytes(getattr(result, k)) for k in names})


copyreg.pickle(Context, lambda context: (make_context, (context._keywords,)))
copyreg.pickle(Sequence, lambda sequence: (make_sequence, (sequence.sampler, sequence.save())))
copyreg.pickle(Result, _reduce_result)
copyreg.pickle(TraceStep, lambda step: (make_trace_step, tuple(map(_as_bytes, step))))
