"""Max pooling on the CPU, one channel's plane at a time."""

from dataclasses import dataclass

import numpy as np
from numba import prange

from qkzoo._native.jit import Kernel, compiled
from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.operation import Gradients, launch, planes
from qkzoo.layers.backbones.windows import Footprint, runs

ZERO, NAN = np.float32(0), np.float32(np.nan)


@dataclass(frozen=True)
class MaxPooling:
    footprint: Footprint

    def forward(self, x: Array) -> Array:
        y = empty(len(x), *self.footprint.output_size, x.shape[3])
        launch(_forward, planes(x), runs(self.footprint, x.shape[3]), planes(y))
        return y

    def backward(self, needed: tuple[bool, ...], dy: Array, x: Array) -> Gradients:
        dx, maxima = empty(*x.shape), planes(empty(*dy.shape))
        launch(
            _backward, planes(x), runs(self.footprint, x.shape[3]), maxima, planes(dy), planes(dx)
        )
        return (dx,)


@Kernel
def _forward(x: Array, runs: Array, y: Array) -> None:
    for c in prange(len(x)):
        _forward_plane(c, x, runs, y)


@Kernel
def _backward(x: Array, runs: Array, maxima: Array, dy: Array, dx: Array) -> None:
    for c in prange(len(x)):
        _forward_plane(c, x, runs, maxima)
        _backward_plane(c, x, runs, maxima, dy, dx)


@compiled
def _forward_plane(c: int, x: Array, runs: Array, y: Array) -> None:
    for i in range(y.shape[1]):
        y[c, i] = -np.inf
    for run in range(len(runs)):
        target, source = runs[run, 1], runs[run, 2]
        for i in range(runs[run, 3]):
            value, best = x[c, source + i], y[c, target + i]
            y[c, target + i] = value if (value > best) | (value != value) else best


@compiled
def _backward_plane(c: int, x: Array, runs: Array, maxima: Array, dy: Array, dx: Array) -> None:
    """As in torch, the first of equal values takes the gradient: it crosses the maximum out."""
    for i in range(dx.shape[1]):
        dx[c, i] = 0
    for run in range(len(runs)):
        target, source = runs[run, 1], runs[run, 2]
        for i in range(runs[run, 3]):
            best, gradient = maxima[c, target + i], dy[c, target + i]
            wins = x[c, source + i] == best
            dx[c, source + i] += gradient if wins else ZERO
            maxima[c, target + i] = NAN if wins else best
