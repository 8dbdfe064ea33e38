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
    winner = logits.argmax(1), np.arange(len(logits))
    odds = logits.T.astype(float, order="C")  # NumPy is slow along a short last axis.
    odds -= odds[winner]
    # Only the winner's probability can be so near 1 that 1 - p has no digits left.
    odds[winner] = -np.inf
    runner_up = odds.max(0)
    losers = np.exp(odds - runner_up)
    total = losers.sum(0)
    odds -= np.log1p((total - losers) * np.exp(runner_up))
    odds[winner] = -(runner_up + np.log(total))
    return odds.T


def auc(score: Array, positive: Array) -> float | None:
    """The share of positive-negative pairs that are in order, or None if there is no pair.

    One sort gives it, where torchmetrics' curve would take seconds in each epoch of many classes.
    """
    positives, ordered = np.sort(score[positive]), np.sort(score, axis=None)
    if not (pairs := len(positives) * (len(ordered) - len(positives))):
        return None
    return _twice_in_order(positives, ordered, ordered.searchsorted(positives)) / 2 / pairs


def class_rankings(scores: Array, members: Array) -> tuple[Array, Array]:
    """Return each class's AUC and average precision, from (classes, N) scores and labels.

    They are NaN without samples of both kinds.
    """
    total, aucs, precisions = scores.shape[1], [], []
    for score, ordered, own in zip(scores, np.sort(scores), members, strict=True):
        (positives := score[own]).sort()
        if (count := len(positives)) in (0, total):
            aucs.append(np.nan)
            precisions.append(np.nan)
            continue
        below = ordered.searchsorted(positives)
        aucs.append(_twice_in_order(positives, ordered, below) / 2 / (count * (total - count)))
        # The mean precision of a cut at each positive's score.
        found = count - positives.searchsorted(positives)
        precisions.append(found @ (1 / (total - below)) / count)
    return np.array(aucs), np.array(precisions)


def _twice_in_order(positives: Array, ordered: Array, below: Array) -> int:
    """Count 2 for each negative below a positive, and 1 for each tie.

    Args:
        ordered: All scores, the positives' included.
        below: How many of those lie below each positive.
    """
    return int((below + ordered.searchsorted(positives, "right")).sum()) - len(positives) ** 2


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
