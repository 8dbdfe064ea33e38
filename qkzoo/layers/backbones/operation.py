"""Runs the CPU kernels under autograd, on (B, C, H, W) tensors stored in (C, H, W, B) order.

Each channel is then one contiguous plane. A 1x1 convolution is a plain matrix product, BatchNorm
finishes a channel while it is in cache, and a tap of a window is a shift along the plane, however
small the map is. Only the strides differ, so torch's own operations read these tensors correctly.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from numba import prange
from torch import Tensor

from qkzoo._native.eager import is_plain
from qkzoo._native.jit import Kernel
from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.transposition import transpose

Gradients = tuple[Array | None, ...]

SHARED_VALUES = 1 << 15  # Less than this is done before a second thread has started.
TILE = 32


class Operation(Protocol):
    """A layer's arithmetic, on contiguous float32 arrays; maps are (C, H, W, B)."""

    @property
    def forward(self) -> Callable[..., Array]:
        """(x, *parameters) -> y"""

    @property
    def backward(self) -> Callable[..., Gradients]:
        """(which gradients are needed, dy, x, *parameters) -> (dx, *dparameters)"""


def kernels_apply(x: Tensor, weight: Tensor | None = None) -> bool:
    """Whether this is float32 on the CPU, and no tracer needs to see what happens to it."""
    single = x.dtype == torch.float32 and (weight is None or weight.dtype == torch.float32)
    return single and is_plain(x) and x.numel() > 0


def run(operation: Operation, x: Tensor, *parameters: Tensor) -> Tensor:
    if not torch.is_grad_enabled():
        return _tensor(operation.forward(_maps(x), *map(_array, parameters)))
    y: Tensor = _apply(operation, x, *parameters)
    return y


def by_sample(features: Tensor) -> Tensor:
    """Make (B, features) contiguous, and hand its gradient back in the maps' order.

    BLAS takes many times as long over a narrow head whose input is stored by feature.
    """
    if features.is_contiguous() or not kernels_apply(features):
        return features
    return run(_Transposition(), features[:, :, None, None]).flatten(1).T


def planes(array: Array) -> Array:
    return array.reshape(len(array), -1)


def launch(kernel: Kernel, first: Array, *others: object) -> None:
    """Run a kernel, on all threads if its first argument is large enough to share out."""
    (kernel if first.size >= SHARED_VALUES else kernel.serial)(first, *others)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operation: Operation, x: Tensor, *parameters: Tensor) -> Tensor:
        maps, ctx.operation = _maps(x), operation
        # Saving x itself, unless it had to be copied, lets autograd notice changes in place.
        is_view = maps.ctypes.data == x.data_ptr()
        ctx.save_for_backward(x if is_view else _tensor(maps), *parameters)
        return _tensor(operation.forward(maps, *map(_array, parameters)))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("stacked backbones have second derivatives in float64 only")
        x, *parameters = ctx.saved_tensors
        arrays = _maps(dy), _maps(x), *map(_array, parameters)
        dx, *others = ctx.operation.backward(ctx.needs_input_grad[1:], *arrays)
        dparameters = (None if array is None else torch.from_numpy(array) for array in others)
        return None, None if dx is None else _tensor(dx), *dparameters


class _Transposition:
    """Swaps the channels and the batch of 1x1 maps."""

    def forward(self, x: Array) -> Array:
        y = empty(*x.shape[::-1])
        launch(_transpose, planes(x), planes(y))
        return y

    def backward(self, needed: tuple[bool, ...], dy: Array, x: Array) -> Gradients:
        return (self.forward(dy),)


# Function.apply only adds support for torch.func, which kernels_apply has ruled out, and is slow.
_apply = super(torch.autograd.Function, _Differentiable).apply


def _array(parameter: Tensor) -> Array:
    return np.ascontiguousarray(parameter.numpy())


def _tensor(maps: Array) -> Tensor:
    return torch.from_numpy(maps.transpose(3, 0, 1, 2))


def _maps(x: Tensor) -> Array:
    """Return ``x`` as (C, H, W, B), copying it only if it is stored otherwise."""
    array = x.numpy()
    view = array.transpose(1, 2, 3, 0)
    if view.flags.c_contiguous:
        return view
    maps = empty(*view.shape)
    if array.flags.c_contiguous:
        launch(_transpose, planes(array), maps.reshape(-1, len(array)))
    else:
        _tensor(maps).copy_(x)
    return maps


@Kernel
def _transpose(matrix: Array, result: Array) -> None:
    for tile in prange((len(result) + TILE - 1) // TILE):
        start = np.int64(tile) * TILE
        transpose(matrix, start, min(TILE, len(result) - start), result[start:], np.int64(0))
