"""Turns a sliding window's geometry into runs of contiguous pixels, for the kernels to follow."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkzoo.layers.backbones.memory import Array

Pair = tuple[int, int]


class Window(NamedTuple):
    """A window over maps of ``size``; every pair is (rows, columns)."""

    size: Pair
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair
    sorted_columns: bool = False  # whether the maps' columns are stored in ``column_order``


@dataclass(frozen=True, eq=False)
class Footprint:
    """What each tap of a window reads, for each output pixel."""

    output_size: Pair
    taps: Array  # (taps,): row-major positions in the kernel, less those that only meet padding
    sources: Array  # (taps, output pixels): the input pixel, or -1 for padding


@lru_cache(maxsize=1024)
def footprint(window: Window) -> Footprint:
    rows, columns = (_positions(window, axis) for axis in range(2))
    if not (rows.size and columns.size):
        raise RuntimeError(f"a {window.kernel} window does not fit a map of {window.size}")
    output_size = rows.shape[1], columns.shape[1]
    if window.sorted_columns:
        places = column_order(window.size[1], window.stride[1]).argsort()
        columns = np.where(columns < 0, -1, places[columns])
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    sources = np.where((rows < 0) | (columns < 0), -1, rows * window.size[1] + columns)
    sources = sources.reshape(-1, output_size[0] * output_size[1])
    reaches = (sources >= 0).any(axis=1)
    taps = np.flatnonzero(reaches) if reaches.any() else np.arange(1)
    return Footprint(output_size, taps, sources[taps])


@lru_cache(maxsize=256)
def runs(footprint: Footprint, batch: int) -> Array:
    """Return rows of (tap, output offset, input offset, length) within a channel's plane.

    Runs come one output row at a time, and within it by ``tap``, which indexes ``sweep.taps``.
    Unsigned numbers spare the kernels numba's negative indexing.
    """
    sources = footprint.sources
    inside = sources >= 0
    joined = inside[:, :-1] & (np.diff(sources) == 1)
    joined[:, footprint.output_size[1] - 1 :: footprint.output_size[1]] = False
    tap, start = np.nonzero(inside & ~np.pad(joined, ((0, 0), (1, 0))))
    _, end = np.nonzero(inside & ~np.pad(joined, ((0, 0), (0, 1))))
    pixels = np.stack([start, sources[tap, start], end + 1 - start], axis=1)
    by_output_row = np.argsort(start // footprint.output_size[1], kind="stable")
    return np.column_stack([tap, pixels * batch])[by_output_row].astype(np.uint64)


@lru_cache(maxsize=256)
def bands(footprint: Footprint, batch: int, width: int) -> tuple[Array, Array]:
    """Cut the runs where the output plane divides into bands of ``width`` values.

    Returns the pieces, whose output offsets count from their band's start, and ``bounds``:
    band i has the pieces from ``bounds[i]`` to ``bounds[i + 1]``.
    """
    table = runs(footprint, batch).astype(np.int64)
    first, last = table[:, 1] // width, (table[:, 1] + table[:, 3] - 1) // width
    counts = last + 1 - first
    tap, target, source, length = np.repeat(table, counts, axis=0).T
    band = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    start, end = np.maximum(target, band * width), np.minimum(target + length, (band + 1) * width)
    pieces = np.column_stack([tap, start - band * width, source + start - target, end - start])
    order = np.lexsort((tap, band))
    count = -(-footprint.sources.shape[1] * batch // width)
    return pieces[order].astype(np.uint64), np.searchsorted(band[order], np.arange(count + 1))


def column_order(width: int, stride: int) -> Array:
    """Return the columns, sorted by their remainder: 0, 2, 4, ..., 1, 3, 5, ... for stride 2."""
    return np.argsort(np.arange(width) % stride, kind="stable")


def _positions(window: Window, axis: int) -> Array:
    """Return (kernel, outputs) input positions along one axis, with -1 for padding."""
    size, padding = window.size[axis], window.padding[axis]
    reach = np.arange(window.kernel[axis]) * window.dilation[axis]
    positions = reach[:, None] + np.arange(
        -padding, size + padding - reach[-1], window.stride[axis]
    )
    return np.where((positions >= 0) & (positions < size), positions, -1)
