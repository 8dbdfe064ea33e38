import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from statsmodels.stats.power import TTestPower

from qkzoo.analysis.bootstrap import resample, weighted
from qkzoo.analysis.decision import Decision
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.scores import Scores
from qkzoo.analysis.statistics import Estimate, bootstrap_t, judge, paired_t

DIFFERENCES = np.array([0.02, -0.01, 0.03, 0.025, 0.01])


@pytest.fixture(scope="module")
def simulation():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "significance.py"))


def test_the_plain_test_is_scipys():
    estimate, expected = paired_t(DIFFERENCES, 0.01), stats.ttest_1samp(DIFFERENCES, 0)
    assert estimate.p_value == pytest.approx(expected.pvalue)
    assert estimate.interval() == pytest.approx(expected.confidence_interval())


def test_the_correction_is_nadeau_and_bengios():
    t = DIFFERENCES.mean() / np.sqrt((1 / 5 + 1 / 4) * DIFFERENCES.var(ddof=1))
    assert paired_t(DIFFERENCES, 0.01, 1 / 4).p_value == pytest.approx(2 * stats.t.sf(t, 4))


@pytest.mark.parametrize("others", [0, 4])
def test_the_detectable_difference_has_the_stated_power_at_holms_level(others):
    finding = judge([paired_t(DIFFERENCES, 0.01)] * (1 + others))[0]
    effect = finding.detectable / DIFFERENCES.std(ddof=1)
    assert TTestPower().power(effect, 5, 0.05 / (1 + others)) == pytest.approx(0.8, abs=1e-3)


def test_holm_steps_down_and_a_lower_loss_is_better():
    shifts = stats.t.isf(np.array([0.04, 0.01, 0.02, 0.03]) / 2, 9) * [1, -1, 1, 1]
    family = [Estimate(shift, 1, 9) for shift in shifts]
    findings = judge(family)
    assert [finding.p_holm for finding in findings] == pytest.approx([0.06, 0.04, 0.06, 0.06])
    assert [finding.verdict[:2] for finding in findings] == ["no", "wo", "no", "no"]
    assert judge(family, higher_is_better=False)[1].verdict == "better"


@pytest.mark.parametrize(("gap", "verdict"), [(0, "no"), (0.01, "no"), (0.5, "better")])
def test_equal_differences_are_no_certainty(gap, verdict):
    (finding,) = judge([paired_t(np.full(2, gap), resolution=0.01, overlap=1)])
    assert finding.verdict.startswith(verdict)
    assert finding.low < gap < finding.high


@pytest.mark.parametrize(
    ("classes", "decision"),
    [(2, Decision(1)), (2, Decision(0, 0.3)), (4, Decision()), (4, Decision(3, -1.0))],
)
def test_a_weighted_metric_is_the_metric_of_the_repeated_samples(classes, decision):
    random = np.random.default_rng(0)
    logits = random.normal(size=(25, classes))[random.integers(25, size=60)]  # with ties
    logits[logits[:, 0] > 0.5] *= 2000  # and with probabilities that round to 1
    labels, weights = random.integers(classes, size=60), random.poisson(1, (60, 3))
    weights[labels == 3, 0] = 0  # A resample lacks a class.
    with np.errstate(invalid="ignore"):
        values = weighted(list(METRICS), labels, logits, decision)(weights.astype(np.float32))
    for value, counts in zip(values.T, weights.T, strict=True):
        rows = np.arange(60).repeat(counts)
        scores = Scores(*map(torch.from_numpy, (logits[rows], labels[rows], rows)))
        expected = compute_metrics(scores, "abcd"[:classes], decision).scalars
        np.testing.assert_allclose(value, np.array(list(expected.values()), float), atol=1e-6)


def predictions_that_are(right):
    return np.stack([right, ~right], axis=-1).astype(float)


def test_the_bootstrap_finds_the_binomial_error_and_keeps_groups_together():
    right, labels = np.arange(100) < 70, np.zeros(400, int)
    copies = predictions_that_are(right.repeat(4))[None]
    alone, grouped = (
        resample("accuracy", labels, copies, groups).std()
        for groups in (None, np.arange(100).repeat(4))
    )
    assert alone == pytest.approx(np.sqrt(0.7 * 0.3 / 400), rel=0.06)
    assert grouped == pytest.approx(np.sqrt(0.7 * 0.3 / 100), rel=0.06)


def test_the_bootstrap_is_paired():
    labels, one, other = np.zeros(400, int), np.arange(400) < 200, np.arange(400) < 196
    first, second = (
        resample("accuracy", labels, predictions_that_are(right)[None]) for right in (one, other)
    )
    assert (first - second).std() == pytest.approx(np.sqrt(0.01 * 0.99 / 400), rel=0.06)


def test_where_only_folds_vary_the_bootstrap_is_the_t_test():
    right = np.array([True, True, False, True, False])
    probabilities = predictions_that_are(right[:, None].repeat(20, axis=1))
    found = bootstrap_t(right * 1.0, resample("accuracy", np.zeros(20, int), probabilities), 0.05)
    expected = paired_t(right * 1.0, 0.05)
    assert found.error == pytest.approx(expected.error, rel=0.05)
    assert found.freedom == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("design", range(4))
def test_equal_models_are_seldom_called_different_and_a_real_gap_is_found(simulation, design):
    design, learner = simulation["DESIGNS"][design], simulation["noisy_centroid"]
    alone, _ = simulation["false_alarms"](design, learner, 60)
    assert 0.003 < alone < 0.09
    gap, found, detectable = simulation["power"](design, 0.3, learner, 15)
    assert gap > detectable
    assert found >= 0.8


def test_the_simulation_catches_an_uncorrected_test(simulation):
    uncorrected = simulation["DESIGNS"][4]
    assert simulation["false_alarms"](uncorrected, simulation["centroid"], 30)[0] > 0.15
