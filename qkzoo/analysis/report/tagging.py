"""A study's figures from jet tagging: background rejection, and the features' importances."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qkzoo.analysis.figures import plain
from qkzoo.analysis.report.style import MUTED, PALETTE, grid, legend, panels
from qkzoo.analysis.results import Result
from qkzoo.analysis.roc import Array, background_efficiency, log_odds
from qkzoo.analysis.study import Study

EFFICIENCIES = np.linspace(0.1, 1, 91)
MOST_FEATURES = 24


def rejection_curves(study: Study) -> Figure | None:
    """One over the background's mean efficiency, against the signal's. Only for jets."""
    if "mass_window" not in study.fits[0].data:
        return None
    shown = panels(study)
    figure, stacks = grid(len(shown), 3.6, sharey=True)
    for (title, traces), (axes,) in zip(shown.items(), stacks, strict=True):
        for trace in traces:
            passed = np.mean([_passing(fit) for fit in trace.model.fits], 0)
            axes.plot(EFFICIENCIES[passed > 0], 1 / passed[passed > 0], **trace.line)
        axes.plot(EFFICIENCIES, 1 / EFFICIENCIES, color=MUTED, linestyle=":", linewidth=1)
        axes.set(title=plain(title), xlabel="signal efficiency", ylabel="background rejection")
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelleft=False)
    legend(figure, {trace.label: trace.line for traces in shown.values() for trace in traces})
    return figure


def _passing(fit: Result) -> Array:
    """Return the share of the background that passes, at each of EFFICIENCIES of the signal."""
    test, signal = fit.predictions["test"], fit.decision.positive
    score = log_odds(test.logits)[:, signal]
    return background_efficiency(score, test.labels == signal, EFFICIENCIES)


def importances(study: Study) -> Figure | None:
    """Each forest's importances beside each KAN's attribution, as shares and means over folds."""
    shares = {}
    for model in study.subjects:
        if folds := [each for fit in model.fits if (each := _shares(fit)) is not None]:
            measure = "impurity" if model.is_baseline else "KAN attribution"
            shares[f"{plain(model.name, 30)}: {measure}"] = pd.concat(folds, axis=1).mean(axis=1)
    if not shares:
        return None
    table = pd.DataFrame(shares).fillna(0)
    table = table.loc[table.max(axis=1).nlargest(MOST_FEATURES).index]
    figure, ((axes,),) = grid(1, 0.7 + len(table) * (0.1 + 0.06 * len(shares)), widest=5.4)
    height, lines = 0.8 / len(shares), {}
    for k, name in enumerate(table):
        lines[name] = {"color": PALETTE[k % len(PALETTE)], "linewidth": 5}
        rows = np.arange(len(table)) - 0.4 + (k + 0.5) * height
        axes.barh(rows, table[name], height, color=lines[name]["color"])
    axes.set_yticks(range(len(table)), [plain(name, 24) for name in table.index])
    axes.set(
        xlabel="share" if len(shares) > 1 else f"share ({name})", ylim=(len(table) - 0.5, -0.5)
    )
    axes.grid(False, axis="y")
    legend(figure, lines)
    return figure


def _shares(fit: Result) -> pd.Series | None:
    """Those of the first stage that has any: a KAN before pruning has seen every feature."""
    for stage in (*fit.stages.values(), fit):
        if stage.importances:
            values = pd.Series(stage.importances)
            return values / (values.sum() or 1)
    return None
