"""Figures of how models learn and predict: learning curves, ROC, confusion and calibration."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qkzoo.analysis.figures import plain
from qkzoo.analysis.metric_list import DEFAULT_METRIC, METRICS
from qkzoo.analysis.report.style import (
    INK,
    MUTED,
    PALETTE,
    WIDTH,
    DrawnModel,
    across,
    grid,
    legend,
    panels,
)
from qkzoo.analysis.roc import Array, class_rocs
from qkzoo.analysis.study import Model, Study

RATES = np.linspace(0, 1, 151) ** 2  # false positive rates, densest where good models differ
MOST_NAMED, MOST_COUNTED = 30, 12  # classes, for a confusion matrix to show names and counts


def learning_curves(study: Study) -> Figure | None:
    trained = {
        title: kept
        for title, traces in panels(study).items()
        if (kept := [t for t in traces if "train_loss" in t.model.fits[0].history])
    }
    if not trained:
        return None
    # A history of format 1 lacks the newer metrics.
    is_noted = any(f"val_{study.metric}" in model.fits[0].history for model in study.models)
    metric = study.metric if is_noted else DEFAULT_METRIC
    columns = {
        "train_loss": "training loss",
        f"val_{metric}": f"validation {METRICS[metric].label}",
    }
    figure, stacks = grid(len(trained), 3.2 if len(trained) == 1 else 2.3, each=2, widest=5)
    for (title, traces), stack in zip(trained.items(), stacks, strict=True):
        stack[0].set_title(plain(title))
        for axes, (column, label) in zip(stack, columns.items(), strict=True):
            for trace in traces:
                folds = pd.concat(
                    [fit.history.reindex(columns=[column]) for fit in trace.model.fits], axis=1
                )
                # Once most folds have stopped early, the mean would be that of the slow ones.
                folds = folds.dropna(thresh=(folds.shape[1] + 1) // 2)
                epochs, marker = folds.index + 1, "o" if len(folds) == 1 else ""
                axes.plot(epochs, folds.mean(axis=1), marker=marker, **trace.line)
                if trace.bold and folds.shape[1] > 1:
                    band = folds.min(axis=1), folds.max(axis=1)
                    axes.fill_between(epochs, *band, color=trace.colour, alpha=0.1, linewidth=0)
            if sum(trace.bold for trace in traces) == 1:
                for epoch in np.flatnonzero(np.diff(traces[0].model.fits[0].history["stage"])):
                    axes.axvline(epoch + 1.5, color=MUTED, linestyle=":", linewidth=1)
            axes.set(xlabel="epoch", ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    legend(figure, _lines(trained.values()))
    return figure


def roc_curves(study: Study) -> Figure | None:
    labels = "false positive rate", "true positive rate"
    names = study.fits[0].class_names
    if np.isnan(study.models[0].scores("auc_macro")).all():
        return None
    has_positive = study.fits[0].decision.positive is not None
    if len(study.models) > 1 or has_positive or len(names) > len(PALETTE):
        return _unit_squares(study, labels, lambda model: _from_origin(_mean(mean_rocs(model))))
    figure, ((axes,),) = grid(1, 3.9)
    lines: dict[str, dict[str, Any]] = {}
    for name, colour, curve in zip(names, PALETTE, mean_rocs(study.models[0]), strict=False):
        lines[name] = {"color": colour, "linewidth": 1.3}
        axes.plot(*_from_origin(curve), **lines[name])
    axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=1)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend(figure, lines)
    return figure


def calibration(study: Study) -> Figure:
    labels = "probability given to the predicted class", "share that is right"
    if (positive := study.fits[0].decision.positive) is not None:
        name = plain(study.fits[0].class_names[positive], 18)
        labels = f"probability given to {name}", "share that is of that class"
    return _unit_squares(study, labels, reliability, marker="o", markersize=3.5)


def confusion_matrices(study: Study) -> Figure:
    names = [plain(name, 18) for name in study.fits[0].class_names]
    count = len(study.subjects)
    side = min(4.6, WIDTH / across(count), 2.4 + 0.3 * len(names))
    wordy = 0.085 * max(map(len, names)) * len(names) > side - 0.5  # too long to lie flat
    figure, stacks = grid(count, side - 0.3 + 0.5 * wordy, widest=side + 0.5 * wordy, sharey=True)
    for model, (axes,) in zip(study.subjects, stacks, strict=True):
        counts = np.sum([fit.test_metrics["confusion_matrix"] for fit in model.fits], axis=0)
        shares = counts / counts.sum(1, keepdims=True).clip(min=1)
        # The root lets a few errors show beside a full diagonal.
        axes.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.grid(False)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.set(title=plain(model.name) if len(study.models) > 1 else "", xlabel="predicted class")
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("true class")
        if len(names) <= MOST_NAMED:
            slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks(range(len(names)), names, **(slant if wordy else {}))
            axes.set_yticks(range(len(names)), names)
        if len(names) <= MOST_COUNTED:
            size = min(10, 80 * side / len(names) / max(len(str(counts.max())), 3))
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.35 else INK
                text = axes.text(column, row, str(counts[row, column]), color=colour, size=size)
                text.set(ha="center", va="center", in_layout=False)
    return figure


def mean_rocs(model: Model) -> Array:
    """Return each class's true positive rate at RATES, as a mean over the folds that have it.

    Where there is a positive class, only its curve is returned.
    """
    tests = (fit.predictions["test"] for fit in model.fits)
    curves = np.stack([class_rocs(test.logits, test.labels, RATES) for test in tests])
    positive = model.fits[0].decision.positive
    return _mean(curves if positive is None else curves[:, [positive]])


def reliability(model: Model) -> tuple[Array, Array]:
    """Return the mean probability, and how often it came true, in each tenth that has samples.

    It is the positive class's probability or, without such a class, the most probable one's.
    """
    probabilities = np.concatenate([fit.predictions["test"].probabilities for fit in model.fits])
    labels = np.concatenate([fit.predictions["test"].labels for fit in model.fits])
    confidence, right = probabilities.max(1), probabilities.argmax(1) == labels
    if (positive := model.fits[0].decision.positive) is not None:
        confidence, right = probabilities[:, positive], labels == positive
    bins = (confidence * 10).astype(int).clip(max=9)
    counts = np.bincount(bins)
    kept = counts >= min(10, counts.max())  # The share of a handful is noise.
    sure, accurate = (np.bincount(bins, each)[kept] / counts[kept] for each in (confidence, right))
    return sure, accurate


def _unit_squares(
    study: Study,
    labels: tuple[str, str],
    curve: Callable[[Model], tuple[Array, Array]],
    **marks: Any,
) -> Figure:
    """Draw a curve of each model beside the diagonal."""
    groups = panels(study)
    figure, stacks = grid(len(groups), 3.9 if len(groups) < 3 else 3, sharex=True, sharey=True)
    points = {model: curve(model) for model in study.models}
    for (title, traces), (axes,) in zip(groups.items(), stacks, strict=True):
        axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=1)
        for trace in traces:
            axes.plot(*points[trace.model], **trace.line, **marks)
        axes.set(title=plain(title), xlabel=labels[0], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(labels[1])
    legend(figure, _lines(groups.values()))
    return figure


def _lines(groups: Iterable[list[DrawnModel]]) -> dict[str, dict[str, Any]]:
    traces = sorted((t for traces in groups for t in traces), key=lambda t: t.model.is_baseline)
    return {trace.label: trace.line for trace in traces}


def _from_origin(rates: Array) -> tuple[Array, Array]:
    return np.append(0, RATES), np.append(0, rates)


def _mean(curves: Array) -> Array:
    """Average along the first axis, over the curves that are defined."""
    with np.errstate(invalid="ignore"):
        mean: Array = np.nansum(curves, axis=0) / np.isfinite(curves).sum(0)
    return mean
