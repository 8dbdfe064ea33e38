"""Figures of a KAN: its edges' functions, and its graph, both weighted by attribution."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.kan import KAN
from qkzoo.kan.checks import whole_number

_CURVE, _SYMBOLIC, _DATA = "#1f4e79", "#c0392b", "#d9d9d9"


@torch.no_grad()
def plot_edges(
    kan: KAN,
    x: Tensor,
    names: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    layer: int | None = None,
    limit: int = 36,
    values: Tensor | None = None,
) -> Figure:
    """Draw each edge's function over a histogram of its input, the most important first.

    Args:
        kan: The model.
        x: Samples of its input, which set the ranges and the attribution.
        names: One for each original column.
        outputs: One for each output.
        layer: Draw only this layer's edges.
        limit: The most edges to draw.
        values: ``x`` before it was scaled, to draw the first layer in those units. A sample that is
            NaN there is left out.
    """
    limit = whole_number("limit", limit, 1)
    if layer is not None and layer not in range(len(kan.layers)):
        raise InputError(f"layer must be from 0 to {len(kan.layers) - 1}, got {layer}")
    labels, inputs = _labels(kan, names, outputs), list(kan.layer_inputs(x))
    edges = []
    for index, (module, scores) in enumerate(zip(kan.layers, kan.attribute(x).edges, strict=True)):
        if layer in (None, index):
            pairs = zip(scores[module.live].tolist(), module.live.nonzero().tolist(), strict=True)
            edges += [(score, index, i, o) for score, (i, o) in pairs]
    if not edges:
        raise InputError("every edge is masked, so there is none to draw")
    shown = sorted(edges, reverse=True)[:limit]
    columns = math.ceil(math.sqrt(len(shown)))
    rows = math.ceil(len(shown) / columns)
    figure = Figure((max(2.3 * columns, 4.5), 1.9 * rows + 0.5), layout="constrained")
    figure.suptitle(f"{len(shown)} of {len(edges):,} edges, by attribution")

    for panel, (score, index, i, o) in enumerate(shown, 1):
        module, nodes, samples = kan.layers[index], kan.nodes[index], inputs[index]
        sweep = samples.new_zeros(100, module.in_features)
        own = samples[:, i] if index or values is None else values[:, kan.columns[i]]
        sweep[:, i], positions, drawn = _axis(samples[:, i], own)
        curve = module.edge_outputs(sweep)[:, i, o]
        formulas = [e.function for e in module.symbolic_edges() if (e.input, e.output) == (i, o)]
        node = int(nodes.owners[o])
        factor = f", factor {o - sum(nodes.arities[:node]) + 1}" if nodes.arities[node] > 1 else ""

        axes = figure.add_subplot(rows, columns, panel)
        counts, bounds = drawn.histogram(20)
        heights = (0.3 * counts / counts.max()).tolist()
        axes.stairs(
            heights, bounds.tolist(), fill=True, color=_DATA, transform=axes.get_xaxis_transform()
        )
        axes.plot(
            positions,
            curve.tolist(),
            color=_SYMBOLIC if formulas else _CURVE,
            linewidth=0.8 + 2 * _share(score, shown[0][0]),
        )
        title = f"{labels[index][i]} → {labels[index + 1][node]}{factor}"
        detail = ", ".join([f"score {score:.2g}", *formulas])
        axes.set_title(f"{title}\n{detail}", fontsize=8, parse_math=False)
        axes.tick_params(labelsize=7)
    return figure


@torch.no_grad()
def plot_network(
    kan: KAN,
    x: Tensor,
    names: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    limit: int = 32,
) -> Figure:
    """Draw the nodes from left to right, with edges as heavy as their attribution.

    Symbolic edges are red, and multiplication nodes are squares.

    Args:
        kan, x, names, outputs: As in ``plot_edges``.
        limit: The most nodes to draw in a level; the most important are kept.
    """
    limit = whole_number("limit", limit, 1)
    labels, scores = _labels(kan, names, outputs), kan.attribute(x)
    heights = []  # For each level, the height of each node that is drawn.
    for level_scores in scores.nodes:
        kept = sorted(level_scores.topk(min(limit, len(level_scores))).indices.tolist())
        heights.append({node: 1 - (rank + 0.5) / len(kept) for rank, node in enumerate(kept)})
    figure = Figure((2.6 * len(heights), 1.6 + 0.27 * max(map(len, heights))), layout="constrained")
    axes = figure.add_subplot(
        xlim=(-0.4, len(heights) - 0.6), ylim=(0, 1), yticks=[], frame_on=False
    )

    for index, (layer, nodes) in enumerate(zip(kan.layers, kan.nodes, strict=True)):
        owners, left, right = nodes.owners.tolist(), heights[index], heights[index + 1]
        symbolic = {(edge.input, edge.output) for edge in layer.symbolic_edges()}
        edges = [
            (i, o) for i, o in layer.live.nonzero().tolist() if i in left and owners[o] in right
        ]
        top = float(scores.edges[index].max())
        shares = [_share(float(scores.edges[index][edge]), top) for edge in edges]
        lines = LineCollection(
            [[(index, left[i]), (index + 1, right[owners[o]])] for i, o in edges],
            colors=[
                (_SYMBOLIC if edge in symbolic else _CURVE, 0.05 + 0.85 * share**2)
                for edge, share in zip(edges, shares, strict=True)
            ],
            linewidths=[0.3 + 2.7 * share**2 for share in shares],
            zorder=1,
        )
        axes.add_collection(lines)

    for level, (drawn, level_scores) in enumerate(zip(heights, scores.nodes, strict=True)):
        for node, height in drawn.items():
            multiplies = level > 0 and kan.nodes[level - 1].arities[node] > 1
            share = _share(float(level_scores[node]), float(level_scores.max()))
            _draw_node(axes, (level, height), labels[level][node], share, multiplies)
    counts = [
        f"{len(drawn)} of {len(level):,}" for drawn, level in zip(heights, labels, strict=True)
    ]
    axes.set_xticks(range(len(heights)), counts)
    axes.tick_params(length=0)
    return figure


def _axis(scaled: Tensor, own: Tensor) -> tuple[Tensor, list[float], Tensor]:
    """Return points across one input, where to draw them in its ``own`` units, and its samples."""
    scaled, own = scaled.cpu().double(), own.cpu().double()
    if (usual := own.isfinite()).any():
        scaled, own = scaled[usual], own[usual]
    else:
        own = scaled
    points, order = torch.linspace(float(scaled.min()), float(scaled.max()), 100), scaled.argsort()
    positions = np.interp(points.numpy(), scaled[order].numpy(), own[order].numpy())
    return points, np.asarray(positions).tolist(), own


def _draw_node(axes: Axes, at: tuple[int, float], label: str, share: float, square: bool) -> None:
    axes.plot(*at, marker="s" if square else "o", markersize=4 + 7 * share, color="black")
    axes.annotate(
        label,
        at,
        (10 if at[0] else -10, 0),
        textcoords="offset points",
        ha="left" if at[0] else "right",
        va="center",
        fontsize=8,
        parse_math=False,
        bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
    )


def _labels(
    kan: KAN, names: Sequence[str] | None, outputs: Sequence[str] | None
) -> list[list[str]]:
    """Name each level's nodes as the formula does."""
    names = kan.column_names(names)
    if outputs is None:
        outputs = [f"y_{node + 1}" for node in range(kan.out_features)]
    if len(outputs) != kan.out_features:
        raise InputError(f"outputs must be {kan.out_features} names, got {len(outputs)}")
    hidden = [
        [f"h_{level}_{node + 1}" for node in range(len(nodes.arities))]
        for level, nodes in enumerate(kan.nodes[:-1], 1)
    ]
    return [[names[column] for column in kan.columns.tolist()], *hidden, list(outputs)]


def _share(score: float, top: float) -> float:
    return score / top if top > 0 else 0.0
