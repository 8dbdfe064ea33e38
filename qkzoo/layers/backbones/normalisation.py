"""BatchNorm and the activation after it on the CPU, one channel's plane at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import prange
from torch import nn

from qkzoo._native.jit import Kernel, compiled, inlined
from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.operation import Gradients, launch, planes

IDENTITY, RELU, RELU6, HARDSWISH = range(4)
ACTIVATIONS: dict[type, int] = {
    nn.Identity: IDENTITY,
    nn.ReLU: RELU,
    nn.ReLU6: RELU6,
    nn.Hardswish: HARDSWISH,
}

# A Python number would promote the arithmetic to float64, at half the speed.
ZERO, SIXTH, THIRD, HALF, ONE, THREE, SIX = map(np.float32, [0, 1 / 6, 1 / 3, 1 / 2, 1, 3, 6])
BLOCK = 4096  # Sums run in float32 within a block of this many values, and in float64 across.


@dataclass(frozen=True)
class NormActivation:
    """In training, normalises with the batch's statistics and updates the running ones."""

    activation: int
    training: bool
    running_mean: Array
    running_var: Array
    momentum: float
    eps: float
    moments: Array  # (C, 2): room for the mean and 1 / standard deviation that forward used

    def forward(self, x: Array, weight: Array, bias: Array) -> Array:
        y = empty(*x.shape)
        inputs = planes(x), weight, bias, self.moments, self.training, self.activation
        tracking = self.running_mean, self.running_var, self.momentum, self.eps
        launch(_forward, *inputs, *tracking, planes(y))
        return y

    def backward(
        self, needed: tuple[bool, ...], dy: Array, x: Array, weight: Array, bias: Array
    ) -> Gradients:
        dx, dweight, dbias = empty(*x.shape), np.empty_like(weight), np.empty_like(bias)
        inputs = planes(x), weight, bias, self.moments, self.training, self.activation
        launch(_backward, *inputs, planes(dy), planes(dx), dweight, dbias)
        return dx, dweight, dbias


@Kernel
def _forward(
    x: Array,
    weight: Array,
    bias: Array,
    moments: Array,
    training: bool,
    activation: int,
    running_mean: Array,
    running_var: Array,
    momentum: float,
    eps: float,
    y: Array,
) -> None:
    size = x.shape[1]
    for c in prange(len(x)):
        if training:
            mean, variance = _moments(x[c])
            running_mean[c] += momentum * (mean - running_mean[c])
            running_var[c] += momentum * (variance * size / (size - 1) - running_var[c])
        else:
            mean, variance = running_mean[c], running_var[c]
        moments[c, 0], moments[c, 1] = mean, 1 / np.sqrt(variance + eps)
        _normalise(x[c], moments[c, 0], moments[c, 1] * weight[c], bias[c], activation, y[c])


@Kernel
def _backward(
    x: Array,
    weight: Array,
    bias: Array,
    moments: Array,
    training: bool,
    activation: int,
    dy: Array,
    dx: Array,
    dweight: Array,
    dbias: Array,
) -> None:
    size = x.shape[1]
    for c in prange(len(x)):
        mean, inverse_std = moments[c, 0], moments[c, 1]
        scale = inverse_std * weight[c]
        total, moment = _through_activation(x[c], mean, scale, bias[c], activation, dy[c], dx[c])
        dbias[c], dweight[c] = total, moment * inverse_std
        if training:
            offset, slope = scale * total / size, scale * moment * inverse_std**2 / size
            _through_moments(x[c], mean, np.float32(offset), np.float32(slope), dx[c])


@compiled
def _moments(x: Array) -> tuple[float, float]:
    """Return the mean and the biased variance, merging blocks as Chan et al. do."""
    mean = squares = 0.0
    for start in range(0, len(x), BLOCK):
        block = x[start : start + BLOCK]
        total = spread = residue = ZERO
        for i in range(len(block)):
            total += block[i]
        centre = total / np.float32(len(block))
        for i in range(len(block)):
            residue += block[i] - centre
            spread += (block[i] - centre) * (block[i] - centre)
        shift = float(centre) + float(residue) / len(block) - mean
        share = len(block) / (start + len(block))
        mean += shift * share
        squares += float(spread) + shift * shift * start * share
    return mean, squares / len(x)


@compiled
def _normalise(x: Array, mean: Any, scale: Any, bias: Any, activation: int, y: Array) -> None:
    for i in range(len(x)):
        y[i] = _activate((x[i] - mean) * scale + bias, activation)


@compiled
def _through_activation(
    x: Array, mean: Any, scale: Any, bias: Any, activation: int, dy: Array, dx: Array
) -> tuple[float, float]:
    """Write dx for fixed statistics; return the sums of dz and of dz * (x - mean)."""
    total = moment = 0.0
    for start in range(0, len(x), BLOCK):
        block_total = block_moment = ZERO
        for i in range(np.uint64(start), np.uint64(min(start + BLOCK, len(x)))):
            centred = x[i] - mean
            dz = dy[i] * _slope(centred * scale + bias, activation)
            block_total += dz
            block_moment += dz * centred
            dx[i] = dz * scale
        total += float(block_total)
        moment += float(block_moment)
    return total, moment


@compiled
def _through_moments(x: Array, mean: Any, offset: Any, slope: Any, dx: Array) -> None:
    for i in range(len(x)):
        dx[i] -= offset + slope * (x[i] - mean)


@inlined
def _activate(z: Any, activation: int) -> Any:
    """Every comparison is written so that NaN passes through."""
    if activation == HARDSWISH:
        gate = z * SIXTH + HALF
        gate = ZERO if gate < ZERO else gate
        return z * (ONE if gate > ONE else gate)
    if activation == IDENTITY:
        return z
    z = ZERO if z < ZERO else z
    ceiling = SIX if activation == RELU6 else np.float32(np.inf)
    return ceiling if z > ceiling else z


@inlined
def _slope(z: Any, activation: int) -> Any:
    if activation == HARDSWISH:
        slope = ONE if z >= THREE else z * THIRD + HALF
        return ZERO if z <= -THREE else slope
    if activation == IDENTITY:
        return ONE
    ceiling = SIX if activation == RELU6 else np.float32(np.inf)
    return ZERO if (z <= ZERO) | (z >= ceiling) else ONE
