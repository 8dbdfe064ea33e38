"""Grouped convolution on the CPU, by unfolding one band of the output at a time (im2col).

A thread unfolds a band and multiplies it while it is in that core's own cache. Unfolding for a
BLAS call, whose threads then fetch the patches from other cores, is about half as fast.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numba import prange

from qkzoo.jit import Kernel, compiled
from qkzoo.layers.backbones.matmul import LANES, multiply, workspace
from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.operation import Gradients
from qkzoo.layers.backbones.windows import Sweep, bands

Plan = tuple[Array, Array, int, Array]  # ``bands``' runs and bounds, their width, and the taps

BAND_VALUES = 1 << 16  # what a band's patches and outputs may hold, to stay in a core's cache
BAND_WIDTHS = 4 * LANES, 64 * LANES  # least and most
BLOCK_ROWS = 32, 256  # of patches in one task of the backward pass: least worth a thread, and most


@dataclass(frozen=True)
class DenseConvolution:
    groups: int
    sweep: Sweep

    def forward(self, x: Array, weight: Array) -> Array:
        y = empty(len(weight), *self.sweep.output_size, x.shape[3])
        filters = torch.from_numpy(weight).flatten(2)
        if len(self.sweep.taps) < filters.shape[2]:
            filters = filters[:, :, self.sweep.taps]
        w = filters.reshape(self.groups, len(weight) // self.groups, -1).numpy()
        threads = torch.get_num_threads()
        share = min(y[0].size, self.groups * y[0].size // threads + 1)
        width = _band_width(w.shape[1] + w.shape[2], share)
        plan = bands(self.sweep, x.shape[3], width)
        _forward(self._grouped(x), w, *plan, width, threads, self._grouped(y))
        return y

    def backward(self, needed: tuple[bool, ...], dy: Array, x: Array, weight: Array) -> Gradients:
        dx, dweight = empty(*x.shape), empty(*weight.shape)
        shape = self.groups, len(weight) // self.groups, weight.shape[1], -1
        rows = shape[2] * len(self.sweep.taps)
        width = _band_width(2 * shape[1] + min(rows, BLOCK_ROWS[1]), dy[0].size)
        plan = *bands(self.sweep, x.shape[3], width), width, self.sweep.taps
        inputs = self._grouped(x), weight.reshape(shape), self._grouped(dy)
        gradients = self._grouped(dx), dweight.reshape(shape)
        _backward(*inputs, *gradients, plan, min(shape[2], self._blocks(rows)), needed)
        return dx if needed[0] else None, dweight if needed[1] else None

    def _grouped(self, maps: Array) -> Array:
        return maps.reshape(self.groups, len(maps) // self.groups, -1)

    def _blocks(self, rows: int) -> int:
        """How many tasks share a group's input channels, so that the threads get equal work."""
        blocks = -(-rows // BLOCK_ROWS[1])
        while self.groups * blocks % torch.get_num_threads() and rows // blocks > BLOCK_ROWS[0]:
            blocks += 1
        return blocks


def _band_width(rows: int, columns: int) -> int:
    width = min(max(BAND_VALUES // rows, BAND_WIDTHS[0]), BAND_WIDTHS[1], columns)
    return -(-width // LANES) * LANES


@Kernel
def _forward(
    x: Array, w: Array, runs: Array, bounds: Array, width: int, threads: int, y: Array
) -> None:
    tasks = len(x) * (len(bounds) - 1)
    for thread in prange(threads):
        first = np.int64(thread) * tasks
        _forward_bands(x, w, runs, bounds, width, first // threads, (first + tasks) // threads, y)


@Kernel
def _backward(
    x: Array,
    w: Array,
    dy: Array,
    dx: Array,
    dw: Array,
    plan: Plan,
    blocks: int,
    needed: tuple[bool, bool],
) -> None:
    """Each task owns a block of input channels, so that no two write the same gradient."""
    needs_dx, needs_dw = needed
    for task in prange(len(x) * blocks):
        group, block = divmod(np.int64(task), blocks)
        first, last = block * x.shape[1] // blocks, (block + 1) * x.shape[1] // blocks
        if needs_dw:
            _weight_gradient(x[group, first:last], plan, dy[group], first, dw[group])
        if needs_dx:
            _input_gradient(dx[group, first:last], plan, dy[group], first, w[group])


@compiled
def _forward_bands(
    x: Array, w: Array, runs: Array, bounds: Array, width: int, first: int, last: int, y: Array
) -> None:
    """x and y are (groups, channels, plane); w is (groups, outputs, inputs * taps)."""
    patches, product = workspace(w.shape[2], width), workspace(w.shape[1], width)
    for task in range(first, last):
        group, band = divmod(task, len(bounds) - 1)
        columns, start = min(width, y.shape[2] - band * width), np.uint64(band * width)
        _unfold(x[group], runs[bounds[band] : bounds[band + 1]], patches)
        multiply(w[group], patches, product, w.shape[2], columns, np.bool_(False))
        for output in range(len(product)):
            for i in range(np.uint64(columns)):
                y[group, output, start + i] = product[output, i]


@compiled
def _weight_gradient(x: Array, plan: Plan, dy: Array, first: int, dw: Array) -> None:
    """Fill (outputs, inputs, kernel) dw for x's channels, which start at input ``first``."""
    runs, bounds, width, taps = plan
    rows, outputs = len(x) * len(taps), len(dy)
    patches, total = workspace(rows, width), workspace(rows, outputs)
    upstream = workspace(width, outputs)
    for band in range(len(bounds) - 1):
        columns, start = min(width, dy.shape[1] - band * width), np.uint64(band * width)
        for output in range(outputs):
            for i in range(np.uint64(columns)):
                upstream[i, output] = dy[output, start + i]
        _unfold(x, runs[bounds[band] : bounds[band + 1]], patches)
        multiply(patches, upstream, total, columns, outputs, np.bool_(True))
    for output in range(outputs):
        for c in range(len(x)):
            for position in range(dw.shape[2]):
                dw[output, first + c, position] = 0
            for tap in range(len(taps)):
                dw[output, first + c, taps[tap]] = total[c * len(taps) + tap, output]


@compiled
def _input_gradient(dx: Array, plan: Plan, dy: Array, first: int, w: Array) -> None:
    """Fill dx, whose channels start at input ``first`` of (outputs, inputs, kernel) w."""
    runs, bounds, width, taps = plan
    rows, outputs = len(dx) * len(taps), len(dy)
    patches, filters = workspace(rows, width), workspace(rows, outputs)
    upstream = workspace(outputs, width)
    for output in range(outputs):
        for c in range(len(dx)):
            for tap in range(len(taps)):
                filters[c * len(taps) + tap, output] = w[output, first + c, taps[tap]]
    for c in range(len(dx)):
        for i in range(dx.shape[1]):
            dx[c, i] = 0
    for band in range(len(bounds) - 1):
        columns, start = min(width, dy.shape[1] - band * width), np.uint64(band * width)
        for output in range(outputs):
            for i in range(np.uint64(columns)):
                upstream[output, i] = dy[output, start + i]
        multiply(filters, upstream, patches, outputs, columns, np.bool_(False))
        _fold(dx, runs[bounds[band] : bounds[band + 1]], patches)


@compiled
def _unfold(x: Array, runs: Array, patches: Array) -> None:
    """Fill (channels * taps, columns) patches from (channels, plane) maps."""
    taps = np.uint64(len(patches) // len(x))
    for c in range(np.uint64(len(x))):
        for row in range(c * taps, c * taps + taps):
            for i in range(patches.shape[1]):
                patches[row, i] = 0
        for run in range(len(runs)):
            row, target, source = c * taps + runs[run, 0], runs[run, 1], runs[run, 2]
            for i in range(runs[run, 3]):
                patches[row, target + i] = x[c, source + i]


@compiled
def _fold(dx: Array, runs: Array, patches: Array) -> None:
    """Add the patches back to the pixels that ``_unfold`` takes them from."""
    taps = np.uint64(len(patches) // len(dx))
    for c in range(np.uint64(len(dx))):
        for run in range(len(runs)):
            row, target, source = c * taps + runs[run, 0], runs[run, 1], runs[run, 2]
            for i in range(runs[run, 3]):
                dx[c, source + i] += patches[row, target + i]
