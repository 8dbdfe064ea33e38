"""Turns a sliding window's geometry into runs of contiguous pixels, for the kernels to follow."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qkzoo.layers.backbones.planes import Array

Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """A window over maps of ``size``; every pair is (rows, columns)."""

    size: Pair
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair


@dataclass(frozen=True, eq=False)
class Sweep:
    """What each tap of a window reads, for each output pixel."""

    output_size: Pair
    taps: Array  # (taps,): row-major positions in the kernel, less those that only meet padding
    sources: Array  # (taps, output pixels): the input pixel, or -1 for padding


@lru_cache(maxsize=1024)
def sweep(window: Window) -> Sweep:
    rows, columns = (_positions(window, axis) for axis in range(2))
    if not (rows.size and columns.size):
        raise RuntimeError(f"a {window.kernel} window does not fit a map of {window.size}")
    output_size = rows.shape[1], columns.shape[1]
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    sources = np.where((rows < 0) | (columns < 0), -1, rows * window.size[1] + columns)
    sources = sources.reshape(-1, output_size[0] * output_size[1])
    taps = np.flatnonzero((sources >= 0).any(axis=1))
    return Sweep(output_size, taps, sources[taps])


@lru_cache(maxsize=4096)
def runs(sweep: Sweep, batch: int, first: int = 0, last: int | None = None) -> Array:
    """Return rows of (tap, output offset, input offset, length) within a channel's plane.

    They cover the output pixels from ``first`` to ``last``; output offsets count from ``first``.
    ``tap`` indexes ``sweep.taps``. Unsigned numbers spare the kernels numba's negative indexing.
    """
    sources = sweep.sources[:, first:last]
    inside = sources >= 0
    joined = inside[:, :-1] & (np.diff(sources) == 1)
    tap, start = np.nonzero(inside & ~np.pad(joined, ((0, 0), (1, 0))))
    _, end = np.nonzero(inside & ~np.pad(joined, ((0, 0), (0, 1))))
    table = np.stack(
        [tap, start * batch, sources[tap, start] * batch, (end + 1 - start) * batch], 1
    )
    by_output_row = np.argsort((first + start) // sweep.output_size[1], kind="stable")
    return table[by_output_row].astype(np.uint64)


def _positions(window: Window, axis: int) -> Array:
    """Return (kernel, outputs) input positions along one axis, with -1 for padding."""
    size, padding = window.size[axis], window.padding[axis]
    reach = np.arange(window.kernel[axis]) * window.dilation[axis]
    positions = reach[:, None] + np.arange(
        -padding, size + padding - reach[-1], window.stride[axis]
    )
    return np.where((positions >= 0) & (positions < size), positions, -1)
