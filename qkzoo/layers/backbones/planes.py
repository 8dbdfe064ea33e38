"""The memory layout of the CPU kernels: a (B, C, H, W) tensor stored in (C, H, W, B) order.

Each channel is then one contiguous plane. A 1x1 convolution is a plain matrix product, BatchNorm
finishes a channel while it is in cache, and a tap of a window is a shift along the plane, however
small the map is. Only the strides differ, so torch's own operations read these tensors correctly.
"""

import math
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

Array = npt.NDArray[Any]


def kernels_apply(*tensors: Tensor) -> bool:
    """Whether these are float32 CPU tensors, and no tracer needs to see what happens to them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or is_in_torch_dispatch_mode():
        return False
    return all(x.is_cpu and x.dtype == torch.float32 and x.numel() > 0 for x in tensors)


def batch_last(x: Tensor) -> Tensor:
    """Return ``x`` in the kernels' layout, copying it only if it is stored otherwise."""
    if x.permute(1, 2, 3, 0).is_contiguous():
        return x
    return empty_maps(*x.shape).copy_(x)


def planes(x: Tensor) -> Array:
    """View a tensor in the kernels' layout as (C, H * W * B)."""
    return x.numpy().transpose(1, 2, 3, 0).reshape(x.shape[1], -1)


def empty_maps(batch: int, channels: int, height: int, width: int) -> Tensor:
    return torch.from_numpy(empty(channels, height, width, batch).transpose(3, 0, 1, 2))


class _Recycler:
    """Hands out float32 arrays, and takes their memory back when the last reference dies.

    ``malloc`` returns a step's activations to the system and has them paged in again on the next
    step, which costs as much as the arithmetic does.
    """

    SMALLEST = 1 << 14  # values; malloc recycles smaller blocks well
    MOST_IDLE = 1 << 28  # values: 1 GiB
    CACHE_LINE = 16  # values

    def __init__(self) -> None:
        self.idle: dict[int, list[Array]] = {}
        self.idle_size = 0

    def empty(self, *shape: int) -> Array:
        size = math.prod(shape)
        if size < self.SMALLEST:
            return np.empty(shape, np.float32)
        try:
            block = self.idle[size].pop()
            self.idle_size -= size
        except (KeyError, IndexError):
            block = np.empty(size + self.CACHE_LINE, np.float32)
            block = block[-block.ctypes.data // block.itemsize % self.CACHE_LINE :][:size]
        # Views of an array made from a buffer keep that array alive, not the buffer's own base.
        loan = np.frombuffer(block.data, np.float32)
        weakref.finalize(loan, self._take_back, block).atexit = False
        return loan.reshape(shape)

    def _take_back(self, block: Array) -> None:
        if self.idle_size + block.size > self.MOST_IDLE:
            self.idle, self.idle_size = {}, 0
        if block.size <= self.MOST_IDLE:
            self.idle.setdefault(block.size, []).append(block)
            self.idle_size += block.size


empty = _Recycler().empty
