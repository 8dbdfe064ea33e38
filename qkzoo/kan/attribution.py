"""pykan's attribution: importance flows back from the outputs, in step with each edge's spread."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.kan.edges import batch_std
from qkzoo.kan.layer import KANLayer
from qkzoo.kan.structure import Structure


@dataclass(frozen=True)
class Attribution:
    """Scores of a KAN's parts. A part that accounts for all of a lone output scores about 1.

    Attributes:
        inputs: For each original column; 0 if it has been pruned.
        nodes: For each level's nodes, from the remaining inputs to the outputs.
        edges: For each layer, (inputs, outputs).
    """

    inputs: Tensor
    nodes: tuple[Tensor, ...]
    edges: tuple[Tensor, ...]


@torch.no_grad()
def attribute(kan: Structure, x: Tensor) -> Attribution:
    """Score the parts of ``kan`` over the samples x."""
    shares = [_shares(*pair) for pair in zip(kan.layers, kan.layer_inputs(x), strict=True)]
    nodes = [shares[-1].new_full((kan.out_features,), 1 / kan.out_features)]
    edges: list[Tensor] = []
    for share, after in zip(reversed(shares), reversed(kan.nodes), strict=True):
        edges.insert(0, share * nodes[0][after.owners])  # Each factor has its product's score.
        nodes.insert(0, edges[0].sum(1))
    inputs = nodes[0].new_zeros(kan.in_features)
    inputs[kan.columns] = nodes[0]
    return Attribution(inputs, tuple(nodes), tuple(edges))


def _shares(layer: KANLayer, x: Tensor) -> Tensor:
    """Return each edge's standard deviation, over that of the subnode which it enters."""
    if len(x) < 2:
        raise InputError(f"x must hold at least 2 samples to measure their spread, got {len(x)}")
    return layer.edge_std(x) / (batch_std(layer(x)) + 1e-4)
