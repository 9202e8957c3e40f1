"""tokdraw as the sampler of llama-cpp-python's Llama.

That package has no hook for a sampler and loads libllama by handle, so `enable` replaces the
private method in which it builds its chain.
"""

import ctypes
import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import llama_cpp
import numpy as np
import numpy.typing as npt

from . import Context, Params, Sampler, Sequence, SettingsWarning, Vocab
from ._settings import Preset

__all__ = ["enable"]

_Row: TypeAlias = npt.NDArray[np.float32]
_Processor = Callable[[Any, _Row], Any]

_GUARDS_KEYS = 8  # TOKDRAW_CAN_GUARD_KEYS: the report only carries the settings to each call
_ORDER = ["top_n_sigma", "top_k", "typical_p", "top_p", "min_p", "xtc", "temperature"]
# Each call gives these a value, a default at least.
_CALLS_OWN = {
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "seed", "max_tokens", "stop"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty", "penalty_last_n"),
    *("mirostat", "mirostat_tau", "mirostat_eta"),
}
# These bear on rules that a call may turn on. The report takes them for idle.
_MODIFIERS = {"top_k_ties", "repetition_scope", "frequency_scope", "penalty_exempt_ids"}


def enable(
    llm: Any, *, preset: Preset | None = None, dialect: str | None = None, **settings: Any
) -> None:
    """Makes a llama_cpp.Llama draw its tokens through tokdraw, until `del llm._init_sampler`.

    Each call's own settings, seed, grammar and logits processors apply as before. The preset and
    the keywords add those that llama-cpp-python lacks, such as DRY, XTC and `order`.
    """
    if not hasattr(llm, "_init_sampler"):
        raise TypeError(f"enable needs a Llama of llama-cpp-python 0.3, not {type(llm).__name__}")
    params = Params(preset=preset, dialect=dialect, **settings)
    params._declare(_GUARDS_KEYS)
    report = params.report()
    for warning in report["warnings"]:
        if warning.split()[0] not in _MODIFIERS:
            warnings.warn(warning, SettingsWarning, stacklevel=2)
    if ignored := sorted(_CALLS_OWN & {each["name"] for each in report["settings"]}):
        message = f"each call sets these, so give them there: {', '.join(ignored)}"
        warnings.warn(message, SettingsWarning, stacklevel=2)
    extras = {name: value for name, value in report["params"].items() if name not in _CALLS_OWN}
    extras |= {
        each["name"]: each["value"] for each in report["settings"] if each["name"] in _MODIFIERS
    }
    if "order" not in settings:
        extras["order"] = _ORDER + [stage for stage in report["order"] if stage not in _ORDER]
    vocab, end_ids = _read_vocab(llm._model.vocab)
    _compile(vocab, extras)  # so that a wrong token id fails here
    llm._init_sampler = functools.partial(_Chain, llm, vocab, end_ids, extras)


def _read_vocab(pieces: Any) -> tuple[Vocab, list[int]]:
    def spell(write: Callable[[Any, int], int]) -> bytes:
        room = ctypes.create_string_buffer(abs(write(ctypes.create_string_buffer(1), 0)))
        write(room, len(room))
        return room.raw

    def piece(token: int) -> bytes:
        return spell(lambda *room: llama_cpp.llama_token_to_piece(pieces, token, *room, 0, True))

    def decoded(token: int) -> bytes:
        one = (llama_cpp.llama_token * 1)(token)
        return spell(lambda *room: llama_cpp.llama_detokenize(pieces, one, 1, *room, False, False))

    tokens = range(llama_cpp.llama_vocab_n_tokens(pieces))
    texts = [piece(token) for token in tokens]
    hidden = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    special = [token for token in tokens if llama_cpp.llama_vocab_get_attr(pieces, token) & hidden]
    ends = [token for token in tokens if llama_cpp.llama_vocab_is_eog(pieces, token)]
    word = next((t for t in tokens if texts[t][:1] == b" " and texts[t][1:].isalpha()), None)
    drops = word is not None and not decoded(word).startswith(b" ")
    return Vocab(texts, end_ids=ends, special_ids=special, drops_first_space=drops), ends


