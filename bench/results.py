"""What tokdraw-bench measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    """One line of `tokdraw-bench --json`. Times are microseconds a token."""

    setting: str
    rows: str
    columns: int
    batch: int
    history: int
    version: str
    compiler: str
    contenders: dict[str, dict[str, Any]]

    def median(self, contender: str = "tokdraw") -> float:
        return float(self.contenders[contender]["median"])

    def own(self, figure: str) -> Any:
        return self.contenders["tokdraw"][figure]

    @property
    def floors(self) -> float:
        return self.median() / self.median("floor")


Results = dict[str, list[Result]]  # by the part of the run


def find(results: list[Result], **wanted: object) -> Result:
    return next(r for r in results if all(getattr(r, k) == v for k, v in wanted.items()))


# The titles of the settings that the chart shows.
COMMON = {
    "greedy": "greedy",
    "min-p": "min-p 0.05",
    "top-k": "top-k 40, top-p, min-p",
    "temperature": "temperature 0.8",
    "top-p": "top-p 0.9",
    "typical": "typical 0.9",
    "penalties": "top-k, penalties",
    "dry": "min-p, DRY, XTC",
}
