"""Ranks samples by their scores: the ROC curve, and what follows from it.

These take NumPy alone, so that a report needs no torch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def log_odds(logits: Array) -> Array:
    """Each class against the rest: ordered as the probabilities are, but never saturated."""
    if logits.shape[1] == 2:
        return np.subtract(logits, logits[:, ::-1], dtype=float)
    rows, winner = np.arange(len(logits)), logits.argmax(1)
    odds = logits.astype(float)
    odds -= odds[rows, winner, None]
    # Only the winner's probability can be so near 1 that 1 - p has no digits left.
    odds[rows, winner] = -np.inf
    runner_up = odds.max(1, keepdims=True)
    losers = np.exp(odds - runner_up)
    total = losers.sum(1, keepdims=True)
    odds -= np.log1p((total - losers) * np.exp(runner_up))
    odds[rows, winner] = -(runner_up + np.log(total))[:, 0]
    return odds


def auc(score: Array, positive: Array) -> float | None:
    """The share of positive-negative pairs that are in order, or None if there is no pair.

    One sort gives it, where torchmetrics' curve would take seconds in each epoch of many classes.
    """
    return _in_order(np.sort(score[positive]), np.sort(score[~positive]))[0]


def auc_and_average_precision(score: Array, positive: Array) -> tuple[float, float]:
    """Return both from one sort. They are NaN without samples of both kinds."""
    positives, negatives = np.sort(score[positive]), np.sort(score[~positive])
    share, negatives_below = _in_order(positives, negatives)
    if share is None:
        return np.nan, np.nan
    # The precision of a cut at each positive's score.
    found = len(positives) - positives.searchsorted(positives)
    precisions = found / (found + len(negatives) - negatives_below)
    return share, float(precisions.sum()) / len(positives)


def _in_order(positives: Array, negatives: Array) -> tuple[float | None, Array]:
    """Return the AUC of sorted scores, and how many negatives lie below each positive."""
    below, pairs = negatives.searchsorted(positives), len(positives) * len(negatives)
    ordered = int((below + negatives.searchsorted(positives, "right")).sum())  # A tie counts half.
    return ordered / 2 / pairs if pairs else None, below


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


def class_rocs(logits: Array, labels: Array, rates: Array) -> Array:
    """Return (classes, rates) true positive rates at these false ones; NaN for an absent class."""
    curves = np.full((logits.shape[1], len(rates)), np.nan)
    for k, score in enumerate(log_odds(logits).T):
        if (positive := labels == k).any() and not positive.all():
            curves[k] = np.interp(rates, *roc(score, positive))
    return curves


def background_efficiency(score: Array, signal: Array, efficiencies: Array) -> Array:
    """Return the background's share that passes the strictest cuts that keep so much signal."""
    passed, kept = roc(score, signal)
    end = kept.searchsorted(efficiencies - 1e-9)
    along = (efficiencies - kept[end - 1]) / (kept[end] - kept[end - 1])
    return np.asarray(passed[end - 1] + along.clip(max=1) * (passed[end] - passed[end - 1]))
