"""pykan's regulariser, which drives a KAN towards few edges and smooth curves."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qkzoo.jit import compiled
from qkzoo.kan.checks import number_between
from qkzoo.kan.edges import batch_std
from qkzoo.kan.fused import as_array, can_fuse, differentiable_grads

_FLOOR = 0.1  # pykan adds this to an input's standard deviation,
_EPSILON = 1e-4  # and this to a share before taking its logarithm.


@dataclass(frozen=True)
class Penalty:
    """The weights of the regulariser's terms, each pykan's ``lamb`` times its ``lamb_*``.

    An edge's scale is its standard deviation over the batch, over that of its input plus 0.1.

    Attributes:
        l1: Of the sum of the edges' scales.
        entropy: Of the mean entropy of the scales that enter a node, plus of those that leave one.
        coef: Of the L1 norm of the coefficients, averaged over a layer's outputs.
        coef_diff: The same for the differences between neighbouring coefficients.
    """

    l1: float = 0.0
    entropy: float = 0.0
    coef: float = 0.0
    coef_diff: float = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = number_between(field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    @property
    def on_edges(self) -> bool:
        """Whether the edges' scales are needed."""
        return self.l1 > 0 or self.entropy > 0


def layer_penalty(penalty: Penalty, x: Tensor, coef: Tensor, std: Tensor | None = None) -> Tensor:
    """Return a layer's penalty, from its input, coefficients and edges' standard deviations."""
    tensors = [coef if coef.dtype == torch.float64 else coef.float()]
    if std is not None:
        rows = x if x.ndim == 2 else x.reshape(-1, x.shape[-1])
        tensors = [coef.to(std.dtype), rows.to(std.dtype), std]
    elif not penalty.coef and not penalty.coef_diff:
        return tensors[0].new_zeros(())
    result: Tensor = (_Fused.apply if can_fuse(x, coef) else _in_torch)(penalty, *tensors)
    return result


def _in_torch(penalty: Penalty, coef: Tensor, *edges: Tensor) -> Tensor:
    norms = penalty.coef * coef.abs().sum() + penalty.coef_diff * coef.diff(dim=1).abs().sum()
    value = norms / coef.shape[2]
    if edges:
        x, std = edges
        scales = std / (batch_std(x) + _FLOOR).unsqueeze(1)
        value = value + penalty.l1 * scales.sum()
        for axis in (0, 1):
            shares = scales / (scales.sum(axis, keepdim=True) + 1)
            value = value - penalty.entropy * (shares * (shares + _EPSILON).log2()).sum(axis).mean()
    return value


class _Fused(torch.autograd.Function):
    """``_in_torch`` as two kernels. Its seventy small operations cost more than a whole layer."""

    @staticmethod
    def forward(ctx: Any, penalty: Penalty, *tensors: Tensor) -> Tensor:
        coef, *edges = map(as_array, tensors)
        ctx.penalty, ctx.grads = penalty, [None] * len(tensors)
        value = 0.0
        if penalty.coef or penalty.coef_diff:
            ctx.grads[0] = np.zeros(coef.shape, coef.dtype)
            value += _coefficients(coef, penalty.coef, penalty.coef_diff, ctx.grads[0])
        if edges:
            x, std = edges
            grad_x = np.empty((len(x) * ctx.needs_input_grad[2], x.shape[1]), x.dtype)
            ctx.grads[1:] = grad_x if ctx.needs_input_grad[2] else None, np.empty_like(std)
            value += _scales(x, std, penalty.l1, penalty.entropy, grad_x, ctx.grads[2])
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(np.array(value, coef.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return None, *differentiable_grads(
                lambda *tensors: (_in_torch(ctx.penalty, *tensors),), ctx.saved_tensors, [grad]
            )
        factor = grad.item()
        return None, *(None if g is None else torch.from_numpy(g * factor) for g in ctx.grads)


@compiled
def _coefficients(coef: Any, size: float, roughness: float, grad: Any) -> float:
    """Return the coefficients' terms, and add their gradient to ``grad``."""
    inputs, terms, outputs = coef.shape
    real = coef.dtype.type
    size, roughness = real(size / outputs), real(roughness / outputs)
    value = 0.0
    for i in range(inputs):
        part = real(0)
        for n in range(terms):
            before, after = np.uintp(max(n - 1, 0)), np.uintp(min(n + 1, terms - 1))
            for o in range(outputs):
                here = coef[i, n, o]
                rise, fall = here - coef[i, before, o], here - coef[i, after, o]
                part += size * abs(here) + roughness * abs(rise)
                turns = real(rise > 0) - real(rise < 0) + real(fall > 0) - real(fall < 0)
                grad[i, n, o] += size * (real(here > 0) - real(here < 0)) + roughness * turns
        value += part
    return value


@compiled
def _scales(x: Any, std: Any, l1: float, entropy: float, grad_x: Any, grad_std: Any) -> float:
    """Return the edges' terms, and fill in their gradients. ``grad_x`` may have no rows."""
    batch, (inputs, outputs) = len(x), std.shape
    mean, spread, pull = np.zeros(inputs), np.zeros(inputs), np.zeros(inputs)
    for b in range(batch):
        for i in range(inputs):
            deviation = np.float64(x[b, i]) - x[0, i]
            mean[i] += deviation / batch
            spread[i] += deviation * deviation
    leaving, entering = np.zeros(inputs), np.zeros(outputs)  # The sums of the scales.
    for i in range(inputs):
        spread[i] = math.sqrt(max(spread[i] - batch * mean[i] ** 2, 0) / max(batch - 1, 1))
        for o in range(outputs):
            leaving[i] += std[i, o] / (spread[i] + _FLOOR)
            entering[o] += std[i, o] / (spread[i] + _FLOOR)

    # A scale acts through its own two shares, and through the sums that divide its neighbours'.
    value, via_leaving, via_entering = 0.0, np.zeros(inputs), np.zeros(outputs)
    for i in range(inputs):
        for o in range(outputs):
            scale = std[i, o] / (spread[i] + _FLOOR)
            out_term, out_slope = _entropy(scale, leaving[i] + 1, entropy / inputs)
            in_term, in_slope = _entropy(scale, entering[o] + 1, entropy / outputs)
            value += l1 * scale + out_term + in_term
            grad_std[i, o] = l1 + out_slope + in_slope
            via_leaving[i] += out_slope * scale / (leaving[i] + 1)
            via_entering[o] += in_slope * scale / (entering[o] + 1)
    for i in range(inputs):
        for o in range(outputs):
            slope = (grad_std[i, o] - via_leaving[i] - via_entering[o]) / (spread[i] + _FLOOR)
            grad_std[i, o] = slope
            pull[i] -= slope * std[i, o] / (spread[i] + _FLOOR)
        pull[i] = pull[i] / (spread[i] * (batch - 1)) if spread[i] > 0 else 0
    for b in range(len(grad_x)):
        for i in range(inputs):
            grad_x[b, i] = pull[i] * (np.float64(x[b, i]) - x[0, i] - mean[i])
    return value


@compiled
def _entropy(scale: float, whole: float, weight: float) -> tuple[float, float]:
    """Return one share's weighted entropy, and its slope in ``scale`` with ``whole`` held."""
    share = scale / whole
    bits = math.log2(share + _EPSILON)
    slope = bits + share / (share + _EPSILON) / math.log(2)
    return -weight * share * bits, -weight * slope / whole
