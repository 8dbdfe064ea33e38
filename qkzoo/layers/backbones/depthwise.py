"""Depthwise convolution on the CPU, one channel's plane at a time."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from qkzoo.jit import Kernel, compiled
from qkzoo.layers.backbones.planes import Array, batch_last, empty, empty_maps, planes
from qkzoo.layers.backbones.windows import Sweep, runs


class DepthwiseConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, sweep: Sweep) -> Tensor:
        x, weight = batch_last(x), weight.contiguous()
        batch, channels = x.shape[:2]
        y = empty_maps(batch, channels, *sweep.output_size)
        ctx.taps, ctx.runs = sweep.taps, runs(sweep, batch)
        _forward(planes(x), weight.numpy().reshape(channels, -1), ctx.taps, ctx.runs, planes(y))
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        w = weight.numpy().reshape(x.shape[1], -1)
        dx, dw = empty_maps(*x.shape), empty(*w.shape)
        _backward(planes(x), w, ctx.taps, ctx.runs, planes(batch_last(dy)), planes(dx), dw)
        return dx, torch.from_numpy(dw.reshape(weight.shape)), None


@Kernel
def _forward(x: Array, w: Array, taps: Array, runs: Array, y: Array) -> None:
    for c in prange(len(x)):
        _forward_plane(c, x, w, taps, runs, y)


@Kernel
def _backward(
    x: Array, w: Array, taps: Array, runs: Array, dy: Array, dx: Array, dw: Array
) -> None:
    for c in prange(len(x)):
        _backward_plane(c, x, w, taps, runs, dy, dx, dw)


@compiled
def _forward_plane(c: int, x: Array, w: Array, taps: Array, runs: Array, y: Array) -> None:
    for i in range(y.shape[1]):
        y[c, i] = 0
    for run in range(len(runs)):
        weight, target, source = w[c, taps[runs[run, 0]]], runs[run, 1], runs[run, 2]
        for i in range(runs[run, 3]):
            y[c, target + i] += weight * x[c, source + i]


@compiled
def _backward_plane(
    c: int, x: Array, w: Array, taps: Array, runs: Array, dy: Array, dx: Array, dw: Array
) -> None:
    for i in range(dx.shape[1]):
        dx[c, i] = 0
    for i in range(dw.shape[1]):
        dw[c, i] = 0
    for run in range(len(runs)):
        tap, target, source = taps[runs[run, 0]], runs[run, 1], runs[run, 2]
        weight, total = w[c, tap], np.float32(0)
        for i in range(runs[run, 3]):
            gradient = dy[c, target + i]
            total += gradient * x[c, source + i]
            dx[c, source + i] += weight * gradient
        dw[c, tap] += total
