"""Keeps the runs of a strided window long when the batch is small.

A tap of stride 2 reads every other pixel, so its runs are only one batch long. Once a map's even
columns stand before its odd ones, they are a row long.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qkzoo.layers.backbones.memory import Array, empty
from qkzoo.layers.backbones.operation import Gradients, Operation
from qkzoo.layers.backbones.windows import Footprint, Window, column_order, footprint

LONG_RUN = 16  # values; enough for a vectorised loop


def with_long_runs(make: Callable[[Footprint], Operation], window: Window, batch: int) -> Operation:
    """Make an operation for this window, on sorted columns if that turns short runs into long."""
    stride = window.stride[1]
    if stride > 1 and batch < LONG_RUN < batch * window.size[1] // stride:
        return SortedColumns(make(footprint(window._replace(sorted_columns=True))), stride)
    return make(footprint(window))


@dataclass(frozen=True)
class SortedColumns:
    """Runs an operation whose ``Window`` has ``sorted_columns``."""

    operation: Operation
    stride: int

    def forward(self, x: Array, *parameters: Array) -> Array:
        return self.operation.forward(_take(x, column_order(x.shape[2], self.stride)), *parameters)

    def backward(
        self, needed: tuple[bool, ...], dy: Array, x: Array, *parameters: Array
    ) -> Gradients:
        order = column_order(x.shape[2], self.stride)
        dx, *others = self.operation.backward(needed, dy, _take(x, order), *parameters)
        return None if dx is None else _take(dx, order.argsort()), *others


def _take(maps: Array, columns: Array) -> Array:
    return np.take(maps, columns, 2, empty(*maps.shape), mode="clip")  # "raise" would buffer.
