"""Max pooling on the CPU, one channel's plane at a time."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from qkzoo.jit import Kernel, compiled
from qkzoo.layers.backbones.planes import Array, batch_last, empty, empty_maps, planes
from qkzoo.layers.backbones.windows import Sweep, runs


class MaxPooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, sweep: Sweep) -> Tensor:
        y = empty_maps(*x.shape[:2], *sweep.output_size)
        ctx.shape, ctx.runs = x.shape, runs(sweep, len(x))
        winners = empty(*planes(y).shape).view(np.int32)  # the tap that gave each maximum
        _forward(planes(batch_last(x)), ctx.runs, planes(y), winners)
        ctx.save_for_backward(torch.from_numpy(winners))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        dx = empty_maps(*ctx.shape)
        _backward(planes(dx), ctx.runs, planes(batch_last(dy)), ctx.saved_tensors[0].numpy())
        return dx, None


@Kernel
def _forward(x: Array, runs: Array, y: Array, winners: Array) -> None:
    for c in prange(len(x)):
        _forward_plane(c, x, runs, y, winners)


@Kernel
def _backward(dx: Array, runs: Array, dy: Array, winners: Array) -> None:
    for c in prange(len(dx)):
        _backward_plane(c, dx, runs, dy, winners)


@compiled
def _forward_plane(c: int, x: Array, runs: Array, y: Array, winners: Array) -> None:
    for i in range(y.shape[1]):
        y[c, i], winners[c, i] = -np.inf, -1
    for run in range(len(runs)):
        tap, target, source = np.int32(runs[run, 0]), runs[run, 1], runs[run, 2]
        for i in range(runs[run, 3]):
            value, best, winner = x[c, source + i], y[c, target + i], winners[c, target + i]
            wins = (value > best) | (value != value)  # As in torch: the first of equals, or NaN.
            y[c, target + i] = value if wins else best
            winners[c, target + i] = tap if wins else winner


@compiled
def _backward_plane(c: int, dx: Array, runs: Array, dy: Array, winners: Array) -> None:
    for i in range(dx.shape[1]):
        dx[c, i] = 0
    for run in range(len(runs)):
        tap, target, source = np.int32(runs[run, 0]), runs[run, 1], runs[run, 2]
        for i in range(runs[run, 3]):
            gradient = dy[c, target + i]
            dx[c, source + i] += gradient if winners[c, target + i] == tap else np.float32(0)
