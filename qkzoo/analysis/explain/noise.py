"""A trained model's metrics under gate noise, and with finite shots."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import torch
from matplotlib.axes import Axes
from tqdm import tqdm

from qkzoo.analysis.explain.exhibit import BLUE, GREY, RED, Exhibit, titled
from qkzoo.analysis.metrics import Metrics
from qkzoo.quantum import QuantumLayer

RATES = (1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
SHOTS = (4, 16, 64, 256, 1024, 4096)
REPEATS = 3
_SHOWN = {"accuracy": BLUE, "balanced_accuracy": GREY, "auc_macro": RED}

Row = dict[str, Any]


def noise_study(
    layers: Sequence[QuantumLayer], score: Callable[[], Metrics], among: str
) -> Exhibit:
    """Score the model under each setting of all its circuits, in place of their own.

    Args:
        layers: The model's circuits, which get their settings back.
        score: Evaluates the model.
        among: Names the samples that ``score`` uses.
    """
    settings: list[tuple[float, int | None]] = [(0, None)]
    settings += [(0, shots) for shots in SHOTS for _ in range(REPEATS)]
    settings += [(rate, None) for rate in RATES]
    own, table, text = [(layer.noise, layer.shots) for layer in layers], [], ""
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            for rate, shots in tqdm(settings, "noise study", delay=2, leave=False):
                for layer in layers:
                    layer.noise = {"gate": {"depolarizing": rate}} if rate else None
                    layer.shots = shots
                table.append({"depolarizing": rate, "shots": shots, **score().scalars})
    except MemoryError as error:
        text = f"The circuit is too wide to simulate with noise: {error}"
    finally:
        for layer, (noise, shots) in zip(layers, own, strict=True):
            layer.noise, layer.shots = noise, shots

    title = f"Noise study on {among}, without retraining"
    if not table:
        return Exhibit(title, text=text)
    figure = titled(title, 9, 3.6)
    left, right = figure.subplots(1, 2, sharey=True)
    _plot(left, table, "depolarizing", "depolarising probability, on a gate's wires after it")
    _plot(right, table, "shots", f"shots (mean and range of {REPEATS} runs)")
    left.set_ylabel("dotted: the ideal circuit")
    right.legend(fontsize=8)
    return Exhibit(title, figure, text, table)


def _plot(axes: Axes, table: list[Row], setting: str, label: str) -> None:
    ideal, values = table[0], sorted({row[setting] for row in table if row[setting]})
    for metric, color in _SHOWN.items():
        if ideal[metric] is not None:
            runs = [[row[metric] for row in table if row[setting] == value] for value in values]
            axes.plot(values, [*map(fmean, runs)], ".-", color=color, label=metric)
            axes.fill_between(values, [*map(min, runs)], [*map(max, runs)], color=color, alpha=0.15)
            axes.axhline(ideal[metric], color=color, linestyle=":", linewidth=1)
    axes.set(xlabel=label, xscale="log" if values else "linear")
