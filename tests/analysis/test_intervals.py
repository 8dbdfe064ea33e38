import runpy
from pathlib import Path

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.intervals import score_intervals
from qkzoo.analysis.quick_metrics import quick_metrics
from qkzoo.analysis.results import DataRecord, Predictions, Result


@pytest.fixture(scope="module")
def simulation():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "intervals.py"))


def fit_that_is(right, labels, groups=None):
    logits = np.eye(2)[np.where(right, labels, 1 - labels)]
    part = Predictions(np.arange(len(labels)), labels, logits, Decision(1))
    metrics = {"test": quick_metrics(labels, logits, part.decision)}
    return Result({}, metrics, {"test": part}, DataRecord(test_groups=groups))


@pytest.mark.parametrize("hits", [70, 97, 100])
def test_one_fits_accuracy_has_about_jeffreys_interval(hits):
    fit = fit_that_is(np.arange(100) < hits, np.arange(100) % 2)
    expected = proportion_confint(hits, 100, method="jeffreys")
    assert score_intervals([fit])["accuracy"] == pytest.approx(expected, abs=0.008)


def test_a_perfect_sensitivity_rests_on_the_positives_alone():
    intervals = score_intervals([fit_that_is(np.ones(200, bool), (np.arange(200) < 10) * 1)])
    assert intervals["sensitivity"] == pytest.approx((0.78, 1), abs=0.02)
    assert intervals["specificity"] == pytest.approx((0.987, 1), abs=0.002)


def test_neither_folds_on_one_test_split_nor_copies_in_a_group_pass_for_more_data():
    right, labels = np.arange(100) < 70, np.arange(100) % 2
    once = score_intervals([fit_that_is(right, labels)])["accuracy"]
    shared = [fit_that_is(right, labels)] * 5
    grouped = [fit_that_is(right.repeat(4), labels.repeat(4), np.arange(100).repeat(4).tolist())]
    for fits in (shared, grouped):
        assert score_intervals(fits)["accuracy"] == pytest.approx(once)


def test_an_undefined_metric_or_a_single_group_has_no_interval():
    right, labels = np.arange(10) < 7, np.zeros(10, int)
    intervals = score_intervals([fit_that_is(right, labels)])
    assert (intervals["auc_macro"], intervals["sensitivity"]) == (None, None)
    assert set(score_intervals([fit_that_is(right, labels, [3] * 10)]).values()) == {None}


@pytest.mark.parametrize("design", [2, 4, 5, 6])
def test_the_interval_holds_the_truth_about_as_often_as_it_says(simulation, design):
    design, learner = simulation["DESIGNS"][design], simulation["LEARNERS"][1]
    shares, _ = simulation["coverage"](design, learner, 30, ["auc_macro", "accuracy", "brier"])
    assert shares.mean() >= 0.88
