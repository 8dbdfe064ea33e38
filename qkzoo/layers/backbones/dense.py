"""Grouped convolution on the CPU as batched matrix products, a cache-sized band at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from qkzoo.jit import Kernel, compiled
from qkzoo.layers.backbones.planes import Array, batch_last, empty, empty_maps, planes
from qkzoo.layers.backbones.windows import Sweep, runs

BAND_VALUES = 1 << 20  # unfolded inputs of one band, over all groups
BAND_COLUMNS = 256  # narrower products run below full speed


class PointwiseConvolution(torch.autograd.Function):
    """A 1x1 convolution of stride 1: the planes are already the matrix to multiply."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, groups: int) -> Tensor:
        x, weight = batch_last(x), weight.contiguous()
        y = empty_maps(len(x), len(weight), *x.shape[2:])
        torch.bmm(_filters(weight, groups), _matrices(x, groups), out=_matrices(y, groups))
        ctx.save_for_backward(x, weight)
        ctx.groups = groups
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, weight), groups = ctx.saved_tensors, ctx.groups
        dy, dx, dweight = _matrices(batch_last(dy), groups), None, None
        if ctx.needs_input_grad[1]:
            dweight = torch.from_numpy(empty(*weight.shape))
            torch.bmm(dy, _matrices(x, groups).mT, out=_filters(dweight, groups))
        if ctx.needs_input_grad[0]:
            dx = empty_maps(*x.shape)
            torch.bmm(_filters(weight, groups).mT, dy, out=_matrices(dx, groups))
        return dx, dweight, None


class DenseConvolution(torch.autograd.Function):
    """Any other convolution, by unfolding the taps that reach the map (im2col)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, groups: int, sweep: Sweep) -> Tensor:
        x, w = batch_last(x), weight.flatten(2)
        if len(sweep.taps) < w.shape[2]:
            w = w[:, :, sweep.taps]
        w = _filters(w.contiguous(), groups)  # (groups, outputs, inputs * taps)
        y = empty_maps(len(x), len(weight), *sweep.output_size)
        inputs, outputs = planes(x), _matrices(y, groups)
        for band, table, patches, matrices in _bands(x, groups, sweep):
            _unfold(inputs, table, patches)
            torch.bmm(w, matrices, out=outputs[:, :, band])
        ctx.save_for_backward(x, w)
        ctx.sweep, ctx.weight_shape = sweep, weight.shape
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        (x, w), sweep, shape = ctx.saved_tensors, ctx.sweep, ctx.weight_shape
        dy = _matrices(batch_last(dy), len(w))
        dx = empty_maps(*x.shape).zero_() if ctx.needs_input_grad[0] else None
        dw = torch.from_numpy(empty(*w.shape)) if ctx.needs_input_grad[1] else None
        for band, table, patches, matrices in _bands(x, len(w), sweep):
            if dw is not None:
                _unfold(planes(x), table, patches)
                dw.baddbmm_(dy[:, :, band], matrices.mT, beta=band.start > 0)
            if dx is not None:
                torch.bmm(w.mT, dy[:, :, band], out=matrices)
                _fold(planes(dx), table, patches)
        if dw is not None and dw.numel() < shape.numel():
            reached, dw = dw, torch.from_numpy(empty(*shape)).zero_()
            dw.flatten(2)[:, :, sweep.taps] = reached.view(*shape[:2], -1)
        return dx, None if dw is None else dw.view(shape), None, None


def _matrices(x: Tensor, groups: int) -> Tensor:
    """View maps as (groups, channels of a group, H * W * B)."""
    return torch.from_numpy(planes(x).reshape(groups, x.shape[1] // groups, -1))


def _filters(weight: Tensor, groups: int) -> Tensor:
    return weight.view(groups, len(weight) // groups, -1)


def _bands(x: Tensor, groups: int, sweep: Sweep) -> Iterator[tuple[slice, Array, Array, Tensor]]:
    """Yield each band's output columns, its runs, and room for its patches in two shapes."""
    (batch, channels), (taps, pixels) = x.shape[:2], sweep.sources.shape
    step = min(pixels, -(-max(BAND_COLUMNS, BAND_VALUES // (channels * taps)) // batch))
    room = empty(channels * taps * step * batch)
    for first in range(0, pixels, step):
        last = min(first + step, pixels)
        columns = (last - first) * batch
        patches = room[: channels * taps * columns].reshape(channels, taps, columns)
        matrices = torch.from_numpy(patches.reshape(groups, -1, columns))
        yield slice(first * batch, last * batch), runs(sweep, batch, first, last), patches, matrices


@Kernel
def _unfold(x: Array, runs: Array, patches: Array) -> None:
    for c in prange(len(x)):
        _unfold_plane(c, x, runs, patches)


@Kernel
def _fold(dx: Array, runs: Array, patches: Array) -> None:
    for c in prange(len(dx)):
        _fold_plane(c, dx, runs, patches)


@compiled
def _unfold_plane(c: int, x: Array, runs: Array, patches: Array) -> None:
    for tap in range(patches.shape[1]):
        for i in range(patches.shape[2]):
            patches[c, tap, i] = np.float32(0)
    for run in range(len(runs)):
        tap, target, source = runs[run, 0], runs[run, 1], runs[run, 2]
        for i in range(runs[run, 3]):
            patches[c, tap, target + i] = x[c, source + i]


@compiled
def _fold_plane(c: int, dx: Array, runs: Array, patches: Array) -> None:
    for run in range(len(runs)):
        tap, target, source = runs[run, 0], runs[run, 1], runs[run, 2]
        for i in range(runs[run, 3]):
            dx[c, source + i] += patches[c, tap, target + i]
