"""``penalty.layer_penalty`` for the CPU, where its seventy small operations outweigh a layer."""

import math
from typing import Any

import numpy as np

from qkzoo._native.jit import compiled
from qkzoo.kan.penalty import EPSILON, FLOOR

Array = Any


@compiled
def coefficient_terms(coef: Array, size: float, roughness: float) -> float:
    """Return the weighted L1 norms of the coefficients and of their differences."""
    value, outputs = 0.0, coef.shape[2]
    for row in coef.reshape(len(coef), -1):
        norm = rises = coef.dtype.type(0)
        for n in range(len(row)):
            norm += abs(row[n])
        for n in range(len(row) - outputs):
            rises += abs(row[np.uintp(n + outputs)] - row[n])
        value += size * norm + roughness * rises
    return float(value / outputs)


@compiled
def add_coefficient_grad(coef: Array, size: float, roughness: float, grad: Array) -> None:
    """Add the gradient of ``coefficient_terms`` to ``grad``."""
    real, outputs = coef.dtype.type, coef.shape[2]
    size, roughness = real(size / outputs), real(roughness / outputs)
    rows, grads = coef.reshape(len(coef), -1), grad.reshape(len(coef), -1)
    for i in range(len(rows)):
        for n in range(rows.shape[1]):
            grads[i, n] += _signed(size, rows[i, n])
        for here, there in ((0, outputs), (outputs, 0)):
            for n in range(rows.shape[1] - outputs):
                rise = rows[i, np.uintp(n + here)] - rows[i, np.uintp(n + there)]
                grads[i, np.uintp(n + here)] += _signed(roughness, rise)


@compiled
def _signed(weight: Any, number: Any) -> Any:
    return weight if number > 0 else -weight if number < 0 else weight - weight


@compiled
def edge_terms(x: Array, std: Array, width: int, l1: float, entropy: float) -> tuple[Any, ...]:
    """Return the terms of the edges' scales, and what their gradient needs.

    The gradient of a standard deviation is a pull on each sample, in proportion to its distance
    from the mean. So the rest is each edge's pull, (inputs, width), and the inputs' mean and pull.
    """
    batch, (inputs, outputs) = len(x), std.shape
    spread, input_moments = np.zeros(inputs), np.zeros((2, inputs))
    mean, input_pull = input_moments[0], input_moments[1]
    for b in range(batch):
        for i in range(inputs):
            deviation = np.float64(x[b, i]) - x[0, i]  # Exactly zero for a constant input.
            mean[i] += deviation / batch
            spread[i] += deviation * deviation
    leaving, entering = np.zeros(inputs), np.zeros(outputs)  # The sums of the scales.
    for i in range(inputs):
        spread[i] = math.sqrt(max(spread[i] - batch * mean[i] ** 2, 0) / max(batch - 1, 1))
        mean[i] += x[0, i] if batch else 0
        for o in range(outputs):
            leaving[i] += std[i, o] / (spread[i] + FLOOR)
            entering[o] += std[i, o] / (spread[i] + FLOOR)

    # A scale acts through its own two shares, and through the sums that divide its neighbours'.
    value, pull = 0.0, np.zeros((inputs, width), std.dtype)
    via_leaving, via_entering = np.zeros(inputs), np.zeros(outputs)
    for i in range(inputs):
        for o in range(outputs):
            scale = std[i, o] / (spread[i] + FLOOR)
            out_term, out_slope = _entropy(scale, leaving[i] + 1, entropy / inputs)
            in_term, in_slope = _entropy(scale, entering[o] + 1, entropy / outputs)
            value += l1 * scale + out_term + in_term
            pull[i, o] = l1 + out_slope + in_slope
            via_leaving[i] += out_slope * scale / (leaving[i] + 1)
            via_entering[o] += in_slope * scale / (entering[o] + 1)
    for i in range(inputs):
        for o in range(outputs):
            slope = (pull[i, o] - via_leaving[i] - via_entering[o]) / (spread[i] + FLOOR)
            pull[i, o] = slope / (std[i, o] * (batch - 1)) if std[i, o] > 0 else 0
            input_pull[i] -= slope * std[i, o] / (spread[i] + FLOOR)
        input_pull[i] = input_pull[i] / (spread[i] * (batch - 1)) if spread[i] > 0 else 0
    return value, pull, input_moments


@compiled
def add_input_grad(x: Array, input_moments: Array, factor: float, grad: Array) -> None:
    """Add what ``edge_terms`` owes to the inputs' spread to ``grad``, (inputs, batch)."""
    for i in range(len(grad)):
        mean, pull = input_moments[0, i], factor * input_moments[1, i]
        for b in range(len(x)):
            grad[i, b] += pull * (x[b, i] - mean)


@compiled
def _entropy(scale: float, whole: float, weight: float) -> tuple[float, float]:
    """Return one share's weighted entropy, and its slope in ``scale`` with ``whole`` held."""
    share = scale / whole
    bits = math.log2(share + EPSILON)
    slope = bits + share / (share + EPSILON) / math.log(2)
    return -weight * share * bits, -weight * slope / whole
