"""Removes the inputs, nodes and edges that attribution finds weak."""

from collections.abc import Sequence

import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.kan.attribution import Attribution, attribute
from qkzoo.kan.checks import number_between, whole_number
from qkzoo.kan.structure import Structure


@torch.no_grad()
def prune(
    kan: Structure, x: Tensor, inputs: float, nodes: float, edges: float, caps: Sequence[int | None]
) -> None:
    """Do ``KAN.prune``. A refusal leaves the model as it was."""
    scores = attribute(kan, x)
    strong = [_above("inputs", inputs, scores.nodes[0], "every input")]
    for level, level_scores in enumerate(scores.nodes[1:-1], 1):
        strong.append(_above("nodes", nodes, level_scores, f"every node of level {level}"))
    strong.append(torch.ones_like(scores.nodes[-1], dtype=torch.bool))

    # Forwards: an edge stays if it is strong, and joins a reached node to a strong one.
    kept, reached = [], [strong[0]]
    for index, (score, after, cap) in enumerate(zip(scores.edges, kan.nodes, caps, strict=True)):
        keep = _above("edges", edges, score, f"every edge of layer {index}")
        keep &= reached[-1][:, None] & strong[index + 1][after.owners]
        if cap is not None:
            count = min(whole_number("fan_in", cap, 1), len(keep))
            keep &= torch.zeros_like(keep).scatter(0, (score * keep).topk(count, 0).indices, True)
        kept.append(keep)
        reached.append(torch.zeros_like(strong[index + 1]))
        reached[-1][after.owners[keep.any(0)]] = True
    for output in range(kan.out_features):
        _connect(kan, output, scores, kept, reached)

    stages = zip(kan.layers, kan.layer_inputs(x), strict=True)
    means = [layer.edge_moments(samples)[0] for layer, samples in stages]
    # Backwards: a node stays if a kept edge leads from it to a node that stays.
    used = strong[-1]
    for layer, after, keep, mean in reversed(
        [*zip(kan.layers, kan.nodes, kept, means, strict=True)]
    ):
        subnodes = used[after.owners]
        after.keep(used.nonzero()[:, 0])
        used = (keep & subnodes).any(1)
        layer.assign(bias=layer.bias + (mean * ~keep).sum(0), mask=layer.mask * keep)
        layer.set_symbolic_edges(e for e in layer.symbolic_edges() if keep[e.input, e.output])
        layer.keep(used.nonzero()[:, 0], subnodes.nonzero()[:, 0])
    kan.columns = kan.columns[used.to(kan.columns.device)]


def _above(name: str, threshold: float, scores: Tensor, what: str) -> Tensor:
    above = scores > number_between(name, threshold)
    if not above.any():
        best = float(scores.max())
        remedy = f"use less than its best score, {best:.3g}"
        if not best > 0:
            remedy = "nothing there moves the output over x, so check x and the training"
        raise InputError(f"{name}={threshold} would prune {what}; {remedy}")
    return above


def _connect(
    kan: Structure, node: int, scores: Attribution, kept: list[Tensor], reached: list[Tensor]
) -> None:
    """Restore the strongest edges back from an output, until they meet a reached node."""
    for index in reversed(range(len(kept))):
        if reached[index + 1][node]:
            return
        reached[index + 1][node] = True
        entering = kan.layers[index].live & (kan.nodes[index].owners == node)
        if not entering.any():  # It was a constant before pruning.
            return
        best = int(torch.where(entering, scores.edges[index], -1).argmax())
        node, subnode = divmod(best, entering.shape[1])
        kept[index][node, subnode] = True
