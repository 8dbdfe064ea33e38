"""Fits c f(a x + b) + d to many curves at once: a coarse search, then Levenberg-Marquardt steps.

The search is for a and b alone, since c and d follow by regression. It works on u, which is x
scaled to [-1, 1], so it finds the same fit in any units.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from qkzoo.kan.functions import Function

Centred = tuple[Tensor, Tensor, Tensor]  # Values less their mean, the mean, and the variance.

_POINTS = 160  # Weighted samples that stand for the data during the search.
_SCORED = 2048  # And those that the final c, d and R^2 are worked out on.
_STARTS = 3  # Candidates of the coarse search that are polished.
_STEPS = 40
_MARGIN = 1.02  # A pole or the end of a domain stays this far out, in units of u.
_CHUNK = 2048  # Starts that are polished at a time.


def fit_curves(
    functions: Sequence[Function], x: Tensor, sources: Tensor, curves_at: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Fit every function to every curve, in float64 on the CPU.

    Args:
        functions: The choices of f.
        x: Sorted samples, (inputs, samples).
        sources: Each curve's input, in ascending order.
        curves_at: Gives the curves' values at the samples of some ranks, (curves, ranks).

    Returns:
        a, b, c and d, (functions, curves, 4), and R^2, (functions, curves).
    """
    middle, radius = (x[:, -1:] + x[:, :1]) / 2, (x[:, -1:] - x[:, :1]) / 2
    radius = radius.where(radius > 0, 1)
    picks, weight = _representatives(x.shape[1], _POINTS)
    u, target = (x[:, picks] - middle) / radius, _centred(curves_at(picks), weight)[0]

    starts = torch.stack([_search(f, u, target, weight, sources) for f in functions])
    kinds, curves, _ = torch.ones(starts.shape[:3]).nonzero().unbind(1)
    ab, error = starts.view(-1, 2), torch.zeros(len(kinds), dtype=x.dtype)
    searched = torch.tensor([bool(function.free) for function in functions])
    for rows in filter(len, searched[kinds].nonzero()[:, 0].split(_CHUNK)):
        points, values = u[sources[curves[rows]]], target[curves[rows]]
        ab[rows], error[rows] = _polish(functions, kinds[rows], ab[rows], points, values, weight)
    best = error.view(starts.shape[:3]).argmin(2)
    found = starts.take_along_dim(best[..., None, None], 2).squeeze(2)

    affines, scores = [], []
    picks, weight = _representatives(x.shape[1], _SCORED)
    x, centred = x[:, picks][sources], _centred(curves_at(picks), weight)
    for function, pairs in zip(functions, found, strict=True):
        a = pairs[:, :1] / radius[sources]
        b = pairs[:, 1:] - a * middle[sources]
        if function.turn:
            b = b - function.turn * (b / function.turn).round()
        a, b = _of_unit_size(function, a, b, x)
        c, d, r2 = _regress(_centred(function.torch(b.addcmul(a, x)), weight), centred, weight)
        affines.append(torch.column_stack([a, b, c, d]))
        scores.append(r2)
    return torch.stack(affines), torch.stack(scores)


