"""Grouped convolution on the CPU, by unfolding one band of the output at a time (im2col).

A thread unfolds a band and multiplies it while it is in that core's own cache. Unfolding for a
BLAS call, whose threads then fetch the patches from other cores, is about half as fast. Even 1x1
convolutions, which need no unfolding, come this way: MKL leaves an AMD processor's AVX-512 unused.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numba import prange

from qkzoo._native.jit import Kernel, compiled
from qkzoo.layers.backbones.matmul import TILE, multiply, workspace
from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.operation import Gradients
from qkzoo.layers.backbones.transposition import transpose
from qkzoo.layers.backbones.windows import Footprint, bands

Plan = tuple[Array, Array, int]  # ``bands``' runs and bounds, and their width

BAND_VALUES = 1 << 16  # what a band's patches and outputs may hold, to stay in a core's cache
BAND_WIDTHS = 4 * TILE, 64 * TILE  # least and most
BLOCK_ROWS = 6, 256  # of patches in one task of the backward pass: least worth a thread, and most


@dataclass(frozen=True)
class DenseConvolution:
    groups: int
    footprint: Footprint

    def forward(self, x: Array, weight: Array) -> Array:
        y = empty(len(weight), *self.footprint.output_size, x.shape[3])
        w = self._filters(weight)
        threads = torch.get_num_threads()
        share = min(y[0].size, self.groups * y[0].size // threads + 1)
        width = _band_width(w.shape[1] + w.shape[2], share)
        _forward(self._grouped(x), w, self._plan(x, width), threads, self._grouped(y))
        return y

    def backward(self, needed: tuple[bool, ...], dy: Array, x: Array, weight: Array) -> Gradients:
        outputs, rows = len(weight) // self.groups, weight.shape[1] * len(self.footprint.taps)
        plan = self._plan(x, _band_width(2 * outputs + min(rows, BLOCK_ROWS[1]), dy[0].size))
        dx = self._input_gradient(dy, x, weight, plan) if needed[0] else None
        return dx, self._weight_gradient(dy, x, weight, plan) if needed[1] else None

    def _input_gradient(self, dy: Array, x: Array, weight: Array, plan: Plan) -> Array:
        w, dx = self._filters(weight), empty(*x.shape)
        blocks = self._blocks(weight, BLOCK_ROWS[0])
        _input_gradient(self._grouped(dy), w, plan, blocks, self._grouped(dx))
        return dx

    def _weight_gradient(self, dy: Array, x: Array, weight: Array, plan: Plan) -> Array:
        """Where there are too few input channels to share out, threads also share the bands."""
        threads, count = torch.get_num_threads(), len(plan[1]) - 1
        blocks = self._blocks(weight, BLOCK_ROWS[1] // 4)
        parts = min(threads // math.gcd(self.groups * blocks, threads), count)
        taps = len(self.footprint.taps)
        sums = empty(parts, self.groups, len(weight) // self.groups, weight.shape[1] * taps)
        _weight_gradient(self._grouped(x), self._grouped(dy), plan, blocks, sums)
        filters = (sums.sum(0) if parts > 1 else sums).reshape(*weight.shape[:2], taps)
        if filters.size == weight.size:
            return filters.reshape(weight.shape)
        whole = torch.from_numpy(empty(*weight.shape)).zero_()
        whole.flatten(2)[:, :, self.footprint.taps] = torch.from_numpy(filters)
        return whole.numpy()

    def _plan(self, x: Array, width: int) -> Plan:
        return *bands(self.footprint, x.shape[3], width), width

    def _filters(self, weight: Array) -> Array:
        """Return (groups, outputs, inputs * taps), without the taps that only meet padding."""
        filters = torch.from_numpy(weight).flatten(2)
        if len(self.footprint.taps) < filters.shape[2]:
            filters = filters[:, :, self.footprint.taps]
        return filters.reshape(self.groups, len(weight) // self.groups, -1).numpy()

    def _grouped(self, maps: Array) -> Array:
        return maps.reshape(self.groups, len(maps) // self.groups, -1)

    def _blocks(self, weight: Array, least: int) -> int:
        """How many tasks share a group's input channels, so that the threads get equal work."""
        rows = weight.shape[1] * len(self.footprint.taps)
        blocks = -(-rows // BLOCK_ROWS[1])
        while self.groups * blocks % torch.get_num_threads() and rows // (blocks + 1) >= least:
            blocks += 1
        return min(blocks, int(weight.shape[1]))


def _band_width(rows: int, columns: int) -> int:
    width = min(max(BAND_VALUES // rows, BAND_WIDTHS[0]), BAND_WIDTHS[1], columns)
    return -(-width // TILE) * TILE


@Kernel
def _forward(x: Array, w: Array, plan: Plan, threads: int, y: Array) -> None:
    """x and y are (groups, channels, plane); w is (groups, outputs, inputs * taps)."""
    tasks = len(x) * (len(plan[1]) - 1)
    for thread in prange(threads):
        first = np.int64(thread) * tasks
        _forward_bands(x, w, plan, first // threads, (first + tasks) // threads, y)


@Kernel
def _input_gradient(dy: Array, w: Array, plan: Plan, blocks: int, dx: Array) -> None:
    """Each task owns a block of input channels, so that no two write the same gradient."""
    channels, taps = dx.shape[1], w.shape[2] // dx.shape[1]
    for task in prange(len(dx) * blocks):
        group, block = divmod(np.int64(task), blocks)
        first, last = block * channels // blocks, (block + 1) * channels // blocks
        _input_block(dy[group], w[group], plan, first, taps, dx[group, first:last])


@Kernel
def _weight_gradient(x: Array, dy: Array, plan: Plan, blocks: int, sums: Array) -> None:
    """``sums[part]`` gets the gradient of w from that share of the bands."""
    channels, taps, count = x.shape[1], sums.shape[3] // x.shape[1], len(plan[1]) - 1
    for task in prange(len(sums) * len(x) * blocks):
        part, rest = divmod(np.int64(task), len(x) * blocks)
        group, block = divmod(rest, blocks)
        first, last = block * channels // blocks, (block + 1) * channels // blocks
        share = part * count // len(sums), (part + 1) * count // len(sums)
        _weight_block(x[group, first:last], dy[group], plan, share, first, taps, sums[part, group])


@compiled
def _forward_bands(x: Array, w: Array, plan: Plan, first: int, last: int, y: Array) -> None:
    runs, bounds, width = plan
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
def _input_block(dy: Array, w: Array, plan: Plan, first: int, taps: int, dx: Array) -> None:
    """Fill dx, whose channels start at input ``first`` of w."""
    runs, bounds, width = plan
    rows, outputs = len(dx) * taps, len(dy)
    patches, filters = workspace(rows, width), workspace(rows, outputs)
    upstream = workspace(outputs, width)
    transpose(w, first * taps, rows, filters, np.int64(0))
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
def _weight_block(
    x: Array, dy: Array, plan: Plan, share: tuple[int, int], first: int, taps: int, dw: Array
) -> None:
    """Fill dw for x's channels, which start at input ``first``, from a share of the bands."""
    runs, bounds, width = plan
    rows, outputs, origin = len(x) * taps, len(dy), np.int64(0)
    patches, total = workspace(rows, width), workspace(rows, outputs)
    upstream = workspace(width, outputs)
    for band in range(*share):
        columns = min(width, dy.shape[1] - band * width)
        transpose(dy, band * width, columns, upstream, origin)
        _unfold(x, runs[bounds[band] : bounds[band + 1]], patches)
        multiply(patches, upstream, total, columns, outputs, np.bool_(True))
    transpose(total, origin, outputs, dw, first * taps)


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
