"""Places a spline's knots, and carries its curves from one set of knots to another."""

import torch
from torch import Tensor

from qkzoo.kan.bases import bspline

_CHUNK = 1 << 21  # Basis values worked out at a time.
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
    quantiles = x.T.sort().values[:, [*ranks, -1]].to(knots.dtype)
    low, high = quantiles[:, :1], quantiles[:, -1:]
    even = low + (high - low) * torch.arange(grid + 1, device=x.device).to(low.dtype) / grid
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
    step = max(1, _CHUNK // ((len(x) + new.shape[1] * (k + 1)) * new.shape[1]))
    chunks = zip(coef.split(step), old.split(step), new.split(step), x.split(step, 1), strict=True)
    return torch.cat([_refit(*(part.double() for part in chunk), k=k) for chunk in chunks]).to(coef)


def _refit(coef: Tensor, old: Tensor, new: Tensor, x: Tensor, *, k: int) -> Tensor:
    extra = cell_points(new, k).flatten(0, 1)
    points = torch.cat([x, extra])
    weight = x.new_full((len(points),), 1 / len(x))
    weight[len(x) :] = _PRIOR / len(extra)
    before, after = (bspline(points, knots, k).transpose(0, 1) for knots in (old, new))
    weighted = after.mT * weight  # (inputs, splines, points)
    gram = weighted @ after
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += diagonal == 0  # A spline whose knots all coincide is zero everywhere.
    result: Tensor = torch.linalg.solve(gram, weighted @ before @ coef)
    return result
