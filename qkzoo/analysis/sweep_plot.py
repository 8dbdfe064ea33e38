"""Plots a sweep's objective against each of its parameters."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure


def plot_sweep(trials: Sequence[tuple[dict[str, Any], float]], metric: str) -> Figure:
    """Draw one panel for each parameter, from the trials' parameters and values."""
    names = list(trials[0][0])
    figure = Figure((0.6 + 3.2 * len(names), 3.4), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    values = [value for _, value in trials]
    for name, panel in zip(names, panels, strict=True):
        settings = [parameters[name] for parameters, _ in trials]
        if all(type(setting) in (int, float) for setting in settings):
            panel.scatter(settings, values)
            if 0 < 20 * min(settings) < max(settings):
                panel.set_xscale("log")
        else:
            labels = list(dict.fromkeys(map(str, settings)))
            panel.scatter([labels.index(str(setting)) for setting in settings], values)
            panel.set_xticks(range(len(labels)), labels, rotation=30, ha="right", parse_math=False)
        panel.set_xlabel(name, parse_math=False)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel(metric, parse_math=False)
    return figure
