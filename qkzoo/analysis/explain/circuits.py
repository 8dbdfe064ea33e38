"""A circuit's drawing, and the size of its gradients layer by layer."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from qkzoo.analysis.explain.exhibit import BLUE, GREY, RED, Exhibit, titled
from qkzoo.quantum import QuantumLayer

_WIRES, _COLUMNS = 12, 26  # the most that a figure shows
_TEXT_GATES = 1000  # the most that the text draws
_DRAWS = 32


def circuit_drawing(name: str, layer: QuantumLayer, inputs: Tensor) -> Exhibit:
    """Draw the start of the circuit. The text has the gate counts, and all of a small circuit."""
    from qkzoo.quantum.inspection import count_gates  # It imports PennyLane.

    tape = layer.tape(inputs[0])
    kinds, depth = count_gates(tape)
    gates, parameters = sum(kinds.values()), sum(w.numel() for w in layer.qnode_weights.values())
    size = f"{len(tape.wires)} wires, {gates:,} gates, depth {depth:,}"
    title = f"Circuit {name}: {size}, {parameters:,} parameters"
    counts = ", ".join(f"{count:,} {gate}" for gate, count in kinds.items())
    text = f"{size}\nGates: {counts}\nNoise: {layer.noise}\nShots: {layer.shots}"
    if gates <= _TEXT_GATES:
        text += f"\n\n{layer.draw(inputs)}"

    wires = sorted(tape.wires, key=lambda wire: (len(str(wire)), str(wire)))[:_WIRES]
    placed = list(_placed(tape.operations, {wire: row for row, wire in enumerate(wires)}))
    columns = 1 + max((column for column, _, _ in placed), default=0)
    figure = titled(title, 1 + 0.4 * columns, 1.1 + 0.36 * len(wires))
    axes = figure.add_subplot(xlim=(-0.7, columns), ylim=(len(wires) - 0.5, -0.5), frame_on=False)
    axes.hlines(range(len(wires)), -0.7, columns, GREY, linewidth=0.8)
    _draw_gates(axes, placed)
    axes.set_yticks(range(len(wires)), map(str, wires), parse_math=False)
    axes.set_xticks([])
    axes.tick_params(length=0)
    shown = f"{len(placed):,} of the gates are shown.\n" if len(placed) < gates else ""
    axes.set_xlabel(f"{shown}In all: {counts}", fontsize=8, parse_math=False, wrap=True)
    return Exhibit(title, figure, text)


def _placed(operations: list[Any], rows: dict[Any, int]) -> Iterator[tuple[int, list[int], Any]]:
    """Yield the column and rows of each gate, up to where it would leave the figure."""
    from qkzoo.quantum.noise.channels import expanded  # It imports PennyLane.

    free: dict[int, int] = defaultdict(int)
    for op in expanded(operations):
        inside = [rows[wire] for wire in op.wires if wire in rows]
        if not inside:
            continue
        span = range(min(inside), max(inside) + 1)
        column = max(free[row] for row in span)
        if op.name == "Barrier":
            free.update(dict.fromkeys(span, column))
        elif column >= _COLUMNS or len(inside) < len(op.wires):
            free.update(dict.fromkeys(inside, _COLUMNS))
        else:
            free.update(dict.fromkeys(span, column + 1))
            yield column, inside, op


def _draw_gates(axes: Axes, placed: list[tuple[int, list[int], Any]]) -> None:
    """Draw gates of a kind as one artist, since each artist costs milliseconds."""
    points: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for column, rows, op in placed:
        labels = ["control", "+"] if op.name == "CNOT" else [_label(op.name)] * len(rows)
        for label, row in zip(labels, rows, strict=True):
            points[label].append((column, row))
    links = [(column, min(rows), max(rows)) for column, rows, _ in placed if len(rows) > 1]
    if links:
        axes.vlines(*zip(*links, strict=True), color=BLUE)
    for label, where in points.items():
        x, y = zip(*where, strict=True)
        if label == "control":
            axes.plot(x, y, "o", color=BLUE, markersize=6)
            continue
        shape, size = ("o", 12) if label == "+" else ("s", 20)
        axes.plot(x, y, shape, color=BLUE, markerfacecolor="white", markersize=size)
        size = 12 if len(label) > 1 or label == "+" else 8
        text = rf"$\mathrm{{{label}}}$"
        axes.plot(x, y, marker=text, color=BLUE, markersize=size, linestyle="", markeredgewidth=0)


def _label(name: str) -> str:
    short = "H" if name == "Hadamard" else name.removeprefix("Ising").removeprefix("Pauli")
    return "".join(letter for letter in short if letter.isascii() and letter.isalnum())[:3] or "U"


def gradient_variance(
    layer: QuantumLayer, inputs: Tensor, draws: int = _DRAWS
) -> dict[str, Tensor]:
    """Return the variance of the ideal circuit's gradient over uniform random weights and inputs.

    It is averaged over the measurements, and over all but each weight's first axis: its layer.
    """
    generator, gradients = torch.Generator().manual_seed(0), []
    weights = {name: w.detach().clone().requires_grad_() for name, w in layer.qnode_weights.items()}
    for draw in range(draws):
        for weight in weights.values():
            weight.detach().uniform_(0, 2 * math.pi, generator=generator)
        with _ideal(layer):
            sample = inputs[draw % len(inputs), None]
            outputs = torch.func.functional_call(layer, weights, sample).flatten().real
        # With random signs, one backward pass stands for one of each measurement.
        signs = 2 * torch.randint(2, outputs.shape, generator=generator) - 1
        cost = (outputs * signs).sum() / len(outputs) ** 0.5
        gradients.append(torch.autograd.grad(cost, [*weights.values()], materialize_grads=True))
    variances = (
        torch.atleast_1d(torch.stack(each).var(0)) for each in zip(*gradients, strict=True)
    )
    return {name: v.reshape(len(v), -1).mean(1) for name, v in zip(weights, variances, strict=True)}


@contextmanager
def _ideal(layer: QuantumLayer) -> Iterator[None]:
    """Turn noise and shots off in place, since a copy would have to compile the circuit again."""
    own, layer.noise, layer.shots = (layer.noise, layer.shots), None, None
    try:
        yield
    finally:
        layer.noise, layer.shots = own


def gradient_plot(name: str, layer: QuantumLayer, inputs: Tensor) -> Exhibit:
    """Plot ``gradient_variance``. On a barren plateau it halves with every wire that is added."""
    title = f"Gradient variance of {name}, over {_DRAWS} random sets of weights"
    figure, table = titled(title, 6, 3.4), []
    axes = figure.add_subplot(xlabel="layer (each weight's first axis)", ylabel="variance")
    variances = {key: v.tolist() for key, v in gradient_variance(layer, inputs).items()}
    top = max(max(values) for values in variances.values())
    for number, (key, values) in enumerate(variances.items()):
        visible = [value if value > 1e-10 * top else math.nan for value in values]
        color = (BLUE, RED)[number] if number < 2 else None
        axes.plot(range(1, len(values) + 1), visible, ".-", color=color, label=key)
        table += [{"weight": key, "layer": i, "variance": v} for i, v in enumerate(values, 1)]
    if top > 0:
        axes.set_yscale("log")
        low, high = axes.get_ylim()  # Two decades at least, or sampling noise would look steep.
        axes.set_ylim(min(low, top / 30), max(high, top * 3))
    if len(variances) <= 10:
        axes.legend(fontsize=8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title("Ideal circuit. A gap marks weights that have no effect.", fontsize=8)
    return Exhibit(title, figure, table=table)
