import numpy as np
import pytest
from sklearn import metrics as reference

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


def test_log_odds_tell_apart_probabilities_that_round_to_one():
    odds = log_odds(np.array([[1e-20, 1.0], [1e-30, 1.0], [0.75, 0.25]]))
    np.testing.assert_allclose(odds[:, 1], np.log([1e20, 1e30, 1 / 3]))
