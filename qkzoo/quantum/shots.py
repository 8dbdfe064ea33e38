"""Draws the counts that a device would give. The cost does not grow with the number of shots."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from qkzoo.jit import compiled
from qkzoo.quantum.circuit import Array
from qkzoo.quantum.constant import is_recording

_FEW = 2048  # draws, which torch makes before the kernel would have started


def binomial(counts: Tensor, probabilities: Tensor, shots: int) -> Tensor:
    """Draw the successes among each count of trials, at most ``shots``, from torch's generator."""
    probabilities = probabilities.nan_to_num().clamp(0, 1)
    if is_recording() or not counts.is_cpu or counts.numel() < _FEW:
        return torch.binomial(counts, probabilities)
    random = np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))
    draws = counts.clone(memory_format=torch.contiguous_format)
    _draw(draws.numpy().ravel(), probabilities.numpy().ravel(), _log_factorials(shots), random)
    return draws


def multinomial(probabilities: Tensor, shots: int) -> Tensor:
    """Share the shots out among (B, 2^wires) outcomes, one wire at a time."""
    counts = torch.full_like(probabilities[:, :1], shots)
    while counts.shape[1] < probabilities.shape[1]:
        halves = probabilities.clamp(min=0).unflatten(1, (counts.shape[1], 2, -1)).sum(3)
        zeros = binomial(counts, halves[..., 0] / halves.sum(2), shots)
        counts = torch.stack([zeros, counts - zeros], dim=2).flatten(1)
    return counts


@lru_cache(maxsize=4)
def _log_factorials(shots: int) -> Array:
    return torch.arange(1, shots + 2, dtype=torch.float64, device="cpu").lgamma_().numpy()


@compiled
def _draw(counts: Array, probabilities: Array, logs: Array, random: np.random.Generator) -> None:
    """Replace each count by a draw, by torch's own methods, at a third of its cost."""
    for index in range(len(counts)):
        n, given = int(counts[index]), np.float64(probabilities[index])
        p = min(given, 1 - given)
        if n * p >= 10:
            k = _by_rejection(n, p, logs, random)
        else:
            k = _by_inversion(n, p, random.random()) if n * p else 0
        counts[index] = k if given <= 0.5 else n - k


@compiled
def _by_inversion(n: int, p: float, rest: float) -> int:
    k, mass, odds = 0, math.exp(n * math.log1p(-p)), p / (1 - p)
    while rest > mass > 1e-300 and k < n:
        rest, mass, k = rest - mass, mass * odds * (n - k) / (k + 1), k + 1
    return k


@compiled
def _by_rejection(n: int, p: float, logs: Array, random: np.random.Generator) -> int:
    """BTRS, from Hörmann's "The generation of binomial random variates" (1993)."""
    deviation = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = random.random() - 0.5, random.random()
        margin = 0.5 - abs(u)
        point = (2 * a / margin + b) * u + n * p + 0.5
        if not 0 <= point < n + 1:
            continue
        k, mode = int(point), int((n + 1) * p)
        if margin >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        height = v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b)
        ratio = logs[mode] + logs[n - mode] - logs[k] - logs[n - k]
        if math.log(height) <= ratio + (k - mode) * math.log(p / (1 - p)):
            return k
