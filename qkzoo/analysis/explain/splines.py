"""The curves that each node of a KAN layer sums."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from qkzoo.analysis.explain.exhibit import Exhibit, titled
from qkzoo.analysis.figures import plain
from qkzoo.kan import KANLayer

_CURVES, _POINTS = 5, 48


@torch.no_grad()
def node_splines(
    name: str,
    layer: KANLayer,
    inputs: Tensor,
    names: Sequence[str] | None,
    limit: int,
    values: Tensor | None = None,
) -> Exhibit:
    """Give each of the ``limit`` most active nodes a panel, with its most active edges.

    Edges share an axis, so the legend gives each one's range in ``values``, the inputs in their
    own units.
    """
    spread = layer.edge_std(inputs) * layer.live  # (inputs, outputs)
    nodes = sorted(spread.sum(0).topk(min(limit, layer.out_features)).indices.tolist())
    low, high = inputs.aminmax(dim=0)
    sweep = torch.lerp(low, high, torch.linspace(0, 1, _POINTS).to(low).unsqueeze(1))
    curves = layer.edge_outputs(sweep)  # (points, inputs, outputs)

    title = f"Splines of {name}: the strongest edges of {len(nodes)} of {layer.out_features} nodes"
    columns = min(len(nodes), 4 if len(nodes) <= 16 else 6)
    rows = math.ceil(len(nodes) / columns)
    figure = titled(title, 2.5 * columns, 0.4 + 2.1 * rows)
    for panel, node in enumerate(nodes, 1):
        axes = figure.add_subplot(rows, columns, panel)
        strongest = spread[:, node].argsort(descending=True)[:_CURVES].tolist()
        edges = [i for i in strongest if layer.live[i, node]]
        lines = [axes.plot(sweep[:, i].numpy(), curves[:, i, node].numpy())[0] for i in edges]
        labels = [plain(names[i], 16) if names else f"input {i + 1}" for i in edges]
        if values is not None:
            labels = [label + _range(values[:, i]) for label, i in zip(labels, edges, strict=True)]
            axes.set_xlabel("standardised input", fontsize=7)
        legend = axes.legend(
            lines, labels, loc="upper left", fontsize=6, handlelength=1, framealpha=0.5
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        axes.set_title(f"node {node + 1}", fontsize=8)
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=7)
    return Exhibit(title, figure)


def _range(values: Tensor) -> str:
    usual = values[values.isfinite()]
    if not len(usual):
        return ""
    low, high = float(usual.min()), float(usual.max())
    digits = next((n for n in range(3, 17) if f"{low:.{n - 1}g}" != f"{high:.{n - 1}g}"), 3)
    return f" ({low:.{digits}g} to {high:.{digits}g})"


def across_grid(layer: KANLayer, samples: int) -> Tensor:
    """Return (samples, inputs) that cover each input's grid, in place of data."""
    shares = torch.rand(samples, layer.in_features, generator=torch.Generator().manual_seed(0))
    if layer.basis != "bspline":
        return (4 * shares - 2).to(layer.coef.dtype)
    return torch.lerp(layer.knots[:, layer.k], layer.knots[:, -1 - layer.k], shares.to(layer.knots))
