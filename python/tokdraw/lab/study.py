"""A sweep's results, reduced to one value for each metric, setting and prompt."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from . import LabError, diversity
from .inputs import Prompt
from .plan import Plan
from .stats import Array, Bootstrap, Estimate
from .store import Record, by_id, last

Samples = Sequence[Record]  # of one prompt and setting, one for each seed


@dataclass(frozen=True)
class Metric:
    label: str
    measure: Callable[[Samples], float]
    least: float = 0
    most: float = 1
    is_share: bool = False  # of samples that pass a test


def _mean(values: Iterable[float | None]) -> float:
    known = [value for value in values if value is not None and not math.isnan(value)]
    return fmean(known) if known else math.nan


def _mean_of(value: Callable[[Record], float | None]) -> Callable[[Samples], float]:
    return lambda samples: _mean(map(value, samples))


def _distinct(n: int) -> Metric:
    return Metric(f"distinct {n}-grams", lambda ss: diversity.distinct([s["text"] for s in ss], n))


METRICS = {
    **{f"distinct-{n}": _distinct(n) for n in (1, 2, 3)},
    "self-bleu": Metric("self-BLEU", lambda ss: diversity.self_bleu([s["text"] for s in ss])),
    "repetition": Metric("repetition rate", _mean_of(lambda s: diversity.repetition(s["tokens"]))),
    "loops": Metric(
        "ends in a loop", _mean_of(lambda s: diversity.ends_in_loop(s["tokens"])), is_share=True
    ),
    "surprise": Metric("surprise, bits", _mean_of(lambda s: s["surprise"]), most=math.inf),
    "length": Metric("tokens", _mean_of(lambda s: len(s["tokens"])), most=math.inf),
}


def _scored_samples(records: list[Record], judge: str) -> dict[str, Record]:
    """Equal samples get equal scores, so that a judge's rounding cannot pass for a difference."""
    scores = by_id(records, "score", judge=judge)
    first_scores: dict[object, float | None] = {}
    scored = {}
    for sample_id, sample in by_id(records, "sample").items():
        if sample_id in scores:
            content = sample["prompt"], sample["text"], tuple(sample["tokens"])
            score = first_scores.setdefault(content, scores[sample_id]["value"])
            scored[sample_id] = {**sample, "score": score}
    return scored


class Study:
    """The last sweep of a results file. Only prompts that every setting has finished count."""

    def __init__(self, records: list[Record]) -> None:
        sweep = last(records, "sweep")
        if sweep is None:
            raise LabError("the file holds no sweep")
        self.plan = Plan.from_record(sweep)
        self.settings = self.plan.settings
        self.judge: Record = sweep["judge"]
        label, is_share = self.judge["label"], self.judge["is_share"]
        quality = Metric(label, _mean_of(lambda s: s["score"]), -math.inf, math.inf, is_share)
        self.metrics = {"quality": quality, **METRICS}

        scored = _scored_samples(records, self.judge["id"])
        self.samples: dict[Prompt, list[Samples]] = {}  # for each setting
        for prompt in self.plan.prompts:
            ids = [[self.plan.job(prompt, s, n).id for n in self.plan.seeds] for s in self.settings]
            if all(i in scored for row in ids for i in row):
                self.samples[prompt] = [[scored[i] for i in row] for row in ids]
        if not self.samples:
            raise LabError("no prompt is finished and judged yet; run the sweep again to go on")
        self.bootstrap = Bootstrap(len(self.samples))
        self._values: dict[tuple[str, range], Array] = {}

    def values(self, metric: str, seeds: range | None = None) -> Array:
        """[setting, prompt], from the seeds at these indices, or from all."""
        seeds = range(len(self.plan.seeds)) if seeds is None else seeds
        if (metric, seeds) not in self._values:
            measure = self.metrics[metric].measure
            rows = [[measure([ss[i] for i in seeds]) for ss in r] for r in self.samples.values()]
            self._values[metric, seeds] = np.array(rows, dtype=np.float64).T
        return self._values[metric, seeds]

    def estimates(self, metric: str) -> list[Estimate]:
        """One for each setting."""
        kind = self.metrics[metric]
        estimate = self.bootstrap.share if kind.is_share else self.bootstrap.average
        return [estimate(row).within(kind.least, kind.most) for row in self.values(metric)]

    def indices(self, sampler: str) -> list[int]:
        return [i for i, setting in enumerate(self.settings) if setting.sampler == sampler]

    def all_samples(self) -> list[Record]:
        return [sample for row in self.samples.values() for samples in row for sample in samples]
