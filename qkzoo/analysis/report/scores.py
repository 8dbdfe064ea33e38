"""Figures of the primary metric: differences, the spread over folds, and against model size."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from qkzoo.analysis.comparison import Family
from qkzoo.analysis.figures import plain
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.report.style import (
    INK,
    MUTED,
    VERDICTS,
    WIDTH,
    colours,
    drawn,
    legend,
)
from qkzoo.analysis.study import Model, Study
from qkzoo.analysis.tables import ordered


def differences(study: Study, families: Sequence[Family]) -> Figure | None:
    rows = [each for family in families for each in family.comparisons if drawn([each.other])]
    if not rows:
        return None
    names = (
        f"{plain(r.model.name, 32)} \N{MINUS SIGN} {plain(r.role or r.other.name, 32)}"
        for r in rows
    )
    figure, axes = _rows(list(names), f"difference in test {METRICS[study.metric].label}")
    for k, row in enumerate(rows):
        finding, colour = row.finding, VERDICTS[row.finding.verdict]
        axes.plot([finding.low, finding.high], [k, k], color=colour, linewidth=2)
        axes.plot(finding.difference, k, "o", color=colour)
    axes.axvline(0, color=INK, linewidth=1)
    legend(figure, {name: {"color": colour, "marker": "o"} for name, colour in VERDICTS.items()})
    return figure


def fold_spread(study: Study) -> Figure | None:
    if len(study.fits) < 2:
        return None
    models, colour = drawn(ordered(study)), colours(study)
    figure, axes = _rows(
        [plain(model.name) for model in models], f"test {METRICS[study.metric].label}"
    )
    heights = np.linspace(-0.2, 0.2, len(study.fits))  # A fold has the same one in every row.
    for k, model in enumerate(models):
        scores = model.scores(study.metric)
        axes.plot(scores, k + heights, alpha=0.8, **_marker(model, colour[model], 5))
        axes.plot([pd.Series(scores).mean()] * 2, [k - 0.34, k + 0.34], color=INK, linewidth=1.8)
    return figure


def against_size(study: Study) -> Figure | None:
    sizes = {model: size for model in ordered(study) if (size := model.size.parameters)}
    if not sizes or len(study.models) < 2:
        return None
    figure, axes = _scatter(study, sizes, "parameters")
    axes.set_xscale("log")
    low, high = min(sizes.values()) / 1.6, max(sizes.values()) * 1.6
    axes.set_xlim(low, high)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def against_backbones(study: Study) -> Figure | None:
    counts = {model: count for model in ordered(study) if (count := model.size.backbones)}
    if len(counts) < 2:
        return None
    # Models with the same n stand side by side.
    rank = pd.Series(counts.values()).to_frame("n").groupby("n")["n"]
    offsets = (rank.cumcount() - (rank.transform("size") - 1) / 2) / rank.transform("size")
    positions = {
        m: n + 0.5 * offset for (m, n), offset in zip(counts.items(), offsets, strict=True)
    }
    figure, axes = _scatter(study, positions, "backbones, n")
    axes.set_xticks(sorted(set(counts.values())))
    axes.set_xlim(min(counts.values()) - 1, max(counts.values()) + 1)
    return figure


def _rows(names: Sequence[str], label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, 0.9 + 0.27 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    return figure, axes


def _scatter(study: Study, positions: Mapping[Model, float], label: str) -> tuple[Figure, Axes]:
    """Plot each model's mean and 95% interval, and each baseline's mean as a level."""
    figure = Figure(figsize=(WIDTH, 3.8), layout="constrained")
    axes, colour = figure.subplots(), colours(study)
    lines: dict[str, dict[str, Any]] = {}
    shapes = cycle("s^DvP")
    for model, position in positions.items():
        scores = pd.Series(model.scores(study.metric))
        line = lines[model.name] = _marker(model, colour[model], 7)
        line["marker"] = next(shapes) if model.is_control else "o"
        interval = model.intervals[study.metric]
        spread = np.abs(np.array(interval) - scores.mean())[:, None] if interval else None
        axes.errorbar(
            position, scores.mean(), spread, elinewidth=1, zorder=4 - model.is_control, **line
        )
    baselines = [model for model in drawn(ordered(study)) if model.is_baseline]
    for model, dashes in zip(baselines, cycle(["--", ":", "-.", (0, (8, 3))])):
        line = lines[model.name] = {"color": MUTED, "linestyle": dashes, "linewidth": 1}
        axes.axhline(pd.Series(model.scores(study.metric)).mean(), zorder=1.8, **line)
    axes.set(xlabel=label, ylabel=f"test {METRICS[study.metric].label}")
    legend(figure, lines)
    return figure, axes


def _marker(model: Model, colour: str, size: float) -> dict[str, Any]:
    """A control's marker is hollow."""
    face = "white" if model.is_control else colour
    return {"color": colour, "marker": "o", "mfc": face, "markersize": size, "linestyle": ""}
