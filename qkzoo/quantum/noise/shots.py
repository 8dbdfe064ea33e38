"""Draws the counts that a device would give. The cost does not grow with the number of shots."""

import math
from functools import lru_cache

import numpy as np
import torch
from numba import prange
from torch import Tensor

from qkzoo._native.eager import is_recording
from qkzoo._native.jit import Kernel, routine
from qkzoo.quantum.circuit import Array

_FEW = 2**14  # draws, for which torch needs a millisecond: not worth compiling a kernel
_BLOCK = 512


def binomial(counts: Tensor, probabilities: Tensor, shots: int) -> Tensor:
    """Draw the successes among each count of trials, at most ``shots``, from torch's generator."""
    if is_recording() or not counts.is_cpu or counts.numel() < _FEW:
        return torch.binomial(counts, probabilities.nan_to_num().clamp(0, 1))
    seed = np.uint64(int(torch.randint(2**62, (), device="cpu")))
    draws = counts.new_empty(counts.shape)
    trials, chances, flat = (tensor.numpy().ravel() for tensor in (counts, probabilities, draws))
    _draw(trials, chances, _log_factorials(shots), seed, flat)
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


@Kernel
def _draw(counts: Array, chances: Array, logs: Array, seed: np.uint64, draws: Array) -> None:
    """Draw in rounds, without branching on luck: each round lists those that need another.

    Each draw has its own random stream, so the number of threads changes nothing.
    """
    for block in prange(-(-len(counts) // _BLOCK)):
        first = int(np.int64(block)) * _BLOCK
        waiting = np.arange(first, min(first + _BLOCK, len(counts)))
        size, turn = len(waiting), 0
        while size:
            left = 0
            for index in waiting[:size]:
                n, given = int(counts[index]), np.float64(chances[index])
                stream = _bits(seed, index)
                p = min(given, 1 - given)
                if n * p >= 10:
                    k, accepted = _by_rejection(n, p, logs, stream, turn)
                else:
                    k, accepted = _by_inversion(n, p, _uniform(stream, 0)) if n * p > 0 else 0, True
                draws[index], waiting[left] = k if given <= 0.5 else n - k, index
                left += not accepted
            size, turn = left, turn + 1


@routine
def _bits(stream: np.uint64, position: int) -> np.uint64:
    """Return a number from SplitMix64, which can be read at any position."""
    z = stream + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@routine
def _uniform(stream: np.uint64, position: int) -> float:
    return (int(np.int64(_bits(stream, position) >> np.uint64(12))) + 0.5) * 2.0**-52


@routine
def _by_inversion(n: int, p: float, rest: float) -> int:
    k, mass, odds = 0, math.exp(n * math.log1p(-p)), p / (1 - p)
    while rest > mass > 1e-300 and k < n:
        rest, mass, k = rest - mass, mass * odds * (n - k) / (k + 1), k + 1
    return k


@routine
def _by_rejection(n: int, p: float, logs: Array, stream: np.uint64, turn: int) -> tuple[int, bool]:
    """Try once, by BTRS, as torch does. Turns 0 and 1 are one try's quick test and full test."""
    position = 2 * max(turn - 1, 0)
    u, v = _uniform(stream, position) - 0.5, _uniform(stream, position + 1)
    deviation, margin = math.sqrt(n * p * (1 - p)), 0.5 - abs(u)
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    point = (2 * a / margin + b) * u + n * p + 0.5
    k, mode = int(min(max(point, 0.0), n)), int((n + 1) * p)
    if turn == 0:
        return k, (margin >= 0.07) & (v * b <= 0.92 * b - 4.2)
    height = v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b)
    ratio = logs[mode] + logs[n - mode] - logs[k] - logs[n - k] + (k - mode) * math.log(p / (1 - p))
    return k, (point >= 0) & (point < n + 1) & (math.log(height) <= ratio)
