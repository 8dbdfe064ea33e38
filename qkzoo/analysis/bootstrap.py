"""Resamples one shared test split and the folds scored on it, and recomputes a metric.

A resample is a weight for each sample: how often it was drawn. So scores are sorted once, and a
batch of resamples costs one cumulative sum or one matrix product.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.roc import Array, log_odds

Weighted = Callable[[Array], Array]  # weights (N, resamples) -> the metric, (resamples,)

_FEWEST_RESAMPLES = 200
_WORK = 1e8  # A large test split gets fewer resamples, to score about this many logits.
_BATCH = 2**19  # weights at a time, which stay in the cache


def resample(
    metric: str, labels: Array, logits: Array, groups: Array | None = None, most: int = 2000
) -> Array:
    """Return the metric's mean over the folds, in each resample of both samples and folds.

    The draws depend on the shapes alone, so two models' results are paired.

    Args:
        metric: A key of ``metrics.json``.
        labels: (N,)
        logits: (folds, N, classes)
        groups: (N,) values; samples with the same one are drawn together.
        most: The number of resamples, unless the split is large.
    """
    from scipy.stats import bootstrap

    units = np.unique(np.arange(len(labels)) if groups is None else groups, return_inverse=True)[1]
    folds = [weighted(metric, labels, each) for each in logits]
    count = int(units.max()) + 1

    def statistic(drawn_units: Array, drawn_folds: Array | None = None, axis: int = -1) -> Array:
        drawn = np.atleast_2d(drawn_units).T  # (units, resamples)
        cells = drawn * drawn.shape[1] + np.arange(drawn.shape[1])
        times = np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape)
        weights = times.astype(np.float32)[units]
        values = np.stack([fold(weights) for fold in folds], axis=1)  # (resamples, folds)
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
            batch=max(_BATCH // len(labels), 8),
            method="percentile",
            rng=0,
        )
    distribution: Array = result.bootstrap_distribution
    return distribution


def weighted(metric: str, labels: Array, logits: Array) -> Weighted:
    """Return one fold's metric as a function of the samples' weights."""
    count, classes = logits.shape
    truth = labels[:, None] == np.arange(classes)
    if metric == "loss":
        losses = -special.log_softmax(logits.astype(float), axis=1)[truth]
        return lambda weights: losses @ weights / weights.sum(0)
    if metric == "auc_micro":
        rows = np.arange(count).repeat(classes)
        return _auc(log_odds(logits).ravel(), truth.ravel(), rows)
    if (mean_of := METRICS[metric].mean_of) == "auc":
        odds = log_odds(logits)
        sides = [1] if classes == 2 else range(classes)  # Two classes have the same AUC.
        aucs = [_auc(odds[:, k], truth[:, k], np.arange(count)) for k in sides]
        return lambda weights: _macro(np.stack([auc(weights) for auc in aucs]))
    chosen = logits.argmax(1)[:, None] == np.arange(classes)
    tally = sparse.csr_array(np.hstack([truth, chosen, truth & chosen]).T, dtype=float)

    def from_counts(weights: Array) -> Array:
        support, called, hits = np.split(tally @ weights, 3)  # each (classes, resamples)
        if metric == "accuracy":
            accuracy: Array = hits.sum(0) / support.sum(0)
            return accuracy
        out_of = {"recall": support, "precision": called, "f1": (support + called) / 2}[
            str(mean_of)
        ]
        return _macro(np.where(support > 0, hits / out_of.clip(min=0.5), np.nan))

    return from_counts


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


def _macro(values: Array) -> Array:
    mean: Array = np.nansum(values, axis=0) / np.isfinite(values).sum(0)
    return mean
