"""Recomputes metrics on resamples of the test samples, and of the folds that share them.

A resample is a weight for each sample: how often it was drawn. So scores are sorted once, and a
batch of resamples costs one cumulative sum or one matrix product.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from qkzoo.analysis import formulas
from qkzoo.analysis.decision import Decision
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.quick_metrics import odds_and_truth
from qkzoo.analysis.roc import Array

Weighted = Callable[[Array], Array]  # weights (N, resamples) -> values (..., resamples)

BATCH = 2**19  # weights at a time, which stay in the cache
_POOLED = ("auc_micro", "loss", "brier", "calibration_error")  # No count or class gives these.
_FEWEST_RESAMPLES = 200
_WORK = 1e8  # A large test split gets fewer resamples, to score about this many logits.


def resample(
    metric: str,
    labels: Array,
    logits: Array,
    groups: Array | None = None,
    most: int = 2000,
    decisions: Sequence[Decision] | None = None,
) -> Array:
    """Return the metric's mean over the folds, in each resample of both samples and folds.

    The draws depend on the shapes alone, so two models' results are paired.

    Args:
        metric: A key of ``metrics.json``.
        labels: (N,)
        logits: (folds, N, classes)
        groups: (N,) values; samples with the same one are drawn together.
        most: The number of resamples, unless the split is large.
        decisions: Each fold's class of interest and threshold, if not the default ones.
    """
    from scipy.stats import bootstrap

    units = np.unique(np.arange(len(labels)) if groups is None else groups, return_inverse=True)[1]
    decisions = decisions or [Decision(1 if logits.shape[2] == 2 else None)] * len(logits)
    folds = [weighted([metric], labels, *fold) for fold in zip(logits, decisions, strict=True)]
    count = int(units.max()) + 1

    def statistic(drawn_units: Array, drawn_folds: Array | None = None, axis: int = -1) -> Array:
        drawn = np.atleast_2d(drawn_units).T  # (units, resamples)
        cells = drawn * drawn.shape[1] + np.arange(drawn.shape[1])
        times = np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape)
        weights = times.astype(np.float32)[units]
        values = np.stack([fold(weights)[0] for fold in folds], axis=1)  # (resamples, folds)
        if drawn_folds is not None:
            values = np.take_along_axis(values, np.atleast_2d(drawn_folds), axis=1)
        means: Array = values.mean(1).reshape(drawn_units.shape[:-1])
        return means

    data = [np.arange(count), np.arange(len(folds))][: 1 + (len(folds) > 1)]
    with np.errstate(invalid="ignore"):  # A resample may lack a class.
        result = bootstrap(
            data,
            statistic,
            n_resamples=int(np.clip(_WORK / logits.size, _FEWEST_RESAMPLES, most)),
            batch=max(BATCH // len(labels), 8),
            method="percentile",
            rng=0,
        )
    distribution: Array = result.bootstrap_distribution
    return distribution


def weighted(metrics: Sequence[str], labels: Array, logits: Array, decision: Decision) -> Weighted:
    """Return one fold's (metrics, resamples) values, as a function of the samples' weights."""
    (count, classes), positive = logits.shape, decision.positive
    odds, truth = odds_and_truth(labels, logits)
    predicted = decision.predict(logits)
    # A sample counts for its label, for its prediction and, if they agree, for the hits.
    cells = np.stack([labels, classes + predicted, 2 * classes + labels], axis=1)
    marks = np.column_stack([np.ones((count, 2)), labels == predicted])
    tally = _sums(cells, marks, 3 * classes)
    ranked = _class_rankings({METRICS[name].class_score for name in metrics}, odds, truth, positive)
    pooled = {name: _pooled(name, odds, truth, positive) for name in metrics if name in _POOLED}

    def values(weights: Array) -> Array:
        support, called, hits = np.split(tally @ weights, 3)  # each (classes, resamples)
        by_class = formulas.class_rates(support, called, hits)
        for score, scorers in ranked.items():
            by_class[score] = np.full(support.shape, np.nan)
            for k, scorer in scorers.items():
                by_class[score][k] = scorer(weights)
        found = formulas.from_classes(by_class, support > 0, positive)
        found["accuracy"] = hits.sum(0) / support.sum(0)
        found["mcc"] = formulas.matthews(support, called, hits, positive)
        found |= {name: scorer(weights) for name, scorer in pooled.items()}
        return np.array([found[name] for name in metrics])

    return values


def _class_rankings(
    wanted: set[str | None], odds: Array, truth: Array, positive: int | None
) -> dict[str, dict[int, Weighted]]:
    """Return the wanted scores that rank the samples, each for the classes that it needs."""
    rankings, every_class = {}, range(len(odds))
    if "auc" in wanted:
        sides = [1] if len(odds) == 2 else every_class  # Two classes have the same AUC.
        rankings["auc"] = {k: _auc(odds[k], truth[k], np.arange(odds.shape[1])) for k in sides}
    if "average_precision" in wanted:
        sides = every_class if positive is None else [positive]
        rankings["average_precision"] = {k: _average_precision(odds[k], truth[k]) for k in sides}
    return rankings


def _pooled(metric: str, odds: Array, truth: Array, positive: int | None) -> Weighted:
    """Return one of _POOLED."""
    if metric == "auc_micro":
        return _auc(odds.ravel(), truth.ravel(), np.tile(np.arange(odds.shape[1]), len(odds)))
    if metric == "calibration_error":
        confidence, came_true = formulas.confidences(odds, truth, positive)
        bins = formulas.calibration_bins(confidence)
        gaps = _sums(bins, came_true - confidence, formulas.CALIBRATION_BINS)
        return lambda weights: np.abs(gaps @ weights).sum(0) / weights.sum(0)
    if metric == "brier":
        errors = formulas.squared_errors(odds, truth, positive)
    else:
        errors = formulas.losses(odds, truth.argmax(0))
    return lambda weights: errors @ weights / weights.sum(0)


def _sums(cells: Array, values: Array, size: int) -> sparse.csc_array:
    """Return the matrix that adds the samples' weighted values into their cells, of ``size``.

    ``cells`` and ``values`` are (N,), or (N, k) for k of each a sample.
    """
    starts = np.arange(len(cells) + 1) * (cells.size // len(cells))
    return sparse.csc_array((values.ravel(), cells.ravel(), starts), shape=(size, len(cells)))


def _average_precision(score: Array, positive: Array) -> Weighted:
    """The mean, over the positives, of the precision of a cut at their score."""
    cuts = np.unique(score[positive])
    first_passed = len(cuts) - cuts.searchsorted(score, "right")  # from the strictest cut on
    size = len(cuts) + 1  # The last cell is for the samples that pass no cut.
    tally = _sums(first_passed + size * positive, np.ones(len(score), np.float32), 2 * size)

    def average_precision(weights: Array) -> Array:
        negatives, positives = np.split(tally @ weights, 2)
        found, false_alarms = positives.cumsum(0, dtype=float), negatives.cumsum(0, dtype=float)
        precisions = found / np.maximum(found + false_alarms, 1)
        mean = np.einsum("ij,ij->j", positives, precisions) / found[-1]
        return np.where(false_alarms[-1] > 0, mean, np.nan)

    return average_precision


def _auc(score: Array, positive: Array, rows: Array) -> Weighted:
    """The share of positive-negative pairs that are in order. ``rows`` are the scores' samples."""
    order = np.argsort(score[~positive])
    negatives, positives = rows[~positive][order], rows[positive]
    below, not_above = (
        np.searchsorted(score[~positive][order], score[positive], side)
        for side in ("left", "right")
    )
    # Only the total weight between neighbouring positives counts.
    cuts = np.unique(np.concatenate([[0], below, not_above, [len(negatives)]]))
    below, not_above = np.searchsorted(cuts, below), np.searchsorted(cuts, not_above)
    runs = sparse.csr_array(
        (np.ones(len(negatives), np.float32), negatives, np.append(0, cuts)),
        shape=(len(cuts), rows.max() + 1),
    )

    def auc(weights: Array) -> Array:
        totals, own = (runs @ weights).cumsum(0, dtype=float), weights[positives]
        in_order = np.einsum("ij,ij->j", own, totals[below] + totals[not_above]) / 2
        share: Array = in_order / (own.sum(0) * totals[-1])
        return share

    return auc
