"""Depthwise convolution on the CPU, one channel's plane at a time."""

from dataclasses import dataclass

import numpy as np
from numba import prange

from qkzoo._native.jit import Kernel, compiled
from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.operation import Gradients, launch, planes
from qkzoo.layers.backbones.windows import Footprint, runs


@dataclass(frozen=True)
class DepthwiseConvolution:
    footprint: Footprint

    def forward(self, x: Array, weight: Array) -> Array:
        y = empty(len(x), *self.footprint.output_size, x.shape[3])
        table = runs(self.footprint, x.shape[3])
        launch(_forward, planes(x), planes(weight), self.footprint.taps, table, planes(y))
        return y

    def backward(self, needed: tuple[bool, ...], dy: Array, x: Array, weight: Array) -> Gradients:
        dx, dweight = empty(*x.shape), empty(*weight.shape)
        inputs = planes(x), planes(weight), self.footprint.taps, runs(self.footprint, x.shape[3])
        launch(_backward, *inputs, planes(dy), planes(dx), planes(dweight))
        return dx, dweight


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
