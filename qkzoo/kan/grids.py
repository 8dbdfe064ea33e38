"""Places a spline's knots, and carries its curves from one set of knots to another."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qkzoo._native.jit import compiled

Array = Any

_CHUNK = 1 << 20  # Points and entries of the normal equations that are held at a time.
_PRIOR = 1e-7  # The weight of the old curve between and beyond the samples, beside theirs of 1.


def extend(inner: Tensor, k: int) -> Tensor:
    """Add k knots at each end, a mean cell apart: (inputs, grid + 1) -> (inputs, grid + 2k + 1)."""
    low, high = inner[:, :1], inner[:, -1:]
    steps = (high - low) / (inner.shape[1] - 1) * torch.arange(1, k + 1, device=inner.device)
    return torch.cat([low - steps.flip(1), inner, high + steps], 1)


def adapted(knots: Tensor, k: int, x: Tensor, uniformity: float) -> Tensor:
    """Return knots at the quantiles of x, (samples, inputs), blended with evenly spaced ones.

    An input that is constant, to within rounding, keeps its knots.
    """
    grid = knots.shape[1] - 2 * k - 1
    ranks = [int(len(x) / grid * cell) for cell in range(grid)]
    ordered = np.sort(x.T.cpu().double().numpy())  # Ten times as fast as torch's sort.
    quantiles = torch.from_numpy(ordered[:, [*ranks, -1]]).to(knots)
    low, high = quantiles[:, :1], quantiles[:, -1:]
    even = low + (high - low) * torch.arange(grid + 1, device=low.device).to(low.dtype) / grid
    inner = torch.lerp(quantiles, even, uniformity)
    if k == 0:  # No outer cell follows, and a cell does not include its upper knot.
        inner[:, -1:] = high + 1e-2 * (high - low)
    constant = high - low <= 1e-4 * torch.maximum(-low, high).clamp(min=1e-2)
    return torch.where(constant, knots, extend(inner, k).sort().values)


def subdivided(knots: Tensor, k: int, grid: int) -> Tensor:
    """Return knots with ``grid`` cells, spread as the old ones are.

    The outer knots stay, so a multiple of the old grid holds every old curve exactly.
    """
    inner = knots[:, k : knots.shape[1] - k]
    cells = inner.shape[1] - 1
    position = torch.arange(grid + 1, device=knots.device) * cells
    cell, fraction = position // grid, (position % grid).to(knots.dtype) / grid
    finer = torch.lerp(inner[:, cell], inner[:, (cell + 1).clamp(max=cells)], fraction)
    return torch.cat([knots[:, :k], finer, knots[:, knots.shape[1] - k :]], 1)


def cell_points(knots: Tensor, k: int) -> Tensor:
    """Return k + 1 points inside each cell, which fix its polynomial: (cells, k + 1, inputs)."""
    fractions = (torch.arange(k + 1, device=knots.device).to(knots.dtype) + 0.5) / (k + 1)
    return torch.lerp(knots.T[:-1, None], knots.T[1:, None], fractions[:, None])


def refit(coef: Tensor, old: Tensor, new: Tensor, k: int, x: Tensor) -> Tensor:
    """Return the coefficients on the ``new`` knots that best keep each curve at the samples x.

    Faint extra points in every cell decide what the samples leave open, so an empty cell or a
    constant input keeps its old curve, and the equations have full rank on every device.
    """
    step = max(1, _CHUNK // (len(x) + new.shape[1] * (new.shape[1] + old.shape[1])))
    chunks = zip(*(tensor.split(step) for tensor in (coef, old, new, x.T)), strict=True)
    parts = [_refit(k, *(part.cpu().double() for part in chunk)).to(coef) for chunk in chunks]
    return torch.cat(parts)


def _refit(k: int, coef: Tensor, old: Tensor, new: Tensor, x: Tensor) -> Tensor:
    extra = cell_points(new, k).flatten(0, 1).T
    weight = np.repeat([1 / x.shape[1], _PRIOR / extra.shape[1]], [x.shape[1], extra.shape[1]])
    arrays = (tensor.contiguous().numpy() for tensor in (torch.cat([x, extra], 1), old, new))
    splines = slice(k + 1, -k - 1)
    gram, cross = (torch.from_numpy(m[:, splines, splines]) for m in _products(*arrays, weight, k))
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += diagonal == 0  # A spline whose knots all coincide is zero everywhere.
    result: Tensor = torch.linalg.solve(gram, cross @ coef)
    return result


@compiled
def _products(points: Array, old: Array, new: Array, weight: Array, k: int) -> tuple[Array, Array]:
    """Return each input's inner products of the new splines with the new ones, and with the old.

    As in ``bspline``, k + 1 spare slots lie at each end of both axes.
    """
    gram = np.zeros((len(new), new.shape[1] + k + 1, new.shape[1] + k + 1))
    cross = np.zeros((len(new), new.shape[1] + k + 1, old.shape[1] + k + 1))
    before, after = np.zeros(k + 1), np.zeros(k + 1)
    for i in range(len(points)):
        for p in range(len(weight)):
            column = _de_boor(points[i, p], old, i, before)
            row = _de_boor(points[i, p], new, i, after)
            for m in range(np.uintp(k + 1)):
                for n in range(np.uintp(k + 1)):
                    gram[i, row + m, row + n] += weight[p] * after[m] * after[n]
                    cross[i, row + m, column + n] += weight[p] * after[m] * before[n]
    return gram, cross


@compiled
def _de_boor(x: float, knots: Array, i: int, values: Array) -> Any:
    """Write the values of input i's splines that are non-zero at x. Return the first one's slot."""
    passed, last = 0, knots.shape[1] - 1
    for m in range(last + 1):
        passed += x >= knots[i, m]
    for j in range(len(values)):
        values[j] = 0
    if 0 < passed <= last:
        values[0] = 1
        for degree in range(1, len(values)):
            rising = 0.0
            for j in range(degree):
                low, high = knots[i, max(passed - degree + j, 0)], knots[i, min(passed + j, last)]
                share = values[j] / (high - low)
                values[j], rising = rising + (high - x) * share, (x - low) * share
            values[degree] = rising
    return np.uintp(passed)
