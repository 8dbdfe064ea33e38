import numpy as np
import pytest
from sklearn import metrics as reference

from qkzoo.analysis.metrics import reported_auc
from qkzoo.analysis.roc import auc, log_odds, roc


@pytest.mark.parametrize("levels", [1, 3, 20, 10**6])
def test_the_curve_and_its_area_are_scikit_learns_with_any_ties(levels):
    random = np.random.default_rng(levels)
    positive = random.random(300) < 0.3
    score = np.floor((random.random(300) + 0.3 * positive) / 1.3 * levels)
    rates = random.random(200)
    theirs = np.interp(rates, *reference.roc_curve(positive, score)[:2])
    np.testing.assert_allclose(np.interp(rates, *roc(score, positive)), theirs)
    assert auc(score, positive) == pytest.approx(reference.roc_auc_score(positive, score))


def test_log_odds_tell_apart_probabilities_that_round_to_zero_or_one():
    logits = np.array([[0, 50, -3], [0, 5000, -3], [0, 6000, 0], [np.log(3), 0, -1e9]])
    odds = log_odds(logits)
    rest = np.log1p(np.exp(-3))
    np.testing.assert_allclose(odds[:, 1], [50 - rest, 5000 - rest, 6000 - np.log(2), -np.log(3)])
    np.testing.assert_allclose(odds[1:3, 0], [-5000, -6000])


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_the_fast_auc_equals_torchmetrics(scale):
    random = np.random.default_rng(0)
    positive = random.random((3, 500)) < 0.2
    score = (random.normal(size=(3, 500)) + positive).round(1) * scale
    assert auc(score, positive) == pytest.approx(reported_auc(score, positive), abs=1e-6)