def _of_unit_size(function: Function, a: Tensor, b: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Where c can absorb f's size, choose the a and b under which f is about 1 at its largest.

    An optimiser moves c by about its learning rate, which would ruin 0.0001 (x + 100)^2.
    """
    z = b.addcmul(a, x)
    peak = z.take_along_dim(function.torch(z).abs().argmax(1, keepdim=True), 1)
    if function.free == "a":  # the exponential
        return a, b - peak
    if function.free == "b":  # powers, and the like
        size = peak.abs().where(peak != 0, 1)
        return a / size, b / size
    return a, b


def _representatives(samples: int, most: int) -> tuple[Tensor, Tensor]:
    """Pick ranks to stand for sorted samples, densely in the tails, with weights that sum to 1."""
    bounds = torch.arange(samples + 1)
    if samples > most:
        angles = torch.linspace(0, math.pi, most + 1, dtype=torch.float64)
        bounds = (samples * (1 - angles.cos()) / 2).round().long().unique()
    return (bounds[:-1] + bounds[1:]) // 2, bounds.diff().double() / samples


def _centred(values: Tensor, weight: Tensor) -> Centred:
    mean = values @ weight
    centred = values - mean.unsqueeze(-1)
    return centred, mean, centred.square() @ weight


def _usable(mean: Tensor, variance: Tensor) -> Tensor:
    """Whether f varies enough that c f + d does not cancel its digits away in float32."""
    return variance > 1e-5 * mean.square() + 1e-20


def _regress(basis: Centred, target: Centred, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return c, d and R^2 of the weighted fit of c f + d to y, along the last axis."""
    (f, f_mean, f_variance), (y, y_mean, y_variance) = basis, target
    covariance = (f * y) @ weight
    varies = y_variance > 1e-24 * y_mean.square()
    c = (covariance / f_variance).where(_usable(f_mean, f_variance) & varies, 0)
    return c, y_mean - c * f_mean, (c * covariance / y_variance).clamp(0, 1).where(varies, 1)


def _within(ab: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    reach, b = _MARGIN * ab[:, 0].abs(), ab[:, 1]
    return (b - reach > low) & (b + reach < high)


def _candidates(function: Function) -> Tensor:
    """Return the (a, b) of the coarse search."""
    slopes = torch.cat([torch.logspace(-1, 0.3, 10), torch.arange(2.5, 32)])
    if function.free == "ab":  # These functions are odd or even, so c takes the sign of a.
        shifts = (slopes[:, None] + 3) * torch.linspace(-1, 1, 41)
        ab = torch.stack([slopes[:, None].expand_as(shifts), shifts], -1).flatten(0, 1)
    elif function.free == "b":
        outside = 1 + torch.logspace(-1.6, 1.5, 30)
        if function.domain[0] == 0:  # Rising or falling, a u + b has to stay positive.
            ab = torch.cartesian_prod(torch.tensor([1.0, -1.0]), outside)
        else:
            shifts = torch.cat([torch.linspace(-1, 1, 201), outside, -outside])
            ab = torch.cartesian_prod(torch.ones(1), shifts)
    else:
        ab = torch.cartesian_prod(torch.cat([slopes, -slopes]) / 1.5, torch.zeros(1))
    return ab[_within(ab, *function.domain)].double()


def _search(function: Function, u: Tensor, y: Tensor, weight: Tensor, sources: Tensor) -> Tensor:
    """Return the most promising (a, b) for each centred curve: (curves, starts, 2)."""
    if not function.free:
        return u.new_tensor([1, 0]).expand(len(y), _STARTS, 2)
    candidates = _candidates(function)
    a, b = candidates.float().unsqueeze(2).unbind(1)
    targets = (y * weight).float().split(sources.bincount().tolist())
    starts = []
    for points, target in zip(u.float(), targets, strict=True):  # An input's curves share f.
        f, mean, variance = _centred(function.torch(torch.addcmul(b, a, points)), weight.float())
        gain = (target @ f.T).square() / variance
        starts.append(gain.where(_usable(mean, variance), -1).topk(_STARTS).indices)
    return candidates[torch.cat(starts)]


def _polish(
    functions: Sequence[Function], kinds: Tensor, ab: Tensor, u: Tensor, y: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Improve each row's (a, b) for its function, until it converges. Also return its error."""
    free = u.new_tensor([["a" in f.free, "b" in f.free] for f in functions])[kinds]
    domain = u.new_tensor([f.domain for f in functions])[kinds]
    negligible = 1e-9 * y.square() @ weight
    error, damping = torch.full_like(negligible, math.inf), torch.full_like(negligible, 1e-2)
    system = u.new_zeros(len(u), 2, 3)  # The Gauss-Newton matrix, beside its right-hand side.
    rows, trial = torch.arange(len(u)), ab.clone()
    for _ in range(_STEPS):
        f, slope = _evaluate(functions, kinds[rows], trial[:, :1] * u[rows] + trial[:, 1:])
        directions = torch.stack([slope * u[rows], slope], 1) * free[rows, :, None]
        new_error, new_system = _linearise(f, directions, y[rows], weight)
        better = (new_error < error[rows]) & _within(trial, *domain[rows].unbind(1))
        moved = rows[better]
        ab[moved], error[moved], system[moved] = (
            trial[better],
            new_error[better],
            new_system[better],
        )
        damping[rows] *= torch.where(better, 1 / 8, 8)

        matrix, side = system[rows].split(2, 2)
        ridge = damping[rows, None] * matrix.diagonal(dim1=1, dim2=2) + 1e-30
        step = torch.linalg.solve_ex(matrix + ridge.diag_embed(), side).result
        promising = (step * side).sum((1, 2)) > 1e-4 * error[rows] + negligible[rows]
        rows, trial = rows[promising], (ab[rows] + step.squeeze(2))[promising]
        if not len(rows):
            break
    return ab, error


def _evaluate(functions: Sequence[Function], kinds: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """Return f(z) and its slope, for rows that are sorted by their kind of function."""
    with torch.inference_mode(False), torch.enable_grad():
        z = z.clone().requires_grad_()
        parts = zip(functions, z.split(kinds.bincount().tolist()), strict=False)
        f = torch.cat([function.torch(part) for function, part in parts if len(part)])
        return f.detach(), torch.autograd.grad(f.sum(), z)[0]


def _linearise(f: Tensor, directions: Tensor, y: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the error of the best c f + d, and the normal equations along f's two directions."""
    columns = torch.cat([f.unsqueeze(1), directions, y.unsqueeze(1)], 1)
    means = columns @ weight
    columns -= means.unsqueeze(2)
    gram = (columns * weight) @ columns.mT
    variance = gram[:, :1, :1]
    c = gram[:, :1, 3:] / variance
    rest = gram[:, 1:, 1:] - gram[:, 1:, :1] * gram[:, :1, 1:] / variance  # With f projected out.
    error = rest[:, 2, 2].where(_usable(means[:, 0], variance.flatten()), math.inf)
    return error, torch.cat([c * c * rest[:, :2, :2], c * rest[:, :2, 2:]], 2)
