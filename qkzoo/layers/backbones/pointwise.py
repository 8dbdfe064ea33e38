"""1x1 convolution of stride 1 on the CPU: the planes are already the matrix to multiply."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.operation import Gradients


@dataclass(frozen=True)
class PointwiseConvolution:
    groups: int

    def forward(self, x: Array, weight: Array) -> Array:
        y, groups = empty(len(weight), *x.shape[1:]), self.groups
        torch.bmm(_matrices(weight, groups), _matrices(x, groups), out=_matrices(y, groups))
        return y

    def backward(self, needed: tuple[bool, ...], dy: Array, x: Array, weight: Array) -> Gradients:
        groups, dx, dweight = self.groups, None, None
        upstream = _matrices(dy, groups)
        if needed[1]:
            dweight = empty(*weight.shape)
            torch.bmm(upstream, _matrices(x, groups).mT, out=_matrices(dweight, groups))
        if needed[0]:
            dx = empty(*x.shape)
            torch.bmm(_matrices(weight, groups).mT, upstream, out=_matrices(dx, groups))
        return dx, dweight


def _matrices(array: Array, groups: int) -> Tensor:
    """View (rows, ...) as (groups, rows of a group, the rest)."""
    return torch.from_numpy(array.reshape(groups, len(array) // groups, -1))
