"""Fits c f(a x + b) + d to a KAN's edges: a coarse search, then Levenberg-Marquardt steps.

All of a layer's edges are fitted at once, in float64, to u: their input scaled to [-1, 1].
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from qkzoo.kan.checks import number_between
from qkzoo.kan.functions import FUNCTIONS, Function, check_function
from qkzoo.kan.layer import KANLayer, SymbolicEdge

if TYPE_CHECKING:
    from qkzoo.kan.network import KAN

_POINTS = 160  # Weighted samples that stand for the data during the search.
_STARTS = 3  # Candidates of the coarse search that are polished.
_STEPS = 25
_MARGIN = 1.02  # A pole or the end of a domain stays this far out, in units of u.
_CHUNK = 1 << 22  # Edge outputs worked out at a time.


@dataclass(frozen=True)
class EdgeFit:
    """The best function for one edge, its R^2 over the samples, and whether it was applied."""

    layer: int
    input: int
    output: int
    function: str
    r2: float
    applied: bool


@torch.no_grad()
def fit_symbolic(
    kan: "KAN",
    x: Tensor,
    functions: Sequence[str] | None,
    min_r2: float,
    simplicity: float,
    edges: Iterable[tuple[int, int, int]] | None,
) -> list[EdgeFit]:
    """Do ``KAN.fit_symbolic``."""
    names = list(FUNCTIONS if functions is None else functions)
    if isinstance(functions, str) or not names:
        raise ValueError(f"functions must be a list of at least one name, got {functions!r}")
    for name in names:
        check_function(name)
    min_r2 = number_between("min_r2", min_r2, 0, 1)
    simplicity = number_between("simplicity", simplicity, 0, 1)
    complexity = torch.tensor([FUNCTIONS[name].complexity for name in names]).unsqueeze(1)

    fits = []
    stages = zip(kan.layers, _chosen(kan, edges), kan.layer_inputs(x), strict=True)
    for index, (layer, chosen, inputs) in enumerate(stages):
        if not chosen.any():
            continue
        affine, r2 = _fit_layer(layer, inputs, chosen, [FUNCTIONS[name] for name in names])
        # pykan's trade: each step of complexity has to buy so many bits of residual.
        cost = simplicity * complexity + (1 - simplicity) * torch.log2(1 + 1e-5 - r2)
        passed = r2 >= min_r2
        best = torch.where(passed.any(0), cost.where(passed, math.inf).argmin(0), r2.argmax(0))
        symbolic = {(edge.input, edge.output): edge for edge in layer.symbolic_edges()}
        for e, ((i, o), f) in enumerate(zip(chosen.nonzero().tolist(), best.tolist(), strict=True)):
            fits.append(EdgeFit(index, i, o, names[f], float(r2[f, e]), bool(passed[f, e])))
            if passed[f, e]:
                symbolic[i, o] = SymbolicEdge(i, o, names[f], tuple(affine[f, e].tolist()))
                layer.mask[i, o] = 0
        layer.set_symbolic_edges(symbolic.values())
    return fits


def _chosen(kan: "KAN", edges: Iterable[tuple[int, int, int]] | None) -> list[Tensor]:
    if edges is None:
        return [layer.mask.cpu() != 0 for layer in kan.layers]
    live = [layer.live.cpu() for layer in kan.layers]
    chosen = [torch.zeros_like(mask) for mask in live]
    for edge in edges:
        index, i, o = edge
        exists = 0 <= index < len(live) and 0 <= i < len(live[index])
        if not (exists and 0 <= o < live[index].shape[1] and live[index][i, o]):
            raise ValueError(f"edges holds {edge!r}, not the (layer, input, output) of a live edge")
        chosen[index][i, o] = True
    return chosen


def _fit_layer(
    layer: KANLayer, x: Tensor, chosen: Tensor, functions: list[Function]
) -> tuple[Tensor, Tensor]:
    """Return each function's a, b, c and d, (functions, edges, 4), and its R^2."""
    sources, targets = chosen.nonzero().unbind(1)
    x = x.double().sort(0).values
    chunks = x.split(max(1, _CHUNK // chosen.numel()))
    y = torch.cat([layer.edge_outputs(chunk).cpu()[:, sources, targets] for chunk in chunks])
    y = y.T.contiguous()  # (edges, samples)
    columns, sources = sources.unique(return_inverse=True)
    x = x.cpu().T[columns]
    middle, radius = (x[:, -1] + x[:, 0]) / 2, (x[:, -1] - x[:, 0]) / 2
    radius = radius.where(radius > 0, 1)
    u = (x - middle[:, None]) / radius[:, None]

    picks, weight = _representatives(u.shape[1])
    everywhere, x = u.new_full((u.shape[1],), 1 / u.shape[1]), x[sources]
    affines, scores = [], []
    for function in functions:
        a, b = _search(function, u[:, picks], y[:, picks], weight, sources).unbind(1)
        a = a / radius[sources]
        b = b - a * middle[sources]
        if function.turn:
            b = b - function.turn * (b / function.turn).round()
        c, d, r2 = _regress(function.torch(a[:, None] * x + b[:, None]), y, everywhere)
        affines.append(torch.stack([a, b, c, d], 1))
        scores.append(r2)
    return torch.stack(affines), torch.stack(scores)


def _representatives(samples: int) -> tuple[Tensor, Tensor]:
    """Pick ranks to stand for sorted samples, densely in the tails, with weights that sum to 1."""
    bounds = torch.arange(samples + 1)
    if samples > _POINTS:
        angles = torch.linspace(0, math.pi, _POINTS + 1, dtype=torch.float64)
        bounds = (samples * (1 - angles.cos()) / 2).round().long().unique()
    return (bounds[:-1] + bounds[1:]) // 2, bounds.diff().double() / samples


def _centred(values: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the values less their mean, the mean, and the variance."""
    mean = values @ weight
    centred = values - mean.unsqueeze(-1)
    return centred, mean, centred.square() @ weight


def _usable(mean: Tensor, variance: Tensor) -> Tensor:
    """Whether f varies enough that c f + d does not cancel its digits away in float32."""
    return variance > 1e-5 * mean.square() + 1e-20


def _regress(f: Tensor, y: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return c, d and R^2 of the weighted fit of c f + d to y, along the last axis."""
    (f, f_mean, f_variance), (y, y_mean, y_variance) = _centred(f, weight), _centred(y, weight)
    covariance = (f * y) @ weight
    varies = y_variance > 1e-24 * y_mean.square()
    c = (covariance / f_variance).where(_usable(f_mean, f_variance) & varies, 0)
    return c, y_mean - c * f_mean, (c * covariance / y_variance).clamp(0, 1).where(varies, 1)


def _allowed(function: Function, ab: Tensor) -> Tensor:
    reach, b = _MARGIN * ab[..., 0].abs(), ab[..., 1]
    return (b - reach > function.domain[0]) & (b + reach < function.domain[1])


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
    return ab[_allowed(function, ab)].double()


def _search(function: Function, u: Tensor, y: Tensor, weight: Tensor, sources: Tensor) -> Tensor:
    """Return the best (a, b) for each edge's y, (edges, points), whose input is u[source]."""
    if not function.free:
        return u.new_tensor([1, 0]).expand(len(y), 2)
    candidates = _candidates(function)
    a, b = candidates.float().unsqueeze(2).unbind(1)
    target = _centred(y, weight)[0] * weight
    starts = []
    for source, points in enumerate(u.float()):  # An input's edges share the function's values.
        f, mean, variance = _centred(function.torch(a * points + b), weight.float())
        gain = (target[sources == source].float() @ f.T).square() / variance
        starts.append(gain.where(_usable(mean, variance), -1).topk(_STARTS).indices)
    return _polish(function, candidates[torch.cat(starts)], u[sources, None], y[:, None], weight)


def _polish(function: Function, ab: Tensor, u: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """Improve each start, (edges, starts, 2), with c and d projected out; return the best."""
    y, _, y_variance = _centred(y, weight)
    free = ab.new_tensor(["a" in function.free, "b" in function.free]).unsqueeze(1)
    directions = torch.stack([u, torch.ones_like(u)], -2) * free  # Of a u + b, along a and b.

    def assess(ab: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the squared error, and the Gauss-Newton matrix and right-hand side."""
        with torch.inference_mode(False), torch.enable_grad():
            z = (ab[..., :1] * u + ab[..., 1:]).requires_grad_()
            values = function.torch(z)
            (slope,) = torch.autograd.grad(values.sum(), z)
        f, mean, variance = _centred(values.detach(), weight)
        c = ((f * y) @ weight / variance).unsqueeze(-1)
        residual = y - c * f
        jacobian = _centred((c * slope).unsqueeze(-2) * directions, weight)[0]
        along_f = (jacobian * weight) @ f.unsqueeze(-1) / variance[..., None, None]
        jacobian = jacobian - along_f * f.unsqueeze(-2)
        weighted = jacobian * weight
        valid = _allowed(function, ab) & _usable(mean, variance)
        error = (residual.square() @ weight).where(valid, math.inf)
        return error, weighted @ jacobian.mT, weighted @ residual.unsqueeze(-1)

    error, matrix, side = assess(ab)
    damping = torch.full_like(error, 1e-3)
    for _ in range(_STEPS):
        ridge = damping[..., None] * matrix.diagonal(dim1=-2, dim2=-1) + 1e-30
        step = torch.linalg.solve_ex(matrix + ridge.diag_embed(), side).result
        trial = ab + step.squeeze(-1).nan_to_num(0)
        new_error, new_matrix, new_side = assess(trial)
        promise = (step * side).sum((-2, -1))
        better = new_error < error
        ab, error = trial.where(better[..., None], ab), new_error.where(better, error)
        matrix = new_matrix.where(better[..., None, None], matrix)
        side = new_side.where(better[..., None, None], side)
        damping = torch.where(better, damping / 8, damping * 8)
        if not (promise > 1e-4 * error + 1e-9 * y_variance).any():
            break
    return ab[torch.arange(len(ab)), error.argmin(1)]
