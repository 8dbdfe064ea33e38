"""Connects the CPU kernels of a B-spline layer to autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qkzoo.kan import kernels
from qkzoo.kan.bases import bspline
from qkzoo.kan.edges import Weights, sum_edges
from qkzoo.kan.lanes import WIDTH

_WORK_PER_THREAD = 100_000  # Edge evaluations; about 30 microseconds, which repays a thread.


def can_fuse(x: Tensor, weight: Tensor) -> bool:
    """Whether these are ordinary CPU tensors, and nothing is tracing or transforming the call."""
    return (
        not torch.compiler.is_compiling()
        and type(x) is Tensor
        and x.is_cpu
        and weight.is_cpu
        and not torch.jit.is_tracing()  # type: ignore[attr-defined]
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
    )


def as_array(tensor: Tensor) -> NDArray[Any]:
    """View a tensor as a C-contiguous array, copying it only if it is not."""
    return np.ascontiguousarray(tensor.numpy(force=True))


def differentiable_grads(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], grads: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Backpropagate through a kernel's torch twin, for ``create_graph=True``."""
    with torch.autocast("cpu", enabled=False):
        result: tuple[Tensor, ...] = torch.func.vjp(function, *inputs)[1](tuple(grads))
    return result


class FusedSplines(torch.autograd.Function):
    """``sum_edges`` of ``bspline``. It saves two numbers for each sample and input."""

    @staticmethod
    def forward(
        ctx: Any, measure: bool, knots: Tensor, x: Tensor, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        layer = tuple(map(as_array, (knots, *weights[:4])))
        (batch, inputs), (_, splines, outputs) = x.shape, layer[1].shape
        dtype, width = layer[1].dtype, _padded(outputs)
        ctx.terms = terms = (0,) * (knots.shape[1] - splines + 1)

        columns = np.zeros((inputs, _padded(batch)), dtype)
        kernels.transpose(as_array(x), columns)
        saved = [torch.from_numpy(columns)]
        saved.append(saved[0].sigmoid())

        parts = _parts(batch, inputs, width)
        sums = np.zeros((parts, batch, width), dtype)
        mean, squares = np.zeros((2, inputs * measure, width), dtype)
        run = kernels.forward if parts > 1 else kernels.forward.serial
        run((columns, saved[1].numpy()), layer, terms, sums, (mean, squares))
        y = np.empty((batch, outputs), dtype)
        kernels.gather_parts(sums, as_array(weights[4]), y)

        results = [torch.from_numpy(y)]
        ctx.mean = mean
        if measure:
            ctx.std = np.sqrt(np.maximum(squares[:, :outputs], 0) / max(batch - 1, 1))
            results.append(torch.from_numpy(ctx.std.copy()))
        ctx.save_for_backward(*saved, knots, x, *weights)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        columns, gates, knots, x, *weights = ctx.saved_tensors
        measure = len(grads) == 2
        if torch.is_grad_enabled():

            def twin(x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
                basis = bspline(x, knots, len(ctx.terms) - 2)
                return sum_edges(x, basis, Weights(*weights), measure)

            return None, None, *differentiable_grads(twin, (x, *weights), grads)

        layer = tuple(map(as_array, (knots, *weights[:4])))
        (batch, inputs), outputs = x.shape, layer[1].shape[2]
        dtype, width = layer[1].dtype, _padded(outputs)
        grad_y = np.zeros((batch, width), dtype)
        grad_y[:, :outputs] = grads[0].numpy(force=True)
        pull = np.zeros(ctx.mean.shape, dtype)
        if measure:
            spread = ctx.std * max(batch - 1, 1)
            np.divide(grads[1].numpy(force=True), spread, pull[:, :outputs], where=spread > 0)

        needs_x, needs_bias = ctx.needs_input_grad[2], ctx.needs_input_grad[7]
        grad_x = np.empty((inputs * needs_x, batch), dtype)
        results = (grad_x, *map(np.empty_like, layer[1:4]))
        parts = _parts(batch, inputs, width)
        run = kernels.backward if parts > 1 else kernels.backward.serial
        samples = as_array(columns), as_array(gates)
        run(parts, samples, layer, ctx.terms, grad_y, (ctx.mean, pull), results)
        return (
            None,
            None,
            torch.from_numpy(grad_x.T) if needs_x else None,
            *map(torch.from_numpy, results[1:]),
            None,
            grads[0].sum(0) if needs_bias else None,
        )


def _padded(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


def _parts(batch: int, inputs: int, width: int) -> int:
    work = batch * inputs * (width + 2 * WIDTH)  # The basis costs about two vectors of edges.
    return max(1, min(torch.get_num_threads(), inputs, work // _WORK_PER_THREAD))