def _compile(vocab: Vocab, settings: dict[str, Any]) -> Sampler:
    # A call's defaults would warn at every greedy call, and `enable` has reported on the rest.
    with warnings.catch_warnings(action="ignore", category=SettingsWarning):
        return Sampler(vocab, **settings)


def _call_settings(llm: Any, call: dict[str, Any]) -> dict[str, Any]:
    """What llama-cpp-python's own chain makes of a call. Its penalties do not see the prompt."""
    settings = {
        "repetition_penalty": call["repeat_penalty"],
        "frequency_penalty": call["frequency_penalty"],
        "presence_penalty": call["presence_penalty"],
        "penalty_last_n": max(llm.last_n_tokens_size, 0),
        "repetition_scope": "output",
    }
    if (seed := llm._seed % 2**32) != llama_cpp.LLAMA_DEFAULT_SEED:
        settings["seed"] = seed
    if call["temp"] <= 0:  # below 0 is the plain softmax
        return settings | {"temperature": 0 if call["temp"] == 0 else 1}
    if call["mirostat_mode"] in (1, 2):
        names = ["mirostat_mode", "mirostat_tau", "mirostat_eta"]
    else:
        names = ["top_k", "typical_p", "top_p", "min_p", "temp"]
    return settings | {name: call[name] for name in names}


class _Chain:
    """Stands for the LlamaSampler of one call."""

    def __init__(
        self,
        llm: Any,
        vocab: Vocab,
        end_ids: list[int],
        extras: dict[str, Any],
        *,
        logits_processor: Iterable[_Processor] | None = None,
        grammar: Any = None,
        **call: Any,
    ) -> None:
        self.llm, self.end_ids = llm, end_ids
        self.sampler = _compile(vocab, _call_settings(llm, call) | extras)
        self.context = Context()
        self.sequence: Sequence | None = None
        self.is_ending = False
        self.processors = logits_processor or []
        self.grammar = None
        if grammar is not None:
            self.grammar = llama_cpp._internals.LlamaSampler()
            self.grammar.add_grammar(llm._model, grammar)
            self.candidates = llama_cpp._internals.LlamaTokenDataArray(n_vocab=len(vocab))

    def sample(self, ctx: Any, idx: int = -1) -> int:
        """`idx` counts back from the end of the tokens that the model has read."""
        if self.sequence is None:
            self.sequence = Sequence(
                self.sampler, self.llm.input_ids[: self.llm.n_tokens + idx + 1]
            )
        token = self._select(self.sequence, self._row(ctx, idx))
        if self.grammar:
            self.grammar.accept(token)
        return token

    def _row(self, ctx: Any, idx: int) -> _Row:
        logits = llama_cpp.llama_get_logits_ith(ctx.ctx, idx)
        row: _Row = np.ctypeslib.as_array(logits, (self.llm.n_vocab(),))
        for processor in self.processors:
            row = np.asarray(processor(self.llm._input_ids, row.copy()), np.float32)
        if self.grammar:
            self.candidates.copy_logits(row)
            llama_cpp.llama_sampler_apply(
                self.grammar.sampler, ctypes.byref(self.candidates.candidates)
            )
            row = self.candidates.candidates_data.logit.copy()
        return row

    def _select(self, sequence: Sequence, row: _Row) -> int:
        """Only an end token stops the call, so after a stop rule it takes the first one allowed."""
        if sequence.finish_reason:
            self.is_ending = not set(sequence.output[-1:]) & set(self.end_ids)
            sequence.next_turn([])
        allowed = [token for token in self.end_ids if self.is_ending and row[token] > -np.inf]
        if not allowed:
            return self.context.next(row, sequence)
        sequence.accept(allowed[0])
        return allowed[0]
