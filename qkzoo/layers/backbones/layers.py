"""The layers of a stacked network: kernels for float32 on the CPU, and torch everywhere else."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qkzoo.layers.backbones.dense import DenseConvolution, PointwiseConvolution
from qkzoo.layers.backbones.depthwise import DepthwiseConvolution
from qkzoo.layers.backbones.normalisation import ACTIVATIONS, IDENTITY, NormActivation
from qkzoo.layers.backbones.planes import kernels_apply
from qkzoo.layers.backbones.pooling import MaxPooling
from qkzoo.layers.backbones.windows import Pair, Window, sweep


class StackedConv(nn.Conv2d):
    """Equal convolutions as one, with their groups side by side."""

    def __init__(self, members: Sequence[nn.Conv2d]) -> None:
        first, count = members[0], len(members)
        super().__init__(
            count * first.in_channels,
            count * first.out_channels,
            _pair(first.kernel_size),
            _pair(first.stride),
            _pair(first.padding),
            _pair(first.dilation),
            count * first.groups,
            bias=first.bias is not None,
            device="meta",
        )
        _concatenate(members, into=self)

    def forward(self, x: Tensor) -> Tensor:
        if not kernels_apply(x, self.weight):
            return super().forward(x)
        if x.shape[1] != self.in_channels:
            raise RuntimeError(f"expected {self.in_channels} channels, received {x.shape[1]}")
        y: Tensor
        if self.kernel_size == self.stride == (1, 1) and self.padding == (0, 0):
            y = PointwiseConvolution.apply(x, self.weight, self.groups)
        elif self.groups == self.in_channels == self.out_channels:
            y = DepthwiseConvolution.apply(x, self.weight, sweep(_window(self, x)))
        else:
            y = DenseConvolution.apply(x, self.weight, self.groups, sweep(_window(self, x)))
        return y if self.bias is None else y.add_(self.bias.view(-1, 1, 1))


class StackedNorm(nn.Module):
    """Equal BatchNorms as one, with the activation that follows them.

    ``norm`` stays a plain module, so that SyncBatchNorm and weight averaging can find it.
    """

    def __init__(self, members: Sequence[nn.BatchNorm2d], activation: nn.Module) -> None:
        super().__init__()
        first = members[0]
        features = len(members) * first.num_features
        self.norm = nn.BatchNorm2d(features, first.eps, first.momentum, device="meta")
        self.activation = activation
        _concatenate(members, into=self.norm)

    def forward(self, x: Tensor) -> Tensor:
        norm, y = self.norm, x
        if type(norm) is not nn.BatchNorm2d or not kernels_apply(x, norm.weight):
            y = self.activation(norm(x))
            return y
        running = norm.running_mean, norm.running_var
        momentum = _count_batch(norm) if norm.training and not is_single_value(x) else None
        fused = ACTIVATIONS.get(type(self.activation), IDENTITY)
        y = NormActivation.apply(x, norm.weight, norm.bias, running, momentum, norm.eps, fused)
        return self.activation(y) if fused == IDENTITY else y


class StackedMaxPool(nn.MaxPool2d):
    def __init__(self, pool: nn.MaxPool2d) -> None:
        super().__init__(pool.kernel_size, pool.stride, pool.padding, pool.dilation)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor
        if kernels_apply(x):
            y = MaxPooling.apply(x, sweep(_window(self, x)))
        else:
            y = super().forward(x)
        return y


def is_single_value(x: Tensor) -> bool:
    """Whether each channel holds one value, which has no variance to normalise by."""
    return x.numel() == x.shape[1]


def _count_batch(norm: nn.BatchNorm2d) -> float:
    """Count a training batch, and return its weight in the running statistics."""
    batches = norm.get_buffer("num_batches_tracked").add_(1)
    return 1 / int(batches) if norm.momentum is None else norm.momentum


def _concatenate(members: Sequence[nn.Module], into: nn.Module) -> None:
    """Give ``into`` the members' tensors, joined along their output channels."""
    for name, first in members[0].state_dict(keep_vars=True).items():
        parts = [getattr(member, name).detach() for member in members]
        joined = torch.cat(parts).contiguous() if first.ndim else parts[0].clone()
        is_parameter = isinstance(first, nn.Parameter)
        setattr(into, name, nn.Parameter(joined, first.requires_grad) if is_parameter else joined)


def _window(layer: nn.Conv2d | nn.MaxPool2d, x: Tensor) -> Window:
    geometry = x.shape[2:], layer.kernel_size, layer.stride, layer.padding, layer.dilation
    return Window(*map(_pair, geometry))


def _pair(value: int | str | Sequence[int]) -> Pair:
    return (value, value) if isinstance(value, int) else (int(value[0]), int(value[-1]))
