"""Intervals and tests for a sweep.

Samples of one prompt resemble each other, so the prompt is the unit: every statistic is computed
from one value a prompt, and the bootstrap resamples prompts. All settings see the same resamples,
which is what makes their differences paired.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm
from scipy.stats import t as student

Array: TypeAlias = NDArray[np.float64]

ALPHA = 0.05
POWER = 0.8
RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, whose ends are NaN with fewer than two prompts."""

    value: float
    low: float
    high: float
    error: float
    prompts: int

    def within(self, least: float, most: float) -> Estimate:
        """Trims the interval to the values that are possible."""
        return replace(self, low=max(self.low, least), high=min(self.high, most))

    @property
    def p_value(self) -> float:
        """Two-sided, against a true value of 0."""
        if self.prompts < 2 or self.value == 0:
            return 1.0
        ratio = abs(self.value) / self.error if self.error else math.inf
        return max(self.least_p_value, 2 * float(student.sf(ratio, self.prompts - 1)))

    @property
    def least_p_value(self) -> float:
        """However alike they are, n differences share one sign by chance this often."""
        return min(1.0, 2.0 ** (1 - self.prompts))


class Bootstrap:
    """Seeded resamples of the prompts.

    A statistic travels as its replicates: an array that holds the value for the data at index 0,
    and then its value for each resample. Arithmetic on replicates gives replicates.
    """

    def __init__(self, prompts: int, resamples: int = RESAMPLES) -> None:
        drawn = np.random.default_rng(0).multinomial(prompts, [1 / prompts] * prompts, resamples)
        self.prompts = prompts
        self._counts = np.vstack([np.ones(prompts), drawn])

    def mean(self, values: Array) -> Array:
        """The replicates of the mean of one value a prompt. A NaN is a missing value."""
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            means: Array = self._counts @ np.where(present, values, 0) / (self._counts @ present)
        return means

    def estimate(self, replicates: Array, prompts: int | None = None) -> Estimate:
        """The bootstrap's standard error times Student's t: percentiles run narrow on small n."""
        n = self.prompts if prompts is None else prompts
        value = float(replicates[0])
        if n < 2 or math.isnan(value):
            return Estimate(value, math.nan, math.nan, math.nan, min(n, 1))
        error = float(np.nanstd(replicates[1:])) * math.sqrt(n / (n - 1))
        reach = float(student.isf(ALPHA / 2, n - 1)) * error
        return Estimate(value, value - reach, value + reach, error, n)

    def average(self, values: Array) -> Estimate:
        return self.estimate(self.mean(values), int((~np.isnan(values)).sum()))

    def share(self, values: Array) -> Estimate:
        """Like `average`, for the share of samples that pass a test.

        Wilson's interval stays within 0 to 1, and does not claim certainty when none passed.
        """
        plain = self.average(values)
        if plain.prompts < 2:
            return plain
        p = plain.value
        n = p * (1 - p) / plain.error**2 if plain.error > 1e-9 else plain.prompts
        z2 = float(student.isf(ALPHA / 2, plain.prompts - 1)) ** 2
        centre = (p + z2 / (2 * n)) / (1 + z2 / n)
        reach = math.sqrt(z2 * (p * (1 - p) / n + z2 / (4 * n * n))) / (1 + z2 / n)
        return replace(plain, low=centre - reach, high=centre + reach).within(0, 1)


@dataclass(frozen=True)
class Verdict:
    difference: Estimate
    significant: bool
    # How many more prompts would decide a difference of the size seen. None if it is significant,
    # or if there is no size or spread to go by.
    more_prompts: int | None
    testable: bool  # whether any size of difference could have been significant in its family


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts p-values so that the chance of any false finding among them stays at its level."""
    adjusted = [1.0] * len(p_values)
    worst = 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        worst = max(worst, min(1.0, p_values[index] * (len(p_values) - rank)))
        adjusted[index] = worst
    return adjusted


def prompts_to_decide(difference: Estimate, alpha: float = ALPHA) -> int | None:
    """The prompts in all that would show a true difference of this size four times in five."""
    if difference.prompts < 2 or abs(difference.value) < 1e-12:
        return None
    z = float(norm.isf(alpha / 2))
    variance = difference.error**2 * difference.prompts
    # The last term is the usual allowance for a t test in place of a z test.
    needed = (z + float(norm.ppf(POWER))) ** 2 * variance / difference.value**2 + z * z / 2
    return math.ceil(max(needed, 1 - math.log2(alpha), difference.prompts + 1))


def decide(differences: Sequence[Estimate]) -> list[Verdict]:
    """Tests a family of differences together."""
    verdicts = []
    adjusted = holm([d.p_value for d in differences])
    at_best = holm([d.least_p_value for d in differences])
    for difference, p, least in zip(differences, adjusted, at_best, strict=True):
        total = None if p < ALPHA else prompts_to_decide(difference, ALPHA / len(differences))
        more = None if total is None else total - difference.prompts
        verdicts.append(Verdict(difference, p < ALPHA, more, least < ALPHA))
    return verdicts


def read_off(xs: Array, ys: Array, target: float) -> Array | None:
    """The replicates of y at x = target, on the line through points given as [point, replicate].

    None if the points of the data do not span the target. A resample that falls short of it is
    extended along the chord of its whole line; clamping would hide that much of the spread.
    """
    known = ~np.isnan(xs[:, 0] + ys[:, 0])
    xs, ys = xs[known], ys[known]
    if len(xs) < 2 or not xs[:, 0].min() <= target <= xs[:, 0].max():
        return None
    order = np.argsort(xs, axis=0)
    xs, ys = np.take_along_axis(xs, order, 0), np.take_along_axis(ys, order, 0)
    inside = np.array([np.interp(target, x, y) for x, y in zip(xs.T, ys.T, strict=True)])
    span = xs[-1] - xs[0]
    slope = np.divide(ys[-1] - ys[0], span, out=np.zeros_like(span), where=span > 0)
    extended: Array = inside + slope * (target - np.clip(target, xs[0], xs[-1]))
    return extended
