"""Connects the CPU kernels of a B-spline layer to autograd."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qkzoo._native.eager import is_plain
from qkzoo._native.torch_internals import has_storage
from qkzoo._native.vector import LANES
from qkzoo.kan.bases import bspline
from qkzoo.kan.edges import EdgeWeights, full_precision
from qkzoo.kan.kernels import penalty as penalty_kernels
from qkzoo.kan.kernels import splines as kernels
from qkzoo.kan.penalty import Penalty, outputs_and_penalty

_WORK_PER_THREAD = 100_000  # Edge evaluations; about 30 microseconds, which repays a thread.
_MAX_DEGREE = 10  # The kernels unroll k^2 steps, which would take long to compile.


def can_fuse(x: Tensor, knots: Tensor, k: int) -> bool:
    """Whether the kernels can take this call."""
    return is_plain(x) and knots.is_cpu and k <= _MAX_DEGREE


@torch.no_grad()
def fused_edge_moments(x: Tensor, knots: Tensor, weights: EdgeWeights) -> tuple[Tensor, Tensor]:
    """``edge_moments`` of ``bspline``, without gradients."""
    _, mean, std = _Call((x, knots, *weights)).forward(measure=True)
    return torch.from_numpy(mean[:, : std.shape[1]]), torch.from_numpy(std)


class FusedSplines(torch.autograd.Function):
    """``outputs_and_penalty`` of ``bspline``, for x, the knots and the ``EdgeWeights``.

    The backward pass evaluates the basis again, so x is all that is kept of a batch.
    """

    @staticmethod
    def forward(ctx: Any, penalty: Penalty | None, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(*tensors)
        ctx.penalty, ctx.call = penalty, (call := _Call(tensors))
        measure = penalty is not None and penalty.on_edges
        y, mean, std = call.forward(measure)
        ctx.mean = ctx.pull = mean
        if penalty is None:
            return (torch.from_numpy(y),)

        value = 0.0
        if measure:
            value, ctx.pull, ctx.input_moments = penalty_kernels.edge_terms(
                call.x, std, mean.shape[1], penalty.l1, penalty.entropy
            )
        if penalty.coef or penalty.coef_diff:
            value += penalty_kernels.coefficient_terms(call.coef, penalty.coef, penalty.coef_diff)
        return torch.from_numpy(y), torch.from_numpy(np.array(value, y.dtype))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        tensors, penalty, needs = ctx.saved_tensors, ctx.penalty, ctx.needs_input_grad
        if torch.is_grad_enabled() or not has_storage(grads[0]):
            return None, *_differentiable_backward(tensors, penalty, grads)

        # The arrays must not outlive the saved tensors, so a second pass makes them anew.
        call, ctx.call = ctx.call or _Call(tensors), None
        factor = 0.0 if penalty is None else grads[1].item()
        moments = ctx.mean, ctx.pull * factor if len(ctx.pull) else ctx.pull
        grad_x, grad_coef, grad_base, grad_spline = call.backward(grads[0], moments, needs[1])
        if len(ctx.pull) and needs[1]:
            penalty_kernels.add_input_grad(call.x, ctx.input_moments, factor, grad_x)
        if factor and (penalty.coef or penalty.coef_diff):
            size, roughness = factor * penalty.coef, factor * penalty.coef_diff
            penalty_kernels.add_coefficient_grad(call.coef, size, roughness, grad_coef)
        return (
            None,
            torch.from_numpy(grad_x.T) if needs[1] else None,
            None,
            torch.from_numpy(grad_coef),
            torch.from_numpy(grad_base),
            torch.from_numpy(grad_spline),
            None,
            grads[0].sum(0) if needs[7] else None,
        )


# Function.apply only adds support for torch.func, which can_fuse has ruled out, and it is slow.
fused_outputs = super(torch.autograd.Function, FusedSplines).apply


class _Call:
    """The kernels' arguments for one batch."""

    def __init__(self, tensors: tuple[Tensor, ...]) -> None:
        self.x, knots, self.coef, *scales, self.bias = [t.contiguous().numpy() for t in tensors]
        self.layer = knots, self.coef, *scales
        inputs, splines, outputs = self.coef.shape
        self.terms = (0,) * (knots.shape[1] - splines + 1)
        sizes = {(len(knots), len(self.bias)), scales[0].shape, scales[1].shape, scales[2].shape}
        if sizes != {(inputs, outputs)} or len(self.terms) < 2:  # The kernels check no index.
            shapes = [tuple(tensor.shape) for tensor in tensors[1:]]
            raise ValueError(f"a KANLayer's knots and weights do not fit together: {shapes}")
        work = self.x.size * (outputs + 3 * LANES)  # The basis costs about three vectors of edges.
        self.parts = min(work // _WORK_PER_THREAD, inputs, torch.get_num_threads()) or 1

    def forward(self, measure: bool) -> Any:
        run = kernels.forward if self.parts > 1 else kernels.forward.serial
        return run(self.parts, self.x, self.layer, self.bias, self.terms, measure)

    def backward(self, grad_y: Tensor, moments: tuple[NDArray[Any], ...], needs_x: bool) -> Any:
        run = kernels.backward if self.parts > 1 else kernels.backward.serial
        grad = grad_y.contiguous().numpy()
        return run(self.parts, self.x, self.layer, self.terms, grad, moments, needs_x)


def _differentiable_backward(
    tensors: tuple[Tensor, ...], penalty: Penalty | None, grads: tuple[Tensor, ...]
) -> tuple[Tensor | None, ...]:
    """Backpropagate through the torch definition instead, for ``create_graph`` or ``vmap``."""
    x, knots, *weights = tensors
    k = knots.shape[1] - weights[0].shape[1] - 1

    def definition(x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        return outputs_and_penalty(x, bspline(x, knots, k), EdgeWeights(*weights), penalty)

    with full_precision(x):
        grad_x, *grad_weights = torch.func.vjp(definition, x, *weights)[1](grads)
    return grad_x, None, *grad_weights
