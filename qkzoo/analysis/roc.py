"""Ranks samples by their scores: the ROC curve, and what follows from it.

These take NumPy alone, so that a report needs no torch. One sort gives an AUC, where torchmetrics'
curve takes seconds for each epoch of a many-class problem.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def log_odds(probabilities: Array) -> Array:
    """Each class against the rest: in the probabilities' order, also where they round to 1."""
    rows, winner = np.arange(len(probabilities)), probabilities.argmax(1)
    odds = probabilities.copy()
    odds[rows, winner] = 0
    rest = 1 - probabilities
    rest[rows, winner] = odds.sum(1)
    odds[rows, winner] = probabilities[rows, winner]
    for each in (odds, rest):
        np.log(each.clip(min=np.finfo(float).tiny, out=each), out=each)
    odds -= rest
    return odds


def auc(score: Array, positive: Array) -> float | None:
    """The share of positive-negative pairs that are in order, or None if there is no pair."""
    positives, negatives = np.sort(score[positive]), np.sort(score[~positive])
    if not (pairs := len(positives) * len(negatives)):
        return None
    # A tie counts half.
    ordered = sum(int(negatives.searchsorted(positives, side).sum()) for side in ("left", "right"))
    return ordered / 2 / pairs


def roc(score: Array, positive: Array) -> tuple[Array, Array]:
    """Return the shares of the negatives and of the positives that pass each cut, from 0 to 1.

    Between two corners the curve is a straight line. There must be samples of both kinds.
    """
    cuts = np.unique(score[positive])[::-1]
    shares = []
    for scores in (np.sort(score[~positive]), np.sort(score[positive])):
        below = np.stack([scores.searchsorted(cuts, side) for side in ("right", "left")], 1)
        shares.append(np.concatenate([[0], 1 - below.ravel() / len(scores), [1]]))
    return shares[0], shares[1]


def background_efficiency(score: Array, signal: Array, efficiencies: Array) -> Array:
    """Return the background's share that passes the strictest cuts that keep so much signal."""
    passed, kept = roc(score, signal)
    end = kept.searchsorted(efficiencies - 1e-9)
    along = (efficiencies - kept[end - 1]) / (kept[end] - kept[end - 1])
    return np.asarray(passed[end - 1] + along.clip(max=1) * (passed[end] - passed[end - 1]))
