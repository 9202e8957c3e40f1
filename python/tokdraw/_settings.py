"""Settings: collected in a Params, compiled into a Sampler."""

import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self, SupportsIndex

from . import _core
from ._core import BadParameterError
from ._json import encode_setting
from ._pickling import Immutable, make_params, make_sampler
from ._presets import FilePath, read_preset
from ._table import takes_settings

Preset = FilePath | Mapping[str, Any]
Ability = Literal["heal", "backtrack", "search_beams"]

_ABILITY_BITS = {"heal": 1, "backtrack": 2, "search_beams": 4}  # TOKDRAW_CAN_


def _ability_bits(can: Ability | Iterable[Ability]) -> int:
    names = {can} if isinstance(can, str) else set(can)
    for unknown in names - _ABILITY_BITS.keys():
        raise BadParameterError(f"can takes {', '.join(_ABILITY_BITS)}, not {unknown!r}")
    return sum(_ABILITY_BITS[name] for name in names)


class SettingsWarning(UserWarning):
    """A setting, or a key of a preset, has no effect."""


def warn_about(messages: Iterable[str]) -> None:
    """Issues warnings that point to the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tokdraw."):
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, SettingsWarning, level)


class Params(_core.Params):
    """Settings from one or more sources, of which a later one overrides an earlier one."""

    __slots__ = ()

    @takes_settings
    def __new__(
        cls,
        *,
        preset: Preset | None = None,
        dialect: str | None = None,
        can: Ability | Iterable[Ability] = (),
        **settings: Any,
    ) -> Self:
        """Loads the preset, then the keywords. A dialect gives them another engine's meaning.

        `can` says what the caller's loop does: "heal" for token_healing, "backtrack" for
        banned_strings, "search_beams" for num_beams. Otherwise those settings are refused, or in a
        preset skipped.
        """
        self = _core.Params.__new__(cls, dialect)
        if can:
            self._declare(_ability_bits(can))
        if preset is not None:
            self.load_preset(preset)
        if settings:
            self._add_source(settings, "keywords")
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            make_params,
            (type(self), self._dialect, self._calls),
            getattr(self, "__dict__", None),
        )

    def load_preset(self, preset: Preset) -> None:
        """Adds a preset: the path of a JSON, YAML or Ollama file, or its contents as a mapping.

        Keys that cannot be used become warnings.
        """
        if isinstance(preset, Mapping):
            self._load_text(b"preset", encode_setting("preset", preset))
        else:
            self._load_text(os.fsencode(preset), read_preset(preset))

    def update(self, settings: Mapping[str, Any], source: str = "update") -> None:
        """Adds settings, labelled `source` in reports. An unknown name is an error."""
        self._add_source(dict(settings), source)

    def report(self) -> dict[str, Any]:
        """Checks all that needs no vocabulary, and says what the settings became.

        The keys are "dialect", "settings", "order", "warnings" and "params", the last being the
        same meaning as plain keywords.
        """
        report: dict[str, Any] = json.loads(self._report_json())
        return report


class Detection(NamedTuple):
    """What `Sampler.detect` found."""

    score: float  # the green list's z-score, SynthID's mean g-value, or Gumbel's sum
    p_value: float  # the chance that text written without the key scores as high
    scored_count: int  # tokens that count as evidence; a repeat does not


class Sampler(Immutable, _core.Sampler):
    """Settings checked and compiled against a vocabulary. Immutable, so threads may share it."""

    __slots__ = ()

    @takes_settings
    def __new__(
        cls,
        vocab: _core.Vocab,
        params: Params | None = None,
        *,
        preset: Preset | None = None,
        dialect: str | None = None,
        can: Ability | Iterable[Ability] = (),
        **settings: Any,
    ) -> Self:
        """Takes a Params, or the arguments that make one. Issues each SettingsWarning."""
        if params is None:
            params = Params(preset=preset, dialect=dialect, can=can, **settings)
        elif settings or can or preset is not None or dialect is not None:
            raise TypeError("give Sampler a Params or keywords, not both")
        try:
            self = _core.Sampler.__new__(cls, vocab, params)
        except BadParameterError as error:
            if "needs an engine" in str(error):
                error.add_note(f"Such a loop says so with can=: {', '.join(_ABILITY_BITS)}.")
            raise
        warn_about(self.warnings)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (type(self), self.vocab, self._dialect, self._calls)
        return make_sampler, arguments, getattr(self, "__dict__", None)

    def detect(self, tokens: Iterable[SupportsIndex]) -> Detection:
        """Tests an output's token ids, without its prompt, for this sampler's watermark."""
        return Detection(*self._detect(tokens))
