"""The nodes after a layer, which pass a sum on or multiply several."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn


class Nodes(nn.Module):
    """Maps a layer's outputs, the subnodes, to nodes: (..., subnodes) -> (..., nodes).

    Attributes:
        arities: How many consecutive subnodes each node multiplies; 1 is a sum node. Sums lead.
        shift: A buffer, (products,), added to the products. It is pykan's node bias.
    """

    shift: Tensor

    def __init__(self, arities: Sequence[int]) -> None:
        super().__init__()
        self.arities = tuple(arities)
        self.register_buffer("shift", torch.zeros(self.products))

    @property
    def sums(self) -> int:
        return self.arities.count(1)

    @property
    def products(self) -> int:
        return len(self.arities) - self.sums

    @property
    def owners(self) -> Tensor:
        """The node that each subnode belongs to."""
        return torch.repeat_interleave(torch.tensor(self.arities, device=self.shift.device))

    def forward(self, x: Tensor) -> Tensor:
        if self.arities[-1] == 1:
            return x
        runs = [(arity, len(list(run))) for arity, run in groupby(self.arities[self.sums :])]
        sums, *blocks = x.split([self.sums, *(arity * count for arity, count in runs)], -1)
        products = [
            reduce(torch.mul, block.unflatten(-1, (count, arity)).unbind(-1))
            for block, (arity, count) in zip(blocks, runs, strict=True)
        ]
        joined = products[0] if len(products) == 1 else torch.cat(products, -1)
        return torch.cat([sums, joined + self.shift], -1)

    def keep(self, nodes: Tensor) -> None:
        """Shrink to the nodes with these ascending indices."""
        self.shift = self.shift[nodes[nodes >= self.sums] - self.sums]
        self.arities = tuple(self.arities[node] for node in nodes.tolist())

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.arities)

    def set_extra_state(self, state: Tensor) -> None:
        self.arities = tuple(state.tolist())

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        # torch copies buffers before it sets the extra state, so a pruned one is resized here.
        if (shift := state.get(f"{prefix}shift")) is not None and shift.shape != self.shift.shape:
            self.shift = self.shift.new_zeros(shift.shape)
        super()._load_from_state_dict(state, prefix, *args)

    def extra_repr(self) -> str:
        return f"sums={self.sums}, products={self.products}"
