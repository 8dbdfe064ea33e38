"""Recycles the large arrays of a training step."""

import math
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

Array = npt.NDArray[Any]


class _Recycler:
    """Hands out float32 arrays, and takes their memory back when the last reference dies.

    ``malloc`` returns a step's activations to the system and has them paged in again on the next
    step, which costs as much as the arithmetic does.
    """

    SMALLEST = 1 << 14  # values; malloc recycles smaller blocks well
    MOST_IDLE = 1 << 28  # values: 1 GiB
    CACHE_LINE = 16  # values

    def __init__(self) -> None:
        self.idle: dict[int, list[Array]] = {}
        self.idle_size = 0

    def empty(self, *shape: int) -> Array:
        size = math.prod(shape)
        if size < self.SMALLEST:
            # torch aligns to a cache line. BLAS may round differently when the alignment varies.
            return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()
        try:
            block = self.idle[size].pop()
            self.idle_size -= size
        except (KeyError, IndexError):
            block = np.empty(size + self.CACHE_LINE, np.float32)
            block = block[-block.ctypes.data // block.itemsize % self.CACHE_LINE :][:size]
        # Views of an array made from a buffer keep that array alive, not the buffer's own base.
        loan = np.frombuffer(block.data, np.float32)
        weakref.finalize(loan, self._take_back, block).atexit = False
        return loan.reshape(shape)

    def release(self) -> None:
        """Give the idle memory back to the system."""
        self.idle, self.idle_size = {}, 0

    def _take_back(self, block: Array) -> None:
        if self.idle_size + block.size > self.MOST_IDLE:
            self.release()
        if block.size <= self.MOST_IDLE:
            self.idle.setdefault(block.size, []).append(block)
            self.idle_size += block.size


_recycler = _Recycler()
empty, release = _recycler.empty, _recycler.release
