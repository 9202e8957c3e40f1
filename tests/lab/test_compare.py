"""The report's comparisons, on whole sweeps whose truth is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from synthetic import make_plan, noise, sweep_records, text_with_share
from tokdraw.lab import LabError, compare
from tokdraw.lab.findings import verdict_words
from tokdraw.lab.report import Report, find_baseline
from tokdraw.lab.stats import Estimate, decide
from tokdraw.lab.study import Study


def gains(*values):
    return {"sampler": [{"gain": value} for value in values]}


def noisy(job, shared=0.0):
    """The setting's gain, a large effect of the prompt, and unit noise, part of it the seed's."""
    own = noise(job.id) * math.sqrt(1 - shared) + noise(job.seed) * math.sqrt(shared)
    return job.setting.params["gain"] + 10 * noise(job.prompt.text) + own


def test_pairing_finds_a_difference_that_the_prompts_dwarf():
    study = Study(sweep_records(make_plan(gains(0, 1, 0.01), prompts=30), noisy))
    first, second, _ = study.estimates("quality")
    assert second.low < first.value < second.high
    verdicts = compare.against_baseline(study, "quality", 0)
    assert verdicts[1].significant and verdicts[1].difference.low < 1 < verdicts[1].difference.high
    assert not verdicts[2].significant and verdicts[2].more_prompts > 0


def test_a_setting_against_itself_on_other_seeds_is_no_difference():
    study = Study(sweep_records(make_plan(gains(*range(200)), prompts=20, seeds=2), noisy))
    verdicts = compare.against_itself(study)
    assert len(verdicts) == 200 and not any(verdict.significant for verdict in verdicts)
    assert np.mean([v.difference.p_value < 0.05 for v in verdicts]) == approx(0.05, abs=0.035)


def test_that_control_does_notice_seeds_that_matter():
    plan = make_plan(gains(0), prompts=20, seeds=2)
    favoured = {job.id for job in replace(plan, seeds=[0]).jobs()}
    study = Study(sweep_records(plan, lambda job: noisy(job) + 3 * (job.id in favoured)))
    assert compare.against_itself(study)[0].significant


@pytest.mark.parametrize("shared", [0, 0.75])
def test_narrowing_is_the_root_of_the_noise_not_shared(shared):
    records = sweep_records(make_plan(gains(0, 1), 400, 2), lambda job: noisy(job, shared))
    assert compare.narrowing(Study(records)) == {(0, 1): approx(math.sqrt(1 - shared), rel=0.1)}


def test_agreement_ends_at_the_first_token_that_differs():
    texts = ["a bb ccc dddd", "a x ccc dddd", "a bb"]
    plan = make_plan(gains(0, 1, 2))
    study = Study(sweep_records(plan, noisy, lambda job: texts[job.setting.params["gain"]]))
    assert [compare.agreement(study, 0, other) for other in range(3)] == [1, 0.25, 0.5]


@pytest.fixture(scope="module")
def lines():
    """Quality is gain - 10 * diversity, and no two samplers try the same diversity."""
    grid = {
        "worse": [{"gain": -2, "share": share} for share in (0.2, 0.6)],
        "best": [{"gain": 0, "share": share} for share in (0.8, 0.3)],
        "equal": [{"gain": -0.001, "share": share} for share in (0.4, 0.7)],
        "far": [{"gain": 5, "share": share} for share in (0.9, 0.95)],
    }

    def score(job):
        params = job.setting.params
        return params["gain"] - 10 * params["share"] + 0.3 * noise(job.id)

    return Study(sweep_records(make_plan(grid, 20, 2), score, text_with_share))


def test_quality_lost_at_a_diversity(lines):
    assert compare.common_diversity(lines, "distinct-1") == approx(0.5)
    first, second, worse = compare.at_diversity(lines, "distinct-1", 0.5)
    assert {first.sampler, second.sampler} == {"best", "equal"}
    assert first.quality.value == approx(-5, abs=0.15) and first.loss is None
    assert not second.loss.significant
    assert worse.loss.significant and worse.loss.difference.value == approx(2, abs=0.15)


def test_the_report_says_what_is_undecided_and_what_is_out_of_reach(lines):
    rows = Report(lines, "distinct-1").tables[0].rows
    assert rows[1][3].startswith("not significant; ")
    assert [row[3] for row in rows[2:]] == [
        "significant",
        "its settings do not span this diversity",
    ]


@pytest.mark.parametrize(
    ("difference", "words"),
    [
        # An effect of half a deviation takes 34 prompts.
        (0.5, "about 96 more samples a setting (24 more prompts) would decide it"),
        (0.01, "100 times the samples would not decide it"),
    ],
)
def test_the_words_for_an_undecided_difference(difference, words):
    [verdict] = decide([Estimate(difference, 0, 0, 1 / math.sqrt(10), 10)])
    assert verdict_words(verdict, seeds=4) == f"not significant; {words}"


@pytest.mark.parametrize("prompts", range(1, 11))
@pytest.mark.parametrize("settings", [2, 8])
def test_the_warning_of_few_prompts_agrees_with_the_verdicts_under_it(prompts, settings):
    records = sweep_records(make_plan(gains(*range(0, 100 * settings, 100)), prompts, 2), noisy)
    report = Report(Study(records))
    table = report.tables[2]
    # n differences of one sign have p = 2 / 2^n, and Holm's first step multiplies it.
    enough = (settings - 1) * 2 / 2**prompts < 0.05
    assert [row[3] == "significant" for row in table.rows] == [enough] * (settings - 1)
    assert ("few prompts" in " ".join([table.summary, *report.cautions])) is not enough


@pytest.mark.parametrize(
    ("ending", "start", "rate"), [("\n", 4, "0.29"), ("ha", 4, "0.29"), ("\n", 994, "<0.01")]
)
def test_a_loop_that_words_do_not_show_counts_as_repetition(ending, start, rate):
    records = sweep_records(make_plan(gains(0), 2, 2), noisy, lambda job: "a b c d" + ending * 6)
    for record in records:
        if record["kind"] == "sample":
            record["tokens"] = [*range(1, start + 1), *[0] * 6]
    table = Report(Study(records)).tables[1]
    shown = dict(zip(table.header, table.rows[0], strict=True))
    assert (shown["ends in a loop"].value, shown["repetition rate"].value) == ("1.00", rate)


def test_a_judges_rounding_is_no_difference_between_equal_texts():
    plan = make_plan(gains(0, 1e-7))
    records = sweep_records(plan, lambda job: noisy(job, shared=1), lambda job: str(job.seed))
    assert "every prompt scored the same" in Report(Study(records)).markdown()


def test_an_unfinished_prompt_is_left_out_for_every_setting():
    records = sweep_records(make_plan(gains(0, 1), prompts=3), noisy)
    report = Report(Study(records[:-1]))
    assert len(report.study.samples) == 2
    assert "only 2 of 3 prompts" in report.html()
    with pytest.raises(LabError, match="no prompt is finished"):
        Study(records[:4])


@pytest.mark.filterwarnings("error")
def test_a_sweep_with_nothing_to_measure_still_has_a_report():
    records = sweep_records(make_plan(gains(0, 1), 2, 2), lambda job: None, lambda job: "")
    report = Report(Study(records))
    assert "8 of 8 samples have no score" in report.html()
    assert "nan" not in report.markdown()


def test_seeds_are_shared_by_settings_and_not_by_prompts():
    jobs = list(make_plan(gains(0, 1), prompts=5, seeds=3).jobs())
    assert [job.seed for job in jobs[::2]] == [job.seed for job in jobs[1::2]]
    assert len({job.seed for job in jobs}) == 15 and len({job.id for job in jobs}) == 30


def test_naming_the_baseline():
    samplers = ["a", "a", "b", "b"]
    assert [find_baseline(samplers, name) for name in (None, "a:2", "b", "b:2")] == [0, 1, 2, 3]
    with pytest.raises(LabError, match="a:1 to 2, b:1 to 2"):
        find_baseline(samplers, "b:3")
