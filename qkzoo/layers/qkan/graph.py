"""The shape of a KAN, without its curves: all that a circuit's layout depends on."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate, pairwise
from typing import Self

import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.kan import KAN

MAX_EDGES = 5000  # Tracing a circuit takes a few milliseconds for each.


@dataclass(frozen=True)
class Level:
    """One layer of edges, and the nodes after it."""

    inputs: int
    edges: tuple[tuple[int, int], ...]  # each live edge's input and subnode, by subnode
    arities: tuple[int, ...]  # how many consecutive subnodes each node multiplies; sums lead

    @property
    def sources(self) -> list[int]:
        return [source for source, _ in self.edges]

    @property
    def targets(self) -> list[int]:
        return [subnode for _, subnode in self.edges]

    def factors(self, node: int) -> range:
        """Return a node's subnodes."""
        return range(*list(accumulate(self.arities, initial=0))[node : node + 2])


@dataclass(frozen=True)
class Graph:
    features: int
    columns: tuple[int, ...]  # the features that the first level reads
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        _check_size(sum(len(level.edges) for level in self.levels))

    @classmethod
    def of(cls, kan: KAN) -> Self:
        levels = (
            Level(
                layer.in_features,
                tuple((source, subnode) for subnode, source in layer.live.T.nonzero().tolist()),
                nodes.arities,
            )
            for layer, nodes in zip(kan.layers, kan.nodes, strict=True)
        )
        return cls(kan.in_features, tuple(kan.columns.tolist()), tuple(levels))

    @classmethod
    def dense(cls, features: int, hidden: Sequence[int | Sequence[int]], outputs: int) -> Self:
        """Return the graph of an unpruned KAN with these hidden levels."""
        arities = [(1,) * features]
        for level in (*hidden, outputs):
            counts = list(level) if isinstance(level, Sequence) else [level, 0]
            if len(counts) != 2 or min(counts) < 0 or not 0 < sum(counts) <= MAX_EDGES:
                raise InputError(
                    f"each level of hidden must be 1 to {MAX_EDGES} nodes, or [sums, products], "
                    f"not {level}"
                )
            arities.append((1,) * counts[0] + (2,) * counts[1])
        _check_size(sum(len(before) * sum(after) for before, after in pairwise(arities)))
        levels = (
            Level(len(a), tuple((i, o) for o in range(sum(b)) for i in range(len(a))), b)
            for a, b in pairwise(arities)
        )
        return cls(features, tuple(range(features)), tuple(levels))

    def encode(self) -> Tensor:
        """Return the graph as the bytes of its JSON, since a state_dict holds tensors."""
        return torch.tensor(list(json.dumps(astuple(self)).encode()), dtype=torch.uint8)

    @classmethod
    def decode(cls, state: Tensor) -> Self:
        features, columns, levels = json.loads(bytes(state.tolist()))
        levels = (Level(n, tuple(map(tuple, edges)), tuple(nodes)) for n, edges, nodes in levels)
        return cls(features, tuple(columns), tuple(levels))


def _check_size(edges: int) -> None:
    if edges > MAX_EDGES:
        raise InputError(
            f"the KAN has {edges} edges, and a circuit takes at most {MAX_EDGES}; "
            "prune it further, or use fewer features or a smaller --model.hidden"
        )
