"""The layers of a stacked network: kernels for float32 on the CPU, and torch everywhere else."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qkzoo.layers.backbones.dense import DenseConvolution
from qkzoo.layers.backbones.depthwise import DepthwiseConvolution
from qkzoo.layers.backbones.normalisation import ACTIVATIONS, IDENTITY, NormActivation
from qkzoo.layers.backbones.operation import Operation, kernels_apply, run
from qkzoo.layers.backbones.pooling import MaxPooling
from qkzoo.layers.backbones.strides import with_long_runs
from qkzoo.layers.backbones.windows import Pair, Window, footprint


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
        weight, bias = self.weight, self.bias
        if not kernels_apply(x, weight):
            return super().forward(x)
        y = run(self._operation(x), x, weight)
        return y if bias is None else y.add_(bias.view(-1, 1, 1))

    def _operation(self, x: Tensor) -> Operation:
        if x.shape[1] != self.in_channels:  # The kernels check no bounds.
            raise RuntimeError(f"expected {self.in_channels} channels, received {x.shape[1]}")
        if self.groups == self.in_channels == self.out_channels:
            return with_long_runs(DepthwiseConvolution, _window(self, x), len(x))
        return DenseConvolution(self.groups, footprint(_window(self, x)))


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
        norm, activation = self.norm, self.activation
        fused = IDENTITY
        if type(norm) is nn.BatchNorm2d and kernels_apply(x, norm.weight):
            fused = ACTIVATIONS.get(type(activation), IDENTITY)
            x = run(_normalisation(norm, x, fused), x, norm.weight, norm.bias)
        else:
            x = norm(x)
        return activation(x) if fused == IDENTITY else x


class StackedMaxPool(nn.MaxPool2d):
    def __init__(self, pool: nn.MaxPool2d) -> None:
        sizes = pool.kernel_size, pool.stride, pool.padding, pool.dilation
        kernel, stride, padding, dilation = map(_pair, sizes)
        super().__init__(kernel, stride, padding, dilation)

    def forward(self, x: Tensor) -> Tensor:
        if kernels_apply(x):
            return run(with_long_runs(MaxPooling, _window(self, x), len(x)), x)
        pooled: Tensor = super().forward(x)
        return pooled


def is_single_value(x: Tensor) -> bool:
    """Whether each channel holds one value, which has no variance to normalise by."""
    return x.numel() == x.shape[1]


def _normalisation(norm: Any, x: Tensor, activation: int) -> NormActivation:
    """Describe a call of a BatchNorm, and count its batch."""
    if x.shape[1] != norm.num_features:
        raise RuntimeError(f"expected {norm.num_features} channels, received {x.shape[1]}")
    training, momentum = norm.training and not is_single_value(x), 0.0
    if training:
        batches = norm.num_batches_tracked.numpy()
        batches += 1
        momentum = 1 / int(batches) if norm.momentum is None else float(norm.momentum)
    running = norm.running_mean.numpy(), norm.running_var.numpy()
    moments = np.empty((norm.num_features, 2), np.float32)
    return NormActivation(activation, training, *running, momentum, norm.eps, moments)


def _concatenate(members: Sequence[nn.Module], into: nn.Module) -> None:
    """Give ``into`` the members' tensors, joined along their output channels."""
    for name, first in members[0].state_dict(keep_vars=True).items():
        parts = [getattr(member, name).detach() for member in members]
        joined = torch.cat(parts).contiguous() if first.ndim else parts[0].clone()
        is_parameter = isinstance(first, nn.Parameter)
        setattr(into, name, nn.Parameter(joined, first.requires_grad) if is_parameter else joined)


def _window(layer: Any, x: Tensor) -> Window:
    size = x.shape[2], x.shape[3]
    return Window(size, layer.kernel_size, layer.stride, layer.padding, layer.dilation)


def _pair(value: int | str | Sequence[int]) -> Pair:
    return (value, value) if isinstance(value, int) else (int(value[0]), int(value[-1]))
