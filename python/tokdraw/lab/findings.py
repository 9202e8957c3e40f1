"""Puts a study's comparisons into words and tables."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from . import compare
from .stats import ALPHA, Estimate, Verdict
from .study import Study
from .tables import Figure, Row, Table

# Past this many times the prompts already used, the count would be a guess about noise.
_HOPELESS = 100
_AGREEING = {"up to 25%": 0.25, "25 to 75%": 0.75, "over 75%": 1.0}


def _interval(estimate: Estimate, digits: int = 2, sign: str = "") -> Figure:
    if math.isnan(estimate.value):
        return Figure("n/a")
    value, low, high = (
        f"{round(x, digits) + 0.0:{sign}.{digits}f}"  # adding 0 turns -0 into 0
        for x in (estimate.value, estimate.low, estimate.high)
    )
    if estimate.value > 0 and float(value) == 0 and not sign:
        value = f"<{10**-digits:.{digits}f}"  # a little is not none
    return Figure(value, "" if math.isnan(estimate.low) else f"[{low}, {high}]")


def _roughly(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"


def verdict_words(verdict: Verdict, seeds: int) -> str:
    more = verdict.more_prompts
    if verdict.significant:
        return "significant"
    if verdict.difference.prompts < 2:
        return "too few prompts to tell"
    if verdict.difference.error == 0 and verdict.difference.value == 0:
        return "not significant; every prompt scored the same"
    if more is None or more > _HOPELESS * verdict.difference.prompts:
        return f"not significant; {_HOPELESS} times the samples would not decide it"
    return (
        f"not significant; about {_roughly(more * seeds)} more samples a setting "
        f"({_roughly(more)} more {'prompt' if more == 1 else 'prompts'}) would decide it"
    )


def _if_untestable(verdicts: Iterable[Verdict]) -> str:
    """A sentence for a table whose tests could not have found anything."""
    if {verdict.testable for verdict in verdicts} != {False}:
        return ""
    return " With so few prompts for so many comparisons, none here could be significant."


def cautions(study: Study) -> list[str]:
    """What a reader must know before the figures."""
    notes = [study.judge["caution"]]
    done, planned = len(study.samples), len(study.plan.prompts)
    if done < planned:
        notes.append(f"Unfinished: only {done} of {planned} prompts are done, and only they count.")
    if len(study.plan.seeds) == 1:
        notes.append("With one seed, diversity is measured within each text, not between texts.")
    samples = study.all_samples()
    if unscored := sum(sample["score"] is None for sample in samples):
        notes.append(
            f"{unscored} of {len(samples)} samples have no score and are left out of quality: "
            "they were empty, or the judge gave no rating."
        )
    return notes


def loss_table(study: Study, axis: str, target: float | None) -> Table:
    title = "Quality lost at equal diversity"
    if target is None:
        return Table(title, "No sampler has settings that span a range of diversity.")
    results = compare.at_diversity(study, axis, target)
    seeds = len(study.plan.seeds)
    rows: list[Row] = [
        [
            r.sampler,
            _interval(r.quality),
            _interval(r.loss.difference),
            verdict_words(r.loss, seeds),
        ]
        if r.loss
        else [r.sampler, _interval(r.quality), "", "none: this is the highest"]
        for r in results
    ]
    reached = {result.sampler for result in results}
    missed = [sampler for sampler in study.plan.grid if sampler not in reached]
    rows += [[sampler, "", "", "its settings do not span this diversity"] for sampler in missed]
    summary = (
        f"Each sampler's line, read off at {study.metrics[axis].label} = {target:.3f}, "
        "and how far it lies below the highest."
    ) + _if_untestable(r.loss for r in results if r.loss)
    return Table(title, summary, ["sampler", "quality", "lost", "the loss is"], rows)


def settings_table(study: Study, axis: str) -> Table:
    names = ["quality", axis if axis.startswith("distinct") else "distinct-2"]
    names += ["self-bleu", "repetition", "loops", "surprise"]
    columns = [[_interval(e) for e in study.estimates(name)] for name in names]
    columns.append([Figure(f"{e.value:.0f}") for e in study.estimates("length")])
    labels = ["quality", *(study.metrics[name].label for name in [*names[1:], "length"])]
    rows = [
        [s.sampler, s.label, *cells] for s, *cells in zip(study.settings, *columns, strict=True)
    ]
    summary = "Means over prompts. Surprise is a token's, in the distribution it was drawn from."
    return Table("Every setting", summary, ["sampler", "setting", *labels], rows)


def baseline_table(study: Study, baseline: int) -> Table:
    seeds = len(study.plan.seeds)
    verdicts = compare.against_baseline(study, "quality", baseline)
    rows: list[Row] = [
        [
            study.settings[i].sampler,
            study.settings[i].label,
            _interval(verdict.difference, sign="+"),
            verdict_words(verdict, seeds),
        ]
        for i, verdict in verdicts.items()
    ]
    summary = (
        f"Each setting's quality minus that of {study.settings[baseline].label}, on the same "
        "prompts and seeds. A gain here is usually paid for in diversity."
    ) + _if_untestable(verdicts.values())
    header = ["sampler", "setting", "difference", "the difference is"]
    return Table("Against the baseline", summary, header, rows)


def control_table(study: Study) -> Table:
    title = "Each setting against itself"
    verdicts = compare.against_itself(study)
    if not verdicts:
        return Table(title, "This control needs two seeds and two prompts.")
    found = sum(verdict.significant for verdict in verdicts)
    outside = sum(verdict.difference.p_value < ALPHA for verdict in verdicts)
    summary = (
        "Quality on the first half of the seeds against the second half, where no true difference "
        f"exists: {found} of {len(verdicts)} settings come out as different. Before the correction "
        f"for many tests it is {outside}, and chance gives about {ALPHA * len(verdicts):.1f}."
    ) + _if_untestable(verdicts)
    return Table(title, summary)


def narrowing_table(study: Study) -> Table:
    title = "What shared seeds gain"
    ratios = compare.narrowing(study)
    if not ratios:
        return Table(title, "This needs two settings, two seeds, two prompts and some variation.")
    groups: dict[str, list[float]] = {"any": list(ratios.values())} | {
        name: [] for name in _AGREEING
    }
    for pair, ratio in ratios.items():
        share = compare.agreement(study, *pair)
        groups[next(name for name, most in _AGREEING.items() if share <= most)].append(ratio)
    rows = [
        [name, str(len(group)), *(f"{x:.2f}" for x in np.percentile(group, [50, 25, 75]))]
        for name, group in groups.items()
        if group
    ]
    summary = (
        "The width of the interval for a difference in quality when two settings share seeds, "
        "over its width when they do not. The samples needed go with its square. Pairs of settings "
        "are grouped by how much of their length their texts agree for before they part."
    )
    return Table(
        title,
        summary,
        ["texts agree for", "pairs", "median", "lower quartile", "upper quartile"],
        rows,
    )
