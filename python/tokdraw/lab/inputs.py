"""Reads the files that a user writes: prompts, and the grid of settings."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._core import BadInputError
from .._presets import decode_text
from . import LabError

Params = dict[str, Any]
Grid = dict[str, list[Params]]  # each sampler's settings

BUILT_IN = Path(__file__).parent / "defaults"
SET_BY_THE_LAB = {"seed", "choice_index", "max_tokens", "top_logprobs", "logprobs_mode"}


@dataclass(frozen=True)
class Prompt:
    text: str
    answers: tuple[str, ...] = ()


def decode(data: bytes, path: Path) -> str:
    try:
        return decode_text(str(path), data)
    except BadInputError as error:
        raise LabError(str(error)) from None


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(members)
    if len(unique) < len(members):
        names = [name for name, _ in members]
        raise ValueError(f"{max(names, key=names.count)!r} is given twice")
    return unique


def _json_values(text: str, path: Path) -> Iterator[Any]:
    """The values of a JSON or JSON Lines file, however they are spread over lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    # As in a preset: a code block's fences, comments, and then trailing commas become space.
    for extra in (r"^```\w*|//[^\n]*|/\*.*?\*/", r",(?=\s*[\]}])"):
        outside_strings = re.compile(rf'("(?:\\.|[^"\\\n])*+")|{extra}', re.DOTALL | re.MULTILINE)
        text = outside_strings.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
    start = re.compile(r"\S")
    at = 0
    while found := start.search(text, at):
        try:
            value, at = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            raise LabError(f"{path}: bad JSON: {error}") from error
        yield value


def _prompt(item: Any, where: str) -> Prompt:
    fields = item if isinstance(item, dict) else {"prompt": item}
    fields = {name.strip().lower(): value for name, value in fields.items()}
    text = fields.get("prompt")
    if not isinstance(text, str) or not text.strip():
        raise LabError(f'{where} needs text, as in {{"prompt": "Once upon a time"}}')
    if re.search("[\ud800-\udfff]", text):
        raise LabError(f"{where} holds half of a surrogate pair, which is not text")
    given = fields.get("answer", fields.get("answers"))
    answers = [] if given is None else given if isinstance(given, list) else [given]
    if not all(isinstance(answer, str | int | float) for answer in answers):
        raise LabError(f"{where}: an answer is a string, a number, or a list of those")
    return Prompt(text, tuple(text for answer in answers if (text := str(answer).strip())))


def read_prompts(path: Path) -> list[Prompt]:
    """One prompt a line; or JSON or JSON Lines, of strings or of {"prompt", "answer"} objects."""
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise LabError(f"{path}: tables are not read; give one prompt a line, or JSON Lines")
    text = decode(path.read_bytes(), path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*\[?\s*\{\s*"', text):
        values = _json_values(text, path)
        items = [item for v in values for item in (v if isinstance(v, list) else [v])]
    else:
        items = [line.strip() for line in text.split("\n") if line.strip()]
    first_seen: dict[str, int] = {}
    prompts = [_prompt(item, f"{path}: prompt {n}") for n, item in enumerate(items, 1)]
    for n, prompt in enumerate(prompts, 1):
        # A repeat would get the same seeds, and so count the same evidence twice.
        if first_seen.setdefault(prompt.text, n) != n:
            raise LabError(f"{path}: prompt {n} repeats prompt {first_seen[prompt.text]}")
    if not prompts:
        raise LabError(f"{path} holds no prompts")
    return prompts


def _check_equal_effort(grid: Grid, path: Path) -> None:
    counts = {name: len(settings) for name, settings in grid.items() if len(settings) > 1}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise LabError(
            f"{path}: {found}. A sampler with more tries looks better than it is, so give each "
            "the same number of settings, or a single one to serve as a reference"
        )


def read_grid(path: Path) -> Grid:
    """JSON that gives each sampler's name a list of settings."""
    shape = 'as in {"min-p": [{"min_p": 0.05}, {"min_p": 0.2}]}'
    values = list(_json_values(decode(path.read_bytes(), path), path))
    if len(values) != 1 or not isinstance(values[0], dict) or not values[0]:
        raise LabError(f"{path}: a grid is one object that names samplers, {shape}")
    grid = {name: v if isinstance(v, list) else [v] for name, v in values[0].items()}
    for name, settings in grid.items():
        if not settings or not all(isinstance(params, dict) for params in settings):
            raise LabError(f"{path}: {name!r} needs a list of settings, {shape}")
        for params in settings:
            if settings.count(params) > 1:
                raise LabError(f"{path}: {name!r} lists {json.dumps(params)} twice")
    _check_equal_effort(grid, path)
    return grid
